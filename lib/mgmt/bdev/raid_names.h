/* The words for arrays that methods and metrics share. Any thread. */
#pragma once

#include "bdev/raid/array.h"

const char *weft_raid_level_name(enum weft_raid_level level);
const char *weft_array_state_name(enum weft_array_state state);
const char *weft_mirror_role_name(enum weft_mirror_role role);
const char *weft_mirror_job_name(enum weft_mirror_job job);
