#include "bdev/handover.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/layer.h"
#include "bdev/rate_limiter.h"

enum {
	CLOSING_MS = 10000
};

/* ---- Coming to rest ---- */

static bool none_is_closing(void *arg)
{
	return !weft_bdev_first_leaving();
}

static int check_closed(struct weft_error *error)
{
	const struct weft_bdev *bdev = weft_bdev_first_leaving();

	return bdev ? weft_fail(error, -EAGAIN, "bdev %s has been removed, but has not finished closing",
				bdev->info.name)
		    : 0;
}

/* So that no descriptor is closed while the description is on its way. */
static int hold(struct weft_error *error)
{
	weft_admin_wait(none_is_closing, NULL, CLOSING_MS);
	return check_closed(error);
}

static bool has_looked;

static void pause_bdevs(void)
{
	has_looked = false;
}

/* The lowest of a stack is the one to blame. */
struct look {
	const struct weft_bdev *busy, *active;
	uint64_t in_flight;
};

static void look_at(struct weft_bdev *bdev, void *arg)
{
	struct look *look = arg;
	uint64_t begun = 0, ended = 0;

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		ended += weft_counter_get(&bdev->channels[i]->ended);
		begun += weft_counter_get(&bdev->channels[i]->begun);
	}
	if (begun != ended && (!look->busy || bdev->info.depth < look->busy->info.depth)) {
		look->busy = bdev;
		look->in_flight = begun - ended;
	}
	if (ended != bdev->ended_at_last_look)
		look->active = bdev;
	bdev->ended_at_last_look = ended;
}

/* The end of one I/O may lead to another by way of a message, so a whole round must pass without any. */
static int check_still(struct weft_error *error)
{
	struct look look = { 0 };
	bool is_first = !has_looked;

	weft_bdevs_visit(look_at, &look);
	has_looked = true;
	if (look.busy)
		return weft_fail(error, -EAGAIN, "bdev %s has not finished %" PRIu64 " of its I/Os",
				 look.busy->info.name, look.in_flight);
	if (look.active)
		return weft_fail(error, -EAGAIN, "bdev %s is still being given I/O", look.active->info.name);
	return is_first ? weft_fail(error, -EAGAIN, "the bdevs have only just become idle")
			: check_closed(error);
}

/* ---- Statistics. The first reactor's channel inherits them all. ---- */

struct op_record {
	struct weft_bdev_op_stats total, at_reset; /* the extremes are in the first, though since the reset */
};

#define OP(name, member) WEFT_NOTE_MEMBER(NUMBER, name, struct op_record, member)

static const struct weft_note_member op_members[] = {
	OP("ops", total.ops),
	OP("bytes", total.bytes),
	OP("latency_ns", total.latency_ns),
	OP("min_ns", total.min_latency_ns),
	OP("max_ns", total.max_latency_ns),
	OP("errors", total.errors),
	OP("ops_at_reset", at_reset.ops),
	OP("bytes_at_reset", at_reset.bytes),
	OP("latency_ns_at_reset", at_reset.latency_ns),
	OP("errors_at_reset", at_reset.errors),
	{ 0 },
};

static void pack_op(const struct weft_bdev_op_stats *total, const struct weft_bdev_op_stats *recent,
		    struct weft_parcel *out)
{
	struct op_record record = { *total,
				    { .ops = total->ops - recent->ops,
				      .bytes = total->bytes - recent->bytes,
				      .latency_ns = total->latency_ns - recent->latency_ns,
				      .errors = total->errors - recent->errors } };

	record.total.min_latency_ns = recent->min_latency_ns;
	record.total.max_latency_ns = recent->max_latency_ns;
	weft_note_put_members(out, op_members, &record);
}

static void pack_stats(const struct weft_bdev *bdev, struct weft_parcel *out)
{
	const struct weft_bdev_stats totals = weft_bdev_get_totals(bdev);

	if (weft_is_zero(&totals, sizeof(totals)))
		return;

	const struct weft_bdev_stats recent = weft_bdev_get_stats(bdev, NULL);

	weft_note_begin(out, "stats");
	for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
		if (!totals.op[op].ops && !totals.op[op].errors)
			continue;
		weft_note_begin(out, weft_bdev_op_notes[op]);
		pack_op(&totals.op[op], &recent.op[op], out);
		weft_note_end(out);
	}
	weft_note_put_number(out, "media_errors", totals.media_errors);
	weft_note_put_number(out, "media_errors_at_reset", totals.media_errors - recent.media_errors);
	weft_note_put_number(out, "worker_retries", totals.worker_retries);
	weft_note_put_number(out, "worker_retries_at_reset", totals.worker_retries - recent.worker_retries);
	weft_note_end(out);
}

static void unpack_op(struct weft_bdev_channel *channel, unsigned op, struct weft_note note)
{
	struct weft_bdev_op_counters *counters = &channel->counters[op];
	struct op_record record = { 0 };

	weft_note_get_members(note, op_members, &record);
	weft_counter_set(&counters->ops, record.total.ops);
	weft_counter_set(&counters->bytes, record.total.bytes);
	weft_counter_set(&counters->latency_ns, record.total.latency_ns);
	weft_counter_set(&counters->errors, record.total.errors);
	weft_counter_set(&counters->max_latency_ns, record.total.max_latency_ns);
	if (record.total.max_latency_ns || record.total.ops != record.at_reset.ops)
		weft_counter_set(&counters->min_latency_ns, record.total.min_latency_ns);
	channel->at_reset.op[op] = record.at_reset;
}

static void unpack_stats(struct weft_bdev_channel *channel, struct weft_note stats)
{
	for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
		struct weft_note note = weft_note_child(stats, weft_bdev_op_notes[op]);

		if (weft_note_exists(note))
			unpack_op(channel, op, note);
	}
	weft_counter_set(&channel->media_errors, weft_note_number(stats, "media_errors", UINT64_MAX));
	weft_counter_set(&channel->worker_retries, weft_note_number(stats, "worker_retries", UINT64_MAX));
	channel->at_reset.media_errors = weft_note_number(stats, "media_errors_at_reset", UINT64_MAX);
	channel->at_reset.worker_retries = weft_note_number(stats, "worker_retries_at_reset", UINT64_MAX);
}

/* ---- The state ---- */

const char *const weft_bdev_op_notes[WEFT_BDEV_OP_COUNT] = {
	[WEFT_BDEV_READ] = "read",   [WEFT_BDEV_WRITE] = "write", [WEFT_BDEV_COMPARE] = "compare",
	[WEFT_BDEV_FLUSH] = "flush", [WEFT_BDEV_UNMAP] = "unmap", [WEFT_BDEV_WRITE_ZEROES] = "write_zeroes",
};

static void pack(struct weft_parcel *out)
{
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		weft_note_begin(out, "bdev");
		weft_note_put_text(out, "name", bdev->info.name);
		weft_note_put_number(out, "blocks", weft_bdev_num_blocks(bdev));
		pack_stats(bdev, out);
		weft_rate_limiter_pack(bdev->limiter, out);
		weft_note_end(out);
	}
}

/* Storage may have grown since it was opened here. What stands on it then follows in its own way. */
static int unpack_bdev(struct weft_bdev *bdev, struct weft_note note, struct weft_error *error)
{
	struct weft_note stats = weft_note_child(note, "stats");

	bdev->inherited_blocks = weft_note_number(note, "blocks", INT64_MAX);
	if (bdev->inherited_blocks > weft_bdev_num_blocks(bdev) && !bdev->backend->visit_bases &&
	    weft_bdev_resize(bdev, bdev->inherited_blocks, error))
		return error->code;
	if (weft_note_exists(stats))
		unpack_stats(bdev->channels[0], stats);
	return weft_rate_limiter_unpack(&bdev->limiter, note, error);
}

static bool has_any_grown;

static int compare_sizes(struct weft_error *error)
{
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		uint64_t blocks = weft_bdev_num_blocks(bdev);

		if (blocks < bdev->inherited_blocks)
			return weft_fail(error, -EAGAIN,
					 "bdev %s has %" PRIu64 " blocks, but came out with only %" PRIu64
					 ": try again",
					 bdev->info.name, bdev->inherited_blocks, blocks);
		has_any_grown |= bdev->inherited_blocks && blocks > bdev->inherited_blocks;
	}
	return 0;
}

/* One that has come too late to be described is missed by its user, if it has one. */
static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "bdev") {
		struct weft_bdev *bdev = weft_bdev_find(weft_note_text(note, "name"));

		if (bdev && unpack_bdev(bdev, note, error))
			return error->code;
	}
	return compare_sizes(error);
}

/* Hosts have yet to hear of growth that the predecessor had not noticed. */
static void follow(void)
{
	for (struct weft_bdev *bdev = NULL; has_any_grown && (bdev = weft_bdev_next(bdev));) {
		if (bdev->inherited_blocks && weft_bdev_num_blocks(bdev) > bdev->inherited_blocks &&
		    bdev->user && bdev->user->resized)
			bdev->user->resized(bdev->user);
	}
}

const struct weft_handover_part weft_bdev_handover = {
	.name = "bdevs",
	.hold = hold,
	.check_ready = check_closed,
	.pause = pause_bdevs,
	.check_still = check_still,
	.pack = pack,
	.unpack = unpack,
	.follow = follow,
};
