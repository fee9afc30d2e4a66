/* Tables that say how a JSON object maps onto a C struct, for the one decoder and the one encoder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	WEFT_RPC_FIELDS_MAX = 64
};

enum weft_rpc_type {
	WEFT_RPC_BOOL,    /* bool */
	WEFT_RPC_UINT,    /* uint8_t to uint64_t */
	WEFT_RPC_INT,     /* int32_t */
	WEFT_RPC_ENUM,    /* uint32_t: the value of one choice, named in any letter case */
	WEFT_RPC_FLAGS,   /* uint32_t: several choices or-ed, named in an array or between commas */
	WEFT_RPC_STRING,  /* const char *, pointing into the JSON */
	WEFT_RPC_STRINGS, /* struct weft_rpc_strings: an array of strings, or just one */
	WEFT_RPC_UUID,    /* struct weft_uuid */
	WEFT_RPC_HEX,     /* uint8_t[]: two digits a byte, with dashes anywhere */
	WEFT_RPC_OBJECT,  /* a struct with a shape of its own */
	WEFT_RPC_ANY,     /* const cJSON *, for the caller to look into */
};

struct weft_rpc_strings {
	const struct cJSON *first; /* `next` leads to the others, and `valuestring` is the text */
	size_t count;
};

struct weft_rpc_choice {
	const char *name;
	uint32_t value;
};

/* The code and message that a failure is answered with. */
struct weft_rpc_refusal {
	int cause;           /* the negative errno that this answers; 0, which ends a list, answers any */
	int code;            /* 0: the errno itself, with the system's text for it */
	const char *message; /* {name} stands for that parameter's value */
};

struct weft_rpc_field {
	const char *name;
	const char *const *aliases; /* this and `choices` end with a NULL name */
	const struct weft_rpc_choice *choices;
	const struct weft_rpc_shape *shape;
	size_t offset, size;
	uint64_t min, max; /* of an unsigned number; `max` also bounds a string's length */
	uint64_t default_number;
	const char *default_text;
	/* If set, any value but the default is refused, because of this missing feature. */
	const char *unsupported;
	const struct weft_rpc_refusal *refusal; /* for that or a bad NQN; NULL for "Invalid parameters" */
	const char *scope;                      /* if set, the field is encoded only within this scope */
	enum weft_rpc_type type;
	bool required;
	bool has_default;
	bool zero_is_default;
	bool ignored; /* checked and stored, but without effect */
	bool new_nqn; /* an NQN that the call configures, as opposed to one that it looks up */
	bool unsaved; /* never encoded */
	bool secret;  /* never encoded, logged or quoted */
};

struct weft_rpc_shape {
	const struct weft_rpc_field *fields;
	size_t count;
	size_t size;
};

/* The start of a field's initializer. */
#define WEFT_RPC_FIELD(owner, member, kind)                                                                  \
	.name = #member, .type = (kind), .offset = offsetof(owner, member),                                  \
	.size = sizeof(__typeof__(((owner *)0)->member))

#define WEFT_RPC_SHAPE(owner, table)                                                                         \
	.fields = (table), .count = sizeof(table) / sizeof((table)[0]), .size = sizeof(owner)

/* By its name or an alias; NULL if there is none. */
const struct weft_rpc_field *weft_rpc_find_field(const struct weft_rpc_shape *shape, const char *name);

/* Whether `name` is `own` or among `aliases`, which may be NULL. */
bool weft_rpc_is_named(const char *name, const char *own, const char *const *aliases);

/* For the types up to WEFT_RPC_FLAGS. `slot` is the struct's member. A signed number is sign-extended. */
uint64_t weft_rpc_load_number(const struct weft_rpc_field *field, const void *slot);
void weft_rpc_store_number(const struct weft_rpc_field *field, void *slot, uint64_t value);
