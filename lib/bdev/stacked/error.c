#include "bdev/stacked/error.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "bdev/handover.h"
#include "bdev/stacked/channel.h"
#include "util/common.h"
#include "util/iov.h"
#include "weft/spec/nvme.h"

enum { /* an I/O's scratch */
	CORRUPT_OFFSET,
	CORRUPT_VALUE, /* 0 if it is not to be corrupted */
};

struct error_disk {
	struct weft_stacked stacked;
	struct weft_fault faults[WEFT_BDEV_OP_COUNT]; /* admin context; the channels have copies */
	_Atomic uint32_t left[WEFT_BDEV_OP_COUNT];    /* reactors write it only while a fault is armed */
};

struct error_channel {
	struct weft_stacked_channel stacked;
	struct error_disk *disk;
	struct weft_fault faults[WEFT_BDEV_OP_COUNT];
	struct weft_list pending, deferred;
	struct weft_timer retry;
};

static struct error_channel *channel_of(struct weft_stacked_channel *stacked)
{
	return weft_container_of(stacked, struct error_channel, stacked);
}

static void flip_byte(const struct weft_bdev_io *io)
{
	uint8_t byte;

	weft_iov_read(io->iov, io->scratch[CORRUPT_OFFSET], &byte, 1);
	byte ^= (uint8_t)io->scratch[CORRUPT_VALUE];
	weft_iov_write(io->iov, io->scratch[CORRUPT_OFFSET], &byte, 1);
}

/* The flip spoils what a read has fetched, and gives a writer its buffer back as it was. */
static void returned(struct weft_stacked_channel *stacked, struct weft_bdev_io *io, unsigned index,
		     uint16_t status)
{
	if (io->scratch[CORRUPT_VALUE])
		flip_byte(io);
	weft_bdev_complete(io, status);
}

static void forward_corrupted(struct error_channel *channel, struct weft_bdev_io *io,
			      const struct weft_fault *fault)
{
	bool has_data = io->op == WEFT_BDEV_READ || io->op == WEFT_BDEV_WRITE;

	if (has_data && fault->corrupt_offset < io->blocks * channel->stacked.block_size) {
		io->scratch[CORRUPT_OFFSET] = fault->corrupt_offset;
		io->scratch[CORRUPT_VALUE] = fault->corrupt_value;
		if (io->op == WEFT_BDEV_WRITE)
			flip_byte(io);
	}
	weft_stacked_forward(&channel->stacked, io, 0);
}

static void submit_again(struct error_channel *channel, struct weft_list *ios)
{
	struct weft_list batch = WEFT_LIST_INIT(batch);

	weft_list_splice(&batch, ios);
	weft_list_for_each_safe(io, &batch, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		weft_stacked_submit(channel, io);
	}
}

static void retry(struct weft_timer *timer)
{
	struct error_channel *channel = weft_container_of(timer, struct error_channel, retry);

	submit_again(channel, &channel->deferred);
}

static void fail_all(struct weft_list *ios)
{
	weft_list_for_each_safe(io, ios, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		weft_bdev_complete(io, WEFT_NVME_NAMESPACE_NOT_READY);
	}
}

/* What was held never reaches the base, where it could land on top of something newer. */
static void stop(struct weft_stacked_channel *stacked)
{
	struct error_channel *channel = channel_of(stacked);

	weft_timer_stop(stacked->reactor, &channel->retry);
	fail_all(&channel->pending);
	fail_all(&channel->deferred);
}

static WEFT_COLD void inject(struct error_channel *channel, struct weft_bdev_io *io)
{
	const struct weft_fault *fault = &channel->faults[io->op];

	switch (fault->kind) {
	case WEFT_FAULT_FAILURE:
		weft_bdev_complete(io, WEFT_NVME_INTERNAL_ERROR);
		break;
	case WEFT_FAULT_NVME_FAILURE:
		weft_bdev_complete(io, fault->status);
		break;
	case WEFT_FAULT_PENDING:
		weft_list_append(&channel->pending, &io->link);
		break;
	case WEFT_FAULT_CORRUPT_DATA:
		forward_corrupted(channel, io, fault);
		break;
	case WEFT_FAULT_NOMEM:
		weft_list_append(&channel->deferred, &io->link);
		if (!weft_timer_running(&channel->retry))
			weft_timer_start(channel->stacked.reactor, &channel->retry, WEFT_NS_PER_MS, retry);
		break;
	}
	if (channel->stacked.stopping)
		stop(&channel->stacked);
}

static bool take_fault(struct error_channel *channel, unsigned op)
{
	_Atomic uint32_t *left = &channel->disk->left[op];
	uint32_t count = atomic_load_explicit(left, memory_order_relaxed);

	while (count && channel->stacked.bases[0]->in_flight >= channel->faults[op].queue_depth) {
		if (atomic_compare_exchange_weak(left, &count, count - 1))
			return true;
	}
	return false;
}

static void submit(struct weft_stacked_channel *stacked, struct weft_bdev_io *io)
{
	struct error_channel *channel = channel_of(stacked);

	io->scratch[CORRUPT_VALUE] = 0;
	if (take_fault(channel, io->op))
		inject(channel, io);
	else
		weft_stacked_forward(&channel->stacked, io, 0);
}

static void init_channel(struct weft_stacked_channel *stacked)
{
	struct error_channel *channel = channel_of(stacked);

	channel->disk = (struct error_disk *)stacked->stacked;
	weft_list_init(&channel->pending);
	weft_list_init(&channel->deferred);
}

static const struct weft_stacked_kind kind = {
	.size = sizeof(struct error_disk),
	.channel_size = sizeof(struct error_channel),
	.init_channel = init_channel,
	.submit = submit,
	.returned = returned,
	.stop = stop,
};

struct weft_bdev *weft_error_disk_create(struct weft_bdev *base, const struct weft_uuid *uuid,
					 struct weft_error *error)
{
	const struct error_disk plan = { .stacked = { &kind, 1 } };
	char name[sizeof("EE_") + WEFT_BDEV_NAME_MAX];

	snprintf(name, sizeof(name), "EE_%s", weft_bdev_get_info(base)->name);
	return weft_stacked_create_filter(&plan.stacked, base, name, "Error Injection Disk", uuid, error);
}

static struct error_disk *disk_of(const struct weft_bdev *bdev, struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	struct error_disk *disk = weft_stacked_of(bdev, &kind);

	if (!disk)
		weft_fail(error, -ENODEV,
			  "bdev %s is not an error bdev (its product name is \"%s\"): bdev_error_create "
			  "makes one",
			  info->name, info->product_name);
	return disk;
}

static void copy_faults(struct weft_stacked_channel *stacked, void *arg)
{
	struct error_channel *channel = channel_of(stacked);

	memcpy(channel->faults, channel->disk->faults, sizeof(channel->faults));
}

static void set_counts(struct error_disk *disk, unsigned ops, uint32_t count)
{
	for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
		if (ops & 1U << op)
			atomic_store(&disk->left[op], count);
	}
}

int weft_error_disk_inject(struct weft_bdev *bdev, unsigned ops, const struct weft_fault *fault,
			   struct weft_error *error)
{
	struct error_disk *disk = disk_of(bdev, error);

	if (!disk)
		return error->code;
	for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
		if (ops & 1U << op)
			disk->faults[op] = *fault;
	}
	/* Disarmed meanwhile, so that no reactor spends the new count on the old fault. */
	set_counts(disk, ops, 0);
	weft_stacked_call(&disk->stacked, copy_faults, NULL);
	set_counts(disk, ops, fault->count);
	return 0;
}

static void resume(struct weft_stacked_channel *stacked, void *arg)
{
	submit_again(channel_of(stacked), &channel_of(stacked)->pending);
}

int weft_error_disk_resume(struct weft_bdev *bdev, struct weft_error *error)
{
	struct error_disk *disk = disk_of(bdev, error);

	if (!disk)
		return error->code;
	for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
		if (disk->faults[op].kind == WEFT_FAULT_PENDING)
			atomic_store(&disk->left[op], 0);
	}
	weft_stacked_call(&disk->stacked, resume, NULL);
	return 0;
}

const struct weft_bdev *weft_error_disk_base(const struct weft_bdev *bdev)
{
	const struct error_disk *disk = weft_stacked_of(bdev, &kind);

	return disk ? weft_stacked_base(&disk->stacked, 0) : NULL;
}

#define FAULT(name) WEFT_NOTE_MEMBER(NUMBER, #name, struct weft_fault, name)

static const struct weft_note_member fault_members[] = {
	FAULT(count), FAULT(queue_depth), FAULT(corrupt_offset), FAULT(corrupt_value), FAULT(status), { 0 },
};

static const char *const kind_names[] = {
	[WEFT_FAULT_FAILURE] = "failure", [WEFT_FAULT_NVME_FAILURE] = "nvme_failure",
	[WEFT_FAULT_PENDING] = "pending", [WEFT_FAULT_CORRUPT_DATA] = "corrupt_data",
	[WEFT_FAULT_NOMEM] = "nomem",
};

static void pack_fault(const struct error_disk *disk, unsigned op, struct weft_parcel *out)
{
	struct weft_fault fault = disk->faults[op];

	fault.count = disk->left[op];
	if (!fault.count)
		return;
	weft_note_begin(out, weft_bdev_op_notes[op]);
	weft_note_put_text(out, "kind", kind_names[fault.kind]);
	weft_note_put_members(out, fault_members, &fault);
	weft_note_end(out);
}

static void pack(struct weft_parcel *out)
{
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		const struct error_disk *disk = weft_stacked_of(bdev, &kind);

		if (!disk)
			continue;
		weft_note_begin(out, "disk");
		weft_note_put_text(out, "name", weft_bdev_get_info(bdev)->name);
		for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++)
			pack_fault(disk, op, out);
		weft_note_end(out);
	}
}

static int unpack_fault(const char *name, unsigned op, struct weft_note note, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_find(name);
	struct weft_fault fault = { 0 };

	weft_note_get_members(note, fault_members, &fault);
	for (; bdev && fault.kind < WEFT_COUNT_OF(kind_names); fault.kind++) {
		if (strcmp(kind_names[fault.kind], weft_note_text(note, "kind")) == 0)
			return weft_error_disk_inject(bdev, 1U << op, &fault, error);
	}
	return weft_fail(error, -EPROTO, "cannot take over the fault that is injected into bdev %s", name);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(disk, state, "disk") {
		for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
			struct weft_note note = weft_note_child(disk, weft_bdev_op_notes[op]);

			if (weft_note_exists(note) &&
			    unpack_fault(weft_note_text(disk, "name"), op, note, error))
				return error->code;
		}
	}
	return 0;
}

const struct weft_handover_part weft_fault_handover = { .name = "faults", .pack = pack, .unpack = unpack };
