#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* Lengths are below 2 GiB. */
uint32_t weft_crc32c(const void *data, size_t length);
uint32_t weft_crc32c_iov(const struct iovec *iov, size_t offset, size_t length);
