#include "bdev/volume/format.h"

#include <errno.h>
#include <inttypes.h>
#include <isa-l/crc64.h>

#include "util/common.h"
#include "util/crc32c.h"

enum {
	BYTES_PER_LOG_BYTE = 65536, /* so that checkpoints cost at most 2 KiB for each record */
};

int weft_geometry_init(struct weft_geometry *geometry, uint32_t sector_bytes, uint32_t cluster_bytes,
		       const struct weft_bdev_info *base, struct weft_error *error)
{
	uint32_t block_bytes = WEFT_MAX(sector_bytes, (uint32_t)WEFT_BLOCK_BYTES_MIN);

	if (!weft_is_power_of_two(sector_bytes) || sector_bytes < base->block_size ||
	    sector_bytes > WEFT_BDEV_BLOCK_SIZE_MAX)
		return weft_fail(error, -EINVAL,
				 "the store has blocks of %" PRIu32 " bytes, which bdev %s cannot serve with "
				 "its blocks of %" PRIu32,
				 sector_bytes, base->name, base->block_size);
	if (!cluster_bytes || cluster_bytes % block_bytes || cluster_bytes > WEFT_STORE_CLUSTER_BYTES_MAX)
		return weft_fail(error, -EINVAL,
				 "the cluster size is %" PRIu32 ", but must be a multiple of %" PRIu32
				 " up to %d",
				 cluster_bytes, block_bytes, WEFT_STORE_CLUSTER_BYTES_MAX);

	uint32_t chunk_bytes = WEFT_MIN(cluster_bytes & -cluster_bytes, (uint32_t)WEFT_CHUNK_BYTES_MAX);

	*geometry = (struct weft_geometry){
		.sector_shift = (uint8_t)__builtin_ctz(sector_bytes),
		.base_shift = (uint8_t)__builtin_ctz(base->block_size),
		.block_shift = (uint8_t)__builtin_ctz(block_bytes),
		.chunk_shift = (uint8_t)__builtin_ctz(chunk_bytes / block_bytes),
		.all_blocks = (uint16_t)((1U << chunk_bytes / block_bytes) - 1),
		.block_bytes = block_bytes,
		.chunk_bytes = chunk_bytes,
		.cluster_chunks = cluster_bytes / chunk_bytes,
	};
	geometry->most_chunks = WEFT_CHUNKS_MAX - WEFT_CHUNKS_MAX % geometry->cluster_chunks;
	return 0;
}

static uint32_t fitting(uint32_t page_bytes, size_t size)
{
	return (uint32_t)((page_bytes - sizeof(struct weft_page_header)) / size);
}

uint32_t weft_records_per_catalog_page(const struct weft_geometry *geometry)
{
	return fitting(geometry->block_bytes, sizeof(struct weft_layer_record));
}

uint32_t weft_items_per_map_page(const struct weft_geometry *geometry)
{
	return fitting(geometry->block_bytes, sizeof(struct weft_map_item));
}

uint32_t weft_pairs_per_index_page(const struct weft_geometry *geometry)
{
	return fitting(geometry->chunk_bytes, sizeof(struct weft_chunk_pair));
}

uint32_t weft_log_chunks_for(const struct weft_geometry *geometry, uint32_t total_chunks)
{
	uint64_t bytes = (uint64_t)total_chunks * geometry->chunk_bytes / BYTES_PER_LOG_BYTE;

	bytes = WEFT_MAX(bytes, (uint64_t)WEFT_LOG_BYTES_MIN);
	return (uint32_t)(WEFT_MIN(bytes, (uint64_t)WEFT_LOG_BYTES_MAX) / geometry->chunk_bytes);
}

uint32_t weft_super_crc(const struct weft_super_block *super)
{
	struct weft_super_block copy = *super;

	copy.crc = 0;
	return weft_crc32c(&copy, sizeof(copy));
}

uint32_t weft_page_crc(const struct weft_page_header *page, size_t page_bytes)
{
	return weft_crc32c((const char *)page + sizeof(page->crc), page_bytes - sizeof(page->crc));
}

uint64_t weft_record_check(const struct weft_log_record *record, uint64_t log_stamp, uint64_t sequence)
{
	struct weft_log_record copy = *record;

	copy.check = sequence;
	return crc64_ecma_refl(log_stamp, (const unsigned char *)&copy, sizeof(copy));
}

uint32_t weft_sum_blocks(const struct weft_geometry *geometry, uint32_t sum, uint16_t mask, unsigned first,
			 const struct iovec *iov, ptrdiff_t offset)
{
	for (unsigned left = mask; left; left &= left - 1) {
		ptrdiff_t at = offset + (ptrdiff_t)(__builtin_ctz(left) - first) * geometry->block_bytes;

		sum = sum * 0x9e3779b1 + weft_crc32c_iov(iov, (size_t)at, geometry->block_bytes);
	}
	return sum;
}

uint64_t weft_new_stamp(void)
{
	struct weft_uuid random;
	uint64_t halves[2];

	weft_uuid_generate(&random);
	memcpy(halves, random.bytes, sizeof(halves));
	return halves[0] ^ halves[1];
}
