#include "target/subsystem/generated_psk.h"

#include <stdio.h>

#include "crypto/vault.h"
#include "target/subsystem/ctrlr.h"

static struct weft_list all = WEFT_LIST_INIT(all);

static void drop(struct weft_generated_psk *psk)
{
	weft_timer_stop(weft_admin_reactor(), &psk->expiry);
	weft_list_remove(&psk->link);
	weft_list_remove(&psk->host_link);
	weft_vault_free(psk);
}

static bool has_ctrlr(const struct weft_generated_psk *psk)
{
	const struct weft_tenant *tenant = weft_tenant_find(psk->subsystem, psk->hostnqn);

	if (!tenant)
		return false;
	weft_list_for_each(ctrlr, &tenant->ctrlrs, struct weft_ctrlr, tenant_link) {
		const struct weft_queue *admin = ctrlr->ending ? NULL : weft_ctrlr_find_queue(ctrlr, 0);

		if (admin && admin->psk && strcmp(admin->psk->parties.generated, psk->digest) == 0)
			return true;
	}
	return false;
}

/* A host may open an I/O queue long after its admin queue. */
static void expire(struct weft_timer *timer)
{
	struct weft_generated_psk *psk = weft_container_of(timer, struct weft_generated_psk, expiry);

	psk->is_overage = true;
	if (has_ctrlr(psk))
		weft_timer_start(weft_admin_reactor(), timer, WEFT_GENERATED_PSK_LIFETIME_NS, expire);
	else
		drop(psk);
}

/* A queue that replaces its key a second time replaces the key that it made before. */
static void make_room(struct weft_list *of_host, const char *replaced)
{
	unsigned count = 0;

	weft_list_for_each_safe(psk, of_host, struct weft_generated_psk, host_link) {
		if (replaced[0] &&
		    (strcmp(psk->digest, replaced) == 0 || strcmp(psk->replaces, replaced) == 0))
			drop(psk);
		else
			count++;
	}
	if (count == WEFT_GENERATED_PSKS_MAX)
		drop(weft_list_first(of_host, struct weft_generated_psk, host_link));
}

void weft_generated_psk_enter(struct weft_generated_psk *psk, uint64_t lifetime_ns)
{
	weft_list_append(&all, &psk->link);
	weft_list_append(weft_subsystem_generated_psks(psk->subsystem, psk->hostnqn), &psk->host_link);
	weft_timer_start(weft_admin_reactor(), &psk->expiry, lifetime_ns, expire);
}

const struct weft_generated_psk *weft_generated_psk_next(const struct weft_generated_psk *previous)
{
	return weft_list_item_after(previous ? &previous->link : &all, &all,
				    offsetof(struct weft_generated_psk, link));
}

bool weft_generated_psk_add(struct weft_generated_psk *psk, const struct weft_subsystem *subsystem,
			    const char *subnqn, const char *hostnqn)
{
	struct weft_list *of_host = weft_subsystem_generated_psks(subsystem, hostnqn);

	if (!weft_psk_take_digest(psk->digest, &psk->secret, hostnqn, subnqn)) {
		weft_vault_free(psk);
		return false;
	}
	make_room(of_host, psk->replaces);
	psk->subsystem = subsystem;
	snprintf(psk->hostnqn, sizeof(psk->hostnqn), "%s", hostnqn);
	weft_generated_psk_enter(psk, WEFT_GENERATED_PSK_LIFETIME_NS);
	return true;
}

const struct weft_generated_psk *weft_generated_psk_find(const struct weft_subsystem *subsystem,
							 const char *hostnqn, const char *digest)
{
	const struct weft_list *of_host = weft_subsystem_generated_psks(subsystem, hostnqn);

	if (!of_host)
		return NULL;
	weft_list_for_each(psk, of_host, struct weft_generated_psk, host_link) {
		if (strcmp(psk->digest, digest) == 0)
			return psk;
	}
	return NULL;
}

struct weft_credential weft_generated_psk_origin(const struct weft_generated_psk *psk)
{
	const struct weft_credentials keys =
		weft_credentials_of(psk->subsystem, psk->hostnqn, WEFT_DHCHAP_KEY);

	return weft_credentials_match(&keys, &psk->origin);
}

bool weft_generated_psks_exist(void)
{
	return !weft_list_empty(&all);
}

void weft_generated_psks_prune(struct weft_list *of_host)
{
	weft_list_for_each_safe(psk, of_host, struct weft_generated_psk, host_link) {
		if (!weft_generated_psk_origin(psk).key)
			drop(psk);
	}
}

void weft_generated_psks_prune_all(void)
{
	weft_list_for_each_safe(psk, &all, struct weft_generated_psk, link) {
		if (!weft_generated_psk_origin(psk).key)
			drop(psk);
	}
}
