/* The chunks that pieces are working on, with a lock for each of their blocks. Home only. */
#pragma once

#include "bdev/volume/piece.h"

struct weft_chunk_work {
	struct weft_chunk_work *next;
	struct weft_layer *layer;
	uint32_t chunk;
	uint32_t place; /* taken for a first write, and not yet in the map */
	uint16_t locked;
	unsigned users;
	struct weft_list waiters;
};

/* NULL if there is no memory. */
struct weft_chunk_work *weft_work_join(struct weft_pieces *pieces, struct weft_layer *layer, uint32_t chunk);
void weft_work_leave(struct weft_store *store, struct weft_chunk_work *work);

/* The chunk of the base that new blocks go to, which is taken if need be. Fails as weft_space_take() does. */
int weft_work_place(struct weft_store *store, struct weft_chunk_work *work, bool is_whole, uint32_t *place);

/* Before `place` is put in the map, which counts it from then on. */
void weft_work_hand_over(struct weft_chunk_work *work, uint32_t place);
