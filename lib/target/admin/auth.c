/*
 * DH-HMAC-CHAP on a queue. Each message from the host is a job for a worker, whose command is answered when
 * it returns. Whatever goes wrong closes the queue, as soon as the host has been told or its time is up.
 */
#include "target/admin/auth.h"

#include "crypto/vault.h"
#include "target/admin/admin.h"
#include "target/admin/auth_transaction.h"
#include "target/subsystem/credentials.h"
#include "target/subsystem/queues.h"
#include "util/iov.h"
#include "util/log.h"

#define DEADLINE_NS (10 * WEFT_NS_PER_SEC)
#define AUTHENTICATION_FAILED "it failed to authenticate again"
#define KEY_TAKEN_AWAY "its key was taken away meanwhile"

/* Narrow, so that strangers cannot take many CPUs. */
static struct weft_work_queue work_queue = { .width = 2, .link = WEFT_LIST_INIT(work_queue.link) };

static struct weft_credentials credentials_of(const struct weft_queue *queue)
{
	const struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;

	return weft_credentials_of(ctrlr->subsystem, ctrlr->hostnqn, WEFT_DHCHAP_KEY);
}

static void report_failure(struct weft_queue *queue, const char *reason)
{
	const struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;
	struct weft_auth *auth = queue->admin.auth;

	if (auth && auth->reported)
		return;
	weft_log_limited(WEFT_LOG_WARNING, "host %s at %s failed to authenticate on queue %u of %s: %s",
			 ctrlr->hostnqn, weft_address_format(&queue->peer_address).full,
			 queue->admin.binding.qid, ctrlr->subsystem->nqn, reason);
	weft_refusal_note_queue(queue, NULL, NULL, WEFT_REFUSED_AUTHENTICATION, reason);
	if (auth)
		auth->reported = true;
}

static void overdue(struct weft_timer *timer)
{
	struct weft_queue *queue = weft_container_of(timer, struct weft_queue, admin.auth_timer);

	report_failure(queue, "it has not done so within 10 seconds");
	weft_queue_evict(queue, AUTHENTICATION_FAILED);
}

void weft_auth_start_deadline(struct weft_queue *queue)
{
	if (!weft_timer_running(&queue->admin.auth_timer))
		weft_timer_start(weft_admin_reactor(), &queue->admin.auth_timer, DEADLINE_NS, overdue);
}

bool weft_auth_demand(struct weft_queue *queue)
{
	struct weft_auth_info *info = &queue->admin.auth_info;

	/* A generated key is proof enough, and Linux would fail such a queue if it were asked for more. */
	info->awaited = !info->has_generated_psk && credentials_of(queue).count;
	if (info->awaited)
		weft_auth_start_deadline(queue);
	return info->awaited;
}

static void destroy(struct weft_auth *auth)
{
	weft_dhchap_fini(&auth->chap);
	weft_vault_free(auth);
}

static void end_transaction(struct weft_queue *queue)
{
	struct weft_auth *auth = queue->admin.auth;

	weft_timer_stop(weft_admin_reactor(), &queue->admin.auth_timer);
	queue->admin.auth = NULL;
	if (auth && auth->sending)
		auth->cancelled = true;
	else if (auth)
		destroy(auth);
}

bool weft_auth_note_key(struct weft_queue *queue, enum weft_secret_role role, const struct weft_key *key)
{
	char **name = &queue->admin.auth_info.key_names[role];
	size_t size = key ? strlen(key->name) + 1 : 0;

	free(*name);
	*name = key ? malloc(size) : NULL;
	return !key || (*name && memcpy(*name, key->name, size));
}

void weft_auth_end(struct weft_queue *queue)
{
	end_transaction(queue);
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++)
		weft_auth_note_key(queue, role, NULL);
}

static void add_choice(struct weft_auth *auth, const struct weft_credential *credential)
{
	struct weft_dhchap *chap = &auth->chap;
	struct weft_dhchap_secrets *choice = &chap->choices[chap->choice_count];
	struct weft_error missing;

	if (weft_key_get_secret(credential->key, WEFT_DHCHAP_KEY, &choice->host, &auth->lack))
		return;
	if (weft_key_get_secret(credential->ctrlr_key, WEFT_DHCHAP_CTRLR_KEY, &choice->ctrlr, &missing)) {
		auth->lacks_ctrlr_key[chap->choice_count] = true;
		weft_log_limited(WEFT_LOG_WARNING, "host %s on %s: %s", chap->hostnqn, chap->subnqn,
				 missing.text);
	}
	chap->choice_count++;
}

static enum weft_auth_concatenation possible_concatenation(const struct weft_queue *queue)
{
	const struct weft_auth_info *info = &queue->admin.auth_info;

	if (queue->admin.binding.qid || queue->listen_address.trtype != WEFT_TRTYPE_TCP)
		return WEFT_AUTH_NO_CONCATENATION;
	if (info->has_generated_psk)
		return WEFT_AUTH_REPLACE_PSK;
	return info->awaited && !queue->psk ? WEFT_AUTH_NEW_PSK : WEFT_AUTH_NO_CONCATENATION;
}

struct weft_auth *weft_auth_create(struct weft_queue *queue)
{
	const struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;
	struct weft_auth *auth = queue->admin.auth = weft_vault_alloc(sizeof(*auth));

	if (!auth)
		return NULL;
	auth->queue = queue;
	auth->chap.policy = weft_context.opts.dhchap;
	auth->chap.possible_concatenation = possible_concatenation(queue);
	auth->chap.needs_concatenation = queue->admin.auth_info.needs_tls;
	memcpy(auth->chap.hostnqn, ctrlr->hostnqn, sizeof(auth->chap.hostnqn));
	memcpy(auth->chap.subnqn, ctrlr->subnqn, sizeof(ctrlr->subnqn));
	return auth;
}

/* The keys are those of this moment, so a host that authenticates again meets the new ones. */
static struct weft_auth *begin(struct weft_queue *queue)
{
	const struct weft_credentials all = credentials_of(queue);
	struct weft_auth *auth = weft_auth_create(queue);

	if (!auth)
		return NULL;
	for (unsigned i = 0; i < all.count; i++)
		add_choice(auth, &all.each[i]);
	weft_auth_start_deadline(queue);
	return auth;
}

/* The response is posted first, and a closing queue still sends it. */
static void answer_and_close(struct weft_request *request, uint16_t status, const char *reason)
{
	struct weft_queue *queue = request->queue;

	report_failure(queue, reason);
	weft_admin_finish(request, status);
	weft_queue_evict(queue, AUTHENTICATION_FAILED);
}

/* Zeroed if the key that the host has proved was retired or removed meanwhile. */
static struct weft_credential proved_credential(const struct weft_auth *auth)
{
	const struct weft_credentials all = credentials_of(auth->queue);
	struct weft_fingerprint fingerprint;

	return weft_fingerprint_take(&fingerprint, &auth->chap.choices[auth->chap.chosen].host)
		       ? weft_credentials_match(&all, &fingerprint)
		       : (struct weft_credential){ 0 };
}

static void lingered(struct weft_timer *timer)
{
	weft_queue_evict(weft_container_of(timer, struct weft_queue, admin.auth_timer), NULL);
}

void weft_auth_leave_to_close(struct weft_queue *queue)
{
	end_transaction(queue);
	weft_timer_start(weft_admin_reactor(), &queue->admin.auth_timer, DEADLINE_NS, lingered);
}

bool weft_auth_is_left_to_close(const struct weft_queue *queue)
{
	return !queue->admin.auth && weft_timer_running(&queue->admin.auth_timer) &&
	       queue->admin.auth_timer.run == lingered;
}

static void open_queue(const struct weft_dhchap *chap, struct weft_request *request)
{
	struct weft_queue *queue = request->queue;
	struct weft_auth_info *info = &queue->admin.auth_info;

	if (info->awaited)
		weft_connect_open_queue(request);
	info->awaited = false;
	info->hash = chap->hash;
	info->group = chap->group;
	weft_ctrlr_note_arrival(queue);
	end_transaction(queue);
}

static void succeed(struct weft_auth *auth, struct weft_request *request)
{
	const struct weft_credential proved = proved_credential(auth);
	struct weft_queue *queue = auth->queue;

	if (!proved.key || !weft_auth_note_key(queue, WEFT_DHCHAP_KEY, proved.key) ||
	    !weft_auth_note_key(queue, WEFT_DHCHAP_CTRLR_KEY,
				auth->chap.is_two_way ? proved.ctrlr_key : NULL) ||
	    (auth->chap.concatenation && !weft_secure_channel_keep_psk(queue, &auth->chap))) {
		answer_and_close(request, WEFT_NVME_INTERNAL_ERROR,
				 proved.key ? "there is no memory for it" : KEY_TAKEN_AWAY);
		return;
	}
	if (auth->chap.concatenation == WEFT_AUTH_NEW_PSK)
		weft_auth_leave_to_close(queue);
	else
		open_queue(&auth->chap, request);
	weft_admin_finish(request, WEFT_NVME_SUCCESS);
}

/* Why the failure may be ours and not the host's, or NULL. */
static const char *own_fault(const struct weft_auth *auth)
{
	const struct weft_dhchap *chap = &auth->chap;

	if (chap->has_proof)
		return chap->is_two_way && auth->lacks_ctrlr_key[chap->chosen]
			       ? "it asked us to authenticate too, and that key is missing"
			       : NULL;
	if (auth->lack.code)
		return auth->lack.text;
	return !chap->choice_count && auth->queue->admin.auth_info.awaited ? KEY_TAKEN_AWAY : NULL;
}

static void fail(struct weft_auth *auth, struct weft_request *request)
{
	const struct weft_dhchap *chap = &auth->chap;
	const char *excuse = own_fault(auth);

	/* Linux gives up for good if it is told that the authentication has failed. */
	if (excuse) {
		answer_and_close(request, WEFT_NVME_INTERNAL_ERROR, excuse);
		return;
	}
	report_failure(auth->queue, chap->fault);
	if (chap->out_length)
		weft_admin_finish(request, WEFT_NVME_SUCCESS);
	else
		answer_and_close(request, WEFT_NVME_SUCCESS, chap->fault);
}

/* The command has worked, whatever its message meant. The outcome counts once the host has heard it. */
static void conclude(struct weft_auth *auth, struct weft_request *request)
{
	if (auth->chap.state == WEFT_DHCHAP_FAILED)
		fail(auth, request);
	else if (auth->chap.state == WEFT_DHCHAP_SUCCEEDED && !auth->chap.out_length)
		succeed(auth, request);
	else
		weft_admin_finish(request, WEFT_NVME_SUCCESS);
}

static void take_on_worker(struct weft_job *job)
{
	struct weft_auth *auth = weft_container_of(job, struct weft_auth, job);

	if (!auth->cancelled)
		weft_dhchap_take(&auth->chap, auth->sending->iov->iov_base, auth->sending->length);
}

static void taken(struct weft_job *job)
{
	struct weft_auth *auth = weft_container_of(job, struct weft_auth, job);
	struct weft_request *request = auth->sending;

	auth->sending = NULL;
	if (auth->cancelled) {
		weft_admin_end_cancelled(request, WEFT_NVME_ABORTED_QUEUE_DELETED);
		destroy(auth);
	} else {
		conclude(auth, request);
	}
}

static void on_send(struct weft_auth *auth, struct weft_request *request)
{
	weft_admin_keep(request, WEFT_WAIT_WORKER);
	auth->sending = request;
	auth->job = (struct weft_job){ .work_queue = &work_queue,
				       .reactor = weft_admin_reactor(),
				       .work = take_on_worker,
				       .done = taken };
	weft_job_submit(&auth->job);
}

static void on_receive(struct weft_auth *auth, struct weft_request *request)
{
	struct weft_dhchap *chap = &auth->chap;

	if (!chap->out_length)
		weft_dhchap_fail(chap, WEFT_AUTH_BAD_MESSAGE, "it asked for a message when it owed one");
	else if (chap->out_length > request->length)
		weft_dhchap_fail(chap, WEFT_AUTH_BAD_PAYLOAD, "it left too little room for our message");
	weft_iov_zero(request->iov, 0, request->length);
	weft_admin_reply(request, chap->out, chap->out_length, 0);
	chap->out_length = 0;
	conclude(auth, request);
}

static bool is_well_formed(const struct weft_request *request)
{
	return (request->cmd.cdw10 & WEFT_AUTH_PROTOCOL_MASK) == WEFT_AUTH_PROTOCOL &&
	       request->cmd.cdw11 == request->length && request->length >= sizeof(struct weft_auth_failure);
}

uint16_t weft_cmd_authenticate(struct weft_request *request)
{
	struct weft_auth *auth = request->queue->admin.auth ?: begin(request->queue);

	if (!auth)
		answer_and_close(request, WEFT_NVME_INTERNAL_ERROR, "there is no memory for it");
	else if (auth->sending)
		answer_and_close(request, WEFT_REFUSE(WEFT_NVME_COMMAND_SEQUENCE_ERROR),
				 "it did not wait for the answer to Authentication Send");
	else if (!is_well_formed(request))
		answer_and_close(request, WEFT_REFUSE(WEFT_NVME_INVALID_FIELD),
				 "its command has the wrong security protocol or length");
	else if (request->cmd.fctype == WEFT_NVMF_AUTH_SEND)
		on_send(auth, request);
	else
		on_receive(auth, request);
	return WEFT_REQUEST_KEPT;
}
