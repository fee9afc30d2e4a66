/* The files of a state directory. These may block, but for the last two. */
#pragma once

#include <limits.h>

#include "mgmt/config/calls.h"

enum {
	WEFT_STATE_VERSION = 1
};

#define WEFT_STATE_VERSION_KEY "weft_state_version"

/* Makes it if need be, and locks it until the process ends. */
int weft_directory_claim(const char *path, struct weft_error *error);

/* `*config` is NULL if there is no state yet. Deletes the reservations of namespaces that the state lacks. */
int weft_directory_read(struct weft_config **config, struct weft_error *error);

/* Takes `state`. Any thread; a state with a lower number never replaces one with a higher. */
int weft_directory_write(struct weft_buffer *state, uint64_t number, struct weft_error *error);

void weft_directory_reservations_path(char path[PATH_MAX], const char *nqn, const struct weft_uuid *uuid);
bool weft_directory_holds_reservations(const char *path);
