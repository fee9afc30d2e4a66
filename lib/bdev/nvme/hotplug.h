/* Attaching drives as they appear. Admin context. */
#pragma once

#include "handover/note.h"
#include "weft/host.h"

/* The user has detached this drive, so hotplug leaves it until it has been away. */
void weft_nvme_hotplug_skip(const struct weft_host_trid *trid);

/* Turns hotplug off, and waits for its thread. False on timeout. */
bool weft_nvme_hotplug_stop(uint64_t timeout_ms);

/* In pairs: it attaches nothing in between, as the drives are about to pass from one process to another. */
void weft_nvme_hotplug_hold(void);
void weft_nvme_hotplug_resume(void);

/* The drives that it leaves alone. */
void weft_nvme_hotplug_pack(struct weft_parcel *out);
int weft_nvme_hotplug_unpack(struct weft_note state, struct weft_error *error);
