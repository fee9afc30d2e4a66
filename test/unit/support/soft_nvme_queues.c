/* The software drive fetches commands and posts completions. */
#include "soft_nvme_parts.h"

struct item {
	struct weft_list link;
	union {
		struct weft_nvme_cmd cmd;
		struct weft_nvme_cpl cpl;
	};
};

static struct item *append_item(struct weft_list *list)
{
	struct item *item = malloc(sizeof(*item));

	SOFT_NVME_EXPECT(item);
	weft_list_append(list, &item->link);
	return item;
}

static void drop(struct item *item)
{
	weft_list_remove(&item->link);
	free(item);
}

void soft_nvme_enqueue(struct soft_nvme *drive, uint16_t qid, struct weft_nvme_cpl cpl)
{
	SOFT_NVME_EXPECT(drive->pairs[qid].cq.entries);
	append_item(&drive->pairs[qid].backlog)->cpl = cpl;
}

void soft_nvme_complete(struct soft_nvme *drive, uint16_t qid, uint16_t cid, uint16_t status, uint64_t result)
{
	soft_nvme_enqueue(drive, qid,
			  (struct weft_nvme_cpl){ result, drive->pairs[qid].sq.head, qid, cid, status << 1 });
}

static void post_backlog(struct soft_nvme *drive, struct soft_nvme_pair *pair)
{
	struct soft_nvme_ring *cq = &pair->cq;

	weft_list_for_each_safe(item, &pair->backlog, struct item, link) {
		if ((cq->tail + 1) % cq->entries == cq->head)
			return;

		struct weft_nvme_cpl *entry =
			soft_nvme_reach(drive, cq->address + cq->tail * sizeof(*entry), sizeof(*entry));

		memcpy(entry, &item->cpl, offsetof(struct weft_nvme_cpl, status));
		__atomic_store_n(&entry->status, item->cpl.status | pair->phase, __ATOMIC_RELEASE);
		cq->tail = (cq->tail + 1) % cq->entries;
		pair->phase ^= cq->tail == 0;
		drop(item);
	}
}

static void run(struct soft_nvme *drive, uint16_t qid, const struct weft_nvme_cmd *cmd)
{
	uint64_t result = 0;
	uint16_t status = qid ? soft_nvme_run_io(drive, cmd) : soft_nvme_run_admin(drive, cmd, &result);

	if (status != SOFT_NVME_NO_COMPLETION)
		soft_nvme_complete(drive, qid, cmd->cid, status, result);
}

static void release(struct soft_nvme *drive, struct item *held)
{
	drop(held);
	drive->stats.held--;
}

static void hold(struct soft_nvme *drive, struct soft_nvme_pair *pair, const struct weft_nvme_cmd *cmd)
{
	weft_list_for_each(item, &pair->held, struct item, link)
		SOFT_NVME_EXPECT(item->cmd.cid != cmd->cid);
	append_item(pair->held.next)->cmd = *cmd;
	drive->stats.held++;
}

static void run_queue(struct soft_nvme *drive, uint16_t qid)
{
	struct soft_nvme_pair *pair = &drive->pairs[qid];
	bool holding = drive->faults & (qid ? SOFT_NVME_HOLD_IO : SOFT_NVME_HOLD_ADMIN);
	struct weft_nvme_cmd cmd;

	weft_list_for_each_safe(item, &pair->held, struct item, link) {
		if (holding)
			break;
		run(drive, qid, &item->cmd);
		release(drive, item);
	}
	while (pair->sq.head != pair->sq.tail) {
		memcpy(&cmd,
		       soft_nvme_reach(drive, pair->sq.address + pair->sq.head * sizeof(cmd), sizeof(cmd)),
		       sizeof(cmd));
		pair->sq.head = (pair->sq.head + 1) % pair->sq.entries;
		if (holding)
			hold(drive, pair, &cmd);
		else
			run(drive, qid, &cmd);
	}
}

void soft_nvme_run_queues(struct soft_nvme *drive)
{
	if (drive->csts != WEFT_NVME_CSTS_RDY || !drive->stats.bus_master ||
	    drive->faults & (SOFT_NVME_FATAL | SOFT_NVME_GONE))
		return;
	for (unsigned qid = 0; qid <= SOFT_NVME_IO_QUEUES; qid++)
		run_queue(drive, qid);
	soft_nvme_send_event(drive);
	for (unsigned qid = 0; qid <= SOFT_NVME_IO_QUEUES; qid++)
		post_backlog(drive, &drive->pairs[qid]);
}

bool soft_nvme_abort(struct soft_nvme *drive, uint16_t qid, uint16_t cid)
{
	weft_list_for_each(item, &drive->pairs[qid].held, struct item, link) {
		if (item->cmd.cid == cid) {
			soft_nvme_complete(drive, qid, cid, WEFT_NVME_ABORTED_BY_REQUEST, 0);
			release(drive, item);
			return true;
		}
	}
	return false;
}

void soft_nvme_delete_sq(struct soft_nvme *drive, uint16_t qid)
{
	weft_list_for_each_safe(item, &drive->pairs[qid].held, struct item, link) {
		soft_nvme_complete(drive, qid, item->cmd.cid, WEFT_NVME_ABORTED_QUEUE_DELETED, 0);
		release(drive, item);
	}
	drive->pairs[qid].sq = (struct soft_nvme_ring){ 0 };
}

void soft_nvme_forget_pair(struct soft_nvme *drive, uint16_t qid)
{
	struct soft_nvme_pair *pair = &drive->pairs[qid];

	weft_list_for_each_safe(item, &pair->held, struct item, link)
		release(drive, item);
	weft_list_for_each_safe(item, &pair->backlog, struct item, link)
		drop(item);
	pair->sq = pair->cq = (struct soft_nvme_ring){ 0 };
}
