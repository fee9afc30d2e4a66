#include "bdev/raid/format.h"

#include <errno.h>
#include <isa-l/crc.h>

#include "util/common.h"

#define SUPERBLOCK_SIGNATURE "SPDKRAID"
#define RECORD_SIGNATURE "WEFTMIRR"

enum {
	SIGNATURE_BYTES = 8,
	VERSION = 1, /* of both */
	SPDK_MISSING = 0,
	SPDK_ACTIVE = 1,
	SPDK_SPARE = 3,
};

/* The two structures have one layout. A mirror's record uses what the superblock leaves reserved. */
struct entry {
	struct weft_uuid uuid;
	uint64_t data_offset, data_size;
	uint32_t state;
	uint32_t flags;
	uint8_t slot;
	uint8_t reserved[3];
	uint32_t copied_regions;
	uint64_t known_sequence, left_at;
};
static_assert(sizeof(struct entry) == WEFT_RAID_ENTRY_BYTES, "entry");

struct header {
	char signature[SIGNATURE_BYTES];
	uint16_t version, minor_version;
	uint32_t length, crc, flags;
	struct weft_uuid uuid;
	char name[WEFT_RAID_NAME_MAX + 1];
	uint64_t num_blocks;
	uint32_t block_size, level, strip_blocks, state;
	uint64_t sequence;
	uint8_t slot_count;
	uint8_t region_shift;
	uint8_t padding[6];
	uint64_t own_sequence; /* in a superblock: SPDK leaves it behind when it raises the other */
	uint8_t reserved[103];
	uint8_t entry_count;
	struct entry entries[];
};
static_assert(sizeof(struct header) == WEFT_RAID_HEADER_BYTES, "header");

static const uint32_t level_numbers[] = {
	[WEFT_RAID_0] = 0, [WEFT_RAID_CONCAT] = 99, [WEFT_RAID_1] = 1, [WEFT_RAID_5F] = 95
};

/* With neither a seed nor an inversion, and as if its own field were zero. */
static uint32_t crc_of(const struct header *header)
{
	const size_t before = offsetof(struct header, crc), after = before + sizeof(header->crc);
	unsigned char *bytes = (unsigned char *)header, zeroes[sizeof(header->crc)] = { 0 };
	uint32_t crc = crc32_iscsi(zeroes, sizeof(zeroes), crc32_iscsi(bytes, before, 0));

	return crc32_iscsi(bytes + after, (int)(header->length - after), crc);
}

static struct header *encode_shared(void *out, const char *signature, const struct weft_raid_record *record)
{
	size_t length = weft_raid_encoded_bytes(record->slot_count);
	struct header *header = memset(out, 0, length);

	memcpy(header->signature, signature, SIGNATURE_BYTES);
	memcpy(header->name, record->name, strnlen(record->name, WEFT_RAID_NAME_MAX));
	header->version = VERSION;
	header->length = (uint32_t)length;
	header->uuid = record->uuid;
	header->num_blocks = record->num_blocks;
	header->block_size = record->block_size;
	header->level = level_numbers[record->level];
	header->strip_blocks = record->strip_blocks;
	header->sequence = record->sequence;
	header->slot_count = header->entry_count = (uint8_t)record->slot_count;
	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		const struct weft_raid_member *member = &record->members[slot];

		header->entries[slot] = (struct entry){ member->uuid, member->data_offset, member->data_size,
							member->state, .slot = (uint8_t)slot };
	}
	return header;
}

/* SPDK wants a UUID in every entry. */
static struct weft_uuid uuid_of_empty_slots(void)
{
	struct weft_uuid uuid;

	memset(&uuid, 0xff, sizeof(uuid));
	return uuid;
}

void weft_raid_encode_superblock(void *out, const struct weft_raid_record *record)
{
	struct header *header = encode_shared(out, SUPERBLOCK_SIGNATURE, record);

	header->own_sequence = record->sequence;
	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		enum weft_member_state state = record->members[slot].state;

		header->entries[slot].state = state == WEFT_MEMBER_IN_SYNC ? SPDK_ACTIVE : SPDK_MISSING;
		if (state == WEFT_MEMBER_NONE)
			header->entries[slot].uuid = uuid_of_empty_slots();
	}
	header->crc = crc_of(header);
}

void weft_raid_encode_record(void *out, const struct weft_raid_record *record)
{
	struct header *header = encode_shared(out, RECORD_SIGNATURE, record);

	header->region_shift = (uint8_t)record->region_shift;
	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		header->entries[slot].copied_regions = record->members[slot].copied_regions;
		header->entries[slot].known_sequence = record->members[slot].known_sequence;
		header->entries[slot].left_at = record->members[slot].left_at;
	}
	header->crc = crc_of(header);
}

bool weft_raid_has_signature(const void *first_block)
{
	return memcmp(first_block, SUPERBLOCK_SIGNATURE, SIGNATURE_BYTES) == 0;
}

static bool is_whole(const struct header *header, const char *signature)
{
	return memcmp(header->signature, signature, SIGNATURE_BYTES) == 0 &&
	       header->length >= weft_raid_encoded_bytes(header->entry_count) &&
	       header->length <= weft_raid_encoded_bytes(WEFT_RAID_SLOTS_MAX) &&
	       header->crc == crc_of(header);
}

static const struct header *copy_in(const void *head, unsigned copy)
{
	return (const void *)((const char *)head + weft_raid_copy_offset(copy));
}

/* -1 if neither is whole. With `uuid`, those of another array do not count. */
static int newest_copy(const void *head, const struct weft_uuid *uuid)
{
	int newest = -1;

	for (unsigned copy = 0; copy < WEFT_RAID_RECORD_COPIES; copy++) {
		const struct header *header = copy_in(head, copy);

		if (is_whole(header, RECORD_SIGNATURE) && (!uuid || weft_uuid_equal(&header->uuid, uuid)) &&
		    (newest < 0 || header->sequence > copy_in(head, (unsigned)newest)->sequence))
			newest = (int)copy;
	}
	return newest;
}

unsigned weft_raid_older_copy(const void *head)
{
	return newest_copy(head, NULL) == 0;
}

/* NULL if it has none. */
static const char *decode_entry(struct weft_raid_record *record, const struct entry *entry)
{
	const struct weft_uuid empty = uuid_of_empty_slots();
	struct weft_raid_member member = { entry->state, entry->uuid, entry->data_offset, entry->data_size };
	uint64_t most_blocks = INT64_MAX / record->block_size;

	if (entry->state > (record->has_bitmap ? WEFT_MEMBER_BEHIND : SPDK_SPARE))
		return "an unknown state of a member";
	if (record->has_bitmap) {
		member.copied_regions = entry->copied_regions;
		member.known_sequence = entry->known_sequence;
		member.left_at = entry->left_at;
	} else if (entry->state == SPDK_SPARE || weft_uuid_equal(&entry->uuid, &empty)) {
		return NULL;
	} else if (entry->state != SPDK_ACTIVE) {
		member.state = WEFT_MEMBER_BEHIND;
		member.left_at = record->sequence - (record->sequence > 0);
	}
	if (member.state == WEFT_MEMBER_NONE)
		return NULL;
	if (entry->slot >= record->slot_count || record->members[entry->slot].state == WEFT_MEMBER_IN_SYNC)
		return member.state == WEFT_MEMBER_IN_SYNC ? "a member without a slot of its own" : NULL;
	if (weft_uuid_is_zero(&entry->uuid) || weft_raid_record_find(record, &entry->uuid) >= 0)
		return "a member without a UUID of its own";
	if (entry->data_offset > most_blocks || entry->data_size > most_blocks)
		return "a member that is larger than any disk";
	record->members[entry->slot] = member;
	return NULL;
}

static const char *decode_header(struct weft_raid_record *record, const struct header *header)
{
	unsigned level = 0;

	while (level < WEFT_COUNT_OF(level_numbers) && level_numbers[level] != header->level)
		level++;
	if (level == WEFT_COUNT_OF(level_numbers) || (record->has_bitmap && level != WEFT_RAID_1))
		return "an unknown level";
	if (!header->name[0] || !memchr(header->name, 0, sizeof(header->name)))
		return "no valid name";
	if (weft_uuid_is_zero(&header->uuid) || !header->slot_count)
		return "no UUID or no slots";
	if (!weft_is_power_of_two(header->block_size) || header->block_size < WEFT_BDEV_BLOCK_SIZE_MIN ||
	    header->block_size > WEFT_BDEV_BLOCK_SIZE_MAX || !header->num_blocks ||
	    header->num_blocks > INT64_MAX / header->block_size)
		return "an impossible size";
	if (header->sequence > INT64_MAX)
		return "an impossible sequence number";
	if (record->has_bitmap && (header->region_shift < WEFT_RAID_REGION_SHIFT_MIN ||
				   header->region_shift > WEFT_RAID_REGION_SHIFT_MAX))
		return "an impossible size of regions";
	memcpy(record->name, header->name, strlen(header->name));
	record->uuid = header->uuid;
	record->level = level;
	record->block_size = header->block_size;
	record->strip_blocks = header->strip_blocks;
	record->num_blocks = header->num_blocks;
	record->sequence = header->sequence;
	record->region_shift = record->has_bitmap ? header->region_shift : 0;
	record->slot_count = header->slot_count;
	return NULL;
}

static const char *check_members(const struct weft_raid_record *record, bool has_superblock)
{
	bool any_is_in_sync = false;

	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		const struct weft_raid_member *member = &record->members[slot];

		any_is_in_sync |= member->state == WEFT_MEMBER_IN_SYNC;
		if (has_superblock && member->state != WEFT_MEMBER_NONE &&
		    member->data_offset < WEFT_RAID_DATA_OFFSET_BYTES / record->block_size)
			return "data that begins within the first MiB";
	}
	return any_is_in_sync ? NULL : "no active member";
}

static int decode(struct weft_raid_record *record, const struct header *header, bool is_record,
		  bool has_superblock, struct weft_error *error)
{
	const char *what = is_record ? "mirror's record" : "RAID superblock";

	if (header->version != VERSION)
		return weft_fail(error, -ENOTSUP, "a %s of version %u, while this weft knows only version %d",
				 what, header->version, VERSION);
	memset(record, 0, sizeof(*record));
	record->has_bitmap = is_record;

	const char *flaw = decode_header(record, header);

	for (unsigned i = 0; !flaw && i < header->entry_count; i++)
		flaw = decode_entry(record, &header->entries[i]);
	flaw = flaw ?: check_members(record, has_superblock);
	return flaw ? weft_fail(error, -EILSEQ, "a %s with %s", what, flaw) : 0;
}

static int parse_ledger(struct weft_raid_record *record, const void *head, struct weft_error *error)
{
	int copy = newest_copy(head, NULL);

	if (copy >= 0)
		return decode(record, copy_in(head, (unsigned)copy), true, false, error);
	/* The second copy is written only after the first, so this one was never finished. */
	if (weft_is_zero(copy_in(head, 1), WEFT_RAID_COPY_STRIDE_BYTES))
		return weft_fail(error, -ENOENT, "no mirror's record");
	return weft_fail(error, -EILSEQ, "a mirror's record of which both copies are damaged");
}

int weft_raid_record_parse(struct weft_raid_record *record, const void *head, bool has_superblock,
			   struct weft_error *error)
{
	const struct header *superblock = head;

	if (!has_superblock)
		return parse_ledger(record, head, error);
	if (!weft_raid_has_signature(head))
		return weft_fail(error, -ENOENT, "no RAID superblock");

	bool is_sound = is_whole(superblock, SUPERBLOCK_SIGNATURE);
	int copy = newest_copy(head, &superblock->uuid);
	const struct header *own = copy < 0 ? NULL : copy_in(head, (unsigned)copy);
	bool is_ours = superblock->own_sequence && superblock->own_sequence == superblock->sequence;

	if (own && (!is_sound ||
		    (is_ours && own->level == superblock->level && own->sequence >= superblock->sequence)))
		return decode(record, own, true, true, error);
	if (!is_sound)
		return weft_fail(error, -EILSEQ, "a RAID superblock with a wrong length or checksum");
	return decode(record, superblock, false, true, error);
}

int weft_raid_record_find(const struct weft_raid_record *record, const struct weft_uuid *uuid)
{
	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		if (record->members[slot].state != WEFT_MEMBER_NONE &&
		    weft_uuid_equal(&record->members[slot].uuid, uuid))
			return (int)slot;
	}
	return -1;
}

uint64_t weft_raid_data_offset(const struct weft_bdev_info *base)
{
	return weft_round_up(WEFT_RAID_DATA_OFFSET_BYTES / base->block_size, base->optimal_io_boundary ?: 1);
}
