/*
 * The hugepages that -s sets aside, less those that the process has in use. They are reserved in the kernel
 * and not taken, so that they can go to DPDK, to a memory file or to a successor alike. Any thread.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Here and below, a `page_kib` of 0 stands for pages of any size. Reserved ones do not count. */
uint64_t weft_free_hugepages_mib(uint64_t page_kib);

/* Sets aside as much of it as there is. */
void weft_reserve_set(uint64_t mib, uint64_t page_kib);

/* Frees so much, and a page more, for the time between the two calls. With 0, they only count again. */
void weft_reserve_lend(size_t size_bytes);
void weft_reserve_recall(size_t size_bytes);

/* As `size_bytes`. */
#define WEFT_WHOLE_RESERVE ((size_t)1 << 52)
