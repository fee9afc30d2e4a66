/* The layers of a store, and the transactions that change which there are and how they stand on each other.
 */
#pragma once

#include "bdev/volume/layer.h"

struct weft_catalog {
	struct weft_layer **layers; /* by number */
	uint32_t id_end;            /* none from here on has been used */
	uint32_t count;
	uint64_t ids_taken[(WEFT_LAYERS_MAX + 1) / 64];
	uint64_t last_order;
	char store_name[WEFT_STORE_NAME_MAX + 1];
	struct weft_transaction *transaction; /* that is waiting for its layers to fall still */
};

/* Home's, or the opener's. The record of a new layer has its number. */
void weft_catalog_add(struct weft_catalog *catalog, struct weft_layer *layer);
bool weft_catalog_take_id(struct weft_catalog *catalog, uint32_t id); /* false if it was taken */
void weft_catalog_release_id(struct weft_catalog *catalog, uint32_t id);

/* Makes a layer's pointers follow its record. */
void weft_catalog_link(struct weft_store *store, struct weft_layer *layer, struct weft_outside *outside);

/* Takes an empty layer out. Its children pass to its parent. The caller then disposes of it. */
void weft_catalog_drop(struct weft_store *store, struct weft_layer *layer);

/* The layer of the volume that users are told is its parent, or NULL. */
struct weft_layer *weft_layer_origin(const struct weft_layer *layer);

bool weft_layer_chain_is_damaged(const struct weft_layer *layer);
