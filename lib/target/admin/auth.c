/*
 * DH-HMAC-CHAP on a queue. Each message from the host is a job for a worker, whose command is answered when
 * it returns. Whatever goes wrong closes the queue, as soon as the host has been told or its time is up.
 */
#include "target/admin/auth.h"

#include "crypto/keyring.h"
#include "reactor/worker.h"
#include "target/admin/admin.h"
#include "target/subsystem/queues.h"
#include "util/iov.h"
#include "util/log.h"
#include "wire/dhchap.h"

#define DEADLINE_NS (10 * WEFT_NS_PER_SEC)
#define AUTHENTICATION_FAILED "it failed to authenticate again"

struct weft_auth {
	struct weft_queue *queue;
	struct weft_job job;
	struct weft_request *sending; /* while a worker has the rest */
	atomic_bool cancelled;
	bool reported;
	struct weft_dhchap chap;
};

/* Narrow, so that strangers cannot take many CPUs. */
static struct weft_work_queue work_queue = { .width = 2, .link = WEFT_LIST_INIT(work_queue.link) };

static const struct weft_keys *keys_of(const struct weft_queue *queue)
{
	const struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;

	return weft_subsystem_host_keys(ctrlr->subsystem, ctrlr->hostnqn);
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

static void start_deadline(struct weft_queue *queue)
{
	if (!weft_timer_running(&queue->admin.auth_timer))
		weft_timer_start(weft_admin_reactor(), &queue->admin.auth_timer, DEADLINE_NS, overdue);
}

bool weft_auth_demand(struct weft_queue *queue)
{
	const struct weft_keys *keys = keys_of(queue);

	queue->admin.auth_info.awaited = keys && keys->in_role[WEFT_DHCHAP_KEY];
	if (queue->admin.auth_info.awaited)
		start_deadline(queue);
	return queue->admin.auth_info.awaited;
}

static void destroy(struct weft_auth *auth)
{
	weft_dhchap_fini(&auth->chap);
	free(auth);
}

void weft_auth_end(struct weft_queue *queue)
{
	struct weft_auth *auth = queue->admin.auth;

	weft_timer_stop(weft_admin_reactor(), &queue->admin.auth_timer);
	queue->admin.auth = NULL;
	if (auth && auth->sending)
		auth->cancelled = true;
	else if (auth)
		destroy(auth);
}

/* The keys are those of this moment, so a host that authenticates again meets the new ones. */
static struct weft_auth *begin(struct weft_queue *queue)
{
	const struct weft_ctrlr *ctrlr = queue->admin.binding.ctrlr;
	const struct weft_keys *keys = keys_of(queue);
	struct weft_auth *auth = queue->admin.auth = calloc(1, sizeof(*auth));
	struct weft_error missing;

	if (!auth)
		return NULL;
	auth->queue = queue;
	auth->chap.policy = weft_context.opts.dhchap;
	memcpy(auth->chap.hostnqn, ctrlr->hostnqn, sizeof(auth->chap.hostnqn));
	memcpy(auth->chap.subnqn, ctrlr->subsystem->nqn, sizeof(ctrlr->subsystem->nqn));
	if (keys && (weft_keys_get_secret(keys, WEFT_DHCHAP_KEY, &auth->chap.host_secret, &missing) ||
		     weft_keys_get_secret(keys, WEFT_DHCHAP_CTRLR_KEY, &auth->chap.ctrlr_secret, &missing)))
		weft_log_limited(WEFT_LOG_WARNING, "host %s on %s: %s", ctrlr->hostnqn, ctrlr->subsystem->nqn,
				 missing.text);
	start_deadline(queue);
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

static void succeed(struct weft_auth *auth, struct weft_request *request)
{
	struct weft_queue *queue = auth->queue;

	if (queue->admin.auth_info.awaited)
		weft_connect_open_queue(request);
	queue->admin.auth_info =
		(struct weft_auth_info){ .hash = auth->chap.hash, .group = auth->chap.group };
	weft_ctrlr_note_arrival(queue);
	weft_auth_end(queue);
	weft_admin_finish(request, WEFT_NVME_SUCCESS);
}

/* The command has worked, whatever its message meant. The outcome counts once the host has heard it. */
static void conclude(struct weft_auth *auth, struct weft_request *request)
{
	const struct weft_dhchap *chap = &auth->chap;

	if (chap->state == WEFT_DHCHAP_FAILED)
		report_failure(auth->queue, chap->fault);
	if (chap->out_length || chap->state < WEFT_DHCHAP_SUCCEEDED)
		weft_admin_finish(request, WEFT_NVME_SUCCESS);
	else if (chap->state == WEFT_DHCHAP_SUCCEEDED)
		succeed(auth, request);
	else
		answer_and_close(request, WEFT_NVME_SUCCESS, chap->fault);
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
