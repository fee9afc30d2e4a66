/* One call of one method, from the socket or from a file: its parameters, and its result or refusal. */
#pragma once

#include <stdatomic.h>

#include "rpc/buffer.h"
#include "rpc/decode.h"

enum weft_rpc_code {
	WEFT_RPC_PARSE_ERROR = -32700,
	WEFT_RPC_INVALID_REQUEST = -32600,
	WEFT_RPC_METHOD_NOT_FOUND = -32601,
	WEFT_RPC_INVALID_PARAMS = -32602,
	WEFT_RPC_INTERNAL_ERROR = -32603,
	WEFT_RPC_WRONG_PHASE = -1,
};

struct weft_rpc_call;

struct weft_rpc_method {
	const char *name;
	const char *const *aliases; /* NULL, or ending with NULL */
	const struct weft_rpc_shape *params;
	/* Writes `result`, unless that is just true; or fails through `error`. NULL: the method does nothing.
	 */
	int (*handle)(struct weft_rpc_call *call, const void *params);
	struct weft_rpc_refusal bad_params;
	const struct weft_rpc_refusal *refusals; /* for the handler's failures */
	unsigned phases;                         /* when it may be called, in the service's own terms */
	bool waits;                              /* later requests on its connection may overtake it */
	const struct weft_effect *effect;        /* for the service */
};

/* What a handler keeps from one call to the next on a connection. For methods that do not wait. */
struct weft_rpc_session {
	void *data; /* NULL for nothing */
	void (*release)(void *data);
};

void weft_rpc_session_clear(struct weft_rpc_session *session);

/* Starts out zeroed but for the members before `params`. */
struct weft_rpc_call {
	const struct weft_rpc_method *method;
	const cJSON *json_params;
	const atomic_bool *caller_gone;   /* NULL if the caller cannot leave */
	struct weft_rpc_session *session; /* NULL without a connection */
	atomic_int *descriptor;           /* the connection's; NULL without one */
	const char *origin;               /* who or what asks, for the log: "uid 0, pid 7"; or NULL */
	bool restores;                    /* it brings back what an earlier run had */
	void *params;
	bool is_decoded;
	struct weft_rpc_remarks remarks;
	_Atomic uint64_t began_ms; /* 0 until the handler runs */
	struct weft_buffer result;
	/* Once it has been refused: */
	int code;
	bool holds; /* what it changed is in effect all the same */
	char message[320];
	struct weft_error error;
};

/* Each returns whether the call still stands. The second follows the first. */
bool weft_rpc_call_decode(struct weft_rpc_call *call);
bool weft_rpc_call_handle(struct weft_rpc_call *call);

/* `call->error` says why. */
void weft_rpc_call_refuse(struct weft_rpc_call *call, int code, const char *message);

bool weft_rpc_call_gives(const struct weft_rpc_call *call, const char *name);

/* Copies into `merged`, a struct like `call->params`, the parameters that the caller gave. */
void weft_rpc_call_overlay_given(const struct weft_rpc_call *call, void *merged);

/* For a handler that waits: nobody will read its answer. */
bool weft_rpc_call_is_abandoned(const struct weft_rpc_call *call);

/* The last descriptor that the client has sent, for the handler to close; -1 if there is none. */
int weft_rpc_call_take_descriptor(struct weft_rpc_call *call);

/* How long the handler has been running. Any thread. */
uint64_t weft_rpc_call_age_ms(const struct weft_rpc_call *call);

/* The JSON-RPC response. It takes the result. `id` is a string, a number or NULL. */
void weft_rpc_call_write_reply(struct weft_rpc_call *call, const cJSON *id, struct weft_buffer *out);

void weft_rpc_call_release(struct weft_rpc_call *call);
