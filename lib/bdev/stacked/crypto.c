#include "bdev/stacked/crypto.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/bounce.h"
#include "bdev/stacked/crypto_io.h"
#include "crypto/vault.h"

/* SPDK's, so that hosts know the disk again after a switch from it. */
static const struct weft_uuid uuid_space = { { 0x07, 0x8e, 0x3c, 0xf7, 0xf4, 0xb4, 0x45, 0x45, 0xb2, 0xc3,
					       0xd4, 0x00, 0x45, 0xa6, 0x4a, 0xe2 } };

/* In the vault. The bdev and its maker each hold it, as creating may fail before or after closing. */
struct ciphers {
	_Atomic unsigned holds;
	struct weft_key_check check;
	struct weft_secret secret; /* for a successor, as the keyring may have lost it by then */
	struct weft_xts *by_reactor[];
};

struct crypto {
	struct weft_stacked stacked;
	struct ciphers *ciphers;
	enum weft_tweak_layout layout;
	bool holds_ciphers;
	char key_name[WEFT_CRYPTO_KEY_NAME_MAX + 1];
};

static void release_ciphers(struct ciphers *ciphers)
{
	if (--ciphers->holds)
		return;
	for (unsigned i = 0; i < weft_reactor_count() && ciphers->by_reactor[i]; i++)
		ciphers->by_reactor[i]->destroy(ciphers->by_reactor[i]);
	weft_vault_free(ciphers);
	weft_bounces_close();
}

/* A bdev that comes back keeps its salt, so that its storage is the same. */
static bool choose_check(struct weft_key_check *check, const struct weft_crypto_opts *opts)
{
	const char *saved = weft_bdev_saved_storage(opts->name);

	if (!weft_is_key_check(saved))
		return weft_key_check_make(check, opts->secret, opts->layout);
	snprintf(check->text, sizeof(check->text), "%s", saved);
	return true;
}

static struct ciphers *create_ciphers(const struct weft_crypto_opts *opts, struct weft_error *error)
{
	struct ciphers *ciphers = weft_vault_alloc(sizeof(*ciphers) + weft_reactor_count() * sizeof(void *));

	if (!ciphers) {
		weft_fail(error, -ENOMEM, "there is no memory for the key of bdev %s", opts->name);
		return NULL;
	}
	ciphers->holds = 1;
	ciphers->secret = *opts->secret;
	weft_vault_sweep_registers();
	weft_bounces_open();

	bool is_ready = choose_check(&ciphers->check, opts);

	for (unsigned i = 0; i < weft_reactor_count() && is_ready; i++) {
		ciphers->by_reactor[i] = weft_xts_create(opts->secret->bytes, opts->secret->length);
		is_ready = ciphers->by_reactor[i];
	}
	if (is_ready)
		return ciphers;
	release_ciphers(ciphers);
	weft_fail(error, -ENOMEM, "the cipher library could not set up AES-XTS for bdev %s", opts->name);
	return NULL;
}

static void init_channel(struct weft_stacked_channel *state)
{
	struct weft_crypto_channel *channel = (struct weft_crypto_channel *)state;
	struct crypto *crypto = (struct crypto *)state->stacked;

	crypto->ciphers->holds += !crypto->holds_ciphers;
	crypto->holds_ciphers = true;
	channel->xts = crypto->ciphers->by_reactor[weft_reactor_index(state->reactor)];
	channel->layout = crypto->layout;
	weft_crypto_init_io(channel);
}

static void close_disk(struct weft_stacked *stacked)
{
	struct crypto *crypto = (struct crypto *)stacked;

	if (crypto->holds_ciphers)
		release_ciphers(crypto->ciphers);
}

static bool find_hole(void *state, struct weft_hole_query *query)
{
	return weft_bdev_find_hole(((struct weft_stacked_channel *)state)->bases[0]->channel, query);
}

static const struct weft_stacked_kind kind = {
	.size = sizeof(struct crypto),
	.channel_size = sizeof(struct weft_crypto_channel),
	.init_channel = init_channel,
	.submit = weft_crypto_submit,
	.returned = weft_crypto_returned,
	.find_hole = find_hole,
	.close = close_disk,
};

static int describe(struct weft_bdev_info *info, const char *name, struct weft_bdev *base,
		    struct weft_error *error)
{
	if (weft_stacked_describe(info, &base, 1, error) || weft_bdev_set_name(info, name, error))
		return error->code;
	info->product_name = "crypto";
	weft_uuid_derive_in(&info->uuid, &uuid_space, &weft_bdev_get_info(base)->uuid, sizeof(info->uuid));
	info->ops |= 1 << WEFT_BDEV_COMPARE | 1 << WEFT_BDEV_WRITE_ZEROES;
	/* A host that was promised this would rely on blocks that SPDK reads as noise. */
	info->unmap_reads_zeroes = false;
	return 0;
}

int weft_crypto_check_key(const struct weft_crypto_opts *opts, struct weft_error *error)
{
	const char *saved = weft_bdev_saved_storage(opts->name);

	if (!weft_is_key_check(saved) || weft_key_check_matches(saved, opts->secret, opts->layout))
		return 0;
	if (weft_key_check_matches(saved, opts->secret,
				   opts->layout == WEFT_TWEAK_DPDK ? WEFT_TWEAK_SOFTWARE : WEFT_TWEAK_DPDK))
		return weft_fail(
			error, -EKEYREJECTED,
			"bdev %s was encrypted with the other tweak_layout, so it would read as noise",
			opts->name);
	return weft_fail(error, -EKEYREJECTED,
			 "bdev %s was encrypted with another key, so it would read as noise: give the right "
			 "key, or delete the bdev to start afresh",
			 opts->name);
}

struct weft_bdev *weft_crypto_create(const struct weft_crypto_opts *opts, struct weft_bdev *base,
				     struct weft_error *error)
{
	struct crypto plan = { { &kind, 1 }, .layout = opts->layout };
	struct weft_bdev_info info;

	if (describe(&info, opts->name, base, error) || weft_crypto_check_key(opts, error))
		return NULL;
	plan.ciphers = create_ciphers(opts, error);
	if (!plan.ciphers)
		return NULL;
	snprintf(plan.key_name, sizeof(plan.key_name), "%s", opts->key_name);
	info.storage = plan.ciphers->check.text;

	struct weft_bdev *bdev = weft_stacked_create(&plan.stacked, &info, &base, error);

	release_ciphers(plan.ciphers);
	return bdev;
}

const struct weft_bdev *weft_crypto_base(const struct weft_bdev *bdev)
{
	const struct weft_stacked *stacked = weft_stacked_of(bdev, &kind);

	return stacked ? weft_stacked_base(stacked, 0) : NULL;
}

const char *weft_crypto_key_name(const struct weft_bdev *bdev)
{
	const struct crypto *crypto = weft_stacked_of(bdev, &kind);

	return crypto ? crypto->key_name : NULL;
}

const struct weft_secret *weft_crypto_secret(const struct weft_bdev *bdev)
{
	const struct crypto *crypto = weft_stacked_of(bdev, &kind);

	return crypto ? &crypto->ciphers->secret : NULL;
}
