/* How a client's connection crosses to a successor. Under the server's lock. */
#pragma once

#include "rpc/connection.h"

/* -EAGAIN while it has a call under way that alters something, or with `is_paused` any that cannot cross. */
int weft_rpc_connection_check(const struct weft_rpc_connection *connection, bool is_paused,
			      struct weft_error *error);

bool weft_rpc_connection_hands_over(const struct weft_rpc_connection *connection);

/* The second is for a new connection with the note's "socket". */
void weft_rpc_connection_pack(const struct weft_rpc_connection *connection, struct weft_parcel *out);
int weft_rpc_connection_unpack(struct weft_rpc_connection *connection, struct weft_note note,
			       struct weft_error *error);
