/*
 * A range is reconciled in *parts*. The first is all of it. If no base can read a part, smaller ones are
 * tried, since each base may have other bad blocks.
 */
#include "bdev/mirror/op.h"

enum {
	NARROWING = 16
};

static void start_part(struct weft_mirror_op *op);
static void read_from_next(struct weft_mirror_op *op);
static void compare_with_next(struct weft_mirror_op *op);

static void finish(struct weft_mirror_op *op, uint16_t status)
{
	op->status = status;
	op->reconciliation.done(op);
}

static char *data_of_part(const struct weft_mirror_op *op)
{
	return (char *)op->data->data +
	       ((op->reconciliation.part.lba - op->range.lba) << op->mirror->block_shift);
}

static size_t bytes_of_part(const struct weft_mirror_op *op)
{
	return op->reconciliation.part.blocks << op->mirror->block_shift;
}

static void end_part(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;

	work->part.lba += work->part.blocks;
	if (work->part.lba < op->range.lba + op->range.blocks)
		start_part(op);
	else if (work->compared != WEFT_PHASE_EMPTY)
		weft_op_await_record(op,
				     work->done); /* or a base that differs could come back after a crash */
	else
		finish(op, WEFT_NVME_SUCCESS);
}

/* ---- Writing ---- */

/* The source has left, and a failed rewrite may be only in the cache of the base that now serves. */
static void owe_flush(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);
	mirror->flush_generation = weft_mirror_want_record(mirror, true);
	weft_mirror_unlock(mirror);
}

static void written(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	uint16_t status = WEFT_NVME_SUCCESS;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];

		if (!transfer->is_sent)
			continue;
		if (transfer->status && !weft_member_put_out(mirror, slot, transfer->term, "a write failed"))
			status = transfer->status;
		else if (!transfer->status && transfer->could_not_read)
			mirror->repaired_blocks += op->reconciliation.part.blocks;
		if (transfer->status)
			weft_member_miss(&mirror->members[slot], transfer->term, op->reconciliation.part);
	}
	if (status && op->reconciliation.compared != WEFT_PHASE_EMPTY && !mirror->is_move)
		owe_flush(mirror);
	if (status || op->strays)
		finish(op, status ?: WEFT_MIRROR_AGAIN);
	else
		end_part(op);
}

static void write_to_target(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;
	struct weft_range range = weft_op_in_base(op, work->target, work->part);

	if (weft_is_zero(data_of_part(op), bytes_of_part(op))) {
		weft_op_send_hole(op, work->target, work->target_term, range);
	} else {
		weft_op_send(op, work->target, work->target_term, WEFT_BDEV_WRITE, 0, range,
			     data_of_part(op));
		work->written_bytes += bytes_of_part(op);
	}
}

/* What a host has been shown must not be undone by a crash, so rewrites are durable. */
static void write_part(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;
	struct weft_mirror *mirror = op->mirror;

	if (work->compared != WEFT_PHASE_EMPTY &&
	    (op->status || !weft_member_holds(&mirror->members[work->source], work->source_term))) {
		finish(op, op->status ?: WEFT_MIRROR_AGAIN);
		return;
	}
	weft_op_begin_step(op);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];

		/* A repair that cannot be marked is left to the next read. */
		if (transfer->needs_rewrite && !op->status &&
		    weft_member_holds(&mirror->members[slot], transfer->term))
			weft_op_send(op, slot, transfer->term, WEFT_BDEV_WRITE, WEFT_BDEV_FUA,
				     weft_op_in_base(op, slot, work->part), data_of_part(op));
	}
	op->status = WEFT_NVME_SUCCESS;
	if (work->target != WEFT_MIRROR_NO_SLOT &&
	    weft_member_holds(&mirror->members[work->target], work->target_term))
		write_to_target(op);
	weft_op_wait(op, written);
}

static void prepare_to_write(struct weft_mirror_op *op)
{
	bool rewrites = false;

	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++)
		rewrites |= op->transfers[slot].needs_rewrite;
	if (rewrites)
		weft_op_begin_write(op, op->range, write_part);
	else
		write_part(op);
}

/* ---- Comparing ---- */

static void note_unreadable(struct weft_mirror_op *op, unsigned slot)
{
	struct weft_member *member = &op->mirror->members[slot];

	op->transfers[slot].needs_rewrite = op->transfers[slot].could_not_read = true;
	if (weft_member_holds(member, op->transfers[slot].term))
		member->read_errors++;
}

static void count_differences(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;
	size_t block_size = op->channel->stacked.block_size;

	for (uint64_t block = 0; block < work->part.blocks; block++) {
		if (memcmp(data_of_part(op) + block * block_size,
			   (char *)op->spare->data + block * block_size, block_size) != 0 &&
		    work->differing_blocks++ == 0)
			work->first_differing_lba = work->part.lba + block;
	}
}

static void compared(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;
	struct weft_transfer *transfer = &op->transfers[work->slot];

	if (op->strays) {
		finish(op, WEFT_MIRROR_AGAIN);
		return;
	}
	if (transfer->status) {
		note_unreadable(op, work->slot);
	} else if (memcmp(data_of_part(op), op->spare->data, bytes_of_part(op)) != 0) {
		/* Where they are in doubt, that is no finding. */
		if (!weft_regions_in_doubt(&op->mirror->regions, work->part))
			count_differences(op);
		transfer->needs_rewrite = !work->keeps_differences;
	}
	work->slot++;
	compare_with_next(op);
}

static void compare_with_next(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;

	for (; work->compared != WEFT_PHASE_EMPTY && work->slot < op->mirror->slot_count; work->slot++) {
		weft_term term = op->mirror->members[work->slot].term;

		if (work->slot == work->source || op->transfers[work->slot].needs_rewrite ||
		    weft_term_phase(term) < work->compared ||
		    (work->only_compared && work->only_compared != &op->mirror->members[work->slot]))
			continue;
		weft_op_send(op, work->slot, term, WEFT_BDEV_READ, 0,
			     weft_op_in_base(op, work->slot, work->part), op->spare->data);
		weft_op_wait(op, compared);
		return;
	}
	prepare_to_write(op);
}

/* ---- Reading ---- */

static void give_up_on_part(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;

	if (!work->failure) {
		/* No base was in sync when its turn came, though one may be by now. */
		finish(op, weft_mirror_is_closed(op->mirror) ? WEFT_MIRROR_GONE : WEFT_MIRROR_AGAIN);
	} else if (work->part.blocks > 1) {
		work->step_blocks = (work->part.blocks + NARROWING - 1) / NARROWING;
		start_part(op);
	} else {
		if (work->unreadable_blocks++ == 0)
			work->first_unreadable_lba = work->part.lba;
		if (work->skips_unreadable)
			end_part(op);
		else
			finish(op, work->failure);
	}
}

static void read_returned(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;
	struct weft_transfer *transfer = &op->transfers[work->source];

	if (op->strays ||
	    (transfer->status && !weft_member_holds(&op->mirror->members[work->source], transfer->term))) {
		finish(op, WEFT_MIRROR_AGAIN);
	} else if (transfer->status) {
		work->failure = transfer->status;
		note_unreadable(op, work->source);
		read_from_next(op);
	} else {
		transfer->needs_rewrite = transfer->could_not_read = false;
		work->slot = 0;
		compare_with_next(op);
	}
}

/* The suspect's turn comes after all the others'. */
static void read_from_next(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;
	unsigned slot_count = op->mirror->slot_count;

	while (work->slot <= slot_count) {
		bool is_suspects_turn = work->slot == slot_count;
		unsigned slot = is_suspects_turn ? work->suspect : work->slot;

		work->slot++;
		if (slot == WEFT_MIRROR_NO_SLOT || (slot == work->suspect) != is_suspects_turn)
			continue;
		work->source = slot;
		work->source_term = op->mirror->members[slot].term;
		if (!weft_mirror_is_source(op->mirror, slot, work->source_term))
			continue;
		weft_op_send(op, slot, work->source_term, WEFT_BDEV_READ, 0,
			     weft_op_in_base(op, slot, work->part), data_of_part(op));
		weft_op_wait(op, read_returned);
		return;
	}
	give_up_on_part(op);
}

static void start_part(struct weft_mirror_op *op)
{
	struct weft_reconciliation *work = &op->reconciliation;

	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++) {
		struct weft_transfer *transfer = &op->transfers[slot];

		transfer->term = op->mirror->members[slot].term;
		transfer->needs_rewrite = transfer->could_not_read =
			slot == work->suspect && weft_term_phase(transfer->term) == WEFT_PHASE_IN_SYNC;
	}
	work->part.blocks = WEFT_MIN(work->step_blocks, op->range.lba + op->range.blocks - work->part.lba);
	work->slot = 0;
	work->failure = WEFT_NVME_SUCCESS;
	read_from_next(op);
}

static void take_buffers(struct weft_mirror_op *op)
{
	if (!op->data || (!op->spare && op->reconciliation.compared != WEFT_PHASE_EMPTY))
		weft_op_take_buffer(op, weft_op_bytes(op), take_buffers);
	else
		weft_op_lock(op, start_part);
}

WEFT_COLD void weft_op_reconcile(struct weft_mirror_op *op, const struct weft_reconciliation *wish)
{
	op->reconciliation = *wish;
	op->reconciliation.part.lba = op->range.lba;
	op->reconciliation.step_blocks = op->range.blocks;
	take_buffers(op);
}
