#include "bdev/volume/trip.h"

#include "bdev/volume/engine.h"

enum {
	PIECES_AT_ONCE = 32,
	STEPS_PER_TURN = 128,
};

/* In the I/O's scratch space. */
struct __attribute__((may_alias)) ticket {
	struct weft_msg msg;
	uint16_t status;
};
WEFT_BDEV_ASSERT_FITS_SCRATCH(struct ticket);

struct trip {
	struct weft_bdev_io *io;
	struct weft_store *store;
	struct weft_layer *layer; /* the volume's when it arrived, so that a snapshot has all of it or none */
	uint64_t start, next, end; /* bytes of the volume */
	unsigned pieces;
	uint16_t status;
	bool is_stepping, is_waiting;
	struct weft_waiter waiter;
	struct weft_task task;
};

static void come_back(struct weft_msg *msg)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(msg);
	uint16_t status = weft_container_of(msg, struct ticket, msg)->status;

	if (weft_bdev_io_reads(io) && status == WEFT_NVME_SUCCESS)
		weft_lane_read_on(io);
	else
		weft_bdev_complete(io, status);
}

static void send_back(struct weft_bdev_io *io, uint16_t status)
{
	const struct weft_volume_channel *channel = weft_bdev_io_channel(io);
	struct ticket *ticket = (struct ticket *)io->scratch;

	ticket->status = status;
	weft_reactor_post(channel->lane->reactor, &ticket->msg, come_back);
}

static void end(struct weft_waiter *waiter, uint16_t status)
{
	struct trip *trip = weft_container_of(waiter, struct trip, waiter);

	/* A host that has seen its write end may ask at once how full the store is. */
	weft_space_publish(trip->store);
	send_back(trip->io, status);
	trip->store->trips--;
	free(trip);
}

/* Even a trip that has changed nothing may rest on another's change, such as a block that is zeroes already.
 */
static void await_log(struct trip *trip)
{
	struct weft_store *store = trip->store;

	if ((trip->status & WEFT_NVME_STATUS_MASK) == WEFT_NVME_CAPACITY_EXCEEDED) {
		weft_counter_add(&store->space.refused_writes, 1);
		weft_sweep_all_covered(store);
	}
	if (trip->status ||
	    !(trip->io->flags & WEFT_BDEV_FUA ? weft_log_await_durable
					      : weft_log_await_write)(store, &trip->waiter, end))
		end(&trip->waiter, trip->status);
}

static void go_on(struct trip *trip);

static void piece_done(struct weft_store *store, void *owner, uint16_t status)
{
	struct trip *trip = owner;

	trip->pieces--;
	trip->status = trip->status ?: status;
	go_on(trip);
}

static void woken(struct weft_waiter *waiter, uint16_t status)
{
	struct trip *trip = weft_container_of(waiter, struct trip, waiter);

	trip->is_waiting = false;
	trip->status = trip->status ?: status;
	go_on(trip);
}

static void next_turn(struct weft_task *task)
{
	woken(&weft_container_of(task, struct trip, task)->waiter, WEFT_NVME_SUCCESS);
}

static void start_piece(struct trip *trip, enum weft_piece_kind kind, uint64_t end_bytes)
{
	uint32_t chunk_bytes = trip->store->geometry.chunk_bytes, from = trip->next % chunk_bytes;
	struct weft_piece_order order = {
		.kind = kind,
		.layer = trip->layer,
		.chunk = (uint32_t)(trip->next / chunk_bytes),
		.from = from,
		.to = (uint32_t)WEFT_MIN(from + (end_bytes - trip->next), chunk_bytes),
		.host = trip->io,
		.host_offset = trip->next - trip->start,
		.done = piece_done,
		.owner = trip,
	};

	trip->next += order.to - from;
	trip->pieces++;
	weft_piece_start(trip->store, &order);
}

/* False if its chunks must be erased one by one. */
static bool erase_span(struct trip *trip, uint32_t span)
{
	struct weft_store *store = trip->store;
	struct weft_layer *layer = trip->layer;
	uintptr_t old = weft_map_get(&layer->map, span);
	uintptr_t slot = weft_lookup_span_beneath(layer, NULL, span) ? weft_run_at(0) : 0;

	if (old == slot)
		return true;
	if (!weft_log_has_room(store, 1) || weft_pieces_touch_span(&store->pieces, layer, span) ||
	    weft_layer_span_is_guarded(layer, span) || (!old && weft_space_check_metadata(store, 0, 1)) ||
	    !weft_map_reach(&layer->map, span))
		return false;
	weft_reclaim_span(store, layer, span);
	weft_layer_set_span(store, layer, span, slot);
	weft_log_span(store, layer, span, slot, 0);
	weft_sweep_note_cover(store, layer, WEFT_SPAN_CHUNKS);
	return true;
}

static void erase_next(struct trip *trip)
{
	const struct weft_geometry *geometry = &trip->store->geometry;
	uint64_t span_bytes = (uint64_t)geometry->chunk_bytes << WEFT_SPAN_SHIFT,
		 left = trip->end - trip->next;
	uint64_t lead = trip->next % geometry->block_bytes;

	if (lead || left < geometry->block_bytes)
		start_piece(trip, WEFT_PIECE_WRITE,
			    WEFT_MIN(trip->end, trip->next - lead + geometry->block_bytes));
	else if (trip->next % span_bytes == 0 && left >= span_bytes &&
		 erase_span(trip, (uint32_t)(trip->next / span_bytes)))
		trip->next += span_bytes;
	else
		start_piece(trip, WEFT_PIECE_ERASE, trip->end - trip->end % geometry->block_bytes);
}

static bool can_step(const struct trip *trip)
{
	return trip->next < trip->end && !trip->status && !trip->is_waiting && trip->pieces < PIECES_AT_ONCE;
}

static void go_on(struct trip *trip)
{
	struct weft_store *store = trip->store;

	if (trip->is_stepping)
		return;
	trip->is_stepping = true;
	for (unsigned steps = 0; can_step(trip); steps++) {
		if (steps == STEPS_PER_TURN) {
			trip->is_waiting = true;
			weft_reactor_defer(store->home, &trip->task);
		} else if (!weft_log_has_room(store, 1)) {
			trip->is_waiting = true;
			weft_log_await_room(store, &trip->waiter, woken);
		} else if (trip->io->op == WEFT_BDEV_WRITE) {
			start_piece(trip, WEFT_PIECE_WRITE, trip->end);
		} else {
			erase_next(trip);
		}
	}
	trip->is_stepping = false;
	if (trip->pieces || trip->is_waiting)
		return;
	if (--trip->layer->trips == 0 && store->catalog.transaction)
		weft_store_wake(store);
	await_log(trip);
}

static void arrive(struct weft_msg *msg)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(msg);
	const struct weft_volume *volume = weft_bdev_io_volume(io);
	unsigned shift = volume->store->geometry.sector_shift;

	if (!weft_bdev_io_reads(io) && !volume->writable_layer) {
		send_back(io, WEFT_NVME_WRITE_PROTECTED | WEFT_NVME_DNR);
		return;
	}

	struct trip *trip = malloc(sizeof(*trip));

	if (!trip) {
		send_back(io, WEFT_NVME_INTERNAL_ERROR);
		return;
	}
	*trip = (struct trip){ .io = io,
			       .store = volume->store,
			       .layer = volume->layer,
			       .start = io->lba << shift,
			       .next = io->lba << shift,
			       .end = (io->lba + io->blocks) << shift };
	weft_task_init(&trip->task, next_turn);
	trip->store->trips++;
	if (weft_bdev_io_reads(io)) {
		await_log(trip);
		return;
	}
	trip->layer->trips++;
	go_on(trip);
}

void weft_trip_begin(struct weft_bdev_io *io)
{
	struct ticket *ticket = memset(io->scratch, 0, sizeof(*ticket));

	weft_reactor_post(weft_bdev_io_volume(io)->store->home, &ticket->msg, arrive);
}
