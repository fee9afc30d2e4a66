#include "mgmt/bdev/module.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/backend.h"
#include "bdev/module/module.h"
#include "handover/inheritance.h"
#include "mgmt/bdev/module_call.h"
#include "mgmt/bdev/module_handover.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/record.h"
#include "rpc/encode.h"
#include "rpc/write.h"
#include "util/common.h"

enum {
	STRING_MAX = 4095
};

static const struct {
	const char *name; /* as in the schema */
	enum weft_rpc_type type;
	size_t size;
} types[] = {
	[WEFT_MODULE_STRING] = { "string", WEFT_RPC_STRING, sizeof(const char *) },
	[WEFT_MODULE_NUMBER] = { "u64", WEFT_RPC_UINT, sizeof(uint64_t) },
	[WEFT_MODULE_BOOL] = { "bool", WEFT_RPC_BOOL, sizeof(bool) },
};

static struct weft_list modules = WEFT_LIST_INIT(modules);

static const struct weft_module_rpc *rpc_of(const struct weft_rpc_call *call)
{
	return weft_container_of(call->method, struct weft_module_rpc, method);
}

static int handle_create(struct weft_rpc_call *rpc, const void *params)
{
	const struct weft_module *module = rpc_of(rpc)->module;
	const struct weft_module_args *args = params;
	struct weft_bdev_info info = { .uuid = args->uuid };
	struct weft_module_call call = { rpc };
	struct weft_module_disk opened = { 0 };

	if (weft_bdev_set_name(&info, args->name, &rpc->error))
		return rpc->error.code;

	struct weft_module_bdev *disk = weft_module_bdev_allocate(module, args->values);

	if (!disk)
		return weft_fail(&rpc->error, -ENOMEM, "no memory for another bdev");
	if (weft_is_taking_over())
		return weft_bdev_answer_created(rpc, weft_module_inherit(disk, &info, &rpc->error));
	weft_module_call_begin(&call);
	if (weft_module_call_end(&call, module->open(&opened, args->values, &call))) {
		weft_module_bdev_free(disk);
		return rpc->error.code;
	}
	disk->is_open = true;
	return weft_bdev_answer_created(rpc, weft_module_bdev_register(disk, &opened, &info, &rpc->error));
}

static int handle_delete(struct weft_rpc_call *rpc, const void *params)
{
	return weft_bdev_answer_delete(rpc, ((const struct weft_module_args *)params)->name);
}

/* Leaves the old settings in their place in `values`, to be freed with the rest. */
static void swap_settings(struct weft_module_bdev *disk, union weft_module_value *values,
			  const struct weft_module_param *params)
{
	for (unsigned i = 0; i < weft_module_count_params(params); i++) {
		int setting = weft_module_find_param(disk->module->params, params[i].name);
		union weft_module_value given = values[i];

		if (setting >= 0) {
			values[i] = disk->settings[setting];
			disk->settings[setting] = given;
		}
	}
}

static bool is_free_for_method(void *disk)
{
	return !((struct weft_module_bdev *)disk)->in_method;
}

static int run_method(struct weft_module_call *call, struct weft_module_bdev *disk,
		      const union weft_module_value *given)
{
	const struct weft_module_method *method = &rpc_of(call->rpc)->declared;
	union weft_module_value values[WEFT_MODULE_PARAMS_MAX] = { 0 };

	if (!weft_dispatch_wait(call->rpc, is_free_for_method, disk, UINT64_MAX))
		return weft_fail(&call->rpc->error, -ECANCELED,
				 "an earlier method on this bdev is still running");
	if (!disk->is_open)
		return weft_fail(&call->rpc->error, -ENODEV, "its module could not open it again");
	/* Beforehand, so that what has been done can always be saved. */
	if (!weft_module_copy_values(values, given, method->params))
		return weft_fail(&call->rpc->error, -ENOMEM, "no memory for the parameters");
	disk->in_method = true;
	weft_module_call_begin(call);

	int result = weft_module_call_end(call, method->run(disk->state, values, call));

	disk->in_method = false;
	if (result == 0)
		swap_settings(disk, values, method->params);
	weft_module_free_values(values, method->params);
	return result;
}

static int handle_method(struct weft_rpc_call *rpc, const void *params)
{
	const struct weft_module_args *args = params;
	struct weft_module_call call = { rpc, weft_bdev_lookup(args->name, &rpc->error) };

	if (!call.bdev)
		return rpc->error.code;

	struct weft_module_bdev *disk = weft_module_bdev_of(call.bdev);

	if (!disk || disk->module != rpc_of(rpc)->module)
		return weft_fail(&rpc->error, -ENODEV, "bdev '%s' is of another kind, %s", args->name,
				 weft_bdev_get_info(call.bdev)->product_name);
	weft_bdev_hold(call.bdev);

	int result = run_method(&call, disk, args->values);

	weft_bdev_release(call.bdev);
	return result;
}

const struct weft_loaded_module *weft_module_find(const char *kind)
{
	weft_list_for_each(loaded, &modules, struct weft_loaded_module, link) {
		if (strcmp(loaded->module->kind, kind) == 0)
			return loaded;
	}
	return NULL;
}

const struct weft_bdev_kind *weft_module_kind_of(const struct weft_bdev *bdev)
{
	const struct weft_module_bdev *disk = weft_module_bdev_of(bdev);

	return disk ? &weft_module_find(disk->module->kind)->kind : NULL;
}

/* The call that would make the bdev again. */
static const struct weft_module_rpc *creation_of(const struct weft_bdev *bdev, struct weft_module_args *args)
{
	args->name = weft_bdev_get_info(bdev)->name;
	args->uuid = weft_bdev_get_info(bdev)->uuid;
	memcpy(args->values, weft_module_bdev_of(bdev)->settings, sizeof(args->values));
	return &weft_container_of(weft_module_kind_of(bdev), struct weft_loaded_module, kind)
			->rpcs[WEFT_MODULE_RPC_CREATE];
}

static void save(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	struct weft_module_args args;

	weft_save_call(out, &creation_of(bdev, &args)->method, &args, NULL);
}

static void describe(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	struct weft_module_args args;
	const struct weft_module_rpc *create = creation_of(bdev, &args);

	weft_rpc_encode(out, create->module->kind, &create->shape, &args, NULL);
}

static void build_shape(struct weft_module_rpc *rpc, bool with_uuid)
{
	const struct weft_module_param *params = rpc->declared.params;
	struct weft_rpc_field *field = rpc->fields;

	*field++ = (struct weft_rpc_field){ WEFT_RPC_FIELD(struct weft_module_args, name, WEFT_RPC_STRING),
					    .max = STRING_MAX, .required = true };
	if (with_uuid)
		*field++ = (struct weft_rpc_field){ WEFT_RPC_FIELD(struct weft_module_args, uuid,
								   WEFT_RPC_UUID) };
	for (unsigned i = 0; i < weft_module_count_params(params); i++) {
		*field++ = (struct weft_rpc_field){
			.name = params[i].name,
			.type = types[params[i].type].type,
			.offset = offsetof(struct weft_module_args, values) +
				  i * sizeof(union weft_module_value),
			.size = types[params[i].type].size,
			.max = params[i].type == WEFT_MODULE_STRING ? STRING_MAX : UINT64_MAX,
			.required = params[i].required,
		};
	}
	rpc->shape = (struct weft_rpc_shape){ .fields = rpc->fields,
					      .count = (size_t)(field - rpc->fields),
					      .size = sizeof(struct weft_module_args) };
}

static void add_method(struct weft_loaded_module *loaded, const struct weft_module_method *declared,
		       enum weft_action action, int (*handle)(struct weft_rpc_call *call, const void *params))
{
	static const struct weft_rpc_refusal by_errno[] = { { 0 } };
	static const struct weft_reference claims[] = { { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS },
							{ 0 } };
	struct weft_module_rpc *rpc = &loaded->rpcs[loaded->rpc_count++];

	rpc->module = loaded->module;
	rpc->declared = *declared;
	snprintf(rpc->name, sizeof(rpc->name), "bdev_%s_%s", loaded->module->kind, declared->name);
	build_shape(rpc, action == WEFT_CREATES);
	rpc->effect = (struct weft_effect){
		.action = action,
		.object = { &weft_kind_bdev, "{name}" },
		.links = action == WEFT_CREATES ? claims : NULL,
		.deleted_by = &loaded->rpcs[WEFT_MODULE_RPC_DELETE].method,
	};
	rpc->method = (struct weft_rpc_method){
		.name = rpc->name,
		.params = &rpc->shape,
		.handle = handle,
		.bad_params = { .code = WEFT_RPC_INVALID_PARAMS, .message = "Invalid parameters" },
		.refusals = by_errno,
		.phases = WEFT_PHASE_RUNTIME,
		.effect = &rpc->effect,
		.waits = action == WEFT_REMOVES,
	};
}

void weft_module_build_methods(struct weft_loaded_module *loaded)
{
	static const struct weft_module_method delete = { "delete",
							  "Delete a disk, and whatever stands on it." };
	const struct weft_module *module = loaded->module;

	add_method(loaded, &(struct weft_module_method){ "create", module->help, module->params },
		   WEFT_CREATES, handle_create);
	add_method(loaded, &delete, WEFT_REMOVES, handle_delete);
	for (const struct weft_module_method *method = module->methods; method && method->name; method++)
		add_method(loaded, method, WEFT_CHANGES, handle_method);
	loaded->kind = (struct weft_bdev_kind){
		.delete_method = &loaded->rpcs[WEFT_MODULE_RPC_DELETE].method,
		.save = save,
		.describe = describe,
	};
}

void weft_module_enlist(struct weft_loaded_module *loaded)
{
	weft_list_append(&modules, &loaded->link);
	loaded->module->init(&weft_module_services);
}

static void put_param(struct weft_buffer *out, const char *name, const char *type, bool required,
		      const char *help)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "name", name);
	weft_json_put_string(out, "type", type);
	weft_json_put_bool(out, "required", required);
	weft_json_put_string(out, "help", help ?: "");
	weft_json_end_object(out);
}

static void put_method(struct weft_buffer *out, const struct weft_module_rpc *rpc)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "name", rpc->name);
	weft_json_put_string(out, "help", rpc->declared.help ?: "");
	weft_json_begin_array(out, "params");
	put_param(out, "name", "string", true, "The bdev's name.");
	if (rpc->method.handle == handle_create)
		put_param(out, "uuid", "uuid", false, "The bdev's UUID; a random one by default.");
	for (const struct weft_module_param *param = rpc->declared.params; param && param->name; param++)
		put_param(out, param->name, types[param->type].name, param->required, param->help);
	weft_json_end_array(out);
	weft_json_end_object(out);
}

int weft_handle_bdev_get_modules(struct weft_rpc_call *call)
{
	struct weft_buffer *out = &call->result;

	weft_json_begin_array(out, NULL);
	weft_list_for_each(loaded, &modules, struct weft_loaded_module, link) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "kind", loaded->module->kind);
		weft_json_put_string(out, "path", loaded->path);
		weft_json_begin_array(out, "methods");
		for (unsigned i = 0; i < loaded->rpc_count; i++)
			put_method(out, &loaded->rpcs[i]);
		weft_json_end_array(out);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	return 0;
}
