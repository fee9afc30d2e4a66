/* Starting, finding and stopping discoveries. */
#include "bdev/nvme/discovery.h"

#include <errno.h>

#include "bdev/nvme/attach.h"
#include "bdev/nvme/discovery_thread.h"
#include "handover/inheritance.h"
#include "util/nqn.h"

static uint64_t last_serial;

static struct weft_nvme_discovery *find(const char *name)
{
	weft_list_for_each(discovery, &weft_nvme_discoveries, struct weft_nvme_discovery, link) {
		if (strcmp(discovery->info.opts.name, name) == 0)
			return discovery;
	}
	return NULL;
}

const struct weft_nvme_discovery_info *weft_nvme_find_discovery(const char *name)
{
	const struct weft_nvme_discovery *discovery = find(name);

	return discovery ? &discovery->info : NULL;
}

const struct weft_nvme_discovery_info *
weft_nvme_next_discovery(const struct weft_nvme_discovery_info *previous)
{
	const struct weft_list *link =
		previous ? &weft_container_of(previous, struct weft_nvme_discovery, info)->link
			 : &weft_nvme_discoveries;
	const struct weft_nvme_discovery *next = weft_list_item_after(
		link, &weft_nvme_discoveries, offsetof(struct weft_nvme_discovery, link));

	return next ? &next->info : NULL;
}

static int check_known(const struct weft_nvme_discovery_opts *opts, unsigned index, struct weft_error *error)
{
	const struct weft_nvme_discovered *known = &opts->known[index];
	const char *fault = weft_free_form_nqn_fault(known->subnqn);

	if (fault)
		return weft_fail(error, -EINVAL, "the NQN for controller %s is not valid: it %s", known->name,
				 fault);
	for (unsigned i = 0; i < index; i++) {
		if (strcmp(opts->known[i].name, known->name) == 0 ||
		    strcmp(opts->known[i].subnqn, known->subnqn) == 0)
			return weft_fail(error, -EINVAL, "controller %s, or its NQN, is given twice",
					 known->name);
	}
	return 0;
}

int weft_nvme_check_discovery(const struct weft_nvme_discovery_opts *opts, struct weft_error *error)
{
	if (opts->trid.is_pcie)
		return weft_fail(error, -EINVAL,
				 "PCIe has no discovery service: use TCP or RDMA, or bdev_nvme_set_hotplug "
				 "for drives");
	for (unsigned i = 0; i < opts->known_count; i++) {
		if (check_known(opts, i, error))
			return error->code;
	}
	return weft_nvme_check_recovery(&opts->recovery, error);
}

static int check_beside(const struct weft_nvme_discovery *other, const struct weft_nvme_discovery_opts *opts,
			struct weft_error *error)
{
	const struct weft_nvme_discovery_opts *its = &other->info.opts;
	bool is_same_host = strcmp(its->trid.hostnqn, opts->trid.hostnqn) == 0;

	if (strcmp(its->name, opts->name) == 0)
		return weft_fail(error, -EEXIST, "there is already a discovery %s", its->name);
	if (is_same_host && weft_address_equal(&its->trid.address, &opts->trid.address))
		return weft_fail(error, -EEXIST, "discovery %s already follows %s", its->name,
				 weft_address_format(&its->trid.address).full);
	for (unsigned i = 0; i < opts->known_count; i++) {
		int index = weft_nvme_discovered_index(other, opts->known[i].name);

		if (index >= 0 &&
		    (!is_same_host || strcmp(its->known[index].subnqn, opts->known[i].subnqn) != 0))
			return weft_fail(error, -EEXIST,
					 "discovery %s has controller %s for another subsystem or host",
					 its->name, opts->known[i].name);
	}
	return 0;
}

static int check_room(const struct weft_nvme_discovery_opts *opts, struct weft_error *error)
{
	unsigned count = 0;

	weft_list_for_each(other, &weft_nvme_discoveries, struct weft_nvme_discovery, link) {
		if (check_beside(other, opts, error))
			return error->code;
		count++;
	}
	if (count == WEFT_NVME_DISCOVERIES_MAX)
		return weft_fail(error, -ENOSPC, "there are %u discoveries, which is the limit", count);
	for (unsigned i = 0; i < opts->known_count; i++) {
		const struct weft_nvme_ctrlr *ctrlr = weft_nvme_find(opts->known[i].name);

		if (ctrlr && !ctrlr->info.is_discovered)
			return weft_fail(error, -EEXIST, "there is already a controller %s",
					 ctrlr->info.name);
	}
	return 0;
}

int weft_nvme_start_discovery(const struct weft_nvme_discovery_opts *opts, struct weft_error *error)
{
	if (weft_nvme_is_stopping())
		return weft_fail(error, -ECANCELED, "the target is stopping");
	if (weft_nvme_check_discovery(opts, error) || check_room(opts, error))
		return error->code;

	struct weft_nvme_discovery *discovery = calloc(1, sizeof(*discovery));

	if (!discovery)
		return weft_fail(error, -ENOMEM, "no memory for discovery %s", opts->name);
	discovery->info.opts = *opts;
	discovery->info.serial = ++last_serial;
	sem_init(&discovery->wakeup, 0, 0);
	if (weft_nvme_discovery_thread_start(discovery, error)) {
		free(discovery);
		return error->code;
	}
	weft_list_append(&weft_nvme_discoveries, &discovery->link);
	for (unsigned i = 0; i < opts->known_count && weft_is_taking_over(); i++) {
		if (weft_nvme_attach_inherited(opts->known[i].name, error))
			return error->code;
	}
	return 0;
}

static void end_thread(struct weft_nvme_discovery *discovery)
{
	discovery->is_stopped = true;
	sem_post(&discovery->wakeup);
}

int weft_nvme_stop_discovery(const char *name, struct weft_error *error)
{
	struct weft_nvme_discovery *discovery = find(name);

	if (!discovery)
		return weft_fail(error, -ENOENT,
				 "there is no discovery '%.300s'; bdev_nvme_get_discovery_info lists them",
				 name);
	weft_list_remove(&discovery->link);
	end_thread(discovery);
	return weft_nvme_discovered_detach(&discovery->info.opts, error);
}

/* They stay in the list, as one that had left it would be taken for deleted, and be saved so. */
void weft_nvme_discoveries_begin_stop(void)
{
	weft_list_for_each(discovery, &weft_nvme_discoveries, struct weft_nvme_discovery, link)
		end_thread(discovery);
}

static bool have_ended(void *arg)
{
	return !weft_nvme_discovery_thread_count();
}

bool weft_nvme_discoveries_stop(uint64_t timeout_ms)
{
	weft_list_for_each_safe(discovery, &weft_nvme_discoveries, struct weft_nvme_discovery, link) {
		weft_list_remove(&discovery->link);
		end_thread(discovery);
	}
	return weft_admin_wait(have_ended, NULL, timeout_ms);
}
