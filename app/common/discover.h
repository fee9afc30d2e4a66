/* From a discovery controller to the subsystems that it lists. */
#pragma once

#include "weft/host.h"

/* Those on the controller's own transport. Returns how many, or a negative errno. The caller frees the list.
 */
int discover_subsystems(struct weft_host_ctrlr *ctrlr, struct weft_host_trid **trids,
			struct weft_error *error);
