/* Which TLS key belongs to whom. */
#include <errno.h>

#include "target/admin/auth.h"
#include "target/subsystem/credentials.h"

int weft_secure_channel_find_keys(const struct weft_psk_parties *parties, struct weft_tls_choices *choices,
				  struct weft_error *error)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(parties->subnqn);

	if (!subsystem)
		return weft_fail(error, -ENODEV, "there is no such subsystem");

	const struct weft_credentials all = weft_credentials_of(subsystem, parties->hostnqn, WEFT_PSK);
	int status = 0;

	if (!all.count)
		return weft_fail(
			error, -ENOKEY,
			"it has no psk there; nvmf_subsystem_add_host or nvmf_subsystem_set_keys would "
			"give it one");
	for (const struct weft_credential *each = all.each; each < all.each + all.count; each++) {
		if (weft_key_get_secret(each->key, WEFT_PSK, &choices->secrets[choices->count], error) == 0)
			choices->count++;
		else /* one that is not in the keyring may only be late */
			status = each->key->path ? error->code : -EAGAIN;
	}
	return status;
}

const struct weft_key *weft_secure_channel_key(const struct weft_queue *queue,
					       const struct weft_subsystem *subsystem, const char *hostnqn)
{
	const struct weft_psk_proof *proof = queue->psk;

	if (strcmp(proof->parties.hostnqn, hostnqn) != 0 ||
	    strcmp(proof->parties.subnqn, subsystem->nqn) != 0)
		return NULL;

	const struct weft_credentials all = weft_credentials_of(subsystem, hostnqn, WEFT_PSK);

	return weft_credentials_match(&all, &proof->fingerprint).key;
}
