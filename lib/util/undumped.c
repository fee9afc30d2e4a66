/*
 * Blocks of one size, a power of two, are cut from a slab. Slabs are never unmapped, since holes would use up
 * the process's mappings; a free block gives back its pages instead. A larger block is a slab by itself.
 */
#include "util/undumped.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/common.h"

enum {
	BLOCK_BYTES_MIN = 4 << 10,
	SIZES = 9,
	BLOCK_BYTES_MAX = BLOCK_BYTES_MIN << (SIZES - 1),
	SLAB_BYTES = 4 * BLOCK_BYTES_MAX,
	WARM_BYTES_MAX = 2 << 20, /* of each size */
};

#ifdef WEFT_UNDUMPED_BY_MALLOC

void *weft_undumped_alloc(size_t size_bytes)
{
	void *memory;

	return posix_memalign(&memory, BLOCK_BYTES_MIN, size_bytes) ? NULL : memory;
}

void weft_undumped_free(void *memory)
{
	free(memory);
}

#else

/* Has the first page of a slab, which is aligned to SLAB_BYTES. */
struct slab {
	size_t size_bytes;
	struct shelf *shelf; /* NULL if it is one large block */
};

/* The free blocks of one size. Those that still have pages fill `blocks` from the start, the rest from the
 * end.
 */
static struct shelf {
	void **blocks;
	size_t room, warm, cold;
} shelves[SIZES];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static size_t page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t block_bytes(const struct shelf *shelf)
{
	return (size_t)BLOCK_BYTES_MIN << (shelf - shelves);
}

/* Returns what follows its first page. */
static char *map_slab(size_t size_bytes, struct shelf *shelf)
{
	char *start = mmap(NULL, size_bytes + SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	if (start == MAP_FAILED)
		return NULL;

	size_t head = -(uintptr_t)start % SLAB_BYTES;
	char *base = start + head;

	if (head)
		munmap(start, head);
	munmap(base + size_bytes, SLAB_BYTES - head);
	if (madvise(base, size_bytes, MADV_DONTDUMP)) {
		munmap(base, size_bytes);
		return NULL;
	}
	if (shelf)
		madvise(base, size_bytes, MADV_NOHUGEPAGE); /* or one small block would take 2 MiB */
	*(struct slab *)base = (struct slab){ size_bytes, shelf };
	return base + page_bytes();
}

/* For an empty shelf. It gets room for every block that there is, so that freeing cannot fail. */
static void restock(struct shelf *shelf)
{
	size_t count = (SLAB_BYTES - page_bytes()) / block_bytes(shelf);
	void **blocks = reallocarray((void *)shelf->blocks, shelf->room + count, sizeof(*blocks));

	if (!blocks)
		return;
	shelf->blocks = blocks;

	char *first = map_slab(SLAB_BYTES, shelf);

	if (!first)
		return;
	for (size_t i = 0; i < count; i++)
		blocks[shelf->room++] = first + i * block_bytes(shelf);
	shelf->cold = count;
}

static void *take(struct shelf *shelf)
{
	if (shelf->warm)
		return shelf->blocks[--shelf->warm];
	if (!shelf->cold)
		restock(shelf);
	return shelf->cold ? shelf->blocks[shelf->room - shelf->cold--] : NULL;
}

void *weft_undumped_alloc(size_t size_bytes)
{
	struct shelf *shelf = shelves;

	if (size_bytes > SIZE_MAX / 2)
		return NULL;
	if (size_bytes > BLOCK_BYTES_MAX)
		return map_slab(page_bytes() + weft_round_up(size_bytes, page_bytes()), NULL);
	/* A block that shared a page with another could not give it back. */
	for (size_t least = WEFT_MAX(size_bytes, page_bytes()); block_bytes(shelf) < least;)
		shelf++;
	pthread_mutex_lock(&mutex);

	void *block = take(shelf);

	pthread_mutex_unlock(&mutex);
	return block;
}

static void put_back(struct shelf *shelf, void *block)
{
	pthread_mutex_lock(&mutex);
	if (shelf->warm < WARM_BYTES_MAX / block_bytes(shelf)) {
		shelf->blocks[shelf->warm++] = block;
	} else {
		pthread_mutex_unlock(&mutex);
		madvise(block, block_bytes(shelf), MADV_DONTNEED);
		pthread_mutex_lock(&mutex);
		shelf->blocks[shelf->room - ++shelf->cold] = block;
	}
	pthread_mutex_unlock(&mutex);
}

void weft_undumped_free(void *memory)
{
	if (!memory)
		return;

	struct slab *slab = (struct slab *)((char *)memory - (uintptr_t)memory % SLAB_BYTES);

	if (slab->shelf)
		put_back(slab->shelf, memory);
	else
		munmap(slab, slab->size_bytes);
}

#endif
