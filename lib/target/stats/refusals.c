#include "target/stats/refusals.h"

#include <stdio.h>

#include "util/common.h"

static struct {
	uint64_t counts[WEFT_TRTYPE_COUNT][WEFT_REFUSAL_CAUSES];
	struct weft_refusal entries[WEFT_REFUSALS_KEPT];
	struct weft_refusal *latest_first[WEFT_REFUSALS_KEPT];
	unsigned kept;
} refusals;

static bool is_repeat(const struct weft_refusal *a, const struct weft_refusal *b)
{
	return weft_address_same_ip(&a->peer_address, &b->peer_address) &&
	       weft_address_equal(&a->listen_address, &b->listen_address) &&
	       strcmp(a->hostnqn, b->hostnqn) == 0 && strcmp(a->subnqn, b->subnqn) == 0 &&
	       strcmp(a->reason, b->reason) == 0;
}

/* It takes the entry of the one that it repeats, or a free one, or that of the oldest. */
void weft_refusal_keep(struct weft_refusal *refusal)
{
	struct weft_refusal **order = refusals.latest_first;
	unsigned place = 0;

	while (place < refusals.kept && !is_repeat(order[place], refusal))
		place++;
	if (place < refusals.kept) {
		refusal->count += order[place]->count;
		refusal->first_time = order[place]->first_time;
	} else if (place < WEFT_REFUSALS_KEPT) {
		order[refusals.kept++] = &refusals.entries[place];
	} else {
		place--;
	}

	struct weft_refusal *entry = order[place];

	for (; place > 0; place--)
		order[place] = order[place - 1];
	order[0] = entry;
	*entry = *refusal;
}

static void copy_name(char name[WEFT_NQN_MAX + 1], const char *given)
{
	if (given)
		memcpy(name, given, strnlen(given, WEFT_NQN_MAX));
}

void weft_refusal_note(const struct weft_attempt *attempt, enum weft_refusal_cause cause, const char *reason)
{
	struct weft_refusal refusal = { .cause = cause,
					.listen_address = *attempt->listen_address,
					.count = 1 };

	refusal.first_time = refusal.last_time = time(NULL);
	snprintf(refusal.reason, sizeof(refusal.reason), "%.*s", WEFT_REFUSAL_REASON_MAX, reason);
	if (attempt->peer_address)
		refusal.peer_address = *attempt->peer_address;
	copy_name(refusal.hostnqn, attempt->hostnqn);
	copy_name(refusal.subnqn, attempt->subnqn);
	refusals.counts[refusal.listen_address.trtype][cause]++;
	weft_refusal_keep(&refusal);
}

const struct weft_refusal *weft_refusal_at(unsigned index)
{
	return index < refusals.kept ? refusals.latest_first[index] : NULL;
}

uint64_t weft_refusal_count(enum weft_trtype trtype, enum weft_refusal_cause cause)
{
	return refusals.counts[trtype][cause];
}

void weft_refusal_set_count(enum weft_trtype trtype, enum weft_refusal_cause cause, uint64_t count)
{
	refusals.counts[trtype][cause] = count;
}

const char *weft_refusal_cause_name(enum weft_refusal_cause cause)
{
	static const char *const names[WEFT_REFUSAL_CAUSES] = {
		[WEFT_REFUSED_HOST] = "host",
		[WEFT_REFUSED_SUBSYSTEM] = "subsystem",
		[WEFT_REFUSED_AUTHENTICATION] = "authentication",
		[WEFT_REFUSED_TLS] = "tls",
		[WEFT_REFUSED_PROTOCOL] = "protocol",
		[WEFT_REFUSED_RESOURCES] = "resources",
	};

	return names[cause];
}

void weft_refusals_clear(void)
{
	memset(refusals.counts, 0, sizeof(refusals.counts));
	refusals.kept = 0;
}
