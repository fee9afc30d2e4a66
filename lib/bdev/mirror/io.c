/* A host's I/O. It goes to the bases a piece at a time, though nearly all are one piece. */
#include "bdev/mirror/spot_check.h"
#include "util/iov.h"

enum { /* an I/O's scratch */
	BLOCKS_DONE,
	SUSPECT, /* the slot that has failed to read this piece */
};

enum {
	WEIGHT_BYTES = 64 << 10, /* count as much as one more write, to the cleaner */
	PACE_STALE_IOS = 100,
};

#define PACE_STALE_NS (100 * WEFT_NS_PER_MS)

static void start_piece(struct weft_mirror_channel *channel, struct weft_bdev_io *io);

static size_t offset_of_piece(const struct weft_mirror_op *op)
{
	return op->parent->scratch[BLOCKS_DONE] << op->mirror->block_shift;
}

static void start_again(struct weft_mirror_op *op)
{
	struct weft_mirror_channel *channel = op->channel;
	struct weft_bdev_io *io = op->parent;

	weft_op_release(op);
	start_piece(channel, io);
}

static void end_piece(struct weft_mirror_op *op)
{
	struct weft_bdev_io *io = op->parent;
	uint16_t status = op->status;
	bool has_waited = op->has_waited;

	io->scratch[BLOCKS_DONE] += op->range.blocks;
	io->scratch[SUSPECT] = WEFT_MIRROR_NO_SLOT;
	if (weft_unlikely(!status && op->range.blocks &&
			  (io->scratch[BLOCKS_DONE] < io->blocks ||
			   (weft_bdev_io_reads(io) && io->flags & WEFT_BDEV_FUA)))) {
		start_again(op);
		return;
	}
	weft_op_release(op);
	if (has_waited)
		weft_bdev_complete_now(io, status);
	else
		weft_bdev_complete(io, status);
}

static void end_piece_once_recorded(struct weft_mirror_op *op)
{
	if (op->status)
		end_piece(op);
	else
		weft_op_await_record(op, end_piece);
}

/* ---- Reads ---- */

static void deliver(struct weft_mirror_op *op)
{
	const struct weft_bdev_io *io = op->parent;

	if (io->op == WEFT_BDEV_READ)
		weft_iov_write(io->iov, offset_of_piece(op), op->data->data, weft_op_bytes(op));
	else if (!weft_bdev_io_matches(io, offset_of_piece(op), op->data->data, weft_op_bytes(op)))
		op->status = WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
	end_piece(op);
}

static void reconciled(struct weft_mirror_op *op)
{
	if (op->status == WEFT_MIRROR_AGAIN)
		start_again(op);
	else if (op->status)
		end_piece(op);
	else
		deliver(op);
}

static WEFT_COLD void read_carefully(struct weft_mirror_op *op)
{
	bool is_in_doubt = weft_regions_in_doubt(&op->mirror->regions, op->range);

	weft_op_reconcile(op, &(struct weft_reconciliation){
				      .done = reconciled,
				      .target = WEFT_MIRROR_NO_SLOT,
				      .suspect = (unsigned)op->parent->scratch[SUSPECT],
				      .compared = is_in_doubt ? WEFT_PHASE_REBUILDING : WEFT_PHASE_EMPTY });
}

static void note_pace(struct weft_mirror_channel *channel, unsigned slot,
		      const struct weft_transfer *transfer)
{
	struct weft_mirror_pace *pace = &channel->paces[slot];
	uint64_t latency_ns = weft_reactor_now_ns(channel->stacked.reactor) - transfer->io.start_ns;
	uint64_t service_ns = latency_ns / transfer->depth + 1;

	pace->service_ns = transfer->is_trial ? service_ns : (7 * pace->service_ns + service_ns + 7) / 8;
}

static void read_returned(struct weft_mirror_op *op)
{
	const struct weft_transfer *transfer = &op->transfers[op->read_slot];
	struct weft_member *member = &op->mirror->members[op->read_slot];

	if (weft_likely(!transfer->status)) {
		note_pace(op->channel, op->read_slot, transfer);
		deliver(op);
		return;
	}
	if (weft_member_holds(member, transfer->term)) {
		member->read_errors++;
		op->parent->scratch[SUSPECT] = op->read_slot;
	}
	start_again(op);
}

/* The one that should answer first. One that has not been tried for a while may have become faster. */
static unsigned choose_reader(struct weft_mirror_channel *channel, weft_term *chosen_term, bool *is_trial)
{
	const struct weft_mirror *mirror = channel->mirror;
	uint64_t now_ns = weft_reactor_now_ns(channel->stacked.reactor), least_ns = UINT64_MAX;
	unsigned chosen = WEFT_MIRROR_NO_SLOT;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_mirror_pace *pace = &channel->paces[slot];
		weft_term term = mirror->members[slot].term;

		if (!weft_mirror_is_source(mirror, slot, term))
			continue;

		uint64_t in_flight = channel->stacked.bases[slot]->in_flight;
		/* Never more than one read in so many, or a host that pauses would get only trials. */
		bool is_stale = !in_flight && now_ns - pace->tried_at_ns > PACE_STALE_NS &&
				weft_counter_get(&channel->ios) - pace->tried_at_ios > PACE_STALE_IOS;
		uint64_t wait_ns = is_stale ? 0 : (pace->service_ns ?: 1) * (in_flight + 1);

		if (wait_ns < least_ns) {
			least_ns = wait_ns;
			chosen = slot;
			*chosen_term = term;
			*is_trial = is_stale || !pace->service_ns;
		}
	}
	if (chosen != WEFT_MIRROR_NO_SLOT) {
		channel->paces[chosen].tried_at_ns = now_ns;
		channel->paces[chosen].tried_at_ios = weft_counter_get(&channel->ios);
	}
	return chosen;
}

static void send_read(struct weft_mirror_op *op)
{
	weft_term term = 0;
	bool is_trial = false;

	/* One may have come into sync behind the search, just as another left ahead of it. */
	do
		op->read_slot = choose_reader(op->channel, &term, &is_trial);
	while (weft_unlikely(op->read_slot == WEFT_MIRROR_NO_SLOT) && !weft_mirror_is_closed(op->mirror));
	if (weft_unlikely(op->read_slot == WEFT_MIRROR_NO_SLOT)) {
		op->status = WEFT_MIRROR_GONE;
		end_piece(op);
		return;
	}
	op->transfers[op->read_slot].is_trial = is_trial;
	weft_op_send(op, op->read_slot, term, WEFT_BDEV_READ, 0,
		     weft_op_in_base(op, op->read_slot, op->range), op->data->data);
	weft_op_wait(op, read_returned);
}

/* With FUA, the lock shows that every base has what is read, and a flush then makes it durable on all. */
static void start_read(struct weft_mirror_op *op)
{
	const struct weft_bdev_io *io = op->parent;

	if (weft_unlikely(io->flags & WEFT_BDEV_FUA || io->scratch[SUSPECT] != WEFT_MIRROR_NO_SLOT) ||
	    weft_regions_in_doubt(&op->mirror->regions, op->range))
		read_carefully(op);
	else
		weft_op_take_buffer(op, weft_op_bytes(op), send_read);
}

/* ---- Changes ---- */

static void change_returned(struct weft_mirror_op *op)
{
	op->status = weft_op_settle(op, "a write failed");
	weft_trail_note_change(op);
	if (weft_unlikely(op->status))
		weft_op_doubt(op, op->range);
	else if (weft_unlikely(op->parent->op != WEFT_BDEV_WRITE) && op->mirror->is_recorded)
		weft_regions_note_zeroes(&op->mirror->regions, op->range);
	end_piece_once_recorded(op);
}

static void send_change(struct weft_mirror_op *op)
{
	const struct weft_bdev_io *io = op->parent;
	struct weft_mirror *mirror = op->mirror;

	weft_regions_note_change(&mirror->regions, op->range);
	if (mirror->ledger && op->data)
		weft_spot_check_note(op);
	weft_op_begin_step(op);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		weft_term term = mirror->members[slot].term;

		if (!weft_member_takes(&mirror->members[slot], term, op->range))
			weft_member_miss(&mirror->members[slot], term, op->range);
		else if (weft_unlikely(io->op == WEFT_BDEV_UNMAP))
			weft_op_send_hole(op, slot, term, weft_op_in_base(op, slot, op->range));
		else
			weft_op_send(op, slot, term, io->op,
				     io->flags & (WEFT_BDEV_FUA | WEFT_BDEV_MAY_UNMAP),
				     weft_op_in_base(op, slot, op->range), op->data ? op->data->data : NULL);
	}
	weft_op_wait(op, change_returned);
}

static void lock_change(struct weft_mirror_op *op)
{
	if (weft_unlikely(op->status))
		end_piece(op);
	else
		weft_op_lock(op, send_change);
}

/* All that is left of the I/O is marked at once. */
static void mark_change(struct weft_mirror_op *op)
{
	const struct weft_bdev_io *io = op->parent;

	if (op->data)
		weft_iov_read(io->iov, offset_of_piece(op), op->data->data, weft_op_bytes(op));
	weft_op_begin_write(op, (struct weft_range){ op->range.lba, io->blocks - io->scratch[BLOCKS_DONE] },
			    lock_change);
}

/* ---- All ---- */

static void start_piece(struct weft_mirror_channel *channel, struct weft_bdev_io *io)
{
	const struct weft_mirror *mirror = channel->mirror;
	struct weft_range range = { io->lba + io->scratch[BLOCKS_DONE],
				    io->blocks - io->scratch[BLOCKS_DONE] };

	range.blocks = weft_mirror_lockable_blocks(mirror, range);
	if (io->op == WEFT_BDEV_WRITE || weft_bdev_io_reads(io))
		range.blocks = WEFT_MIN(range.blocks, (uint64_t)WEFT_BOUNCE_BYTES_MAX >> mirror->block_shift);

	struct weft_mirror_op *op = weft_op_create(channel, range);

	if (weft_unlikely(!op)) {
		weft_bdev_complete(io, WEFT_MIRROR_NO_MEMORY);
		return;
	}
	op->parent = io;
	if (!range.blocks)
		weft_op_flush(op, end_piece_once_recorded);
	else if (weft_bdev_io_reads(io))
		start_read(op);
	else if (io->op == WEFT_BDEV_WRITE)
		weft_op_take_buffer(op, weft_op_bytes(op), mark_change);
	else
		mark_change(op);
}

void weft_mirror_submit(struct weft_stacked_channel *stacked, struct weft_bdev_io *io)
{
	struct weft_mirror_channel *channel = (struct weft_mirror_channel *)stacked;

	weft_counter_add(&channel->ios, 1);
	if (1U << io->op & WEFT_BDEV_MODIFYING_OPS)
		weft_counter_add(&channel->write_weight, 1 + io->blocks * stacked->block_size / WEIGHT_BYTES);
	if (io->op == WEFT_BDEV_WRITE ? weft_mirror_write_memory(channel, io)
				      : weft_bdev_io_reads(io) && weft_mirror_read_memory(channel, io))
		return;
	/* Only a move offers this. It is advice, and taking it would let the bases differ. */
	if (weft_unlikely(io->op == WEFT_BDEV_UNMAP) && !channel->mirror->unmap_reads_zeroes) {
		weft_bdev_complete(io, WEFT_NVME_SUCCESS);
		return;
	}
	io->scratch[BLOCKS_DONE] = 0;
	io->scratch[SUSPECT] = WEFT_MIRROR_NO_SLOT;
	start_piece(channel, io);
}
