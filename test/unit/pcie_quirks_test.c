/*
 * Software drives with the flaws of real ones. Each flaw is also tried under IDs that the driver does not
 * know, where it must do harm. This program defines the clock, so that the driver's pauses take no time.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bdev/nvme/nvme.h"
#include "bdev/observer.h"
#include "host/pcie/device.h"
#include "host/pcie/quirks.h"
#include "reactor/runtime.h"
#include "support/soft_nvme_rig.h"
#include "support/storage.h"
#include "unit.h"
#include "util/clock.h"
#include "util/common.h"
#include "util/log.h"

#define ID(vendor, device) .vendor_id = (vendor), .device_id = (device)
#define CLAIMED_UUID "abababab-abab-abab-abab-abababababab"

enum {
	KIB = 1024,
	TWINS = 2,
};

static struct soft_rig rig;
static struct weft_error error;
static _Atomic uint64_t skipped_ns;
static atomic_bool has_reactors;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	*now = weft_timespec_of((uint64_t)now->tv_sec * WEFT_NS_PER_SEC + (uint64_t)now->tv_nsec +
				skipped_ns);
	return result;
}

int usleep(useconds_t time_us)
{
	const struct timespec time = weft_timespec_of(time_us * WEFT_NS_PER_US);

	if (has_reactors)
		return nanosleep(&time, NULL);
	skipped_ns += time_us * WEFT_NS_PER_US;
	return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void set_up(void)
{
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DISABLED);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	skipped_ns = 0;
}

static void tear_down(void)
{
	soft_rig_stop(&rig);
}

static struct soft_nvme_opts disguised(struct soft_nvme_opts opts)
{
	opts.vendor_id = 0x1234;
	return opts;
}

static void start(struct soft_nvme_opts opts)
{
	soft_rig_stop(&rig);
	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive = opts });
}

/* Returns 0 if the drive attaches and describes its namespace, or else the error's code. */
static int try_attach(struct soft_nvme_opts opts)
{
	struct soft_nvme *drive = soft_nvme_create(&opts);
	struct weft_host_ns ns;

	soft_nvme_add_ns(drive, 1, 8, 512, 0);

	struct weft_host_ctrlr *ctrlr = soft_nvme_attach(drive, &(struct weft_host_opts){ 0 }, &error);
	int status = ctrlr ? weft_host_identify_ns(ctrlr, 1, &ns, &error) : error.code;

	if (ctrlr)
		weft_host_detach(ctrlr);
	soft_nvme_destroy(drive);
	return status;
}

static bool reads(size_t offset, size_t length)
{
	struct soft_rig_io io = { 0 };

	soft_rig_add_piece(&rig, &io, 0, length);
	soft_rig_submit(&rig, &io, WEFT_NVME_READ, offset / 512);
	soft_rig_settle(&rig);
	return io.completions == 1 && !io.io.status && memcmp(rig.memory, rig.media + offset, length) == 0;
}

static void a_drive_has_the_quirks_of_all_of_its_rows_and_no_others(void)
{
	CU_ASSERT_EQUAL(weft_pcie_quirks_of(0x144d, 0xa822), WEFT_HOST_QUIRK_NO_WRITE_ZEROES |
								     WEFT_HOST_QUIRK_PAUSE_AFTER_DISABLE |
								     WEFT_HOST_QUIRK_ZERO_MQES);
	CU_ASSERT_EQUAL(weft_pcie_quirks_of(0x8086, 0x0b60), WEFT_HOST_QUIRK_VENDOR_STRIPE);
	CU_ASSERT_EQUAL(weft_pcie_quirks_of(0x2646, 0x502f),
			WEFT_HOST_QUIRK_NO_WRITE_ZEROES); /* a full row */
	CU_ASSERT_EQUAL(weft_pcie_quirks_of(0x144d, 0xa824), 0);
	CU_ASSERT_EQUAL(weft_pcie_quirks_of(0x144d, 0x0a54), 0);
	CU_ASSERT_EQUAL(weft_pcie_quirks_of(0x144d, 0), 0);
}

static void huaweis_drives_get_no_sgls(void)
{
	const struct soft_nvme_opts opts = { ID(0x19e5, 0x3754), .sgls = true, .flaws.fails_sgls = true };

	start(opts);
	CU_ASSERT(reads(0, 64 * KIB));
	start(disguised(opts));
	CU_ASSERT_FALSE(reads(0, 64 * KIB));
}

static void a_pm1725_is_left_alone_while_it_resets(void)
{
	const struct soft_nvme_opts opts = { ID(0x144d, 0xa821), .flaws.reset_ms = 2300 };

	CU_ASSERT_EQUAL(try_attach(disguised(opts)), -ETIMEDOUT);

	/* Giving a drive up disables it too. */
	start(opts);
	weft_fail(&error, -EIO, "a test");
	weft_host_fail(rig.ctrlr, &error);
	soft_rig_destroy_qpair(&rig);
	weft_host_detach(rig.ctrlr);
	soft_rig_attach(&rig, &(struct soft_rig_opts){ 0 });
	CU_ASSERT(reads(0, 4 * KIB));
}

static void a_pm1725_that_reports_no_queue_entries_gets_64(void)
{
	const struct soft_nvme_opts opts = { ID(0x144d, 0xa822), .queue_entries_max = 64,
					     .flaws.reports_zero_mqes = true };

	CU_ASSERT_EQUAL(try_attach(disguised(opts)), -EPROTO);
	start(opts);
	CU_ASSERT(weft_host_get_info(rig.ctrlr)->queue_depth_max == 63 && reads(0, 4 * KIB));
	start((struct soft_nvme_opts){ ID(0x144d, 0xa822) });
	CU_ASSERT_EQUAL(weft_host_get_info(rig.ctrlr)->queue_depth_max, 1023);
}

static void a_p3700_is_given_time_to_start(void)
{
	const struct soft_nvme_opts opts = { ID(0x8086, 0x0953), .flaws.start_ms = 2000 };

	CU_ASSERT_EQUAL(try_attach(opts), 0);
	CU_ASSERT_EQUAL(try_attach(disguised(opts)), -ETIMEDOUT);
}

static void a_pause_can_be_cancelled(void)
{
	const atomic_bool cancel = true;

	rig.drive = soft_nvme_create(&(struct soft_nvme_opts){ ID(0x8086, 0x0953) });
	CU_ASSERT_PTR_NULL(
		soft_nvme_attach(rig.drive, &(struct weft_host_opts){ .cancel = &cancel }, &error));
	CU_ASSERT(error.code == -ECANCELED && skipped_ns == 0 && !soft_nvme_stats(rig.drive).open);
}

static void hyper_vs_admin_queue_fills_whole_pages(void)
{
	CU_ASSERT_EQUAL(try_attach((struct soft_nvme_opts){ ID(0x1414, 0xb111),
							    .flaws.needs_whole_admin_pages = true }),
			0);
}

static void a_pblaze5_is_not_asked_for_descriptors(void)
{
	const struct soft_nvme_opts opts = { ID(0x1c5f, 0x0555), .flaws.hangs_at_descriptor_list = true };

	CU_ASSERT_EQUAL(try_attach(opts), 0);
	CU_ASSERT_EQUAL(try_attach(disguised(opts)), -ETIMEDOUT);
}

static void intels_stripe_comes_from_a_vendor_byte(void)
{
	struct soft_nvme_opts opts = { ID(0x8086, 0x0a55), .flaws.vendor_stripe_shift = 5 };

	start(opts);
	CU_ASSERT_EQUAL(rig.ns.stripe_blocks, 128 * KIB / 512);
	CU_ASSERT(reads(124 * KIB, 8 * KIB) && soft_nvme_stats(rig.drive).io_commands == 2);
	start(disguised(opts));
	CU_ASSERT_EQUAL(rig.ns.stripe_blocks, 0);
	opts.flaws.vendor_stripe_shift = 200;
	start(opts);
	CU_ASSERT_EQUAL(rig.ns.stripe_blocks, 0);
}

static void a_drive_has_as_long_to_be_ready_as_crto_says(void)
{
	CU_ASSERT_EQUAL(try_attach((struct soft_nvme_opts){ .ready_ms = 140000, .crwmt = 300 }), 0);
	CU_ASSERT_EQUAL(try_attach((struct soft_nvme_opts){ .ready_ms = 140000, .crwmt = 20 }), -ETIMEDOUT);
	CU_ASSERT_EQUAL(try_attach((struct soft_nvme_opts){ .ready_ms = 140000 }), -ETIMEDOUT);
}

/* ---- Under NVMe bdevs ---- */

static const char *const addresses[TWINS] = { "0000:01:00.0", "0000:02:00.0" };
static struct soft_nvme *twins[TWINS];
static uint8_t *media[TWINS];
static char saved_storage[WEFT_BDEV_STORAGE_MAX + 1];

struct weft_pcie_device *weft_pcie_open(const char *root, const char *address, bool allow_physical_dma,
					struct weft_error *failure)
{
	return soft_nvme_open(twins[strcmp(address, addresses[0]) != 0]);
}

static void start_twins(struct soft_nvme_opts opts)
{
	has_reactors = true;
	UNIT_REQUIRE(weft_runtime_start(&(struct weft_runtime_opts){ .count = 1 }, &error) == 0);
	for (int i = 0; i < TWINS; i++) {
		opts.address = addresses[i];
		twins[i] = soft_nvme_create(&opts);
		media[i] = soft_nvme_add_ns(twins[i], 1, 64, 512, 0);
	}
	weft_admin_lock();
}

static void detach_all(void)
{
	for (struct weft_nvme_ctrlr *ctrlr; (ctrlr = weft_nvme_next(NULL));)
		UNIT_REQUIRE(weft_nvme_detach(ctrlr, ~0U, &error) == 0);
}

static void stop_twins(void)
{
	detach_all();
	UNIT_REQUIRE(weft_bdevs_stop(UINT32_MAX, &error) == 0);
	weft_admin_unlock();
	weft_runtime_stop();
	for (int i = 0; i < TWINS; i++)
		soft_nvme_destroy(twins[i]);
	has_reactors = false;
}

static struct weft_bdev *attach(const char *name, int twin)
{
	const struct weft_host_trid_fields fields = { "PCIe", addresses[twin] };
	struct weft_nvme_path_opts opts = { 0 };
	char bdev_name[16];

	UNIT_REQUIRE(weft_host_trid_set(&opts.trid, &fields, &error) == 0);
	UNIT_REQUIRE(weft_nvme_attach(name, WEFT_NVME_MULTIPATH, &(struct weft_nvme_balance){ 0 }, &opts,
				      &error) == 0);
	snprintf(bdev_name, sizeof(bdev_name), "%sn1", name);
	UNIT_REQUIRE(weft_bdev_find(bdev_name));
	return weft_bdev_find(bdev_name);
}

static struct storage_io zeroing;
static atomic_bool has_ended;

static void note_end(struct weft_bdev_io *io)
{
	has_ended = true;
}

static void submit_zeroing(struct weft_reactor *reactor, void *bdev)
{
	zeroing.io.done = note_end;
	weft_bdev_submit(weft_bdev_channel(bdev, reactor), &zeroing.io);
}

static bool zeroes_blocks(struct soft_nvme_opts opts)
{
	start_twins(opts);
	memset(media[0], 0xff, 32 * KIB);

	struct weft_bdev *bdev = attach("a", 0);

	weft_admin_unlock();
	has_ended = false;
	storage_prepare(&zeroing, bdev, WEFT_BDEV_WRITE_ZEROES, 0, 32, NULL);
	weft_reactors_call(submit_zeroing, bdev);
	for (uint64_t began_ms = storage_now_ms(); !has_ended; usleep(1000))
		storage_check_patience(began_ms, "the zeroing to end");
	weft_admin_lock();

	bool zeroed = !zeroing.io.status && weft_is_zero(media[0], 16 * KIB) && media[0][16 * KIB];

	stop_twins();
	return zeroed;
}

static void a_skyhawk_is_zeroed_by_writes(void)
{
	const struct soft_nvme_opts opts = { ID(0x15b7, 0x2001), .flaws.fails_write_zeroes = true };

	CU_ASSERT(zeroes_blocks(opts));
	CU_ASSERT_FALSE(zeroes_blocks(disguised(opts)));
}

static bool has_uuid(const struct weft_bdev *bdev, struct weft_uuid uuid)
{
	return weft_uuid_equal(&weft_bdev_get_info(bdev)->uuid, &uuid);
}

static bool uuids_ignore_the_order(struct soft_nvme_opts opts)
{
	start_twins(opts);

	struct weft_uuid first = weft_bdev_get_info(attach("a", 0))->uuid;
	struct weft_uuid second = weft_bdev_get_info(attach("b", 1))->uuid;

	detach_all();

	bool same = has_uuid(attach("c", 1), second) && has_uuid(attach("d", 0), first);

	stop_twins();
	return same;
}

static void twins_with_one_nguid_have_uuids_of_their_own(void)
{
	const struct soft_nvme_opts opts = { ID(0x1344, 0x6001), .flaws.nguid = 0xab };

	CU_ASSERT(uuids_ignore_the_order(opts));
	CU_ASSERT_FALSE(uuids_ignore_the_order(disguised(opts)));
}

static const char *tell_saved_storage(const char *name)
{
	return saved_storage;
}

static int allow(const char *name, const struct weft_uuid *uuid, struct weft_error *failure)
{
	return 0;
}

static int save_storage(struct weft_bdev_info *info, uint64_t num_blocks, struct weft_error *failure)
{
	snprintf(saved_storage, sizeof(saved_storage), "%s", info->storage);
	return 0;
}

static void ignore_arrival(struct weft_bdev *bdev)
{
}

static void ignore_removal(struct weft_bdev *bdev, enum weft_removal reason)
{
}

static void a_uuid_that_was_saved_stays_with_its_drive_and_passes_to_no_twin(void)
{
	static const struct weft_bdev_observer observer = {
		.may_register = allow,
		.admit = save_storage,
		.saved_storage = tell_saved_storage,
		.registered = ignore_arrival,
		.removed = ignore_removal,
	};
	struct weft_uuid claimed;

	UNIT_REQUIRE(weft_uuid_parse(&claimed, CLAIMED_UUID));
	start_twins((struct soft_nvme_opts){ ID(0x1344, 0x6001), .flaws.nguid = 0xab });
	snprintf(saved_storage, sizeof(saved_storage), "UUID " CLAIMED_UUID);
	weft_bdev_observe(&observer);
	for (int start = 0; start < 2; start++) {
		CU_ASSERT(has_uuid(attach("a", 0), claimed));
		detach_all();
	}
	CU_ASSERT_FALSE(has_uuid(attach("a", 1), claimed));
	weft_bdev_observe(NULL);
	stop_twins();
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(a_drive_has_the_quirks_of_all_of_its_rows_and_no_others),
	       UNIT_TEST(huaweis_drives_get_no_sgls), UNIT_TEST(a_pm1725_is_left_alone_while_it_resets),
	       UNIT_TEST(a_pm1725_that_reports_no_queue_entries_gets_64),
	       UNIT_TEST(a_p3700_is_given_time_to_start), UNIT_TEST(a_pause_can_be_cancelled),
	       UNIT_TEST(hyper_vs_admin_queue_fills_whole_pages),
	       UNIT_TEST(a_pblaze5_is_not_asked_for_descriptors),
	       UNIT_TEST(intels_stripe_comes_from_a_vendor_byte),
	       UNIT_TEST(a_drive_has_as_long_to_be_ready_as_crto_says),
	       UNIT_TEST(a_skyhawk_is_zeroed_by_writes),
	       UNIT_TEST(twins_with_one_nguid_have_uuids_of_their_own),
	       UNIT_TEST(a_uuid_that_was_saved_stays_with_its_drive_and_passes_to_no_twin))
