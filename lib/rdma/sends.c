#include "rdma/sends.h"

#include <errno.h>

#include "util/common.h"

int weft_rdma_sends_init(struct weft_rdma_sends *sends, struct ibv_qp *qp, uint32_t depth,
			 uint32_t read_depth)
{
	uint32_t slots = 1;

	while (slots < depth)
		slots *= 2;
	*sends = (struct weft_rdma_sends){
		.qp = qp, .depth = depth, .read_depth = read_depth, .slot_mask = slots - 1
	};
	sends->slots = weft_calloc_lines(slots * sizeof(*sends->slots));
	return sends->slots ? 0 : -ENOMEM;
}

void weft_rdma_sends_fini(struct weft_rdma_sends *sends)
{
	free(sends->slots);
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
