/* From a file in any format to a configuration whose calls decode, in the order to make them. */
#pragma once

#include "mgmt/config/config.h"
#include "weft/uuid.h"

/* Keeps `path`. NULL on failure. */
struct weft_config *weft_config_read(const char *path, enum weft_config_mode mode, struct weft_error *error);

/* The same for a saved state, whose calls are decoded as stored ones. Problems are listed. */
struct weft_config *weft_config_read_state(const char *path, struct weft_error *error);

/* The same for an empty configuration and its file's bytes, which it spoils. Without the admin lock. */
int weft_config_parse(struct weft_config *config, struct weft_buffer *bytes, struct weft_error *error);

/* The digest that reading it would give. Left as it is if the file cannot be read. */
void weft_config_digest_file(const char *path, struct weft_uuid *digest);
