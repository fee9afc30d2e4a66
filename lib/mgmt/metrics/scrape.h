/* One answer to Prometheus. The text is made as it is read, since it may be ten times the snapshot. */
#pragma once

#include <sys/types.h>

#include "weft/error.h"

struct weft_scrape;

/* Takes the admin lock, for as long as it takes to copy the counters. No other call here does. */
struct weft_scrape *weft_scrape_begin(struct weft_error *error);

/* Returns how many bytes it gave, which is 0 at the end; or -ENOMEM. */
ssize_t weft_scrape_read(struct weft_scrape *scrape, char *text, size_t size);

void weft_scrape_free(struct weft_scrape *scrape);
