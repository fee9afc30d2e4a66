/*
 * A base whose blocks are encrypted with AES-XTS, each as one data unit, in SPDK's format. A block that is
 * all zeroes on the base was never written or has been deallocated, and reads as zeroes. Admin context.
 */
#pragma once

#include "bdev/bdev.h"
#include "crypto/disk_key.h"

enum {
	WEFT_CRYPTO_KEY_NAME_MAX = 511
};

struct weft_crypto_opts {
	const char *name;
	const char *key_name; /* only to be told again */
	const struct weft_secret *secret;
	enum weft_tweak_layout layout;
};

/* As weft_stacked_create_filter(). Its `storage` is a key check: -EKEYREJECTED if the saved one differs. */
struct weft_bdev *weft_crypto_create(const struct weft_crypto_opts *opts, struct weft_bdev *base,
				     struct weft_error *error);

/* -EKEYREJECTED if the bdev of this name is remembered to have another key or layout. */
int weft_crypto_check_key(const struct weft_crypto_opts *opts, struct weft_error *error);

/* NULL if the bdev is of another kind. */
const struct weft_bdev *weft_crypto_base(const struct weft_bdev *bdev);
const char *weft_crypto_key_name(const struct weft_bdev *bdev);
const struct weft_secret *weft_crypto_secret(const struct weft_bdev *bdev);
