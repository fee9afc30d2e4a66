#include "target/subsystem/reservation/reservation.h"

#include <errno.h>

#include "handover/inheritance.h"
#include "target/subsystem/access.h"

static const struct weft_reservation_state empty;
static struct weft_index paths;

const struct weft_reservation_state *
weft_reservation_state_or_empty(const struct weft_reservation_state *state)
{
	return state ?: &empty;
}

const struct weft_reservation_state *weft_reservations_state(const struct weft_reservations *reservations)
{
	return weft_reservation_state_or_empty(reservations ? reservations->state : NULL);
}

struct weft_reservation_state *weft_reservation_state_copy(const struct weft_reservation_state *state)
{
	struct weft_reservation_state *copy = malloc(weft_reservation_state_size(state->count + 1));

	return copy ? memcpy(copy, state, weft_reservation_state_size(state->count)) : NULL;
}

static void notify(const struct weft_reservations *reservations, const struct weft_reservation_state *old,
		   const struct weft_reservation_effects *effects, const struct weft_host_identity *sender)
{
	const struct weft_reservation_state *state = weft_reservations_state(reservations);
	const struct weft_ns *ns = reservations->ns;

	weft_list_for_each(ctrlr, &ns->subsystem->ctrlrs, struct weft_ctrlr, link) {
		const struct weft_host_identity *host = &ctrlr->identity;

		if (weft_ctrlr_find_ns(ctrlr, ns->opts.nsid) == ns &&
		    (!sender || memcmp(host, sender, sizeof(*host)) != 0) && weft_registrant_find(old, host))
			weft_reservation_notify(ctrlr, ns->opts.nsid,
						weft_registrant_find(state, host) ? effects->to_remaining
										  : effects->to_removed);
	}
}

static void end_abort(void *owner)
{
	struct weft_reservations *reservations = owner;

	free(reservations->before_abort);
	reservations->before_abort = NULL;
	weft_access_refresh_ns(reservations->ns);
	reservations->aborted(reservations);
}

void weft_reservations_replace(struct weft_reservations *reservations, struct weft_reservation_state *state,
			       const struct weft_reservation_effects *effects,
			       const struct weft_host_identity *sender, struct weft_access_barrier *barrier,
			       void (*aborted)(struct weft_reservations *reservations))
{
	struct weft_reservation_state *old = reservations->state;

	reservations->state = state;
	reservations->before_abort = barrier ? old : NULL;
	weft_access_refresh_ns(reservations->ns);
	notify(reservations, weft_reservation_state_or_empty(old), effects, sender);
	if (!barrier) {
		free(old);
		return;
	}
	reservations->aborted = aborted;
	barrier->done = end_abort;
	barrier->owner = reservations;
	weft_access_barrier_start(barrier);
}

bool weft_reservations_are_stored(const struct weft_reservations *reservations)
{
	return reservations && (reservations->path[0] || reservations->export);
}

bool weft_reservation_is_kept(const struct weft_reservation_state *state)
{
	return state->persists || weft_context.opts.keep_reservations;
}

struct weft_reservations *weft_reservations_create(const char *path)
{
	struct weft_reservations *reservations = calloc(1, sizeof(*reservations) + strlen(path) + 1);

	if (!reservations)
		return NULL;
	weft_list_init(&reservations->commands);
	weft_list_init(&reservations->revocations);
	weft_work_queue_init(&reservations->work_queue, 1);
	memcpy(reservations->path, path, strlen(path) + 1);
	return reservations;
}

struct weft_reservations *weft_reservations_open(const char *path, enum weft_reservations_use use,
						 struct weft_error *error)
{
	struct weft_reservations *reservations = weft_reservations_create(path);
	int status = reservations ? weft_index_add(&paths, reservations->path) : -ENOMEM;

	if (status) {
		free(reservations);
		weft_fail(error, status, "ptpl_file %.400s cannot be used: %s", path,
			  status == -EEXIST ? "another namespace has it" : "out of memory");
		return NULL;
	}
	/* The file is still the predecessor's, which hands over what is in force. */
	if (weft_is_taking_over())
		return reservations;
	weft_admin_unlock();
	status = weft_reservation_file_prepare(path, use, error);
	if (status == 0 && use != WEFT_RESERVATIONS_RENEW)
		status = weft_reservation_file_read(path, &reservations->state, &reservations->owner, error);
	weft_admin_lock();
	if (!weft_reservation_is_kept(weft_reservations_state(reservations))) {
		free(reservations->state);
		reservations->state = NULL;
	}
	if (status == 0)
		return reservations;
	weft_reservations_close(reservations);
	return NULL;
}

void weft_reservations_close(struct weft_reservations *reservations)
{
	if (!reservations)
		return;
	if (reservations->path[0])
		weft_index_remove(&paths, reservations->path);
	free(reservations->state);
	free(reservations);
}

const char *weft_reservations_path(const struct weft_reservations *reservations)
{
	return reservations && reservations->path[0] ? reservations->path : NULL;
}

int weft_reservations_check_owner(const struct weft_reservations *reservations, const struct weft_uuid *uuid,
				  struct weft_error *error)
{
	char text[WEFT_UUID_TEXT_SIZE];

	if (!weft_reservations_path(reservations) || !weft_reservations_state(reservations)->count ||
	    weft_uuid_equal(&reservations->owner, uuid))
		return 0;
	weft_uuid_format(&reservations->owner, text);
	return weft_fail(
		error, -EINVAL,
		"ptpl_file %.400s holds the reservations of another namespace, with uuid %s: give that "
		"uuid, or another file",
		reservations->path, text);
}

uint8_t weft_reservations_describe(const struct weft_reservations *reservations)
{
	return WEFT_RESCAP_ALL_TYPES | WEFT_RESCAP_IGNORE_KEY_AS_OF_1_3 |
	       (weft_reservations_are_stored(reservations) ? WEFT_RESCAP_PERSISTENCE : 0);
}

unsigned weft_reservations_access(const struct weft_reservations *reservations,
				  const struct weft_ctrlr *ctrlr)
{
	const struct weft_reservation_state *state = weft_reservations_state(reservations);
	const struct weft_host_identity *host = &ctrlr->identity;
	bool is_preempted = reservations && reservations->before_abort &&
			    weft_registrant_find(reservations->before_abort, host) &&
			    !weft_registrant_find(state, host);

	return (weft_reservation_allows(state, host, false) ? 0 : WEFT_ACCESS_NO_READS) |
	       (weft_reservation_allows(state, host, true) ? 0 : WEFT_ACCESS_NO_WRITES) |
	       (is_preempted ? WEFT_ACCESS_PREEMPTED : 0);
}
