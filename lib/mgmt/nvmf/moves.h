/* The moves of namespaces that are running or have lately ended. Admin context. */
#pragma once

#include "handover/part.h"
#include "mgmt/generated/methods.h"

/* These numbers cross in a handover. */
enum weft_move_outcome {
	WEFT_MOVE_COMPLETED,
	WEFT_MOVE_CANCELLED,
	WEFT_MOVE_FAILED,
	WEFT_MOVE_INTERRUPTED,
	WEFT_MOVE_OUTCOMES,
};

struct weft_move_status {
	uint64_t id;
	const char *nqn;
	uint32_t nsid;
	const char *source, *destination;
	const char *state;
	const char *reason; /* why it has ended early, or is held up; or NULL */
	bool is_running;
	uint64_t total_bytes, done_bytes, seconds;
	int64_t seconds_left; /* -1 if that is not known */
};

/* Oldest first. */
void weft_moves_visit(void (*visit)(const struct weft_move_status *status, void *arg), void *arg);

/* The destination of the namespace's move, or NULL if none is running. */
const char *weft_moves_destination(const char *nqn, uint32_t nsid);

/* How many have, since the start. */
uint64_t weft_moves_ended(enum weft_move_outcome outcome);

/* As weft_move_records_admit(), and lists the move that this settles. */
int weft_moves_admit(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_add_ns *params);

/* For a control thread, once the namespaces and bdevs have been removed. */
void weft_moves_stop(uint64_t timeout_ms);

extern const struct weft_handover_part weft_moves_handover;
