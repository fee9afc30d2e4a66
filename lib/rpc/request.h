/* JSON-RPC's envelope: a message holds one request or a batch of them, and gathers their replies. */
#pragma once

#include "rpc/pool.h"
#include "rpc/server.h"

struct weft_rpc_message {
	cJSON *json;
	const cJSON *next; /* the first request that has not been taken */
	size_t unanswered;
	bool batch;
	bool has_begun;
	bool is_overdue; /* it was put off for too long, so its requests are refused */
	struct weft_buffer replies;
};

struct weft_rpc_request {
	struct weft_rpc_job job;
	struct weft_rpc_call call;
	const cJSON *id; /* NULL: success is not answered */
	struct weft_rpc_message *message;
	const struct weft_rpc_service *service;
	struct weft_rpc_connection *connection;
	struct weft_list in_connection; /* while it runs */
};

/* `text` has passed the scanner. NULL if memory ran out. */
struct weft_rpc_message *weft_rpc_message_create(const char *text, size_t size);

/* Whether a handover must put it off. */
bool weft_rpc_message_alters(const struct weft_rpc_message *message, const struct weft_rpc_service *service);

/* Forgets the requests that have not been taken. The message ends with the last of the others. */
void weft_rpc_message_cut_short(struct weft_rpc_message *message, struct weft_buffer *out);

/* The message's next request, either refused already or with `job` ready to run. NULL if memory ran out. */
struct weft_rpc_request *weft_rpc_request_take(struct weft_rpc_message *message,
					       const struct weft_rpc_service *service);

/* Frees the request. A message's last request frees that too, and appends the reply to `out`. */
void weft_rpc_request_finish(struct weft_rpc_request *request, struct weft_buffer *out);

/* Appends a refusal that answers no request in particular. */
void weft_rpc_write_refusal(struct weft_buffer *out, int code, const char *message,
			    const struct weft_error *error);
