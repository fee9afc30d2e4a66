/* One seed, from the target's start to the check that nothing is left of it. */
#include "story.h"

#include <inttypes.h>
#include <stdio.h>

#include "crypto/keyring.h"
#include "target/queue/group.h"

enum {
	STEPS_MAX = 2000000,
	STOP_TIMEOUT_MS = 45000,
};

/* The target's longest deadline is that for a Connect. */
#define SETTLE_NS (45 * SECONDS)
/* An RDMA device that could not be opened is tried again after ten seconds. */
#define RECOVERY_NS (13 * SECONDS)

struct sim_story story;

static const struct weft_secret secret = { .kind = WEFT_SECRET_DHCHAP, .length = 32, .bytes = { 1 } };

static void cast_subsystem(struct sim_subsystem *subsystem, unsigned index)
{
	struct weft_error error;

	snprintf(subsystem->nqn, sizeof(subsystem->nqn), "nqn.2026-01.example:subsystem%u", index);
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++)
		SIM_REQUIRE(weft_address_parse(&subsystem->addresses[trtype], weft_trtype_name(trtype), NULL,
					       "192.0.2.1", sim_one_in(3) ? "4421" : "4420", &error) == 0,
			    "%s", error.text);
	subsystem->allows_any_host = sim_one_in(4);
	subsystem->is_crowded = sim_one_in(8);
	subsystem->has_ana = sim_one_in(3);
	subsystem->reserves = sim_one_in(5);
	sim_for_each_disk(disk, subsystem) {
		disk->subsystem = subsystem;
		disk->nsid = (uint32_t)(disk - subsystem->disks) + 1;
		disk->id = index * SIM_DISKS + disk->nsid;
		snprintf(disk->name, sizeof(disk->name), "disk%u", disk->id);
		disk->is_ram = sim_one_in(3);
		disk->is_masked = sim_one_in(4);
		disk->slowness = SIM_PICK(0, 2, 4, 6);
		disk->block_size = SIM_PICK(512, 4096);
		disk->share_blocks = story.share_bytes / disk->block_size;
		disk->num_blocks = sim_counter_lba(disk) + 1;
		disk->blocks = sim_allocate(disk->num_blocks * sizeof(*disk->blocks));
		weft_list_init(&disk->ios);
		sim_model_wipe(disk);
	}
}

static void cast_host(struct sim_host *host, enum weft_trtype trtype)
{
	struct weft_error error;

	host->index = (unsigned)(host - story.hosts);
	host->subsystem = &story.subsystems[host->index % story.subsystem_count];
	host->trid.address = host->subsystem->addresses[trtype];
	snprintf(host->trid.subnqn, sizeof(host->trid.subnqn), "%s", host->subsystem->nqn);
	snprintf(host->trid.hostnqn, sizeof(host->trid.hostnqn), "nqn.2026-01.example:host%u", host->index);
	host->opts.hostid.bytes[0] = (uint8_t)(host->index + 1);
	host->opts.io_queues = SIM_PICK(1, 1, 2, SIM_QPAIRS_MAX);
	host->opts.kato_ms = SIM_PICK(2000, 5000);
	host->opts.header_digest = sim_one_in(3);
	host->opts.data_digest = sim_one_in(3);
	host->opts.rdma_expose_regions = sim_one_in(2);
	host->opts.rdma_srq_size = SIM_PICK(0, 0, 32);
	host->opts.dhchap.groups = 1 << WEFT_DH_NULL;
	for (unsigned keys = SIM_PICK(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2); keys; keys--)
		host->opts.secrets[WEFT_DHCHAP_KEY + keys - 1] = secret;
	host->depth = SIM_PICK(2, 8, SIM_COMMANDS_MAX);
	host->region = weft_region_create(sim_workload_memory_bytes() + sim_contest_memory_bytes(),
					  WEFT_NUMA_ANY, 0, &error);
	host->waitset = weft_waitset_create();
	weft_list_init(&host->machine.cables);
	story.uses[trtype] = true;
}

static void cast(void)
{
	static const uint32_t pools[][WEFT_BUF_CLASSES] = {
		{ 1, 1, 2 }, { 4, 2, 2 }, { 16, 4, 4 }, { 64, 8, 8 }
	};
	uint32_t rdma_odds = SIM_HAS_RDMA ? SIM_PICK(0, 0, 1, 2) : 0;

	memset(&story, 0, sizeof(story));
	for (unsigned i = 0; i < WEFT_COUNT_OF(sim_pool_counts); i++)
		memcpy(sim_pool_counts[i], pools[sim_below(WEFT_COUNT_OF(pools))], sizeof(pools[0]));
	story.host_count = SIM_PICK(1, 1, 2, 2, SIM_HOSTS_MAX);
	story.subsystem_count = sim_between(1, WEFT_MIN(story.host_count, SIM_SUBSYSTEMS_MAX));
	story.share_bytes = SIM_PICK(16, 16, 32, 32, 64, 64, 96, 288) << 10;
	for (unsigned i = 0; i < story.subsystem_count; i++)
		cast_subsystem(&story.subsystems[i], i);
	sim_for_each_host(host)
		cast_host(host, sim_one_in(rdma_odds) ? WEFT_TRTYPE_RDMA : WEFT_TRTYPE_TCP);
}

static struct weft_transport_opts draw_transport(enum weft_trtype trtype)
{
	struct weft_transport_opts opts = { .trtype = trtype,
					    .max_io_qpairs_per_ctrlr = SIM_QPAIRS_MAX,
					    .kas = 1,
					    .min_kato_ms = 1,
					    .rdma.acceptor_backlog = 16 };

	opts.max_queue_depth = SIM_PICK(2, 8, 32);
	opts.in_capsule_data_size = SIM_PICK(0, 1024, 4096, 8192);
	opts.max_io_size = SIM_PICK(8, 32, 128, 256) << 10;
	opts.tcp.c2h_success = sim_one_in(2);
	opts.rdma.no_srq = sim_one_in(3);
	opts.rdma.no_wr_batching = sim_one_in(4);
	opts.rdma.max_srq_depth = SIM_PICK(8, 48, 160);
	opts.rdma.num_cqe = SIM_PICK(1, 64, 1024);
	return opts;
}

static void start_target(void)
{
	struct weft_error error;

	weft_admin_lock();
	while (weft_target_start(&(struct weft_target_opts){ 0 }, &error))
		SIM_REQUIRE(sim.refusals.count && sim.steps < STEPS_MAX, "%s", error.text);
	while (weft_keyring_add(SIM_KEY, "", &secret, &error))
		SIM_REQUIRE(sim.refusals.count, "%s", error.text);
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		const struct weft_transport_opts opts = draw_transport(trtype);

		while (story.uses[trtype] && weft_transport_create(&opts, &error))
			SIM_REQUIRE(sim.refusals.count, "%s", error.text);
	}
	weft_admin_unlock();
	sim_for_each_subsystem(subsystem)
		sim_operator_restore(subsystem);
}

static void stop_target(void)
{
	struct weft_error error;

	weft_admin_lock();
	SIM_REQUIRE(weft_target_stop(STOP_TIMEOUT_MS, &error) == 0 &&
			    weft_bdevs_stop(STOP_TIMEOUT_MS, &error) == 0,
		    "the target did not stop: %s", error.text);
	weft_keyring_clear();
	weft_admin_unlock();
	weft_reactors_sync();
}

void sim_stir(void)
{
	sim_for_each_host(host) {
		host->appetite = sim_below(host->depth + 4);
		sim_wake(&host->machine.fiber.actor);
	}
	sim_sleep_steps(sim_below(SIM_PICK(10, 50, 150, 400)), SIM_PICK(2 * MS, 50 * MS, SECONDS));
}

static void start_hosts(void (*body)(struct sim_fiber *))
{
	static const char *const names[SIM_HOSTS_MAX] = { "host 0", "host 1", "host 2" };

	sim_for_each_host(host)
		sim_fiber_start(&host->machine.fiber, names[host->index], body);
}

static void join_hosts(void)
{
	sim_for_each_host(host)
		sim_wake(&host->machine.fiber.actor);
	sim_for_each_host(host)
		sim_fiber_join(&host->machine.fiber);
}

/* The name of one that is not zero, or NULL. */
static const char *leftover_count(void)
{
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		const struct weft_poll_group_stats stats = weft_poll_group_get_stats(i);

		if (stats.pending_bdev_io || stats.waiting_for_buffer || stats.requests_in_use)
			return "requests";
		if (stats.current_admin_queues || stats.current_io_queues ||
		    stats.current_unconnected_queues || weft_poll_group_at(i)->admin.queues_away)
			return "queues";
		if (stats.buffers_in_use)
			return "buffers";
	}
	return NULL;
}

static void await_zero_counts(void)
{
	for (uint64_t began_ns = sim.now_ns; leftover_count();) {
		SIM_REQUIRE(sim.now_ns - began_ns < SETTLE_NS, "the hosts have gone, and %s are left",
			    leftover_count());
		sim_sleep(WEFT_MIN(4 * (sim.now_ns - began_ns) + 100 * US, 2 * SECONDS));
	}
}

static void make_trouble(void)
{
	start_hosts(sim_host_live);
	sim_fiber_start(&story.mover, "mover", sim_mover_shuffle);
	if (!sim_one_in(4))
		sim_sleep_steps(150 * story.host_count, 50 * MS);
	sim_fiber_start(&story.mischief, "mischief", sim_mischief_make);
	sim_for_each_subsystem(subsystem)
		sim_fiber_start(&subsystem->operator,
				subsystem == story.subsystems ? "operator 0" : "operator 1",
				sim_operator_meddle);
	sim_fiber_join(&story.mischief);
	sim_for_each_subsystem(subsystem)
		sim_fiber_join(&subsystem->operator);
	story.has_moved_enough = true;
	sim_fiber_join(&story.mover);
}

static void stop_under_load(void)
{
	SIM_EVENT("stopped under load", "as on SIGTERM");
	sim_stir();
	sim_for_each_host(host)
		host->may_lose_path = true;
	sim_for_each_subsystem(subsystem) {
		sim_for_each_disk(disk, subsystem)
			disk->may_vanish = true;
	}
	weft_admin_lock();
	sim_mover_move_some();
	weft_admin_unlock();
	sim_sleep_steps(sim_below(10), MS);
	stop_target();
	story.act = SIM_LEAVE;
	join_hosts();
}

/* From here on, nothing has cause to fail. */
static void forgive(void)
{
	uint64_t mended_ns = sim.now_ns + (sim_resources_failed() ? RECOVERY_NS : 0);

	sim.refusals.count = 0;
	story.rdma_was_faulty = false;
	sim_for_each_host(host) {
		host->may_lose_path = host->has_aborted = false;
		mended_ns = WEFT_MAX(mended_ns, host->machine.silent_until_ns);
	}
	sim_for_each_subsystem(subsystem) {
		subsystem->was_down = false;
		sim_for_each_disk(disk, subsystem) {
			disk->may_vanish = disk->may_fail = false;
			disk->failures_due = 0;
			disk->stuck_until_ns = 0;
		}
	}
	sim_sleep(mended_ns - sim.now_ns);
}

static void stop_after_audit(void)
{
	sim.refusals.left = 0;
	if (SIM_HAS_RDMA)
		sim_rdma_spare_verbs();
	story.act = SIM_CALM;
	join_hosts();
	forgive();
	await_zero_counts();
	story.act = SIM_AUDIT;
	start_hosts(sim_host_audit);
	join_hosts();
	await_zero_counts();
	stop_target();
}

static void direct(struct sim_fiber *fiber)
{
	if (sim_one_in(16)) {
		sim.refusals.odds = 20;
		sim.refusals.left = 2;
	}
	start_target();
	make_trouble();
	if (sim_one_in(6))
		stop_under_load();
	else
		stop_after_audit();
	sim.refusals.left = 0;
	sim_for_each_host(host) {
		weft_waitset_destroy(host->waitset);
		weft_region_destroy(host->region);
	}
}

void sim_story_run(uint64_t seed)
{
	sim_begin(seed);
	sim_streams_start();
	sim_reactors_start(SIM_PICK(1, 2, 2, SIM_REACTORS_MAX));
	cast();
	if (SIM_HAS_RDMA && story.uses[WEFT_TRTYPE_RDMA])
		sim_rdma_start();
	sim_fiber_start(&story.director, "director", direct);
	while (story.director.stack) {
		SIM_REQUIRE(sim_step(), "everything is waiting for something else");
		SIM_REQUIRE(sim.steps < STEPS_MAX, "the story does not end");
		sim_fibers_count_step();
		if (SIM_HAS_RDMA && story.uses[WEFT_TRTYPE_RDMA])
			sim_rdma_notice();
	}
	sim_reactors_stop();
	if (SIM_HAS_RDMA && story.uses[WEFT_TRTYPE_RDMA])
		sim_rdma_finish();
	sim_streams_finish();
	sim_descriptors_finish();
	sim_heap_finish();
}
