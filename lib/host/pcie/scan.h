/* Which drives this process may use, and which of them are there. Any thread; the calls may block. */
#pragma once

#include "weft/host.h"

/*
 * Once any drive has been allowed, the others are off limits. A blocked drive always is. Both scanning and
 * weft_host_attach() heed this. `address` is as the user typed it; a bad one gives -EINVAL.
 */
int weft_pcie_allow(const char *address, struct weft_error *error);
int weft_pcie_block(const char *address, struct weft_error *error);
void weft_pcie_block_all(void);

/* 0, or -EPERM with the reason. `address` is in full, as in a trid. */
int weft_pcie_check_permitted(const char *address, struct weft_error *error);

/* Whether an attach could work once another process has let go, as far as that shows without opening it. */
int weft_pcie_check_usable(const char *address, bool allow_physical_dma, struct weft_error *error);

/*
 * Lists, by address, the permitted NVMe drives that are bound to vfio-pci or uio_pci_generic, attached or
 * not. Returns how many, or a negative errno. The list is the caller's to free().
 */
int weft_pcie_scan(struct weft_host_trid **drives, struct weft_error *error);

/* The same under another root directory, for tests. */
int weft_pcie_scan_under(const char *root, struct weft_host_trid **drives, struct weft_error *error);
