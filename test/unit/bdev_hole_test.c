/* Which ranges files, volumes and the bdevs on them call holes. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bdev/file/file.h"
#include "bdev/hole.h"
#include "bdev/malloc/malloc.h"
#include "bdev/stacked/passthru.h"
#include "bdev/stacked/raid.h"
#include "bdev/stacked/split.h"
#include "bdev/volume/engine.h"
#include "support/storage.h"
#include "unit.h"

enum {
	SECTOR = 512,
	BLOCK = 4096,
	MIB = 1 << 20,
	SIZE = 16 * MIB,
};

enum answer {
	DATA,
	HOLE,
	CANNOT_TELL,
};

struct question {
	struct weft_hole_query query;
	unsigned answers;
};

static const struct weft_uuid derived;
static struct weft_error error;
static struct weft_store *store;
static int fd, pretended_file_system;

/* The usual tests run as on ext4, whatever holds their files. */
int fstatfs(int file, struct statfs *system)
{
	int result = (int)syscall(SYS_fstatfs, file, system);

	system->f_type = pretended_file_system;
	return result;
}

static struct weft_bdev *required(struct weft_bdev *bdev)
{
	if (!bdev)
		printf("%s\n", error.text);
	UNIT_REQUIRE(bdev);
	return bdev;
}

static struct weft_bdev *ram(uint64_t bytes)
{
	const struct weft_malloc_opts opts = { .num_blocks = bytes / SECTOR,
					       .block_size = SECTOR,
					       .numa_node = WEFT_NUMA_ANY };

	return required(weft_malloc_create(&opts, &error));
}

static void set_up(void)
{
	pretended_file_system = EXT4_SUPER_MAGIC;
	fd = -1;
	storage_start(NULL);
	store = weft_store_create(ram(128 * MIB), &(struct weft_store_opts){ .name = "s" }, &error);
	UNIT_REQUIRE(store);
}

static void tear_down(void)
{
	storage_stop();
	if (fd >= 0)
		close(fd);
}

static struct weft_bdev *file(void)
{
	char path[32];

	fd = storage_file(path, SIZE);
	if (lseek(fd, 0, SEEK_DATA) == 0 || syscall(SYS_io_destroy, 0UL) == 0 || errno == ENOSYS)
		return NULL;
	return required(weft_file_create(&(struct weft_file_opts){ "file", path }, &error));
}

#define NEED(bdev)                                                                                           \
	if (!(bdev))                                                                                         \
	UNIT_SKIP("the kernel has no asynchronous I/O, or $TMPDIR or /var/tmp shows no holes")

static struct weft_bdev *bdev_of(const struct weft_uuid *uuid)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(uuid, text);
	return required(weft_bdev_find(text));
}

static struct weft_bdev *volume(const char *name, uint64_t bytes)
{
	struct weft_uuid uuid;

	UNIT_REQUIRE(
		!weft_volume_create(store, &(struct weft_volume_opts){ name, bytes, true }, &uuid, &error));
	return bdev_of(&uuid);
}

static struct weft_bdev *snapshot(struct weft_bdev *origin, const char *name)
{
	struct weft_volume_snapshot wanted = { weft_volume_of(origin), name };

	UNIT_REQUIRE(weft_volumes_snapshot(&wanted, 1, &error) == 0);
	return bdev_of(&wanted.uuid);
}

static struct weft_bdev *clone_of_bdev(struct weft_bdev *parent, const char *name)
{
	struct weft_uuid uuid;

	UNIT_REQUIRE(weft_volume_clone_bdev(store, parent, name, &uuid, &error) == 0);
	return bdev_of(&uuid);
}

static void change(struct weft_bdev *bdev, enum weft_bdev_op op, uint64_t offset, uint64_t bytes)
{
	uint32_t size = weft_bdev_get_info(bdev)->block_size;
	void *data = op == WEFT_BDEV_WRITE ? storage_buffer(bytes, 1) : NULL;

	UNIT_REQUIRE(storage_run(bdev, op, offset / size, bytes / size, data) == WEFT_NVME_SUCCESS);
	free(data);
}

static void count_answer(struct weft_hole_query *query)
{
	weft_container_of(query, struct question, query)->answers++;
}

static bool begin(struct question *question, struct weft_bdev *bdev, uint64_t offset, uint64_t bytes)
{
	uint32_t size = weft_bdev_get_info(bdev)->block_size;

	*question = (struct question){ { count_answer, offset / size, bytes / size } };

	bool is_asked = weft_bdev_find_hole(weft_bdev_channel(bdev, weft_reactor_at(1)), &question->query);

	CU_ASSERT_EQUAL(question->answers, 0);
	return is_asked;
}

static enum answer ask(struct weft_bdev *bdev, uint64_t offset, uint64_t bytes)
{
	struct question question;

	if (!begin(&question, bdev, offset, bytes))
		return CANNOT_TELL;
	STORAGE_STEP_UNTIL(question.answers);
	return question.query.is_hole ? HOLE : DATA;
}

/* With an edge on each side of the block, which must be the only data. */
static bool has_data_only_at(struct weft_bdev *bdev, uint64_t offset)
{
	uint64_t size = weft_bdev_num_blocks(bdev) * weft_bdev_get_info(bdev)->block_size;

	return ask(bdev, 0, offset) == HOLE && ask(bdev, 0, offset + BLOCK) == DATA &&
	       ask(bdev, offset, size - offset) == DATA && ask(bdev, 0, size) == DATA &&
	       ask(bdev, offset + BLOCK, size - offset - BLOCK) == HOLE;
}

static void a_file_has_holes_where_it_was_never_written_or_has_been_deallocated(void)
{
	struct weft_bdev *bdev = file();

	NEED(bdev);
	CU_ASSERT_EQUAL(ask(bdev, 0, SIZE), HOLE);
	change(bdev, WEFT_BDEV_WRITE, 5 * MIB, BLOCK);
	CU_ASSERT(has_data_only_at(bdev, 5 * MIB));
	change(bdev, WEFT_BDEV_UNMAP, 4 * MIB, 2 * MIB);
	CU_ASSERT_EQUAL(ask(bdev, 0, SIZE), HOLE);
}

static void data_that_is_only_in_the_page_cache_is_no_hole_even_in_preallocated_space(void)
{
	struct weft_bdev *bdev = file();

	NEED(bdev);
	UNIT_REQUIRE(posix_fallocate(fd, 0, SIZE / 2) == 0);
	UNIT_REQUIRE(pwrite(fd, "x", 1, 2 * MIB) == 1 && pwrite(fd, "x", 1, 12 * MIB) == 1);
	CU_ASSERT_EQUAL(ask(bdev, MIB, 2 * MIB), DATA);
	CU_ASSERT_EQUAL(ask(bdev, 11 * MIB, 2 * MIB), DATA);
}

static void what_was_cut_off_a_file_is_no_hole(void)
{
	struct weft_bdev *bdev = file();
	struct storage_user user;

	NEED(bdev);
	storage_open(bdev, &user);
	UNIT_REQUIRE(ftruncate(fd, MIB) == 0);
	CU_ASSERT_EQUAL(ask(bdev, 2 * MIB, MIB), DATA);
	CU_ASSERT_EQUAL(ask(bdev, 0, 2 * MIB), DATA);
	weft_bdev_close(bdev);
}

static void a_file_system_that_is_not_known_to_be_right_is_not_asked(void)
{
	pretended_file_system = FUSE_SUPER_MAGIC;

	struct weft_bdev *bdev = file();

	NEED(bdev);
	CU_ASSERT_EQUAL(ask(bdev, 0, SIZE), CANNOT_TELL);
}

static void a_volume_counts_its_whole_chain_and_what_it_has_deallocated(void)
{
	struct weft_bdev *bdev = volume("v", SIZE);

	CU_ASSERT_EQUAL(ask(bdev, 0, SIZE), HOLE);
	change(bdev, WEFT_BDEV_WRITE, 5 * MIB + SECTOR, SECTOR);
	CU_ASSERT_EQUAL(ask(bdev, 5 * MIB + SECTOR, SECTOR), DATA);

	struct weft_bdev *oldest = snapshot(bdev, "a");

	snapshot(bdev, "b");
	snapshot(bdev, "c");
	CU_ASSERT(has_data_only_at(bdev, 5 * MIB));
	change(bdev, WEFT_BDEV_UNMAP, 5 * MIB, BLOCK);
	CU_ASSERT_EQUAL(ask(bdev, 0, SIZE), HOLE);
	CU_ASSERT(has_data_only_at(oldest, 5 * MIB));
}

static void a_long_range_of_a_volume_takes_several_turns(void)
{
	const uint64_t size = 64ULL << 30;
	struct weft_bdev *bdev = volume("v", size);

	change(bdev, WEFT_BDEV_WRITE, size - MIB, BLOCK);
	CU_ASSERT(has_data_only_at(bdev, size - MIB));
}

static void a_range_whose_map_is_lost_is_no_hole(void)
{
	struct weft_bdev *bdev = volume("v", SIZE);
	struct weft_layer *layer = weft_volume_of(bdev)->layer;

	layer->damage[0] = (struct weft_span_range){ 1, 2 };
	layer->damage_count = 1;
	CU_ASSERT_EQUAL(ask(bdev, 0, 4 * MIB), HOLE);
	CU_ASSERT_EQUAL(ask(bdev, 0, 5 * MIB), DATA);
	layer->damage_count = 0;
}

static void a_clone_asks_its_outside_parent(void)
{
	struct weft_bdev *parent = file();

	NEED(parent);
	change(parent, WEFT_BDEV_WRITE, 9 * MIB, BLOCK);

	struct weft_bdev *bdev = clone_of_bdev(parent, "c");

	UNIT_REQUIRE(weft_volume_resize(weft_volume_of(bdev), 2 * SIZE, &error) == 0);
	CU_ASSERT(has_data_only_at(bdev, 9 * MIB));
	change(bdev, WEFT_BDEV_UNMAP, 9 * MIB, BLOCK);
	CU_ASSERT_EQUAL(ask(bdev, 0, 2 * SIZE), HOLE);
	CU_ASSERT_EQUAL(ask(clone_of_bdev(ram(SIZE), "d"), 0, MIB), DATA);
}

static void an_outside_parent_is_not_given_back_while_it_is_asked(void)
{
	struct weft_bdev *parent = file();
	struct storage_user user;
	struct question question;

	NEED(parent);

	struct weft_bdev *bdev = clone_of_bdev(parent, "c");

	storage_open(bdev, &user);
	UNIT_REQUIRE(begin(&question, bdev, 0, SIZE));
	CU_ASSERT(!weft_list_empty(&store->lanes[1].in_flight));
	CU_ASSERT_EQUAL(weft_bdev_delete(parent, STORAGE_PATIENCE_MS, &error), 0);
	STORAGE_STEP_UNTIL(question.answers);
	CU_ASSERT(weft_list_empty(&store->lanes[1].in_flight));
	CU_ASSERT_EQUAL(ask(bdev, 0, MIB), DATA);
	weft_bdev_close(bdev);
}

static struct weft_bdev *join(const char *name, bool striped, struct weft_bdev *first,
			      struct weft_bdev *second)
{
	const struct weft_raid_opts opts = { name, derived, striped, 64, 2, { first, second } };

	return required(weft_raid_create(&opts, &error));
}

static void a_stack_finds_each_block_in_its_base(void)
{
	struct weft_bdev *parted =
		required(weft_passthru_create("parted", volume("a", SIZE), &derived, &error));

	UNIT_REQUIRE(weft_split_create(parted, 2, 0, &error) == 2);

	struct weft_bdev *striped = join("striped", true, weft_bdev_find("partedp1"), volume("b", SIZE / 2));
	struct weft_bdev *top = join("top", false, volume("c", SIZE), striped);

	change(weft_bdev_find("partedp0"), WEFT_BDEV_WRITE, 0, SIZE / 2);
	for (uint64_t offset = BLOCK; offset < 2 * SIZE - BLOCK; offset += 77 * BLOCK) {
		change(top, WEFT_BDEV_WRITE, offset, BLOCK);
		UNIT_REQUIRE(has_data_only_at(top, offset));
		change(top, WEFT_BDEV_UNMAP, offset, BLOCK);
	}
}

static void a_base_that_cannot_tell_spoils_only_its_own_ranges(void)
{
	struct weft_bdev *top = join("top", false, ram(SIZE), volume("v", SIZE));

	CU_ASSERT_EQUAL(ask(top, 0, MIB), DATA);
	CU_ASSERT_EQUAL(ask(top, SIZE - BLOCK, MIB), DATA);
	CU_ASSERT_EQUAL(ask(top, SIZE, SIZE), HOLE);
	CU_ASSERT_EQUAL(ask(weft_passthru_create("p", ram(SIZE), &derived, &error), 0, MIB), CANNOT_TELL);
}

UNIT_MAIN_WITH(set_up, tear_down,
	       UNIT_TEST(a_file_has_holes_where_it_was_never_written_or_has_been_deallocated),
	       UNIT_TEST(data_that_is_only_in_the_page_cache_is_no_hole_even_in_preallocated_space),
	       UNIT_TEST(what_was_cut_off_a_file_is_no_hole),
	       UNIT_TEST(a_file_system_that_is_not_known_to_be_right_is_not_asked),
	       UNIT_TEST(a_volume_counts_its_whole_chain_and_what_it_has_deallocated),
	       UNIT_TEST(a_long_range_of_a_volume_takes_several_turns),
	       UNIT_TEST(a_range_whose_map_is_lost_is_no_hole), UNIT_TEST(a_clone_asks_its_outside_parent),
	       UNIT_TEST(an_outside_parent_is_not_given_back_while_it_is_asked),
	       UNIT_TEST(a_stack_finds_each_block_in_its_base),
	       UNIT_TEST(a_base_that_cannot_tell_spoils_only_its_own_ranges))
