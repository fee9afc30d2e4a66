/*
 * A sparse array with one word for each span. Any thread may read it without a lock. A word that is odd is
 * the user's own, and any other but 0 points to memory from malloc(), which goes with the map.
 */
#pragma once

#include <stdatomic.h>

#include "bdev/volume/format.h"

enum {
	WEFT_MAP_SHIFT = 9,
	WEFT_MAP_FANOUT = 1 << WEFT_MAP_SHIFT,
	WEFT_MAP_BRANCHES = WEFT_SPANS_MAX >> 2 * WEFT_MAP_SHIFT,
};

struct weft_map_leaf {
	_Atomic uintptr_t slots[WEFT_MAP_FANOUT];
	uint64_t occupied[WEFT_MAP_FANOUT / 64];
};

struct weft_map_branch {
	_Atomic(void *) leaves[WEFT_MAP_FANOUT];
};

/* Starts out zeroed. */
struct weft_map {
	_Atomic(void *) branches[WEFT_MAP_BRANCHES];
};

static inline struct weft_map_leaf *weft_map_leaf(const struct weft_map *map, uint32_t span)
{
	const struct weft_map_branch *branch =
		atomic_load_explicit(&map->branches[span >> 2 * WEFT_MAP_SHIFT], memory_order_acquire);

	if (!branch)
		return NULL;
	return atomic_load_explicit(&branch->leaves[(span >> WEFT_MAP_SHIFT) % WEFT_MAP_FANOUT],
				    memory_order_acquire);
}

static inline uintptr_t weft_map_get(const struct weft_map *map, uint32_t span)
{
	const struct weft_map_leaf *leaf = weft_map_leaf(map, span);

	return leaf ? atomic_load_explicit(&leaf->slots[span % WEFT_MAP_FANOUT], memory_order_acquire) : 0;
}

static inline void *weft_map_pointer(uintptr_t slot)
{
	return (void *)(slot & ~(uintptr_t)1); /* NOLINT(performance-no-int-to-ptr) */
}

/* Any thread. Makes room for the span's word; NULL if there is no memory. */
_Atomic uintptr_t *weft_map_reach(struct weft_map *map, uint32_t span);

/* The next two are for a map that has one writer, and only for that. The span has been reached. */
void weft_map_put(struct weft_map *map, uint32_t span, uintptr_t slot);

/* The first span from this one on whose word is not 0, or WEFT_SPANS_MAX. */
uint32_t weft_map_next(const struct weft_map *map, uint32_t span);

/* Frees a bounded part of a map that nobody reads any more. False once nothing is left. */
bool weft_map_free_some(struct weft_map *map);
void weft_map_free(struct weft_map *map);
