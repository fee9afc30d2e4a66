/*
 * I/O commands for namespaces that are late. The admin reactor holds them, with no buffer, until the
 * namespace comes or is given up. See doc/architecture.md for what Linux does with each answer.
 */
#pragma once

#include "target/subsystem/ctrlr.h"

/* On its reactor, for a command that has found no namespace. `data` is what came in its capsule, or NULL. */
void weft_held_submit(struct weft_request *request, const void *data);

/* ---- In admin context ---- */

/* Cancels WEFT_WAIT_NAMESPACE. */
void weft_held_cancel(struct weft_request *request, uint16_t status);

/* Why the host must try its Connect again later, or NULL. */
const char *weft_held_obstacle(const struct weft_subsystem *subsystem, const char *hostnqn);

/* A host whose Connects are refused while that namespace is late. */
struct weft_absence {
	uint32_t nsid;
	char subnqn[WEFT_NQN_MAX + 1], hostnqn[WEFT_NQN_MAX + 1];
};

/* False if there is no room. */
bool weft_held_add_absentee(const struct weft_absence *absence);
void weft_held_visit_absentees(void (*visit)(const struct weft_absence *absence, void *arg), void *arg);

/* Once all queues have gone. */
void weft_held_stop(void);
