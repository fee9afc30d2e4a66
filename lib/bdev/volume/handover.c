/* The predecessor's side. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bdev/volume/crossing.h"

#define OUTLINE(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_store_outline, member)

const struct weft_note_member weft_store_outline_members[] = {
	OUTLINE(TEXT, "store_name", name),
	OUTLINE(BYTES, "uuid", uuid),
	OUTLINE(NUMBER, "sector_bytes", sector_bytes),
	OUTLINE(NUMBER, "cluster_bytes", cluster_bytes),
	OUTLINE(NUMBER, "total_chunks", total_chunks),
	OUTLINE(NUMBER, "metadata_chunks", metadata_chunks),
	OUTLINE(NUMBER, "clear_method", clear_method),
	OUTLINE(FLAG, "read_only", is_read_only),
	OUTLINE(FLAG, "has_cache", has_cache),
	{ 0 },
};

/* A store that is being handed over, and is held meanwhile. Home writes this only while admin context waits.
 */
struct offer {
	struct weft_list link;
	struct weft_store *store;
	struct weft_home_call call;
	struct weft_store_outline outline;
	struct weft_layer_record *records;
	uint32_t record_count;
	bool is_copied;
	/* What the last look has shown: */
	int failure;
	uint64_t oldest_io_ns;
	bool is_calm, was_resting, is_still;
	uint64_t wakes;
	struct weft_journal journal;
};

static struct weft_list offers = WEFT_LIST_INIT(offers);

static const char *base_name(const struct weft_store *store)
{
	return weft_bdev_get_info(store->base)->name;
}

struct visit {
	void (*run)(struct offer *offer, void *arg);
	void *arg;
};

static void visit_home(struct weft_reactor *reactor, void *arg)
{
	const struct visit *visit = arg;

	weft_list_for_each(offer, &offers, struct offer, link) {
		if (offer->store->home == reactor)
			visit->run(offer, visit->arg);
	}
}

/* Keeps the admin lock. */
static void visit_homes(void (*run)(struct offer *offer, void *arg), void *arg)
{
	if (!weft_list_empty(&offers))
		weft_reactors_call(visit_home, &(struct visit){ run, arg });
}

static int check_offer(const struct offer *offer, struct weft_error *error)
{
	const struct weft_store *store = offer->store;

	if (store->is_closing || offer->failure == -ESTALE)
		return weft_fail(error, -EBUSY, "volume store %s has been changed meanwhile: try again",
				 store->name);
	if (offer->failure)
		return weft_fail(error, offer->failure, "cannot pass on the maps of volume store %s: %s",
				 store->name, strerror(-offer->failure));
	return 0;
}

/* ---- While hosts are served ---- */

static void begin_journal(struct weft_home_call *call)
{
	struct offer *offer = weft_container_of(call, struct offer, call);
	struct weft_store *store = offer->store;
	const struct weft_catalog *catalog = &store->catalog;

	offer->records = reallocarray(NULL, catalog->count + 1, sizeof(*offer->records));
	for (uint32_t id = 1; offer->records && id < catalog->id_end; id++) {
		if (catalog->layers[id])
			offer->records[offer->record_count++] = catalog->layers[id]->record;
	}
	offer->outline.total_chunks = store->space.bitmap.total;
	offer->outline.metadata_chunks = store->space.metadata_chunks;
	if (!offer->records)
		offer->journal.failure = -ENOMEM;
	else if (catalog->transaction || store->sweep.is_held)
		offer->journal.failure = -ESTALE;
	store->journal = &offer->journal;
	weft_home_return(call, WEFT_NVME_SUCCESS);
}

static void copy_maps(struct weft_home_call *call)
{
	struct offer *offer = weft_container_of(call, struct offer, call);

	offer->is_copied = weft_journal_copy_some(offer->store);
	offer->failure = offer->journal.failure;
	weft_home_return(call, WEFT_NVME_SUCCESS);
}

static int make_offer(struct weft_store *store, struct weft_error *error)
{
	const struct weft_geometry *geometry = &store->geometry;
	struct offer *offer = calloc(1, sizeof(*offer));

	if (!offer || (offer->journal.fd = memfd_create("weft maps", MFD_CLOEXEC)) < 0) {
		weft_fail(error, offer ? -errno : -ENOMEM,
			  "cannot make a memory file for the maps of volume store %s: %s", store->name,
			  strerror(offer ? errno : ENOMEM));
		free(offer);
		return error->code;
	}
	offer->store = store;
	offer->outline = (struct weft_store_outline){
		.uuid = store->uuid,
		.sector_bytes = 1U << geometry->sector_shift,
		.cluster_bytes = geometry->cluster_chunks * geometry->chunk_bytes,
		.clear_method = store->clear_method,
		.is_read_only = store->is_read_only,
		.has_cache = store->has_cache,
	};
	memcpy(offer->outline.name, store->name, sizeof(store->name));
	store->holds++;
	weft_list_append(&offers, &offer->link);
	return 0;
}

static int hold(struct weft_error *error)
{
	for (struct weft_store *store = NULL; (store = weft_store_next(store));) {
		if (store->is_changing)
			return weft_fail(error, -EBUSY, "volume store %s is being changed: try again",
					 store->name);
		if (make_offer(store, error))
			return error->code;
	}
	weft_list_for_each(offer, &offers, struct offer, link) {
		weft_home_call(offer->store, &offer->call, begin_journal);
		while (!offer->is_copied)
			weft_home_call(offer->store, &offer->call, copy_maps);
		if (check_offer(offer, error))
			return error->code;
	}
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_list_for_each(offer, &offers, struct offer, link) {
		weft_note_begin(out, "store");
		weft_note_put_text(out, "name", base_name(offer->store));
		weft_note_put_members(out, weft_store_outline_members, &offer->outline);
		weft_note_put_bytes(out, "layers", offer->records,
				    offer->record_count * sizeof(*offer->records));
		weft_note_put_descriptor(out, "journal", offer->journal.fd);
		weft_note_end(out);
	}
	return 0;
}

/* ---- Coming to rest ---- */

/* Two looks must agree, since one store may stand on another, and they are not seen at one instant. */
static void look(struct offer *offer, void *pace)
{
	struct weft_store *store = offer->store;

	weft_store_set_pace(store, *(const enum weft_store_pace *)pace);
	weft_journal_flush(&offer->journal);

	bool is_resting = weft_store_is_resting(store);

	offer->failure = offer->journal.failure;
	offer->oldest_io_ns = weft_store_oldest_io_ns(store);
	offer->is_calm = weft_store_is_calm(store) && offer->oldest_io_ns < WEFT_SLOW_IO_NS;
	offer->is_still = is_resting && offer->was_resting && offer->wakes == store->wakes;
	offer->was_resting = is_resting;
	offer->wakes = store->wakes;
}

static int check_at(enum weft_store_pace pace, struct weft_error *error)
{
	const struct weft_store *passing = weft_store_find_unlisted();
	unsigned unoffered = 0;

	visit_homes(look, &pace);
	for (const struct weft_store *store = NULL; (store = weft_store_next(store));)
		unoffered++;
	weft_list_for_each(offer, &offers, struct offer, link) {
		if (check_offer(offer, error))
			return error->code;
		unoffered--;
	}
	if (unoffered)
		return weft_fail(error, -EBUSY, "a volume store has been opened meanwhile: try again");
	if (passing)
		return weft_fail(error, -EAGAIN,
				 "the volume store on bdev %s is still being opened or closed",
				 base_name(passing));
	weft_list_for_each(offer, &offers, struct offer, link) {
		if (!(pace == WEFT_PACE_PAUSED ? offer->is_still : offer->is_calm))
			return weft_fail(error, offer->oldest_io_ns < WEFT_STUCK_IO_NS ? -EAGAIN : -EBUSY,
					 "volume store %s still has I/O under way on bdev %s",
					 offer->store->name, base_name(offer->store));
	}
	return 0;
}

static int check_ready(struct weft_error *error)
{
	return check_at(WEFT_PACE_CALM, error);
}

static void pause_stores(void)
{
	visit_homes(look, &(enum weft_store_pace){ WEFT_PACE_PAUSED });
}

static int check_still(struct weft_error *error)
{
	return check_at(WEFT_PACE_PAUSED, error);
}

static void pack_offer(struct offer *offer, void *out)
{
	weft_note_begin(out, "store");
	weft_note_put_text(out, "name", base_name(offer->store));
	weft_note_put_number(out, "journal_entries", offer->journal.written);
	weft_store_pack_progress(offer->store, out);
	weft_note_end(out);
}

static void pack(struct weft_parcel *out)
{
	visit_homes(pack_offer, out);
}

static void withdraw(struct offer *offer, void *arg)
{
	offer->store->journal = NULL;
	weft_store_set_pace(offer->store, WEFT_PACE_FULL);
}

static void resume(void)
{
	visit_homes(withdraw, NULL);
	weft_list_for_each_safe(offer, &offers, struct offer, link) {
		weft_list_remove(&offer->link);
		weft_store_release(offer->store);
		close(offer->journal.fd);
		free(offer->records);
		free(offer);
	}
}

const struct weft_handover_part weft_stores_handover = {
	.name = "stores",
	.hold = hold,
	.describe = describe,
	.check_ready = check_ready,
	.pause = pause_stores,
	.check_still = check_still,
	.pack = pack,
	.resume = resume,
	.prepare = weft_stores_prepare,
	.unpack = weft_stores_unpack,
	.wake = weft_stores_wake,
};
