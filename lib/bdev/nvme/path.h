/* A path's changes of state, and what they mean for its controller and disks. Admin context. */
#pragma once

#include "bdev/nvme/ctrlr.h"

void weft_nvme_path_accept(struct weft_nvme_path *path);
void weft_nvme_path_set_state(struct weft_nvme_path *path, enum weft_nvme_path_state state);

/* Ends its transit. */
void weft_nvme_path_own(struct weft_nvme_path *path);

/* For one that is inherited: whether it can connect beside the predecessor, and has reason to. */
bool weft_nvme_path_connects_early(const struct weft_nvme_path *path);

/* For the disks that it leads to: see bdev/cache_loss.h. */
void weft_nvme_path_note_cache_loss(const struct weft_nvme_path *path);

/* A path is on its way out once this has been called. */
void weft_nvme_path_remove(struct weft_nvme_path *path, enum weft_removal reason);

/* The preferred path if it works, or else the next that does; NULL if none does. */
struct weft_nvme_path *weft_nvme_working_path(const struct weft_nvme_ctrlr *ctrlr);

/* As in struct weft_nvme_observer. */
bool weft_nvme_is_needed(const char *name);
void weft_nvme_announce_discovery(const char *name);
