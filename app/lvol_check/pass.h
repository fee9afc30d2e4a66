/* One visit to a disk: it is locked, its store is opened, and both are closed again. */
#pragma once

#include <stdbool.h>

#include "weft/error.h"

struct pass {
	const char *path;
	bool repairs, prints_problems, dumps;
	/* The problems that it found: */
	unsigned repairable, lost;
	bool is_unusable; /* nothing of the store can be opened, or repaired */
};

/* For a control thread that holds the admin lock. Damage is a result, and no failure. */
int pass_run(struct pass *pass, struct weft_error *error);
