/* The keys of encrypted disks: their text, and the values that recognise them. Any thread. */
#pragma once

#include "crypto/xts.h"

/* Where a block's number goes in its tweak. SPDK's engines disagree. */
enum weft_tweak_layout {
	WEFT_TWEAK_SOFTWARE, /* bytes 8 to 15 */
	WEFT_TWEAK_DPDK,     /* bytes 0 to 7, as in IEEE 1619 */
};

struct weft_key_check {
	char text[80];
};

/* No error quotes a key. The first takes both halves in one text, with white space anywhere. */
int weft_disk_key_parse(struct weft_secret *secret, const char *text, struct weft_error *error);
int weft_disk_key_join(struct weft_secret *secret, const char *key, const char *key2,
		       struct weft_error *error);

/* With a new salt. States hold the text, so its form never changes. False if OpenSSL failed. */
bool weft_key_check_make(struct weft_key_check *check, const struct weft_secret *secret,
			 enum weft_tweak_layout layout);

bool weft_is_key_check(const char *text); /* or NULL */
bool weft_key_check_matches(const char *text, const struct weft_secret *secret,
			    enum weft_tweak_layout layout);
