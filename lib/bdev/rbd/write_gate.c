#include "bdev/rbd/write_gate.h"

#include <assert.h>

#include "util/common.h"

#define RENEW_BEFORE_NS (450 * WEFT_NS_PER_MS)
#define RECENT_NS (1 * WEFT_NS_PER_SEC)
#define OVERTAKEN_NS (600 * WEFT_NS_PER_MS)
#define STUCK_FLYING_NS (5 * WEFT_NS_PER_SEC)
/* Longer, so that the gateway at the head of a chain of waiting writes is fenced first. */
#define STUCK_HELD_NS (10 * WEFT_NS_PER_SEC)

struct __attribute__((may_alias)) ticket {
	union {
		uint64_t stamp;       /* while it is held */
		uint64_t progress_ns; /* after that */
	};
	bool is_age_unknown; /* its stamp is only the earliest that it may have been sent */
	bool is_doomed; /* it may be older than another gateway's write, or newer: its host must try again */
};

static_assert(WEFT_GATE_SCRATCH_WORD * sizeof(uint64_t) + sizeof(struct ticket) <=
		      sizeof(((struct weft_bdev_io *)0)->scratch),
	      "fits an I/O's scratch");

static struct ticket *ticket_of(struct weft_bdev_io *io)
{
	return (struct ticket *)&io->scratch[WEFT_GATE_SCRATCH_WORD];
}

static bool is_write(const struct weft_bdev_io *io)
{
	return io && (WEFT_BDEV_MODIFYING_OPS & 1U << io->op);
}

void weft_gate_init(struct weft_write_gate *gate)
{
	pthread_mutex_init(&gate->mutex, NULL);
	gate->is_shut = true;
	weft_list_init(&gate->waiting);
	weft_list_init(&gate->called);
	weft_list_init(&gate->flying);
	weft_list_init(&gate->reads);
}

void weft_gate_destroy(struct weft_write_gate *gate)
{
	pthread_mutex_destroy(&gate->mutex);
}

static uint64_t stamp_of(const struct weft_write_gate *gate, uint64_t time_ns)
{
	return time_ns + gate->clock_offset_ns;
}

static void follow_clock(struct weft_write_gate *gate, uint64_t clock, uint64_t now_ns)
{
	if (clock > stamp_of(gate, now_ns))
		gate->clock_offset_ns = clock - now_ns;
}

static void fly(struct weft_write_gate *gate, struct weft_bdev_io *io, uint64_t now_ns)
{
	ticket_of(io)->progress_ns = now_ns;
	weft_list_append(&gate->flying, &io->link);
}

static enum weft_gate_verdict enter_write(struct weft_write_gate *gate, struct weft_bdev_io *io,
					  struct weft_gate_time time)
{
	bool is_age_unknown = time.sent_ns < time.now_ns;

	gate->last_write_ns = time.now_ns;
	if (gate->lease_end_ns == UINT64_MAX || (time.now_ns < gate->lease_end_ns && !is_age_unknown)) {
		gate->last_unheld_stamp = stamp_of(gate, time.now_ns);
		fly(gate, io, time.now_ns);
		if (gate->lease_end_ns - time.now_ns < RENEW_BEFORE_NS && !gate->wants_renewal) {
			gate->wants_renewal = true;
			gate->wants_call(gate);
		}
		return WEFT_GATE_PASS;
	}
	/* It comes after each write that this gateway has let another make. */
	*ticket_of(io) = (struct ticket){
		.stamp = WEFT_MAX(stamp_of(gate, time.sent_ns), gate->latest_stamp_heard + 1),
		.is_age_unknown = is_age_unknown,
	};
	if (weft_list_empty(&gate->waiting))
		gate->wants_call(gate);
	weft_list_append(&gate->waiting, &io->link);
	gate->held++;
	return WEFT_GATE_HOLD;
}

static enum weft_gate_verdict enter_read(struct weft_write_gate *gate, struct weft_bdev_io *io)
{
	if (!gate->holds_reads)
		return WEFT_GATE_PASS;
	weft_list_append(&gate->reads, &io->link);
	gate->held_reads++;
	return WEFT_GATE_HOLD;
}

enum weft_gate_verdict weft_gate_enter(struct weft_write_gate *gate, struct weft_bdev_io *io,
				       struct weft_gate_time time)
{
	enum weft_gate_verdict verdict = WEFT_GATE_SHUT;

	pthread_mutex_lock(&gate->mutex);
	if (!gate->is_shut && (io || !gate->holds_reads)) {
		gate->inside++;
		verdict = is_write(io) ? enter_write(gate, io, time) : enter_read(gate, io);
	}
	pthread_mutex_unlock(&gate->mutex);
	return verdict;
}

void weft_gate_leave(struct weft_write_gate *gate, struct weft_bdev_io *io)
{
	pthread_mutex_lock(&gate->mutex);
	gate->inside--;
	if (is_write(io))
		weft_list_remove(&io->link);
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_note_progress(struct weft_write_gate *gate, struct weft_bdev_io *io, uint64_t now_ns)
{
	pthread_mutex_lock(&gate->mutex);
	ticket_of(io)->progress_ns = now_ns;
	pthread_mutex_unlock(&gate->mutex);
}

static void release(struct weft_write_gate *gate, struct weft_bdev_io *io, bool may_begin, uint64_t now_ns)
{
	weft_list_remove(&io->link);
	gate->held--;
	fly(gate, io, now_ns);
	gate->release(io, may_begin && !ticket_of(io)->is_doomed);
}

static void release_all(struct weft_write_gate *gate, bool may_begin, uint64_t now_ns)
{
	weft_list_splice(&gate->called, &gate->waiting);
	weft_list_for_each_safe(io, &gate->called, struct weft_bdev_io, link)
		release(gate, io, may_begin, now_ns);
	gate->called_count = gate->blocked_count = 0;
}

static void release_reads(struct weft_write_gate *gate, bool may_begin)
{
	weft_list_for_each_safe(io, &gate->reads, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		gate->release(io, may_begin);
	}
	gate->held_reads = 0;
	gate->holds_reads = false;
}

static void end_lease(struct weft_write_gate *gate)
{
	gate->lease_end_ns = 0;
	gate->call_began_ns = 0;
	gate->wants_renewal = false;
}

void weft_gate_shut(struct weft_write_gate *gate)
{
	pthread_mutex_lock(&gate->mutex);
	gate->is_shut = true;
	release_all(gate, false, gate->last_write_ns);
	release_reads(gate, false);
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_open(struct weft_write_gate *gate)
{
	pthread_mutex_lock(&gate->mutex);
	gate->is_shut = false;
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_set_alone(struct weft_write_gate *gate, bool is_alone, uint64_t now_ns)
{
	pthread_mutex_lock(&gate->mutex);
	end_lease(gate);
	if (is_alone) {
		gate->lease_end_ns = UINT64_MAX;
		release_all(gate, true, now_ns);
	}
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_hold_reads(struct weft_write_gate *gate)
{
	pthread_mutex_lock(&gate->mutex);
	gate->holds_reads = true;
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_release_reads(struct weft_write_gate *gate)
{
	pthread_mutex_lock(&gate->mutex);
	release_reads(gate, true);
	pthread_mutex_unlock(&gate->mutex);
}

static const struct weft_note_member members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "clock_offset_ns", struct weft_write_gate, clock_offset_ns),
	WEFT_NOTE_MEMBER(NUMBER, "latest_stamp_heard", struct weft_write_gate, latest_stamp_heard),
	WEFT_NOTE_MEMBER(NUMBER, "last_write_ns", struct weft_write_gate, last_write_ns),
	WEFT_NOTE_MEMBER(NUMBER, "last_unheld_stamp", struct weft_write_gate, last_unheld_stamp),
	{ 0 },
};

void weft_gate_pack(struct weft_write_gate *gate, struct weft_parcel *out)
{
	pthread_mutex_lock(&gate->mutex);
	weft_note_put_members(out, members, gate);
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_unpack(struct weft_write_gate *gate, struct weft_note note)
{
	pthread_mutex_lock(&gate->mutex);
	weft_note_get_members(note, members, gate);
	pthread_mutex_unlock(&gate->mutex);
}

struct weft_gate_load weft_gate_get_load(struct weft_write_gate *gate)
{
	pthread_mutex_lock(&gate->mutex);

	const struct weft_gate_load load = {
		.inside = gate->inside,
		.held = gate->held,
		.let_in = gate->inside - gate->held - gate->held_reads,
		.has_news = gate->wants_renewal ||
			    (!weft_list_empty(&gate->waiting) && gate->called_count < WEFT_ROLL_WRITES_MAX),
		.has_blocked = gate->called_count,
	};

	pthread_mutex_unlock(&gate->mutex);
	return load;
}

void weft_gate_begin_call(struct weft_write_gate *gate, struct weft_roll_call *call, uint64_t now_ns)
{
	pthread_mutex_lock(&gate->mutex);
	for (; !weft_list_empty(&gate->waiting) && gate->called_count < WEFT_ROLL_WRITES_MAX;
	     gate->called_count++) {
		struct weft_list *link = gate->waiting.next;

		weft_list_remove(link);
		weft_list_append(&gate->called, link);
	}
	call->clock = stamp_of(gate, now_ns);
	call->write_count = 0;
	weft_list_for_each(io, &gate->called, struct weft_bdev_io, link) {
		uint64_t stamp = ticket_of(io)->is_age_unknown ? WEFT_ROLL_AGE_UNKNOWN : ticket_of(io)->stamp;

		call->writes[call->write_count++] = (struct weft_roll_write){ io->lba, io->blocks, stamp };
	}
	call->wants_lease = call->write_count || gate->wants_renewal;
	gate->call_began_ns = call->wants_lease ? now_ns : 0;
	gate->wants_renewal = false;
	pthread_mutex_unlock(&gate->mutex);
}

/* While it was stalled or cut off here, another's lease may have let through its repeat, and newer data. */
static bool is_overtaken(const struct weft_write_gate *gate, struct weft_bdev_io *io,
			 const struct weft_roll_answer *answers, uint64_t now_ns)
{
	return ticket_of(io)->stamp < answers->last_unheld_stamp &&
	       ticket_of(io)->stamp + OVERTAKEN_NS < stamp_of(gate, now_ns);
}

void weft_gate_end_call(struct weft_write_gate *gate, const struct weft_roll_answer *answers, uint64_t now_ns)
{
	unsigned index = 0;

	pthread_mutex_lock(&gate->mutex);
	/* Once it serves, only after the reactors have caught up, since its machine may have been paused. */
	if (gate->is_shut)
		follow_clock(gate, answers->clock, now_ns);
	weft_list_for_each_safe(io, &gate->called, struct weft_bdev_io, link) {
		bool is_refused = index >= gate->blocked_count && is_overtaken(gate, io, answers, now_ns);

		if (is_refused || !weft_roll_answer_blocks(answers, index)) {
			release(gate, io, !is_refused, now_ns);
			gate->called_count--;
		}
		index++;
	}
	gate->blocked_count = gate->called_count;
	if (gate->call_began_ns && !answers->writes_too &&
	    now_ns < gate->call_began_ns + WEFT_GATE_LEASE_NS) {
		gate->lease_end_ns = gate->call_began_ns + WEFT_GATE_LEASE_NS;
		gate->wants_renewal = false;
		weft_list_for_each_safe(io, &gate->waiting, struct weft_bdev_io, link)
			release(gate, io, !is_overtaken(gate, io, answers, now_ns), now_ns);
	}
	pthread_mutex_unlock(&gate->mutex);
}

static bool overlaps(const struct weft_bdev_io *io, const struct weft_roll_write *write)
{
	return io->lba < write->lba + write->blocks && write->lba < io->lba + io->blocks;
}

static void block_behind_flying(struct weft_write_gate *gate, const struct weft_roll_call *call,
				struct weft_roll_answer *answer, uint64_t now_ns)
{
	weft_list_for_each(io, &gate->flying, struct weft_bdev_io, link) {
		for (unsigned i = 0; i < call->write_count; i++) {
			if (overlaps(io, &call->writes[i])) {
				weft_roll_answer_block(answer, i);
				answer->is_stuck |= now_ns > ticket_of(io)->progress_ns + STUCK_FLYING_NS;
			}
		}
	}
}

static void block_behind_held(struct weft_list *held, const struct weft_roll_call *call, bool is_senior,
			      struct weft_roll_answer *answer, uint64_t now_ns)
{
	weft_list_for_each(io, held, struct weft_bdev_io, link) {
		struct ticket *ours = ticket_of(io);

		for (unsigned i = 0; i < call->write_count; i++) {
			uint64_t theirs = call->writes[i].stamp;

			if (!overlaps(io, &call->writes[i]))
				continue;
			if (ours->is_age_unknown) {
				ours->is_doomed = true;
			} else if (ours->stamp < theirs || (ours->stamp == theirs && is_senior)) {
				weft_roll_answer_block(answer, i);
				answer->is_stuck |= now_ns > io->start_ns + STUCK_HELD_NS;
			}
		}
	}
}

static void block_behind_ours(struct weft_write_gate *gate, const struct weft_roll_call *call, bool is_senior,
			      struct weft_roll_answer *answer, uint64_t now_ns)
{
	block_behind_flying(gate, call, answer, now_ns);
	block_behind_held(&gate->called, call, is_senior, answer, now_ns);
	block_behind_held(&gate->waiting, call, is_senior, answer, now_ns);
	for (unsigned i = 0; i < call->write_count; i++) {
		if (call->writes[i].stamp != WEFT_ROLL_AGE_UNKNOWN)
			gate->latest_stamp_heard = WEFT_MAX(gate->latest_stamp_heard, call->writes[i].stamp);
	}
}

static void finish_answer(struct weft_write_gate *gate, const struct weft_roll_call *call,
			  struct weft_roll_answer *answer, uint64_t now_ns)
{
	/* A gateway that thinks it is alone is called only by one that has yet to finish joining. */
	if (call->wants_lease && gate->lease_end_ns != UINT64_MAX)
		end_lease(gate);
	follow_clock(gate, call->clock, now_ns);
	answer->clock = stamp_of(gate, now_ns);
	answer->last_unheld_stamp = gate->last_unheld_stamp;
}

void weft_gate_answer(struct weft_write_gate *gate, const struct weft_roll_call *call, bool is_senior,
		      struct weft_roll_answer *answer, uint64_t now_ns)
{
	pthread_mutex_lock(&gate->mutex);
	block_behind_ours(gate, call, is_senior, answer, now_ns);
	answer->writes_too = gate->held || !weft_list_empty(&gate->flying) ||
			     (gate->last_write_ns && now_ns < gate->last_write_ns + RECENT_NS);
	finish_answer(gate, call, answer, now_ns);
	pthread_mutex_unlock(&gate->mutex);
}

void weft_gate_answer_paused(struct weft_write_gate *gate, const struct weft_roll_call *call, bool is_senior,
			     bool is_brief, struct weft_roll_answer *answer, uint64_t now_ns)
{
	pthread_mutex_lock(&gate->mutex);
	if (is_brief && gate->held) {
		block_behind_ours(gate, call, is_senior, answer, now_ns);
	} else {
		for (unsigned i = 0; i < call->write_count; i++)
			weft_roll_answer_block(answer, i);
	}
	answer->writes_too = true;
	finish_answer(gate, call, answer, now_ns);
	pthread_mutex_unlock(&gate->mutex);
}
