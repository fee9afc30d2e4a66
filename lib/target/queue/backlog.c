#include "target/queue/backlog.h"

#include "target/queue/context.h"
#include "target/queue/group.h"
#include "target/queue/transport.h"

/* For one queue, each to another namespace. This bounds the heap that a host can tie up. */
enum {
	ON_RESERVE_MAX = 8
};

static struct weft_backlog *backlog_of(const struct weft_queue *queue)
{
	return &queue->group->backlog;
}

static void granted(struct weft_buf_wait *wait, struct weft_buffers *buffers)
{
	struct weft_request *request = weft_container_of(wait, struct weft_request, wait);

	weft_counter_sub(&backlog_of(request->queue)->waiting, 1);
	weft_context.upcalls->take_buffers(request, buffers);
}

void weft_account_init(struct weft_account *account, struct weft_bufpool *pool)
{
	weft_buf_account_init(&account->buffers, pool, granted);
}

void weft_backlog_init(struct weft_poll_group *group)
{
	weft_account_init(&group->backlog.admin, group->admin_pool);
	weft_account_init(&group->backlog.orphans, group->io_pool);
}

void weft_backlog_add(struct weft_request *request)
{
	struct weft_queue *queue = request->queue;

	request->waiting_for = WEFT_WAIT_BUFFER;
	request->turn = queue->turns++;
	weft_list_append(&queue->backlog.requests, &request->wait.link);
	queue->backlog.count++;
	weft_counter_add(&backlog_of(queue)->waiting, 1);
	weft_counter_add(&queue->group->buffer_waits[queue->transport->opts.trtype], 1);
	weft_reactor_defer(queue->reactor, &queue->backlog.retry);
}

void weft_backlog_wait_for_reserve(struct weft_request *request)
{
	request->waiting_for = WEFT_WAIT_RESERVE;
	weft_buffers_wait(&request->account->buffers, &request->wait, request->length);
	weft_counter_add(&backlog_of(request->queue)->waiting, 1);
}

static void withdraw(struct weft_request *request)
{
	if (request->waiting_for == WEFT_WAIT_RESERVE) {
		weft_buffers_cancel(&request->account->buffers, &request->wait);
	} else {
		weft_list_remove(&request->wait.link);
		request->queue->backlog.count--;
	}
	weft_counter_sub(&backlog_of(request->queue)->waiting, 1);
}

void weft_backlog_cancel(struct weft_request *request, uint16_t status)
{
	withdraw(request);
	weft_request_end_cancelled(request, status);
}

/* Notes the accounts for which the queue has something under way. Returns how many are on the reserve. */
static unsigned mark_busy(const struct weft_queue *queue, uint64_t pass)
{
	unsigned on_reserve = 0;

	weft_queue_for_each_request(request, queue) {
		if (request->account && request->waiting_for != WEFT_WAIT_BUFFER) {
			request->account->busy_in = pass;
			on_reserve += request->on_reserve;
		}
	}
	return on_reserve;
}

static void turn_to_reserve(struct weft_request *request)
{
	request->on_reserve = true;
	if (request->direction == WEFT_NVME_HOST_TO_CTRLR && !request->in_capsule && !request->queue->dma &&
	    weft_request_use_heap(request, NULL))
		weft_request_fetch_data(request);
	else
		weft_backlog_wait_for_reserve(request);
}

/* A namespace's requests keep their order, or small ones would starve a large one. They pass another's. */
static void retry(struct weft_task *task)
{
	struct weft_queue *queue = weft_container_of(task, struct weft_queue, backlog.retry);
	struct weft_list untried = WEFT_LIST_INIT(untried);
	uint64_t pass = ++backlog_of(queue)->passes;
	unsigned on_reserve = mark_busy(queue, pass);

	/* Starting one may close the queue, which withdraws the rest. */
	weft_list_splice(&untried, &queue->backlog.requests);
	while (!weft_list_empty(&untried)) {
		struct weft_request *request = weft_list_first(&untried, struct weft_request, wait.link);
		struct weft_account *account = request->account;
		struct weft_buffers *buffers = account->refused_in == pass ? NULL : weft_account_try(request);

		if (!buffers && (account->busy_in == pass || on_reserve >= ON_RESERVE_MAX)) {
			account->refused_in = pass;
			weft_list_remove(&request->wait.link);
			weft_list_append(&queue->backlog.requests, &request->wait.link);
			continue;
		}
		account->busy_in = pass;
		withdraw(request);
		if (buffers) {
			weft_context.upcalls->take_buffers(request, buffers);
		} else {
			on_reserve++;
			turn_to_reserve(request);
		}
	}
}

void weft_backlog_adopt(struct weft_queue *queue)
{
	weft_list_init(&queue->backlog.requests);
	weft_task_init(&queue->backlog.retry, retry);
}

void weft_account_retire(struct weft_account *account, struct weft_poll_group *group)
{
	weft_list_for_each(queue, &group->queues, struct weft_queue, group_link) {
		if (!account->requests)
			return;
		weft_queue_for_each_request(request, queue) {
			if (request->account != account)
				continue;
			if (request->memory == WEFT_MEMORY_POOL)
				weft_buffers_transfer(&account->buffers, &group->backlog.orphans.buffers,
						      request->buffers);
			weft_account_leave(request);
			weft_account_enter(request, &group->backlog.orphans);
		}
	}
}
