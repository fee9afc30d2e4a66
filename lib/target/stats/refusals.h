/* The connections that were turned away: how many, and the latest of them. In admin context. */
#pragma once

#include <time.h>

#include "weft/address.h"
#include "weft/spec/fabrics.h"

enum {
	WEFT_REFUSALS_KEPT = 64,
	WEFT_REFUSAL_REASON_MAX = 255,
};

enum weft_refusal_cause {
	WEFT_REFUSED_HOST,
	WEFT_REFUSED_SUBSYSTEM,
	WEFT_REFUSED_AUTHENTICATION,
	WEFT_REFUSED_TLS,
	WEFT_REFUSED_PROTOCOL,
	WEFT_REFUSED_RESOURCES,
	WEFT_REFUSAL_CAUSES,
};

/* Who asked for what. Nothing has vouched for the names, which need not end within their fields. */
struct weft_attempt {
	const struct weft_address *listen_address;
	const struct weft_address *peer_address; /* any of these three is NULL if it is not known */
	const char *hostnqn, *subnqn;
};

/* Those that differ only in the peer's port are one, so that a host that keeps trying hides no other. */
struct weft_refusal {
	enum weft_refusal_cause cause;
	char reason[WEFT_REFUSAL_REASON_MAX + 1];
	struct weft_address listen_address, peer_address; /* the second is zeroed if it is not known */
	char hostnqn[WEFT_NQN_MAX + 1], subnqn[WEFT_NQN_MAX + 1];
	uint64_t count;
	time_t first_time, last_time;
};

void weft_refusal_note(const struct weft_attempt *attempt, enum weft_refusal_cause cause, const char *reason);

/* The latest is 0. NULL after the oldest. */
const struct weft_refusal *weft_refusal_at(unsigned index);

uint64_t weft_refusal_count(enum weft_trtype trtype, enum weft_refusal_cause cause);
const char *weft_refusal_cause_name(enum weft_refusal_cause cause);

/* For those of an earlier process. The first makes it the latest, and does not count it. */
void weft_refusal_keep(struct weft_refusal *refusal);
void weft_refusal_set_count(enum weft_trtype trtype, enum weft_refusal_cause cause, uint64_t count);

void weft_refusals_clear(void);
