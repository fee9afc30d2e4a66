/* Log pages, features and asynchronous events. */
#pragma once

#include "weft/spec/nvme.h"

enum weft_nvme_log_id {
	WEFT_NVME_LOG_ERROR = 0x01,
	WEFT_NVME_LOG_SMART = 0x02,
	WEFT_NVME_LOG_FIRMWARE = 0x03,
	WEFT_NVME_LOG_CHANGED_NS = 0x04,
	WEFT_NVME_LOG_EFFECTS = 0x05,
	WEFT_NVME_LOG_ANA = 0x0c,
	WEFT_NVME_LOG_DISCOVERY = 0x70,
	WEFT_NVME_LOG_RESERVATIONS = 0x80,
};

enum {
	WEFT_NVME_LOG_RETAIN_EVENT = 1 << 15, /* dword 10 */
	WEFT_NVME_LOG_INDEX_OFFSET = 1 << 23, /* dword 14 */
	WEFT_NVME_CHANGED_NS_MAX = 1024,
	WEFT_NVME_ERROR_LOCATION_UNKNOWN = 0xffff,
	WEFT_NVME_DATA_UNIT_BYTES = 512 * 1000,
};

struct weft_nvme_error_entry {
	uint64_t count;
	uint16_t sqid, cid;
	uint16_t status; /* as in the completion */
	uint16_t location;
	uint64_t lba;
	uint32_t nsid;
	uint8_t gap28[36];
};
static_assert(sizeof(struct weft_nvme_error_entry) == 64, "error log entry");

/* The counters have 128 bits, low half first. */
struct weft_nvme_smart_log {
	uint8_t critical_warning;
	uint8_t temperature[2];
	uint8_t available_spare, spare_threshold, percentage_used;
	uint8_t gap6[26];
	uint64_t data_units_read[2], data_units_written[2];
	uint64_t host_reads[2], host_writes[2];
	uint64_t busy_minutes[2], power_cycles[2], power_on_hours[2], unsafe_shutdowns[2];
	uint64_t media_errors[2], error_log_entries[2];
	uint32_t warning_temperature_minutes, critical_temperature_minutes;
	uint16_t sensor_temperatures[8]; /* 0 for a sensor that is absent */
	uint8_t gap216[296];
};
static_assert(sizeof(struct weft_nvme_smart_log) == 512, "SMART log");

struct weft_nvme_firmware_log {
	uint8_t active_slot;
	uint8_t gap1[7];
	char revision[7][8];
	uint8_t gap64[448];
};
static_assert(sizeof(struct weft_nvme_firmware_log) == 512, "firmware slot log");

enum {
	WEFT_NVME_EFFECT_SUPPORTED = 1 << 0,
	WEFT_NVME_EFFECT_CHANGES_BLOCKS = 1 << 1,
};

struct weft_nvme_effects_log {
	uint32_t admin[256];
	uint32_t io[256];
	uint8_t gap2048[2048];
};
static_assert(sizeof(struct weft_nvme_effects_log) == 4096, "command effects log");

enum weft_nvme_ana_state {
	WEFT_NVME_ANA_OPTIMIZED = 0x1,
	WEFT_NVME_ANA_NON_OPTIMIZED = 0x2,
	WEFT_NVME_ANA_INACCESSIBLE = 0x3,
	WEFT_NVME_ANA_PERSISTENT_LOSS = 0x4,
	WEFT_NVME_ANA_CHANGING = 0xf,
};

enum {
	WEFT_NVME_ANA_GROUPS_ONLY = 1 << 8
}; /* dword 10 */

struct weft_nvme_ana_header {
	uint64_t change_count;
	uint16_t group_count;
	uint8_t gap10[6];
};
static_assert(sizeof(struct weft_nvme_ana_header) == 16, "ANA log header");

/* Followed by its NSIDs. */
struct weft_nvme_ana_group {
	uint32_t id;
	uint32_t nsid_count;
	uint64_t change_count;
	uint8_t state; /* in the low half */
	uint8_t gap17[15];
};
static_assert(sizeof(struct weft_nvme_ana_group) == 32, "ANA group descriptor");

enum weft_nvme_feature_id {
	WEFT_NVME_FEATURE_ARBITRATION = 0x01,
	WEFT_NVME_FEATURE_POWER = 0x02,
	WEFT_NVME_FEATURE_TEMPERATURE = 0x04,
	WEFT_NVME_FEATURE_ERROR_RECOVERY = 0x05,
	WEFT_NVME_FEATURE_WRITE_CACHE = 0x06,
	WEFT_NVME_FEATURE_QUEUE_COUNT = 0x07,
	WEFT_NVME_FEATURE_WRITE_ATOMICITY = 0x0a,
	WEFT_NVME_FEATURE_EVENTS = 0x0b,
	WEFT_NVME_FEATURE_KEEP_ALIVE = 0x0f,
	WEFT_NVME_FEATURE_HOST_BEHAVIOR = 0x16,
	WEFT_NVME_FEATURE_HOST_ID = 0x81,
	WEFT_NVME_FEATURE_RESERVATION_MASK = 0x82,
	WEFT_NVME_FEATURE_RESERVATION_PERSISTENCE = 0x83,
};

#define WEFT_NVME_FEATURE_SAVE (UINT32_C(1) << 31) /* dword 10 */

enum {
	WEFT_NVME_FEATURE_SELECT_MASK = 7 << 8, /* dword 10 */
	WEFT_NVME_HOST_BEHAVIOR_SIZE = 512,     /* its first byte turns retry delays on */
	WEFT_NVME_KAS_UNIT_MS = 100,
};

/* Notices, by their bits in OAES and in the events feature. */
#define WEFT_NVME_NOTICE_NS_BIT (UINT32_C(1) << 8)
#define WEFT_NVME_NOTICE_ANA_BIT (UINT32_C(1) << 11)
#define WEFT_NVME_NOTICE_DISCOVERY_BIT (UINT32_C(1) << 31)

/* An event's result holds its type in byte 0, its information in byte 1 and the log to read in byte 2. */
enum {
	WEFT_NVME_EVENT_TYPE_MASK = 7,
	WEFT_NVME_EVENT_TYPE_HEALTH = 1,
	WEFT_NVME_EVENT_TYPE_NOTICE = 2,
	WEFT_NVME_EVENT_TYPE_IO = 6,
	WEFT_NVME_IO_EVENT_RESERVATION = 0x00,
	WEFT_NVME_NOTICE_NS = 0x00,
	WEFT_NVME_NOTICE_ANA = 0x03,
	WEFT_NVME_NOTICE_DISCOVERY = 0xf0,
	WEFT_NVME_ABORT_NOT_DONE = 1, /* Abort's result */
};
