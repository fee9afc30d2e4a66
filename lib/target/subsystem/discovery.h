/* The discovery log and its notices, in admin context. */
#pragma once

#include "target/subsystem/subsystem.h"

struct weft_ctrlr;

/* A record of one controller's log: the header, a subsystem's listener, or after those a referral. */
struct weft_discovery_place {
	const struct weft_discovery_scope *scope; /* of the address that the host came to */
	uint64_t record;
	const struct weft_subsystem *subsystem;
	const struct weft_listener *listener;
	const struct weft_referral *referral;
};

/*
 * Where a controller's last read ended, so that the next piece need not begin at the top. Starts out zeroed.
 */
struct weft_discovery_cursor {
	bool is_set;
	uint64_t generation; /* the rest is void in any other */
	uint64_t entry_count;
	struct weft_discovery_place place;
};

/* Fills the request's buffer with what this controller's host may see, from `offset` on. */
void weft_discovery_read(struct weft_ctrlr *ctrlr, struct weft_request *request, uint64_t offset);

/* The subsystem's entries change for every host that it allows. Call it while it has the listener. */
void weft_discovery_subsystem_changed(const struct weft_subsystem *subsystem);

/* That host has been put on the subsystem's list, or taken off it. */
void weft_discovery_host_changed(const struct weft_subsystem *subsystem, const char *hostnqn);

void weft_discovery_host_keys_changed(const struct weft_subsystem *subsystem, const char *hostnqn);
void weft_discovery_referral_changed(const struct weft_referral *referral);
void weft_referrals_clear(void);

/* The second is for a successor, which tells every host if its log is not the one that had that number. */
uint64_t weft_discovery_generation(void);
void weft_discovery_go_on_from(uint64_t earlier_generation, bool has_changed);
