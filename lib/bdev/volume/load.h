/*
 * Reading a store from its base: the super block, the checkpoint and the log. Nothing is written. A control
 * thread does this before the store runs, and has the admin lock only for its I/O.
 */
#pragma once

#include "bdev/volume/engine.h"

enum {
	WEFT_LOAD_CHUNKS = 32, /* that are read at once */
};

struct weft_loader {
	struct weft_store *store;
	const struct weft_store_open_opts *opts;
	struct weft_error *error;
	struct weft_region *region;
	bool has_read_error, has_loss;
};

/* With the admin lock, which it lets go of. The store has its region and lanes, and gets all the rest. */
int weft_store_load(struct weft_store *store, const struct weft_store_open_opts *opts,
		    struct weft_error *error);

/* ---- reader.c ---- */

/* Up to WEFT_LOAD_CHUNKS of one copy, side by side. */
struct weft_loaded_chunks {
	char *bytes;
	uint16_t unreadable[WEFT_LOAD_CHUNKS]; /* a bit for each block, which is then zeroes */
};

/*
 * Each copy has a buffer of its own. `wanted` has a mask of blocks for each chunk, or is NULL for all. Fails
 * only if the base does, for some other reason than a bad block.
 */
int weft_load_chunks(struct weft_loader *loader, const struct weft_chunk_pair *pairs, const uint16_t *wanted,
		     unsigned count, unsigned copy, struct weft_loaded_chunks *loaded);

/* Into the first copy's buffer. `io` has its op and range. */
uint16_t weft_load_submit(struct weft_loader *loader, struct weft_bdev_io *io);

void weft_load_report(struct weft_loader *loader, bool is_lost, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* -EILSEQ. The text completes "it is damaged: ...". */
int weft_load_refuse(struct weft_loader *loader, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* ---- rebuild.c: the layers, from what is read. Nothing that is read is trusted. ---- */

int weft_load_layer_record(struct weft_loader *loader, const struct weft_layer_record *record);

/* One that no record has described is made up, so that its data is kept. NULL on failure. */
struct weft_layer *weft_load_find_layer(struct weft_loader *loader, uint32_t id);

/* An item with empty masks clears its chunk, or with `is_span` its span. */
int weft_load_item(struct weft_loader *loader, struct weft_layer *layer, struct weft_map_item item,
		   bool is_span);

void weft_layer_add_damage(struct weft_layer *layer, struct weft_span_range range);

/* ---- replay.c ---- */

int weft_load_log(struct weft_loader *loader);

/* ---- mend.c ---- */

/* Links the layers and takes their chunks. Whatever contradicts the rest is cut off, and marked as damaged.
 */
int weft_load_finish(struct weft_loader *loader);
