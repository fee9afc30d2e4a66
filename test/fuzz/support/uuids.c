#include "uuids.h"

#include <string.h>

#include "weft/uuid.h"

static uint32_t uuid_count;

void uuids_restart(uint32_t count)
{
	uuid_count = count;
}

__typeof__(weft_uuid_generate) __wrap_weft_uuid_generate;
void __wrap_weft_uuid_generate(struct weft_uuid *uuid)
{
	uuid_count++;
	memset(uuid, 0xee, sizeof(*uuid));
	memcpy(uuid, &uuid_count, sizeof(uuid_count));
}
