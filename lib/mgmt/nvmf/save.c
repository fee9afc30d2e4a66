/* The records of subsystems and their parts. */
#include <stdlib.h>

#include "crypto/keyring.h"
#include "mgmt/model/record.h"
#include "mgmt/nvmf/nvmf.h"
#include "util/common.h"

/* No record creates the discovery subsystem, which starts out open to every host. */
static void save_discovery(struct weft_buffer *out, const struct weft_subsystem_opts *opts)
{
	const struct weft_params_nvmf_subsystem_allow_any_host params = { .nqn = opts->nqn };

	if (!opts->allow_any_host)
		weft_save_call(out, &weft_method_nvmf_subsystem_allow_any_host, &params, NULL);
}

static void save_creation(struct weft_buffer *out, const struct weft_subsystem_opts *opts)
{
	const struct weft_params_nvmf_create_subsystem params = {
		.nqn = opts->nqn,
		.serial_number = opts->serial_number,
		.model_number = opts->model_number,
		.allow_any_host = opts->allow_any_host,
		.ana_reporting = opts->ana_reporting,
		.max_namespaces = opts->max_namespaces,
		.min_cntlid = opts->min_cntlid,
		.max_cntlid = opts->max_cntlid,
		.dmrsl = opts->dmrsl,
		.wzsl = opts->wzsl,
		.free_form_nqns = opts->free_form_nqns,
		.firmware_revision = opts->firmware_revision,
		.nvme_version = opts->nvme_version,
		.ieee_oui = opts->ieee_oui,
		.vendor_id = opts->vendor_id,
		.subsystem_vendor_id = opts->subsystem_vendor_id,
		.max_io_qpairs_per_ctrlr = opts->max_io_qpairs_per_ctrlr,
	};

	weft_save_call(out, &weft_method_nvmf_create_subsystem, &params, NULL);
}

void weft_save_subsystem(struct weft_buffer *out, const char *const *key)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(key[0]);

	if (subsystem)
		(weft_subsystem_is_discovery(subsystem) ? save_discovery : save_creation)(
			out, weft_subsystem_get_opts(subsystem));
}

void weft_save_host(struct weft_buffer *out, const char *const *key)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(key[0]);
	const struct weft_keys *keys = subsystem ? weft_subsystem_host_keys(subsystem, key[1]) : NULL;

	if (!keys)
		return;

	const struct weft_params_nvmf_subsystem_add_host params = {
		.nqn = key[0],
		.host = key[1],
		.psk = weft_keys_name(keys, WEFT_PSK),
		.dhchap_key = weft_keys_name(keys, WEFT_DHCHAP_KEY),
		.dhchap_ctrlr_key = weft_keys_name(keys, WEFT_DHCHAP_CTRLR_KEY),
		.previous_psk = weft_keys_name(keys, WEFT_PREVIOUS + WEFT_PSK),
		.previous_dhchap_key = weft_keys_name(keys, WEFT_PREVIOUS + WEFT_DHCHAP_KEY),
		.previous_dhchap_ctrlr_key = weft_keys_name(keys, WEFT_PREVIOUS + WEFT_DHCHAP_CTRLR_KEY),
	};

	weft_save_call(out, &weft_method_nvmf_subsystem_add_host, &params, NULL);
}

static const struct weft_ns_opts *find_namespace(const char *const *key)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(key[0]);

	return subsystem ? weft_subsystem_get_ns(subsystem, (uint32_t)strtoul(key[1], NULL, 10)) : NULL;
}

void weft_save_namespace(struct weft_buffer *out, const char *const *key)
{
	const struct weft_ns_opts *ns = find_namespace(key);
	struct weft_params_nvmf_subsystem_add_ns params = { .nqn = key[0] };
	struct weft_params_namespace *saved = &params.namespace;

	if (!ns)
		return;
	saved->nsid = ns->nsid;
	saved->bdev_name = weft_bdev_get_info(ns->bdev)->name;
	saved->uuid = ns->uuid;
	saved->anagrpid = ns->ana_group;
	saved->ptpl_file = weft_nvmf_ptpl_file(ns);
	saved->no_nguid = ns->no_nguid;
	saved->no_reservations = ns->no_reservations;
	saved->no_auto_visible = ns->masked;
	saved->read_only = ns->read_only;
	saved->num_blocks = ns->num_blocks;
	saved->physical_block_size = ns->appearance.physical_block_size;
	saved->optimal_io_boundary = ns->appearance.optimal_io_boundary;
	saved->unmap_reads_zeroes = ns->appearance.unmap_reads_zeroes;
	memcpy(saved->nguid, ns->nguid, sizeof(ns->nguid));
	memcpy(saved->eui64, ns->eui64, sizeof(ns->eui64));
	weft_save_call(out, &weft_method_nvmf_subsystem_add_ns, &params, NULL);
}

void weft_save_namespace_host(struct weft_buffer *out, const char *const *key)
{
	const struct weft_ns_opts *ns = find_namespace(key);

	if (ns && weft_ns_has_host(weft_subsystem_find(key[0]), ns->nsid, key[2]))
		weft_save_call(out, &weft_method_nvmf_ns_add_host,
			       &(struct weft_params_nvmf_ns_add_host){
				       .nqn = key[0], .nsid = ns->nsid, .host = key[2] },
			       NULL);
}

void weft_save_listener(struct weft_buffer *out, const char *const *key)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(key[0]);
	struct weft_address address;

	if (!subsystem || !weft_nvmf_address_in_key(&address, key + 1))
		return;
	for (const struct weft_address *at = NULL; (at = weft_subsystem_next_listener(subsystem, at));) {
		if (!weft_address_equal(at, &address))
			continue;

		const struct weft_address_text text = weft_address_format(at);
		const struct weft_discovery_scope *scope = weft_listener_scope(at);
		const struct weft_params_nvmf_subsystem_add_listener params = {
			.nqn = key[0],
			.listen_address = weft_nvmf_address_params(&text),
			.ana_state = weft_nvmf_first_ana_state(subsystem, at),
			.secure_channel = weft_listener_is_secure(at),
			.numa_id = weft_listener_numa_node(at),
			.discovery_scope = scope->name,
			.discovery_nqn = scope->unique_nqn,
			.port_id = scope->port_id,
			.treq = scope->treq,
		};

		weft_save_call(out, &weft_method_nvmf_subsystem_add_listener, &params, NULL);
		weft_nvmf_save_ana_states(out, subsystem, at);
	}
}
