/* A change to one chunk of one layer: it locks the blocks, moves their data, sets the map and logs. Home
 * only. */
#pragma once

#include "bdev/volume/layer.h"

enum {
	WEFT_BOUNCES = 16, /* buffers of a chunk each, for data that a host has not supplied */
	WEFT_WORK_BUCKETS = 1024,
};

enum weft_piece_kind {
	WEFT_PIECE_WRITE, /* a host's data, or zeroes within one block */
	WEFT_PIECE_ERASE, /* whole blocks become zeroes, and their space goes back */
	WEFT_PIECE_COPY,  /* the layer gets its own copy of what it reads from beneath */
	WEFT_PIECE_FOLD,  /* it takes the chunk over from its hidden parent, which no other layer reads there
			   */
};

struct weft_piece_order {
	enum weft_piece_kind kind;
	struct weft_layer *layer;
	uint32_t chunk;
	uint32_t from, to; /* bytes within the chunk; a copy and a fold take all */

	const struct weft_bdev_io *host; /* for the first two kinds */
	uint64_t host_offset;            /* of `from` in its data */

	struct weft_layer *hidden;     /* the parent that a sweep is emptying; else NULL */
	const struct weft_layer *stop; /* otherwise a copy takes what lies above this, or above nothing */
	bool copies_outside;           /* and then perhaps the outside parent too */

	void (*done)(struct weft_store *store, void *owner, uint16_t status);
	void *owner;
};

struct weft_pieces {
	struct weft_chunk_work *buckets[WEFT_WORK_BUCKETS];
	unsigned bounces_taken;              /* a bit for each */
	struct weft_list awaiting_bounce[2]; /* hosts' pieces, and then the sweep's */
	struct weft_list awaiting_stillness; /* of their layer's parent */
};

/* `done` runs exactly once, perhaps inside this call. The change is then in the log, but not yet written. */
void weft_piece_start(struct weft_store *store, const struct weft_piece_order *order);

/* Whether any piece has, or waits for, a chunk of the span. */
bool weft_pieces_touch_span(const struct weft_pieces *pieces, const struct weft_layer *layer, uint32_t span);
