/*
 * The heads of a few bases are built from the input's choices, damaged, and mostly given the right checksums.
 * What is read from them must be sound, and so must the judge's verdict, from which a mirror is then started.
 */
#include <errno.h>
#include <isa-l/crc.h>

#include "bdev/mirror/judge.h"
#include "bdev/mirror/mirror.h"
#include "bdev/null/null.h"
#include "bdev/raid/format.h"
#include "support/disk.h"
#include "support/fuzz.h"

enum {
	BASES = 4,
	BASE_BLOCKS = 4096,
	OFFSET_BLOCKS = WEFT_RAID_DATA_OFFSET_BYTES / DISK_BLOCK_SIZE,
	LENGTH_AT = 12,
	CRC_AT = 16,
	DELETE_TIMEOUT_MS = 60000,
};

static struct weft_bdev *disks[BASES];
static _Alignas(uint64_t) uint8_t head[WEFT_RAID_HEAD_BYTES];

static struct weft_uuid uuid_of(unsigned number)
{
	return (struct weft_uuid){ { (uint8_t)(number + 1) } };
}

void fuzz_start(void)
{
	static const char *const names[BASES] = { "a", "b", "c", "d" };
	struct weft_error error;

	disks_start();
	for (unsigned i = 0; i < BASES; i++) {
		const struct weft_null_opts opts = { names[i], uuid_of(i), BASE_BLOCKS, DISK_BLOCK_SIZE };

		disks[i] = weft_null_create(&opts, &error);
		REQUIRE(disks[i], "%s", error.text);
	}
}

/* ---- Heads ---- */

static void choose_member(struct input *input, struct weft_raid_record *record, unsigned slot)
{
	static const enum weft_member_state states[] = { WEFT_MEMBER_IN_SYNC, WEFT_MEMBER_BEHIND,
							 WEFT_MEMBER_NONE };
	struct weft_raid_member *member = &record->members[slot];
	uint8_t lags = take_u8(input);

	member->state = TAKE_ONE_OF(input, states);
	member->uuid = uuid_of(take_rarely(input) ? take_u8(input) : slot);
	member->data_offset = OFFSET_BLOCKS;
	member->data_size = record->num_blocks;
	member->known_sequence = record->sequence - lags % 4;
	member->left_at = record->sequence - lags / 4 % 4;
	member->copied_regions = lags / 16 ? lags / 16 - 1U : UINT32_MAX;
}

static void choose_record(struct input *input, struct weft_raid_record *record)
{
	*record = (struct weft_raid_record){ uuid_of(BASES), "array", WEFT_RAID_1, DISK_BLOCK_SIZE,
					     .region_shift = WEFT_RAID_REGION_SHIFT_MIN };
	record->num_blocks = BASE_BLOCKS - OFFSET_BLOCKS - take_u8(input);
	record->sequence = 4 + take_u8(input) % 8;
	record->slot_count = take_rarely(input) ? take_u8(input) : 2U + take_u8(input) % 3;
	if (take_rarely(input))
		record->level = take_u8(input) % (WEFT_RAID_5F + 1);
	for (unsigned slot = 0; slot < record->slot_count; slot++)
		choose_member(input, record, slot);
}

static void damage(struct input *input, uint8_t *bytes, size_t size)
{
	uint32_t length, crc;

	if (!spoil(input, bytes, size) || take_rarely(input))
		return;
	memcpy(&length, bytes + LENGTH_AT, sizeof(length));
	memset(bytes + CRC_AT, 0, sizeof(crc));
	crc = crc32_iscsi(bytes, (int)WEFT_MIN(length, (uint32_t)WEFT_RAID_COPY_STRIDE_BYTES), 0);
	memcpy(bytes + CRC_AT, &crc, sizeof(crc));
}

/* Mostly, one part says what the one before does. */
static void build_head(struct input *input, struct weft_raid_record *record)
{
	memset(head, 0, sizeof(head));
	for (unsigned part = 0; part <= WEFT_RAID_RECORD_COPIES; part++) {
		uint8_t *bytes = head + part * WEFT_RAID_COPY_STRIDE_BYTES, choice = take_u8(input) % 4;

		if (choice == 1)
			choose_record(input, record);
		else if (choice == 2)
			continue;
		if (part)
			weft_raid_encode_record(bytes, record);
		else
			weft_raid_encode_superblock(bytes, record);
		damage(input, bytes, weft_raid_encoded_bytes(record->slot_count));
	}
}

/* ---- What is read ---- */

static void require_sound(const struct weft_raid_record *record)
{
	unsigned in_sync = 0;

	REQUIRE(record->name[0] && !record->name[WEFT_RAID_NAME_MAX] && !weft_uuid_is_zero(&record->uuid),
		"a record has no name or no UUID");
	REQUIRE(weft_is_power_of_two(record->block_size) && record->num_blocks &&
			record->num_blocks <= INT64_MAX / record->block_size,
		"a record has an impossible size");
	for (unsigned slot = 0; slot < WEFT_RAID_SLOTS_MAX; slot++) {
		const struct weft_raid_member *member = &record->members[slot];

		in_sync += member->state == WEFT_MEMBER_IN_SYNC;
		REQUIRE(member->state == WEFT_MEMBER_NONE ||
				(member->state <= WEFT_MEMBER_BEHIND &&
				 weft_raid_record_find(record, &member->uuid) == (int)slot),
			"member %u has no slot of its own", slot);
	}
	REQUIRE(in_sync, "a record has no member in sync");
}

static void require_round_trip(const struct weft_raid_record *record)
{
	static struct weft_raid_record again;
	struct weft_error error;

	memset(head, 0, sizeof(head));
	weft_raid_encode_record(head + weft_raid_copy_offset(0), record);
	REQUIRE(weft_raid_record_parse(&again, head, false, &error) == 0, "%s", error.text);
	REQUIRE(weft_uuid_equal(&again.uuid, &record->uuid) && strcmp(again.name, record->name) == 0 &&
			again.num_blocks == record->num_blocks && again.sequence == record->sequence &&
			again.region_shift == record->region_shift && again.slot_count == record->slot_count,
		"a record has changed by being written again");
	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		const struct weft_raid_member *a = &again.members[slot], *b = &record->members[slot];

		REQUIRE(a->state == b->state && weft_uuid_equal(&a->uuid, &b->uuid) &&
				a->data_offset == b->data_offset && a->known_sequence == b->known_sequence &&
				a->left_at == b->left_at && a->copied_regions == b->copied_regions,
			"member %u has changed by being written again", slot);
	}
}

/* Whether it is one that an owner would put before the judge. */
static bool parse(struct weft_raid_record *record, bool has_superblock)
{
	const struct weft_uuid array = uuid_of(BASES);
	struct weft_error error;

	if (weft_raid_record_parse(record, head, has_superblock, &error)) {
		require_cause(&error);
		REQUIRE(error.code == -ENOENT || error.code == -EILSEQ || error.code == -ENOTSUP, "%s",
			error.text);
		return false;
	}
	require_sound(record);
	if (record->has_bitmap)
		require_round_trip(record);
	return record->level == WEFT_RAID_1 && record->block_size == DISK_BLOCK_SIZE &&
	       weft_uuid_equal(&record->uuid, &array);
}

/* ---- The verdict ---- */

static void require_fair(const struct weft_raid_record *verdict, struct weft_bdev *const *bases,
			 const struct weft_mirror_candidate *candidates, unsigned count)
{
	require_sound(verdict);
	for (unsigned slot = 0; slot < verdict->slot_count; slot++) {
		const struct weft_raid_member *member = &verdict->members[slot];

		REQUIRE(bases[slot] ? weft_uuid_equal(&weft_bdev_get_info(bases[slot])->uuid, &member->uuid)
				    : member->state != WEFT_MEMBER_IN_SYNC,
			"slot %u has the wrong base", slot);
	}
	for (const struct weft_mirror_candidate *each = candidates; each < candidates + count; each++) {
		int slot = weft_raid_record_find(verdict, &weft_bdev_get_info(each->base)->uuid);

		REQUIRE(each->record ? each->record->sequence <= verdict->sequence
				     : slot < 0 || (verdict->members[slot].state == WEFT_MEMBER_BEHIND &&
						    !verdict->members[slot].copied_regions),
			"the verdict is older than a record, or counts on a base that is blank");
	}
}

static void ignore_removal(struct weft_mirror_owner *owner, enum weft_removal reason)
{
}

static void ignore_closing(struct weft_mirror_owner *owner)
{
}

static bool are_free(void *unused)
{
	for (unsigned i = 0; i < BASES; i++) {
		if (weft_bdev_is_open(disks[i]))
			return false;
	}
	return true;
}

static void start(const struct weft_raid_record *verdict, struct weft_bdev *const *bases)
{
	struct weft_mirror_owner owner = { NULL, ignore_removal, ignore_closing };
	const struct weft_mirror_opts opts = { verdict, bases, NULL, &owner };
	struct weft_error error;
	struct weft_bdev *bdev = weft_mirror_create(&opts, &error);
	uint8_t block[DISK_BLOCK_SIZE] = { 1 };

	if (bdev) {
		REQUIRE(!disk_io(bdev, WEFT_BDEV_WRITE, weft_bdev_size_bytes(bdev) - sizeof(block),
				 sizeof(block), block),
			"the last block cannot be written");
		REQUIRE(weft_bdev_delete(bdev, DELETE_TIMEOUT_MS, &error) == 0, "%s", error.text);
	} else {
		require_cause(&error);
	}
	REQUIRE(weft_admin_wait(are_free, NULL, DELETE_TIMEOUT_MS), "a base is never let go of");
}

void fuzz_one(struct input *input)
{
	static struct weft_raid_record draft, records[BASES], verdict;
	struct weft_mirror_candidate candidates[BASES];
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX], *trusted = NULL;
	bool has_superblock = !take_rarely(input), any_bears = false;
	unsigned count = 0;
	struct weft_error error;

	choose_record(input, &draft);
	for (unsigned i = 0; i < BASES; i++) {
		if (take_rarely(input))
			continue;
		build_head(input, &draft);

		bool bears = parse(&records[i], has_superblock);

		candidates[count++] = (struct weft_mirror_candidate){ disks[i], bears ? &records[i] : NULL };
		any_bears |= bears;
		trusted = take_rarely(input) ? disks[i] : trusted;
	}
	if (!any_bears)
		return;
	if (weft_mirror_judge(&verdict, bases, candidates, count, trusted, &error)) {
		require_cause(&error);
		return;
	}
	require_fair(&verdict, bases, candidates, count);
	if (has_superblock && take_rarely(input))
		start(&verdict, bases);
}
