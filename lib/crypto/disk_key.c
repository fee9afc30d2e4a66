#include "crypto/disk_key.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>

#include "crypto/vault.h"
#include "util/common.h"

#define CHECK_PREFIX "key check 1 "

enum {
	SALT_DIGITS = 32,
	CHECK_BYTES = 16,
	NOT_HEX = -1,
};

/* Returns how many digits the text has, of which it appends those that fit. */
static long append_digits(struct weft_secret *secret, size_t at, const char *text)
{
	long count = 0;

	for (; *text; text++) {
		int digit = OPENSSL_hexchar2int((unsigned char)*text);

		if (isspace((unsigned char)*text))
			continue;
		if (digit < 0)
			return NOT_HEX;
		if (at / 2 < sizeof(secret->bytes))
			secret->bytes[at / 2] |= (uint8_t)(at % 2 ? digit : digit << 4);
		at++;
		count++;
	}
	return count;
}

static bool is_key_size(long bytes)
{
	return bytes == WEFT_XTS_128_KEY_SIZE || bytes == WEFT_XTS_256_KEY_SIZE;
}

static int finish(struct weft_secret *secret, long bytes, int status, struct weft_error *error)
{
	if (status == 0 && weft_same_secret(secret->bytes, secret->bytes + bytes / 2, (size_t)bytes / 2))
		status = weft_fail(error, -EINVAL, "the two halves of an AES-XTS key must differ");
	secret->kind = WEFT_SECRET_DISK;
	secret->length = (uint8_t)bytes;
	if (status)
		explicit_bzero(secret, sizeof(*secret));
	weft_vault_sweep();
	return status;
}

int weft_disk_key_parse(struct weft_secret *secret, const char *text, struct weft_error *error)
{
	*secret = (struct weft_secret){ 0 };

	long digits = append_digits(secret, 0, text);
	int status = 0;

	if (digits == NOT_HEX)
		status = weft_fail(error, -EILSEQ, "it has more than hexadecimal digits");
	else if (digits % 2 || !is_key_size(digits / 2))
		status = weft_fail(error, -EINVAL,
				   "it has %ld hexadecimal digits, and a disk's key has 64 or 128", digits);
	return finish(secret, digits / 2, status, error);
}

int weft_disk_key_join(struct weft_secret *secret, const char *key, const char *key2,
		       struct weft_error *error)
{
	*secret = (struct weft_secret){ 0 };

	long digits = append_digits(secret, 0, key ?: "");
	long digits2 = append_digits(secret, (size_t)WEFT_MAX(digits, 0), key2 ?: "");
	int status = 0;

	if (digits == NOT_HEX || digits2 == NOT_HEX)
		status = weft_fail(error, -EINVAL, "%s must have only hexadecimal digits",
				   digits == NOT_HEX ? "key" : "key2");
	else if (digits != digits2 || !is_key_size(digits))
		status = weft_fail(error, -EINVAL,
				   "key and key2 must both have 32 hexadecimal digits, or both 64, but they "
				   "have %ld and %ld",
				   digits, digits2);
	return finish(secret, digits, status, error);
}

static void put_hex(char *to, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		snprintf(to + 2 * i, 3, "%02x", bytes[i]);
}

/* The text has its prefix and salt, which this signs together with the layout. */
static bool sign(struct weft_key_check *check, const struct weft_secret *secret,
		 enum weft_tweak_layout layout)
{
	size_t length = strlen(check->text);
	const uint8_t layout_byte = (uint8_t)layout;
	const struct weft_bytes parts[] = { { check->text, length }, { &layout_byte, 1 } };
	uint8_t mac[WEFT_HASH_MAX] = { 0 };
	bool has_worked = weft_hmac(WEFT_SHA256, (struct weft_bytes){ secret->bytes, secret->length }, parts,
				    WEFT_COUNT_OF(parts), mac);

	weft_vault_sweep();
	check->text[length] = ' ';
	put_hex(check->text + length + 1, mac, CHECK_BYTES);
	return has_worked;
}

bool weft_key_check_make(struct weft_key_check *check, const struct weft_secret *secret,
			 enum weft_tweak_layout layout)
{
	uint8_t salt[SALT_DIGITS / 2];

	if (!weft_random_bytes(salt, sizeof(salt)))
		return false;
	*check = (struct weft_key_check){ CHECK_PREFIX };
	put_hex(check->text + strlen(CHECK_PREFIX), salt, sizeof(salt));
	return sign(check, secret, layout);
}

bool weft_is_key_check(const char *text)
{
	return text && strncmp(text, CHECK_PREFIX, strlen(CHECK_PREFIX)) == 0;
}

bool weft_key_check_matches(const char *text, const struct weft_secret *secret, enum weft_tweak_layout layout)
{
	struct weft_key_check check;

	snprintf(check.text, sizeof(check.text), "%.*s", (int)strlen(CHECK_PREFIX) + SALT_DIGITS, text);
	return sign(&check, secret, layout) && strcmp(check.text, text) == 0;
}
