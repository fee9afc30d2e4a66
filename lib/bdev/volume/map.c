#include "bdev/volume/map.h"

#include <stdlib.h>

enum {
	BRANCH_SPANS = WEFT_MAP_FANOUT * WEFT_MAP_FANOUT,
	LEAVES_FREED_AT_ONCE = 4,
};

static void *reach_node(_Atomic(void *) *link, size_t size)
{
	void *node = atomic_load_explicit(link, memory_order_acquire);

	if (node)
		return node;

	void *made = calloc(1, size);

	if (!made || atomic_compare_exchange_strong(link, &node, made))
		return made;
	free(made);
	return node;
}

_Atomic uintptr_t *weft_map_reach(struct weft_map *map, uint32_t span)
{
	struct weft_map_branch *branch = reach_node(&map->branches[span / BRANCH_SPANS], sizeof(*branch));

	if (!branch)
		return NULL;

	struct weft_map_leaf *leaf =
		reach_node(&branch->leaves[span / WEFT_MAP_FANOUT % WEFT_MAP_FANOUT], sizeof(*leaf));

	return leaf ? &leaf->slots[span % WEFT_MAP_FANOUT] : NULL;
}

void weft_map_put(struct weft_map *map, uint32_t span, uintptr_t slot)
{
	struct weft_map_leaf *leaf = weft_map_leaf(map, span);
	uint64_t *occupied = &leaf->occupied[span % WEFT_MAP_FANOUT / 64], bit = UINT64_C(1) << span % 64;

	atomic_store_explicit(&leaf->slots[span % WEFT_MAP_FANOUT], slot, memory_order_release);
	*occupied = slot ? *occupied | bit : *occupied & ~bit;
}

uint32_t weft_map_next(const struct weft_map *map, uint32_t span)
{
	while (span < WEFT_SPANS_MAX) {
		const struct weft_map_leaf *leaf = weft_map_leaf(map, span);

		if (!leaf) {
			span = (span | (map->branches[span / BRANCH_SPANS] ? WEFT_MAP_FANOUT - 1
									   : BRANCH_SPANS - 1)) +
			       1;
			continue;
		}

		uint64_t rest = leaf->occupied[span % WEFT_MAP_FANOUT / 64] >> span % 64;

		if (rest)
			return span + (uint32_t)__builtin_ctzll(rest);
		span = (span | 63) + 1;
	}
	return WEFT_SPANS_MAX;
}

static void free_leaf(struct weft_map_leaf *leaf)
{
	for (unsigned i = 0; i < WEFT_MAP_FANOUT; i++) {
		uintptr_t slot = atomic_load_explicit(&leaf->slots[i], memory_order_relaxed);

		if (slot && !(slot & 1))
			free(weft_map_pointer(slot));
	}
	free(leaf);
}

bool weft_map_free_some(struct weft_map *map)
{
	unsigned freed = 0;

	for (unsigned i = 0; i < WEFT_MAP_BRANCHES; i++) {
		struct weft_map_branch *branch = map->branches[i];

		if (!branch)
			continue;
		for (unsigned j = 0; j < WEFT_MAP_FANOUT; j++) {
			if (!branch->leaves[j])
				continue;
			if (freed++ == LEAVES_FREED_AT_ONCE)
				return true;
			free_leaf(branch->leaves[j]);
			branch->leaves[j] = NULL;
		}
		free(branch);
		map->branches[i] = NULL;
	}
	return false;
}

void weft_map_free(struct weft_map *map)
{
	while (weft_map_free_some(map))
		;
}
