/*
 * Where the target keeps what it must know after a restart so as to serve no stale data, even if it saves no
 * state. Several targets may share the default directory, so name and lock files with that in mind.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "weft/error.h"

enum {
	WEFT_RECORD_FILE_NAME_SIZE = 128, /* is left free in a path */
};

struct weft_record_directory {
	char path[PATH_MAX - WEFT_RECORD_FILE_NAME_SIZE];
};

/*
 * Before any use. The string must last. With NULL it is `weft` in $XDG_STATE_HOME if that is set, and else
 * /var/lib/weft for root and ~/.local/state/weft for others.
 */
void weft_record_directory_choose(const char *path);

/* Gives the subdirectory for one kind of record, which need not exist. Any thread. */
int weft_record_directory_find(struct weft_record_directory *directory, const char *kind,
			       struct weft_error *error);

/* Likewise, and makes it durably if need be, for the owner alone. May block. */
int weft_record_directory_make(struct weft_record_directory *directory, const char *kind,
			       struct weft_error *error);
