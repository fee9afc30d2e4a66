/* The predecessor's half of weft_nvme_handover, as in struct weft_handover_part. */
#pragma once

#include "handover/part.h"

int weft_nvme_hold(struct weft_error *error);
int weft_nvme_describe(struct weft_parcel *out, struct weft_error *error);
int weft_nvme_check_ready(struct weft_error *error);
int weft_nvme_check_still(struct weft_error *error);
void weft_nvme_pack(struct weft_parcel *out);
void weft_nvme_resume(void);
void weft_nvme_release(void);
