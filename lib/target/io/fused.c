#include "target/io/fused.h"

#include "target/io/io.h"
#include "target/io/ordering.h"
#include "util/iov.h"
#include "util/undumped.h"

#define SECOND_HALF_WAIT_NS (2 * WEFT_NS_PER_SEC)

enum half {
	COMPARE,
	WRITE,
	HALVES,
};

struct weft_fused_pair {
	struct weft_queue *queue;
	struct weft_request *halves[HALVES]; /* NULL before one comes, and once it has left */
	uint8_t *data[HALVES];               /* once it has arrived */
	uint16_t cancel_status;              /* for the halves that are left, once the pair cannot run */
	bool running;
	struct weft_timer wait;
	struct weft_task settle;
};

bool weft_fused_is_offered(const struct weft_transport *transport)
{
	return !transport->opts.masked_fuses && !(transport->opts.masked_oncs & WEFT_ONCS_COMPARE);
}

static struct weft_fused_pair *pair_of(const struct weft_request *request)
{
	return request->is_io && (request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK) ? request->io.pair : NULL;
}

static struct weft_request *take_half(struct weft_fused_pair *pair, enum half half)
{
	struct weft_request *request = pair->halves[half];

	pair->halves[half] = NULL;
	request->io.pair = NULL;
	return request;
}

static void free_pair(struct weft_fused_pair *pair)
{
	weft_task_cancel(&pair->settle);
	weft_queue_unhold(pair->queue);
	weft_undumped_free(pair->data[COMPARE]);
	weft_undumped_free(pair->data[WRITE]);
	free(pair);
}

/* A task, since answering a command may close the queue under whoever asks. */
static void settle(struct weft_task *task)
{
	struct weft_fused_pair *pair = weft_container_of(task, struct weft_fused_pair, settle);

	for (enum half half = 0; half < HALVES; half++) {
		if (pair->halves[half])
			weft_request_cancel(take_half(pair, half), pair->cancel_status);
	}
	if (pair->queue->open_pair != pair)
		free_pair(pair);
}

static void doom(struct weft_fused_pair *pair, uint16_t cancel_status)
{
	pair->cancel_status = pair->cancel_status ?: cancel_status;
	weft_reactor_defer(pair->queue->reactor, &pair->settle);
}

/* What would let one half succeed later, or elsewhere, would do so for both. */
static uint16_t status_for_partner(uint16_t status)
{
	return status & WEFT_NVME_DNR ? WEFT_REFUSE(WEFT_NVME_ABORTED_FAILED_FUSED) : status;
}

static void stop_waiting(struct weft_fused_pair *pair)
{
	pair->queue->open_pair = NULL;
	weft_timer_stop(pair->queue->reactor, &pair->wait);
}

static void give_up_on_second(struct weft_timer *timer)
{
	struct weft_fused_pair *pair = weft_container_of(timer, struct weft_fused_pair, wait);

	stop_waiting(pair);
	doom(pair, WEFT_REFUSE(WEFT_NVME_ABORTED_MISSING_FUSED));
}

static void finish(struct weft_fused_pair *pair, uint16_t compare_status, uint16_t write_status)
{
	struct weft_request *compare = take_half(pair, COMPARE), *write = take_half(pair, WRITE);

	weft_ordering_unlock(write);
	doom(pair, write_status);
	weft_request_complete(compare, compare_status);
	weft_io_finish(write, write_status);
}

static void written(struct weft_bdev_io *io)
{
	finish(weft_io_request_of(io)->io.pair, WEFT_NVME_SUCCESS, io->status);
}

static void compare_and_write(struct weft_bdev_io *io)
{
	struct weft_request *write = weft_io_request_of(io);
	struct weft_fused_pair *pair = write->io.pair;
	uint16_t status = io->status ?: weft_io_refusal(write);

	if (!status && memcmp(io->iov->iov_base, pair->data[COMPARE], write->length) != 0)
		status = WEFT_REFUSE(WEFT_NVME_COMPARE_FAILURE);
	if (status) {
		finish(pair, status, status_for_partner(status));
		return;
	}
	weft_iov_write(io->iov, 0, pair->data[WRITE], write->length);
	io->op = WEFT_BDEV_WRITE;
	io->done = written;
	weft_bdev_submit(write->io.channel->bdev, io);
}

static void written_if_expected(struct weft_bdev_io *io)
{
	bool differed = (io->status & WEFT_NVME_STATUS_MASK) == WEFT_NVME_COMPARE_FAILURE;

	finish(weft_io_request_of(io)->io.pair, io->status,
	       differed ? status_for_partner(io->status) : io->status);
}

/* Our lock means nothing to other machines, so the storage itself must compare. */
static void write_if_expected(struct weft_fused_pair *pair)
{
	struct weft_request *write = pair->halves[WRITE];
	struct weft_bdev_io *io = &write->io.bdev;

	weft_iov_write(io->iov, 0, pair->data[WRITE], write->length);
	io->op = WEFT_BDEV_WRITE;
	io->flags |= WEFT_BDEV_IF_EXPECTED;
	io->expected = pair->data[COMPARE];
	io->done = written_if_expected;
	weft_bdev_submit(write->io.channel->bdev, io);
}

static void locked(struct weft_bdev_io *io)
{
	struct weft_request *write = weft_io_request_of(io);

	if (io->status) {
		finish(write->io.pair, io->status, status_for_partner(io->status));
	} else if (weft_ns_is_shared(write->io.channel->ns)) {
		write_if_expected(write->io.pair);
	} else {
		io->op = WEFT_BDEV_READ;
		io->done = compare_and_write;
		weft_bdev_submit(write->io.channel->bdev, io);
	}
}

static void run(struct weft_fused_pair *pair, struct weft_ns *ns, const struct weft_request *with_buffer)
{
	struct weft_request *write = pair->halves[WRITE];

	pair->running = true;
	weft_io_begin(write, ns);
	write->io.bdev.iov = with_buffer->iov;
	write->io.bdev.iov_count = with_buffer->iov_count;
	write->io.bdev.region = with_buffer->region;
	write->io.bdev.done = locked;
	weft_ordering_lock(write, (struct weft_range){ write->io.bdev.lba, write->io.bdev.blocks });
}

/* The half that has its data first keeps no buffer, since the other may need that very one. */
void weft_fused_execute(struct weft_request *request, struct weft_ns *ns)
{
	struct weft_fused_pair *pair = request->io.pair;
	enum half half = request->cmd.opcode == WEFT_NVME_COMPARE ? COMPARE : WRITE;
	uint16_t status = pair->cancel_status;

	if (!status && !(pair->data[half] = weft_undumped_alloc(request->length)))
		status = WEFT_NVME_INTERNAL_ERROR;
	if (status) {
		weft_request_complete(request, status);
		return;
	}
	request->waiting_for = WEFT_WAIT_PARTNER;
	weft_iov_read(request->iov, 0, pair->data[half], request->length);
	if (!pair->data[COMPARE] || !pair->data[WRITE]) {
		weft_request_release_memory(request);
		return;
	}
	/* The other may have waited, through the removal of the namespace that it was meant for. */
	if (pair->halves[WRITE]->io.ns_serial == pair->halves[COMPARE]->io.ns_serial)
		run(pair, ns, request);
	else
		doom(pair, WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE));
}

static uint16_t join(struct weft_fused_pair *pair, enum half half, struct weft_request *request,
		     uint16_t status)
{
	pair->halves[half] = request;
	request->io.pair = pair;
	request->steps = WEFT_STEPS_FUSED;
	request->io.bdev.op = WEFT_BDEV_COMPARE; /* for now, so that it gets no direct access */
	if (half == COMPARE)
		request->is_limited = false; /* a pair counts once */
	if (status)
		return status;
	if (request->cmd.opcode != (half == COMPARE ? WEFT_NVME_COMPARE : WEFT_NVME_WRITE))
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	return request->io.bdev.blocks == 1 ? pair->cancel_status
					    : WEFT_REFUSE(WEFT_NVME_ATOMIC_UNIT_EXCEEDED);
}

static struct weft_fused_pair *create_pair(struct weft_queue *queue)
{
	struct weft_fused_pair *pair = queue->open_pair = calloc(1, sizeof(*pair));

	if (!pair)
		return NULL;
	pair->queue = queue;
	weft_queue_hold(queue);
	weft_task_init(&pair->settle, settle);
	weft_timer_start(queue->reactor, &pair->wait, SECOND_HALF_WAIT_NS, give_up_on_second);
	return pair;
}

static uint16_t open_pair(struct weft_request *request, uint16_t status)
{
	struct weft_fused_pair *pair = create_pair(request->queue);

	return pair ? join(pair, COMPARE, request, status) : WEFT_NVME_INTERNAL_ERROR;
}

static uint16_t close_pair(struct weft_fused_pair *pair, struct weft_request *request, uint16_t status)
{
	const struct weft_request *compare = pair->halves[COMPARE];

	stop_waiting(pair);
	if (!status && compare &&
	    (compare->cmd.nsid != request->cmd.nsid || compare->io.bdev.lba != request->io.bdev.lba))
		status = WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	return join(pair, WRITE, request, status);
}

uint16_t weft_fused_arrive(struct weft_request *request, uint16_t status)
{
	struct weft_fused_pair *open = request->queue->open_pair;
	unsigned fuse = request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK;

	if (open && request->is_io && fuse == WEFT_NVME_CMD_FUSE_SECOND)
		return close_pair(open, request, status);
	if (open)
		give_up_on_second(&open->wait);
	if (!fuse)
		return status;
	if (!request->is_io)
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	request->io.pair = NULL;
	if (fuse == WEFT_NVME_CMD_FUSE_MASK || !weft_fused_is_offered(request->queue->transport))
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	if (fuse == WEFT_NVME_CMD_FUSE_SECOND)
		return status ?: WEFT_REFUSE(WEFT_NVME_ABORTED_MISSING_FUSED);
	return open_pair(request, status);
}

static bool is_half_set_aside(const struct weft_request *request)
{
	return request->is_set_aside && request->is_io && request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK;
}

struct weft_request *weft_fused_partner_of(const struct weft_request *request)
{
	return is_half_set_aside(request) && request->io.partner < WEFT_PARTNER_TO_COME
		       ? weft_queue_request_at(request->queue, request->io.partner)
		       : NULL;
}

bool weft_fused_awaits_second_half(const struct weft_request *request)
{
	return is_half_set_aside(request) && request->io.partner == WEFT_PARTNER_TO_COME;
}

static void doom_partner_set_aside(struct weft_request *request, uint16_t status)
{
	struct weft_request *partner = weft_fused_partner_of(request);

	if (partner) {
		partner->cancel_status = partner->cancel_status ?: status;
		partner->io.partner = WEFT_PARTNER_GONE;
	} else if (request->io.partner == WEFT_PARTNER_TO_COME) {
		request->queue->failed_half_status = status;
	}
	request->io.partner = WEFT_PARTNER_GONE;
}

void weft_fused_note_failure(struct weft_request *request, uint16_t status)
{
	struct weft_fused_pair *pair = pair_of(request), *open = request->queue->open_pair;

	if (is_half_set_aside(request)) {
		doom_partner_set_aside(request, status_for_partner(status));
	} else if (pair && !pair->running) {
		take_half(pair, request == pair->halves[COMPARE] ? COMPARE : WRITE);
		doom(pair, status_for_partner(status));
	} else if (open && request->waiting_for == WEFT_WAIT_CHECKS) {
		give_up_on_second(&open->wait);
	}
}

/* A half that is still in its pair is the compare of one that is running, perhaps in the compare's buffer. */
void weft_fused_cancel(struct weft_request *request, uint16_t status)
{
	if (request->io.pair)
		weft_request_cancel(request->io.pair->halves[WRITE], status);
	else
		weft_request_end_cancelled(request, status);
}

bool weft_fused_is_waiting_half(const struct weft_request *request)
{
	return weft_request_is_pending(request) && pair_of(request) && !pair_of(request)->running;
}

static void set_half_aside(struct weft_fused_pair *pair, enum half half, uint32_t partner)
{
	struct weft_request *request = take_half(pair, half);

	if (pair->data[half]) {
		weft_request_use_one_piece(request, WEFT_MEMORY_HEAP, pair->data[half]);
		pair->data[half] = NULL;
	}
	weft_request_set_aside(request);
	request->io.partner = partner;
}

static void dissolve(struct weft_fused_pair *pair)
{
	const struct weft_request *compare = pair->halves[COMPARE], *write = pair->halves[WRITE];

	if (pair->queue->open_pair == pair)
		stop_waiting(pair);
	if (compare)
		set_half_aside(pair, COMPARE, write ? write->index : WEFT_PARTNER_TO_COME);
	if (compare && write)
		set_half_aside(pair, WRITE, compare->index);
	free_pair(pair);
}

bool weft_fused_set_aside(struct weft_queue *queue)
{
	bool is_done = true;

	weft_queue_for_each_request(request, queue) {
		if (!weft_fused_is_waiting_half(request))
			continue;
		if (request->io.pair->cancel_status)
			is_done = false;
		else
			dissolve(request->io.pair);
	}
	if (is_done && queue->open_pair) {
		queue->failed_half_status = queue->open_pair->cancel_status;
		dissolve(queue->open_pair);
	}
	return is_done;
}

void weft_fused_resume(struct weft_queue *queue)
{
	if (queue->failed_half_status && !queue->open_pair && create_pair(queue))
		queue->open_pair->cancel_status = queue->failed_half_status;
	queue->failed_half_status = WEFT_NVME_SUCCESS;
}

void weft_fused_abandon(struct weft_queue *queue)
{
	give_up_on_second(&queue->open_pair->wait);
}
