#include "rdma/sends.h"

#include <errno.h>

#include "util/common.h"

/* A work request's ID. */
enum {
	ID_SEND_QUEUE = 1,
	ID_READ = 2,
	ID_NUMBER_SHIFT = 2,
};

int weft_rdma_sends_init(struct weft_rdma_sends *sends, struct ibv_qp *qp, uint32_t depth,
			 uint32_t read_depth)
{
	uint32_t slots = 1;

	while (slots < depth)
		slots *= 2;
	*sends = (struct weft_rdma_sends){
		.qp = qp, .depth = depth, .read_depth = read_depth, .slot_mask = slots - 1
	};
	sends->slots = calloc(slots, sizeof(*sends->slots));
	return sends->slots ? 0 : -ENOMEM;
}

void weft_rdma_sends_fini(struct weft_rdma_sends *sends)
{
	free(sends->slots);
}

struct ibv_send_wr *weft_rdma_sends_add(struct weft_rdma_sends *sends, struct weft_rdma_chain *chain,
					enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr *wr = &chain->wrs[chain->count++];
	bool is_read = opcode == IBV_WR_RDMA_READ;

	sends->slots[sends->added++ & sends->slot_mask] =
		(struct weft_rdma_send_slot){ WEFT_RDMA_NO_TAG, is_read };
	sends->reads += is_read;
	chain->awaited |= is_read;
	wr->wr_id = (uint64_t)sends->added << ID_NUMBER_SHIFT | (is_read ? ID_READ : 0) | ID_SEND_QUEUE;
	wr->next = wr + 1;
	wr->sg_list = &chain->sges[chain->sge_count];
	wr->num_sge = 0;
	wr->opcode = opcode;
	wr->send_flags = 0;
	return wr;
}

void weft_rdma_chain_add_sge(struct weft_rdma_chain *chain, const void *address, uint32_t length,
			     uint32_t lkey)
{
	chain->sges[chain->sge_count++] = (struct ibv_sge){ (uintptr_t)address, length, lkey };
	chain->wrs[chain->count - 1].num_sge++;
}

void weft_rdma_sends_tag(struct weft_rdma_sends *sends, struct weft_rdma_chain *chain, uint16_t tag)
{
	sends->slots[(sends->added - 1) & sends->slot_mask].tag = tag;
	chain->awaited = true;
}

void weft_rdma_sends_signal(struct weft_rdma_sends *sends, struct weft_rdma_chain *chain)
{
	chain->wrs[chain->count - 1].send_flags |= IBV_SEND_SIGNALED;
	chain->awaited = false;
	sends->signalled = sends->added;
}

int weft_rdma_sends_post(struct weft_rdma_sends *sends, struct weft_rdma_chain *chain,
			 struct weft_rdma_post_counts *counts)
{
	struct ibv_send_wr *refused;

	if (!chain->count)
		return sends->refusal;
	/* Even if nobody waits, entries are freed only by a completion. */
	if (chain->awaited || sends->added - sends->signalled >= sends->depth / 4)
		weft_rdma_sends_signal(sends, chain);
	chain->wrs[chain->count - 1].next = NULL;
	if (weft_likely(!sends->refusal)) {
		weft_counter_add(&counts->work_requests, chain->count);
		weft_counter_add(&counts->doorbells, 1);
		/* Providers disagree on the sign. */
		sends->refusal = -abs(ibv_post_send(sends->qp, chain->wrs, &refused));
	}
	chain->count = chain->sge_count = 0;
	return sends->refusal;
}

uint16_t weft_rdma_sends_retire(struct weft_rdma_sends *sends, const struct ibv_wc *wc)
{
	uint32_t number = (uint32_t)(wc->wr_id >> ID_NUMBER_SHIFT);

	if ((int32_t)(number - sends->reported) > 0)
		sends->reported = number;
	while (sends->completed != sends->reported) {
		struct weft_rdma_send_slot slot = sends->slots[sends->completed & sends->slot_mask];

		if (slot.is_read && !(wc->wr_id & ID_READ && (int32_t)(number - sends->completed) > 0))
			break;
		sends->completed++;
		sends->reads -= slot.is_read;
		if (slot.tag != WEFT_RDMA_NO_TAG)
			return slot.tag;
	}
	return WEFT_RDMA_NO_TAG;
}
