#include "bdev/export.h"

#include <errno.h>

#include "bdev/layer.h"

struct shared_bases {
	unsigned count;
	bool are_too_many;
	struct weft_bdev *items[WEFT_EXPORTS_MAX];
};

static void collect(struct weft_bdev *bdev, void *arg)
{
	struct shared_bases *bases = arg;

	weft_bdev_visit_bases(bdev, collect, bases);
	if (!bdev->backend->open_export)
		return;
	for (unsigned i = 0; i < bases->count; i++) {
		if (bases->items[i] == bdev)
			return;
	}
	if (bases->count == WEFT_EXPORTS_MAX)
		bases->are_too_many = true;
	else
		bases->items[bases->count++] = bdev;
}

static int open_each(struct weft_exports *exports, const struct shared_bases *bases,
		     const struct weft_export_identity *identity, struct weft_error *error)
{
	for (; exports->count < bases->count; exports->count++) {
		const struct weft_bdev *base = bases->items[exports->count];

		exports->items[exports->count] = base->backend->open_export(base->disk, identity, error);
		if (!exports->items[exports->count])
			return error->code;
	}
	return weft_bdev_check_listed(exports->bdev, error);
}

struct weft_exports *weft_exports_open(struct weft_bdev *bdev, const struct weft_export_identity *identity,
				       struct weft_error *error)
{
	struct shared_bases bases = { 0 };

	collect(bdev, &bases);
	if (bases.are_too_many) {
		weft_fail(error, -E2BIG, "bdev %s stands on more than %d Ceph images, which is the limit",
			  bdev->info.name, WEFT_EXPORTS_MAX);
		return NULL;
	}

	struct weft_exports *exports =
		weft_bdev_allocate(sizeof(*exports) + bases.count * sizeof(struct weft_export *), error);

	if (!exports)
		return NULL;
	exports->bdev = bdev;
	weft_bdev_hold(bdev);
	if (open_each(exports, &bases, identity, error) == 0)
		return exports;
	weft_exports_close(exports);
	return NULL;
}

void weft_exports_close(struct weft_exports *exports)
{
	if (!exports)
		return;
	for (unsigned i = 0; i < exports->count; i++)
		exports->items[i]->ops->close(exports->items[i]);
	weft_bdev_release(exports->bdev);
	free(exports);
}
