#include "mgmt/model/key.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/raid/array.h"
#include "util/common.h"
#include "weft/address.h"

static void append(struct weft_object_key *key, const char *text, size_t length)
{
	size_t used = strlen(key->text);

	snprintf(key->text + used, sizeof(key->text) - used, "%.*s", (int)length, text);
}

static void append_text(struct weft_object_key *key, const char *text)
{
	append(key, text, strlen(text));
}

struct weft_object_key weft_object_key(const struct weft_kind *kind, const char *first_part)
{
	struct weft_object_key key = { .kind = kind };

	append_text(&key, kind->name);
	weft_object_key_add(&key, first_part);
	return key;
}

void weft_object_key_add(struct weft_object_key *key, const char *part)
{
	if (!part)
		return;
	append_text(key, WEFT_KEY_SEPARATOR);
	append_text(key, part);
}

void weft_object_key_add_number(struct weft_object_key *key, uint64_t number)
{
	char text[sizeof("18446744073709551615")];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	weft_object_key_add(key, text);
}

struct weft_object_key weft_namespace_key(const char *nqn, uint32_t nsid)
{
	struct weft_object_key key = weft_object_key(&weft_kind_namespace, nqn);

	weft_object_key_add_number(&key, nsid);
	return key;
}

struct weft_object_key weft_key_from_text(const struct weft_kind *kind, const char *text)
{
	struct weft_object_key key = { .kind = kind };

	snprintf(key.text, sizeof(key.text), "%s", text);
	return key;
}

void weft_object_key_add_bytes(struct weft_object_key *key, const void *bytes, size_t size)
{
	char text[2 * sizeof(struct weft_uuid) + 1] = "";

	for (size_t i = 0; i < size; i++)
		snprintf(text + 2 * i, sizeof(text) - 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
	weft_object_key_add(key, text);
}

void weft_object_key_add_caseless(struct weft_object_key *key, const char *part)
{
	char *added = strchr(key->text, '\0');

	weft_object_key_add(key, part);
	for (; *added; added++)
		*added = (char)tolower((unsigned char)*added);
}

void weft_object_key_split(struct weft_object_key *key, const char *parts[WEFT_KEY_PARTS_MAX])
{
	char *rest = key->text;

	strsep(&rest, WEFT_KEY_SEPARATOR);
	for (size_t i = 0; i < WEFT_KEY_PARTS_MAX; i++)
		parts[i] = strsep(&rest, WEFT_KEY_SEPARATOR) ?: "";
}

const char *weft_object_key_name(const char *text)
{
	return strchr(text, WEFT_KEY_SEPARATOR[0]) + 1;
}

struct weft_label weft_key_label(const struct weft_kind *kind, const char *text)
{
	struct weft_object_key key = weft_key_from_text(kind, text);
	struct weft_label label = { "" };
	const char *parts[WEFT_KEY_PARTS_MAX], **part = parts;

	weft_object_key_split(&key, parts);
	for (const char *rest = kind->label; *rest; part++) {
		size_t used = strlen(label.text);
		int length = (int)strcspn(rest, "{");
		const char *value = rest[length] ? *part : "";

		/* The space before an empty part goes with it. */
		snprintf(label.text + used, sizeof(label.text) - used, "%.*s%.256s",
			 length - (rest[length] && !value[0]), rest, value);
		rest += length + (rest[length] ? strlen("{}") : 0);
	}
	return label;
}

bool weft_maker_key(struct weft_object_key *key, const char *bdev_name, uint64_t *number)
{
	size_t length = strlen(bdev_name);

	while (length && isdigit((unsigned char)bdev_name[length - 1]))
		length--;
	if (length < 2 || !bdev_name[length] || (bdev_name[length] == '0' && bdev_name[length + 1]))
		return false;
	for (const struct weft_kind *const *kind = weft_kinds; *kind; kind++) {
		if ((*kind)->bdev_letter == bdev_name[length - 1]) {
			*key = weft_object_key(*kind, "");
			append(key, bdev_name, length - 1);
			*number = strtoull(bdev_name + length, NULL, 10);
			return true;
		}
	}
	return false;
}

/* A discovery names its controllers by its own name, which may end in digits too, and a number. */
static bool discovery_is_among(const struct weft_index *keys, const char *controller)
{
	struct weft_object_key key = weft_object_key(&weft_kind_nvme_discovery, controller);

	for (char *last = strchr(key.text, '\0') - 1; isdigit((unsigned char)*last); last--) {
		*last = '\0';
		if (weft_index_find(keys, key.text))
			return true;
	}
	return false;
}

bool weft_maker_is_among(const struct weft_index *keys, const struct weft_object_key *key)
{
	struct weft_object_key maker;
	uint64_t number;

	return key->kind == &weft_kind_bdev &&
	       weft_maker_key(&maker, weft_object_key_name(key->text), &number) &&
	       (weft_index_find(keys, maker.text) ||
		(maker.kind == &weft_kind_controller &&
		 discovery_is_among(keys, weft_object_key_name(maker.text))));
}

/* A decoded parameter. */
struct value {
	const struct weft_rpc_field *field;
	const void *slot;
};

static struct value member_of(const struct weft_rpc_shape *shape, const void *values, const char *name)
{
	const struct weft_rpc_field *field = weft_rpc_find_field(shape, name);

	return (struct value){ field, field ? (const char *)values + field->offset : NULL };
}

static const char *text_of(const struct weft_rpc_shape *shape, const void *values, const char *name)
{
	struct value value = member_of(shape, values, name);

	return value.field ? *(const char *const *)value.slot : NULL;
}

/* The generator has checked that the path leads to a parameter. */
static struct value value_at(const struct weft_rpc_call *call, const char *path)
{
	struct value value = { &(const struct weft_rpc_field){ .shape = call->method->params },
			       call->params };

	for (path--; *path == '{' || *path == '.';) {
		int length = (int)strcspn(++path, ".~?}");
		char name[64];

		snprintf(name, sizeof(name), "%.*s", length, path);
		value = member_of(value.field->shape, value.slot, name);
		path += length;
	}
	return value;
}

/* In its one spelling, as three parts. */
static bool add_address(struct weft_object_key *key, const struct weft_rpc_shape *shape, const void *values)
{
	const char *trtype = text_of(shape, values, "trtype"), *traddr = text_of(shape, values, "traddr");
	const char *trsvcid = text_of(shape, values, "trsvcid");
	struct weft_address address;
	enum weft_trtype type;
	struct weft_error error;

	if (!trtype || !traddr || !trsvcid || !weft_trtype_parse(&type, trtype))
		return false;
	/* A saved address is spelt that way already, so its key is the same whether or not it can be read. */
	key->is_unresolved = weft_address_parse(&address, trtype, NULL, traddr, trsvcid, &error);

	const struct weft_address_text text =
		key->is_unresolved ? (struct weft_address_text){ 0 } : weft_address_format(&address);

	weft_object_key_add(key, weft_trtype_name(type));
	weft_object_key_add(key, key->is_unresolved ? traddr : text.traddr);
	weft_object_key_add(key, key->is_unresolved ? trsvcid : text.trsvcid);
	return true;
}

struct spelling {
	const struct weft_rpc_call *call;
	bool by_name;
	size_t element; /* which one to take of a list */
	bool has_more;  /* elements after that */
};

static const char *element_of(const struct weft_rpc_strings *list, struct spelling *spelling)
{
	const cJSON *item = list->first;

	if (spelling->element >= list->count)
		return NULL;
	for (size_t i = 0; i < spelling->element; i++)
		item = item->next;
	/* No list that a method takes is longer. */
	spelling->has_more = spelling->element + 1 < WEFT_MIN(list->count, UINT8_MAX);
	return item->valuestring;
}

/* `word` is one part of a template, and ends at a space or with the template. False if the call lacks it. */
static bool add_part(struct weft_object_key *key, const char *word, struct spelling *spelling)
{
	const char *opening = strchr(word, '{'), *marks = opening + strcspn(opening, "~?}");
	const struct value value = value_at(spelling->call, opening + 1);
	const enum weft_rpc_type type = value.field->type;

	if (type == WEFT_RPC_OBJECT)
		return add_address(key, value.field->shape, value.slot) ||
		       add_address(key, spelling->call->method->params, spelling->call->params);
	if (weft_is_zero(value.slot, value.field->size)) {
		weft_object_key_add(key, marks[*marks == '~'] == '?' ? "" : NULL);
		return marks[*marks == '~'] == '?';
	}
	if (type == WEFT_RPC_UINT) {
		weft_object_key_add_number(key, weft_rpc_load_number(value.field, value.slot));
	} else if (type == WEFT_RPC_UUID || type == WEFT_RPC_HEX) {
		weft_object_key_add_bytes(key, value.slot, value.field->size);
	} else if (*marks == '~') {
		weft_object_key_add_caseless(key, *(const char *const *)value.slot);
	} else {
		const char *text = type == WEFT_RPC_STRINGS ? element_of(value.slot, spelling)
							    : *(const char *const *)value.slot;
		const struct weft_bdev *bdev =
			text && spelling->by_name && key->kind->keyed_by_bdev ? weft_bdev_find(text) : NULL;

		if (!text)
			return false;
		weft_object_key_add(key, "");
		append(key, word, (size_t)(opening - word));
		append_text(key, bdev ? weft_bdev_get_info(bdev)->name : text);
	}
	return true;
}

static struct weft_object_key spell(const struct weft_reference *reference, struct spelling *spelling)
{
	struct weft_object_key key = weft_object_key(reference->kind, NULL);

	spelling->has_more = false;
	for (const char *word = reference->template; *word && !key.lacks_part; word += strspn(word, " ")) {
		key.lacks_part = !add_part(&key, word, spelling);
		word += strcspn(word, " ");
	}
	return key;
}

struct weft_object_key weft_key_of_call(const struct weft_rpc_call *call, bool by_name)
{
	const struct weft_reference *object = &call->method->effect->object;

	return object->kind ? spell(object, &(struct spelling){ call, by_name })
			    : (struct weft_object_key){ .lacks_part = true };
}

static bool is_empty_slot(const struct weft_rpc_call *call, const struct weft_object_key *key)
{
	return call->method == &weft_method_bdev_raid_create && key->kind == &weft_kind_bdev &&
	       weft_array_is_empty_slot(weft_object_key_name(key->text));
}

void weft_visit_links(const struct weft_rpc_call *call, bool by_name, weft_link_visitor *visit, void *arg)
{
	for (const struct weft_reference *link = call->method->effect->links; link && link->kind; link++) {
		struct spelling spelling = { call, by_name, .has_more = true };

		for (; spelling.has_more; spelling.element++) {
			const struct weft_object_key key = spell(link, &spelling);

			if (!key.lacks_part && !is_empty_slot(call, &key))
				visit(&key, link->relation, arg);
		}
	}
}
