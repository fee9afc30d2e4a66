/* A namespace as the user in a move: see bdev/move/move.h. Admin context. */
#pragma once

#include "bdev/move/move.h"
#include "target/subsystem/ns.h"

struct weft_ns_mover {
	/* As in struct weft_move_owner. The namespace stays until this has returned, though it may retire. */
	void (*ended)(struct weft_ns_mover *mover, const char *failure);
};

/* As weft_move_start(), for one that has no move. A namespace that retires ends its move by itself. */
struct weft_move *weft_ns_start_move(struct weft_ns *ns, struct weft_bdev *destination,
				     struct weft_ns_mover *mover, struct weft_error *error);

/* In place of weft_move_bind(). Its options then name the destination, and keep what hosts have seen. */
bool weft_ns_bind_move(struct weft_ns *ns);

/* For one that has begun to retire, and has a move. */
void weft_ns_abandon_move(struct weft_ns *ns);
