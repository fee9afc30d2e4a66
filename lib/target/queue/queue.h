/*
 * One NVMe queue pair: a TCP connection or an RDMA queue pair. It lives on one I/O reactor at a time, and the
 * admin reactor keeps its own view of it. The two talk in messages, each sent at most once:
 *
 *   admin -> reactor   adopt, evict (if admin wants it closed), and last of all, free
 *   reactor -> admin   closing, then drained
 *
 * Messages arrive in order, so whatever either side posts before the last one finds the queue still there.
 * It may be moving, so the admin reactor pins it before posting: see target/balance/relocation.h.
 */
#pragma once

#include <stdatomic.h>

#include "target/queue/load.h"
#include "target/queue/request.h"
#include "target/stats/error_log.h"
#include "target/stats/host_stats.h"
#include "target/stats/refusals.h"
#include "target/target.h"
#include "util/common.h"

enum {
	WEFT_CLOSE_REASON_SIZE = 128
};

enum weft_queue_state {
	WEFT_QUEUE_UNCONNECTED,
	WEFT_QUEUE_AUTHENTICATING,
	WEFT_QUEUE_ADMIN,
	WEFT_QUEUE_IO,
	WEFT_QUEUE_CLOSING,
};

/* See target/handover/park.h. */
enum weft_parking {
	WEFT_RUNNING,
	WEFT_WARNED, /* it will soon be parked, so it lends the kernel no more memory */
	WEFT_PARKED,
	WEFT_FROZEN, /* and no timer or event of its connection can disturb it */
};

enum weft_flow {
	WEFT_TO_HOST,
	WEFT_FROM_HOST,
	WEFT_FLOWS,
};

/* The part of a controller that the reactors of its queues use. */
struct weft_ctrlr_view {
	_Atomic uint64_t heard_ns; /* about when its last command arrived */
	struct weft_error_log error_log;

	/* They only read these. */
	_Alignas(WEFT_CACHE_LINE) atomic_bool write_through;
	atomic_bool retry_delays;
	uint32_t transfer_max_bytes; /* see target/subsystem/transfer_limit.h */
	const char *hostnqn, *subnqn;
};

/* What Connect settles. */
struct weft_queue_binding {
	struct weft_ctrlr *ctrlr;
	struct weft_ctrlr_view *view;
	const struct weft_subsystem *subsystem;
	const _Atomic uint8_t *access; /* the controller's: see target/subsystem/access.h */
	uint16_t qid;
	uint16_t entries;
	bool flow_control;
};

/* For a queue that has yet to authenticate. It may be a stranger, whose commands must neither keep the
 * controller alive nor reach its error log. */
static inline struct weft_queue_binding weft_binding_without_ctrlr(struct weft_queue_binding binding)
{
	binding.ctrlr = NULL;
	binding.view = NULL;
	binding.subsystem = NULL;
	return binding;
}

struct weft_queue {
	/* Fixed before the queue is admitted, except that a move changes its group and reactor. */
	const struct weft_transport *transport;
	struct weft_poll_group *group;
	struct weft_reactor *reactor;
	const struct weft_dma_domain *dma; /* the device that moves its data, if one does */
	uint32_t entries_max;              /* that Connect may ask for */
	uint32_t answered_max;

	/* The reactor's. */
	uint8_t state;
	bool has_exposed; /* the transport's to set: some request has been `exposed` */
	bool disconnected;
	uint32_t direct_bytes[2]; /* the transport's too: the largest read and write that may have direct
				     access */
	uint16_t sqhd;
	struct weft_queue_binding binding;
	uint32_t in_use;   /* requests */
	uint32_t answered; /* the transport's: those of them whose entries the host may already be reusing */
	uint32_t holds;    /* whatever else must end before the queue is freed */
	struct weft_list free_requests;
	struct weft_fused_pair *open_pair; /* whose second half should come next */
	uint64_t heard_ns;                 /* when the controller was last told of a command */
	uint32_t buffers_held[WEFT_BUF_CLASSES];
	struct {
		uint32_t count;
		struct weft_list requests; /* in WEFT_WAIT_BUFFER */
		struct weft_task retry;
	} backlog;
	uint8_t *requests; /* touched only up to `requests_made`, so depth costs nothing until used */
	uint32_t requests_made;
	uint32_t kato_ms;
	bool overdue;
	uint8_t parking;
	uint16_t turns;              /* see `turn` in a request */
	uint16_t failed_half_status; /* while parked: for the second half of a pair whose first has failed */
	struct {
		struct weft_list link;
		bool moved[WEFT_FLOWS];    /* since the last tick */
		uint8_t ticks[WEFT_FLOWS]; /* in a row, at which the host owed something and had not */
		uint8_t resend_ticks;      /* what the fabric may need to make up for lost packets */
	} stall;
	struct weft_timer timer; /* for Connect, then for keep-alive, then for the last responses */
	struct weft_task settle;
	struct weft_list group_link;
	struct weft_msg closing_msg, drained_msg;
	atomic_uint closing_waits; /* what its requests still wait for, as a set */
	struct weft_queue_stats stats;
	struct weft_queue_load load;

	/* Fixed before the queue is admitted. */
	struct weft_address listen_address, local_address, peer_address;
	const struct weft_psk_proof *psk; /* from its TLS handshake, if it had one */

	/* Fixed before `closing_msg` is posted. Empty if the host closed it, or it was evicted. */
	char close_reason[WEFT_CLOSE_REASON_SIZE];

	/* The admin reactor's. */
	struct {
		struct weft_queue_binding binding;
		bool adopted, closing, refused;
		struct weft_list link, ctrlr_link;
		struct weft_list kept;                /* requests: see target/queue/admin_request.h */
		struct weft_request *waiting_connect; /* while `connect_timer` runs */
		struct weft_timer connect_timer, auth_timer;
		struct weft_auth *auth; /* the transaction that is under way */
		struct weft_auth_info auth_info;
		struct weft_msg adopt_msg, evict_msg, free_msg;

		struct weft_poll_group *group, *home; /* where it is, and where it was first placed */
		int numa_node;                        /* that it keeps to, or WEFT_NUMA_ANY */
		uint64_t measured_work;
		struct weft_queue_history history;
		struct {
			struct weft_poll_group *destination; /* from when it is asked for */
			uint8_t reason;
			struct weft_list link; /* until it is under way */
			struct weft_relocation *under_way;
		} move;
	} admin;
};

/* ---- On the queue's reactor ---- */

/* For the command that has just arrived. NULL if the host has overrun the queue. */
struct weft_request *weft_queue_take_request(struct weft_queue *queue);
void weft_queue_put_request(struct weft_queue *queue, struct weft_request *request);

static inline size_t weft_queue_request_capacity(const struct weft_queue *queue)
{
	return (size_t)queue->entries_max + queue->answered_max;
}

/* NULL if there has never been one with that index. */
struct weft_request *weft_queue_request_at(const struct weft_queue *queue, uint32_t index);

#define weft_queue_for_each_request(request, queue)                                                          \
	for (struct weft_request *request = weft_queue_request_at(queue, 0); (request);                      \
	     (request) = weft_queue_request_at(queue, (request)->index + 1U))

/* For a queue that is being rebuilt. NULL if that index is taken, or too high. */
struct weft_request *weft_queue_take_request_at(struct weft_queue *queue, uint32_t index);

static inline bool weft_queue_takes_as_io(const struct weft_queue *queue, const struct weft_nvme_cmd *cmd)
{
	return queue->state == WEFT_QUEUE_IO && cmd->opcode != WEFT_NVME_FABRICS;
}

static inline uint16_t weft_queue_sqhd(const struct weft_queue *queue)
{
	return queue->binding.flow_control ? queue->sqhd : UINT16_MAX;
}

/*
 * The one way out. Stops input, cancels every command that has no answer yet, and frees nothing, so it
 * may be called from anywhere, and again. A `reason` is logged, if it is the first.
 */
void weft_queue_close(struct weft_queue *queue, const char *reason);

/* The same, for a connection on which nothing more can be sent. */
void weft_queue_break(struct weft_queue *queue, const char *reason);

void weft_queue_hold(struct weft_queue *queue);
void weft_queue_unhold(struct weft_queue *queue);

/* For any thread, before a reactor has it. Adopting does this, unless the queue is inherited, and so frozen.
 */
void weft_queue_init(struct weft_queue *queue);
void weft_queue_adopt(struct weft_queue *queue);

/* Its deadline for Connect or its keep-alive timeout, from now. */
void weft_queue_restart_timer(struct weft_queue *queue);
/* A binding with no controller leaves the queue to authenticate. */
void weft_queue_bind(struct weft_queue *queue, const struct weft_queue_binding *binding);
void weft_queue_watch_keep_alive(struct weft_queue *queue, uint32_t kato_ms);
void weft_queue_free(struct weft_queue *queue);

/* ---- refusal.c ---- */

/* In admin context. With NULL for the names, they are those of its controller, if it has one. */
void weft_refusal_note_queue(struct weft_queue *queue, const char *hostnqn, const char *subnqn,
			     enum weft_refusal_cause cause, const char *reason);

/* Any thread, before the queue has drained. It counts unless the queue has been refused already. */
void weft_refusal_post(struct weft_queue *queue, enum weft_refusal_cause cause, const char *reason);
