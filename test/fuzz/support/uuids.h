/* For a fuzzer that wraps weft_uuid_generate(): UUIDs are counted out, so an input runs the same way each
 * time. */
#pragma once

#include <stdint.h>

void uuids_restart(uint32_t count);
