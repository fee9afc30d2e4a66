#include "target/io/memory.h"

#include "env/dma.h"
#include "target/io/io.h"
#include "target/io/rate_limit.h"
#include "util/iov.h"
#include "util/undumped.h"

static void execute(struct weft_request *request)
{
	if (request->is_io)
		weft_io_execute(request);
	else
		weft_context.upcalls->execute_admin(request);
}

static void finish_direct(struct weft_request *request)
{
	weft_bdev_direct_done(&request->io.bdev);
	weft_request_complete(request, WEFT_NVME_SUCCESS);
}

void weft_request_data_arrived(struct weft_request *request)
{
	if (request->memory == WEFT_MEMORY_DIRECT)
		finish_direct(request);
	else if (weft_unlikely(request->memory == WEFT_MEMORY_HEAP) && !request->cancel_status)
		weft_backlog_wait_for_reserve(request);
	else
		execute(request);
}

/* The request has its memory. `data` is what came in its capsule, if that has yet to be copied. */
static void proceed(struct weft_request *request, const void *data)
{
	if (data)
		weft_iov_write(request->iov, 0, data, request->length);
	if (request->direction == WEFT_NVME_HOST_TO_CTRLR && !data)
		weft_request_fetch_data(request);
	else
		execute(request);
}

void weft_request_take_buffers(struct weft_request *request, struct weft_buffers *buffers)
{
	void *spilled = request->memory == WEFT_MEMORY_HEAP ? request->one_piece.iov_base : NULL;

	weft_request_use_buffers(request, buffers);
	proceed(request, spilled);
	weft_undumped_free(spilled);
}

/*
 * Input never pauses for a buffer, since the data that would free one may be further along the same stream.
 * So capsule data that must wait spills to the heap: at most a capsule for each queue entry.
 */
static void proceed_through_pool(struct weft_request *request, struct weft_ns *ns, const void *data)
{
	struct weft_queue *queue = request->queue;

	weft_account_enter(request, weft_account_for(queue, ns));

	struct weft_buffers *buffers = weft_unlikely(queue->backlog.count) ? NULL : weft_account_try(request);

	if (weft_likely(buffers)) {
		weft_request_use_buffers(request, buffers);
		proceed(request, data);
	} else if (data && !weft_request_use_heap(request, data)) {
		weft_request_complete(request, WEFT_NVME_INTERNAL_ERROR);
	} else {
		weft_backlog_add(request);
	}
}

static inline __attribute__((always_inline)) void
keep_direct_access(struct weft_request *request, struct weft_ns_channel *channel, void *memory)
{
	weft_request_pin(request, channel);
	weft_bdev_direct_keep(&request->io.bdev);
	weft_request_use_one_piece(request, WEFT_MEMORY_DIRECT, memory);
}

/* The short way, for a bdev that is memory: data goes between it and the wire with no stop in between. */
static bool proceed_directly(struct weft_request *request, struct weft_ns *ns, const void *data)
{
	struct weft_queue *queue = request->queue;
	struct weft_ns_channel *channel = weft_ns_channel(ns, queue->reactor);

	if (request->io.bdev.op > WEFT_BDEV_WRITE ||
	    !(data || request->length <= queue->direct_bytes[request->io.bdev.op]))
		return false;
	if (request->io.bdev.op == WEFT_BDEV_WRITE &&
	    weft_unlikely(!weft_range_lock_is_clear(channel->ranges)))
		return false;

	void *memory = weft_bdev_direct_access(channel->bdev, &request->io.bdev, &request->region);

	if (!memory)
		return false;
	if (data) {
		memcpy(memory, data, request->length);
		finish_direct(request);
		return true;
	}
	if (queue->dma && weft_dma_mapping(queue->dma, request->region)->status)
		return false;
	keep_direct_access(request, channel, memory);
	if (request->direction == WEFT_NVME_HOST_TO_CTRLR) {
		weft_range_write_begin_direct(channel->ranges, &request->io.write, &request->io.bdev);
		weft_request_fetch_data(request);
	} else {
		finish_direct(request);
	}
	return true;
}

void *weft_request_find_final_place(struct weft_request *request)
{
	if (!request->is_io || request->steps != WEFT_STEPS_ONE || request->io.bdev.op != WEFT_BDEV_WRITE)
		return NULL;

	struct weft_ns *ns = weft_ns_find(request->queue->binding.subsystem, request->cmd.nsid);

	if (!ns || ns->serial != request->io.ns_serial || weft_io_refusal(request))
		return NULL;

	struct weft_ns_channel *channel = weft_ns_channel(ns, request->queue->reactor);
	struct weft_region *region;

	if (!weft_range_lock_is_clear(channel->ranges))
		return NULL;
	request->io.channel = channel; /* a second look might no longer find the namespace */
	return weft_bdev_direct_access(channel->bdev, &request->io.bdev, &region);
}

void weft_request_move_to_final_place(struct weft_request *request, void *place, uint32_t fetched)
{
	struct weft_ns_channel *channel = request->io.channel;

	weft_iov_read(request->iov, 0, place, fetched);
	weft_request_release_memory(request);
	keep_direct_access(request, channel, place);
	weft_range_write_begin_direct(channel->ranges, &request->io.write, &request->io.bdev);
}

static bool proceed_in_capsule(struct weft_request *request, const struct weft_capsule *capsule,
			       const void *data)
{
	if (!data || !capsule->region || (uintptr_t)data % WEFT_BDEV_BUFFER_ALIGN)
		return false;
	weft_request_use_one_piece(request, WEFT_MEMORY_CAPSULE, (void *)data);
	request->region = capsule->region;
	execute(request);
	return true;
}

/* It waits with no buffer, so that a host's limit holds up nobody else. */
static WEFT_COLD bool pass_limiters(struct weft_request *request, struct weft_ns *ns, const void *data)
{
	uint16_t status = weft_rate_limit_admit(request, ns);

	if (status == WEFT_REQUEST_KEPT && data && !weft_request_use_heap(request, data))
		weft_request_cancel(request, WEFT_NVME_INTERNAL_ERROR);
	else if (status != WEFT_REQUEST_KEPT && status != WEFT_NVME_SUCCESS)
		weft_request_complete(request, status);
	return status == WEFT_NVME_SUCCESS;
}

void weft_request_find_memory(struct weft_request *request, struct weft_ns *ns,
			      const struct weft_capsule *capsule, const void *data)
{
	if (weft_unlikely(request->is_limited) && !pass_limiters(request, ns, data))
		return;
	if (request->length == 0)
		execute(request);
	else if (!ns || !(proceed_directly(request, ns, data) || proceed_in_capsule(request, capsule, data)))
		proceed_through_pool(request, ns, data);
}

WEFT_COLD void weft_request_go_on(struct weft_request *request, struct weft_ns *ns)
{
	void *spilled = request->memory == WEFT_MEMORY_HEAP ? request->one_piece.iov_base : NULL;

	request->memory = WEFT_MEMORY_NONE;
	weft_request_find_memory(request, ns, &(struct weft_capsule){ 0 }, spilled);
	weft_undumped_free(spilled);
}
