/* One client: its bytes in and out, and the order in which its requests run. For the server's thread. */
#pragma once

#include <poll.h>

#include "rpc/request.h"
#include "rpc/scan.h"

struct weft_rpc_connection {
	struct weft_list link;
	int fd;
	char origin[sizeof("uid 4294967295, pid 2147483647")];
	const struct weft_rpc_service *service;
	struct weft_rpc_pool *pool;

	struct weft_buffer input;
	size_t consumed; /* the scanner's text begins here */
	struct weft_json_scanner scanner;
	bool needs_input;
	bool input_ended;
	bool has_all_input; /* it ended in an earlier process */

	struct weft_rpc_message *message; /* with requests still to start */
	size_t message_size;              /* its text ends at `consumed` */
	uint64_t framed_ns;
	bool is_held;                    /* for a handover */
	struct weft_list requests;       /* that are running */
	struct weft_rpc_request *leader; /* the running request that the next one waits for */
	unsigned running;
	struct weft_rpc_session session;
	atomic_int descriptor; /* the last that came with the input, until a call takes it; or -1 */

	struct weft_buffer output;
	size_t sent;
	atomic_bool gone; /* nobody reads replies, though what was asked for is still done */
};

/* Takes `fd`, unless memory has run out. */
struct weft_rpc_connection *weft_rpc_connection_create(int fd, const struct weft_rpc_service *service,
						       struct weft_rpc_pool *pool);

/* Sends what it can first. No request is running. */
void weft_rpc_connection_destroy(struct weft_rpc_connection *connection);

/* Says what to poll for, and returns the longest that the poll may take in ms, or -1. */
int weft_rpc_connection_arm(const struct weft_rpc_connection *connection, struct pollfd *watch);

/* Does all that can be done without blocking. False once there will never be more. */
bool weft_rpc_connection_advance(struct weft_rpc_connection *connection, short revents);

/* Takes back a job that the pool has run. */
void weft_rpc_connection_complete(struct weft_rpc_job *job);
