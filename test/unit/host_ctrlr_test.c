/* The host library's core, against a controller that misbehaves on its admin queue. */
#include <errno.h>
#include <unistd.h>

#include "support/host_io.h"
#include "support/scripted_target.h"
#include "support/storage.h"
#include "unit.h"
#include "util/log.h"

enum {
	ATTACH_COMMANDS = 8, /* Connect, CAP, VS, CC, CSTS, Identify and two features */
	SHORT_MS = 50,
};

static struct weft_host_trid trid;
static struct weft_host_opts opts;
static struct weft_host_ctrlr *ctrlr;
static struct weft_error error;
static atomic_uint seen, fault_at;
static _Atomic enum scripted_action fault;

static void set_up(void)
{
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DISABLED);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	trid = scripted_start();
	opts = (struct weft_host_opts){ .connect_timeout_ms = SCRIPTED_PATIENCE_MS,
					.kato_ms = 10 * SCRIPTED_PATIENCE_MS };
	seen = 0;
}

static void tear_down(void)
{
	if (ctrlr)
		weft_host_detach(ctrlr);
	ctrlr = NULL;
	scripted_stop();
}

static void attach(void)
{
	ctrlr = weft_host_attach(&trid, &opts, &error);
	UNIT_REQUIRE(ctrlr);
}

static bool attach_fails(int code, const char *words)
{
	ctrlr = weft_host_attach(&trid, &opts, &error);
	return !ctrlr && host_error_is(&error, code, words) && strstr(error.text, trid.subnqn);
}

static enum scripted_action as_usual(const struct weft_nvme_cmd *cmd)
{
	return cmd->opcode == WEFT_NVME_ASYNC_EVENT_REQUEST ? SCRIPTED_IGNORE : SCRIPTED_ANSWER;
}

static bool is_fabrics(const struct weft_nvme_cmd *cmd, enum weft_nvmf_command_type type)
{
	return cmd->opcode == WEFT_NVME_FABRICS && cmd->fctype == type;
}

static enum scripted_action fail_at_one_step(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	if (is_fabrics(cmd, WEFT_NVMF_CONNECT))
		seen = 0;
	return seen++ == fault_at ? fault : as_usual(cmd);
}

static void attach_ends_wherever_the_target_hangs_up(void)
{
	script.meddle = fail_at_one_step;
	fault = SCRIPTED_HANG_UP;
	for (fault_at = 0; fault_at < ATTACH_COMMANDS; fault_at++)
		CU_ASSERT(attach_fails(-ECONNRESET, "closed the connection"));
}

static void attach_ends_wherever_the_target_falls_silent(void)
{
	opts.connect_timeout_ms = opts.admin_timeout_ms = SHORT_MS;
	script.meddle = fail_at_one_step;
	fault = SCRIPTED_IGNORE;
	for (fault_at = 0; fault_at < ATTACH_COMMANDS; fault_at++) {
		CU_ASSERT(attach_fails(-ETIMEDOUT, "timed out"));
		/* A slow thread must not apply the next step's fault to this connection. */
		scripted_stop();
		trid = scripted_start();
		script.meddle = fail_at_one_step;
	}
}

static atomic_uint csts;

static enum scripted_action fix_status(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	if (is_fabrics(cmd, WEFT_NVMF_PROPERTY_GET) && cmd->cdw11 == WEFT_NVME_REG_CSTS)
		reply->result = csts;
	return as_usual(cmd);
}

static enum scripted_action demand_authentication(const struct weft_nvme_cmd *cmd,
						  struct scripted_reply *reply)
{
	reply->result |= WEFT_NVMF_AUTHENTICATION_NEEDED;
	return as_usual(cmd);
}

static void refuses_a_controller_that_it_cannot_drive(void)
{
	script.meddle = fix_status;
	csts = 0;
	CU_ASSERT(attach_fails(-ETIMEDOUT, "to be ready"));
	csts = WEFT_NVME_CSTS_CFS;
	CU_ASSERT(attach_fails(-EIO, "fatal error"));
	script.cap |= WEFT_NVME_CAP_MPSMIN_MASK;
	CU_ASSERT(attach_fails(-EOPNOTSUPP, "larger than 4 KiB"));
	script.cap = 0;
	CU_ASSERT(attach_fails(-EPROTO, "hold no commands"));
	script.meddle = demand_authentication;
	CU_ASSERT(attach_fails(-EACCES, "authentication"));
}

static enum scripted_action count_keep_alives(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	return cmd->opcode == WEFT_NVME_KEEP_ALIVE && ++seen >= fault_at ? SCRIPTED_IGNORE : as_usual(cmd);
}

static void sends_keep_alives_until_one_goes_unanswered(void)
{
	opts.kato_ms = 3000; /* long enough for an answer on a busy machine */
	fault_at = 3;
	script.meddle = count_keep_alives;
	attach();
	CU_ASSERT_EQUAL(host_tend_until_news(ctrlr, &error), -ETIMEDOUT);
	CU_ASSERT(host_error_is(&error, -ETIMEDOUT, "has not answered Keep Alive"));
	CU_ASSERT_EQUAL(seen, 3);
	CU_ASSERT_PTR_NULL(weft_host_qpair_create(ctrlr, &(struct weft_host_qpair_opts){ 0 }, &error));
	CU_ASSERT_EQUAL(error.code, -ETIMEDOUT);
}

static atomic_uint last_log;

static enum scripted_action raise_events(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	if (cmd->opcode == WEFT_NVME_GET_LOG_PAGE)
		last_log = (uint8_t)cmd->cdw10;
	if (cmd->opcode != WEFT_NVME_ASYNC_EVENT_REQUEST)
		return SCRIPTED_ANSWER;
	if (++seen == 1)
		reply->result = WEFT_NVME_EVENT_TYPE_NOTICE | WEFT_NVME_NOTICE_ANA << 8;
	else if (seen == 2)
		reply->result = WEFT_NVME_EVENT_TYPE_HEALTH;
	else
		reply->status = WEFT_NVME_EVENT_LIMIT_EXCEEDED;
	return SCRIPTED_ANSWER;
}

static void reports_events_and_stops_asking_after_an_error(void)
{
	const struct weft_nvme_cmd round_trip = { .opcode = WEFT_NVME_KEEP_ALIVE };

	script.meddle = raise_events;
	attach();
	CU_ASSERT_EQUAL(host_tend_until_news(ctrlr, &error), WEFT_HOST_ANA_CHANGED);
	CU_ASSERT_EQUAL(host_tend_until_news(ctrlr, &error), WEFT_HOST_HEALTH_CHANGED);
	CU_ASSERT_EQUAL(last_log, WEFT_NVME_LOG_SMART);
	for (int i = 0; i < 3; i++) {
		CU_ASSERT_EQUAL(weft_host_tend(ctrlr, &error), 0);
		CU_ASSERT_EQUAL(weft_host_admin(ctrlr, &round_trip, NULL, 0, NULL, &error), 0);
	}
	CU_ASSERT_EQUAL(seen, 3);
}

static atomic_uint last_nsid;

static enum scripted_action list_up_to_last(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	for (uint32_t i = 0, nsid = cmd->nsid + 1; i < 1024 && nsid <= last_nsid; i++, nsid++)
		memcpy(reply->data + i * sizeof(nsid), &nsid, sizeof(nsid));
	return as_usual(cmd);
}

static enum scripted_action fill_with_ones(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	memset(reply->data, 1, sizeof(reply->data));
	return as_usual(cmd);
}

/* The request for events is then behind the target's thread, which leaves the script to the test. */
static void attach_and_settle(void)
{
	attach();
	UNIT_REQUIRE(weft_host_admin(ctrlr, &(struct weft_nvme_cmd){ .opcode = WEFT_NVME_KEEP_ALIVE }, NULL,
				     0, NULL, &error) == 0);
}

static void lists_namespaces_page_by_page_within_a_limit(void)
{
	uint32_t *nsids;

	attach_and_settle();
	script.meddle = list_up_to_last;
	last_nsid = 2048;
	UNIT_REQUIRE(weft_host_list_namespaces(ctrlr, &nsids, &error) == 2048);
	CU_ASSERT(nsids[0] == 1 && nsids[1024] == 1025 && nsids[2047] == 2048);
	free(nsids);
	last_nsid = UINT32_MAX;
	CU_ASSERT_EQUAL(weft_host_list_namespaces(ctrlr, &nsids, &error), -EPROTO);
	script.meddle = fill_with_ones;
	CU_ASSERT_EQUAL(weft_host_list_namespaces(ctrlr, &nsids, &error), -EPROTO);
}

static bool is_unusable(const char *words)
{
	struct weft_host_ns ns;

	return weft_host_identify_ns(ctrlr, 1, &ns, &error) == 0 && ns.unusable && strstr(ns.unusable, words);
}

static void says_why_a_namespace_is_unusable(void)
{
	struct weft_host_ns ns;

	script.id.mdts = 1;
	attach_and_settle();
	script.ns.lbaf[0] = (struct weft_nvme_lba_format){ .block_shift = 200 };
	CU_ASSERT(is_unusable("block size"));
	script.ns.lbaf[0] = (struct weft_nvme_lba_format){ .block_shift = 14 };
	CU_ASSERT(is_unusable("largest transfer"));
	script.ns.lbaf[0] = (struct weft_nvme_lba_format){ .block_shift = 9, .metadata_size = 8 };
	CU_ASSERT(is_unusable("metadata"));
	script.ns.lbaf[0].metadata_size = 0;
	script.ns.nsze = UINT64_MAX;
	CU_ASSERT(is_unusable("2^64"));
	script.ns.nsze = 0;
	CU_ASSERT_EQUAL(weft_host_identify_ns(ctrlr, 1, &ns, &error), -ENOENT);
}

static void refuses_logs_that_overrun(void)
{
	struct weft_nvmf_discovery_entry *entries;
	struct weft_host_ana_group *groups;

	script.id.cmic = WEFT_NVME_CMIC_ANA;
	script.id.nanagrpid = 4;
	attach_and_settle();
	script.meddle = fill_with_ones;
	CU_ASSERT_EQUAL(weft_host_list_ana_groups(ctrlr, &groups, &error), -EPROTO);
	CU_ASSERT_EQUAL(weft_host_discover(ctrlr, &entries, &error), -EPROTO);
}

static enum scripted_action keep_changing(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	const struct weft_nvmf_discovery_header header = { .genctr = seen < fault_at ? seen++ : seen,
							   .numrec = 2 };

	memcpy(reply->data, &header, sizeof(header));
	return as_usual(cmd);
}

static void reads_a_changing_discovery_log_again_but_not_for_ever(void)
{
	struct weft_nvmf_discovery_entry *entries;

	attach_and_settle();
	script.meddle = keep_changing;
	fault_at = 4;
	CU_ASSERT_EQUAL(weft_host_discover(ctrlr, &entries, &error), 2);
	free(entries);
	fault_at = UINT32_MAX;
	CU_ASSERT_EQUAL(weft_host_discover(ctrlr, &entries, &error), -EAGAIN);
}

static enum scripted_action refuse_everything(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	reply->status = is_fabrics(cmd, WEFT_NVMF_CONNECT) ? WEFT_NVME_CONNECT_BUSY : WEFT_NVME_INVALID_FIELD;
	return as_usual(cmd);
}

static void outlives_a_refused_command_or_queue(void)
{
	const struct weft_host_qpair_opts defaults = { 0 };
	uint8_t log[512];

	opts.io_queues = 1;
	attach_and_settle();
	script.meddle = refuse_everything;
	CU_ASSERT_EQUAL(weft_host_get_log(ctrlr, 0xc0, 0, log, sizeof(log), &error), WEFT_NVME_INVALID_FIELD);
	CU_ASSERT(host_error_is(&error, -EIO, "invalid field"));
	CU_ASSERT_PTR_NULL(weft_host_qpair_create(ctrlr, &defaults, &error));
	CU_ASSERT(host_error_is(&error, -ECONNREFUSED, "refused queue 1"));
	script.meddle = NULL;

	struct weft_host_qpair *qpair = weft_host_qpair_create(ctrlr, &defaults, &error);

	UNIT_REQUIRE(qpair);
	CU_ASSERT_PTR_NULL(weft_host_qpair_create(ctrlr, &defaults, &error));
	CU_ASSERT(host_error_is(&error, -ENOSPC, "only 1 I/O queues"));
	host_qpair_destroy(qpair);
	close(scripted_take_queue().fd);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(attach_ends_wherever_the_target_hangs_up),
	       UNIT_TEST(attach_ends_wherever_the_target_falls_silent),
	       UNIT_TEST(refuses_a_controller_that_it_cannot_drive),
	       UNIT_TEST(sends_keep_alives_until_one_goes_unanswered),
	       UNIT_TEST(reports_events_and_stops_asking_after_an_error),
	       UNIT_TEST(lists_namespaces_page_by_page_within_a_limit),
	       UNIT_TEST(says_why_a_namespace_is_unusable), UNIT_TEST(refuses_logs_that_overrun),
	       UNIT_TEST(reads_a_changing_discovery_log_again_but_not_for_ever),
	       UNIT_TEST(outlives_a_refused_command_or_queue))
