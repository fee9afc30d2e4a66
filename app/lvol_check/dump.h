/* Hands a store, its volumes and their ranges to the output. Admin context. */
#pragma once

#include "bdev/volume/import.h"

/* The store is read-only, so its maps stand still. */
void dump_store(const struct weft_store *store);
void dump_spdk_store(const struct weft_foreign_store *store);
