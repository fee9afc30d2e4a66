#include <errno.h>

#include "bdev/volume/engine.h"
#include "bdev/volume/work.h"
#include "util/iov.h"

struct piece;
typedef void step(struct piece *piece);

struct piece {
	struct weft_piece_order order;
	struct weft_store *store;
	struct weft_chunk_work *work;
	struct weft_waiter waiter;
	step *next; /* after the wait or the I/O, unless that fails */
	uint16_t blocks, locked;
	uint16_t fresh;   /* that get data which the log must vouch for */
	uint16_t marks;   /* that become zeroes */
	uint16_t to_read; /* into the bounce buffer */
	uint16_t guarded; /* by a fold, until its record takes that over */
	uint32_t place, sum;
	char *bounce; /* an image of the chunk */
	struct weft_bdev_io io;
	union {
		struct iovec iov[WEFT_BDEV_IOV_MAX];
		struct weft_fence fence;
	};
};

static struct weft_entry own_entry(const struct piece *piece)
{
	return weft_layer_get(piece->store, piece->order.layer, piece->order.chunk);
}

static uint16_t blocks_between(const struct weft_geometry *geometry, uint32_t from, uint32_t to)
{
	return (uint16_t)((2U << ((to - 1) >> geometry->block_shift)) -
			  (1U << (from >> geometry->block_shift)));
}

static void give_back_bounce(struct piece *piece)
{
	struct weft_pieces *pieces = &piece->store->pieces;

	if (!piece->bounce)
		return;
	pieces->bounces_taken &=
		~(1U << (piece->bounce - weft_store_buffer(piece->store, WEFT_BOUNCE_BUFFERS)) /
				WEFT_CHUNK_BYTES_MAX);
	piece->bounce = NULL;

	struct weft_list *waiters = &pieces->awaiting_bounce[weft_list_empty(&pieces->awaiting_bounce[0])];

	if (!weft_list_empty(waiters))
		weft_waiters_wake_first(waiters, WEFT_NVME_SUCCESS);
}

static void end(struct piece *piece, uint16_t status)
{
	struct weft_piece_order order = piece->order;
	struct weft_chunk_work *work = piece->work;
	struct weft_store *store = piece->store;

	if (piece->guarded) {
		struct weft_entry entry = own_entry(piece);

		entry.zero &= ~piece->guarded;
		weft_layer_set(store, order.layer, order.chunk, entry);
	}
	give_back_bounce(piece);
	work->locked &= ~piece->locked;
	if (piece->locked)
		weft_waiters_wake(&work->waiters, WEFT_NVME_SUCCESS);
	weft_work_leave(store, work);
	free(piece);
	order.done(store, order.owner, status);
}

static void succeed(struct piece *piece)
{
	end(piece, WEFT_NVME_SUCCESS);
}

/* ---- Waiting. Each of these returns true if the piece has gone off to wait, or has ended. ---- */

static void go_on(struct piece *piece, uint16_t status)
{
	if (status)
		end(piece, status);
	else
		piece->next(piece);
}

static void woken(struct weft_waiter *waiter, uint16_t status)
{
	go_on(weft_container_of(waiter, struct piece, waiter), status);
}

static void io_done(struct weft_bdev_io *io)
{
	go_on(weft_container_of(io, struct piece, io), io->status);
}

static void fenced(struct weft_fence *fence)
{
	go_on(weft_container_of(fence, struct piece, fence), WEFT_NVME_SUCCESS);
}

/* For the layer's writes in place that are in flight. */
static void await_writes(struct piece *piece, step *next)
{
	piece->next = next;
	weft_fence_writes(&piece->fence, piece->store, piece->order.layer, fenced);
}

static bool wait_in(struct piece *piece, struct weft_list *waiters, step *again)
{
	piece->next = again;
	weft_waiter_add(waiters, &piece->waiter, woken);
	return true;
}

static bool waits_for_room(struct piece *piece, step *again)
{
	if (weft_log_has_room(piece->store, 1))
		return false;
	piece->next = again;
	weft_log_await_room(piece->store, &piece->waiter, woken);
	return true;
}

static bool waits_for_bounce(struct piece *piece, step *again)
{
	struct weft_pieces *pieces = &piece->store->pieces;
	unsigned index = (unsigned)__builtin_ctz(~pieces->bounces_taken);

	if (piece->bounce)
		return false;
	if (index == WEFT_BOUNCES)
		return wait_in(piece, &pieces->awaiting_bounce[!piece->order.host], again);
	pieces->bounces_taken |= 1U << index;
	piece->bounce = weft_store_buffer(piece->store, WEFT_BOUNCE_BUFFERS + index);
	return false;
}

/* `status` is as from weft_space_take(). */
static bool waits_for_space(struct piece *piece, int status, step *again)
{
	if (status == 0)
		return false;
	piece->next = again;
	if (status != -EAGAIN || !weft_reclaim_has_space_coming(piece->store)) {
		end(piece, WEFT_NVME_CAPACITY_EXCEEDED | WEFT_NVME_DNR);
	} else if (piece->order.hidden) {
		/* A sweep must not wait for space that only it can bring back. Its next pass tries again. */
		piece->store->sweep.needs_barrier = true;
		succeed(piece);
	} else {
		weft_reclaim_await_space(piece->store, &piece->waiter, woken);
	}
	return true;
}

static bool waits_for_place(struct piece *piece, step *again)
{
	bool is_whole = piece->fresh == piece->store->geometry.all_blocks;

	return waits_for_space(piece, weft_work_place(piece->store, piece->work, is_whole, &piece->place),
			       again);
}

/* ---- Data ---- */

/* The next blocks in a row of `to_read`, as bytes of the chunk. */
static void take_stretch(struct piece *piece, uint32_t *from, uint32_t *to)
{
	unsigned first = (unsigned)__builtin_ctz(piece->to_read);
	unsigned count = (unsigned)__builtin_ctz(~((unsigned)piece->to_read >> first));

	piece->to_read &= (uint16_t)(UINT32_MAX << (first + count));
	*from = first << piece->store->geometry.block_shift;
	*to = (first + count) << piece->store->geometry.block_shift;
}

static void use_bounce(struct piece *piece, uint32_t from, uint32_t to)
{
	piece->iov[0] = (struct iovec){ piece->bounce + from, to - from };
	piece->io.iov = piece->iov;
	piece->io.iov_count = 1;
	piece->io.region = piece->store->region;
}

/* Starts a read of the next stretch as it shows through the layer, unless none is left. */
static bool reads_on(struct piece *piece, step *again)
{
	while (piece->to_read) {
		uint32_t from, to;

		take_stretch(piece, &from, &to);
		use_bounce(piece, from, to);
		piece->io.done = io_done;
		piece->next = again;
		if (weft_lane_read_layer(piece->store, piece->order.layer, &piece->io,
					 weft_store_offset(piece->store, piece->order.chunk) + from))
			return true;
		if (piece->io.status) {
			end(piece, piece->io.status);
			return true;
		}
	}
	return false;
}

/* `io` has its vector. */
static void write_out(struct piece *piece, uint32_t from, uint32_t to, step *next)
{
	struct weft_store *store = piece->store;
	struct weft_bdev_io *io = &piece->io;

	io->done = io_done;
	io->op = WEFT_BDEV_WRITE;
	io->flags = piece->order.host ? piece->order.host->flags & WEFT_BDEV_FUA : 0;
	io->lba = (weft_store_offset(store, piece->place) + from) >> store->geometry.base_shift;
	io->blocks = (to - from) >> store->geometry.base_shift;
	piece->next = next;
	weft_bdev_submit(store->channel, io);
}

static void sum_bounce(struct piece *piece)
{
	const struct weft_geometry *geometry = &piece->store->geometry;

	if (piece->store->has_cache)
		piece->sum = weft_sum_blocks(geometry, 0, piece->fresh, 0,
					     &(struct iovec){ piece->bounce, geometry->chunk_bytes }, 0);
}

/* ---- The map ---- */

/* Returns true as the waits do. */
static bool cannot_set_yet(struct piece *piece, step *again)
{
	give_back_bounce(piece);
	if (waits_for_room(piece, again))
		return true;
	if (weft_layer_prepare(piece->store, piece->order.layer, piece->order.chunk))
		return false;
	end(piece, WEFT_NVME_INTERNAL_ERROR);
	return true;
}

/* A call may have shrunk, moved or deleted the layer since the sweep chose it. */
static bool is_moot(const struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;

	return order->hidden &&
	       (order->layer->parent != order->hidden || weft_layer_is_doomed(order->layer) ||
		order->chunk >= order->layer->inherited_chunks);
}

static void add_blocks(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;

	if (!(piece->fresh | piece->marks) || is_moot(piece)) {
		succeed(piece);
		return;
	}
	if (cannot_set_yet(piece, add_blocks))
		return;

	struct weft_entry entry = own_entry(piece);

	if (piece->fresh)
		entry.place = piece->place;
	entry.valid |= piece->fresh;
	entry.zero |= piece->fresh | piece->marks;
	weft_work_hand_over(piece->work, entry.place);
	weft_layer_set(piece->store, order->layer, order->chunk, entry);
	weft_log_chunk(piece->store, order->layer, order->chunk, entry, piece->fresh, piece->sum, 0);
	weft_sweep_note_cover(piece->store, order->layer, 1);
	succeed(piece);
}

/* ---- Writes ---- */

/* The fresh blocks that the host's data does not fill. */
static uint16_t ragged_blocks(const struct piece *piece)
{
	const struct weft_geometry *geometry = &piece->store->geometry;
	uint32_t from = piece->order.from, to = piece->order.to;
	unsigned ragged = 0;

	if (from % geometry->block_bytes)
		ragged |= 1U << (from >> geometry->block_shift);
	if (to % geometry->block_bytes)
		ragged |= 1U << (to >> geometry->block_shift);
	return (uint16_t)ragged & piece->fresh;
}

static void write_through_bounce(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	const struct weft_geometry *geometry = &piece->store->geometry;
	uint32_t from = order->from, to = order->to;

	if (waits_for_bounce(piece, write_through_bounce) || reads_on(piece, write_through_bounce))
		return;
	if (order->host->op == WEFT_BDEV_WRITE)
		weft_iov_read(order->host->iov, order->host_offset, piece->bounce + from, to - from);
	else
		memset(piece->bounce + from, 0, to - from);
	if (piece->fresh >> (from >> geometry->block_shift) & 1)
		from -= from % geometry->block_bytes;
	if (piece->fresh >> ((to - 1) >> geometry->block_shift) & 1)
		to = (uint32_t)weft_round_up(to, geometry->block_bytes);
	sum_bounce(piece);
	use_bounce(piece, from, to);
	write_out(piece, from, to, add_blocks);
}

static void write_from_host(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	const struct weft_geometry *geometry = &piece->store->geometry;

	if (piece->store->has_cache)
		piece->sum = weft_sum_blocks(
			geometry, 0, piece->fresh, order->from >> geometry->block_shift, order->host->iov,
			(ptrdiff_t)order->host_offset - order->from % geometry->block_bytes);
	piece->io.iov = piece->iov;
	piece->io.iov_count = (uint8_t)weft_iov_slice(piece->iov, order->host->iov, order->host_offset,
						      order->to - order->from);
	piece->io.region = order->host->region;
	write_out(piece, order->from, order->to, add_blocks);
}

static uint64_t block_at(const struct piece *piece, unsigned index)
{
	return ((uint64_t)piece->order.chunk << piece->store->geometry.chunk_shift) + index;
}

static void begin_write(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	const struct weft_layer *parent = order->layer->parent;
	bool has_data = order->host->op == WEFT_BDEV_WRITE;

	piece->fresh = piece->blocks & ~own_entry(piece).valid;
	piece->to_read = ragged_blocks(piece);
	/* The rest of the block may still be on its way into the snapshot that has just been taken. */
	if (piece->to_read && parent && !parent->is_still) {
		wait_in(piece, &piece->store->pieces.awaiting_stillness, begin_write);
		return;
	}
	if (!has_data &&
	    weft_place_is_zero(weft_lookup_above(&piece->store->geometry, order->layer, NULL,
						 block_at(piece, __builtin_ctz(piece->blocks)), 1))) {
		succeed(piece);
		return;
	}
	if (waits_for_place(piece, begin_write))
		return;
	if (has_data && !piece->to_read)
		write_from_host(piece);
	else
		write_through_bounce(piece);
}

/* ---- Erasing ---- */

/* Items for data have room from the start, unless the store was imported with too little. */
static int check_items(const struct piece *piece, struct weft_entry old)
{
	const struct weft_store *store = piece->store;
	uintptr_t slot = weft_map_get(&piece->order.layer->map, piece->order.chunk >> WEFT_SPAN_SHIFT);

	if (weft_slot_is_run(slot) && (store->space.metadata_lack || !old.place))
		return weft_space_check_metadata(store, 0, WEFT_SPAN_CHUNKS);
	return weft_entry_cover(old) ? 0 : weft_space_check_metadata(store, 0, 1);
}

static void erase(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	struct weft_store *store = piece->store;
	struct weft_entry old = own_entry(piece), entry = old;

	entry.valid &= ~piece->blocks;
	entry.zero = (entry.zero & ~piece->blocks) |
		     (weft_lookup_beneath(store, order->layer, order->chunk) & piece->blocks);
	if (!entry.valid)
		entry.place = 0;
	if (entry.valid == old.valid && entry.zero == old.zero) {
		succeed(piece);
		return;
	}
	if (waits_for_space(piece, check_items(piece, old), erase))
		return;
	if (cannot_set_yet(piece, erase))
		return;
	weft_layer_set(store, order->layer, order->chunk, entry);
	weft_log_chunk(store, order->layer, order->chunk, entry, 0, 0, 0);
	weft_sweep_note_cover(store, order->layer, 1);
	if (old.place && !entry.place)
		weft_reclaim_chunks(store, order->layer, old.place, 1);
	/* A write in place that is still in flight must not land on the next first write, whose sum it would
	 * spoil. */
	if (entry.place && entry.valid != old.valid)
		await_writes(piece, succeed);
	else
		succeed(piece);
}

/* ---- Copying, for both of the sweep's kinds ---- */

static void take_over_chunk(struct piece *piece);

static void write_copies(struct piece *piece)
{
	uint32_t from, to;

	if (!piece->to_read) {
		(piece->order.kind == WEFT_PIECE_FOLD ? take_over_chunk : add_blocks)(piece);
		return;
	}
	take_stretch(piece, &from, &to);
	use_bounce(piece, from, to);
	write_out(piece, from, to, write_copies);
}

static void read_copies(struct piece *piece)
{
	if (waits_for_bounce(piece, read_copies) || reads_on(piece, read_copies))
		return;
	sum_bounce(piece);
	piece->to_read = piece->fresh;
	write_copies(piece);
}

static void place_copies(struct piece *piece)
{
	if (!waits_for_place(piece, place_copies))
		read_copies(piece);
}

static void begin_copy(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	const struct weft_geometry *geometry = &piece->store->geometry;
	const struct weft_layer *stop = order->hidden ? order->hidden->parent : order->stop;
	unsigned count = 1U << geometry->chunk_shift, own = weft_entry_cover(own_entry(piece));

	for (unsigned i = 0; i < count && !is_moot(piece);) {
		struct weft_place place =
			weft_lookup_above(geometry, order->layer, stop, block_at(piece, i), count - i);
		uint16_t blocks = (uint16_t)((((1U << place.count) - 1) << i) & ~own);

		if (place.kind == WEFT_PLACE_ZERO)
			piece->marks |= blocks;
		else if (place.kind != WEFT_PLACE_HOLE &&
			 (place.kind != WEFT_PLACE_OUTSIDE || order->copies_outside))
			piece->fresh |= blocks;
		i += place.count;
	}
	piece->to_read = piece->fresh;
	(piece->fresh ? place_copies : add_blocks)(piece);
}

/* ---- Folding ---- */

static void take_over_chunk(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	struct weft_store *store = piece->store;

	if (is_moot(piece)) {
		succeed(piece);
		return;
	}
	if (cannot_set_yet(piece, take_over_chunk))
		return;
	if (!weft_layer_prepare(store, order->hidden, order->chunk)) {
		end(piece, WEFT_NVME_INTERNAL_ERROR);
		return;
	}

	struct weft_entry own = own_entry(piece), old = weft_layer_get(store, order->hidden, order->chunk);
	uint16_t shown = old.valid & ~weft_entry_cover(own), marks = old.zero & ~weft_entry_cover(own);
	struct weft_entry entry = { shown ? old.place : own.place, (uint16_t)(own.valid | shown), own.zero };
	uint32_t spare = shown ? own.place : old.place;

	if (marks)
		entry.zero |= marks & weft_lookup_beneath(store, order->hidden, order->chunk);
	weft_store_begin_change(store);
	weft_layer_set(store, order->layer, order->chunk, entry);
	weft_layer_set(store, order->hidden, order->chunk, (struct weft_entry){ 0 });
	weft_store_end_change(store);
	weft_log_chunk(store, order->layer, order->chunk, entry, piece->fresh, piece->sum,
		       WEFT_RECORD_FROM_PARENT);
	if (spare)
		weft_reclaim_chunks(store, order->layer, spare, 1);
	piece->guarded = 0;
	succeed(piece);
}

/*
 * Where both have data, the layer's blocks are copied into the parent's chunk, which is usually fuller and
 * part of a run.
 */
static void begin_fold(struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;
	struct weft_entry own = own_entry(piece),
			  old = weft_layer_get(piece->store, order->hidden, order->chunk);

	if (is_moot(piece) || !own.valid || !(old.valid & ~weft_entry_cover(own))) {
		take_over_chunk(piece);
		return;
	}
	piece->place = old.place;
	piece->fresh = piece->to_read = piece->guarded = own.valid;
	own.zero |= own.valid;
	weft_layer_set(piece->store, order->layer, order->chunk, own);
	if (order->layer->is_still)
		read_copies(piece);
	else
		await_writes(piece, read_copies);
}

/* ---- Locking ---- */

static bool is_guarded(const struct piece *piece)
{
	const struct weft_piece_order *order = &piece->order;

	return weft_entry_guarded(own_entry(piece)) & piece->blocks ||
	       (order->hidden &&
		weft_entry_guarded(weft_layer_get(piece->store, order->hidden, order->chunk)));
}

static void begin(struct piece *piece)
{
	static step *const first_steps[] = { [WEFT_PIECE_WRITE] = begin_write,
					     [WEFT_PIECE_ERASE] = erase,
					     [WEFT_PIECE_COPY] = begin_copy,
					     [WEFT_PIECE_FOLD] = begin_fold };

	piece->next = begin;
	if (is_guarded(piece) && weft_log_await_durable(piece->store, &piece->waiter, woken))
		return;
	/* Nor may data be written before a new log has begun, or it could make an old record's sum right
	 * again. */
	if (!waits_for_room(piece, begin))
		first_steps[piece->order.kind](piece);
}

static void lock(struct piece *piece)
{
	struct weft_chunk_work *work = piece->work;
	/* Only a write leaves the chunk's place as it is. */
	uint16_t wanted = piece->order.kind == WEFT_PIECE_WRITE ? piece->blocks : UINT16_MAX;

	if (work->locked & wanted || !weft_list_empty(&work->waiters)) {
		wait_in(piece, &work->waiters, lock);
		return;
	}
	piece->locked = wanted;
	work->locked |= wanted;
	begin(piece);
}

void weft_piece_start(struct weft_store *store, const struct weft_piece_order *order)
{
	struct piece *piece = malloc(sizeof(*piece));
	struct weft_chunk_work *work =
		piece ? weft_work_join(&store->pieces, order->layer, order->chunk) : NULL;

	if (!work) {
		free(piece);
		order->done(store, order->owner, WEFT_NVME_INTERNAL_ERROR);
		return;
	}
	memset(piece, 0, offsetof(struct piece, iov));
	piece->order = *order;
	piece->store = store;
	piece->work = work;
	piece->blocks = blocks_between(&store->geometry, order->from, order->to);
	piece->next = lock;
	/* The layer is about to write where its siblings read until lately, and would again after a power
	 * cut. */
	if (order->kind == WEFT_PIECE_FOLD && order->hidden->children.next != order->hidden->children.prev)
		weft_reclaim_await_barrier(store, &piece->waiter, woken);
	else
		lock(piece);
}
