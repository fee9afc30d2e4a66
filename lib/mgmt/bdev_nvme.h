/* What the methods for NVMe bdevs share. Admin context. */
#pragma once

#include "bdev/nvme/nvme.h"
#include "mgmt/generated/methods.h"

/* A trid as parameters spell it. Those that it lacks are NULL, and the others point into it or into this. */
struct weft_trid_words {
	struct weft_host_trid_fields fields;
	struct weft_address_text address, source;
};

void weft_trid_spell(struct weft_trid_words *words, const struct weft_host_trid *trid);

/* NULL, with -ENODEV, if there is none. */
struct weft_nvme_ctrlr *weft_nvme_lookup(const char *name, struct weft_error *error);

/* Writes model_number, serial_number and firmware_revision. */
void weft_nvme_write_product(struct weft_buffer *out, const struct weft_nvme_id_ctrlr *id);

/* Saves the options, every path and hotplug. */
void weft_nvme_save(struct weft_buffer *out);
