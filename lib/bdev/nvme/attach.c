/* Whether a path may be added, as far as that can be known before it has connected. */
#include <errno.h>
#include <stdio.h>

#include "bdev/nvme/attach.h"
#include "bdev/nvme/balance.h"
#include "bdev/nvme/discovery.h"
#include "bdev/nvme/inherit.h"
#include "bdev/nvme/path_thread.h"
#include "bdev/nvme/request.h"
#include "handover/inheritance.h"
#include "host/pcie/scan.h"

static int check_drive(const struct weft_host_trid *trid, struct weft_error *error)
{
	const struct weft_nvme_ctrlr *owner = weft_nvme_find_by_route(trid);

	if (owner)
		return weft_fail(error, -EEXIST, "%s is already attached, as controller %s",
				 trid->pci_address, owner->info.name);
	return weft_pcie_check_permitted(trid->pci_address, error);
}

static int check_opts(const struct weft_nvme_path_opts *opts, struct weft_error *error)
{
	if (weft_nvme_check_recovery(&opts->recovery, error))
		return error->code;
	if (opts->io_queues && opts->io_queues < weft_reactor_count())
		return weft_fail(error, -EINVAL, "num_io_queues must be at least %u, one for each reactor",
				 weft_reactor_count());
	if (opts->trid.is_pcie && !weft_is_zero(&opts->keys, sizeof(opts->keys)))
		return weft_fail(error, -EINVAL, "a PCIe drive takes no keys");
	if (opts->trid.is_pcie)
		return check_drive(&opts->trid, error);
	if (!opts->trid.subnqn[0] || strcmp(opts->trid.subnqn, WEFT_DISCOVERY_NQN) == 0)
		return weft_fail(error, -EINVAL,
				 "subnqn must name a subsystem with namespaces; nvme_identify lists those at "
				 "an address");
	return 0;
}

static int check_sibling(const struct weft_nvme_path *sibling, const struct weft_host_trid *trid,
			 struct weft_error *error)
{
	const struct weft_host_trid *other = &sibling->info.opts.trid;
	const char *name = sibling->ctrlr->info.name;

	if (weft_nvme_same_route(other, trid))
		return weft_fail(error, -EALREADY, "controller %s already has the path %s", name,
				 weft_host_trid_format(trid).full);
	if (other->is_pcie != trid->is_pcie || strcmp(other->subnqn, trid->subnqn) != 0)
		return weft_fail(error, -EINVAL,
				 "controller %s is another subsystem, %s: choose another name", name,
				 weft_host_trid_format(other).full);
	if (strcmp(other->hostnqn, trid->hostnqn) != 0)
		return weft_fail(error, -EINVAL, "every path of controller %s needs the same hostnqn, %s",
				 name, other->hostnqn[0] ? other->hostnqn : "which was left out");
	return 0;
}

static int check_further_path(const struct weft_nvme_ctrlr *ctrlr, enum weft_nvme_mode mode,
			      const struct weft_nvme_balance *balance, const struct weft_host_trid *trid,
			      struct weft_error *error)
{
	const struct weft_nvme_ctrlr_info *info = &ctrlr->info;
	struct weft_nvme_balance wanted = weft_nvme_inherit_balance(balance, &info->balance);

	if (mode == WEFT_NVME_SINGLE_PATH || info->mode == WEFT_NVME_SINGLE_PATH)
		return weft_fail(error, -EALREADY,
				 "there is already a controller %s, and multipath is disabled: choose "
				 "another name",
				 info->name);
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (ctrlr->paths[slot] && check_sibling(ctrlr->paths[slot], trid, error))
			return error->code;
	}
	if (mode != info->mode || memcmp(&wanted, &info->balance, sizeof(wanted)) != 0)
		return weft_fail(error, -EINVAL,
				 "every path of controller %s needs the multipath and multipath_opts that "
				 "the first one had",
				 info->name);
	return 0;
}

static struct weft_nvme_ctrlr *create(const char *name, enum weft_nvme_mode mode,
				      const struct weft_nvme_balance *balance, bool is_discovered)
{
	struct weft_nvme_balance usual =
		weft_nvme_inherit_balance(&weft_nvme_get_options()->balance, &weft_nvme_plain_balance);
	struct weft_nvme_ctrlr_info info = { .mode = mode, .is_discovered = is_discovered };

	snprintf(info.name, sizeof(info.name), "%s", name);
	info.balance = weft_nvme_inherit_balance(
		balance, mode == WEFT_NVME_MULTIPATH ? &usual : &weft_nvme_plain_balance);
	return weft_nvme_ctrlr_create(&info);
}

static int add_path(struct weft_nvme_ctrlr *ctrlr, const struct weft_nvme_path_opts *opts,
		    struct weft_error *error)
{
	unsigned slot = 0;

	if (weft_is_taking_over())
		return weft_nvme_inherit_path(ctrlr, opts, error);
	while (slot < WEFT_NVME_PATHS_MAX && ctrlr->paths[slot])
		slot++;
	if (slot == WEFT_NVME_PATHS_MAX)
		return weft_fail(error, -ENOSPC, "controller %s has %d paths, which is the limit",
				 ctrlr->info.name, WEFT_NVME_PATHS_MAX);

	struct weft_nvme_path *path = weft_nvme_path_create(ctrlr, slot, opts);

	if (!path)
		return weft_fail(error, -ENOMEM, "no memory for a path");
	if (weft_nvme_path_thread_start(path, error)) {
		weft_nvme_path_end(path);
		return error->code;
	}
	return ctrlr->info.is_discovered ? 0 : weft_nvme_path_await_attach(path, error);
}

/* Takes what create() returned. */
static int add_first_path(struct weft_nvme_ctrlr *ctrlr, const struct weft_nvme_path_opts *opts,
			  struct weft_error *error)
{
	if (!ctrlr)
		return weft_fail(error, -ENOMEM, "no memory for a controller");

	int status = add_path(ctrlr, opts, error);

	weft_nvme_ctrlr_release(ctrlr);
	return status;
}

int weft_nvme_attach(const char *name, enum weft_nvme_mode mode, const struct weft_nvme_balance *balance,
		     const struct weft_nvme_path_opts *opts, struct weft_error *error)
{
	struct weft_nvme_ctrlr *ctrlr = weft_nvme_find(name);

	if (weft_nvme_is_stopping())
		return weft_fail(error, -ECANCELED, "the target is stopping");
	if (!name[0] || strlen(name) > WEFT_NVME_NAME_MAX)
		return weft_fail(error, -EINVAL, "a controller's name must have from 1 to %d bytes",
				 WEFT_NVME_NAME_MAX);
	if (weft_nvme_check_undiscovered(name, error) || weft_nvme_check_balance_for(mode, balance, error) ||
	    (ctrlr && check_further_path(ctrlr, mode, balance, &opts->trid, error)) ||
	    check_opts(opts, error))
		return error->code;
	return ctrlr ? add_path(ctrlr, opts, error)
		     : add_first_path(create(name, mode, balance, false), opts, error);
}

int weft_nvme_attach_discovered(const char *name, const struct weft_nvme_path_opts *opts,
				struct weft_error *error)
{
	struct weft_nvme_ctrlr *ctrlr = weft_nvme_find(name);
	const struct weft_nvme_balance inherited = { 0 };

	if (!ctrlr)
		return add_first_path(create(name, WEFT_NVME_MULTIPATH, &inherited, true), opts, error);
	return check_further_path(ctrlr, WEFT_NVME_MULTIPATH, &inherited, &opts->trid, error)
		       ?: add_path(ctrlr, opts, error);
}

int weft_nvme_attach_inherited(const char *name, struct weft_error *error)
{
	if (weft_nvme_find(name))
		return 0;

	struct weft_nvme_ctrlr *ctrlr =
		create(name, WEFT_NVME_MULTIPATH, &(struct weft_nvme_balance){ 0 }, true);

	if (!ctrlr)
		return weft_fail(error, -ENOMEM, "no memory for a controller");

	int status = weft_nvme_inherit_discovered(ctrlr, error);

	weft_nvme_ctrlr_release(ctrlr);
	return status;
}
