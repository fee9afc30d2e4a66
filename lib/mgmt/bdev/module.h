/* The RPC methods of a module's bdevs, made from what the module declares. */
#pragma once

#include "bdev/module/values.h"
#include "mgmt/bdev/bdevs.h"

enum {
	WEFT_MODULE_METHODS_MAX = 16, /* besides create and delete */
	WEFT_MODULE_NAME_MAX = 32,
};

/* What every method of a module decodes to. */
struct weft_module_args {
	const char *name;
	struct weft_uuid uuid;
	union weft_module_value values[WEFT_MODULE_PARAMS_MAX];
};

struct weft_module_rpc {
	struct weft_rpc_method method;
	struct weft_effect effect;
	struct weft_rpc_shape shape;
	struct weft_rpc_field fields[2 + WEFT_MODULE_PARAMS_MAX];
	char name[sizeof("bdev__") + 2 * WEFT_MODULE_NAME_MAX];
	const struct weft_module *module;
	struct weft_module_method declared; /* `run` is NULL for create and delete */
};

enum {
	WEFT_MODULE_RPC_CREATE,
	WEFT_MODULE_RPC_DELETE,
	WEFT_MODULE_RPC_OWN, /* the first of those that it declares */
};

struct weft_loaded_module {
	struct weft_list link;
	const struct weft_module *module;
	bool (*can_reopen)(void *state); /* NULL if it has none */
	char *path;
	struct weft_bdev_kind kind;
	unsigned rpc_count;
	struct weft_module_rpc rpcs[WEFT_MODULE_RPC_OWN + WEFT_MODULE_METHODS_MAX];
};

/* Fills in the kind and the methods, from a module that has been checked. */
void weft_module_build_methods(struct weft_loaded_module *loaded);

/* Hands the module its services, after which it may have bdevs. */
void weft_module_enlist(struct weft_loaded_module *loaded);

/* NULL if none of that kind is loaded. */
const struct weft_loaded_module *weft_module_find(const char *kind);

/* NULL if the bdev is not a module's. */
const struct weft_bdev_kind *weft_module_kind_of(const struct weft_bdev *bdev);
