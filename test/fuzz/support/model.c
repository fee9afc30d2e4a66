#include "model.h"

#include <unistd.h>

#include "stream.h"

enum {
	VAIN_WAITS_MAX = 4,
	ANSWERS_MAX = 64, /* after which it falls silent, so that no input reads a log of 64 MiB */
	FRONT_BYTES = 128,
	GROUPS = 2,
};

static struct {
	struct input *input, empty;
	unsigned healthy_answers, answers, vain_waits;
	uint64_t stream_moves;
	uint32_t cc;
	atomic_bool cancel;
} model;

/* Answers come at once or never, so a wait is in vain unless a stream is moving. */
static void note_wait(void)
{
	if (model.stream_moves == stream_moves && ++model.vain_waits > VAIN_WAITS_MAX)
		model.cancel = true;
	model.stream_moves = stream_moves;
}

__typeof__(usleep) __wrap_usleep;
int __wrap_usleep(useconds_t duration_us)
{
	note_wait();
	return 0;
}

__typeof__(weft_waitset_sleep) __wrap_weft_waitset_sleep;
void __wrap_weft_waitset_sleep(const struct weft_waitset *set, uint64_t timeout_ns)
{
	note_wait();
}

struct weft_host_opts model_begin(struct input *input)
{
	const uint32_t hour_ms = 3600 * 1000;

	model = (__typeof__(model)){ input, .healthy_answers = take_u8(input) % 32 };
	return (struct weft_host_opts){ .kato_ms = hour_ms, .hostid = { { 1 } }, .cancel = &model.cancel };
}

struct input *model_input(void)
{
	return model.answers >= model.healthy_answers ? model.input : &model.empty;
}

static void describe_ctrlr(struct weft_nvme_id_ctrlr *id, struct input *input)
{
	*id = (struct weft_nvme_id_ctrlr){ .sn = "serial",
					   .mn = "model",
					   .cmic = WEFT_NVME_CMIC_ANA,
					   .mdts = 4,
					   .nanagrpid = GROUPS + 1,
					   .nn = 2,
					   .sgls = WEFT_NVME_SGLS_KEYED | WEFT_NVME_SGLS_OFFSET,
					   .ioccsz = (sizeof(struct weft_nvme_cmd) + 4096) / 16 };
	spoil(input, &id->nanagrpid, sizeof(id->nanagrpid));
	spoil(input, &id->sqes, offsetof(__typeof__(*id), gap544) - offsetof(__typeof__(*id), sqes));
	spoil(input, &id->ioccsz, offsetof(__typeof__(*id), gap1804) - offsetof(__typeof__(*id), ioccsz));
}

static void list_descriptors(uint8_t *page, struct input *input)
{
	static const struct weft_nvme_ns_descriptor descriptors[] = { { WEFT_NVME_NID_EUI64, 8 },
								      { WEFT_NVME_NID_NGUID, 16 },
								      { WEFT_NVME_NID_UUID, 16 },
								      { WEFT_NVME_NID_CSI, 1 } };
	uint8_t filler = take_u8(input); /* its descriptors run to the end of the page */
	uint8_t *at = memset(page, filler, WEFT_NVME_IDENTIFY_SIZE);

	for (size_t i = 0; i < WEFT_COUNT_OF(descriptors); i++)
		at = (uint8_t *)mempcpy(at, &descriptors[i], sizeof(descriptors[i])) + descriptors[i].length;
}

static void identify(const struct weft_nvme_cmd *cmd, void *page, struct input *input)
{
	struct weft_nvme_id_ns *ns = page;
	uint32_t *nsids = page;

	switch (cmd->cdw10) {
	case WEFT_NVME_CNS_CTRLR:
		describe_ctrlr(page, input);
		break;
	case WEFT_NVME_CNS_NS:
		*ns = (struct weft_nvme_id_ns){ .nsze = 1 << 20,
						.lbaf = { { 0, 9 }, { 0, 12 }, { 8, 9 }, { 0, 16 } } };
		spoil(input, ns->lbaf, sizeof(ns->lbaf[0]));
		break;
	case WEFT_NVME_CNS_ACTIVE_NS_LIST:
		for (uint32_t count = take_rarely(input) ? WEFT_NVME_IDENTIFY_SIZE / sizeof(*nsids) : 2;
		     count; count--)
			nsids[count - 1] = cmd->nsid + count;
		break;
	default:
		list_descriptors(page, input);
	}
}

static void read_log(const struct weft_nvme_cmd *cmd, void *data, uint32_t length, struct input *input)
{
	struct {
		struct weft_nvme_ana_header header;
		struct weft_nvme_ana_group groups[GROUPS];
	} ana = { { .group_count = GROUPS }, { { 1, .state = WEFT_NVME_ANA_OPTIMIZED }, { 2 } } };
	struct {
		struct weft_nvmf_discovery_header header;
		struct weft_nvmf_discovery_entry entry;
	} discovery = { { .numrec = 1 },
			{ WEFT_NVMF_TRTYPE_TCP, .trsvcid = "4420  ", .subnqn = "nqn.a",
			  .traddr = "192.0.2.1" } };
	struct weft_nvmf_discovery_entry *entry = &discovery.entry;

	if ((uint8_t)cmd->cdw10 == WEFT_NVME_LOG_ANA)
		memcpy(data, &ana, WEFT_MIN(length, sizeof(ana)));
	if ((uint8_t)cmd->cdw10 != WEFT_NVME_LOG_DISCOVERY)
		return;
	if (take_rarely(input))
		memset(entry->trsvcid, take_u8(input),
		       sizeof(*entry) - offsetof(__typeof__(*entry), trsvcid));
	spoil(input, entry, offsetof(__typeof__(*entry), reserved64));
	spoil(input, entry->traddr, sizeof("192.0.2.1"));
	memcpy(data, &discovery, WEFT_MIN(length, sizeof(discovery)));
}

static uint64_t access_property(const struct weft_nvme_cmd *cmd)
{
	if (cmd->fctype == WEFT_NVMF_PROPERTY_SET)
		model.cc = cmd->cdw12;
	if (cmd->fctype != WEFT_NVMF_PROPERTY_GET)
		return 0;
	if (cmd->cdw11 == WEFT_NVME_REG_CAP)
		return WEFT_NVME_CAP_CSS_NVM | 127;
	if (cmd->cdw11 == WEFT_NVME_REG_VS)
		return WEFT_NVME_VERSION_1_4;
	return (model.cc & WEFT_NVME_CC_EN ? WEFT_NVME_CSTS_RDY : 0) |
	       (model.cc & WEFT_NVME_CC_SHN_MASK ? WEFT_NVME_CSTS_SHUT_DOWN : 0);
}

bool model_answer(const struct weft_nvme_cmd *cmd, void *data, uint32_t length,
		  struct weft_nvme_cpl *completion)
{
	struct input *input = model_input();

	REQUIRE(length <= MODEL_DATA_MAX, "an admin command asks for %u bytes", length);
	if (++model.answers > ANSWERS_MAX)
		return false;
	*completion = (struct weft_nvme_cpl){ .cid = cmd->cid };
	memset(data, 0, length);
	if (cmd->opcode == WEFT_NVME_FABRICS)
		completion->result = access_property(cmd);
	else if (cmd->opcode == WEFT_NVME_IDENTIFY)
		identify(cmd, data, input);
	else if (cmd->opcode == WEFT_NVME_GET_LOG_PAGE)
		read_log(cmd, data, length, input);
	spoil(input, data, WEFT_MIN(length, FRONT_BYTES));
	if (length > FRONT_BYTES)
		spoil(input, data, length);
	return spoil(input, completion, sizeof(*completion)) || cmd->opcode != WEFT_NVME_ASYNC_EVENT_REQUEST;
}

struct weft_host_ctrlr *model_attach(const char *trid, const struct weft_host_opts *opts)
{
	struct weft_error error = { 0 };
	struct weft_host_trid where;

	REQUIRE(weft_host_trid_parse(&where, trid, &error) == 0, "%s", error.text);

	struct weft_host_ctrlr *ctrlr = weft_host_attach(&where, opts, &error);

	if (!ctrlr)
		require_cause(&error);
	return ctrlr;
}
