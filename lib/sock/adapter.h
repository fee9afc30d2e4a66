/* What a network adapter can do. Any thread; it may block. */
#pragma once

#include <stdbool.h>

#include "weft/address.h"

/* Whether the interface that has this address has a feature turned on, by the name that the kernel gives it.
 */
bool weft_adapter_has_feature(const struct weft_address *address, const char *feature);
