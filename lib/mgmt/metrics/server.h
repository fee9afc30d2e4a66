/* The HTTP server for Prometheus, on a thread of its own. The caller does not hold the admin lock. */
#pragma once

#include "handover/part.h"
#include "weft/address.h"

/* From "192.0.2.1:9100" or "[::1]:9100". */
int weft_metrics_parse_address(struct weft_address *address, const char *text, struct weft_error *error);

/* Claims the address, before the configuration loads. */
int weft_metrics_start(const char *address, struct weft_error *error);

/* Also if it never started. */
void weft_metrics_stop(void);

/* In place of a start, a successor names its address, or NULL, before it expects anything. */
extern const struct weft_handover_part weft_metrics_handover;
void weft_metrics_inherit_at(const char *address);
