/* Disks on files and block devices, through libaio or io_uring. */
#pragma once

#include "bdev/bdev.h"

enum weft_file_engine {
	WEFT_FILE_AIO,           /* io_uring stands in where libaio could block: for a writable file */
	WEFT_FILE_URING,         /* where it cannot be had, libaio stands in and the log says so */
	WEFT_FILE_SUBMITTER_AIO, /* no disk's engine: it names the rings that submitters use */
};

/* What becomes of a file's space when a host deallocates it. */
enum weft_file_space {
	WEFT_FILE_SPACE_UNDECIDED, /* it is kept if the file has all of it now */
	WEFT_FILE_SPACE_KEEP,
	WEFT_FILE_SPACE_RELEASE,
};

struct weft_file_opts {
	const char *name;
	const char *filename;
	struct weft_uuid uuid; /* zero: derived from the file or device */
	uint32_t block_size;   /* 0: detected */
	enum weft_file_engine engine;
	enum weft_file_space space;
	bool read_only;
	bool workers_only; /* no I/O goes to a ring, so none has RWF_NOWAIT */
	bool multipath;    /* other targets may write to it too, if they say so and have the same UUID */
	bool was_served;   /* so it had data, and may have grown by part of a block, which is then unused */
	/* Only remembered: */
	bool fallocate;
	bool nowait;
};

/*
 * For a control thread that holds the admin lock, which this lets go of while it opens the file. NULL on
 * failure: -EINVAL, -EEXIST (the name or the UUID), -EBUSY (somebody else has the blocks), -ENOSPC
 * (too many bdevs), -ENOMEM, or what open() gave.
 */
struct weft_bdev *weft_file_create(const struct weft_file_opts *opts, struct weft_error *error);

/*
 * Takes on the file's present size, and its new path if it has been renamed. Removes the bdev, as lost, if
 * the file is empty, has no name left, or has shrunk while in use. Lets go of the admin lock likewise, so
 * `bdev`, a file bdev, may be gone afterwards.
 */
int weft_file_rescan(struct weft_bdev *bdev, struct weft_error *error);

enum {
	WEFT_FILE_TROUBLE_SIZE = 512
};

/* What has happened to a file bdev's file, and what to do about it; false if nothing has. Admin context. */
bool weft_file_get_trouble(const struct weft_bdev *bdev, char text[WEFT_FILE_TROUBLE_SIZE]);

/*
 * Options that would make the same bdev again, or NULL if it is of another kind. Admin context.
 * The UUID is filled in, as is `space` for a writable file; `block_size` stays 0 if it was detected.
 */
const struct weft_file_opts *weft_file_get_opts(const struct weft_bdev *bdev);

/* The engine that a file bdev really has. Admin context. */
enum weft_file_engine weft_file_get_engine(const struct weft_bdev *bdev);

/* Of the file that is open, whatever its path names now. For a block device, its own number and 0. */
void weft_file_get_inode(const struct weft_bdev *bdev, uint64_t *device, uint64_t *inode);
