/* A controller's most recent failed commands. Any reactor adds to it, without a lock. Starts out zeroed. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "weft/spec/admin.h"

enum {
	WEFT_ERROR_LOG_ENTRIES = 64,
	WEFT_ERROR_LOG_WORDS = 4, /* the part of an entry that we fill */
};

struct weft_error_log {
	_Atomic uint64_t count;
	_Atomic uint64_t entries[WEFT_ERROR_LOG_ENTRIES][WEFT_ERROR_LOG_WORDS];
};

void weft_error_log_add(struct weft_error_log *log, uint16_t qid, const struct weft_nvme_cmd *cmd, bool is_io,
			uint16_t status);

/* For one that has been counted already. */
void weft_error_log_put(struct weft_error_log *log, const struct weft_nvme_error_entry *entry);

/* Newest first. Leaves the unused entries as they are. */
void weft_error_log_read(const struct weft_error_log *log,
			 struct weft_nvme_error_entry entries[WEFT_ERROR_LOG_ENTRIES]);
