/* Hosts on all reactors, which use any bdevs, and check every answer against the bdev's content. */
#pragma once

#include "content.h"

enum {
	CRASH_EXPORTS_MAX = 128,
	CRASH_REACTORS_MAX = 3,
	CRASH_IO_BYTES_MAX = 512 << 10,
};

/* A bdev as hosts use it. */
struct crash_export {
	struct crash_content content;
	uint32_t sector_bytes;
	bool is_read_only;
	bool is_cold;   /* hosts only read it, though they could write */
	bool is_paused; /* hosts begin nothing new */

	struct weft_bdev *bdev; /* while it is open */
	bool is_removed, is_pinned;
	struct weft_bdev *routes[CRASH_REACTORS_MAX]; /* optional: where each reactor sends I/O instead */
	unsigned requests;
	uint64_t last_sector, next_sector; /* where I/O collides, and where a sequential writer goes on */
	struct weft_bdev_user user;
	struct weft_msg closing;
};

/* An I/O of a host's. */
struct crash_io {
	struct crash_export *export;
	struct weft_bdev_io bdev_io;
	uint64_t began_at, began_ns;
	const void *buffer; /* that its vectors point into */
	size_t buffer_bytes;
	uint64_t note; /* for the two functions below */
};

struct crash_workload {
	unsigned depth; /* of all hosts together */
	unsigned weights[WEFT_BDEV_OP_COUNT];
	uint32_t unit_bytes, largest_bytes; /* many I/Os are about as long as the first */
	uint32_t fua_odds, sequential_odds, collision_odds, pause_odds;
	uint64_t patience_ns;               /* of a fiber with an I/O; 0 for CRASH_PATIENCE_NS */
	unsigned pause_shift;               /* pauses are doubled this many times */
	uint32_t vast_odds;                 /* of zeroes or a deallocation that may be of any length */
	void (*began)(struct crash_io *io); /* optional */
	/* Fails the story if the status has no excuse. */
	void (*ended)(struct crash_io *io);
};

extern struct crash_hosts {
	struct crash_workload workload;
	struct crash_export *favourite; /* optional: it gets half of the I/O */
	bool are_deaf;                  /* the target has crashed, so no answer reaches them */
	unsigned requests;
	uint64_t answers;
} crash_hosts;

void crash_hosts_init(const struct crash_workload *workload);

/* I/O that is under way goes on after a stop. */
void crash_hosts_start(void);
void crash_hosts_stop(void);

/* Whether a host has direct access to any of that. */
bool crash_hosts_borrow(const void *memory, size_t size);

/* Whether no I/O is in any other. */
bool crash_hosts_use_only(const struct weft_bdev *bdev);

/* Requires that nothing has written to a host's buffer since its I/O was answered. */
void crash_hosts_check_buffers(void);

/* A number that no write has had. */
uint32_t crash_new_version(void);

/* The rest are for a fiber that has the admin lock, which they may let go of. */

/* Hosts close it by themselves when the bdev is removed. */
void crash_export_open(struct crash_export *export, struct weft_bdev *bdev);

/* In between, they do not. */
void crash_export_pin(struct crash_export *export);
void crash_export_unpin(struct crash_export *export);

/* Both pause it, and wait for its I/O. */
void crash_export_drain(struct crash_export *export);
void crash_export_close(struct crash_export *export);

/* One I/O, and one operation on all of it in as many as that takes. False if one fails, or hosts are deaf. */
bool crash_export_run(struct crash_export *export, enum weft_bdev_op op, uint64_t first, uint64_t count);
bool crash_export_cover(struct crash_export *export, enum weft_bdev_op op);

/* Whether it reads as `content` does, which has no doubt. Its own content is left out of this. */
bool crash_export_equals(struct crash_export *export, const struct crash_content *content, bool *is_equal);

void crash_nap(uint64_t duration_ns);

#define CRASH_PATIENCE_NS (60 * SECONDS)
#define CRASH_AWAIT(...) CRASH_AWAIT_FOR(CRASH_PATIENCE_NS, __VA_ARGS__)
#define CRASH_AWAIT_FOR(patience_ns, condition, ...)                                                         \
	for (uint64_t waited_ns = 0; !(condition); waited_ns += waited_ns / 2 + 10 * US) {                   \
		SIM_REQUIRE(waited_ns < (patience_ns), __VA_ARGS__);                                         \
		crash_nap(waited_ns / 2 + 10 * US);                                                          \
	}
