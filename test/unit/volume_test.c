/* Volumes on a RAM disk: what the power-cut simulation does not pin down, such as exact space and who waits.
 */

#include <errno.h>

#include "bdev/malloc/malloc.h"
#include "bdev/null/null.h"
#include "bdev/stacked/delay.h"
#include "bdev/stacked/passthru.h"
#include "bdev/volume/volume.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"
#include "weft/spec/nvme.h"

enum {
	SECTOR = 512,
	BLOCK = 4096,
	CHUNK = 64 << 10,
	CLUSTER = 4 << 20,
};

static struct weft_error error;
static struct weft_bdev *base;
static struct weft_store *store;

static void set_up(void)
{
	storage_start(NULL);
	base = weft_malloc_create(&(struct weft_malloc_opts){ .num_blocks = (128 << 20) / SECTOR,
							      .block_size = SECTOR,
							      .numa_node = WEFT_NUMA_ANY },
				  &error);
	store = weft_store_create(base, &(struct weft_store_opts){ .name = "s" }, &error);
	UNIT_REQUIRE(store);
}

static struct weft_volume *volume(const char *name)
{
	char alias[128];

	snprintf(alias, sizeof(alias), "s/%s", name);
	return weft_volume_find(alias);
}

static struct weft_bdev *disk(const char *name)
{
	UNIT_REQUIRE(volume(name));
	return weft_volume_get_info(volume(name)).bdev;
}

static void create(const char *name, uint64_t size_bytes, bool is_thin)
{
	struct weft_uuid uuid;

	UNIT_REQUIRE(weft_volume_create(store, &(struct weft_volume_opts){ name, size_bytes, is_thin }, &uuid,
					&error) == 0);
}

static void snapshot(const char *origin, const char *name)
{
	UNIT_REQUIRE(weft_volumes_snapshot(&(struct weft_volume_snapshot){ volume(origin), name }, 1,
					   &error) == 0);
}

static void make_clone(const char *parent, const char *name)
{
	struct weft_uuid uuid;

	UNIT_REQUIRE(weft_volume_clone(volume(parent), name, &uuid, &error) == 0);
}

static void delete_volume(const char *name)
{
	UNIT_REQUIRE(weft_volume_delete(volume(name), &error) == 0);
}

static uint16_t try_to_fill(const char *name, uint64_t offset, size_t bytes, int byte)
{
	void *data = storage_buffer(bytes, byte);
	uint16_t status = storage_run(disk(name), WEFT_BDEV_WRITE, offset / SECTOR, bytes / SECTOR, data);

	free(data);
	return status & WEFT_NVME_STATUS_MASK;
}

static void fill(const char *name, uint64_t offset, size_t bytes, int byte)
{
	UNIT_REQUIRE(try_to_fill(name, offset, bytes, byte) == WEFT_NVME_SUCCESS);
}

static bool holds(const char *name, uint64_t offset, size_t bytes, int byte)
{
	void *data = storage_buffer(bytes, byte);
	uint16_t status = storage_run(disk(name), WEFT_BDEV_COMPARE, offset / SECTOR, bytes / SECTOR, data);

	struct storage_io io;
	const void *lent = storage_access(disk(name), &io, WEFT_BDEV_READ, offset / SECTOR, bytes / SECTOR);
	bool is_lent_right = !lent || memcmp(lent, data, bytes) == 0;

	free(data);
	return status == WEFT_NVME_SUCCESS && is_lent_right;
}

static void deallocate(const char *name, uint64_t offset, uint64_t bytes)
{
	UNIT_REQUIRE(storage_run(disk(name), WEFT_BDEV_UNMAP, offset / SECTOR, bytes / SECTOR, NULL) == 0);
}

static uint64_t settled_bytes(void)
{
	UNIT_REQUIRE(weft_store_settle(store, &error) == 0);
	return weft_store_get_info(store).written_bytes;
}

static uint64_t bytes_written_to_base(void)
{
	return weft_bdev_get_totals(base).op[WEFT_BDEV_WRITE].bytes;
}

static void a_volume_behaves_as_a_flat_disk_also_over_a_snapshot(void)
{
	create("v", CLUSTER, true);
	storage_check_against_model(disk("v"), true, 1);
	snapshot("v", "old");
	deallocate("v", 0, CLUSTER);
	storage_check_against_model(disk("v"), true, 2);
}

static void a_first_write_after_a_snapshot_copies_nothing(void)
{
	create("v", CLUSTER, true);
	fill("v", 0, CLUSTER, 1);
	snapshot("v", "old");

	uint64_t before = bytes_written_to_base();

	fill("v", 5 * BLOCK, BLOCK, 2);
	CU_ASSERT_EQUAL(bytes_written_to_base() - before, 2 * BLOCK);
	CU_ASSERT(holds("v", 0, 5 * BLOCK, 1) && holds("v", 5 * BLOCK, BLOCK, 2) &&
		  holds("old", 0, CLUSTER, 1));
}

static void deleting_a_snapshot_leaves_one_chunk_for_each_position(void)
{
	create("v", CLUSTER, true);
	fill("v", 0, CLUSTER, 1);
	snapshot("v", "old");
	for (uint64_t offset = 0; offset < CLUSTER; offset += CHUNK)
		fill("v", offset, BLOCK, 2);
	CU_ASSERT_EQUAL(weft_store_get_info(store).written_bytes, 2 * CLUSTER);
	delete_volume("old");
	CU_ASSERT_EQUAL(weft_store_get_info(store).written_bytes, CLUSTER);
	CU_ASSERT(holds("v", CHUNK, BLOCK, 2) && holds("v", CHUNK + BLOCK, CHUNK - BLOCK, 1));

	/* The span is one run again, or this would find no memory. */
	struct storage_io io;

	CU_ASSERT(storage_access(disk("v"), &io, WEFT_BDEV_READ, 0, CLUSTER / SECTOR) != NULL);
}

static void a_deleted_snapshot_goes_as_its_thin_clones_let_go_of_it(void)
{
	create("v", 2 * CLUSTER, true);
	fill("v", 0, 2 * CLUSTER, 1);
	snapshot("v", "old");
	make_clone("old", "c");
	delete_volume("old");
	CU_ASSERT_EQUAL(settled_bytes(), 2 * CLUSTER);
	deallocate("v", 0, CLUSTER);
	deallocate("c", 0, 2 * CLUSTER);
	CU_ASSERT_EQUAL(settled_bytes(), CLUSTER);
	CU_ASSERT(holds("v", 0, CLUSTER, 0) && holds("v", CLUSTER, CLUSTER, 1) &&
		  holds("c", 0, 2 * CLUSTER, 0));
}

static void inflated_clones_cost_their_sizes_once_the_snapshot_is_deleted(void)
{
	create("v", 2 * CLUSTER, false);
	fill("v", 0, CLUSTER, 1);
	snapshot("v", "old");
	make_clone("old", "c");

	uint64_t before = bytes_written_to_base();

	CU_ASSERT_EQUAL(weft_volume_inflate(volume("v"), &error), 0);
	CU_ASSERT_EQUAL(weft_volume_inflate(volume("c"), &error), 0);
	CU_ASSERT(bytes_written_to_base() - before < CHUNK);
	delete_volume("old");
	CU_ASSERT_EQUAL(weft_store_get_info(store).free_clusters, 31 - 4);
	CU_ASSERT(holds("v", 0, CLUSTER, 1) && holds("c", 0, CLUSTER, 1));
}

static void a_new_parent_for_a_snapshot_does_not_show_in_its_inflated_clone(void)
{
	create("a", CLUSTER, true);
	create("b", CLUSTER, true);
	fill("a", 0, BLOCK, 1);
	fill("b", 0, CLUSTER, 2);
	snapshot("a", "a0");
	snapshot("b", "b0");
	make_clone("a0", "inflated");
	CU_ASSERT_EQUAL(weft_volume_inflate(volume("inflated"), &error), 0);
	CU_ASSERT_EQUAL(weft_volume_set_parent(volume("a0"), volume("b0"), &error), 0);
	CU_ASSERT(holds("a", 0, BLOCK, 1) && holds("a", BLOCK, BLOCK, 2));
	CU_ASSERT(holds("inflated", 0, BLOCK, 1) && holds("inflated", BLOCK, BLOCK, 0));
}

static void space_that_is_on_loan_goes_to_no_other_volume(void)
{
	struct storage_io loan, waiting;
	char *data = storage_buffer(CLUSTER, 2);

	create("thick", 30 * (uint64_t)CLUSTER, false);
	create("a", CLUSTER, true);
	fill("a", 0, CLUSTER, 1);
	for (uint64_t i = 0; i < 30; i++)
		fill("thick", i * CLUSTER, CLUSTER, 3);
	create("b", CLUSTER, true);
	CU_ASSERT_EQUAL(try_to_fill("b", 0, BLOCK, 2), WEFT_NVME_CAPACITY_EXCEEDED);

	const char *lent = storage_access(disk("a"), &loan, WEFT_BDEV_READ, 0, BLOCK / SECTOR);

	UNIT_REQUIRE(lent);
	weft_bdev_direct_keep(&loan.io);
	deallocate("a", 0, CLUSTER);
	storage_prepare(&waiting, disk("b"), WEFT_BDEV_WRITE, 0, CLUSTER / SECTOR, data);
	storage_submit(&waiting, disk("b"), 1);
	for (unsigned i = 0; i < 1000; i++)
		storage_step();
	CU_ASSERT(waiting.completions == 0 && lent[0] == 1);
	weft_bdev_direct_release(&loan.io);
	CU_ASSERT_EQUAL(storage_wait(&waiting), WEFT_NVME_SUCCESS);
	free(data);
}

static void a_bdev_on_a_volume_gets_no_direct_access(void)
{
	struct storage_io io;

	create("v", CLUSTER, true);
	fill("v", 0, BLOCK, 1);

	struct weft_bdev *top = weft_passthru_create("top", disk("v"), &(struct weft_uuid){ 0 }, &error);

	CU_ASSERT(storage_access(top, &io, WEFT_BDEV_READ, 0, 1) == NULL);
}

static void a_deep_chain_reads_each_block_from_its_last_writer(void)
{
	char name[16];

	create("v", CLUSTER, true);
	fill("v", 0, CLUSTER, 7);
	for (unsigned i = 0; i < 256; i++) {
		fill("v", i % 100 * BLOCK, BLOCK, (int)i);
		snprintf(name, sizeof(name), "s%u", i);
		snapshot("v", name);
	}
	for (unsigned i = 156; i < 256; i++)
		CU_ASSERT(holds("v", i % 100 * BLOCK, BLOCK, (int)i) && holds("v", i * BLOCK, BLOCK, 7));
	CU_ASSERT(holds("v", 100 * BLOCK, BLOCK, 7));
	for (unsigned i = 0; i < 256; i++) {
		snprintf(name, sizeof(name), "s%u", i * 37 % 256);
		delete_volume(name);
	}
	for (unsigned i = 156; i < 256; i++)
		CU_ASSERT(holds("v", i % 100 * BLOCK, BLOCK, (int)i));
	CU_ASSERT_EQUAL(settled_bytes(), CLUSTER);
}

static void borrow_from_new_volume(struct storage_io *loan)
{
	create("lender", CLUSTER, true);
	fill("lender", 0, BLOCK, 7);
	settled_bytes();
	UNIT_REQUIRE(storage_access(disk("lender"), loan, WEFT_BDEV_READ, 0, 1));
	weft_bdev_direct_keep(&loan->io);
}

static bool ends_soon(const struct storage_io *io)
{
	for (unsigned i = 0; i < 200 && !io->completions; i++)
		storage_step();
	return io->completions;
}

static void a_loan_of_one_volume_holds_up_no_write_to_another(void)
{
	struct storage_io loan;

	create("v", 2 * CLUSTER, true);
	fill("v", 0, 2 * CLUSTER, 1);
	snapshot("v", "old");
	make_clone("old", "c");
	delete_volume("old");
	fill("v", 0, BLOCK, 3);
	borrow_from_new_volume(&loan);
	fill("c", 0, 2 * CLUSTER, 2);
	STORAGE_STEP_UNTIL(weft_bdev_direct_is_awaited(&loan.io));
	fill("v", 0, 2 * BLOCK, 4);
	weft_bdev_direct_release(&loan.io);
	CU_ASSERT_EQUAL(settled_bytes(), 4 * CLUSTER + CHUNK);
	CU_ASSERT(holds("v", 0, 2 * BLOCK, 4) && holds("v", 2 * BLOCK, CLUSTER, 1));
}

static struct weft_bdev *null_disk(uint64_t bytes)
{
	return weft_null_create(&(struct weft_null_opts){ .name = "null",
							  .num_blocks = bytes / SECTOR,
							  .block_size = SECTOR },
				&error);
}

/* Sends single blocks, one to each chunk, until one has to wait. */
static void send_until_one_waits(struct storage_io *io, const char *name, enum weft_bdev_op op, void *data)
{
	uint64_t offset = 0;

	do {
		storage_prepare(io, disk(name), op, offset / SECTOR, BLOCK / SECTOR, data);
		storage_submit(io, disk(name), 1);
		offset += CHUNK;
	} while (ends_soon(io) && io->io.status == WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(io->completions, 0);
}

static void space_that_has_yet_to_come_back_is_not_counted_on_for_metadata(void)
{
	struct storage_io loan, write, unmap;
	void *data = storage_buffer(BLOCK, 9);
	struct weft_uuid uuid;

	UNIT_REQUIRE(weft_volume_clone_bdev(store, null_disk(8ULL << 30), "c", &uuid, &error) == 0);
	create("big", 30 * (uint64_t)CLUSTER, true);
	create("new", 20 * (uint64_t)CLUSTER, true);
	for (uint64_t i = 0; i < 30; i++)
		fill("big", i * CLUSTER, CLUSTER, 1);
	borrow_from_new_volume(&loan);
	delete_volume("big");
	send_until_one_waits(&write, "new", WEFT_BDEV_WRITE, data);
	send_until_one_waits(&unmap, "c", WEFT_BDEV_UNMAP, NULL);
	weft_bdev_direct_release(&loan.io);
	CU_ASSERT_EQUAL(storage_wait(&write), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_wait(&unmap), WEFT_NVME_SUCCESS);
	delete_volume("new");
	free(data);
}

static void an_outside_parent_that_hangs_keeps_no_space_from_coming_back(void)
{
	const struct weft_delay_opts slow = { .name = "slow",
					      .base = null_disk(CLUSTER),
					      .latency_us = { WEFT_DELAY_US_MAX, WEFT_DELAY_US_MAX } };
	struct storage_io read;
	void *data = storage_buffer(2 * BLOCK, 0);
	struct weft_uuid uuid;
	struct weft_bdev *parent = weft_delay_create(&slow, &error);

	UNIT_REQUIRE(parent && weft_volume_clone_bdev(store, parent, "c", &uuid, &error) == 0);
	create("v", CLUSTER, true);
	fill("v", 0, CLUSTER, 1);
	fill("c", 0, BLOCK, 2);
	storage_prepare(&read, disk("c"), WEFT_BDEV_READ, 0, 2 * BLOCK / SECTOR, data);
	storage_submit(&read, disk("c"), 1);
	delete_volume("v");
	CU_ASSERT_EQUAL(settled_bytes(), CHUNK);
	CU_ASSERT_EQUAL(read.completions, 0);
	CU_ASSERT_EQUAL(weft_bdev_delete(parent, STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT_EQUAL(read.completions, 1);
	free(data);
}

static void two_stores_cannot_be_each_others_parents(void)
{
	struct weft_store *other =
		weft_store_create(null_disk(8 * CLUSTER), &(struct weft_store_opts){ .name = "t" }, &error);
	struct weft_uuid uuid;

	UNIT_REQUIRE(other && weft_volume_create(other, &(struct weft_volume_opts){ "y", CLUSTER, true },
						 &uuid, &error) == 0);
	create("x", CLUSTER, true);
	CU_ASSERT_EQUAL(weft_volume_clone_bdev(store, weft_bdev_find("t/y"), "c", &uuid, &error), 0);
	CU_ASSERT_EQUAL(weft_volume_set_parent_bdev(weft_volume_find("t/y"), disk("x"), &error), -EINVAL);
	CU_ASSERT_EQUAL(weft_volume_clone_bdev(store, disk("x"), "d", &uuid, &error), -EINVAL);
}

static void a_new_name_is_given_without_its_store(void)
{
	create("v", CLUSTER, true);
	CU_ASSERT_EQUAL(weft_volume_rename(volume("v"), "s/w", &error), -EINVAL);
	CU_ASSERT_EQUAL(weft_volume_rename(volume("v"), "st/w", &error), 0);
	CU_ASSERT(weft_bdev_find("s/st/w") && !weft_bdev_find("s/v"));
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(a_new_name_is_given_without_its_store),
	       UNIT_TEST(a_loan_of_one_volume_holds_up_no_write_to_another),
	       UNIT_TEST(space_that_has_yet_to_come_back_is_not_counted_on_for_metadata),
	       UNIT_TEST(an_outside_parent_that_hangs_keeps_no_space_from_coming_back),
	       UNIT_TEST(two_stores_cannot_be_each_others_parents),
	       UNIT_TEST(a_volume_behaves_as_a_flat_disk_also_over_a_snapshot),
	       UNIT_TEST(a_first_write_after_a_snapshot_copies_nothing),
	       UNIT_TEST(deleting_a_snapshot_leaves_one_chunk_for_each_position),
	       UNIT_TEST(a_deleted_snapshot_goes_as_its_thin_clones_let_go_of_it),
	       UNIT_TEST(inflated_clones_cost_their_sizes_once_the_snapshot_is_deleted),
	       UNIT_TEST(a_new_parent_for_a_snapshot_does_not_show_in_its_inflated_clone),
	       UNIT_TEST(space_that_is_on_loan_goes_to_no_other_volume),
	       UNIT_TEST(a_bdev_on_a_volume_gets_no_direct_access),
	       UNIT_TEST(a_deep_chain_reads_each_block_from_its_last_writer))
