/* An I/O command's time in its namespace, whatever the command. All of this runs on its queue's reactor. */
#pragma once

#include "target/subsystem/access.h"

enum {
	WEFT_COPY_BLOCKS_MAX = UINT16_MAX /* in its one range */
};

/* The status with which it must end in place of taking its next step, or success. */
static inline uint16_t weft_io_refusal(const struct weft_request *request)
{
	unsigned bars = weft_access_of(request) & request->barred_by;

	return weft_unlikely(bars && !request->cancel_status) ? weft_access_refusal(request, bars)
							      : request->cancel_status;
}

/* Pins the namespace, for work in its bdev. */
static inline void weft_io_begin(struct weft_request *request, struct weft_ns *ns)
{
	request->waiting_for = WEFT_WAIT_BDEV;
	weft_request_pin(request, weft_ns_channel(ns, request->queue->reactor));
	weft_counter_add(&request->io.channel->in_bdev, 1);
	weft_counter_add(&request->queue->group->pending_bdev_io, 1);
	request->io.bdev.iov = request->iov;
	request->io.bdev.region = request->region;
	request->io.bdev.iov_count = request->iov_count;
}

static inline void weft_io_finish(struct weft_request *request, uint16_t status)
{
	weft_counter_sub(&request->queue->group->pending_bdev_io, 1);
	weft_counter_sub(&request->io.channel->in_bdev, 1);
	weft_request_unpin(request);
	weft_request_complete(request, status);
}

static inline struct weft_request *weft_io_request_of(struct weft_bdev_io *io)
{
	return weft_container_of(io, struct weft_request, io.bdev);
}

static inline uint64_t weft_cmd_lba(const struct weft_nvme_cmd *cmd)
{
	return cmd->cdw10 | (uint64_t)cmd->cdw11 << 32;
}

static inline uint32_t weft_cmd_blocks(const struct weft_nvme_cmd *cmd)
{
	return (cmd->cdw12 & WEFT_NVME_RW_NLB_MASK) + 1;
}

static inline bool weft_ns_contains(const struct weft_ns *ns, uint64_t lba, uint64_t blocks)
{
	uint64_t size = atomic_load_explicit(&ns->blocks, memory_order_relaxed);

	return lba <= size && blocks <= size - lba;
}

/* For one whose namespace has gone since it arrived. */
uint16_t weft_io_status_without_ns(const struct weft_request *request);

/* `ns` is NULL for an admin command. */
static inline struct weft_account *weft_account_for(const struct weft_queue *queue, struct weft_ns *ns)
{
	return ns ? &weft_ns_channel(ns, queue->reactor)->account : &queue->group->backlog.admin;
}

/* Its data is in memory. */
void weft_io_execute(struct weft_request *request);

/* ---- parse.c ---- */

/* Checks the command and describes it in `request->io`. Returns a status. `*ns` is good for this turn. */
uint16_t weft_io_parse(struct weft_request *request, struct weft_ns **ns);

/* For one that was held or set aside. It is apart so that the first has one caller, and is inlined there. */
uint16_t weft_io_parse_again(struct weft_request *request, struct weft_ns **ns);

/* These two are for any thread. */
void weft_io_list_effects(const struct weft_transport *transport, uint32_t effects[256]);
uint16_t weft_io_optional_commands(const struct weft_transport *transport);

/* ---- The commands with several steps (compare.c, dataset.c, copy.c) ---- */

void weft_compare_execute(struct weft_request *request, struct weft_ns *ns);

uint16_t weft_dataset_parse(struct weft_request *request, const struct weft_ns *ns);
void weft_dataset_execute(struct weft_request *request, struct weft_ns *ns);

/* For the bdev that it has now. False if that has no way, which is allowed, as the command is advice. */
bool weft_dataset_choose_op(struct weft_request *request);

uint16_t weft_copy_parse(struct weft_request *request, const struct weft_ns *ns);
void weft_copy_take_range(struct weft_request *request, struct weft_ns *ns);
void weft_copy_read_pieces(struct weft_request *request, struct weft_ns *ns);

/* For one that was set aside on its way to its pieces: makes it the command that the host sent again. */
void weft_copy_rewind(struct weft_request *request);

/* Its range has been checked. */
void weft_verify_prepare(struct weft_request *request, const struct weft_ns *ns);
