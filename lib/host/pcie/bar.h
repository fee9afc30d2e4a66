/*
 * Mapped device registers that cannot crash us. When a device goes, the kernel may revoke the mapping; the
 * SIGBUS that follows is caught, and the registers read as zeroes from then on. Any thread.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* NULL, with errno set, if it fails. */
char *weft_pcie_bar_map(int fd, off_t offset, size_t size_bytes);
void weft_pcie_bar_unmap(char *base, size_t size_bytes);

/* Revokes the mapping ourselves, for a device that is no longer ours. */
void weft_pcie_bar_revoke(char *base, size_t size_bytes);
