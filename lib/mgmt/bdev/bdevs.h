/* What the methods for bdevs share, and what each kind of bdev adds to them. Admin context. */
#pragma once

#include "bdev/bdev.h"
#include "mgmt/generated/methods.h"

struct weft_bdev_kind {
	bool (*owns)(const struct weft_bdev *bdev); /* NULL for a module's */
	const struct weft_rpc_method *delete_method;
	/* Saves the call that would create it again; NULL if a split, a controller, a store or an array makes
	 * it. */
	void (*save)(struct weft_buffer *out, const struct weft_bdev *bdev);
	/* Optional: writes the members of its driver_specific. */
	void (*describe)(struct weft_buffer *out, const struct weft_bdev *bdev);
};

extern const struct weft_bdev_kind weft_malloc_kind, weft_null_kind, weft_aio_kind, weft_uring_kind,
	weft_nvme_kind;
extern const struct weft_bdev_kind weft_delay_kind, weft_error_kind, weft_crypto_kind;
extern const struct weft_bdev_kind weft_split_kind, weft_passthru_kind, weft_raid_kind, weft_volume_kind;

/* An array is saved whether or not it has a bdev yet. False if none has this name. */
bool weft_raid_save(struct weft_buffer *out, const char *name);

/* NULL, with -ENODEV, if there is none. */
struct weft_bdev *weft_bdev_lookup(const char *name, struct weft_error *error);

/* The same for a base of the bdev to be called `name`, with -EINVAL if that would be its own. */
struct weft_bdev *weft_bdev_lookup_base(const char *base, const char *name, struct weft_error *error);

/* The counters of bdev_get_iostat, as members. */
void weft_put_bdev_stats(struct weft_buffer *out, struct weft_bdev_stats stats);

/* Ends a create method, given what the backend's create returned. */
int weft_bdev_answer_created(struct weft_rpc_call *call, const struct weft_bdev *bdev);

/* The whole of a delete method. */
int weft_bdev_answer_delete(struct weft_rpc_call *call, const char *name);
