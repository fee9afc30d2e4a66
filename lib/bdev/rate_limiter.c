#include "bdev/rate_limiter.h"

#include <errno.h>

static struct weft_rate_limiter *make_limiter(void)
{
	struct weft_rate_limiter *limiter =
		weft_calloc_lines(sizeof(*limiter) + weft_reactor_count() * sizeof(limiter->timers[0]));

	if (!limiter)
		return NULL;
	limiter->holds = 1;
	weft_throttle_init(&limiter->throttle);
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		limiter->timers[i].reactor = weft_reactor_at(i);
		limiter->timers[i].throttle = &limiter->throttle;
	}
	return limiter;
}

int weft_rate_limiter_set(_Atomic(struct weft_rate_limiter *) *limiter, const struct weft_rate_limits *limits,
			  struct weft_error *error)
{
	if (!*limiter && weft_is_zero(limits, sizeof(*limits)))
		return 0;
	if (!*limiter)
		*limiter = make_limiter();
	if (!*limiter)
		return weft_fail(error, -ENOMEM, "no memory for a limit");
	weft_throttle_set(&(*limiter)->throttle, limits);
	return 0;
}

struct weft_rate_stats weft_rate_limiter_get_stats(const struct weft_rate_limiter *limiter)
{
	struct weft_rate_stats stats = { .limits = limiter->throttle.limits };

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		stats.waiting += weft_counter_get(&limiter->timers[i].waiting);
		stats.held += weft_counter_get(&limiter->timers[i].held);
		stats.held_ns += weft_counter_get(&limiter->timers[i].held_ns);
	}
	return stats;
}

#define PAID(name, rate) WEFT_NOTE_MEMBER(NUMBER, name, struct weft_throttle, paid_ns[rate])

static const struct weft_note_member debts[] = {
	PAID("ios_paid_ns", WEFT_RATE_IOS),
	PAID("mib_paid_ns", WEFT_RATE_MIB),
	PAID("read_mib_paid_ns", WEFT_RATE_READ_MIB),
	PAID("write_mib_paid_ns", WEFT_RATE_WRITE_MIB),
	{ 0 },
};

void weft_rate_limiter_pack(struct weft_rate_limiter *limiter, struct weft_parcel *out)
{
	if (!limiter)
		return;

	const struct weft_rate_stats stats = weft_rate_limiter_get_stats(limiter);

	weft_note_begin(out, "limiter");
	weft_note_put_number(out, "held", stats.held);
	weft_note_put_number(out, "held_ns", stats.held_ns);
	pthread_mutex_lock(&limiter->throttle.mutex);
	weft_note_put_members(out, debts, &limiter->throttle);
	pthread_mutex_unlock(&limiter->throttle.mutex);
	weft_note_end(out);
}

int weft_rate_limiter_unpack(_Atomic(struct weft_rate_limiter *) *limiter, struct weft_note owner,
			     struct weft_error *error)
{
	struct weft_note note = weft_note_child(owner, "limiter");

	if (!weft_note_exists(note))
		return 0;
	if (!*limiter)
		*limiter = make_limiter();
	if (!*limiter)
		return weft_fail(error, -ENOMEM, "no memory for a limit");
	weft_counter_set(&(*limiter)->timers[0].held, weft_note_number(note, "held", UINT64_MAX));
	weft_counter_set(&(*limiter)->timers[0].held_ns, weft_note_number(note, "held_ns", UINT64_MAX));
	weft_note_get_members(note, debts, &(*limiter)->throttle);
	return 0;
}

void weft_rate_limiter_release(struct weft_rate_limiter *limiter)
{
	if (limiter && --limiter->holds == 0)
		free(limiter);
}
