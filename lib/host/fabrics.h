/* What the TCP and RDMA transports have in common. */
#pragma once

#include "host/transport.h"
#include "util/common.h"

/* How long a transport sleeps while it connects, before it looks at the deadline and the cancel flag. */
#define WEFT_HOST_CONNECT_NAP_MS 20

#define WEFT_HOST_NOBODY_LISTENS                                                                             \
	"connection refused; check the address and the port, and that the target listens there"

static inline enum weft_nvme_direction weft_host_direction(const struct weft_nvme_cmd *cmd)
{
	return (cmd->opcode == WEFT_NVME_FABRICS ? cmd->fctype : cmd->opcode) & WEFT_NVME_DIRECTION_MASK;
}

static inline uint16_t weft_host_status_of(uint16_t completion_status)
{
	return (completion_status >> 1) & (WEFT_NVME_STATUS_MASK | WEFT_NVME_DNR);
}

/* The bytes that may follow a command on an I/O queue. We never pad, so a data offset rules them out. */
static inline uint32_t weft_host_capsule_room(const struct weft_nvme_id_ctrlr *id)
{
	uint64_t capsule = (uint64_t)id->ioccsz * 16;

	if (id->icdoff || capsule <= sizeof(struct weft_nvme_cmd))
		return 0;
	return (uint32_t)WEFT_MIN(capsule - sizeof(struct weft_nvme_cmd), WEFT_HOST_TRANSFER_MAX);
}

/* Only the admin queue takes the port: two connections to one listener cannot share it. */
static inline struct weft_address weft_host_source(const struct weft_host_ctrlr *ctrlr, uint16_t qid)
{
	struct weft_address source = ctrlr->info.trid.source;

	if (qid && source.ip.any.sa_family)
		weft_address_set_port(&source, 0);
	return source;
}
