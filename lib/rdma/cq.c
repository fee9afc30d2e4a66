#include "rdma/cq.h"

#include <errno.h>
#include <fcntl.h>

int weft_set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) ? -errno : 0;
}

int weft_rdma_cq_create(struct weft_rdma_cq *cq, const struct weft_rdma_device *device, int entries,
			unsigned vector, struct weft_error *error)
{
	struct ibv_context *context = device->context;

	*cq = (struct weft_rdma_cq){ .channel = ibv_create_comp_channel(context) };
	if (cq->channel && weft_set_nonblocking(cq->channel->fd) == 0)
		cq->cq = ibv_create_cq(context, entries, NULL, cq->channel,
				       context->num_comp_vectors ? (int)vector % context->num_comp_vectors
								 : 0);
	if (cq->cq)
		return 0;
	weft_rdma_fail(device, error, -errno, "make a completion queue");
	weft_rdma_cq_destroy(cq);
	return error->code;
}

void weft_rdma_cq_destroy(struct weft_rdma_cq *cq)
{
	if (cq->cq)
		ibv_destroy_cq(cq->cq);
	if (cq->channel)
		ibv_destroy_comp_channel(cq->channel);
	*cq = (struct weft_rdma_cq){ 0 };
}

bool weft_rdma_cq_arm(struct weft_rdma_cq *cq)
{
	if (!cq->armed)
		cq->armed = ibv_req_notify_cq(cq->cq, 0) == 0;
	return cq->armed;
}

bool weft_rdma_cq_woken(struct weft_rdma_cq *cq)
{
	struct ibv_cq *which;
	void *context;

	cq->armed = false;
	errno = 0;
	if (ibv_get_cq_event(cq->channel, &which, &context))
		return errno == EAGAIN;
	ibv_ack_cq_events(which, 1);
	return true;
}
