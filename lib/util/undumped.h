/*
 * A heap for hosts' data, which core dumps leave out. Any thread. Both calls take a mutex and may make a
 * system call, so an ordinary I/O uses neither.
 */
#pragma once

#include <stddef.h>

/* AddressSanitizer finds overruns and leaks only in its own heap, so that one stands in. */
#if defined(__SANITIZE_ADDRESS__)
#define WEFT_UNDUMPED_BY_MALLOC
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WEFT_UNDUMPED_BY_MALLOC
#endif
#endif

/* Aligned to 4 KiB, and not cleared. NULL if there is no memory. */
void *weft_undumped_alloc(size_t size_bytes);

/* Takes NULL too. */
void weft_undumped_free(void *memory);
