/* What discoveries know of their logs crosses in a live upgrade, as their services may be away. */
#pragma once

#include "handover/note.h"
#include "weft/error.h"

/* As in struct weft_handover_part. A successor's discoveries do nothing until the last. */
void weft_nvme_discoveries_pack(struct weft_parcel *out);
int weft_nvme_discoveries_unpack(struct weft_note state, struct weft_error *error);
void weft_nvme_discoveries_wake(void);
