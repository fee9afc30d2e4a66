/*
 * Devices come and go. Nothing announces a new one, nor the loss of one that has no listener or connection,
 * and some drivers cannot unload until we let go. So the list is read again every second.
 */
#include "target/rdma/adapter.h"

#define SCAN_PERIOD_NS (1 * WEFT_NS_PER_SEC)

/* librdmacm keeps a device's context open for as long as a list that names it exists. */
struct weft_rdma_device_list {
	atomic_uint holds;
	struct ibv_context **contexts; /* ends with NULL */
};

void weft_rdma_device_list_release(struct weft_rdma_device_list *list)
{
	if (!list || atomic_fetch_sub(&list->holds, 1) > 1)
		return;
	if (list->contexts)
		rdma_free_devices(list->contexts);
	free(list);
}

/* A failure to look must not cut hosts off, so it yields no list rather than an empty one. */
static void read_list(struct weft_job *job)
{
	struct weft_rdma_target *target = weft_container_of(job, struct weft_rdma_target, scan);
	struct ibv_context **contexts = rdma_get_devices(NULL);

	target->scanned = contexts || weft_rdma_has_no_devices() ? malloc(sizeof(*target->scanned)) : NULL;
	if (target->scanned)
		*target->scanned = (struct weft_rdma_device_list){ 1, contexts };
	else if (contexts)
		rdma_free_devices(contexts);
}

static void apply_list(struct weft_rdma_target *target, struct weft_rdma_device_list *list)
{
	for (struct ibv_context **context = list->contexts; context && *context; context++) {
		struct weft_rdma_adapter *adapter = weft_rdma_adapter_find(target, *context);

		if (!adapter)
			adapter = weft_rdma_adapter_open(target, *context);
		if (adapter && adapter->state != WEFT_RDMA_CLOSING) {
			weft_rdma_device_list_release(adapter->list);
			adapter->list = list;
			list->holds++;
		}
	}
	weft_list_for_each(adapter, &target->adapters, struct weft_rdma_adapter, link) {
		if (adapter->list != list)
			weft_rdma_adapter_retire(adapter);
		else
			weft_rdma_adapter_retry(adapter);
	}
}

static void scan_due(struct weft_timer *timer)
{
	weft_rdma_scan(weft_container_of(timer, struct weft_rdma_target, scan_timer));
}

void weft_rdma_scan_settle(struct weft_rdma_target *target)
{
	if (!target->scanning && !target->opening)
		weft_rdma_ports_retry(target);
}

static void list_read(struct weft_job *job)
{
	struct weft_rdma_target *target = weft_container_of(job, struct weft_rdma_target, scan);

	if (target->scanned && !target->stopping)
		apply_list(target, target->scanned);
	weft_rdma_device_list_release(target->scanned);
	target->scanning = false;
	if (target->stopping)
		return;
	weft_timer_start(weft_admin_reactor(), &target->scan_timer, SCAN_PERIOD_NS, scan_due);
	if (target->scan_again)
		weft_rdma_scan(target);
	weft_rdma_scan_settle(target);
}

void weft_rdma_scan(struct weft_rdma_target *target)
{
	target->scan_again = target->scanning;
	if (target->scanning || target->stopping)
		return;
	target->scanning = true;
	weft_rdma_submit(target, &target->scan, weft_admin_reactor(), read_list, list_read);
}
