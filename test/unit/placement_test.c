/* Where queues go, on a made-up machine with a reactor on each of two NUMA nodes. */
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bdev/layer.h"
#include "bdev/nvme/ctrlr.h"
#include "env/nic.h"
#include "reactor/loop.h"
#include "support/storage.h"
#include "support/tcp_host.h"
#include "target/queue/placement.h"
#include "target/subsystem/ctrlr.h"
#include "target/subsystem/ns.h"
#include "target/tcp/connection.h"
#include "unit.h"

/* What one core writes for each I/O is on no cache line that another reads for each. */
#define ASSERT_WHOLE_LINES(type) static_assert(_Alignof(type) % WEFT_CACHE_LINE == 0, "has its own lines")
#define ASSERT_BEGINS_LINE(type, member)                                                                     \
	static_assert(offsetof(type, member) % WEFT_CACHE_LINE == 0, "begins a line")

ASSERT_WHOLE_LINES(struct weft_bdev_channel);
ASSERT_WHOLE_LINES(struct weft_ns_channel);
ASSERT_WHOLE_LINES(struct weft_nvme_ctrlr_channel);
ASSERT_WHOLE_LINES(struct weft_reactor);
ASSERT_WHOLE_LINES(struct weft_tcp_scratch);
ASSERT_BEGINS_LINE(struct weft_ctrlr, view.write_through);
ASSERT_BEGINS_LINE(struct weft_poll_group, admin);
ASSERT_BEGINS_LINE(struct weft_reactor, inbox);

static char root[32];
static struct weft_subsystem *subsystem;
static struct weft_error error;
static int hosts[16];
static unsigned host_count;
static uint64_t now_ns;

static uint64_t fake_clock(void)
{
	return now_ns;
}

static void put(const char *name, const char *line)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", root, name);
	for (char *slash = path + strlen(root) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}

	FILE *file = fopen(path, "w");

	UNIT_REQUIRE(file);
	fprintf(file, "%s\n", line);
	fclose(file);
}

static void set_up(void)
{
	const struct weft_transport_opts transport = { .max_queue_depth = 32,
						       .max_io_qpairs_per_ctrlr = 8,
						       .in_capsule_data_size = 4096,
						       .max_io_size = WEFT_IO_SIZE_MIN,
						       .kas = 1,
						       .min_kato_ms = 1 };
	const struct weft_subsystem_opts opts = {
		TCP_HOST_NQN, "", "", .allow_any_host = true, .min_cntlid = 1, .max_cntlid = 8
	};

	snprintf(root, sizeof(root), "/tmp/weft-XXXXXX");
	UNIT_REQUIRE(mkdtemp(root));
	now_ns = WEFT_NS_PER_SEC;
	storage_start(fake_clock);
	UNIT_REQUIRE(weft_target_start(&(struct weft_target_opts){ 0 }, &error) == 0);
	UNIT_REQUIRE(weft_transport_create(&transport, &error) == 0 &&
		     weft_subsystem_create(&opts, &error) == 0);
	subsystem = weft_subsystem_find(TCP_HOST_NQN);
	weft_placement_stop();
	weft_reactor_at(0)->numa_node = 0;
	weft_reactor_at(1)->numa_node = 1;
	weft_placement_start(root);
	tcp_host_choose_free_port();
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void tear_down(void)
{
	while (host_count)
		close(hosts[--host_count]);
	CU_ASSERT_EQUAL(weft_target_stop(STORAGE_PATIENCE_MS, &error), 0);
	storage_stop();
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void listen_on_node(int numa_node)
{
	UNIT_REQUIRE(weft_subsystem_add_listener_with(subsystem, &tcp_host_address,
						      &(struct weft_listener_opts){ .numa_node = numa_node },
						      &error) == 0);
	STORAGE_STEP_UNTIL(!weft_placement_is_busy());
}

static void dial(unsigned count)
{
	while (count--)
		hosts[host_count++] = tcp_host_greet();
}

static bool placed(uint64_t on_first, uint64_t on_second)
{
	return weft_poll_group_get_stats(0).current_unconnected_queues == on_first &&
	       weft_poll_group_get_stats(1).current_unconnected_queues == on_second;
}

static void finds_the_node_of_a_device(void)
{
	put("eth0/device/numa_node", "3");
	put("eth1/device/numa_node", "-1");
	put("pci/numa_node", "2");
	put("pci/virtio0/vendor", "");
	put("eth2/mtu", "");

	char link[PATH_MAX];

	snprintf(link, sizeof(link), "%s/eth2/device", root);
	UNIT_REQUIRE(symlink("../pci/virtio0", link) == 0);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "eth0"), 3);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "eth0:1"), 3);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "eth1"), WEFT_NUMA_ANY);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "eth2"), 2);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "absent"), WEFT_NUMA_ANY);
}

static void looks_through_bonds_vlans_and_bridges(void)
{
	const char *const links[] = { "bond0/lower_a",     "bond0/lower_b",   "bond0.7/lower_bond0",
				      "br0/lower_bond0.7", "br0/lower_tap0",  "wide/lower_a",
				      "wide/lower_far",    "over/lower_wide", "over/lower_b",
				      "loop/lower_loop" };

	put("a/device/numa_node", "1");
	put("b/device/numa_node", "1");
	put("far/device/numa_node", "0");
	for (size_t i = 0; i < WEFT_COUNT_OF(links); i++)
		put(links[i], "");
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "bond0.7"), 1);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "br0"), 1);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "wide"), WEFT_NUMA_ANY);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "over"), WEFT_NUMA_ANY);
	CU_ASSERT_EQUAL(weft_nic_numa_node(root, "loop"), WEFT_NUMA_ANY);
}

static void queues_go_to_the_node_of_the_address_that_they_came_to(void)
{
	struct weft_address wildcard = tcp_host_address;

	put("lo/device/numa_node", "1");
	wildcard.ip.v4.sin_addr.s_addr = htonl(INADDR_ANY);
	UNIT_REQUIRE(weft_subsystem_add_listener(subsystem, &wildcard, &error) == 0);
	STORAGE_STEP_UNTIL(!weft_placement_is_busy());
	dial(3);
	CU_ASSERT(placed(0, 3));
}

static void queues_go_anywhere_if_the_node_is_unknown(void)
{
	listen_on_node(WEFT_NUMA_ANY);
	dial(4);
	CU_ASSERT(placed(2, 2));
}

static void queues_go_anywhere_if_the_node_has_no_reactor(void)
{
	put("lo/device/numa_node", "2");
	listen_on_node(WEFT_NUMA_ANY);
	dial(4);
	CU_ASSERT(placed(2, 2));
}

static void a_listeners_node_comes_before_the_nics(void)
{
	put("lo/device/numa_node", "0");
	weft_placement_scan();
	listen_on_node(1);
	dial(3);
	CU_ASSERT(placed(0, 3));
}

static void a_connection_renews_only_an_old_scan_and_does_not_wait_for_it(void)
{
	put("lo/device/numa_node", "1");
	listen_on_node(WEFT_NUMA_ANY);
	put("lo/device/numa_node", "0");
	dial(2);
	STORAGE_STEP_UNTIL(!weft_placement_is_busy());
	now_ns += 11 * WEFT_NS_PER_SEC;
	dial(1);
	CU_ASSERT(placed(0, 3));
	STORAGE_STEP_UNTIL(!weft_placement_is_busy());
	dial(4);
	CU_ASSERT(placed(4, 3));
}

static void admin_queues_do_not_count(void)
{
	listen_on_node(WEFT_NUMA_ANY);
	for (unsigned i = 0; i < 3; i++) {
		hosts[host_count] = tcp_host_send_connect(WEFT_NVMF_CNTLID_DYNAMIC, 0, 32);
		CU_ASSERT_EQUAL(tcp_host_completion(hosts[host_count++]).status, 0);
	}
	CU_ASSERT_EQUAL(weft_poll_group_get_stats(0).current_admin_queues, 3);
	dial(2);
	CU_ASSERT(placed(1, 1));
}

static void a_queue_that_cannot_move_avoids_a_busy_reactor_of_its_node_for_a_while(void)
{
	struct weft_poll_group *first = weft_poll_group_at(0), *second = weft_poll_group_at(1);

	listen_on_node(1);
	first->admin.busy_percent = 50;
	dial(3);
	CU_ASSERT(weft_placement_choose(WEFT_NUMA_ANY, true) == second);
	CU_ASSERT(weft_placement_choose(WEFT_NUMA_ANY, false) == first);
	CU_ASSERT(weft_placement_choose(0, true) == first);
	dial(1);
	CU_ASSERT(weft_placement_choose(WEFT_NUMA_ANY, true) == first);
}

static void the_requests_of_a_queue_have_their_own_cache_lines(void)
{
	listen_on_node(WEFT_NUMA_ANY);
	dial(8);
	weft_list_for_each(queue, &weft_poll_group_at(0)->queues, struct weft_queue, group_link)
		CU_ASSERT_EQUAL(((uintptr_t)queue | (uintptr_t)queue->requests) % WEFT_CACHE_LINE, 0);
	CU_ASSERT(placed(4, 4));
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(finds_the_node_of_a_device),
	       UNIT_TEST(looks_through_bonds_vlans_and_bridges),
	       UNIT_TEST(queues_go_to_the_node_of_the_address_that_they_came_to),
	       UNIT_TEST(queues_go_anywhere_if_the_node_is_unknown),
	       UNIT_TEST(queues_go_anywhere_if_the_node_has_no_reactor),
	       UNIT_TEST(a_listeners_node_comes_before_the_nics),
	       UNIT_TEST(a_connection_renews_only_an_old_scan_and_does_not_wait_for_it),
	       UNIT_TEST(admin_queues_do_not_count),
	       UNIT_TEST(a_queue_that_cannot_move_avoids_a_busy_reactor_of_its_node_for_a_while),
	       UNIT_TEST(the_requests_of_a_queue_have_their_own_cache_lines))
