#pragma once

#include "hosts.h"

/* A likely command, all but its data pointer. `data` is zeroed, and has COMMAND_DATA_SIZE bytes. */
struct command command_make(bool is_io, void *data, struct input *input);
