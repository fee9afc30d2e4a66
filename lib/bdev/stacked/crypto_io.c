/*
 * A base that is memory is read and written through the cipher. From any other, a read is decrypted in place.
 * What must leave the caller's data as it is goes through a buffer, one step after another.
 */
#include "bdev/stacked/crypto_io.h"

#include <endian.h>

#include "bdev/bounce.h"
#include "crypto/vault.h"
#include "util/iov.h"
#include "weft/spec/nvme.h"

enum {
	STEP_BYTES_MAX = 1 << 20,
	PREFETCHED_BYTES = 4096,
};

/* In the scratch of an I/O that uses a buffer. */
struct steps {
	struct weft_bounce_wait wait;
	struct weft_bounce *bounce;
	struct weft_bdev_child *child;
	uint64_t done_blocks;
	bool expects_unwritten; /* a fused write that expects zeroes is trying the first of their two forms */
};
WEFT_BDEV_ASSERT_FITS_SCRATCH(struct steps);

static struct steps *steps_of(struct weft_bdev_io *io)
{
	return (struct steps *)io->scratch;
}

static struct weft_bdev_channel *base_of(const struct weft_crypto_channel *channel)
{
	return channel->stacked.bases[0]->channel;
}

/* ---- The cipher. Each call takes whole blocks, and is followed by outcome(). ---- */

static bool run_block(const struct weft_crypto_channel *channel, weft_xts_run *run, uint64_t lba, char *to,
		      const char *from)
{
	uint64_t tweak[2] = { 0 };

	tweak[channel->layout == WEFT_TWEAK_SOFTWARE] = htole64(lba);
	return run(channel->xts, tweak, to, from, channel->stacked.block_size);
}

static bool encrypt_range(const struct weft_crypto_channel *channel, uint64_t lba, char *to, const char *from,
			  size_t bytes)
{
	bool has_worked = true;

	for (size_t at = 0; at < bytes; at += channel->stacked.block_size)
		has_worked &= run_block(channel, channel->xts->encrypt, lba++, to + at, from + at);
	return has_worked;
}

static bool is_unwritten(const char *block, size_t size)
{
	uint64_t first;

	memcpy(&first, block, sizeof(first));
	return weft_unlikely(!first) && weft_is_zero(block, size);
}

static bool decrypt_range(const struct weft_crypto_channel *channel, uint64_t lba, char *to, const char *from,
			  size_t bytes)
{
	const size_t block_size = channel->stacked.block_size;
	bool has_worked = true;

	for (size_t at = 0; at < bytes; at += block_size, lba++) {
		if (!is_unwritten(from + at, block_size))
			has_worked &= run_block(channel, channel->xts->decrypt, lba, to + at, from + at);
		else if (to != from)
			memset(to + at, 0, block_size);
	}
	return has_worked;
}

/* A core dump has the registers, where the cipher may have left round keys. */
static uint16_t outcome(bool has_worked)
{
	weft_vault_sweep_registers();
	return has_worked ? WEFT_NVME_SUCCESS : WEFT_NVME_INTERNAL_ERROR;
}

static bool encrypt_data(const struct weft_crypto_channel *channel, const struct weft_bdev_io *io,
			 uint64_t first_block, uint64_t blocks, char *to)
{
	const size_t block_size = channel->stacked.block_size;
	struct weft_iov_cursor cursor = { io->iov, first_block * block_size, blocks * block_size };
	uint64_t lba = io->lba + first_block;
	bool has_worked = true;

	for (struct iovec piece; weft_iov_next(&cursor, &piece); to += piece.iov_len) {
		has_worked &= encrypt_range(channel, lba, to, piece.iov_base, piece.iov_len);
		lba += piece.iov_len / block_size;
	}
	return has_worked;
}

/* In place, if `from` is NULL. */
static bool decrypt_data(const struct weft_crypto_channel *channel, const struct weft_bdev_io *io,
			 const char *from)
{
	bool has_worked = true;
	size_t at = 0;

	for (const struct iovec *piece = io->iov; piece < io->iov + io->iov_count; at += piece++->iov_len)
		has_worked &=
			decrypt_range(channel, io->lba + at / channel->stacked.block_size, piece->iov_base,
				      from ? from + at : piece->iov_base, piece->iov_len);
	return has_worked;
}

/* ---- Through a buffer ---- */

static uint64_t step_blocks(const struct weft_crypto_channel *channel, struct weft_bdev_io *io)
{
	return WEFT_MIN(io->blocks - steps_of(io)->done_blocks, STEP_BYTES_MAX / channel->stacked.block_size);
}

/* The base compares what it has, so the expected block follows the new one in that form. */
static bool encrypt_expected(const struct weft_crypto_channel *channel, struct weft_bdev_io *io)
{
	const size_t block_size = channel->stacked.block_size;
	struct steps *steps = steps_of(io);
	char *expected = (char *)steps->bounce->data + block_size;

	steps->child->io.expected = expected;
	if (!steps->expects_unwritten)
		return encrypt_range(channel, io->lba, expected, io->expected, block_size);
	memset(expected, 0, block_size);
	return true;
}

static uint16_t prepare_step(const struct weft_crypto_channel *channel, struct weft_bdev_io *io)
{
	struct steps *steps = steps_of(io);
	struct weft_bdev_io *step = &steps->child->io;
	char *data = steps->bounce->data;

	step->op = io->op == WEFT_BDEV_COMPARE ? WEFT_BDEV_READ : WEFT_BDEV_WRITE;
	step->flags &= (uint8_t)~WEFT_BDEV_MAY_UNMAP;
	step->lba = io->lba + steps->done_blocks;
	step->blocks = step_blocks(channel, io);
	steps->child->slice[0] = (struct iovec){ data, step->blocks * channel->stacked.block_size };
	step->iov = steps->child->slice;
	step->iov_count = 1;
	step->region = steps->bounce->region;
	if (io->op == WEFT_BDEV_COMPARE)
		return WEFT_NVME_SUCCESS;
	if (io->op == WEFT_BDEV_WRITE)
		return outcome(encrypt_data(channel, io, steps->done_blocks, step->blocks, data) &&
			       (!(io->flags & WEFT_BDEV_IF_EXPECTED) || encrypt_expected(channel, io)));
	memset(data, 0, step->iov->iov_len);
	return outcome(encrypt_range(channel, step->lba, data, data, step->iov->iov_len));
}

static uint16_t take_step(const struct weft_crypto_channel *channel, struct weft_bdev_io *io)
{
	uint16_t status = weft_bdev_io_cancel_status(io) ?: prepare_step(channel, io);

	if (status == WEFT_NVME_SUCCESS)
		weft_bdev_submit(base_of(channel), &steps_of(io)->child->io);
	return status;
}

static void end_steps(struct weft_crypto_channel *channel, struct weft_bdev_io *io, uint16_t status,
		      void (*complete)(struct weft_bdev_io *io, uint16_t status))
{
	weft_bounce_put(steps_of(io)->bounce);
	weft_bdev_child_put(&channel->stacked.children, steps_of(io)->child);
	complete(io, status);
	if (weft_unlikely(!weft_list_empty(&channel->stacked.waiting)))
		weft_stacked_resume_waiting(&channel->stacked);
}

static uint16_t compare_step(const struct weft_crypto_channel *channel, struct weft_bdev_io *io,
			     const struct weft_bdev_io *step)
{
	char *data = step->iov->iov_base;
	size_t offset = steps_of(io)->done_blocks * channel->stacked.block_size;
	bool has_worked = decrypt_range(channel, step->lba, data, data, step->iov->iov_len);

	if (outcome(has_worked))
		return WEFT_NVME_INTERNAL_ERROR;
	return weft_bdev_io_matches(io, offset, data, step->iov->iov_len)
		       ? WEFT_NVME_SUCCESS
		       : WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
}

static void step_done(struct weft_bdev_io *step)
{
	struct weft_bdev_io *io = weft_container_of(step, struct weft_bdev_child, io)->parent;
	struct weft_crypto_channel *channel = weft_bdev_io_channel(io);
	struct steps *steps = steps_of(io);
	uint16_t status = step->status;

	if (status == WEFT_NVME_SUCCESS && io->op == WEFT_BDEV_COMPARE)
		status = compare_step(channel, io, step);
	if (steps->expects_unwritten && (status & WEFT_NVME_STATUS_MASK) == WEFT_NVME_COMPARE_FAILURE) {
		steps->expects_unwritten = false;
		status = WEFT_NVME_SUCCESS;
	} else {
		steps->done_blocks += step_blocks(channel, io);
	}
	if (status == WEFT_NVME_SUCCESS && steps->done_blocks < io->blocks) {
		status = take_step(channel, io);
		if (status == WEFT_NVME_SUCCESS)
			return;
	}
	end_steps(channel, io, status, weft_bdev_complete_now);
}

static void take_first_step(struct weft_bounce_wait *wait, struct weft_bounce *bounce)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(wait);
	struct weft_crypto_channel *channel = weft_bdev_io_channel(io);

	steps_of(io)->bounce = bounce;

	uint16_t status = take_step(channel, io);

	if (status != WEFT_NVME_SUCCESS)
		end_steps(channel, io, status, weft_bdev_complete);
}

static void begin_steps(struct weft_crypto_channel *channel, struct weft_bdev_io *io)
{
	const size_t block_size = channel->stacked.block_size;
	bool is_fused = io->flags & WEFT_BDEV_IF_EXPECTED;
	struct steps *steps = steps_of(io);

	*steps = (struct steps){ .child = weft_bdev_child_take(&channel->stacked.children, io, step_done),
				 .expects_unwritten = is_fused && weft_is_zero(io->expected, block_size) };

	size_t bytes = (step_blocks(channel, io) + is_fused) * block_size;
	struct weft_bounce *bounce = weft_bounce_try(channel->stacked.reactor, bytes);

	if (weft_likely(bounce))
		take_first_step(&steps->wait, bounce);
	else
		weft_bounce_wait(channel->stacked.reactor, bytes, &steps->wait, take_first_step);
}

/* ---- A base that is memory ---- */

/* NULL unless the base has memory for all of a read or write. */
static char *borrow(const struct weft_crypto_channel *channel, const struct weft_bdev_io *io)
{
	struct weft_region *region;

	if (io->op > WEFT_BDEV_WRITE || io->flags & WEFT_BDEV_IF_EXPECTED ||
	    io->blocks > weft_bdev_borrowable_blocks(base_of(channel), io->op))
		return NULL;
	return weft_bdev_borrow(base_of(channel), io->op, io->lba, io->blocks, &region);
}

static const char **source_of(struct weft_bdev_io *read)
{
	return (const char **)read->scratch;
}

/* Inlined, as gcc drops a call that only prefetches. */
static inline __attribute__((always_inline)) void prefetch(const struct weft_crypto_channel *channel,
							   struct weft_bdev_io *read)
{
	const char *source = *source_of(read);
	size_t bytes = WEFT_MIN(read->blocks * channel->stacked.block_size, PREFETCHED_BYTES);

	for (size_t at = 0; at < bytes; at += WEFT_CACHE_LINE)
		__builtin_prefetch(source + at);
}

/* The cipher stalls on blocks that are not in the cache, so each read's are fetched during the one before. */
static void decrypt_reads(struct weft_task *task)
{
	struct weft_crypto_channel *channel = weft_container_of(task, struct weft_crypto_channel, read_task);
	struct weft_list batch = WEFT_LIST_INIT(batch);

	weft_list_splice(&batch, &channel->reads);
	/* In a loop of their own, the misses in the TLB overlap. */
	weft_list_for_each(read, &batch, struct weft_bdev_io, link)
		__builtin_prefetch(*source_of(read));
	while (!weft_list_empty(&batch)) {
		struct weft_bdev_io *read = weft_list_first(&batch, struct weft_bdev_io, link);

		weft_list_remove(&read->link);
		if (!weft_list_empty(&batch))
			prefetch(channel, weft_list_first(&batch, struct weft_bdev_io, link));
		weft_bdev_complete_now(read, outcome(decrypt_data(channel, read, *source_of(read))));
	}
}

static void queue_read(struct weft_crypto_channel *channel, struct weft_bdev_io *read, const char *source)
{
	*source_of(read) = source;
	if (weft_list_empty(&channel->reads))
		prefetch(channel, read);
	weft_list_append(&channel->reads, &read->link);
	weft_reactor_defer(channel->stacked.reactor, &channel->read_task);
}

/* ---- The way in ---- */

void weft_crypto_init_io(struct weft_crypto_channel *channel)
{
	weft_list_init(&channel->reads);
	weft_task_init(&channel->read_task, decrypt_reads);
}

void weft_crypto_submit(struct weft_stacked_channel *state, struct weft_bdev_io *io)
{
	struct weft_crypto_channel *channel = (struct weft_crypto_channel *)state;
	char *memory = borrow(channel, io);

	if (memory && io->op == WEFT_BDEV_READ)
		queue_read(channel, io, memory);
	else if (memory)
		weft_bdev_complete(io, outcome(encrypt_data(channel, io, 0, io->blocks, memory)));
	else if (io->op == WEFT_BDEV_READ || io->op == WEFT_BDEV_FLUSH || io->op == WEFT_BDEV_UNMAP)
		weft_stacked_forward(state, io, 0);
	else
		begin_steps(channel, io);
}

void weft_crypto_returned(struct weft_stacked_channel *state, struct weft_bdev_io *io, unsigned index,
			  uint16_t status)
{
	if (status == WEFT_NVME_SUCCESS && io->op == WEFT_BDEV_READ)
		status = outcome(decrypt_data((struct weft_crypto_channel *)state, io, NULL));
	weft_bdev_complete_now(io, status);
}
