#include "bdev/nvme/channel.h"

#include "bdev/nvme/queue.h"

#define HOLD_PERIOD_NS (20 * WEFT_NS_PER_MS)

/* What our hosts are told of any trouble with a path. Without DNR, they try again or take another path. */
#define PATH_ERROR WEFT_NVME_INTERNAL_PATH_ERROR

/* A path's cost: these, and below them its load. */
#define COST_FAILED (UINT64_C(1) << 33)
#define COST_NON_OPTIMIZED (UINT64_C(1) << 32)
#define COST_UNUSABLE UINT64_MAX

WEFT_BDEV_ASSERT_FITS_SCRATCH(uint64_t[WEFT_NVME_IO_WORDS]);

void weft_nvme_channel_init(void *state, void *disk, struct weft_reactor *reactor,
			    struct weft_bdev_direct direct[2])
{
	struct weft_nvme_channel *channel = state;

	channel->disk = disk;
	channel->ctrlr_channel = &channel->disk->ctrlr->channels[weft_reactor_index(reactor)];
	channel->disk->channels[weft_reactor_index(reactor)] = channel;
	channel->reactor = reactor;
	weft_list_init(&channel->held);
}

static inline uint8_t access_by(const struct weft_nvme_channel *channel, unsigned slot)
{
	return atomic_load_explicit(&channel->disk->access[slot], memory_order_relaxed);
}

static inline bool is_up(const struct weft_nvme_queue *queue)
{
	return queue && queue->accepting;
}

static inline uint64_t cost_of(const struct weft_nvme_channel *channel, const struct weft_bdev_io *io,
			       unsigned slot)
{
	const struct weft_nvme_queue *queue = channel->ctrlr_channel->queues[slot];
	uint8_t access = access_by(channel, slot);
	bool by_load = atomic_load_explicit(&channel->disk->by_load, memory_order_relaxed);

	if (!is_up(queue) || !weft_nvme_is_accessible(access))
		return COST_UNUSABLE;
	return (io->scratch[WEFT_NVME_IO_FAILED_SLOTS] >> slot & 1) * COST_FAILED +
	       (access == WEFT_NVME_ANA_NON_OPTIMIZED) * COST_NON_OPTIMIZED + (by_load ? queue->load : 0);
}

static inline unsigned first_choice(struct weft_nvme_channel *channel)
{
	uint32_t ios_per_turn = atomic_load_explicit(&channel->disk->ios_per_turn, memory_order_relaxed);

	if (!ios_per_turn)
		return atomic_load_explicit(&channel->disk->preferred_slot, memory_order_relaxed);
	if (channel->turn_ios++ < ios_per_turn)
		return channel->turn_slot;
	channel->turn_ios = 1;
	return channel->turn_slot + 1;
}

/* Of the cheapest, the nearest to the first choice. NULL if no path can serve. */
static inline struct weft_nvme_queue *choose(struct weft_nvme_channel *channel, const struct weft_bdev_io *io)
{
	const struct weft_nvme_ctrlr_channel *ctrlr_channel = channel->ctrlr_channel;
	uint64_t least = COST_UNUSABLE;
	unsigned slot = first_choice(channel);

	for (unsigned i = 0; i < ctrlr_channel->slots && least; i++, slot++) {
		if (slot >= ctrlr_channel->slots)
			slot = 0;

		uint64_t cost = cost_of(channel, io, slot);

		if (cost < least) {
			least = cost;
			channel->turn_slot = slot;
		}
	}
	return least == COST_UNUSABLE ? NULL : ctrlr_channel->queues[channel->turn_slot];
}

static void review_held(struct weft_timer *timer);

static void hold(struct weft_nvme_channel *channel, struct weft_bdev_io *io, uint64_t not_before_ns)
{
	io->scratch[WEFT_NVME_IO_NOT_BEFORE_NS] = not_before_ns;
	weft_list_append(&channel->held, &io->link);
	if (!weft_timer_running(&channel->timer))
		weft_timer_start(channel->reactor, &channel->timer, HOLD_PERIOD_NS, review_held);
}

static void review_held(struct weft_timer *timer)
{
	struct weft_nvme_channel *channel = weft_container_of(timer, struct weft_nvme_channel, timer);
	struct weft_list batch = WEFT_LIST_INIT(batch);

	weft_list_splice(&batch, &channel->held);
	weft_list_for_each_safe(io, &batch, struct weft_bdev_io, link) {
		uint64_t not_before_ns = io->scratch[WEFT_NVME_IO_NOT_BEFORE_NS];

		weft_list_remove(&io->link);
		if (weft_reactor_now_ns(channel->reactor) < not_before_ns && !weft_nvme_is_stopping())
			hold(channel, io, not_before_ns);
		else if (io->scratch[WEFT_NVME_IO_MUST_FAIL])
			weft_bdev_complete(io, PATH_ERROR);
		else
			weft_nvme_route(io);
	}
}

/* An I/O waits for ANA for as long as the controller says that a transition can take. */
static bool may_wait_for_ana(const struct weft_nvme_channel *channel, struct weft_bdev_io *io)
{
	uint64_t now_ns = weft_reactor_now_ns(channel->reactor);
	uint64_t *deadline_ns = &io->scratch[WEFT_NVME_IO_ANA_DEADLINE_NS];

	if (!*deadline_ns)
		*deadline_ns = now_ns + channel->disk->ctrlr->ana_timeout_ns;
	return now_ns < *deadline_ns;
}

static bool may_come_back(const struct weft_nvme_channel *channel, struct weft_bdev_io *io, unsigned slot)
{
	uint8_t access = access_by(channel, slot);

	if (!access)
		return false;
	if (!is_up(channel->ctrlr_channel->queues[slot]))
		return weft_reactor_now_ns(channel->reactor) < channel->disk->ctrlr->awaited_until_ns[slot];
	return access != WEFT_NVME_ANA_PERSISTENT_LOSS && may_wait_for_ana(channel, io);
}

static WEFT_COLD void hold_or_fail(struct weft_nvme_channel *channel, struct weft_bdev_io *io)
{
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX && !weft_nvme_is_stopping(); slot++) {
		if (may_come_back(channel, io, slot)) {
			hold(channel, io, 0);
			return;
		}
	}
	weft_bdev_complete(io, PATH_ERROR);
}

static inline void route(struct weft_nvme_channel *channel, struct weft_bdev_io *io)
{
	struct weft_nvme_queue *queue = choose(channel, io);

	if (weft_likely(queue))
		weft_nvme_queue_submit(queue, channel->disk, io);
	else
		hold_or_fail(channel, io);
}

void weft_nvme_route(struct weft_bdev_io *io)
{
	route(weft_bdev_io_channel(io), io);
}

void weft_nvme_channel_submit(void *channel, struct weft_bdev_io *io)
{
	memset(io->scratch, 0, WEFT_NVME_IO_WORDS * sizeof(io->scratch[0]));
	route(channel, io);
}

static bool has_retries_left(const struct weft_bdev_io *io)
{
	int32_t limit = weft_nvme_get_options()->retry_count;

	return !weft_nvme_is_stopping() && (limit < 0 || io->scratch[WEFT_NVME_IO_RETRIES] < (uint64_t)limit);
}

static void retry_or_fail(struct weft_nvme_channel *channel, struct weft_bdev_io *io, uint16_t status)
{
	if (!has_retries_left(io)) {
		weft_bdev_complete(io, status);
		return;
	}
	io->scratch[WEFT_NVME_IO_RETRIES]++;
	hold(channel, io, 0);
}

/* Believes the controller at once, so that no more I/O goes that way until the log has been read. */
static void apply_ana_error(struct weft_nvme_channel *channel, struct weft_bdev_io *io,
			    struct weft_nvme_path *path)
{
	uint8_t access = access_by(channel, path->slot);

	if (weft_nvme_is_accessible(access))
		atomic_compare_exchange_strong(&channel->disk->access[path->slot], &access,
					       WEFT_NVME_ANA_CHANGING);
	weft_nvme_ask(path, WEFT_NVME_ASK_SCAN);
	if (may_wait_for_ana(channel, io))
		route(channel, io);
	else
		weft_bdev_complete(io, PATH_ERROR);
}

void weft_nvme_retry_failed(struct weft_bdev_io *io, struct weft_nvme_path *path, uint16_t status)
{
	struct weft_nvme_channel *channel = weft_bdev_io_channel(io);
	uint16_t code = status & WEFT_NVME_STATUS_MASK;

	if (code >= WEFT_NVME_ANA_LOSS && code <= WEFT_NVME_ANA_TRANSITION) {
		apply_ana_error(channel, io, path);
	} else if ((code & WEFT_NVME_STATUS_TYPE_MASK) == WEFT_NVME_INTERNAL_PATH_ERROR ||
		   code == WEFT_NVME_ABORTED_QUEUE_DELETED || code == WEFT_NVME_INVALID_NAMESPACE) {
		if (code == WEFT_NVME_INVALID_NAMESPACE)
			weft_nvme_ask(path, WEFT_NVME_ASK_SCAN);
		io->scratch[WEFT_NVME_IO_FAILED_SLOTS] |= 1U << path->slot;
		retry_or_fail(channel, io, PATH_ERROR);
	} else if ((status & WEFT_NVME_DNR) || code == WEFT_NVME_COMPARE_FAILURE ||
		   code == WEFT_NVME_ABORTED_BY_REQUEST) {
		weft_bdev_complete(io, code | (status & WEFT_NVME_DNR));
	} else {
		retry_or_fail(channel, io, code);
	}
}

void weft_nvme_retry_lost(struct weft_bdev_io *io, uint64_t quiesce_ns)
{
	struct weft_nvme_channel *channel = weft_bdev_io_channel(io);
	bool changes_blocks =
		io->op == WEFT_BDEV_WRITE || io->op == WEFT_BDEV_UNMAP || io->op == WEFT_BDEV_WRITE_ZEROES;

	/* Even a failure must wait for that time, as the host would answer it by writing again. */
	if (!has_retries_left(io))
		io->scratch[WEFT_NVME_IO_MUST_FAIL] = true;
	io->scratch[WEFT_NVME_IO_RETRIES]++;
	hold(channel, io, changes_blocks ? weft_reactor_now_ns(channel->reactor) + quiesce_ns : 0);
}
