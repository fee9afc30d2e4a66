/* What a seed chooses once for its whole story. */
#include <inttypes.h>

#include "bdev/volume/space.h"
#include "story.h"

enum {
	KIB = 1 << 10,
	MIB = 1 << 20,
};

static enum crash_plot choose_plot(void)
{
	unsigned percent = sim_below(100);

	if (percent < 3)
		return CRASH_PLOT_LONG;
	if (percent < 9)
		return CRASH_PLOT_SPANS;
	return percent < 14 ? CRASH_PLOT_CHAIN : CRASH_PLOT_MIXED;
}

static void choose_units(void)
{
	story.sector_bytes = sim_one_in(12) ? SIM_PICK(8 * KIB, 16 * KIB, 64 * KIB) : SIM_PICK(512, 4096);
	if (story.plot != CRASH_PLOT_MIXED)
		story.sector_bytes = SIM_PICK(512, 4096, 4096);
	story.block_bytes = WEFT_MAX(story.sector_bytes, (uint32_t)CRASH_BLOCK_BYTES);
	if (story.plot == CRASH_PLOT_SPANS)
		story.cluster_bytes = SIM_PICK(64 * KIB, 192 * KIB, MIB, 4 * MIB);
	else
		story.cluster_bytes = KIB * SIM_PICK(4, 8, 8, 12, 16, 20, 48, 64, 64, 64, 96, 128, 192, 256);
	story.cluster_bytes = (uint32_t)weft_round_up(story.cluster_bytes, story.block_bytes);
	story.chunk_bytes =
		WEFT_MIN(story.cluster_bytes & -story.cluster_bytes, (uint32_t)WEFT_CHUNK_BYTES_MAX);
}

static uint32_t choose_volume_bytes(void)
{
	uint32_t span_bytes = WEFT_SPAN_CHUNKS * story.chunk_bytes;

	if (story.plot == CRASH_PLOT_SPANS)
		return SIM_PICK(4 * MIB, 5 * MIB, 8 * MIB);
	if (story.plot == CRASH_PLOT_CHAIN)
		return SIM_PICK(128 * KIB, 320 * KIB);
	/* With small chunks, a span is cheap. */
	if (span_bytes <= 512 * KIB && sim_one_in(2))
		return span_bytes * sim_between(2, 5) / 2;
	return SIM_PICK(128 * KIB, 256 * KIB, 512 * KIB, MIB);
}

static void choose_ways(struct crash_disk *disk)
{
	disk->is_memory = sim_one_in(8);
	disk->has_cache = !disk->is_memory && !sim_one_in(6);
	disk->has_unmap = !sim_one_in(4);
	disk->unmap_reads_zeroes = sim_one_in(2);
	disk->slowness = sim_below(5);
	disk->flush_us = story.plot == CRASH_PLOT_CHAIN ? 0 : SIM_PICK(0, 200, 200, 1500);
	disk->stall_odds = SIM_PICK(0, 20, 100, 500);
}

/* Most that can go wrong does so just before a flush ends, or as a super block changes. */
static void watch_base(struct crash_disk *disk, const struct weft_bdev_io *io)
{
	if (io->op == WEFT_BDEV_WRITE && io->lba * story.sector_bytes < WEFT_SUPERS_BYTES)
		crash_tempt_fate(40);
	else if (io->op == WEFT_BDEV_FLUSH && sim_one_in(4))
		crash_tempt_fate(100);
}

static uint64_t metadata_bytes(uint64_t data_bytes)
{
	const struct weft_bdev_info info = { .block_size = story.sector_bytes };
	struct weft_geometry geometry;
	struct weft_error error;

	SIM_REQUIRE(weft_geometry_init(&geometry, story.sector_bytes, story.cluster_bytes, &info, &error) ==
			    0,
		    "%s", error.text);
	return (uint64_t)weft_space_metadata_for(&geometry,
						 (uint32_t)((data_bytes + 8 * MIB) / story.chunk_bytes)) *
	       story.chunk_bytes;
}

static void make_disks(void)
{
	uint64_t volume_bytes = (uint64_t)story.volume_clusters * story.cluster_bytes;
	uint64_t halves = story.plot == CRASH_PLOT_SPANS ? SIM_PICK(3, 5, 6) : SIM_PICK(2, 3, 5, 8, 12, 16);
	uint64_t data_bytes =
		weft_round_up(volume_bytes * halves / 2, story.cluster_bytes) + story.cluster_bytes;

	story.metadata_bytes = metadata_bytes(data_bytes);
	story.base = (struct crash_disk){ "base", story.sector_bytes, .on_submit = watch_base };
	story.base.size_bytes = story.metadata_bytes + data_bytes + sim_below(8) * story.sector_bytes;
	if (story.is_imported) {
		story.foreign_metadata_bytes =
			weft_round_up(KIB * SIM_PICK(128, 512, 1536, 2048), story.cluster_bytes);
		story.base.size_bytes += story.foreign_metadata_bytes;
	}
	story.base.most_bytes = story.base.size_bytes;
	if (sim_one_in(3) && story.cluster_bytes <= MIB)
		story.base.most_bytes += 2 * (3 * story.cluster_bytes + 512 * KIB);
	choose_ways(&story.base);
	crash_disk_init(&story.base);
	for (unsigned i = 0; i < CRASH_OUTSIDES; i++) {
		struct crash_outside *outside = &story.outsides[i];
		uint64_t size_bytes =
			i ? sim_between(1, story.volume_clusters) * story.cluster_bytes : volume_bytes;

		outside->disk =
			(struct crash_disk){ i ? "outside1" : "outside0", i ? 512 : story.sector_bytes,
					     size_bytes, size_bytes, .must_not_change = true };
		choose_ways(&outside->disk);
		crash_disk_init(&outside->disk);
		outside->version = crash_new_version();
		crash_stamp(outside->disk.bytes, 0, size_bytes, outside->version);
	}
}

static void choose_workload(void)
{
	struct crash_workload workload = { .unit_bytes = story.chunk_bytes,
					   .largest_bytes = WEFT_MAX(128 * KIB, 4 * story.sector_bytes),
					   .began = crash_io_began,
					   .ended = crash_io_ended };

	workload.depth = SIM_PICK(1, 3, 6, 12, 24);
	workload.weights[WEFT_BDEV_READ] = 20;
	workload.weights[WEFT_BDEV_WRITE] = 50;
	workload.weights[WEFT_BDEV_COMPARE] = 3;
	workload.weights[WEFT_BDEV_FLUSH] = SIM_PICK(0, 1, 3, 10);
	workload.weights[WEFT_BDEV_UNMAP] = SIM_PICK(0, 2, 8, 25);
	workload.weights[WEFT_BDEV_WRITE_ZEROES] = SIM_PICK(0, 2, 6);
	workload.fua_odds = SIM_PICK(0, 0, 5, 30);
	workload.sequential_odds = SIM_PICK(0, 0, 2, 10);
	workload.collision_odds = SIM_PICK(2, 8, 0);
	workload.vast_odds = story.plot == CRASH_PLOT_LONG ? 500 : 16;
	workload.pause_odds = SIM_PICK(0, 10, 100);
	if (story.plot == CRASH_PLOT_SPANS) {
		workload.largest_bytes = CRASH_IO_BYTES_MAX;
		workload.sequential_odds = SIM_PICK(1, 1, 2);
		workload.weights[WEFT_BDEV_UNMAP] = SIM_PICK(0, 1, 3);
		workload.weights[WEFT_BDEV_WRITE_ZEROES] = SIM_PICK(0, 1);
	} else if (story.plot == CRASH_PLOT_LONG) {
		workload.depth = SIM_PICK(12, 24);
		workload.largest_bytes = 16 * KIB;
		workload.weights[WEFT_BDEV_READ] = 5;
		workload.weights[WEFT_BDEV_FLUSH] = 1; /* or the model would have to keep every version */
		workload.weights[WEFT_BDEV_UNMAP] = 40;
		workload.fua_odds = SIM_PICK(0, 200);
		workload.pause_odds = 0;
	}
	crash_hosts_init(&workload);
}

void crash_plan(void)
{
	story = (struct crash_story){ .plot = choose_plot(), .cut_step = SIM_NEVER };
	choose_units();
	story.volume_clusters = (uint32_t)weft_divide_up(choose_volume_bytes(), story.cluster_bytes);
	story.volumes_wanted = SIM_PICK(2, 4, 7, 12);
	if (story.plot == CRASH_PLOT_CHAIN)
		story.volumes_wanted =
			sim_between(40, CRASH_VOLUMES_MAX - CRASH_OPERATORS_MAX * CRASH_GROUP_MAX);
	else if (story.plot == CRASH_PLOT_SPANS)
		story.volumes_wanted = SIM_PICK(2, 3, 4);
	story.operators = sim_between(1, CRASH_OPERATORS_MAX);
	story.call_gap_ns = US * (story.plot == CRASH_PLOT_CHAIN ? 50 : SIM_PICK(50, 400, 2000));
	story.is_imported = story.sector_bytes <= CRASH_BLOCK_BYTES && sim_one_in(6);
	story.has_faults = sim_one_in(4);
	if (story.plot != CRASH_PLOT_LONG && sim_one_in(2)) {
		story.checkpoint_records = SIM_PICK(20, 60, 200);
		story.checkpoint_slowness = SIM_PICK(1, 4, 16);
	}
	choose_workload();
	make_disks();
	SIM_TRACE("plot %u: sectors of %u, clusters of %u, %" PRIu64 " bytes%s%s, %u reactors", story.plot,
		  story.sector_bytes, story.cluster_bytes, story.base.size_bytes,
		  story.base.has_cache ? ", cache" : "", story.base.is_memory ? ", memory" : "",
		  weft_reactor_count());
}
