#include "target.h"

#include "../../unit/support/rdma_disk.h"
#include "bdev/malloc/malloc.h"
#include "bdev/null/null.h"
#include "fuzz.h"
#include "reactor/runtime.h"

enum {
	DISK_BYTES = 1 << 20,
	SETTLE_TURNS_MAX = 100 * 1000,
};

struct weft_address target_address;

static uint64_t now_ns = WEFT_NS_PER_SEC;
static bool (*move)(void);

static uint64_t read_clock(void)
{
	return now_ns;
}

static void require_success(int status, const struct weft_error *error)
{
	REQUIRE(status >= 0, "cannot set the target up: %s", error->text);
}

static void add_namespaces(struct weft_subsystem *subsystem)
{
	const struct weft_malloc_opts ram = { .num_blocks = DISK_BYTES / TARGET_BLOCK_SIZE,
					      .block_size = TARGET_BLOCK_SIZE,
					      .numa_node = WEFT_NUMA_ANY };
	const struct weft_null_opts null = { .name = "Null",
					     .num_blocks = UINT64_C(1) << 40,
					     .block_size = TARGET_BLOCK_SIZE };
	struct weft_error error = { 0 };
	struct weft_bdev *bdevs[TARGET_NAMESPACES] = { weft_malloc_create(&ram, &error),
						       rdma_disk_create(DISK_BYTES, TARGET_BLOCK_SIZE),
						       weft_null_create(&null, &error) };

	for (size_t i = 0; i < TARGET_NAMESPACES; i++) {
		REQUIRE(bdevs[i], "cannot make a bdev: %s", error.text);
		require_success(weft_subsystem_add_ns(subsystem, &(struct weft_ns_opts){ bdevs[i] }, &error),
				&error);
	}
}

void target_start(enum weft_trtype trtype, bool (*move_wire)(void))
{
	const struct weft_runtime_opts runtime = { .count = 1, .stepped = true, .clock_ns = read_clock };
	const struct weft_subsystem_opts subsystem = { .nqn = TARGET_NQN,
						       .serial_number = "serial",
						       .model_number = "model",
						       .allow_any_host = true,
						       .ana_reporting = true,
						       .max_namespaces = 8,
						       .min_cntlid = 1,
						       .max_cntlid = WEFT_CNTLID_MAX };
	const struct weft_transport_opts transport = {
		.trtype = trtype,
		.max_queue_depth = TARGET_QUEUE_DEPTH,
		.max_aq_depth = TARGET_QUEUE_DEPTH,
		.max_io_qpairs_per_ctrlr = 4,
		.in_capsule_data_size = TARGET_CAPSULE_DATA,
		.max_io_size = 256 << 10, /* two buffers */
		.kas = 10,
		.min_kato_ms = 1000,
		.tcp.c2h_success = true,
		.rdma = { .max_srq_depth = 512, .num_cqe = 512, .acceptor_backlog = 8 },
	};
	struct weft_error error;

	move = move_wire;
	require_success(weft_address_parse(&target_address, weft_trtype_name(trtype), NULL, "192.0.2.1",
					   "4420", &error),
			&error);
	require_success(weft_runtime_start(&runtime, &error), &error);
	weft_admin_lock();
	require_success(weft_target_start(&(struct weft_target_opts){ .crdt = { 1 } }, &error), &error);
	require_success(weft_subsystem_create(&subsystem, &error), &error);
	add_namespaces(weft_subsystem_find(TARGET_NQN));
	require_success(weft_transport_create(&transport, &error), &error);
	for (struct weft_subsystem *each = NULL; (each = weft_subsystem_next(each));)
		require_success(weft_subsystem_add_listener(each, &target_address, &error), &error);
	weft_admin_unlock();
	target_settle();
}

static bool turn(void)
{
	bool moved = move();

	return weft_runtime_step() || moved;
}

void target_turn(void)
{
	turn();
}

void target_settle(void)
{
	for (unsigned turns = 0; turn(); turns++)
		REQUIRE(turns < SETTLE_TURNS_MAX, "the target never comes to rest");
}

void target_pass_ms(uint64_t duration_ms)
{
	now_ns += duration_ms * WEFT_NS_PER_MS;
	target_settle();
}

static void refuse_ctrlr(const struct weft_ctrlr_info *info, void *arg)
{
	fuzz_fail("controller %u has outlived its host", info->cntlid);
}

void target_require_idle(void)
{
	struct weft_reactor_info reactor = weft_reactor_get_info(weft_reactor_at(0));

	weft_admin_lock();

	struct weft_poll_group_stats stats = weft_poll_group_get_stats(0);

	REQUIRE(!stats.current_admin_queues && !stats.current_io_queues && !stats.current_unconnected_queues,
		"a queue has outlived its host");
	REQUIRE(!stats.requests_in_use && !stats.buffers_in_use && !stats.waiting_for_buffer &&
			!stats.pending_bdev_io,
		"a request or a buffer was not given back");
	REQUIRE(!reactor.timers, "a timer was left running");
	for (struct weft_subsystem *each = NULL; (each = weft_subsystem_next(each));)
		weft_subsystem_visit_ctrlrs(each, refuse_ctrlr, NULL);
	weft_admin_unlock();
}
