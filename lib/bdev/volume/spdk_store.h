/* Reading a volume store that SPDK wrote. */
#pragma once

#include "bdev/volume/import.h"

enum {
	/* The sizes of all volumes together, in clusters. Each takes 4 bytes of address space. */
	WEFT_SPDK_MAPPED_CLUSTERS_MAX = 1 << 28,
};

/*
 * For a control thread that holds or claims the base; lets go of the admin lock, and writes nothing. A
 * snapshot that was half made or half removed is kept or left out as SPDK would. NULL on failure: -EINVAL if
 * there is no such store; -EILSEQ if it is damaged; -ENOTSUP for what is unknown or past a limit; -EIO;
 * -ENOMEM.
 */
struct weft_foreign_store *weft_spdk_store_read(struct weft_bdev *base, struct weft_error *error);

/* Takes NULL too. */
void weft_spdk_store_free(struct weft_foreign_store *store);
