/* What hosts cannot easily make a crypto bdev do. test/e2e/test_crypto.py checks what lands on the base. */
#include <errno.h>

#include "bdev/backend.h"
#include "bdev/malloc/malloc.h"
#include "bdev/stacked/crypto.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"
#include "util/iov.h"
#include "weft/spec/nvme.h"

enum {
	BLOCK = 4096,
	BLOCKS = 1024,
	SIZE = BLOCKS * BLOCK,
};

static const struct weft_secret secret = { WEFT_SECRET_DISK, .length = WEFT_XTS_256_KEY_SIZE,
					   .bytes = { 1 } };
static struct weft_error error;

/* A shared disk without direct access, which can neither compare nor write zeroes. */
static struct {
	char *bytes;
	unsigned writes, fua_writes, failing_write;
} plain;

static void submit(void *channel, struct weft_bdev_io *io)
{
	char *at = plain.bytes + io->lba * BLOCK;
	uint16_t status = WEFT_NVME_SUCCESS;

	plain.writes += io->op == WEFT_BDEV_WRITE;
	plain.fua_writes += io->op == WEFT_BDEV_WRITE && io->flags & WEFT_BDEV_FUA;
	if (io->op == WEFT_BDEV_READ)
		weft_iov_write(io->iov, 0, at, io->blocks * BLOCK);
	else if (io->op == WEFT_BDEV_UNMAP)
		memset(at, 0, io->blocks * BLOCK);
	else if (io->op == WEFT_BDEV_WRITE && plain.writes == plain.failing_write)
		status = WEFT_NVME_WRITE_FAULT;
	else if (io->flags & WEFT_BDEV_IF_EXPECTED && memcmp(at, io->expected, BLOCK) != 0)
		status = WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
	else if (io->op == WEFT_BDEV_WRITE)
		weft_iov_read(io->iov, 0, at, io->blocks * BLOCK);
	weft_bdev_complete(io, status);
}

static void init_channel(void *channel, void *disk, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
}

static int close_disk(void *disk, struct weft_error *failure)
{
	return 0;
}

static struct weft_bdev *required(struct weft_bdev *bdev)
{
	if (!bdev)
		printf("%s\n", error.text);
	UNIT_REQUIRE(bdev);
	return bdev;
}

static struct weft_bdev *plain_disk(void)
{
	static const struct weft_bdev_backend backend = { .init_channel = init_channel,
							  .submit = submit,
							  .close = close_disk };
	const struct weft_bdev_info info = {
		.name = "plain",
		.product_name = "plain",
		.block_size = BLOCK,
		.ops = WEFT_BDEV_ALL_OPS & ~(1 << WEFT_BDEV_COMPARE | 1 << WEFT_BDEV_WRITE_ZEROES),
		.shared = true,
	};

	return required(weft_bdev_register(&backend, &plain, &info, BLOCKS, &error));
}

static struct weft_bdev *ram(uint32_t block_size)
{
	const struct weft_malloc_opts opts = { .num_blocks = SIZE / block_size,
					       .block_size = block_size,
					       .numa_node = WEFT_NUMA_ANY };

	return required(weft_malloc_create(&opts, &error));
}

static struct weft_bdev *try_crypto(const char *name, struct weft_bdev *base)
{
	return weft_crypto_create(&(struct weft_crypto_opts){ name, "key", &secret }, base, &error);
}

static struct weft_bdev *crypto(const char *name, struct weft_bdev *base)
{
	return required(try_crypto(name, base));
}

static void set_up(void)
{
	memset(&plain, 0, sizeof(plain));
	plain.bytes = storage_buffer(SIZE, 0);
	storage_start(NULL);
}

static void tear_down(void)
{
	storage_stop();
	free(plain.bytes);
}

static uint16_t run_with(struct weft_bdev *bdev, enum weft_bdev_op op, uint64_t blocks, void *data,
			 uint8_t flags, const void *expected)
{
	struct storage_io io;

	storage_prepare(&io, bdev, op, 0, blocks, data);
	io.io.flags = flags;
	io.io.expected = expected;
	storage_submit(&io, bdev, 1);
	return storage_wait(&io) & WEFT_NVME_STATUS_MASK;
}

static void random_io_matches_the_model_on_every_sort_of_base(void)
{
	storage_check_against_model(crypto("a", ram(512)), true, 1);
	storage_check_against_model(crypto("b", plain_disk()), true, 2);
	storage_check_against_model(crypto("c", crypto("d", ram(BLOCK))), true, 3);
}

static void a_large_io_takes_several_steps_and_leaves_the_callers_data_alone(void)
{
	struct weft_bdev *bdev = crypto("safe", plain_disk());
	char *data = storage_buffer(SIZE, 0), *copy = storage_buffer(SIZE, 0);

	for (size_t i = 0; i < SIZE; i++)
		data[i] = copy[i] = (char)(i / 4093);
	CU_ASSERT_EQUAL(run_with(bdev, WEFT_BDEV_WRITE, BLOCKS - 1, data, WEFT_BDEV_FUA, NULL), 0);
	CU_ASSERT(plain.writes > 1 && plain.fua_writes == plain.writes);
	CU_ASSERT(memcmp(data, copy, SIZE) == 0 && weft_is_zero(plain.bytes + SIZE - BLOCK, BLOCK));
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_COMPARE, 0, BLOCKS - 1, data), 0);
	data[SIZE - BLOCK - 1] ^= 1;
	CU_ASSERT_EQUAL(run_with(bdev, WEFT_BDEV_COMPARE, BLOCKS - 1, data, 0, NULL),
			WEFT_NVME_COMPARE_FAILURE);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, BLOCKS - 1, data), 0);
	CU_ASSERT(memcmp(data, copy, SIZE) == 0);

	CU_ASSERT_EQUAL(run_with(bdev, WEFT_BDEV_WRITE_ZEROES, BLOCKS, NULL, WEFT_BDEV_MAY_UNMAP, NULL), 0);
	CU_ASSERT_FALSE(weft_is_zero(plain.bytes + SIZE - BLOCK, BLOCK));
	CU_ASSERT(storage_run(bdev, WEFT_BDEV_READ, 0, BLOCKS, data) == 0 && weft_is_zero(data, SIZE));

	plain.failing_write = plain.writes + 2;
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, BLOCKS, data), WEFT_NVME_WRITE_FAULT);
	CU_ASSERT_EQUAL(plain.writes, plain.failing_write);
	free(data);
	free(copy);
}

static void a_write_that_is_cancelled_takes_no_further_step(void)
{
	struct weft_bdev *bdev = crypto("safe", plain_disk());
	struct storage_io io;

	storage_prepare(&io, bdev, WEFT_BDEV_WRITE_ZEROES, 0, BLOCKS, NULL);
	storage_submit(&io, bdev, 0);
	io.io.cancel_status = WEFT_NVME_ANA_UNREACHABLE;
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_ANA_UNREACHABLE);
	CU_ASSERT(plain.writes <= 1);
}

static void a_fused_write_to_a_shared_base_knows_both_forms_of_zeroes(void)
{
	struct weft_bdev *bdev = crypto("safe", plain_disk());
	char *zeroes = storage_buffer(BLOCK, 0), *one = storage_buffer(BLOCK, 1),
	     *two = storage_buffer(BLOCK, 2);
	const struct {
		char *data, *expected;
		uint16_t status;
	} turns[] = {
		{ one, two, WEFT_NVME_COMPARE_FAILURE },    { one, zeroes }, /* never written */
		{ two, zeroes, WEFT_NVME_COMPARE_FAILURE }, { zeroes, one }, { two, zeroes },
	};

	CU_ASSERT(weft_bdev_get_info(bdev)->shared);
	for (size_t i = 0; i < WEFT_COUNT_OF(turns); i++)
		CU_ASSERT_EQUAL(run_with(bdev, WEFT_BDEV_WRITE, 1, turns[i].data, WEFT_BDEV_IF_EXPECTED,
					 turns[i].expected),
				turns[i].status);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_COMPARE, 0, 1, two), 0);
	free(zeroes);
	free(one);
	free(two);
}

static void a_refused_creation_leaves_nothing_behind(void)
{
	struct weft_bdev *base = ram(512), *bdev = crypto("safe", base);

	CU_ASSERT(!try_crypto("second", base) && error.code == -EBUSY);
	CU_ASSERT_EQUAL(weft_bdev_delete(bdev, STORAGE_PATIENCE_MS, &error), 0);
	storage_check_against_model(crypto("second", base), true, 4);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(random_io_matches_the_model_on_every_sort_of_base),
	       UNIT_TEST(a_large_io_takes_several_steps_and_leaves_the_callers_data_alone),
	       UNIT_TEST(a_write_that_is_cancelled_takes_no_further_step),
	       UNIT_TEST(a_fused_write_to_a_shared_base_knows_both_forms_of_zeroes),
	       UNIT_TEST(a_refused_creation_leaves_nothing_behind))
