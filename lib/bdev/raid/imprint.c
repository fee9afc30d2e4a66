#include "bdev/raid/imprint.h"

#include "bdev/malloc/malloc.h"
#include "bdev/mirror/mirror.h"
#include "bdev/null/null.h"
#include "bdev/volume/volume.h"
#include "util/common.h"
#include "util/crc32c.h"

struct press {
	struct weft_imprint imprint;
	bool lacks_detail;
};

static uint32_t mix(uint32_t so_far, const char *text, size_t length)
{
	return (so_far * 31 + weft_crc32c(text, length)) ?: 1;
}

/* A mirror and a volume stay themselves when what is under them is replaced. */
static void press_disk(struct weft_bdev *bdev, void *arg)
{
	struct press *press = arg;
	const char *storage = weft_bdev_get_info(bdev)->storage;

	if (weft_mirror_of(bdev) || weft_volume_of(bdev) || weft_bdev_visit_bases(bdev, press_disk, press) ||
	    !storage || !storage[0])
		return;
	press->imprint.storage = mix(press->imprint.storage, storage, strcspn(storage, ";"));
	press->imprint.detail = mix(press->imprint.detail, storage, strlen(storage));
	press->lacks_detail |= !strchr(storage, ';');
}

struct weft_imprint weft_imprint_of(struct weft_bdev *base)
{
	struct press press = { 0 };

	press_disk(base, &press);
	return (struct weft_imprint){ press.imprint.storage, press.lacks_detail ? 0 : press.imprint.detail };
}

bool weft_imprints_match(struct weft_imprint a, struct weft_imprint b)
{
	return a.storage == b.storage && (a.detail == b.detail || !a.detail || !b.detail);
}

struct traits {
	bool lasts, is_written;
};

static void look_at_disk(struct weft_bdev *bdev, void *arg)
{
	struct traits *traits = arg;

	while (weft_volume_of(bdev))
		bdev = weft_store_get_info(weft_volume_get_info(weft_volume_of(bdev)).store).base;
	if (weft_malloc_get_opts(bdev))
		traits->is_written |= weft_bdev_get_totals(bdev).op[WEFT_BDEV_WRITE].ops != 0;
	else if (!weft_null_get_opts(bdev) && !weft_bdev_visit_bases(bdev, look_at_disk, traits))
		traits->lasts = true;
}

bool weft_base_is_volatile(struct weft_bdev *base)
{
	struct traits traits = { 0 };

	look_at_disk(base, &traits);
	return !traits.lasts;
}

bool weft_base_is_untouched(struct weft_bdev *base)
{
	struct traits traits = { 0 };

	look_at_disk(base, &traits);
	return !traits.lasts && !traits.is_written;
}
