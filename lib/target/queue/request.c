#include "target/queue/request.h"

#include "target/queue/context.h"
#include "target/queue/group.h"
#include "target/queue/ns_channel.h"
#include "target/queue/transport.h"
#include "util/iov.h"
#include "util/undumped.h"

struct weft_request_observer weft_request_observer;

void weft_request_use_one_piece(struct weft_request *request, enum weft_request_memory memory, void *base)
{
	request->memory = memory;
	request->one_piece = (struct iovec){ base, request->length };
	request->iov = &request->one_piece;
	request->iov_count = 1;
}

void weft_request_use_buffers(struct weft_request *request, struct weft_buffers *buffers)
{
	request->memory = WEFT_MEMORY_POOL;
	request->buffers = buffers;
	request->iov = buffers->iov;
	request->iov_count = buffers->count;
	request->region = weft_bufpool_region(request->account->buffers.pool);
	request->queue->buffers_held[buffers->size_class] += buffers->count;
}

static void give_back_buffers(struct weft_request *request)
{
	request->queue->buffers_held[request->buffers->size_class] -= request->buffers->count;
	weft_buffers_release(&request->account->buffers, request->buffers);
}

WEFT_COLD bool weft_request_use_heap(struct weft_request *request, const void *data)
{
	void *copy = weft_undumped_alloc(request->length);

	if (!copy)
		return false;
	if (data)
		memcpy(copy, data, request->length);
	weft_request_use_one_piece(request, WEFT_MEMORY_HEAP, copy);
	return true;
}

static void end_direct_access(struct weft_request *request)
{
	if (request->io.bdev.op == WEFT_BDEV_WRITE)
		weft_range_write_end(request->io.channel->ranges, &request->io.write);
	weft_bdev_direct_release(&request->io.bdev);
	weft_request_unpin(request);
}

void weft_request_release_memory(struct weft_request *request)
{
	if (request->memory == WEFT_MEMORY_DIRECT)
		end_direct_access(request);
	else if (request->memory == WEFT_MEMORY_POOL)
		give_back_buffers(request);
	else if (request->memory == WEFT_MEMORY_CAPSULE)
		request->queue->transport->ops.release_capsule(request);
	else if (request->memory == WEFT_MEMORY_HEAP)
		weft_undumped_free(request->one_piece.iov_base);
	request->memory = WEFT_MEMORY_NONE;
	if (request->account)
		weft_account_leave(request);
}

void weft_request_release(struct weft_request *request)
{
	weft_request_release_memory(request);
	weft_queue_put_request(request->queue, request);
}

static WEFT_COLD uint16_t note_failure(struct weft_request *request, uint16_t status)
{
	struct weft_ctrlr_view *ctrlr = request->queue->binding.view;

	if (!ctrlr)
		return status;
	weft_context.upcalls->note_failure_in_pair(request, status);
	if (!(status & WEFT_NVME_DNR) && atomic_load(&ctrlr->retry_delays) && weft_context.opts.crdt[0])
		status |= WEFT_NVME_RETRY_DELAY_1;
	weft_error_log_add(&ctrlr->error_log, request->queue->binding.qid, &request->cmd, request->is_io,
			   status);
	return status;
}

void weft_request_move_to_heap(struct weft_request *request, bool has_data)
{
	const struct iovec *iov = request->iov;

	if (request->memory != WEFT_MEMORY_POOL || !weft_request_use_heap(request, NULL))
		return;
	if (has_data)
		weft_iov_read(iov, 0, request->one_piece.iov_base, request->length);
	give_back_buffers(request);
}

/* The reserve must not wait for a host. Without memory it does, until the host reads or is dropped. */
static WEFT_COLD void leave_reserve(struct weft_request *request)
{
	if (request->memory == WEFT_MEMORY_POOL && (request->buffers->reserved || !request->is_io) &&
	    !request->queue->dma)
		weft_request_move_to_heap(request, true);
}

void weft_request_complete(struct weft_request *request, uint16_t status)
{
	struct weft_queue *queue = request->queue;

	if (weft_unlikely(status != WEFT_NVME_SUCCESS))
		status = note_failure(request, status);
	request->status = status;
	request->waiting_for = WEFT_WAIT_SEND;
	request->partly_sent = false;

	void (*count)(const struct weft_request *) =
		atomic_load_explicit(&weft_request_observer.count, memory_order_acquire);

	if (count)
		count(request);
	if (!weft_request_returns_data(request))
		weft_request_release_memory(request);
	else if (weft_unlikely(request->on_reserve))
		leave_reserve(request);
	weft_counter_add(&queue->group->completed_io, request->is_io);
	queue->transport->ops.respond(request);
}

struct weft_nvme_cpl weft_request_completion(const struct weft_request *request, uint16_t sqhd)
{
	return (struct weft_nvme_cpl){
		.result = request->result,
		.sqhd = sqhd,
		.sqid = request->queue->binding.qid,
		.cid = request->cmd.cid,
		.status = (uint16_t)(request->status << 1),
	};
}

void weft_request_fetch_data(struct weft_request *request)
{
	request->waiting_for = WEFT_WAIT_HOST_DATA;
	request->queue->transport->ops.fetch_data(request);
}
