/*
 * The JSON-RPC server. One thread moves bytes and parses; control threads run the calls. It knows no method.
 *
 * A connection's requests run one after another, except that later ones may overtake a method that waits.
 * Connections never wait for each other.
 */
#pragma once

#include "rpc/call.h"

enum {
	WEFT_RPC_CONNECTIONS_MAX = 128,
	WEFT_RPC_REQUEST_BYTES_MAX = 1 << 20, /* these two count a batch as one request */
	WEFT_RPC_REQUEST_VALUES_MAX = 65536,
	WEFT_RPC_RUNNING_MAX = 16,           /* calls at once on one connection */
	WEFT_RPC_OVERTAKE_MS = 100,          /* how long a method that waits holds up the next */
	WEFT_RPC_UNSENT_BYTES_MAX = 8 << 20, /* with more unread replies than this, a connection pauses */
	WEFT_RPC_BATCH_REPLY_MAX = 64 << 20, /* past this, the rest of a batch is refused */
};

struct weft_rpc_service {
	/* On the server's thread. NULL, with a reason, if the method cannot be called; -EPERM is logged. */
	const struct weft_rpc_method *(*find)(const char *name, struct weft_error *error);
	/* On a control thread: decodes and handles the call, or refuses it. */
	void (*execute)(struct weft_rpc_call *call);
	/* Optional. On each thread before it sleeps: wipes what a key in a message has left behind. */
	void (*sweep)(void);
};

struct weft_rpc_server;

/* Claims `path`, which does not appear until the start. NULL on failure. */
struct weft_rpc_server *weft_rpc_server_create(const char *path, const struct weft_rpc_service *service,
					       struct weft_error *error);
int weft_rpc_server_start(struct weft_rpc_server *server, struct weft_error *error);

/*
 * Gives up the path, abandons the calls that are running, waits for them and sends what it can of their
 * replies. -ETIMEDOUT: a call is stuck, and what it uses has been left in place.
 */
int weft_rpc_server_destroy(struct weft_rpc_server *server, uint64_t timeout_ms, struct weft_error *error);
