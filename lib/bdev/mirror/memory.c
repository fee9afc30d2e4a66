/* The short ways, for bases that are memory. Those cannot hang or fail, so a host's I/O needs no operation.
 */
#include "bdev/mirror/op.h"
#include "util/iov.h"

static struct weft_range range_of(const struct weft_bdev_io *io)
{
	return (struct weft_range){ io->lba, io->blocks };
}

static void *borrow(struct weft_mirror_channel *channel, unsigned slot, unsigned op,
		    const struct weft_bdev_io *io, struct weft_region **region)
{
	return weft_bdev_borrow(channel->stacked.bases[slot]->channel, op,
				io->lba + channel->mirror->members[slot].data_offset, io->blocks, region);
}

static bool is_memory(const struct weft_mirror_channel *channel, unsigned slot, unsigned op,
		      const struct weft_bdev_io *io)
{
	return weft_bdev_borrowable_blocks(channel->stacked.bases[slot]->channel, op) >= io->blocks;
}

static inline void *find_data(struct weft_mirror_channel *channel, const struct weft_bdev_io *io,
			      struct weft_region **region, struct weft_base_channel **base)
{
	const struct weft_mirror *mirror = channel->mirror;

	if (weft_unlikely(io->flags & WEFT_BDEV_FUA) || weft_regions_in_doubt(&mirror->regions, range_of(io)))
		return NULL;
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		if (weft_mirror_is_source(mirror, slot, mirror->members[slot].term) &&
		    is_memory(channel, slot, WEFT_BDEV_READ, io)) {
			*base = channel->stacked.bases[slot];
			return borrow(channel, slot, WEFT_BDEV_READ, io, region);
		}
	}
	return NULL;
}

bool weft_mirror_read_memory(struct weft_mirror_channel *channel, struct weft_bdev_io *io)
{
	struct weft_region *region;
	struct weft_base_channel *base;
	const void *data = find_data(channel, io, &region, &base);
	size_t bytes = io->blocks * channel->stacked.block_size;

	if (!data)
		return false;
	if (io->op == WEFT_BDEV_READ)
		weft_iov_write(io->iov, 0, data, bytes);
	weft_bdev_complete(io, io->op == WEFT_BDEV_READ || weft_bdev_io_matches(io, 0, data, bytes)
				       ? WEFT_NVME_SUCCESS
				       : WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR);
	return true;
}

static bool all_are_memory(const struct weft_mirror_channel *channel, const struct weft_bdev_io *io)
{
	for (unsigned slot = 0; slot < channel->mirror->slot_count; slot++) {
		if (channel->stacked.bases[slot] && !is_memory(channel, slot, WEFT_BDEV_WRITE, io))
			return false;
	}
	return true;
}

/* Under the block lock. How many places there are; 0 if one is lacking. */
static unsigned find_places(struct weft_mirror_channel *channel, const struct weft_bdev_io *io, void **places)
{
	struct weft_mirror *mirror = channel->mirror;
	struct weft_region *region;
	unsigned count = 0;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		weft_term term = mirror->members[slot].term;

		if (!weft_member_takes(&mirror->members[slot], term, range_of(io))) {
			weft_member_miss(&mirror->members[slot], term, range_of(io));
			continue;
		}
		places[count] = borrow(channel, slot, WEFT_BDEV_WRITE, io, &region);
		if (!places[count++])
			return 0;
	}
	return mirror->is_recorded ? count : 0;
}

/* A function of its own, so that test/tsan.supp can name it. */
static void write_into_ram_disk(const struct weft_bdev_io *io, void *place, size_t bytes)
{
	weft_iov_read(io->iov, 0, place, bytes);
}

/* It is over within the turn, so no fence need count it. */
bool weft_mirror_write_memory(struct weft_mirror_channel *channel, struct weft_bdev_io *io)
{
	struct weft_mirror *mirror = channel->mirror;
	size_t bytes = io->blocks << mirror->block_shift;
	void *places[WEFT_RAID_SLOTS_MAX];
	struct weft_block_hold hold;

	if (!all_are_memory(channel, io) || weft_mirror_lockable_blocks(mirror, range_of(io)) < io->blocks ||
	    !weft_regions_touch(&mirror->regions, range_of(io)))
		return false;
	weft_block_hold_init(&hold, &mirror->lock, io->lba << mirror->block_shift, bytes);
	if (!weft_block_hold_try(&hold))
		return false;

	unsigned count = find_places(channel, io, places);

	weft_regions_note_change(&mirror->regions, range_of(io));
	for (unsigned i = 0; i < count; i++)
		write_into_ram_disk(io, places[i], bytes);
	weft_block_hold_release(&hold);
	if (count)
		weft_bdev_complete(io, WEFT_NVME_SUCCESS);
	return count;
}

/* ---- Direct access, for reads. A loan that is kept counts as an I/O in its base. ---- */

struct __attribute__((may_alias)) loan {
	struct weft_base_channel *base;
};

static struct weft_base_channel *base_of(const struct weft_bdev_io *io)
{
	return ((const struct loan *)io->scratch)->base;
}

static void *lend(void *state, struct weft_bdev_io *io, struct weft_region **region)
{
	struct weft_mirror_channel *channel = state;
	void *data = find_data(channel, io, region, &((struct loan *)io->scratch)->base);

	if (data) {
		io->flags |= WEFT_BDEV_IS_LOAN;
		weft_counter_add(&channel->ios, 1);
	}
	return data;
}

static void keep(struct weft_bdev_io *io)
{
	base_of(io)->in_flight++;
}

static void release(struct weft_bdev_io *io)
{
	weft_base_channel_end_io(base_of(io));
}

static bool is_awaited(const struct weft_bdev_io *io)
{
	return base_of(io)->drained;
}

const struct weft_bdev_lender weft_mirror_lender = { lend, keep, release, is_awaited };
