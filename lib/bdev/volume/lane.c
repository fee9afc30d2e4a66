#include "bdev/volume/engine.h"
#include "bdev/volume/trip.h"
#include "util/iov.h"

enum {
	WRITE_EXTENTS_MAX = 64, /* one with more goes by way of home */
};

/* In the scratch space of an I/O that is in a lane. */
struct __attribute__((may_alias)) flight {
	struct weft_list link;
	uint64_t version; /* the store's, from before the first lookup */
	const struct weft_layer *written;
	struct weft_lane *lane;
	uint32_t children, outside_children;
	uint16_t status;
	bool is_internal, is_only_outside;
};
WEFT_BDEV_ASSERT_FITS_SCRATCH(struct flight);

/* A stretch of an I/O that lies in one place. */
struct extent {
	enum weft_place_kind kind;
	uint64_t bytes;
	union {
		uint64_t base_offset;
		struct weft_outside *outside;
	};
};

static inline struct flight *flight_of(struct weft_bdev_io *io)
{
	return (struct flight *)io->scratch;
}

/* ---- Fences ---- */

static bool holds_up(const struct flight *flight, const struct weft_fence *fence)
{
	return flight->version < fence->version && (!fence->written || fence->written == flight->written) &&
	       (fence->covers_outside || !flight->is_only_outside);
}

static void visit_lane(struct weft_msg *msg);

static void report_passed(struct weft_msg *msg)
{
	struct weft_fence *fence = weft_container_of(msg, struct weft_fence, msg);

	fence->passed(fence);
}

static void pass_on(struct weft_fence *fence)
{
	if (fence->lane < weft_reactor_count())
		weft_reactor_post(weft_reactor_at(fence->lane), &fence->msg, visit_lane);
	else
		weft_reactor_post(fence->store->home, &fence->msg, report_passed);
}

/* The lanes are visited in turn, but they drain together, as later I/O does not count. */
static void visit_lane(struct weft_msg *msg)
{
	struct weft_fence *fence = weft_container_of(msg, struct weft_fence, msg);
	struct weft_lane *lane = &fence->store->lanes[fence->lane++];

	weft_list_for_each(flight, &lane->in_flight, struct flight, link)
		fence->awaited += holds_up(flight, fence);
	if (fence->awaited)
		weft_list_append(&lane->fences, &fence->link);
	else
		pass_on(fence);
}

static void start_fence(struct weft_fence *fence, struct weft_fence kind)
{
	weft_store_begin_change(kind.store);
	weft_store_end_change(kind.store);
	*fence = kind;
	fence->version = weft_store_version(kind.store);
	pass_on(fence);
}

void weft_fence_writes(struct weft_fence *fence, struct weft_store *store, const struct weft_layer *layer,
		       void (*passed)(struct weft_fence *fence))
{
	start_fence(fence, (struct weft_fence){ .store = store, .written = layer, .passed = passed });
}

void weft_fence_base(struct weft_fence *fence, struct weft_store *store,
		     void (*passed)(struct weft_fence *fence))
{
	start_fence(fence, (struct weft_fence){ .store = store, .passed = passed });
}

void weft_fence_all(struct weft_fence *fence, struct weft_store *store,
		    void (*passed)(struct weft_fence *fence))
{
	start_fence(fence, (struct weft_fence){ .store = store, .covers_outside = true, .passed = passed });
}

/* `is_over` is false if the flight goes on in an outside parent. */
static WEFT_COLD void tell_fences(const struct flight *flight, bool is_over)
{
	weft_list_for_each_safe(fence, &flight->lane->fences, struct weft_fence, link) {
		if (holds_up(flight, fence) && (is_over || !fence->covers_outside) && --fence->awaited == 0) {
			weft_list_remove(&fence->link);
			pass_on(fence);
		}
	}
}

/* Before the first lookup. */
static inline void prepare_flight(struct weft_bdev_io *io, struct weft_lane *lane)
{
	struct flight *flight = flight_of(io);

	flight->version = weft_store_version(lane->store);
	flight->written = NULL;
	flight->lane = lane;
	flight->children = flight->outside_children = 0;
	flight->status = WEFT_NVME_SUCCESS;
	flight->is_internal = flight->is_only_outside = false;
}

/* NULL if the volume is read-only. */
static inline const struct weft_layer *prepare_write(struct weft_bdev_io *io,
						     const struct weft_volume_channel *channel)
{
	prepare_flight(io, channel->lane);
	return flight_of(io)->written = channel->volume->writable_layer;
}

static void enter_lane(struct weft_bdev_io *io)
{
	weft_list_append(&flight_of(io)->lane->in_flight, &flight_of(io)->link);
}

static void leave_lane(struct weft_bdev_io *io)
{
	struct flight *flight = flight_of(io);

	weft_list_remove(&flight->link);
	if (weft_unlikely(!weft_list_empty(&flight->lane->fences)))
		tell_fences(flight, true);
}

static bool is_awaited(const struct weft_bdev_io *io)
{
	const struct flight *flight = (const struct flight *)io->scratch;

	weft_list_for_each(fence, &flight->lane->fences, struct weft_fence, link) {
		if (holds_up(flight, fence))
			return true;
	}
	return false;
}

/* An outside parent that hangs must not keep the store's own space from coming back. */
static WEFT_COLD void count_outside(struct flight *flight, const struct weft_bdev_io *ended)
{
	flight->outside_children -= ended->channel != flight->lane->base;
	if (flight->outside_children == flight->children && !flight->is_only_outside) {
		tell_fences(flight, false);
		flight->is_only_outside = true;
	}
}

void weft_lane_enter_outside(struct weft_lane *lane, struct weft_bdev_io *io, uint64_t version)
{
	prepare_flight(io, lane);
	flight_of(io)->version = version;
	flight_of(io)->is_only_outside = true;
	enter_lane(io);
}

void weft_lane_leave_outside(struct weft_bdev_io *io)
{
	leave_lane(io);
}

/* ---- Finding the extents ---- */

static inline struct weft_place look_up(const struct weft_store *store,
					const _Atomic(struct weft_layer *) *top, const struct weft_layer *own,
					uint64_t block, uint64_t count)
{
	return own ? weft_lookup_own(&store->geometry, own, block, count)
		   : weft_lookup(store, top, block, count);
}

/* The first extent of a range, through `top` for a read or in `own` for a write. */
static inline __attribute__((always_inline)) struct extent
find_extent(const struct weft_store *store, const _Atomic(struct weft_layer *) *top,
	    const struct weft_layer *own, uint64_t offset, uint64_t bytes)
{
	unsigned shift = store->geometry.block_shift;
	uint64_t first = offset >> shift, count = ((offset + bytes - 1) >> shift) - first + 1;
	uint64_t lead = offset - (first << shift);
	struct weft_place place = look_up(store, top, own, first, count);
	uint64_t found = place.count;

	while (found < count && place.kind == WEFT_PLACE_BASE) {
		struct weft_place next = look_up(store, top, own, first + found, count - found);

		if (next.kind != WEFT_PLACE_BASE || next.block != place.block + found)
			break;
		found += next.count;
	}

	struct extent extent = { place.kind, WEFT_MIN(bytes, (found << shift) - lead) };

	if (place.kind == WEFT_PLACE_OUTSIDE)
		extent.outside = place.outside;
	else
		extent.base_offset = (place.block << shift) + lead;
	return extent;
}

/* ---- Sending them ---- */

static void child_done(struct weft_bdev_io *child_io)
{
	struct weft_bdev_child *child = weft_container_of(child_io, struct weft_bdev_child, io);
	struct weft_bdev_io *io = child->parent;
	struct flight *flight = flight_of(io);

	if (!flight->status)
		flight->status = child_io->status;
	weft_bdev_child_put(&flight->lane->children, child);
	if (--flight->children) {
		if (flight->outside_children)
			count_outside(flight, child_io);
		return;
	}
	leave_lane(io);
	if (weft_likely(!flight->is_internal)) {
		weft_bdev_complete_now(io, flight->status);
	} else {
		io->status = flight->status;
		io->done(io);
	}
}

/* `at` and `bytes` say which part of the I/O's data this is. */
static inline void send_child(struct weft_bdev_io *io, struct weft_bdev_channel *channel, unsigned shift,
			      uint64_t offset, uint64_t at, uint64_t bytes)
{
	struct flight *flight = flight_of(io);
	struct weft_lane *lane = flight->lane;

	if (!weft_bdev_children_available(&lane->children)) {
		flight->status = WEFT_NVME_INTERNAL_ERROR;
		return;
	}

	struct weft_bdev_child *child = weft_bdev_child_take(&lane->children, io, child_done);

	child->io.lba = offset >> shift;
	child->io.blocks = bytes >> shift;
	if (bytes != io->blocks << lane->store->geometry.sector_shift) {
		child->io.iov = child->slice;
		child->io.iov_count = (uint8_t)weft_iov_slice(child->slice, io->iov, at, bytes);
	}
	flight->children++;
	weft_bdev_submit(channel, &child->io);
}

static void give_zeroes(struct weft_bdev_io *io, uint64_t at, uint64_t bytes)
{
	struct weft_iov_cursor cursor = { io->iov, at, bytes };
	struct iovec piece;

	while (weft_iov_next(&cursor, &piece)) {
		if (io->op == WEFT_BDEV_READ)
			memset(piece.iov_base, 0, piece.iov_len);
		else if (!weft_is_zero(piece.iov_base, piece.iov_len))
			flight_of(io)->status = WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
	}
}

static void read_outside(struct weft_bdev_io *io, struct extent extent, uint64_t offset, uint64_t at)
{
	struct weft_bdev *bdev = extent.outside->bdev;

	if (!bdev) {
		flight_of(io)->status = WEFT_NVME_INTERNAL_PATH_ERROR;
		return;
	}

	/* An imported clone may have outgrown its parent, and does not say where that ends. */
	unsigned shift = (unsigned)__builtin_ctz(weft_bdev_get_info(bdev)->block_size);
	uint64_t size = weft_bdev_num_blocks(bdev) << shift;
	uint64_t inside = WEFT_MIN(extent.bytes, size - WEFT_MIN(size, offset));
	uint32_t before = flight_of(io)->children;

	if (inside)
		send_child(io, weft_bdev_channel(bdev, flight_of(io)->lane->reactor), shift, offset, at,
			   inside);
	flight_of(io)->outside_children += flight_of(io)->children - before;
	give_zeroes(io, at + inside, extent.bytes - inside);
}

/* Whether any child is out. */
static bool send_reads(struct weft_bdev_io *io, const _Atomic(struct weft_layer *) *top)
{
	struct flight *flight = flight_of(io);
	const struct weft_store *store = flight->lane->store;
	uint64_t offset = io->lba << store->geometry.sector_shift;
	uint64_t bytes = io->blocks << store->geometry.sector_shift;

	for (uint64_t at = 0; at < bytes && !flight->status;) {
		struct extent extent = find_extent(store, top, NULL, offset + at, bytes - at);

		if (weft_likely(extent.kind == WEFT_PLACE_BASE))
			send_child(io, flight->lane->base, store->geometry.base_shift, extent.base_offset, at,
				   extent.bytes);
		else if (extent.kind == WEFT_PLACE_OUTSIDE)
			read_outside(io, extent, offset + at, at);
		else if (extent.kind == WEFT_PLACE_DAMAGED)
			flight->status = WEFT_NVME_UNRECOVERED_READ_ERROR | WEFT_NVME_DNR;
		else
			give_zeroes(io, at, extent.bytes);
		at += extent.bytes;
	}
	flight->is_only_outside = flight->outside_children == flight->children;
	if (flight->children)
		enter_lane(io);
	return flight->children;
}

void weft_lane_read_on(struct weft_bdev_io *io)
{
	const struct weft_volume_channel *channel = weft_bdev_io_channel(io);

	prepare_flight(io, channel->lane);
	if (!send_reads(io, &channel->volume->layer))
		weft_bdev_complete(io, flight_of(io)->status);
}

bool weft_lane_read_layer(struct weft_store *store, struct weft_layer *layer, struct weft_bdev_io *io,
			  uint64_t offset_bytes)
{
	const _Atomic(struct weft_layer *) top = layer;

	io->op = WEFT_BDEV_READ;
	io->flags = 0;
	io->cancel_status = WEFT_NVME_SUCCESS;
	io->lba = offset_bytes >> store->geometry.sector_shift;
	io->blocks = weft_iov_length(io->iov, io->iov_count) >> store->geometry.sector_shift;
	prepare_flight(io, &store->lanes[weft_reactor_index(store->home)]);
	flight_of(io)->is_internal = true;
	if (send_reads(io, &top))
		return true;
	io->status = flight_of(io)->status;
	return false;
}

/* False if any of it needs a change of the map. */
static bool write_in_place(const struct weft_volume_channel *channel, struct weft_bdev_io *io)
{
	const struct weft_store *store = channel->lane->store;
	uint64_t offset = io->lba << store->geometry.sector_shift;
	uint64_t bytes = io->blocks << store->geometry.sector_shift;
	struct extent extents[WRITE_EXTENTS_MAX];
	const struct weft_layer *layer = prepare_write(io, channel);
	unsigned count = 0;

	for (uint64_t at = 0; at < bytes; at += extents[count++].bytes) {
		if (!layer || count == WRITE_EXTENTS_MAX)
			return false;
		extents[count] = find_extent(store, NULL, layer, offset + at, bytes - at);
		if (extents[count].kind != WEFT_PLACE_BASE)
			return false;
	}
	for (uint64_t i = 0, at = 0; i < count; at += extents[i++].bytes)
		send_child(io, channel->lane->base, store->geometry.base_shift, extents[i].base_offset, at,
			   extents[i].bytes);
	if (flight_of(io)->children)
		enter_lane(io);
	else
		weft_bdev_complete(io, flight_of(io)->status);
	return true;
}

/* Whatever has been answered has its record written, so the base's flush covers the maps too. */
static void flush(struct weft_lane *lane, struct weft_bdev_io *io)
{
	prepare_flight(io, lane);
	flight_of(io)->version = UINT64_MAX; /* no fence need wait for it */
	if (lane->store->has_cache)
		send_child(io, lane->base, 0, 0, 0, 0);
	if (flight_of(io)->children)
		enter_lane(io);
	else
		weft_bdev_complete(io, flight_of(io)->status);
}

void weft_lane_submit(void *state, struct weft_bdev_io *io)
{
	const struct weft_volume_channel *channel = state;
	const struct weft_store *store = channel->lane->store;

	io->flags &= ~WEFT_BDEV_IS_LOAN; /* of direct access that it did not use after all */
	if (weft_bdev_io_reads(io) && weft_likely(!(io->flags & WEFT_BDEV_FUA) || store->is_read_only))
		weft_lane_read_on(io);
	else if (io->op == WEFT_BDEV_FLUSH)
		flush(channel->lane, io);
	else if (io->op != WEFT_BDEV_WRITE || !write_in_place(channel, io))
		weft_trip_begin(io);
}

/* ---- Direct access, on a base that is memory ---- */

/* 0 unless all of the range is in one place of the base. */
static __attribute__((noinline)) uint64_t find_whole(const struct weft_volume_channel *channel,
						     const struct weft_layer *own, uint64_t offset,
						     uint64_t bytes)
{
	struct extent extent = find_extent(channel->lane->store, &channel->volume->layer, own, offset, bytes);

	return extent.kind == WEFT_PLACE_BASE && extent.bytes == bytes ? extent.base_offset : 0;
}

static inline uint64_t find_in_run(const struct weft_volume_channel *channel, uint64_t version,
				   uint64_t offset, uint64_t bytes)
{
	const struct weft_store *store = channel->lane->store;
	const struct weft_layer *layer = channel->volume->layer;
	uint64_t place = weft_lookup_own_run(&store->geometry, layer, offset, bytes);

	if (place)
		return place;
	place = weft_lookup_inherited_run(&store->geometry, layer, offset, bytes);
	return version & 1 || weft_store_version(store) != version ? 0 : place;
}

static void *lend(void *state, struct weft_bdev_io *io, struct weft_region **region)
{
	const struct weft_volume_channel *channel = state;
	struct weft_lane *lane = channel->lane;
	const struct weft_geometry *geometry = &lane->store->geometry;
	uint64_t offset = io->lba << geometry->sector_shift, bytes = io->blocks << geometry->sector_shift;
	const struct weft_layer *own = NULL;
	uint64_t place;

	if (io->op == WEFT_BDEV_READ) {
		prepare_flight(io, lane);
		place = find_in_run(channel, flight_of(io)->version, offset, bytes);
	} else {
		own = prepare_write(io, channel);
		if (!own)
			return NULL;
		place = weft_lookup_own_run(geometry, own, offset, bytes);
	}
	place = place ?: find_whole(channel, own, offset, bytes);
	if (!place)
		return NULL;
	io->flags |= WEFT_BDEV_IS_LOAN;
	return weft_bdev_borrow(lane->base, io->op, place >> geometry->base_shift,
				bytes >> geometry->base_shift, region);
}

void weft_lane_offer_direct(const struct weft_volume_channel *channel, struct weft_bdev_direct direct[2])
{
	static const struct weft_bdev_lender lender = { lend, enter_lane, leave_lane, is_awaited };
	const struct weft_geometry *geometry = &channel->lane->store->geometry;

	for (unsigned op = WEFT_BDEV_READ; op <= WEFT_BDEV_WRITE; op++)
		weft_bdev_offer_loans(&direct[op], &lender,
				      weft_bdev_borrowable_blocks(channel->lane->base, op) >>
					      (geometry->sector_shift - geometry->base_shift));
}

void weft_lane_init(struct weft_lane *lane, struct weft_store *store, struct weft_reactor *reactor)
{
	lane->store = store;
	lane->base = weft_bdev_channel(store->base, reactor);
	lane->reactor = reactor;
	weft_list_init(&lane->in_flight);
	weft_list_init(&lane->fences);
	weft_bdev_children_init(&lane->children);
}
