/* The host's side of NVMe/RDMA, over fake verbs: the private data of a rejection, and responses. */
#include "../unit/support/fake_rdma.h"
#include "spec/rdma.h"
#include "support/model.h"
#include "support/workload.h"

enum {
	COMMANDS_MAX = 8,
	CAPSULE_DATA_MAX = 8192,
};

static struct {
	struct fake_peer peers[2]; /* admin, then I/O */
	unsigned peer_count;
	struct weft_nvme_cmd latest;
	uint16_t cids[COMMANDS_MAX]; /* of the I/O commands that we have yet to answer */
	unsigned command_count;
	bool has_guessed; /* it has answered a command that it had not received */
} target;

static struct fake_peer *const io_peer = &target.peers[1];
static struct weft_region *region;

static void *reach(struct fake_peer *peer, const struct weft_nvme_sgl *sgl, bool writing)
{
	void *memory = fake_peer_reach(peer, weft_keyed_sgl_key(sgl), sgl->address,
				       weft_keyed_sgl_length(sgl), writing);

	REQUIRE(memory, "a descriptor does not open its memory");
	return memory;
}

static void on_capsule(struct fake_peer *peer, const void *message, size_t size, const uint32_t *invalidated)
{
	const struct weft_nvme_cmd *cmd = memcpy(&target.latest, message, sizeof(*cmd));
	size_t following = cmd->sgl.id == WEFT_NVME_SGL_KEYED ? 0 : cmd->sgl.length;

	/* A right guess lets the host reuse a capsule that the adapter has yet to read, and it cannot tell.
	 */
	REQUIRE(size == sizeof(*cmd) + following || target.has_guessed,
		"a capsule's size does not fit its SGL");
	if (peer == io_peer && cmd->opcode != WEFT_NVME_FABRICS && target.command_count < COMMANDS_MAX)
		target.cids[target.command_count++] = cmd->cid;
}

/* It may be of any size. */
static void respond(struct fake_peer *peer, struct weft_nvme_cpl completion, struct input *input)
{
	const struct weft_nvme_cpl message[2] = { completion };

	fake_peer_send(peer, message,
		       take_rarely(input) ? take_u8(input) % sizeof(message) : sizeof(completion));
}

/* To what the fake wire can carry. */
static void limit_capsules(struct weft_nvme_id_ctrlr *id)
{
	id->ioccsz = WEFT_MIN(id->ioccsz, (sizeof(struct weft_nvme_cmd) + CAPSULE_DATA_MAX) / 16);
}

static void answer_at_once(struct fake_peer *peer)
{
	const struct weft_nvme_cmd *cmd = &target.latest;
	struct weft_nvme_cpl completion;

	while (fake_peer_take(peer, 1)) {
		bool reads = cmd->opcode == WEFT_NVME_IDENTIFY || cmd->opcode == WEFT_NVME_GET_LOG_PAGE;
		void *data = reads ? reach(peer, &cmd->sgl, true) : &completion;

		if (!model_answer(cmd, data, reads ? weft_keyed_sgl_length(&cmd->sgl) : 0, &completion))
			continue;
		if (cmd->opcode == WEFT_NVME_IDENTIFY && cmd->cdw10 == WEFT_NVME_CNS_CTRLR)
			limit_capsules(data);
		respond(peer, completion, model_input());
	}
	if (peer == io_peer)
		peer->posted = NULL;
}

static struct fake_peer *make_peer(void)
{
	struct fake_peer *peer = &target.peers[target.peer_count++];
	struct input *input = model_input();

	*peer = (struct fake_peer){ .receive = on_capsule, .posted = answer_at_once };
	fake_listener = (struct fake_listener){ make_peer, .answer = RDMA_CM_EVENT_ESTABLISHED };
	if (take_rarely(input)) {
		fake_listener.answer =
			take_rarely(input) ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED;
		fake_listener.status = take_u8(input) + INT8_MIN;
		fake_listener.private_data_size = take_u8(input) % (sizeof(fake_listener.private_data) + 1);
		take_bytes(input, fake_listener.private_data, fake_listener.private_data_size);
	}
	return peer;
}

static void act(struct input *input)
{
	uint8_t choice = take_u8(input);
	struct weft_nvme_cpl completion = { 0 };

	if (choice == UINT8_MAX) {
		fake_peer_fail(io_peer, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	fake_peer_take(io_peer, choice % 4);

	int received = -1;

	if (target.command_count) {
		uint16_t *cid = &target.cids[choice / 4 % target.command_count];

		received = completion.cid = *cid;
		*cid = target.cids[--target.command_count];
	}
	spoil(input, &completion, sizeof(completion));
	target.has_guessed |= completion.cid != received;
	respond(io_peer, completion, input);
}

void fuzz_start(void)
{
	struct weft_error error;

	region = weft_region_create(WORKLOAD_REGION_BYTES, WEFT_NUMA_ANY, 0, &error);
	REQUIRE(region, "%s", error.text);
}

void fuzz_one(struct input *input)
{
	struct weft_host_opts opts = model_begin(input);

	target.peer_count = target.command_count = 0;
	target.has_guessed = false;
	uint8_t sharing = take_u8(input);

	opts.rdma_expose_regions = sharing & 3;
	opts.rdma_srq_size = sharing & 1 ? 64 : 0;
	fake_listener.make_peer = make_peer;
	fake_device_add(1, (struct fake_traits){ .serves_host = true });

	struct weft_host_ctrlr *ctrlr =
		model_attach("trtype:RDMA traddr:192.0.2.1 trsvcid:4420 subnqn:nqn.a", &opts);

	if (ctrlr) {
		workload_run(ctrlr, &(struct workload_target){ act, .region = region }, input);
		weft_host_detach(ctrlr);
	}
	fake_rdma_finish();
}
