/* What a controller says of itself, as the host library reads it and nvme_identify shows it. */
#include <stdio.h>

#include "../../app/nvme_identify/sections.h"
#include "host/transport.h"
#include "support/model.h"
#include "support/workload.h"
#include "util/escape.h"

enum {
	SHOWN_MAX = 2 /* of namespaces, and of discovery entries */
};

static struct weft_host_qpair *connect_queue(struct weft_host_ctrlr *ctrlr, uint16_t qid,
					     const struct weft_host_qpair_opts *opts,
					     struct weft_error *error)
{
	return calloc(1, sizeof(struct weft_host_qpair));
}

static int quiesce(struct weft_host_qpair *qpair, struct weft_error *error)
{
	return 0;
}

static void free_queue(struct weft_host_qpair *qpair)
{
	free(qpair);
}

/* I/O must keep to whatever limits the controller has claimed. */
static void submit(struct weft_host_qpair *qpair, const struct weft_host_tracker *tracker)
{
	const struct weft_host_ns *ns = tracker->io->ns;
	uint8_t mdts = qpair->ctrlr->info.id.mdts;
	struct weft_nvme_cmd cmd;

	if (!ns)
		return;
	weft_host_tracker_command(tracker, &cmd);

	uint32_t blocks = (cmd.cdw12 & WEFT_NVME_RW_NLB_MASK) + 1;

	REQUIRE((uint64_t)blocks * ns->block_size == tracker->length, "a command's blocks are not its data");
	REQUIRE(!mdts || mdts > 16 || tracker->length <= (uint32_t)WEFT_NVME_PAGE_SIZE << mdts,
		"a command is larger than MDTS");
	REQUIRE(!ns->id.noiob || cmd.cdw10 % ns->id.noiob + blocks <= ns->id.noiob,
		"a command crosses a stripe");
}

static void flush(struct weft_host_qpair *qpair)
{
}

static bool poll_queue(struct weft_host_qpair *qpair)
{
	bool any = false;

	for (struct weft_host_tracker *each = qpair->trackers; each < qpair->trackers + qpair->depth;
	     each++) {
		struct weft_nvme_cpl completion = { 0 };
		struct weft_host_io *io = each->io;

		if (!io || (!io->ns && !model_answer(&io->cmd, qpair->ctrlr->admin_region->base, io->length,
						     &completion)))
			continue;
		weft_host_complete(qpair, each, completion.status >> 1, completion.result);
		any = true;
	}
	return any;
}

static const struct weft_host_transport transport = { .connect = connect_queue,
						      .quiesce = quiesce,
						      .free = free_queue,
						      .submit = submit,
						      .flush = flush,
						      .poll = poll_queue };

/* Says whether `status` is a success. */
static bool checked(int status, struct weft_error *error)
{
	if (status < 0)
		require_cause(error);
	*error = (struct weft_error){ 0 };
	return status >= 0;
}

static void read_namespaces(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_host_ns ns;
	uint32_t *nsids;
	int count = weft_host_list_namespaces(ctrlr, &nsids, error);

	if (!checked(count, error))
		return;
	for (int i = 0; i < WEFT_MIN(count, 2 * WEFT_NVME_IDENTIFY_SIZE / (int)sizeof(*nsids)); i++) {
		REQUIRE(nsids[i] > (i ? nsids[i - 1] : 0) && nsids[i] != WEFT_NVME_NSID_ALL,
			"NSID %u is listed", nsids[i]);
		if (i >= SHOWN_MAX || !checked(weft_host_identify_ns(ctrlr, nsids[i], &ns, error), error))
			continue;
		REQUIRE(ns.unusable || (ns.block_size >= 512 && ns.blocks &&
					ns.blocks <= UINT64_MAX / ns.block_size),
			"a namespace of an impossible size is usable");
		print_namespace(&ns);
	}
	free(nsids);
}

static void read_discovery_log(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_nvmf_discovery_entry *entries;
	struct weft_host_trid trid = { 0 };
	int count = weft_host_discover(ctrlr, &entries, error);

	checked(count, error);
	for (int i = 0; i < WEFT_MIN(count, SHOWN_MAX); i++) {
		print_discovery_entry(i, &entries[i]);
		if (checked(weft_host_trid_from_entry(&trid, &entries[i], error), error))
			REQUIRE(weft_address_port(&trid.address) && strlen(trid.subnqn) < sizeof(trid.subnqn),
				"a discovery entry gave an impossible transport ID");
	}
	free(entries);
}

static void read_everything(struct weft_host_ctrlr *ctrlr)
{
	const struct weft_host_ctrlr_info *info = weft_host_get_info(ctrlr);
	struct weft_host_ana_group *groups;
	struct weft_nvme_smart_log health;
	struct weft_error error = { 0 };

	REQUIRE(info->queue_depth_max && info->queue_depth_max <= WEFT_HOST_QUEUE_DEPTH_MAX &&
			info->transfer_max_bytes >= WEFT_NVME_PAGE_SIZE &&
			info->transfer_max_bytes <= WEFT_HOST_TRANSFER_MAX,
		"a controller's limits were taken on trust");
	print_controller(info);
	checked(weft_host_tend(ctrlr, &error), &error);
	read_namespaces(ctrlr, &error);
	read_discovery_log(ctrlr, &error);

	int count = weft_host_list_ana_groups(ctrlr, &groups, &error);

	REQUIRE(!checked(count, &error) || (uint32_t)count <= info->id.nanagrpid,
		"there are too many ANA groups");
	free(groups);
	if (weft_host_get_log(ctrlr, WEFT_NVME_LOG_SMART, WEFT_NVME_NSID_ALL, &health, sizeof(health),
			      &error))
		require_cause(&error);
	else
		print_health(&health);
}

static void show_safely(struct weft_host_ctrlr *ctrlr)
{
	static char shown[64 << 10], escaped[WEFT_ESCAPED_SIZE(sizeof(shown))];
	FILE *terminal = stdout;

	stdout = fmemopen(shown, sizeof(shown), "w");
	REQUIRE(stdout, "out of memory");
	read_everything(ctrlr);
	fclose(stdout);
	stdout = terminal;
	for (char *end = shown; (end = strchr(end, '\n'));)
		*end = ' ';
	weft_escape(escaped, shown);
	REQUIRE(strcmp(escaped, shown) == 0, "a controller's control characters reach the terminal");
}

/* The transport completes I/O by itself. */
static void act(struct input *input)
{
}

void fuzz_one(struct input *input)
{
	const struct weft_host_trid trid = { .address.ip.v4.sin_family = AF_INET, .subnqn = "nqn.a" };
	struct weft_host_opts opts = model_begin(input);
	struct weft_error error = { 0 };
	struct weft_host_ctrlr *ctrlr = weft_host_attach_with(&transport, NULL, &trid, &opts, &error);

	if (!ctrlr) {
		require_cause(&error);
		return;
	}
	if (take_u8(input) & 1)
		workload_run(ctrlr, &(struct workload_target){ act }, input);
	else
		show_safely(ctrlr);
	weft_host_detach(ctrlr);
}
