/* The cases in which a mirror without a superblock cannot know which of its bases has the data. */
#include <errno.h>

#include "bdev/raid/assembly.h"
#include "util/record_directory.h"

static unsigned count_with_data(const struct weft_assembly *assembly)
{
	unsigned count = 0;

	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link)
		count += weft_candidate_is_ready(candidate) && !candidate->survey.is_blank;
	return count;
}

bool weft_assembly_has_lasting_base(const struct weft_assembly *assembly)
{
	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
		if (!weft_base_is_volatile(candidate->bdev))
			return true;
	}
	return false;
}

static int doubt_without_record(const struct weft_assembly *assembly, struct weft_error *doubt)
{
	struct weft_record_directory directory;

	if (assembly->ledger_trouble.code == -EILSEQ ||
	    (assembly->ledger_trouble.code && count_with_data(assembly) > 1))
		return (*doubt = assembly->ledger_trouble).code;
	if (!assembly->array.is_established || !weft_assembly_has_lasting_base(assembly) ||
	    weft_record_directory_find(&directory, WEFT_LEDGER_DIRECTORY, doubt))
		return doubt->code;
	return weft_fail(doubt, -ESTALE,
			 "no ledger in %.250s vouches for its bases (if its own is elsewhere, bring that, or "
			 "give --record-dir)",
			 directory.path);
}

/* NULL unless the member in that slot is in sync, and has kept its data. */
static const struct weft_candidate *in_sync_at(const struct weft_assembly *assembly, unsigned index)
{
	const struct weft_raid_member *member = &assembly->record.members[index];
	const struct weft_candidate *candidate = weft_candidate_find(assembly, &member->uuid);

	return member->state == WEFT_MEMBER_IN_SYNC && candidate && weft_candidate_record(candidate)
		       ? candidate
		       : NULL;
}

int weft_assembly_find_doubt(const struct weft_assembly *assembly, struct weft_error *doubt)
{
	const struct weft_candidate *first = NULL;

	doubt->code = 0;
	if (assembly->array.level != WEFT_RAID_1 || assembly->array.has_superblock)
		return 0;
	if (!assembly->has_record)
		return doubt_without_record(assembly, doubt);
	for (unsigned i = 0; i < assembly->record.slot_count; i++) {
		const struct weft_candidate *each = in_sync_at(assembly, i);

		if (each && first && assembly->starts_clean &&
		    each->survey.sample_crc != first->survey.sample_crc)
			return weft_fail(
				doubt, -ESTALE,
				"its bases %.100s and %.100s were left alike and now differ, as one has been "
				"written by itself",
				weft_name_of(first->bdev), weft_name_of(each->bdev));
		first = first ?: each;
	}
	if (first && first->survey.is_blank && assembly->was_deleted && count_with_data(assembly))
		return weft_fail(
			doubt, -ESTALE,
			"its base %.100s was in sync when the mirror was deleted, but is blank at its start "
			"while another is not",
			weft_name_of(first->bdev));
	return 0;
}
