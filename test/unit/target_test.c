/* What a host cannot see from outside: which operations reach a disk, stuck disks, and the long deadlines. */
#include <errno.h>
#include <unistd.h>

#include "bdev/backend.h"
#include "spec/tcp.h"
#include "support/storage.h"
#include "support/tcp_host.h"
#include "target/subsystem/ctrlr.h"
#include "target/target.h"
#include "unit.h"
#include "util/common.h"
#include "weft/spec/admin.h"
#include "weft/spec/identify.h"

enum {
	BLOCK = 512,
	ENTRIES = 32,
};

static uint64_t fake_now_ns = 1;
static struct weft_subsystem *subsystem;
static struct weft_bdev_io *held; /* the one I/O that the disk has, and completes only when told */
static struct weft_error error;
static int admin, io;

static uint64_t fake_clock(void)
{
	return fake_now_ns;
}

static void init_channel(void *channel, void *disk, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
}

static void hold_io(void *channel, struct weft_bdev_io *bdev_io)
{
	CU_ASSERT_PTR_NULL(held);
	held = bdev_io;
}

static int close_disk(void *disk, struct weft_error *failure)
{
	return 0;
}

static const struct weft_bdev_backend holding_backend = { .init_channel = init_channel,
							  .submit = hold_io,
							  .close = close_disk };

static void expect_io(enum weft_bdev_op op, unsigned flags)
{
	STORAGE_STEP_UNTIL(held);
	CU_ASSERT_EQUAL(held->op, op);
	CU_ASSERT_EQUAL(held->flags, flags);
}

static void complete_io(uint16_t status)
{
	weft_bdev_complete(held, status);
	held = NULL;
}

static void set_cc(uint32_t value)
{
	tcp_host_run(admin, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_FABRICS,
						    .fctype = WEFT_NVMF_PROPERTY_SET,
						    .cdw11 = WEFT_NVME_REG_CC,
						    .cdw12 = value });
}

static uint64_t get_csts(void)
{
	return tcp_host_run(admin, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_FABRICS,
							   .fctype = WEFT_NVMF_PROPERTY_GET,
							   .cdw11 = WEFT_NVME_REG_CSTS });
}

static void write_block(uint32_t flags)
{
	static const uint8_t block[BLOCK];

	tcp_host_submit(io, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_WRITE, .nsid = 1, .cdw12 = flags },
			block, BLOCK);
}

static int connect_queue(uint16_t qid)
{
	int fd = tcp_host_send_connect(qid ? 1 : WEFT_NVMF_CNTLID_DYNAMIC, qid, ENTRIES);

	UNIT_REQUIRE(tcp_host_completion(fd).status == 0);
	return fd;
}

static void set_up(void)
{
	const struct weft_bdev_info info = { .name = "Held",
					     .product_name = "",
					     .block_size = BLOCK,
					     .ops = WEFT_BDEV_ALL_OPS,
					     .volatile_cache = true };
	const struct weft_subsystem_opts opts = {
		TCP_HOST_NQN, "", "", .allow_any_host = true, .min_cntlid = 1, .max_cntlid = 2
	};

	storage_start(fake_clock);
	tcp_host_start_target(ENTRIES);

	const struct weft_ns_opts ns = { .bdev = weft_bdev_register(&holding_backend, &held, &info, 64,
								    &error) };

	UNIT_REQUIRE(ns.bdev && weft_subsystem_create(&opts, &error) == 0);
	subsystem = weft_subsystem_find(TCP_HOST_NQN);
	UNIT_REQUIRE(weft_subsystem_add_ns(subsystem, &ns, &error) == 1 &&
		     weft_subsystem_add_listener(subsystem, &tcp_host_address, &error) == 0);
	admin = connect_queue(0);
	set_cc(WEFT_NVME_CC_EN);
	io = connect_queue(1);
}

static void tear_down(void)
{
	close(io);
	close(admin);
	CU_ASSERT_EQUAL(weft_target_stop(STORAGE_PATIENCE_MS, &error), 0);
	storage_stop();
}

static void flush_and_fua_are_answered_only_by_the_disk(void)
{
	write_block(WEFT_NVME_RW_FUA);
	expect_io(WEFT_BDEV_WRITE, WEFT_BDEV_FUA);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);

	tcp_host_submit(io, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_FLUSH, .nsid = 1 }, NULL, 0);
	expect_io(WEFT_BDEV_FLUSH, 0);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	complete_io(WEFT_NVME_WRITE_FAULT);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status >> 1, WEFT_NVME_WRITE_FAULT);
}

static void with_the_write_cache_off_every_write_is_durable(void)
{
	for (uint32_t enabled = 0; enabled <= 1; enabled++) {
		tcp_host_run(admin, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_SET_FEATURES,
							    .cdw10 = WEFT_NVME_FEATURE_WRITE_CACHE,
							    .cdw11 = enabled });
		write_block(0);
		expect_io(WEFT_BDEV_WRITE, enabled ? 0 : WEFT_BDEV_FUA);
		complete_io(WEFT_NVME_SUCCESS);
		CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	}
}

static uint64_t shut_down(uint16_t flush_status)
{
	set_cc(WEFT_NVME_CC_EN | WEFT_NVME_CC_SHN_NORMAL);
	expect_io(WEFT_BDEV_FLUSH, 0);
	CU_ASSERT_EQUAL(get_csts(), WEFT_NVME_CSTS_RDY | WEFT_NVME_CSTS_SHUTTING_DOWN);
	complete_io(flush_status);
	CU_ASSERT_EQUAL(tcp_host_peek(io), 0);
	return get_csts();
}

static void shutdown_completes_after_a_flush(void)
{
	CU_ASSERT_EQUAL(shut_down(WEFT_NVME_SUCCESS), WEFT_NVME_CSTS_RDY | WEFT_NVME_CSTS_SHUT_DOWN);
}

static void shutdown_is_fatal_if_the_flush_fails(void)
{
	CU_ASSERT_EQUAL(shut_down(WEFT_NVME_WRITE_FAULT), WEFT_NVME_CSTS_RDY | WEFT_NVME_CSTS_CFS);
}

static void a_reset_waits_for_writes_in_the_disk(void)
{
	write_block(0);
	expect_io(WEFT_BDEV_WRITE, 0);
	set_cc(0);
	fake_now_ns += 10 * WEFT_NS_PER_SEC;
	CU_ASSERT_EQUAL(get_csts(), WEFT_NVME_CSTS_RDY);
	complete_io(WEFT_NVME_SUCCESS);
	STORAGE_STEP_UNTIL(get_csts() == 0);
}

static void a_stuck_disk_times_its_removal_out_and_stalls_nothing_else(void)
{
	write_block(0);
	expect_io(WEFT_BDEV_WRITE, 0);
	CU_ASSERT_EQUAL(weft_subsystem_remove_ns(subsystem, 1, 20, &error), -ETIMEDOUT);
	CU_ASSERT(weft_bdev_is_open(weft_bdev_find("Held")));
	CU_ASSERT_EQUAL(get_csts(), WEFT_NVME_CSTS_RDY);
	write_block(0);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status >> 1, WEFT_NVME_INVALID_NAMESPACE | WEFT_NVME_DNR);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	STORAGE_STEP_UNTIL(!weft_bdev_is_open(weft_bdev_find("Held")));
}

static void a_host_that_reconnects_writes_only_after_its_old_write(void)
{
	write_block(0);
	expect_io(WEFT_BDEV_WRITE, 0);
	close(io);
	close(admin);
	admin = connect_queue(0);
	set_cc(WEFT_NVME_CC_EN);
	io = tcp_host_send_connect(2, 1, ENTRIES);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	write_block(WEFT_NVME_RW_FUA);
	for (int i = 0; i < 3; i++) {
		CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
		fake_now_ns += WEFT_NS_PER_SEC;
	}
	CU_ASSERT_EQUAL(held->flags, 0);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	fake_now_ns += WEFT_NS_PER_SEC;
	expect_io(WEFT_BDEV_WRITE, WEFT_BDEV_FUA);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
}

static void a_host_that_reconnects_gets_no_io_queue_until_its_old_ones_have_closed(void)
{
	const int old[] = { admin, io };

	storage_stalled = weft_reactor_at(0); /* which has both, so that new queues go to the other */
	weft_ctrlr_end(weft_ctrlr_find(subsystem, 1), NULL);
	admin = connect_queue(0);
	set_cc(WEFT_NVME_CC_EN);
	io = tcp_host_send_connect(2, 1, ENTRIES);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	fake_now_ns += 11 * WEFT_NS_PER_SEC;
	CU_ASSERT_EQUAL(tcp_host_completion(io).status >> 1, WEFT_NVME_CONNECT_BUSY);
	close(io);
	CU_ASSERT_EQUAL(tcp_host_peek(admin), -1);

	io = tcp_host_send_connect(2, 1, ENTRIES);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	storage_stalled = NULL;
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	close(old[0]);
	close(old[1]);
}

static void deallocation_stops_when_its_queue_closes(void)
{
	const struct weft_nvme_dsm_range ranges[] = { { .blocks = 1 }, { .lba = 8, .blocks = 1 } };

	tcp_host_submit(io,
			(struct weft_nvme_cmd){ .opcode = WEFT_NVME_DATASET_MANAGEMENT,
						.nsid = 1,
						.cdw10 = 1,
						.cdw11 = WEFT_NVME_DSM_DEALLOCATE },
			ranges, sizeof(ranges));
	expect_io(WEFT_BDEV_UNMAP, 0);
	set_cc(0);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status >> 1, WEFT_NVME_ABORTED_QUEUE_DELETED);
	CU_ASSERT_PTR_NULL(held);
}

static void strangers_holding_every_admin_buffer_do_not_delay_a_host(void)
{
	int strangers[400];
	struct weft_tcp_transfer r2t;

	for (size_t i = 0; i < WEFT_COUNT_OF(strangers); i++) {
		strangers[i] = tcp_host_greet();
		tcp_host_submit(
			strangers[i],
			(struct weft_nvme_cmd){ .opcode = WEFT_NVME_FABRICS, .fctype = WEFT_NVMF_CONNECT },
			NULL, sizeof(struct weft_nvmf_connect_data));
		tcp_host_receive(strangers[i], &r2t, sizeof(r2t));
	}
	tcp_host_submit(admin,
			(struct weft_nvme_cmd){ .opcode = WEFT_NVME_IDENTIFY, .cdw10 = WEFT_NVME_CNS_CTRLR },
			NULL, WEFT_NVME_IDENTIFY_SIZE);
	tcp_host_receive(admin, &r2t, sizeof(r2t));
	CU_ASSERT_EQUAL(r2t.header.type, WEFT_TCP_C2H_DATA);
	for (size_t i = 0; i < WEFT_COUNT_OF(strangers); i++)
		close(strangers[i]);
}

static void a_connection_that_never_connects_expires(void)
{
	int silent = tcp_host_greet();

	fake_now_ns += 29 * WEFT_NS_PER_SEC;
	CU_ASSERT_EQUAL(tcp_host_peek(silent), -1);
	fake_now_ns += 2 * WEFT_NS_PER_SEC;
	CU_ASSERT_EQUAL(tcp_host_peek(silent), 0);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	close(silent);
}

/* In steps, as the stall detector holds a jump of the clock against nobody. */
static void pass_seconds(unsigned seconds)
{
	for (unsigned i = 0; i < 10 * seconds; i++) {
		fake_now_ns += 100 * WEFT_NS_PER_MS;
		storage_step();
	}
}

static void withhold_data(void)
{
	struct weft_tcp_transfer r2t;

	tcp_host_submit(io, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_WRITE, .nsid = 1 }, NULL, BLOCK);
	tcp_host_receive(io, &r2t, sizeof(r2t));
	CU_ASSERT_EQUAL(r2t.header.type, WEFT_TCP_R2T);
}

static void a_pause_of_the_targets_is_no_stall_of_the_hosts(void)
{
	withhold_data();
	for (int i = 0; i < 3; i++) {
		fake_now_ns += 60 * WEFT_NS_PER_SEC;
		CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
	}
}

static void other_commands_do_not_excuse_withheld_data(void)
{
	withhold_data();
	pass_seconds(14);
	write_block(0);
	expect_io(WEFT_BDEV_WRITE, 0);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	pass_seconds(2);
	CU_ASSERT_EQUAL(tcp_host_peek(io), 0);
	CU_ASSERT_EQUAL(tcp_host_peek(admin), -1);
}

/* Any walk of the list that `link` is on now crashes there, which shows without a stopwatch that there is
 * none. */
static struct weft_list *cut_after(struct weft_list *link)
{
	struct weft_list *next = link->next;

	link->next = NULL;
	return next;
}

static void a_fused_pair_visits_no_other_queue(void)
{
	static const uint8_t block[BLOCK];
	struct weft_list *bystander = &weft_ctrlr_find_queue(weft_ctrlr_find(subsystem, 1), 0)->group_link;
	struct weft_list *next = cut_after(bystander);
	struct weft_nvme_cmd half = { .opcode = WEFT_NVME_COMPARE,
				      .flags = WEFT_NVME_CMD_FUSE_FIRST,
				      .nsid = 1 };

	tcp_host_submit(io, half, block, BLOCK);
	half.opcode = WEFT_NVME_WRITE;
	half.flags = WEFT_NVME_CMD_FUSE_SECOND;
	tcp_host_submit(io, half, block, BLOCK);
	expect_io(WEFT_BDEV_READ, 0);
	memset(held->iov->iov_base, 0, BLOCK);
	complete_io(WEFT_NVME_SUCCESS);
	expect_io(WEFT_BDEV_WRITE, 0);
	complete_io(WEFT_NVME_SUCCESS);
	for (int i = 0; i < 2; i++)
		CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	bystander->next = next;
}

static void connecting_and_closing_visit_no_other_controller(void)
{
	struct weft_ctrlr *bystander = weft_ctrlr_find(subsystem, 1);
	int second_admin = tcp_host_send_connect(WEFT_NVMF_CNTLID_DYNAMIC, 0, ENTRIES);

	UNIT_REQUIRE(tcp_host_completion(second_admin).status == 0);
	tcp_host_run(second_admin, (struct weft_nvme_cmd){ .opcode = WEFT_NVME_FABRICS,
							   .fctype = WEFT_NVMF_PROPERTY_SET,
							   .cdw11 = WEFT_NVME_REG_CC,
							   .cdw12 = WEFT_NVME_CC_EN });
	cut_after(&bystander->link);

	int second_io = tcp_host_send_connect(2, 1, ENTRIES);

	CU_ASSERT_EQUAL(tcp_host_completion(second_io).status, 0);
	close(second_admin);
	/* Leaving the list mends it. */
	STORAGE_STEP_UNTIL(!weft_ctrlr_find(subsystem, 2));
	close(second_io);
}

static bool offers_fused_commands(void)
{
	struct weft_tcp_transfer header;
	struct weft_nvme_id_ctrlr id;

	tcp_host_submit(admin,
			(struct weft_nvme_cmd){ .opcode = WEFT_NVME_IDENTIFY, .cdw10 = WEFT_NVME_CNS_CTRLR },
			NULL, sizeof(id));
	tcp_host_receive(admin, &header, sizeof(header));
	tcp_host_receive(admin, &id, sizeof(id));
	CU_ASSERT_EQUAL(tcp_host_completion(admin).status, 0);
	return id.fuses;
}

static void a_disk_that_cannot_fuse_matters_only_to_hosts_that_see_it(void)
{
	const struct weft_bdev_info info = { .name = "Unfused",
					     .product_name = "",
					     .block_size = BLOCK,
					     .ops = WEFT_BDEV_ALL_OPS,
					     .shared = true,
					     .refuses_if_expected = true };
	const struct weft_ns_opts ns = {
		.bdev = weft_bdev_register(&holding_backend, &held, &info, 64, &error), .masked = true
	};

	UNIT_REQUIRE(ns.bdev && weft_subsystem_add_ns(subsystem, &ns, &error) == 2);
	CU_ASSERT(offers_fused_commands());
	UNIT_REQUIRE(weft_ns_add_host(subsystem, 2, TCP_HOST_NQN, &error) == 0);
	CU_ASSERT(!offers_fused_commands());
}

/* `admin` and `io` become those of a second controller, on reactor 1, whose write then waits at a rate limit.
 */
static void wait_at_a_limit_on_the_second_reactor(void)
{
	const struct weft_rate_limits one_a_second = { .per_second[WEFT_RATE_IOS] = 1 };

	UNIT_REQUIRE(weft_bdev_set_limits(weft_bdev_find("Held"), &one_a_second, &error) == 0);
	admin = connect_queue(0);
	set_cc(WEFT_NVME_CC_EN);
	io = tcp_host_send_connect(2, 1, ENTRIES);
	UNIT_REQUIRE(tcp_host_completion(io).status == 0 &&
		     weft_ctrlr_find_queue(weft_ctrlr_find(subsystem, 2), 1)->reactor == weft_reactor_at(1));
	write_block(0);
	expect_io(WEFT_BDEV_WRITE, 0);
	complete_io(WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status, 0);
	write_block(0);
	CU_ASSERT_EQUAL(tcp_host_peek(io), -1);
}

static void a_stuck_reactor_keeps_a_barrier_from_no_other(void)
{
	const struct weft_ns_opts ns = { .bdev = weft_bdev_find("Held"), .masked = true };
	const int first[] = { admin, io };

	UNIT_REQUIRE(weft_subsystem_remove_ns(subsystem, 1, STORAGE_PATIENCE_MS, &error) == 0 &&
		     weft_subsystem_add_ns(subsystem, &ns, &error) == 1 &&
		     weft_ns_add_host(subsystem, 1, TCP_HOST_NQN, &error) == 0);
	wait_at_a_limit_on_the_second_reactor();
	storage_stalled = weft_reactor_at(0);
	CU_ASSERT_EQUAL(weft_ns_remove_host(subsystem, 1, TCP_HOST_NQN, 0, &error), -ETIMEDOUT);
	CU_ASSERT_EQUAL(tcp_host_completion(io).status >> 1, WEFT_NVME_INVALID_NAMESPACE | WEFT_NVME_DNR);
	storage_stalled = NULL;
	close(first[0]);
	close(first[1]);
}

static void a_command_is_cancelled_even_if_another_reactor_has_just_let_it_through(void)
{
	const int first[] = { admin, io };

	wait_at_a_limit_on_the_second_reactor();
	/* This one makes reactor 0 keep the limiter's time too. */
	tcp_host_submit(first[1], (struct weft_nvme_cmd){ .opcode = WEFT_NVME_WRITE_ZEROES, .nsid = 1 }, NULL,
			0);
	CU_ASSERT_EQUAL(tcp_host_peek(first[1]), -1);
	storage_stalled = weft_reactor_at(1);
	weft_ctrlr_evict_io_queues(weft_ctrlr_find(subsystem, 2));
	pass_seconds(3);
	expect_io(WEFT_BDEV_WRITE_ZEROES, 0);
	complete_io(WEFT_NVME_SUCCESS);
	storage_stalled = NULL;
	CU_ASSERT_EQUAL(tcp_host_peek(io), 0);
	CU_ASSERT_PTR_NULL(held);
	close(first[0]);
	close(first[1]);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(flush_and_fua_are_answered_only_by_the_disk),
	       UNIT_TEST(with_the_write_cache_off_every_write_is_durable),
	       UNIT_TEST(shutdown_completes_after_a_flush), UNIT_TEST(shutdown_is_fatal_if_the_flush_fails),
	       UNIT_TEST(a_reset_waits_for_writes_in_the_disk),
	       UNIT_TEST(a_stuck_disk_times_its_removal_out_and_stalls_nothing_else),
	       UNIT_TEST(a_host_that_reconnects_writes_only_after_its_old_write),
	       UNIT_TEST(a_host_that_reconnects_gets_no_io_queue_until_its_old_ones_have_closed),
	       UNIT_TEST(deallocation_stops_when_its_queue_closes),
	       UNIT_TEST(strangers_holding_every_admin_buffer_do_not_delay_a_host),
	       UNIT_TEST(a_connection_that_never_connects_expires),
	       UNIT_TEST(other_commands_do_not_excuse_withheld_data),
	       UNIT_TEST(a_pause_of_the_targets_is_no_stall_of_the_hosts),
	       UNIT_TEST(a_fused_pair_visits_no_other_queue),
	       UNIT_TEST(connecting_and_closing_visit_no_other_controller),
	       UNIT_TEST(a_disk_that_cannot_fuse_matters_only_to_hosts_that_see_it),
	       UNIT_TEST(a_stuck_reactor_keeps_a_barrier_from_no_other),
	       UNIT_TEST(a_command_is_cancelled_even_if_another_reactor_has_just_let_it_through))
