#include "mgmt/bdev/module_handover.h"

#include <errno.h>

#include "bdev/backend.h"
#include "bdev/cache_loss.h"
#include "bdev/reopening.h"
#include "handover/inheritance.h"
#include "mgmt/bdev/module.h"
#include "mgmt/bdev/module_call.h"
#include "util/log.h"
#include "util/thread.h"

#define PROMISE(kind, name) WEFT_NOTE_MEMBER(kind, #name, struct weft_module_disk, name)

enum {
	SETTLE_MS = 20000
};

static const struct weft_note_member promises[] = {
	PROMISE(NUMBER, num_blocks),
	PROMISE(NUMBER, block_size),
	PROMISE(FLAG, read_only),
	PROMISE(FLAG, volatile_cache),
	PROMISE(FLAG, can_unmap),
	PROMISE(FLAG, unmap_reads_zeroes),
	{ NULL },
};

/* Starting from NULL. */
static struct weft_bdev *next_bdev(struct weft_bdev *bdev)
{
	do
		bdev = weft_bdev_next(bdev);
	while (bdev && !weft_module_bdev_of(bdev));
	return bdev;
}

static const char *name_of(const struct weft_bdev *bdev)
{
	return weft_bdev_get_info(bdev)->name;
}

static struct weft_module_disk promises_of(const struct weft_bdev *bdev)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);

	return (struct weft_module_disk){
		.num_blocks = weft_bdev_num_blocks(bdev),
		.block_size = info->block_size,
		.read_only = info->read_only,
		.volatile_cache = info->volatile_cache,
		.can_unmap = info->ops >> WEFT_BDEV_UNMAP & 1,
		.unmap_reads_zeroes = info->unmap_reads_zeroes,
	};
}

/* ---- In the predecessor ---- */

static int check_idle(struct weft_error *error)
{
	for (struct weft_bdev *bdev = NULL; (bdev = next_bdev(bdev));) {
		const struct weft_module_bdev *disk = weft_module_bdev_of(bdev);

		if (disk->in_method)
			return weft_fail(error, -EAGAIN, "module %s is still %s bdev %s", disk->module->kind,
					 disk->is_open ? "running a method on" : "opening", name_of(bdev));
	}
	return 0;
}

static bool is_idle(void *error)
{
	return !check_idle(error);
}

static int hold(struct weft_error *error)
{
	return is_idle(error) || weft_admin_wait(is_idle, error, SETTLE_MS) ? 0 : error->code;
}

static int describe_disk(struct weft_parcel *out, const struct weft_bdev *bdev, struct weft_error *error)
{
	struct weft_module_bdev *disk = weft_module_bdev_of(bdev);
	const struct weft_loaded_module *loaded = weft_module_find(disk->module->kind);
	const struct weft_module_disk promised = promises_of(bdev);

	if (!loaded->can_reopen || !loaded->can_reopen(disk->state))
		return weft_fail(
			error, -ENOTSUP,
			"module %s does not say that bdev %s keeps its data when it is closed (see "
			"weft_module_can_reopen in weft/bdev_module.h): delete it, or restart instead",
			disk->module->kind, name_of(bdev));
	disk->receipt = weft_receipt_create(error);
	if (disk->receipt < 0)
		return error->code;
	weft_note_begin(out, "disk");
	weft_note_put_text(out, "name", name_of(bdev));
	weft_note_put_text(out, "kind", disk->module->kind);
	weft_note_put_members(out, promises, &promised);
	weft_note_put_number(out, "has_lost_writes", disk->has_lost_writes);
	weft_note_put_descriptor(out, "receipt", disk->receipt);
	weft_note_end(out);
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	int rc = check_idle(error);

	for (struct weft_bdev *bdev = NULL; rc == 0 && (bdev = next_bdev(bdev));)
		rc = describe_disk(out, bdev, error);
	return rc;
}

static void resume(void)
{
	for (struct weft_bdev *bdev = NULL; (bdev = next_bdev(bdev));) {
		if (weft_module_bdev_of(bdev)->is_open)
			weft_receipt_close(&weft_module_bdev_of(bdev)->receipt);
	}
}

static void close_disk(void *bdev)
{
	const struct weft_module_bdev *disk = weft_module_bdev_of(bdev);
	struct weft_error error;

	if (weft_module_bdev_close(disk, &error))
		weft_log(WEFT_LOG_ERROR, "bdev %s: %s", name_of(bdev), error.text);
	else
		weft_receipt_sign(disk->receipt);
}

static void release(void)
{
	for (struct weft_bdev *bdev = NULL; (bdev = next_bdev(bdev));) {
		weft_bdev_hold(bdev);
		weft_module_bdev_of(bdev)->in_method = true;
		weft_close_for_successor(close_disk, bdev);
	}
}

/* ---- In the successor ---- */

static int expect(struct weft_note description, struct weft_error *error)
{
	weft_note_for_each(note, description, "disk") {
		if (!weft_module_find(weft_note_text(note, "kind")))
			return weft_fail(
				error, -ENOENT,
				"bdev %.255s needs module %.32s: give the new process its --bdev-module",
				weft_note_text(note, "name"), weft_note_text(note, "kind"));
	}
	return 0;
}

struct weft_bdev *weft_module_inherit(struct weft_module_bdev *disk, struct weft_bdev_info *info,
				      struct weft_error *error)
{
	const struct weft_note note = weft_inherited(weft_module_handover.name, info->name);
	struct weft_module_disk promised = { 0 };

	if (!weft_note_exists(note)) {
		weft_fail(error, -ENODEV, "the running target has not described it");
		weft_module_bdev_free(disk);
		return NULL;
	}
	weft_note_get_members(note, promises, &promised);
	disk->has_lost_writes = weft_note_number(note, "has_lost_writes", 1);
	disk->receipt = weft_note_take_descriptor(note, "receipt");
	disk->in_method = true;
	return weft_module_bdev_register(disk, &promised, info, error);
}

/* Hosts and other bdevs already count on these. A disk may have grown, or become more able. */
static const char *broken_promise(const struct weft_module_disk *was, const struct weft_module_disk *is)
{
	if (is->block_size != was->block_size)
		return "has another block size";
	if (is->num_blocks < was->num_blocks)
		return "is shorter";
	if (is->read_only && !was->read_only)
		return "is read-only";
	if (is->volatile_cache && !was->volatile_cache)
		return "has a volatile cache";
	if (was->can_unmap && (!is->can_unmap || (was->unmap_reads_zeroes && !is->unmap_reads_zeroes)))
		return "does not unmap as it did";
	return NULL;
}

static int open_again(struct weft_bdev *bdev, struct weft_error *error)
{
	struct weft_module_bdev *disk = weft_module_bdev_of(bdev);
	const struct weft_module_disk promised = promises_of(bdev);
	struct weft_module_disk opened = { 0 };
	struct weft_rpc_call rpc = { 0 };
	struct weft_module_call call = { &rpc };

	weft_module_call_begin(&call);
	if (weft_module_call_end(&call, disk->module->open(&opened, disk->settings, &call))) {
		*error = rpc.error;
		return error->code;
	}
	disk->state = opened.state;
	disk->is_open = true;
	if (broken_promise(&promised, &opened))
		return weft_fail(error, -EINVAL, "it now %s", broken_promise(&promised, &opened));
	return weft_bdev_resize(bdev, opened.num_blocks, error);
}

/* Under the admin lock, with a hold on the bdev. */
static void reopen(struct weft_bdev *bdev)
{
	uint64_t began_ns = weft_system_clock_ns();
	struct weft_error error;
	int rc = open_again(bdev, &error);

	if (rc) {
		weft_log(WEFT_LOG_ERROR, "bdev %s: removed, as its module cannot open it again: %s",
			 name_of(bdev), error.text);
		weft_bdev_remove(bdev, WEFT_REMOVAL_LOST);
	} else {
		weft_log_limited(WEFT_LOG_NOTICE, "bdev %s: opened again in %.0f ms", name_of(bdev),
				 (double)(weft_system_clock_ns() - began_ns) / WEFT_NS_PER_MS);
	}
	weft_module_bdev_end_wait(weft_module_bdev_of(bdev), rc == 0);
	weft_module_bdev_of(bdev)->in_method = false;
	weft_reopening_end();
	weft_bdev_release(bdev);
}

static void reopen_on_thread(void *bdev)
{
	weft_admin_lock();
	reopen(bdev);
	weft_admin_unlock();
}

static bool is_bdev(const struct weft_bdev *bdev, void *wanted)
{
	return bdev == wanted;
}

static void check_receipt(struct weft_bdev *bdev)
{
	struct weft_module_bdev *disk = weft_module_bdev_of(bdev);
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);

	if (!weft_receipt_is_signed(disk->receipt) && info->volatile_cache && !info->read_only) {
		weft_log(WEFT_LOG_ERROR,
			 "bdev %s: the earlier process did not close it, so writes may be lost, and flushes "
			 "will "
			 "fail until it is created again",
			 info->name);
		disk->has_lost_writes = true;
		weft_bdevs_note_cache_loss(is_bdev, bdev);
	}
	weft_receipt_close(&disk->receipt);
}

/* Each is held from the commit on, as one that is deleted meanwhile still has I/O to end. */
static struct weft_list standing_in = WEFT_LIST_INIT(standing_in);

static void wake(void)
{
	for (struct weft_bdev *bdev = NULL; (bdev = next_bdev(bdev));) {
		weft_bdev_hold(bdev);
		weft_list_append(&standing_in, &weft_module_bdev_of(bdev)->link);
		weft_reopening_begin();
	}
}

static void follow(void)
{
	weft_list_for_each_safe(disk, &standing_in, struct weft_module_bdev, link) {
		weft_list_remove(&disk->link);
		check_receipt(disk->bdev);
		if (weft_thread_start(NULL, "weft_reopening", reopen_on_thread, disk->bdev))
			reopen(disk->bdev);
	}
}

const struct weft_handover_part weft_module_handover = {
	.name = "modules",
	.hold = hold,
	.describe = describe,
	.check_ready = check_idle,
	.check_still = check_idle,
	.resume = resume,
	.release = release,
	.expect = expect,
	.wake = wake,
	.follow = follow,
};
