#include "rpc/encode.h"

#include <cjson/cJSON.h>

#include "rpc/write.h"
#include "util/common.h"

static void encode_enum(struct weft_buffer *out, const struct weft_rpc_field *field, uint32_t value)
{
	for (const struct weft_rpc_choice *choice = field->choices; choice->name; choice++) {
		if (choice->value == value) {
			weft_json_put_string(out, field->name, choice->name);
			return;
		}
	}
}

static void encode_flags(struct weft_buffer *out, const struct weft_rpc_field *field, uint32_t value)
{
	weft_json_begin_array(out, field->name);
	for (const struct weft_rpc_choice *choice = field->choices; choice->name; choice++) {
		if (choice->value & value)
			weft_json_put_string(out, NULL, choice->name);
	}
	weft_json_end_array(out);
}

static void encode_strings(struct weft_buffer *out, const char *key, const struct weft_rpc_strings *strings)
{
	const cJSON *item = strings->first;

	weft_json_begin_array(out, key);
	for (size_t i = 0; i < strings->count; i++, item = item->next)
		weft_json_put_string(out, NULL, item->valuestring);
	weft_json_end_array(out);
}

static void encode_leaf(struct weft_buffer *out, const struct weft_rpc_field *field, const void *slot)
{
	switch (field->type) {
	case WEFT_RPC_BOOL:
		weft_json_put_bool(out, field->name, *(const bool *)slot);
		break;
	case WEFT_RPC_UINT:
		weft_json_put_uint(out, field->name, weft_rpc_load_number(field, slot));
		break;
	case WEFT_RPC_INT:
		weft_json_put_int(out, field->name, *(const int32_t *)slot);
		break;
	case WEFT_RPC_ENUM:
		encode_enum(out, field, *(const uint32_t *)slot);
		break;
	case WEFT_RPC_FLAGS:
		encode_flags(out, field, *(const uint32_t *)slot);
		break;
	case WEFT_RPC_STRING:
		weft_json_put_string(out, field->name, *(const char *const *)slot);
		break;
	case WEFT_RPC_STRINGS:
		encode_strings(out, field->name, slot);
		break;
	case WEFT_RPC_UUID:
		weft_json_put_uuid(out, field->name, slot);
		break;
	case WEFT_RPC_HEX:
		weft_json_put_hex(out, field->name, slot, field->size);
		break;
	case WEFT_RPC_OBJECT: /* not a leaf */
	case WEFT_RPC_ANY:    /* only ever read */
		break;
	}
}

static bool is_wanted(const struct weft_rpc_field *field, const void *slot, const char *scope)
{
	if (field->unsaved || field->secret || (field->scope && (!scope || strcmp(field->scope, scope) != 0)))
		return false;
	if (field->type <= WEFT_RPC_FLAGS && (field->required || field->has_default))
		return true;
	return !weft_is_zero(slot, field->size);
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the shapes nest. */
void weft_rpc_encode(struct weft_buffer *out, const char *key, const struct weft_rpc_shape *shape,
		     const void *values, const char *scope)
{
	weft_json_begin_object(out, key);
	for (size_t i = 0; i < shape->count; i++) {
		const struct weft_rpc_field *field = &shape->fields[i];
		const void *slot = (const char *)values + field->offset;

		if (!is_wanted(field, slot, scope))
			continue;
		if (field->type == WEFT_RPC_OBJECT)
			weft_rpc_encode(out, field->name, field->shape, slot, scope);
		else
			encode_leaf(out, field, slot);
	}
	weft_json_end_object(out);
}
