/*
 * An *operation* is one piece of work on one reactor, such as a host's write or a window of a copy. It has a
 * *transfer* for each slot, and buffers of its own. When a base is put out, its transfers become *strays*:
 * they count as failed, and the operation's memory stays until they return. So nothing waits for a base that
 * hangs, and it can touch nothing of a host's. An operation that has a stray sends nothing more.
 *
 * A call that takes `next` runs that when it is done, which may be at once.
 */
#pragma once

#include "bdev/bounce.h"
#include "bdev/mirror/engine.h"
#include "weft/spec/nvme.h"

enum {
	WEFT_MIRROR_GONE = WEFT_NVME_INTERNAL_PATH_ERROR, /* a stray's status, and that if there is no base */
	WEFT_MIRROR_NO_MEMORY = WEFT_NVME_INTERNAL_ERROR,
	WEFT_MIRROR_AGAIN = UINT16_MAX, /* no NVMe status: start again with another operation */
};

struct weft_mirror_op;
typedef void weft_op_step(struct weft_mirror_op *op);

struct weft_transfer {
	union {
		struct weft_bdev_io io;
		struct weft_hole_query query;
	};
	struct iovec iov;
	struct weft_mirror_op *op;
	struct weft_base_channel *base;
	struct weft_list link; /* while it is awaited, or is a stray */
	union {
		uint64_t sent_at_ms; /* by its channel's clock */
		uint64_t sent_at_ns; /* of a stray, by the clock that any thread can read */
	};
	uint32_t depth; /* of its base, with it */
	weft_term term;
	uint16_t status;
	bool is_sent; /* since the operation last began a step */
	bool is_stray;
	bool is_trial;                      /* a read from a base whose pace is not known */
	bool needs_rewrite, could_not_read; /* reconcile.c's */
};

/* What reconcile.c is to do, and what it found. */
struct weft_reconciliation {
	weft_op_step *done;
	unsigned target; /* gets the data whatever it has; or WEFT_MIRROR_NO_SLOT */
	weft_term target_term;
	unsigned suspect;         /* has failed to read it; or WEFT_MIRROR_NO_SLOT */
	enum weft_phase compared; /* the least whose bases are compared; WEFT_PHASE_EMPTY for none */
	const struct weft_member *only_compared; /* optional */
	bool keeps_differences, skips_unreadable;

	uint64_t differing_blocks, unreadable_blocks, written_bytes;
	uint64_t first_differing_lba, first_unreadable_lba;

	struct weft_range part;
	uint64_t step_blocks;
	unsigned source, slot;
	weft_term source_term;
	uint16_t failure; /* of a read of this part */
};

struct weft_mirror_op {
	struct weft_mirror_channel *channel;
	struct weft_mirror *mirror;
	struct weft_bdev_io *parent;
	struct weft_range range;
	weft_op_step *next;
	uint16_t status;
	unsigned pending, strays;
	bool has_waited; /* for a base, so it no longer runs inside a submit */
	bool is_released;
	bool is_counted;
	uint8_t epoch;

	struct weft_bounce *data, *spare;
	struct weft_block_hold hold;
	struct weft_range marks; /* for the scribe; empty if only the record is wanted */
	weft_op_step *after_scribe, *after_flush;
	unsigned read_slot;
	uint64_t flush_number;
	bool all_can_tell; /* of the bases that were to be asked for holes */
	struct weft_msg msg;
	struct weft_list link;
	struct weft_bounce_wait bounce_wait;
	struct weft_mirror_op *next_idle;
	struct weft_reconciliation reconciliation;

	struct weft_transfer transfers[];
};

/* NULL if there is no memory. */
struct weft_mirror_op *weft_op_create(struct weft_mirror_channel *channel, struct weft_range range);

/* Also ends its write and its hold. */
void weft_op_release(struct weft_mirror_op *op);

/* Whether all have been released, and have no strays. */
bool weft_ops_are_idle(const struct weft_mirror_channel *channel);

/* After the channel's last. */
void weft_ops_free(struct weft_mirror_channel *channel);

static inline size_t weft_op_bytes(const struct weft_mirror_op *op)
{
	return op->range.blocks << op->mirror->block_shift;
}

/* Fills `data` or, if it has that, `spare`. */
void weft_op_take_buffer(struct weft_mirror_op *op, size_t bytes, weft_op_step *next);

/* Holds its range until it is released. */
void weft_op_lock(struct weft_mirror_op *op, weft_op_step *next);

/* ---- Transfers: a step begins, sends, and waits. Its ranges count from the start of each base. ---- */

void weft_op_begin_step(struct weft_mirror_op *op);

/* `term` is the member's, as it was found in this turn. `data` lies in one of the operation's buffers. */
void weft_op_send(struct weft_mirror_op *op, unsigned slot, weft_term term, enum weft_bdev_op kind,
		  unsigned flags, struct weft_range range, void *data);

/* Deallocates, in such a way that the range reads as zeroes. */
void weft_op_send_hole(struct weft_mirror_op *op, unsigned slot, weft_term term, struct weft_range range);

/* False if the base cannot tell. The answer is in the transfer's `query`, if its status is a success. */
bool weft_op_ask_if_hole(struct weft_mirror_op *op, unsigned slot, weft_term term, struct weft_range range);

void weft_op_wait(struct weft_mirror_op *op, weft_op_step *next);

static inline struct weft_range weft_op_in_base(const struct weft_mirror_op *op, unsigned slot,
						struct weft_range range)
{
	return (struct weft_range){ range.lba + op->mirror->members[slot].data_offset, range.blocks };
}

/*
 * After a step that changed all bases. If one that is in sync succeeded, those that failed are put out, and
 * the step is a success. Otherwise the bases may now differ.
 */
uint16_t weft_op_settle(struct weft_mirror_op *op, const char *fault);

/* After such a failure. */
void weft_op_doubt(struct weft_mirror_op *op, struct weft_range range);

/* Flushes all bases, and settles that into `status`. */
void weft_op_flush(struct weft_mirror_op *op, weft_op_step *next);

/* ---- scribe.c. Both may fail, in `status`. ---- */

/* Marks `marks`, which include its range, and counts it for fences. */
void weft_op_begin_write(struct weft_mirror_op *op, struct weft_range marks, weft_op_step *next);

/* Waits until it is durable that the bases which are out are so. */
void weft_op_await_record(struct weft_mirror_op *op, weft_op_step *next);

/* ---- reconcile.c ---- */

/*
 * The one way in which data goes from base to base. Under the block lock, it reads the range into `data` from
 * the first base in sync that can. It then writes that to the target, to the bases that could not read it,
 * and to those that were compared and differ. `status` may be WEFT_MIRROR_AGAIN.
 */
void weft_op_reconcile(struct weft_mirror_op *op, const struct weft_reconciliation *wish);
