/* Queue pairs in the pause of a live upgrade. test/vm/test_rdma_upgrade.py has a whole one, with Linux. */
#include <errno.h>

#include "support/rdma_kinds.h"
#include "target/handover/queues.h"
#include "target/rdma/rdma.h"
#include "unit.h"
#include "util/common.h"

static void pause_hosts(void)
{
	weft_queues_handover.pause();
	weft_rdma_handover.pause();
}

static int check_still(void)
{
	return weft_queues_handover.check_still(&(struct weft_error){ 0 });
}

static void resume_hosts(void)
{
	weft_rdma_handover.resume();
	weft_queues_handover.resume();
	rig_settle();
}

static void hold_commands(void)
{
	struct host_queue *queue = host_open(4);

	for (unsigned round = 0; round < 2; round++) {
		pause_hosts();

		const struct host_command *commands[] = {
			host_send(host_prepare_write(queue, RIG_RAM_NSID, 0, rig_pattern(9), KIB,
						     HOST_IN_CAPSULE)),
			host_send(host_prepare_write(queue, RIG_RAM_NSID, 0, rig_pattern(round), KIB,
						     HOST_IN_CAPSULE)),
			host_send(host_prepare_read(queue, RIG_RAM_NSID, 0, KIB, HOST_KEYED)),
			host_send(host_prepare_write(queue, RIG_DISK_NSID, 0, rig_pattern(8), 64 * KIB,
						     HOST_KEYED)),
		};

		rig_settle();
		CU_ASSERT_EQUAL(check_still(), 0);
		CU_ASSERT_EQUAL(queue->outstanding, WEFT_COUNT_OF(commands));
		CU_ASSERT_EQUAL(commands[3]->bytes_moved, 0);
		resume_hosts();
		for (size_t i = 0; i < WEFT_COUNT_OF(commands); i++)
			CU_ASSERT(!commands[i]->outstanding && commands[i]->status == WEFT_NVME_SUCCESS);
		CU_ASSERT(host_has_read(commands[2], rig_pattern(round)));
	}
	CU_ASSERT(host_is_served(queue));
}

static void commands_wait_and_start_in_order_if_the_upgrade_fails(void)
{
	rig_on_every_kind(hold_commands);
}

static void data_that_is_on_its_way_to_or_from_a_ram_disk_is_waited_for(void)
{
	rig_start((struct fake_traits){ 0 });

	struct host_queue *queue = host_open(4);

	for (int writes = 0; writes < 2; writes++) {
		const struct host_command *command =
			host_send(writes ? host_prepare_write(queue, RIG_RAM_NSID, 0, rig_pattern(1),
							      64 * KIB, HOST_KEYED)
					 : host_prepare_read(queue, RIG_RAM_NSID, 0, 64 * KIB, HOST_KEYED));

		rig_turn();
		pause_hosts();
		CU_ASSERT_EQUAL(check_still(), -EAGAIN);
		rig_settle();
		CU_ASSERT_EQUAL(check_still(), 0);
		CU_ASSERT_EQUAL(command->bytes_moved, 64 * KIB);
		resume_hosts();
	}
}

static void come_and_go(void)
{
	struct host_queue *leaver = host_open(4), *newcomer = host_queue_create(RIG_IP, 0, 32);

	pause_hosts();
	host_send(host_prepare_read(leaver, RIG_RAM_NSID, 0, KIB, HOST_KEYED));
	rig_settle();
	host_disconnect_all();
	host_knock(newcomer, HOST_READ_DEPTH);
	rig_pass_ms(RIG_TEARDOWN_MS);
	CU_ASSERT_EQUAL(check_still(), 0);
	CU_ASSERT(!host_is_connected(newcomer));
	resume_hosts();
	CU_ASSERT(host_is_connected(newcomer));
	CU_ASSERT(host_is_served(host_open(4)));
}

static void a_host_may_leave_during_the_pause_and_a_new_one_waits(void)
{
	rig_on_every_kind(come_and_go);
}

UNIT_MAIN_WITH(NULL, rig_stop, UNIT_TEST(commands_wait_and_start_in_order_if_the_upgrade_fails),
	       UNIT_TEST(data_that_is_on_its_way_to_or_from_a_ram_disk_is_waited_for),
	       UNIT_TEST(a_host_may_leave_during_the_pause_and_a_new_one_waits))
