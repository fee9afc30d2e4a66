/*
 * A heap for hosts' data, which core dumps leave out. Any thread. Both calls take a mutex and may make a system
 * call, so an ordinary I/O uses neither.
 */
#pragma once

#include <stddef.h>

/* Aligned to 4 KiB, and not cleared. NULL if there is no memory. */
void *weft_undumped_alloc(size_t size_bytes);

/* Takes NULL too. */
void weft_undumped_free(void *memory);
