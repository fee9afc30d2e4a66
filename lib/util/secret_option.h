#pragma once

#include <stdbool.h>

/* By its name, for Ceph. That passes over blanks round a name, and a whole file of options may have been
 * pasted. */
bool weft_option_holds_secret(const char *name);
