/* What a store keeps on its base. doc/volume-format.md describes it, and the two change together. */
#pragma once

#include <assert.h>

#include "bdev/volume/store.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "these structures are the bytes on the disk");

#define WEFT_STORE_SIGNATURE "WEFTVOLS"
#define WEFT_SPDK_SIGNATURE "SPDKBLOB"
#define WEFT_CHUNKS_MAX UINT32_MAX /* of a store, and of a volume */

enum {
	WEFT_STORE_VERSION = 1,
	WEFT_SIGNATURE_BYTES = 8,
	WEFT_COPIES = 2,
	WEFT_SUPER_STRIDE_BYTES = 64 << 10,
	WEFT_SUPERS_BYTES = WEFT_COPIES * WEFT_SUPER_STRIDE_BYTES,
	WEFT_BLOCK_BYTES_MIN = 4096,
	WEFT_CHUNK_BYTES_MAX = 64 << 10,
	WEFT_SPAN_SHIFT = 6,
	WEFT_SPAN_CHUNKS = 1 << WEFT_SPAN_SHIFT,
	WEFT_SPANS_MAX = 1 << (32 - WEFT_SPAN_SHIFT),
	WEFT_LAYERS_MAX = 65535, /* numbered from 1 */
	WEFT_DAMAGE_RANGES = 6,
	WEFT_LOG_BYTES_MIN = 512 << 10,
	WEFT_LOG_BYTES_MAX = 64 << 20,
	WEFT_UNSEALED_MAX = 8192, /* records, not counting a few seals */
	WEFT_SEALS_SPARE = 8,
};

/* The chunks that hold the two copies of something. */
struct weft_chunk_pair {
	uint32_t chunk[WEFT_COPIES];
};

/* It fits the smallest sector, so it is never torn. */
struct weft_super_block {
	char signature[WEFT_SIGNATURE_BYTES];
	uint32_t version;
	uint32_t crc;
	uint64_t generation;
	struct weft_uuid uuid;
	char name[WEFT_STORE_NAME_MAX + 1];
	uint32_t sector_bytes;
	uint32_t cluster_bytes;
	uint32_t total_chunks;
	uint32_t metadata_chunks;
	uint32_t clear_method;
	uint32_t log_chunks;
	uint64_t log_stamp;
	uint64_t log_start;
	uint64_t log_sealed;
	uint64_t checkpoint_stamp;
	uint32_t catalog_pages;
	uint32_t map_pages;
	struct weft_chunk_pair index;
	uint32_t base_depth; /* how many bdevs its base stood on */
	uint8_t unused[332];
};
static_assert(sizeof(struct weft_super_block) == 512, "super block");

enum weft_layer_flags {
	WEFT_LAYER_THIN = 1 << 0,
	WEFT_LAYER_READ_ONLY = 1 << 1,
	WEFT_LAYER_SNAPSHOT = 1 << 2,
	WEFT_LAYER_BASE = 1 << 3,
	WEFT_LAYER_HIDDEN = 1 << 4,     /* its volume has been deleted */
	WEFT_LAYER_WAS_EMPTY = 1 << 5,  /* only in a checkpoint: no lost page can have held its items */
	WEFT_LAYER_DROP = 1 << 6,       /* only in the log: the layer goes */
	WEFT_LAYER_STORE_NAME = 1 << 7, /* only in the log: this is no layer, but the store's new name */
};

struct weft_span_range {
	uint32_t first, end;
};

struct weft_layer_record {
	uint32_t id;
	uint32_t parent; /* what unwritten blocks are read from */
	uint32_t origin; /* the ancestor that users are told is the parent */
	uint32_t size_chunks;
	uint32_t inherited_chunks; /* nothing is read from the parent beyond this */
	uint16_t flags;
	uint16_t clear_method;
	uint64_t order;
	struct weft_uuid uuid;
	struct weft_uuid outside_parent;
	char name[WEFT_STORE_NAME_MAX + 1];
	struct weft_span_range damage[WEFT_DAMAGE_RANGES];
};
static_assert(sizeof(struct weft_layer_record) == 176, "layer record");

/* With both masks full it stands for a whole span, and with both empty it says that `chunk` is a layer. */
struct weft_map_item {
	uint32_t chunk;
	uint32_t place;
	uint16_t valid;
	uint16_t zero;
};
static_assert(sizeof(struct weft_map_item) == 12, "map item");

struct weft_map_key {
	uint32_t layer, span;
};

#define WEFT_INDEX_PAGE UINT32_C(0x80000000) /* in the number of a page */

struct weft_page_header {
	uint32_t crc;
	uint32_t number;
	uint64_t stamp;
	uint32_t count;
	uint32_t unused;
	union {
		struct {
			struct weft_map_key first, end;
		};
		struct weft_chunk_pair next_index;
	};
};
static_assert(sizeof(struct weft_page_header) == 40, "page header");

enum weft_record_type {
	WEFT_RECORD_CHUNK = 1,
	WEFT_RECORD_SPAN,
	WEFT_RECORD_SEAL,
	WEFT_RECORD_CATALOG_PART,
	WEFT_RECORD_CATALOG_END,
};

enum weft_record_flags {
	WEFT_RECORD_FROM_PARENT = 1 << 0, /* the parent's entry at the same position is cleared */
	WEFT_RECORD_HAS_SUM = 1 << 1,
};

struct weft_log_record {
	union {
		struct {
			uint8_t type;
			uint8_t flags;
			uint16_t fresh; /* the blocks whose data was written for this record */
			uint32_t layer;
			struct weft_map_item item;
			uint32_t sum; /* of those blocks */
		};
		struct {
			uint64_t type;
			uint64_t end; /* the records before this one, and their data, are durable */
		} seal;
		struct {
			uint8_t type;
			uint8_t length;
			uint8_t bytes[22];
		} catalog;
	};
	uint64_t check;
};
static_assert(sizeof(struct weft_log_record) == 32, "log record");

/* The units of one store. A sector is what hosts address, a block what masks count, a chunk what is
 * allocated. */
struct weft_geometry {
	uint8_t sector_shift, base_shift, block_shift; /* from bytes */
	uint8_t chunk_shift;                           /* from blocks */
	uint16_t all_blocks;                           /* the mask of a whole chunk */
	uint32_t block_bytes, chunk_bytes, cluster_chunks;
	uint32_t most_chunks; /* of a store or a volume, in whole clusters */
};

int weft_geometry_init(struct weft_geometry *geometry, uint32_t sector_bytes, uint32_t cluster_bytes,
		       const struct weft_bdev_info *base, struct weft_error *error);

static inline uint64_t weft_divide_up(uint64_t value, uint64_t step)
{
	return (value + step - 1) / step;
}

/* How many of each fit a page. A page is one block, except that one of the index is a chunk. */
uint32_t weft_records_per_catalog_page(const struct weft_geometry *geometry);
uint32_t weft_items_per_map_page(const struct weft_geometry *geometry);
uint32_t weft_pairs_per_index_page(const struct weft_geometry *geometry);

uint32_t weft_log_chunks_for(const struct weft_geometry *geometry, uint32_t total_chunks);

uint32_t weft_super_crc(const struct weft_super_block *super);
uint32_t weft_page_crc(const struct weft_page_header *page, size_t page_bytes);
uint64_t weft_record_check(const struct weft_log_record *record, uint64_t log_stamp, uint64_t sequence);

/* Adds the blocks of `mask` to a record's sum. Block `first` of the chunk is at `offset` in the vector. */
uint32_t weft_sum_blocks(const struct weft_geometry *geometry, uint32_t sum, uint16_t mask, unsigned first,
			 const struct iovec *iov, ptrdiff_t offset);

/* Random, and known to no host, so that neither old metadata nor a host's data passes for current metadata.
 */
uint64_t weft_new_stamp(void);
