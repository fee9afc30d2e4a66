/* What drives a store on its home reactor, and how control threads reach it there. */
#include <errno.h>

#include "bdev/volume/transaction.h"
#include "util/iov.h"
#include "util/log.h"

#define TICK_NS WEFT_NS_PER_SEC

struct vigil {
	struct weft_home_call call;
	struct weft_list link;
	bool (*is_met)(struct weft_store *store, void *arg);
	void *arg;
	unsigned ticks_left; /* 0 for no limit */
};

void weft_store_wake(struct weft_store *store)
{
	store->wakes++;
	if (store->is_running && !store->is_finished)
		weft_reactor_defer(store->home, &store->advance);
}

static void end_vigil(struct vigil *vigil, uint16_t status)
{
	weft_list_remove(&vigil->link);
	weft_home_return(&vigil->call, status);
}

static void try_again(struct weft_store *store)
{
	store->log.has_failed = store->checkpoint.has_failed = false;
	store->reclaim.has_failed = store->sweep.has_failed = false;
	weft_store_wake(store);
}

void weft_store_hurry(struct weft_store *store)
{
	bool needs_seal = store->log.last_change > store->log.sealed && !store->log.is_seal_due;
	bool needs_barrier = !weft_reclaim_is_done(&store->reclaim) && !store->reclaim.is_due;

	store->log.is_seal_due |= needs_seal;
	store->reclaim.is_due |= needs_barrier;
	if (needs_seal || needs_barrier)
		weft_store_wake(store);
}

static void tick(struct weft_timer *timer)
{
	struct weft_store *store = weft_container_of(timer, struct weft_store, tick);

	weft_store_hurry(store);
	weft_sweep_tick(store);
	weft_list_for_each_safe(vigil, &store->vigils, struct vigil, link) {
		if (vigil->ticks_left == 1)
			end_vigil(vigil, WEFT_NVME_SUCCESS);
		else if (vigil->ticks_left && vigil->ticks_left--)
			weft_store_tick_later(store);
	}
	try_again(store);
}

void weft_store_tick_later(struct weft_store *store)
{
	if (store->is_running && !store->is_finishing && !weft_timer_running(&store->tick))
		weft_timer_start(store->home, &store->tick, TICK_NS, tick);
}

static void check_vigils(struct weft_store *store)
{
	weft_list_for_each_safe(vigil, &store->vigils, struct vigil, link) {
		if (store->is_stopping)
			end_vigil(vigil, WEFT_NVME_ABORTED_BY_REQUEST);
		else if (vigil->is_met(store, vigil->arg))
			end_vigil(vigil, WEFT_NVME_SUCCESS);
		else if (store->failure)
			end_vigil(vigil, store->failure);
	}
	store->failure = WEFT_NVME_SUCCESS;
}

static void report_finished(struct weft_fence *fence)
{
	weft_reactor_post(weft_admin_reactor(), &fence->store->finish, weft_store_finished);
}

static void try_to_finish(struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;

	if (!(weft_log_is_sealed(log) || (log->has_failed && weft_log_is_idle(log))) ||
	    !weft_checkpoint_is_idle(&store->checkpoint) || !weft_reclaim_is_idle(&store->reclaim))
		return;
	store->is_finished = true;
	weft_task_cancel(&store->advance);
	weft_timer_stop(store->home, &store->tick);
	/* Proves that no reactor is still inside its lane. */
	weft_fence_all(&store->last_fence, store, report_finished);
}

static bool is_awaited(const struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;

	return !weft_list_empty(&log->awaiting_write) || !weft_list_empty(&log->awaiting_durable) ||
	       !weft_list_empty(&log->awaiting_room) || weft_reclaim_is_awaited(&store->reclaim);
}

/* A checkpoint that has failed must first find out where that leaves it. */
static bool is_suspended(const struct weft_store *store)
{
	return store->pace == WEFT_PACE_PAUSED && !is_awaited(store) && !store->checkpoint.status;
}

uint64_t weft_store_oldest_io_ns(const struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;
	uint64_t now_ns = weft_reactor_now_ns(store->home);
	uint64_t start_ns = log->seal_step == WEFT_SEAL_FLUSHING ? log->flush.start_ns : now_ns;

	for (unsigned i = 0; i < WEFT_COPIES; i++)
		start_ns = WEFT_MIN(start_ns, log->writers[i].is_busy ? log->writers[i].io.start_ns : now_ns);
	/* They are all begun together. Before its flush it waits for the log instead. */
	if (!weft_checkpoint_is_idle(&store->checkpoint) && store->checkpoint.step != WEFT_CHECKPOINT_FLUSH)
		start_ns = WEFT_MIN(start_ns, store->checkpoint.ios[0].io.start_ns ?: now_ns);
	return now_ns - start_ns;
}

/* Under steady load the log always has I/O, but then hosts wait for it anyway. */
bool weft_store_is_calm(const struct weft_store *store)
{
	return !store->sweep.pieces && !store->reclaim.clearing &&
	       (weft_log_is_idle(&store->log) || is_awaited(store)) &&
	       !(weft_checkpoint_is_running(&store->checkpoint) &&
		 !weft_list_empty(&store->log.awaiting_room));
}

bool weft_store_is_resting(const struct weft_store *store)
{
	return is_suspended(store) && !store->trips && weft_log_is_idle(&store->log) &&
	       weft_checkpoint_is_idle(&store->checkpoint) && weft_reclaim_is_idle(&store->reclaim) &&
	       weft_sweep_is_idle(&store->sweep);
}

void weft_store_set_pace(struct weft_store *store, enum weft_store_pace pace)
{
	store->pace = pace;
	if (pace != WEFT_PACE_FULL)
		return;
	weft_store_tick_later(store);
	weft_store_wake(store);
}

static void advance(struct weft_task *task)
{
	struct weft_store *store = weft_container_of(task, struct weft_store, advance);

	if (is_suspended(store))
		return;
	if (store->is_unused && !store->is_finishing && weft_sweep_is_idle(&store->sweep))
		store->is_finishing = true;
	if (!store->is_read_only) {
		weft_transaction_advance(store);
		weft_sweep_advance(store);
		weft_checkpoint_advance(store);
	}
	weft_reclaim_advance(store);
	weft_log_advance(store);
	weft_space_publish(store);
	check_vigils(store);
	if (store->is_finishing)
		try_to_finish(store);
}

/* ---- The store's own I/O ---- */

void weft_store_write(struct weft_store *store, struct weft_bdev_io *io, const struct iovec *buffer,
		      uint64_t offset_bytes, void (*done)(struct weft_bdev_io *io))
{
	io->done = done;
	io->iov = buffer;
	io->iov_count = 1;
	io->region = store->region;
	io->op = WEFT_BDEV_WRITE;
	io->lba = offset_bytes >> store->geometry.base_shift;
	io->blocks = buffer->iov_len >> store->geometry.base_shift;
	weft_bdev_submit(store->channel, io);
}

void weft_store_flush(struct weft_store *store, struct weft_bdev_io *io,
		      void (*done)(struct weft_bdev_io *io))
{
	*io = (struct weft_bdev_io){ .done = done, .op = WEFT_BDEV_FLUSH };
	weft_bdev_submit(store->channel, io);
}

static const char *cause_of(uint16_t status)
{
	switch (status & WEFT_NVME_STATUS_MASK) {
	case WEFT_NVME_CAPACITY_EXCEEDED:
		return "there is no space";
	case WEFT_NVME_WRITE_FAULT:
		return "a write failed";
	case WEFT_NVME_UNRECOVERED_READ_ERROR:
		return "a block cannot be read, or its map is damaged";
	case WEFT_NVME_INTERNAL_ERROR:
		return "memory is short, or the device has failed";
	default:
		return "an I/O failed";
	}
}

void weft_store_log_failure(const struct weft_store *store, const char *step, uint16_t status)
{
	weft_log_limited(WEFT_LOG_ERROR, "volume store %s on bdev %s cannot %s: %s (status 0x%x)",
			 store->catalog.store_name, weft_bdev_get_info(store->base)->name, step,
			 cause_of(status), status & WEFT_NVME_STATUS_MASK);
}

void weft_store_report_failure(struct weft_store *store, const char *step, uint16_t status)
{
	weft_store_log_failure(store, step, status);
	store->failure = status;
	weft_store_tick_later(store);
	weft_store_wake(store);
}

int weft_store_fail(const struct weft_store *store, uint16_t status, struct weft_error *error)
{
	const char *base = weft_bdev_get_info(store->base)->name;

	if (status == WEFT_NVME_SUCCESS)
		return 0;
	if (store->is_closing)
		return weft_fail(error, -ENODEV, "the volume store on bdev %s has been closed", base);
	return weft_fail(error,
			 (status & WEFT_NVME_STATUS_MASK) == WEFT_NVME_CAPACITY_EXCEEDED ? -ENOSPC : -EIO,
			 "the volume store on bdev %s could not finish, because %s (status 0x%x)", base,
			 cause_of(status), status & WEFT_NVME_STATUS_MASK);
}

bool weft_store_clearing_op(const struct weft_store *store, enum weft_clear_method method,
			    enum weft_bdev_op *op)
{
	*op = method == WEFT_CLEAR_WRITE_ZEROES ? WEFT_BDEV_WRITE_ZEROES : WEFT_BDEV_UNMAP;
	return method != WEFT_CLEAR_NONE && weft_bdev_get_info(store->base)->ops & 1U << *op;
}

/* ---- Calls ---- */

static void run_call(struct weft_msg *msg)
{
	struct weft_home_call *call = weft_container_of(msg, struct weft_home_call, msg);

	call->run(call);
}

static void mark_over(struct weft_msg *msg)
{
	weft_container_of(msg, struct weft_home_call, msg)->is_over = true;
}

static bool is_over(void *call)
{
	return ((struct weft_home_call *)call)->is_over;
}

uint16_t weft_home_call(struct weft_store *store, struct weft_home_call *call,
			void (*run)(struct weft_home_call *call))
{
	*call = (struct weft_home_call){ .store = store, .run = run };
	weft_reactor_post(store->home, &call->msg, run_call);
	weft_admin_wait_until(is_over, call);
	return call->status;
}

void weft_home_return(struct weft_home_call *call, uint16_t status)
{
	weft_space_publish(call->store);
	call->status = status;
	weft_reactor_post(weft_admin_reactor(), &call->msg, mark_over);
}

static void begin_vigil(struct weft_home_call *call)
{
	struct vigil *vigil = weft_container_of(call, struct vigil, call);

	weft_list_append(&call->store->vigils, &vigil->link);
	if (vigil->ticks_left)
		weft_store_tick_later(call->store);
	call->store->failure = WEFT_NVME_SUCCESS;
	try_again(call->store);
}

uint16_t weft_home_await(struct weft_store *store, bool (*is_met)(struct weft_store *store, void *arg),
			 void *arg, unsigned most_sec)
{
	struct vigil vigil = { .is_met = is_met, .arg = arg, .ticks_left = most_sec };

	return weft_home_call(store, &vigil.call, begin_vigil);
}

static void start(struct weft_home_call *call)
{
	struct weft_store *store = call->store;

	weft_task_init(&store->advance, advance);
	store->is_running = true;
	weft_sweep_review_all(store);
	weft_store_wake(store);
	weft_home_return(call, WEFT_NVME_SUCCESS);
}

void weft_home_start(struct weft_store *store)
{
	struct weft_home_call call;

	weft_home_call(store, &call, start);
}

void weft_home_start_paused(struct weft_store *store)
{
	weft_task_init(&store->advance, advance);
	store->pace = WEFT_PACE_PAUSED;
	store->is_running = true;
}

static void stop(struct weft_msg *msg)
{
	struct weft_store *store = weft_container_of(msg, struct weft_store, stop);

	store->is_stopping = true;
	weft_store_wake(store);
}

void weft_home_stop(struct weft_store *store)
{
	weft_reactor_post(store->home, &store->stop, stop);
}

/* A piece of the sweep may still need a barrier or a checkpoint, so those go on until it has ended. */
static void finish(struct weft_msg *msg)
{
	struct weft_store *store = weft_container_of(msg, struct weft_store, finish);

	if (!store->is_running) {
		weft_reactor_post(weft_admin_reactor(), msg, weft_store_finished);
		return;
	}
	store->is_unused = true;
	try_again(store);
}

void weft_home_finish(struct weft_store *store)
{
	weft_reactor_post(store->home, &store->finish, finish);
}
