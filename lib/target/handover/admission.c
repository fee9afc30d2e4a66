#include "target/handover/admission.h"

#include <errno.h>

#include "target/admin/auth.h"
#include "target/handover/authentication.h"
#include "target/handover/fields.h"
#include "target/subsystem/ctrlr.h"

static const struct weft_note_member binding_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "qid", struct weft_queue_binding, qid),
	WEFT_NOTE_MEMBER(NUMBER, "entries", struct weft_queue_binding, entries),
	WEFT_NOTE_MEMBER(FLAG, "flow_control", struct weft_queue_binding, flow_control),
	{ 0 },
};

static const struct weft_note_member proof_members[] = {
	WEFT_NOTE_MEMBER(TEXT, "hostnqn", struct weft_psk_proof, parties.hostnqn),
	WEFT_NOTE_MEMBER(TEXT, "subnqn", struct weft_psk_proof, parties.subnqn),
	WEFT_NOTE_MEMBER(TEXT, "generated", struct weft_psk_proof, parties.generated),
	WEFT_NOTE_MEMBER(BYTES, "fingerprint", struct weft_psk_proof, fingerprint),
	{ 0 },
};

static bool has_changed_nothing(const struct weft_request *request)
{
	enum weft_wait wait = request->admin.kept_for;

	return wait == WEFT_WAIT_EVENT || wait == WEFT_WAIT_CONNECT || wait == WEFT_WAIT_NAMESPACE;
}

int weft_admission_check_still(const struct weft_queue *queue, struct weft_error *error)
{
	weft_list_for_each(request, &queue->admin.kept, struct weft_request, admin.kept_link) {
		if (!has_changed_nothing(request))
			return weft_fail(error, -EAGAIN, "a command of the host at %s waits for %s",
					 weft_address_format(&queue->peer_address).full,
					 weft_waits_format(1U << request->admin.kept_for).text);
	}
	return 0;
}

void weft_admission_pack(const struct weft_queue *queue, struct weft_parcel *out)
{
	const struct weft_queue_binding *binding = &queue->admin.binding;

	if (binding->ctrlr) {
		weft_note_begin(out, "binding");
		weft_note_put_text(out, "subnqn", binding->subsystem->nqn);
		weft_note_put_number(out, "cntlid", binding->ctrlr->info.cntlid);
		weft_note_put_members(out, binding_members, binding);
		weft_note_end(out);
	}
	if (queue->psk) {
		weft_note_begin(out, "tls_proof");
		weft_note_put_members(out, proof_members, queue->psk);
		weft_note_end(out);
	}
	weft_note_put_number(out, "was_refused", queue->admin.refused);
	weft_authentication_pack(queue, out);
}

bool weft_admission_unpack_proof(struct weft_note note, struct weft_psk_proof *proof)
{
	struct weft_note own = weft_note_child(note, "tls_proof");

	weft_note_get_members(own, proof_members, proof);
	return weft_note_exists(own);
}

static int join(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(weft_note_text(note, "subnqn"));
	uint16_t cntlid = (uint16_t)weft_note_number(note, "cntlid", WEFT_CNTLID_MAX);
	struct weft_ctrlr *ctrlr = subsystem ? weft_ctrlr_find(subsystem, cntlid) : NULL;

	if (!ctrlr)
		return weft_fail(error, -EPROTO, "the handover has a queue without its controller");

	struct weft_queue_binding binding = { ctrlr, &ctrlr->view, subsystem, ctrlr->access };

	weft_note_get_members(note, binding_members, &binding);
	if (binding.entries < 2 || binding.entries > queue->entries_max ||
	    weft_ctrlr_find_queue(ctrlr, binding.qid) ||
	    (binding.qid && weft_subsystem_is_discovery(subsystem)))
		return weft_fail(error, -EPROTO,
				 "the handover's queue %u of controller %u of %s makes no sense", binding.qid,
				 cntlid, subsystem->nqn);
	queue->admin.binding = binding;
	weft_ctrlr_attach_queue(queue);
	return 0;
}

int weft_admission_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	struct weft_note binding = weft_note_child(note, "binding");

	queue->admin.refused = weft_note_number(note, "was_refused", 1);
	if (!weft_note_exists(binding))
		return 0;
	return join(queue, binding, error) ?: weft_authentication_unpack(queue, note, error);
}

static int check_admin_queues(struct weft_note state, struct weft_error *error)
{
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));) {
		weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
			if (!weft_ctrlr_find_queue(ctrlr, 0))
				return weft_fail(error, -EPROTO,
						 "the handover lacks the admin queue of controller %u of %s",
						 ctrlr->info.cntlid, subsystem->nqn);
		}
	}
	return 0;
}

const struct weft_handover_part weft_admission_handover = { "admission", .unpack = check_admin_queues };
