/* Data that says where it belongs and which write made it, so that any 512 bytes can be traced. */
#pragma once

#include "../sim/system.h"

enum {
	CRASH_STAMP_BYTES = 512,
};

/* A version is one of these, or the number of a write. */
#define CRASH_ZEROES UINT32_C(0)
#define CRASH_OLD_CONTENTS UINT32_MAX /* what a disk starts with */
#define CRASH_MISPLACED (UINT32_MAX - 1)
#define CRASH_GARBAGE (UINT32_MAX - 2)

/* `offset` is where in its volume or disk the data lies. */
void crash_stamp(void *data, uint64_t offset, size_t bytes, uint32_t version);

/* Garbage unless all of it has one version. */
uint32_t crash_version_of(const void *data, uint64_t offset, size_t bytes);

/* The result lasts until the next call. */
const char *crash_version_name(uint32_t version);

/* Zeroed memory that is not counted as the product's, and is never refused. Release it with __real_free(). */
void *crash_allocate(size_t size);
