#pragma once

#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 1
#define WEFT_VERSION_PATCH 0
#define WEFT_VERSION "0.1.0"

/* Of the library that is linked, such as "0.1.0 (commit 0123456789ab)" or "0.2.0-dev (commit unknown)". */
const char *weft_version(void);

/* "" for a release, and "-dev" for anything else. */
const char *weft_version_suffix(void);

/* Twelve hexadecimal digits, or "" if the source did not say. */
const char *weft_version_commit(void);
