/* Nothing is probed again: the path may lead elsewhere by now, and some probes write. */
#include "bdev/file/handover.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/file/disk.h"
#include "handover/inheritance.h"
#include "util/common.h"

enum {
	ERRNO_MAX = 4095
};

#define BACKING(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_backing, member)
#define LAYER(name) WEFT_NOTE_MEMBER(NUMBER, #name, struct weft_file_layer, name)

static const struct weft_note_member backing_members[] = {
	BACKING(FLAG, "is_device", is_device),
	BACKING(NUMBER, "device", device),
	BACKING(NUMBER, "inode", inode),
	BACKING(FLAG, "direct", direct),
	BACKING(FLAG, "had_name", had_name),
	BACKING(FLAG, "can_unmap", can_unmap),
	BACKING(FLAG, "shows_holes", shows_holes),
	BACKING(FLAG, "keeps_space", keeps_space),
	BACKING(NUMBER, "least_block_size", least_block_size),
	BACKING(NUMBER, "physical_block_size", physical_block_size),
	BACKING(BYTES, "uuid", uuid),
	BACKING(FLAG, "uuid_is_steady", uuid_is_steady),
	BACKING(TEXT, "storage", storage),
	{ 0 },
};

static const struct weft_note_member layer_members[] = {
	LAYER(device), LAYER(inode), LAYER(start), LAYER(end), { 0 },
};

/* ---- The description ---- */

static void describe_disk(const struct weft_file_disk *disk, struct weft_parcel *out)
{
	const struct weft_file_claim *claim = &disk->file.claim;

	weft_note_put_text(out, "name", disk->opts.name);
	weft_note_put_number(out, "block_size", disk->block_size);
	weft_note_put_number(out, "block_size_was_detected", disk->opts.block_size == 0);
	weft_note_put_number(out, "size_bytes", disk->health.size_bytes);
	weft_note_put_text(out, "mountpoint", disk->system ? disk->system->mountpoint : NULL);
	weft_note_put_members(out, backing_members, &disk->file);
	for (unsigned i = 0; i < claim->layer_count; i++) {
		weft_note_begin(out, "layer");
		weft_note_put_descriptor(out, "descriptor", claim->layers[i].fd);
		weft_note_put_members(out, layer_members, &claim->layers[i]);
		weft_note_end(out);
	}
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		const struct weft_file_disk *disk = weft_file_disk_of(bdev);

		if (!disk)
			continue;
		weft_note_begin(out, "disk");
		describe_disk(disk, out);
		weft_note_end(out);
	}
	return 0;
}

static bool inherit_layers(struct weft_file_claim *claim, struct weft_note note)
{
	weft_note_for_each(child, note, "layer") {
		int fd = claim->layer_count < WEFT_FILE_LAYERS_MAX
				 ? weft_note_take_descriptor(child, "descriptor")
				 : -1;

		if (fd < 0)
			return false;
		claim->layers[claim->layer_count].fd = fd;
		weft_note_get_members(child, layer_members, &claim->layers[claim->layer_count++]);
	}
	return claim->layer_count;
}

int weft_file_inherit(struct weft_file_disk *disk, uint64_t *num_blocks, struct weft_error *error)
{
	struct weft_note note = weft_inherited(weft_file_handover.name, disk->opts.name);
	struct weft_backing *file = &disk->file;
	uint64_t size_bytes = weft_note_number(note, "size_bytes", INT64_MAX);

	disk->block_size = (uint32_t)weft_note_number(note, "block_size", WEFT_BDEV_BLOCK_SIZE_MAX);
	weft_note_get_members(note, backing_members, file);
	/* After a failure the process exits, which closes whatever it has taken. */
	if (!disk->block_size || size_bytes < disk->block_size || !inherit_layers(&file->claim, note))
		return weft_fail(error, -EPROTO, "the handover lacks the open file of bdev %s",
				 disk->opts.name);
	if (!file->is_device) {
		disk->system = weft_file_system_get(file->device, weft_note_text(note, "mountpoint"), error);
		if (!disk->system)
			return error->code;
	}
	if (weft_note_number(note, "block_size_was_detected", 1))
		disk->opts.block_size = 0;
	file->fd = file->claim.layers[0].fd;
	weft_file_claim_inherit(&file->claim, &disk->opts);
	*num_blocks = size_bytes / disk->block_size;
	return 0;
}

/* ---- The state, which only a disk in trouble has ---- */

static void pack(struct weft_parcel *out)
{
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		const struct weft_file_disk *disk = weft_file_disk_of(bdev);
		unsigned losses = disk ? disk->health.losses : 0;

		if (!disk || !(losses || disk->sync_failure))
			continue;
		weft_note_begin(out, "disk");
		weft_note_put_text(out, "name", disk->opts.name);
		weft_note_put_number(out, "flush_errno", (uint64_t)-disk->sync_failure);
		weft_note_put_number(out, "has_shrunk", (losses & WEFT_FILE_SHRUNK) != 0);
		weft_note_put_number(out, "is_nameless", (losses & WEFT_FILE_NAMELESS) != 0);
		weft_note_end(out);
	}
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "disk") {
		const char *name = weft_note_text(note, "name");
		struct weft_bdev *bdev = weft_bdev_find(name);
		struct weft_file_disk *disk = bdev ? weft_file_disk_of(bdev) : NULL;

		if (!disk)
			return weft_fail(error, -EPROTO, "the file of bdev %s has not been taken over", name);
		disk->sync_failure = -(int)weft_note_number(note, "flush_errno", ERRNO_MAX);
		weft_file_health_inherit(
			disk, (weft_note_number(note, "has_shrunk", 1) ? WEFT_FILE_SHRUNK : 0) |
				      (weft_note_number(note, "is_nameless", 1) ? WEFT_FILE_NAMELESS : 0));
	}
	return 0;
}

/* ---- The locks name their holder. A worker sees to that, as the file system may hang. ---- */

static void sign_on_worker(struct weft_job *job)
{
	weft_file_claim_sign(&weft_container_of(job, struct weft_file_disk, signing)->file.claim);
}

static void end_signing(struct weft_job *job)
{
	weft_bdev_release(weft_container_of(job, struct weft_file_disk, signing)->bdev);
}

static void follow(void)
{
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		struct weft_file_disk *disk = weft_file_disk_of(bdev);

		if (!disk)
			continue;
		disk->signing = (struct weft_job){ .work_queue = &disk->io_work,
						   .reactor = weft_admin_reactor(),
						   .work = sign_on_worker,
						   .done = end_signing };
		weft_bdev_hold(bdev);
		weft_job_submit(&disk->signing);
	}
}

const struct weft_handover_part weft_file_handover = {
	.name = "files",
	.describe = describe,
	.pack = pack,
	.unpack = unpack,
	.follow = follow,
};
