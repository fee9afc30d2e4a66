#include "mgmt/handover/memory.h"

#include <errno.h>

#include "env/env.h"
#include "env/lasting.h"
#include "env/physical.h"
#include "env/reserve.h"
#include "reactor/reactor.h"

/* For the successor's buffers. */
static int hold(struct weft_error *error)
{
	weft_reserve_lend(WEFT_WHOLE_RESERVE);
	return 0;
}

static void resume(void)
{
	weft_reserve_recall(WEFT_WHOLE_RESERVE);
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_note_put_number(out, "needs_hugepages", weft_physical_is_in_use());
	weft_lasting_describe_files(out);
	return 0;
}

/* Anything else works as well with buffers in ordinary pages. */
static int prepare(struct weft_note description, struct weft_error *error)
{
	if (weft_note_number(description, "needs_hugepages", 1) && weft_any_region_is_ordinary())
		return weft_fail(
			error, -ENOMEM,
			"without an IOMMU the drives can use only hugepages, and too few are free for "
			"the new process's buffers beside the old one's: raise vm.nr_hugepages, and give no "
			"--no-huge");
	return 0;
}

static void follow(void)
{
	weft_admin_unlock();
	weft_env_take_over_hugepages();
	weft_admin_lock();
}

const struct weft_handover_part weft_memory_handover = {
	.name = WEFT_MEMORY_PART,
	.hold = hold,
	.describe = describe,
	.resume = resume,
	.prepare = prepare,
	.follow = follow,
};
