#include "target/handover/namespaces.h"

#include <errno.h>
#include <inttypes.h>

#include "target/handover/fields.h"
#include "target/subsystem/events.h"
#include "target/subsystem/io_stats.h"
#include "target/subsystem/ns.h"
#include "target/subsystem/reservation/reservation.h"

/* A namespace as its hosts know it. */
struct view {
	uint32_t nsid;
	struct weft_disk_id disk;
	uint64_t blocks;
	struct weft_ns_appearance appearance;
	struct weft_usage usage;
};

static const struct weft_note_member view_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "nsid", struct view, nsid),
	WEFT_NOTE_MEMBER(BYTES, "disk", struct view, disk.digest),
	WEFT_NOTE_MEMBER(NUMBER, "block_size", struct view, disk.block_size),
	WEFT_NOTE_MEMBER(NUMBER, "blocks", struct view, blocks),
	WEFT_NOTE_MEMBER(NUMBER, "physical_block_size", struct view, appearance.physical_block_size),
	WEFT_NOTE_MEMBER(NUMBER, "optimal_io_boundary", struct view, appearance.optimal_io_boundary),
	WEFT_NOTE_MEMBER(FLAG, "unmap_reads_zeroes", struct view, appearance.unmap_reads_zeroes),
	WEFT_NOTE_MEMBER(NUMBER, "reads", struct view, usage.reads),
	WEFT_NOTE_MEMBER(NUMBER, "writes", struct view, usage.writes),
	WEFT_NOTE_MEMBER(NUMBER, "bytes_read", struct view, usage.bytes_read),
	WEFT_NOTE_MEMBER(NUMBER, "bytes_written", struct view, usage.bytes_written),
	WEFT_NOTE_MEMBER(NUMBER, "media_errors", struct view, usage.media_errors),
	{ 0 },
};

int weft_namespaces_check_still(const struct weft_subsystem *subsystem, struct weft_error *error)
{
	weft_list_for_each(ns, &subsystem->retiring_namespaces, struct weft_ns, retiring_link)
		return weft_fail(error, -EAGAIN, "%s is still being removed, and waits for bdev %s",
				 ns->description, weft_bdev_get_info(ns->opts.bdev)->name);
	if (subsystem->access_barriers)
		return weft_fail(error, -EAGAIN, "a change of access to %s still waits for earlier I/O",
				 subsystem->nqn);
	if (subsystem->changing_reservations)
		return weft_fail(error, -EAGAIN, "a change to the reservations of %s is still under way",
				 subsystem->nqn);
	return 0;
}

static void pack_ns(const struct weft_ns *ns, struct weft_parcel *out)
{
	/* Those that gateways share cross with their export. */
	const struct weft_reservation_state *state =
		ns->reservations && !ns->reservations->export ? ns->reservations->state : NULL;
	struct view view = { ns->opts.nsid, ns->disk, ns->blocks, weft_ns_appearance_of(&ns->opts) };

	weft_ns_add_usage(ns, &view.usage);
	weft_note_put_members(out, view_members, &view);
	if (state)
		weft_note_put_bytes(out, "reservations", state, weft_reservation_state_size(state->count));
	if (weft_io_stats_has_counted(ns)) {
		const struct weft_ns_traffic counted = weft_io_stats_read_ns(ns->subsystem, ns->opts.nsid);

		weft_note_put_traffic(out, "traffic", &counted.traffic, counted.latencies);
	}
}

void weft_namespaces_pack(const struct weft_subsystem *subsystem, struct weft_parcel *out)
{
	for (const struct weft_ns *ns = NULL; (ns = weft_ns_after(subsystem, ns ? ns->opts.nsid : 0));) {
		weft_note_begin(out, "ns");
		pack_ns(ns, out);
		weft_note_end(out);
	}
}

/* They are laid out as in the ptpl_file. */
static int unpack_reservations(struct weft_ns *ns, struct weft_note note, struct weft_error *error)
{
	size_t size;
	const void *bytes = weft_note_bytes(note, "reservations", &size);

	if (!bytes)
		return 0;
	ns->reservations = ns->reservations ?: weft_reservations_create("");

	struct weft_reservation_state *state = ns->reservations ? malloc(size) : NULL;

	if (!state)
		return weft_fail(error, -ENOMEM, "there is no memory for the reservations");
	memcpy(state, bytes, size);
	if (size < sizeof(*state) || state->count > WEFT_REGISTRANTS_MAX ||
	    size != weft_reservation_state_size(state->count) || !weft_reservation_is_sound(state)) {
		free(state);
		return weft_fail(error, -EPROTO, "the handover's reservations of %s make no sense",
				 ns->description);
	}
	free(ns->reservations->state);
	ns->reservations->state = state;
	ns->reservations->owner = ns->opts.uuid;
	return 0;
}

static bool looks_the_same(const struct weft_ns *ns, const struct view *view)
{
	const struct weft_ns_appearance now = weft_ns_appearance_of(&ns->opts);

	return ns->blocks == view->blocks &&
	       now.physical_block_size == view->appearance.physical_block_size &&
	       now.optimal_io_boundary == view->appearance.optimal_io_boundary &&
	       now.unmap_reads_zeroes == view->appearance.unmap_reads_zeroes;
}

static int unpack_ns(struct weft_ns *ns, const struct view *view, struct weft_note note,
		     struct weft_error *error)
{
	if (memcmp(&ns->disk, &view->disk, sizeof(ns->disk)) != 0)
		return weft_fail(error, -ESTALE, "%s would have other identifiers, or another block size",
				 ns->description);
	if (!looks_the_same(ns, view))
		weft_events_ns_changed(ns->subsystem, view->nsid);
	weft_ns_set_usage(ns, &view->usage);
	if (ns->counters && weft_note_exists(weft_note_child(note, "traffic"))) {
		struct weft_ns_traffic counted;

		weft_note_get_traffic(note, "traffic", &counted.traffic, counted.latencies);
		weft_io_stats_set_ns(ns, &counted);
	}
	return unpack_reservations(ns, note, error);
}

/* The controllers' access is the predecessor's, so it would leave any other namespace open to all. */
int weft_namespaces_unpack(struct weft_subsystem *subsystem, struct weft_note note, struct weft_error *error)
{
	struct weft_ns *ns = weft_ns_after(subsystem, 0);

	weft_note_for_each(each, note, "ns") {
		struct view view;

		weft_note_get_members(each, view_members, &view);
		if (!ns || ns->opts.nsid > view.nsid)
			return weft_fail(error, -ENOENT,
					 "namespace %" PRIu32 " of %s could not be added again", view.nsid,
					 subsystem->nqn);
		if (ns->opts.nsid < view.nsid)
			break;
		if (unpack_ns(ns, &view, each, error))
			return error->code;
		ns = weft_ns_after(subsystem, view.nsid);
	}
	return ns ? weft_fail(error, -EPROTO, "the handover lacks the state of %s", ns->description) : 0;
}

/* ---- NSID histories ---- */

static const struct weft_note_member fact_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "nsid", struct weft_nsid_fact, nsid),
	WEFT_NOTE_MEMBER(BYTES, "path", struct weft_nsid_fact, path),
	WEFT_NOTE_MEMBER(BYTES, "disk", struct weft_nsid_fact, disk.digest),
	WEFT_NOTE_MEMBER(NUMBER, "block_size", struct weft_nsid_fact, disk.block_size),
	{ 0 },
};

static void pack_fact(const struct weft_nsid_fact *fact, void *out)
{
	weft_note_begin(out, "fact");
	weft_note_put_text(out, "subnqn", fact->nqn);
	weft_note_put_members(out, fact_members, fact);
	weft_note_end(out);
}

void weft_nsid_histories_pack(struct weft_parcel *out)
{
	weft_note_begin(out, "nsid_histories");
	weft_nsid_facts_visit(pack_fact, out);
	weft_note_end(out);
}

int weft_nsid_histories_unpack(struct weft_note state, struct weft_error *error)
{
	struct weft_note histories = weft_note_child(state, "nsid_histories");

	weft_nsid_facts_forget();
	weft_note_for_each(note, histories, "fact") {
		struct weft_nsid_fact fact = { weft_note_text(note, "subnqn") };

		weft_note_get_members(note, fact_members, &fact);
		if (weft_note_require(note, "nsid", fact.nsid - 1 < WEFT_NAMESPACES_MAX) &&
		    !weft_nsid_fact_load(&fact))
			return weft_fail(error, -ENOMEM, "there is no memory for the histories of NSIDs");
	}
	return 0;
}
