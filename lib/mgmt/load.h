/* A configuration file: read and checked as a whole, then run one phase at a time. */
#pragma once

#include "mgmt/dispatch.h"

enum {
	WEFT_CONFIG_BYTES_MAX = 128 << 20,
	WEFT_CONFIG_VALUES_MAX = 8 << 20,
};

struct weft_config;

/*
 * Before the RPC server starts, as only one thread may parse. Keeps `path`. With `ignore_errors`, an entry
 * that is wrong, here or when it runs, is logged and left out. NULL on failure.
 */
struct weft_config *weft_config_read(const char *path, bool ignore_errors, struct weft_error *error);

/* Leaves out the entries whose methods begin with `prefix`. */
void weft_config_drop_methods(struct weft_config *config, const char *prefix);

/*
 * For a control thread without the admin lock. An entry runs in the first phase that allows it.
 * -ECANCELED if the target began to stop meanwhile.
 */
int weft_config_run(const struct weft_config *config, enum weft_phase phase, struct weft_error *error);

/* Takes NULL too. */
void weft_config_free(struct weft_config *config);
