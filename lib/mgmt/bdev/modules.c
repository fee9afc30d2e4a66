#include "mgmt/bdev/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>

#include "mgmt/bdev/module.h"
#include "mgmt/model/dispatch.h"
#include "util/common.h"

enum {
	MODULES_MAX = 32
};

static unsigned module_count;

static int check_name(const char *what, const char *name, struct weft_error *error)
{
	if (!name || name[0] < 'a' || name[0] > 'z' || strlen(name) > WEFT_MODULE_NAME_MAX ||
	    name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
		return weft_fail(
			error, -EINVAL,
			"its %s \"%.80s\" must be a letter and up to %d more letters, digits or _, in "
			"lower case",
			what, name ?: "", WEFT_MODULE_NAME_MAX - 1);
	return 0;
}

static int check_params(const struct weft_module *module, const struct weft_module_param *params,
			struct weft_error *error)
{
	static const struct weft_module_param reserved[] = { { "name" }, { "uuid" }, { "help" }, { NULL } };
	int count = (int)weft_module_count_params(params);

	if (count > WEFT_MODULE_PARAMS_MAX)
		return weft_fail(error, -EINVAL, "one of its methods has %d parameters, and the most is %d",
				 count, WEFT_MODULE_PARAMS_MAX);
	for (int i = 0; i < count; i++) {
		const struct weft_module_param *param = &params[i];
		int setting =
			params == module->params ? -1 : weft_module_find_param(module->params, param->name);

		if (check_name("parameter", param->name, error))
			return error->code;
		if (weft_module_find_param(params, param->name) != i ||
		    weft_module_find_param(reserved, param->name) >= 0)
			return weft_fail(error, -EINVAL, "the name of its parameter %s is taken",
					 param->name);
		if ((unsigned)param->type > WEFT_MODULE_BOOL)
			return weft_fail(error, -EINVAL, "its parameter %s has no known type", param->name);
		if (setting >= 0 && (!param->required || param->type != module->params[setting].type))
			return weft_fail(
				error, -EINVAL,
				"a method that takes the setting %s must require it, with the same type",
				param->name);
	}
	return 0;
}

static int check_methods(const struct weft_module *module, struct weft_error *error)
{
	for (unsigned i = 0; module->methods && module->methods[i].name; i++) {
		const struct weft_module_method *method = &module->methods[i];

		if (i == WEFT_MODULE_METHODS_MAX)
			return weft_fail(error, -EINVAL, "it has more than %d methods",
					 WEFT_MODULE_METHODS_MAX);
		if (check_name("method", method->name, error) || check_params(module, method->params, error))
			return error->code;
		if (!method->run)
			return weft_fail(error, -EINVAL, "its method %s has nothing to run", method->name);
	}
	return 0;
}

static int check_module(const struct weft_module *module, struct weft_error *error)
{
	if (!module)
		return weft_fail(error, -EINVAL,
				 "it does not define weft_module, as weft/bdev_module.h asks");
	if (module->version != WEFT_MODULE_VERSION)
		return weft_fail(error, -EINVAL,
				 "it was built for version %" PRIu32
				 " of the module interface, and this weft has "
				 "version %d: build it against this weft's headers",
				 module->version, WEFT_MODULE_VERSION);
	if (!module->init || !module->open || !module->close || !module->execute == !module->submit)
		return weft_fail(error, -EINVAL,
				 "it must have init, open, close, and either execute or submit");
	if (check_name("kind", module->kind, error) || check_params(module, module->params, error))
		return error->code;
	return check_methods(module, error);
}

static int check_names_are_free(const struct weft_loaded_module *loaded, struct weft_error *error)
{
	for (unsigned i = 0; i < loaded->rpc_count; i++) {
		const char *name = loaded->rpcs[i].name;
		bool taken = weft_dispatch_find(name, error);

		for (unsigned earlier = 0; earlier < i; earlier++)
			taken |= strcmp(name, loaded->rpcs[earlier].name) == 0;
		if (taken)
			return weft_fail(error, -EEXIST, "there is already a method called %s", name);
	}
	return 0;
}

static int publish_methods(const struct weft_loaded_module *loaded, struct weft_error *error)
{
	for (unsigned i = 0; i < loaded->rpc_count; i++) {
		if (weft_dispatch_add_method(&loaded->rpcs[i].method, error))
			return error->code;
	}
	return 0;
}

static int load(struct weft_loaded_module *loaded, const char *path, struct weft_error *error)
{
	if (module_count == MODULES_MAX)
		return weft_fail(error, -ENOSPC, "there are %d modules, which is the limit", MODULES_MAX);
	/* Given a bare name, dlopen() would search the system's libraries instead. */
	loaded->path = realpath(path, NULL);
	if (!loaded->path)
		return weft_fail(error, -EINVAL, "%s", strerror(errno));

	void *library = dlopen(loaded->path, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return weft_fail(error, -EINVAL, "%s", dlerror());
	loaded->module = dlsym(library, "weft_module");
	loaded->can_reopen = dlsym(library, "weft_module_can_reopen");
	if (check_module(loaded->module, error))
		return error->code;
	weft_module_build_methods(loaded);
	return check_names_are_free(loaded, error) ?: publish_methods(loaded, error);
}

int weft_modules_load(const char *path, struct weft_error *error)
{
	struct weft_loaded_module *loaded = calloc(1, sizeof(*loaded));
	struct weft_error cause;

	if (!loaded)
		return weft_fail(error, -ENOMEM, "no memory for module %s", path);
	if (load(loaded, path, &cause)) {
		free(loaded->path);
		free(loaded);
		return weft_fail(error, cause.code, "cannot load module %.200s: %s", path, cause.text);
	}
	module_count++;
	weft_module_enlist(loaded);
	return 0;
}
