/*
 * Block devices, as their backends see them. The block layer keeps the names, checks every request, counts
 * it and orders the teardown; a backend only moves data. Its `disk` and `channel` are its own structures.
 */
#pragma once

#include "bdev/export.h"
#include "bdev/hole.h"
#include "bdev/limits.h"

enum {
	WEFT_BDEV_ALL_OPS = (1 << WEFT_BDEV_OP_COUNT) - 1
};

/* For a bdev whose blocks move about in its base's memory, and which must know while they are in use. */
struct weft_bdev_lender {
	/* NULL if it has no memory for the range just now. `link` and `scratch` are its own to use. */
	void *(*lend)(void *channel, struct weft_bdev_io *io, struct weft_region **region);
	void (*keep)(struct weft_bdev_io *io);
	void (*release)(struct weft_bdev_io *io);
	bool (*is_awaited)(const struct weft_bdev_io *io);
};

/* Memory for weft_bdev_direct_access(): block `lba` is at `base + lba * stride_bytes`. */
struct weft_bdev_direct {
	char *base;
	uint64_t stride_bytes;
	uint64_t max_blocks; /* in one access; 0 allows none */
	struct weft_region *region;
	/*
	 * For a bdev that passes its bases' memory on instead: the channel that has all of the range, in
	 * which it starts at the new `*lba`; NULL if no one has. The answer for a range never changes.
	 */
	struct weft_bdev_channel *(*find_base)(void *channel, uint64_t *lba, uint64_t blocks);
	const struct weft_bdev_lender *lender; /* see weft_bdev_offer_loans() */
};

/* For `init_channel`. A bdev that stands on a lender gets no direct access through it. */
void weft_bdev_offer_loans(struct weft_bdev_direct *direct, const struct weft_bdev_lender *lender,
			   uint64_t max_blocks);

/* For a lender, of its base: how much it may borrow at once, and the memory of a range in it, which counts as
 * an I/O there. */
uint64_t weft_bdev_borrowable_blocks(const struct weft_bdev_channel *channel, unsigned op);
void *weft_bdev_borrow(struct weft_bdev_channel *channel, unsigned op, uint64_t lba, uint64_t blocks,
		       struct weft_region **region);

#define WEFT_BDEV_ASSERT_FITS_SCRATCH(type)                                                                  \
	_Static_assert(sizeof(type) <= sizeof(((struct weft_bdev_io *)0)->scratch), "fits an I/O's scratch")

struct weft_bdev_backend {
	size_t channel_size; /* of the state that it keeps for each reactor, which starts out zeroed */

	/* Admin context, during registration. `direct` is indexed by WEFT_BDEV_READ and WEFT_BDEV_WRITE. */
	void (*init_channel)(void *channel, void *disk, struct weft_reactor *reactor,
			     struct weft_bdev_direct direct[2]);

	/*
	 * On the channel's reactor, and must not block. The op is supported, the range is inside the disk and
	 * not empty, and the vectors hold exactly that much. `link` and `scratch` are the backend's to use.
	 */
	void (*submit)(void *channel, struct weft_bdev_io *io);

	/* Optional. As weft_bdev_find_hole(). */
	bool (*find_hole)(void *channel, struct weft_hole_query *query);

	/* Only for one that stands on others: what bdev/limits.h asks, of its bases. */
	bool (*has_limited_base)(void *disk);
	void (*visit_limiters)(void *channel, uint64_t lba, uint64_t blocks, weft_limiter_visitor *visit,
			       void *arg);

	/* Likewise; admin context. */
	void (*visit_bases)(void *disk, void (*visit)(struct weft_bdev *base, void *arg), void *arg);

	/* Only for one that has gateways: its part of weft_exports_open(). */
	struct weft_export *(*open_export)(void *disk, const struct weft_export_identity *identity,
					   struct weft_error *error);

	/* Optional; admin context. Whether data has been destroyed, and is not merely out of reach. */
	bool (*has_lost_data)(void *disk);

	/* Optional; admin context. Its removal has begun, and waits for any I/O that it is holding back. */
	void (*removed)(void *disk);

	/* Optional; admin context, after that. It has no user, so one that holds it may make its last writes.
	 */
	void (*deserted)(void *disk);

	/* Optional; admin context. It has been removed and nothing holds it, or registration failed. */
	void (*unused)(void *disk);

	/* Optional. On the channel's reactor, after its last I/O. */
	void (*close_channel)(void *channel);

	/*
	 * May block, and runs after every channel has closed. Flushes, and frees `disk` even if that fails.
	 */
	int (*close)(void *disk, struct weft_error *error);
};

/* The calls from here to weft_bdev_release() need admin context; registration needs a control thread. */

/* Fills in the name, if it is valid and free. */
int weft_bdev_set_name(struct weft_bdev_info *info, const char *name, struct weft_error *error);

/* Fills in the first free name that is `prefix` and a number from `*number` on, which it moves past that. */
void weft_bdev_generate_name(struct weft_bdev_info *info, const char *prefix, unsigned *number);

/*
 * Fills in the storage's own UUID. If a bdev has that already, returns it, and varies the UUID by the name.
 */
const struct weft_bdev *weft_bdev_choose_uuid(struct weft_bdev_info *info, const struct weft_uuid *own);
void weft_bdev_vary_uuid(struct weft_uuid *uuid, const char *name);

/* The `storage` that the saved state expects under a bdev's name, or NULL. */
const char *weft_bdev_saved_storage(const char *name);

/* Says whether registration would be refused, so that a backend can ask before it does anything costly. */
int weft_bdev_check(const struct weft_bdev_info *info, uint64_t num_blocks, struct weft_error *error);

/*
 * Copies `info`. A zero UUID becomes a random one, and the physical block size is raised to the block size.
 * On failure it returns NULL, and has closed `disk`, letting go of the admin lock to do so.
 */
struct weft_bdev *weft_bdev_register(const struct weft_bdev_backend *backend, void *disk,
				     const struct weft_bdev_info *info, uint64_t num_blocks,
				     struct weft_error *error);

/* Says whether a name is valid, and free for a bdev or an alias. */
int weft_bdev_check_name(const char *name, struct weft_error *error);

/* Gives it a second name, in place of any that it had. On failure it has none. */
int weft_bdev_set_alias(struct weft_bdev *bdev, const char *alias, struct weft_error *error);

/* Changes only what it tells its users. The backend has begun to refuse writes itself. */
void weft_bdev_mark_read_only(struct weft_bdev *bdev);

/* Zeroed memory for a bdev's own structures, or NULL and -ENOMEM. Any thread. */
void *weft_bdev_allocate(size_t size, struct weft_error *error);

/* NULL if the bdev belongs to another backend. */
void *weft_bdev_disk(const struct weft_bdev *bdev, const struct weft_bdev_backend *backend);

/* Tells the user. -EBUSY if it would shrink while it has one; -ENODEV if it has been removed. */
int weft_bdev_resize(struct weft_bdev *bdev, uint64_t num_blocks, struct weft_error *error);

/* The answer of `has_lost_data` may have changed. */
void weft_bdev_report_storage(struct weft_bdev *bdev);

/* Whether anything counts on its data: a user, or an object that waits to use it again. */
bool weft_bdev_is_awaited_or_open(const struct weft_bdev *bdev);

/* Begins a removal, unless one has begun, and does not wait for it. */
void weft_bdev_remove(struct weft_bdev *bdev, enum weft_removal reason);

/* Keeps the bdev and its disk from being freed, though not removed, while the admin lock is let go. */
void weft_bdev_hold(struct weft_bdev *bdev);
void weft_bdev_release(struct weft_bdev *bdev);

/*
 * The rest are for the reactor that submitted `io`; the first three also for a worker that it hands `io` to.
 */

/* What submit was given as `channel`. */
void *weft_bdev_io_channel(const struct weft_bdev_io *io);

/* For a message or a job that lies at the start of `scratch`. */
static inline struct weft_bdev_io *weft_bdev_io_of_scratch(void *scratch)
{
	return weft_container_of(scratch, struct weft_bdev_io, scratch);
}

static inline bool weft_bdev_io_reads(const struct weft_bdev_io *io)
{
	return io->op == WEFT_BDEV_READ || io->op == WEFT_BDEV_COMPARE;
}

/* For a compare: whether its data, from `offset` on, equals these bytes. */
bool weft_bdev_io_matches(const struct weft_bdev_io *io, size_t offset, const void *bytes, size_t length);

/* For an errno that the map does not know. */
enum weft_bdev_blame {
	WEFT_BDEV_BLAME_MEDIUM, /* the kernel and Ceph have many for a failed disk */
	WEFT_BDEV_BLAME_BACKEND,
};

/* `failure` is a negative errno. A backend first deals with any that mean something else to it. */
uint16_t weft_bdev_status_of(const struct weft_bdev_io *io, int failure, enum weft_bdev_blame others);

/* `io` is on no list. May be called inside submit, as `done` runs from a deferred task. */
void weft_bdev_complete(struct weft_bdev_io *io, uint16_t status);

/*
 * The same, when the storage has gone. The bdev is removed first, so that a host which tries again at once
 * waits for the disk instead of using up its tries.
 */
void weft_bdev_complete_lost(struct weft_bdev_io *io, uint16_t status);

/* For the statistics, on the I/O's reactor. */
void weft_bdev_count_worker_retry(const struct weft_bdev_io *io);

/* Only from a task, or the `done` of a base's I/O: runs that of `io` at once, so that a layer costs no turn.
 */
void weft_bdev_complete_now(struct weft_bdev_io *io, uint16_t status);
