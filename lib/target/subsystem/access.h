/*
 * What a controller may do with each namespace. Masking, ANA, reservations and limits all come down to one
 * byte for each NSID, which the admin reactor writes and each command reads. Zero allows everything.
 * These bytes cross in a handover, so no bit changes its meaning.
 */
#pragma once

#include "target/subsystem/ctrlr.h"
#include "target/subsystem/ns.h"

enum weft_access {
	WEFT_ACCESS_HIDDEN = 1 << 0,
	WEFT_ACCESS_PATH_DOWN = 1 << 1,
	WEFT_ACCESS_NO_READS = 1 << 2, /* by a reservation, as is the next */
	WEFT_ACCESS_NO_WRITES = 1 << 3,
	WEFT_ACCESS_PREEMPTED = 1 << 4, /* until its commands have been aborted */
	WEFT_ACCESS_READ_ONLY = 1 << 5,
	WEFT_ACCESS_LIMITED = 1 << 6,      /* bars nothing: see target/io/rate_limit.h */
	WEFT_ACCESS_UNRECOGNISED = 1 << 7, /* see target/subsystem/recognition.h */
};

/* On the request's reactor, once a namespace has been found for it. */
static inline unsigned weft_access_of(const struct weft_request *request)
{
	return atomic_load_explicit(&request->queue->binding.access[request->cmd.nsid - 1],
				    memory_order_acquire);
}

/* Likewise. The status of a command that these bar. */
uint16_t weft_access_refusal(const struct weft_request *request, unsigned bars);

/* Any reactor. As weft_ns_find() and weft_ns_after(), but for the namespaces that the controller sees. */
struct weft_ns *weft_ctrlr_find_ns(const struct weft_ctrlr *ctrlr, uint32_t nsid);
struct weft_ns *weft_ctrlr_ns_after(const struct weft_ctrlr *ctrlr, uint32_t nsid);

bool weft_ctrlr_is_blind_to(const struct weft_ctrlr *ctrlr, uint32_t nsid);

/* ---- In admin context ---- */

/* These work it out again: for one pair, for each of a controller's, or for each of a namespace's. */
void weft_access_refresh(struct weft_ctrlr *ctrlr, const struct weft_ns *ns);
void weft_access_refresh_ctrlr(struct weft_ctrlr *ctrlr);
void weft_access_refresh_ns(const struct weft_ns *ns);

/* The barrier behind a change of access. It affects the commands to its namespaces that the next three
 * describe. */
struct weft_access_barrier {
	unsigned bars;                      /* one of these bars it */
	struct weft_address listen_address; /* its controller's; zeroed for any */
	char hostnqn[WEFT_NQN_MAX + 1];     /* likewise */

	void (*done)(void *owner);
	void *owner;

	struct weft_barrier barrier;
	struct weft_subsystem *subsystem;
	uint32_t first_nsid, nsid_count;
	uint32_t serials[]; /* from that NSID on: those of the namespaces that are named, and otherwise 0 */
};

/* Names `ns`, or for NULL leaves room to name any. Returns NULL if there is no memory. */
struct weft_access_barrier *weft_access_barrier_create(struct weft_subsystem *subsystem,
						       const struct weft_ns *ns, unsigned bars);
void weft_access_barrier_name(struct weft_access_barrier *barrier, const struct weft_ns *ns);
void weft_access_barrier_free(struct weft_access_barrier *barrier); /* or NULL */

/* It frees itself after `done`. */
void weft_access_barrier_start(struct weft_access_barrier *barrier);

/* For a control thread: starts it and waits (see weft_admin_wait). Says so if it is NULL. */
int weft_access_barrier_wait(struct weft_access_barrier *barrier, uint64_t timeout_ms,
			     struct weft_error *error);
