#include "weft/uuid.h"

#include "unit.h"

static void text_is_read_in_any_case_and_written_in_lower(void)
{
	char text[WEFT_UUID_TEXT_SIZE];
	struct weft_uuid uuid;

	UNIT_REQUIRE(weft_uuid_parse(&uuid, "00112233-4455-6677-8899-AABBCCddeeff"));
	for (int i = 0; i < 16; i++)
		CU_ASSERT_EQUAL(uuid.bytes[i], i * 0x11);
	weft_uuid_format(&uuid, text);
	CU_ASSERT_STRING_EQUAL(text, "00112233-4455-6677-8899-aabbccddeeff");
}

static void malformed_text_is_refused(void)
{
	struct weft_uuid uuid;

	CU_ASSERT_FALSE(weft_uuid_parse(&uuid, ""));
	CU_ASSERT_FALSE(weft_uuid_parse(&uuid, "00112233445566778899aabbccddeeff"));
	CU_ASSERT_FALSE(weft_uuid_parse(&uuid, "00112233-4455-6677-8899-aabbccddeef"));
	CU_ASSERT_FALSE(weft_uuid_parse(&uuid, "00112233-4455-6677-8899-aabbccddeeff0"));
	CU_ASSERT_FALSE(weft_uuid_parse(&uuid, "00112233-4455-6677-8899-aabbccddeefg"));
}

static void generated_uuids_differ_and_are_not_zero(void)
{
	struct weft_uuid first, second;

	weft_uuid_generate(&first);
	weft_uuid_generate(&second);
	CU_ASSERT_NOT_EQUAL(memcmp(&first, &second, sizeof(first)), 0);
	CU_ASSERT_FALSE(weft_uuid_is_zero(&first));
	CU_ASSERT_TRUE(weft_uuid_is_zero(&(struct weft_uuid){ 0 }));
	CU_ASSERT_FALSE(weft_uuid_is_zero(&(struct weft_uuid){ .bytes[15] = 1 }));
}

/* The value is that of Python's uuid.uuid5(). If this fails, hosts would see their disks renamed. */
static void derivation_never_changes(void)
{
	char text[WEFT_UUID_TEXT_SIZE];
	struct weft_uuid uuid;

	weft_uuid_derive(&uuid, "/dev/sda");
	weft_uuid_format(&uuid, text);
	CU_ASSERT_STRING_EQUAL(text, "1896b831-ceb2-57ba-80bc-2c1431607556");
}

UNIT_MAIN(UNIT_TEST(text_is_read_in_any_case_and_written_in_lower), UNIT_TEST(malformed_text_is_refused),
	  UNIT_TEST(generated_uuids_differ_and_are_not_zero), UNIT_TEST(derivation_never_changes))
