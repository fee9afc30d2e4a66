/* A file as people save it: with a byte-order mark, any line ends, and comments. */
#pragma once

#include "rpc/buffer.h"
#include "rpc/parse.h"
#include "rpc/scan.h"

/* Leaves text whose lines end in LF or CR LF, with a NUL after it and none within. */
int weft_text_read(const char *path, size_t bytes_max, struct weft_buffer *text, struct weft_error *error);

/* Spoils the text. NULL on failure, with the place in the error. */
cJSON *weft_text_parse_json(const char *path, struct weft_buffer *text, const struct weft_json_limits *limits,
			    struct weft_error *error);
