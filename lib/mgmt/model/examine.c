/* Threads of its own do the reading, so that a disk which does not answer holds no call up for long. */
#include "mgmt/model/examine.h"

#include <errno.h>

#include "bdev/backend.h"
#include "bdev/raid/array.h"
#include "bdev/raid/ledger.h"
#include "bdev/volume/store.h"
#include "handover/inheritance.h"
#include "mgmt/model/arrays.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/examine_handover.h"
#include "mgmt/model/trust.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

enum {
	THREADS_MAX = 32,
	PATIENCE_MS = 10000,
};

struct newcomer {
	struct weft_list link;
	struct weft_bdev *bdev;
	uint64_t number;
};

static struct {
	/* Of newcomers, oldest first: those that are yet to be judged, to be read, and being read. */
	struct weft_list arrived, queued, running;
	struct weft_list put_off; /* until this process has taken over */
	uint64_t last_number;
	unsigned threads;
	bool is_on, is_posted, may_have_parents;
	struct weft_msg msg;
} examiner = { WEFT_LIST_INIT(examiner.arrived), WEFT_LIST_INIT(examiner.queued),
	       WEFT_LIST_INIT(examiner.running), WEFT_LIST_INIT(examiner.put_off) };

static const char *name_of(const struct weft_bdev *bdev)
{
	return weft_bdev_get_info(bdev)->name;
}

/* ---- One bdev, which is held ---- */

/* Trying again cannot help with these. */
static bool is_lasting(int code)
{
	return code == -EILSEQ || code == -ENOTSUP;
}

static void guard_unopened(struct weft_bdev *bdev, const struct weft_error *cause)
{
	struct weft_error trouble;

	weft_fail(&trouble, cause->code, "a store that could not be opened (%.280s), which %s", cause->text,
		  cause->code == -EILSEQ ? "may be mended offline, and then opened with bdev_examine"
					 : "bdev_examine tries again");
	weft_base_guard(bdev, trouble.text, &(struct weft_error){ 0 });
}

/* Fails only for a reason that may pass. What waits is claimed by its record, and needs no guard. */
static int open_or_guard(struct weft_bdev *bdev, enum weft_store_signature signature,
			 struct weft_error *error)
{
	int rc = 0;

	if (signature == WEFT_SIGNATURE_SPDK) {
		rc = weft_base_guard(bdev, "a store of SPDK's, which bdev_lvol_import_lvstore takes over",
				     error);
	} else if (!weft_store_open(bdev, &(struct weft_store_open_opts){ 0 }, error)) {
		rc = is_lasting(error->code) ? 0 : error->code;
		if (rc == 0 || !weft_model_restoring())
			guard_unopened(bdev, error);
	}
	if (weft_base_trouble(bdev))
		weft_log_limited(WEFT_LOG_WARNING, "bdev %s bears %s", name_of(bdev),
				 weft_base_trouble(bdev));
	if (examiner.is_on)
		weft_base_refresh(name_of(bdev));
	return rc;
}

static bool is_fit(struct weft_bdev *bdev)
{
	return examiner.is_on && weft_bdev_find(name_of(bdev)) == bdev && weft_trust_allows(bdev) &&
	       !weft_bdev_is_awaited_or_open(bdev);
}

static void examine_unasked(struct weft_bdev *bdev)
{
	enum weft_store_signature signature = WEFT_SIGNATURE_NONE;
	struct weft_error error;

	if (examiner.is_on && weft_bdev_find(name_of(bdev)) == bdev && weft_arrays_want(bdev)) {
		weft_arrays_offer(bdev);
		return;
	}

	int rc = is_fit(bdev) ? weft_examine_for_array(bdev, is_fit, &error) : 0;

	if ((rc == -ENOENT || rc == -EIO) && is_fit(bdev))
		rc = weft_store_probe_own(bdev, &signature, &error) ?: rc;
	if (rc && rc != -ENOENT && signature == WEFT_SIGNATURE_NONE && is_fit(bdev))
		weft_log_limited(WEFT_LOG_WARNING,
				 "bdev %s could not be searched for a store: %s; bdev_examine tries again",
				 name_of(bdev), error.text);
	else if (signature != WEFT_SIGNATURE_NONE && weft_ledgers_have_member(bdev))
		weft_log_limited(
			WEFT_LOG_NOTICE,
			"bdev %s is a base of a mirror, so the store on it is left alone: create the mirror "
			"again, or open the store with bdev_examine",
			name_of(bdev));
	/* It may have been exported while it was read. */
	else if (signature != WEFT_SIGNATURE_NONE && is_fit(bdev))
		open_or_guard(bdev, signature, &error);
}

/* ---- The queue ---- */

static void run(void *arg);

static void start_thread(void)
{
	if (examiner.threads < THREADS_MAX && weft_thread_start(NULL, "weft_examine", run, NULL) == 0)
		examiner.threads++;
}

static void judge_arrivals(void)
{
	weft_list_for_each_safe(newcomer, &examiner.arrived, struct newcomer, link) {
		bool is_passed_over = weft_trust_take_passing_over(newcomer->bdev);
		bool is_wanted = weft_arrays_want(newcomer->bdev);

		weft_list_remove(&newcomer->link);
		if (is_passed_over && is_wanted)
			weft_arrays_note_other_use(newcomer->bdev);
		if (!is_passed_over && !is_wanted && !weft_bdev_is_awaited_or_open(newcomer->bdev))
			weft_trust_explain(newcomer->bdev);
		if (is_passed_over || !(is_wanted || is_fit(newcomer->bdev))) {
			free(newcomer);
			continue;
		}
		weft_list_append(&examiner.queued, &newcomer->link);
		start_thread();
	}
}

/* First, so that an outside parent is claimed, and not searched. */
static void find_parents_and_judge(void)
{
	while (examiner.may_have_parents) {
		examiner.may_have_parents = false;
		weft_stores_find_parents();
	}
	judge_arrivals();
}

static void run(void *arg)
{
	weft_admin_lock();
	for (find_parents_and_judge(); !weft_list_empty(&examiner.queued); find_parents_and_judge()) {
		struct newcomer *newcomer = weft_list_first(&examiner.queued, struct newcomer, link);

		weft_list_remove(&newcomer->link);
		weft_list_append(&examiner.running, &newcomer->link);
		weft_bdev_hold(newcomer->bdev);
		examine_unasked(newcomer->bdev);
		weft_bdev_release(newcomer->bdev);
		weft_list_remove(&newcomer->link);
		free(newcomer);
	}
	examiner.threads--;
	weft_admin_unlock();
}

static void on_arrival(struct weft_msg *msg)
{
	examiner.is_posted = false;
	if (examiner.may_have_parents)
		start_thread();
	else
		judge_arrivals();
}

static void enlist(struct weft_bdev *bdev, struct weft_list *list)
{
	struct newcomer *newcomer = malloc(sizeof(*newcomer));

	if (!newcomer) {
		weft_log_limited(WEFT_LOG_WARNING, "there is no memory to examine bdev %s: use bdev_examine",
				 name_of(bdev));
		return;
	}
	*newcomer = (struct newcomer){ .bdev = bdev, .number = examiner.last_number };
	weft_list_append(list, &newcomer->link);
}

void weft_examine_note_registered(struct weft_bdev *bdev)
{
	examiner.last_number++;
	weft_trust_note_registered(bdev);
	if (!weft_was_examined(bdev))
		enlist(bdev, weft_is_taking_over() ? &examiner.put_off : &examiner.arrived);
	examiner.may_have_parents |= weft_store_next(NULL) != NULL;
	/* A call sees to its own when it ends. */
	if (!weft_model_is_handling() && !examiner.is_posted) {
		examiner.is_posted = true;
		weft_reactor_post(weft_admin_reactor(), &examiner.msg, on_arrival);
	}
}

void weft_examine_put_off(void)
{
	weft_list_for_each_safe(newcomer, &examiner.put_off, struct newcomer, link) {
		weft_list_remove(&newcomer->link);
		weft_examine_note_registered(newcomer->bdev);
		free(newcomer);
	}
}

/* NULL for all. */
static void forget(const struct weft_bdev *bdev)
{
	struct weft_list *const lists[] = { &examiner.arrived, &examiner.queued, &examiner.put_off };

	for (size_t i = 0; i < WEFT_COUNT_OF(lists); i++) {
		weft_list_for_each_safe(newcomer, lists[i], struct newcomer, link) {
			if (bdev && newcomer->bdev != bdev)
				continue;
			weft_list_remove(&newcomer->link);
			free(newcomer);
		}
	}
}

void weft_examine_note_removed(struct weft_bdev *bdev)
{
	forget(bdev);
	weft_trust_note_removed(bdev);
}

/* One that came after the given number and is not done with, or NULL. */
static const struct newcomer *find_unfinished(uint64_t after)
{
	struct weft_list *const lists[] = { &examiner.running, &examiner.queued, &examiner.arrived };

	for (size_t i = 0; i < WEFT_COUNT_OF(lists); i++) {
		const struct newcomer *last =
			weft_list_empty(lists[i]) ? NULL
						  : weft_container_of(lists[i]->prev, struct newcomer, link);

		if (last && last->number > after)
			return last;
	}
	return NULL;
}

static bool has_finished(void *after)
{
	return !find_unfinished(*(uint64_t *)after);
}

uint64_t weft_examine_begin_call(void)
{
	return examiner.last_number;
}

void weft_examine_end_call(const struct weft_rpc_call *call, uint64_t beginning)
{
	if (beginning == examiner.last_number)
		return;
	find_parents_and_judge();
	if (!weft_dispatch_wait(call, has_finished, &beginning, PATIENCE_MS) && !weft_dispatch_is_stopping())
		weft_log_limited(
			WEFT_LOG_WARNING,
			"bdev %s is still being searched for a store; bdev_wait_for_examine waits for that",
			name_of(find_unfinished(beginning)->bdev));
}

void weft_examine_start(void)
{
	examiner.is_on = true;
}

void weft_examine_stop(void)
{
	examiner.is_on = examiner.may_have_parents = false;
	forget(NULL);
	weft_trust_clear();
}

static bool has_ended(void *arg)
{
	return !examiner.threads && !examiner.is_posted;
}

void weft_examine_await_end(uint64_t timeout_ms)
{
	weft_admin_wait(has_ended, NULL, timeout_ms);
}

int weft_examine_check_idle(struct weft_error *error)
{
	const struct newcomer *unfinished = find_unfinished(0);

	if (unfinished)
		return weft_fail(error, -EAGAIN,
				 "bdev %s is still being searched for a store: check its device",
				 name_of(unfinished->bdev));
	return has_ended(NULL)
		       ? 0
		       : weft_fail(error, -EAGAIN, "volumes are still looking for their outside parents");
}

static bool is_idle(void *error)
{
	return weft_examine_check_idle(error) == 0;
}

int weft_examine_await_idle(struct weft_error *error)
{
	return weft_admin_wait(is_idle, error, PATIENCE_MS) ? 0 : error->code;
}

/* ---- The methods ---- */

int weft_handle_bdev_wait_for_examine(struct weft_rpc_call *call)
{
	uint64_t all = 0;

	if (weft_dispatch_wait(call, has_finished, &all, WEFT_REMOVAL_TIMEOUT_MS))
		return 0;
	return weft_fail(&call->error, -ETIMEDOUT,
			 "bdev %s is still being searched for a store: check its device",
			 name_of(find_unfinished(all)->bdev));
}

static int miss_saved_store(struct weft_bdev *bdev, struct weft_error *error)
{
	if (!weft_bdev_is_in_memory(bdev))
		return weft_fail(error, -ENODEV,
				 "bdev %s no longer bears a store: bring back its content, or use "
				 "framework_delete_waiting",
				 name_of(bdev));
	weft_log(
		WEFT_LOG_WARNING,
		"the store on bdev %s was lost with the RAM disk's content, so all that stood on its volumes "
		"is deleted",
		name_of(bdev));
	weft_object_delete(weft_model_restoring());
	return 0;
}

static bool unguard_if_wanted(struct weft_bdev *bdev)
{
	if (weft_model_check_wanted(&(struct weft_error){ 0 }))
		return false;
	weft_base_unguard(bdev);
	return !weft_bdev_is_awaited_or_open(bdev);
}

static int examine_on_request(struct weft_rpc_call *call, struct weft_bdev *bdev)
{
	enum weft_store_signature signature;
	int rc = weft_examine_for_array(bdev, unguard_if_wanted, &call->error);

	/* A store may well open although a block near it cannot be read. */
	if (rc != -ENOENT && rc != -EIO)
		return rc;
	if (weft_store_probe(bdev, &signature, &call->error) || weft_model_check_wanted(&call->error))
		return call->error.code;
	if (weft_store_on(bdev))
		return 0;
	weft_base_unguard(bdev);
	if (weft_bdev_is_awaited_or_open(bdev))
		return weft_fail(&call->error, -EBUSY, "bdev %s has been put to use meanwhile",
				 name_of(bdev));
	if (signature == WEFT_SIGNATURE_NONE && rc == -EIO)
		return weft_fail(&call->error, -EIO,
				 "cannot look for a RAID superblock on bdev %s: check its device",
				 name_of(bdev));
	if (signature == WEFT_SIGNATURE_NONE)
		return call->restores ? miss_saved_store(bdev, &call->error) : 0;
	if (open_or_guard(bdev, signature, &call->error))
		return call->error.code;
	return weft_bdev_find(name_of(bdev)) == bdev ? weft_trust_grant(name_of(bdev), &call->error) : 0;
}

static bool is_left_alone(void *name)
{
	weft_list_for_each(newcomer, &examiner.running, struct newcomer, link) {
		if (newcomer->bdev == weft_bdev_find(name))
			return false;
	}
	return true;
}

/* Takes it out of the hands of the threads. NULL on failure. */
static struct weft_bdev *take_over(struct weft_rpc_call *call, const char *name)
{
	bool is_free = weft_dispatch_wait(call, is_left_alone, (void *)name, WEFT_REMOVAL_TIMEOUT_MS);
	struct weft_bdev *bdev = weft_bdev_find(name);

	if (!bdev)
		weft_fail(&call->error, -ENODEV, "there is no bdev '%.300s'; bdev_get_bdevs lists them",
			  name);
	else if (!is_free)
		weft_fail(&call->error, -ETIMEDOUT, "bdev %s is still being searched: check its device",
			  name);
	else
		forget(bdev);
	return is_free ? bdev : NULL;
}

int weft_handle_bdev_examine(struct weft_rpc_call *call, const struct weft_params_bdev_examine *params)
{
	struct weft_bdev *bdev = take_over(call, params->name);

	if (!bdev)
		return call->error.code;
	if (weft_store_on(bdev) || (weft_array_on(bdev) && weft_array_on(bdev)->has_superblock))
		return 0;
	if (!weft_base_trouble(bdev) && weft_bdev_is_awaited_or_open(bdev))
		return weft_fail(&call->error, -EBUSY, "bdev %s is in use, so no store on it can be opened",
				 params->name);
	weft_bdev_hold(bdev);

	int rc = weft_is_taking_over() ? weft_inherit_finding(bdev, &call->error)
				       : examine_on_request(call, bdev);

	weft_bdev_release(bdev);
	return rc;
}

int weft_handle_bdev_skip_examine(struct weft_rpc_call *call,
				  const struct weft_params_bdev_skip_examine *params)
{
	if (!weft_bdev_find(params->name)) {
		weft_trust_pass_over(params->name);
		return 0;
	}

	struct weft_bdev *bdev = take_over(call, params->name);

	if (!bdev)
		return call->error.code;
	if (weft_store_on(bdev))
		return weft_fail(
			&call->error, -EBUSY,
			"the store on bdev %s is open: delete the bdev, and call this before creating it "
			"again",
			params->name);
	if (!weft_arrays_give_up(bdev) && weft_array_on(bdev))
		return weft_fail(&call->error, -EBUSY, "bdev %s is a base of array %s: delete that first",
				 params->name, weft_array_on(bdev)->name);
	weft_base_unguard(bdev);
	weft_base_refresh(name_of(bdev));
	return weft_trust_withdraw(params->name, &call->error);
}
