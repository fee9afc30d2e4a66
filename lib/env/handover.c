#include "env/handover.h"

#include "env/lasting.h"

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_lasting_describe_files(out);
	return 0;
}

const struct weft_handover_part weft_memory_handover = {
	.name = WEFT_MEMORY_PART,
	.describe = describe,
};
