/* AES-XTS through libgcrypt, which uses the wide AES instructions that OpenSSL 3.0 does not. */
#include <gcrypt.h>
#include <pthread.h>

#include "crypto/vault.h"
#include "crypto/xts.h"
#include "util/common.h"
#include "weft/list.h"

struct cipher {
	struct weft_xts xts;
	gcry_cipher_hd_t handle;
};

/* The allocator is the whole process's, so only a handle of ours goes to the vault. */
static _Thread_local bool is_for_handle;
static bool is_usable;

static void *allocate(size_t size)
{
	return is_for_handle ? weft_vault_alloc(size) : malloc(size);
}

static void release(void *memory)
{
	if (is_for_handle)
		weft_vault_free(memory);
	else
		free(memory);
}

/* In FIPS mode it takes no allocator. */
static void start_library(void)
{
	gcry_set_allocation_handler(allocate, NULL, NULL, NULL, release);
	is_usable = gcry_check_version(NULL) && !gcry_fips_mode_active();
}

static gcry_cipher_hd_t handle_of(struct weft_xts *xts)
{
	return weft_container_of(xts, struct cipher, xts)->handle;
}

static bool encrypt_unit(struct weft_xts *xts, const void *tweak, void *to, const void *from, size_t size)
{
	return !gcry_cipher_setiv(handle_of(xts), tweak, WEFT_XTS_TWEAK_SIZE) &&
	       !gcry_cipher_encrypt(handle_of(xts), to, size, from, size);
}

static bool decrypt_unit(struct weft_xts *xts, const void *tweak, void *to, const void *from, size_t size)
{
	return !gcry_cipher_setiv(handle_of(xts), tweak, WEFT_XTS_TWEAK_SIZE) &&
	       !gcry_cipher_decrypt(handle_of(xts), to, size, from, size);
}

static void destroy(struct weft_xts *xts)
{
	is_for_handle = true;
	gcry_cipher_close(handle_of(xts));
	is_for_handle = false;
	free(weft_container_of(xts, struct cipher, xts));
}

struct weft_xts *weft_xts_create_gcrypt(const uint8_t *key, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int algorithm = size == WEFT_XTS_256_KEY_SIZE ? GCRY_CIPHER_AES256 : GCRY_CIPHER_AES128;

	pthread_once(&once, start_library);

	struct cipher *cipher = is_usable ? malloc(sizeof(*cipher)) : NULL;

	if (!cipher)
		return NULL;
	*cipher = (struct cipher){ { encrypt_unit, decrypt_unit, destroy } };
	is_for_handle = true;

	bool is_ready = !gcry_cipher_open(&cipher->handle, algorithm, GCRY_CIPHER_MODE_XTS, 0);

	is_for_handle = false;
	is_ready = is_ready && !gcry_cipher_setkey(cipher->handle, key, size);
	weft_vault_sweep();
	if (is_ready)
		return &cipher->xts;
	destroy(&cipher->xts);
	return NULL;
}
