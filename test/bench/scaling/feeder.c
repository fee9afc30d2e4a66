#include "feeder.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "../../../app/common/say.h"
#include "../../../app/nvme_perf/random.h"
#include "target/dispatch.h"
#include "target/subsystem/queues.h"
#include "util/iov.h"
#include "weft/spec/admin.h"

enum {
	PATIENCE_MS = 60000
};

enum phase {
	CONNECTING,
	ENABLING, /* the admin queue */
	FILLING,  /* an I/O queue */
	READY,
};

struct feeder {
	struct weft_queue queue;
	struct weft_poller poller;
	struct feeder_load load;
	_Atomic enum phase phase;
	uint16_t qid, cntlid;
	unsigned in_flight;
	uint64_t next_block, random;
	_Alignas(WEFT_CACHE_LINE) char data[FEEDER_IO_BYTES];
};

static struct feeder *feeder_of(struct weft_queue *queue)
{
	return weft_container_of(queue, struct feeder, queue);
}

static void submit(struct feeder *feeder, const struct weft_nvme_cmd *cmd, const void *data)
{
	struct weft_request *request = weft_queue_take_request(&feeder->queue);

	request->cmd = *cmd;
	request->cmd.cid = request->index;
	request->cmd.sgl.id = data ? WEFT_NVME_SGL_DATA_OFFSET : WEFT_NVME_SGL_TRANSPORT;
	feeder->in_flight++;
	weft_request_start(request, &(struct weft_capsule){ data, data ? cmd->sgl.length : 0 });
}

static void submit_connect(struct feeder *feeder)
{
	const struct weft_nvmf_connect_data data = { .cntlid = feeder->cntlid,
						     .subnqn = FEEDER_NQN,
						     .hostnqn = FEEDER_NQN };

	submit(feeder,
	       &(struct weft_nvme_cmd){ .opcode = WEFT_NVME_FABRICS,
					.fctype = WEFT_NVMF_CONNECT,
					.sgl.length = sizeof(data),
					.cdw10 = feeder->qid << 16,
					.cdw11 = FEEDER_DEPTH },
	       &data);
}

static void submit_enable(struct feeder *feeder)
{
	submit(feeder,
	       &(struct weft_nvme_cmd){ .opcode = WEFT_NVME_FABRICS,
					.fctype = WEFT_NVMF_PROPERTY_SET,
					.cdw11 = WEFT_NVME_REG_CC,
					.cdw12 = WEFT_NVME_CC_EN },
	       NULL);
}

static void submit_io(struct feeder *feeder, uint8_t opcode, uint64_t block)
{
	submit(feeder,
	       &(struct weft_nvme_cmd){ .opcode = opcode,
					.nsid = 1,
					.sgl.length = FEEDER_IO_BYTES,
					.cdw10 = (uint32_t)block,
					.cdw11 = block >> 32 },
	       opcode == WEFT_NVME_WRITE ? feeder->data : NULL);
}

/* The queues take turns at the blocks. */
static void fill_next_block(struct feeder *feeder)
{
	if (feeder->next_block >= feeder->load.blocks) {
		feeder->phase = READY;
		return;
	}
	submit_io(feeder, WEFT_NVME_WRITE, feeder->next_block);
	feeder->next_block += weft_reactor_count();
}

static bool feed(struct weft_poller *poller)
{
	struct feeder *feeder = weft_container_of(poller, struct feeder, poller);

	for (unsigned room = FEEDER_DEPTH - feeder->in_flight; room; room--) {
		if (feeder->phase == FILLING)
			fill_next_block(feeder);
		else
			submit_io(feeder, feeder->load.opcode,
				  random_below(&feeder->random, feeder->load.blocks));
	}
	return true;
}

static WEFT_COLD void advance(struct feeder *feeder, uint64_t result)
{
	if (feeder->phase == ENABLING) {
		feeder->phase = READY;
	} else if (feeder->qid) {
		feeder->phase = FILLING;
		weft_poller_add(feeder->queue.reactor, &feeder->poller);
	} else {
		feeder->phase = ENABLING;
		feeder->cntlid = (uint16_t)result;
		submit_enable(feeder);
	}
}

static void respond(struct weft_request *request)
{
	struct feeder *feeder = feeder_of(request->queue);
	struct weft_nvme_cpl cpl = weft_request_completion(request, weft_queue_sqhd(request->queue));
	bool is_io = request->is_io;

	if (weft_unlikely(cpl.status)) {
		say("a command with opcode %#x failed with status %#x", request->cmd.opcode, request->status);
		_exit(EXIT_FAILURE);
	}
	if (feeder->load.copies_reads && weft_request_returns_data(request))
		weft_iov_read(request->iov, 0, feeder->data, request->length);
	weft_request_release(request);
	feeder->in_flight--;
	if (weft_unlikely(!is_io))
		advance(feeder, cpl.result);
}

static uint16_t parse_sgl(struct weft_request *request, const struct weft_capsule *capsule)
{
	request->length = request->cmd.sgl.length;
	return WEFT_NVME_SUCCESS;
}

static void adopt(struct weft_queue *queue)
{
	queue->direct_bytes[WEFT_BDEV_READ] = UINT32_MAX;
	submit_connect(feeder_of(queue));
}

static void stop_input(struct weft_queue *queue)
{
	say("the target closed queue %u", feeder_of(queue)->qid);
	_exit(EXIT_FAILURE);
}

static bool is_ready(void *feeder)
{
	return ((struct feeder *)feeder)->phase == READY;
}

/* The feeder is never freed. */
static struct feeder *start_queue(const struct weft_transport *transport, const struct weft_address *address,
				  const struct feeder *settings, struct weft_error *error)
{
	struct feeder *feeder = weft_calloc_lines(sizeof(*feeder));

	if (feeder) {
		*feeder = *settings;
		memset(feeder->data, 0xa5, sizeof(feeder->data));
		feeder->poller.poll = feed;
		feeder->queue.entries_max = FEEDER_DEPTH + 1;
		feeder->queue.listen_address = feeder->queue.local_address = feeder->queue.peer_address =
			*address;
	}
	if (!feeder || weft_queue_admit(&feeder->queue, transport)) {
		free(feeder);
		weft_fail(error, -ENOMEM, "no memory for a queue");
		return NULL;
	}
	/* In short waits, since a feeder does not wake the admin reactor. */
	for (unsigned waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms++) {
		if (weft_admin_wait(is_ready, feeder, 1))
			return feeder;
	}
	weft_fail(error, -ETIMEDOUT, "queue %u was not ready within a minute", settings->qid);
	return NULL;
}

int feeders_start(const struct weft_address *address, const struct feeder_load *load,
		  struct weft_error *error)
{
	static struct weft_transport transport = { .ops = { .request_size = sizeof(struct weft_request),
							    .adopt = adopt,
							    .stop_input = stop_input,
							    .parse_sgl = parse_sgl,
							    .respond = respond } };

	transport.opts = *weft_transport_get_opts(WEFT_TRTYPE_TCP);

	const struct feeder *admin = start_queue(
		&transport, address, &(struct feeder){ .cntlid = WEFT_NVMF_CNTLID_DYNAMIC }, error);
	cpu_set_t fed_reactors;

	if (!admin)
		return error->code;
	CPU_ZERO(&fed_reactors);
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		const struct feeder settings = { .load = *load,
						 .qid = i + 1,
						 .cntlid = admin->cntlid,
						 .next_block = i,
						 .random = weft_clock_ns() };
		const struct feeder *feeder = start_queue(&transport, address, &settings, error);

		if (!feeder)
			return error->code;
		CPU_SET(weft_reactor_index(feeder->queue.reactor), &fed_reactors);
	}
	if ((unsigned)CPU_COUNT(&fed_reactors) != weft_reactor_count())
		return weft_fail(error, -EINVAL, "the target put two I/O queues on one reactor");
	return 0;
}
