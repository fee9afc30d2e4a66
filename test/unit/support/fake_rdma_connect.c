/* The fake connection manager: the side that connects. */
#include <errno.h>

#include "fake_rdma_objects.h"

struct fake_listener fake_listener;

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms)
{
	FAKE_LOCKED;
	struct fake_id *fake = FAKE_OF(id, id);
	struct weft_address address;

	if (fake_fails(__func__))
		return -1;
	weft_address_set(&address, WEFT_TRTYPE_RDMA, dst_addr);

	struct fake_device *device = fake_device_with(&address);

	if (!device) {
		fake_id_report(fake, RDMA_CM_EVENT_ADDR_ERROR)->cm.status = -ENODEV;
		return 0;
	}
	fake_id_bind(fake, &address, device);
	fake->peer = fake_listener.make_peer();
	fake->peer->id = fake;
	fake_id_report(fake, RDMA_CM_EVENT_ADDR_RESOLVED);
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	FAKE_LOCKED;

	FAKE_REQUIRE(id->verbs, "a route was asked for before the address was resolved");
	if (fake_fails(__func__))
		return -1;
	fake_id_report(FAKE_OF(id, id), RDMA_CM_EVENT_ROUTE_RESOLVED);
	return 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	FAKE_LOCKED;
	struct fake_id *fake = FAKE_OF(id, id);
	struct fake_peer *peer = fake->peer;

	FAKE_REQUIRE(fake->qp, "a connection was asked for without a queue pair");
	FAKE_REQUIRE(conn_param->private_data_len <= sizeof(peer->reply), "too much private data");
	FAKE_REQUIRE(conn_param->responder_resources <= fake->object.device->traits.max_reads,
		     "more READs were offered than the device can answer");
	if (fake_command_fails(__func__, fake->object.device))
		return -1;
	memcpy(peer->reply, conn_param->private_data, conn_param->private_data_len);
	peer->reply_size = conn_param->private_data_len;
	peer->read_depth = conn_param->responder_resources;
	if (fake_listener.silent)
		return 0;

	struct fake_event *event = fake_id_report(fake, fake_listener.answer);
	uint8_t size = fake_listener.private_data_size;

	fake->qp->ready = fake_listener.answer == RDMA_CM_EVENT_ESTABLISHED;
	peer->state = fake->qp->ready ? FAKE_PEER_CONNECTED : FAKE_PEER_REJECTED;
	event->cm.status = fake_listener.status;
	event->cm.param.conn = (struct rdma_conn_param){
		.private_data = size ? memcpy(event->private_data, fake_listener.private_data, size) : NULL,
		.private_data_len = size,
	};
	return 0;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	struct ibv_qp *qp = id->qp;

	id->qp = NULL;
	ibv_destroy_qp(qp);
}

void *fake_peer_reach(struct fake_peer *peer, uint32_t key, uint64_t address, uint32_t length, bool writing)
{
	FAKE_LOCKED;
	unsigned access = writing ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
	const struct fake_qp *qp = peer->id ? peer->id->qp : NULL;

	fake_for_each(mr, FAKE_MR, struct fake_mr) {
		uint64_t offset = address - (uintptr_t)mr->mr.addr;

		if (qp && mr->mr.pd == qp->qp.pd && mr->mr.rkey == key && (mr->access & access) &&
		    offset < mr->mr.length && length <= mr->mr.length - offset)
			return (uint8_t *)mr->mr.addr + offset;
	}
	return NULL;
}

struct iovec fake_peer_reachable(struct fake_peer *peer, unsigned index, bool writing)
{
	FAKE_LOCKED;
	unsigned access = writing ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;

	fake_for_each(mr, FAKE_MR, struct fake_mr) {
		if (mr->mr.pd == peer->id->qp->qp.pd && (mr->access & access) && index-- == 0)
			return (struct iovec){ mr->mr.addr, mr->mr.length };
	}
	return (struct iovec){ 0 };
}
