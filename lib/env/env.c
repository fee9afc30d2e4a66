#include "env/env.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "env/huge.h"
#include "env/reserve.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"

/* Kept for a successor, which tries again. */
static struct weft_env_opts chosen;
static uint64_t page_kib; /* 0 for any size */
static bool has_started_hugepages;

static int check_huge_dir(const char *path, struct weft_error *error)
{
	struct statfs info;

	if (statfs(path, &info) || access(path, W_OK))
		return weft_fail(error, -errno, "cannot use the hugepage directory '%s': %s", path,
				 strerror(errno));
	if (info.f_type != HUGETLBFS_MAGIC)
		return weft_fail(error, -EINVAL, "the hugepage directory '%s' is not on a hugetlbfs mount",
				 path);
	page_kib = (uint64_t)info.f_bsize / 1024;
	return 0;
}

static void start_hugepages(uint64_t free_mib)
{
	struct weft_error error;

	has_started_hugepages = true;
	if (weft_huge_start(&chosen, &error)) {
		weft_log(WEFT_LOG_WARNING, "using ordinary pages: %s", error.text);
		chosen.mem_size_mib = 0;
	} else {
		weft_log(WEFT_LOG_NOTICE, "using DPDK hugepages: %" PRIu64 " MiB were free", free_mib);
	}
}

static void set_aside(uint64_t free_mib)
{
	if (chosen.mem_size_mib > free_mib)
		weft_log(WEFT_LOG_WARNING,
			 "%" PRIu64 " MiB of hugepages were asked for, but only %" PRIu64 " are free",
			 chosen.mem_size_mib, free_mib);
	weft_reserve_set(WEFT_MIN(chosen.mem_size_mib, free_mib), page_kib);
}

int weft_env_start(const struct weft_env_opts *opts, struct weft_error *error)
{
	/* Without this, libibverbs leaks its objects once their device is gone. It must be set before threads
	 * exist. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
	chosen = *opts;
	if (opts->no_huge) {
		weft_log(WEFT_LOG_NOTICE, "using ordinary pages: hugepages are turned off");
		return 0;
	}
	if (opts->huge_dir && check_huge_dir(opts->huge_dir, error))
		return error->code;

	uint64_t free_mib = weft_free_hugepages_mib(page_kib);

	if (!free_mib) {
		weft_log(WEFT_LOG_NOTICE, "using ordinary pages: no hugepages are free");
		return 0;
	}
	start_hugepages(free_mib);
	/* A predecessor may yet want them back. */
	if (chosen.mem_size_mib && !weft_is_taking_over())
		set_aside(free_mib);
	return 0;
}

void weft_env_take_over_hugepages(void)
{
	if (chosen.no_huge)
		return;

	uint64_t free_mib = has_started_hugepages ? 0 : weft_free_hugepages_mib(page_kib);

	if (free_mib)
		start_hugepages(free_mib);
	if (has_started_hugepages)
		weft_reserve_set(chosen.mem_size_mib, page_kib);
}

void weft_env_stop(void)
{
	weft_reserve_set(0, 0);
	weft_huge_stop();
}
