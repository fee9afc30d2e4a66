/* Adding and removing namespaces, and choosing who sees them. */
#include <errno.h>
#include <string.h>

#include "mgmt/bdev/bdevs.h"
#include "mgmt/model/change.h"
#include "mgmt/model/claims.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/trust.h"
#include "mgmt/nvmf/moves.h"
#include "mgmt/nvmf/nvmf.h"
#include "mgmt/nvmf/reservation_files.h"
#include "rpc/write.h"
#include "util/common.h"

/* By a namespace that waits. */
static bool is_reserved(const char *nqn, uint32_t nsid)
{
	if (!weft_objects_waiting())
		return false;

	const struct weft_object_key key = weft_namespace_key(nqn, nsid);

	return weft_object_has_record(&key);
}

static void note_growth(const char *nqn, uint32_t nsid)
{
	const struct weft_object_key key = weft_namespace_key(nqn, nsid);

	weft_model_refresh(&key);
}

static int check_identifier(const struct weft_kind *kind, const char *nqn, const void *bytes, size_t size,
			    struct weft_error *error)
{
	struct weft_object_key key = weft_object_key(kind, nqn);

	weft_object_key_add_bytes(&key, bytes, size);
	return weft_check_unclaimed(&key, -EEXIST, error);
}

/* By what the namespace would have, which may come from its bdev. */
static int check_unclaimed(const struct weft_params_nvmf_subsystem_add_ns *params, struct weft_error *error)
{
	const struct weft_params_namespace *ns = &params->namespace;
	const struct weft_bdev *bdev = weft_bdev_find(ns->bdev_name);

	if (!bdev || !weft_objects_waiting())
		return 0;

	const struct weft_object_key key = weft_namespace_key(params->nqn, ns->nsid);
	const struct weft_uuid *own = &weft_bdev_get_info(bdev)->uuid;
	bool has_own_nguid = !ns->no_nguid && weft_is_zero(ns->nguid, sizeof(ns->nguid));

	return weft_check_unclaimed(&key, -EBUSY, error)
		?: check_identifier(&weft_kind_namespace_uuid, params->nqn, weft_uuid_is_zero(&ns->uuid) ? own : &ns->uuid, sizeof(*own), error)
		?: check_identifier(&weft_kind_namespace_nguid, params->nqn, has_own_nguid ? own->bytes : ns->nguid, sizeof(ns->nguid), error)
		?: check_identifier(&weft_kind_namespace_eui64, params->nqn, ns->eui64, sizeof(ns->eui64), error);
}

static int add_namespace(const struct weft_params_nvmf_subsystem_add_ns *params,
			 struct weft_reservations *persistent, struct weft_error *error)
{
	const struct weft_params_namespace *ns = &params->namespace;
	struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, error);
	struct weft_ns_opts opts = {
		.bdev = subsystem ? weft_bdev_lookup(ns->bdev_name, error) : NULL,
		.num_blocks = ns->num_blocks,
		.appearance = { ns->physical_block_size, ns->optimal_io_boundary, ns->unmap_reads_zeroes },
		.nsid = ns->nsid,
		.uuid = ns->uuid,
		.ana_group = ns->anagrpid,
		.masked = ns->no_auto_visible,
		.read_only = ns->read_only,
		.no_nguid = ns->no_nguid,
		.no_reservations = ns->no_reservations,
		.persistent = persistent,
		.is_reserved = is_reserved,
		.grown = note_growth,
	};

	if (!opts.bdev || check_unclaimed(params, error))
		return error->code;
	if (ns->no_nguid && !weft_is_zero(ns->nguid, sizeof(ns->nguid)))
		return weft_fail(error, -EINVAL, "give nguid or no_nguid, not both");
	if (!ns->physical_block_size && (ns->optimal_io_boundary || ns->unmap_reads_zeroes))
		return weft_fail(error, -EINVAL,
				 "optimal_io_boundary and unmap_reads_zeroes need physical_block_size");
	if (ns->no_reservations && (persistent || weft_bdev_get_info(opts.bdev)->shared))
		return weft_fail(
			error, -EINVAL,
			"no_reservations cannot go with a ptpl_file, or with a bdev that gateways share");
	memcpy(opts.nguid, ns->nguid, sizeof(opts.nguid));
	memcpy(opts.eui64, ns->eui64, sizeof(opts.eui64));
	return weft_subsystem_add_ns(subsystem, &opts, error);
}

const char *weft_nvmf_ptpl_file(const struct weft_ns_opts *ns)
{
	const char *path = weft_reservations_path(ns->persistent);

	return path && !weft_reservation_file_is_ours(path) ? path : NULL;
}

/* For naming its file in the state directory. NULL if it needs none, or cannot be added anyway. */
static const struct weft_uuid *uuid_of(const struct weft_params_namespace *ns)
{
	const struct weft_bdev *bdev = weft_bdev_find(ns->bdev_name);

	if (!bdev || weft_bdev_get_info(bdev)->shared)
		return NULL;
	return weft_uuid_is_zero(&ns->uuid) ? &weft_bdev_get_info(bdev)->uuid : &ns->uuid;
}

int weft_handle_nvmf_subsystem_add_ns(struct weft_rpc_call *call,
				      const struct weft_params_nvmf_subsystem_add_ns *params)
{
	if (weft_moves_admit(call, params) || weft_trust_withdraw(params->namespace.bdev_name, &call->error))
		return call->error.code;

	const struct weft_uuid *uuid = uuid_of(&params->namespace);
	const char *path = params->namespace.ptpl_file;
	struct weft_reservations *persistent = NULL;
	char state_file[PATH_MAX];

	/* Before its file is emptied, and again once the lock has been let go for that. */
	if (check_unclaimed(params, &call->error))
		return call->error.code;
	if (!path || !path[0])
		path = uuid && weft_reservation_file_path(state_file, params->nqn, uuid) ? state_file : NULL;

	enum weft_reservations_use use =
		path == state_file ? WEFT_RESERVATIONS_AFRESH : WEFT_RESERVATIONS_ADOPT;

	if (call->restores)
		use = weft_fleeting_is_renewing() ? WEFT_RESERVATIONS_RENEW : WEFT_RESERVATIONS_RESTORE;
	/* First, as anything may change while the file is read. A namespace that is added anew starts with
	 * none. */
	if (path && !(persistent = weft_reservations_open(path, use, &call->error)))
		return call->error.code;
	/* It was opened only to drop an earlier namespace's, which would come back if they were turned on. */
	if (path == state_file && params->namespace.no_reservations) {
		weft_reservations_close(persistent);
		persistent = NULL;
	}

	int nsid = add_namespace(params, persistent, &call->error);

	if (nsid < 0) {
		weft_reservations_close(persistent);
		return nsid;
	}
	weft_json_put_uint(&call->result, NULL, nsid);
	return 0;
}

int weft_handle_nvmf_subsystem_remove_ns(struct weft_rpc_call *call,
					 const struct weft_params_nvmf_subsystem_remove_ns *params)
{
	struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);

	if (!subsystem)
		return call->error.code;
	return weft_subsystem_remove_ns(subsystem, params->nsid, WEFT_REMOVAL_TIMEOUT_MS, &call->error);
}

int weft_handle_nvmf_ns_add_host(struct weft_rpc_call *call,
				 const struct weft_params_nvmf_ns_add_host *params)
{
	struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);

	if (!subsystem)
		return call->error.code;
	return weft_ns_add_host(subsystem, params->nsid, params->host, &call->error);
}

int weft_handle_nvmf_ns_remove_host(struct weft_rpc_call *call,
				    const struct weft_params_nvmf_ns_remove_host *params)
{
	struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);

	if (!subsystem)
		return call->error.code;
	return weft_ns_remove_host(subsystem, params->nsid, params->host, WEFT_REMOVAL_TIMEOUT_MS,
				   &call->error);
}
