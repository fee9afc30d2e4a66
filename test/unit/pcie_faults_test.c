/* The PCIe driver against a software drive that fails, stalls, lies and vanishes. */
#include <errno.h>

#include "support/soft_nvme_rig.h"
#include "unit.h"
#include "util/common.h"

enum {
	PAGE = 4096,
	IO_COUNT = 4,
	UNTOUCHED = 0xa5,
};

static struct soft_rig rig;
static struct soft_rig_opts opts;
static struct soft_rig_io ios[IO_COUNT];
static struct weft_error error;
static atomic_bool cancel;

static void start(void)
{
	cancel = false;
	opts = (struct soft_rig_opts){ .host = { .admin_timeout_ms = 20, .cancel = &cancel } };
	soft_rig_start(&rig, &opts);
}

static void stop(void)
{
	soft_nvme_set_faults(rig.drive, 0);
	soft_rig_stop(&rig);
}

static struct soft_nvme_stats stats(void)
{
	return soft_nvme_stats(rig.drive);
}

static void submit_reads(void)
{
	memset(rig.memory, UNTOUCHED, IO_COUNT * PAGE);
	for (size_t i = 0; i < IO_COUNT; i++) {
		ios[i] = (struct soft_rig_io){ 0 };
		soft_rig_add_piece(&rig, &ios[i], i * PAGE, PAGE);
		soft_rig_submit(&rig, &ios[i], WEFT_NVME_READ, i * PAGE / 512);
	}
	soft_rig_settle(&rig);
}

static void stall_reads(unsigned further_faults)
{
	soft_nvme_set_faults(rig.drive, SOFT_NVME_HOLD_IO);
	submit_reads();
	CU_ASSERT_EQUAL(stats().held, IO_COUNT);
	soft_nvme_set_faults(rig.drive, SOFT_NVME_HOLD_IO | further_faults);
}

static bool reads_succeeded(void)
{
	return !weft_host_qpair_busy(rig.qpair) && memcmp(rig.memory, rig.media, IO_COUNT * PAGE) == 0;
}

/* A drive that comes back to life must find that it can no longer do the reads. */
static void expect_reads_back_untouched(void)
{
	CU_ASSERT_EQUAL(soft_rig_destroy_qpair(&rig), IO_COUNT);
	soft_nvme_set_faults(rig.drive, 0);
	for (size_t i = 0; i < IO_COUNT; i++)
		CU_ASSERT(ios[i].completions == 0 && rig.memory[i * PAGE] == UNTOUCHED);
}

static void detach(void)
{
	if (rig.qpair)
		soft_rig_destroy_qpair(&rig);
	weft_host_detach(rig.ctrlr);
	rig.ctrlr = NULL;
	CU_ASSERT(!stats().open);
}

static void expect_a_reset_to_mend_it(void)
{
	detach();
	soft_rig_attach(&rig, &opts);
	submit_reads();
	CU_ASSERT(reads_succeeded());
}

static void detaching_shuts_the_drive_down_and_leaves_it_so(void)
{
	detach();
	CU_ASSERT(stats().shutdowns == 1 && stats().io_queues == 0);
	CU_ASSERT(stats().enabled && !stats().bus_master && stats().function_resets == 0);
}

static void an_error_ends_only_its_own_io(void)
{
	soft_nvme_fail_io(rig.drive, 1, WEFT_NVME_UNRECOVERED_READ_ERROR | WEFT_NVME_DNR);
	submit_reads();
	CU_ASSERT_EQUAL(ios[0].io.status, WEFT_NVME_UNRECOVERED_READ_ERROR | WEFT_NVME_DNR);
	CU_ASSERT(ios[1].completions == 1 && ios[1].io.status == WEFT_NVME_SUCCESS);
}

static void an_error_in_one_part_fails_a_split_io(void)
{
	struct soft_rig_io io = { 0 };

	soft_nvme_fail_io(rig.drive, 1, WEFT_NVME_WRITE_FAULT);
	soft_rig_add_piece(&rig, &io, 0, 2 * WEFT_HOST_TRANSFER_MAX);
	soft_rig_submit(&rig, &io, WEFT_NVME_WRITE, 0);
	soft_rig_settle(&rig);
	CU_ASSERT(stats().io_commands == 2 && io.completions == 1 && io.io.status == WEFT_NVME_WRITE_FAULT);
}

static void an_overdue_command_can_be_aborted(void)
{
	struct weft_host_overdue oldest;
	uint64_t result = 1;

	stall_reads(0);
	CU_ASSERT(!weft_host_qpair_overdue(rig.qpair, 1000, 500, &oldest));
	UNIT_REQUIRE(weft_host_qpair_overdue(rig.qpair, 1500, 500, &oldest));

	const struct weft_nvme_cmd cmd = { .opcode = WEFT_NVME_ABORT,
					   .cdw10 = oldest.qid | oldest.cid << 16 };

	CU_ASSERT(weft_host_admin(rig.ctrlr, &cmd, NULL, 0, &result, &error) == 0 && result == 0);
	soft_rig_settle(&rig);
	CU_ASSERT(ios[0].completions == 1 && ios[0].io.status == WEFT_NVME_ABORTED_BY_REQUEST);
	CU_ASSERT_EQUAL(stats().held, IO_COUNT - 1);
}

static void deleting_the_queues_spares_the_controller(void)
{
	stall_reads(0);
	expect_reads_back_untouched();
	CU_ASSERT(stats().io_queues == 0 && stats().enabled);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), 0);
}

static void a_deletion_that_times_out_disables_the_controller(void)
{
	stall_reads(SOFT_NVME_HOLD_ADMIN | SOFT_NVME_STAYS_BUS_MASTER);
	expect_reads_back_untouched();
	CU_ASSERT(!stats().enabled && stats().function_resets == 0);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -ETIMEDOUT);
	expect_a_reset_to_mend_it();
}

static void cancelling_does_not_cut_a_deletion_short(void)
{
	stall_reads(SOFT_NVME_HOLD_ADMIN);
	cancel = true;
	expect_reads_back_untouched();
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -ETIMEDOUT);
}

static void a_controller_that_stays_enabled_is_cut_off_from_memory(void)
{
	stall_reads(SOFT_NVME_HOLD_ADMIN | SOFT_NVME_IGNORES_DISABLE);
	expect_reads_back_untouched();
	CU_ASSERT(stats().enabled && !stats().bus_master && stats().function_resets == 0);
	expect_a_reset_to_mend_it();
}

static void a_function_reset_is_the_last_resort(void)
{
	const unsigned stubborn =
		SOFT_NVME_HOLD_ADMIN | SOFT_NVME_IGNORES_DISABLE | SOFT_NVME_STAYS_BUS_MASTER;
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);

	stall_reads(stubborn | SOFT_NVME_IGNORES_RESET);
	cancel = true;
	CU_ASSERT_EQUAL(weft_host_qpair_destroy(rig.qpair, &unfinished, &error), -EBUSY);
	CU_ASSERT(weft_list_empty(&unfinished) && strstr(error.text, "cut its power"));
	soft_nvme_set_faults(rig.drive, SOFT_NVME_HOLD_IO | stubborn);
	expect_reads_back_untouched();
	CU_ASSERT_EQUAL(stats().function_resets, 1);
}

static void a_fatal_status_fails_the_controller(void)
{
	stall_reads(SOFT_NVME_FATAL);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -EIO);
	expect_reads_back_untouched();
	expect_a_reset_to_mend_it();
}

static void a_drive_that_vanishes_gives_its_io_back(void)
{
	stall_reads(SOFT_NVME_GONE);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -ENODEV);
	CU_ASSERT(strstr(error.text, "0000:01:00.0 no longer answers") != NULL);
	expect_reads_back_untouched();
	detach();
	soft_nvme_set_faults(rig.drive, SOFT_NVME_GONE);
	CU_ASSERT(!soft_nvme_attach(rig.drive, &opts.host, &error) && error.code == -ENODEV);
}

static void a_polite_removal_lets_io_go_on(void)
{
	soft_nvme_set_faults(rig.drive, SOFT_NVME_WANTED_BACK);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), WEFT_HOST_REMOVAL_REQUESTED);
	submit_reads();
	CU_ASSERT(reads_succeeded());
}

static void a_failed_drive_that_is_wanted_back_is_gone(void)
{
	soft_nvme_set_faults(rig.drive, SOFT_NVME_FATAL);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -EIO);
	soft_nvme_set_faults(rig.drive, SOFT_NVME_FATAL | SOFT_NVME_WANTED_BACK);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -ENODEV);
}

static void nonsense_fails_the_queue_pair(void)
{
	static const struct weft_nvme_cpl nonsense[] = {
		{ .sqid = 1, .cid = IO_COUNT }, /* a free tracker */
		{ .sqid = 1, .cid = 0x0fff },   /* no tracker */
		{ .sqid = 1, .cid = 0x1000 },   /* another generation */
		{ .sqid = 2 },
		{ .sqid = 1, .sqhd = 0xffff },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(nonsense); i++) {
		stall_reads(0);
		soft_nvme_post(rig.drive, 1, nonsense[i]);
		soft_rig_settle(&rig);

		const struct weft_error *failure = weft_host_qpair_failure(rig.qpair);

		CU_ASSERT(failure && failure->code == -EPROTO);
		expect_reads_back_untouched();
		detach();
		soft_rig_attach(&rig, &opts);
	}
}

static void nonsense_on_the_admin_queue_fails_the_controller(void)
{
	soft_nvme_post(rig.drive, 0, (struct weft_nvme_cpl){ .cid = 0x777 });
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), -EPROTO);
	expect_a_reset_to_mend_it();
}

static struct weft_host_qpair *create_despite(unsigned faults)
{
	soft_nvme_set_faults(rig.drive, faults);
	return weft_host_qpair_create(rig.ctrlr, &(struct weft_host_qpair_opts){ 0 }, &error);
}

static void a_queue_that_cannot_be_made_leaves_nothing_behind(void)
{
	CU_ASSERT(!create_despite(SOFT_NVME_REFUSES_SQ) && error.code == -EIO);
	CU_ASSERT(!create_despite(SOFT_NVME_UNMAPPABLE) && error.code == -ENOMEM);
	CU_ASSERT_EQUAL(stats().io_queues, 2);
	submit_reads();
	CU_ASSERT(reads_succeeded());
}

static void a_creation_that_times_out_stops_the_drive(void)
{
	CU_ASSERT(!create_despite(SOFT_NVME_HOLD_ADMIN) && error.code == -ETIMEDOUT);
	CU_ASSERT(!stats().enabled && stats().held == 0);
}

static void attaching_gives_up_on_a_drive_that_does_not_respond(void)
{
	static const unsigned faults[] = { SOFT_NVME_IGNORES_DISABLE, SOFT_NVME_NEVER_READY,
					   SOFT_NVME_HOLD_ADMIN };

	detach();
	for (size_t i = 0; i < WEFT_COUNT_OF(faults); i++) {
		soft_nvme_set_faults(rig.drive, faults[i]);
		CU_ASSERT(!soft_nvme_attach(rig.drive, &opts.host, &error) && error.code == -ETIMEDOUT);
		CU_ASSERT(!stats().open && !stats().bus_master);
	}
}

static void doorbells_outside_the_registers_are_refused(void)
{
	struct soft_nvme *drive = soft_nvme_create(&(struct soft_nvme_opts){ .doorbell_stride = 15 });

	CU_ASSERT(!soft_nvme_attach(drive, &opts.host, &error) && error.code == -EPROTO);
	soft_nvme_destroy(drive);
}

static void each_change_of_namespaces_is_an_event(void)
{
	struct weft_host_ns ns;

	soft_nvme_add_ns(rig.drive, 5, 100, 4096, 0);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), WEFT_HOST_NAMESPACES_CHANGED);
	CU_ASSERT(weft_host_identify_ns(rig.ctrlr, 5, &ns, &error) == 0 && ns.block_size == 4096);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), 0);
	soft_nvme_remove_ns(rig.drive, 5);
	CU_ASSERT_EQUAL(weft_host_tend(rig.ctrlr, &error), WEFT_HOST_NAMESPACES_CHANGED);
	CU_ASSERT_EQUAL(weft_host_identify_ns(rig.ctrlr, 5, &ns, &error), -ENOENT);
}

UNIT_MAIN_WITH(start, stop, UNIT_TEST(detaching_shuts_the_drive_down_and_leaves_it_so),
	       UNIT_TEST(an_error_ends_only_its_own_io), UNIT_TEST(an_error_in_one_part_fails_a_split_io),
	       UNIT_TEST(an_overdue_command_can_be_aborted),
	       UNIT_TEST(deleting_the_queues_spares_the_controller),
	       UNIT_TEST(a_deletion_that_times_out_disables_the_controller),
	       UNIT_TEST(cancelling_does_not_cut_a_deletion_short),
	       UNIT_TEST(a_controller_that_stays_enabled_is_cut_off_from_memory),
	       UNIT_TEST(a_function_reset_is_the_last_resort), UNIT_TEST(a_fatal_status_fails_the_controller),
	       UNIT_TEST(a_drive_that_vanishes_gives_its_io_back), UNIT_TEST(a_polite_removal_lets_io_go_on),
	       UNIT_TEST(a_failed_drive_that_is_wanted_back_is_gone),
	       UNIT_TEST(nonsense_fails_the_queue_pair),
	       UNIT_TEST(nonsense_on_the_admin_queue_fails_the_controller),
	       UNIT_TEST(a_queue_that_cannot_be_made_leaves_nothing_behind),
	       UNIT_TEST(a_creation_that_times_out_stops_the_drive),
	       UNIT_TEST(attaching_gives_up_on_a_drive_that_does_not_respond),
	       UNIT_TEST(doorbells_outside_the_registers_are_refused),
	       UNIT_TEST(each_change_of_namespaces_is_an_event))
