/*
 * A disk that can lose power. Its I/O takes effect late, in parts and in any order, and may fail. Its bytes
 * outlive its bdev, so that what a crash leaves can be opened again. It knows nothing of what it stores.
 */
#pragma once

#include "bdev/backend.h"
#include "stamp.h"

enum crash_kind {
	CRASH_KILL,      /* the cache survives, and any of the writes in flight */
	CRASH_POWER_CUT, /* any sector that no flush or FUA has covered may have any of its versions since */
};

struct crash_disk {
	/* Set before crash_disk_init(): */
	const char *name;
	uint32_t block_size;
	uint64_t size_bytes, most_bytes; /* the second is what it may grow to */
	bool has_cache, has_unmap, unmap_reads_zeroes;
	bool is_memory; /* it gives direct access, and has no cache */
	bool finds_holes;
	unsigned slowness;
	uint32_t flush_us;   /* the most that a flush takes, beyond any other I/O */
	uint32_t stall_odds; /* one I/O in so many is overtaken by hundreds */
	/* Both are optional. */
	void (*on_submit)(struct crash_disk *disk, const struct weft_bdev_io *io);
	void (*on_close)(struct crash_disk *disk);

	/* Set at any time: */
	bool must_not_change;
	uint32_t failure_odds;
	unsigned spared_ops;     /* 1 << op for each that does not fail */
	uint16_t write_failure;  /* a status */
	uint64_t flush_delay_ns; /* of every flush */
	uint32_t hang_odds;      /* an I/O stands still, before it takes effect or after, until that time */
	uint64_t hangs_until_ns;
	uint64_t *unreadable_until_ns; /* for each sector; a write ends SIM_NEVER */

	struct weft_bdev *bdev; /* NULL once it has been closed */
	uint64_t failed_at_ns;  /* when a failure was last reported, other than an unreadable sector */
	uint8_t *bytes;         /* as reads see them */

	/* The disk's own: */
	struct weft_uuid uuid;
	struct weft_region region;
	uint64_t clock;
	uint64_t *kept; /* for each sector, when the last change was made that a power cut cannot undo */
	struct weft_list ios, changes;
	bool is_dead;
	uint8_t *remains; /* of memory, whose direct access no crash can end */
};

/* It starts full of CRASH_OLD_CONTENTS. */
void crash_disk_init(struct crash_disk *disk);
void crash_disk_free(struct crash_disk *disk);

/* These three are for a fiber that has the admin lock. The second waits until the bdev has been closed. */
void crash_disk_plug(struct crash_disk *disk);
void crash_disk_unplug(struct crash_disk *disk, enum weft_removal reason);
void crash_disk_grow(struct crash_disk *disk, uint64_t size_bytes);

/* At any instant. Until it is plugged in again, all I/O then fails and has no effect. */
void crash_disk_crash(struct crash_disk *disk, enum crash_kind kind);

/* What a power cut would do to its cache, but its I/O goes on. False if a write is just taking effect. */
bool crash_disk_drop_cache(struct crash_disk *disk);

/* Ends a crash without a new bdev. It has no I/O. */
void crash_disk_revive(struct crash_disk *disk);

void crash_disk_end_hang(struct crash_disk *disk);
bool crash_disk_has_write_from_before(const struct crash_disk *disk, uint64_t clock);

/* Whether an I/O that is under way has its data there. */
bool crash_disk_uses(const struct crash_disk *disk, const void *memory, size_t size);

/* Whether its bdev has been removed and closed, so that it can be plugged in again. */
bool crash_disk_is_gone(const struct crash_disk *disk);

/* Empties the cache, as time would. */
void crash_disk_write_back(struct crash_disk *disk);
