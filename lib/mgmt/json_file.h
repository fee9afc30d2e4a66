/* A file, or a pipe, that holds one JSON value. */
#pragma once

#include "rpc/parse.h"
#include "rpc/scan.h"

/* As weft_json_parse(). On failure returns NULL, and names the file and the place in it. */
cJSON *weft_json_file_read(const char *path, const struct weft_json_limits *limits, struct weft_error *error);
