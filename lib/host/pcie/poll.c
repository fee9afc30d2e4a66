/* Completions and doorbells. A doorbell is an uncached write across the bus, so each serves a whole batch. */
#include <errno.h>

#include "host/pcie/queue.h"
#include "util/common.h"

enum {
	POLL_BUDGET = 128
};

static void ring(const struct weft_pcie_queue *queue, uint32_t doorbell, uint32_t value)
{
	struct weft_pcie_device *device = queue->device;

	weft_pcie_write_barrier();
	if (weft_likely(device->registers))
		*(volatile uint32_t *)(device->registers + doorbell) = value;
	else
		device->ops->write(device, doorbell, value);
}

void weft_pcie_flush(struct weft_host_qpair *qpair)
{
	struct weft_pcie_queue *queue = weft_pcie_queue_of(qpair);

	if (queue->sq_tail == queue->sq_tail_rung)
		return;
	queue->sq_tail_rung = queue->sq_tail;
	ring(queue, queue->sq_doorbell, queue->sq_tail);
}

static bool has_completion(const struct weft_pcie_queue *queue)
{
	uint16_t status = __atomic_load_n(&queue->cq[queue->cq_head].status, __ATOMIC_ACQUIRE);

	return (status & WEFT_NVME_CPL_PHASE) == queue->phase;
}

static WEFT_COLD void reject(struct weft_host_qpair *qpair, const struct weft_nvme_cpl *cpl)
{
	weft_host_qpair_fail(qpair, -EPROTO,
			     "PCIe %s posted a completion on queue %u that fits no command in flight "
			     "(command %#x of queue %u, head %u)",
			     qpair->ctrlr->info.trid.pci_address, qpair->qid, cpl->cid, cpl->sqid, cpl->sqhd);
}

static bool take_completion(struct weft_pcie_queue *queue)
{
	struct weft_host_qpair *qpair = &queue->qpair;
	const struct weft_nvme_cpl *cpl = &queue->cq[queue->cq_head];

	weft_pcie_read_barrier();

	/* Read once, so that the drive cannot change it after the check. */
	struct weft_host_tracker *tracker =
		weft_host_find_tracker(qpair, __atomic_load_n(&cpl->cid, __ATOMIC_RELAXED));

	if (weft_unlikely(!tracker || cpl->sqid != qpair->qid || cpl->sqhd >= queue->entries)) {
		reject(qpair, cpl);
		return false;
	}
	if (++queue->cq_head == queue->entries) {
		queue->cq_head = 0;
		queue->phase ^= WEFT_NVME_CPL_PHASE;
	}
	weft_host_complete(qpair, tracker, cpl->status >> 1, cpl->result);
	return true;
}

bool weft_pcie_poll(struct weft_host_qpair *qpair)
{
	struct weft_pcie_queue *queue = weft_pcie_queue_of(qpair);

	if (!has_completion(queue))
		return false;
	for (unsigned left = POLL_BUDGET; take_completion(queue) && --left && has_completion(queue);)
		;
	ring(queue, queue->cq_doorbell, queue->cq_head);
	return true;
}

/* The queues have no interrupts. */
bool weft_pcie_arm(struct weft_host_qpair *qpair)
{
	return qpair->in_flight == 0;
}
