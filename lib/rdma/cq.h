/* A completion queue that is polled while there is work, and has a descriptor to sleep on when there is none.
 */
#pragma once

#include "rdma/device.h"

struct weft_rdma_cq {
	struct ibv_cq *cq;
	struct ibv_comp_channel
		*channel; /* its `fd` turns readable after weft_rdma_cq_arm() and a completion */
	bool armed;
};

/* Both may block. Destroying one that is zeroed, or whose creation failed, does nothing. */
int weft_rdma_cq_create(struct weft_rdma_cq *cq, const struct weft_rdma_device *device, int entries,
			unsigned vector, struct weft_error *error);
void weft_rdma_cq_destroy(struct weft_rdma_cq *cq);

/* Poll once more afterwards: a completion that is already there raises no event. False if it failed. */
bool weft_rdma_cq_arm(struct weft_rdma_cq *cq);

/* Makes the descriptor quiet again. False if the device is gone, in which case it never will be. */
bool weft_rdma_cq_woken(struct weft_rdma_cq *cq);

int weft_set_nonblocking(int fd);
