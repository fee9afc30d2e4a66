/* Data through the PCIe driver and a software drive: PRPs, SGLs, splitting and doorbells. */
#include "support/soft_nvme_rig.h"
#include "unit.h"
#include "util/common.h"
#include "util/iov.h"

enum {
	KIB = 1 << 10,
	MIB = 1 << 20,
	PAGE = 4 * KIB,
	REFUSED = WEFT_NVME_INVALID_FIELD | WEFT_NVME_DNR,
};

static struct soft_rig rig;

static void stop(void)
{
	soft_rig_stop(&rig);
}

static bool holds(const struct soft_rig_io *io, const uint8_t *expected)
{
	for (unsigned i = 0; i < io->pieces; expected += io->iov[i++].iov_len) {
		if (memcmp(io->iov[i].iov_base, expected, io->iov[i].iov_len) != 0)
			return false;
	}
	return true;
}

static void fill(struct soft_rig_io *io)
{
	for (unsigned i = 0; i < io->pieces; i++)
		soft_rig_fill_with_noise(io->iov[i].iov_base, io->iov[i].iov_len);
}

static uint16_t run(struct soft_rig_io *io, uint8_t opcode, uint64_t lba)
{
	soft_rig_submit(&rig, io, opcode, lba);
	soft_rig_settle(&rig);
	CU_ASSERT_EQUAL(io->completions, 1);
	return io->io.status;
}

/* Reads and writes, and returns what the drive counted for one of the two. */
static struct soft_nvme_stats round_trip(struct soft_rig_io *io, uint64_t lba)
{
	const uint8_t *media = rig.media + lba * rig.ns.block_size;

	fill(io);
	CU_ASSERT(run(io, WEFT_NVME_READ, lba) == WEFT_NVME_SUCCESS && holds(io, media));
	fill(io);

	struct soft_nvme_stats before = soft_nvme_stats(rig.drive);

	CU_ASSERT(run(io, WEFT_NVME_WRITE, lba) == WEFT_NVME_SUCCESS && holds(io, media));

	struct soft_nvme_stats stats = soft_nvme_stats(rig.drive);

	stats.io_commands -= before.io_commands;
	stats.prp_lists -= before.prp_lists;
	stats.sgl_commands -= before.sgl_commands;
	stats.sgl_segments -= before.sgl_segments;
	return stats;
}

static struct soft_nvme_stats round_trip_one_piece(size_t offset, size_t length, uint64_t lba)
{
	struct soft_rig_io io = { 0 };

	soft_rig_add_piece(&rig, &io, offset, length);
	return round_trip(&io, lba);
}

static struct soft_nvme_stats round_trip_two_pieces(size_t offset, size_t length, size_t second_offset,
						    size_t second_length)
{
	struct soft_rig_io io = { 0 };

	soft_rig_add_piece(&rig, &io, offset, length);
	soft_rig_add_piece(&rig, &io, second_offset, second_length);
	return round_trip(&io, 0);
}

static void needs_a_prp_list_only_beyond_two_pages(void)
{
	soft_rig_start(&rig, &(struct soft_rig_opts){ 0 });
	CU_ASSERT_EQUAL(round_trip_one_piece(PAGE - 512, 512, 1).prp_lists, 0);
	CU_ASSERT_EQUAL(round_trip_one_piece(PAGE - 4, 512, 2).prp_lists, 0);
	CU_ASSERT_EQUAL(round_trip_one_piece(0, 2 * PAGE, 3).prp_lists, 0);
	CU_ASSERT_EQUAL(round_trip_one_piece(4, 2 * PAGE, 4).prp_lists, 1);
	CU_ASSERT_EQUAL(round_trip_two_pieces(4 * PAGE, PAGE, 0, PAGE).prp_lists, 0);
}

static void the_largest_unaligned_transfer_fills_one_list(void)
{
	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.scattered = true });
	CU_ASSERT_EQUAL(round_trip_one_piece(4, WEFT_HOST_TRANSFER_MAX, 0).io_commands, 1);
	CU_ASSERT_EQUAL(round_trip_one_piece(4, WEFT_HOST_TRANSFER_MAX + 512, 0).io_commands, 2);
}

static void splits_at_gaps_that_prps_cannot_describe(void)
{
	soft_rig_start(&rig, &(struct soft_rig_opts){ 0 });
	CU_ASSERT_EQUAL(round_trip_two_pieces(512, PAGE - 512, 4 * PAGE, 2 * PAGE).io_commands, 1);
	CU_ASSERT_EQUAL(round_trip_two_pieces(0, 512, 512, 3 * PAGE).io_commands, 1);
	CU_ASSERT_EQUAL(round_trip_two_pieces(0, 512, 4 * PAGE, PAGE).io_commands, 2);
	CU_ASSERT_EQUAL(round_trip_two_pieces(0, PAGE, 4 * PAGE + 512, PAGE).io_commands, 2);
}

static void uses_sgls_where_they_save_a_list(void)
{
	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.sgls = true });
	CU_ASSERT_EQUAL(round_trip_one_piece(0, PAGE, 0).sgl_commands, 0);

	struct soft_nvme_stats stats = round_trip_one_piece(2 * MIB - PAGE, MIB, 0);

	CU_ASSERT(stats.sgl_commands == 1 && stats.sgl_segments == 0);
	stats = round_trip_two_pieces(0, 512, 4 * PAGE + 4, 1024);
	CU_ASSERT(stats.io_commands == 1 && stats.sgl_segments == 1);
}

static void follows_scattered_memory_across_its_extents(void)
{
	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive = { .sgls = true, .scattered = true } });
	CU_ASSERT_EQUAL(round_trip_one_piece(2 * MIB - 512, 1024, 0).sgl_commands, 0);
	CU_ASSERT_EQUAL(round_trip_one_piece(2 * MIB - PAGE, MIB, 0).sgl_segments, 1);
}

static void splits_at_the_transfer_limit_and_at_stripes(void)
{
	soft_rig_start(&rig,
		       &(struct soft_rig_opts){ .drive.mdts = 3, .block_size = 4096, .stripe_blocks = 32 });
	CU_ASSERT_EQUAL(round_trip_one_piece(0, 32 * KIB, 0).io_commands, 1);
	CU_ASSERT_EQUAL(round_trip_one_piece(0, 36 * KIB, 0).io_commands, 2);
	CU_ASSERT_EQUAL(round_trip_one_piece(0, 8 * KIB, 31).io_commands, 2);
}

static void every_part_of_a_fua_write_has_the_flag(void)
{
	struct soft_rig_io whole = { .flags = WEFT_NVME_RW_FUA }, split = whole;

	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.mdts = 3 });
	CU_ASSERT_EQUAL(round_trip_one_piece(0, 68 * KIB, 0).fua_commands, 0);
	soft_rig_add_piece(&rig, &whole, 0, PAGE);
	CU_ASSERT_EQUAL(run(&whole, WEFT_NVME_WRITE, 0), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(soft_nvme_stats(rig.drive).fua_commands, 1);
	soft_rig_add_piece(&rig, &split, 0, 68 * KIB);
	CU_ASSERT_EQUAL(run(&split, WEFT_NVME_WRITE, 0), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(soft_nvme_stats(rig.drive).fua_commands, 1 + 3);
}

static void refuses_memory_that_the_drive_cannot_reach(void)
{
	struct soft_rig_io outside = { 0 }, unaligned = { 0 }, later_outside = { 0 }, homeless = { 0 };

	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.scattered = true });
	soft_rig_add_piece(&rig, &outside, SOFT_RIG_REGION_BYTES - 512, 1024);
	soft_rig_add_piece(&rig, &unaligned, 2, 512);
	soft_rig_add_piece(&rig, &later_outside, 0, PAGE);
	soft_rig_add_piece(&rig, &later_outside, SOFT_RIG_REGION_BYTES, PAGE);
	soft_rig_add_piece(&rig, &homeless, 0, 512);
	homeless.io.region = NULL;
	CU_ASSERT_EQUAL(run(&outside, WEFT_NVME_READ, 0), REFUSED);
	CU_ASSERT_EQUAL(run(&unaligned, WEFT_NVME_READ, 0), REFUSED);
	CU_ASSERT_EQUAL(run(&later_outside, WEFT_NVME_READ, 0), REFUSED);
	CU_ASSERT_EQUAL(run(&homeless, WEFT_NVME_READ, 0), REFUSED);
	CU_ASSERT_EQUAL(soft_nvme_stats(rig.drive).io_commands, 0);
}

static void refuses_a_region_that_could_not_be_mapped(void)
{
	struct weft_error error;
	struct soft_rig_io io = { 0 };

	soft_rig_start(&rig, &(struct soft_rig_opts){ 0 });
	soft_nvme_set_faults(rig.drive, SOFT_NVME_UNMAPPABLE);
	weft_region_destroy(rig.region);
	rig.region = weft_region_create(PAGE, WEFT_NUMA_ANY, 0, &error);
	UNIT_REQUIRE(rig.region);
	rig.memory = rig.region->base;
	soft_rig_add_piece(&rig, &io, 0, PAGE);
	CU_ASSERT_EQUAL(run(&io, WEFT_NVME_READ, 0), REFUSED);
}

static void note_done(struct weft_host_io *io)
{
	io->done = NULL;
}

static void carries_the_ranges_of_a_deallocation(void)
{
	const struct weft_nvme_dsm_range range = { .lba = 8, .blocks = 2 };

	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.sgls = true });

	struct iovec iov = { memcpy(rig.memory + PAGE - 8, &range, sizeof(range)), sizeof(range) };
	struct weft_host_io io = {
		.cmd = { .opcode = WEFT_NVME_DATASET_MANAGEMENT,
			 .nsid = 1,
			 .cdw11 = WEFT_NVME_DSM_DEALLOCATE },
		.iov = &iov,
		.length = sizeof(range),
		.region = rig.region,
		.done = note_done,
	};

	weft_host_submit(rig.qpair, &io);
	soft_rig_settle(&rig);
	CU_ASSERT(!io.done && io.status == WEFT_NVME_SUCCESS);
	CU_ASSERT(weft_is_zero(rig.media + 8 * 512, 1024) && !weft_is_zero(rig.media + 10 * 512, 512));
}

static void rings_each_doorbell_once_for_a_batch(void)
{
	static struct soft_rig_io ios[32];

	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.doorbell_stride = 3 });
	for (size_t i = 0; i < WEFT_COUNT_OF(ios); i++) {
		soft_rig_add_piece(&rig, &ios[i], i * PAGE, PAGE);
		soft_rig_submit(&rig, &ios[i], WEFT_NVME_READ, i * 8);
	}
	CU_ASSERT(!weft_host_qpair_arm(rig.qpair));
	soft_rig_settle(&rig);
	soft_rig_settle(&rig);
	CU_ASSERT(weft_host_qpair_arm(rig.qpair));

	struct soft_nvme_stats stats = soft_nvme_stats(rig.drive);

	CU_ASSERT(stats.io_commands == 32 && stats.sq_doorbells == 1 && stats.cq_doorbells == 1);
	CU_ASSERT(memcmp(rig.memory, rig.media, 32 * PAGE) == 0);
}

static void fills_the_deepest_queue(void)
{
	static struct soft_rig_io ios[WEFT_HOST_QUEUE_DEPTH_MAX + 10];

	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive = { .queue_entries_max = 8192, .mdts = 5 },
						      .depth = 8191 });
	soft_nvme_set_faults(rig.drive, SOFT_NVME_HOLD_IO);
	for (size_t i = 0; i < WEFT_COUNT_OF(ios); i++) {
		soft_rig_add_piece(&rig, &ios[i], i * 512, 512);
		soft_rig_submit(&rig, &ios[i], WEFT_NVME_READ, i);
	}
	soft_rig_settle(&rig);
	CU_ASSERT_EQUAL(soft_nvme_stats(rig.drive).held, WEFT_HOST_QUEUE_DEPTH_MAX);
	soft_nvme_set_faults(rig.drive, 0);
	soft_rig_settle(&rig);
	CU_ASSERT(memcmp(rig.memory, rig.media, WEFT_COUNT_OF(ios) * 512) == 0);
}

enum {
	LANES = 4, /* I/Os at once, each with its own share of the memory and of the media */
	LANE_BYTES = SOFT_RIG_NS_BYTES / LANES,
	PIECE_MAX = 48 * KIB,
};

static size_t below(size_t limit)
{
	return (size_t)random() % limit;
}

/* The lanes are shifted, so that the boundaries of extents fall inside them. */
static void draw_pieces(struct soft_rig_io *io, unsigned lane)
{
	static const size_t steps[] = { 4, 512, PAGE, PAGE };
	size_t block_size = rig.ns.block_size, step = steps[below(WEFT_COUNT_OF(steps))];
	size_t offset = lane ? lane * (size_t)LANE_BYTES - 64 * KIB : 0;

	*io = (struct soft_rig_io){ 0 };
	for (size_t left = 1 + below(WEFT_HOST_IOV_MAX); left; left--) {
		size_t length = (1 + below(below(2) ? PIECE_MAX / block_size : 2)) * block_size;

		if (below(3))
			offset = weft_round_up(offset + below(2 * PAGE), step);
		soft_rig_add_piece(&rig, io, offset, length);
		offset += length;
	}
}

/* The drive holds the commands and then runs them backwards. */
static void run_random_batch(uint8_t *model)
{
	struct soft_rig_io ios[LANES];
	size_t places[LANES];

	soft_nvme_set_faults(rig.drive, SOFT_NVME_HOLD_IO);
	for (unsigned lane = 0; lane < LANES; lane++) {
		bool writes = below(2);

		draw_pieces(&ios[lane], lane);
		fill(&ios[lane]);
		places[lane] = lane * (size_t)LANE_BYTES + below(256) * rig.ns.block_size;
		if (writes)
			weft_iov_read(ios[lane].iov, 0, model + places[lane], ios[lane].io.length);
		soft_rig_submit(&rig, &ios[lane], writes ? WEFT_NVME_WRITE : WEFT_NVME_READ,
				places[lane] / rig.ns.block_size);
	}
	soft_rig_settle(&rig);
	soft_nvme_set_faults(rig.drive, 0);
	soft_rig_settle(&rig);
	for (unsigned lane = 0; lane < LANES; lane++) {
		CU_ASSERT(ios[lane].completions == 1 && ios[lane].io.status == WEFT_NVME_SUCCESS);
		CU_ASSERT(holds(&ios[lane], model + places[lane]));
	}
}

static void random_io_matches_a_model_on_every_kind_of_drive(void)
{
	static uint8_t model[SOFT_RIG_NS_BYTES];

	srandom(1);
	for (unsigned kind = 0; kind < 32; kind++) {
		soft_rig_start(&rig,
			       &(struct soft_rig_opts){
				       .drive = { .sgls = kind & 1, .scattered = kind & 2, .mdts = kind & 4 },
				       .block_size = kind & 8 ? 4096 : 512,
				       .stripe_blocks = kind & 16 ? 48 : 0,
				       .depth = kind % 3 ? 64 : 1 + kind % 5 });
		memcpy(model, rig.media, sizeof(model));
		for (unsigned batch = 0; batch < 30; batch++)
			run_random_batch(model);
		CU_ASSERT(memcmp(model, rig.media, sizeof(model)) == 0);
		soft_rig_stop(&rig);
	}
}

UNIT_MAIN_WITH(NULL, stop, UNIT_TEST(needs_a_prp_list_only_beyond_two_pages),
	       UNIT_TEST(the_largest_unaligned_transfer_fills_one_list),
	       UNIT_TEST(splits_at_gaps_that_prps_cannot_describe),
	       UNIT_TEST(uses_sgls_where_they_save_a_list),
	       UNIT_TEST(follows_scattered_memory_across_its_extents),
	       UNIT_TEST(splits_at_the_transfer_limit_and_at_stripes),
	       UNIT_TEST(every_part_of_a_fua_write_has_the_flag),
	       UNIT_TEST(refuses_memory_that_the_drive_cannot_reach),
	       UNIT_TEST(refuses_a_region_that_could_not_be_mapped),
	       UNIT_TEST(carries_the_ranges_of_a_deallocation),
	       UNIT_TEST(rings_each_doorbell_once_for_a_batch), UNIT_TEST(fills_the_deepest_queue),
	       UNIT_TEST(random_io_matches_a_model_on_every_kind_of_drive))
