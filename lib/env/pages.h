/* What private and shared ordinary pages have in common. Any thread. */
#pragma once

#include <stddef.h>

#include "weft/error.h"

#define WEFT_THP_BYTES ((size_t)2 << 20)
/* Others allocate too, so the headroom is read again after each step. */
#define WEFT_POPULATE_STEP_BYTES ((size_t)64 << 20)

size_t weft_page_bytes(void);
size_t weft_whole_mib(size_t bytes);

/* -ENOMEM unless the machine can spare what has not been taken yet. */
int weft_pages_check_headroom(size_t size_bytes, size_t taken_bytes, struct weft_error *error);

/* As mmap(), but fit for transparent huge pages. Private if `fd` is negative. */
void *weft_pages_map(size_t size_bytes, int fd);
