/* Kinds of bdev that the command line loads from shared objects. */
#pragma once

#include "weft/error.h"

/* While the command line is read, before any other thread exists. */
int weft_modules_load(const char *path, struct weft_error *error);
