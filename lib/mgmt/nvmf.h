/* What the methods for the NVMe-oF target share. Admin context. */
#pragma once

#include "mgmt/generated/methods.h"
#include "weft/target.h"

/* What the start-up phase has gathered for weft_target_start(). */
const struct weft_target_opts *weft_nvmf_settings(void);
void weft_nvmf_reset_settings(void);

/* NULL, with -ENODEV, if there is none. */
struct weft_subsystem *weft_subsystem_lookup(const char *nqn, struct weft_error *error);

/* The whole section, and two of its parts. */
void weft_nvmf_save(struct weft_buffer *out);
void weft_nvmf_save_settings(struct weft_buffer *out);
void weft_nvmf_save_transports(struct weft_buffer *out);
