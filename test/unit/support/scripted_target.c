#include "scripted_target.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/crc32c.h"

enum {
	CONNECTIONS_MAX = 8
};

struct script script;

static struct {
	pthread_t thread;
	struct pollfd fds[1 + CONNECTIONS_MAX]; /* the listener comes first */
	uint8_t digests[1 + CONNECTIONS_MAX];
	uint32_t cc;
	atomic_int io_fd;
	atomic_uchar io_digests;
} server;

static bool receive_bytes(int fd, void *bytes, size_t size, void (*idle)(void))
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };

	for (int waited_ms = 0; size && waited_ms < SCRIPTED_PATIENCE_MS;) {
		if (idle)
			idle();
		if (poll(&readable, 1, 1) == 0) {
			waited_ms++;
			continue;
		}

		ssize_t received = recv(fd, bytes, size, 0);

		if (received <= 0)
			return false;
		bytes = (char *)bytes + received;
		size -= (size_t)received;
	}
	return size == 0;
}

static bool digest_follows(const uint8_t *bytes, size_t size, const void *digest)
{
	return memcmp(&(uint32_t){ weft_crc32c(bytes, size) }, digest, WEFT_TCP_DIGEST_SIZE) == 0;
}

bool scripted_receive(struct scripted_queue queue, struct scripted_pdu *pdu, void (*idle)(void))
{
	const struct weft_tcp_header *header = &pdu->header;
	uint8_t digest[WEFT_TCP_DIGEST_SIZE];

	if (!receive_bytes(queue.fd, pdu->bytes, sizeof(*header), idle))
		return false;

	uint8_t digests = header->flags & (WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST);
	size_t data_digest = digests & WEFT_TCP_DATA_DIGEST ? sizeof(digest) : 0;
	size_t head = header->pdo ?: header->hlen + (digests & WEFT_TCP_HEADER_DIGEST ? sizeof(digest) : 0);

	pdu->data_length = (uint32_t)(header->plen - head - data_digest);
	return pdu->data_length <= sizeof(pdu->data) &&
	       receive_bytes(queue.fd, pdu->bytes + sizeof(*header), head - sizeof(*header), idle) &&
	       receive_bytes(queue.fd, pdu->data, pdu->data_length, idle) &&
	       receive_bytes(queue.fd, digest, data_digest, idle) &&
	       (!(digests & WEFT_TCP_HEADER_DIGEST) ||
		digest_follows(pdu->bytes, header->hlen, pdu->bytes + header->hlen)) &&
	       (!data_digest || digest_follows(pdu->data, pdu->data_length, digest));
}

union scripted_header scripted_response(uint16_t cid, uint16_t status)
{
	return (union scripted_header){ .response = {
						.header.type = WEFT_TCP_RESPONSE,
						.cpl = { .cid = cid, .status = (uint16_t)(status << 1) } } };
}

union scripted_header scripted_transfer(enum weft_tcp_pdu_type type, uint8_t flags, uint16_t cid,
					uint32_t offset, uint32_t length)
{
	return (union scripted_header){
		.transfer = { .header = { type, flags }, .cid = cid, .offset = offset, .length = length }
	};
}

static uint8_t *append(uint8_t *wire, const void *bytes, size_t size, bool digested)
{
	wire = mempcpy(wire, bytes, size);
	return digested ? mempcpy(wire, &(uint32_t){ weft_crc32c(bytes, size) }, WEFT_TCP_DIGEST_SIZE) : wire;
}

size_t scripted_frame(uint8_t *wire, uint8_t digests, union scripted_header pdu, const void *data,
		      uint32_t length)
{
	bool header_digest = digests & WEFT_TCP_HEADER_DIGEST,
	     data_digest = length && (digests & WEFT_TCP_DATA_DIGEST);
	uint8_t head = sizeof(pdu) + (header_digest ? WEFT_TCP_DIGEST_SIZE : 0);

	pdu.header.flags |=
		(header_digest ? WEFT_TCP_HEADER_DIGEST : 0) | (data_digest ? WEFT_TCP_DATA_DIGEST : 0);
	pdu.header.hlen = sizeof(pdu);
	pdu.header.pdo = length ? head : 0;
	pdu.header.plen = head + length + (data_digest ? WEFT_TCP_DIGEST_SIZE : 0);
	wire = append(wire, &pdu, sizeof(pdu), header_digest);
	if (length)
		append(wire, data, length, data_digest);
	return pdu.header.plen;
}

/* A host that has hung up is no error here. */
void scripted_send_bytes(struct scripted_queue queue, const void *bytes, size_t size)
{
	send(queue.fd, bytes, size, MSG_NOSIGNAL);
}

void scripted_send(struct scripted_queue queue, union scripted_header pdu, const void *data, uint32_t length)
{
	uint8_t wire[UINT8_MAX + SCRIPTED_DATA_MAX];

	scripted_send_bytes(queue, wire, scripted_frame(wire, queue.digests, pdu, data, length));
}

static uint64_t property(uint32_t offset)
{
	if (offset == WEFT_NVME_REG_CAP)
		return script.cap;
	if (offset == WEFT_NVME_REG_VS)
		return WEFT_NVME_VERSION_1_3;
	return (server.cc & WEFT_NVME_CC_EN ? WEFT_NVME_CSTS_RDY : 0) |
	       (server.cc & WEFT_NVME_CC_SHN_MASK ? WEFT_NVME_CSTS_SHUT_DOWN : 0);
}

enum scripted_action scripted_prepare_reply(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	bool fabrics = cmd->opcode == WEFT_NVME_FABRICS, identify = cmd->opcode == WEFT_NVME_IDENTIFY;

	memset(reply, 0, sizeof(*reply));
	if (fabrics && cmd->fctype == WEFT_NVMF_PROPERTY_GET)
		reply->result = property(cmd->cdw11);
	else if (fabrics && cmd->fctype == WEFT_NVMF_PROPERTY_SET)
		server.cc = cmd->cdw12;
	else if (identify && cmd->cdw10 == WEFT_NVME_CNS_CTRLR)
		memcpy(reply->data, &script.id, sizeof(script.id));
	else if (identify && cmd->cdw10 == WEFT_NVME_CNS_NS)
		memcpy(reply->data, &script.ns, sizeof(script.ns));
	else if (cmd->opcode == WEFT_NVME_SET_FEATURES)
		reply->result = cmd->cdw11;
	if (script.meddle)
		return script.meddle(cmd, reply);
	return cmd->opcode == WEFT_NVME_ASYNC_EVENT_REQUEST ? SCRIPTED_IGNORE : SCRIPTED_ANSWER;
}

static void answer(struct scripted_queue queue, const struct weft_nvme_cmd *cmd,
		   const struct scripted_reply *reply)
{
	union scripted_header response = scripted_response(cmd->cid, reply->status);
	uint32_t length = cmd->sgl.length;

	if (cmd->sgl.id == WEFT_NVME_SGL_TRANSPORT && length && !reply->status)
		scripted_send(queue, scripted_transfer(WEFT_TCP_C2H_DATA, WEFT_TCP_LAST, cmd->cid, 0, length),
			      reply->data, length);
	response.response.cpl.result = reply->result;
	scripted_send(queue, response, NULL, 0);
}

static void greet(size_t slot, const struct weft_tcp_handshake *request)
{
	const struct scripted_queue queue = { server.fds[slot].fd };
	struct weft_tcp_handshake handshake = script.handshake;

	server.digests[slot] = handshake.digests ^= request->digests;
	if (script.banner)
		scripted_send_bytes(queue, script.banner, strlen(script.banner));
	else
		scripted_send_bytes(queue, &handshake, sizeof(handshake));
}

static bool connects_io_queue(const struct weft_nvme_cmd *cmd)
{
	return cmd->opcode == WEFT_NVME_FABRICS && cmd->fctype == WEFT_NVMF_CONNECT && cmd->cdw10 >> 16;
}

/* False if the connection is to be closed. */
static bool serve(size_t slot)
{
	static struct scripted_pdu pdu;
	static struct scripted_reply reply;
	const struct scripted_queue queue = { server.fds[slot].fd, server.digests[slot] };

	if (!scripted_receive(queue, &pdu, NULL) || pdu.header.type == WEFT_TCP_H2C_TERM)
		return false;
	if (pdu.header.type == WEFT_TCP_IC_REQ) {
		greet(slot, &pdu.handshake);
		return true;
	}

	const struct weft_nvme_cmd cmd = pdu.command.cmd;
	enum scripted_action action = scripted_prepare_reply(&cmd, &reply);

	if (action != SCRIPTED_ANSWER)
		return action == SCRIPTED_IGNORE;

	/* The test may close its descriptor as soon as the host has the answer. */
	bool hand_over = connects_io_queue(&cmd) && !reply.status;

	if (hand_over) {
		server.io_digests = queue.digests;
		server.io_fd = dup(queue.fd);
	}
	answer(queue, &cmd, &reply);
	return !hand_over;
}

static bool admit(void)
{
	int fd = accept(server.fds[0].fd, NULL, NULL);
	size_t slot = 1;

	if (fd < 0)
		return false;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	while (server.fds[slot].fd >= 0) {
		if (++slot > CONNECTIONS_MAX)
			abort();
	}
	server.fds[slot].fd = fd;
	return true;
}

static void *run(void *unused)
{
	do {
		poll(server.fds, 1 + CONNECTIONS_MAX, -1);
		for (size_t slot = 1; slot <= CONNECTIONS_MAX; slot++) {
			if (server.fds[slot].revents && !serve(slot)) {
				close(server.fds[slot].fd);
				server.fds[slot].fd = -1;
			}
		}
	} while (!server.fds[0].revents || admit());
	return NULL;
}

void scripted_reset(void)
{
	script = (struct script){
		.handshake = { .header = { WEFT_TCP_IC_RESP, 0, sizeof(script.handshake), 0,
					   sizeof(script.handshake) },
			       .maxh2cdata = SCRIPTED_DATA_MAX },
		.cap = 255 | WEFT_NVME_CAP_CSS_NVM,
		.id = { .ioccsz = (sizeof(struct weft_nvme_cmd) + 4096) / 16, .nn = 1 },
		.ns = { .nsze = 1 << 20, .lbaf[0].block_shift = 9 },
	};
}

struct weft_host_trid scripted_start(void)
{
	struct weft_host_trid trid = { .address.ip.v4 = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } },
				       .subnqn = "nqn.2026-01.test:scripted" };
	struct sockaddr *address = &trid.address.ip.any;
	socklen_t size = sizeof(trid.address.ip.v4);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	scripted_reset();
	for (size_t slot = 0; slot <= CONNECTIONS_MAX; slot++)
		server.fds[slot] = (struct pollfd){ .fd = slot ? -1 : listener, .events = POLLIN };
	if (bind(listener, address, size) || listen(listener, CONNECTIONS_MAX) ||
	    getsockname(listener, address, &size) ||
	    (errno = pthread_create(&server.thread, NULL, run, NULL))) {
		perror("cannot start the scripted target");
		abort();
	}
	return trid;
}

/* Shutting a listener down makes its accept() fail. */
void scripted_stop(void)
{
	shutdown(server.fds[0].fd, SHUT_RDWR);
	pthread_join(server.thread, NULL);
	for (size_t slot = 0; slot <= CONNECTIONS_MAX; slot++) {
		if (server.fds[slot].fd >= 0)
			close(server.fds[slot].fd);
	}
}

struct scripted_queue scripted_take_queue(void)
{
	return (struct scripted_queue){ server.io_fd, server.io_digests };
}
