/*
 * This process as one of an image's gateways. It has a thread of its own, the *keeper*, which does all that
 * may wait for the cluster: it calls the roll, fences, stores records, and rejoins after being shut out.
 */
#pragma once

#include "bdev/rbd/image.h"
#include "bdev/rbd/roster.h"
#include "bdev/rbd/write_gate.h"

/* Another gateway. */
struct weft_peer {
	uint64_t id;
	struct weft_gateway_record record; /* without its exports */
	uint64_t settled_revision;
	unsigned missed_calls;              /* in a row */
	uint64_t silent_ns, obstructing_ns; /* counted only while the cluster carries roll calls */
};

enum weft_succession {
	WEFT_SUCCESSION_NONE,
	WEFT_SUCCESSION_PREPARED, /* before the commit: the image can be read, and the keeper does nothing */
	WEFT_SUCCESSION_DUE,      /* after it: all I/O is held until the keeper has taken the place */
};

/* What this gateway was before a live upgrade. The keeper's, from the commit on. */
struct weft_predecessor {
	uint64_t id;
	struct weft_rbd_address address;
	void (*relieved)(void);
	atomic_bool must_be_fenced;
};

struct weft_gateway {
	/* Fixed. */
	struct weft_rbd_cluster *cluster;
	const struct weft_rbd_opts *opts;
	void (*lost)(struct weft_gateway *gateway, const struct weft_error *cause); /* admin context */
	bool is_member; /* false for a user who may only read, and so cannot be in the roster */

	/* Both are replaced while the gate is shut and empty. */
	struct weft_rbd_connection *connection;
	struct weft_rbd_image image;
	struct weft_write_gate gate;

	/* The keeper's; before it starts and after it ends, those of the thread that waits for that. */
	pthread_t keeper;
	bool has_keeper;
	struct weft_roster roster;
	bool has_joined;
	bool must_refresh;  /* the roster, as the last attempt at something has failed */
	uint64_t stored_id; /* under which it may have a record there */
	uint64_t last_call_ns, retry_ns;
	uint64_t last_full_call; /* all answered, and none was changing its record */
	uint64_t awaited_revision, awaited_call;

	/* The keeper writes these under the mutex, and others read them under it. */
	pthread_mutex_t mutex;
	struct weft_gateway_record record; /* without its exports */
	_Atomic uint64_t watch;            /* on the roster; 0 for none */
	unsigned peer_count;
	struct weft_peer *peers;

	/* Any thread. */
	sem_t wakeup;
	_Atomic uint64_t id; /* random, and new each time that it joins */
	_Atomic uint64_t revision, heard_revision, settled_revision;
	_Atomic uint64_t confirmed_ns;  /* when it was last known not to be fenced */
	_Atomic uint64_t answer_due_ns; /* from the cluster; 0 while the keeper waits for none */
	atomic_bool is_shut_out, is_lost, is_leaving, has_broken_watch, has_errands, is_changing;
	atomic_bool must_confirm;
	atomic_bool is_removed; /* its bdev; written in admin context */
	_Atomic uint64_t calls_begun, gateways_fenced, times_shut_out;

	_Atomic enum weft_succession succession;
	struct weft_predecessor predecessor;

	/* While it is attached there are reactors. The keeper holds `attachment` around the admin lock. */
	pthread_mutex_t attachment;
	atomic_bool is_attached;

	/* Admin context. */
	struct weft_list exports;
	unsigned export_count;
	uint64_t export_closings;
	bool is_packed; /* for a successor */
};

/* ---- gateway.c ---- */

/* `gateway` is zeroed, but for its first three members. `resized` is the image's. */
void weft_gateway_init(struct weft_gateway *gateway, void (*resized)(struct weft_rbd_image *image));

/* For weft_rbd_call_blocking(), in this order. The second waits until the others have heard of it. */
int weft_gateway_open(struct weft_gateway *gateway, struct weft_error *error);
int weft_gateway_join(struct weft_gateway *gateway, struct weft_error *error);

/* Blocks, and takes it however far those got. It has been detached, if it was ever attached. */
void weft_gateway_destroy(struct weft_gateway *gateway);

/* Blocks. For a process that has handed over and is about to exit: leaves no watch and no lock behind. */
void weft_gateway_withdraw(struct weft_gateway *gateway);

/* Admin context: I/O may begin, and later, must end. */
void weft_gateway_attach(struct weft_gateway *gateway);
void weft_gateway_stop_serving(struct weft_gateway *gateway);

/* After its last I/O and export, and before the reactors stop. Blocks briefly, without the admin lock. */
void weft_gateway_detach(struct weft_gateway *gateway);

/* Admin context. The cluster has refused it, so it drops its hosts and begins to rejoin. */
void weft_gateway_shut_out(struct weft_gateway *gateway);

/* For the keeper. False, and without the lock, if the gateway is not attached. */
bool weft_gateway_lock_admin(struct weft_gateway *gateway);
void weft_gateway_unlock_admin(struct weft_gateway *gateway);

/* For the keeper: reads the roster and puts it into effect. -ESHUTDOWN if it has been struck from that. */
int weft_gateway_refresh(struct weft_gateway *gateway, struct weft_error *error);

/* Whether the entry is that of a gateway in another process, with which this one must agree. */
bool weft_gateway_is_rival(const struct weft_gateway *gateway, const struct weft_roster_entry *entry);

/* ---- succession.c ---- */

/* Blocks, and stands in for joining. It reads the roster, and leaves no trace. */
int weft_succession_prepare(struct weft_gateway *gateway, struct weft_error *error);

/* Admin context, after the commit. `relieved` runs once, on any thread, when the predecessor may go. */
void weft_succession_begin(struct weft_gateway *gateway, void (*relieved)(void));

/* The rest are for the keeper. This one may be tried again. -ESHUTDOWN if the predecessor was fenced first.
 */
int weft_succession_run(struct weft_gateway *gateway, struct weft_error *error);

/* Runs `relieved`, unless that has been done. */
void weft_succession_relieve(struct weft_gateway *gateway);

/* If the predecessor must be fenced. */
int weft_succession_fence(struct weft_gateway *gateway, struct weft_error *error);

/* ---- peers.c ---- */

/* Any thread: weft_rbd_visit_gateways(). */
void weft_peers_visit(struct weft_gateway *gateway, void (*visit)(const struct weft_gateway_info *, void *),
		      void *arg);

/* The rest are for the keeper. This one follows the roster. */
int weft_peers_update(struct weft_gateway *gateway, struct weft_error *error);
void weft_peers_forget(struct weft_gateway *gateway);

/* Whether every gateway is known to have that revision in effect. If not, the next roll calls ask. */
bool weft_peers_await_revision(struct weft_gateway *gateway, uint64_t revision);

/* Likewise: whether all have answered the call of that number, or a later one, and stand by their records. */
bool weft_peers_await_call(struct weft_gateway *gateway, uint64_t number);

/* UINT64_MAX for never. */
uint64_t weft_peers_next_call_ns(struct weft_gateway *gateway);

/* Lets the writes go that may, and fences the gateways that have had their time. */
int weft_peers_call_roll(struct weft_gateway *gateway, struct weft_error *error);

/* After it has left the roster: has them read that. */
void weft_peers_say_farewell(struct weft_gateway *gateway);

/* ---- exports.c ---- */

/* The backend's open_export(). */
struct weft_export *weft_rbd_export_open(struct weft_gateway *gateway,
					 const struct weft_export_identity *identity,
					 struct weft_error *error);

/* Admin context, as are the next three. */
void weft_rbd_exports_set_shut_out(struct weft_gateway *gateway, bool is_shut_out);

/* For a live upgrade, in which the records that are in effect cross. */
bool weft_rbd_exports_are_idle(const struct weft_gateway *gateway);
void weft_rbd_exports_pack(const struct weft_gateway *gateway, struct weft_parcel *out);
int weft_rbd_exports_unpack(struct weft_gateway *gateway, struct weft_note note, struct weft_error *error);

/* The rest are for the keeper. This one gives them the roster's records. */
int weft_rbd_exports_adopt(struct weft_gateway *gateway, struct weft_error *error);

/* Its whole record, to be freed. NULL if there is no memory. */
struct weft_gateway_record *weft_rbd_exports_describe(struct weft_gateway *gateway);

/* Takes their claims and turns as far as they can go without a roll call. */
int weft_rbd_exports_run(struct weft_gateway *gateway, struct weft_error *error);

/* Ends the turns, which cannot go on. */
void weft_rbd_exports_fail_turns(struct weft_gateway *gateway, const struct weft_error *cause);
