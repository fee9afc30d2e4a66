/* The HTTP server for Prometheus, on a thread of its own. The caller does not hold the admin lock. */
#pragma once

#include "weft/address.h"

/* From "192.0.2.1:9100" or "[::1]:9100". */
int weft_metrics_parse_address(struct weft_address *address, const char *text, struct weft_error *error);

/* Claims the address, before the configuration loads. */
int weft_metrics_start(const char *address, struct weft_error *error);

/* Also if it never started. */
void weft_metrics_stop(void);
