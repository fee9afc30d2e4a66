#include "bdev/volume/raw.h"

#include <errno.h>

#include "bdev/blocking.h"
#include "util/log.h"

enum {
	CLEARED_BYTES_MAX = 1 << 30, /* by one I/O */
};

/* Reads or writes the sector of one super block. One that lies beyond the end is left alone. */
static uint16_t transfer(struct weft_bdev *base, struct weft_region *region, unsigned copy,
			 enum weft_bdev_op op)
{
	uint32_t block_size = weft_bdev_get_info(base)->block_size;
	uint64_t offset = (uint64_t)copy * WEFT_SUPER_STRIDE_BYTES;

	memset(region->base, 0, block_size);
	if (offset >= weft_bdev_size_bytes(base))
		return WEFT_NVME_SUCCESS;
	return op == WEFT_BDEV_READ ? weft_bdev_read_and_wait(base, region, offset, block_size)
				    : weft_bdev_write_and_wait(base, region, offset, block_size);
}

static int probe(struct weft_bdev *base, struct weft_region *region, enum weft_store_signature *signature,
		 struct weft_error *error)
{
	uint16_t failure = WEFT_NVME_SUCCESS;

	for (unsigned copy = 0; copy < WEFT_COPIES && *signature == WEFT_SIGNATURE_NONE; copy++) {
		uint16_t status = transfer(base, region, copy, WEFT_BDEV_READ);

		if (status)
			failure = status;
		else if (memcmp(region->base, WEFT_STORE_SIGNATURE, WEFT_SIGNATURE_BYTES) == 0)
			*signature = WEFT_SIGNATURE_WEFT;
		else if (copy == 0 && memcmp(region->base, WEFT_SPDK_SIGNATURE, WEFT_SIGNATURE_BYTES) == 0)
			*signature = WEFT_SIGNATURE_SPDK;
	}
	return *signature == WEFT_SIGNATURE_NONE
		       ? weft_bdev_check_status(base, "look for a volume store on", failure, error)
		       : 0;
}

/* Of a super block with a signature. SPDK's tells only its size, at byte 80. */
static bool belongs_above(const struct weft_bdev *base, enum weft_store_signature signature,
			  const void *sector)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(base);
	const struct weft_super_block *super = sector;
	uint64_t size_bytes;

	if (signature == WEFT_SIGNATURE_WEFT)
		return super->crc == weft_super_crc(super) && super->base_depth > info->depth;
	memcpy(&size_bytes, (const char *)sector + 80, sizeof(size_bytes));
	return size_bytes > weft_bdev_size_bytes(base);
}

int weft_store_probe_origin(struct weft_bdev *base, enum weft_store_signature *signature, bool *is_from_above,
			    struct weft_error *error)
{
	*signature = WEFT_SIGNATURE_NONE;
	weft_bdev_hold(base);

	struct weft_region *region = weft_bdev_buffer_create(WEFT_BDEV_BLOCK_SIZE_MAX, error);
	int status = region ? probe(base, region, signature, error) : error->code;

	*is_from_above =
		region && *signature != WEFT_SIGNATURE_NONE && belongs_above(base, *signature, region->base);
	weft_bdev_buffer_destroy(region);
	weft_bdev_release(base);
	return status;
}

int weft_store_probe(struct weft_bdev *base, enum weft_store_signature *signature, struct weft_error *error)
{
	return weft_store_probe_origin(base, signature, &(bool){ false }, error);
}

int weft_store_probe_own(struct weft_bdev *base, enum weft_store_signature *signature,
			 struct weft_error *error)
{
	bool is_from_above;

	weft_bdev_hold(base);

	int status = weft_store_probe_origin(base, signature, &is_from_above, error);

	if (is_from_above) {
		weft_log_limited(WEFT_LOG_NOTICE,
				 "bdev %s has part of a volume store that was made on a RAID or another bdev "
				 "on top of it: "
				 "create that one again to open it",
				 weft_bdev_get_info(base)->name);
		*signature = WEFT_SIGNATURE_NONE;
	}
	weft_bdev_release(base);
	return status;
}

/* The first goes last, so that a crash leaves a store that opens, or none. */
int weft_erase_signatures(struct weft_bdev *base, struct weft_error *error)
{
	struct weft_region *region = weft_bdev_buffer_create(WEFT_BDEV_BLOCK_SIZE_MAX, error);

	if (!region)
		return error->code;

	uint16_t status =
		transfer(base, region, 1, WEFT_BDEV_WRITE) ?: transfer(base, region, 0, WEFT_BDEV_WRITE);

	weft_bdev_buffer_destroy(region);
	return weft_bdev_check_status(base, "erase the volume store on", status, error);
}

static void ignore_change(struct weft_bdev_user *user)
{
}

struct weft_bdev_user weft_passing_user(const char *description)
{
	return (struct weft_bdev_user){ .description = description, .limited = ignore_change };
}

int weft_store_wipe(struct weft_bdev *base, struct weft_error *error)
{
	struct weft_bdev_user user = weft_passing_user("a call that wipes it");

	if (weft_bdev_open(base, &user, error))
		return error->code;

	enum weft_store_signature signature;
	int status = weft_store_probe(base, &signature, error);

	if (status == 0 && signature == WEFT_SIGNATURE_NONE)
		status = weft_fail(error, -ENOENT, "bdev %s bears no volume store, and is left as it is",
				   weft_bdev_get_info(base)->name);
	status = status ?: weft_erase_signatures(base, error);
	weft_bdev_close(base);
	return status;
}

int weft_store_clear_base(struct weft_store *store, struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(store->base);
	uint64_t end = weft_store_offset(store, store->space.bitmap.total) / info->block_size;
	uint32_t step = weft_tighter_limit(CLEARED_BYTES_MAX / info->block_size, info->advised_unmap_blocks);
	enum weft_bdev_op op;

	if (!weft_store_clearing_op(store, store->clear_method, &op))
		return 0;
	/* It may take minutes, which a base that is being removed must not wait for. */
	for (uint64_t lba = 0; lba < end && weft_bdev_find(info->name) == store->base; lba += step) {
		struct weft_bdev_io io = { .op = op, .lba = lba, .blocks = WEFT_MIN(end - lba, step) };

		if (weft_bdev_submit_and_wait(store->base, &io, 1))
			return weft_bdev_check_status(store->base, "clear", io.status, error);
	}
	return 0;
}
