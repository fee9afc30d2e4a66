/*
 * What is stored about an array: SPDK's superblock and, for a mirror, weft's own record and its bitmap. They
 * are at the start of each base, or else in a ledger. doc/raid-format.md has the formats.
 */
#pragma once

#include "bdev/stacked/stacked.h"

enum {
	WEFT_RAID_NAME_MAX = 63,
	WEFT_RAID_SLOTS_MAX = WEFT_STACKED_BASES_MAX,
	WEFT_RAID_HEAD_BYTES = 192 << 10,      /* hold the superblock, and both copies of a mirror's record */
	WEFT_RAID_DATA_OFFSET_BYTES = 1 << 20, /* the least that a superblock leaves before the data */
};

/* These numbers cross in a handover. */
enum weft_raid_level {
	WEFT_RAID_0,
	WEFT_RAID_CONCAT,
	WEFT_RAID_1,
	WEFT_RAID_5F, /* known only to be refused by name */
};

/* These numbers are stored. */
enum weft_member_state {
	WEFT_MEMBER_NONE = 0, /* the slot is empty */
	WEFT_MEMBER_IN_SYNC = 1,
	WEFT_MEMBER_BEHIND = 2, /* it was put out, or has yet to be rebuilt */
};

struct weft_raid_member {
	enum weft_member_state state;
	struct weft_uuid uuid;           /* of its bdev */
	uint64_t data_offset, data_size; /* in blocks */
	/* The rest is a mirror's, and starts out zeroed. */
	uint64_t known_sequence; /* the last that it is known to bear, so with less it is an older copy */
	uint64_t left_at;        /* if behind: the last that it may have been given */
	uint32_t copied_regions; /* if behind: it lacks all regions from here on, and the dirty ones */
};

struct weft_raid_record {
	struct weft_uuid uuid;
	char name[WEFT_RAID_NAME_MAX + 1];
	enum weft_raid_level level;
	uint32_t block_size;
	uint32_t strip_blocks;
	uint64_t num_blocks;
	uint64_t sequence;
	/* A mirror's. Without a bitmap, as when it is new or SPDK's, all of its blocks are in doubt. */
	bool has_bitmap;
	unsigned region_shift; /* a region has 1 << this many bytes; 0 lets the mirror choose */
	unsigned slot_count;
	struct weft_raid_member members[WEFT_RAID_SLOTS_MAX];
};

/*
 * From the WEFT_RAID_HEAD_BYTES at the start of a base, or of a ledger if not `has_superblock`. -ENOENT if
 * there is no signature, -EILSEQ if it is damaged, and -ENOTSUP for a later format. The text completes "it
 * bears ...". Any thread.
 */
int weft_raid_record_parse(struct weft_raid_record *record, const void *head, bool has_superblock,
			   struct weft_error *error);

/* The slot of the member with this UUID, or -1. Any thread. */
int weft_raid_record_find(const struct weft_raid_record *record, const struct weft_uuid *uuid);

/*
 * The next three are for a control thread that keeps the base open or held, and let go of the admin lock.
 * The first fails as above, with a whole sentence, or with -EIO. A record that it gives fits the base's block
 * size, but need not name the base as a member.
 */
int weft_raid_record_read(struct weft_raid_record *record, struct weft_bdev *base, struct weft_error *error);

/* Durably, and for the levels other than a mirror, which writes its own. */
int weft_raid_superblock_write(const struct weft_raid_record *record, struct weft_bdev *base,
			       struct weft_error *error);

/* Durably, with any mirror's record. */
int weft_raid_superblock_erase(struct weft_bdev *base, struct weft_error *error);

/* Where the data begins on a base that is given a superblock, in blocks. Any thread. */
uint64_t weft_raid_data_offset(const struct weft_bdev_info *base);
