#include "env/reserve.h"

#include <glob.h>
#include <pthread.h>
#include <sys/mman.h>

#include "env/sysfile.h"
#include "util/common.h"

#define POOL_PREFIX "/sys/kernel/mm/hugepages/hugepages-"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t wanted_bytes, only_page_kib, lent_bytes;

/* A mapping that is never touched. The sizes are those of hugetlb.c. */
static struct reservation {
	int page_shift;
	void *base;
	size_t size_bytes;
} reservations[] = { { 21 }, { 25 }, { 29 }, { 30 } };

uint64_t weft_free_hugepages_mib(uint64_t page_kib)
{
	uint64_t total_kib = 0;
	glob_t pools;

	if (glob(POOL_PREFIX "*kB", 0, NULL, &pools) != 0)
		return 0;
	for (size_t i = 0; i < pools.gl_pathc; i++) {
		const char *pool = pools.gl_pathv[i];
		uint64_t pool_page_kib = strtoull(pool + strlen(POOL_PREFIX), NULL, 10);
		uint64_t unused = 0, promised = 0;

		weft_sysfile_number(&unused, pool, "free_hugepages");
		weft_sysfile_number(&promised, pool, "resv_hugepages");
		if (!page_kib || page_kib == pool_page_kib)
			total_kib += (unused - WEFT_MIN(unused, promised)) * pool_page_kib;
	}
	globfree(&pools);
	return total_kib / 1024;
}

/* Returns how much of `missing` these pages cover, with those that are left free for a loan. */
static uint64_t reserve(struct reservation *reservation, uint64_t missing)
{
	uint64_t page = UINT64_C(1) << reservation->page_shift;
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | reservation->page_shift << MAP_HUGE_SHIFT;

	if (reservation->size_bytes)
		munmap(reservation->base, reservation->size_bytes);
	reservation->size_bytes = 0;
	if (!missing || (only_page_kib && only_page_kib != page >> 10))
		return 0;

	uint64_t free_bytes = weft_free_hugepages_mib(page >> 10) << 20;
	uint64_t covered = WEFT_MIN(weft_round_up(missing, page), free_bytes);
	uint64_t loan = lent_bytes ? weft_round_up(lent_bytes, page) + page : 0;
	uint64_t size_bytes = covered - WEFT_MIN(covered, loan);

	reservation->base = size_bytes ? mmap(NULL, size_bytes, PROT_NONE, flags, -1, 0) : MAP_FAILED;
	if (reservation->base != MAP_FAILED) {
		madvise(reservation->base, size_bytes, MADV_DONTDUMP);
		reservation->size_bytes = size_bytes;
	}
	return WEFT_MIN(covered, missing);
}

/* With the mutex. */
static void settle(void)
{
	uint64_t used_kib = 0;

	weft_sysfile_field(&used_kib, "/proc/self", "status", "HugetlbPages");

	uint64_t missing = wanted_bytes - WEFT_MIN(wanted_bytes, used_kib << 10);

	for (size_t i = 0; i < WEFT_COUNT_OF(reservations); i++)
		missing -= reserve(&reservations[i], missing);
}

void weft_reserve_set(uint64_t mib, uint64_t page_kib)
{
	pthread_mutex_lock(&mutex);
	wanted_bytes = WEFT_MIN(mib, WEFT_WHOLE_RESERVE >> 20) << 20;
	only_page_kib = page_kib;
	settle();
	pthread_mutex_unlock(&mutex);
}

void weft_reserve_lend(size_t size_bytes)
{
	pthread_mutex_lock(&mutex);
	lent_bytes += WEFT_MIN(size_bytes, WEFT_WHOLE_RESERVE);
	if (wanted_bytes)
		settle();
	pthread_mutex_unlock(&mutex);
}

void weft_reserve_recall(size_t size_bytes)
{
	pthread_mutex_lock(&mutex);
	lent_bytes -= WEFT_MIN(size_bytes, WEFT_WHOLE_RESERVE);
	if (wanted_bytes)
		settle();
	pthread_mutex_unlock(&mutex);
}
