/*
 * The transport's devices, and what each has on each reactor.
 *
 * Verbs that make, change or destroy something can take milliseconds, so all of them run as jobs in their
 * device's work queue, where they delay no other device. Reactors only post and poll, and the admin reactor
 * only reads events.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "rdma/cq.h"
#include "rdma/sends.h"
#include "reactor/worker.h"
#include "target/queue/transport.h"

enum {
	WEFT_RDMA_QP_BUCKETS = 1024,
	WEFT_RDMA_WAIT_MS = 50000, /* for a device; registering large RAM disks takes seconds */
};

struct weft_rdma_connection;
struct weft_rdma_device_list;

/* What a connection manager ID's context points to. In admin context. */
struct weft_rdma_cm_handler {
	void (*handle)(struct weft_rdma_cm_handler *handler, const struct rdma_cm_event *event);
};

/* The transport's state. In admin context. */
struct weft_rdma_target {
	const struct weft_transport *transport;
	struct rdma_event_channel *cm_channel;
	struct weft_watch cm_watch;
	struct weft_list ports, adapters;
	unsigned waiting_calls;
	bool is_paused; /* for a handover, so new hosts wait */

	struct weft_work_queue scan_queue;
	struct weft_job scan;
	struct weft_timer scan_timer;
	struct weft_rdma_device_list *scanned;
	bool scanning, scan_again, stopping;
	struct weft_error lost; /* names the devices that librdmacm has given up on; zeroed if none */
};

/* One completion queue, and the connections that have room in it. */
struct weft_rdma_completions {
	/* The reactor's, which polls it only while it has connections. */
	struct weft_poller poller;
	struct weft_watch watch;
	struct weft_rdma_channel *channel;
	int entries_attached;
	struct weft_rdma_cq cq;

	/* The work queue's. */
	int capacity, reserved;
	struct weft_rdma_completions *next;
};

struct weft_rdma_counters {
	struct weft_counter polls, idle_polls, completions, requests, request_latency_ns;
	struct weft_counter delayed_reads, delayed_writes, delayed_sends;
	struct weft_rdma_post_counts sends, receives;
};

/* One device on one reactor. */
struct weft_rdma_channel {
	_Alignas(WEFT_CACHE_LINE) struct weft_rdma_adapter *adapter;
	struct weft_reactor *reactor;
	struct weft_rdma_receives shared; /* zeroed without an SRQ */
	uint32_t shared_promised;         /* the work queue's: see srq.c */
	struct weft_rdma_counters counters;
	struct weft_rdma_chain chain;
	struct weft_rdma_connection *by_qp_number[WEFT_RDMA_QP_BUCKETS];
	struct weft_rdma_completions *completions; /* a list; the work queue's */
};

enum weft_rdma_adapter_state {
	WEFT_RDMA_IDLE, /* no listener or host has needed it yet */
	WEFT_RDMA_OPENING,
	WEFT_RDMA_READY,
	WEFT_RDMA_UNUSABLE,
	WEFT_RDMA_CLOSING,
};

/* Owns everything that is made from one device. */
struct weft_rdma_adapter {
	/* Fixed once it is open. */
	struct weft_rdma_device device;
	struct weft_rdma_target *target;
	struct ibv_context *context;
	struct weft_work_queue work_queue;
	struct weft_rdma_channel *channels; /* by reactor */
	bool is_iwarp;                      /* so each connection is isolated: see target/rdma/staging.h */

	/* In admin context. */
	enum weft_rdma_adapter_state state;
	unsigned holds; /* one until it is retired, and one for each connection or attempt */
	struct weft_rdma_device_list *list; /* keeps `context` open */
	struct weft_list link;
	struct weft_watch events;
	struct weft_job job;
	struct weft_error error;   /* why it is unusable */
	struct weft_error attempt; /* the job's */
	uint64_t began_ns;         /* the latest opening */
	uint64_t retry_ns;
};

static inline const struct weft_transport_opts *weft_rdma_opts_of(const struct weft_rdma_adapter *adapter)
{
	return &adapter->target->transport->opts;
}

/* ---- scan.c: finding devices. In admin context, except that any thread may release a list. ---- */

void weft_rdma_scan(struct weft_rdma_target *target);

/* Starts a scan, and waits for it: see weft_admin_wait(). */
int weft_rdma_scan_and_wait(struct weft_rdma_target *target, struct weft_error *error);
void weft_rdma_device_list_release(struct weft_rdma_device_list *list);

/* ---- adapter.c, in admin context ---- */

/* Any thread. Runs `work` in the adapter's work queue, then `done` on `reactor`. */
void weft_rdma_submit(struct weft_rdma_adapter *adapter, struct weft_job *job, struct weft_reactor *reactor,
		      void (*work)(struct weft_job *), void (*done)(struct weft_job *));

/* It starts out idle, as an open device costs locked memory and one of the few DMA domains. */
struct weft_rdma_adapter *weft_rdma_adapter_add(struct weft_rdma_target *target, struct ibv_context *context);
struct weft_rdma_adapter *weft_rdma_adapter_find(const struct weft_rdma_target *target,
						 const struct ibv_context *context);

/* Begins to open one that is idle or unusable. weft_rdma_ports_retry() follows. */
void weft_rdma_adapter_open(struct weft_rdma_adapter *adapter);

/* Finds one, and does the same, but tries an unusable one only every so often. */
struct weft_rdma_adapter *weft_rdma_adapter_demand(struct weft_rdma_target *target,
						   const struct ibv_context *context);

/* Evicts its connections. It is closed after the last of them. */
void weft_rdma_adapter_retire(struct weft_rdma_adapter *adapter);
void weft_rdma_adapter_unhold(struct weft_rdma_adapter *adapter);

/* ---- channel.c, in the work queue ---- */

int weft_rdma_channel_open(struct weft_rdma_channel *channel, struct weft_error *error);
void weft_rdma_channel_close(struct weft_rdma_channel *channel);

/* Finds or makes room for that many more completions, so that no queue can overrun. */
struct weft_rdma_completions *weft_rdma_channel_reserve(struct weft_rdma_channel *channel, int entries,
							struct weft_error *error);

/* ---- srq.c ---- */

/* In the work queue. Gives the channel a shared receive queue, if it is to have one. */
int weft_rdma_srq_open(struct weft_rdma_channel *channel, struct weft_error *error);

/* In admin context. Logs that a device which has just been opened is in use, and with which receives. */
void weft_rdma_srq_announce(const struct weft_rdma_adapter *adapter);

/* ---- prepare.c, in admin context ---- */

int weft_rdma_prepare(const struct weft_transport *transport, const struct weft_address *address,
		      struct weft_error *error);

/* ---- port.c, in admin context ---- */

struct weft_port *weft_rdma_listen(const struct weft_transport *transport, const struct weft_address *address,
				   struct weft_error *error);
void weft_rdma_stop_listening(struct weft_port *port);

/* Lets go of a device that is leaving. Its ports listen again when their addresses come back. */
void weft_rdma_ports_leave(struct weft_rdma_target *target, const struct ibv_context *context);

/* In a handover. The second is false while the predecessor still has a port. */
void weft_rdma_ports_give_up(struct weft_rdma_target *target);
bool weft_rdma_ports_take_over(struct weft_rdma_target *target);

/* After a scan or an opening: retries the ports that are down, and the hosts that wait for their device. */
void weft_rdma_ports_retry(struct weft_rdma_target *target);
