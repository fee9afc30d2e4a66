/*
 * A gateway's exports (see bdev/export.h). They live in admin context, and the keeper takes the admin lock to
 * work on them. While it has let go, only one whose turn is under way is sure to stay.
 */
#include <errno.h>
#include <inttypes.h>

#include "bdev/backend.h"
#include "bdev/rbd/gateway.h"
#include "handover/inheritance.h"
#include "util/common.h"

/* Below the silence after which a gateway is fenced. */
#define CURRENT_NS (5 * WEFT_NS_PER_SEC)

enum claim {
	CLAIM_WANTED,
	CLAIM_OFFERED, /* in the record that is being stored */
	CLAIM_GRANTED,
	CLAIM_REFUSED,
};

enum stage {
	TURN_NEW,
	TURN_DUE,      /* the roster has been read since it was asked for */
	TURN_PROPOSED, /* and stored, in `turn_revision` or before */
};

struct export
{
	struct weft_export base;
	struct weft_gateway *gateway;
	struct weft_list link;
	struct weft_export_identity identity;

	enum claim claim;
	uint64_t deciding_call;     /* a conflict counts once this has shown that the other gateway lives */
	struct weft_error *refusal; /* the opener's */

	struct weft_export_user *user;
	void *record; /* NULL for none */
	size_t record_size;
	bool is_settling;

	struct weft_export_turn *turn;
	enum stage stage;
	uint64_t turn_revision;
};

static struct export *export_of(struct weft_export *base)
{
	return weft_container_of(base, struct export, base);
}

static struct weft_roster_key key_of(const struct export *export)
{
	return weft_roster_export_key(&export->identity.uuid);
}

static void wake_keeper(struct weft_gateway *gateway)
{
	gateway->has_errands = true;
	sem_post(&gateway->wakeup);
}

/* ---- Records ---- */

static int give_to_user(struct export *export, struct weft_error *error)
{
	struct weft_error fault;
	int status = export->user && export->user->adopt
			     ? export->user->adopt(export->user, export->record, export->record_size, &fault)
			     : 0;

	export->is_settling = status == -EINPROGRESS;
	if (status == 0 || export->is_settling)
		return 0;
	return weft_roster_reject(&export->gateway->roster, key_of(export), fault.text, error);
}

static bool has_record(const struct export *export, const struct weft_roster_entry *entry)
{
	if (!entry || !export->record)
		return !entry && !export->record;
	return entry->size == export->record_size && memcmp(entry->record, export->record, entry->size) == 0;
}

static int adopt(struct export *export, const struct weft_roster_entry *entry, struct weft_error *error)
{
	void *copy = entry ? malloc(entry->size ?: 1) : NULL;

	if (entry && !copy)
		return weft_fail(error, -ENOMEM, "no memory for the reservations");
	free(export->record);
	export->record = entry ? memcpy(copy, entry->record, entry->size) : NULL;
	export->record_size = entry ? entry->size : 0;
	return give_to_user(export, error);
}

static int adopt_all(struct weft_gateway *gateway, struct weft_error *error)
{
	bool is_settled = true;

	weft_list_for_each(export, &gateway->exports, struct export, link) {
		const struct weft_roster_entry *entry = weft_roster_find(&gateway->roster, key_of(export));

		if (!export->is_settling && !has_record(export, entry) && adopt(export, entry, error))
			return error->code;
		is_settled &= !export->is_settling;
	}
	if (is_settled)
		gateway->settled_revision = gateway->roster.revision;
	return 0;
}

int weft_rbd_exports_adopt(struct weft_gateway *gateway, struct weft_error *error)
{
	if (!weft_gateway_lock_admin(gateway)) {
		gateway->settled_revision = gateway->roster.revision;
		return 0;
	}

	int status = adopt_all(gateway, error);

	weft_gateway_unlock_admin(gateway);
	return status;
}

/* ---- Claims ---- */

static struct weft_gateway_record *describe(const struct weft_gateway *gateway, bool with_exports)
{
	struct weft_gateway_record *record =
		malloc(weft_gateway_record_size(with_exports ? gateway->export_count : 0));

	if (!record)
		return NULL;
	*record = gateway->record;
	if (!with_exports)
		return record;
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		if (export->claim == CLAIM_OFFERED || export->claim == CLAIM_GRANTED)
			weft_gateway_record_exports(record)[record->export_count++] = export->identity;
	}
	return record;
}

static void move_claims(struct weft_gateway *gateway, enum claim from, enum claim to)
{
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		if (export->claim == from)
			export->claim = to;
	}
}

struct weft_gateway_record *weft_rbd_exports_describe(struct weft_gateway *gateway)
{
	if (!weft_gateway_lock_admin(gateway))
		return describe(gateway, false);
	move_claims(gateway, CLAIM_OFFERED, CLAIM_WANTED);

	struct weft_gateway_record *record = describe(gateway, true);

	weft_gateway_unlock_admin(gateway);
	return record;
}

static bool is_contested(const struct export *export)
{
	const struct weft_gateway *gateway = export->gateway;

	weft_roster_for_each(entry, &gateway->roster) {
		if (weft_gateway_is_rival(gateway, entry) &&
		    weft_gateway_check_export(&export->identity, entry->record, export->refusal))
			return true;
	}
	return false;
}

/* Returns whether any claim is still open. The roster has been read since the last roll call. */
static bool review_claims(struct weft_gateway *gateway)
{
	bool is_open = false;

	move_claims(gateway, CLAIM_OFFERED, CLAIM_WANTED);
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		if (export->claim != CLAIM_WANTED)
			continue;
		export->deciding_call = export->deciding_call ?: gateway->calls_begun + 1;
		if (!is_contested(export))
			export->claim = CLAIM_OFFERED;
		else if (weft_peers_await_call(gateway, export->deciding_call))
			export->claim = CLAIM_REFUSED;
		else
			is_open = true;
	}
	return is_open;
}

static int store_if_changed(struct weft_gateway *gateway, const struct weft_gateway_record *record,
			    struct weft_error *error)
{
	const struct weft_roster_key key = weft_roster_gateway_key(gateway->id);
	const struct weft_roster_entry *stored = weft_roster_find(&gateway->roster, key);
	size_t size = weft_gateway_record_size(record->export_count);

	if (stored->size == size && memcmp(stored->record, record, size) == 0)
		return 0;
	return weft_roster_put(&gateway->roster, key, record, size, error)
		       ?: weft_gateway_refresh(gateway, error);
}

static int run_claims(struct weft_gateway *gateway, bool *is_open, struct weft_error *error)
{
	if (!weft_gateway_lock_admin(gateway))
		return 0;
	*is_open |= review_claims(gateway);

	struct weft_gateway_record *record = describe(gateway, true);
	uint64_t closings = gateway->export_closings;

	weft_gateway_unlock_admin(gateway);

	int status = record ? store_if_changed(gateway, record, error)
			    : weft_fail(error, -ENOMEM, "no memory for this gateway's record");

	free(record);
	if (status || !weft_gateway_lock_admin(gateway))
		return status;
	/* One that was opened just before its claim was reviewed has yet to see its record. */
	status = adopt_all(gateway, error);
	if (status == 0)
		move_claims(gateway, CLAIM_OFFERED, CLAIM_GRANTED);
	gateway->is_changing = closings != gateway->export_closings;
	weft_gateway_unlock_admin(gateway);
	return status;
}

/* ---- Turns ---- */

static void end_turn(struct export *export, const struct weft_error *failure)
{
	struct weft_export_turn *turn = export->turn;

	export->turn = NULL;
	turn->ended(turn, failure);
}

/* From the start each time, as the end of a turn may close exports. */
static struct export *first_with(struct weft_gateway *gateway, bool (*matches)(const struct export *export))
{
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		if (export->turn && matches(export))
			return export;
	}
	return NULL;
}

static bool is_any(const struct export *export)
{
	return true;
}

/* Every gateway sees each record, and so gives each notice and makes each abort. */
static bool can_go_on(const struct export *export)
{
	struct weft_gateway *gateway = export->gateway;

	return export->stage != TURN_NEW &&
	       weft_peers_await_revision(gateway, export->stage == TURN_DUE ? gateway->roster.revision
									    : export->turn_revision);
}

/* Lets go of the admin lock meanwhile. The turn keeps the bdev open, and so the gateway attached. */
static int store_proposal(struct export *export, void *record, size_t size, struct weft_error *error)
{
	struct weft_gateway *gateway = export->gateway;

	weft_gateway_unlock_admin(gateway);

	int stored = weft_roster_put(&gateway->roster, key_of(export), record, size, error);
	int status = stored ?: weft_gateway_refresh(gateway, error);

	free(record);
	weft_gateway_lock_admin(gateway);
	if (status == 0) {
		export->stage = TURN_PROPOSED;
		export->turn_revision = gateway->roster.revision;
	} else if (stored != -ERANGE) {
		if (status == -ESHUTDOWN)
			weft_gateway_shut_out(gateway);
		end_turn(export, error);
	}
	return status;
}

static int run_turns(struct weft_gateway *gateway, bool *is_open, struct weft_error *error)
{
	int status = 0;

	if (!weft_gateway_lock_admin(gateway))
		return 0;
	for (struct export *export; status == 0 && (export = first_with(gateway, can_go_on));) {
		void *record;
		size_t size = export->stage == TURN_DUE ? export->turn->propose(export->turn, &record) : 0;

		if (size)
			status = store_proposal(export, record, size, error);
		else
			end_turn(export, NULL);
	}
	*is_open |= first_with(gateway, is_any) != NULL;
	weft_gateway_unlock_admin(gateway);
	return status;
}

void weft_rbd_exports_fail_turns(struct weft_gateway *gateway, const struct weft_error *cause)
{
	if (!weft_gateway_lock_admin(gateway))
		return;
	for (struct export *export; (export = first_with(gateway, is_any));)
		end_turn(export, cause);
	weft_gateway_unlock_admin(gateway);
}

/* Returns whether the roster must be read for a claim or a turn. */
static bool admit_errands(struct weft_gateway *gateway)
{
	bool needs_roster = gateway->is_changing;

	weft_list_for_each(export, &gateway->exports, struct export, link) {
		needs_roster |= export->claim == CLAIM_WANTED || export->claim == CLAIM_OFFERED;
		if (export->turn && export->stage == TURN_NEW) {
			export->stage = TURN_DUE;
			needs_roster = true;
		}
	}
	return needs_roster;
}

int weft_rbd_exports_run(struct weft_gateway *gateway, struct weft_error *error)
{
	bool is_open = false;

	if (!atomic_exchange(&gateway->has_errands, false) || !weft_gateway_lock_admin(gateway))
		return 0;

	bool needs_roster = admit_errands(gateway) || gateway->must_refresh;

	weft_gateway_unlock_admin(gateway);

	int status = needs_roster
			     ? weft_gateway_refresh(gateway, error) ?: run_claims(gateway, &is_open, error)
			     : weft_rbd_exports_adopt(gateway, error);

	status = status ?: run_turns(gateway, &is_open, error);
	if (is_open || status)
		gateway->has_errands = true;
	return status;
}

/* ---- A live upgrade ---- */

bool weft_rbd_exports_are_idle(const struct weft_gateway *gateway)
{
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		if (export->turn || export->is_settling)
			return false;
	}
	return true;
}

void weft_rbd_exports_pack(const struct weft_gateway *gateway, struct weft_parcel *out)
{
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		if (!export->record)
			continue;
		weft_note_begin(out, "reservations");
		weft_note_put_bytes(out, "uuid", &export->identity.uuid, sizeof(export->identity.uuid));
		weft_note_put_bytes(out, "record", export->record, export->record_size);
		weft_note_end(out);
	}
}

int weft_rbd_exports_unpack(struct weft_gateway *gateway, struct weft_note note, struct weft_error *error)
{
	weft_note_for_each(each, note, "reservations") {
		struct weft_roster_entry entry = { 0 };
		struct weft_uuid uuid;

		weft_note_copy_bytes(each, "uuid", &uuid, sizeof(uuid));
		entry.record = (void *)(weft_note_bytes(each, "record", &entry.size) ?: "");
		weft_list_for_each(export, &gateway->exports, struct export, link) {
			if (!weft_uuid_equal(&export->identity.uuid, &uuid) ||
			    adopt(export, &entry, error) == 0)
				continue;
			if (error->code == -EILSEQ)
				weft_fail(error, -EPROTO, "the handover has damaged reservations for bdev %s",
					  gateway->opts->name);
			return error->code;
		}
	}
	return 0;
}

/* ---- The user's side ---- */

void weft_rbd_exports_set_shut_out(struct weft_gateway *gateway, bool is_shut_out)
{
	weft_list_for_each(export, &gateway->exports, struct export, link) {
		export->base.is_shut_out = is_shut_out;
		if (is_shut_out && export->user)
			export->user->shut_out(export->user);
	}
}

static int attach(struct weft_export *base, struct weft_export_user *user, struct weft_error *error)
{
	export_of(base)->user = user;
	return give_to_user(export_of(base), error);
}

static void settle(struct weft_export *base)
{
	export_of(base)->is_settling = false;
	wake_keeper(export_of(base)->gateway);
}

static void take_turn(struct weft_export *base, struct weft_export_turn *turn)
{
	struct export *export = export_of(base);

	export->turn = turn;
	export->stage = TURN_NEW;
	wake_keeper(export->gateway);
}

static void close_export(struct weft_export *base)
{
	struct export *export = export_of(base);
	struct weft_gateway *gateway = export->gateway;

	weft_list_remove(&export->link);
	gateway->export_count--;
	gateway->export_closings++;
	gateway->is_changing = true;
	wake_keeper(gateway);
	free(export->record);
	free(export);
}

static bool is_current(const struct weft_export *base)
{
	const struct export *export = weft_container_of(base, const struct export, base);

	return weft_system_clock_ns() < export->gateway->confirmed_ns + CURRENT_NS;
}

static const struct weft_export_ops ops = { attach, settle, take_turn, close_export, is_current };

static bool is_decided(void *arg)
{
	const struct export *export = arg;

	return export->claim == CLAIM_GRANTED || export->claim == CLAIM_REFUSED ||
	       export->gateway->is_removed || weft_rbd_is_stopping();
}

static int await_claim(struct export *export, struct weft_error *error)
{
	const struct weft_gateway *gateway = export->gateway;
	uint32_t timeout_sec = gateway->cluster->opts.timeout_sec;

	weft_admin_wait(is_decided, export, timeout_sec * UINT64_C(1000));
	if (gateway->is_removed)
		return weft_fail(error, -ENODEV, "bdev %s was removed meanwhile; the log may say why",
				 gateway->opts->name);
	if (export->claim == CLAIM_GRANTED)
		return 0;
	if (export->claim == CLAIM_REFUSED)
		return error->code;
	if (weft_rbd_is_stopping())
		return weft_fail(error, -ECANCELED, "the target is stopping");
	return weft_fail(error, -ETIMEDOUT,
			 "the Ceph cluster has not answered within %" PRIu32
			 " s, so the image's other gateways cannot be told: check `ceph status`",
			 timeout_sec);
}

struct weft_export *weft_rbd_export_open(struct weft_gateway *gateway,
					 const struct weft_export_identity *identity,
					 struct weft_error *error)
{
	if (gateway->export_count == WEFT_GATEWAY_EXPORTS_MAX) {
		weft_fail(error, -ENOSPC,
			  "bdev %s is under %d namespaces, which is the limit for a Ceph image",
			  gateway->opts->name, WEFT_GATEWAY_EXPORTS_MAX);
		return NULL;
	}

	struct export *export = weft_bdev_allocate(sizeof(*export), error);

	if (!export)
		return NULL;
	*export = (struct export){
		.base = { &ops, .has_record = gateway->is_member, .is_shut_out = gateway->is_shut_out },
		.gateway = gateway,
		.identity = *identity,
		.claim = gateway->is_member && !weft_is_taking_over() ? CLAIM_WANTED : CLAIM_GRANTED,
		.refusal = error,
	};
	weft_list_append(&gateway->exports, &export->link);
	gateway->export_count++;
	wake_keeper(gateway);
	if (await_claim(export, error) == 0)
		return &export->base;
	close_export(&export->base);
	return NULL;
}
