/*
 * Runs calls. A handler is straight-line code on a control thread, under the admin lock. It writes its result
 * to `call->result`, or fails through `call->error`; the schema turns the errno into a code and a message.
 */
#pragma once

#include "mgmt/schema/effect.h"
#include "rpc/server.h"

enum {
	WEFT_REMOVAL_TIMEOUT_MS = 30000 /* clients give up after a minute */
};

/* What the socket serves. */
extern const struct weft_rpc_service weft_dispatch_service;

/* Before the server starts: the start-up phase begins. `allowed_methods` is as in weft_mgmt_opts, and is
 * kept. */
void weft_dispatch_init(const char *allowed_methods);

/* Admin context. */
void weft_dispatch_end_startup(void);

/* Any thread. While it is set, no configuration loads and weft_dispatch_wait() does not wait. */
void weft_dispatch_set_stopping(bool value);
bool weft_dispatch_is_stopping(void);

/* Whether any call has come from the socket. Any thread. */
bool weft_dispatch_has_served(void);

/* Before any other thread exists. Keeps the pointer. */
int weft_dispatch_add_method(const struct weft_rpc_method *method, struct weft_error *error);

/* By its name or an alias, whether or not the socket allows it. Any thread. */
const struct weft_rpc_method *weft_dispatch_find(const char *name, struct weft_error *error);

/* For a control thread without the admin lock: decodes and handles the call, or refuses it. What it changes
 * is saved with the next call from the socket, and is logged if the call has an `origin`.
 */
void weft_dispatch_execute(struct weft_rpc_call *call);

/* The same under the lock, for a call that has been decoded. The caller logs it: see trail.h. */
void weft_dispatch_handle(struct weft_rpc_call *call);

/* For a handler: as weft_admin_wait(), but it also gives up if the caller leaves or the target stops. */
bool weft_dispatch_wait(const struct weft_rpc_call *call, bool (*done)(void *arg), void *arg,
			uint64_t timeout_ms);
