/* The HTTP server for Prometheus. The caller does not hold the admin lock. */
#pragma once

#include "weft/error.h"

/* Claims the address, before the configuration loads. */
int weft_metrics_start(const char *address, struct weft_error *error);

/* Also if it never started. */
void weft_metrics_stop(void);
