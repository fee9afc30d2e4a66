/* Taking over a store that SPDK wrote, in place. The rules of bdev/volume/store.h hold here too. */
#pragma once

#include "bdev/volume/store.h"

struct weft_foreign_volume {
	char name[WEFT_STORE_NAME_MAX + 1];
	struct weft_uuid uuid;
	struct weft_uuid outside_parent; /* zero for none */
	int parent;                      /* an index into `volumes`, or -1 */
	enum weft_clear_method clear_method;
	bool is_thin, is_read_only, is_snapshot;
	uint64_t cluster_count;
	uint32_t *clusters; /* where each is, counted from the start of the disk; 0 for a hole */
};

/* A store as it was read, and found sound: no cluster is owned twice, no parent is circular, and so on. */
struct weft_foreign_store {
	char name[WEFT_STORE_NAME_MAX + 1];
	struct weft_uuid uuid;
	uint32_t block_size; /* of its volumes */
	uint32_t cluster_bytes;
	uint64_t cluster_count;     /* all, from the start of the disk */
	uint64_t metadata_clusters; /* the first so many */
	/* A bit for each 4 KiB of those, lowest first: set if SPDK needs it in order to open the store. */
	uint8_t *metadata_in_use;
	unsigned volume_count;
	struct weft_foreign_volume *volumes; /* in order of creation */
};

/*
 * Until the one write that replaces the signature, the disk is SPDK's and whole. The store is then open, as
 * after weft_store_open(). A dry run makes every check and writes nothing. The base must have no user.
 */
int weft_store_import(struct weft_bdev *base, const struct weft_foreign_store *foreign, bool is_dry_run,
		      struct weft_error *error);
