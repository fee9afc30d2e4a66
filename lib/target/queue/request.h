/*
 * One command, from its arrival to its response. Between any two steps it waits for exactly one thing, which
 * `waiting_for` names; transports keep nothing but their progress on the wire. A request belongs to its
 * queue's reactor, except while the admin reactor has it (see target/queue/admin_request.h).
 */
#pragma once

#include <assert.h>

#include "bdev/range_lock.h"
#include "reactor/bufpool.h"
#include "weft/spec/nvme.h"

/* For a command that is wrong in itself, so that trying it again is pointless. */
#define WEFT_REFUSE(status) ((uint16_t)((status) | WEFT_NVME_DNR))

/* target/target.c says how each is cancelled. */
enum weft_wait {
	WEFT_WAIT_COMMAND, /* the request is free */
	WEFT_WAIT_CHECKS,  /* only within the call that starts it */
	WEFT_WAIT_RATE_LIMIT,
	WEFT_WAIT_BUFFER,
	WEFT_WAIT_RESERVE,
	WEFT_WAIT_HOST_DATA, /* the transport has it */
	WEFT_WAIT_PARTNER,
	WEFT_WAIT_RANGE_LOCK,
	WEFT_WAIT_BDEV,
	WEFT_WAIT_RESUME, /* see target/handover/park.h */
	WEFT_WAIT_ADMIN,
	WEFT_WAIT_SEND, /* the transport has it */
	/* What the admin reactor keeps one for, while its own reactor sees WEFT_WAIT_ADMIN. */
	WEFT_WAIT_EVENT,
	WEFT_WAIT_CONNECT,
	WEFT_WAIT_RESERVATION,
	WEFT_WAIT_NAMESPACE,
	WEFT_WAIT_WORKER,
	WEFT_WAIT_BARRIER,
	WEFT_WAIT_GATEWAYS,
	WEFT_WAITS,
};

/* Where a request's data lies. */
enum weft_request_memory {
	WEFT_MEMORY_NONE,
	WEFT_MEMORY_POOL,
	WEFT_MEMORY_DIRECT,  /* in the bdev itself */
	WEFT_MEMORY_CAPSULE, /* where the transport received it */
	WEFT_MEMORY_HEAP,    /* never handed to a bdev */
};

/* These are not statuses. */
enum {
	WEFT_REQUEST_KEPT = 0xffff,      /* from a handler that will finish the request later */
	WEFT_REQUEST_SET_ASIDE = 0xfffe, /* cancels only its wait, as its queue is parked */
};

/* For a half of a fused pair that is set aside, in place of the other half's index. */
enum {
	WEFT_PARTNER_TO_COME = 1 << 16,
	WEFT_PARTNER_GONE,
};

/* What an I/O command does when it executes. */
enum weft_io_steps {
	WEFT_STEPS_ONE, /* submits `io.bdev` */
	WEFT_STEPS_COMPARE,
	WEFT_STEPS_DATASET,
	WEFT_STEPS_COPY_RANGE,
	WEFT_STEPS_PIECES,
	WEFT_STEPS_FUSED,
	WEFT_STEPS_RESERVATION,
};

/* A queue may have thousands, so it is kept within six cache lines. */
struct weft_request {
	struct weft_nvme_cmd cmd;
	struct weft_queue *queue;
	uint8_t direction;
	uint8_t iov_count;
	bool in_capsule;
	bool is_io;
	bool on_reserve; /* see target/queue/backlog.h */
	bool exposed;    /* the transport's to set: the address of its data can no longer change */
	uint8_t steps;
	uint8_t is_limited; /* it has yet to pass the limiters: see target/io/rate_limit.h */
	uint8_t barred_by;  /* enum weft_access: what would bar it */
	uint8_t was_barred; /* and what a barrier has found that did */
	uint16_t cancel_status;
	uint8_t waiting_for;
	uint8_t memory;
	bool partly_sent;  /* the transport's to set: its response can no longer change */
	bool is_set_aside; /* it is checked again when its queue resumes */

	union {
		uint16_t status;
		uint16_t turn; /* until then, if it has had to wait: orders those that arrived together */
	};
	uint16_t index; /* within the queue */
	uint32_t length;
	uint64_t result;
	uint64_t arrived_ns;

	const struct iovec *iov;
	struct iovec one_piece; /* the vector, unless it is the pool's */
	struct weft_region *region;
	struct weft_account *account; /* from asking for buffers until it has no more use for memory */
	union {
		struct weft_buf_wait wait; /* for a buffer or the reserve */
		struct {
			struct weft_list link; /* whoever has the request may use it */
			union {
				struct weft_buffers *buffers; /* while its memory is the pool's */
				struct weft_rate_wait *rate_wait;
			};
		};
	};

	union {
		struct {
			struct weft_ns_channel *channel; /* while it pins its namespace */
			uint32_t ns_serial;
			union {
				uint32_t next_range;
				uint32_t blocks_left;
				uint32_t partner; /* of a half that is set aside */
			};
			union {
				struct weft_range_write write; /* while that is in flight */
				struct {
					struct weft_range_hold *hold;
					union {
						uint64_t source_lba;
						struct weft_fused_pair *pair;
					};
				};
			};
			struct weft_bdev_io bdev;
		} io;
		struct {
			struct weft_msg msg;
			uint8_t kept_for; /* an enum weft_wait, or 0 */
			struct weft_list kept_link;
			/* Runs on the queue's reactor, before the response: for what must change there. */
			void (*on_return)(struct weft_request *request);
			struct weft_queue *abort_queue;
			uint32_t kato_ms;
			uint32_t ns_serial; /* of the namespace that a held command has waited for */
			bool waited;        /* a Connect, for as long as it may */
		} admin;
	};
};

static_assert(sizeof(struct weft_request) <= (size_t)6 * WEFT_CACHE_LINE, "a request fits six cache lines");

/* ---- For transports, with target/dispatch.h ---- */

/* What followed the command in its capsule. */
struct weft_capsule {
	const void *data;
	uint32_t length;
	/* If set, the request may keep the data until it calls the transport's `release_capsule`. */
	struct weft_region *region;
};

/* Answers a command that has not been started, or whose data did not arrive intact. */
void weft_request_complete(struct weft_request *request, uint16_t status);

/* The response has gone, or never will. */
void weft_request_release(struct weft_request *request);

struct weft_nvme_cpl weft_request_completion(const struct weft_request *request, uint16_t sqhd);

static inline uint8_t weft_cmd_direction(const struct weft_nvme_cmd *cmd)
{
	return (cmd->opcode == WEFT_NVME_FABRICS ? cmd->fctype : cmd->opcode) & WEFT_NVME_DIRECTION_MASK;
}

static inline bool weft_request_returns_data(const struct weft_request *request)
{
	return request->direction == WEFT_NVME_CTRLR_TO_HOST && request->length &&
	       request->status == WEFT_NVME_SUCCESS;
}

/* ---- Its memory ---- */

void weft_request_use_one_piece(struct weft_request *request, enum weft_request_memory memory, void *base);
void weft_request_use_buffers(struct weft_request *request, struct weft_buffers *buffers);

/* `data` may be NULL, for memory that is yet to be filled. False if there is none. */
bool weft_request_use_heap(struct weft_request *request, const void *data);

/* Gives back its buffers, if there is memory to take their place. */
void weft_request_move_to_heap(struct weft_request *request, bool has_data);

void weft_request_release_memory(struct weft_request *request);

/* Has the transport fill it. */
void weft_request_fetch_data(struct weft_request *request);

/* ---- Cancelling (wait.c) ---- */

/* It has passed its checks, and has yet to be answered. */
static inline bool weft_request_is_pending(const struct weft_request *request)
{
	return request->waiting_for > WEFT_WAIT_CHECKS && request->waiting_for < WEFT_WAIT_SEND;
}

/*
 * Ends the request with `status`: now if its wait can be cut short, and otherwise in place of its next step.
 * One that has no step left ends as it would have. Returns whether it can still reach the storage. May be
 * repeated.
 */
bool weft_request_cancel(struct weft_request *request, uint16_t status);

/* For a cancelled request that has been taken out of its wait. A deleted queue's gets no response. */
void weft_request_end_cancelled(struct weft_request *request, uint16_t status);

/*
 * For one that has not begun, on a parked queue. It stops waiting for anything but its host's data, and keeps
 * only the data that it has been sent.
 */
void weft_request_set_aside(struct weft_request *request);

/*
 * Each ends a read's direct access, and keeps a copy of `data` to send instead. Without memory, the first is
 * false, and the second breaks its queue.
 */
bool weft_request_try_copy(struct weft_request *request, const void *data);
void weft_request_go_on_from_copy(struct weft_request *request, const void *data);

/* Whether it is such a read, whose address no device or kernel has been given. */
bool weft_request_can_go_on_from_copy(const struct weft_request *request);

/* Has it do so, if it can and its bdev is waiting for the memory. */
void weft_request_return_loan(struct weft_request *request);

/* Cancels WEFT_WAIT_SEND. */
void weft_request_recall_direct(struct weft_request *request, uint16_t status);

/* For a set of waits, 1 << each: "a buffer, the bdev". */
struct weft_waits_text {
	char text[256];
} weft_waits_format(unsigned waits);

/* Returns -ETIMEDOUT, for a change that has had its `outcome` but not seen those waits end. */
int weft_fail_waiting(struct weft_error *error, const char *outcome, unsigned waits);

/* Set while statistics are on, which every reactor asks for every command. It is given those that are
 * answered. */
extern struct weft_request_observer {
	_Alignas(WEFT_CACHE_LINE) _Atomic(void (*)(const struct weft_request *)) count;
} weft_request_observer;
