/* What a seed chooses once for its whole story. */
#include <inttypes.h>

#include "story.h"

enum {
	KIB = 1 << 10,
};

void crash_choose_settings(void)
{
	struct weft_mirror_settings settings = { .base_timeout_ms = (uint32_t)(story.timeout_ns / MS) };

	settings.window_kb = SIM_PICK(4, 16, 16, 50, 64, 200, 1024, 5000);
	settings.max_mib_per_sec = SIM_PICK(0, 0, 0, 1, 50);
	weft_mirror_set_settings(&settings);
}

static void choose_sizes(void)
{
	uint64_t regions = SIM_PICK(1, 3, 6, 12, 40), region_bytes;

	story.sector_bytes =
		sim_one_in(12) ? SIM_PICK(8 * KIB, 64 * KIB) : SIM_PICK(512, 512, 4096, 4096, 4096);
	story.region_shift = SIM_PICK(16, 16, 16, 17, 18);
	region_bytes = UINT64_C(1) << story.region_shift;
	story.data_bytes = WEFT_MIN(regions * region_bytes, (story.sector_bytes == 512 ? 768U : 2560U) * KIB);
	if (sim_one_in(2))
		story.data_bytes +=
			sim_below((uint32_t)region_bytes / story.sector_bytes) * story.sector_bytes;
	story.most_data_bytes = story.data_bytes;
	if (!story.is_move && sim_one_in(3))
		story.most_data_bytes += 3 * region_bytes;
	if (!story.has_ledger && !story.is_move)
		story.offset_bytes = WEFT_RAID_DATA_OFFSET_BYTES;
}

static void make_bases(void)
{
	uint32_t memory_odds = SIM_PICK(0, 0, 0, 0, 0, 3, 3, 1), cacheless_odds = SIM_PICK(0, 0, 0, 3, 1);
	uint32_t odds_of_no_zeroes = SIM_PICK(0, 0, 4);

	story.first_versions[0] = sim_one_in(3) ? CRASH_ZEROES : crash_new_version();
	story.first_versions[1] = sim_one_in(3) ? CRASH_ZEROES : crash_new_version();
	crash_for_each_base(base)
	{
		struct crash_disk *disk = &base->disk;

		base->name[0] = (char)('A' + (base - story.bases));
		base->first_version = story.first_versions[base != story.bases];
		*disk = (struct crash_disk){ base->name,
					     story.sector_bytes,
					     story.offset_bytes + story.data_bytes,
					     story.offset_bytes + story.most_data_bytes,
					     .on_submit = crash_disk_used,
					     .on_close = crash_disk_closed };
		disk->is_memory = sim_one_in(memory_odds);
		disk->has_cache = !disk->is_memory && !sim_one_in(cacheless_odds);
		disk->has_unmap = !sim_one_in(odds_of_no_zeroes);
		disk->unmap_reads_zeroes = !sim_one_in(odds_of_no_zeroes);
		disk->finds_holes = sim_one_in(2);
		disk->slowness = sim_below(5);
		disk->flush_us = SIM_PICK(0, 200, 200, 1500);
		disk->stall_odds = SIM_PICK(0, 20, 100, 500);
		crash_disk_init(disk);
		crash_stamp(crash_data_of(base), 0, story.most_data_bytes, base->first_version);
		SIM_TRACE("%s:%s%s%s", base->name, disk->is_memory ? " memory" : "",
			  disk->has_cache ? " cache" : "",
			  disk->has_unmap && disk->unmap_reads_zeroes ? " deallocates to zeroes" : "");
	}
}

static void choose_workload(void)
{
	struct crash_workload workload = { .vast_odds = 6,
					   .patience_ns = CRASH_LONG_PATIENCE_NS,
					   .ended = crash_io_ended };

	workload.unit_bytes = SIM_PICK(4 * KIB, 4 * KIB, 16 * KIB, 64 * KIB);
	workload.largest_bytes = WEFT_MAX(256 * KIB, 4 * story.sector_bytes);
	workload.depth = SIM_PICK(1, 2, 3, 6, 12, 24);
	workload.weights[WEFT_BDEV_READ] = SIM_PICK(20, 20, 200);
	workload.weights[WEFT_BDEV_WRITE] = 50;
	workload.weights[WEFT_BDEV_COMPARE] = 3;
	workload.weights[WEFT_BDEV_FLUSH] = SIM_PICK(0, 1, 3, 10);
	workload.weights[WEFT_BDEV_UNMAP] = SIM_PICK(0, 2, 8);
	workload.weights[WEFT_BDEV_WRITE_ZEROES] = SIM_PICK(0, 2, 6);
	workload.fua_odds = SIM_PICK(0, 0, 5, 30);
	workload.sequential_odds = SIM_PICK(0, 0, 0, 10);
	workload.collision_odds = SIM_PICK(1, 2, 8, 0);
	crash_hosts_init(&workload);
}

void crash_plan(void)
{
	story = (struct crash_story){ .is_move = sim_one_in(5), .cut_step = SIM_NEVER };
	story.has_ledger = !story.is_move && sim_one_in(3);
	story.slot_count = story.is_move ? 2 : SIM_PICK(2, 2, 2, 2, 3, 3, 3, 4, CRASH_SLOTS_MAX);
	story.base_count = story.slot_count + sim_below(2);
	story.operators = story.is_move ? 1 : sim_between(1, CRASH_OPERATORS_MAX);
	story.trouble_odds = SIM_PICK(0, 1, 2, 2, 4, 8);
	story.is_reckless = story.trouble_odds && sim_one_in(3);
	story.timeout_ns = MS * SIM_PICK(200, 200, 1000, 10000);
	crash_choose_settings();
	choose_sizes();
	choose_workload();
	make_bases();
	story.export.sector_bytes = story.sector_bytes;
	crash_content_init(&story.export.content, "the mirror", 0);
	SIM_TRACE("%s of %u: sectors of %u, regions of %u, %" PRIu64 " bytes from %" PRIu64
		  ", timeout %" PRIu64 " ms, %u reactors",
		  story.is_move      ? "moves"
		  : story.has_ledger ? "ledger"
				     : "superblock",
		  story.slot_count, story.sector_bytes, 1U << story.region_shift, story.data_bytes,
		  story.offset_bytes, story.timeout_ns / MS, weft_reactor_count());
}
