#include "env/env.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "env/huge.h"
#include "env/sysfile.h"
#include "util/common.h"
#include "util/log.h"

#define POOL_PREFIX "/sys/kernel/mm/hugepages/hugepages-"

/* Of one page size, or of all if `page_kib` is 0. */
static uint64_t free_hugepages_mib(uint64_t page_kib)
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

static int check_huge_dir(const char *path, uint64_t *page_kib, struct weft_error *error)
{
	struct statfs info;

	if (statfs(path, &info) || access(path, W_OK))
		return weft_fail(error, -errno, "cannot use the hugepage directory '%s': %s", path,
				 strerror(errno));
	if (info.f_type != HUGETLBFS_MAGIC)
		return weft_fail(error, -EINVAL, "the hugepage directory '%s' is not on a hugetlbfs mount",
				 path);
	*page_kib = (uint64_t)info.f_bsize / 1024;
	return 0;
}

static void start_hugepages(struct weft_env_opts opts, uint64_t free_mib)
{
	struct weft_error error;

	if (opts.mem_size_mib > free_mib) {
		weft_log(WEFT_LOG_WARNING,
			 "%" PRIu64 " MiB of hugepages were asked for, but only %" PRIu64 " are free",
			 opts.mem_size_mib, free_mib);
		opts.mem_size_mib = free_mib;
	}
	if (weft_huge_start(&opts, &error))
		weft_log(WEFT_LOG_WARNING, "using ordinary pages: %s", error.text);
	else
		weft_log(WEFT_LOG_NOTICE, "using DPDK hugepages: %" PRIu64 " MiB were free", free_mib);
}

int weft_env_start(const struct weft_env_opts *opts, struct weft_error *error)
{
	uint64_t page_kib = 0;

	/* Without this, libibverbs leaks its objects once their device is gone. It must be set before threads
	 * exist. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
	if (opts->no_huge) {
		weft_log(WEFT_LOG_NOTICE, "using ordinary pages: hugepages are turned off");
		return 0;
	}
	if (opts->huge_dir && check_huge_dir(opts->huge_dir, &page_kib, error))
		return error->code;

	uint64_t free_mib = free_hugepages_mib(page_kib);

	if (free_mib)
		start_hugepages(*opts, free_mib);
	else
		weft_log(WEFT_LOG_NOTICE, "using ordinary pages: no hugepages are free");
	return 0;
}

void weft_env_stop(void)
{
	weft_huge_stop();
}
