/* A build without DPDK has no hugepages to hand out. */
#include "env/huge.h"

#include <errno.h>

int weft_huge_start(const struct weft_env_opts *opts, struct weft_error *error)
{
	return weft_fail(error, -ENOTSUP, "this program was configured --without-dpdk");
}

void weft_huge_stop(void)
{
}

void *weft_huge_alloc(size_t size_bytes, int numa_node)
{
	return NULL;
}

void weft_huge_free(void *base)
{
}

int weft_huge_create_file(struct weft_memfile *file, size_t size_bytes, int numa_node)
{
	return -ENOTSUP;
}

void weft_huge_close_file(const struct weft_memfile *file)
{
	weft_memfile_close(file);
}
