#include "workload.h"

enum {
	IOS_MAX = 12,
	ACTIONS_MAX = 100,
	IO_BYTES_MAX = 80 << 10,
};

static_assert(IOS_MAX * IO_BYTES_MAX <= WORKLOAD_REGION_BYTES, "the region holds every I/O");

struct io {
	struct weft_host_io io;
	struct iovec iov[WEFT_HOST_IOV_MAX];
	unsigned pieces, endings;
};

static struct {
	const struct workload_target *target;
	struct weft_host_qpair *qpair;
	struct weft_host_ns ns;
	struct io ios[IOS_MAX];
	unsigned count;
} load;

static void end(struct weft_host_io *host_io)
{
	REQUIRE(weft_container_of(host_io, struct io, io)->endings++ == 0, "an I/O ended twice");
}

static void done(struct weft_host_io *io)
{
	end(io);
	if (load.target->check)
		load.target->check(io);
}

static void submit(struct input *input)
{
	static const uint32_t sizes[] = { 512, 1024, 4096, 8192, 32 << 10, IO_BYTES_MAX };
	static const unsigned piece_counts[] = { 1, 2, 4, WEFT_HOST_IOV_MAX };
	struct weft_region *region = load.target->region;
	uint8_t *memory = region ? (uint8_t *)region->base + (size_t)load.count * IO_BYTES_MAX : NULL;
	struct io *io = &load.ios[load.count++];
	uint8_t opcode = take_u8(input) & 1 ? WEFT_NVME_WRITE : WEFT_NVME_READ;

	*io = (struct io){ .io = { .iov = io->iov, .region = region, .done = done } };
	io->io.length = TAKE_ONE_OF(input, sizes);
	io->pieces = TAKE_ONE_OF(input, piece_counts);
	for (size_t i = 0, size = io->io.length / io->pieces; i < io->pieces; i++)
		io->iov[i] = (struct iovec){ memory ? memory + i * size : calloc(1, size), size };
	weft_host_io_set_rw(&io->io, &load.ns, opcode, take_u8(input), 0);
	weft_host_submit(load.qpair, &io->io);
}

static void finish(void)
{
	const struct weft_error *failure = weft_host_qpair_failure(load.qpair);
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);
	struct weft_error error;

	if (failure)
		require_cause(failure);
	REQUIRE(weft_host_qpair_destroy(load.qpair, &unfinished, &error) == 0, "%s", error.text);
	weft_list_for_each(io, &unfinished, struct weft_host_io, link)
		end(io);
	for (struct io *io = load.ios; io < load.ios + load.count; io++) {
		REQUIRE(io->endings, "an I/O was lost");
		for (unsigned i = 0; i < io->pieces && !load.target->region; i++)
			free(io->iov[i].iov_base);
	}
}

void workload_run(struct weft_host_ctrlr *ctrlr, const struct workload_target *target, struct input *input)
{
	enum {
		DEPTH = 4,
		SUBMIT_ONE_IN = 4,
		HURRY = 0x80,
		POLLS_MAX = 1000
	};
	struct weft_error error = { 0 };

	load.target = target;
	load.count = 0;
	if (weft_host_identify_ns(ctrlr, 1, &load.ns, &error)) {
		require_cause(&error);
		return;
	}
	if (load.ns.unusable)
		return;
	load.qpair = weft_host_qpair_create(ctrlr, &(struct weft_host_qpair_opts){ DEPTH }, &error);
	if (!load.qpair) {
		require_cause(&error);
		return;
	}
	for (unsigned i = 0; i < ACTIONS_MAX && input->left && !weft_host_qpair_failure(load.qpair); i++) {
		uint8_t action = take_u8(input);

		if (action % SUBMIT_ONE_IN == 0 && load.count < IOS_MAX)
			submit(input);
		else
			target->act(input);
		for (unsigned polls = 0; !(action & HURRY) && weft_host_qpair_poll(load.qpair); polls++)
			REQUIRE(polls < POLLS_MAX, "a queue pair never comes to rest");
	}
	finish();
}
