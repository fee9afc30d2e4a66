#include "bdev/mirror/op.h"

#include "bdev/cache_loss.h"
#include "bdev/layer.h"
#include "bdev/mirror/watch.h"

struct weft_mirror_op *weft_op_create(struct weft_mirror_channel *channel, struct weft_range range)
{
	struct weft_mirror_op *op = channel->idle_ops;
	struct weft_mirror *mirror = channel->mirror;

	if (weft_likely(op)) {
		channel->idle_ops = op->next_idle;
	} else {
		op = weft_calloc_lines(sizeof(*op) + mirror->slot_count * sizeof(op->transfers[0]));
		if (!op)
			return NULL;
		op->channel = channel;
		op->mirror = mirror;
		channel->op_count++;
	}
	op->range = range;
	op->status = WEFT_NVME_SUCCESS;
	op->has_waited = op->is_released = false;
	return op;
}

static void recycle(struct weft_mirror_op *op)
{
	if (op->data)
		weft_bounce_put(op->data);
	if (op->spare)
		weft_bounce_put(op->spare);
	op->data = op->spare = NULL;
	op->next_idle = op->channel->idle_ops;
	op->channel->idle_ops = op;
}

void weft_op_release(struct weft_mirror_op *op)
{
	struct weft_mirror_channel *channel = op->channel;

	weft_block_hold_release(&op->hold);
	if (op->is_counted && --channel->writes[op->epoch] == 0 && weft_unlikely(channel->is_fenced))
		weft_mirror_fence_recheck(channel);
	op->is_counted = false;
	op->is_released = true;
	if (weft_likely(!op->strays))
		recycle(op);
}

bool weft_ops_are_idle(const struct weft_mirror_channel *channel)
{
	size_t idle = 0;

	for (const struct weft_mirror_op *op = channel->idle_ops; op; op = op->next_idle)
		idle++;
	return idle == channel->op_count;
}

void weft_ops_free(struct weft_mirror_channel *channel)
{
	while (channel->idle_ops) {
		struct weft_mirror_op *op = channel->idle_ops;

		channel->idle_ops = op->next_idle;
		free(op);
	}
}

static void keep_buffer(struct weft_bounce_wait *wait, struct weft_bounce *bounce)
{
	struct weft_mirror_op *op = weft_container_of(wait, struct weft_mirror_op, bounce_wait);

	*(op->data ? &op->spare : &op->data) = bounce;
	op->next(op);
}

void weft_op_take_buffer(struct weft_mirror_op *op, size_t bytes, weft_op_step *next)
{
	struct weft_reactor *reactor = op->channel->stacked.reactor;
	struct weft_bounce *bounce = weft_bounce_try(reactor, bytes);

	op->next = next;
	if (weft_likely(bounce))
		keep_buffer(&op->bounce_wait, bounce);
	else
		weft_bounce_wait(reactor, bytes, &op->bounce_wait, keep_buffer);
}

static void locked(struct weft_block_hold *hold)
{
	struct weft_mirror_op *op = weft_container_of(hold, struct weft_mirror_op, hold);

	op->next(op);
}

void weft_op_lock(struct weft_mirror_op *op, weft_op_step *next)
{
	op->next = next;
	weft_block_hold_init(&op->hold, &op->mirror->lock, op->range.lba << op->mirror->block_shift,
			     weft_op_bytes(op));
	if (weft_block_hold_take(&op->hold, op->channel->stacked.reactor, locked))
		next(op);
}

void weft_op_begin_step(struct weft_mirror_op *op)
{
	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++)
		op->transfers[slot].is_sent = false;
}

void weft_op_wait(struct weft_mirror_op *op, weft_op_step *next)
{
	op->next = next;
	if (!op->pending)
		next(op);
}

static void end_wait(struct weft_transfer *transfer, uint16_t status)
{
	struct weft_mirror_op *op = transfer->op;

	transfer->status = status;
	op->has_waited = true;
	if (--op->pending == 0)
		op->next(op);
}

void weft_transfer_abandon(struct weft_transfer *transfer)
{
	transfer->is_stray = true;
	transfer->op->strays++;
	weft_list_remove(&transfer->link);
	weft_strays_add(transfer);
	end_wait(transfer, WEFT_MIRROR_GONE);
}

/* The last base in sync stays, and its word is taken as it would be without a mirror. */
static WEFT_COLD uint16_t distrust_lost_cache(const struct weft_transfer *transfer, uint64_t loss)
{
	struct weft_mirror_op *op = transfer->op;
	unsigned slot = (unsigned)(transfer - op->transfers);

	if (weft_term_phase(transfer->term) < WEFT_PHASE_REBUILDING)
		return WEFT_NVME_SUCCESS;
	if (weft_member_put_out(op->mirror, slot, transfer->term,
				"it was out of reach, and may have lost its cache"))
		return WEFT_MIRROR_GONE;
	weft_op_doubt(op, (struct weft_range){ 0, op->mirror->num_blocks });
	op->mirror->members[slot].last_cache_loss = loss;
	return WEFT_NVME_SUCCESS;
}

/* Neither a read nor a flush proves anything once the base may have lost earlier writes. */
static inline uint16_t check_answer(const struct weft_transfer *transfer, uint16_t status)
{
	const struct weft_mirror_op *op = transfer->op;
	uint64_t loss = weft_bdev_last_cache_loss(transfer->base->channel->bdev);

	if (weft_likely(loss == op->mirror->members[transfer - op->transfers].last_cache_loss) || status)
		return status;
	return distrust_lost_cache(transfer, loss);
}

static void transfer_returned(struct weft_transfer *transfer, uint16_t status)
{
	struct weft_mirror_op *op = transfer->op;

	if (weft_likely(!transfer->is_stray))
		status = check_answer(transfer, status);
	else
		weft_strays_remove(transfer);
	weft_base_channel_end_io(transfer->base);
	if (weft_likely(!transfer->is_stray)) {
		weft_list_remove(&transfer->link);
		end_wait(transfer, status);
		return;
	}
	transfer->is_stray = false;
	if (--op->strays == 0 && op->is_released)
		recycle(op);
}

static void io_done(struct weft_bdev_io *io)
{
	transfer_returned(weft_container_of(io, struct weft_transfer, io), io->status);
}

static void query_done(struct weft_hole_query *query)
{
	transfer_returned(weft_container_of(query, struct weft_transfer, query), WEFT_NVME_SUCCESS);
}

static void await_transfer(struct weft_mirror_op *op, unsigned slot, weft_term term)
{
	struct weft_transfer *transfer = &op->transfers[slot];

	transfer->op = op;
	transfer->base = op->channel->stacked.bases[slot];
	transfer->depth = (uint32_t)++transfer->base->in_flight;
	transfer->term = term;
	transfer->is_sent = true;
	op->pending++;
	weft_mirror_watch(op->channel, transfer);
}

static struct weft_region *region_of(const struct weft_mirror_op *op, const void *data)
{
	return op->spare && data == op->spare->data ? op->spare->region : op->data->region;
}

void weft_op_send(struct weft_mirror_op *op, unsigned slot, weft_term term, enum weft_bdev_op kind,
		  unsigned flags, struct weft_range range, void *data)
{
	struct weft_transfer *transfer = &op->transfers[slot];
	struct weft_bdev_io *io = &transfer->io;

	await_transfer(op, slot, term);
	transfer->iov = (struct iovec){ data, range.blocks << op->mirror->block_shift };
	io->done = io_done;
	io->iov = &transfer->iov;
	io->iov_count = data != NULL;
	io->region = data ? region_of(op, data) : NULL;
	io->expected = NULL;
	io->lba = range.lba;
	io->blocks = range.blocks;
	io->op = (uint8_t)kind;
	io->flags = (uint8_t)flags;
	weft_bdev_submit(transfer->base->channel, io);
}

void weft_op_send_hole(struct weft_mirror_op *op, unsigned slot, weft_term term, struct weft_range range)
{
	const struct weft_bdev_info *base = &op->channel->stacked.bases[slot]->channel->bdev->info;

	if (base->unmap_reads_zeroes && base->ops & 1U << WEFT_BDEV_UNMAP)
		weft_op_send(op, slot, term, WEFT_BDEV_UNMAP, 0, range, NULL);
	else
		weft_op_send(op, slot, term, WEFT_BDEV_WRITE_ZEROES, WEFT_BDEV_MAY_UNMAP, range, NULL);
}

bool weft_op_ask_if_hole(struct weft_mirror_op *op, unsigned slot, weft_term term, struct weft_range range)
{
	struct weft_hole_query *query = &op->transfers[slot].query;

	*query = (struct weft_hole_query){ .done = query_done, .lba = range.lba, .blocks = range.blocks };
	if (!weft_bdev_find_hole(op->channel->stacked.bases[slot]->channel, query))
		return false;
	await_transfer(op, slot, term);
	return true;
}

static bool is_in_sync(const struct weft_member *member, const struct weft_transfer *transfer)
{
	return weft_member_holds(member, transfer->term) && weft_member_phase(member) == WEFT_PHASE_IN_SYNC;
}

static WEFT_COLD uint16_t settle_failures(struct weft_mirror_op *op, const char *fault)
{
	struct weft_mirror *mirror = op->mirror;
	uint16_t status = WEFT_NVME_SUCCESS;
	bool is_safe = false;

	weft_mirror_lock(mirror);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];

		is_safe |= transfer->is_sent && !transfer->status &&
			   is_in_sync(&mirror->members[slot], transfer);
	}
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];

		if (!transfer->is_sent || !transfer->status)
			continue;
		/* If all that are in sync failed, none is known to be worse than another. */
		if ((!is_safe && is_in_sync(&mirror->members[slot], transfer)) ||
		    !weft_member_put_out_locked(mirror, slot, transfer->term, fault))
			status = status ?: transfer->status;
	}
	weft_mirror_unlock(mirror);
	return status || is_safe ? status : WEFT_MIRROR_GONE;
}

uint16_t weft_op_settle(struct weft_mirror_op *op, const char *fault)
{
	bool any_was_sent = false;

	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++) {
		if (!op->transfers[slot].is_sent)
			continue;
		if (weft_unlikely(op->transfers[slot].status))
			return settle_failures(op, fault);
		any_was_sent = true;
	}
	return any_was_sent ? WEFT_NVME_SUCCESS : WEFT_MIRROR_GONE;
}

void weft_op_doubt(struct weft_mirror_op *op, struct weft_range range)
{
	struct weft_mirror *mirror = op->mirror;

	/* A move reads only one side at a time. */
	if (mirror->is_move || weft_members_count(mirror, WEFT_PHASE_REBUILDING) < 2) {
		weft_regions_note_change(&mirror->regions, range);
		return;
	}
	weft_regions_doubt(&mirror->regions, range);
	weft_mirror_lock(mirror);
	weft_mirror_nudge(mirror);
	weft_mirror_unlock(mirror);
}

static void flushed(struct weft_mirror_op *op)
{
	op->status = weft_op_settle(op, "a flush failed");
	weft_trail_note_flush(op);
	/* Each base may have lost other writes. */
	if (weft_unlikely(op->status))
		weft_op_doubt(op, (struct weft_range){ 0, op->mirror->num_blocks });
	op->after_flush(op);
}

void weft_op_flush(struct weft_mirror_op *op, weft_op_step *next)
{
	op->after_flush = next;
	op->flush_number = ++op->mirror->flush_number;
	weft_op_begin_step(op);
	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++) {
		weft_term term = op->mirror->members[slot].term;

		if (weft_term_phase(term) >= WEFT_PHASE_REBUILDING)
			weft_op_send(op, slot, term, WEFT_BDEV_FLUSH, 0, (struct weft_range){ 0 }, NULL);
	}
	weft_op_wait(op, flushed);
}
