#include "trial.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../../app/common/say.h"
#include "bdev/malloc/malloc.h"
#include "bdev/null/null.h"
#include "reactor/runtime.h"
#include "util/log.h"

/* In memory that the processes share. */
struct board {
	atomic_uint started, finished;
	double iops[WEFT_REACTORS_MAX];
};

static void sleep_ns(uint64_t time_ns)
{
	nanosleep(
		&(struct timespec){ (time_t)(time_ns / WEFT_NS_PER_SEC), (long)(time_ns % WEFT_NS_PER_SEC) },
		NULL);
}

static struct weft_bdev *create_disk(bool in_ram, uint64_t blocks, struct weft_error *error)
{
	if (in_ram)
		return weft_malloc_create(&(struct weft_malloc_opts){ .num_blocks = blocks,
								      .block_size = FEEDER_IO_BYTES,
								      .numa_node = WEFT_NUMA_ANY },
					  error);
	return weft_null_create(&(struct weft_null_opts){ .name = "Null0",
							  .num_blocks = blocks,
							  .block_size = FEEDER_IO_BYTES },
				error);
}

/* Connect insists on a listener. Nothing goes through it. */
static int export_disk(struct weft_bdev *bdev, const struct weft_address *address, struct weft_error *error)
{
	const struct weft_transport_opts transport = { .trtype = WEFT_TRTYPE_TCP,
						       .max_queue_depth = 128,
						       .max_aq_depth = 128,
						       .max_io_qpairs_per_ctrlr = WEFT_REACTORS_MAX,
						       .in_capsule_data_size = FEEDER_IO_BYTES,
						       .max_io_size = WEFT_IO_SIZE_MIN,
						       .kas = 1,
						       .min_kato_ms = 1 };
	const struct weft_subsystem_opts opts = {
		FEEDER_NQN, "", "", .allow_any_host = true, .min_cntlid = 1, .max_cntlid = 1
	};

	if (!bdev || weft_target_start(&(struct weft_target_opts){ 0 }, error) ||
	    weft_transport_create(&transport, error) || weft_subsystem_create(&opts, error))
		return error->code;

	struct weft_subsystem *subsystem = weft_subsystem_find(FEEDER_NQN);

	if (weft_subsystem_add_ns(subsystem, &(struct weft_ns_opts){ .bdev = bdev }, error) < 0)
		return error->code;
	return weft_subsystem_add_listener(subsystem, address, error);
}

static int start_target(const struct trial *trial, const int *cpus, struct weft_error *error)
{
	const struct workload *workload = trial->workload;
	const struct feeder_load load = { workload->opcode, workload->in_ram,
					  (trial->disk_mib << 20) / FEEDER_IO_BYTES * trial->reactors_each };
	const struct weft_address any_port = {
		WEFT_TRTYPE_TCP, .ip.v4 = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) }
	};

	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_WARNING);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	if (weft_runtime_start(&(struct weft_runtime_opts){ cpus, trial->reactors_each }, error))
		return error->code;
	weft_admin_lock();

	bool failed = export_disk(create_disk(workload->in_ram, load.blocks, error), &any_port, error) ||
		      feeders_start(&any_port, &load, error);

	weft_admin_unlock();
	return failed ? error->code : 0;
}

static uint64_t completed_io(void)
{
	uint64_t count = 0;

	weft_admin_lock();
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		count += weft_poll_group_get_stats(i).completed_io;
	weft_admin_unlock();
	return count;
}

static double measure_iops(uint64_t run_ns)
{
	uint64_t start_count = completed_io(), start_ns = weft_clock_ns(), count;

	do {
		sleep_ns(run_ns);
		count = completed_io() - start_count;
	} while (!count);
	return (double)count * 1e9 / (double)(weft_clock_ns() - start_ns);
}

static void meet(atomic_uint *arrived, unsigned processes)
{
	++*arrived;
	while (*arrived < processes)
		sleep_ns(WEFT_NS_PER_MS);
}

/* Its load runs from before any process measures until all have finished. */
static int run_process(const struct trial *trial, unsigned index, struct board *board)
{
	unsigned processes = trial->cpu_count / trial->reactors_each;
	struct weft_error error;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (start_target(trial, &trial->cpus[(size_t)index * trial->reactors_each], &error)) {
		say("%s", error.text);
		return EXIT_FAILURE;
	}
	meet(&board->started, processes);
	board->iops[index] = measure_iops(trial->run_ns);
	meet(&board->finished, processes);
	return EXIT_SUCCESS;
}

/* After a failure the caller exits, which ends the processes that are left. */
int trial_run(const struct trial *trial, double *iops, struct weft_error *error)
{
	unsigned processes = trial->cpu_count / trial->reactors_each;
	struct board *board =
		mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status;

	if (board == MAP_FAILED)
		return weft_fail(error, -errno, "cannot map shared memory: %s", strerror(errno));
	for (unsigned i = 0; i < processes; i++) {
		pid_t pid = fork();

		if (pid < 0)
			return weft_fail(error, -errno, "cannot start a process: %s", strerror(errno));
		if (pid == 0)
			_exit(run_process(trial, i, board));
	}
	while (wait(&status) > 0) {
		if (status)
			return weft_fail(error, -ECHILD, "a target failed, with wait status %#x", status);
	}
	*iops = 0;
	for (unsigned i = 0; i < processes; i++)
		*iops += board->iops[i];
	munmap(board, sizeof(*board));
	return 0;
}
