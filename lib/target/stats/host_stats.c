#include "target/stats/host_stats.h"

#include <stdio.h>

#include "reactor/reactor.h"
#include "util/common.h"
#include "util/index.h"

struct weft_host_stats {
	struct weft_list link, queues;
	uint64_t left_ns;
	struct weft_host_traffic former; /* of the queues that are gone */
};

static struct weft_list present = WEFT_LIST_INIT(present);
static struct weft_list absent = WEFT_LIST_INIT(absent); /* in the order in which they left */
static struct weft_index by_name;
static unsigned name_count;

static struct weft_host_stats nameless = { .queues = WEFT_LIST_INIT(nameless.queues) };
static bool nameless_used;

static uint64_t now_ns(void)
{
	return weft_reactor_now_ns(weft_admin_reactor());
}

static void forget_absent_for(uint64_t duration_ns)
{
	weft_list_for_each_safe(entry, &absent, struct weft_host_stats, link) {
		if (now_ns() - entry->left_ns < duration_ns)
			return;
		weft_index_remove(&by_name, entry->former.nqn);
		weft_list_remove(&entry->link);
		name_count--;
		free(entry);
	}
}

/* NULL if there is no room. */
static struct weft_host_stats *find_or_add(const char *hostnqn)
{
	char *key = weft_index_find(&by_name, hostnqn);

	if (key)
		return weft_container_of(key, struct weft_host_stats, former.nqn);

	struct weft_host_stats *entry =
		name_count < WEFT_HOST_STATS_NAMES_MAX ? calloc(1, sizeof(*entry)) : NULL;

	if (!entry)
		return NULL;
	snprintf(entry->former.nqn, sizeof(entry->former.nqn), "%s", hostnqn);
	if (weft_index_add(&by_name, entry->former.nqn)) {
		free(entry);
		return NULL;
	}
	weft_list_init(&entry->link);
	weft_list_init(&entry->queues);
	name_count++;
	return entry;
}

static void move_to(struct weft_list *list, struct weft_host_stats *entry)
{
	weft_list_remove(&entry->link);
	weft_list_append(list, &entry->link);
}

void weft_host_stats_add_queue(struct weft_queue_stats *queue, const char *hostnqn)
{
	forget_absent_for(WEFT_HOST_STATS_MEMORY_NS);

	struct weft_host_stats *entry = find_or_add(hostnqn) ?: &nameless;

	if (entry == &nameless)
		nameless_used = true;
	else
		move_to(&present, entry);
	queue->host = entry;
	weft_list_append(&entry->queues, &queue->link);
}

void weft_host_stats_remove_queue(struct weft_queue_stats *queue)
{
	struct weft_host_stats *entry = queue->host;

	weft_traffic_add(&entry->former.traffic, &queue->traffic);
	weft_list_remove(&queue->link);
	if (entry != &nameless && weft_list_empty(&entry->queues)) {
		entry->left_ns = now_ns();
		move_to(&absent, entry);
	}
}

static struct weft_host_traffic add_up(const struct weft_host_stats *entry)
{
	struct weft_host_traffic host = entry->former;

	weft_list_for_each(queue, &entry->queues, struct weft_queue_stats, link) {
		weft_traffic_add(&host.traffic, &queue->traffic);
		host.io_queues++;
	}
	host.absent_ns = host.io_queues ? 0 : now_ns() - entry->left_ns;
	return host;
}

void weft_host_stats_visit(void (*visit)(const struct weft_host_traffic *host, void *arg), void *arg)
{
	const struct weft_list *const lists[] = { &present, &absent };
	struct weft_host_traffic host;

	forget_absent_for(WEFT_HOST_STATS_MEMORY_NS);
	for (size_t i = 0; i < WEFT_COUNT_OF(lists); i++) {
		weft_list_for_each(entry, lists[i], struct weft_host_stats, link) {
			host = add_up(entry);
			visit(&host, arg);
		}
	}
	if (nameless_used) {
		host = add_up(&nameless);
		visit(&host, arg);
	}
}

bool weft_host_stats_add_former(const struct weft_host_traffic *host)
{
	struct weft_host_stats *entry = host->nqn[0] ? find_or_add(host->nqn) : &nameless;

	if (!entry)
		return false;
	entry->former.traffic = host->traffic;
	entry->left_ns = now_ns() - host->absent_ns;
	if (entry == &nameless) {
		nameless_used = true;
		return true;
	}
	weft_list_remove(&entry->link);

	struct weft_list *later = absent.next;

	while (later != &absent &&
	       now_ns() - weft_container_of(later, struct weft_host_stats, link)->left_ns >= host->absent_ns)
		later = later->next;
	weft_list_append(later, &entry->link);
	return true;
}

void weft_host_stats_clear(void)
{
	forget_absent_for(0);
	nameless.former = (struct weft_host_traffic){ 0 };
	nameless_used = false;
}
