/*
 * Namespaces. All reactors read one table per subsystem, without a lock. A namespace that they find there
 * stays valid for the rest of their turn, and for as long after that as they pin their own channel of it.
 * Removal empties the table entry, and then waits behind a barrier until no channel is pinned.
 */
#pragma once

#include "bdev/export.h"
#include "target/queue/ns_channel.h"
#include "target/subsystem/masking.h"
#include "target/subsystem/nsid_history.h"
#include "target/subsystem/subsystem.h"

enum {
	WEFT_NS_IDENTIFIERS = 3
};

struct weft_ns {
	/* Read by I/O reactors. */
	uint32_t serial; /* tells it from the last billions that have had its NSID */
	_Atomic uint64_t blocks;
	uint8_t block_shift;
	bool is_shared, unmap_reads_zeroes; /* as `opts.bdev` is not for them, and changes in a move */
	struct weft_ns_counters *counters;  /* by reactor, once statistics are on */
	struct weft_ns_opts opts;

	/* The admin reactor's. */
	struct weft_subsystem *subsystem;
	struct weft_bdev_user user;
	char description[WEFT_NQN_MAX + 32];
	char identifiers[WEFT_NS_IDENTIFIERS][48];
	struct weft_disk_id disk;
	struct weft_nsid_history *history; /* until it retires */
	const struct weft_bdev *counted;   /* whose totals have the hosts' I/O, and no other */
	struct weft_usage usage_before;    /* those totals less the namespace's usage, which may wrap round */
	struct weft_ns_move *move;
	bool has_put_off_growth; /* until that has ended */
	struct weft_range_lock *range_lock;
	struct weft_barrier removal;
	bool may_return; /* set before that starts */
	struct weft_list retiring_link;
	unsigned holds; /* its place in the table or its removal, reservation commands and its move */
	struct weft_masking masking;
	struct weft_reservations *reservations;
	struct weft_exports *exports; /* if it is shared: see target/subsystem/gateways.h */
	struct weft_export_user export_user;
	bool settles_when_drained;

	struct weft_ns_channel channels[];
};

/* Any reactor. NULL if there is none with that NSID, valid or not. */
static inline struct weft_ns *weft_ns_find(const struct weft_subsystem *subsystem, uint32_t nsid)
{
	if (nsid - 1 >= subsystem->opts.max_namespaces)
		return NULL;
	return atomic_load_explicit(&subsystem->namespaces[nsid - 1], memory_order_acquire);
}

/* Other daemons may serve its blocks too. */
static inline bool weft_ns_is_shared(const struct weft_ns *ns)
{
	return ns->is_shared;
}

/* Any reactor. A shared one has them only if the other daemons would see them, and then from its birth. */
static inline bool weft_ns_has_reservations(const struct weft_ns *ns)
{
	return !ns->opts.no_reservations && (!weft_ns_is_shared(ns) || ns->reservations);
}

/* Any reactor. The one with the lowest NSID above `nsid`. */
struct weft_ns *weft_ns_after(const struct weft_subsystem *subsystem, uint32_t nsid);

/* On an I/O reactor, in the turn that found `ns`. */
static inline struct weft_ns_channel *weft_ns_channel(struct weft_ns *ns, const struct weft_reactor *reactor)
{
	return &ns->channels[weft_reactor_index(reactor)];
}

/* In admin context. */
struct weft_ns *weft_ns_lookup(const struct weft_subsystem *subsystem, uint32_t nsid,
			       struct weft_error *error);
void weft_ns_retire(struct weft_ns *ns);
bool weft_ns_is_retiring(const struct weft_ns *ns);
void weft_ns_unhold(struct weft_ns *ns);
void weft_ns_add_usage(const struct weft_ns *ns, struct weft_usage *sum);
void weft_ns_set_usage(struct weft_ns *ns, const struct weft_usage *usage);
void weft_ns_count_usage_in(struct weft_ns *ns, const struct weft_bdev *bdev);
struct weft_ns_appearance weft_ns_appearance_of(const struct weft_ns_opts *opts);

/* Gives it all of its bdev, and tells the hosts. */
void weft_ns_grow(struct weft_ns *ns);
