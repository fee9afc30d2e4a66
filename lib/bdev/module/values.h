/* The values of a module's parameters. Each `params` is a list as in weft/bdev_module.h, or NULL. */
#pragma once

#include "weft/bdev_module.h"

enum {
	WEFT_MODULE_PARAMS_MAX = 16
};

unsigned weft_module_count_params(const struct weft_module_param *params);

/* Its place in the list, or -1. */
int weft_module_find_param(const struct weft_module_param *params, const char *name);

/* Gives `to`, which is zeroed, strings of its own. False if there is no memory; nothing is then left to free.
 */
bool weft_module_copy_values(union weft_module_value *to, const union weft_module_value *from,
			     const struct weft_module_param *params);
void weft_module_free_values(union weft_module_value *values, const struct weft_module_param *params);
