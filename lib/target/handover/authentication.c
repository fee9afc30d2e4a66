#include "target/handover/authentication.h"

#include <errno.h>

#include "crypto/vault.h"
#include "handover/parcel.h"
#include "target/admin/auth.h"
#include "target/admin/auth_transaction.h"
#include "target/handover/fields.h"
#include "target/subsystem/generated_psk.h"

#define NO_MEMORY "there is no memory for a host's authentication"

/* ---- A transaction that is under way ---- */

static const char *const state_names[] = {
	[WEFT_DHCHAP_AWAITS_NEGOTIATE] = "awaits_negotiate",
	[WEFT_DHCHAP_AWAITS_REPLY] = "awaits_reply",
	[WEFT_DHCHAP_AWAITS_SUCCESS2] = "awaits_success2",
	[WEFT_DHCHAP_SUCCEEDED] = "succeeded",
	[WEFT_DHCHAP_FAILED] = "failed",
};

static const struct weft_note_member transaction_members[] = {
	WEFT_NOTE_MEMBER(FLAG, "is_reported", struct weft_auth, reported),
	WEFT_NOTE_MEMBER(TEXT, "lack", struct weft_auth, lack.text),
	WEFT_NOTE_MEMBER(NUMBER, "possible_concatenation", struct weft_auth, chap.possible_concatenation),
	WEFT_NOTE_MEMBER(NUMBER, "concatenation", struct weft_auth, chap.concatenation),
	WEFT_NOTE_MEMBER(FLAG, "has_proof", struct weft_auth, chap.has_proof),
	WEFT_NOTE_MEMBER(FLAG, "is_two_way", struct weft_auth, chap.is_two_way),
	WEFT_NOTE_MEMBER(NUMBER, "id", struct weft_auth, chap.transaction),
	WEFT_NOTE_MEMBER(NUMBER, "sequence_to_host", struct weft_auth, chap.to_host.sequence),
	WEFT_NOTE_MEMBER(BYTES, "challenge_to_host", struct weft_auth, chap.to_host.value),
	WEFT_NOTE_MEMBER(NUMBER, "sequence_to_ctrlr", struct weft_auth, chap.to_ctrlr.sequence),
	WEFT_NOTE_MEMBER(BYTES, "challenge_to_ctrlr", struct weft_auth, chap.to_ctrlr.value),
	WEFT_NOTE_MEMBER(BYTES, "session_key", struct weft_auth, chap.session_key),
	{ 0 },
};

static void pack_transaction(const struct weft_auth *auth, struct weft_parcel *out)
{
	const struct weft_dhchap *chap = &auth->chap;

	weft_note_begin(out, "transaction");
	weft_note_put_members(out, transaction_members, auth);
	weft_note_put_text(out, "state", state_names[chap->state]);
	for (unsigned i = 0; i < chap->choice_count; i++) {
		weft_note_begin(out, "choice");
		weft_note_put_auth_secret(out, "host", &chap->choices[i].host);
		weft_note_put_auth_secret(out, "ctrlr", &chap->choices[i].ctrlr);
		weft_note_put_number(out, "lacks_ctrlr_key", auth->lacks_ctrlr_key[i]);
		weft_note_end(out);
	}
	weft_note_put_number(out, "chosen", chap->chosen);
	weft_note_put_number(out, "hash", chap->hash);
	weft_note_put_number(out, "group", chap->group);
	weft_note_put_auth_secret(out, "psk", &chap->psk);
	weft_note_put_bytes(out, "unread_message", chap->out, chap->out_length);
	if (chap->dh && chap->state == WEFT_DHCHAP_AWAITS_REPLY) {
		uint8_t *room = weft_note_put_room(out, "dh_private", weft_dh_size(chap->group));

		if (room && !weft_dh_export(chap->dh, room, weft_dh_size(chap->group)))
			weft_parcel_fail(out, -ENOMEM, NO_MEMORY);
	}
	weft_note_end(out);
}

static void unpack_state(struct weft_note note, struct weft_dhchap *chap)
{
	const char *name = weft_note_text(note, "state");

	chap->state = WEFT_DHCHAP_AWAITS_NEGOTIATE;
	while (chap->state < WEFT_DHCHAP_FAILED && strcmp(state_names[chap->state] ?: "?", name) != 0)
		chap->state++;
	weft_note_require(note, "state",
			  strcmp(state_names[chap->state] ?: "", name) == 0 &&
				  (chap->state == WEFT_DHCHAP_AWAITS_NEGOTIATE ||
				   chap->state == WEFT_DHCHAP_FAILED || chap->hash));
	if (chap->state == WEFT_DHCHAP_FAILED)
		chap->fault = "it had failed before the upgrade";
}

static int unpack_transaction(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	struct weft_auth *auth = weft_auth_create(queue);

	if (!auth)
		return weft_fail(error, -ENOMEM, NO_MEMORY);

	struct weft_dhchap *chap = &auth->chap;
	struct weft_bytes private_value;

	weft_note_get_members(note, transaction_members, auth);
	auth->lack.code = auth->lack.text[0] ? -ENOKEY : 0;
	weft_note_for_each(choice, note, "choice") {
		if (!weft_note_require(note, "choice", chap->choice_count < WEFT_DHCHAP_CHOICES_MAX))
			break;
		weft_note_get_auth_secret(choice, "host", &chap->choices[chap->choice_count].host);
		weft_note_get_auth_secret(choice, "ctrlr", &chap->choices[chap->choice_count].ctrlr);
		auth->lacks_ctrlr_key[chap->choice_count++] = weft_note_number(choice, "lacks_ctrlr_key", 1);
	}
	chap->chosen = (unsigned)weft_note_number(note, "chosen", WEFT_DHCHAP_CHOICES_MAX - 1);
	chap->hash = weft_note_number(note, "hash", WEFT_SHA512);
	chap->group = weft_note_number(note, "group", WEFT_FFDHE8192);
	weft_note_get_auth_secret(note, "psk", &chap->psk);
	chap->out_length =
		(uint32_t)weft_note_copy_up_to(note, "unread_message", chap->out, sizeof(chap->out));
	unpack_state(note, chap);
	if (chap->state != WEFT_DHCHAP_AWAITS_REPLY || chap->group == WEFT_DH_NULL)
		return 0;
	private_value.data = weft_note_bytes(note, "dh_private", &private_value.length);
	chap->dh = weft_dh_import(chap->group, private_value);
	return chap->dh ? 0 : weft_fail(error, -EPROTO, "the handover's field \"dh_private\" cannot be used");
}

/* ---- A queue's part ---- */

static const struct weft_note_member info_members[] = {
	WEFT_NOTE_MEMBER(FLAG, "needs_tls", struct weft_auth_info, needs_tls),
	WEFT_NOTE_MEMBER(FLAG, "has_generated_psk", struct weft_auth_info, has_generated_psk),
	WEFT_NOTE_MEMBER(FLAG, "is_awaited", struct weft_auth_info, awaited),
	{ 0 },
};

void weft_authentication_pack(const struct weft_queue *queue, struct weft_parcel *out)
{
	const struct weft_auth_info *info = &queue->admin.auth_info;

	if (!queue->admin.binding.ctrlr)
		return;
	weft_note_begin(out, "authentication");
	weft_note_put_members(out, info_members, info);
	weft_note_put_number(out, "hash", info->hash);
	weft_note_put_number(out, "group", info->group);
	weft_note_put_number(out, "is_left_to_close", weft_auth_is_left_to_close(queue));
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++)
		weft_note_put_text(out, weft_secret_role_name(role), info->key_names[role]);
	if (queue->admin.auth)
		pack_transaction(queue->admin.auth, out);
	weft_note_end(out);
	if (queue->admin.auth)
		weft_vault_sweep();
}

int weft_authentication_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	struct weft_note own = weft_note_child(note, "authentication");
	struct weft_note transaction = weft_note_child(own, "transaction");
	struct weft_auth_info *info = &queue->admin.auth_info;
	int status = 0;

	weft_note_get_members(own, info_members, info);
	info->hash = weft_note_number(own, "hash", WEFT_SHA512);
	info->group = weft_note_number(own, "group", WEFT_FFDHE8192);
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++) {
		const char *name = weft_note_text(own, weft_secret_role_name(role));

		if (*name && !(info->key_names[role] = strdup(name)))
			return weft_fail(error, -ENOMEM, NO_MEMORY);
	}
	if (weft_note_exists(transaction)) {
		status = unpack_transaction(queue, transaction, error);
		weft_vault_sweep();
	}
	if (weft_note_number(own, "is_left_to_close", 1))
		weft_auth_leave_to_close(queue);
	else if (info->awaited || queue->admin.auth)
		weft_auth_start_deadline(queue);
	return status;
}

/* ---- The keys that concatenation has left ---- */

static const struct weft_note_member psk_members[] = {
	WEFT_NOTE_MEMBER(TEXT, "hostnqn", struct weft_generated_psk, hostnqn),
	WEFT_NOTE_MEMBER(TEXT, "digest", struct weft_generated_psk, digest),
	WEFT_NOTE_MEMBER(TEXT, "replaces", struct weft_generated_psk, replaces),
	WEFT_NOTE_MEMBER(BYTES, "origin", struct weft_generated_psk, origin),
	WEFT_NOTE_MEMBER(FLAG, "is_two_way", struct weft_generated_psk, is_two_way),
	WEFT_NOTE_MEMBER(FLAG, "is_overage", struct weft_generated_psk, is_overage),
	{ 0 },
};

void weft_generated_psks_pack(struct weft_parcel *out)
{
	uint64_t now_ns = weft_reactor_now_ns(weft_admin_reactor());

	for (const struct weft_generated_psk *psk = NULL; (psk = weft_generated_psk_next(psk));) {
		weft_note_begin(out, "generated_psk");
		weft_note_put_text(out, "subnqn", psk->subsystem->nqn);
		weft_note_put_members(out, psk_members, psk);
		weft_note_put_number(out, "hash", psk->hash);
		weft_note_put_number(out, "group", psk->group);
		weft_note_put_number(out, "left_ns",
				     psk->expiry.due_ns - WEFT_MIN(now_ns, psk->expiry.due_ns));
		weft_note_put_auth_secret(out, "secret", &psk->secret);
		weft_note_end(out);
	}
	weft_vault_sweep();
}

static int unpack_psk(struct weft_note note, struct weft_error *error)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(weft_note_text(note, "subnqn"));

	if (!subsystem || !weft_subsystem_generated_psks(subsystem, weft_note_text(note, "hostnqn")))
		return weft_fail(error, -EPROTO, "the handover has a key of a host that is not allowed");

	struct weft_generated_psk *psk = weft_vault_alloc(sizeof(*psk));

	if (!psk)
		return weft_fail(error, -ENOMEM, NO_MEMORY);
	weft_note_get_members(note, psk_members, psk);
	psk->subsystem = subsystem;
	psk->hash = weft_note_number(note, "hash", WEFT_SHA512);
	psk->group = weft_note_number(note, "group", WEFT_FFDHE8192);
	weft_note_get_auth_secret(note, "secret", &psk->secret);
	weft_generated_psk_enter(psk, weft_note_number(note, "left_ns", UINT64_MAX / 2));
	return 0;
}

int weft_generated_psks_unpack(struct weft_note state, struct weft_error *error)
{
	int status = 0;

	weft_note_for_each(note, state, "generated_psk")
		status = status ?: unpack_psk(note, error);
	weft_vault_sweep();
	return status;
}
