#include "namespace.h"

#include <errno.h>
#include <stdio.h>

#include "../common/say.h"
#include "options.h"
#include "util/common.h"
#include "util/escape.h"

struct namespace_device {
	struct device device;
	struct attachment *attachment;
	struct weft_host_ns ns;
	bool told_of_depth;
};

struct namespace_queue {
	struct queue queue;
	struct weft_host_qpair *qpair;
	const struct weft_host_ns *ns;
	struct weft_region *region;
	struct attachment *attachment;
};

static struct namespace_queue *queue_of(const struct queue *queue)
{
	return weft_container_of(queue, struct namespace_queue, queue);
}

static WEFT_COLD void report_status(struct task *task)
{
	uint16_t status = task->nvme.status & WEFT_NVME_STATUS_MASK;
	char reason[128];

	snprintf(reason, sizeof(reason), "%s (status %#x)", weft_nvme_status_name(status), status);
	task_failed(task, reason);
}

static void io_done(struct weft_host_io *io)
{
	struct task *task = weft_container_of(io, struct task, nvme);

	if (weft_unlikely(io->status))
		report_status(task);
	else
		task_done(task);
}

static void submit(struct task *task)
{
	const struct namespace_queue *queue = queue_of(task->queue);
	struct weft_host_io *io = &task->nvme;

	io->iov = task->iov;
	io->length = options.io_bytes;
	io->region = queue->region;
	io->done = io_done;
	weft_host_io_set_rw(io, queue->ns, task->is_read ? WEFT_NVME_READ : WEFT_NVME_WRITE,
			    task->offset >> queue->ns->block_shift, options.fua ? WEFT_NVME_RW_FUA : 0);
	weft_host_submit(queue->qpair, io);
}

static void poll_queue(struct queue *queue)
{
	weft_host_qpair_poll(queue_of(queue)->qpair);
}

static const struct weft_error *failure(const struct queue *queue)
{
	return attachment_failure(queue_of(queue)->attachment, queue_of(queue)->qpair);
}

/* Enough for every command that the tasks are split into. */
static uint32_t choose_depth(struct namespace_device *device, unsigned tasks)
{
	const struct weft_host_ctrlr_info *info = device->attachment->info;
	uint64_t stripe_bytes = (uint64_t)device->ns.stripe_blocks << device->ns.block_shift;
	uint64_t commands = (options.io_bytes - 1) / info->transfer_max_bytes + 1;

	if (stripe_bytes && stripe_bytes % options.io_bytes)
		commands += options.io_bytes / stripe_bytes + 1;

	uint64_t wanted = options.queue_size ? options.queue_size - 1 : tasks * commands;

	if (wanted > info->queue_depth_max && !device->told_of_depth) {
		say("%s takes %u commands in a queue, so the rest wait in the host: -P adds queues",
		    device->device.name, info->queue_depth_max);
		device->told_of_depth = true;
	}
	return WEFT_MIN(wanted, info->queue_depth_max);
}

static struct queue *open_queue(struct device *base, unsigned depth, unsigned worker,
				struct weft_region *region, struct weft_error *error)
{
	struct namespace_device *device = weft_container_of(base, struct namespace_device, device);
	const struct weft_host_qpair_opts opts = { .depth = choose_depth(device, depth), .thread = worker };
	struct namespace_queue *queue = weft_calloc_lines(sizeof(*queue));

	if (!queue) {
		weft_fail(error, -ENOMEM, "out of memory");
		return NULL;
	}
	*queue = (struct namespace_queue){
		.queue.ops = base->ops,
		.qpair = weft_host_qpair_create(device->attachment->ctrlr, &opts, error),
		.ns = &device->ns,
		.region = region,
		.attachment = device->attachment,
	};
	if (queue->qpair)
		return &queue->queue;
	free(queue);
	return NULL;
}

static int close_queue(struct queue *base, struct weft_error *error)
{
	struct namespace_queue *queue = queue_of(base);
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);

	/* It has been waited for already. */
	if (weft_host_qpair_busy(queue->qpair)) {
		weft_fail(error, -ETIMEDOUT, "its I/O was given up");
		weft_host_fail(queue->attachment->ctrlr, error);
	}
	if (weft_host_qpair_destroy(queue->qpair, &unfinished, error))
		return error->code;
	free(queue);
	return 0;
}

static void close_device(struct device *device)
{
	free(weft_container_of(device, struct namespace_device, device));
}

static const struct device_ops ops = { open_queue, close_queue, close_device, submit, poll_queue, failure };

/* In the form that scripts written for SPDK's perf expect. */
static void set_name(struct device *device, const struct weft_host_trid *trid, uint32_t nsid)
{
	char subnqn[WEFT_ESCAPED_SIZE(sizeof(trid->subnqn))];

	if (trid->is_pcie) {
		snprintf(device->name, sizeof(device->name), "PCIE (%s) NSID %u", trid->pci_address, nsid);
		return;
	}

	struct weft_address_text address = weft_address_format(&trid->address);

	weft_escape(subnqn, trid->subnqn);
	snprintf(device->name, sizeof(device->name), "%s (addr:%s subnqn:%s) NSID %u", address.trtype,
		 address.traddr, subnqn, nsid);
}

static void set_identity(struct device *device, const struct weft_host_trid *trid,
			 const struct weft_host_ns *ns)
{
	if (weft_is_zero(&ns->uuid, sizeof(ns->uuid)))
		snprintf(device->identity, sizeof(device->identity), "%s %u",
			 trid->is_pcie ? trid->pci_address : trid->subnqn, ns->nsid);
	else
		weft_uuid_format(&ns->uuid, device->identity);
}

static int describe(struct namespace_device *device, uint32_t nsid, struct weft_error *error)
{
	const struct weft_host_trid *trid = &device->attachment->info->trid;
	struct device *base = &device->device;

	if (weft_host_identify_ns(device->attachment->ctrlr, nsid, &device->ns, error))
		return error->code;
	set_name(base, trid, nsid);
	if (device->ns.unusable)
		return weft_fail(error, -EINVAL, "%s cannot be used: it %s", base->name, device->ns.unusable);
	if (__builtin_mul_overflow(device->ns.blocks, device->ns.block_size, &base->size_bytes))
		return weft_fail(error, -EINVAL, "%s claims to hold 2^64 bytes or more", base->name);
	set_identity(base, trid, &device->ns);
	base->ops = &ops;
	base->block_size = device->ns.block_size;
	base->may_share_buffers =
		!trid->is_pcie && trid->address.trtype == WEFT_TRTYPE_TCP && !options.reach.opts.data_digest;
	return 0;
}

struct device *namespace_open(struct attachment *attachment, uint32_t nsid, struct weft_error *error)
{
	struct namespace_device *device = calloc(1, sizeof(*device));

	if (!device) {
		weft_fail(error, -ENOMEM, "out of memory");
		return NULL;
	}
	device->attachment = attachment;
	if (describe(device, nsid, error) == 0)
		return &device->device;
	free(device);
	return NULL;
}
