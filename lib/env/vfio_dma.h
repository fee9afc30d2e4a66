/* A VFIO container as a DMA domain. For vfio.c. */
#pragma once

#include "env/dma.h"

struct weft_vfio_dma {
	int fd; /* the container, which has its IOMMU; the rest is vfio_dma.c's */
	struct weft_dma_domain domain;
	struct weft_list iovas;
	_Atomic int failure; /* of the last region that was not mapped */
};

/* Fails unless every region that exists can be mapped, since I/O with the others would fail. */
int weft_vfio_dma_start(struct weft_vfio_dma *dma, struct weft_error *error);
void weft_vfio_dma_stop(struct weft_vfio_dma *dma);

/* Whether the limit on locked memory would allow that. Locks no page. */
int weft_vfio_dma_check_limit(struct weft_error *error);
