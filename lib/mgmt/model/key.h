/* Object keys, and those that a call is about. */
#pragma once

#include "mgmt/generated/methods.h"
#include "util/index.h"

/* The kind's name and the parts, each after a byte that UTF-8 never has. Any one parameter fits whole. */
struct weft_object_key {
	const struct weft_kind *kind;
	bool lacks_part;    /* the call left one out */
	bool is_unresolved; /* it has an address that this machine cannot read now, as on a missing interface
			     */
	char text[4608];
};

#define WEFT_KEY_SEPARATOR "\xff"

/* Both take NULL for no part. */
struct weft_object_key weft_object_key(const struct weft_kind *kind, const char *first_part);
void weft_object_key_add(struct weft_object_key *key, const char *part);

void weft_object_key_add_number(struct weft_object_key *key, uint64_t number);
void weft_object_key_add_bytes(struct weft_object_key *key, const void *bytes, size_t size); /* at most 16 */
void weft_object_key_add_caseless(struct weft_object_key *key, const char *part);

struct weft_object_key weft_namespace_key(const char *nqn, uint32_t nsid);

/* From the text of one that was made before. */
struct weft_object_key weft_key_from_text(const struct weft_kind *kind, const char *text);

/* Cuts the text up in place. Parts that it lacks are empty. */
void weft_object_key_split(struct weft_object_key *key, const char *parts[WEFT_KEY_PARTS_MAX]);

/* For a key that has one part. */
const char *weft_object_key_name(const char *text);

struct weft_label {
	char text[640];
};

/* For people. */
struct weft_label weft_key_label(const struct weft_kind *kind, const char *text);

/* The key of whatever would make a bdev of this name, such as the split `d` for `dp1`. False if nothing
 * would. */
bool weft_maker_key(struct weft_object_key *key, const char *bdev_name, uint64_t *number);

/* Whether the key is that of a bdev which an object among `keys` would make. */
bool weft_maker_is_among(const struct weft_index *keys, const struct weft_object_key *key);

/*
 * The call has been decoded. With `by_name`, which needs admin context, a bdev that it gives by UUID is keyed
 * by its name. The first gives a key with no kind if the call is about no object.
 */
struct weft_object_key weft_key_of_call(const struct weft_rpc_call *call, bool by_name);

typedef void weft_link_visitor(const struct weft_object_key *key, enum weft_relation relation, void *arg);
void weft_visit_links(const struct weft_rpc_call *call, bool by_name, weft_link_visitor *visit, void *arg);
