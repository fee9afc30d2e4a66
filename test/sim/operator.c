/* A control thread that takes one subsystem apart and puts it back, while another does the same. */
#include <errno.h>

#include "bdev/backend.h"
#include "crypto/keyring.h"
#include "story.h"

enum {
	AMPLE_MS = 45000,
	RESTORE_ATTEMPTS = 60,
};

struct census {
	const struct sim_host *host;
	bool live_admin;
	unsigned count;
};

static void count_queue(const struct weft_queue_info *info, void *arg)
{
	struct census *census = arg;

	census->count += strcmp(info->ctrlr->hostnqn, census->host->trid.hostnqn) == 0 &&
			 (!census->live_admin || (info->qid == 0 && !info->closing));
}

unsigned sim_count_queues(const struct sim_host *host, bool live_admin)
{
	const struct weft_subsystem *real = weft_subsystem_find(host->subsystem->nqn);
	struct census census = { host, live_admin };

	if (real)
		weft_subsystem_visit_queues(real, count_queue, &census);
	return census.count;
}

static int restore_namespace(struct weft_subsystem *real, struct sim_disk *disk, struct weft_error *error)
{
	const struct weft_ns_opts *present = weft_subsystem_next_ns(real, disk->nsid - 1);
	struct weft_ns_opts opts = { .bdev = weft_bdev_find(disk->name),
				     .nsid = disk->nsid,
				     .masked = disk->is_masked };

	if (present && present->nsid == disk->nsid)
		return 0;
	opts.bdev = opts.bdev ?: sim_disk_create(disk, error);
	if (!opts.bdev || weft_subsystem_add_ns(real, &opts, error) < 0)
		return error->code;
	disk->removed = false;
	return 0;
}

static bool has_failed(int status)
{
	return status && status != -EEXIST;
}

static int restore_host(struct weft_subsystem *real, const struct sim_host *host, struct weft_error *error)
{
	const struct weft_ana_change up = { WEFT_NVME_ANA_OPTIMIZED };
	const char *names[WEFT_KEY_SLOTS] = { 0 };
	struct weft_keys keys;

	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++)
		names[role] = host->opts.secrets[role].kind ? SIM_KEY : NULL;
	if (weft_keys_find(&keys, names, error) ||
	    has_failed(weft_subsystem_add_host(real, host->trid.hostnqn, error)))
		return error->code;
	weft_subsystem_set_host_keys(real, host->trid.hostnqn, &keys);
	if (has_failed(weft_subsystem_add_listener(real, &host->trid.address, error)))
		return error->code;
	return host->subsystem->has_ana
		       ? weft_subsystem_set_ana_state(real, &host->trid.address, &up, 0, error)
		       : 0;
}

static int restore(struct sim_subsystem *subsystem, struct weft_error *error)
{
	const struct weft_subsystem_opts opts = { .nqn = subsystem->nqn,
						  .serial_number = "1",
						  .model_number = "simulated",
						  .allow_any_host = subsystem->allows_any_host,
						  .ana_reporting = subsystem->has_ana,
						  .max_namespaces = SIM_DISKS,
						  .min_cntlid = 1,
						  .max_cntlid = subsystem->is_crowded ? story.host_count
										      : WEFT_CNTLID_MAX };

	if (has_failed(weft_subsystem_create(&opts, error)))
		return error->code;

	struct weft_subsystem *real = weft_subsystem_find(subsystem->nqn);

	sim_for_each_host(host) {
		if (host->subsystem == subsystem && restore_host(real, host, error))
			return error->code;
	}
	sim_for_each_disk(disk, subsystem) {
		if (restore_namespace(real, disk, error))
			return error->code;
		sim_for_each_host(host) {
			if (disk->is_masked && weft_ns_add_host(real, disk->nsid, host->trid.hostnqn, error))
				return error->code;
		}
	}
	return 0;
}

void sim_operator_restore(struct sim_subsystem *subsystem)
{
	struct weft_error error;

	for (unsigned attempt = 0;; attempt++) {
		weft_admin_lock();

		int status = restore(subsystem, &error);

		weft_admin_unlock();
		if (status == 0)
			return;
		SIM_EVENT("change refused", "%s", error.text);
		SIM_REQUIRE(attempt < RESTORE_ATTEMPTS && (sim_resources_failed() ||
							   (status == -EBUSY && subsystem->has_timed_out)),
			    "a change was refused without cause: %s", error.text);
		sim_sleep(WEFT_MIN(100 * US * attempt * attempt * attempt * attempt, SECONDS));
	}
}

/* A change that waits for I/O. */
struct change {
	struct sim_subsystem *subsystem;
	struct weft_subsystem *real;
	struct sim_disk *disk;
	struct sim_host *host;
	uint64_t timeout_ms;
	struct weft_error error;
};

static bool has_drained(struct change *change, int status)
{
	if (status == 0)
		return true;
	if (status == -ENOMEM && sim.refusals.count)
		return false;
	SIM_EVENT("change timed out", "%s", change->error.text);
	SIM_REQUIRE(status == -ETIMEDOUT && change->timeout_ms < AMPLE_MS, "a change failed: %s",
		    change->error.text);
	change->subsystem->has_timed_out = true;
	return false;
}

static void require_removed(struct sim_disk *disk)
{
	SIM_REQUIRE(weft_list_empty(&disk->ios), "%s has I/O under way after its removal", disk->name);
	disk->removed = true;
}

static void require_no_io(const struct sim_disk *disk, const struct sim_host *host)
{
	SIM_REQUIRE(!sim_disk_has_io_of(disk, host, SIM_NEVER),
		    "a host that was shut out still has I/O in %s", disk->name);
}

static void require_gone(const struct sim_host *host)
{
	SIM_REQUIRE(!sim_count_queues(host, false), "a host that was shut out still has a queue");
	sim_for_each_disk(disk, host->subsystem)
		require_no_io(disk, host);
}

static void remove_namespace(struct change *change)
{
	SIM_EVENT("namespace removed", "%s", change->disk->name);
	change->disk->may_vanish = true;
	if (has_drained(change, weft_subsystem_remove_ns(change->real, change->disk->nsid, change->timeout_ms,
							 &change->error)))
		require_removed(change->disk);
}

static void delete_disk(struct change *change)
{
	struct sim_disk *disk = change->disk;

	SIM_EVENT("disk deleted", "%s", disk->name);
	disk->may_vanish = true;
	if (disk->is_ram)
		sim_model_wipe(disk);
	if (has_drained(change,
			weft_bdev_delete(weft_bdev_find(disk->name), change->timeout_ms, &change->error)))
		require_removed(disk);
}

static void grow_disk(struct change *change)
{
	struct sim_disk *disk = change->disk;

	if (disk->is_ram)
		return;
	SIM_EVENT("disk grown", "%s", disk->name);
	has_drained(change, weft_bdev_resize(weft_bdev_find(disk->name), ++disk->num_blocks, &change->error));
}

static void remove_host(struct change *change)
{
	struct sim_host *host = change->host;

	SIM_EVENT("host removed", "%s", host->trid.hostnqn);
	host->may_lose_path = true;
	if (has_drained(change, weft_subsystem_remove_host(change->real, host->trid.hostnqn,
							   change->timeout_ms, &change->error)) &&
	    !change->subsystem->allows_any_host)
		require_gone(host);
}

static void remove_listener(struct change *change)
{
	const struct weft_address *address = &change->host->trid.address;

	SIM_EVENT("listener removed", "%s", weft_address_format(address).full);
	sim_for_each_host(host) {
		if (host->subsystem == change->subsystem && weft_address_equal(&host->trid.address, address))
			host->may_lose_path = true;
	}
	if (has_drained(change, weft_subsystem_remove_listener(change->real, address, change->timeout_ms,
							       &change->error)))
		require_gone(change->host);
}

static void delete_subsystem(struct change *change)
{
	SIM_EVENT("subsystem deleted", "%s", change->subsystem->nqn);
	sim_for_each_host(host)
		host->may_lose_path |= host->subsystem == change->subsystem;
	sim_for_each_disk(disk, change->subsystem)
		disk->may_vanish = true;
	if (!has_drained(change, weft_subsystem_delete(change->real, change->timeout_ms, &change->error)))
		return;
	sim_for_each_disk(disk, change->subsystem)
		require_removed(disk);
}

static void close_path(struct change *change)
{
	const struct weft_ana_change down = { WEFT_NVME_ANA_INACCESSIBLE, change->disk->nsid };

	if (!change->subsystem->has_ana)
		return;
	SIM_EVENT("path closed", "to %s", change->disk->name);
	change->subsystem->was_down = true;
	if (has_drained(change, weft_subsystem_set_ana_state(change->real, &change->host->trid.address, &down,
							     change->timeout_ms, &change->error)))
		require_no_io(change->disk, change->host);
}

static void hide_namespace(struct change *change)
{
	if (!change->disk->is_masked)
		return;
	SIM_EVENT("namespace hidden", "%s", change->disk->name);
	change->disk->may_vanish = true;
	if (has_drained(change,
			weft_ns_remove_host(change->real, change->disk->nsid, change->host->trid.hostnqn,
					    change->timeout_ms, &change->error)))
		require_no_io(change->disk, change->host);
}

static void set_limits(struct change *change)
{
	struct weft_rate_limits limits = { 0 };

	limits.per_second[WEFT_RATE_IOS] = SIM_PICK(0, 200, 5000);
	limits.per_second[SIM_PICK(WEFT_RATE_MIB, WEFT_RATE_READ_MIB, WEFT_RATE_WRITE_MIB)] = 10;
	SIM_EVENT("limit set", "%s", change->disk->name);
	has_drained(change, sim_one_in(2)
				    ? weft_bdev_set_limits(weft_bdev_find(change->disk->name), &limits,
							   &change->error)
				    : weft_subsystem_set_host_limits(change->real, change->host->trid.hostnqn,
								     &limits, &change->error));
}

static void change_something(struct sim_subsystem *subsystem)
{
	static void (*const kinds[])(struct change *) = { remove_namespace, remove_namespace, delete_disk,
							  grow_disk,        remove_host,      remove_listener,
							  delete_subsystem, close_path,       hide_namespace,
							  set_limits,       set_limits };
	struct change change = { .subsystem = subsystem };

	change.disk = &subsystem->disks[sim_below(SIM_DISKS)];
	change.timeout_ms = SIM_PICK(0, 1, AMPLE_MS, AMPLE_MS, AMPLE_MS);
	do
		change.host = &story.hosts[sim_below(story.host_count)];
	while (change.host->subsystem != subsystem);
	weft_admin_lock();
	change.real = weft_subsystem_find(subsystem->nqn);
	kinds[sim_below(WEFT_COUNT_OF(kinds))](&change);
	weft_admin_unlock();
}

void sim_operator_meddle(struct sim_fiber *fiber)
{
	struct sim_subsystem *subsystem = weft_container_of(fiber, struct sim_subsystem, operator);

	for (unsigned changes = SIM_PICK(0, 0, 1, 1, 2, 4); changes; changes--) {
		sim_stir();
		change_something(subsystem);
		if (sim_one_in(2))
			sim_stir();
		sim_operator_restore(subsystem);
	}
}
