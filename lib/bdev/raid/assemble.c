/* Whether an array that is configuring can start, and from what. */
#include <errno.h>
#include <stdio.h>

#include "bdev/mirror/judge.h"
#include "bdev/raid/assembly.h"
#include "util/common.h"
#include "util/log.h"

struct plan {
	struct weft_raid_record record;
	struct weft_candidate *chosen[WEFT_RAID_SLOTS_MAX];
	bool is_new;
};

void weft_assembly_gather(struct weft_assembly *assembly)
{
	struct weft_error error;

	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		struct weft_assembly_slot *slot = &assembly->slots[i];
		struct weft_bdev *named = slot->intent ? weft_bdev_find(slot->name) : NULL;
		struct weft_bdev *bdev = (assembly->has_record ? weft_slot_find_bdev(slot) : NULL) ?: named;

		if (!bdev || slot->refusal[0] ||
		    (!named && assembly->is_found && !weft_assembly_watcher()->may_examine(bdev)))
			continue;
		if (!weft_candidate_enlist(assembly, bdev, bdev == named ? slot->intent : WEFT_INTENT_NONE,
					   &error) &&
		    bdev == named)
			weft_assembly_retry_later(assembly);
	}
	weft_assembly_report_change(assembly);
}

/* ---- Learning the record ---- */

static bool is_free(const struct weft_assembly *assembly, const struct weft_assembly_slot *slots,
		    unsigned index)
{
	return !slots[index].intent && !weft_candidate_find(assembly, &slots[index].uuid);
}

/* A name that the record cannot place is taken for that of a member which is missing. */
static void place_name(struct weft_assembly *assembly, struct weft_assembly_slot *slots,
		       const struct weft_assembly_slot *old, unsigned index)
{
	struct weft_raid_record *record = &assembly->record;

	if (index >= record->slot_count || !is_free(assembly, slots, index)) {
		for (index = 0; index < record->slot_count && !is_free(assembly, slots, index);)
			index++;
	}
	if (index == record->slot_count) {
		if (!assembly->ledger || index == WEFT_RAID_SLOTS_MAX)
			return;
		record->members[record->slot_count++] = (struct weft_raid_member){ 0 };
	}
	memcpy(slots[index].name, old->name, sizeof(old->name));
	slots[index].intent = old->intent;
}

static void place_member(const struct weft_assembly *assembly, struct weft_assembly_slot *slot,
			 const struct weft_uuid *uuid)
{
	const struct weft_candidate *candidate = weft_candidate_find(assembly, uuid);
	const struct weft_ledger_entry *entry =
		assembly->ledger ? weft_ledger_entry_of(assembly->ledger, uuid) : NULL;

	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (weft_uuid_equal(&assembly->slots[i].uuid, uuid))
			*slot = assembly->slots[i];
	}
	slot->uuid = *uuid;
	if (entry)
		slot->imprint = entry->imprint;
	if (candidate) {
		snprintf(slot->name, sizeof(slot->name), "%s", weft_name_of(candidate->bdev));
		slot->intent = WEFT_MAX(slot->intent, WEFT_INTENT_SAVED);
	}
}

/* Puts the slots into the order of a record that has just been learnt. */
static int arrange(struct weft_assembly *assembly, struct weft_error *error)
{
	struct weft_raid_record *record = &assembly->record;
	struct weft_assembly_slot *slots =
		weft_bdev_allocate((record->slot_count + assembly->array.slot_count) * sizeof(*slots), error);

	assembly->has_record = slots;
	if (!slots)
		return error->code;
	for (unsigned i = 0; i < record->slot_count; i++) {
		if (record->members[i].state != WEFT_MEMBER_NONE)
			place_member(assembly, &slots[i], &record->members[i].uuid);
	}
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		const struct weft_assembly_slot *old = &assembly->slots[i];

		if (old->intent &&
		    (weft_uuid_is_zero(&old->uuid) || weft_raid_record_find(record, &old->uuid) < 0))
			place_name(assembly, slots, old, i);
	}
	/* A ledger's mirror may be given more slots than it had. */
	while (assembly->ledger && record->slot_count < assembly->array.slot_count)
		record->members[record->slot_count++] = (struct weft_raid_member){ 0 };
	free(assembly->slots);
	assembly->slots = slots;
	assembly->array.slot_count = record->slot_count;
	weft_assembly_gather(assembly);
	return 0;
}

static int learn_from_superblocks(struct weft_assembly *assembly, struct weft_error *error)
{
	const struct weft_raid_record *newest = assembly->has_record ? &assembly->record : NULL;

	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
		const struct weft_raid_record *own = weft_candidate_record(candidate);

		if (own && (!newest || own->sequence > newest->sequence)) {
			newest = own;
			assembly->array.uuid = own->uuid;
		}
	}
	if (!newest || newest == &assembly->record)
		return 0;
	assembly->record = *newest;
	assembly->array.is_established = true;
	return arrange(assembly, error);
}

static int learn_from_ledger(struct weft_assembly *assembly, struct weft_error *error)
{
	struct weft_ledger_bases bases = { 0 };

	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link)
		weft_candidate_put(&bases, candidate);
	if (assembly->ledger || !bases.lasts)
		return 0;

	int rc = weft_ledger_find(&assembly->ledger, &assembly->record, assembly->array.name,
				  &assembly->array.uuid, &bases, error);

	if (rc == 0 && assembly->ledger && assembly->record.has_bitmap)
		assembly->starts_clean = weft_ledger_find_clean(assembly->ledger, 0, 1) == 0;
	if (!weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING)) {
		weft_assembly_wake(assembly);
		return weft_fail(error, -ENODEV, "array %s has been deleted", assembly->array.name);
	}
	assembly->ledger_trouble = rc == -EILSEQ || rc == -ESTALE ? *error : (struct weft_error){ 0 };
	assembly->was_deleted = assembly->ledger && weft_ledger_is_released(assembly->ledger);
	if (rc || !assembly->ledger)
		return assembly->ledger_trouble.code ? 0 : rc;
	return arrange(assembly, error);
}

/* ---- What is missing ---- */

/* By its name too, for when the record is of no use. */
static struct weft_candidate *candidate_in(const struct weft_assembly *assembly, unsigned index)
{
	const struct weft_assembly_slot *slot = &assembly->slots[index];
	const struct weft_bdev *named = slot->intent ? weft_bdev_find(slot->name) : NULL;
	struct weft_candidate *candidate = weft_candidate_find(assembly, &slot->uuid);

	if (!candidate && named && !weft_assembly_slot_of(assembly, named))
		candidate = weft_candidate_find(assembly, weft_uuid_of(named));
	return candidate;
}

static bool has_ready(const struct weft_assembly *assembly, unsigned index)
{
	const struct weft_candidate *candidate = candidate_in(assembly, index);

	return candidate && weft_candidate_is_ready(candidate);
}

static bool is_awaited(const struct weft_assembly *assembly, unsigned index)
{
	const struct weft_assembly_slot *slot = &assembly->slots[index];

	return !has_ready(assembly, index) && (assembly->array.level != WEFT_RAID_1 || slot->intent ||
					       (!assembly->ledger && !weft_uuid_is_zero(&slot->uuid)));
}

static struct weft_error describe_lack(const struct weft_assembly *assembly, unsigned index)
{
	const struct weft_assembly_slot *slot = &assembly->slots[index];
	const struct weft_candidate *candidate = candidate_in(assembly, index);
	char uuid[WEFT_UUID_TEXT_SIZE];
	struct weft_error lack;

	weft_uuid_format(&slot->uuid, uuid);
	if (candidate)
		weft_fail(&lack, 0, "bdev %.100s, which %s", weft_name_of(candidate->bdev),
			  candidate->survey.failure.code ? "cannot be read" : "has yet to answer");
	else if (slot->refusal[0])
		weft_fail(&lack, 0, "base %u (%s)", index, slot->refusal);
	else if (slot->intent)
		weft_fail(&lack, 0, "bdev %.100s%s", slot->name,
			  weft_bdev_find(slot->name) ? ", which is in use or on other storage" : "");
	else if (!weft_uuid_is_zero(&slot->uuid))
		weft_fail(&lack, 0, "the bdev with UUID %s%s", uuid,
			  weft_slot_find_bdev(slot) ? " (which is there, and may need bdev_examine)" : "");
	else
		weft_fail(&lack, 0, "a base in slot %u, which bdev_raid_add_base_bdev gives it", index);
	return lack;
}

/* -EAGAIN if any base is awaited, and the reason then ends with `advice`. */
static int await_bases(struct weft_assembly *assembly, const char *advice)
{
	unsigned count = 0, first = 0;
	char others[48] = "";

	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (is_awaited(assembly, i) && !count++)
			first = i;
	}
	if (count > 1)
		snprintf(others, sizeof(others), ", and %u more of its bases", count - 1);
	return count ? weft_assembly_explain(assembly, -EAGAIN, "it lacks %.350s%s; %s",
					     describe_lack(assembly, first).text, others, advice)
		     : 0;
}

static bool has_any_record(const struct weft_assembly *assembly)
{
	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
		if (weft_candidate_record(candidate))
			return true;
	}
	return false;
}

/* ---- A new array ---- */

/* The ledger's bases have all been made again, or the user has chosen one that it does not vouch for. */
static void disown_record(struct weft_assembly *assembly)
{
	for (unsigned i = 0; i < assembly->array.slot_count && assembly->has_record; i++) {
		struct weft_candidate *candidate = candidate_in(assembly, i);

		if (candidate)
			candidate->was_behind = assembly->record.members[i].state != WEFT_MEMBER_IN_SYNC;
		assembly->slots[i].uuid =
			candidate ? *weft_uuid_of(candidate->bdev) : (struct weft_uuid){ 0 };
		assembly->slots[i].is_spoilt = false;
	}
	assembly->has_record = false;
}

/* Of a base's claim to be what the others are made like. */
static int rank(const struct weft_candidate *candidate, const struct weft_bdev *trusted)
{
	if (candidate->bdev == trusted)
		return 5;
	if (!candidate->survey.is_blank)
		return candidate->was_behind ? 3 : 4;
	return weft_base_is_untouched(candidate->bdev) ? 0 : 1 + candidate->survey.has_later_data;
}

static int await_choice(struct weft_assembly *assembly, const char *doubt)
{
	return weft_assembly_explain(
		assembly, -EAGAIN,
		"%.450s: choose the base whose data is kept with `weft-rpc bdev_raid_start %.63s -b BASE`",
		doubt, assembly->array.name);
}

static int plan_new(struct weft_assembly *assembly, struct plan *plan, const struct weft_demand *demand)
{
	const struct weft_array *array = &assembly->array;
	struct weft_error doubt;
	int best = -1;

	if (!demand->is_forced && await_bases(assembly, "it starts when it has them all"))
		return -EAGAIN;
	if (array->has_superblock && array->is_established && weft_assembly_has_lasting_base(assembly))
		return weft_assembly_explain(
			assembly, -EAGAIN,
			"none of its bases bears its superblock any longer: bring back their "
			"content, or delete the array and create it again");
	if (!demand->trusted && weft_assembly_find_doubt(assembly, &doubt))
		return await_choice(assembly, doubt.text);
	disown_record(assembly);
	plan->is_new = true;
	plan->record = (struct weft_raid_record){ .level = array->level, .slot_count = array->slot_count };
	for (unsigned i = 0; i < array->slot_count; i++) {
		plan->chosen[i] = has_ready(assembly, i) ? candidate_in(assembly, i) : NULL;
		best = plan->chosen[i] ? WEFT_MAX(best, rank(plan->chosen[i], demand->trusted)) : best;
	}
	for (unsigned i = 0; i < array->slot_count; i++) {
		const struct weft_candidate *candidate = plan->chosen[i];
		struct weft_raid_member *member = &plan->record.members[i];

		if (!candidate)
			continue;
		member->state = array->level != WEFT_RAID_1 || rank(candidate, demand->trusted) == best
					? WEFT_MEMBER_IN_SYNC
					: WEFT_MEMBER_BEHIND;
		member->uuid = *weft_uuid_of(candidate->bdev);
		member->data_size = assembly->slots[i].data_size;
		if (array->has_superblock)
			member->data_offset = weft_raid_data_offset(weft_bdev_get_info(candidate->bdev));
	}
	return best < 0 ? weft_assembly_explain(assembly, -EAGAIN,
						"it has no base: give it one with bdev_raid_add_base_bdev")
			: 0;
}

/* ---- One that was made before ---- */

static int plan_raid(struct weft_assembly *assembly, struct plan *plan)
{
	if (await_bases(assembly, "it starts when it has them all"))
		return -EAGAIN;
	plan->record = assembly->record;
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		plan->chosen[i] = weft_candidate_find(assembly, &assembly->slots[i].uuid);
		if (!plan->chosen[i] || plan->record.members[i].state != WEFT_MEMBER_IN_SYNC)
			return weft_assembly_explain(
				assembly, -EAGAIN,
				"its superblock has base %u as lost, and only a mirror can do "
				"without one",
				i);
	}
	return 0;
}

static int judge(const struct weft_assembly *assembly, struct plan *plan, const struct weft_bdev *trusted,
		 struct weft_error *error)
{
	struct weft_mirror_candidate candidates[WEFT_RAID_SLOTS_MAX];
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX] = { 0 };
	unsigned count = 0;

	weft_list_for_each(each, &assembly->candidates, struct weft_candidate, link) {
		const struct weft_raid_record *record = weft_candidate_record(each);

		if (weft_candidate_is_ready(each) && count < WEFT_RAID_SLOTS_MAX &&
		    (record || weft_assembly_slot_of(assembly, each->bdev)))
			candidates[count++] = (struct weft_mirror_candidate){ each->bdev, record };
	}
	if (weft_mirror_judge(&plan->record, bases, candidates, count, trusted, error))
		return error->code;
	for (unsigned i = 0; i < plan->record.slot_count; i++)
		plan->chosen[i] = bases[i] ? weft_candidate_find(assembly, weft_uuid_of(bases[i])) : NULL;
	return 0;
}

/* One that the newest record has in sync, and that bears it; or NULL. */
static struct weft_bdev *find_in_sync(const struct weft_assembly *assembly)
{
	const struct weft_raid_record *newest = &assembly->record;

	for (unsigned i = 0; i < newest->slot_count; i++) {
		const struct weft_candidate *candidate =
			weft_candidate_find(assembly, &newest->members[i].uuid);
		const struct weft_raid_record *own = candidate ? weft_candidate_record(candidate) : NULL;

		if (own && own->sequence == newest->sequence &&
		    newest->members[i].state == WEFT_MEMBER_IN_SYNC)
			return candidate->bdev;
	}
	return NULL;
}

static int await_late_bases(struct weft_assembly *assembly, uint64_t start_ns)
{
	char advice[80];

	assembly->start_ns = start_ns ?: weft_clock_ns() + WEFT_ARRAY_START_DELAY_MS * WEFT_NS_PER_MS;
	snprintf(advice, sizeof(advice), "after %d s it starts with those that it has",
		 WEFT_ARRAY_START_DELAY_MS / 1000);
	if (weft_clock_ns() < assembly->start_ns && await_bases(assembly, advice))
		return -EAGAIN;
	assembly->start_ns = weft_clock_ns();
	return 0;
}

static int plan_mirror(struct weft_assembly *assembly, struct plan *plan, const struct weft_demand *demand,
		       uint64_t start_ns, struct weft_error *error)
{
	struct weft_bdev *in_sync = find_in_sync(assembly);
	int rc = judge(assembly, plan, demand->trusted, error);

	if (rc == -EAGAIN && in_sync && (demand->is_forced || assembly->ledger)) {
		if (!demand->is_forced && await_late_bases(assembly, start_ns))
			return -EAGAIN;
		rc = judge(assembly, plan, in_sync, error);
	}
	if (rc != -EAGAIN && rc != -EEXIST)
		return rc;
	return weft_assembly_explain(
		assembly, -EAGAIN, "%.500s; %s `weft-rpc bdev_raid_start %.63s%s`", error->text,
		rc == -EEXIST ? "choose the one whose data is kept with"
		: in_sync     ? "bring that back or, if it is gone for good, start without it by"
			      : "bring that back or, if it is gone for good, serve older data by",
		assembly->array.name, rc == -EAGAIN && in_sync ? "" : " -b BASE");
}

/* ---- Deciding ---- */

static int weigh_all(struct weft_assembly *assembly, bool is_strict, struct weft_error *error)
{
	weft_list_for_each_safe(candidate, &assembly->candidates, struct weft_candidate, link) {
		if (is_strict && candidate->intent && candidate->is_being_surveyed)
			return weft_fail(error, -ETIMEDOUT, "bdev %s does not answer: check its device",
					 weft_name_of(candidate->bdev));
		if (is_strict && candidate->intent && candidate->survey.failure.code)
			return (*error = candidate->survey.failure).code;
		if (candidate->survey.failure.code)
			weft_assembly_retry_later(assembly);
		if (!weft_candidate_is_ready(candidate) || weft_candidate_weigh(candidate, error) == 0)
			continue;
		if (is_strict && candidate->intent)
			return error->code;
		weft_candidate_refuse(candidate, error);
	}
	return 0;
}

static bool has_all_named(const struct weft_assembly *assembly)
{
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (is_awaited(assembly, i))
			return false;
	}
	return !weft_list_empty(&assembly->candidates);
}

/* Whether each base that had the mirror's data is there, and is now other storage. */
static bool has_been_made_again(const struct weft_assembly *assembly)
{
	for (unsigned i = 0; i < assembly->record.slot_count; i++) {
		const struct weft_raid_member *member = &assembly->record.members[i];

		if (member->state == WEFT_MEMBER_IN_SYNC && !weft_candidate_find(assembly, &member->uuid))
			return false;
	}
	return !has_any_record(assembly) && has_all_named(assembly);
}

/* A ledger has only the newest record, so going back to a base that was left behind makes a new mirror. */
static bool goes_back(const struct weft_assembly *assembly, const struct weft_candidate *trusted)
{
	const struct weft_raid_record *record = &assembly->record;

	if (!weft_candidate_record(trusted) ||
	    weft_assembly_find_doubt(assembly, &(struct weft_error){ 0 }) || assembly->was_deleted)
		return true;

	const struct weft_raid_member *member =
		assembly->ledger
			? &record->members[weft_raid_record_find(record, weft_uuid_of(trusted->bdev))]
			: NULL;

	return member && member->state == WEFT_MEMBER_BEHIND &&
	       member->copied_regions > (record->num_blocks * record->block_size - 1) >> record->region_shift;
}

static int make_plan(struct weft_assembly *assembly, struct plan *plan, const struct weft_demand *demand,
		     struct weft_error *error)
{
	const struct weft_array *array = &assembly->array;
	uint64_t start_ns = assembly->start_ns;

	assembly->start_ns = 0;
	if (array->has_superblock ? learn_from_superblocks(assembly, error)
				  : array->level == WEFT_RAID_1 && learn_from_ledger(assembly, error))
		return error->code;
	if (assembly->ledger && assembly->has_record && has_been_made_again(assembly))
		disown_record(assembly);
	/* What may be overwritten depends on what the others hold. */
	if (assembly->surveys && !assembly->has_record && !demand->is_strict && !demand->is_forced)
		return await_bases(assembly, "it starts when it has them all") ?: -EAGAIN;
	if (weigh_all(assembly, demand->is_strict, error))
		return error->code;

	const struct weft_candidate *trusted =
		demand->trusted ? weft_candidate_find(assembly, weft_uuid_of(demand->trusted)) : NULL;

	if (demand->trusted &&
	    (!trusted || !weft_candidate_is_ready(trusted) ||
	     (array->has_superblock && array->is_established && !weft_candidate_record(trusted))))
		return weft_fail(error, -EINVAL, "bdev %s is not among the bases of %s that hold its data",
				 weft_name_of(demand->trusted), array->name);
	if (!assembly->has_record || (trusted && goes_back(assembly, trusted)))
		return plan_new(assembly, plan, demand);
	if (array->level != WEFT_RAID_1)
		return plan_raid(assembly, plan);
	if (weft_assembly_find_doubt(assembly, error))
		return await_choice(assembly, error->text);
	if (has_any_record(assembly))
		return plan_mirror(assembly, plan, demand, start_ns, error);
	return await_bases(assembly, "it cannot start without a base that holds its data")
		       ?: await_choice(assembly, "none of these bases is one that held its newest data");
}

int weft_assemble(struct weft_assembly *assembly, const struct weft_demand *demand, struct weft_error *error)
{
	struct plan plan = { 0 };
	int rc = make_plan(assembly, &plan, demand, error);

	if (rc == -EAGAIN)
		return weft_fail(error, rc, "%s", assembly->array.reason.text);
	return rc ?: weft_assembly_start(assembly, &plan.record, plan.chosen, plan.is_new, error);
}
