/* The file that was last applied, as the state keeps it. Admin context. */
#pragma once

#include "mgmt/apply/declaration.h"

#define WEFT_APPLIED_KEY "applied"

struct weft_applied {
	char name[256];
	struct weft_buffer calls; /* as a JSON array; empty for none */
	/* The digest of the file of -c, if another file has been applied in its place. */
	struct weft_uuid superseded;
	bool is_unknown; /* the state is from a release that kept none */
};

extern struct weft_applied weft_applied;

/* False if there is no memory, and then the first changes nothing. */
bool weft_applied_set(const char *name, const struct weft_declaration *declaration);
bool weft_applied_get(struct weft_declaration *declaration);

void weft_applied_clear(void);

/* As a member of state.json. */
void weft_applied_put(struct weft_buffer *out);
int weft_applied_load(const cJSON *state, struct weft_error *error);

/* From a predecessor's `name` and `calls`. */
int weft_applied_inherit(const char *name, const char *calls, size_t size, struct weft_error *error);
