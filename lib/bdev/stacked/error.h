/* Disks that pass I/O to their base, except for that which they have been told to spoil. */
#pragma once

#include "bdev/bdev.h"
#include "handover/part.h"

enum weft_fault_kind {
	WEFT_FAULT_FAILURE,      /* Internal Error */
	WEFT_FAULT_NVME_FAILURE, /* `status` */
	WEFT_FAULT_PENDING,      /* held, short of the base, until it is resumed or the bdev is removed */
	WEFT_FAULT_CORRUPT_DATA, /* a read or write succeeds with one byte changed */
	WEFT_FAULT_NOMEM,        /* put off for a millisecond, as by a backend that is full */
};

enum {
	WEFT_FAULT_OPS =
		1 << WEFT_BDEV_READ | 1 << WEFT_BDEV_WRITE | 1 << WEFT_BDEV_UNMAP | 1 << WEFT_BDEV_FLUSH
};

struct weft_fault {
	enum weft_fault_kind kind;
	uint32_t count;          /* of I/Os to spoil, for each op */
	uint64_t queue_depth;    /* none is spoilt while its reactor has fewer than this in the base */
	uint64_t corrupt_offset; /* in the I/O's data; one that is shorter is left as it is */
	uint8_t corrupt_value;   /* XORed with the byte there */
	uint16_t status;
};

/* All but the last call are for a control thread that holds the admin lock. */

/* It is called EE_ and the base's name. See weft_stacked_create_filter() for `uuid` and the failures. */
struct weft_bdev *weft_error_disk_create(struct weft_bdev *base, const struct weft_uuid *uuid,
					 struct weft_error *error);

/* Replaces the fault of each op in `ops`, a part of WEFT_FAULT_OPS. -ENODEV if the bdev is of another kind.
 */
int weft_error_disk_inject(struct weft_bdev *bdev, unsigned ops, const struct weft_fault *fault,
			   struct weft_error *error);

/* Ends the pending faults, and submits again what they held. -ENODEV likewise. */
int weft_error_disk_resume(struct weft_bdev *bdev, struct weft_error *error);

/* NULL if the bdev is of another kind. Admin context. */
const struct weft_bdev *weft_error_disk_base(const struct weft_bdev *bdev);

/* The faults that are still to come. */
extern const struct weft_handover_part weft_fault_handover;
