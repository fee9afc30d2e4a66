#include "hosts.h"

#include "../../unit/support/rdma_disk.h"
#include "commands.h"
#include "target.h"

enum {
	ACTIONS_MAX = 64,
	BYTES_MAX = 2 << 20, /* that one input's commands may move, which keeps it quick */
	DATA_SETS_MAX = ACTIONS_MAX + 2 * QUEUES_MAX,
	GRACE_MS = 1000, /* for a closing queue */
	STEP_MS = 4,
};

static struct {
	const struct fabric *fabric;
	unsigned queue_count, data_sets;
	uint32_t bytes;
	uint16_t cntlid; /* of the latest controller */
} run;

static struct queue queues[QUEUES_MAX];
static _Alignas(uint64_t) uint8_t data_sets[DATA_SETS_MAX][COMMAND_DATA_SIZE];

void command_spoil(struct command *command, struct input *input)
{
	uint16_t cid = command->cmd.cid;

	spoil(input, &command->cmd, sizeof(command->cmd));
	command->cmd.cid = cid;
}

enum weft_nvme_direction command_direction(const struct command *command)
{
	const struct weft_nvme_cmd *cmd = &command->cmd;

	return (cmd->opcode == WEFT_NVME_FABRICS ? cmd->fctype : cmd->opcode) & WEFT_NVME_DIRECTION_MASK;
}

void command_get_data(const struct command *command, uint32_t offset, uint8_t *bytes, uint32_t size)
{
	memset(bytes, 0, size);
	if (command->data && offset < COMMAND_DATA_SIZE)
		memcpy(bytes, command->data + offset, WEFT_MIN(size, COMMAND_DATA_SIZE - offset));
}

struct command *queue_find_command(struct queue *queue, uint16_t cid)
{
	REQUIRE(cid < queue->sent && queue->commands[cid].outstanding,
		"the target named command %u, which is not outstanding", cid);
	return &queue->commands[cid];
}

void queue_complete(struct queue *queue, struct weft_nvme_cpl completion)
{
	queue_find_command(queue, completion.cid)->outstanding = false;
	queue->last_completion = completion;
}

static void *new_data(void)
{
	return memset(data_sets[run.data_sets++], 0, COMMAND_DATA_SIZE);
}

static void submit(struct queue *queue, const struct command *model, struct input *input)
{
	if (queue->sent == COMMANDS_MAX || run.bytes > BYTES_MAX)
		return;

	struct command *command = &queue->commands[queue->sent];

	*command = *model;
	command->cmd.flags = WEFT_NVME_CMD_PSDT_SGL;
	command->cmd.cid = queue->sent++;
	command->outstanding = true;
	run.bytes += command->length;
	run.fabric->send(queue, command, input);
}

static bool has_succeeded(const struct queue *queue)
{
	return queue->sent && !queue->commands[queue->sent - 1].outstanding && !queue->last_completion.status;
}

static void enable(struct queue *queue)
{
	const struct command command = { .cmd = { .opcode = WEFT_NVME_FABRICS,
						  .fctype = WEFT_NVMF_PROPERTY_SET,
						  .cdw11 = WEFT_NVME_REG_CC,
						  .cdw12 = WEFT_NVME_CC_ENTRY_SIZES | WEFT_NVME_CC_EN } };

	submit(queue, &command, &(struct input){ 0 });
	target_settle();
}

static void connect_queue(struct queue *queue, struct input *input)
{
	static const uint32_t katos_ms[] = { 0, 1, 20000 };
	struct weft_nvmf_connect_data *data = new_data();
	const struct command command = { .cmd = { .opcode = WEFT_NVME_FABRICS,
						  .fctype = WEFT_NVMF_CONNECT,
						  .cdw10 = (uint32_t)queue->qid << 16,
						  .cdw11 = queue->entries - 1U,
						  .cdw12 = TAKE_ONE_OF(input, katos_ms) },
					 .length = sizeof(*data),
					 .data = (const uint8_t *)data };
	const char *subnqn = take_rarely(input) ? WEFT_DISCOVERY_NQN : TARGET_NQN;

	run.fabric->open(queue, input);
	*data = (struct weft_nvmf_connect_data){ .cntlid = queue->qid ? run.cntlid : WEFT_NVMF_CNTLID_DYNAMIC,
						 .hostnqn = "nqn.2026-01.test.weft:host" };
	memcpy(data->subnqn, subnqn, strlen(subnqn));
	if (take_rarely(input))
		memset(data->subnqn, 'n', take_u8(input) + 1U);
	if (take_rarely(input))
		memset(data->hostnqn, 'n', take_u8(input) + 1U);
	spoil(input, data, sizeof(*data));
	submit(queue, &command, input);
	target_settle();
	if (queue->qid == 0 && has_succeeded(queue)) {
		run.cntlid = (uint16_t)queue->last_completion.result;
		enable(queue);
	}
}

static void add_queue(uint16_t qid, struct input *input)
{
	static const uint16_t sizes[] = { TARGET_QUEUE_DEPTH, 32, 2 };

	if (run.queue_count == QUEUES_MAX)
		return;

	struct queue *queue = &queues[run.queue_count];

	queue->index = run.queue_count++;
	queue->qid = qid;
	queue->entries = TAKE_ONE_OF(input, sizes);
	queue->sent = 0;
	connect_queue(queue, input);
}

static void send_commands(struct queue *queue, unsigned count, struct input *input)
{
	struct command command = command_make(queue->qid != 0, new_data(), input);

	/* Each copy is described and spoiled alike. */
	for (; count > 1; count--)
		submit(queue, &command, &(struct input){ input->at, input->left });
	submit(queue, &command, input);
}

static void act(struct input *input)
{
	enum {
		SEND,
		SEND_TOO,
		SEND_MANY,
		MEDDLE,
		MEDDLE_TOO,
		ADD_QUEUE,
		HANG_UP,
		DISK,
		WAIT,
		ACTIONS
	};
	enum {
		QUEUE_BITS = 3,
		HURRY = 0x80,
		ONE_TURN = 0x40,
		QIDS = 6,
		WAIT_UNIT_MS = 200
	};
	uint8_t action = take_u8(input) % ACTIONS, manner = take_u8(input);
	struct queue *queue = &queues[manner % (1 << QUEUE_BITS) % run.queue_count];

	if (action <= SEND_MANY)
		send_commands(queue, action == SEND_MANY ? take_u8(input) : 1, input);
	else if (action <= MEDDLE_TOO)
		run.fabric->meddle(queue, input);
	else if (action == ADD_QUEUE)
		add_queue(take_u8(input) % QIDS, input);
	else if (action == HANG_UP)
		run.fabric->hang_up(queue);
	else if (action == DISK)
		rdma_disk_set_stuck(take_u8(input) & 1);
	else
		target_pass_ms(take_u8(input) * WAIT_UNIT_MS);
	if (!(manner & HURRY))
		target_settle();
	else if (manner & ONE_TURN)
		target_turn();
}

/* A Connect may be waiting for its queue's ID. */
static bool may_stay_outstanding(const struct weft_nvme_cmd *cmd)
{
	return cmd->opcode == WEFT_NVME_ASYNC_EVENT_REQUEST ||
	       (cmd->opcode == WEFT_NVME_FABRICS && cmd->fctype == WEFT_NVMF_CONNECT);
}

/* A closing queue may drop its commands, so those get time to close. */
static void require_answers(void)
{
	rdma_disk_set_stuck(false);
	for (unsigned i = 0; i < run.queue_count; i++)
		run.fabric->relent(&queues[i]);
	for (struct queue *queue = queues; queue < queues + run.queue_count; queue++) {
		for (const struct command *each = queue->commands; each < queue->commands + queue->sent;
		     each++) {
			if (!each->outstanding || may_stay_outstanding(&each->cmd) ||
			    !run.fabric->relent(queue))
				continue;
			/* In steps, as writes that overlap may each wait for a timer in turn. */
			for (unsigned ms = 0; ms < GRACE_MS && each->outstanding; ms += STEP_MS)
				target_pass_ms(STEP_MS);
			REQUIRE(!run.fabric->relent(queue) || !each->outstanding,
				"command %u, with opcode %#x, was never answered", each->cmd.cid,
				each->cmd.opcode);
		}
	}
}

void hosts_run(const struct fabric *fabric, struct input *input)
{
	run = (__typeof__(run)){ fabric };
	add_queue(0, &(struct input){ 0 });
	add_queue(1, &(struct input){ 0 });
	REQUIRE(has_succeeded(&queues[0]) && has_succeeded(&queues[1]),
		"earlier inputs have left the target unable to take a host");
	for (unsigned i = 0; i < ACTIONS_MAX && input->left; i++)
		act(input);
	require_answers();
	for (unsigned i = 0; i < run.queue_count; i++)
		fabric->hang_up(&queues[i]);
	target_settle();
	target_pass_ms(GRACE_MS);
	target_require_idle();
	for (unsigned i = 0; i < run.queue_count; i++)
		fabric->free(&queues[i]);
}
