/* An array's bytes on a base or in a ledger. doc/raid-format.md describes them, and the two change together.
 */
#pragma once

#include <assert.h>

#include "bdev/raid/record.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "these structures are the bytes on the disk");

enum {
	WEFT_RAID_RECORD_COPIES = 2,
	WEFT_RAID_COPY_STRIDE_BYTES = 64 << 10, /* the superblock comes first, and then each copy */
	WEFT_RAID_BITMAP_OFFSET_BYTES = 256 << 10,
	WEFT_RAID_REGIONS_MAX = 1 << 20,
	WEFT_RAID_BITMAP_BYTES_MAX = WEFT_RAID_REGIONS_MAX / 8,
	WEFT_RAID_REGION_SHIFT_MIN = 16,
	WEFT_RAID_REGION_SHIFT_MAX = 43,
	WEFT_RAID_HEADER_BYTES = 256,
	WEFT_RAID_ENTRY_BYTES = 64,
};

/* Of the superblock, and of a mirror's record, as they are written. */
static inline size_t weft_raid_encoded_bytes(unsigned slot_count)
{
	return WEFT_RAID_HEADER_BYTES + (size_t)slot_count * WEFT_RAID_ENTRY_BYTES;
}

static inline uint64_t weft_raid_copy_offset(unsigned copy)
{
	return (copy + UINT64_C(1)) * WEFT_RAID_COPY_STRIDE_BYTES;
}

/* Both fill that many bytes. Any thread, as for the rest. */
void weft_raid_encode_superblock(void *out, const struct weft_raid_record *record);
void weft_raid_encode_record(void *out, const struct weft_raid_record *record);

bool weft_raid_has_signature(const void *first_block);

/* The copy in a head that the next record may overwrite, since the other is newer. */
unsigned weft_raid_older_copy(const void *head);
