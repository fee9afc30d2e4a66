/* What the files of DH-HMAC-CHAP share. Whatever returns false has failed the transaction. */
#pragma once

#include "wire/dhchap.h"

/* What is left of a message. */
struct weft_dhchap_input {
	const uint8_t *at;
	size_t left;
};

enum weft_dhchap_party {
	WEFT_DHCHAP_HOST,
	WEFT_DHCHAP_CTRLR,
};

/* dhchap.c */
bool weft_dhchap_require(struct weft_dhchap *chap, bool condition, enum weft_auth_explanation explanation,
			 const char *fault);
bool weft_dhchap_read(struct weft_dhchap *chap, struct weft_dhchap_input *input, void *to, size_t length);
void weft_dhchap_write(struct weft_dhchap *chap, const void *from, size_t length);
bool weft_dhchap_allows_hash(const struct weft_dhchap *chap, unsigned hash);
bool weft_dhchap_allows_group(const struct weft_dhchap *chap, unsigned group);
bool weft_dhchap_draw_challenge(struct weft_dhchap *chap, struct weft_dhchap_challenge *challenge);

/* These two do nothing in the null group. The first writes our public value; the second reads the peer's. */
bool weft_dhchap_draw_dh(struct weft_dhchap *chap, uint8_t *value);
bool weft_dhchap_agree(struct weft_dhchap *chap, struct weft_dhchap_input *input, size_t dh_size);

/* The response that `prover` owes to its challenge, and the check of one that has come. */
bool weft_dhchap_respond(struct weft_dhchap *chap, enum weft_dhchap_party prover, uint8_t *response);
bool weft_dhchap_verify(struct weft_dhchap *chap, enum weft_dhchap_party prover, const uint8_t *response);

/* dhchap_ctrlr.c */
void weft_dhchap_on_negotiate(struct weft_dhchap *chap, struct weft_dhchap_input *input);
void weft_dhchap_on_reply(struct weft_dhchap *chap, struct weft_dhchap_input *input);
void weft_dhchap_on_success2(struct weft_dhchap *chap, struct weft_dhchap_input *input);

/* dhchap_host.c */
void weft_dhchap_on_challenge(struct weft_dhchap *chap, struct weft_dhchap_input *input);
void weft_dhchap_on_success1(struct weft_dhchap *chap, struct weft_dhchap_input *input);
