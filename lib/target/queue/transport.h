/* What a transport gives the target core. It calls back through target/dispatch.h and this folder. */
#pragma once

#include "handover/note.h"
#include "target/queue/queue.h"
#include "target/target.h"
#include "weft/spec/fabrics.h"

/* An address that we listen on. Subsystems share it. */
struct weft_port {
	struct weft_address address;
	const struct weft_transport *transport;
	uint16_t id;
	unsigned users;
	unsigned concatenating_users; /* those whose subsystem has concatenating_hosts */
	bool secure;
	int numa_node; /* for its queues; WEFT_NUMA_ANY: that of the NIC */
};

struct weft_transport_ops {
	size_t request_size; /* of the transport's own struct, which begins with a weft_request */
	uint32_t sgl_support;
	uint8_t max_sgl_descriptors;

	/* In admin context. The first two may wait (see weft_admin_wait); `destroy` follows a failed `create`
	 * too. */
	int (*create)(struct weft_transport *transport, struct weft_error *error);
	bool (*destroy)(
		struct weft_transport *transport); /* false if a device is stuck, and so nothing is freed */
	/* Optional, and may wait too: see weft_listener_prepare(). */
	int (*prepare)(const struct weft_transport *transport, const struct weft_address *address,
		       struct weft_error *error);
	struct weft_port *(*listen)(const struct weft_transport *transport,
				    const struct weft_address *address, struct weft_error *error);
	void (*stop_listening)(struct weft_port *port);
	void (*visit_devices)(const struct weft_transport *transport, unsigned reactor_index,
			      void (*visit)(const struct weft_device_stats *stats, void *arg),
			      void *arg); /* optional */

	/* On the queue's reactor, in this order, once each. Any may be followed by weft_queue_break(). */
	void (*adopt)(struct weft_queue *queue);
	/* No more commands. Releases the requests that need data, now or once the wire lets go of them. */
	void (*stop_input)(struct weft_queue *queue);
	/* No more responses. Releases those that wait, and from now on any that `respond` is given. */
	void (*disconnect)(struct weft_queue *queue);
	void (*free)(struct weft_queue *queue);

	/* Sets `request->length` from a descriptor that does not point into the capsule. Returns a status. */
	uint16_t (*parse_sgl)(struct weft_request *request, const struct weft_capsule *capsule);
	/* For a transport whose capsules have a region: the request is done with its data. */
	void (*release_capsule)(struct weft_request *request);
	/* Fills the request's vector, then calls weft_request_data_arrived() or _complete(). */
	void (*fetch_data)(struct weft_request *request);
	/* Sends any data and the completion, then calls weft_request_release(). */
	void (*respond)(struct weft_request *request);
	/* 1 << flow, for each in which the next move is the host's: see target/queue/stall.h. */
	unsigned (*owed)(const struct weft_queue *queue);

	/* For target/handover/park.h, and never for a queue that is closing. The first takes no more input.
	 */
	void (*park)(struct weft_queue *queue);
	/* Its part of weft_queue_settle_parked(). WEFT_WAIT_HOST_DATA only if that data arrives by itself. */
	unsigned (*unparked_waits)(struct weft_queue *queue);
	void (*freeze)(struct weft_queue *queue); /* optional, and may be repeated */
	void (*resume)(struct weft_queue *queue);
	/* Only if its queues can travel: whether any of the data that it waits for may have arrived. */
	bool (*is_filling)(const struct weft_request *request);

	/*
	 * Only if its queues can travel. Admin context, for a frozen queue. `unpack` makes one as
	 * weft_queue_admit() wants it, and `unpack_progress` follows once that has its requests. Nothing is
	 * freed after a failure.
	 */
	void (*pack)(struct weft_queue *queue, struct weft_parcel *out);
	struct weft_queue *(*unpack)(const struct weft_transport *transport, struct weft_note note,
				     const struct weft_psk_proof *psk, struct weft_error *error);
	int (*unpack_progress)(struct weft_queue *queue, struct weft_note note, struct weft_error *error);
};

/* Fixed once created, and outlives its queues. */
struct weft_transport {
	struct weft_transport_ops ops;
	struct weft_transport_opts opts;
	void *state;
};

/* In admin context. NULL if it has not been created. */
const struct weft_transport *weft_transport_get(enum weft_trtype trtype);
bool weft_transports_destroy(void);

struct weft_option_range {
	const char *name;
	int64_t value, min, max;
};

int weft_check_option_ranges(const struct weft_option_range *ranges, size_t count, struct weft_error *error);
