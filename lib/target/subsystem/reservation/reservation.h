/*
 * A namespace's reservations, which reach I/O through target/subsystem/access.h. Its `reservations` is NULL
 * until it has a file or a command. In admin context.
 */
#pragma once

#include "reactor/worker.h"
#include "target/subsystem/reservation/state.h"

struct weft_ctrlr;

/* A change that the operator has asked for. */
struct weft_revocation {
	struct weft_list link; /* until it has ended */
	struct weft_registrant_choice choice;
	bool has_begun;
	bool is_abandoned; /* so it frees itself */
	struct weft_error error;
};

struct weft_reservations {
	struct weft_reservation_state *state; /* NULL for the empty one */
	struct weft_uuid owner;
	/* The changes, of which the first of one list is under way. The operator's go first. */
	struct weft_list commands, revocations;

	/* That change's. */
	struct weft_revocation *revocation; /* NULL for a command */
	struct weft_ns *ns;
	struct weft_reservation_state *other; /* the new state, and once that has taken effect, the old */
	struct weft_reservation_effects effects;
	bool aborting;
	struct weft_access_barrier *barrier; /* if it aborts commands, until that starts */
	struct weft_work_queue work_queue;
	struct weft_job job;
	struct weft_error write_error;

	char path[]; /* empty for none */
};

/* NULL if there is no memory. */
struct weft_reservations *weft_reservations_create(const char *path);

/* Both take NULL. */
const struct weft_reservation_state *
weft_reservation_state_or_empty(const struct weft_reservation_state *state);
const struct weft_reservation_state *weft_reservations_state(const struct weft_reservations *reservations);

/* Whether it must outlast a restart. */
bool weft_reservation_is_kept(const struct weft_reservation_state *state);

/* Checks that those from a file are that namespace's own. */
int weft_reservations_check_owner(const struct weft_reservations *reservations, const struct weft_uuid *uuid,
				  struct weft_error *error);

/* The enum weft_access that they leave the controller. */
unsigned weft_reservations_access(const struct weft_reservations *reservations,
				  const struct weft_ctrlr *ctrlr);

/* Their capabilities, for Identify Namespace. */
uint8_t weft_reservations_describe(const struct weft_reservations *reservations);
