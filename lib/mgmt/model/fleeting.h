/*
 * A RAM disk loses its data with the process, so hosts must not find it again. Unless its UUID was chosen,
 * it is fleeting, and so is what takes its identity from it. The state leaves out the identifiers that were
 * generated for such objects, and the next start generates others. Admin context.
 */
#pragma once

#include "rpc/call.h"

struct weft_object;

struct weft_fleeting {
	bool is_fleeting;
	bool omits_uuid, omits_nguid;
};

/* For an object that `call` has just made, and that has its links. */
struct weft_fleeting weft_fleeting_judge(const struct weft_object *object, const struct weft_rpc_call *call);

/* For one whose UUID nobody has chosen. */
struct weft_fleeting weft_fleeting_of_bases(const struct weft_object *object);

/* For a namespace that has moved, and has its new links. If true, take its record again. */
bool weft_fleeting_follow_move(struct weft_object *namespace);

/* The record without those identifiers, to be freed. NULL if memory ran out. */
char *weft_fleeting_strip(const char *record, struct weft_fleeting fleeting);

/* Whether the namespace that is being restored is on a disk that an earlier process took with it. */
bool weft_fleeting_is_renewing(void);
