/* The host's NVMe/TCP transport, PDU by PDU, against a target that the test plays. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/host_io.h"
#include "support/scripted_target.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"

enum {
	BOTH_DIGESTS = WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST,
	FINAL = WEFT_TCP_LAST | WEFT_TCP_SUCCESS,
	SIZE = 16384, /* too much for a capsule */
	FLOOD_IOS = 32,
};

static struct weft_host_trid trid;
static struct weft_host_opts opts;
static struct weft_host_ctrlr *ctrlr;
static struct weft_host_qpair *qpair;
static struct weft_host_ns ns;
static struct weft_error error;
static struct scripted_queue queue;
static struct scripted_pdu pdu;
static struct host_io io;
static uint8_t pattern[SIZE], *buffer; /* on the heap, where ASan guards its ends */

static void set_up(void)
{
	trid = scripted_start();
	opts = (struct weft_host_opts){ .connect_timeout_ms = SCRIPTED_PATIENCE_MS,
					.kato_ms = 10 * SCRIPTED_PATIENCE_MS };
	buffer = calloc(1, SIZE);
	host_fill(pattern, SIZE, 1);
}

static unsigned close_queue(void)
{
	unsigned unfinished = host_qpair_destroy(qpair);

	qpair = NULL;
	close(queue.fd);
	return unfinished;
}

static void tear_down(void)
{
	if (qpair)
		close_queue();
	if (ctrlr)
		weft_host_detach(ctrlr);
	ctrlr = NULL;
	scripted_stop();
	free(buffer);
}

static void open_queue(void)
{
	if (!ctrlr) {
		ctrlr = weft_host_attach(&trid, &opts, &error);
		UNIT_REQUIRE(ctrlr && weft_host_identify_ns(ctrlr, 1, &ns, &error) == 0);
	}
	qpair = weft_host_qpair_create(ctrlr, &(struct weft_host_qpair_opts){ 0 }, &error);
	UNIT_REQUIRE(qpair);
	queue = scripted_take_queue();
}

static void poll_host(void)
{
	weft_host_qpair_poll(qpair);
}

static void expect(enum weft_tcp_pdu_type type)
{
	UNIT_REQUIRE(scripted_receive(queue, &pdu, poll_host) && pdu.header.type == type);
}

/* Returns the command's ID. */
static uint16_t begin(uint8_t opcode, uint32_t length)
{
	if (opcode == WEFT_NVME_WRITE)
		memcpy(buffer, pattern, SIZE);
	host_io_prepare(&io, &ns, opcode, 0, buffer, length);
	weft_host_submit(qpair, &io.io);
	expect(WEFT_TCP_COMMAND);
	return pdu.command.cmd.cid;
}

static void send_data(uint8_t flags, uint16_t cid, uint32_t offset, uint32_t length)
{
	scripted_send(queue, scripted_transfer(WEFT_TCP_C2H_DATA, flags, cid, offset, length),
		      pattern + offset, length);
}

static void respond(uint16_t cid, uint16_t status)
{
	scripted_send(queue, scripted_response(cid, status), NULL, 0);
}

static bool ends_with(uint16_t status)
{
	return host_io_wait(qpair, &io) && io.completions == 1 && io.io.status == status;
}

static bool attach_fails(int code, const char *words)
{
	ctrlr = weft_host_attach(&trid, &opts, &error);
	return !ctrlr && host_error_is(&error, code, words) && strstr(error.text, "TCP 127.0.0.1:");
}

static void refuses_bad_handshakes(void)
{
	const struct weft_tcp_handshake healthy = script.handshake;

	script.handshake.pfv = 1;
	CU_ASSERT(attach_fails(-EPROTO, "format version"));
	script.handshake = healthy;
	script.handshake.pda = 32;
	CU_ASSERT(attach_fails(-EPROTO, "alignment"));
	script.handshake = healthy;
	script.handshake.maxh2cdata = 4092;
	CU_ASSERT(attach_fails(-EPROTO, "MAXH2CDATA"));
	script.handshake = healthy;
	script.handshake.digests = WEFT_TCP_DATA_DIGEST;
	CU_ASSERT(attach_fails(-EPROTO, "other digests"));
	opts.data_digest = true;
	CU_ASSERT(attach_fails(-EPROTO, "other digests"));
	script.banner = "HTTP/1.1 400 Bad Request\r\n";
	CU_ASSERT(attach_fails(-EPROTO, "not NVMe/TCP"));
}

static void gives_up_on_a_handshake_that_never_ends(void)
{
	static atomic_bool cancelled = true;

	opts.connect_timeout_ms = 50;
	script.banner = "\1";
	CU_ASSERT(attach_fails(-ETIMEDOUT, "timed out"));
	opts.connect_timeout_ms = SCRIPTED_PATIENCE_MS;
	opts.cancel = &cancelled;
	CU_ASSERT(attach_fails(-ECANCELED, "cancelled"));
}

static void says_that_nobody_listens(void)
{
	socklen_t size = sizeof(trid.address.ip.v4);
	int bound = socket(AF_INET, SOCK_STREAM, 0);

	weft_address_set_port(&trid.address, 0);
	UNIT_REQUIRE(bind(bound, &trid.address.ip.any, size) == 0);
	UNIT_REQUIRE(getsockname(bound, &trid.address.ip.any, &size) == 0);
	CU_ASSERT(attach_fails(-ECONNREFUSED, "check the address and the port"));
	close(bound);
}

static void puts_in_the_capsule_only_what_fits(void)
{
	open_queue();
	respond(begin(WEFT_NVME_WRITE, 4096), WEFT_NVME_SUCCESS);
	CU_ASSERT(pdu.command.cmd.sgl.id == WEFT_NVME_SGL_DATA_OFFSET && pdu.command.cmd.sgl.length == 4096);
	CU_ASSERT(pdu.data_length == 4096 && memcmp(pdu.data, pattern, 4096) == 0);
	CU_ASSERT(ends_with(WEFT_NVME_SUCCESS));
	begin(WEFT_NVME_WRITE, 4608);
	CU_ASSERT(pdu.command.cmd.sgl.id == WEFT_NVME_SGL_TRANSPORT && pdu.command.cmd.sgl.length == 4608);
	CU_ASSERT(pdu.data_length == 0 && pdu.command.cmd.flags == WEFT_NVME_CMD_PSDT_SGL);
}

static void keeps_data_out_of_capsules_that_need_an_offset(void)
{
	script.id.icdoff = 1;
	open_queue();
	begin(WEFT_NVME_WRITE, 512);
	CU_ASSERT(pdu.command.cmd.sgl.id == WEFT_NVME_SGL_TRANSPORT && pdu.data_length == 0);
}

static void solicit(uint16_t cid, uint16_t tag, uint32_t offset, uint32_t end)
{
	union scripted_header r2t = scripted_transfer(WEFT_TCP_R2T, 0, cid, offset, end - offset);

	r2t.transfer.tag = tag;
	scripted_send(queue, r2t, NULL, 0);
	for (; offset < end; offset += pdu.data_length) {
		expect(WEFT_TCP_H2C_DATA);
		CU_ASSERT(pdu.transfer.cid == cid && pdu.transfer.tag == tag &&
			  pdu.transfer.offset == offset);
		UNIT_REQUIRE(pdu.data_length == WEFT_MIN(end - offset, 4096) &&
			     pdu.transfer.length == pdu.data_length);
		CU_ASSERT_EQUAL(pdu.header.flags, BOTH_DIGESTS | (offset + 4096 >= end ? WEFT_TCP_LAST : 0));
		CU_ASSERT_EQUAL(pdu.header.pdo, 128);
		CU_ASSERT(memcmp(pdu.data, pattern + offset, pdu.data_length) == 0);
	}
}

static void answers_each_r2t_in_aligned_pdus_within_the_limit(void)
{
	opts.header_digest = opts.data_digest = true;
	script.handshake.pda = 31;
	script.handshake.maxh2cdata = 4096;
	open_queue();

	uint16_t cid = begin(WEFT_NVME_WRITE, SIZE);

	solicit(cid, 7, 0, 100);
	solicit(cid, 8, 100, 10000);
	solicit(cid, 7, 10000, SIZE);
	respond(cid, WEFT_NVME_SUCCESS);
	CU_ASSERT(ends_with(WEFT_NVME_SUCCESS));
}

/* Two data PDUs and a response, for a read of 1024 bytes. */
static size_t frame_read(uint8_t *wire, uint16_t cid)
{
	size_t size = scripted_frame(wire, queue.digests, scripted_transfer(WEFT_TCP_C2H_DATA, 0, cid, 0, 24),
				     pattern, 24);

	size += scripted_frame(wire + size, queue.digests,
			       scripted_transfer(WEFT_TCP_C2H_DATA, WEFT_TCP_LAST, cid, 24, 1000),
			       pattern + 24, 1000);
	return size + scripted_frame(wire + size, queue.digests, scripted_response(cid, 0), NULL, 0);
}

static void reads_a_stream_that_comes_byte_by_byte(void)
{
	uint8_t wire[2048];

	opts.header_digest = opts.data_digest = true;
	open_queue();

	size_t size = frame_read(wire, begin(WEFT_NVME_READ, 1024));

	for (size_t i = 0; i < size; i++) {
		UNIT_REQUIRE(io.completions == 0);
		scripted_send_bytes(queue, wire + i, 1);
		poll_host();
	}
	CU_ASSERT(ends_with(WEFT_NVME_SUCCESS) && memcmp(buffer, pattern, 1024) == 0);
}

static void lets_a_command_fail_part_way(void)
{
	const uint16_t status = WEFT_NVME_UNRECOVERED_READ_ERROR | WEFT_NVME_DNR;

	open_queue();

	uint16_t cid = begin(WEFT_NVME_READ, SIZE);

	send_data(WEFT_TCP_LAST, cid, 0, 512);
	respond(cid, status | WEFT_NVME_RETRY_DELAY_1);
	CU_ASSERT(ends_with(status));
	respond(begin(WEFT_NVME_WRITE, SIZE), WEFT_NVME_WRITE_PROTECTED);
	CU_ASSERT(ends_with(WEFT_NVME_WRITE_PROTECTED));
}

static void fails_only_the_command_whose_data_is_corrupt(void)
{
	uint8_t wire[2048];

	opts.data_digest = true;
	open_queue();

	size_t size = frame_read(wire, begin(WEFT_NVME_READ, 1024));

	wire[30] ^= 1;
	scripted_send_bytes(queue, wire, size);
	CU_ASSERT(ends_with(WEFT_NVME_TRANSIENT_TRANSPORT_ERROR));
	send_data(FINAL, begin(WEFT_NVME_READ, SIZE), 0, SIZE);
	CU_ASSERT(ends_with(WEFT_NVME_SUCCESS) && memcmp(buffer, pattern, SIZE) == 0);
}

static void expect_termination(enum weft_tcp_fatal_status status, const char *words)
{
	expect(WEFT_TCP_H2C_TERM);
	CU_ASSERT(pdu.term.status == status && pdu.data_length >= sizeof(struct weft_tcp_header));
	CU_ASSERT(host_error_is(weft_host_qpair_failure(qpair), -EPROTO, words));
}

static void terminates_over_nonsense(void)
{
	enum {
		READ = WEFT_NVME_READ,
		WRITE = WEFT_NVME_WRITE,
		DATA = WEFT_TCP_C2H_DATA,
		R2T = WEFT_TCP_R2T
	};
	static const struct {
		uint8_t opcode;
		uint32_t size;
		uint8_t type, flags;
		uint32_t offset, length, payload;
		enum weft_tcp_fatal_status status;
		const char *words;
	} cases[] = {
		{ READ, 1024, DATA, 0, 512, 512, 512, WEFT_TCP_DATA_OUT_OF_RANGE, "out of order" },
		{ READ, 1024, DATA, 0, 0, 1028, 1028, WEFT_TCP_DATA_OUT_OF_RANGE, "more than was asked" },
		{ READ, 1024, DATA, 0, 0, 512, 1024, WEFT_TCP_INVALID_FIELD, "lengths disagree" },
		{ READ, 1024, DATA, 0, 0, 0, 0, WEFT_TCP_INVALID_FIELD, "length is wrong" },
		{ READ, 1024, DATA, FINAL, 0, 512, 512, WEFT_TCP_INVALID_FIELD, "not the last" },
		{ READ, 1024, DATA, WEFT_TCP_SUCCESS, 0, 1024, 1024, WEFT_TCP_INVALID_FIELD, "not the last" },
		{ READ, 1024, R2T, 0, 0, 1024, 0, WEFT_TCP_SEQUENCE_ERROR, "writes none" },
		{ READ, 1024, WEFT_TCP_H2C_DATA, 0, 0, 4, 4, WEFT_TCP_INVALID_FIELD, "type is unknown" },
		{ WRITE, SIZE, DATA, 0, 0, 512, 512, WEFT_TCP_SEQUENCE_ERROR, "reads none" },
		{ WRITE, SIZE, R2T, 0, 0, 0, 0, WEFT_TCP_INVALID_FIELD, "asks for no data" },
		{ WRITE, SIZE, R2T, 0, 512, 512, 0, WEFT_TCP_DATA_OUT_OF_RANGE, "out of order" },
		{ WRITE, SIZE, R2T, 0, 0, SIZE + 1, 0, WEFT_TCP_DATA_OUT_OF_RANGE, "more than there is" },
		{ WRITE, 512, R2T, 0, 0, 512, 0, WEFT_TCP_DATA_OUT_OF_RANGE, "out of order" },
		{ WRITE, 512, R2T, 0, 512, UINT32_MAX, 0, WEFT_TCP_DATA_OUT_OF_RANGE, "more than there is" },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++) {
		open_queue();

		uint16_t cid = begin(cases[i].opcode, cases[i].size);

		scripted_send(queue,
			      scripted_transfer(cases[i].type, cases[i].flags, cid, cases[i].offset,
						cases[i].length),
			      pattern, cases[i].payload);
		expect_termination(cases[i].status, cases[i].words);
		CU_ASSERT(io.completions == 0 && close_queue() == 1);
	}
}

static void terminates_over_success_without_the_data(void)
{
	for (int opcode = WEFT_NVME_WRITE; opcode <= WEFT_NVME_READ; opcode++) {
		open_queue();
		respond(begin(opcode, SIZE), WEFT_NVME_SUCCESS);
		expect_termination(WEFT_TCP_SEQUENCE_ERROR, "before all the data");
		CU_ASSERT_EQUAL(close_queue(), 1);
	}
}

static void terminates_over_an_unknown_or_repeated_id(void)
{
	open_queue();
	respond(begin(WEFT_NVME_WRITE, 512) + 2000, WEFT_NVME_SUCCESS);
	expect_termination(WEFT_TCP_INVALID_FIELD, "not in flight");
	close_queue();
	open_queue();

	uint16_t cid = begin(WEFT_NVME_WRITE, 512);

	respond(cid, WEFT_NVME_SUCCESS);
	CU_ASSERT(ends_with(WEFT_NVME_SUCCESS));
	begin(WEFT_NVME_WRITE, 512); /* with the same tracker */
	respond(cid, WEFT_NVME_SUCCESS);
	expect_termination(WEFT_TCP_INVALID_FIELD, "not in flight");
	CU_ASSERT_EQUAL(io.completions, 0);
}

static void terminates_over_a_second_handshake_or_a_wrong_header_digest(void)
{
	uint8_t wire[2048];

	opts.header_digest = true;
	open_queue();
	begin(WEFT_NVME_READ, 1024);
	scripted_send_bytes(queue, &script.handshake, sizeof(script.handshake));
	expect_termination(WEFT_TCP_SEQUENCE_ERROR, "only once");
	close_queue();
	open_queue();

	size_t size = frame_read(wire, begin(WEFT_NVME_READ, 1024));

	wire[20] ^= 1;
	scripted_send_bytes(queue, wire, size);
	expect_termination(WEFT_TCP_HEADER_DIGEST_ERROR, "header digest");
}

static void terminates_over_a_second_r2t_before_the_first_is_answered(void)
{
	uint8_t wire[64];

	open_queue();

	uint16_t cid = begin(WEFT_NVME_WRITE, SIZE);
	size_t size = scripted_frame(wire, 0, scripted_transfer(WEFT_TCP_R2T, 0, cid, 0, 512), NULL, 0);

	size += scripted_frame(wire + size, 0, scripted_transfer(WEFT_TCP_R2T, 0, cid, 512, 512), NULL, 0);
	scripted_send_bytes(queue, wire, size);
	expect_termination(WEFT_TCP_SEQUENCE_ERROR, "still sending");
}

static void reports_why_the_target_left(void)
{
	const union scripted_header term = { .term = { .header.type = WEFT_TCP_C2H_TERM,
						       .status = WEFT_TCP_DATA_LIMIT_EXCEEDED } };

	open_queue();
	begin(WEFT_NVME_READ, 512);
	scripted_send(queue, term, pattern, 72);
	CU_ASSERT(!host_io_wait(qpair, &io));
	CU_ASSERT(host_error_is(weft_host_qpair_failure(qpair), -ECONNABORTED, "too much data"));
	close_queue();
	open_queue();
	send_data(0, begin(WEFT_NVME_READ, 1024), 0, 512);
	shutdown(queue.fd, SHUT_WR);
	CU_ASSERT(!host_io_wait(qpair, &io));
	CU_ASSERT(host_error_is(weft_host_qpair_failure(qpair), -ECONNRESET, "closed the connection"));
	CU_ASSERT_EQUAL(close_queue(), 1);
}

/* Whatever one wrong byte does, it ends in a completion or a failure, and within the buffer. */
static void survives_any_wrong_byte_in_a_header(void)
{
	const size_t headers[] = { 0, 48, 1072 };
	uint8_t wire[2048];
	unsigned seed = 1;

	buffer = realloc(buffer, 1024);
	for (size_t i = 0; i < 2 * 24 * WEFT_COUNT_OF(headers); i++) {
		open_queue();

		size_t size = frame_read(wire, begin(WEFT_NVME_READ, 1024));

		wire[headers[i / 24 % WEFT_COUNT_OF(headers)] + i % 24] ^= 1 << rand_r(&seed) % 8;
		scripted_send_bytes(queue, wire, size);
		shutdown(queue.fd, SHUT_WR);
		if (host_io_wait(qpair, &io) && io.io.status == WEFT_NVME_SUCCESS)
			CU_ASSERT(memcmp(buffer, pattern, 1024) == 0);
		CU_ASSERT_EQUAL(close_queue() + io.completions, 1);
	}
}

/* Far more than the sockets hold, in capsules of 128 KiB. */
static uint8_t *flood(struct host_io ios[FLOOD_IOS])
{
	const size_t each = 8 * SCRIPTED_DATA_MAX;
	uint8_t *data = malloc(each);

	script.id.ioccsz = (sizeof(struct weft_nvme_cmd) + SCRIPTED_DATA_MAX) / 16;
	script.id.mdts = 5;
	open_queue();
	host_fill(data, each, 2);
	for (size_t i = 0; i < FLOOD_IOS; i++) {
		host_io_prepare(&ios[i], &ns, WEFT_NVME_WRITE, 0, data, each);
		weft_host_submit(qpair, &ios[i].io);
	}
	weft_host_qpair_flush(qpair);
	return data;
}

static void poll_when_told(void *unused)
{
	poll_host();
}

static struct weft_waitset *waitset;

static void poll_waitset(void)
{
	weft_waitset_poll(waitset);
}

static void resumes_short_sends_when_the_socket_has_room(void)
{
	static struct host_io ios[FLOOD_IOS];
	uint16_t cids[128];

	opts.data_digest = true;
	waitset = weft_waitset_create();

	uint8_t *data = flood(ios);

	UNIT_REQUIRE(weft_host_qpair_watch(qpair, waitset, poll_when_told, NULL) == 0);
	/* No response wakes the host until a whole queue's worth has come. */
	for (size_t i = 0; i < 8 * FLOOD_IOS; i++) {
		UNIT_REQUIRE(scripted_receive(queue, &pdu, poll_waitset) &&
			     pdu.data_length == SCRIPTED_DATA_MAX);
		CU_ASSERT(memcmp(pdu.data, data + pdu.command.cmd.cdw10 * 512, pdu.data_length) == 0);
		cids[i % 128] = pdu.command.cmd.cid;
		for (size_t j = 0; i % 128 == 127 && j < 128; j++)
			respond(cids[j], WEFT_NVME_SUCCESS);
	}
	CU_ASSERT(host_io_wait(qpair, &ios[FLOOD_IOS - 1]) && !weft_host_qpair_busy(qpair));
	CU_ASSERT(!weft_waitset_poll(waitset));
	weft_host_qpair_unwatch(qpair);
	weft_waitset_destroy(waitset);
	free(data);
}

static void refuses_a_response_to_what_has_not_gone(void)
{
	static struct host_io ios[FLOOD_IOS];
	uint8_t *data = flood(ios);

	respond(127, WEFT_NVME_SUCCESS);
	CU_ASSERT(!host_io_wait(qpair, &ios[0]));
	CU_ASSERT(host_error_is(weft_host_qpair_failure(qpair), -EPROTO, "still sending"));
	CU_ASSERT_EQUAL(close_queue(), FLOOD_IOS);
	free(data);
}

static void note_ready(void *told)
{
	*(bool *)told = true;
}

static void reads_an_idle_socket_only_when_the_waitset_says_so(void)
{
	bool told = false;

	waitset = weft_waitset_create();
	open_queue();
	UNIT_REQUIRE(weft_host_qpair_watch(qpair, waitset, note_ready, &told) == 0);
	shutdown(queue.fd, SHUT_WR);
	weft_waitset_sleep(waitset, SCRIPTED_PATIENCE_MS * UINT64_C(1000000));
	CU_ASSERT(!weft_host_qpair_poll(qpair));
	CU_ASSERT(weft_waitset_poll(waitset) && told);
	CU_ASSERT(weft_host_qpair_poll(qpair) && weft_host_qpair_failure(qpair));
	weft_host_qpair_unwatch(qpair);
	CU_ASSERT(!weft_waitset_poll(waitset));
	weft_waitset_destroy(waitset);
}

static void finds_the_command_that_is_never_answered(void)
{
	struct weft_host_overdue oldest;

	open_queue();

	uint16_t cid = begin(WEFT_NVME_READ, 512);

	CU_ASSERT(!weft_host_qpair_overdue(qpair, 1000, 500, &oldest));
	CU_ASSERT(!weft_host_qpair_overdue(qpair, 1499, 500, &oldest));
	CU_ASSERT(weft_host_qpair_overdue(qpair, 1500, 500, &oldest) && oldest.cid == cid && oldest.qid == 1);
	CU_ASSERT_EQUAL(close_queue(), 1);
}

static void splits_at_stripes_and_keeps_the_first_error(void)
{
	const struct {
		uint32_t lba, blocks;
		uint16_t status;
	} parts[] = { { 5, 3, WEFT_NVME_SUCCESS },
		      { 8, 8, WEFT_NVME_WRITE_FAULT },
		      { 16, 1, WEFT_NVME_INTERNAL_ERROR } };

	script.ns.noiob = 8;
	open_queue();
	host_io_prepare(&io, &ns, WEFT_NVME_WRITE, 5, pattern, 12 * 512);
	weft_host_submit(qpair, &io.io);
	for (size_t i = 0; i < WEFT_COUNT_OF(parts); i++) {
		expect(WEFT_TCP_COMMAND);
		CU_ASSERT(pdu.command.cmd.cdw10 == parts[i].lba &&
			  pdu.command.cmd.cdw12 == parts[i].blocks - 1);
		CU_ASSERT(memcmp(pdu.data, pattern + (parts[i].lba - 5) * 512, parts[i].blocks * 512) == 0);
		CU_ASSERT_EQUAL(io.completions, 0);
		respond(pdu.command.cmd.cid, parts[i].status);
	}
	CU_ASSERT(ends_with(WEFT_NVME_WRITE_FAULT));
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(refuses_bad_handshakes),
	       UNIT_TEST(gives_up_on_a_handshake_that_never_ends), UNIT_TEST(says_that_nobody_listens),
	       UNIT_TEST(puts_in_the_capsule_only_what_fits),
	       UNIT_TEST(keeps_data_out_of_capsules_that_need_an_offset),
	       UNIT_TEST(answers_each_r2t_in_aligned_pdus_within_the_limit),
	       UNIT_TEST(reads_a_stream_that_comes_byte_by_byte), UNIT_TEST(lets_a_command_fail_part_way),
	       UNIT_TEST(fails_only_the_command_whose_data_is_corrupt), UNIT_TEST(terminates_over_nonsense),
	       UNIT_TEST(terminates_over_success_without_the_data),
	       UNIT_TEST(terminates_over_an_unknown_or_repeated_id),
	       UNIT_TEST(terminates_over_a_second_handshake_or_a_wrong_header_digest),
	       UNIT_TEST(terminates_over_a_second_r2t_before_the_first_is_answered),
	       UNIT_TEST(reports_why_the_target_left), UNIT_TEST(survives_any_wrong_byte_in_a_header),
	       UNIT_TEST(resumes_short_sends_when_the_socket_has_room),
	       UNIT_TEST(refuses_a_response_to_what_has_not_gone),
	       UNIT_TEST(reads_an_idle_socket_only_when_the_waitset_says_so),
	       UNIT_TEST(finds_the_command_that_is_never_answered),
	       UNIT_TEST(splits_at_stripes_and_keeps_the_first_error))
