/* An I/O's way through the block layer. Everything here runs on the channel's reactor, apart from set-up. */
#include "bdev/layer.h"
#include "util/iov.h"
#include "weft/spec/nvme.h"

enum {
	DATA_OPS = 1 << WEFT_BDEV_READ | 1 << WEFT_BDEV_WRITE | 1 << WEFT_BDEV_COMPARE,
};

static inline void count_success(struct weft_bdev_channel *channel, const struct weft_bdev_io *io)
{
	struct weft_bdev_op_counters *counters = &channel->counters[io->op];
	uint64_t latency_ns = weft_reactor_now_ns(channel->reactor) - io->start_ns;

	weft_counter_add(&counters->ops, 1);
	weft_counter_add(&counters->bytes, io->blocks * channel->block_size);
	weft_counter_add(&counters->latency_ns, latency_ns);
	if (weft_unlikely(latency_ns < weft_counter_get(&counters->min_latency_ns)))
		weft_counter_set(&counters->min_latency_ns, latency_ns);
	if (weft_unlikely(latency_ns > weft_counter_get(&counters->max_latency_ns)))
		weft_counter_set(&counters->max_latency_ns, latency_ns);
}

static WEFT_COLD void count_failure(struct weft_bdev_channel *channel, const struct weft_bdev_io *io)
{
	unsigned code = io->status & WEFT_NVME_STATUS_MASK;

	weft_counter_add(&channel->counters[io->op].errors, 1);
	if (code == WEFT_NVME_WRITE_FAULT || code == WEFT_NVME_UNRECOVERED_READ_ERROR)
		weft_counter_add(&channel->media_errors, 1);
}

static inline void finish(struct weft_bdev_channel *channel, struct weft_bdev_io *io)
{
	weft_counter_add(&channel->ended, 1);
	if (io->status == WEFT_NVME_SUCCESS)
		count_success(channel, io);
	else
		count_failure(channel, io);
	io->done(io);
}

/* Only those completed so far, so that a `done` that submits again cannot keep the turn from ending. */
static void deliver(struct weft_task *task)
{
	struct weft_bdev_channel *channel = weft_container_of(task, struct weft_bdev_channel, deliver);
	struct weft_list batch = WEFT_LIST_INIT(batch);

	weft_list_splice(&batch, &channel->completed);
	while (!weft_list_empty(&batch)) {
		struct weft_bdev_io *io = weft_list_first(&batch, struct weft_bdev_io, link);

		weft_list_remove(&io->link);
		finish(channel, io);
	}
}

void weft_bdev_complete(struct weft_bdev_io *io, uint16_t status)
{
	struct weft_bdev_channel *channel = io->channel;

	io->status = status;
	weft_list_append(&channel->completed, &io->link);
	weft_reactor_defer(channel->reactor, &channel->deliver);
}

void weft_bdev_complete_now(struct weft_bdev_io *io, uint16_t status)
{
	io->status = status;
	finish(io->channel, io);
}

struct weft_bdev_channel *weft_bdev_channel_create(struct weft_bdev *bdev, struct weft_reactor *reactor)
{
	struct weft_bdev_channel *channel = weft_calloc_lines(sizeof(*channel) + bdev->backend->channel_size);

	if (!channel)
		return NULL;
	weft_counter_set(&channel->num_blocks, weft_bdev_num_blocks(bdev));
	channel->block_size = bdev->info.block_size;
	channel->allowed_ops =
		bdev->info.read_only ? bdev->info.ops & ~(unsigned)WEFT_BDEV_MODIFYING_OPS : bdev->info.ops;
	weft_bdev_withhold_writes(channel);
	channel->submit = bdev->backend->submit;
	channel->reactor = reactor;
	channel->bdev = bdev;
	weft_list_init(&channel->completed);
	weft_task_init(&channel->deliver, deliver);
	weft_bdev_reset_extremes(channel);
	return channel;
}

struct weft_bdev_channel *weft_bdev_channel(struct weft_bdev *bdev, const struct weft_reactor *reactor)
{
	return bdev->channels[weft_reactor_index(reactor)];
}

void *weft_bdev_io_channel(const struct weft_bdev_io *io)
{
	return io->channel->backend_state;
}

void weft_bdev_count_worker_retry(const struct weft_bdev_io *io)
{
	weft_counter_add(&io->channel->worker_retries, 1);
}

bool weft_bdev_io_matches(const struct weft_bdev_io *io, size_t offset, const void *bytes, size_t length)
{
	struct weft_iov_cursor cursor = { io->iov, offset, length };
	struct iovec piece;

	for (const char *at = bytes; weft_iov_next(&cursor, &piece); at += piece.iov_len) {
		if (memcmp(piece.iov_base, at, piece.iov_len) != 0)
			return false;
	}
	return true;
}

static inline bool is_inside(const struct weft_bdev_channel *channel, const struct weft_bdev_io *io)
{
	uint64_t num_blocks = weft_counter_get(&channel->num_blocks);

	return io->lba < num_blocks && io->blocks <= num_blocks - io->lba;
}

static bool vectors_fit(const struct weft_bdev_channel *channel, const struct weft_bdev_io *io)
{
	uint64_t bytes = 0;

	for (unsigned i = 0; i < io->iov_count; i++)
		bytes += io->iov[i].iov_len;
	return io->iov_count <= WEFT_BDEV_IOV_MAX && bytes == io->blocks * channel->block_size;
}

/* A backend that knows nothing of the condition would write regardless. */
static WEFT_COLD bool may_be_conditional(const struct weft_bdev_channel *channel,
					 const struct weft_bdev_io *io)
{
	return channel->bdev->info.shared && !channel->bdev->info.refuses_if_expected &&
	       io->op == WEFT_BDEV_WRITE && io->expected && io->blocks == 1 && io->iov_count == 1;
}

static WEFT_COLD uint16_t check_forbidden(struct weft_bdev_channel *channel, unsigned op_bit)
{
	if (channel->withheld_ops & op_bit)
		return weft_bdev_allow_writes(channel) ? WEFT_NVME_SUCCESS : WEFT_NVME_WRITE_PROTECTED;
	return channel->bdev->info.read_only && (op_bit & WEFT_BDEV_MODIFYING_OPS) ? WEFT_NVME_WRITE_PROTECTED
										   : WEFT_NVME_INVALID_OPCODE;
}

static uint16_t check(struct weft_bdev_channel *channel, const struct weft_bdev_io *io)
{
	unsigned op_bit = 1U << io->op;

	if (weft_unlikely(!(channel->allowed_ops & op_bit))) {
		uint16_t status = check_forbidden(channel, op_bit);

		if (status)
			return status;
	}
	if (weft_unlikely(!is_inside(channel, io)) && io->op != WEFT_BDEV_FLUSH)
		return WEFT_NVME_LBA_OUT_OF_RANGE;
	if (weft_unlikely((op_bit & DATA_OPS) && !vectors_fit(channel, io)))
		return WEFT_NVME_SGL_LENGTH_INVALID;
	if (weft_unlikely(io->flags & WEFT_BDEV_IF_EXPECTED) && !may_be_conditional(channel, io))
		return WEFT_NVME_INVALID_FIELD;
	return WEFT_NVME_SUCCESS;
}

void weft_bdev_submit(struct weft_bdev_channel *channel, struct weft_bdev_io *io)
{
	uint16_t status = check(channel, io);

	weft_counter_add(&channel->begun, 1);
	io->cancel_status = WEFT_NVME_SUCCESS;
	io->channel = channel;
	io->start_ns = weft_reactor_now_ns(channel->reactor);
	if (status != WEFT_NVME_SUCCESS)
		weft_bdev_complete(io, status | WEFT_NVME_DNR);
	else if (io->blocks == 0 && io->op != WEFT_BDEV_FLUSH)
		weft_bdev_complete(io, WEFT_NVME_SUCCESS);
	else
		channel->submit(channel->backend_state, io);
}

/* Apart, so that a plain RAM disk's path needs no more registers for it. */
static __attribute__((noinline)) void *access_in_base(struct weft_bdev_channel *channel,
						      struct weft_bdev_io *io, struct weft_region **region)
{
	const struct weft_bdev_direct *direct = &channel->direct[io->op];
	uint64_t lba = io->lba;

	if (direct->lender)
		return direct->lender->lend(channel->backend_state, io, region);
	while (direct->find_base) {
		channel = direct->find_base(channel->backend_state, &lba, io->blocks);
		if (!channel || io->blocks > channel->direct[io->op].max_blocks)
			return NULL;
		direct = &channel->direct[io->op];
	}
	*region = direct->region;
	return direct->base + lba * direct->stride_bytes;
}

inline __attribute__((always_inline)) void *weft_bdev_direct_access(struct weft_bdev_channel *channel,
								    struct weft_bdev_io *io,
								    struct weft_region **region)
{
	const struct weft_bdev_direct *direct = &channel->direct[io->op];

	/* No blocks at all wraps round, and is left to submit too. */
	if (io->blocks - 1 >= direct->max_blocks || !is_inside(channel, io))
		return NULL;
	io->channel = channel;
	io->start_ns = weft_reactor_now_ns(channel->reactor);
	if (weft_unlikely(direct->find_base))
		return access_in_base(channel, io, region);
	*region = direct->region;
	return direct->base + io->lba * direct->stride_bytes;
}

static __attribute__((noinline)) void count_in_bases(const struct weft_bdev_io *io)
{
	struct weft_bdev_channel *channel = io->channel;
	uint64_t lba = io->lba;

	while (channel->direct[io->op].find_base && !channel->direct[io->op].lender) {
		channel = channel->direct[io->op].find_base(channel->backend_state, &lba, io->blocks);
		count_success(channel, io);
	}
}

void weft_bdev_direct_done(struct weft_bdev_io *io)
{
	count_success(io->channel, io);
	if (weft_unlikely(io->channel->direct[io->op].find_base))
		count_in_bases(io);
}

static const struct weft_bdev_lender *lender_of(const struct weft_bdev_io *io)
{
	return io->channel->direct[io->op].lender;
}

inline __attribute__((always_inline)) void weft_bdev_direct_keep(struct weft_bdev_io *io)
{
	if (weft_unlikely(io->flags & WEFT_BDEV_IS_LOAN))
		lender_of(io)->keep(io);
}

inline __attribute__((always_inline)) void weft_bdev_direct_release(struct weft_bdev_io *io)
{
	if (weft_unlikely(io->flags & WEFT_BDEV_IS_LOAN))
		lender_of(io)->release(io);
}

bool weft_bdev_direct_is_awaited(const struct weft_bdev_io *io)
{
	return io->flags & WEFT_BDEV_IS_LOAN && lender_of(io)->is_awaited(io);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it has the type of `find_base` */
static struct weft_bdev_channel *find_no_base(void *channel, uint64_t *lba, uint64_t blocks)
{
	return NULL;
}

/* `find_base` takes an access off the plain RAM disk's path, and stops one that comes from above. */
void weft_bdev_offer_loans(struct weft_bdev_direct *direct, const struct weft_bdev_lender *lender,
			   uint64_t max_blocks)
{
	*direct = (struct weft_bdev_direct){ .max_blocks = max_blocks,
					     .find_base = find_no_base,
					     .lender = lender };
}

uint64_t weft_bdev_borrowable_blocks(const struct weft_bdev_channel *channel, unsigned op)
{
	return channel->direct[op].lender ? 0 : channel->direct[op].max_blocks;
}

static __attribute__((noinline)) void *borrow_from_stack(struct weft_bdev_channel *channel, unsigned op,
							 uint64_t lba, uint64_t blocks,
							 struct weft_region **region)
{
	struct weft_bdev_io io = { .op = (uint8_t)op, .lba = lba, .blocks = blocks };
	void *memory = weft_bdev_direct_access(channel, &io, region);

	if (memory)
		weft_bdev_direct_done(&io);
	return memory;
}

inline __attribute__((always_inline)) void *weft_bdev_borrow(struct weft_bdev_channel *channel, unsigned op,
							     uint64_t lba, uint64_t blocks,
							     struct weft_region **region)
{
	const struct weft_bdev_direct *direct = &channel->direct[op];
	struct weft_bdev_op_counters *counters = &channel->counters[op];

	if (weft_unlikely(direct->find_base))
		return borrow_from_stack(channel, op, lba, blocks, region);
	weft_counter_add(&counters->ops, 1);
	weft_counter_add(&counters->bytes, blocks * channel->block_size);
	weft_counter_set(&counters->min_latency_ns, 0);
	*region = direct->region;
	return direct->base + lba * direct->stride_bytes;
}
