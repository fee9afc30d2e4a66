/* The super block and the metadata pages of SPDK's store. The rules of bdev/volume/spdk_store.h hold. */
#pragma once

#include <assert.h>

#include "bdev/volume/spdk_store.h"

#define WEFT_SPDK_NO_PAGE UINT32_MAX

/* A page may be larger, but only this much of it counts. */
struct weft_spdk_page {
	uint64_t blob_id;
	uint32_t place; /* in the blob's chain */
	uint32_t unused;
	uint8_t descriptors[4072];
	uint32_t next;
	uint32_t crc;
};
static_assert(sizeof(struct weft_spdk_page) == 4096, "metadata page");

struct weft_spdk_reader {
	struct weft_bdev *base;
	struct weft_error *error;
	struct weft_foreign_store *store;
	uint64_t store_blob_id; /* of the blob that has the store's name */
	uint32_t page_bytes, page_count;
	uint64_t pages_offset;
	uint64_t id_mask_offset; /* 0 unless the mask of blob ids can be trusted */
	uint64_t mapped_clusters;
	struct weft_region *window; /* what was read last */
	uint64_t window_offset, window_bytes;
};

/* A blob is named after its first page. */
static inline uint64_t weft_spdk_blob_id(uint32_t page)
{
	return UINT64_C(1) << 32 | page;
}

/* Reads the super block, and fills in the store's geometry. The caller has set the first three members. */
int weft_spdk_reader_open(struct weft_spdk_reader *reader);
void weft_spdk_reader_close(struct weft_spdk_reader *reader);

/* Lists the blobs' first pages in ascending order, and returns how many there are. */
int weft_spdk_find_blobs(struct weft_spdk_reader *reader, uint32_t *pages, unsigned capacity);

/* Checks the page's number and CRC, and notes that SPDK needs it. Valid until the next read. */
const struct weft_spdk_page *weft_spdk_use_page(struct weft_spdk_reader *reader, uint32_t number);

/* Fails with a sentence that starts "SPDK's store on bdev X", and goes on as the code and the cause say. */
int weft_spdk_refuse(struct weft_spdk_reader *reader, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Zeroed; NULL after failing with -ENOMEM. */
void *weft_spdk_allocate(struct weft_spdk_reader *reader, size_t count, size_t size);
