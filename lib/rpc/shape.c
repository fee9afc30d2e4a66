#include "rpc/shape.h"

#include <string.h>

bool weft_rpc_is_named(const char *name, const char *own, const char *const *aliases)
{
	for (; aliases && *aliases; aliases++) {
		if (strcmp(name, *aliases) == 0)
			return true;
	}
	return strcmp(name, own) == 0;
}

const struct weft_rpc_field *weft_rpc_find_field(const struct weft_rpc_shape *shape, const char *name)
{
	for (size_t i = 0; i < shape->count; i++) {
		if (weft_rpc_is_named(name, shape->fields[i].name, shape->fields[i].aliases))
			return &shape->fields[i];
	}
	return NULL;
}

uint64_t weft_rpc_load_number(const struct weft_rpc_field *field, const void *slot)
{
	if (field->type == WEFT_RPC_INT)
		return (uint64_t) * (const int32_t *)slot;
	switch (field->size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)slot;
	case sizeof(uint16_t):
		return *(const uint16_t *)slot;
	case sizeof(uint32_t):
		return *(const uint32_t *)slot;
	default:
		return *(const uint64_t *)slot;
	}
}

void weft_rpc_store_number(const struct weft_rpc_field *field, void *slot, uint64_t value)
{
	switch (field->size) {
	case sizeof(uint8_t):
		*(uint8_t *)slot = value;
		break;
	case sizeof(uint16_t):
		*(uint16_t *)slot = value;
		break;
	case sizeof(uint32_t):
		*(uint32_t *)slot = value;
		break;
	default:
		*(uint64_t *)slot = value;
	}
}
