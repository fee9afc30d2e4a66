/*
 * The product's memory: counted, refused now and then, and dirty when new. What it frees is poisoned and kept
 * until the story ends, so that a late use shows without a sanitizer too.
 */
#include <errno.h>
#include <search.h>

#include "env/anon.h"
#include "env/memfile.h"
#include "env/pages.h"
#include "system.h"
#include "util/undumped.h"

enum {
	BUCKETS = 1024,
	JUNK = 0xa5,
	JUNK_BYTES_MAX = 2 << 10,
	POISON = 0xdd,
	POISON_BYTES_MAX = 8 << 10,
	PAGE_BYTES = 4096,
};

struct block {
	struct block *next;
	uint8_t *memory;
	size_t size, poison_bytes;
	uint64_t step;
};

__attribute__((weak)) void __asan_init(void);

uint32_t sim_pool_counts[2][WEFT_BUF_CLASSES];

static struct block *live[BUCKETS], *freed;
static size_t live_count, index_entries, pools_made;

static struct block **find(const void *memory)
{
	struct block **at = &live[((uintptr_t)memory >> 6) % BUCKETS];

	while (*at && (*at)->memory != memory)
		at = &(*at)->next;
	return at;
}

static struct block *take(size_t alignment, size_t size)
{
	if (sim_refuses("memory")) {
		errno = ENOMEM;
		return NULL;
	}

	uint8_t *memory = alignment ? __real_aligned_alloc(alignment, size) : __real_malloc(size);
	struct block *block = sim_allocate(sizeof(*block));

	SIM_REQUIRE(memory, "the simulator is out of memory");
	*block = (struct block){ NULL, memory, size, WEFT_MIN(size, POISON_BYTES_MAX), sim.steps };
	*find(memory) = block;
	live_count++;
	return block;
}

static void *dirty(const struct block *block)
{
	return block ? memset(block->memory, JUNK, WEFT_MIN(block->size, JUNK_BYTES_MAX)) : NULL;
}

SIM_WRAP(void *, malloc, size_t size)
{
	return dirty(take(0, size));
}

SIM_WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
	return dirty(take(alignment, size));
}

SIM_WRAP(void *, calloc, size_t count, size_t size)
{
	const struct block *block = take(0, count * size);

	return block ? memset(block->memory, 0, block->size) : NULL;
}

SIM_WRAP(void *, weft_vault_alloc, size_t size)
{
	return __wrap_calloc(1, size);
}

static void require_not_freed(const void *memory)
{
	for (const struct block *block = freed; block; block = block->next)
		SIM_REQUIRE(block->memory != memory, "a block of %zu bytes was freed twice", block->size);
}

SIM_WRAP(void, free, void *memory)
{
	if (!memory)
		return;

	struct block **at = find(memory), *block = *at;

	if (block) {
		*at = block->next;
		live_count--;
	} else {
		require_not_freed(memory);
	}
	if (!block || __asan_init) {
		__real_free(memory);
		return;
	}
	memset(memory, POISON, block->poison_bytes);
	block->next = freed;
	freed = block;
}

SIM_WRAP(void, weft_vault_free, void *memory)
{
	__wrap_free(memory);
}

SIM_WRAP(void *, realloc, void *memory, size_t size)
{
	const struct block *old = *find(memory);
	void *moved = __wrap_malloc(size);

	SIM_REQUIRE(old || !memory, "a block that is not the product's was resized");
	if (moved && old) {
		memcpy(moved, memory, WEFT_MIN(size, old->size));
		__wrap_free(memory);
	}
	return moved;
}

SIM_WRAP(void *, reallocarray, void *memory, size_t count, size_t size)
{
	return __wrap_realloc(memory, count * size);
}

/* These two allocate inside the C library, out of our sight. */
SIM_WRAP(void *, tsearch, const void *key, void **root, __compar_fn_t compare)
{
	void *node = tfind(key, root, compare);

	if (node || sim_refuses("memory for an index"))
		return node;
	index_entries++;
	return __real_tsearch(key, root, compare);
}

SIM_WRAP(void *, tdelete, const void *key, void **root, __compar_fn_t compare)
{
	void *parent = __real_tdelete(key, root, compare);

	index_entries -= parent != NULL;
	return parent;
}

/* So RAM disks come from this heap too. */
SIM_WRAP(int, weft_memfile_create, struct weft_memfile *file, size_t size_bytes, int numa_node)
{
	return -ENOTSUP;
}

SIM_WRAP(int, weft_pages_check_headroom, size_t size_bytes, size_t taken_bytes, struct weft_error *error)
{
	return 0;
}

int weft_anon_map(struct weft_region *region, int numa_node, unsigned flags, struct weft_error *error)
{
	struct block *block = take(PAGE_BYTES, weft_round_up(region->size_bytes, PAGE_BYTES));

	if (!block)
		return weft_fail(error, -ENOMEM, "cannot map memory");
	region->base = block->memory;
	/* Clearing whole pools would take most of a story's time, and only a RAM disk counts on it. */
	if (flags & WEFT_REGION_POPULATE)
		block->poison_bytes = block->size;
	memset(region->base, 0, block->poison_bytes);
	return 0;
}

void weft_anon_unmap(const struct weft_region *region)
{
	__wrap_free(region->base);
}

void *weft_undumped_alloc(size_t size_bytes)
{
	return dirty(take(PAGE_BYTES, weft_round_up(size_bytes, PAGE_BYTES)));
}

void weft_undumped_free(void *memory)
{
	__wrap_free(memory);
}

/* A poll group makes its pool for I/O first. */
SIM_WRAP(struct weft_bufpool *, weft_bufpool_create, struct weft_reactor *reactor, const uint32_t *counts,
	 struct weft_error *error)
{
	struct weft_bufpool *pool =
		__real_weft_bufpool_create(reactor, sim_pool_counts[pools_made % 2], error);

	pools_made = pool ? pools_made + 1 : 0;
	return pool;
}

void sim_heap_finish(void)
{
	for (size_t i = 0; live_count && i < BUCKETS; i++)
		SIM_REQUIRE(!live[i], "%zu blocks were never freed, one of them of %zu bytes, from step %llu",
			    live_count, live[i]->size, (unsigned long long)live[i]->step);
	SIM_REQUIRE(!index_entries, "%zu entries were left in indexes", index_entries);
	for (; freed; freed = freed->next) {
		const uint8_t *bytes = freed->memory;

		SIM_REQUIRE(!freed->poison_bytes || (bytes[0] == POISON &&
						     !memcmp(bytes, bytes + 1, freed->poison_bytes - 1)),
			    "a block of %zu bytes, from step %llu, was written after it was freed",
			    freed->size, (unsigned long long)freed->step);
		__real_free(freed->memory);
	}
}
