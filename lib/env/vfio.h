/*
 * The process's one VFIO container, which exists while any device is open and has every region mapped. Any
 * thread but a reactor: the calls block.
 */
#pragma once

#include "env/dma.h"

struct weft_vfio_device {
	int fd;
	const struct weft_dma_domain *domain;
	struct weft_vfio_group *group;
};

/* `group` is the name of the IOMMU group of the PCI function at `address`. `root` is "" but in tests. */
int weft_vfio_open(struct weft_vfio_device *device, const char *root, const char *group, const char *address,
		   struct weft_error *error);
void weft_vfio_close(struct weft_vfio_device *device);

/* Whether this process has the rights that it would need once another has closed that group. */
int weft_vfio_check_rights(const char *group, struct weft_error *error);
