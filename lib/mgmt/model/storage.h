/*
 * What the storage under each bdev was, so that other or shorter storage is not served in its place, at a
 * start or when a plan opens it again. No record knows this. Admin context.
 */
#pragma once

#include "bdev/bdev.h"
#include "mgmt/model/object.h"

/* Before the ID of a file that lost data while it was served. */
#define WEFT_STORAGE_TRUNCATED "truncated "

struct weft_storage {
	/* As hosts saw it. A block size of 0 means that only `id` is known. */
	uint64_t num_blocks;
	uint32_t block_size, physical_block_size, optimal_io_boundary;
	bool unmap_reads_zeroes;
	const char *id; /* as `storage` in struct weft_bdev_info */
};

/* The name of the bdev that bears its store; NULL for NULL, and unless it is a volume's. */
const char *weft_storage_base_of_volume(const struct weft_storage *storage);

/* For what has been read from elsewhere. */
bool weft_storage_is_possible(const struct weft_storage *storage);

/* Each object that has any, once. */
void weft_storage_visit(void (*visit)(const struct weft_object *object, void *arg), void *arg);

/* To be freed. NULL for NULL, and if there is no memory. */
struct weft_storage *weft_storage_copy(const struct weft_storage *storage);

/* Copies it, for an object of the kind bdev. NULL forgets it. */
void weft_storage_set(struct weft_object *object, const struct weft_storage *storage);

/* The object is in effect: remembers its bdev, and those that it stands on and that no record makes. */
void weft_storage_note(struct weft_object *object);

/* If the bdev's data has been destroyed, no storage matches until one is accepted. */
void weft_storage_lost(const struct weft_bdev *bdev);

/* These three are the block layer's observers. */
const char *weft_storage_saved(const char *name);
int weft_storage_admit(struct weft_bdev_info *info, uint64_t num_blocks, struct weft_error *error);
void weft_storage_changed(struct weft_bdev *bdev);

/* -EBUSY if the object is only a bdev's name, and the bdev is not what its dependants stood on. */
int weft_check_same_disk(const struct weft_object *object, struct weft_error *error);

/* For a handler that tells storage apart by itself. `difference` follows the bdev's name in a sentence. */
bool weft_storage_is_being_accepted(void);
int weft_storage_refuse(const char *name, const char *difference, struct weft_error *error);
