/* Each library's AES-GCM, and the keys of TLS records. */
#include "crypto/gcm.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <stdatomic.h>

#include "crypto/traffic_key.h"
#include "support/tls_wire.h"
#include "unit.h"
#include "util/common.h"

enum {
	LENGTH_MAX = 17000
};

static struct weft_gcm *ciphers[2]; /* the same library twice, if there is no other */

static void set_up(void)
{
	ciphers[0] = weft_gcm_create_openssl();
	ciphers[1] = weft_gcm_create();
}

static void tear_down(void)
{
	ciphers[0]->destroy(ciphers[0]);
	ciphers[1]->destroy(ciphers[1]);
}

static size_t from_hex(uint8_t *bytes, const char *hex)
{
	size_t size;

	UNIT_REQUIRE(OPENSSL_hexstr2buf_ex(bytes, strlen(hex) / 2, &size, hex, '\0'));
	return size;
}

static bool is_hex(const uint8_t *bytes, const char *hex)
{
	uint8_t expected[128];

	return memcmp(bytes, expected, from_hex(expected, hex)) == 0;
}

static void the_faster_library_is_used_where_it_can_be(void)
{
	bool can_be = false;

#ifdef WEFT_WITH_IPSEC_MB
	can_be = __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
#endif
	CU_ASSERT_EQUAL(ciphers[1]->seal != ciphers[0]->seal, can_be);
}

/* Test cases 4 and 16 of McGrew and Viega's specification of GCM. */
static void check_known_answer(struct weft_gcm *cipher, size_t key_size, const char *sealed)
{
	static const char plain[] = "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
				    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39";
	uint8_t key[32], header[20], text[60 + WEFT_GCM_TAG_SIZE];
	const struct weft_gcm_piece piece = { text, text, from_hex(text, plain) };
	struct weft_gcm_message message = { .header = { header, sizeof(header) },
					    .pieces = &piece,
					    .count = 1 };

	from_hex(key, "feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308");
	from_hex(header, "feedfacedeadbeeffeedfacedeadbeefabaddad2");
	from_hex(message.nonce, "cafebabefacedbaddecaf888");
	CU_ASSERT(cipher->set_key(cipher, key, key_size) &&
		  cipher->seal(cipher, &message, text + piece.length));
	CU_ASSERT(is_hex(text, sealed));
	CU_ASSERT(cipher->open(cipher, &message, text + piece.length) && is_hex(text, plain));
	cipher->wipe_key(cipher);
	from_hex(text, sealed);
	CU_ASSERT(!cipher->open(cipher, &message, text + piece.length));
}

static void both_give_the_published_answers_until_the_key_is_wiped(void)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(ciphers); i++) {
		check_known_answer(ciphers[i], 16,
				   "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
				   "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091"
				   "5bc94fbc3221a5db94fae95ae7121a47");
		check_known_answer(ciphers[i], 32,
				   "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
				   "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"
				   "76fc6ece0f4e1768cddf8853bb2d551b");
	}
}

static struct weft_gcm_message cut(struct weft_gcm_piece pieces[2], uint8_t *to, const uint8_t *from,
				   size_t length, size_t at)
{
	pieces[0] = (struct weft_gcm_piece){ to, from, at ?: length };
	pieces[1] = (struct weft_gcm_piece){ to + at, from + at, length - at };
	return (struct weft_gcm_message){ { 1, 2, 3 }, { "TLS 3", 5 }, pieces, at ? 2 : 1 };
}

static void set_keys(size_t size)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(ciphers); i++)
		UNIT_REQUIRE(ciphers[i]->set_key(ciphers[i], tls_pattern(), size));
}

static void each_opens_what_the_other_seals_and_nothing_else(void)
{
	static uint8_t sealed[LENGTH_MAX + WEFT_GCM_TAG_SIZE], opened[LENGTH_MAX];
	struct weft_gcm_piece pieces[2];

	for (size_t length = 1, round = 0; length < LENGTH_MAX;
	     round++, length += round % 4 ? 0 : 1 + length / 1000 * 7) {
		struct weft_gcm *sealer = ciphers[round & 1], *opener = ciphers[!(round & 1)];
		struct weft_gcm_message message =
			cut(pieces, sealed, tls_pattern(), length, round % 3 ? round * 13 % length : 0);

		set_keys(round & 2 ? 32 : 16);
		UNIT_REQUIRE(sealer->seal(sealer, &message, sealed + length));
		message = cut(pieces, opened, sealed, length, round % 5 ? round * 29 % length : 0);
		UNIT_REQUIRE(opener->open(opener, &message, sealed + length) &&
			     memcmp(opened, tls_pattern(), length) == 0);
		sealed[round * 31 % (length + WEFT_GCM_TAG_SIZE)] ^= (uint8_t)(1 << round % 8);
		UNIT_REQUIRE(!opener->open(opener, &message, sealed + length));
	}
}

static uint8_t restless[LENGTH_MAX];
static atomic_uint rewrites;
static atomic_bool is_enough;

/* The race is the point, and the cipher's side of it is assembler that no sanitizer sees. */
static void *rewrite(void *unused)
{
	while (!is_enough)
		memset(restless, (uint8_t)rewrites++, sizeof(restless));
	return NULL;
}

static void a_source_that_changes_meanwhile_still_authenticates(void)
{
	static uint8_t sealed[LENGTH_MAX];
	struct weft_gcm_piece pieces[2];
	uint8_t tag[WEFT_GCM_TAG_SIZE];
	unsigned failures = 0;
	pthread_t writer;

	set_keys(16);
	UNIT_REQUIRE(pthread_create(&writer, NULL, rewrite, NULL) == 0);
	for (size_t round = 0; round < 20000 || rewrites < 20000; round++) {
		size_t length = 1 + round * 37 % LENGTH_MAX;
		struct weft_gcm *cipher = ciphers[round & 1];
		struct weft_gcm_message message = cut(pieces, sealed, restless, length, round * 13 % length);

		failures += !cipher->seal(cipher, &message, tag);
		message = cut(pieces, sealed, sealed, length, 0);
		failures += !cipher->open(cipher, &message, tag);
	}
	is_enough = true;
	pthread_join(writer, NULL);
	CU_ASSERT_EQUAL(failures, 0);
}

#ifdef __x86_64__
struct registers {
	_Alignas(64) uint8_t legacy[512];
	uint8_t header[64], extended[3520];
};

static void use_key_and_save(struct weft_gcm *cipher, const uint8_t *key, size_t length, size_t at,
			     struct registers *registers)
{
	enum {
		VECTORS = 0xc6 /* SSE's, AVX's and AVX-512's */
	};
	static uint8_t sealed[16 << 10];
	struct weft_gcm_piece pieces[2];
	struct weft_gcm_message message = cut(pieces, sealed, tls_pattern(), length, at);
	uint8_t tag[WEFT_GCM_TAG_SIZE];

	*registers = (struct registers){ 0 };
	UNIT_REQUIRE(cipher->set_key(cipher, key, 16) && cipher->seal(cipher, &message, tag));
	cipher->wipe_key(cipher);
	__asm__ volatile("xsave %0" : "+m"(*registers) : "a"(VECTORS), "d"(0));
	memset(registers->header, 0, sizeof(registers->header));
}
#endif

/* A core dump has them. ipsec-mb 2.0 leaves round keys there if the CPU has AVX-512. */
static void a_wiped_key_leaves_no_trace_in_the_registers(void)
{
#ifdef __x86_64__
	static struct registers first, second;

	for (size_t round = 0; round < 8 && __builtin_cpu_supports("avx"); round++) {
		size_t length = round & 2 ? 16 << 10 : 73, at = round & 4 ? length - 1 : 0;

		use_key_and_save(ciphers[round & 1], tls_pattern(), length, at, &first);
		use_key_and_save(ciphers[round & 1], tls_pattern() + 16, length, at, &second);
		CU_ASSERT(memcmp(&first, &second, sizeof(first)) == 0);
	}
#endif
}

/* The server's application key in section 3 of RFC 8448. */
static void a_traffic_key_is_derived_as_published(void)
{
	struct weft_traffic_key key = { .hash = WEFT_SHA256 };
	uint8_t nonce[WEFT_GCM_NONCE_SIZE];

	from_hex(key.secret, "a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643");
	UNIT_REQUIRE(weft_traffic_key_derive(&key));
	CU_ASSERT(is_hex(key.key, "9f02283b6c9c07efc26bb9f2ac92e356"));
	CU_ASSERT(is_hex(key.iv, "cf782b88dd83549aadf1e984"));
	key.sequence = 0x0100000000000203;
	weft_traffic_key_nonce(&key, nonce);
	CU_ASSERT(is_hex(nonce, "cf782b88dc83549aadf1eb87"));
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(the_faster_library_is_used_where_it_can_be),
	       UNIT_TEST(both_give_the_published_answers_until_the_key_is_wiped),
	       UNIT_TEST(each_opens_what_the_other_seals_and_nothing_else),
	       UNIT_TEST(a_source_that_changes_meanwhile_still_authenticates),
	       UNIT_TEST(a_wiped_key_leaves_no_trace_in_the_registers),
	       UNIT_TEST(a_traffic_key_is_derived_as_published))
