/* A thread that looks for drives and attaches them. Removal needs none: a path's thread sees to that. */
#include "bdev/nvme/hotplug.h"

#include <stdio.h>

#include "bdev/nvme/notes.h"
#include "host/pcie/scan.h"
#include "util/log.h"
#include "util/thread.h"

enum {
	PERIOD_MIN_US = 10000,
	PERIOD_MAX_US = 10000000,
	ATTEMPTS_MAX = 5, /* a second apart, as a new drive's device file may take a moment to become ours */
};

/* A drive that is not to be tried just now. It is forgotten once it has been away. */
struct skipped_drive {
	struct weft_list link;
	struct weft_host_trid trid;
	unsigned attempts;
	uint64_t not_before_ns;
};

/* Admin context. */
static struct {
	uint64_t period_us;
	bool running;
	unsigned holds;
	sem_t wakeup;
	struct weft_list skipped;
} hotplug = { .skipped = WEFT_LIST_INIT(hotplug.skipped) };

uint64_t weft_nvme_get_hotplug_period_us(void)
{
	return hotplug.period_us;
}

static struct skipped_drive *find_skipped(const struct weft_host_trid *trid)
{
	weft_list_for_each(drive, &hotplug.skipped, struct skipped_drive, link) {
		if (weft_nvme_same_route(&drive->trid, trid))
			return drive;
	}
	return NULL;
}

static void count_attempts(const struct weft_host_trid *trid, unsigned attempts)
{
	struct skipped_drive *drive = find_skipped(trid);

	if (!drive) {
		drive = calloc(1, sizeof(*drive));
		if (!drive)
			return;
		drive->trid = *trid;
		weft_list_append(&hotplug.skipped, &drive->link);
	}
	drive->attempts += attempts;
	drive->not_before_ns = weft_clock_ns() + WEFT_NS_PER_SEC;
}

void weft_nvme_hotplug_skip(const struct weft_host_trid *trid)
{
	if (trid->is_pcie && hotplug.running)
		count_attempts(trid, ATTEMPTS_MAX);
}

static void forget_absent(const struct weft_host_trid *drives, int count)
{
	weft_list_for_each_safe(drive, &hotplug.skipped, struct skipped_drive, link) {
		bool present = false;

		for (int i = 0; i < count; i++)
			present |= weft_nvme_same_route(&drive->trid, &drives[i]);
		if (!present) {
			weft_list_remove(&drive->link);
			free(drive);
		}
	}
}

static void consider(const struct weft_host_trid *trid)
{
	const struct weft_nvme_path_opts opts = { .trid = *trid,
						  .recovery = weft_nvme_get_options()->recovery };
	const struct weft_nvme_balance inherited = { 0 };
	const struct skipped_drive *drive = find_skipped(trid);
	struct weft_error error;
	unsigned number = 0;
	char name[32];

	if (weft_nvme_find_by_route(trid) || weft_nvme_is_reserved(NULL, trid) ||
	    (drive && (drive->attempts >= ATTEMPTS_MAX || weft_clock_ns() < drive->not_before_ns)))
		return;
	do
		snprintf(name, sizeof(name), "HotInNvme%u", number++);
	while (weft_nvme_find(name) || weft_nvme_is_reserved(name, NULL));
	if (weft_nvme_attach(name, WEFT_NVME_MULTIPATH, &inherited, &opts, &error)) {
		weft_log_limited(WEFT_LOG_WARNING, "hotplug cannot attach %s: %s", trid->pci_address,
				 error.text);
		count_attempts(trid, 1);
	}
}

static bool is_wanted(void)
{
	return hotplug.period_us && !weft_nvme_is_stopping();
}

/* Lets go of the admin lock meanwhile, as does the next. */
static void scan(void)
{
	struct weft_host_trid *drives;
	struct weft_error error;

	weft_admin_unlock();

	int count = weft_pcie_scan(&drives, &error);

	weft_admin_lock();
	if (count < 0) {
		weft_log_limited(WEFT_LOG_WARNING, "hotplug: %s", error.text);
		return;
	}
	forget_absent(drives, count);
	for (int i = 0; i < count && is_wanted() && !hotplug.holds; i++)
		consider(&drives[i]);
	free(drives);
}

static void sleep_one_period(void)
{
	uint64_t period_us = WEFT_MIN(WEFT_MAX(hotplug.period_us, PERIOD_MIN_US), PERIOD_MAX_US);

	weft_admin_sleep(&hotplug.wakeup, weft_clock_ns() + period_us * WEFT_NS_PER_US);
}

static void watch(void *arg)
{
	weft_admin_lock();
	while (is_wanted()) {
		scan();
		sleep_one_period();
	}
	forget_absent(NULL, 0);
	sem_destroy(&hotplug.wakeup);
	hotplug.running = false;
	weft_admin_unlock();
}

int weft_nvme_set_hotplug(uint64_t period_us, struct weft_error *error)
{
	if (hotplug.running) {
		sem_post(&hotplug.wakeup);
	} else if (period_us) {
		sem_init(&hotplug.wakeup, 0, 0);

		int status = weft_thread_start(NULL, "nvme_hotplug", watch, NULL);

		if (status)
			return weft_fail(error, status, "cannot start a thread: %s", strerror(-status));
		hotplug.running = true;
	}
	hotplug.period_us = period_us;
	return 0;
}

void weft_nvme_hotplug_hold(void)
{
	hotplug.holds++;
}

void weft_nvme_hotplug_resume(void)
{
	hotplug.holds--;
}

void weft_nvme_hotplug_pack(struct weft_parcel *out)
{
	weft_list_for_each(drive, &hotplug.skipped, struct skipped_drive, link) {
		weft_note_begin(out, "skipped_drive");
		weft_nvme_put_trid(out, "trid", &drive->trid);
		weft_note_put_number(out, "attempts", WEFT_MIN(drive->attempts, ATTEMPTS_MAX));
		weft_note_end(out);
	}
}

int weft_nvme_hotplug_unpack(struct weft_note state, struct weft_error *error)
{
	struct weft_host_trid trid;

	weft_note_for_each(note, state, "skipped_drive") {
		if (weft_nvme_get_trid(note, "trid", &trid, error))
			return error->code;
		if (hotplug.running)
			count_attempts(&trid, weft_note_number(note, "attempts", UINT16_MAX));
	}
	return 0;
}

static bool has_ended(void *arg)
{
	return !hotplug.running;
}

bool weft_nvme_hotplug_stop(uint64_t timeout_ms)
{
	hotplug.period_us = 0;
	if (hotplug.running)
		sem_post(&hotplug.wakeup);
	return weft_admin_wait(has_ended, NULL, timeout_ms);
}
