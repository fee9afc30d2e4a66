#include "target/stats/error_log.h"

#include <string.h>

/* An entry's first word is its count. It is zero while the rest is being written. */
void weft_error_log_put(struct weft_error_log *log, const struct weft_nvme_error_entry *entry)
{
	_Atomic uint64_t *slot = log->entries[entry->count % WEFT_ERROR_LOG_ENTRIES];
	uint64_t words[WEFT_ERROR_LOG_WORDS];

	memcpy(words, entry, sizeof(words));
	atomic_store(&slot[0], 0);
	for (int i = WEFT_ERROR_LOG_WORDS - 1; i >= 0; i--)
		atomic_store(&slot[i], words[i]);
}

void weft_error_log_add(struct weft_error_log *log, uint16_t qid, const struct weft_nvme_cmd *cmd, bool is_io,
			uint16_t status)
{
	const struct weft_nvme_error_entry entry = {
		.count = atomic_fetch_add(&log->count, 1) + 1,
		.sqid = qid,
		.cid = cmd->cid,
		.status = (uint16_t)(status << 1),
		.location = WEFT_NVME_ERROR_LOCATION_UNKNOWN,
		.lba = is_io && cmd->opcode != WEFT_NVME_DATASET_MANAGEMENT
			       ? cmd->cdw10 | (uint64_t)cmd->cdw11 << 32
			       : 0,
		.nsid = cmd->opcode == WEFT_NVME_FABRICS ? 0 : cmd->nsid,
	};

	weft_error_log_put(log, &entry);
}

void weft_error_log_read(const struct weft_error_log *log,
			 struct weft_nvme_error_entry entries[WEFT_ERROR_LOG_ENTRIES])
{
	uint64_t newest = atomic_load(&log->count);

	for (uint64_t count = newest; count > 0 && newest - count < WEFT_ERROR_LOG_ENTRIES; count--) {
		const _Atomic uint64_t *slot = log->entries[count % WEFT_ERROR_LOG_ENTRIES];
		uint64_t words[WEFT_ERROR_LOG_WORDS];

		for (int i = 0; i < WEFT_ERROR_LOG_WORDS; i++)
			words[i] = atomic_load(&slot[i]);
		if (words[0] == count && atomic_load(&slot[0]) == count)
			memcpy(entries++, words, sizeof(words));
	}
}
