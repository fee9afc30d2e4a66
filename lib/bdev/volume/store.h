/*
 * Volume stores. A store takes a whole bdev, its base, and hands out volumes (bdev/volume/volume.h). All that
 * it knows is on that base, in the format of doc/volume-format.md.
 *
 * Admin context. A call that takes an error needs a control thread and may let go of the admin lock; when it
 * succeeds, its change survives a power cut. A store closes by itself when its base is removed, and takes its
 * volumes' bdevs along for the same reason. So look a store up again after letting go of the lock.
 */
#pragma once

#include "bdev/bdev.h"

enum {
	WEFT_STORE_NAME_MAX = 63, /* bytes, and so for a volume's */
	WEFT_STORE_VOLUMES_MAX = 16384,
	WEFT_STORE_CLUSTER_BYTES = 4 << 20, /* by default */
	WEFT_STORE_CLUSTER_BYTES_MAX = 1 << 30,
};

struct weft_store;

/* What the base is told about space that is given back. It never decides what a volume reads. */
enum weft_clear_method {
	WEFT_CLEAR_DEFAULT, /* a volume's is its store's, and a store's is unmap */
	WEFT_CLEAR_NONE,
	WEFT_CLEAR_UNMAP,
	WEFT_CLEAR_WRITE_ZEROES,
};

/* These numbers cross in a handover. */
enum weft_store_signature {
	WEFT_SIGNATURE_NONE,
	WEFT_SIGNATURE_WEFT,
	WEFT_SIGNATURE_SPDK,
};

struct weft_store_info {
	char name[WEFT_STORE_NAME_MAX + 1];
	struct weft_uuid uuid;
	struct weft_bdev *base;
	uint32_t block_size;
	uint32_t cluster_bytes;
	enum weft_clear_method clear_method;
	bool read_only;
	unsigned volumes;
	uint64_t total_clusters;    /* for data */
	uint64_t free_clusters;     /* neither written nor reserved */
	uint64_t max_bytes;         /* of a base, and of a volume */
	uint64_t written_bytes;     /* the space that holds data */
	uint64_t reserved_bytes;    /* what thick volumes have yet to write */
	uint64_t provisioned_bytes; /* the sizes of the writable volumes together */
	uint64_t refused_writes;    /* for lack of space, since it was opened */
	unsigned damaged_volumes;
};

struct weft_store_opts {
	const char *name;
	uint32_t cluster_bytes; /* 0 for the default */
	enum weft_clear_method clear_method;
};

struct weft_store_open_opts {
	bool read_only; /* nothing is written, as on a read-only base */
	bool thorough;  /* reads the second copy of everything too */
	/*
	 * Optional, in place of the log; without the admin lock. `is_lost` is false if another copy makes up
	 * for the damage, which a store that is not read-only then repairs.
	 */
	void (*report)(void *arg, bool is_lost, const char *text);
	void *arg;
};

/* Only reads, and needs no claim. A signature counts even if all else is damaged. */
int weft_store_probe(struct weft_bdev *base, enum weft_store_signature *signature, struct weft_error *error);

/*
 * The same, but a store counts as none if it was made on a bdev that is stacked on this one, such as a RAID
 * or a split part. Opening it here would keep that bdev from being made again.
 */
int weft_store_probe_own(struct weft_bdev *base, enum weft_store_signature *signature,
			 struct weft_error *error);

/* Like the first, and tells which of the two it is. */
int weft_store_probe_origin(struct weft_bdev *base, enum weft_store_signature *signature, bool *is_from_above,
			    struct weft_error *error);

/* -EEXIST if the base bears either signature or the name is taken; -EBUSY; -EINVAL; -ENOSPC. */
struct weft_store *weft_store_create(struct weft_bdev *base, const struct weft_store_opts *opts,
				     struct weft_error *error);

/*
 * Registers a bdev for each volume that can have one. -EEXIST if an open store has its name or UUID; -EILSEQ
 * if it is damaged beyond use; -ENOTSUP for a later format. On failure the base is neither written nor
 * claimed.
 */
struct weft_store *weft_store_open(struct weft_bdev *base, const struct weft_store_open_opts *opts,
				   struct weft_error *error);

/* Deletes the volumes, erases the signatures and gives the base back. */
int weft_store_delete(struct weft_store *store, struct weft_error *error);

/* Erases both signatures from a bdev that has no user, so that a store can be created on it. -ENOENT if it
 * has neither. */
int weft_store_wipe(struct weft_bdev *base, struct weft_error *error);

int weft_store_rename(struct weft_store *store, const char *name, struct weft_error *error);

/* Takes in what the base has gained. */
int weft_store_grow(struct weft_store *store, struct weft_error *error);

/* Waits until no work is left in the background: all space is back, and any repair is written. */
int weft_store_settle(struct weft_store *store, struct weft_error *error);

/* For a control thread, after a bdev has been registered: volumes that lacked it as a parent get their bdevs.
 */
void weft_stores_find_parents(void);

/* NULL if there is none. The last goes in order of opening, starting from NULL. */
struct weft_store *weft_store_find(const char *name);
struct weft_store *weft_store_find_by_uuid(const struct weft_uuid *uuid);
struct weft_store *weft_store_on(const struct weft_bdev *base);
struct weft_store *weft_store_next(const struct weft_store *previous);

struct weft_store_info weft_store_get_info(const struct weft_store *store);
