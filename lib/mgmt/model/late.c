#include "mgmt/model/late.h"

#include "crypto/keyring.h"
#include "mgmt/model/record.h"
#include "reactor/reactor.h"
#include "util/common.h"
#include "util/log.h"

static struct {
	uint64_t timeout_ns, given_up_until_ns;
	bool is_starting;
	struct weft_timer timer;
} late;

static bool is_late(const struct weft_object *object)
{
	return object && object->late_until_ns;
}

static const struct weft_object *find(const struct weft_kind *kind, const char *first_part, uint32_t nsid,
				      const char *hostnqn)
{
	struct weft_object_key key = weft_object_key(kind, first_part);

	if (nsid)
		weft_object_key_add_number(&key, nsid);
	weft_object_key_add(&key, hostnqn);
	return weft_object_find(&key);
}

/* What the key of a namespace, or of one of its hosts, names. */
struct place {
	struct weft_object_key key;
	struct weft_subsystem *subsystem; /* NULL for another kind, or if that is not in effect */
	uint32_t nsid;
	const char *hostnqn; /* or NULL */
};

static void locate(struct place *place, const struct weft_object *object)
{
	const char *parts[WEFT_KEY_PARTS_MAX];

	place->subsystem = NULL;
	place->nsid = 0;
	if (object->kind != &weft_kind_namespace && object->kind != &weft_kind_namespace_host)
		return;
	memcpy(place->key.text, object->key, strlen(object->key) + 1);
	weft_object_key_split(&place->key, parts);
	place->subsystem = weft_subsystem_find(parts[0]);
	place->nsid = (uint32_t)strtoul(parts[1], NULL, 10);
	place->hostnqn = parts[2][0] ? parts[2] : NULL;
}

/* ---- What the target asks ---- */

/* A masked namespace comes back before its hosts do, and stays late for each until then. */
static uint32_t group_of(const char *subnqn, uint32_t nsid, const char *hostnqn)
{
	if (!nsid || !weft_objects_waiting())
		return 0;

	const struct weft_object *ns = find(&weft_kind_namespace, subnqn, nsid, NULL);
	bool is_viewer = !hostnqn || is_late(find(&weft_kind_namespace_host, subnqn, nsid, hostnqn));
	struct weft_record_call call;
	uint32_t group = 0;

	if (!ns || !ns->record || !(is_late(ns) || (hostnqn && is_viewer)))
		return 0;
	if (weft_record_read(&call, ns->record, 0) && call.rpc.method == &weft_method_nvmf_subsystem_add_ns) {
		const struct weft_params_nvmf_subsystem_add_ns *params = call.rpc.params;

		if (is_viewer || !params->namespace.no_auto_visible)
			group = params->namespace.anagrpid ?: nsid;
	}
	weft_record_release(&call);
	return group;
}

static uint32_t highest_nsid(const char *subnqn)
{
	const struct weft_object *subsystem =
		weft_objects_waiting() ? find(&weft_kind_subsystem, subnqn, 0, NULL) : NULL;
	uint32_t highest = 0;
	struct place place;

	if (!subsystem)
		return 0;
	weft_list_for_each(link, &subsystem->dependants, struct weft_link, in_to) {
		if (!is_late(link->from) && !is_late(weft_object_waiting_dependant(link->from, WEFT_NEEDS)))
			continue;
		locate(&place, link->from);
		highest = WEFT_MAX(highest, place.nsid);
	}
	return highest;
}

static const struct weft_object *key_in_slot(const struct weft_keys *keys, unsigned slot)
{
	const char *name = keys ? weft_keys_name(keys, slot) : NULL;

	return name ? find(&weft_kind_key, name, 0, NULL) : NULL;
}

/*
 * Without its own key a host can reach no disk anyway, so that wait needs no limit. One that does not check
 * the controller can do without the other key.
 */
static const char *obstacle(const char *subnqn, const char *hostnqn)
{
	if (!weft_objects_waiting())
		return NULL;

	const struct weft_keys *keys = weft_subsystem_host_keys(weft_subsystem_find(subnqn), hostnqn);
	const struct weft_object *host = find(&weft_kind_host, subnqn, 0, hostnqn);
	const struct weft_object *key = key_in_slot(keys, WEFT_DHCHAP_KEY);

	if (host && host->is_waiting)
		return "its entry in the list of hosts waits; see framework_get_waiting";
	/* The host may have the other keys. If not, its authentication fails in a way that it retries. */
	if (key_in_slot(keys, WEFT_PREVIOUS + WEFT_DHCHAP_KEY))
		return NULL;
	if (key && key->is_waiting)
		return "its dhchap_key waits; see framework_get_waiting";
	if (is_late(key_in_slot(keys, WEFT_DHCHAP_CTRLR_KEY)))
		return "its dhchap_ctrlr_key waits; see framework_get_waiting";
	return NULL;
}

const struct weft_latecomers weft_latecomers = { group_of, highest_nsid, obstacle };

/* ---- What it is told ---- */

void weft_late_give_up(struct weft_object *object)
{
	struct place place;

	if (!is_late(object))
		return;
	locate(&place, object);
	if (place.subsystem)
		weft_subsystem_give_up_ns(place.subsystem, place.nsid, place.hostnqn);
	object->late_until_ns = 0;
}

static void expire(struct weft_timer *timer)
{
	uint64_t now_ns = weft_clock_ns(), next_ns = UINT64_MAX;

	late.given_up_until_ns = now_ns;
	for (struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (object->late_until_ns > now_ns) {
			next_ns = WEFT_MIN(next_ns, object->late_until_ns);
			continue;
		}
		if (is_late(object) && object->kind == &weft_kind_namespace)
			weft_log_limited(WEFT_LOG_WARNING, "%s has not come in time, so its hosts lose it",
					 weft_object_label(object).text);
		weft_late_give_up(object);
	}
	if (next_ns != UINT64_MAX)
		weft_timer_start(weft_admin_reactor(), timer, next_ns - now_ns, expire);
}

void weft_late_follow(struct weft_object *object)
{
	struct place place;

	if (object->is_waiting && (late.timeout_ns || late.is_starting)) {
		object->late_until_ns = weft_clock_ns() + late.timeout_ns;
		if (!late.is_starting && !weft_timer_running(&late.timer))
			weft_timer_start(weft_admin_reactor(), &late.timer, late.timeout_ns, expire);
	} else if (is_late(object)) {
		object->late_until_ns = 0;
		locate(&place, object);
		if (place.subsystem)
			weft_subsystem_ns_has_come(place.subsystem, place.nsid);
	}
}

void weft_late_start(uint64_t timeout_ns)
{
	late.timeout_ns = timeout_ns;
	late.is_starting = true;
	for (struct weft_object *object = NULL; (object = weft_object_next(object));)
		weft_late_follow(object);
}

void weft_late_settle(void)
{
	late.is_starting = false;
	expire(&late.timer);
}

void weft_late_hold(void)
{
	weft_timer_stop(weft_admin_reactor(), &late.timer);
}

void weft_late_resume(void)
{
	weft_late_hold();
	weft_timer_start(weft_admin_reactor(), &late.timer, 0, expire);
}

uint64_t weft_late_given_up_until_ns(void)
{
	return late.given_up_until_ns;
}

void weft_late_inherit(uint64_t timeout_ns)
{
	late.timeout_ns = timeout_ns;
	late.is_starting = true;
}

/* Hosts are told nothing: they lose their connections next, and wait for the next start. */
void weft_late_stop(void)
{
	late.timeout_ns = 0;
	late.is_starting = false;
	weft_timer_stop(weft_admin_reactor(), &late.timer);
	for (struct weft_object *object = NULL; (object = weft_object_next(object));)
		object->late_until_ns = 0;
}
