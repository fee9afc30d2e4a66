/* A control thread's I/O on the head of a base. */
#include "bdev/raid/record.h"

#include <errno.h>

#include "bdev/blocking.h"
#include "bdev/raid/format.h"
#include "util/common.h"
#include "weft/spec/nvme.h"

static size_t head_bytes(const struct weft_bdev *base)
{
	return WEFT_MIN(weft_bdev_size_bytes(base), WEFT_RAID_HEAD_BYTES);
}

static int read_head(struct weft_raid_record *record, struct weft_bdev *base, struct weft_region *head,
		     struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(base);
	uint16_t status = head_bytes(base) ? weft_bdev_read_and_wait(base, head, 0, info->block_size) : 0;
	struct weft_error finding;

	if (!status && weft_raid_has_signature(head->base))
		status = weft_bdev_read_and_wait(base, head, 0, head_bytes(base));
	if (weft_bdev_check_status(base, "read the start of", status, error))
		return error->code;
	if (weft_raid_record_parse(record, head->base, true, &finding))
		return weft_fail(error, finding.code, "bdev %s bears %s", info->name, finding.text);
	if (record->block_size != info->block_size)
		return weft_fail(
			error, -EILSEQ,
			"bdev %s bears the superblock of RAID %s, whose blocks have %u bytes, but its own "
			"have %u",
			info->name, record->name, record->block_size, info->block_size);
	return 0;
}

int weft_raid_record_read(struct weft_raid_record *record, struct weft_bdev *base, struct weft_error *error)
{
	struct weft_region *head = weft_bdev_buffer_create(WEFT_RAID_HEAD_BYTES, error);

	if (!head)
		return error->code;

	int status = read_head(record, base, head, error);

	weft_bdev_buffer_destroy(head);
	return status;
}

int weft_raid_superblock_write(const struct weft_raid_record *record, struct weft_bdev *base,
			       struct weft_error *error)
{
	size_t length = weft_round_up(weft_raid_encoded_bytes(record->slot_count), record->block_size);
	struct weft_region *buffer = weft_bdev_buffer_create(length, error);

	if (!buffer)
		return error->code;
	weft_raid_encode_superblock(buffer->base, record);

	uint16_t status = weft_bdev_write_and_wait(base, buffer, 0, length);

	weft_bdev_buffer_destroy(buffer);
	return weft_bdev_check_status(base, "write a superblock to", status, error);
}

int weft_raid_superblock_erase(struct weft_bdev *base, struct weft_error *error)
{
	struct weft_region *zeroes = weft_bdev_buffer_create(WEFT_RAID_HEAD_BYTES, error);

	if (!zeroes)
		return error->code;

	/* The signature goes first, so that a crash leaves the array whole or not at all. */
	uint16_t status = weft_bdev_write_and_wait(base, zeroes, 0, weft_bdev_get_info(base)->block_size);

	if (!status)
		status = weft_bdev_write_and_wait(base, zeroes, 0, head_bytes(base));
	weft_bdev_buffer_destroy(zeroes);
	return weft_bdev_check_status(base, "erase the superblock of", status, error);
}
