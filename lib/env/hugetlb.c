#include "env/hugetlb.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "env/numa.h"
#include "util/common.h"
#include "weft/list.h"

struct mapping {
	struct weft_list link;
	char *base;
	size_t page_bytes, length;
};

/* 2 MiB and 1 GiB, and what arm64 has besides. The smallest that serves wastes the least. */
static const int page_shifts[] = { 21, 25, 29, 30 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list mappings = WEFT_LIST_INIT(mappings);

/* A plain store would raise SIGBUS where a node or a cgroup has no page to give. A system call only fails. */
static bool populate(const struct mapping *mapping)
{
	int fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	size_t at = 0;

	if (fd < 0)
		return false;
	while (at < mapping->length && read(fd, mapping->base + at, 1) == 1)
		at += mapping->page_bytes;
	close(fd);
	return at == mapping->length;
}

/* Shared, so that a fork() never moves a page from under a device. */
static bool map(struct mapping *mapping, size_t size_bytes, int numa_node, int flags, int fd)
{
	mapping->length = weft_round_up(size_bytes, mapping->page_bytes);
	mapping->base = mmap(NULL, mapping->length, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, 0);
	if (mapping->base == MAP_FAILED)
		return false;
	madvise(mapping->base, mapping->length, MADV_DONTDUMP);
	weft_numa_place(mapping->base, mapping->length, MPOL_BIND, numa_node);
	if (populate(mapping))
		return true;
	munmap(mapping->base, mapping->length);
	return false;
}

static bool map_anonymous(struct mapping *mapping, size_t size_bytes, int numa_node)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(page_shifts); i++) {
		int flags = MAP_ANONYMOUS | MAP_HUGETLB | page_shifts[i] << MAP_HUGE_SHIFT;

		mapping->page_bytes = (size_t)1 << page_shifts[i];
		if (map(mapping, size_bytes, numa_node, flags, -1))
			return true;
	}
	return false;
}

/* Returns `fd`, or closes it and returns -1. */
static int map_file(struct mapping *mapping, size_t size_bytes, int numa_node, int fd)
{
	struct statfs system;

	if (fd < 0)
		return -1;
	mapping->page_bytes = fstatfs(fd, &system) ? 0 : (size_t)system.f_bsize;
	if (mapping->page_bytes && map(mapping, size_bytes, numa_node, 0, fd))
		return fd;
	close(fd);
	return -1;
}

static int create_in(const char *directory)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/weft-XXXXXX", directory);

	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	return fd;
}

static bool map_in(struct mapping *mapping, size_t size_bytes, int numa_node, const char *directory)
{
	int fd = map_file(mapping, size_bytes, numa_node, create_in(directory));

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

bool weft_hugetlb_create_file(struct weft_memfile *file, size_t size_bytes, int numa_node,
			      const char *directory)
{
	struct mapping mapping = { 0 };
	int fd = directory ? map_file(&mapping, size_bytes, numa_node, create_in(directory)) : -1;

	for (size_t i = 0; !directory && fd < 0 && i < WEFT_COUNT_OF(page_shifts); i++) {
		unsigned flags = MFD_CLOEXEC | MFD_HUGETLB | (unsigned)page_shifts[i] << MAP_HUGE_SHIFT;

		fd = map_file(&mapping, size_bytes, numa_node, memfd_create("weft", flags));
	}
	*file = (struct weft_memfile){ fd, mapping.base, mapping.length, mapping.page_bytes };
	return fd >= 0;
}

void *weft_hugetlb_map(size_t size_bytes, int numa_node, const char *directory)
{
	struct mapping *mapping = calloc(1, sizeof(*mapping));

	if (!mapping || !(directory ? map_in(mapping, size_bytes, numa_node, directory)
				    : map_anonymous(mapping, size_bytes, numa_node))) {
		free(mapping);
		return NULL;
	}
	pthread_mutex_lock(&mutex);
	weft_list_append(&mappings, &mapping->link);
	pthread_mutex_unlock(&mutex);
	return mapping->base;
}

bool weft_hugetlb_unmap(void *base)
{
	struct mapping *found = NULL;

	pthread_mutex_lock(&mutex);
	weft_list_for_each(mapping, &mappings, struct mapping, link) {
		if (mapping->base == base)
			found = mapping;
	}
	if (found)
		weft_list_remove(&found->link);
	pthread_mutex_unlock(&mutex);
	if (!found)
		return false;
	munmap(found->base, found->length);
	free(found);
	return true;
}
