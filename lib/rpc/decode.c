#include "rpc/decode.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "rpc/unknown.h"
#include "util/common.h"
#include "util/nqn.h"
#include "weft/uuid.h"

enum {
	QUOTED_MAX = 80, /* of a user's text, in a message */
	PATH_SIZE = 128,
	LIST_SIZE = 512,
};

/* One member on its way into the struct. */
struct member {
	const struct weft_rpc_field *field;
	const cJSON *value;
	void *slot;
	char path[PATH_SIZE]; /* "namespace.nsid" */
	const struct weft_rpc_shape *root;
	bool is_stored;
	struct weft_rpc_remarks *remarks;
	struct weft_error *error;
};

struct description {
	char text[QUOTED_MAX + sizeof("\"...\"")];
};

static struct description describe(const cJSON *value)
{
	struct description is;
	const char *text = weft_json_number(value);

	if (cJSON_IsString(value)) {
		snprintf(is.text, sizeof(is.text), "\"%.*s%s\"", QUOTED_MAX, value->valuestring,
			 strlen(value->valuestring) > QUOTED_MAX ? "..." : "");
		return is;
	}
	if (cJSON_IsBool(value))
		text = cJSON_IsTrue(value) ? "true" : "false";
	else if (cJSON_IsNull(value))
		text = "null";
	else if (!text)
		text = cJSON_IsArray(value) ? "an array" : "an object";
	snprintf(is.text, sizeof(is.text), "%s", text);
	return is;
}

static void add_to_list(char *list, size_t size, const char *item)
{
	size_t used = strlen(list);

	snprintf(list + used, size - used, "%s%.*s", used ? ", " : "", QUOTED_MAX, item);
}

static int must_be(const struct member *member, const char *what)
{
	return weft_fail(member->error, -EINVAL, "%s must be %s, not %s", member->path, what,
			 member->field->secret ? "what was given" : describe(member->value).text);
}

static int decode_bool(const struct member *member)
{
	if (!cJSON_IsBool(member->value))
		return must_be(member, "true or false");
	*(bool *)member->slot = cJSON_IsTrue(member->value);
	return 0;
}

static bool read_whole_number(const cJSON *value, uint64_t *magnitude, bool *negative)
{
	const char *number = weft_json_number(value);

	return number && weft_json_whole_number(number, magnitude, negative);
}

static int decode_uint(const struct member *member)
{
	const struct weft_rpc_field *field = member->field;
	uint64_t value;
	bool negative;

	if (!read_whole_number(member->value, &value, &negative) || negative || value < field->min ||
	    value > field->max)
		return weft_fail(member->error, -EINVAL,
				 "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not %s",
				 member->path, field->min, field->max, describe(member->value).text);
	if (value || !field->zero_is_default)
		weft_rpc_store_number(field, member->slot, value);
	return 0;
}

static int decode_int(const struct member *member)
{
	uint64_t magnitude;
	bool negative;

	if (!read_whole_number(member->value, &magnitude, &negative) ||
	    magnitude > (uint64_t)INT32_MAX + negative)
		return must_be(member, "a whole number from -2147483648 to 2147483647");
	weft_rpc_store_number(member->field, member->slot, negative ? -magnitude : magnitude);
	return 0;
}

/* Adds the choice that `length` bytes of `name` spell to `*value`. */
static int choose(const struct member *member, const char *name, size_t length, uint32_t *value)
{
	char known[LIST_SIZE] = "";

	for (const struct weft_rpc_choice *choice = member->field->choices; choice->name; choice++) {
		if (strlen(choice->name) == length && strncasecmp(choice->name, name, length) == 0) {
			*value |= choice->value;
			return 0;
		}
		add_to_list(known, sizeof(known), choice->name);
	}
	return weft_fail(member->error, -EINVAL, "%s cannot be \"%.*s\": choose from %s", member->path,
			 (int)WEFT_MIN(length, QUOTED_MAX), name, known);
}

static int decode_enum(const struct member *member)
{
	const char *name = cJSON_GetStringValue(member->value), *number = weft_json_number(member->value);

	*(uint32_t *)member->slot = 0;
	/* SPDK's RAID level was once a number. */
	if (number && choose(member, number, strlen(number), member->slot) == 0)
		return 0;
	if (!name)
		return must_be(member, "a string");
	return choose(member, name, strlen(name), member->slot);
}

static int read_strings(const struct member *member, struct weft_rpc_strings *strings)
{
	if (cJSON_IsString(member->value)) {
		*strings = (struct weft_rpc_strings){ .first = member->value, .count = 1 };
		return 0;
	}
	if (!cJSON_IsArray(member->value))
		return must_be(member, "an array of strings");
	*strings = (struct weft_rpc_strings){ .first = member->value->child };
	for (const cJSON *item = strings->first; item; item = item->next, strings->count++) {
		if (!cJSON_IsString(item))
			return weft_fail(member->error, -EINVAL, "%s must hold strings, not %s", member->path,
					 describe(item).text);
	}
	return 0;
}

static int decode_strings(const struct member *member)
{
	return read_strings(member, member->slot);
}

static int choose_each(const struct member *member, const char *names)
{
	for (;;) {
		size_t length = strcspn(names, ",");
		int rc = choose(member, names, length, member->slot);

		if (rc < 0 || !names[length])
			return rc;
		names += length + 1;
	}
}

static int decode_flags(const struct member *member)
{
	struct weft_rpc_strings names = { 0 };
	int rc = read_strings(member, &names);

	*(uint32_t *)member->slot = 0;
	for (const cJSON *item = names.first; rc == 0 && names.count > 0; item = item->next, names.count--)
		rc = choose_each(member, item->valuestring);
	return rc;
}

static int decode_string(const struct member *member)
{
	const char *text = cJSON_GetStringValue(member->value);

	if (!text)
		return must_be(member, "a string");
	if (strlen(text) > member->field->max)
		return weft_fail(member->error, -EINVAL, "%s is %zu bytes long, and the most is %" PRIu64,
				 member->path, strlen(text), member->field->max);
	*(const char **)member->slot = text;

	const char *slip = member->field->new_nqn && !member->is_stored ? weft_nqn_slip(text) : NULL;

	if (!slip)
		return 0;
	member->remarks->refused = member->field;
	return weft_fail(member->error, -EINVAL, "%s '%.256s' is not a valid NQN: it %s", member->path, text,
			 slip);
}

static int decode_uuid(const struct member *member)
{
	const char *text = cJSON_GetStringValue(member->value);

	if (!text || !weft_uuid_parse(member->slot, text))
		return must_be(member, "a UUID, such as \"2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642\"");
	return 0;
}

static bool parse_hex(uint8_t *bytes, size_t size, const char *text)
{
	size_t count = 0;

	for (; *text; text++) {
		if (*text == '-')
			continue;
		if (!isxdigit((unsigned char)*text) || count == 2 * size)
			return false;
		bytes[count / 2] = bytes[count / 2] << 4 | strtoul((char[]){ *text, '\0' }, NULL, 16);
		count++;
	}
	return count == 2 * size;
}

static int decode_hex(const struct member *member)
{
	const char *text = cJSON_GetStringValue(member->value);

	if (!text || !parse_hex(member->slot, member->field->size, text))
		return weft_fail(member->error, -EINVAL,
				 "%s must be a string of %zu hexadecimal digits, not %s", member->path,
				 2 * member->field->size, describe(member->value).text);
	return 0;
}

static int decode_any(const struct member *member)
{
	*(const cJSON **)member->slot = member->value;
	return 0;
}

static int decode_object(const struct member *object);

static int (*const decoders[])(const struct member *member) = {
	[WEFT_RPC_BOOL] = decode_bool,       [WEFT_RPC_UINT] = decode_uint,
	[WEFT_RPC_INT] = decode_int,         [WEFT_RPC_ENUM] = decode_enum,
	[WEFT_RPC_FLAGS] = decode_flags,     [WEFT_RPC_STRING] = decode_string,
	[WEFT_RPC_STRINGS] = decode_strings, [WEFT_RPC_UUID] = decode_uuid,
	[WEFT_RPC_HEX] = decode_hex,         [WEFT_RPC_OBJECT] = decode_object,
	[WEFT_RPC_ANY] = decode_any,
};

static bool holds_default(const struct member *member)
{
	const struct weft_rpc_field *field = member->field;

	if (field->type <= WEFT_RPC_FLAGS)
		return weft_rpc_load_number(field, member->slot) == field->default_number;
	if (field->type == WEFT_RPC_STRING)
		return strcmp(member->value->valuestring, field->default_text ? field->default_text : "") ==
		       0;
	return weft_is_zero(member->slot, field->size);
}

static int refuse_unsupported(const struct member *member)
{
	const struct weft_rpc_field *field = member->field;
	/* Where a key's name belongs, people paste keys. */
	bool may_be_secret = field->type == WEFT_RPC_STRING && !field->default_text;

	member->remarks->refused = field;
	return weft_fail(member->error, -ENOTSUP, "%s cannot be %s, because weft does not support %s: %s",
			 member->path, may_be_secret ? "set" : describe(member->value).text,
			 field->unsupported, field->required ? "leave this call out" : "leave it out");
}

static int decode_member(const struct member *member)
{
	const struct weft_rpc_field *field = member->field;
	int rc = decoders[field->type](member);

	if (rc < 0 || holds_default(member))
		return rc;
	if (field->ignored)
		add_to_list(member->remarks->ignored, sizeof(member->remarks->ignored), member->path);
	return field->unsupported ? refuse_unsupported(member) : 0;
}

static struct member member_of(const struct member *object, const char *name)
{
	struct member member = { .root = object->root,
				 .is_stored = object->is_stored,
				 .remarks = object->remarks,
				 .error = object->error };

	snprintf(member.path, sizeof(member.path), "%.*s%s%.*s", PATH_SIZE - QUOTED_MAX - 2, object->path,
		 object->path[0] ? "." : "", QUOTED_MAX, name);
	return member;
}

static int check_required(const struct member *object, uint64_t given)
{
	const struct weft_rpc_shape *shape = object->field->shape;

	for (size_t i = 0; i < shape->count; i++) {
		if (shape->fields[i].required && !(given >> i & 1))
			return weft_fail(object->error, -EINVAL, "%s is required",
					 member_of(object, shape->fields[i].name).path);
	}
	return 0;
}

static int decode_members(const struct member *object, const cJSON *json)
{
	const struct weft_rpc_shape *shape = object->field->shape;
	uint64_t given = 0;
	int rc = 0;

	for (const cJSON *value = json ? json->child : NULL; value && rc == 0; value = value->next) {
		struct member member = member_of(object, value->string);

		member.field = weft_rpc_find_field(shape, value->string);
		if (!member.field)
			continue;

		uint64_t bit = cJSON_IsNull(value) ? 0 : UINT64_C(1) << (member.field - shape->fields);

		/* Even with a null, since other readers of JSON let the last one win. */
		if ((given & bit) ||
		    (!object->is_stored && cJSON_GetObjectItemCaseSensitive(json, value->string) != value))
			return weft_fail(object->error, -EINVAL, "%s is given twice",
					 member_of(object, member.field->name).path);
		if (!bit)
			continue;
		given |= bit;
		member.value = value;
		member.slot = (char *)object->slot + member.field->offset;
		rc = decode_member(&member);
	}
	return rc < 0 ? rc : check_required(object, given);
}

static int decode_object(const struct member *object)
{
	if (!cJSON_IsObject(object->value))
		return must_be(object, "an object");
	return weft_rpc_refuse_unknown(object->root, object->field, object->value, object->error)
		       ?: decode_members(object, object->value);
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the shapes nest. */
static void set_defaults(const struct weft_rpc_shape *shape, void *out)
{
	memset(out, 0, shape->size);
	for (size_t i = 0; i < shape->count; i++) {
		const struct weft_rpc_field *field = &shape->fields[i];
		void *slot = (char *)out + field->offset;

		if (field->type <= WEFT_RPC_FLAGS)
			weft_rpc_store_number(field, slot, field->default_number);
		else if (field->type == WEFT_RPC_STRING)
			*(const char **)slot = field->default_text;
		else if (field->type == WEFT_RPC_OBJECT)
			set_defaults(field->shape, slot);
	}
}

static int decode(const struct weft_rpc_shape *shape, const cJSON *object, void *out, bool is_stored,
		  struct weft_rpc_remarks *remarks, struct weft_error *error)
{
	const struct weft_rpc_field whole = { .shape = shape };
	const struct member root = { .field = &whole,
				     .slot = out,
				     .root = shape,
				     .is_stored = is_stored,
				     .remarks = remarks,
				     .error = error };

	set_defaults(shape, out);
	if (object && !cJSON_IsObject(object))
		return weft_fail(error, -EINVAL, "expected an object with named fields, not %s",
				 describe(object).text);
	if (!is_stored && weft_rpc_refuse_unknown(shape, NULL, object, error))
		return error->code;
	return decode_members(&root, object);
}

int weft_rpc_decode(const struct weft_rpc_shape *shape, const cJSON *object, void *out,
		    struct weft_rpc_remarks *remarks, struct weft_error *error)
{
	return decode(shape, object, out, false, remarks, error);
}

int weft_rpc_decode_stored(const struct weft_rpc_shape *shape, const cJSON *object, void *out,
			   struct weft_rpc_remarks *remarks, struct weft_error *error)
{
	return decode(shape, object, out, true, remarks, error);
}
