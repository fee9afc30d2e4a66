#include <errno.h>

#include "target/handover/fields.h"
#include "target/handover/subsystems.h"
#include "target/queue/group.h"

/* ---- Hosts. What their queues have counted crosses in these sums. ---- */

static void pack_host(const struct weft_host_traffic *host, void *out)
{
	weft_note_begin(out, "host");
	weft_note_put_text(out, "nqn", host->nqn);
	weft_note_put_number(out, "absent_ns", host->absent_ns);
	weft_note_put_traffic(out, "traffic", &host->traffic, NULL);
	weft_note_end(out);
}

static const struct weft_note_member host_members[] = {
	WEFT_NOTE_MEMBER(TEXT, "nqn", struct weft_host_traffic, nqn),
	WEFT_NOTE_MEMBER(NUMBER, "absent_ns", struct weft_host_traffic, absent_ns),
	{ 0 },
};

static int unpack_hosts(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "host") {
		struct weft_host_traffic host = { 0 };

		weft_note_get_members(note, host_members, &host);
		weft_note_get_traffic(note, "traffic", &host.traffic, NULL);
		if (!weft_host_stats_add_former(&host))
			return weft_fail(error, -ENOMEM, "there is no room for the hosts' statistics");
	}
	return 0;
}

/* ---- Refusals ---- */

static const struct weft_note_member refusal_members[] = {
	WEFT_NOTE_MEMBER(TEXT, "reason", struct weft_refusal, reason),
	WEFT_NOTE_MEMBER(TEXT, "hostnqn", struct weft_refusal, hostnqn),
	WEFT_NOTE_MEMBER(TEXT, "subnqn", struct weft_refusal, subnqn),
	WEFT_NOTE_MEMBER(NUMBER, "count", struct weft_refusal, count),
	WEFT_NOTE_MEMBER(NUMBER, "first_time", struct weft_refusal, first_time),
	WEFT_NOTE_MEMBER(NUMBER, "last_time", struct weft_refusal, last_time),
	{ 0 },
};

static void pack_refusals(struct weft_parcel *out)
{
	weft_note_begin(out, "refusal_counts");
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		weft_note_begin(out, weft_trtype_name(trtype));
		for (enum weft_refusal_cause cause = 0; cause < WEFT_REFUSAL_CAUSES; cause++)
			weft_note_put_number(out, weft_refusal_cause_name(cause),
					     weft_refusal_count(trtype, cause));
		weft_note_end(out);
	}
	weft_note_end(out);
	for (unsigned i = WEFT_REFUSALS_KEPT; i--;) {
		const struct weft_refusal *refusal = weft_refusal_at(i);

		if (!refusal)
			continue;
		weft_note_begin(out, "refusal");
		weft_note_put_members(out, refusal_members, refusal);
		weft_note_put_text(out, "cause", weft_refusal_cause_name(refusal->cause));
		weft_note_put_address(out, "listen_address", &refusal->listen_address);
		weft_note_put_address(out, "peer_address", &refusal->peer_address);
		weft_note_end(out);
	}
}

static void unpack_refusals(struct weft_note state)
{
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		struct weft_note counts =
			weft_note_child(weft_note_child(state, "refusal_counts"), weft_trtype_name(trtype));

		for (enum weft_refusal_cause cause = 0; cause < WEFT_REFUSAL_CAUSES; cause++)
			weft_refusal_set_count(
				trtype, cause,
				weft_note_number(counts, weft_refusal_cause_name(cause), UINT64_MAX));
	}
	weft_note_for_each(note, state, "refusal") {
		struct weft_refusal refusal = { .listen_address = weft_note_address(note, "listen_address"),
						.peer_address = weft_note_address(note, "peer_address") };

		weft_note_get_members(note, refusal_members, &refusal);
		for (refusal.cause = 0; refusal.cause < WEFT_REFUSAL_CAUSES; refusal.cause++) {
			if (strcmp(weft_refusal_cause_name(refusal.cause), weft_note_text(note, "cause")) ==
			    0)
				weft_refusal_keep(&refusal);
		}
	}
}

/* ---- Poll groups. With fewer reactors, their totals are dealt out among those. ---- */

static const struct weft_note_member group_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "admin_queues", struct weft_poll_group_stats, admin_queues),
	WEFT_NOTE_MEMBER(NUMBER, "io_queues", struct weft_poll_group_stats, io_queues),
	WEFT_NOTE_MEMBER(NUMBER, "completed_io", struct weft_poll_group_stats, completed_io),
	WEFT_NOTE_MEMBER(NUMBER, "tcp_buffer_waits", struct weft_poll_group_stats,
			 buffer_waits[WEFT_TRTYPE_TCP]),
	WEFT_NOTE_MEMBER(NUMBER, "rdma_buffer_waits", struct weft_poll_group_stats,
			 buffer_waits[WEFT_TRTYPE_RDMA]),
	{ 0 },
};

static void pack_groups(struct weft_parcel *out)
{
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		const struct weft_poll_group_stats stats = weft_poll_group_get_stats(i);

		weft_note_begin(out, "poll_group");
		weft_note_put_members(out, group_members, &stats);
		weft_note_end(out);
	}
}

/* Their reactors have no queue yet, and so do not write these. */
static void unpack_groups(struct weft_note state)
{
	unsigned index = 0;

	weft_note_for_each(note, state, "poll_group") {
		struct weft_poll_group *group = weft_poll_group_at(index++ % weft_reactor_count());
		struct weft_poll_group_stats stats;

		weft_note_get_members(note, group_members, &stats);
		group->admin.admin_queues += stats.admin_queues;
		group->admin.io_queues += stats.io_queues;
		weft_counter_add(&group->completed_io, stats.completed_io);
		for (unsigned i = 0; i < WEFT_TRTYPE_COUNT; i++)
			weft_counter_add(&group->buffer_waits[i], stats.buffer_waits[i]);
	}
}

static void pack(struct weft_parcel *out)
{
	weft_host_stats_visit(pack_host, out);
	pack_refusals(out);
	pack_groups(out);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	unpack_refusals(state);
	unpack_groups(state);
	return unpack_hosts(state, error);
}

const struct weft_handover_part weft_statistics_handover = { "statistics", .pack = pack, .unpack = unpack };
