/* AES-XTS from each library, and the text and check values of its keys. */
#include "crypto/xts.h"

#include <errno.h>
#include <openssl/crypto.h>

#include "crypto/disk_key.h"
#include "unit.h"
#include "util/common.h"

#define HALF "000102030405060708090a0b0c0d0e0f"
#define OTHER_HALF "101112131415161718191a1b1c1d1e1f"

static struct weft_error error;

static bool is_hex(const uint8_t *bytes, const char *hex)
{
	uint8_t expected[64];
	size_t size;

	UNIT_REQUIRE(OPENSSL_hexstr2buf_ex(expected, sizeof(expected), &size, hex, '\0'));
	return memcmp(bytes, expected, size) == 0;
}

/* Vectors 4 and 10 of IEEE 1619, by the first and the last bytes of their 512. */
static void check_published_answers(struct weft_xts *(*create)(const uint8_t *key, size_t size))
{
	static const struct {
		const char *key, *key2, *first, *last;
		uint8_t unit;
	} vectors[] = {
		{ "27182818284590452353602874713526", "31415926535897932384626433832795",
		  "27a7479befa1d476489f308cd4cfa6e2", "0a282df920147beabe421ee5319d0568", 0 },
		{ "2718281828459045235360287471352662497757247093699959574966967627",
		  "3141592653589793238462643383279502884197169399375105820974944592",
		  "1c3b3a102f770386e4836c99e370cf9b", "c4f36ffda9fcea70b9c6e693e148c151", 0xff },
	};
	uint8_t plain[512], text[512];
	struct weft_secret secret;

	for (size_t i = 0; i < sizeof(plain); i++)
		plain[i] = (uint8_t)i;
	for (size_t i = 0; i < WEFT_COUNT_OF(vectors); i++) {
		const uint8_t tweak[WEFT_XTS_TWEAK_SIZE] = { vectors[i].unit };

		UNIT_REQUIRE(weft_disk_key_join(&secret, vectors[i].key, vectors[i].key2, &error) == 0);

		struct weft_xts *xts = create(secret.bytes, secret.length);

		UNIT_REQUIRE(xts && xts->encrypt(xts, tweak, text, plain, sizeof(text)));
		CU_ASSERT(is_hex(text, vectors[i].first) &&
			  is_hex(text + sizeof(text) - 16, vectors[i].last));
		CU_ASSERT(xts->decrypt(xts, tweak, text, text, sizeof(text)));
		CU_ASSERT(memcmp(text, plain, sizeof(text)) == 0);
		xts->destroy(xts);
	}
}

static void each_library_gives_the_published_answers(void)
{
	check_published_answers(weft_xts_create_openssl);
	check_published_answers(weft_xts_create);
#ifdef WEFT_WITH_GCRYPT
	check_published_answers(weft_xts_create_gcrypt);
#endif
}

static void a_key_file_may_be_laid_out_in_any_way(void)
{
	static const char *const texts[] = {
		HALF OTHER_HALF,
		"\xef\xbb\xbf" HALF "\r\n" OTHER_HALF "\r\n",
		"  000102030405060708090A0B0C0D0E0F 1011121314151\n61718191a1b1c1d1e1f\t\n\n",
	};
	struct weft_secret secret;

	for (size_t i = 0; i < WEFT_COUNT_OF(texts); i++) {
		UNIT_REQUIRE(weft_secret_parse(&secret, texts[i], &error) == 0);
		CU_ASSERT(secret.kind == WEFT_SECRET_DISK && secret.length == WEFT_XTS_128_KEY_SIZE);
		CU_ASSERT(is_hex(secret.bytes, HALF OTHER_HALF));
	}
}

static void a_bad_key_is_refused_without_being_quoted(void)
{
	static const struct {
		const char *text, *cause;
	} cases[] = {
		{ HALF, "it has 32 hexadecimal digits" },
		{ HALF OTHER_HALF "0", "it has 65 hexadecimal digits" },
		{ HALF OTHER_HALF HALF OTHER_HALF HALF, "it has 160 hexadecimal digits" },
		{ HALF HALF, "must differ" },
		{ "0x" HALF OTHER_HALF, "is not hexadecimal" },
	};
	struct weft_secret secret;

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++) {
		CU_ASSERT_EQUAL(weft_secret_parse(&secret, cases[i].text, &error), -EINVAL);
		CU_ASSERT(strstr(error.text, cases[i].cause) && !strstr(error.text, "0001"));
		CU_ASSERT(weft_is_zero(&secret, sizeof(secret)));
	}
}

static void a_check_value_of_version_1_knows_its_key_and_layout(void)
{
	static const char stored[] =
		"key check 1 0123456789abcdef0123456789abcdef e5d2dffc48c8160f5ac685f05cfb6a9e";
	struct weft_key_check first, second;
	struct weft_secret secret;

	UNIT_REQUIRE(weft_disk_key_join(&secret, HALF, OTHER_HALF, &error) == 0);
	CU_ASSERT(weft_is_key_check(stored) && weft_key_check_matches(stored, &secret, WEFT_TWEAK_SOFTWARE));
	CU_ASSERT_FALSE(weft_key_check_matches(stored, &secret, WEFT_TWEAK_DPDK));
	CU_ASSERT_FALSE(weft_key_check_matches("key check 1 ", &secret, WEFT_TWEAK_SOFTWARE));
	UNIT_REQUIRE(weft_key_check_make(&first, &secret, WEFT_TWEAK_DPDK));
	UNIT_REQUIRE(weft_key_check_make(&second, &secret, WEFT_TWEAK_DPDK));
	CU_ASSERT(weft_key_check_matches(first.text, &secret, WEFT_TWEAK_DPDK));
	CU_ASSERT_STRING_NOT_EQUAL(first.text, second.text);
	secret.bytes[31] ^= 1;
	CU_ASSERT_FALSE(weft_key_check_matches(stored, &secret, WEFT_TWEAK_SOFTWARE));
}

UNIT_MAIN(UNIT_TEST(each_library_gives_the_published_answers),
	  UNIT_TEST(a_key_file_may_be_laid_out_in_any_way),
	  UNIT_TEST(a_bad_key_is_refused_without_being_quoted),
	  UNIT_TEST(a_check_value_of_version_1_knows_its_key_and_layout))
