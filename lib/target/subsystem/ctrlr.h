/* A controller: one host's association with one subsystem. It is freed after its last queue. */
#pragma once

#include "target/subsystem/discovery.h"
#include "target/subsystem/events.h"
#include "target/subsystem/reservation/notices.h"
#include "target/subsystem/reservation/state.h"
#include "target/subsystem/tenant.h"

/* The features that only hold what the host has set. */
struct weft_ctrlr_features {
	uint32_t arbitration, power, error_recovery, write_atomicity;
	uint32_t temperature_threshold[2]; /* over, under */
};

/* The ANA log as it was last built for a controller. */
struct weft_ana_log {
	uint8_t *bytes; /* only while the host has read a piece, and not yet the last */
	size_t length;  /* without the zeroes that follow; 0 if it has never been built */
	uint64_t change_count;
	bool has_nsids;
};

struct weft_ctrlr {
	struct weft_ctrlr_view view;

	/* Fixed. */
	struct weft_subsystem *subsystem;
	const struct weft_transport *transport;
	struct weft_address listen_address;
	struct weft_tenant *tenant;
	struct weft_host_identity identity;
	const char *hostnqn;           /* in that */
	char subnqn[WEFT_NQN_MAX + 1]; /* as its host gave it: see weft_subsystem_find_for_host() */
	char index_key[8];

	/* In admin context. */
	struct weft_ctrlr_info info;
	struct weft_list link, tenant_link, queues;
	unsigned open_io_queues; /* that their reactors have not reported closed */
	bool has_arrived;        /* its admin queue has proved what it had to */
	bool ending;
	char io_queue_fault[WEFT_CLOSE_REASON_SIZE]; /* why one was dropped, until the host opens another */
	bool unflushed;                              /* it has had an I/O queue since it last shut down */
	bool flushing, resetting;
	_Atomic uint32_t flushing_nsid; /* written by the reactor that flushes */
	bool has_read_ana_log;          /* so its host waits by itself for a group that is inaccessible */
	uint32_t cc, csts;
	uint32_t kato_ms;
	struct weft_ctrlr_features features;
	struct weft_events events;
	struct weft_discovery_cursor discovery_cursor;
	struct weft_ana_log ana_log;
	struct weft_reservation_notices reservation_notices;
	uint8_t *reservation_masks; /* by NSID - 1 */

	/* See target/subsystem/recognition.h. */
	uint8_t *recognition; /* by NSID - 1 */
	struct weft_uuid path;
	bool has_identified, reads_descriptors_first;

	_Alignas(WEFT_CACHE_LINE) _Atomic uint8_t access[]; /* by NSID - 1: see target/subsystem/access.h */
};

/* ---- In admin context (ctrlr.c) ---- */

/* NULL if the subsystem has no controller ID left, or there is no memory. Add its admin queue next. */
struct weft_ctrlr *weft_ctrlr_create(struct weft_subsystem *subsystem, const struct weft_queue *queue,
				     const struct weft_nvmf_connect_data *data);

/* The first step of that, with an ID that is free: it has no features, and has yet to look at namespaces. */
struct weft_ctrlr *weft_ctrlr_enter(struct weft_subsystem *subsystem, const struct weft_transport *transport,
				    const struct weft_address *listen_address,
				    const struct weft_nvmf_connect_data *data, uint16_t cntlid);

struct weft_ctrlr *weft_ctrlr_find(const struct weft_subsystem *subsystem, uint16_t cntlid);
uint32_t weft_ctrlr_io_queues_max(const struct weft_ctrlr *ctrlr);
struct weft_queue *weft_ctrlr_find_queue(const struct weft_ctrlr *ctrlr, uint16_t qid);

/* `queue->admin.binding` names the controller. The second is for a queue that is not new to it. */
void weft_ctrlr_add_queue(struct weft_queue *queue);
void weft_ctrlr_attach_queue(struct weft_queue *queue);
void weft_ctrlr_io_queue_closed(const struct weft_queue *queue);
void weft_ctrlr_remove_queue(struct weft_queue *queue);

void weft_ctrlr_reset_features(struct weft_ctrlr *ctrlr);
void weft_ctrlr_evict_io_queues(struct weft_ctrlr *ctrlr);

/* Evicts all of its queues. May be called again. `reason` is for the log, and NULL if the host has left. */
void weft_ctrlr_end(struct weft_ctrlr *ctrlr, const char *reason);

/* ---- Its coming and going in the log (ctrlr_log.c) ---- */

/* The queue has proved all that it must. Only the first call for an admin queue counts. */
void weft_ctrlr_note_arrival(const struct weft_queue *queue);
void weft_ctrlr_note_departure(const struct weft_ctrlr *ctrlr, const char *reason);

/* ---- Its registers (registers.c) ---- */

bool weft_ctrlr_is_enabled(const struct weft_ctrlr *ctrlr);
bool weft_ctrlr_takes_io_queues(const struct weft_ctrlr *ctrlr);

/* Returns a status. */
uint16_t weft_ctrlr_write_cc(struct weft_ctrlr *ctrlr, uint32_t cc);

/* Takes a reset or a shutdown as far as it can go. Both wait for the I/O queues to be gone. */
void weft_ctrlr_advance(struct weft_ctrlr *ctrlr);

/* ---- shutdown_flush.c ---- */

/* Flushes every namespace that it sees, then calls `done` in admin context. False if there is no memory to
 * begin. */
bool weft_ctrlr_flush(struct weft_ctrlr *ctrlr, void (*done)(struct weft_ctrlr *ctrlr, bool succeeded));
