#include "bdev/volume/spdk_pages.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "bdev/blocking.h"
#include "bdev/volume/format.h"
#include "util/common.h"
#include "util/crc32c.h"

enum {
	VERSION_MAX = 3,
	UNIT_BYTES = sizeof(struct weft_spdk_page), /* of `metadata_in_use`, and what a size of 0 means */
	PAGE_BYTES_MAX = 64 << 10,
	IO_BYTES = 128 << 10,
	SCAN_BYTES = 32 * IO_BYTES,
	MASK_HEADER_BYTES = 5,
};

/* Places and lengths are in pages. */
struct __attribute__((packed)) super_block {
	char signature[8];
	uint32_t version;
	uint32_t length;
	uint32_t is_clean;
	uint64_t store_blob_id;
	uint32_t cluster_bytes;
	uint32_t other_masks[4];
	uint32_t first_page, page_count;
	char type[16];
	uint32_t id_mask_page, id_mask_pages;
	uint64_t size_bytes;
	uint32_t block_size;
	uint32_t page_bytes;
};
static_assert(sizeof(struct super_block) == 96, "super block");

int weft_spdk_refuse(struct weft_spdk_reader *reader, int code, const char *format, ...)
{
	char cause[sizeof(reader->error->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	return weft_fail(reader->error, code, "SPDK's store on bdev %s %s: %s",
			 weft_bdev_get_info(reader->base)->name,
			 code == -EILSEQ ? "is damaged" : "cannot be read", cause);
}

void *weft_spdk_allocate(struct weft_spdk_reader *reader, size_t count, size_t size)
{
	void *memory = calloc(WEFT_MAX(count, (size_t)1), size);

	if (!memory)
		weft_spdk_refuse(reader, -ENOMEM, "there is too little memory for its maps");
	return memory;
}

/* Both numbers are whole blocks of the base. */
static int fill_window(struct weft_spdk_reader *reader, uint64_t offset, uint64_t bytes)
{
	uint32_t block_size = weft_bdev_get_info(reader->base)->block_size;
	struct weft_bdev_io ios[SCAN_BYTES / IO_BYTES];
	struct iovec iovs[WEFT_COUNT_OF(ios)];
	size_t count = 0;

	for (uint64_t done = 0; done < bytes; done += IO_BYTES, count++) {
		iovs[count] = (struct iovec){ (char *)reader->window->base + done,
					      WEFT_MIN(bytes - done, (uint64_t)IO_BYTES) };
		ios[count] = (struct weft_bdev_io){ .op = WEFT_BDEV_READ,
						    .iov = &iovs[count],
						    .iov_count = 1,
						    .region = reader->window,
						    .lba = (offset + done) / block_size,
						    .blocks = iovs[count].iov_len / block_size };
	}

	uint16_t status = weft_bdev_submit_and_wait(reader->base, ios, count);

	if (status)
		return weft_spdk_refuse(reader, -EIO,
					"reading %" PRIu64 " bytes at %" PRIu64 " failed with status 0x%x",
					bytes, offset, status);
	reader->window_offset = offset;
	reader->window_bytes = bytes;
	return 0;
}

/* The metadata from `offset` to the end of its page. */
static const void *read_metadata(struct weft_spdk_reader *reader, uint64_t offset, uint64_t ahead_bytes)
{
	uint64_t start = offset - offset % reader->page_bytes;
	uint64_t end = reader->pages_offset + (uint64_t)reader->page_count * reader->page_bytes;

	if (start - reader->window_offset >= reader->window_bytes &&
	    fill_window(reader, start, WEFT_MIN(ahead_bytes, end - start)))
		return NULL;
	return (char *)reader->window->base + (offset - reader->window_offset);
}

static bool has_right_crc(const struct weft_spdk_page *page)
{
	return weft_crc32c(page, offsetof(struct weft_spdk_page, crc)) == page->crc;
}

static uint64_t offset_of_page(const struct weft_spdk_reader *reader, uint32_t number)
{
	return reader->pages_offset + (uint64_t)number * reader->page_bytes;
}

static void mark_in_use(struct weft_spdk_reader *reader, uint64_t offset, uint64_t bytes)
{
	for (uint64_t unit = offset / UNIT_BYTES; unit < (offset + bytes) / UNIT_BYTES; unit++)
		reader->store->metadata_in_use[unit / 8] |= 1 << unit % 8;
}

const struct weft_spdk_page *weft_spdk_use_page(struct weft_spdk_reader *reader, uint32_t number)
{
	if (number >= reader->page_count) {
		weft_spdk_refuse(reader, -EILSEQ,
				 "it refers to metadata page %" PRIu32 ", but has only %" PRIu32, number,
				 reader->page_count);
		return NULL;
	}

	const struct weft_spdk_page *page = read_metadata(reader, offset_of_page(reader, number), IO_BYTES);

	if (!page)
		return NULL;
	if (!has_right_crc(page)) {
		weft_spdk_refuse(reader, -EILSEQ, "metadata page %" PRIu32 " has a wrong checksum", number);
		return NULL;
	}
	mark_in_use(reader, offset_of_page(reader, number), reader->page_bytes);
	return page;
}

/* Only the mask shows that a first page has been wiped, which would otherwise look like a deletion. */
static int check_id_mask(struct weft_spdk_reader *reader, const uint32_t *pages, unsigned count)
{
	unsigned next = 0;

	for (uint64_t first = 0; first < reader->page_count; first += 8) {
		const uint8_t *bits = read_metadata(
			reader, reader->id_mask_offset + MASK_HEADER_BYTES + first / 8, IO_BYTES);

		if (!bits)
			return reader->error->code;

		unsigned lost = *bits;

		for (; next < count && pages[next] < first + 8; next++)
			lost &= ~(1U << pages[next] % 8);
		if (lost)
			return weft_spdk_refuse(reader, -EILSEQ,
						"it lists a volume at metadata page %" PRIu64
						", which has none",
						first + (unsigned)__builtin_ctz(lost));
	}
	return 0;
}

int weft_spdk_find_blobs(struct weft_spdk_reader *reader, uint32_t *pages, unsigned capacity)
{
	unsigned count = 0;

	for (uint32_t number = 0; number < reader->page_count; number++) {
		const struct weft_spdk_page *page =
			read_metadata(reader, offset_of_page(reader, number), SCAN_BYTES);

		if (!page)
			return reader->error->code;
		/* One with a wrong CRC is listed, and refused later. SPDK would lose that volume in silence.
		 */
		if (page->blob_id != weft_spdk_blob_id(number) || page->place != 0)
			continue;
		if (count == capacity)
			return weft_spdk_refuse(reader, -ENOTSUP, "it has more than %d volumes",
						WEFT_STORE_VOLUMES_MAX);
		pages[count++] = number;
	}
	if (reader->id_mask_offset && check_id_mask(reader, pages, count))
		return reader->error->code;
	return (int)count;
}

static int read_super_block(struct weft_spdk_reader *reader, uint64_t disk_bytes, struct super_block *super)
{
	static const char volume_store[sizeof(super->type)] = "LVOLSTORE";
	const struct weft_bdev_info *base = weft_bdev_get_info(reader->base);
	uint64_t bytes = weft_round_up(UNIT_BYTES, base->block_size);

	if (disk_bytes >= bytes && fill_window(reader, 0, bytes))
		return -EIO;
	reader->window_bytes = 0; /* it may be less than a page */
	memcpy(super, reader->window->base, sizeof(*super));
	if (memcmp(super->signature, WEFT_SPDK_SIGNATURE, sizeof(super->signature)) != 0)
		return weft_fail(reader->error, -EINVAL, "bdev %s has no store of SPDK's", base->name);
	if (!has_right_crc(reader->window->base))
		return weft_spdk_refuse(reader, -EILSEQ, "its super block has a wrong checksum");
	if (super->version < 1 || super->version > VERSION_MAX)
		return weft_spdk_refuse(reader, -ENOTSUP,
					"it has version %" PRIu32
					" of the format, and only 1 to %d are known",
					super->version, VERSION_MAX);
	if (memcmp(super->type, volume_store, sizeof(volume_store)) != 0)
		return weft_spdk_refuse(reader, -ENOTSUP,
					"it is a blob store of another type than LVOLSTORE");
	if (super->size_bytes > disk_bytes)
		return weft_spdk_refuse(reader, -EILSEQ,
					"it has %" PRIu64 " bytes, but the bdev has only %" PRIu64,
					super->size_bytes, disk_bytes);
	super->size_bytes = super->size_bytes ?: disk_bytes;
	super->block_size = super->block_size ?: UNIT_BYTES;
	super->page_bytes = super->page_bytes ?: UNIT_BYTES;
	return 0;
}

static int check_units(struct weft_spdk_reader *reader, const struct super_block *super)
{
	uint32_t base_block_size = weft_bdev_get_info(reader->base)->block_size;

	if (!weft_is_power_of_two(super->page_bytes) || super->page_bytes < UNIT_BYTES ||
	    super->page_bytes > PAGE_BYTES_MAX)
		return weft_spdk_refuse(reader, -EILSEQ, "its metadata pages have %" PRIu32 " bytes",
					super->page_bytes);
	if (!weft_is_power_of_two(super->block_size) || super->block_size > super->page_bytes)
		return weft_spdk_refuse(reader, -EILSEQ, "its blocks have %" PRIu32 " bytes",
					super->block_size);
	if (super->block_size < base_block_size)
		return weft_spdk_refuse(reader, -ENOTSUP,
					"its blocks have %" PRIu32 " bytes, but the bdev's have %" PRIu32,
					super->block_size, base_block_size);
	if (super->cluster_bytes < super->page_bytes || super->cluster_bytes % UNIT_BYTES)
		return weft_spdk_refuse(reader, -EILSEQ, "its clusters have %" PRIu32 " bytes",
					super->cluster_bytes);
	if (super->size_bytes / super->cluster_bytes > UINT32_MAX)
		return weft_spdk_refuse(reader, -EILSEQ, "it has more clusters than its maps can number");
	return 0;
}

static int take_layout(struct weft_spdk_reader *reader, const struct super_block *super)
{
	struct weft_foreign_store *store = reader->store;
	uint64_t end_page = (uint64_t)super->first_page + super->page_count;
	uint32_t cluster_pages = super->cluster_bytes / super->page_bytes;
	uint64_t mask_bytes = MASK_HEADER_BYTES + ((uint64_t)super->page_count + 7) / 8;

	store->block_size = super->block_size;
	store->cluster_bytes = super->cluster_bytes;
	store->cluster_count = super->size_bytes / super->cluster_bytes;
	store->metadata_clusters = (end_page + cluster_pages - 1) / cluster_pages;
	if (super->first_page == 0 || store->metadata_clusters > store->cluster_count)
		return weft_spdk_refuse(reader, -EILSEQ, "its metadata pages lie outside it");
	reader->store_blob_id = super->store_blob_id;
	reader->page_bytes = super->page_bytes;
	reader->page_count = super->page_count;
	reader->pages_offset = (uint64_t)super->first_page * super->page_bytes;
	if (super->is_clean == 1 && super->id_mask_pages) {
		reader->id_mask_offset = (uint64_t)super->id_mask_page * super->page_bytes;
		if (reader->id_mask_offset + mask_bytes > reader->pages_offset)
			return weft_spdk_refuse(reader, -EILSEQ, "its list of volumes lies among its pages");
	}
	store->metadata_in_use = weft_spdk_allocate(
		reader, (store->metadata_clusters * (store->cluster_bytes / UNIT_BYTES) + 7) / 8, 1);
	if (!store->metadata_in_use)
		return reader->error->code;
	mark_in_use(reader, 0, reader->pages_offset);
	return 0;
}

int weft_spdk_reader_open(struct weft_spdk_reader *reader)
{
	const struct weft_bdev_info *base = weft_bdev_get_info(reader->base);
	uint64_t disk_bytes = weft_bdev_size_bytes(reader->base);
	struct super_block super;

	weft_admin_unlock();
	reader->window = weft_region_create(SCAN_BYTES, base->numa_node, 0, reader->error);
	weft_admin_lock();
	if (!reader->window || read_super_block(reader, disk_bytes, &super) || check_units(reader, &super))
		return reader->error->code;
	return take_layout(reader, &super);
}

void weft_spdk_reader_close(struct weft_spdk_reader *reader)
{
	if (!reader->window)
		return;
	weft_admin_unlock();
	weft_region_destroy(reader->window);
	weft_admin_lock();
}
