/*
 * Volumes, snapshots and clones. The rules of bdev/volume/store.h hold here too.
 *
 * A volume's bdev is named by its UUID, and has "store/volume" as an alias. Sizes are rounded up to whole
 * clusters. Any change fails with -EBUSY while the volume has a job, with -EROFS in a read-only store, and
 * with -ENODEV if the volume or its store has gone meanwhile.
 */
#pragma once

#include "bdev/volume/store.h"

enum {
	WEFT_VOLUME_GROUP_MAX = 64, /* snapshots at one instant */
};

struct weft_volume;

struct weft_volume_info {
	char name[WEFT_STORE_NAME_MAX + 1];
	struct weft_uuid uuid;
	struct weft_store *store;
	struct weft_bdev *bdev; /* NULL if it is degraded: its outside parent is missing, or its UUID taken */
	struct weft_volume *parent;      /* NULL if it is no clone of a volume */
	struct weft_uuid outside_parent; /* zero unless that bdev is its own parent */
	uint64_t size_bytes;
	uint64_t written_bytes;      /* the space that is its own, and not inherited */
	uint64_t allocated_clusters; /* the same rounded up, or all of a thick volume */
	enum weft_clear_method clear_method;
	bool is_thin;
	bool is_read_only;
	bool is_snapshot;
	bool is_damaged; /* some range of it, or of an ancestor, has lost its map */
	bool is_base;    /* see weft_volume_mark_base() */
};

struct weft_volume_opts {
	const char *name;
	uint64_t size_bytes;
	bool is_thin;
	enum weft_clear_method clear_method;
};

struct weft_volume_snapshot {
	struct weft_volume *origin;
	const char *name;
	struct weft_uuid uuid; /* the result */
};

struct weft_volume_range {
	uint64_t offset_bytes, length_bytes;
	bool is_zero; /* it reads as zeroes in the newer volume */
};

/* One page of the ranges in which two read-only volumes of a store may differ, in ascending order. */
struct weft_volume_changes {
	struct weft_volume *older; /* NULL stands for zeroes */
	bool skips_outside_parent; /* leaves out what is read from there */
	uint64_t offset_bytes;     /* where to begin; then where to go on, which is the size at the end */
	struct weft_volume_range *ranges;
	size_t capacity, count;
};

/* By UUID or "store/volume", even if it is degraded; NULL if there is none. */
struct weft_volume *weft_volume_find(const char *name);

/* NULL if the bdev is no volume. */
struct weft_volume *weft_volume_of(const struct weft_bdev *bdev);

/* Both start from NULL. The first goes in order of creation, also after a restart. */
struct weft_volume *weft_volume_next(const struct weft_store *store, const struct weft_volume *previous);
struct weft_volume *weft_volume_next_clone(const struct weft_volume *parent,
					   const struct weft_volume *previous);

struct weft_volume_info weft_volume_get_info(const struct weft_volume *volume);

/* The next four give the new UUID. -EEXIST for a name that is taken; -EINVAL; -ENOSPC. */
int weft_volume_create(struct weft_store *store, const struct weft_volume_opts *opts, struct weft_uuid *uuid,
		       struct weft_error *error);

/* All at one instant, or none. The origins are writable and in one store, and become thin clones. */
int weft_volumes_snapshot(struct weft_volume_snapshot *snapshots, unsigned count, struct weft_error *error);

/* Of any read-only volume. */
int weft_volume_clone(struct weft_volume *parent, const char *name, struct weft_uuid *uuid,
		      struct weft_error *error);

/* Of a bdev outside the store, which all its clones claim together, and never write. */
int weft_volume_clone_bdev(struct weft_store *store, struct weft_bdev *parent, const char *name,
			   struct weft_uuid *uuid, struct weft_error *error);

/* Any volume, whatever clones it has; they pass to its parent. Waits up to 10 s for the space to come back.
 */
int weft_volume_delete(struct weft_volume *volume, struct weft_error *error);

/* -EPERM if it is read-only; -EBUSY to shrink one that has a user; -ENOSPC. */
int weft_volume_resize(struct weft_volume *volume, uint64_t size_bytes, struct weft_error *error);

int weft_volume_rename(struct weft_volume *volume, const char *name, struct weft_error *error);
int weft_volume_set_read_only(struct weft_volume *volume, struct weft_error *error);

/* Records whether a call, and not a host, has built on its bdev, which may then be examined. */
int weft_volume_mark_base(struct weft_volume *volume, bool is_base, struct weft_error *error);

/* Gives it the content and size of any read-only volume of its store. -EBUSY if it has a user; -EPERM. */
int weft_volume_roll_back(struct weft_volume *volume, struct weft_volume *snapshot, struct weft_error *error);

/* These two copy nothing, unless they have to part the volume from an outside parent. */
int weft_volume_inflate(struct weft_volume *volume, struct weft_error *error);
int weft_volume_decouple(struct weft_volume *volume, struct weft_error *error);

/* -EEXIST if that is its parent already; -EINVAL. */
int weft_volume_set_parent(struct weft_volume *volume, struct weft_volume *parent, struct weft_error *error);
int weft_volume_set_parent_bdev(struct weft_volume *volume, struct weft_bdev *parent,
				struct weft_error *error);

/* -EINVAL unless both are read-only and in one store; -EIO at a damaged range. */
int weft_volume_list_changes(struct weft_volume *newer, struct weft_volume_changes *changes,
			     struct weft_error *error);

/*
 * For a long task of the caller's, such as a copy; `job` completes "it is busy with ...". -EBUSY if it has
 * one. The volume is not freed before the end, and its store cannot finish closing: so end the job soon after
 * the volume has lost its bdev. Neither call lets go of the admin lock.
 */
int weft_volume_begin_job(struct weft_volume *volume, const char *job, struct weft_error *error);
void weft_volume_end_job(struct weft_volume *volume);
