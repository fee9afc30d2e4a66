#include "mgmt/state/waiting.h"

#include <errno.h>
#include <inttypes.h>

#include "mgmt/save.h"
#include "mgmt/subject.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/index.h"
#include "util/log.h"
#include "weft/reactor.h"

struct waiter {
	struct weft_list link;
	const struct weft_rpc_method *method;
	cJSON *params;
	char *reason; /* NULL until it has failed */
	char subject[];
};

static struct weft_list waiters = WEFT_LIST_INIT(waiters);
static struct weft_index subjects;
/* While one runs the lock is free, and the list must only grow. */
static bool one_is_running;
static unsigned removals_waiting;

static int add_to(struct weft_list *list, const struct weft_rpc_method *method, const cJSON *params,
		  struct weft_error *error)
{
	const struct weft_subject subject = weft_subject_of(method, params);

	if (weft_index_find(&subjects, subject.path))
		return 0;

	struct waiter *waiter = calloc(1, sizeof(*waiter) + strlen(subject.path) + 1);

	if (waiter) {
		memcpy(waiter->subject, subject.path, strlen(subject.path) + 1);
		waiter->method = method;
		waiter->params = params ? cJSON_Duplicate(params, true) : cJSON_CreateObject();
	}
	if (waiter && waiter->params &&
	    (!subject.path[0] || weft_index_add(&subjects, waiter->subject) == 0)) {
		weft_list_append(list, &waiter->link);
		return 0;
	}
	cJSON_Delete(waiter ? waiter->params : NULL);
	free(waiter);
	return weft_fail(error, -ENOMEM, "there is no memory to keep a call to %s", method->name);
}

int weft_waiting_add(const struct weft_rpc_method *method, const cJSON *params, struct weft_error *error)
{
	return add_to(&waiters, method, params, error);
}

static void drop(struct waiter *waiter)
{
	if (waiter->subject[0])
		weft_index_remove(&subjects, waiter->subject);
	weft_list_remove(&waiter->link);
	cJSON_Delete(waiter->params);
	free(waiter->reason);
	free(waiter);
}

void weft_waiting_clear(void)
{
	weft_list_for_each_safe(waiter, &waiters, struct waiter, link)
		drop(waiter);
}

bool weft_waiting_is_empty(void)
{
	return weft_list_empty(&waiters);
}

static const cJSON *calls_of(const cJSON *section)
{
	return cJSON_GetObjectItemCaseSensitive(section, "config")->child;
}

/* A loss only takes calls away, so the rest are in the same order in both. */
void weft_waiting_add_lost(const cJSON *before, const cJSON *after)
{
	struct weft_list lost = WEFT_LIST_INIT(lost);
	struct weft_error error;

	for (const cJSON *was = before->child, *is = after->child; was; was = was->next, is = is->next) {
		const cJSON *kept = calls_of(is);

		for (const cJSON *call = calls_of(was); call; call = call->next) {
			const struct weft_rpc_method *method =
				weft_dispatch_find(weft_member_text(call, "method"), &error);
			const cJSON *params = cJSON_GetObjectItemCaseSensitive(call, "params");

			if (kept && strcmp(weft_member_text(kept, "method"), method->name) == 0 &&
			    strcmp(weft_subject_of(method, params).path,
				   weft_subject_of(method, cJSON_GetObjectItemCaseSensitive(kept, "params"))
					   .path) == 0)
				kept = kept->next;
			else if (add_to(&lost, method, params, &error))
				weft_log(WEFT_LOG_ERROR, "%s", error.text);
		}
	}
	/* They go first, as those that were waiting may need them. */
	weft_list_splice(&lost, &waiters);
	weft_list_splice(&waiters, &lost);
}

static struct weft_subject for_people(const struct waiter *waiter)
{
	struct weft_subject words;

	snprintf(words.path, sizeof(words.path), "%s",
		 waiter->subject[0] ? waiter->subject : waiter->method->name);
	for (char *end = words.path; (end = strchr(end, '\n')); end++)
		*end = end[1] ? ' ' : '\0';
	return words;
}

static void try_one(struct waiter *waiter, struct weft_rpc_call *call)
{
	one_is_running = true;
	weft_admin_unlock();
	weft_dispatch_execute(call);
	weft_rpc_call_release(call);
	weft_admin_lock();
	one_is_running = false;
	if (call->code == 0 && waiter->reason)
		weft_log(WEFT_LOG_NOTICE, "%s is back", for_people(waiter).path);
	if (call->code == 0 || weft_dispatch_is_stopping() ||
	    (waiter->reason && strcmp(waiter->reason, call->error.text) == 0))
		return;
	weft_log_limited(WEFT_LOG_WARNING, "%s keeps its place and waits: %s", for_people(waiter).path,
			 call->error.text);
	free(waiter->reason);
	waiter->reason = strdup(call->error.text);
}

void weft_waiting_try_all(void)
{
	for (struct weft_list *link = waiters.next;
	     link != &waiters && !removals_waiting && !weft_dispatch_is_stopping();) {
		struct waiter *waiter = weft_container_of(link, struct waiter, link);
		struct weft_rpc_call call = { .method = waiter->method,
					      .json_params = waiter->params,
					      .restores = true };

		try_one(waiter, &call);
		link = link->next;
		if (call.code == 0)
			drop(waiter);
	}
}

static struct waiter *find(const char *subject)
{
	char *found = weft_index_find(&subjects, subject);

	return found ? weft_container_of(found, struct waiter, subject) : NULL;
}

static struct waiter *find_within(const char *whole)
{
	weft_list_for_each(waiter, &waiters, struct waiter, link) {
		if (weft_subject_is_within(waiter->subject, whole))
			return waiter;
	}
	return NULL;
}

struct need {
	const char *removed; /* a subject */
	bool is_unmet;
};

static void check_need(const char *bdev_name, void *arg)
{
	struct weft_subject makers[3];
	struct need *need = arg;

	weft_subjects_of_bdev(bdev_name, makers);
	for (size_t i = 0; i < WEFT_COUNT_OF(makers); i++) {
		/* Another path may still lead to it. */
		if (weft_subject_is_within(need->removed, makers[i].path) &&
		    (strcmp(need->removed, makers[i].path) == 0 ||
		     (!find_within(makers[i].path) && !weft_bdev_find(bdev_name))))
			need->is_unmet = true;
	}
}

/* What stood on a disk goes with it, or the next disk of that name would be exported in its place. */
/* NOLINTNEXTLINE(misc-no-recursion): only as deep as bdevs stack. */
static void drop_with_dependants(const char *subject)
{
	weft_list_for_each_safe(waiter, &waiters, struct waiter, link) {
		if (weft_subject_is_within(waiter->subject, subject))
			drop(waiter);
	}
	for (struct weft_list *link = waiters.next; link != &waiters;) {
		struct waiter *waiter = weft_container_of(link, struct waiter, link);
		struct need need = { .removed = subject };

		weft_visit_needed_bdevs(waiter->method, waiter->params, check_need, &need);
		link = link->next;
		if (need.is_unmet && waiter->subject[0]) {
			drop_with_dependants(weft_subject_of(waiter->method, waiter->params).path);
			link = waiters.next;
		}
	}
}

static bool none_is_running(void *arg)
{
	return !one_is_running;
}

/* bdev_aio_create and bdev_aio_delete are. */
static bool are_of_one_kind(const char *creation, const char *deletion)
{
	return strncmp(creation, deletion, strrchr(creation, '_') + 1 - creation) == 0;
}

static int remove_waiters(const struct weft_rpc_call *call, const char *subject, struct weft_error *error)
{
	removals_waiting++;

	bool is_still = weft_dispatch_wait(call, none_is_running, NULL, WEFT_REMOVAL_TIMEOUT_MS);

	removals_waiting--;
	if (!is_still)
		return weft_fail(error, -EBUSY, "an attempt to bring back a disk has not ended: try again");

	const struct waiter *object = call->method == &weft_method_bdev_nvme_detach_controller
					      ? find_within(subject)
					      : find(subject);
	bool was_waiting = object;

	if (object && weft_method_creates_bdev(object->method) &&
	    !are_of_one_kind(object->method->name, call->method->name))
		return weft_fail(error, -EBUSY, "%s is of another kind, made by %s", for_people(object).path,
				 object->method->name);
	drop_with_dependants(subject);
	return was_waiting;
}

static void note_need(const char *bdev_name, void *arg)
{
	struct weft_subject makers[3];
	struct need *need = arg;

	weft_subjects_of_bdev(bdev_name, makers);
	for (size_t i = 0; i < WEFT_COUNT_OF(makers); i++)
		need->is_unmet |= weft_subject_is_within(need->removed, makers[i].path);
}

static bool concerns_any(const char *subject)
{
	struct need need = { .removed = subject };

	weft_list_for_each(waiter, &waiters, struct waiter, link)
		weft_visit_needed_bdevs(waiter->method, waiter->params, note_need, &need);
	return need.is_unmet || find_within(subject);
}

int weft_waiting_make_way(const struct weft_rpc_call *call, struct weft_error *error)
{
	struct weft_subject subject = weft_subject_of(call->method, call->json_params);

	if (weft_method_removes(call->method))
		return concerns_any(subject.path) ? remove_waiters(call, subject.path, error) : 0;
	for (char *end = strchr(subject.path, '\0'); end > subject.path; end--) {
		*end = '\0';

		const struct waiter *waiter = end[-1] == '\n' ? find(subject.path) : NULL;

		if (waiter)
			return weft_fail(
				error, -EBUSY,
				"%s is in the saved state, and waits (%.300s): mend that, or remove it first",
				for_people(waiter).path, waiter->reason ?: "it has not been tried yet");
	}
	return 0;
}

uint32_t weft_waiting_free_nsid(const struct weft_subsystem *subsystem)
{
	const struct weft_subsystem_opts *opts = weft_subsystem_get_opts(subsystem);
	struct weft_subject subject;
	int length = snprintf(subject.path, sizeof(subject.path), "subsystem\n%s\nnamespace\n", opts->nqn);

	if (!find_within(subject.path))
		return 0;
	for (uint32_t nsid = 1;; nsid++) {
		const struct weft_ns_opts *next = weft_subsystem_next_ns(subsystem, nsid - 1);

		snprintf(subject.path + length, sizeof(subject.path) - length, "%" PRIu32 "\n", nsid);
		if ((!next || next->nsid != nsid) && !find(subject.path))
			return nsid;
	}
}

static void begin_call(struct weft_buffer *out, const struct waiter *waiter)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "method", waiter->method->name);
	weft_put_json(out, "params", waiter->params);
}

void weft_waiting_save(struct weft_buffer *out)
{
	weft_list_for_each(waiter, &waiters, struct waiter, link) {
		weft_save_begin_section(out, weft_save_section_of(waiter->method));
		begin_call(out, waiter);
		weft_json_end_object(out);
		weft_save_end_section(out);
	}
}

int weft_handle_framework_get_waiting(struct weft_rpc_call *call)
{
	weft_json_begin_array(&call->result, NULL);
	weft_list_for_each(waiter, &waiters, struct waiter, link) {
		begin_call(&call->result, waiter);
		weft_json_put_string(&call->result, "reason", waiter->reason ?: "it has not been tried yet");
		weft_json_end_object(&call->result);
	}
	weft_json_end_array(&call->result);
	return 0;
}
