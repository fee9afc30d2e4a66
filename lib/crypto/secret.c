#include "weft/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "crypto/disk_key.h"
#include "crypto/vault.h"
#include "util/common.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	CRC_SIZE = 4
};

static const struct format {
	enum weft_secret_kind kind;
	const char *prefix;
	enum weft_hash hash_max; /* a secret is as long as one of the hashes up to this */
} formats[] = {
	{ WEFT_SECRET_DHCHAP, "DHHC-1:", WEFT_SHA512 },
	{ WEFT_SECRET_TLS, "NVMeTLSkey-1:", WEFT_SHA384 },
};

/* The secret and then its CRC-32. OpenSSL's decoder is lenient, so the test is that it encodes back. */
static bool decode(struct weft_secret *secret, const char *base64, size_t length)
{
	uint8_t raw[WEFT_SECRET_MAX + CRC_SIZE + 2] = { 0 }, again[WEFT_BASE64_LENGTH(sizeof(raw)) + 1];
	bool decoded = EVP_DecodeBlock(raw, (const uint8_t *)base64, (int)length) > 0;
	uint32_t crc = crc32_gzip_refl(0, raw, secret->length);

	memcpy(secret->bytes, raw, secret->length);
	memcpy(raw + secret->length, &crc, CRC_SIZE);
	EVP_EncodeBlock(again, raw, secret->length + CRC_SIZE);
	decoded &= weft_same_secret(again, base64, length);
	explicit_bzero(raw, sizeof(raw));
	explicit_bzero(again, sizeof(again));
	return decoded;
}

/* `text` follows the prefix: "01:base64:". */
static const char *parse_fields(struct weft_secret *secret, const struct format *format, const char *text)
{
	if (text[0] != '0' || text[1] < '0' || text[1] > '0' + (int)format->hash_max || text[2] != ':')
		return "it names an unknown hash";

	const char *base64 = text + 3, *end = strchr(base64, ':');

	if (!end)
		return "it does not end with a colon";
	for (const char *rest = end + 1; *rest; rest++) {
		if (!isspace((unsigned char)*rest))
			return "something follows its last colon";
	}
	*secret = (struct weft_secret){ .kind = format->kind, .hash = (uint8_t)(text[1] - '0') };
	for (enum weft_hash hash = WEFT_SHA256; hash <= format->hash_max; hash++) {
		if (WEFT_BASE64_LENGTH(weft_hash_size(hash) + CRC_SIZE) == (size_t)(end - base64))
			secret->length = (uint8_t)weft_hash_size(hash);
	}
	if (!secret->length || (format->kind == WEFT_SECRET_TLS && secret->hash &&
				secret->length != weft_hash_size(secret->hash)))
		return "its length is wrong";
	return decode(secret, base64, (size_t)(end - base64)) ? NULL : "its checksum is wrong";
}

int weft_secret_parse(struct weft_secret *secret, const char *text, struct weft_error *error)
{
	const char *fault = "it begins with neither DHHC-1: nor NVMeTLSkey-1:, and is not hexadecimal";
	struct weft_error cause;

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	while (isspace((unsigned char)*text))
		text++;
	if (weft_disk_key_parse(secret, text, &cause) == 0)
		return 0;
	/* One digit may be all that UTF-16 leaves of a text, which says nothing of its kind. */
	if (cause.code != -EILSEQ && text[0] && text[1])
		return weft_fail(error, cause.code, "%s; `openssl rand -hex 64` makes one", cause.text);
	for (const struct format *format = formats; format < formats + WEFT_COUNT_OF(formats); format++) {
		if (strncmp(text, format->prefix, strlen(format->prefix)) == 0)
			fault = parse_fields(secret, format, text + strlen(format->prefix));
	}
	if (!fault)
		return 0;
	explicit_bzero(secret, sizeof(*secret));
	return weft_fail(error, -EINVAL,
			 "%s; `nvme gen-dhchap-key` and `nvme gen-tls-key` make keys for hosts, and `openssl "
			 "rand -hex 64` for disks",
			 fault);
}

static int cannot_read(const char *path, struct weft_error *error)
{
	int status = -errno;

	/* An easy mistake, which must not put the secret in a log. */
	for (const struct format *format = formats; format < formats + WEFT_COUNT_OF(formats); format++) {
		if (strstr(path, format->prefix))
			return weft_fail(error, -EINVAL,
					 "give the path of a file that holds the key, not the key");
	}
	return weft_fail(error, status, "cannot read key file %.400s: %s", path, strerror(-status));
}

static int read_private(int fd, const char *path, char text[WEFT_SECRET_FILE_MAX + 1],
			struct weft_error *error)
{
	struct stat about;

	if (fstat(fd, &about))
		return cannot_read(path, error);
	if (!S_ISREG(about.st_mode) || about.st_size > WEFT_SECRET_FILE_MAX)
		return weft_fail(error, -EINVAL, "key file %.400s is not a regular file of at most %d bytes",
				 path, WEFT_SECRET_FILE_MAX);
	if (about.st_mode & (S_IRWXG | S_IRWXO))
		return weft_fail(
			error, -EPERM,
			"key file %.400s has mode %04o, which gives others access: run `chmod 600` on it",
			path, about.st_mode & ALLPERMS);
	if (about.st_uid != geteuid() && about.st_uid != 0)
		return weft_fail(error, -EPERM,
				 "key file %.400s belongs to user %u, who can read it: run `chown %u` on it",
				 path, about.st_uid, geteuid());
	return read(fd, text, WEFT_SECRET_FILE_MAX) < 0 ? cannot_read(path, error) : 0;
}

int weft_secret_read(struct weft_secret *secret, const char *path, struct weft_error *error)
{
	char text[WEFT_SECRET_FILE_MAX + 1] = { 0 };
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct weft_error cause;

	if (fd < 0)
		return cannot_read(path, error);

	int status = read_private(fd, path, text, error);

	close(fd);
	if (status == 0 && weft_secret_parse(secret, text, &cause))
		status = weft_fail(error, cause.code, "%.400s does not hold a key: %s", path, cause.text);
	explicit_bzero(text, sizeof(text));
	weft_vault_sweep();
	return status;
}

const char *weft_secret_role_name(enum weft_secret_role role)
{
	static const char *const names[WEFT_SECRET_ROLES] = { "psk", "dhchap_key", "dhchap_ctrlr_key" };

	return names[role];
}

int weft_secrets_check(const struct weft_secret secrets[WEFT_SECRET_ROLES], struct weft_error *error)
{
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++) {
		bool is_psk = role == WEFT_PSK;

		if (secrets[role].kind &&
		    secrets[role].kind != (is_psk ? WEFT_SECRET_TLS : WEFT_SECRET_DHCHAP))
			return weft_fail(
				error, -EINVAL, "%s needs a key from `nvme %s`, and this is the other kind",
				weft_secret_role_name(role), is_psk ? "gen-tls-key" : "gen-dhchap-key");
	}
	if (secrets[WEFT_DHCHAP_CTRLR_KEY].kind && !secrets[WEFT_DHCHAP_KEY].kind)
		return weft_fail(error, -EINVAL, "dhchap_ctrlr_key needs a dhchap_key as well");
	return 0;
}
