#include "target/handover/subsystems.h"

#include <errno.h>

#include "bdev/rate_limiter.h"
#include "target/handover/authentication.h"
#include "target/handover/ctrlrs.h"
#include "target/handover/fields.h"
#include "target/handover/namespaces.h"
#include "target/io/held.h"
#include "target/subsystem/discovery.h"
#include "target/subsystem/io_stats.h"
#include "target/subsystem/tenant.h"
#include "util/crc32c.h"

#define MEMBER(name, member) WEFT_NOTE_MEMBER(NUMBER, name, struct weft_subsystem, member)

static const struct weft_note_member members[] = {
	MEMBER("next_cntlid", next_cntlid),
	MEMBER("ana_changes", ana_changes),
	MEMBER("former_reads", former_usage.reads),
	MEMBER("former_writes", former_usage.writes),
	MEMBER("former_bytes_read", former_usage.bytes_read),
	MEMBER("former_bytes_written", former_usage.bytes_written),
	MEMBER("former_media_errors", former_usage.media_errors),
	{ 0 },
};

static bool is_discovery_log_different; /* in the successor */

/* ---- Before the pause ---- */

static uint32_t mix(uint32_t digest, const char *text)
{
	const uint32_t both[] = { digest, weft_crc32c(text, strlen(text)) };

	return weft_crc32c(both, sizeof(both));
}

/* Objects that were late come in another order when they are made again. */
static uint32_t digest_discovery_order(void)
{
	uint32_t digest = 0;

	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));) {
		weft_list_for_each(listener, &subsystem->listeners, struct weft_listener, link)
			digest = mix(mix(digest, subsystem->nqn),
				     weft_address_format(&listener->address).full);
	}
	for (const struct weft_referral *referral = NULL; (referral = weft_referral_next(referral));)
		digest = mix(mix(digest, referral->subnqn), weft_address_format(&referral->address).full);
	return digest;
}

static void describe_port(const struct weft_port *port, void *out)
{
	weft_note_begin(out, "port");
	weft_note_put_address(out, "address", &port->address);
	weft_note_put_number(out, "id", port->id);
	weft_note_end(out);
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_note_put_number(out, "discovery_order", digest_discovery_order());
	weft_note_put_number(out, "counts_io", weft_io_stats_are_on());
	weft_ports_visit(describe_port, out);
	return 0;
}

static int start_counting(struct weft_note note, struct weft_error *error)
{
	return weft_note_number(note, "counts_io", 1) ? weft_io_stats_start(error) : 0;
}

static int prepare(struct weft_note description, struct weft_error *error)
{
	is_discovery_log_different =
		weft_note_number(description, "discovery_order", UINT32_MAX) != digest_discovery_order();
	weft_note_for_each(port, description, "port") {
		const struct weft_address address = weft_note_address(port, "address");

		if (!weft_port_renumber(&address, (uint16_t)weft_note_number(port, "id", UINT16_MAX)))
			return weft_fail(error, -ENOENT, "the listener on %s could not be added again",
					 weft_address_format(&address).full);
	}
	return start_counting(description, error);
}

static int check_ready(struct weft_error *error)
{
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));) {
		if (weft_ctrlrs_check_ready(subsystem, error))
			return error->code;
	}
	return 0;
}

static int check_still(struct weft_error *error)
{
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));) {
		if (weft_ctrlrs_check_still(subsystem, error) ||
		    weft_namespaces_check_still(subsystem, error))
			return error->code;
	}
	return 0;
}

/* ---- The state ---- */

static void pack_ana_states(const struct weft_subsystem *subsystem, struct weft_parcel *out)
{
	weft_list_for_each(listener, &subsystem->listeners, struct weft_listener, link) {
		weft_note_begin(out, "listener");
		weft_note_put_address(out, "address", &listener->address);
		weft_note_put_number(out, "ana_default", listener->ana_default);
		if (!weft_is_zero(listener->ana_overrides, subsystem->opts.max_namespaces))
			weft_note_put_bytes(out, "ana_overrides", listener->ana_overrides,
					    subsystem->opts.max_namespaces);
		weft_note_end(out);
	}
}

static void unpack_ana_states(struct weft_subsystem *subsystem, struct weft_note note)
{
	weft_note_for_each(each, note, "listener") {
		const struct weft_address address = weft_note_address(each, "address");
		struct weft_listener *listener = weft_listener_find(subsystem, &address);

		if (!weft_note_require(note, "listener", listener))
			return;
		listener->ana_default =
			(uint8_t)weft_note_number(each, "ana_default", WEFT_NVME_ANA_INACCESSIBLE);
		weft_note_require(each, "ana_default", listener->ana_default);
		weft_note_copy_bytes(each, "ana_overrides", listener->ana_overrides,
				     subsystem->opts.max_namespaces);
		for (uint32_t i = 0; i < subsystem->opts.max_namespaces; i++) {
			if (listener->ana_overrides[i] > WEFT_NVME_ANA_INACCESSIBLE)
				weft_note_require(each, "ana_overrides", false);
		}
	}
}

static void pack_limited_hosts(const struct weft_subsystem *subsystem, struct weft_parcel *out)
{
	weft_list_for_each(tenant, &subsystem->limited_tenants, struct weft_tenant, link) {
		weft_note_begin(out, "limited_host");
		weft_note_put_text(out, "hostnqn", tenant->nqn);
		weft_rate_limiter_pack(tenant->limiter, out);
		weft_note_end(out);
	}
}

static int unpack_limited_hosts(struct weft_subsystem *subsystem, struct weft_note note,
				struct weft_error *error)
{
	weft_note_for_each(each, note, "limited_host") {
		struct weft_tenant *tenant = weft_tenant_find(subsystem, weft_note_text(each, "hostnqn"));

		if (weft_note_require(note, "limited_host", tenant) &&
		    weft_rate_limiter_unpack(&tenant->limiter, each, error))
			return error->code;
	}
	return 0;
}

static void pack_subsystem(const struct weft_subsystem *subsystem, struct weft_parcel *out)
{
	weft_note_begin(out, "subsystem");
	weft_note_put_text(out, "nqn", subsystem->nqn);
	weft_note_put_number(out, "age_ns",
			     weft_reactor_now_ns(weft_admin_reactor()) - subsystem->created_ns);
	weft_note_put_number(out, "highest_nsid", subsystem->highest_nsid);
	weft_note_put_number(out, "largest_block_size", subsystem->largest_block_size);
	weft_note_put_members(out, members, subsystem);
	if (subsystem->opts.ana_reporting)
		pack_ana_states(subsystem, out);
	pack_limited_hosts(subsystem, out);
	weft_ctrlrs_pack(subsystem, out);
	weft_namespaces_pack(subsystem, out);
	weft_note_end(out);
}

static int unpack_subsystem(struct weft_note note, struct weft_error *error)
{
	const char *nqn = weft_note_text(note, "nqn");
	struct weft_subsystem *subsystem = weft_subsystem_find(nqn);

	if (!subsystem)
		return weft_fail(error, -ENOENT, "subsystem %.256s could not be created again", nqn);

	const struct weft_subsystem_opts *opts = &subsystem->opts;
	uint32_t highest_nsid = (uint32_t)weft_note_number(note, "highest_nsid", opts->max_namespaces);
	uint32_t block_size = (uint32_t)weft_note_number(note, "largest_block_size", WEFT_BUF_REQUEST_MAX);

	subsystem->created_ns =
		weft_reactor_now_ns(weft_admin_reactor()) - weft_note_number(note, "age_ns", UINT64_MAX);
	subsystem->highest_nsid = WEFT_MAX(highest_nsid, (uint32_t)subsystem->highest_nsid);
	subsystem->largest_block_size = WEFT_MAX(block_size, subsystem->largest_block_size);
	weft_note_get_members(note, members, subsystem);
	weft_note_require(note, "next_cntlid",
			  subsystem->next_cntlid >= opts->min_cntlid &&
				  subsystem->next_cntlid <= opts->max_cntlid);
	if (opts->ana_reporting)
		unpack_ana_states(subsystem, note);
	if (unpack_limited_hosts(subsystem, note, error))
		return error->code;
	return weft_ctrlrs_unpack(subsystem, note, error) ?: weft_namespaces_unpack(subsystem, note, error);
}

static const struct weft_note_member absentee_members[] = {
	WEFT_NOTE_MEMBER(TEXT, "subnqn", struct weft_absence, subnqn),
	WEFT_NOTE_MEMBER(TEXT, "hostnqn", struct weft_absence, hostnqn),
	WEFT_NOTE_MEMBER(NUMBER, "nsid", struct weft_absence, nsid),
	{ 0 },
};

static void pack_absentee(const struct weft_absence *absence, void *out)
{
	weft_note_begin(out, "absentee");
	weft_note_put_members(out, absentee_members, absence);
	weft_note_end(out);
}

static int unpack_absentees(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "absentee") {
		struct weft_absence absence;

		weft_note_get_members(note, absentee_members, &absence);
		if (!weft_held_add_absentee(&absence))
			return weft_fail(error, -ENOMEM,
					 "there is no room for the hosts that must stay away");
	}
	return 0;
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_number(out, "counts_io", weft_io_stats_are_on());
	weft_note_put_number(out, "discovery_generation", weft_discovery_generation());
	weft_nsid_histories_pack(out);
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));)
		pack_subsystem(subsystem, out);
	weft_generated_psks_pack(out);
	weft_held_visit_absentees(pack_absentee, out);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	if (start_counting(state, error) || weft_nsid_histories_unpack(state, error))
		return error->code;
	weft_note_for_each(note, state, "subsystem") {
		if (unpack_subsystem(note, error))
			return error->code;
	}
	weft_discovery_go_on_from(weft_note_number(state, "discovery_generation", UINT64_MAX),
				  is_discovery_log_different);
	return weft_generated_psks_unpack(state, error) ?: unpack_absentees(state, error);
}

const struct weft_handover_part weft_subsystems_handover = {
	.name = "subsystems",
	.describe = describe,
	.check_ready = check_ready,
	.check_still = check_still,
	.pack = pack,
	.prepare = prepare,
	.unpack = unpack,
};
