#include "env/pages.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "env/headroom.h"
#include "util/common.h"

#define MIB ((size_t)1 << 20)
/* Left over for connections, buffers and the kernel. */
#define RESERVE_BYTES (64 * MIB)

size_t weft_page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

size_t weft_whole_mib(size_t bytes)
{
	return bytes / MIB + (bytes % MIB != 0);
}

int weft_pages_check_headroom(size_t size_bytes, size_t taken_bytes, struct weft_error *error)
{
	struct weft_headroom headroom = weft_headroom("");
	uint64_t spare = headroom.bytes - WEFT_MIN(headroom.bytes, RESERVE_BYTES);

	/* Page tables take 8 bytes for each 4 KiB. */
	spare -= spare / 512;
	if (size_bytes - taken_bytes <= spare)
		return 0;
	return weft_fail(error, -ENOMEM,
			 "%zu MiB of memory are needed, but %s has only %" PRIu64 " MiB to spare",
			 weft_whole_mib(size_bytes), headroom.limiter, (spare + taken_bytes) / MIB);
}

static char *map_aligned(size_t length, int protection)
{
	char *start = mmap(NULL, length + WEFT_THP_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return start;

	size_t head = -(uintptr_t)start % WEFT_THP_BYTES;

	if (head)
		munmap(start, head);
	munmap(start + head + length, WEFT_THP_BYTES - head);
	return start + head;
}

void *weft_pages_map(size_t size_bytes, int fd)
{
	if (size_bytes > SIZE_MAX / 2) {
		errno = ENOMEM;
		return MAP_FAILED;
	}

	size_t length = weft_round_up(size_bytes, weft_page_bytes());
	char *base = map_aligned(length, fd < 0 ? PROT_READ | PROT_WRITE : PROT_NONE);

	if (base == MAP_FAILED)
		return base;
	if (fd >= 0 && mmap(base, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != base) {
		munmap(base, length);
		return MAP_FAILED;
	}
	madvise(base, length, MADV_HUGEPAGE);
	return base;
}
