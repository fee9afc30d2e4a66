/* Adding paths that no call asks for. Admin context. */
#pragma once

#include "bdev/nvme/nvme.h"

/* Like weft_nvme_attach(), but it does not wait. A path that cannot connect logs that, and goes again. */
int weft_nvme_attach_discovered(const char *name, const struct weft_nvme_path_opts *opts,
				struct weft_error *error);

/* In a successor: a discovered controller with all the paths that it had, unless that has been made. */
int weft_nvme_attach_inherited(const char *name, struct weft_error *error);
