#include "bdev/module/values.h"

#include <stdlib.h>
#include <string.h>

unsigned weft_module_count_params(const struct weft_module_param *params)
{
	unsigned count = 0;

	while (params && params[count].name)
		count++;
	return count;
}

int weft_module_find_param(const struct weft_module_param *params, const char *name)
{
	for (int i = 0; params && params[i].name; i++) {
		if (strcmp(params[i].name, name) == 0)
			return i;
	}
	return -1;
}

bool weft_module_copy_values(union weft_module_value *to, const union weft_module_value *from,
			     const struct weft_module_param *params)
{
	for (unsigned i = 0; params && params[i].name; i++) {
		to[i] = from[i];
		if (params[i].type != WEFT_MODULE_STRING || !from[i].string)
			continue;
		to[i].string = strdup(from[i].string);
		if (!to[i].string) {
			weft_module_free_values(to, params);
			return false;
		}
	}
	return true;
}

void weft_module_free_values(union weft_module_value *values, const struct weft_module_param *params)
{
	for (unsigned i = 0; params && params[i].name; i++) {
		if (params[i].type == WEFT_MODULE_STRING)
			free((char *)values[i].string);
	}
}
