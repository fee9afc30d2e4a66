/* A host that shuts its controller down may then cut the power, so what it wrote must be durable first. */
#include "target/subsystem/access.h"

/* Runs on the admin queue's reactor. Its hold on that queue keeps the controller alive. */
struct flush {
	struct weft_msg msg;
	struct weft_queue *queue;
	struct weft_ctrlr *ctrlr;
	void (*done)(struct weft_ctrlr *ctrlr, bool succeeded);
	bool failed;
	uint32_t nsid;
	struct weft_ns_channel *channel;
	struct weft_bdev_io io;
};

static void report(struct weft_msg *msg)
{
	struct flush *flush = weft_container_of(msg, struct flush, msg);

	flush->done(flush->ctrlr, !flush->failed);
	free(flush);
}

static void flush_next(struct flush *flush)
{
	struct weft_queue *queue = flush->queue;
	struct weft_ns *ns = weft_ctrlr_ns_after(flush->ctrlr, flush->nsid);

	if (!ns) {
		weft_reactor_post(weft_admin_reactor(), &flush->msg, report);
		weft_queue_unhold(queue);
		return;
	}
	flush->ctrlr->flushing_nsid = flush->nsid = ns->opts.nsid;
	flush->channel = weft_ns_channel(ns, queue->reactor);
	weft_counter_add(&flush->channel->pins, 1);
	flush->channel->shutdown_flushes++;
	weft_bdev_submit(flush->channel->bdev, &flush->io);
}

static void flushed_one(struct weft_bdev_io *io)
{
	struct flush *flush = weft_container_of(io, struct flush, io);

	flush->failed |= io->status != WEFT_NVME_SUCCESS;
	weft_counter_sub(&flush->channel->pins, 1);
	flush->channel->shutdown_flushes--;
	weft_barriers_recheck(flush->queue->group);
	flush_next(flush);
}

static void begin(struct weft_msg *msg)
{
	struct flush *flush = weft_container_of(msg, struct flush, msg);

	/* The queue may have drained already, and the controller be gone. Either way nobody is waiting. */
	if (flush->queue->state == WEFT_QUEUE_CLOSING) {
		free(flush);
		return;
	}
	weft_queue_hold(flush->queue);
	flush_next(flush);
}

bool weft_ctrlr_flush(struct weft_ctrlr *ctrlr, void (*done)(struct weft_ctrlr *ctrlr, bool succeeded))
{
	struct flush *flush = calloc(1, sizeof(*flush));

	if (!flush)
		return false;
	flush->queue = weft_ctrlr_find_queue(ctrlr, 0);
	flush->ctrlr = ctrlr;
	flush->done = done;
	flush->io = (struct weft_bdev_io){ .op = WEFT_BDEV_FLUSH, .done = flushed_one };
	weft_reactor_post(flush->queue->reactor, &flush->msg, begin);
	return true;
}
