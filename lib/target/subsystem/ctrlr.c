/* The life of a controller, and its queues. */
#include "target/subsystem/ctrlr.h"

#include <stdio.h>

#include "target/queue/group.h"
#include "target/subsystem/access.h"
#include "target/subsystem/queues.h"
#include "target/subsystem/recognition.h"
#include "target/subsystem/transfer_limit.h"

enum {
	ARBITRATION_BURST_UNLIMITED = 7
};

static void format_key(char key[8], uint16_t cntlid)
{
	snprintf(key, 8, "%u", cntlid);
}

struct weft_ctrlr *weft_ctrlr_find(const struct weft_subsystem *subsystem, uint16_t cntlid)
{
	char key[8];

	format_key(key, cntlid);

	char *found = weft_index_find(&subsystem->ctrlr_index, key);

	return found ? weft_container_of(found, struct weft_ctrlr, index_key) : NULL;
}

/* In rotation, because a host may still be tearing down the controller whose ID was freed last. */
static uint16_t take_cntlid(struct weft_subsystem *subsystem)
{
	uint16_t cntlid;

	do {
		cntlid = subsystem->next_cntlid;
		subsystem->next_cntlid =
			cntlid == subsystem->opts.max_cntlid ? subsystem->opts.min_cntlid : cntlid + 1;
	} while (weft_ctrlr_find(subsystem, cntlid));
	return cntlid;
}

void weft_ctrlr_reset_features(struct weft_ctrlr *ctrlr)
{
	ctrlr->features = (struct weft_ctrlr_features){
		.arbitration = ARBITRATION_BURST_UNLIMITED,
		.temperature_threshold = { UINT16_MAX, 0 },
	};
	memset(ctrlr->reservation_masks, 0, ctrlr->subsystem->opts.max_namespaces);
	atomic_store(&ctrlr->view.write_through, false);
	atomic_store(&ctrlr->view.retry_delays, false);
}

struct weft_ctrlr *weft_ctrlr_enter(struct weft_subsystem *subsystem, const struct weft_transport *transport,
				    const struct weft_address *listen_address,
				    const struct weft_nvmf_connect_data *data, uint16_t cntlid)
{
	size_t nsids = subsystem->opts.max_namespaces;
	struct weft_ctrlr *ctrlr = weft_calloc_lines(sizeof(*ctrlr) + 3 * nsids);

	if (!ctrlr)
		return NULL;
	ctrlr->reservation_masks = (uint8_t *)ctrlr + sizeof(*ctrlr) + nsids;
	ctrlr->recognition = ctrlr->reservation_masks + nsids;
	ctrlr->hostnqn = memcpy(ctrlr->identity.nqn, data->hostnqn, strnlen(data->hostnqn, WEFT_NQN_MAX));
	ctrlr->info.cntlid = cntlid;
	format_key(ctrlr->index_key, ctrlr->info.cntlid);
	ctrlr->tenant = weft_tenant_hold(subsystem, ctrlr->hostnqn);
	if (!ctrlr->tenant || weft_index_add(&subsystem->ctrlr_index, ctrlr->index_key)) {
		if (ctrlr->tenant)
			weft_tenant_unhold(subsystem, ctrlr->tenant);
		free(ctrlr);
		return NULL;
	}
	ctrlr->view.hostnqn = ctrlr->hostnqn;
	ctrlr->view.subnqn = subsystem->nqn;
	ctrlr->view.heard_ns = weft_reactor_now_ns(weft_admin_reactor());
	memcpy(ctrlr->subnqn, data->subnqn, strnlen(data->subnqn, WEFT_NQN_MAX));
	ctrlr->subsystem = subsystem;
	ctrlr->transport = transport;
	ctrlr->listen_address = *listen_address;
	ctrlr->info.hostnqn = ctrlr->hostnqn;
	memcpy(ctrlr->info.hostid.bytes, data->hostid, sizeof(data->hostid));
	ctrlr->identity.id = ctrlr->info.hostid;
	weft_list_init(&ctrlr->queues);
	weft_list_append(&subsystem->ctrlrs, &ctrlr->link);
	weft_list_append(&ctrlr->tenant->ctrlrs, &ctrlr->tenant_link);
	subsystem->ctrlr_count++;
	weft_subsystem_hold(subsystem);
	return ctrlr;
}

struct weft_ctrlr *weft_ctrlr_create(struct weft_subsystem *subsystem, const struct weft_queue *queue,
				     const struct weft_nvmf_connect_data *data)
{
	if (subsystem->opts.min_cntlid + subsystem->ctrlr_count > subsystem->opts.max_cntlid)
		return NULL;

	struct weft_ctrlr *ctrlr = weft_ctrlr_enter(subsystem, queue->transport, &queue->listen_address, data,
						    take_cntlid(subsystem));

	if (!ctrlr)
		return NULL;
	ctrlr->view.transfer_max_bytes = weft_transfer_limit_for(subsystem, queue->transport);
	weft_ctrlr_reset_features(ctrlr);
	weft_recognition_start(ctrlr);
	weft_access_refresh_ctrlr(ctrlr);
	return ctrlr;
}

static void free_ctrlr(struct weft_ctrlr *ctrlr)
{
	struct weft_subsystem *subsystem = ctrlr->subsystem;

	weft_index_remove(&subsystem->ctrlr_index, ctrlr->index_key);
	weft_list_remove(&ctrlr->link);
	weft_list_remove(&ctrlr->tenant_link);
	subsystem->ctrlr_count--;
	weft_tenant_unhold(subsystem, ctrlr->tenant);
	weft_subsystem_unhold(subsystem);
	free(ctrlr->ana_log.bytes);
	free(ctrlr);
}

uint32_t weft_ctrlr_io_queues_max(const struct weft_ctrlr *ctrlr)
{
	return weft_tighter_limit(ctrlr->subsystem->opts.max_io_qpairs_per_ctrlr,
				  ctrlr->transport->opts.max_io_qpairs_per_ctrlr);
}

struct weft_queue *weft_ctrlr_find_queue(const struct weft_ctrlr *ctrlr, uint16_t qid)
{
	weft_list_for_each(queue, &ctrlr->queues, struct weft_queue, admin.ctrlr_link) {
		if (queue->admin.binding.qid == qid)
			return queue;
	}
	return NULL;
}

void weft_ctrlr_attach_queue(struct weft_queue *queue)
{
	struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;
	struct weft_poll_group *group = queue->group;

	weft_list_append(&ctrlr->queues, &queue->admin.ctrlr_link);
	group->admin.current_unconnected_queues--;
	if (queue->admin.binding.qid) {
		ctrlr->info.io_queues++;
		ctrlr->open_io_queues++;
		weft_host_stats_add_queue(&queue->stats, ctrlr->hostnqn);
		group->admin.current_io_queues++;
	} else {
		group->admin.current_admin_queues++;
	}
}

void weft_ctrlr_add_queue(struct weft_queue *queue)
{
	struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;

	weft_ctrlr_attach_queue(queue);
	if (queue->admin.binding.qid) {
		ctrlr->unflushed = true;
		ctrlr->io_queue_fault[0] = '\0';
		queue->group->admin.io_queues++;
	} else {
		queue->group->admin.admin_queues++;
	}
}

static void retry_connects(struct weft_tenant *tenant)
{
	struct weft_list waiting = WEFT_LIST_INIT(waiting);

	weft_list_splice(&waiting, &tenant->waiting_connects);
	while (!weft_list_empty(&waiting))
		weft_context.upcalls->retry_connect(weft_list_first(&waiting, struct weft_request, link));
}

void weft_ctrlr_io_queue_closed(const struct weft_queue *queue)
{
	struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;

	/* One that has not authenticated may be a stranger's. */
	if (queue->close_reason[0] && !queue->admin.auth_info.awaited)
		memcpy(ctrlr->io_queue_fault, queue->close_reason, sizeof(ctrlr->io_queue_fault));
	ctrlr->open_io_queues--;
	if (ctrlr->ending && --ctrlr->tenant->old_io_queues == 0)
		retry_connects(ctrlr->tenant);
}

void weft_ctrlr_remove_queue(struct weft_queue *queue)
{
	struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;

	weft_list_remove(&queue->admin.ctrlr_link);
	if (queue->admin.binding.qid) {
		ctrlr->info.io_queues--;
		weft_host_stats_remove_queue(&queue->stats);
		queue->group->admin.current_io_queues--;
	} else {
		queue->group->admin.current_admin_queues--;
	}
	if (weft_list_empty(&ctrlr->queues)) {
		free_ctrlr(ctrlr);
	} else if (!ctrlr->ending) {
		weft_ctrlr_advance(ctrlr);
		retry_connects(ctrlr->tenant);
	}
}

void weft_ctrlr_evict_io_queues(struct weft_ctrlr *ctrlr)
{
	weft_list_for_each(queue, &ctrlr->queues, struct weft_queue, admin.ctrlr_link) {
		if (queue->admin.binding.qid)
			weft_queue_evict(queue, NULL);
	}
	retry_connects(ctrlr->tenant);
}

void weft_ctrlr_end(struct weft_ctrlr *ctrlr, const char *reason)
{
	if (ctrlr->ending)
		return;
	ctrlr->ending = true;
	weft_ctrlr_note_departure(ctrlr, reason);
	ctrlr->tenant->old_io_queues += ctrlr->open_io_queues;
	weft_events_reset(&ctrlr->events);
	weft_ctrlr_evict_io_queues(ctrlr);
	weft_queue_evict(weft_ctrlr_find_queue(ctrlr, 0), reason);
}

void weft_subsystem_visit_ctrlrs(const struct weft_subsystem *subsystem,
				 void (*visit)(const struct weft_ctrlr_info *info, void *arg), void *arg)
{
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link)
		visit(&ctrlr->info, arg);
}

void weft_subsystem_visit_queues(const struct weft_subsystem *subsystem,
				 void (*visit)(const struct weft_queue_info *info, void *arg), void *arg)
{
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		weft_list_for_each(queue, &ctrlr->queues, struct weft_queue, admin.ctrlr_link) {
			const struct weft_queue_info info = {
				.ctrlr = &ctrlr->info,
				.qid = queue->admin.binding.qid,
				.closing = queue->admin.closing,
				.auth = queue->admin.auth_info,
				.reactor_index = weft_reactor_index(queue->admin.group->reactor),
				.traffic = &queue->stats.traffic,
				.listen_address = &queue->listen_address,
				.peer_address = &queue->peer_address,
			};

			visit(&info, arg);
		}
	}
}
