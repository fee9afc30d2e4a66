/* The promises about space: which I/O may fail for lack of it, and that the figures add up. */
#include <inttypes.h>

#include "story.h"
#include "weft/spec/nvme.h"

enum {
	LOWS_MAX = 4096,
};

static struct {
	uint64_t claimed_bytes; /* the most that the I/O under way may yet take */
	/* The least that may have been free until each time, and since; so both rise from one to the next. */
	struct {
		uint64_t until_ns, free_bytes;
	} lows[LOWS_MAX];
	unsigned low_count;
} space;

static struct crash_volume *volume_of(const struct crash_io *io)
{
	return weft_container_of(io->export, struct crash_volume, export);
}

void crash_space_reset(void)
{
	space.low_count = 0;
	crash_space_watch();
}

void crash_space_watch(void)
{
	uint64_t free_bytes = weft_store_get_info(story.store).free_clusters * story.cluster_bytes;

	free_bytes -= WEFT_MIN(free_bytes, space.claimed_bytes);
	if (space.low_count)
		space.lows[space.low_count - 1].until_ns = sim.now_ns;
	while (space.low_count && space.lows[space.low_count - 1].free_bytes >= free_bytes)
		space.low_count--;
	if (space.low_count < LOWS_MAX)
		space.lows[space.low_count++].free_bytes = free_bytes;
	space.lows[space.low_count - 1].until_ns = SIM_NEVER;
}

bool crash_space_was_short(uint64_t bytes, uint64_t since_ns)
{
	for (unsigned i = 0; i < space.low_count; i++) {
		if (space.lows[i].until_ns >= since_ns)
			return space.lows[i].free_bytes < bytes;
	}
	return false;
}

void crash_release_begin(struct crash_volume *volume)
{
	volume->releases++;
}

void crash_release_end(struct crash_volume *volume)
{
	volume->releases--;
	volume->released_at = crash_now();
}

static bool had_release(const struct crash_io *io)
{
	return volume_of(io)->releases || volume_of(io)->released_at > io->began_at;
}

/* Zeroes take space only at their ends. */
static uint64_t claim_of(const struct weft_bdev_io *io)
{
	if (!(WEFT_BDEV_MODIFYING_OPS & 1U << io->op))
		return 0;
	return (io->op == WEFT_BDEV_WRITE ? io->blocks * story.sector_bytes : 0) + 2 * story.chunk_bytes;
}

/* At both of its ends, as a snapshot may come between them. */
static void touch(const struct crash_io *io)
{
	uint64_t lead = io->bdev_io.lba % (story.block_bytes / story.sector_bytes);

	crash_volume_mark(volume_of(io), io->bdev_io.lba - lead,
			  weft_round_up(lead + io->bdev_io.blocks, story.block_bytes / story.sector_bytes),
			  CRASH_TOUCHED, io->bdev_io.op == WEFT_BDEV_WRITE ? 0 : CRASH_OWNED);
}

void crash_io_began(struct crash_io *io)
{
	struct crash_volume *volume = volume_of(io);
	uint64_t first = io->bdev_io.lba, count = io->bdev_io.blocks;
	bool is_owned = io->bdev_io.op == WEFT_BDEV_WRITE;

	if (!claim_of(&io->bdev_io))
		return;
	space.claimed_bytes += claim_of(&io->bdev_io);
	if (story.store)
		crash_space_watch();
	for (uint64_t i = first; i < first + count; i++)
		is_owned = is_owned && volume->marks[i] & CRASH_OWNED;
	io->note = is_owned;
	if (io->bdev_io.op != WEFT_BDEV_WRITE)
		crash_release_begin(volume);
	touch(io);
}

static void check_refusal(const struct crash_io *io)
{
	const struct crash_volume *volume = volume_of(io);

	SIM_REQUIRE(volume->is_thin || volume->is_becoming_thin || volume->thickened_at > io->began_at,
		    "%s is thick, but has run out of space", volume->name);
	SIM_REQUIRE(!io->note || had_release(io), "%s was refused space for blocks that it has",
		    volume->name);
	/* Within one step, a call may have reserved the last of the space, and a fold given it back. */
	crash_space_watch();
	SIM_REQUIRE(crash_space_was_short(WEFT_MAX(crash_calls_needed_bytes(), 1U), io->began_ns),
		    "%s was refused space, of which there is enough", volume->name);
	SIM_EVENT("write refused for lack of space", "%s", volume->name);
}

void crash_io_ended(struct crash_io *io)
{
	const struct weft_bdev_io *bdev_io = &io->bdev_io;
	struct crash_volume *volume = volume_of(io);
	unsigned status = bdev_io->status & WEFT_NVME_STATUS_MASK;
	bool modifies = claim_of(bdev_io);

	space.claimed_bytes -= claim_of(bdev_io);
	if (modifies)
		touch(io);
	if (modifies && bdev_io->op != WEFT_BDEV_WRITE)
		crash_release_end(volume);
	if (!status && bdev_io->op == WEFT_BDEV_WRITE && !had_release(io))
		crash_volume_mark(volume, bdev_io->lba, bdev_io->blocks, CRASH_OWNED, 0);
	if (status == WEFT_NVME_COMPARE_FAILURE && bdev_io->op == WEFT_BDEV_COMPARE)
		return;
	if (!status || crash_has_excuse(io->began_ns) || io->export->is_removed)
		return;
	if (modifies && status == WEFT_NVME_CAPACITY_EXCEEDED)
		check_refusal(io);
	else if (modifies && status == WEFT_NVME_WRITE_PROTECTED && volume->is_becoming_read_only)
		SIM_EVENT("write refused as read-only", "%s", volume->name);
	else
		sim_fail("op %u at sector %" PRIu64 " of %s failed without cause, with status %#x",
			 bdev_io->op, bdev_io->lba, volume->name, status);
}

void crash_check_space(void)
{
	struct weft_store_info store = weft_store_get_info(story.store);
	uint64_t written = 0, reserved = 0, provisioned = 0;

	crash_for_each_volume(volume) {
		struct weft_volume_info info = weft_volume_get_info(crash_find(volume->name));

		SIM_REQUIRE(info.written_bytes <= info.size_bytes, "%s takes more than its size",
			    volume->name);
		written += info.written_bytes;
		reserved += volume->is_thin || volume->is_snapshot ? 0 : info.size_bytes - info.written_bytes;
		provisioned += info.is_read_only ? 0 : info.size_bytes;
	}
	/* What a deleted snapshot's clones still share belongs to none of them. */

	SIM_REQUIRE(story.volume_count > 1 ? written <= store.written_bytes : written == store.written_bytes,
		    "the volumes take %" PRIu64 " bytes, but the store says %" PRIu64, written,
		    store.written_bytes);
	SIM_REQUIRE(reserved == store.reserved_bytes, "%" PRIu64 " bytes are reserved, and not %" PRIu64,
		    store.reserved_bytes, reserved);
	SIM_REQUIRE(provisioned == store.provisioned_bytes,
		    "%" PRIu64 " bytes are provisioned, and not %" PRIu64, store.provisioned_bytes,
		    provisioned);

	uint64_t taken =
		weft_round_up(store.written_bytes + reserved, story.cluster_bytes) / story.cluster_bytes;
	uint64_t unknown = story.is_imported ? story.metadata_bytes / story.cluster_bytes : 0;

	SIM_REQUIRE(store.free_clusters + taken <= store.total_clusters &&
			    store.free_clusters + taken + unknown >= store.total_clusters,
		    "%" PRIu64 " clusters are free and %" PRIu64 " are taken, of %" PRIu64,
		    store.free_clusters, taken, store.total_clusters);
}
