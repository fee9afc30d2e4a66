#include "target/queue/placement.h"

#include "env/nic.h"
#include "reactor/worker.h"
#include "util/common.h"
#include "util/log.h"

/* Addresses move, and a wildcard listener gains new ones, so a connection renews a scan that is older. */
#define SCAN_LIFE_NS (10 * WEFT_NS_PER_SEC)

/* Not all of a host's queues should avoid a reactor that happens to be busy now. */
enum {
	QUEUES_THAT_FILL_A_REACTOR = 8
};

struct scan {
	struct weft_nic_address *addresses;
	int count; /* or -errno */
};

static struct placement {
	const char *nic_directory;
	struct scan last;
	uint64_t expires_ns;
	bool scanning, scan_again;
	struct weft_work_queue work_queue;
	struct weft_job job;
	struct scan next; /* the worker's */
} placement;

static int node_of_reactor(unsigned index)
{
	return weft_reactor_get_info(weft_reactor_at(index)).numa_node;
}

static bool reactors_share_a_node(void)
{
	for (unsigned i = 1; i < weft_reactor_count(); i++) {
		if (node_of_reactor(i) != node_of_reactor(0))
			return false;
	}
	return true;
}

static void scan_on_worker(struct weft_job *job)
{
	placement.next.count = weft_nic_survey(placement.nic_directory, &placement.next.addresses);
}

static void scanned(struct weft_job *job)
{
	placement.scanning = false;
	if (placement.next.count < 0) {
		weft_log_limited(
			WEFT_LOG_WARNING,
			"cannot list the network interfaces (%s), so queues may run far from their NIC: "
			"give listeners a numa_id",
			strerror(-placement.next.count));
	} else {
		free(placement.last.addresses);
		placement.last = placement.next;
	}
	if (placement.scan_again)
		weft_placement_scan();
}

void weft_placement_scan(void)
{
	placement.expires_ns = weft_reactor_now_ns(weft_admin_reactor()) + SCAN_LIFE_NS;
	placement.scan_again = placement.scanning;
	if (placement.scanning || reactors_share_a_node())
		return;
	placement.scanning = true;
	weft_job_submit(&placement.job);
}

void weft_placement_start(const char *nic_directory)
{
	placement.nic_directory = nic_directory;
	weft_work_queue_init(&placement.work_queue, 1);
	placement.job = (struct weft_job){
		.work_queue = &placement.work_queue,
		.reactor = weft_admin_reactor(),
		.work = scan_on_worker,
		.done = scanned,
	};
	weft_placement_scan();
}

void weft_placement_stop(void)
{
	free(placement.last.addresses);
	placement = (struct placement){ 0 };
}

bool weft_placement_is_busy(void)
{
	return placement.scanning;
}

int weft_placement_node_of(const struct weft_address *local)
{
	if (weft_reactor_now_ns(weft_admin_reactor()) >= placement.expires_ns)
		weft_placement_scan();
	for (int i = 0; i < placement.last.count; i++) {
		if (weft_address_same_ip(&placement.last.addresses[i].address, local))
			return placement.last.addresses[i].numa_node;
	}
	return WEFT_NUMA_ANY;
}

bool weft_placement_has_reactor_on(int numa_node)
{
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		if (node_of_reactor(i) == numa_node)
			return true;
	}
	return false;
}

/* In hundredths of a queue. */
static int64_t burden_of(const struct weft_poll_group *group, bool is_for_life)
{
	int64_t queues = (int64_t)(group->admin.current_io_queues + group->admin.current_unconnected_queues) +
			 group->admin.queues_away;

	return 100 * queues + (is_for_life ? QUEUES_THAT_FILL_A_REACTOR * group->admin.busy_percent : 0);
}

struct weft_poll_group *weft_placement_choose(int numa_node, bool is_for_life)
{
	bool anywhere = numa_node == WEFT_NUMA_ANY || !weft_placement_has_reactor_on(numa_node);
	struct weft_poll_group *best = NULL;

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		struct weft_poll_group *group = weft_poll_group_at(i);

		if ((anywhere || node_of_reactor(i) == numa_node) &&
		    (!best || burden_of(group, is_for_life) < burden_of(best, is_for_life)))
			best = group;
	}
	return best;
}
