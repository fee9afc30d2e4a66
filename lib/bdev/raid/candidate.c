/* Each candidate is read on a thread of its own, so that one which hangs holds up none of the others. */
#include <errno.h>
#include <stdio.h>

#include "bdev/blocking.h"
#include "bdev/raid/assembly.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/crc32c.h"
#include "util/log.h"

enum {
	PIECE_BYTES = WEFT_BDEV_BLOCK_SIZE_MAX,
};

void weft_survey_data(struct weft_survey *survey, struct weft_bdev *bdev, uint64_t first_lba)
{
	uint32_t block_size = weft_bdev_get_info(bdev)->block_size;
	uint64_t end = WEFT_MIN(weft_bdev_num_blocks(bdev), first_lba + WEFT_SAMPLE_BYTES / block_size);
	struct weft_bdev_io ios[WEFT_SAMPLE_BYTES / PIECE_BYTES];
	struct iovec pieces[WEFT_COUNT_OF(ios)];
	size_t count = 0;
	struct weft_region *region = weft_bdev_buffer_create(WEFT_SAMPLE_BYTES, &survey->failure);

	if (!region)
		return;
	for (uint64_t lba = first_lba, blocks; lba < end; lba += blocks, count++) {
		blocks = WEFT_MIN(end - lba, PIECE_BYTES / block_size);
		pieces[count] =
			(struct iovec){ (char *)region->base + count * PIECE_BYTES, blocks * block_size };
		ios[count] = (struct weft_bdev_io){ .op = WEFT_BDEV_READ,
						    .iov = &pieces[count],
						    .iov_count = 1,
						    .region = region,
						    .lba = lba,
						    .blocks = blocks };
	}
	if (count && weft_bdev_submit_and_wait(bdev, ios, count))
		weft_fail(&survey->failure, -EIO, "cannot read bdev %s: check its device",
			  weft_name_of(bdev));
	survey->is_blank = weft_is_zero(region->base, WEFT_SAMPLE_BYTES);
	survey->first_block_crc = weft_crc32c(region->base, block_size);
	survey->sample_crc = weft_crc32c(region->base, WEFT_SAMPLE_BYTES);
	weft_bdev_buffer_destroy(region);
}

struct hole_wait {
	struct weft_hole_query query;
	struct weft_bdev *bdev;
	struct weft_msg msg;
	bool cannot_tell, is_done;
};

static void end_wait(struct weft_msg *msg)
{
	weft_container_of(msg, struct hole_wait, msg)->is_done = true;
}

static void on_answer(struct weft_hole_query *query)
{
	weft_reactor_post(weft_admin_reactor(), &weft_container_of(query, struct hole_wait, query)->msg,
			  end_wait);
}

static void ask(struct weft_msg *msg)
{
	struct hole_wait *wait = weft_container_of(msg, struct hole_wait, msg);

	if (!weft_bdev_find_hole(weft_bdev_channel(wait->bdev, weft_reactor_at(0)), &wait->query)) {
		wait->cannot_tell = true;
		on_answer(&wait->query);
	}
}

static bool is_answered(void *wait)
{
	return ((struct hole_wait *)wait)->is_done;
}

static bool shows_data(struct weft_bdev *bdev)
{
	struct hole_wait wait = { { on_answer, 0, weft_bdev_num_blocks(bdev) }, bdev };

	if (!wait.query.blocks)
		return false;
	weft_reactor_post(weft_reactor_at(0), &wait.msg, ask);
	weft_admin_wait_until(is_answered, &wait);
	return !wait.cannot_tell && !wait.query.is_hole;
}

static int survey_superblock(struct weft_survey *survey, struct weft_bdev *bdev)
{
	struct weft_raid_record *record = weft_bdev_allocate(sizeof(*record), &survey->failure);
	struct weft_error error;

	if (!record)
		return survey->failure.code;

	int rc = weft_raid_record_read(record, bdev, &error);

	if (rc == 0)
		survey->record = record;
	else
		free(record);
	if (rc == -EILSEQ || rc == -ENOTSUP)
		survey->bad_superblock = error;
	else if (rc && rc != -ENOENT)
		survey->failure = error;
	return survey->failure.code;
}

static void run_survey(void *arg)
{
	struct weft_candidate *candidate = arg;
	struct weft_assembly *assembly = candidate->assembly;
	const struct weft_array *array = &assembly->array;
	struct weft_bdev *bdev = candidate->bdev;
	struct weft_survey survey = { 0 };

	if (survey_superblock(&survey, bdev) == 0 &&
	    weft_store_probe_origin(bdev, &survey.store, &survey.store_belongs_above, &survey.failure) == 0 &&
	    array->level == WEFT_RAID_1)
		weft_survey_data(&survey, bdev,
				 array->has_superblock ? weft_raid_data_offset(weft_bdev_get_info(bdev)) : 0);
	survey.has_later_data = survey.is_blank && !survey.failure.code && shows_data(bdev);
	free(candidate->survey.record);
	candidate->survey = survey;
	candidate->is_being_surveyed = false;
	if (weft_list_linked(&candidate->link)) {
		assembly->surveys--;
		weft_assembly_wake(assembly);
	}
	weft_candidate_release(candidate);
}

void weft_candidate_survey(struct weft_candidate *candidate)
{
	int rc = weft_assembly_start_thread(run_survey, candidate);

	if (rc) {
		weft_fail(&candidate->survey.failure, rc, "cannot start a thread: %s", strerror(-rc));
		weft_assembly_wake(candidate->assembly);
		return;
	}
	candidate->holds++;
	candidate->is_being_surveyed = true;
	candidate->assembly->surveys++;
}

bool weft_candidate_is_ready(const struct weft_candidate *candidate)
{
	return !candidate->is_being_surveyed && !candidate->survey.failure.code;
}

/* The bdev that will stand on it keeps to its limits. */
static void ignore_limits(struct weft_bdev_user *user)
{
}

struct weft_candidate *weft_candidate_on(const struct weft_bdev *bdev)
{
	for (const struct weft_array *array = NULL; (array = weft_array_next(array));) {
		struct weft_candidate *candidate =
			weft_candidate_find(weft_assembly_of(array), weft_uuid_of(bdev));

		if (candidate)
			return candidate;
	}
	return NULL;
}

struct weft_candidate *weft_candidate_find(const struct weft_assembly *assembly, const struct weft_uuid *uuid)
{
	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
		if (weft_uuid_equal(weft_uuid_of(candidate->bdev), uuid))
			return candidate;
	}
	return NULL;
}

int weft_candidate_claim(struct weft_candidate *candidate, struct weft_error *error)
{
	candidate->is_claimed = weft_bdev_open(candidate->bdev, &candidate->user, error) == 0;
	return candidate->is_claimed ? 0 : error->code;
}

void weft_candidate_unclaim(struct weft_candidate *candidate)
{
	if (candidate->is_claimed)
		weft_bdev_close(candidate->bdev);
	candidate->is_claimed = false;
}

/* Until a record says otherwise, a slot is that of whichever bdev has its name. */
static void take_slot(struct weft_candidate *candidate)
{
	const struct weft_assembly *assembly = candidate->assembly;
	struct weft_assembly_slot *slot = weft_assembly_slot_of(assembly, candidate->bdev);

	if (!slot && !assembly->has_record && (slot = weft_assembly_slot_naming(assembly, candidate->bdev)))
		slot->uuid = *weft_uuid_of(candidate->bdev);
	if (!slot || assembly->array.state != WEFT_ARRAY_CONFIGURING)
		return;
	snprintf(slot->name, sizeof(slot->name), "%s", weft_name_of(candidate->bdev));
	slot->intent = WEFT_MAX(slot->intent, WEFT_INTENT_SAVED);
	slot->refusal[0] = '\0';
}

static struct weft_candidate *create(struct weft_assembly *assembly, struct weft_bdev *bdev,
				     struct weft_error *error)
{
	struct weft_candidate *candidate = weft_bdev_allocate(sizeof(*candidate), error);

	if (!candidate)
		return NULL;
	snprintf(candidate->description, sizeof(candidate->description), "array %s%s", assembly->array.name,
		 assembly->is_found ? ", whose superblock it bears (bdev_skip_examine frees it as it is)"
				    : "");
	candidate->user = (struct weft_bdev_user){ candidate->description, .limited = ignore_limits };
	candidate->assembly = assembly;
	candidate->bdev = bdev;
	if (weft_candidate_claim(candidate, error)) {
		free(candidate);
		return NULL;
	}
	candidate->holds = 1;
	assembly->holds++;
	weft_bdev_hold(bdev);
	weft_list_append(&assembly->candidates, &candidate->link);
	if (assembly->checks_bases && !weft_is_taking_over())
		weft_candidate_survey(candidate);
	else
		weft_assembly_wake(assembly);
	return candidate;
}

struct weft_candidate *weft_candidate_enlist(struct weft_assembly *assembly, struct weft_bdev *bdev,
					     enum weft_intent intent, struct weft_error *error)
{
	struct weft_candidate *candidate =
		weft_candidate_find(assembly, weft_uuid_of(bdev)) ?: create(assembly, bdev, error);

	if (candidate) {
		candidate->intent = WEFT_MAX(candidate->intent, intent);
		take_slot(candidate);
	}
	return candidate;
}

void weft_candidate_release(struct weft_candidate *candidate)
{
	if (--candidate->holds)
		return;
	weft_bdev_release(candidate->bdev);
	weft_assembly_release(candidate->assembly);
	free(candidate->survey.record);
	free(candidate);
}

void weft_candidate_drop(struct weft_candidate *candidate)
{
	if (!weft_list_linked(&candidate->link))
		return;
	weft_list_remove(&candidate->link);
	candidate->assembly->surveys -= candidate->is_being_surveyed;
	weft_candidate_unclaim(candidate);
	weft_candidate_release(candidate);
}

void weft_candidate_refuse(struct weft_candidate *candidate, const struct weft_error *cause)
{
	const struct weft_assembly *assembly = candidate->assembly;
	struct weft_assembly_slot *slot = weft_assembly_slot_of(assembly, candidate->bdev)
						  ?: weft_assembly_slot_naming(assembly, candidate->bdev);

	weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_WARNING, "array %s does not take bdev %s: %s",
			  assembly->array.name, weft_name_of(candidate->bdev), cause->text);
	if (slot)
		snprintf(slot->refusal, sizeof(slot->refusal), "%.300s", cause->text);
	weft_candidate_drop(candidate);
}

void weft_candidate_put(struct weft_ledger_bases *bases, const struct weft_candidate *candidate)
{
	if (bases->count == WEFT_RAID_SLOTS_MAX)
		return;
	bases->entries[bases->count++] = (struct weft_ledger_entry){ *weft_uuid_of(candidate->bdev),
								     weft_imprint_of(candidate->bdev) };
	bases->lasts |= !weft_base_is_volatile(candidate->bdev);
}
