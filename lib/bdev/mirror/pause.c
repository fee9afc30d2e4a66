/* Bringing all mirrors to rest for a handover. */
#include <errno.h>

#include "bdev/layer.h"
#include "bdev/mirror/watch.h"
#include "handover/part.h"

void weft_mirrors_pause(void)
{
	for (struct weft_mirror *mirror = NULL; (mirror = weft_mirror_next(mirror));) {
		weft_mirror_lock(mirror);
		if (!mirror->is_paused)
			weft_mirror_nudge(mirror); /* which stops its alarm */
		mirror->is_paused = true;
		weft_mirror_unlock(mirror);
	}
}

void weft_mirrors_go_on(void)
{
	for (struct weft_mirror *mirror = NULL; (mirror = weft_mirror_next(mirror));) {
		weft_mirror_lock(mirror);
		mirror->is_paused = false;
		weft_mirror_nudge(mirror);
		weft_mirror_report(mirror); /* its bases may have grown */
		weft_mirror_unlock(mirror);
	}
}

struct inspection {
	bool wants_still;
	struct weft_error *error;
	int rc;
	uint64_t ios; /* that the mirrors have ever been sent */
};

static bool is_home_busy(struct weft_mirror *mirror, bool wants_still)
{
	weft_mirror_lock(mirror);

	bool has_message = mirror->is_nudged || mirror->is_reporting;

	weft_mirror_unlock(mirror);
	return mirror->copier.is_busy || mirror->has_chore ||
	       (wants_still &&
		(has_message || mirror->scribe.is_busy || weft_list_linked(&mirror->review.link)));
}

static int inspect_channel(const struct weft_mirror_channel *channel, bool wants_still,
			   struct weft_error *error)
{
	struct weft_mirror *mirror = channel->mirror;
	bool is_busy = (channel->stacked.reactor == mirror->home && is_home_busy(mirror, wants_still)) ||
		       (wants_still && !weft_ops_are_idle(channel));
	const struct weft_transfer *oldest =
		weft_list_empty(&channel->transfers)
			? NULL
			: weft_list_first(&channel->transfers, struct weft_transfer, link);

	if (oldest &&
	    (is_busy || (channel->clock_ms - oldest->sent_at_ms) * WEFT_NS_PER_MS > WEFT_SLOW_IO_NS))
		return weft_transfer_blame(oldest, error);
	if (!is_busy)
		return 0;
	return weft_fail(error, -EAGAIN, "mirror \"%s\" is still %s", mirror->name,
			 channel->stacked.reactor == mirror->home && mirror->scribe.is_busy && mirror->ledger
				 ? "writing its ledger"
				 : "busy");
}

static void inspect_reactor(struct weft_reactor *reactor, void *arg)
{
	struct inspection *inspection = arg;

	for (struct weft_mirror *mirror = NULL; !inspection->rc && (mirror = weft_mirror_next(mirror));) {
		const struct weft_mirror_channel *channel = weft_mirror_channel(mirror, reactor);

		inspection->ios += weft_counter_get(&channel->ios);
		inspection->rc = inspect_channel(channel, inspection->wants_still, inspection->error);
	}
}

static int inspect(struct inspection *inspection)
{
	if (weft_strays_check(inspection->error))
		return inspection->error->code;
	if (weft_mirror_next(NULL))
		weft_reactors_call(inspect_reactor, inspection);
	for (struct weft_mirror *mirror = NULL; !inspection->rc && (mirror = weft_mirror_next(mirror));) {
		if (mirror->is_removed || mirror->num_blocks != weft_bdev_num_blocks(mirror->stacked->bdev))
			return weft_fail(inspection->error, -EAGAIN, "mirror \"%s\" is still %s",
					 mirror->name, mirror->is_removed ? "being removed" : "growing");
	}
	return inspection->rc;
}

int weft_mirrors_check_ready(struct weft_error *error)
{
	return inspect(&(struct inspection){ false, error });
}

/* Twice, since work can pass from a reactor that is yet to be seen to one that has been. */
int weft_mirrors_check_still(struct weft_error *error)
{
	struct inspection first = { true, error }, second = first;

	if (inspect(&first) || inspect(&second))
		return error->code;
	return first.ios == second.ios ? 0 : weft_fail(error, -EAGAIN, "a mirror is still being sent I/O");
}
