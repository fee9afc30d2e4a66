/* The transport's side of a controller: its registers, and stopping it. Any thread. */
#pragma once

#include "host/pcie/device.h"
#include "host/transport.h"

struct weft_pcie_ctrlr {
	struct weft_pcie_device *device;
	pthread_mutex_t stop_mutex;
	bool stopped;
};

static inline struct weft_pcie_device *weft_pcie_device_of(const struct weft_host_ctrlr *ctrlr)
{
	return ((struct weft_pcie_ctrlr *)ctrlr->state)->device;
}

/* The transport's operations of these names. */
int weft_pcie_ctrlr_open(struct weft_host_ctrlr *ctrlr, struct weft_error *error);
void weft_pcie_ctrlr_close(struct weft_host_ctrlr *ctrlr);
int weft_pcie_read_register(struct weft_host_ctrlr *ctrlr, uint32_t offset, unsigned size, uint64_t *value,
			    struct weft_error *error);
int weft_pcie_write_register(struct weft_host_ctrlr *ctrlr, uint32_t offset, uint32_t value,
			     struct weft_error *error);
int weft_pcie_check(struct weft_host_ctrlr *ctrlr, struct weft_error *error);

/* Ends all of the drive's DMA, for as long as it is attached; -EBUSY if nothing does. Blocks for seconds. */
int weft_pcie_stop(struct weft_host_ctrlr *ctrlr, struct weft_error *error);
