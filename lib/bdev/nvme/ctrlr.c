#include "bdev/nvme/ctrlr.h"

#include "bdev/reopening.h"
#include "util/index.h"

static struct weft_list ctrlrs = WEFT_LIST_INIT(ctrlrs);
static struct weft_index by_name;
static atomic_bool stopping;
static bool packed;
static char changed[WEFT_NVME_NAME_MAX + 1];

bool weft_nvme_is_stopping(void)
{
	return atomic_load_explicit(&stopping, memory_order_relaxed);
}

void weft_nvme_set_stopping(bool value)
{
	stopping = value;
}

bool weft_nvme_is_packed(void)
{
	return packed;
}

void weft_nvme_set_packed(bool value)
{
	packed = value;
}

void weft_nvme_note_change(const struct weft_nvme_ctrlr *ctrlr)
{
	memcpy(changed, ctrlr->info.name, sizeof(changed));
}

void weft_nvme_forget_changes(void)
{
	changed[0] = '\0';
}

const char *weft_nvme_changed(void)
{
	return changed[0] ? changed : NULL;
}

struct weft_nvme_ctrlr *weft_nvme_next(const struct weft_nvme_ctrlr *previous)
{
	return weft_list_item_after(previous ? &previous->link : &ctrlrs, &ctrlrs,
				    offsetof(struct weft_nvme_ctrlr, link));
}

struct weft_nvme_path *weft_nvme_next_path(const struct weft_nvme_path *previous)
{
	const struct weft_nvme_ctrlr *ctrlr = previous ? previous->ctrlr : weft_nvme_next(NULL);

	for (unsigned slot = previous ? previous->slot + 1 : 0; ctrlr;
	     ctrlr = weft_nvme_next(ctrlr), slot = 0) {
		for (; slot < WEFT_NVME_PATHS_MAX; slot++) {
			if (ctrlr->paths[slot])
				return ctrlr->paths[slot];
		}
	}
	return NULL;
}

struct weft_nvme_ctrlr *weft_nvme_find(const char *name)
{
	char *key = weft_index_find(&by_name, name);

	return key ? weft_container_of(key, struct weft_nvme_ctrlr, info.name) : NULL;
}

static bool same_source(const struct weft_address *a, const struct weft_address *b)
{
	if (!a->ip.any.sa_family || !b->ip.any.sa_family)
		return a->ip.any.sa_family == b->ip.any.sa_family;
	return weft_address_equal(a, b);
}

bool weft_nvme_same_route(const struct weft_host_trid *a, const struct weft_host_trid *b)
{
	if (a->is_pcie || b->is_pcie)
		return a->is_pcie == b->is_pcie && strcmp(a->pci_address, b->pci_address) == 0;
	return weft_address_equal(&a->address, &b->address) && same_source(&a->source, &b->source) &&
	       strcmp(a->subnqn, b->subnqn) == 0;
}

const struct weft_nvme_ctrlr *weft_nvme_find_by_route(const struct weft_host_trid *trid)
{
	weft_nvme_for_each_path(path) {
		if (weft_nvme_same_route(&path->info.opts.trid, trid))
			return path->ctrlr;
	}
	return NULL;
}

const struct weft_nvme_ctrlr_info *weft_nvme_get_info(const struct weft_nvme_ctrlr *ctrlr)
{
	return &ctrlr->info;
}

const struct weft_nvme_path_info *weft_nvme_get_path(const struct weft_nvme_ctrlr *ctrlr, unsigned slot)
{
	const struct weft_nvme_path *path = ctrlr->paths[slot];

	return path && path->accepted ? &path->info : NULL;
}

unsigned weft_nvme_preferred_slot(const struct weft_nvme_ctrlr *ctrlr)
{
	return ctrlr->preferred_slot;
}

struct weft_nvme_ctrlr *weft_nvme_ctrlr_create(const struct weft_nvme_ctrlr_info *info)
{
	struct weft_nvme_ctrlr *ctrlr =
		weft_calloc_lines(sizeof(*ctrlr) + weft_reactor_count() * sizeof(ctrlr->channels[0]));

	if (!ctrlr)
		return NULL;
	ctrlr->info = *info;
	ctrlr->holds = 1;
	weft_list_init(&ctrlr->link);
	weft_list_init(&ctrlr->disks);
	return ctrlr;
}

void weft_nvme_ctrlr_release(struct weft_nvme_ctrlr *ctrlr)
{
	if (--ctrlr->holds == 0)
		free(ctrlr);
}

static bool enlist(struct weft_nvme_ctrlr *ctrlr)
{
	if (weft_list_linked(&ctrlr->link))
		return true;
	if (weft_index_add(&by_name, ctrlr->info.name))
		return false;
	weft_list_append(&ctrlrs, &ctrlr->link);
	return true;
}

struct weft_nvme_path *weft_nvme_path_create(struct weft_nvme_ctrlr *ctrlr, unsigned slot,
					     const struct weft_nvme_path_opts *opts)
{
	struct weft_nvme_path *path = calloc(1, sizeof(*path));

	if (!path || !enlist(ctrlr)) {
		free(path);
		return NULL;
	}
	path->ctrlr = ctrlr;
	path->slot = slot;
	path->info.opts = *opts;
	path->info.opts.keys = (struct weft_keys){ 0 };
	weft_keys_assign(&path->info.opts.keys, &opts->keys);
	path->holds = 1;
	path->transit.receipt = -1;
	sem_init(&path->wakeup, 0, 0);
	ctrlr->holds++;
	ctrlr->paths[slot] = path;
	return path;
}

void weft_nvme_path_release(struct weft_nvme_path *path)
{
	if (--path->holds)
		return;
	weft_keys_assign(&path->info.opts.keys, NULL);
	weft_nvme_ctrlr_release(path->ctrlr);
	weft_receipt_close(&path->transit.receipt);
	sem_destroy(&path->wakeup);
	free(path);
}

void weft_nvme_path_end(struct weft_nvme_path *path)
{
	struct weft_nvme_ctrlr *ctrlr = path->ctrlr;

	ctrlr->paths[path->slot] = NULL;
	if (weft_is_zero(ctrlr->paths, sizeof(ctrlr->paths))) {
		weft_index_remove(&by_name, ctrlr->info.name);
		weft_list_remove(&ctrlr->link);
	}
	path->ended = true;
	weft_nvme_path_release(path);
}
