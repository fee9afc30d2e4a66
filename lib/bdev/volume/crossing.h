/* What the files of bdev/volume/handover.h share. */
#pragma once

#include "bdev/volume/engine.h"
#include "bdev/volume/handover.h"

/* What the description has of a store, beside its base's name, its layers' records and its journal. */
struct weft_store_outline {
	char name[WEFT_STORE_NAME_MAX + 1];
	struct weft_uuid uuid;
	uint32_t sector_bytes, cluster_bytes, total_chunks, metadata_chunks, clear_method;
	bool is_read_only, has_cache;
};

extern const struct weft_note_member weft_store_outline_members[];

/* ---- inherit.c: the successor's hooks ---- */

int weft_stores_prepare(struct weft_note description, struct weft_error *error);
int weft_stores_unpack(struct weft_note state, struct weft_error *error);
void weft_stores_wake(void);

/* ---- progress.c: how far the log, the checkpoint and the reclaiming have come ---- */

/* Home, while the store is paused and has no I/O. */
void weft_store_pack_progress(const struct weft_store *store, struct weft_parcel *out);

/* The store has its final maps, and does not run yet. */
int weft_store_unpack_progress(struct weft_store *store, struct weft_note note, struct weft_error *error);

/* -EPROTO. `part` completes "... has an impossible ...". */
int weft_store_refuse_note(const struct weft_store *store, const char *part, struct weft_error *error);
