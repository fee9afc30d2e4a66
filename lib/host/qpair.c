/* A queue pair in its owner's hands: I/Os become commands, and completions become I/Os again. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "host/core.h"

int weft_host_trackers_init(struct weft_host_qpair *qpair)
{
	weft_list_init(&qpair->waiting);
	weft_list_init(&qpair->refused);
	qpair->trackers = weft_calloc_lines(qpair->depth * sizeof(*qpair->trackers));
	if (!qpair->trackers)
		return -ENOMEM;
	for (uint16_t i = 0; i < qpair->depth; i++)
		qpair->trackers[i] = (struct weft_host_tracker){ .cid = i, .next_free = i + 1 };
	return 0;
}

void weft_host_trackers_fini(struct weft_host_qpair *qpair, struct weft_list *unfinished)
{
	for (uint16_t i = 0; qpair->trackers && i < qpair->depth; i++) {
		struct weft_host_io *io = qpair->trackers[i].io;

		if (io && !weft_list_linked(&io->link))
			weft_list_append(unfinished, &io->link);
	}
	weft_list_splice(unfinished, &qpair->refused);
	weft_list_splice(unfinished, &qpair->waiting);
	free(qpair->trackers);
}

/* How much of what is left the next command carries; 0 if it cannot be carried. */
static uint32_t next_length(const struct weft_host_qpair *qpair, const struct weft_host_io *io)
{
	const struct weft_host_ns *ns = io->ns;
	uint32_t left = io->length - io->issued_bytes;
	uint32_t length = WEFT_MIN(left, qpair->transfer_max_bytes);

	if (ns && weft_unlikely(ns->stripe_blocks)) {
		uint64_t lba = (io->cmd.cdw10 | (uint64_t)io->cmd.cdw11 << 32) +
			       (io->issued_bytes >> ns->block_shift);

		length = (uint32_t)WEFT_MIN(length, (ns->stripe_blocks - lba % ns->stripe_blocks)
							    << ns->block_shift);
	}
	if (length && qpair->transport->span)
		length = qpair->transport->span(qpair, io, io->issued_bytes, length);
	if (!ns)
		return length == left ? length : 0;
	return left & (ns->block_size - 1) ? 0 : length & ~(ns->block_size - 1);
}

static WEFT_COLD void refuse(struct weft_host_qpair *qpair, struct weft_host_io *io)
{
	io->status = WEFT_NVME_INVALID_FIELD | WEFT_NVME_DNR;
	weft_list_remove(&io->link);
	if (!io->commands_out)
		weft_list_append(&qpair->refused, &io->link);
}

/* Returns false if the I/O must wait for a tracker. Otherwise it is off the waiting list. */
static bool issue(struct weft_host_qpair *qpair, struct weft_host_io *io)
{
	do {
		if (qpair->in_flight == qpair->depth || weft_unlikely(qpair->failed))
			return false;

		struct weft_host_tracker *tracker = &qpair->trackers[qpair->first_free];
		uint32_t length = next_length(qpair, io);

		if (weft_unlikely(!length && (io->length || io->ns))) {
			refuse(qpair, io);
			return true;
		}
		qpair->first_free = tracker->next_free;
		qpair->in_flight++;
		tracker->io = io;
		tracker->offset = io->issued_bytes;
		tracker->length = length;
		tracker->seen_ns = 0;
		io->issued_bytes += length;
		io->commands_out++;
		qpair->transport->submit(qpair, tracker);
	} while (io->issued_bytes < io->length);
	if (weft_unlikely(weft_list_linked(&io->link)))
		weft_list_remove(&io->link);
	return true;
}

void weft_host_submit(struct weft_host_qpair *qpair, struct weft_host_io *io)
{
	io->status = WEFT_NVME_SUCCESS;
	io->issued_bytes = io->commands_out = 0;
	weft_list_init(&io->link);
	if (!weft_list_empty(&qpair->waiting) || !issue(qpair, io))
		weft_list_append(&qpair->waiting, &io->link);
}

void weft_host_complete(struct weft_host_qpair *qpair, struct weft_host_tracker *tracker, uint16_t status,
			uint64_t result)
{
	struct weft_host_io *io = tracker->io;

	tracker->io = NULL;
	tracker->cid += 1 << WEFT_HOST_TRACKER_BITS;
	tracker->next_free = qpair->first_free;
	qpair->first_free = weft_host_tracker_index(tracker->cid);
	qpair->in_flight--;
	io->result = result;
	if (weft_unlikely(status & WEFT_NVME_STATUS_MASK) && io->status == WEFT_NVME_SUCCESS)
		io->status = status & (WEFT_NVME_STATUS_MASK | WEFT_NVME_DNR);

	bool done = --io->commands_out == 0 && !weft_list_linked(&io->link);

	while (!weft_list_empty(&qpair->waiting) &&
	       issue(qpair, weft_list_first(&qpair->waiting, struct weft_host_io, link)))
		;
	if (done)
		io->done(io);
}

void weft_host_qpair_flush(struct weft_host_qpair *qpair)
{
	if (weft_likely(!qpair->failed))
		qpair->transport->flush(qpair);
}

/* Only those refused so far, as `done` may submit the same again. */
static WEFT_COLD void finish_refused(struct weft_host_qpair *qpair)
{
	struct weft_list batch = WEFT_LIST_INIT(batch);

	weft_list_splice(&batch, &qpair->refused);
	while (!weft_list_empty(&batch)) {
		struct weft_host_io *io = weft_list_first(&batch, struct weft_host_io, link);

		weft_list_remove(&io->link);
		io->done(io);
	}
}

bool weft_host_qpair_poll(struct weft_host_qpair *qpair)
{
	if (weft_unlikely(qpair->failed))
		return false;

	bool refused = !weft_list_empty(&qpair->refused);

	if (weft_unlikely(refused))
		finish_refused(qpair);

	bool worked = !qpair->failed && qpair->transport->poll(qpair);

	weft_host_qpair_flush(qpair);
	return worked || refused || qpair->failed;
}

void weft_host_qpair_fail(struct weft_host_qpair *qpair, int code, const char *format, ...)
{
	va_list args;

	if (qpair->failed)
		return;
	qpair->failed = true;
	qpair->failure.code = code;
	va_start(args, format);
	vsnprintf(qpair->failure.text, sizeof(qpair->failure.text), format, args);
	va_end(args);
}

const struct weft_error *weft_host_qpair_failure(const struct weft_host_qpair *qpair)
{
	return qpair->failed ? &qpair->failure : NULL;
}

bool weft_host_qpair_busy(const struct weft_host_qpair *qpair)
{
	return qpair->in_flight || !weft_list_empty(&qpair->waiting) || !weft_list_empty(&qpair->refused);
}

int weft_host_qpair_watch(struct weft_host_qpair *qpair, struct weft_waitset *waitset,
			  void (*ready)(void *arg), void *arg)
{
	if (qpair->failed)
		return qpair->failure.code;
	qpair->ready = ready;
	qpair->ready_arg = arg;

	int status = qpair->transport->watch ? qpair->transport->watch(qpair, waitset) : 0;

	qpair->watched = status == 0;
	return status;
}

void weft_host_qpair_unwatch(struct weft_host_qpair *qpair)
{
	if (qpair->watched && qpair->transport->unwatch)
		qpair->transport->unwatch(qpair);
	qpair->watched = false;
}

bool weft_host_qpair_arm(struct weft_host_qpair *qpair)
{
	return qpair->failed || qpair->transport->arm(qpair);
}

bool weft_host_qpair_overdue(struct weft_host_qpair *qpair, uint64_t now_ns, uint64_t timeout_ns,
			     struct weft_host_overdue *oldest)
{
	bool any = false;

	for (struct weft_host_tracker *tracker = qpair->trackers; tracker < qpair->trackers + qpair->depth;
	     tracker++) {
		if (!tracker->io)
			continue;
		if (!tracker->seen_ns)
			tracker->seen_ns = now_ns;
		if (!any || now_ns - tracker->seen_ns > oldest->age_ns)
			*oldest = (struct weft_host_overdue){ qpair->qid, tracker->cid,
							      now_ns - tracker->seen_ns };
		any = true;
	}
	return any && oldest->age_ns >= timeout_ns;
}
