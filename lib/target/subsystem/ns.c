#include "target/subsystem/ns.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "target/subsystem/access.h"
#include "target/subsystem/ana.h"
#include "target/subsystem/gateways.h"
#include "target/subsystem/io_stats.h"
#include "target/subsystem/late.h"
#include "target/subsystem/ns_identity.h"
#include "target/subsystem/ns_move.h"
#include "target/subsystem/recognition.h"
#include "target/subsystem/reservation/reservation.h"
#include "target/subsystem/transfer_limit.h"

static uint32_t last_serial;

struct weft_ns *weft_ns_after(const struct weft_subsystem *subsystem, uint32_t nsid)
{
	struct weft_ns *ns = NULL;

	while (!ns && nsid < subsystem->highest_nsid)
		ns = weft_ns_find(subsystem, ++nsid);
	return ns;
}

const struct weft_ns_opts *weft_subsystem_next_ns(const struct weft_subsystem *subsystem, uint32_t nsid)
{
	const struct weft_ns *ns = weft_ns_after(subsystem, nsid);

	return ns ? &ns->opts : NULL;
}

const struct weft_ns_opts *weft_subsystem_get_ns(const struct weft_subsystem *subsystem, uint32_t nsid)
{
	const struct weft_ns *ns = weft_ns_find(subsystem, nsid);

	return ns ? &ns->opts : NULL;
}

void weft_ns_add_usage(const struct weft_ns *ns, struct weft_usage *sum)
{
	const struct weft_bdev_stats now = weft_bdev_get_totals(ns->counted);
	const struct weft_usage *before = &ns->usage_before;

	sum->reads += now.op[WEFT_BDEV_READ].ops + now.op[WEFT_BDEV_COMPARE].ops - before->reads;
	sum->bytes_read +=
		now.op[WEFT_BDEV_READ].bytes + now.op[WEFT_BDEV_COMPARE].bytes - before->bytes_read;
	sum->writes += now.op[WEFT_BDEV_WRITE].ops - before->writes;
	sum->bytes_written += now.op[WEFT_BDEV_WRITE].bytes - before->bytes_written;
	sum->media_errors += now.media_errors - before->media_errors;
}

void weft_ns_set_usage(struct weft_ns *ns, const struct weft_usage *usage)
{
	struct weft_usage before = { 0 };

	ns->usage_before = *usage;
	weft_ns_add_usage(ns, &before);
	ns->usage_before = before;
}

void weft_ns_count_usage_in(struct weft_ns *ns, const struct weft_bdev *bdev)
{
	struct weft_usage so_far = { 0 };

	if (ns->counted)
		weft_ns_add_usage(ns, &so_far);
	ns->counted = bdev;
	weft_ns_set_usage(ns, &so_far);
}

struct weft_ns_appearance weft_ns_appearance_of(const struct weft_ns_opts *opts)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(opts->bdev);

	if (opts->appearance.physical_block_size)
		return opts->appearance;
	return (struct weft_ns_appearance){ info->physical_block_size, info->optimal_io_boundary,
					    info->unmap_reads_zeroes };
}

struct weft_ns *weft_ns_lookup(const struct weft_subsystem *subsystem, uint32_t nsid,
			       struct weft_error *error)
{
	struct weft_ns *ns = weft_ns_find(subsystem, nsid);

	if (!ns)
		weft_fail(error, -ENOENT, "%s has no namespace with nsid %" PRIu32, subsystem->nqn, nsid);
	return ns;
}

bool weft_ns_is_retiring(const struct weft_ns *ns)
{
	return weft_list_linked(&ns->retiring_link);
}

static void free_ns(struct weft_ns *ns)
{
	if (ns->range_lock)
		weft_range_lock_destroy(ns->range_lock);
	free(ns->removal.parts);
	free(ns->counters);
	free(ns);
}

void weft_ns_unhold(struct weft_ns *ns)
{
	if (--ns->holds)
		return;
	if (!ns->opts.masked)
		weft_ns_add_usage(ns, &ns->subsystem->former_usage);
	weft_exports_close(ns->exports);
	weft_bdev_close(ns->opts.bdev);
	weft_list_remove(&ns->retiring_link);
	weft_subsystem_unhold(ns->subsystem);
	weft_masking_clear(&ns->masking);
	weft_reservations_close(ns->reservations);
	free_ns(ns);
}

static uint16_t status_after_removal(struct weft_barrier *barrier, struct weft_request *request)
{
	const struct weft_ns *ns = weft_container_of(barrier, struct weft_ns, removal);

	if (request->io.ns_serial != ns->serial)
		return WEFT_NVME_SUCCESS;
	return ns->may_return ? WEFT_NVME_INTERNAL_PATH_ERROR : WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
}

static void removal_passed(struct weft_barrier *barrier)
{
	struct weft_ns *ns = weft_container_of(barrier, struct weft_ns, removal);

	weft_gateways_note_drained(ns);
	weft_ns_unhold(ns);
}

void weft_ns_retire(struct weft_ns *ns)
{
	struct weft_subsystem *subsystem = ns->subsystem;

	if (weft_ns_is_retiring(ns))
		return;
	weft_list_append(&subsystem->retiring_namespaces, &ns->retiring_link);
	atomic_store(&subsystem->namespaces[ns->opts.nsid - 1], NULL);
	subsystem->lowest_free_nsid = WEFT_MIN(subsystem->lowest_free_nsid, ns->opts.nsid);
	weft_nsid_vacate(ns->history);
	weft_ns_release_identifiers(ns);
	weft_ana_leave(subsystem, ns->opts.ana_group);
	weft_events_ns_changed(subsystem, ns->opts.nsid);
	ns->may_return = weft_late_begin(subsystem, ns->opts.nsid);
	weft_barrier_start(&ns->removal);
	if (ns->move)
		weft_ns_abandon_move(ns);
}

static void bdev_removed(struct weft_bdev_user *user, enum weft_removal reason)
{
	weft_ns_retire(weft_container_of(user, struct weft_ns, user));
}

void weft_ns_grow(struct weft_ns *ns)
{
	bool was_smaller = ns->opts.num_blocks;

	ns->has_put_off_growth = ns->move;
	if (ns->move || weft_ns_is_retiring(ns))
		return;
	ns->opts.num_blocks = 0;
	atomic_store(&ns->blocks, weft_bdev_num_blocks(ns->opts.bdev));
	weft_events_ns_changed(ns->subsystem, ns->opts.nsid);
	if (was_smaller && ns->opts.grown)
		ns->opts.grown(ns->subsystem->nqn, ns->opts.nsid);
}

static void bdev_resized(struct weft_bdev_user *user)
{
	weft_ns_grow(weft_container_of(user, struct weft_ns, user));
}

static void bdev_limited(struct weft_bdev_user *user)
{
	weft_access_refresh_ns(weft_container_of(user, struct weft_ns, user));
}

static struct weft_ns_opts with_identifiers(const struct weft_ns_opts *given)
{
	const struct weft_uuid *own = &weft_bdev_get_info(given->bdev)->uuid;
	struct weft_ns_opts opts = *given;

	if (weft_uuid_is_zero(&opts.uuid))
		opts.uuid = *own;
	if (!opts.no_nguid && weft_is_zero(opts.nguid, sizeof(opts.nguid)))
		memcpy(opts.nguid, own->bytes, sizeof(opts.nguid));
	return opts;
}

static struct weft_disk_id disk_of(const struct weft_ns_opts *opts)
{
	return weft_disk_id_of(&opts->uuid, opts->nguid, opts->eui64,
			       weft_bdev_get_info(opts->bdev)->block_size);
}

static int choose_nsid(struct weft_subsystem *subsystem, const struct weft_ns_opts *opts,
		       struct weft_error *error)
{
	uint32_t wanted = opts->nsid, highest = subsystem->opts.max_namespaces;

	if (weft_subsystem_is_discovery(subsystem))
		return weft_fail(error, -EINVAL, "the discovery subsystem cannot have namespaces");
	if (wanted > highest)
		return weft_fail(error, -ERANGE,
				 "nsid %" PRIu32 " is above the subsystem's max_namespaces, %" PRIu32, wanted,
				 highest);
	if (weft_ns_find(subsystem, wanted))
		return weft_fail(error, -EEXIST, "nsid %" PRIu32 " is taken: leave it out to get a free one",
				 wanted);
	if (wanted)
		return (int)wanted;
	while (weft_ns_find(subsystem, subsystem->lowest_free_nsid))
		subsystem->lowest_free_nsid++;

	const struct weft_disk_id disk = disk_of(opts);
	uint32_t nsid = weft_nsid_choose(subsystem->nqn, subsystem->lowest_free_nsid, highest, &disk,
					 opts->is_reserved);

	if (!nsid)
		return weft_fail(error, -ENOSPC,
				 "the subsystem is full: it was created with max_namespaces %" PRIu32,
				 highest);
	return (int)nsid;
}

static void describe(struct weft_ns *ns, struct weft_subsystem *subsystem, const struct weft_ns_opts *opts,
		     int nsid)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(opts->bdev);

	ns->serial = ++last_serial;
	ns->blocks = opts->num_blocks ?: weft_bdev_num_blocks(opts->bdev);
	ns->is_shared = info->shared;
	ns->unmap_reads_zeroes = weft_ns_appearance_of(opts).unmap_reads_zeroes;
	ns->block_shift = (uint8_t)__builtin_ctz(info->block_size);
	ns->opts = *opts;
	ns->opts.nsid = (uint32_t)nsid;
	ns->disk = disk_of(opts);
	ns->opts.ana_group = subsystem->opts.ana_reporting ? opts->ana_group ?: ns->opts.nsid : 0;
	ns->subsystem = subsystem;
	ns->holds = 1;
	ns->reservations = opts->persistent;
	weft_list_init(&ns->masking.hosts);
	snprintf(ns->description, sizeof(ns->description), "namespace %d of %s", nsid, subsystem->nqn);
	ns->user = (struct weft_bdev_user){ .description = ns->description,
					    .resized = bdev_resized,
					    .removed = bdev_removed,
					    .limited = bdev_limited };
	weft_ns_count_usage_in(ns, opts->bdev);
	weft_list_init(&ns->retiring_link);
}

static int make_channels(struct weft_ns *ns, struct weft_error *error)
{
	ns->removal =
		(struct weft_barrier){ ns->subsystem, status_after_removal, ns->channels, removal_passed };
	ns->range_lock = weft_range_lock_create();
	ns->history = weft_nsid_occupy(ns->subsystem->nqn, ns->opts.nsid);
	if (!ns->range_lock || !ns->history || !weft_barrier_prepare(&ns->removal))
		return weft_fail(error, -ENOMEM, "no memory for a namespace");
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		ns->channels[i].bdev = weft_bdev_channel(ns->opts.bdev, weft_reactor_at(i));
		ns->channels[i].ranges = &ns->range_lock->channels[i];
		ns->channels[i].ns = ns;
		weft_account_init(&ns->channels[i].account, weft_poll_group_at(i)->io_pool);
	}
	return 0;
}

static int claim(struct weft_ns *ns, struct weft_error *error)
{
	if (weft_reservations_check_owner(ns->reservations, &ns->opts.uuid, error) ||
	    weft_bdev_open(ns->opts.bdev, &ns->user, error))
		return error->code;
	if (weft_ns_claim_identifiers(ns, error) == 0) {
		if (weft_ana_join(ns->subsystem, ns->opts.ana_group, error) == 0)
			return 0;
		weft_ns_release_identifiers(ns);
	}
	weft_bdev_close(ns->opts.bdev);
	return error->code;
}

static void publish(struct weft_ns *ns)
{
	struct weft_subsystem *subsystem = ns->subsystem;

	/*
	 * A reactor that has just found the last one with this NSID must not judge it by this one's access.
	 */
	if (!weft_list_empty(&subsystem->retiring_namespaces))
		weft_reactors_sync();
	weft_transfer_limit_fit_block(subsystem, 1U << ns->block_shift);
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link)
		weft_recognition_review(ctrlr, ns);
	weft_access_refresh_ns(ns);
	weft_subsystem_hold(subsystem);
	atomic_store(&subsystem->namespaces[ns->opts.nsid - 1], ns);
	if (ns->opts.nsid > subsystem->highest_nsid)
		subsystem->highest_nsid = ns->opts.nsid;
	weft_events_ns_changed(subsystem, ns->opts.nsid);
}

/* Takes over `exports` if it succeeds. */
static int add(struct weft_subsystem *subsystem, const struct weft_ns_opts *opts, int nsid,
	       struct weft_exports *exports, struct weft_error *error)
{
	struct weft_ns *ns = weft_calloc_lines(sizeof(*ns) + weft_reactor_count() * sizeof(ns->channels[0]));

	if (!ns)
		return weft_fail(error, -ENOMEM, "no memory for a namespace");
	describe(ns, subsystem, opts, nsid);
	ns->exports = exports;
	if (make_channels(ns, error) || weft_io_stats_add_ns(ns, error) ||
	    (exports && weft_gateways_attach(ns, error)) || claim(ns, error)) {
		if (exports)
			weft_reservations_close(ns->reservations);
		if (ns->history)
			weft_nsid_vacate(ns->history);
		free_ns(ns);
		return error->code;
	}
	publish(ns);
	return nsid;
}

/* Returns 0 if another call took the NSID while the gateways were being told. */
static int try_to_add_shared(struct weft_subsystem *subsystem, const struct weft_ns_opts *opts,
			     struct weft_error *error)
{
	int nsid = choose_nsid(subsystem, opts, error);
	struct weft_exports *exports =
		nsid < 0 ? NULL : weft_gateways_announce(subsystem, opts, (uint32_t)nsid, error);
	int status = 0;

	if (!exports)
		return error->code;
	if (!weft_list_linked(&subsystem->link))
		status = weft_fail(error, -ENOENT, "%s was deleted meanwhile", subsystem->nqn);
	else if (!weft_ns_find(subsystem, (uint32_t)nsid))
		status = add(subsystem, opts, nsid, exports, error);
	if (status <= 0)
		weft_exports_close(exports);
	return status;
}

static int add_shared(struct weft_subsystem *subsystem, const struct weft_ns_opts *opts,
		      struct weft_error *error)
{
	int nsid = 0;

	if (opts->persistent)
		return weft_fail(error, -EINVAL,
				 "other gateways of bdev %s would not see a ptpl_file: leave it out, as "
				 "reservations are kept in the cluster",
				 weft_bdev_get_info(opts->bdev)->name);
	weft_subsystem_hold(subsystem);
	while (nsid == 0)
		nsid = try_to_add_shared(subsystem, opts, error);
	weft_subsystem_unhold(subsystem);
	return nsid;
}

static int check_fit(const struct weft_ns_opts *opts, struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(opts->bdev);
	uint32_t physical = opts->appearance.physical_block_size;

	if (physical && (physical < info->block_size || !weft_is_power_of_two(physical)))
		return weft_fail(error, -EINVAL,
				 "physical_block_size is %" PRIu32
				 ", but must be a power of two, and no less than the block size of bdev %s",
				 physical, info->name);
	if (opts->num_blocks > weft_bdev_num_blocks(opts->bdev))
		return weft_fail(error, -EINVAL, "num_blocks is %" PRIu64 ", but bdev %s has only %" PRIu64,
				 opts->num_blocks, info->name, weft_bdev_num_blocks(opts->bdev));
	return 0;
}

int weft_subsystem_add_ns(struct weft_subsystem *subsystem, const struct weft_ns_opts *opts,
			  struct weft_error *error)
{
	const struct weft_ns_opts whole = with_identifiers(opts);

	/* A dry run has only stand-ins for the bdevs. */
	if (!weft_context.opts.dry_run && check_fit(opts, error))
		return error->code;
	if (weft_bdev_get_info(opts->bdev)->shared)
		return add_shared(subsystem, &whole, error);

	int nsid = choose_nsid(subsystem, &whole, error);

	return nsid < 0 ? nsid : add(subsystem, &whole, nsid, NULL, error);
}

struct removal {
	const struct weft_subsystem *subsystem;
	uint32_t serial;
};

static const struct weft_ns *find_retiring(const struct removal *removal)
{
	weft_list_for_each(ns, &removal->subsystem->retiring_namespaces, struct weft_ns, retiring_link) {
		if (ns->serial == removal->serial)
			return ns;
	}
	return NULL;
}

static bool removal_done(void *removal)
{
	return !find_retiring(removal);
}

int weft_subsystem_remove_ns(struct weft_subsystem *subsystem, uint32_t nsid, uint64_t timeout_ms,
			     struct weft_error *error)
{
	struct weft_ns *ns = weft_ns_lookup(subsystem, nsid, error);

	if (!ns)
		return error->code;

	struct removal removal = { subsystem, ns->serial };

	weft_subsystem_hold(subsystem);
	weft_ns_retire(ns);

	int status = weft_admin_wait(removal_done, &removal, timeout_ms)
			     ? 0
			     : weft_fail_waiting(error, "the namespace is removed",
						 weft_barrier_waits(&find_retiring(&removal)->removal));

	weft_subsystem_unhold(subsystem);
	return status;
}
