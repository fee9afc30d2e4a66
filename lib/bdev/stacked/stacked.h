/*
 * Stacked bdevs, which stand on others, their bases. The framework claims the bases, derives what the bdev
 * can promise, follows their growth and loss, and carries I/O to them; a kind decides where each I/O goes.
 *
 * Admin context, unless a call says otherwise. A kind's I/O path is in bdev/stacked/channel.h.
 */
#pragma once

#include "bdev/backend.h"
#include "bdev/stacked/layout.h"

enum {
	WEFT_STACKED_DEPTH_MAX = 256, /* submitting and removing recurse through the layers */
	WEFT_STACKED_BASES_MAX = 255,
};

struct weft_claim;
struct weft_stacked_channel;

struct weft_stacked {
	const struct weft_stacked_kind *kind;
	unsigned base_count; /* of slots, each of which holds a base or is empty */
	/* The framework sets the rest. */
	struct weft_bdev *bdev;
	struct weft_base **slots;
	struct weft_bdev_backend backend; /* its own, as a channel's size depends on `base_count` */
};

struct weft_stacked_kind {
	size_t size; /* of its structure, which begins with a struct weft_stacked */

	/* A later base may lack a command, or read deallocated blocks otherwise, than the bdev promises. */
	bool makes_up_for_commands;

	/* Optional. Its size in blocks, asked again when a base grows. By default, the smallest base's. */
	uint64_t (*capacity)(const struct weft_stacked *stacked);

	/* Optional, for one that grows by itself instead. */
	void (*base_grew)(struct weft_stacked *stacked);

	/*
	 * Optional. A base is being deleted or has been lost. True carries on with that slot empty; false
	 * removes the bdev for the same reason, which is the default, and always happens when weft stops.
	 */
	bool (*base_lost)(struct weft_stacked *stacked, unsigned index, enum weft_removal reason);

	/* These two are optional, and as a backend's. */
	void (*removed)(struct weft_stacked *stacked, enum weft_removal reason);
	void (*deserted)(struct weft_stacked *stacked);

	/* Optional, and may block. The last call; `bdev` is NULL if registration failed. */
	void (*close)(struct weft_stacked *stacked);

	/*
	 * For a kind whose blocks have fixed places, and whose slots are never empty. The framework then cuts
	 * I/O into pieces and passes direct access through, and the kind supplies nothing below.
	 */
	struct weft_layout (*map)(const struct weft_stacked *stacked);

	size_t channel_size; /* of its channel, which begins with a struct weft_stacked_channel */
	void (*init_channel)(struct weft_stacked_channel *channel);
	void (*offer_direct)(struct weft_stacked_channel *channel,
			     struct weft_bdev_direct direct[2]); /* optional */

	/* The rest run on the channel's reactor. `submit` is as a backend's. */
	void (*submit)(struct weft_stacked_channel *channel, struct weft_bdev_io *io);

	/* The base that was in that slot has finished an I/O that was forwarded. */
	void (*returned)(struct weft_stacked_channel *channel, struct weft_bdev_io *io, unsigned index,
			 uint16_t status);

	/* Optional. Removal has begun, and `stopping` is now set: complete whatever is being held back. */
	void (*stop)(struct weft_stacked_channel *channel);

	/* These two are optional, and as a backend's. */
	bool (*find_hole)(void *channel, struct weft_hole_query *query);
	void (*close_channel)(struct weft_stacked_channel *channel);
};

/* What a bdev on these bases can promise, with the first one's identity. Some may be NULL, but not all. */
int weft_stacked_describe(struct weft_bdev_info *info, struct weft_bdev *const *bases, unsigned count,
			  struct weft_error *error);

/* Whether the bdev has no user, and the stacked one would promise no less if it had that base too. */
int weft_stacked_check_base(const struct weft_stacked *stacked, const struct weft_bdev *bdev,
			    struct weft_error *error);

/*
 * The next three need a control thread. They register a bdev with a copy of `plan`, a whole structure of its
 * kind. NULL on failure: as weft_bdev_register(), or -EBUSY if a base has a user.
 */
struct weft_bdev *weft_stacked_create(const struct weft_stacked *plan, const struct weft_bdev_info *info,
				      struct weft_bdev *const *bases, struct weft_error *error);

/* For bdevs that share their bases, on claims that the caller has made: see bdev/stacked/bases.h. */
struct weft_bdev *weft_stacked_create_on_claims(const struct weft_stacked *plan,
						const struct weft_bdev_info *info,
						struct weft_claim *const *claims, struct weft_error *error);

/* For one that is like its only base. A zero `uuid` is derived from the base's and from `product_name`. */
struct weft_bdev *weft_stacked_create_filter(const struct weft_stacked *plan, struct weft_bdev *base,
					     const char *name, const char *product_name,
					     const struct weft_uuid *uuid, struct weft_error *error);

/* The kind's structure, or NULL if the bdev is of another kind. */
void *weft_stacked_of(const struct weft_bdev *bdev, const struct weft_stacked_kind *kind);

/* NULL if the slot is empty. */
struct weft_bdev *weft_stacked_base(const struct weft_stacked *stacked, unsigned index);

/* In blocks: what its bases now have room for, and the size of the smallest. */
uint64_t weft_stacked_capacity(const struct weft_stacked *stacked);
uint64_t weft_stacked_smallest_base(const struct weft_stacked *stacked);

/* Does not wait. Each reactor stops using the base, which is given back once its I/O has returned. */
void weft_stacked_empty_slot(struct weft_stacked *stacked, unsigned index);

/*
 * For a control thread. On success every reactor has the base, even if its predecessor still has I/O.
 * -EINVAL if it is too small or cannot keep the bdev's promises. Those include `depth`, so a kind that means
 * to take deeper bases than it starts with registers a greater one.
 */
int weft_stacked_fill_slot(struct weft_stacked *stacked, unsigned index, struct weft_bdev *base,
			   struct weft_error *error);

/* For a control thread: runs `run` for each channel on its reactor, and waits. */
void weft_stacked_call(struct weft_stacked *stacked,
		       void (*run)(struct weft_stacked_channel *channel, void *arg), void *arg);
