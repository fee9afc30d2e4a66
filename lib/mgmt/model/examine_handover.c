/* Which bdevs have been examined, which of them have a guard, and what trust remembers. */
#include "mgmt/model/examine_handover.h"

#include <errno.h>

#include "bdev/volume/handover.h"
#include "handover/inheritance.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/examine.h"
#include "mgmt/model/trust.h"

static uint64_t described_trust;

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	if (weft_examine_check_idle(error))
		return error->code = -EBUSY;
	for (const struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		weft_note_begin(out, "bdev");
		weft_note_put_text(out, "name", weft_bdev_get_info(bdev)->name);
		if (weft_base_trouble(bdev)) {
			weft_note_put_text(out, "trouble", weft_base_bare_trouble(bdev).text);
			weft_note_put_number(out, "bears_array", weft_base_bears_array(bdev));
		}
		weft_note_end(out);
	}
	weft_trust_describe(out);
	described_trust = weft_trust_changes();
	return 0;
}

static int check_unchanged(struct weft_error *error)
{
	if (weft_trust_changes() != described_trust)
		return weft_fail(error, -EBUSY,
				 "a disk has come or gone while the new process was preparing: try again");
	return weft_examine_check_idle(error);
}

static int expect(struct weft_note description, struct weft_error *error)
{
	return weft_trust_inherit(description, error);
}

/* Until then a clone of an outside parent may still lack its bdev. */
static int prepare(struct weft_note description, struct weft_error *error)
{
	return weft_examine_await_idle(error);
}

const struct weft_handover_part weft_examination_handover = {
	.name = "examination",
	.hold = weft_examine_await_idle,
	.describe = describe,
	.check_ready = check_unchanged,
	.check_still = check_unchanged,
	.expect = expect,
	.prepare = prepare,
	.follow = weft_examine_put_off,
};

static struct weft_note note_of(const struct weft_bdev *bdev)
{
	return weft_inherited(weft_examination_handover.name, weft_bdev_get_info(bdev)->name);
}

bool weft_was_examined(const struct weft_bdev *bdev)
{
	return weft_note_exists(note_of(bdev));
}

int weft_inherit_finding(struct weft_bdev *bdev, struct weft_error *error)
{
	const struct weft_note note = note_of(bdev);
	const char *trouble = weft_note_text(note, "trouble");

	if (!*trouble)
		return weft_store_inherit(bdev, error);
	return (weft_note_number(note, "bears_array", 1) ? weft_base_guard_array
							 : weft_base_guard)(bdev, trouble, error);
}
