/* The state directory, and the names of what it holds. doc/operations.md describes the format. */
#pragma once

#include <limits.h>

#include "weft/error.h"

enum {
	WEFT_STATE_VERSION = 2,
	WEFT_STATE_FILE_NAME_SIZE = 64,
};

#define WEFT_STATE_GENERATION_KEY "generation"

struct weft_directory {
	char path[PATH_MAX - WEFT_STATE_FILE_NAME_SIZE];
	char state_path[PATH_MAX];
	char log_path[PATH_MAX];
	int fd; /* holds the lock */
};

/* Makes it if need be, and locks it until the process ends. May block. */
int weft_directory_claim(struct weft_directory *directory, const char *path, struct weft_error *error);

/* For a successor: takes `fd`, which holds the lock already. Fails unless that is the directory at `path`. */
int weft_directory_inherit(struct weft_directory *directory, const char *path, int fd,
			   struct weft_error *error);

/* Fails with errno. */
int weft_directory_fail_to(const char *verb, const char *path, struct weft_error *error);
