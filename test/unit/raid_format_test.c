/* The bytes of doc/raid-format.md. They are on people's disks, so no change to the code may change them. */
#include <errno.h>

#include "bdev/raid/format.h"
#include "unit.h"
#include "util/common.h"

enum {
	LENGTH = 256 + 3 * 64,
	FIRST_COPY = 64 << 10,
	SECOND_COPY = 128 << 10,
};

struct field {
	unsigned offset, size;
	uint64_t value;
};

static const struct weft_raid_record record = {
	.uuid = { { 0xa1, [15] = 0xa2 } },
	.name = "vault",
	.level = WEFT_RAID_1,
	.block_size = 4096,
	.num_blocks = 0x123456789,
	.sequence = 0x100000007,
	.has_bitmap = true,
	.region_shift = 25,
	.slot_count = 3,
	.members = { { WEFT_MEMBER_IN_SYNC, { { 0xb1 } }, 256, 0x123456789, 0x100000006 },
		     { WEFT_MEMBER_BEHIND, { { 0xb2 } }, 512, 0x123456789, 4, 5, 77 } },
};

static const struct field shared[] = {
	{ 8, 2, 1 },
	{ 12, 4, LENGTH },
	{ 24, 1, 0xa1 },
	{ 39, 1, 0xa2 },
	{ 104, 8, 0x123456789 },
	{ 112, 4, 4096 },
	{ 116, 4, 1 },
	{ 128, 8, 0x100000007 },
	{ 136, 1, 3 },
	{ 255, 1, 3 },
	{ 256, 1, 0xb1 },
	{ 272, 8, 256 },
	{ 280, 8, 0x123456789 },
	{ 288, 4, 1 },
	{ 320, 1, 0xb2 },
	{ 336, 8, 512 },
	{ 344, 8, 0x123456789 },
	{ 360, 1, 1 },
	{ 424, 1, 2 },
	{ 0 },
};

static const struct field only_superblock[] = {
	{ 16, 4, 0x1a562a7f }, { 144, 8, 0x100000007 }, { 384, 8, UINT64_MAX }, { 392, 8, UINT64_MAX }, { 0 },
};

static const struct field only_record[] = {
	{ 16, 4, 0x9f16f6e6 }, { 137, 1, 25 }, { 304, 8, 0x100000006 }, { 352, 4, 2 },
	{ 364, 4, 77 },        { 368, 8, 4 },  { 376, 8, 5 },           { 0 },
};

static _Alignas(uint64_t) uint8_t head[WEFT_RAID_HEAD_BYTES];
static struct weft_raid_record parsed;
static struct weft_error error;

static void put(uint8_t *bytes, const struct field *fields)
{
	for (const struct field *field = fields; field->size; field++) {
		for (unsigned i = 0; i < field->size; i++)
			bytes[field->offset + i] = (uint8_t)(field->value >> 8 * i);
	}
}

static void lay_out(uint8_t *bytes, const char signature[8], const struct field *own)
{
	static const char name[] = "vault";

	memcpy(bytes, signature, 8);
	memcpy(bytes + 40, name, sizeof(name));
	put(bytes, shared);
	put(bytes, own);
}

static void set_up(void)
{
	memset(head, 0, sizeof(head));
	lay_out(head, "SPDKRAID", only_superblock);
	lay_out(head + FIRST_COPY, "WEFTMIRR", only_record);
}

/* Changes a field, and mends the checksum a bit at a time. */
static void change(uint8_t *bytes, unsigned offset, unsigned size, uint64_t value)
{
	uint32_t crc = 0;

	put(bytes, (struct field[]){ { offset, size, value }, { 16, 4, 0 }, { 0 } });
	for (unsigned bit = 0; bit < 8 * LENGTH; bit++)
		crc = crc >> 1 ^ ((crc ^ bytes[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
	put(bytes, (struct field[]){ { 16, 4, crc }, { 0 } });
}

static int parse(bool has_superblock)
{
	return weft_raid_record_parse(&parsed, head, has_superblock, &error);
}

static void version_1_is_written_as_described(void)
{
	_Alignas(uint64_t) uint8_t bytes[LENGTH];

	UNIT_REQUIRE(weft_raid_encoded_bytes(record.slot_count) == LENGTH);
	weft_raid_encode_superblock(bytes, &record);
	CU_ASSERT(memcmp(bytes, head, LENGTH) == 0);
	weft_raid_encode_record(bytes, &record);
	CU_ASSERT(memcmp(bytes, head + FIRST_COPY, LENGTH) == 0);
	CU_ASSERT(WEFT_RAID_BITMAP_OFFSET_BYTES == 256 << 10 && WEFT_RAID_DATA_OFFSET_BYTES == 1 << 20);
}

static void version_1_is_read_from_a_base_and_from_a_ledger(void)
{
	const struct weft_raid_member *behind = &parsed.members[1];

	for (int has_superblock = 0; has_superblock < 2; has_superblock++) {
		UNIT_REQUIRE(parse(has_superblock) == 0);
		CU_ASSERT(weft_uuid_equal(&parsed.uuid, &record.uuid) && strcmp(parsed.name, "vault") == 0);
		CU_ASSERT(parsed.level == WEFT_RAID_1 && parsed.block_size == 4096 && parsed.slot_count == 3);
		CU_ASSERT(parsed.num_blocks == record.num_blocks && parsed.sequence == record.sequence);
		CU_ASSERT(parsed.has_bitmap && parsed.region_shift == 25);
		CU_ASSERT(parsed.members[0].state == WEFT_MEMBER_IN_SYNC &&
			  parsed.members[2].state == WEFT_MEMBER_NONE);
		CU_ASSERT(behind->state == WEFT_MEMBER_BEHIND && behind->uuid.bytes[0] == 0xb2);
		CU_ASSERT(behind->data_offset == 512 && behind->data_size == record.num_blocks);
		CU_ASSERT(behind->known_sequence == 4 && behind->left_at == 5 &&
			  behind->copied_regions == 77);
	}
}

static void the_newer_copy_counts_unless_it_is_torn(void)
{
	lay_out(head + SECOND_COPY, "WEFTMIRR", only_record);
	change(head + SECOND_COPY, 128, 8, record.sequence + 1);
	CU_ASSERT(parse(true) == 0 && parsed.sequence == record.sequence + 1);
	CU_ASSERT_EQUAL(weft_raid_older_copy(head), 0);
	head[SECOND_COPY + LENGTH - 1] ^= 1;
	CU_ASSERT(parse(true) == 0 && parsed.sequence == record.sequence);
	CU_ASSERT_EQUAL(weft_raid_older_copy(head), 1);
	head[FIRST_COPY + LENGTH - 1] ^= 1;
	CU_ASSERT_EQUAL(parse(false), -EILSEQ);
}

static void a_torn_superblock_leaves_the_record(void)
{
	head[LENGTH - 1] ^= 1;
	CU_ASSERT(parse(true) == 0 && parsed.has_bitmap);
	memset(head + FIRST_COPY, 0, LENGTH);
	CU_ASSERT_EQUAL(parse(true), -EILSEQ);
	head[0] = 0;
	CU_ASSERT_EQUAL(parse(true), -ENOENT);
}

/* After a crash the record may be ahead, and SPDK's next number is then no higher than the record's. */
static void a_superblock_that_spdk_has_written_outranks_the_record(void)
{
	change(head + FIRST_COPY, 128, 8, record.sequence + 1);
	CU_ASSERT(parse(true) == 0 && parsed.has_bitmap);
	change(head, 128, 8, record.sequence + 1);
	CU_ASSERT(parse(true) == 0 && !parsed.has_bitmap && parsed.members[1].state == WEFT_MEMBER_BEHIND);
	change(head, 128, 8, 0);
	change(head, 144, 8, 0);
	CU_ASSERT(parse(true) == 0 && !parsed.has_bitmap);
}

static void a_later_version_is_refused_and_a_minor_one_is_not(void)
{
	change(head + FIRST_COPY, 10, 2, 9);
	CU_ASSERT(parse(true) == 0 && parsed.has_bitmap);
	change(head + FIRST_COPY, 8, 2, 2);
	CU_ASSERT(parse(true) == -ENOTSUP && strstr(error.text, "version 2"));
	CU_ASSERT_EQUAL(parse(false), -ENOTSUP);
}

UNIT_MAIN_WITH(set_up, NULL, UNIT_TEST(version_1_is_written_as_described),
	       UNIT_TEST(version_1_is_read_from_a_base_and_from_a_ledger),
	       UNIT_TEST(the_newer_copy_counts_unless_it_is_torn),
	       UNIT_TEST(a_torn_superblock_leaves_the_record),
	       UNIT_TEST(a_superblock_that_spdk_has_written_outranks_the_record),
	       UNIT_TEST(a_later_version_is_refused_and_a_minor_one_is_not))
