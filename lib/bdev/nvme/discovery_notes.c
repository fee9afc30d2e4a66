#include "bdev/nvme/discovery_notes.h"

#include <errno.h>

#include "bdev/nvme/discovered.h"
#include "bdev/nvme/notes.h"

static const struct weft_note_member members[] = {
	WEFT_NOTE_MEMBER(FLAG, "has_attached", struct weft_nvme_discovery_info, has_attached),
	WEFT_NOTE_MEMBER(NUMBER, "failure_code", struct weft_nvme_discovery_info, failure.code),
	WEFT_NOTE_MEMBER(TEXT, "failure", struct weft_nvme_discovery_info, failure.text),
	{ NULL },
};

static void pack_routes(struct weft_parcel *out, const char *name, const struct weft_nvme_routes *routes)
{
	weft_note_begin(out, "controller");
	weft_note_put_text(out, "name", name);
	for (unsigned i = 0; i < routes->count; i++) {
		weft_note_begin(out, "route");
		weft_nvme_put_trid(out, "trid",
				   &(struct weft_host_trid){ .address = routes->each[i].address });
		weft_note_put_number(out, "is_tried", routes->each[i].progress == WEFT_NVME_TRIED);
		weft_note_end(out);
	}
	weft_note_end(out);
}

void weft_nvme_discoveries_pack(struct weft_parcel *out)
{
	weft_list_for_each(discovery, &weft_nvme_discoveries, struct weft_nvme_discovery, link) {
		const struct weft_nvme_discovery_info *info = &discovery->info;

		weft_note_begin(out, "discovery");
		weft_note_put_text(out, "name", info->opts.name);
		weft_note_put_members(out, members, info);
		for (unsigned i = 0; i < info->opts.known_count; i++)
			pack_routes(out, info->opts.known[i].name, &discovery->routes[i]);
		for (unsigned i = 0; i < info->referrals.count; i++) {
			weft_note_begin(out, "referral");
			weft_nvme_put_trid(out, "trid", &info->referrals.trids[i]);
			weft_note_end(out);
		}
		weft_note_end(out);
	}
}

static int refuse(const char *name, struct weft_error *error)
{
	return weft_fail(error, -EPROTO, "the handover's state does not fit discovery %.300s", name);
}

static int unpack_routes(struct weft_nvme_discovery *discovery, struct weft_note ctrlr,
			 struct weft_error *error)
{
	int index = weft_nvme_discovered_index(discovery, weft_note_text(ctrlr, "name"));
	struct weft_host_trid trid;

	weft_note_for_each(note, ctrlr, "route") {
		if (index < 0 || discovery->routes[index].count == WEFT_NVME_PATHS_MAX)
			return refuse(discovery->info.opts.name, error);
		if (weft_nvme_get_trid(note, "trid", &trid, error))
			return error->code;
		discovery->routes[index].each[discovery->routes[index].count++] = (struct weft_nvme_route){
			.address = trid.address,
			.progress =
				weft_note_number(note, "is_tried", 1) ? WEFT_NVME_TRIED : WEFT_NVME_UNTRIED,
		};
	}
	return 0;
}

static int unpack(struct weft_nvme_discovery *discovery, struct weft_note state, struct weft_error *error)
{
	struct weft_nvme_referrals *referrals = &discovery->info.referrals;

	weft_note_get_members(state, members, &discovery->info);
	weft_note_for_each(note, state, "controller") {
		if (unpack_routes(discovery, note, error))
			return error->code;
	}
	weft_note_for_each(note, state, "referral") {
		if (referrals->count == WEFT_NVME_REFERRALS_MAX)
			return refuse(discovery->info.opts.name, error);
		if (weft_nvme_get_trid(note, "trid", &referrals->trids[referrals->count++], error))
			return error->code;
	}
	return 0;
}

int weft_nvme_discoveries_unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "discovery") {
		const char *name = weft_note_text(note, "name");
		const struct weft_nvme_discovery_info *info = weft_nvme_find_discovery(name);

		if (!info)
			return refuse(name, error);
		if (unpack(weft_container_of(info, struct weft_nvme_discovery, info), note, error))
			return error->code;
	}
	return 0;
}

void weft_nvme_discoveries_wake(void)
{
	weft_list_for_each(discovery, &weft_nvme_discoveries, struct weft_nvme_discovery, link)
		sem_post(&discovery->wakeup);
}
