/*
 * The DMA domain of devices that have no IOMMU. Only hugepages are mapped in it, as ordinary pages move. Any
 * thread but a reactor.
 */
#pragma once

#include "env/dma.h"

/* Counted: each success needs its weft_physical_put(). */
const struct weft_dma_domain *weft_physical_get(struct weft_error *error);
void weft_physical_put(void);
bool weft_physical_is_in_use(void);
