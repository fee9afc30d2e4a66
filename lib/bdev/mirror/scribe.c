/*
 * Home writes the bitmap and the record, one *cycle* at a time. Operations that need a mark or the record
 * travel here, and each cycle serves all that have come since the last began.
 */
#include "bdev/mirror/op.h"
#include "util/log.h"

enum step {
	FLUSH, /* only if it is owed */
	BITMAP,
	RECORD_TO_THOSE_IN_SYNC,
	/* A base may call itself in sync only once the others do, or each could start without the other. */
	RECORD_TO_THE_REST,
	SUPERBLOCK,
};

enum {
	PAGE_BYTES_MIN = 4096
};

#define RETRY_NS WEFT_NS_PER_SEC

/* ---- On the operation's reactor ---- */

static void arrive(struct weft_msg *msg)
{
	struct weft_mirror_op *op = weft_container_of(msg, struct weft_mirror_op, msg);
	struct weft_mirror *mirror = op->mirror;

	weft_list_append(&mirror->scribe.waiting, &op->link);
	weft_scribe_advance(mirror);
}

static void go_on(struct weft_mirror_op *op)
{
	struct weft_mirror_channel *channel = op->channel;
	struct weft_mirror *mirror = op->mirror;
	bool writes = op->marks.blocks;

	if (weft_unlikely(op->status)) {
		op->after_scribe(op);
		return;
	}
	if (weft_unlikely((writes && !weft_regions_touch(&mirror->regions, op->range)) ||
			  !mirror->is_recorded)) {
		weft_reactor_post(mirror->home, &op->msg, arrive);
		return;
	}
	if (writes && !op->is_counted) {
		op->is_counted = true;
		op->epoch = (uint8_t)channel->epoch;
		channel->writes[op->epoch]++;
	}
	op->after_scribe(op);
}

static void come_back(struct weft_msg *msg)
{
	go_on(weft_container_of(msg, struct weft_mirror_op, msg));
}

void weft_op_begin_write(struct weft_mirror_op *op, struct weft_range marks, weft_op_step *next)
{
	op->marks = marks;
	op->after_scribe = next;
	go_on(op);
}

void weft_op_await_record(struct weft_mirror_op *op, weft_op_step *next)
{
	weft_op_begin_write(op, (struct weft_range){ 0 }, next);
}

/* ---- Marks ---- */

void weft_scribe_init(struct weft_scribe *scribe)
{
	weft_list_init(&scribe->waiting);
	weft_list_init(&scribe->batch);
	weft_work_queue_init(&scribe->work_queue, 1);
}

void weft_scribe_note_region(struct weft_mirror *mirror, uint32_t index)
{
	struct weft_scribe *scribe = &mirror->scribe;

	scribe->first_changed = scribe->end_changed ? WEFT_MIN(scribe->first_changed, index) : index;
	scribe->end_changed = WEFT_MAX(scribe->end_changed, index + 1);
}

static void make_dirty(struct weft_mirror *mirror, struct weft_range range, unsigned flag)
{
	weft_for_each_region(index, &mirror->regions, range)
	{
		if (weft_region_change(&mirror->regions, index, 0, WEFT_REGION_DIRTY, flag, 0)) {
			weft_counter_add(&mirror->dirty_regions, 1);
			weft_scribe_note_region(mirror, index);
		}
	}
}

static void end_marks(struct weft_mirror *mirror, struct weft_range range, bool are_durable)
{
	weft_for_each_region(index, &mirror->regions, range)
	{
		if (are_durable) {
			weft_region_change(&mirror->regions, index, WEFT_REGION_MARKING, 0,
					   WEFT_REGION_MARKED | WEFT_REGION_TOUCHED, WEFT_REGION_MARKING);
		} else if (weft_region_change(&mirror->regions, index, WEFT_REGION_MARKING, 0, 0,
					      WEFT_REGION_MARKING)) {
			weft_counter_sub(&mirror->dirty_regions, 1);
		}
	}
}

void weft_scribe_mark_unknown(struct weft_mirror *mirror, struct weft_range range)
{
	make_dirty(mirror, range, WEFT_REGION_MARKING);
	end_marks(mirror, range, true);
	weft_regions_doubt(&mirror->regions, range);
}

static void answer_batch(struct weft_mirror *mirror, uint16_t status)
{
	weft_list_for_each_safe(op, &mirror->scribe.batch, struct weft_mirror_op, link) {
		if (op->marks.blocks)
			end_marks(mirror, op->marks, !status);
		weft_list_remove(&op->link);
		op->status = status;
		weft_reactor_post(op->channel->stacked.reactor, &op->msg, come_back);
	}
}

/* ---- A cycle ---- */

static void take_step(struct weft_mirror *mirror);

static void promote(struct weft_mirror *mirror, struct weft_member *member)
{
	weft_member_advance(member, WEFT_PHASE_IN_SYNC);
	member->is_promoting = false;
	member->fault = NULL;
	if (!mirror->is_move)
		weft_log(WEFT_LOG_NOTICE, "mirror %s: base %s is rebuilt; %u of %u are in sync", mirror->name,
			 member->name, weft_members_count(mirror, WEFT_PHASE_IN_SYNC), mirror->slot_count);
}

/* Under the mutex. */
static void note_recorded(struct weft_mirror *mirror)
{
	const struct weft_scribe *scribe = &mirror->scribe;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		struct weft_member *member = &mirror->members[slot];

		if (weft_term_phase(scribe->terms[slot]) < WEFT_PHASE_JOINING ||
		    !weft_member_holds(member, scribe->terms[slot]))
			continue;
		member->known_sequence = scribe->record.sequence;
		if (member->is_promoting && scribe->record.members[slot].state == WEFT_MEMBER_IN_SYNC)
			promote(mirror, member);
	}
	if (scribe->repeats)
		return;
	mirror->recorded_generation = scribe->generation;
	mirror->recorded_blocks = scribe->record.num_blocks;
	if (scribe->generation >= mirror->urgent_generation)
		mirror->is_recorded = true;
}

static void end_cycle(struct weft_mirror *mirror, uint16_t status)
{
	struct weft_scribe *scribe = &mirror->scribe;

	if (scribe->writes_record) {
		weft_mirror_lock(mirror);
		if (status) {
			mirror->failed_generation = scribe->generation;
			mirror->wants_repeat |= scribe->repeats;
		} else {
			note_recorded(mirror);
		}
		weft_mirror_report(mirror);
		weft_mirror_unlock(mirror);
	}
	scribe->retry_at_ns = status ? weft_reactor_now_ns(mirror->home) + RETRY_NS : 0;
	scribe->is_busy = false;
	answer_batch(mirror, status);
	weft_mirror_review(mirror);
}

static void end_step(struct weft_mirror_op *op, uint16_t status)
{
	struct weft_mirror *mirror = op->mirror;

	if (!op->strays) {
		mirror->scribe.buffer = op->data;
		op->data = NULL;
	}
	weft_op_release(op);
	mirror->scribe.step++;
	if (status)
		end_cycle(mirror, status);
	else
		take_step(mirror);
}

static void bases_written(struct weft_mirror_op *op)
{
	const char *fault = "its superblock could not be written";
	struct weft_mirror *mirror = op->mirror;
	enum step step = mirror->scribe.step;
	uint16_t status = step == RECORD_TO_THE_REST ? WEFT_NVME_SUCCESS : weft_op_settle(op, fault);

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];

		if (!transfer->is_sent || step == BITMAP || step == SUPERBLOCK)
			continue;
		if (!transfer->status)
			mirror->members[slot].next_copy ^= 1;
		else if (step == RECORD_TO_THE_REST)
			weft_member_put_out(mirror, slot, transfer->term, fault);
	}
	if (status)
		weft_log_limited(
			WEFT_LOG_ERROR,
			"mirror %s: no base in sync takes its superblock (status 0x%x), so writes fail",
			mirror->name, status & WEFT_NVME_STATUS_MASK);
	end_step(op, status);
}

static void bases_flushed(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	uint16_t status = op->status;

	weft_op_release(op);
	mirror->scribe.step++;
	if (!status) {
		take_step(mirror);
		return;
	}
	weft_log_limited(WEFT_LOG_ERROR, "mirror %s: no base in sync can be flushed (status 0x%x)",
			 mirror->name, status & WEFT_NVME_STATUS_MASK);
	end_cycle(mirror, status);
}

static void flush_bases(struct weft_mirror *mirror)
{
	struct weft_mirror_op *op =
		weft_op_create(weft_mirror_channel(mirror, mirror->home), (struct weft_range){ 0 });

	if (op)
		weft_op_flush(op, bases_flushed);
	else
		end_cycle(mirror, WEFT_MIRROR_NO_MEMORY);
}

static uint64_t offset_of_step(const struct weft_scribe *scribe, unsigned copy)
{
	if (scribe->step == BITMAP)
		return WEFT_RAID_BITMAP_OFFSET_BYTES + scribe->bitmap_offset;
	return scribe->step == SUPERBLOCK ? 0 : weft_raid_copy_offset(copy);
}

/* A base that has joined since a record's cycle began gets all of the next one instead. */
static bool gets_step(const struct weft_mirror *mirror, unsigned slot, weft_term term)
{
	const struct weft_scribe *scribe = &mirror->scribe;
	enum weft_phase phase = weft_term_phase(scribe->terms[slot]);

	if (phase < WEFT_PHASE_JOINING || !weft_terms_share_tenure(term, scribe->terms[slot]))
		return false;
	if (scribe->step == RECORD_TO_THOSE_IN_SYNC || scribe->step == RECORD_TO_THE_REST)
		return (phase == WEFT_PHASE_IN_SYNC) == (scribe->step == RECORD_TO_THOSE_IN_SYNC);
	return true;
}

static void write_to_bases(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;

	weft_op_begin_step(op);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_member *member = &mirror->members[slot];
		uint64_t lba = offset_of_step(&mirror->scribe, member->next_copy) >> mirror->block_shift;
		weft_term term = member->term;

		if (gets_step(mirror, slot, term))
			weft_op_send(op, slot, term, WEFT_BDEV_WRITE, WEFT_BDEV_FUA,
				     (struct weft_range){ lba, op->range.blocks }, op->data->data);
	}
	weft_op_wait(op, bases_written);
}

static void write_to_ledger(struct weft_job *job)
{
	struct weft_mirror *mirror = weft_container_of(job, struct weft_mirror, scribe.job);
	struct weft_scribe *scribe = &mirror->scribe;

	scribe->ledger_result =
		mirror->ledger->write(mirror->ledger, offset_of_step(scribe, scribe->ledger_copy),
				      scribe->ledger_op->data->data, weft_op_bytes(scribe->ledger_op));
}

static void ledger_written(struct weft_job *job)
{
	struct weft_mirror *mirror = weft_container_of(job, struct weft_mirror, scribe.job);
	struct weft_scribe *scribe = &mirror->scribe;

	if (scribe->ledger_result)
		weft_log_limited(WEFT_LOG_ERROR, "mirror %s: cannot write its ledger, so writes fail: %s",
				 mirror->name, strerror(-scribe->ledger_result));
	else if (scribe->step != BITMAP)
		scribe->ledger_copy ^= 1;
	end_step(scribe->ledger_op, scribe->ledger_result ? WEFT_NVME_INTERNAL_ERROR : WEFT_NVME_SUCCESS);
}

static void write_step(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	struct weft_scribe *scribe = &mirror->scribe;
	void *data = memset(op->data->data, 0, weft_op_bytes(op));

	if (scribe->step == BITMAP)
		weft_regions_encode(&mirror->regions, scribe->bitmap_offset, data, scribe->bitmap_bytes);
	else if (scribe->step == SUPERBLOCK)
		weft_raid_encode_superblock(data, &scribe->record);
	else
		weft_raid_encode_record(data, &scribe->record);
	if (!mirror->ledger) {
		write_to_bases(op);
		return;
	}
	scribe->ledger_op = op;
	scribe->job = (struct weft_job){ .work_queue = &scribe->work_queue,
					 .reactor = mirror->home,
					 .work = write_to_ledger,
					 .done = ledger_written };
	weft_job_submit(&scribe->job);
}

void weft_scribe_drop_buffer(struct weft_scribe *scribe)
{
	if (scribe->buffer)
		weft_bounce_put(scribe->buffer);
	scribe->buffer = NULL;
}

static void find_buffer(struct weft_mirror_op *op)
{
	struct weft_scribe *scribe = &op->mirror->scribe;

	if (scribe->buffer && weft_op_bytes(op) <= scribe->buffer_bytes) {
		op->data = scribe->buffer;
		scribe->buffer = NULL;
		write_step(op);
		return;
	}
	weft_scribe_drop_buffer(scribe);
	scribe->buffer_bytes = WEFT_MAX(scribe->buffer_bytes, weft_op_bytes(op));
	weft_op_take_buffer(op, scribe->buffer_bytes, write_step);
}

static enum step last_step(const struct weft_mirror *mirror)
{
	if (!mirror->scribe.writes_record)
		return BITMAP;
	return mirror->ledger ? RECORD_TO_THOSE_IN_SYNC : SUPERBLOCK;
}

static void take_step(struct weft_mirror *mirror)
{
	const struct weft_scribe *scribe = &mirror->scribe;
	size_t bytes =
		scribe->step == BITMAP ? scribe->bitmap_bytes : weft_raid_encoded_bytes(mirror->slot_count);

	if (mirror->is_move || !bytes || scribe->step > last_step(mirror)) {
		end_cycle(mirror, WEFT_NVME_SUCCESS);
		return;
	}
	bytes = weft_round_up(bytes, UINT64_C(1) << mirror->block_shift);

	struct weft_mirror_op *op = weft_op_create(weft_mirror_channel(mirror, mirror->home),
						   (struct weft_range){ 0, bytes >> mirror->block_shift });

	if (op)
		find_buffer(op);
	else
		end_cycle(mirror, WEFT_MIRROR_NO_MEMORY);
}

/* Under the mutex. */
static void plan_record(struct weft_mirror *mirror)
{
	struct weft_scribe *scribe = &mirror->scribe;

	mirror->sequence++;
	weft_mirror_describe(mirror, &scribe->record);
	scribe->generation = mirror->generation;
	scribe->repeats = mirror->wants_repeat;
	mirror->wants_repeat = false;
	scribe->first_changed = 0;
	scribe->end_changed = weft_mirror_region_count(mirror);
}

static void plan_bitmap(struct weft_mirror *mirror)
{
	struct weft_scribe *scribe = &mirror->scribe;
	size_t page_bytes = WEFT_MAX(PAGE_BYTES_MIN, 1U << mirror->block_shift);

	weft_list_for_each(op, &scribe->batch, struct weft_mirror_op, link) {
		if (op->marks.blocks)
			make_dirty(mirror, op->marks, WEFT_REGION_MARKING);
	}
	scribe->bitmap_offset = scribe->first_changed / 8 / page_bytes * page_bytes;
	scribe->bitmap_bytes =
		weft_round_up((scribe->end_changed + 7) / 8, page_bytes) - scribe->bitmap_offset;
	scribe->first_changed = scribe->end_changed = 0;
}

void weft_scribe_advance(struct weft_mirror *mirror)
{
	struct weft_scribe *scribe = &mirror->scribe;

	if (scribe->is_busy)
		return;
	weft_list_splice(&scribe->batch, &scribe->waiting);
	weft_mirror_lock(mirror);

	bool is_closed = mirror->is_closed, is_news = mirror->failed_generation < mirror->generation;
	bool owes_flush = mirror->recorded_generation < mirror->flush_generation;

	scribe->writes_record = mirror->recorded_generation < mirror->generation;
	scribe->is_busy =
		!is_closed &&
		(!weft_list_empty(&scribe->batch) ||
		 (scribe->writes_record ? is_news || (!mirror->is_stopping && !mirror->is_paused &&
						      weft_mirror_is_due(mirror, scribe->retry_at_ns))
					: scribe->end_changed != 0));
	if (scribe->is_busy && scribe->writes_record)
		plan_record(mirror);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		scribe->terms[slot] = mirror->members[slot].term;
	weft_mirror_unlock(mirror);
	if (is_closed)
		answer_batch(mirror, WEFT_MIRROR_GONE);
	if (!scribe->is_busy)
		return;
	plan_bitmap(mirror);
	scribe->step = owes_flush ? FLUSH : BITMAP;
	if (owes_flush)
		flush_bases(mirror);
	else
		take_step(mirror);
}
