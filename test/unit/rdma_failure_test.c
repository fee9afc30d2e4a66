/* Hosts that misbehave, stall or die, and the end of their queue pairs. The rig checks what is left. */
#include <errno.h>

#include "support/rdma_kinds.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"

enum {
	STALL_MS = 15000,
	LINGER_MS = 1000,
	KATO_MS = 10000,
};

static const struct fake_traits roce;

static struct host_command *read_of(struct host_queue *queue, enum host_sgl sgl)
{
	return host_prepare_read(queue, RIG_DISK_NSID, 0, 4 * KIB, sgl);
}

static struct host_command *write_of(struct host_queue *queue, enum host_sgl sgl)
{
	return host_prepare_write(queue, RIG_DISK_NSID, 0, rig_pattern(1), 4 * KIB, sgl);
}

/* Whether the target ends the connection, and frees it, with no more than its usual wait. */
static bool gets_dropped(struct host_queue *queue)
{
	rig_pass_ms(RIG_TEARDOWN_MS);
	return !queue->peer.id;
}

static void a_bad_descriptor_fails_only_its_command(void)
{
	rig_start(roce);

	struct host_queue *queue = host_open(4);
	struct host_command *command;

	(command = read_of(queue, HOST_KEYED))->cmd.sgl.id = WEFT_NVME_SGL_TRANSPORT;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_TYPE_INVALID);
	CU_ASSERT_EQUAL(host_run(read_of(queue, HOST_IN_CAPSULE)), WEFT_NVME_SGL_TYPE_INVALID);
	(command = read_of(queue, HOST_KEYED))->cmd.sgl.keyed -= 512;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_LENGTH_INVALID);
	(command = read_of(queue, HOST_KEYED))->cmd.sgl.keyed -= 4 * KIB;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_LENGTH_INVALID);
	(command = write_of(queue, HOST_KEYED))->cmd.sgl.keyed |= 0xffffff;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_INVALID_FIELD);
	(command = write_of(queue, HOST_IN_CAPSULE))->capsule_length--;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_LENGTH_INVALID);
	(command = write_of(queue, HOST_IN_CAPSULE))->cmd.sgl.address = UINT64_MAX;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_OFFSET_INVALID);
	CU_ASSERT(host_is_served(queue));
}

static void so_does_a_bad_list(void)
{
	rig_start(roce);

	struct host_queue *queue = host_open(4);
	struct host_command *command;

	CU_ASSERT_EQUAL(host_run(read_of(queue, HOST_LIST_OF(17))), WEFT_NVME_SGL_COUNT_INVALID);
	(command = read_of(queue, HOST_LIST_OF(2)))->cmd.sgl.length--;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_SEGMENT_INVALID);
	(command = read_of(queue, HOST_LIST_OF(2)))->capsule_length--;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_OFFSET_INVALID);
	(command = read_of(queue, HOST_LIST_OF(2)))->cmd.sgl.address = UINT64_MAX - 15;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_OFFSET_INVALID);
	(command = write_of(queue, HOST_LIST_OF(2)))->list[1].id = WEFT_NVME_SGL_LAST_SEGMENT_OFFSET;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_TYPE_INVALID);
	(command = write_of(queue, HOST_LIST_OF(2)))->list[1].keyed++;
	CU_ASSERT_EQUAL(host_run(command), WEFT_NVME_SGL_LENGTH_INVALID);
	CU_ASSERT(host_is_served(queue));
}

static void spoil_key(struct host_command *command)
{
	command->cmd.sgl.keyed ^= 1ULL << 55;
}

static void spoil_address(struct host_command *command)
{
	command->cmd.sgl.address++;
}

static void overfill_capsule(struct host_command *command)
{
	command->capsule_data = rig_pattern(0);
	command->capsule_length = 4 * KIB + 1;
}

static void send_what_the_device_refuses(void)
{
	void (*const spoilers[])(struct host_command *) = { spoil_key, spoil_address, overfill_capsule };
	struct host_queue *bystander = host_open(4);

	for (size_t i = 0; i < 2 * WEFT_COUNT_OF(spoilers); i++) {
		struct host_queue *queue = host_open(4);
		struct host_command *command = (i % 2 ? write_of : read_of)(queue, HOST_KEYED);

		spoilers[i / 2](command);
		CU_ASSERT_EQUAL(host_run(command), HOST_NO_ANSWER);
		CU_ASSERT(gets_dropped(queue));
	}

	struct host_command *read = read_of(bystander, HOST_KEYED);

	CU_ASSERT(host_run(read) == WEFT_NVME_SUCCESS && weft_is_zero(read->data, read->length));
}

static void a_wrong_key_address_or_size_ends_only_that_connection(void)
{
	rig_on_every_kind(send_what_the_device_refuses);
}

static void a_capsule_without_a_whole_command_ends_its_connection(void)
{
	rig_start(roce);
	rig_capture_log();
	for (size_t size = 0; size < 64; size += 63) {
		struct host_queue *queue = host_open(4);

		CU_ASSERT(fake_peer_send(&queue->peer, rig_pattern(0), size));
		CU_ASSERT(gets_dropped(queue));
	}
	CU_ASSERT_EQUAL(rig_logged("shorter than a command"), 2);
}

static void a_host_that_overruns_its_queue_does_not_starve_a_bystander(void)
{
	rig_opts.rdma.max_srq_depth = 16;
	rig_start(roce);

	struct host_queue *queue = host_open(4), *bystander = host_open(4);
	const struct weft_nvme_cmd flood = write_of(queue, HOST_KEYED)->cmd;

	rdma_disk_set_stuck(true);
	while (queue->outstanding < 4)
		host_run(write_of(queue, HOST_IN_CAPSULE));
	CU_ASSERT(host_is_connected(queue));

	/* It goes on for as long as the worker takes to stop it. */
	fake_rdma_set_fault((struct fake_fault){ "rdma_disconnect", .pause = true });
	for (int round = 0; round < 10; round++) {
		unsigned taken = 0;

		while (fake_peer_send(&queue->peer, &flood, sizeof(flood)))
			taken++;
		CU_ASSERT_EQUAL(taken, 16 - 4);
		rig_turn();
		host_send(host_prepare_read(bystander, RIG_RAM_NSID, 0, KIB, HOST_KEYED));
		rig_turn();
		fake_rdma_progress();
		CU_ASSERT_EQUAL(bystander->outstanding, 0);
	}
	fake_rdma_clear_fault();
	rig_settle();
	CU_ASSERT_FALSE(host_is_connected(queue));
	CU_ASSERT_EQUAL(rdma_disk_kept(), 4);
}

/* The target cannot tell a host that has its responses, with their acknowledgements late, from this one. */
static void a_host_may_be_one_queue_ahead_of_its_acknowledgements_and_no_more(void)
{
	rig_start(roce);
	for (int one_more = 0; one_more <= 1; one_more++) {
		struct host_queue *queue = host_open(4);
		const struct weft_nvme_cmd extra = read_of(queue, HOST_KEYED)->cmd;

		queue->peer.frozen = true;
		while (queue->outstanding < 8)
			host_run(read_of(queue, HOST_KEYED));
		if (one_more)
			fake_peer_send(&queue->peer, &extra, sizeof(extra));
		CU_ASSERT_EQUAL(gets_dropped(queue), one_more);
		queue->peer.frozen = false;
		rig_settle();
		CU_ASSERT_EQUAL(queue->outstanding, one_more ? 8 : 0);
	}
}

/* Leaves commands in the disk, being answered, being fetched, waiting for a buffer, and half received. */
static struct host_queue *load_a_queue(void)
{
	struct host_queue *queue = host_open(32);

	rdma_disk_set_stuck(true);
	host_send(read_of(queue, HOST_KEYED));
	host_send(write_of(queue, HOST_IN_CAPSULE));
	host_run(write_of(queue, HOST_KEYED));
	queue->peer.frozen = true;
	host_send(host_prepare_write(queue, RIG_RAM_NSID, 0, rig_pattern(0), KIB, HOST_IN_CAPSULE));
	host_send(host_prepare_write(queue, RIG_RAM_NSID, 0, rig_pattern(0), KIB, HOST_KEYED));
	host_run(host_prepare_read(queue, RIG_RAM_NSID, 0, 4 * KIB, HOST_LIST_OF(16)));
	host_run(read_of(queue, HOST_KEYED));
	rdma_disk_finish(3);
	for (int i = 0; i < 6; i++)
		host_run(host_prepare_write(queue, RIG_DISK_NSID, 0, rig_pattern(0), 2 * MIB,
					    HOST_LIST_OF(5)));
	fake_peer_take(&queue->peer, 2);
	host_send(write_of(queue, HOST_IN_CAPSULE));
	fake_peer_send_part(&queue->peer);
	CU_ASSERT_EQUAL(rdma_disk_kept(), 3);
	CU_ASSERT_EQUAL(rig_group_stats().waiting_for_buffer, 2);
	return queue;
}

static void say_goodbye(struct host_queue *queue)
{
	fake_peer_disconnect(&queue->peer);
}

static void stop_answering(struct host_queue *queue)
{
	fake_peer_fail(&queue->peer, IBV_WC_RETRY_EXC_ERR);
}

static void stop_answering_with_no_way_to_say_so(struct host_queue *queue)
{
	fake_rdma_set_fault((struct fake_fault){ "rdma_disconnect", .error = EIO });
	stop_answering(queue);
}

static void kill_a_loaded_queue(void)
{
	void (*const endings[])(struct host_queue *) = { say_goodbye, stop_answering,
							 stop_answering_with_no_way_to_say_so };
	struct host_queue *bystander = host_open(4);

	for (size_t i = 0; i < WEFT_COUNT_OF(endings); i++) {
		struct host_queue *queue = load_a_queue();
		unsigned qps = fake_rdma_census().qps;

		endings[i](queue);
		rig_pass_ms(RIG_TEARDOWN_MS);
		CU_ASSERT_EQUAL(fake_rdma_census().qps, qps - 1);
		CU_ASSERT_EQUAL(rig_group_stats().requests_in_use, rdma_disk_kept());
		CU_ASSERT_EQUAL(rig_group_stats().current_io_queues, 2);
		rdma_disk_set_stuck(false);
		rig_settle();
		CU_ASSERT_EQUAL(rig_group_stats().current_io_queues, 1);
		CU_ASSERT_EQUAL(fake_rdma_census().shared_receives_missing, 0);
		CU_ASSERT(host_is_served(bystander));
	}
}

static void a_queue_killed_with_commands_in_every_state_outlives_only_the_disk(void)
{
	rig_opts.max_io_size = 2 * MIB;
	rig_on_every_kind(kill_a_loaded_queue);
}

static void buffers_are_kept_until_the_device_has_stopped(void)
{
	rig_start(roce);

	struct host_queue *queue = host_open(4);

	queue->peer.frozen = true;
	host_send(read_of(queue, HOST_KEYED));
	host_run(write_of(queue, HOST_KEYED));
	fake_rdma_set_fault((struct fake_fault){ "rdma_disconnect", .pause = true });
	fake_peer_send(&queue->peer, "", 0);
	UNIT_REQUIRE(rig_run_until_paused());
	CU_ASSERT_EQUAL(rig_group_stats().buffers_in_use, 2);
	CU_ASSERT_EQUAL(fake_peer_take(&queue->peer, 3), 3);
	fake_rdma_clear_fault();
	CU_ASSERT(gets_dropped(queue));
}

static void a_queue_pair_lives_until_it_has_let_go_of_its_shared_receive(void)
{
	rig_start(roce);

	struct host_queue *queue = host_open(4);

	queue->peer.slow_flush = true;
	fake_peer_send_part(&queue->peer);
	fake_peer_disconnect(&queue->peer);
	rig_pass_ms(RIG_TEARDOWN_MS - 1);
	CU_ASSERT_EQUAL(fake_rdma_census().qps, 2);
	queue->peer.slow_flush = false;
	rig_settle();
	CU_ASSERT_EQUAL(fake_rdma_census().qps, 1);
	CU_ASSERT_EQUAL(fake_rdma_census().shared_receives_missing, 0);
}

static void its_last_receive_is_found_behind_the_commands_of_others(void)
{
	rig_start(roce);

	struct host_queue *admin = host_open_admin(RIG_IP, 0), *queue = host_open_io(admin, 1, 4), *others[4];

	for (size_t i = 0; i < WEFT_COUNT_OF(others); i++)
		others[i] = host_open_io(admin, 2 + i, 128);
	queue->peer.slow_flush = true;
	fake_peer_send_part(&queue->peer);
	fake_peer_disconnect(&queue->peer);
	rig_settle();
	for (size_t i = 0; i < WEFT_COUNT_OF(others); i++) {
		while (others[i]->outstanding < 128)
			host_send(read_of(others[i], HOST_KEYED));
	}
	queue->peer.slow_flush = false;
	fake_rdma_progress();
	while (rig_turn())
		rig_wait_for_worker();
	CU_ASSERT(gets_dropped(queue));
	CU_ASSERT_EQUAL(fake_rdma_census().shared_receives_missing, 0);
}

static void fail_while_idle(void)
{
	struct host_queue *queue = host_open(4);

	fake_peer_fail(&queue->peer, IBV_WC_GENERAL_ERR);
	CU_ASSERT(gets_dropped(queue));
}

static void a_fatal_event_ends_an_idle_connection(void)
{
	rig_on_every_kind(fail_while_idle);
}

/* These make more work requests than one chain holds. The host checks that no answer outruns its data. */
static void refuse_each_send(void)
{
	struct host_queue *bystander = host_open(4), *admin = host_open_admin(RIG_IP, 0);

	for (unsigned accepted = 0; accepted < 5 * 17; accepted += 3) {
		struct host_queue *queue = host_open_io(admin, 1, 32);

		fake_rdma_set_fault((struct fake_fault){ "ibv_post_send", .skip = accepted });
		for (int i = 0; i < 4; i++)
			host_send(read_of(queue, HOST_LIST_OF(16)));
		host_send(write_of(queue, HOST_LIST_OF(16)));
		host_send(read_of(queue, HOST_LIST_OF(16)));
		while (!fake_rdma_fault_met()) {
			fake_rdma_progress();
			rig_turn();
		}
		fake_rdma_progress();
		CU_ASSERT(gets_dropped(queue));
	}
	CU_ASSERT(host_is_served(bystander));
}

static void nothing_follows_a_send_that_the_device_refused(void)
{
	rig_on_every_kind(refuse_each_send);
}

static void a_refused_receive_ends_the_connection_and_is_not_lost(void)
{
	for (int no_srq = 0; no_srq <= 1; no_srq++) {
		rig_start((struct fake_traits){ .no_srq = no_srq });

		struct host_queue *queue = host_open(4), *bystander = host_open(4);

		fake_rdma_set_fault(
			(struct fake_fault){ no_srq ? "ibv_post_recv" : "ibv_post_srq_recv", 1, ENOMEM });
		while (queue->outstanding < 4)
			host_send(read_of(queue, HOST_KEYED));
		CU_ASSERT(gets_dropped(queue));
		CU_ASSERT_EQUAL(fake_rdma_census().shared_receives_missing, 0);
		CU_ASSERT(host_is_served(bystander));
		rig_stop();
	}
}

static void a_host_that_takes_nothing_is_dropped_but_a_slow_one_is_not(void)
{
	rig_start(roce);

	struct host_queue *stalled = host_open(8), *slow = host_open(8), *idle = host_open(8);

	stalled->peer.frozen = slow->peer.frozen = idle->peer.frozen = true;
	host_run(write_of(stalled, HOST_KEYED));
	for (int i = 0; i < 4; i++)
		host_run(read_of(slow, HOST_KEYED));
	for (int i = 0; i < 4; i++) {
		rig_pass_ms(STALL_MS - 1000);
		CU_ASSERT_EQUAL(fake_peer_take(&slow->peer, 2), 2);
		CU_ASSERT(i == 0 ? host_is_connected(stalled) : i == 1 || !host_is_connected(stalled));
	}
	rig_pass_ms(2 * STALL_MS);
	CU_ASSERT(host_is_connected(slow) && host_is_connected(idle));
	CU_ASSERT_EQUAL(rig_group_stats().buffers_in_use, 0);
}

static void a_stuck_disk_is_not_blamed_on_the_host(void)
{
	rig_start(roce);

	struct host_queue *queue = host_open(4);
	struct host_command *write = host_send(write_of(queue, HOST_KEYED));

	rdma_disk_set_stuck(true);
	rig_pass_ms(3 * STALL_MS);
	rdma_disk_set_stuck(false);
	rig_settle();
	CU_ASSERT_EQUAL(write->status, WEFT_NVME_SUCCESS);
}

static void freeze_an_association(void)
{
	struct host_queue *admin = host_open_admin(RIG_IP, KATO_MS), *queue = host_open_io(admin, 1, 4);

	admin->peer.frozen = queue->peer.frozen = true;
	host_send(read_of(queue, HOST_KEYED));
	host_send(write_of(queue, HOST_KEYED));
	rig_pass_ms(KATO_MS - 100);
	CU_ASSERT(host_is_connected(admin) && host_is_connected(queue));

	struct host_queue *new_admin = host_queue_create(RIG_IP, 0, 32);

	new_admin->host_number = admin->host_number;

	struct host_queue *again = host_open_io(host_connect(new_admin, NULL, 0), 1, 4);

	CU_ASSERT(host_is_served(again));
	rig_pass_ms(200 + LINGER_MS);
	CU_ASSERT(gets_dropped(admin) && gets_dropped(queue));
	CU_ASSERT(host_is_served(again));
}

static void a_frozen_host_loses_its_association_and_can_connect_again_before(void)
{
	rig_on_every_kind(freeze_an_association);
}

static void a_namespace_outlives_the_transfers_into_its_memory(void)
{
	struct weft_error error;

	rig_start(roce);

	struct host_queue *queue = host_open(4);
	struct host_command *write =
		host_prepare_write(queue, RIG_RAM_NSID, 0, rig_pattern(0), KIB, HOST_KEYED);
	unsigned mrs = fake_rdma_census().mrs;

	queue->peer.frozen = true;
	host_run(write);
	CU_ASSERT_EQUAL(weft_bdev_delete(weft_bdev_next(NULL), 0, &error), -ETIMEDOUT);
	rig_settle();
	CU_ASSERT_EQUAL(fake_rdma_census().mrs, mrs);
	queue->peer.frozen = false;
	STORAGE_STEP_UNTIL((rig_settle(), fake_rdma_census().mrs == mrs - 1));
	CU_ASSERT_EQUAL(write->status, WEFT_NVME_SUCCESS);
}

static void close_a_busy_queue(void)
{
	struct weft_address address = rig_address(RIG_IP);
	struct host_queue *queue = host_open(4);
	struct weft_error error;

	rdma_disk_set_stuck(true);

	struct host_command *read = host_send(read_of(queue, HOST_KEYED));
	struct host_command *write = host_send(write_of(queue, HOST_IN_CAPSULE));

	rig_settle();
	CU_ASSERT_EQUAL(weft_subsystem_remove_listener(rig_subsystem(), &address, 0, &error), -ETIMEDOUT);
	rig_settle();

	struct host_command *late = host_send(read_of(queue, HOST_KEYED));

	rdma_disk_set_stuck(false);
	CU_ASSERT(gets_dropped(queue));
	CU_ASSERT(read->status == WEFT_NVME_SUCCESS && write->status == WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(late->status, HOST_NO_ANSWER);
}

static void a_queue_that_the_target_closes_answers_what_it_had_begun(void)
{
	rig_on_every_kind(close_a_busy_queue);
}

/* As a failed re-authentication does, on an I/O queue. */
static void close_behind_a_refusal(void)
{
	struct weft_address address = rig_address(RIG_IP);
	struct host_queue *admin = host_open_admin(RIG_IP, 0);
	struct host_queue *queue = host_open_io(admin, 1, 4);
	struct host_command *refused = host_send(host_prepare_connect(queue, admin, 0, HOST_IN_CAPSULE));
	struct weft_error error;

	queue->peer.frozen = true;
	rig_settle();
	weft_subsystem_remove_listener(rig_subsystem(), &address, 0, &error);
	rig_settle();
	CU_ASSERT_EQUAL(refused->status, HOST_NO_ANSWER);
	queue->peer.frozen = false;
	CU_ASSERT(gets_dropped(queue));
	CU_ASSERT_EQUAL(refused->status, WEFT_NVME_COMMAND_SEQUENCE_ERROR);
}

static void the_teardown_does_not_overtake_the_answer_to_a_fabrics_command(void)
{
	rig_on_every_kind(close_behind_a_refusal);
}

static void the_target_stops_with_hosts_connected(void)
{
	rig_start(roce);
	fake_peer_send_part(&host_open(4)->peer);
	host_knock(host_queue_create(RIG_IP, 0, 32), 1);
	rig_turn();
	host_knock(host_queue_create(RIG_IP, 0, 32), 1);
	rig_stop_target();
}

UNIT_MAIN_WITH(NULL, rig_stop, UNIT_TEST(a_bad_descriptor_fails_only_its_command),
	       UNIT_TEST(so_does_a_bad_list),
	       UNIT_TEST(the_teardown_does_not_overtake_the_answer_to_a_fabrics_command),
	       UNIT_TEST(a_wrong_key_address_or_size_ends_only_that_connection),
	       UNIT_TEST(a_capsule_without_a_whole_command_ends_its_connection),
	       UNIT_TEST(a_host_that_overruns_its_queue_does_not_starve_a_bystander),
	       UNIT_TEST(a_host_may_be_one_queue_ahead_of_its_acknowledgements_and_no_more),
	       UNIT_TEST(a_queue_killed_with_commands_in_every_state_outlives_only_the_disk),
	       UNIT_TEST(buffers_are_kept_until_the_device_has_stopped),
	       UNIT_TEST(a_queue_pair_lives_until_it_has_let_go_of_its_shared_receive),
	       UNIT_TEST(its_last_receive_is_found_behind_the_commands_of_others),
	       UNIT_TEST(a_fatal_event_ends_an_idle_connection),
	       UNIT_TEST(nothing_follows_a_send_that_the_device_refused),
	       UNIT_TEST(a_refused_receive_ends_the_connection_and_is_not_lost),
	       UNIT_TEST(a_host_that_takes_nothing_is_dropped_but_a_slow_one_is_not),
	       UNIT_TEST(a_stuck_disk_is_not_blamed_on_the_host),
	       UNIT_TEST(a_frozen_host_loses_its_association_and_can_connect_again_before),
	       UNIT_TEST(a_namespace_outlives_the_transfers_into_its_memory),
	       UNIT_TEST(a_queue_that_the_target_closes_answers_what_it_had_begun),
	       UNIT_TEST(the_target_stops_with_hosts_connected))
