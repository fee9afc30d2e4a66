/*
 * A discovery cursor and an ANA log that is half read stay behind. They only save work, and the same counts
 * of changes make the same logs again.
 */
#include "target/handover/ctrlrs.h"

#include <errno.h>

#include "target/handover/fields.h"
#include "target/subsystem/ctrlr.h"
#include "target/subsystem/ns.h"

#define MEMBER(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_ctrlr, member)

static const struct weft_note_member origin_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "cntlid", struct weft_nvmf_connect_data, cntlid),
	WEFT_NOTE_MEMBER(TEXT, "hostnqn", struct weft_nvmf_connect_data, hostnqn),
	WEFT_NOTE_MEMBER(BYTES, "hostid", struct weft_nvmf_connect_data, hostid),
	WEFT_NOTE_MEMBER(TEXT, "subnqn", struct weft_nvmf_connect_data, subnqn),
	{ 0 },
};

static const struct weft_note_member members[] = {
	MEMBER(BYTES, "path", path),
	MEMBER(NUMBER, "transfer_max_bytes", view.transfer_max_bytes),
	MEMBER(FLAG, "has_arrived", has_arrived),
	MEMBER(TEXT, "io_queue_fault", io_queue_fault),
	MEMBER(FLAG, "is_unflushed", unflushed),
	MEMBER(FLAG, "has_read_ana_log", has_read_ana_log),
	MEMBER(FLAG, "has_identified", has_identified),
	MEMBER(FLAG, "reads_descriptors_first", reads_descriptors_first),
	MEMBER(NUMBER, "cc", cc),
	MEMBER(NUMBER, "csts", csts),
	MEMBER(NUMBER, "kato_ms", kato_ms),
	MEMBER(NUMBER, "arbitration", features.arbitration),
	MEMBER(NUMBER, "power", features.power),
	MEMBER(NUMBER, "error_recovery", features.error_recovery),
	MEMBER(NUMBER, "write_atomicity", features.write_atomicity),
	MEMBER(NUMBER, "over_temperature", features.temperature_threshold[0]),
	MEMBER(NUMBER, "under_temperature", features.temperature_threshold[1]),
	MEMBER(FLAG, "writes_through", view.write_through),
	MEMBER(FLAG, "has_retry_delays", view.retry_delays),
	MEMBER(NUMBER, "enabled_events", events.enabled),
	MEMBER(NUMBER, "pending_events", events.pending),
	MEMBER(NUMBER, "masked_events", events.masked),
	MEMBER(NUMBER, "error_count", view.error_log.count),
	MEMBER(NUMBER, "last_reservation_notice", reservation_notices.last_number),
	{ 0 },
};

static const struct weft_note_member error_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "count", struct weft_nvme_error_entry, count),
	WEFT_NOTE_MEMBER(NUMBER, "sqid", struct weft_nvme_error_entry, sqid),
	WEFT_NOTE_MEMBER(NUMBER, "cid", struct weft_nvme_error_entry, cid),
	WEFT_NOTE_MEMBER(NUMBER, "status", struct weft_nvme_error_entry, status),
	WEFT_NOTE_MEMBER(NUMBER, "location", struct weft_nvme_error_entry, location),
	WEFT_NOTE_MEMBER(NUMBER, "lba", struct weft_nvme_error_entry, lba),
	WEFT_NOTE_MEMBER(NUMBER, "nsid", struct weft_nvme_error_entry, nsid),
	{ 0 },
};

static bool can_travel(const struct weft_ctrlr *ctrlr)
{
	return ctrlr->listen_address.trtype == WEFT_TRTYPE_TCP;
}

int weft_ctrlrs_check_ready(const struct weft_subsystem *subsystem, struct weft_error *error)
{
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		if (!ctrlr->flushing)
			continue;

		const struct weft_ns *ns = weft_ns_find(subsystem, ctrlr->flushing_nsid);

		return weft_fail(error, -EAGAIN,
				 "%s%s has not finished a flush for the shutdown of controller %u of %s",
				 ns ? "bdev " : "a bdev", ns ? weft_bdev_get_info(ns->opts.bdev)->name : "",
				 ctrlr->info.cntlid, subsystem->nqn);
	}
	return 0;
}

int weft_ctrlrs_check_still(const struct weft_subsystem *subsystem, struct weft_error *error)
{
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		if (ctrlr->resetting || ctrlr->ending)
			return weft_fail(error, -EAGAIN, "controller %u of %s, for host %s, is still %s",
					 ctrlr->info.cntlid, subsystem->nqn, ctrlr->hostnqn,
					 ctrlr->ending ? "ending" : "being reset");
	}
	return weft_ctrlrs_check_ready(subsystem, error);
}

static void pack_logs(const struct weft_ctrlr *ctrlr, struct weft_parcel *out)
{
	const struct weft_reservation_notices *notices = &ctrlr->reservation_notices;
	const struct weft_events *events = &ctrlr->events;

	if (ctrlr->view.error_log.count) {
		struct weft_nvme_error_entry errors[WEFT_ERROR_LOG_ENTRIES] = { 0 };

		weft_error_log_read(&ctrlr->view.error_log, errors);
		for (unsigned i = 0; i < WEFT_ERROR_LOG_ENTRIES && errors[i].count; i++) {
			weft_note_begin(out, "error");
			weft_note_put_members(out, error_members, &errors[i]);
			weft_note_end(out);
		}
	}
	for (unsigned i = 0; i < notices->count; i++) {
		weft_note_begin(out, "reservation_notice");
		weft_note_put_number(out, "number", notices->unread[i].number);
		weft_note_put_number(out, "nsid", notices->unread[i].nsid);
		weft_note_put_number(out, "type", notices->unread[i].notice);
		weft_note_end(out);
	}
	weft_note_put_bytes(out, "changed_namespaces", events->changed_ns,
			    WEFT_MIN(events->changed_ns_count, WEFT_NVME_CHANGED_NS_MAX) * sizeof(uint32_t));
}

static void unpack_logs(struct weft_ctrlr *ctrlr, struct weft_note note)
{
	struct weft_reservation_notices *notices = &ctrlr->reservation_notices;
	struct weft_events *events = &ctrlr->events;
	size_t size = weft_note_copy_up_to(note, "changed_namespaces", events->changed_ns,
					   sizeof(events->changed_ns));

	events->changed_ns_count = events->changed_ns[0] == WEFT_NVME_NSID_ALL ? WEFT_NVME_CHANGED_NS_MAX + 1
									       : size / sizeof(uint32_t);
	weft_note_for_each(each, note, "error") {
		struct weft_nvme_error_entry entry = { 0 };

		weft_note_get_members(each, error_members, &entry);
		weft_error_log_put(&ctrlr->view.error_log, &entry);
	}
	weft_note_for_each(each, note, "reservation_notice") {
		if (!weft_note_require(note, "reservation_notice",
				       notices->count < WEFT_RESERVATION_NOTICES_MAX))
			break;
		notices->unread[notices->count].number = weft_note_number(each, "number", UINT64_MAX);
		notices->unread[notices->count].nsid = (uint32_t)weft_note_number(each, "nsid", UINT32_MAX);
		notices->unread[notices->count++].notice = (uint8_t)weft_note_number(each, "type", UINT8_MAX);
	}
}

static void pack_by_nsid(struct weft_parcel *out, const char *name, const void *bytes, uint32_t count)
{
	if (!weft_is_zero(bytes, count))
		weft_note_put_bytes(out, name, bytes, count);
}

/* Its access crosses too: to work that out again would take a look at every namespace for every host. */
static void pack_ctrlr(const struct weft_ctrlr *ctrlr, struct weft_parcel *out)
{
	const struct weft_subsystem *subsystem = ctrlr->subsystem;

	weft_note_put_number(out, "cntlid", ctrlr->info.cntlid);
	weft_note_put_text(out, "hostnqn", ctrlr->hostnqn);
	weft_note_put_bytes(out, "hostid", &ctrlr->info.hostid, sizeof(ctrlr->info.hostid));
	weft_note_put_text(out, "subnqn", ctrlr->subnqn);
	weft_note_put_address(out, "listen_address", &ctrlr->listen_address);
	weft_note_put_members(out, members, ctrlr);
	pack_by_nsid(out, "access", (const void *)ctrlr->access, subsystem->highest_nsid);
	pack_by_nsid(out, "recognition", ctrlr->recognition, subsystem->highest_nsid);
	pack_by_nsid(out, "reservation_masks", ctrlr->reservation_masks, subsystem->opts.max_namespaces);
	pack_logs(ctrlr, out);
}

void weft_ctrlrs_pack(const struct weft_subsystem *subsystem, struct weft_parcel *out)
{
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		if (!can_travel(ctrlr))
			continue;
		weft_note_begin(out, "ctrlr");
		pack_ctrlr(ctrlr, out);
		weft_note_end(out);
	}
}

static int unpack_ctrlr(struct weft_subsystem *subsystem, struct weft_note note, struct weft_error *error)
{
	const struct weft_address address = weft_note_address(note, "listen_address");
	const struct weft_transport *transport = weft_transport_get(address.trtype);
	size_t nsids = subsystem->opts.max_namespaces;
	struct weft_nvmf_connect_data origin;

	weft_note_get_members(note, origin_members, &origin);
	if (!transport || origin.cntlid < subsystem->opts.min_cntlid ||
	    origin.cntlid > subsystem->opts.max_cntlid || weft_ctrlr_find(subsystem, origin.cntlid))
		return weft_fail(error, -EPROTO, "the handover's controller %u of %s makes no sense",
				 origin.cntlid, subsystem->nqn);

	struct weft_ctrlr *ctrlr = weft_ctrlr_enter(subsystem, transport, &address, &origin, origin.cntlid);

	if (!ctrlr)
		return weft_fail(error, -ENOMEM, "there is no memory for the controllers of %s",
				 subsystem->nqn);
	weft_note_get_members(note, members, ctrlr);
	weft_note_require(note, "transfer_max_bytes",
			  weft_is_power_of_two(ctrlr->view.transfer_max_bytes) &&
				  ctrlr->view.transfer_max_bytes >= WEFT_IO_SIZE_MIN &&
				  ctrlr->view.transfer_max_bytes <= WEFT_BUF_REQUEST_MAX);
	weft_note_copy_up_to(note, "access", (void *)ctrlr->access, nsids);
	weft_note_copy_up_to(note, "recognition", ctrlr->recognition, nsids);
	weft_note_copy_up_to(note, "reservation_masks", ctrlr->reservation_masks, nsids);
	unpack_logs(ctrlr, note);
	return 0;
}

int weft_ctrlrs_unpack(struct weft_subsystem *subsystem, struct weft_note note, struct weft_error *error)
{
	weft_note_for_each(each, note, "ctrlr") {
		if (unpack_ctrlr(subsystem, each, error))
			return error->code;
	}
	return 0;
}
