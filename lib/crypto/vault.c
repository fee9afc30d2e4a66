/* Keys and OpenSSL's objects are small and many, so this cuts up the pages of util/undumped.h. */
#include "crypto/vault.h"

#include <openssl/crypto.h>
#include <pthread.h>

#include "util/common.h"
#include "util/undumped.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif

/* A sanitizer can watch only its own heap. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || __has_feature(address_sanitizer) ||     \
	__has_feature(thread_sanitizer)
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif

enum {
	SMALLEST = 64,
	SIZES = 6, /* each twice the one before; a larger block has pages of its own */
	LARGEST = SMALLEST << (SIZES - 1),
	SLAB_BYTES = 16 << 10,
	SPARES_MAX = 8,
	SWEPT_BYTES = 32 << 10,
};

struct block {
	size_t size; /* as it was asked for */
	struct block *next_free;
	_Alignas(max_align_t) char bytes[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct block *free_blocks[SIZES];

/* Of the smallest size. */
static _Thread_local struct {
	struct block *first;
	unsigned room;
	bool is_set_up;
} spares;
static pthread_key_t thread_end;
static bool has_thread_end;

static void push(struct block **list, struct block *block)
{
	block->next_free = *list;
	*list = block;
}

static struct block *pop(struct block **list)
{
	struct block *block = *list;

	if (block)
		*list = block->next_free;
	return block;
}

static unsigned list_for(size_t total)
{
	unsigned index = 0;

	while ((size_t)SMALLEST << index < total)
		index++;
	return index;
}

static struct block *take_shared(unsigned index)
{
	pthread_mutex_lock(&mutex);

	char *slab = free_blocks[index] ? NULL : weft_undumped_alloc(SLAB_BYTES);

	for (size_t at = 0; slab && at < SLAB_BYTES; at += (size_t)SMALLEST << index)
		push(&free_blocks[index], (struct block *)(slab + at));

	struct block *block = pop(&free_blocks[index]);

	pthread_mutex_unlock(&mutex);
	return block;
}

static void put_shared(struct block *block)
{
	pthread_mutex_lock(&mutex);
	push(&free_blocks[list_for(sizeof(*block) + block->size)], block);
	pthread_mutex_unlock(&mutex);
}

static void give_up_spares(void *unused)
{
	spares.room = 0;
	while (spares.first)
		put_shared(pop(&spares.first));
}

static bool has_room_for_spare(void)
{
	if (!spares.is_set_up && has_thread_end) {
		spares.is_set_up = true;
		spares.room = pthread_setspecific(thread_end, &spares) ? 0 : SPARES_MAX;
	}
	return spares.room;
}

static void *allocate(size_t size, const char *file, int line)
{
	struct block *block;
	size_t total;

	if (__builtin_add_overflow(size, sizeof(*block), &total))
		return NULL;
	if (IS_SANITIZED) {
		block = malloc(total);
	} else if (total <= SMALLEST && spares.first) {
		block = pop(&spares.first);
		spares.room++;
	} else {
		block = total > LARGEST ? weft_undumped_alloc(total) : take_shared(list_for(total));
	}
	if (!block)
		return NULL;
	block->size = size;
	return block->bytes;
}

static struct block *block_of(void *memory)
{
	return (struct block *)memory - 1;
}

static void release(void *memory, const char *file, int line)
{
	if (!memory)
		return;

	struct block *block = block_of(memory);
	size_t total = sizeof(*block) + block->size;

	if (IS_SANITIZED) {
		free(block);
	} else if (total <= SMALLEST && has_room_for_spare()) {
		push(&spares.first, block);
		spares.room--;
	} else if (total > LARGEST) {
		weft_undumped_free(block);
	} else {
		put_shared(block);
	}
}

static void *reallocate(void *old, size_t size, const char *file, int line)
{
	void *memory = size ? allocate(size, file, line) : NULL;

	if (memory && old)
		memcpy(memory, old, WEFT_MIN(size, block_of(old)->size));
	if (memory || !size)
		release(old, file, line);
	return memory;
}

void *weft_vault_alloc(size_t size)
{
	void *memory = allocate(size, NULL, 0);

	return memory ? memset(memory, 0, size) : NULL;
}

void weft_vault_free(void *memory)
{
	if (memory)
		explicit_bzero(memory, block_of(memory)->size);
	release(memory, NULL, 0);
}

bool weft_vault_take_in_openssl(void)
{
	has_thread_end = pthread_key_create(&thread_end, give_up_spares) == 0;
	return CRYPTO_set_mem_functions(allocate, reallocate, release);
}

/* A dump has each thread's registers, and a sleeping thread's still hold what memcpy() last moved. */
static void clear_vector_registers(void)
{
#if defined(__x86_64__)
	/* The compiler keeps nothing in them across the call that this follows. */
	if (__builtin_cpu_supports("avx512f"))
		__asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
				 "vpxord %%zmm\\n, %%zmm\\n, %%zmm\\n\n.endr" ::
					 : "memory");
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroall" ::: "memory");
	else
		__asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
				 "pxor %%xmm\\n, %%xmm\\n\n.endr" ::
					 : "memory");
#elif defined(__aarch64__)
	/* Callers keep the low halves of v8 to v15. Any write also clears the rest of an SVE register. */
	__asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
			 "movi v\\n\\().16b, #0\n.endr\n"
			 ".irp n,8,9,10,11,12,13,14,15\n"
			 "fmov d\\n, d\\n\n.endr" ::
				 : "memory");
#endif
}

/* Called through a pointer that the compiler cannot follow, so that it assumes nothing of the registers. */
static void sweep(void)
{
	char stack[SWEPT_BYTES];

	explicit_bzero(stack, sizeof(stack));
	clear_vector_registers();
}

void weft_vault_sweep(void)
{
	static void (*volatile const call)(void) = sweep;

	call();
}

void weft_vault_sweep_registers(void)
{
	static void (*volatile const call)(void) = clear_vector_registers;

	call();
}
