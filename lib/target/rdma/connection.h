/* One NVMe/RDMA queue pair, for the files of this transport. On its reactor, unless it says otherwise. */
#pragma once

#include "spec/rdma.h"
#include "target/rdma/adapter.h"
#include "target/rdma/staging.h"
#include "target/subsystem/queues.h"

enum {
	WEFT_RDMA_DESCRIPTORS_MAX = 16
};

struct weft_rdma_request {
	struct weft_request request;
	struct weft_rdma_receive *capsule;      /* until its buffer is put back */
	const struct weft_nvme_sgl *descriptor; /* the first one whose data has not all been posted */
	uint32_t descriptor_offset;
	uint32_t posted_bytes;
	bool answered; /* its response has been posted */
	bool delayed;
	struct weft_nvme_cpl completion;
};

/* What the host asked for, once checked. */
struct weft_rdma_offer {
	struct rdma_cm_id *id;
	uint16_t entries;
	uint8_t read_depth;
	bool is_admin;
};

/* The commands that have come while it is parked. */
struct weft_rdma_held {
	bool is_on;
	bool awaits_reset, is_disabled; /* after a handover */
	uint32_t count;
	struct {
		struct weft_rdma_receive *receive;
		uint32_t bytes;
	} * commands;
};

struct weft_rdma_connection {
	struct weft_queue queue;
	struct weft_rdma_channel *channel;
	uint32_t qp_number;
	struct weft_rdma_connection *next_in_bucket;
	struct weft_rdma_held held;

	struct weft_rdma_sends sends;
	struct weft_list fetches, responses; /* with work requests still to post */
	uint32_t awaited;                    /* requests that wait for a completion */
	bool awaits_responses;               /* all of them: it is closing, or cannot send them inline */
	struct weft_task flush;
	struct weft_rdma_receives *receives;                            /* the channel's, or `own_receives` */
	struct weft_nvme_sgl (*descriptors)[WEFT_RDMA_DESCRIPTORS_MAX]; /* by request; touched only if used */
	struct ibv_mr *requests_mr;        /* for responses, if the device cannot send them inline */
	struct weft_rdma_staging *staging; /* on iWARP */

	/* Set-up and teardown. */
	struct weft_rdma_offer offer;
	struct weft_rdma_adapter *adapter;
	struct ibv_qp *qp;
	struct weft_rdma_completions *completions;
	int reserved_completions;
	struct weft_rdma_receives own_receives;
	bool busy;     /* the work queue has it */
	bool attached; /* to the channel */
	bool last_receive_seen;
	bool receive_in_doubt;   /* its queue pair may have taken one with it */
	struct weft_timer timer; /* for the last receive */
	struct weft_job job;
	int job_status;
	uint64_t resend_period_ns;
	struct weft_msg admin_msg;
	struct weft_task unpark;

	/* In admin context. */
	struct weft_rdma_cm_handler cm;
	bool loss_reported, last_receive_reported, is_told_to_reset;
	struct weft_msg loss_msg, last_receive_msg, reset_msg;
};

static inline struct weft_rdma_connection *weft_rdma_connection_of(const struct weft_queue *queue)
{
	return weft_container_of(queue, struct weft_rdma_connection, queue);
}

static inline struct weft_rdma_request *weft_rdma_request_of(struct weft_request *request)
{
	return weft_container_of(request, struct weft_rdma_request, request);
}

static inline const struct weft_rdma_device *
weft_rdma_device_of(const struct weft_rdma_connection *connection)
{
	return connection->staging ? &connection->staging->device : &connection->adapter->device;
}

static inline bool weft_rdma_shares_receives(const struct weft_rdma_connection *connection)
{
	return connection->receives == &connection->channel->shared;
}

static inline void weft_rdma_repost(struct weft_rdma_connection *connection,
				    struct weft_rdma_receive *receive)
{
	weft_rdma_receives_put(connection->receives, receive);
	weft_reactor_flush_later(connection->queue.reactor, &connection->flush);
}

static inline void weft_rdma_release_capsule(struct weft_request *request)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(request->queue);
	struct weft_rdma_request *rdma = weft_rdma_request_of(request);

	if (!rdma->capsule)
		return;
	weft_rdma_repost(connection, rdma->capsule);
	rdma->capsule = NULL;
}

/* ---- setup.c ---- */

/* In admin context. Takes the ID over, unless it fails. */
int weft_rdma_admit(const struct weft_port *port, struct weft_rdma_adapter *adapter,
		    struct weft_rdma_offer offer);
void weft_rdma_adopt(struct weft_queue *queue);

/* Any thread but an I/O reactor. */
void weft_rdma_reject(struct rdma_cm_id *id, enum weft_rdma_reject_status status, const char *reason);

/* ---- srq.c, in the work queue ---- */

/* Sets `receives` to a set that has one for each entry of the queue. */
int weft_rdma_take_receives(struct weft_rdma_connection *connection, struct weft_error *error);

/* Once its queue pair and its requests are gone, whether or not it took any. */
void weft_rdma_return_receives(struct weft_rdma_connection *connection);

/* ---- teardown.c ---- */

void weft_rdma_stop_input(struct weft_queue *queue);
void weft_rdma_disconnect(struct weft_queue *queue);
void weft_rdma_free(struct weft_queue *queue);
void weft_rdma_begin_teardown(struct weft_rdma_connection *connection);

/* In admin context. A connection that is lost does not linger, as none of its responses can be sent. */
void weft_rdma_report_loss(struct weft_rdma_connection *connection);
void weft_rdma_report_last_receive(struct weft_rdma_connection *connection);

/* ---- park.c ---- */

void weft_rdma_park(struct weft_queue *queue);
unsigned weft_rdma_unparked_waits(struct weft_queue *queue);
void weft_rdma_resume(struct weft_queue *queue);
void weft_rdma_unpark(struct weft_task *task);

/* As weft_rdma_start_command(). The second starts those that are held, or drops them if it is closing. */
bool weft_rdma_hold_command(struct weft_rdma_connection *connection, struct weft_rdma_receive *receive,
			    uint32_t bytes);
void weft_rdma_release_held(struct weft_rdma_connection *connection);

/* For `reset_msg`: from now on it answers its host's reset by itself. */
void weft_rdma_await_reset(struct weft_msg *msg);

/* ---- poll.c ---- */

/* Returns false if the command was not taken, and its buffer is still the caller's. */
bool weft_rdma_start_command(struct weft_rdma_connection *connection, struct weft_rdma_receive *receive,
			     uint32_t bytes);

int weft_rdma_attach(struct weft_rdma_connection *connection);
void weft_rdma_detach(struct weft_rdma_connection *connection);

/* Handles every completion that is in the connection's queue now. */
void weft_rdma_drain_completions(struct weft_rdma_connection *connection);

uint16_t weft_rdma_parse_sgl(struct weft_request *request, const struct weft_capsule *capsule);

/* ---- transfer.c ---- */

void weft_rdma_fetch_data(struct weft_request *request);
void weft_rdma_respond(struct weft_request *request);
unsigned weft_rdma_owed(const struct weft_queue *queue);
void weft_rdma_flush(struct weft_task *task);
void weft_rdma_flush_staged(struct weft_task *task);
void weft_rdma_sends_completed(struct weft_rdma_connection *connection, const struct ibv_wc *wc);
void weft_rdma_release(struct weft_rdma_connection *connection, struct weft_rdma_request *request);
