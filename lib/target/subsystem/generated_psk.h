/*
 * The keys for TLS that secure channel concatenation leaves. Each stands for the DH-HMAC-CHAP key that one
 * host has proved on one subsystem, and goes when that does. In admin context.
 */
#pragma once

#include "reactor/reactor.h"
#include "target/subsystem/credentials.h"

/* Linux keeps its copy this long, and tries no other while it cannot finish connecting. */
#define WEFT_GENERATED_PSK_LIFETIME_NS (3600 * WEFT_NS_PER_SEC)

enum {
	WEFT_GENERATED_PSKS_MAX = 64 /* for a host on a subsystem, one for each path; the oldest goes */
};

/* In the vault. */
struct weft_generated_psk {
	struct weft_secret secret;
	struct weft_fingerprint origin; /* of the DH-HMAC-CHAP key */
	enum weft_hash hash;            /* these three are of that transaction */
	enum weft_dh_group group;
	bool is_two_way;
	char replaces[WEFT_PSK_DIGEST_MAX + 1]; /* the digest of its queue's key, or empty */

	/* weft_generated_psk_add() fills in the rest. */
	bool is_overage; /* it serves only the I/O queues of the controllers that it has made */
	char digest[WEFT_PSK_DIGEST_MAX + 1];
	const struct weft_subsystem *subsystem;
	char hostnqn[WEFT_NQN_MAX + 1];
	struct weft_list link, host_link;
	struct weft_timer expiry;
};

/* Takes over `psk`, even if it fails. The host must be listed, and calls the subsystem `subnqn`. */
bool weft_generated_psk_add(struct weft_generated_psk *psk, const struct weft_subsystem *subsystem,
			    const char *subnqn, const char *hostnqn);

/* The last step of that, for one that lacks only its links and its timer. */
void weft_generated_psk_enter(struct weft_generated_psk *psk, uint64_t lifetime_ns);

/* From NULL, oldest first. */
const struct weft_generated_psk *weft_generated_psk_next(const struct weft_generated_psk *previous);

/* NULL if there is none. */
const struct weft_generated_psk *weft_generated_psk_find(const struct weft_subsystem *subsystem,
							 const char *hostnqn, const char *digest);

/* The one that it stands for. Zeroed if the host no longer has that. */
struct weft_credential weft_generated_psk_origin(const struct weft_generated_psk *psk);

bool weft_generated_psks_exist(void);

/* Drops those whose origin is gone. */
void weft_generated_psks_prune(struct weft_list *of_host);

/* hosts.c: oldest first. NULL if the host is not listed. */
struct weft_list *weft_subsystem_generated_psks(const struct weft_subsystem *subsystem, const char *hostnqn);
