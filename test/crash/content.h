/*
 * What a block device may hold: for each sector, the versions that a read may return, and those that a kill
 * or a power cut may bring back. It knows nothing of how the device is made. Times are those of crash_now().
 */
#pragma once

#include "disk.h"

struct crash_content {
	const char *name;
	uint64_t sectors;
	struct crash_cell *cells;
	uint64_t flushed_at; /* when the latest flush that has succeeded began */
	struct weft_list windows;
	struct crash_instant *instant;
	bool failures_linger; /* until it is written again, no read settles a sector whose write has failed */
};

/* The time over which a read or a snapshot may take its data. */
struct crash_window {
	struct weft_list link;
	uint64_t began_at, flushed_at;
};

/* The times at which some snapshots can have been taken, for all that has been read from them. */
struct crash_instant {
	uint64_t earliest, latest;
};

struct crash_write {
	uint64_t first, count, began_at;
	uint32_t version;
};

enum crash_outcome {
	CRASH_FAILED, /* or is under way; it may take effect all the same */
	CRASH_ANSWERED,
	CRASH_DURABLE,
};

/* Later at each call. */
uint64_t crash_now(void);

/* Sectors begin as zeroes. */
void crash_content_init(struct crash_content *content, const char *name, uint64_t sectors);
void crash_content_resize(struct crash_content *content, uint64_t sectors);
void crash_content_free(struct crash_content *content);

void crash_write_begin(struct crash_content *content, struct crash_write *write);
void crash_write_end(struct crash_content *content, const struct crash_write *write,
		     enum crash_outcome outcome);
void crash_content_flushed(struct crash_content *content, uint64_t began_at);

void crash_window_open(struct crash_content *content, struct crash_window *window);
void crash_window_close(struct crash_window *window);

/* Fails the story unless a read may have returned that. Later reads must agree with it. */
void crash_content_saw(struct crash_content *content, const struct crash_window *window, uint64_t sector,
		       uint32_t version, bool is_durable);
bool crash_content_may_differ(const struct crash_content *content, const struct crash_window *window,
			      uint64_t sector, uint32_t version);

/* The newest version that a read may return. */
uint32_t crash_content_get(const struct crash_content *content, uint64_t sector);

/* The sector durably holds one of the two, which may be the same. */
void crash_content_set(struct crash_content *content, uint64_t sector, uint32_t one, uint32_t other);

/* After that: or this one. */
void crash_content_allow(struct crash_content *content, uint64_t sector, uint32_t version);

/* For one that has been read since its last write, and is durable: nothing else can come back. */
void crash_content_fix(struct crash_content *content);

/* Writes in flight never end. */
void crash_content_crash(struct crash_content *content, enum crash_kind kind);

/*
 * Fills a new content with what `origin` held at some time in the window. With an `instant`, that is durable.
 * Without, it is as safe as it was in the origin, and crash_content_crash() must follow.
 */
void crash_content_snapshot(struct crash_content *content, const struct crash_content *origin,
			    const struct crash_window *window, struct crash_instant *instant);
