/* The loader's I/O and its complaints. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "bdev/blocking.h"
#include "bdev/volume/load.h"
#include "util/log.h"

static const char *base_name(const struct weft_loader *loader)
{
	return weft_bdev_get_info(loader->store->base)->name;
}

void weft_load_report(struct weft_loader *loader, bool is_lost, const char *format, ...)
{
	char text[sizeof(loader->error->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	loader->has_loss |= is_lost;
	if (loader->opts->report)
		loader->opts->report(loader->opts->arg, is_lost, text);
	else if (is_lost)
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_ERROR, "volume store on bdev %s is damaged: %s",
				  base_name(loader), text);
	else
		weft_log_limited(WEFT_LOG_WARNING, "volume store on bdev %s: %s, so the other is used",
				 base_name(loader), text);
}

int weft_load_refuse(struct weft_loader *loader, const char *format, ...)
{
	char text[sizeof(loader->error->text) / 2];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return weft_fail(loader->error, -EILSEQ, "the volume store on bdev %s is damaged: %s",
			 base_name(loader), text);
}

static uint16_t submit(const struct weft_loader *loader, struct weft_bdev_io *ios, unsigned count)
{
	weft_admin_lock();

	uint16_t status = weft_bdev_submit_and_wait(loader->store->base, ios, count);

	weft_admin_unlock();
	return status;
}

uint16_t weft_load_submit(struct weft_loader *loader, struct weft_bdev_io *io)
{
	struct iovec buffer = { loader->region->base,
				io->blocks * weft_bdev_get_info(loader->store->base)->block_size };

	io->iov = &buffer;
	io->iov_count = io->op == WEFT_BDEV_READ;
	io->region = loader->region;

	uint16_t status = submit(loader, io, 1);

	io->iov = NULL;
	return status;
}

static struct weft_bdev_io read_of(const struct weft_loader *loader, const struct iovec *buffer,
				   uint64_t offset)
{
	unsigned shift = loader->store->geometry.base_shift;

	return (struct weft_bdev_io){ .op = WEFT_BDEV_READ,
				      .iov = buffer,
				      .iov_count = 1,
				      .region = loader->region,
				      .lba = offset >> shift,
				      .blocks = buffer->iov_len >> shift };
}

/* Finds out which blocks of a chunk are bad. */
static int read_singly(struct weft_loader *loader, uint32_t place, char *bytes, uint16_t *unreadable)
{
	const struct weft_geometry *geometry = &loader->store->geometry;

	for (uint32_t at = 0; at < geometry->chunk_bytes; at += geometry->block_bytes) {
		struct iovec buffer = { bytes + at, geometry->block_bytes };
		struct weft_bdev_io io =
			read_of(loader, &buffer, weft_store_offset(loader->store, place) + at);
		uint16_t status = submit(loader, &io, 1) & WEFT_NVME_STATUS_MASK;

		if (status == WEFT_NVME_SUCCESS)
			continue;
		if (status != WEFT_NVME_UNRECOVERED_READ_ERROR)
			return weft_fail(
				loader->error, -EIO,
				"cannot read the volume store on bdev %s (status 0x%x): check its device",
				base_name(loader), status);
		memset(bytes + at, 0, geometry->block_bytes);
		*unreadable |= 1U << (at >> geometry->block_shift);
		loader->has_read_error = true;
	}
	return 0;
}

int weft_load_chunks(struct weft_loader *loader, const struct weft_chunk_pair *pairs, const uint16_t *wanted,
		     unsigned count, unsigned copy, struct weft_loaded_chunks *loaded)
{
	const struct weft_store *store = loader->store;
	struct weft_bdev_io ios[WEFT_LOAD_CHUNKS];
	struct iovec buffers[WEFT_LOAD_CHUNKS];

	*loaded = (struct weft_loaded_chunks){ (char *)loader->region->base +
					       (size_t)copy * WEFT_LOAD_CHUNKS * WEFT_CHUNK_BYTES_MAX };
	for (unsigned i = 0; i < count; i++) {
		unsigned blocks = wanted ? wanted[i] : store->geometry.all_blocks;
		size_t from = (size_t)__builtin_ctz(blocks) << store->geometry.block_shift;
		size_t to = (size_t)(32 - __builtin_clz(blocks)) << store->geometry.block_shift;

		buffers[i] = (struct iovec){ loaded->bytes + weft_store_offset(store, i) + from, to - from };
		ios[i] = read_of(loader, &buffers[i], weft_store_offset(store, pairs[i].chunk[copy]) + from);
	}
	submit(loader, ios, count);
	for (unsigned i = 0; i < count; i++) {
		if (ios[i].status &&
		    read_singly(loader, pairs[i].chunk[copy], loaded->bytes + weft_store_offset(store, i),
				&loaded->unreadable[i]))
			return loader->error->code;
	}
	return 0;
}
