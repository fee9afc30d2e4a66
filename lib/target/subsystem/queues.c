#include "target/subsystem/queues.h"

#include <errno.h>

#include "target/queue/admin_request.h"
#include "target/queue/placement.h"
#include "target/subsystem/ctrlr.h"

static struct weft_list queues = WEFT_LIST_INIT(queues);
static bool holding_hosts;

static void adopt_on_reactor(struct weft_msg *msg)
{
	weft_queue_adopt(weft_container_of(msg, struct weft_queue, admin.adopt_msg));
}

static void close_on_reactor(struct weft_msg *msg)
{
	weft_queue_close(weft_container_of(msg, struct weft_queue, admin.evict_msg), NULL);
}

static void free_on_reactor(struct weft_msg *msg)
{
	weft_queue_free(weft_container_of(msg, struct weft_queue, admin.free_msg));
}

static void hand_over(struct weft_queue *queue)
{
	if (queue->admin.adopted)
		return;
	queue->admin.adopted = true;
	weft_reactor_post(queue->reactor, &queue->admin.adopt_msg, adopt_on_reactor);
}

static int numa_node_for(const struct weft_queue *queue)
{
	int given = weft_listener_numa_node(&queue->listen_address);
	int node = given != WEFT_NUMA_ANY ? given : weft_placement_node_of(&queue->local_address);

	return weft_placement_has_reactor_on(node) ? node : WEFT_NUMA_ANY;
}

int weft_queue_admit(struct weft_queue *queue, const struct weft_transport *transport)
{
	queue->requests = weft_alloc_lines(weft_queue_request_capacity(queue) * transport->ops.request_size);
	if (!queue->requests)
		return -ENOMEM;
	queue->transport = transport;
	queue->admin.numa_node = numa_node_for(queue);
	queue->group = queue->group ?: weft_placement_choose(queue->admin.numa_node, !transport->ops.pack);
	queue->admin.group = queue->admin.home = queue->group;
	queue->reactor = queue->group->reactor;
	queue->group->admin.current_unconnected_queues++;
	weft_list_init(&queue->admin.kept);
	weft_list_append(&queues, &queue->admin.link);
	if (!holding_hosts)
		hand_over(queue);
	return 0;
}

void weft_queue_set_home(struct weft_queue *queue, struct weft_poll_group *home)
{
	queue->admin.home->admin.queues_away--;
	home->admin.queues_away++;
	queue->admin.home = home;
}

void weft_target_hold_hosts(bool hold)
{
	holding_hosts = hold;
	if (hold)
		return;
	weft_list_for_each(queue, &queues, struct weft_queue, admin.link)
		hand_over(queue);
}

static void note_closing(struct weft_queue *queue, const char *reason)
{
	const struct weft_queue_binding *binding = &queue->admin.binding;

	queue->admin.closing = true;
	weft_list_for_each_safe(request, &queue->admin.kept, struct weft_request, admin.kept_link)
		weft_admin_cancel(request, WEFT_NVME_ABORTED_QUEUE_DELETED);
	weft_context.upcalls->end_authentication(queue);
	if (binding->ctrlr && binding->qid == 0)
		weft_ctrlr_end(binding->ctrlr, reason);
}

void weft_queue_post(struct weft_queue *queue, struct weft_msg *msg, void (*run)(struct weft_msg *))
{
	weft_context.upcalls->pin_queue(queue);
	weft_reactor_post(queue->admin.group->reactor, msg, run);
}

void weft_queue_evict(struct weft_queue *queue, const char *reason)
{
	if (queue->admin.closing)
		return;
	hand_over(queue);
	weft_queue_post(queue, &queue->admin.evict_msg, close_on_reactor);
	note_closing(queue, reason);
}

void weft_queue_on_closing(struct weft_msg *msg)
{
	struct weft_queue *queue = weft_container_of(msg, struct weft_queue, closing_msg);

	if (!queue->admin.closing)
		note_closing(queue, queue->close_reason[0] ? queue->close_reason : NULL);
	if (queue->admin.binding.ctrlr && queue->admin.binding.qid)
		weft_ctrlr_io_queue_closed(queue);
}

void weft_queue_on_drained(struct weft_msg *msg)
{
	struct weft_queue *queue = weft_container_of(msg, struct weft_queue, drained_msg);

	weft_context.upcalls->forget_queue(queue);
	weft_queue_set_home(queue, queue->admin.group);
	weft_list_remove(&queue->admin.link);
	if (queue->admin.binding.ctrlr)
		weft_ctrlr_remove_queue(queue);
	else
		queue->group->admin.current_unconnected_queues--;
	weft_reactor_post(queue->reactor, &queue->admin.free_msg, free_on_reactor);
}

void weft_queues_evict(weft_queue_test *affected, const void *arg, const char *reason)
{
	weft_list_for_each(queue, &queues, struct weft_queue, admin.link) {
		if (affected(queue, arg))
			weft_queue_evict(queue, reason);
	}
}

struct eviction {
	weft_queue_test *affected;
	const void *arg;
};

static bool eviction_done(void *arg)
{
	const struct eviction *eviction = arg;

	weft_list_for_each(queue, &queues, struct weft_queue, admin.link) {
		if (queue->admin.closing && eviction->affected(queue, eviction->arg))
			return false;
	}
	return true;
}

bool weft_queues_wait(weft_queue_test *affected, const void *arg, uint64_t timeout_ms)
{
	return weft_admin_wait(eviction_done, &(struct eviction){ affected, arg }, timeout_ms);
}

unsigned weft_queues_waits(weft_queue_test *affected, const void *arg)
{
	unsigned waits = 0;

	weft_list_for_each(queue, &queues, struct weft_queue, admin.link)
		waits |= affected(queue, arg) ? queue->closing_waits : 0;
	return waits;
}

struct weft_queue *weft_queue_next(const struct weft_queue *previous)
{
	return weft_list_item_after(previous ? &previous->admin.link : &queues, &queues,
				    offsetof(struct weft_queue, admin.link));
}

bool weft_queues_all_gone(void)
{
	return weft_list_empty(&queues);
}
