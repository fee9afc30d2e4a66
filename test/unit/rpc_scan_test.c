#include "rpc/scan.h"

#include <errno.h>

#include "unit.h"
#include "util/common.h"

static const struct weft_json_limits roomy = { .bytes = 4096, .values = 4096 };
static struct weft_json_scanner scanner;
static struct weft_error error;

static int scan_within(const char *text, struct weft_json_limits limits)
{
	scanner = (struct weft_json_scanner){ .limits = limits };
	return weft_json_scan(&scanner, text, strlen(text), &error);
}

static int scan(const char *text)
{
	return scan_within(text, roomy);
}

/* Each call gets a copy of exactly its size, so that ASan sees any look past the end. */
static int scan_bytewise(const char *text)
{
	int rc = -EAGAIN;

	scanner = (struct weft_json_scanner){ .limits = roomy };
	for (size_t size = 1; size <= strlen(text) && rc == -EAGAIN; size++) {
		char *copy = malloc(size);

		UNIT_REQUIRE(copy);
		rc = weft_json_scan(&scanner, memcpy(copy, text, size), size, &error);
		free(copy);
	}
	return rc;
}

static void passes_json_however_it_is_split(void)
{
	static const char *const texts[] = {
		"{}",
		" [ ]",
		"\"}\"",
		"[0,-0,1.5,-12e+3,4E-2,true,false,null]",
		"\r\n\t{\"a\" : {\"b\":[{},[]]} , \"\":\"]\"}",
		"[\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u00e9\\ud83d\\uDE00\",\"\\\\\"]",
		"[\"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\"]",
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(texts); i++) {
		CU_ASSERT(scan(texts[i]) == 0 && scanner.offset == strlen(texts[i]));
		CU_ASSERT(scan_bytewise(texts[i]) == 0 && scanner.offset == strlen(texts[i]));
	}
}

static void refuses_what_is_not_json_however_it_is_split(void)
{
	static const char *const texts[] = {
		"}",
		"[}",
		"{]",
		"[,]",
		"[1,]",
		"[1 2]",
		"[1:2]",
		"{\"a\"}",
		"{\"a\":}",
		"{\"a\":1,}",
		"{\"a\",1}",
		"{a:1}",
		"{1:1}",
		"['a']",
		"[01]",
		"[1.]",
		"[.5]",
		"[+1]",
		"[-]",
		"[1e]",
		"[1e+]",
		"[0x10]",
		"[NaN]",
		"[True]",
		"[nul]",
		"[/**/]",
		"[\"\n\"]",
		"[\"\\x\"]",
		"[\"\\u12\"]",
		"[\"\\u12g4\"]",
		"[\"\\u0000\"]",
		"[\"\\ud83d\"]",
		"[\"\\ude00\"]",
		"[\"\\ud83d\\u0041\"]",
		"[\"\\ude00\\ude00\"]",
		"[\"\x80\"]",
		"[\"\xc3\"]",
		"[\"\xc0\x80\"]",
		"[\"\xed\xa0\x80\"]",
		"[\"\xf4\x90\x80\x80\"]",
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(texts); i++) {
		CU_ASSERT_EQUAL(scan(texts[i]), -EBADMSG);
		CU_ASSERT_EQUAL(scan_bytewise(texts[i]), -EBADMSG);
	}
}

static void refuses_a_nul_byte(void)
{
	static const char between[] = { '[', '\0', ']' }, escaped[] = { '"', '\\', '\0', '"' };

	scanner = (struct weft_json_scanner){ .limits = roomy };
	CU_ASSERT_EQUAL(weft_json_scan(&scanner, between, sizeof(between), &error), -EBADMSG);
	scanner = (struct weft_json_scanner){ .limits = roomy };
	CU_ASSERT_EQUAL(weft_json_scan(&scanner, escaped, sizeof(escaped), &error), -EBADMSG);
}

static void stops_at_the_end_of_the_first_value(void)
{
	CU_ASSERT_EQUAL(scan("{\"a\":1}{\"b\""), 0);
	CU_ASSERT_EQUAL(scanner.offset, 7);
	CU_ASSERT_EQUAL(scan("{\"a\":1"), -EAGAIN);
	CU_ASSERT_EQUAL(scan("  "), -EAGAIN);
}

static void says_where_and_what_the_fault_is(void)
{
	CU_ASSERT_EQUAL(scan("{\"a\":1 \"b\":2}"), -EBADMSG);
	CU_ASSERT_EQUAL(scanner.offset, 7);
	CU_ASSERT_STRING_EQUAL(error.text, "expected ',' or '}' but found '\"'");
}

static void bounds_bytes_and_values(void)
{
	CU_ASSERT_EQUAL(scan_within("[1,2,3] []", (struct weft_json_limits){ .bytes = 7, .values = 4 }), 0);
	CU_ASSERT_EQUAL(scan_within("[1,2,3]", (struct weft_json_limits){ .bytes = 6, .values = 4 }),
			-EMSGSIZE);
	CU_ASSERT_EQUAL(scan_within("[1,2,3]", (struct weft_json_limits){ .bytes = 7, .values = 3 }),
			-EMSGSIZE);
}

static void bounds_depth_and_the_length_of_numbers(void)
{
	char openers[WEFT_JSON_DEPTH_MAX + 2] = "", digits[WEFT_JSON_NUMBER_MAX + 2] = "";

	memset(openers, '[', WEFT_JSON_DEPTH_MAX + 1);
	CU_ASSERT_EQUAL(scan(openers + 1), -EAGAIN);
	CU_ASSERT_EQUAL(scan(openers), -EMSGSIZE);
	memset(digits, '1', WEFT_JSON_NUMBER_MAX + 1);
	CU_ASSERT_EQUAL(scan(digits + 1), -EAGAIN);
	CU_ASSERT_EQUAL(scan(digits), -EMSGSIZE);
}

UNIT_MAIN(UNIT_TEST(passes_json_however_it_is_split), UNIT_TEST(refuses_what_is_not_json_however_it_is_split),
	  UNIT_TEST(refuses_a_nul_byte), UNIT_TEST(stops_at_the_end_of_the_first_value),
	  UNIT_TEST(says_where_and_what_the_fault_is), UNIT_TEST(bounds_bytes_and_values),
	  UNIT_TEST(bounds_depth_and_the_length_of_numbers))
