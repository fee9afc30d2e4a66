/*
 * The JSON-RPC server. One thread moves bytes and parses; control threads run the calls. It knows no method.
 *
 * A connection's requests run one after another, except that later ones may overtake a method that waits.
 * Connections never wait for each other.
 */
#pragma once

#include "handover/note.h"
#include "rpc/call.h"

enum {
	WEFT_RPC_CONNECTIONS_MAX = 128,
	WEFT_RPC_REQUEST_BYTES_MAX = 1 << 20, /* these two count a batch as one request */
	WEFT_RPC_REQUEST_VALUES_MAX = 65536,
	WEFT_RPC_RUNNING_MAX = 16,           /* calls at once on one connection */
	WEFT_RPC_OVERTAKE_MS = 100,          /* how long a method that waits holds up the next */
	WEFT_RPC_UNSENT_BYTES_MAX = 8 << 20, /* with more unread replies than this, a connection pauses */
	WEFT_RPC_BATCH_REPLY_MAX = 64 << 20, /* past this, the rest of a batch is refused */
	WEFT_RPC_PUT_OFF_MS = 45000,         /* for a handover; clients give up after a minute */
};

/* What becomes of a call during a handover. */
enum weft_rpc_crossing {
	WEFT_RPC_ALTERS,     /* it is put off, or waited for if it is under way */
	WEFT_RPC_REPEATABLE, /* it runs, and the successor runs it again unless it has ended */
	WEFT_RPC_HANDS_OVER, /* it runs, and its connection does not cross */
};

struct weft_rpc_service {
	/* On the server's thread. NULL, with a reason, if the method cannot be called; -EPERM is logged. */
	const struct weft_rpc_method *(*find)(const char *name, struct weft_error *error);
	/* On a control thread: decodes and handles the call, or refuses it. */
	void (*execute)(struct weft_rpc_call *call);
	/* Optional. On each thread before it sleeps: wipes what a key in a message has left behind. */
	void (*sweep)(void);
	/* For a server that is handed over. Any thread. */
	enum weft_rpc_crossing (*crossing_of)(const struct weft_rpc_method *method, const cJSON *params);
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

/* ---- For a handover: see handover/part.h. Any thread but the server's own. ---- */

enum weft_rpc_flow {
	WEFT_RPC_FLOWING,
	WEFT_RPC_HOLDING, /* calls that alter anything are put off */
	WEFT_RPC_PAUSED,  /* no socket is touched */
};

void weft_rpc_server_set_flow(struct weft_rpc_server *server, enum weft_rpc_flow flow);

/* -EAGAIN while a call is under way that the present flow waits for. */
int weft_rpc_server_check_calls(struct weft_rpc_server *server, struct weft_error *error);

/* The socket, and then the connections of a server that is paused and has passed that check. */
void weft_rpc_server_describe(const struct weft_rpc_server *server, struct weft_parcel *out);
void weft_rpc_server_pack(struct weft_rpc_server *server, struct weft_parcel *out);

/* In place of creating and starting one. It is paused. NULL on failure. */
struct weft_rpc_server *weft_rpc_server_inherit(struct weft_note description,
						const struct weft_rpc_service *service,
						struct weft_error *error);
int weft_rpc_server_unpack(struct weft_rpc_server *server, struct weft_note state, struct weft_error *error);

/* After the commit: clients that ask the socket who serves it learn of this process. */
void weft_rpc_server_sign(const struct weft_rpc_server *server);
