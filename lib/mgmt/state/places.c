#include "mgmt/state/places.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "mgmt/state/waiting.h"
#include "util/common.h"

static int refuse_for(const struct weft_waiter *waiter, int code, struct weft_error *error)
{
	return weft_fail(error, code,
			 "%s is in the saved state, and waits (%.300s): mend that, or remove it first",
			 weft_waiter_name(waiter).path, weft_waiter_reason(waiter));
}

static const struct weft_waiter *find_it_or_its_whole(struct weft_subject subject)
{
	for (char *end = strchr(subject.path, '\0'); end > subject.path; end--) {
		*end = '\0';
		if (end[-1] == '\n' && weft_waiter_find(subject.path))
			return weft_waiter_find(subject.path);
	}
	return NULL;
}

int weft_places_check(const struct weft_rpc_call *call, struct weft_error *error)
{
	const struct weft_subject subject = weft_subject_of(call->method, call->json_params);
	/* A path that waits would come back with the old keys. */
	const struct weft_waiter *waiter = call->method == &weft_method_bdev_nvme_set_keys
						   ? weft_waiter_find_within(subject.path)
						   : find_it_or_its_whole(subject);

	return waiter ? refuse_for(waiter, -EBUSY, error) : 0;
}

static struct weft_subject namespaces_of(const char *nqn)
{
	struct weft_subject subject;

	snprintf(subject.path, sizeof(subject.path), "subsystem\n%.256s\nnamespace\n", nqn);
	return subject;
}

uint32_t weft_places_free_nsid(const struct weft_subsystem *subsystem)
{
	struct weft_subject subject = namespaces_of(weft_subsystem_get_opts(subsystem)->nqn);
	size_t length = strlen(subject.path);

	if (!weft_waiter_find_within(subject.path))
		return 0;
	for (uint32_t nsid = 1;; nsid++) {
		const struct weft_ns_opts *next = weft_subsystem_next_ns(subsystem, nsid - 1);

		snprintf(subject.path + length, sizeof(subject.path) - length, "%" PRIu32 "\n", nsid);
		if ((!next || next->nsid != nsid) && !weft_waiter_find(subject.path))
			return nsid;
	}
}

int weft_places_check_uuid(const char *nqn, const struct weft_uuid *uuid, struct weft_error *error)
{
	const struct weft_subject namespaces = namespaces_of(nqn);
	struct weft_uuid held;

	weft_list_for_each(waiter, &weft_waiters, struct weft_waiter, link) {
		const char *text = weft_member_text(
			cJSON_GetObjectItemCaseSensitive(waiter->params, "namespace"), "uuid");

		if (text && weft_subject_is_within(waiter->subject, namespaces.path) &&
		    weft_uuid_parse(&held, text) && memcmp(&held, uuid, sizeof(held)) == 0)
			return refuse_for(waiter, -EEXIST, error);
	}
	return 0;
}

bool weft_places_await_drive(const char *pci_address)
{
	weft_list_for_each(waiter, &weft_waiters, struct weft_waiter, link) {
		if (strcasecmp(weft_member_text(waiter->params, "traddr") ?: "", pci_address) == 0)
			return true;
	}
	return false;
}
