/* DPDK's EAL as a hugepage allocator and nothing more: no lcore threads, no devices, no shared files. */
#include "env/huge.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#include "env/cpu.h"
#include "env/hugetlb.h"
#include "env/reserve.h"
#include "util/log.h"
#include "weft/memory.h"
#include "weft/uuid.h"

/* One of DPDK's allocations must lie within one list, with a header. Larger pages allow twice as much. */
#define SEGMENT_LIST_BYTES ((uint64_t)RTE_MAX_MEMSEG_PER_LIST * RTE_PGSIZE_2M)

enum {
	ALIGNMENT_BYTES = 4096
};

struct eal_args {
	int count;
	const char *words[20];
	char lcores[sizeof(struct weft_cpu_text) + sizeof("0@()")];
	char prefix[WEFT_UUID_TEXT_SIZE];
};

static atomic_bool started;
static char huge_dir[PATH_MAX]; /* empty for anonymous pages */

static ssize_t forward_to_log(void *cookie, const char *text, size_t size)
{
	int length = (int)size - (size && text[size - 1] == '\n');

	weft_log_limited(WEFT_LOG_WARNING, "DPDK: %.*s", length, text);
	return (ssize_t)size;
}

static void add(struct eal_args *args, const char *option, const char *value)
{
	args->words[args->count++] = option;
	if (value)
		args->words[args->count++] = value;
}

static void build_args(struct eal_args *args, const struct weft_env_opts *opts, const cpu_set_t *affinity)
{
	struct weft_uuid unique;

	/* EAL pins its caller and its interrupt thread. One lcore on all of our CPUs makes that harmless. */
	snprintf(args->lcores, sizeof(args->lcores), "0@(%s)", weft_cpu_format(affinity).list);
	/* Not the process id, which targets in different containers may share. */
	weft_uuid_generate(&unique);
	weft_uuid_format(&unique, args->prefix);

	add(args, program_invocation_short_name, NULL);
	add(args, "--lcores", args->lcores);
	add(args, "--file-prefix", args->prefix);
	add(args, "--log-level", "error");
	add(args, "--iova-mode", "va");
	add(args, "--no-pci", NULL);
	add(args, "--no-telemetry", NULL);
	if (opts->huge_dir) {
		add(args, "--huge-dir", opts->huge_dir);
		add(args, "--huge-unlink", NULL);
		add(args, "--no-shconf", NULL);
	} else {
		add(args, "--in-memory", NULL);
		add(args, "--single-file-segments", NULL); /* else each page costs a descriptor */
	}
}

int weft_huge_start(const struct weft_env_opts *opts, struct weft_error *error)
{
	struct eal_args args = { 0 };
	cpu_set_t affinity;

	if (sched_getaffinity(0, sizeof(affinity), &affinity))
		return weft_fail(error, -errno, "cannot read this thread's CPUs: %s", strerror(errno));
	build_args(&args, opts, &affinity);
	snprintf(huge_dir, sizeof(huge_dir), "%s", opts->huge_dir ?: "");
	rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){ .write = forward_to_log }));
	started = rte_eal_init(args.count, (char **)args.words) >= 0;

	int cause = rte_errno;

	/* EAL makes this directory even when it has nothing to put there. */
	rmdir(rte_eal_get_runtime_dir());
	if (!started)
		return weft_fail(error, -EIO, "DPDK did not start: %s", rte_strerror(cause));
	return 0;
}

void weft_huge_stop(void)
{
	if (started)
		rte_eal_cleanup();
	started = false;
}

/* DPDK says as much of the addresses that it reserves, but mapping a page there undoes it. */
static void keep_out_of_dumps(const void *base)
{
	const struct rte_memseg_list *pages = rte_mem_virt2memseg_list(base);

	madvise(pages->base_va, pages->len, MADV_DONTDUMP);
}

static void *take_from_dpdk(size_t size_bytes, int numa_node)
{
	int socket = numa_node == WEFT_NUMA_ANY ? SOCKET_ID_ANY : numa_node;
	void *base = rte_zmalloc_socket(NULL, size_bytes, ALIGNMENT_BYTES, socket);

	if (base)
		keep_out_of_dumps(base);
	return base;
}

static void *take_from_kernel(size_t size_bytes, int numa_node)
{
	return weft_hugetlb_map(size_bytes, numa_node, huge_dir[0] ? huge_dir : NULL);
}

static void warn_of_shortage(size_t size_bytes)
{
	weft_log_limited(WEFT_LOG_WARNING, "too few hugepages are left for %zu KiB: using ordinary pages",
			 size_bytes / 1024);
}

/*
 * DPDK also has limits on its total, so each source backs up the other. No second try on another node:
 * ordinary pages nearby serve better than hugepages far away.
 */
void *weft_huge_alloc(size_t size_bytes, int numa_node)
{
	if (!started || size_bytes > SIZE_MAX / 2)
		return NULL;
	weft_reserve_lend(size_bytes);

	void *base = size_bytes < SEGMENT_LIST_BYTES
			     ? take_from_dpdk(size_bytes, numa_node) ?: take_from_kernel(size_bytes, numa_node)
			     : take_from_kernel(size_bytes, numa_node) ?: take_from_dpdk(size_bytes, numa_node);

	weft_reserve_recall(size_bytes);
	if (!base)
		warn_of_shortage(size_bytes);
	return base;
}

void weft_huge_free(void *base)
{
	if (!weft_hugetlb_unmap(base))
		rte_free(base);
	weft_reserve_recall(0);
}

int weft_huge_create_file(struct weft_memfile *file, size_t size_bytes, int numa_node)
{
	if (!started || size_bytes > SIZE_MAX / 2)
		return -ENOTSUP;
	weft_reserve_lend(size_bytes);

	bool is_made = weft_hugetlb_create_file(file, size_bytes, numa_node, huge_dir[0] ? huge_dir : NULL);

	weft_reserve_recall(size_bytes);
	if (is_made)
		return 0;
	warn_of_shortage(size_bytes);
	return -ENOMEM;
}

void weft_huge_close_file(const struct weft_memfile *file)
{
	weft_memfile_close(file);
	weft_reserve_recall(0);
}
