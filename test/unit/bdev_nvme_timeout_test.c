/* An NVMe bdev's last resort, on real reactors whose clock the test pushes forward. */
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "bdev/nvme/nvme.h"
#include "reactor/runtime.h"
#include "support/scripted_target.h"
#include "support/storage.h"
#include "unit.h"
#include "util/log.h"

static _Atomic uint64_t skipped_ns, ended_ns;
static atomic_bool refusing;
static struct storage_io lost;

static uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * WEFT_NS_PER_SEC + (uint64_t)now.tv_nsec + skipped_ns;
}

/* Lists the namespace, and lets no host connect again. */
static enum scripted_action meddle(const struct weft_nvme_cmd *cmd, struct scripted_reply *reply)
{
	bool is_connect = cmd->opcode == WEFT_NVME_FABRICS && cmd->fctype == WEFT_NVMF_CONNECT;

	if (cmd->opcode == WEFT_NVME_ASYNC_EVENT_REQUEST)
		return SCRIPTED_IGNORE;
	if (cmd->opcode == WEFT_NVME_IDENTIFY && cmd->cdw10 == WEFT_NVME_CNS_ACTIVE_NS_LIST)
		reply->data[0] = cmd->nsid == 0;
	return is_connect && refusing ? SCRIPTED_HANG_UP : SCRIPTED_ANSWER;
}

static void note_end(struct weft_bdev_io *io)
{
	ended_ns = clock_ns();
}

static void submit(struct weft_reactor *reactor, void *bdev)
{
	lost.io.done = note_end;
	weft_bdev_submit(weft_bdev_channel(bdev, reactor), &lost.io);
}

static struct weft_bdev *attach(void)
{
	const struct weft_nvme_path_opts opts = { .trid = scripted_start() };
	struct weft_error error;

	script.meddle = meddle;
	weft_admin_lock();

	int status =
		weft_nvme_attach("far", WEFT_NVME_MULTIPATH, &(struct weft_nvme_balance){ 0 }, &opts, &error);
	struct weft_bdev *bdev = weft_bdev_find("farn1");

	weft_admin_unlock();
	UNIT_REQUIRE(status == 0 && bdev);
	return bdev;
}

static void a_command_with_no_answer_ends_after_a_minute_though_no_timeout_is_set(void)
{
	struct weft_error error;

	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DISABLED);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	UNIT_REQUIRE(weft_runtime_start(&(struct weft_runtime_opts){ .count = 1, .clock_ns = clock_ns },
					&error) == 0);
	CU_ASSERT_EQUAL(weft_nvme_get_options()->timeout_us, 0);

	struct weft_bdev *bdev = attach();
	struct scripted_queue queue = scripted_take_queue();
	void *data = storage_buffer(512, 0);
	uint64_t began_ns = clock_ns();

	refusing = true;
	storage_prepare(&lost, bdev, WEFT_BDEV_READ, 0, 1, data);
	weft_reactors_call(submit, bdev);
	for (uint64_t began_ms = storage_now_ms(); !ended_ns; usleep(1000)) {
		storage_check_patience(began_ms, "the read to end");
		if (skipped_ns < 90 * WEFT_NS_PER_SEC)
			skipped_ns += WEFT_NS_PER_SEC;
		weft_reactors_sync();
	}
	CU_ASSERT(ended_ns - began_ns >= 60 * WEFT_NS_PER_SEC);
	CU_ASSERT_NOT_EQUAL(lost.io.status, WEFT_NVME_SUCCESS);

	weft_admin_lock();
	CU_ASSERT_EQUAL(weft_nvme_detach(weft_nvme_find("far"), ~0U, &error), 0);
	CU_ASSERT_EQUAL(weft_bdevs_stop(UINT32_MAX, &error), 0);
	weft_admin_unlock();
	weft_runtime_stop();
	close(queue.fd);
	scripted_stop();
	free(data);
}

UNIT_MAIN(UNIT_TEST(a_command_with_no_answer_ends_after_a_minute_though_no_timeout_is_set))
