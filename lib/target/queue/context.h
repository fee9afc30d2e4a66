/* What the target was started with: its options, and the calls by which a folder reaches a later one. */
#pragma once

#include "target/queue/request.h"
#include "target/target.h"

struct weft_transport_ops;

struct weft_upcalls {
	struct {
		const char *name; /* completes "it waits for ..." */
		/* NULL if the request can only be left to notice its cancel status. */
		void (*cancel)(struct weft_request *request, uint16_t status);
	} waits[WEFT_WAITS];

	/* On a queue's reactor. */
	void (*take_buffers)(struct weft_request *request, struct weft_buffers *buffers);
	void (*execute_admin)(struct weft_request *request);
	void (*note_failure_in_pair)(struct weft_request *request, uint16_t status);
	void (*abandon_open_pair)(struct weft_queue *queue);
	void (*adopt_inherited)(struct weft_queue *queue);

	/* In admin context. */
	void (*on_closing)(struct weft_msg *closing_msg);
	void (*on_drained)(struct weft_msg *drained_msg);
	void (*retry_connect)(struct weft_request *request);
	void (*end_authentication)(struct weft_queue *queue);
	void (*on_load)(void);
	/* See target/balance/relocation.h. */
	void (*pin_queue)(struct weft_queue *queue);
	void (*pin_queues)(void);
	void (*forget_queue)(struct weft_queue *queue);
};

/* Fixed while the target runs. */
extern struct weft_context {
	struct weft_target_opts opts;
	const struct weft_transport_ops *transports[WEFT_TRTYPE_COUNT]; /* NULL if this build lacks it */
	const struct weft_upcalls *upcalls;
} weft_context;
