#include "bdev/mirror/round.h"

#include "bdev/mirror/spot_check.h"

enum {
	SEGMENT_BYTES = 32 << 20, /* the longest stretch that is tried the short way */
	IDLE_WINDOWS = 4,         /* in a round, while no host is busy */
	ROUND_OPS_MAX = 32,
	REST_FOR_EACH_NS = 4, /* of a round, while hosts are busy */
};

#define REST_NS_MAX WEFT_NS_PER_SEC

static uint64_t count_host_ios(const struct weft_mirror *mirror)
{
	uint64_t ios = 0;

	for (unsigned i = 0; i < weft_reactor_count(); i++)
		ios += weft_counter_get(&weft_mirror_channel(mirror, weft_reactor_at(i))->ios);
	return ios;
}

/* Copying memory takes the reactor from the hosts of every other bdev too. */
static bool has_memory_base(const struct weft_mirror *mirror)
{
	const struct weft_mirror_channel *channel = weft_mirror_channel(mirror, mirror->home);

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_base_channel *base = channel->stacked.bases[slot];

		if (base && weft_bdev_borrowable_blocks(base->channel, WEFT_BDEV_READ))
			return true;
	}
	return false;
}

static void plan_rest(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;
	uint64_t now_ns = weft_clock_ns(), host_ios = count_host_ios(mirror);
	uint64_t mib_per_sec = weft_mirror_get_settings().max_mib_per_sec;

	copier->yields = host_ios != copier->host_ios || has_memory_base(mirror);
	copier->host_ios = host_ios;
	copier->rests_until_ns =
		copier->yields
			? now_ns + WEFT_MIN((now_ns - copier->began_ns) * REST_FOR_EACH_NS, REST_NS_MAX)
			: 0;
	if (mib_per_sec)
		copier->rests_until_ns =
			WEFT_MAX(copier->rests_until_ns,
				 copier->began_ns + copier->bytes * WEFT_NS_PER_SEC / (mib_per_sec << 20));
}

static void end_one(struct weft_mirror *mirror, uint16_t status)
{
	struct weft_copier *copier = &mirror->copier;

	if (status && (!copier->status || copier->status == WEFT_MIRROR_AGAIN))
		copier->status = status;
	if (--copier->pending)
		return;

	uint64_t blocks_done = copier->status ? 0 : copier->end_lba - copier->left.lba;

	copier->left =
		(struct weft_range){ copier->left.lba + blocks_done, copier->left.blocks - blocks_done };
	plan_rest(mirror);
	weft_copier_round_ended(mirror, blocks_done);
}

static void end_op(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	uint16_t status = op->status;

	weft_op_release(op);
	end_one(mirror, status);
}

/* NULL if there is no memory, which fails the round. */
static struct weft_mirror_op *begin_op(struct weft_mirror *mirror, struct weft_range range)
{
	struct weft_mirror_op *op = weft_op_create(weft_mirror_channel(mirror, mirror->home), range);

	if (op)
		mirror->copier.pending++;
	else
		mirror->copier.status = WEFT_MIRROR_NO_MEMORY;
	return op;
}

/* ---- The short way, for a segment that has no data ---- */

static void zeroed(struct weft_mirror_op *op)
{
	const struct weft_copier *copier = &op->mirror->copier;

	if (op->transfers[copier->slot].status)
		weft_member_put_out(op->mirror, copier->slot, copier->term, "a write failed");
	end_op(op);
}

static void pass_over_segment(struct weft_mirror_op *op)
{
	struct weft_copier *copier = &op->mirror->copier;

	copier->end_lba = copier->segment_end;
	if (copier->job == WEFT_MIRROR_REBUILD &&
	    weft_member_holds(&op->mirror->members[copier->slot], copier->term)) {
		weft_op_send_hole(op, copier->slot, copier->term,
				  weft_op_in_base(op, copier->slot, op->range));
		weft_op_wait(op, zeroed);
	} else {
		weft_op_await_record(op, end_op);
	}
}

static void holes_found(struct weft_mirror_op *op)
{
	bool all_are_holes = op->all_can_tell;

	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];

		if (transfer->is_sent && (transfer->status || !transfer->query.is_hole))
			all_are_holes = false;
	}
	if (all_are_holes)
		pass_over_segment(op);
	else
		end_op(op);
}

/* A rebuild asks only its source. */
static void look_for_holes(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	bool rebuilds = mirror->copier.job == WEFT_MIRROR_REBUILD;

	if (rebuilds && mirror->regions.states[mirror->copier.region] & WEFT_REGION_EMPTY) {
		pass_over_segment(op);
		return;
	}
	weft_op_begin_step(op);
	op->all_can_tell = false;
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		weft_term term = mirror->members[slot].term;

		if (weft_term_phase(term) < (rebuilds ? WEFT_PHASE_IN_SYNC : WEFT_PHASE_REBUILDING))
			continue;
		op->all_can_tell = weft_op_ask_if_hole(op, slot, term, weft_op_in_base(op, slot, op->range));
		if (rebuilds || !op->all_can_tell)
			break;
	}
	weft_op_wait(op, holes_found);
}

static void try_segment(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;
	uint64_t segment_blocks = SEGMENT_BYTES >> mirror->block_shift;
	struct weft_range segment = { copier->left.lba,
				      WEFT_MIN(copier->left.blocks,
					       segment_blocks - copier->left.lba % segment_blocks) };
	struct weft_mirror_op *op = begin_op(mirror, segment);

	copier->segment_end = segment.lba + segment.blocks;
	if (op)
		weft_op_lock(op, look_for_holes);
}

/* ---- Windows ---- */

static void reconciled(struct weft_mirror_op *op)
{
	if (!op->status && op->mirror->ledger)
		weft_spot_check_note(op);
	if (op->status != WEFT_MIRROR_AGAIN)
		weft_copier_note_findings(op->mirror, &op->reconciliation);
	end_op(op);
}

static struct weft_reconciliation wish_of(const struct weft_copier *copier)
{
	struct weft_reconciliation wish = { .done = reconciled,
					    .target = WEFT_MIRROR_NO_SLOT,
					    .suspect = WEFT_MIRROR_NO_SLOT };

	if (copier->job == WEFT_MIRROR_REBUILD) {
		wish.target = copier->slot;
		wish.target_term = copier->term;
	} else if (copier->job == WEFT_MIRROR_RESYNC) {
		wish.compared = WEFT_PHASE_REBUILDING;
	} else {
		wish.compared = WEFT_PHASE_IN_SYNC;
		wish.keeps_differences = !copier->scrub_repairs;
		wish.skips_unreadable = true;
	}
	return wish;
}

static struct weft_range next_window(const struct weft_mirror *mirror, uint64_t most_blocks)
{
	const struct weft_copier *copier = &mirror->copier;
	struct weft_range rest = { copier->end_lba, copier->segment_end - copier->end_lba };

	if (copier->need == WEFT_NEED_MISSED)
		return weft_missed_find(mirror->members[copier->slot].missed, rest, most_blocks);
	return (struct weft_range){ rest.lba, WEFT_MIN(rest.blocks, most_blocks) };
}

static void copy_windows(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;
	const struct weft_mirror_settings settings = weft_mirror_get_settings();
	const struct weft_reconciliation wish = wish_of(copier);
	uint64_t window_bytes = WEFT_MIN(settings.window_kb, WEFT_MIRROR_WINDOW_KB_MAX) * UINT64_C(1024);
	uint64_t most_bytes = window_bytes * (copier->yields || settings.max_mib_per_sec ? 1 : IDLE_WINDOWS);

	for (unsigned i = 0; i < ROUND_OPS_MAX && copier->bytes < most_bytes && !copier->status; i++) {
		struct weft_range window = next_window(mirror, window_bytes >> mirror->block_shift ?: 1);
		struct weft_mirror_op *op = window.blocks ? begin_op(mirror, window) : NULL;

		copier->end_lba = window.lba + window.blocks;
		if (!op)
			break;
		copier->bytes += weft_op_bytes(op);
		weft_op_reconcile(op, &wish);
	}
}

void weft_round_start(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;

	copier->is_busy = true;
	copier->pending = 1;
	copier->status = WEFT_NVME_SUCCESS;
	copier->began_ns = weft_clock_ns();
	copier->end_lba = copier->left.lba;
	copier->bytes = 0;
	if (copier->left.lba >= copier->segment_end)
		try_segment(mirror);
	else
		copy_windows(mirror);
	end_one(mirror, WEFT_NVME_SUCCESS);
}
