/* A stream's memory and queues. */
#include "stream.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "env/cpu.h"
#include "options.h"
#include "random.h"

static int choose_slots(struct stream *stream, unsigned turn, struct weft_error *error)
{
	const struct device *device = stream->device;
	uint64_t slots = device->size_bytes / options.io_bytes;

	stream->slots = slots;
	stream->slot_stride_bytes = options.io_bytes;
	if (!options.verify || options.read_percent == 100)
		return 0;
	if (slots / device->stream_count < options.depth)
		return weft_fail(error, -EINVAL,
				 "it has room for only %" PRIu64
				 " I/Os, and --verify lets none overlap: lower -q or -o",
				 slots);
	stream->slots = (slots - turn - 1) / device->stream_count + 1;
	stream->slot_stride_bytes *= device->stream_count;
	stream->first_offset = turn * options.io_bytes;
	if (!ledger_init(&stream->ledger, stream->slots, random_next(&stream->random)))
		return weft_fail(error, -ENOMEM, "--verify needs %" PRIu64 " bytes of memory: raise -o",
				 stream->slots);
	return 0;
}

/* Last piece first, so that no transport can join them. */
static void scatter(struct task *task, char *buffer)
{
	for (unsigned i = 0; i < task->iov_count; i++)
		task->iov[i] = (struct iovec){
			buffer + (task->iov_count - 1 - i) * options.piece_bytes,
			WEFT_MIN(options.piece_bytes, options.io_bytes - i * options.piece_bytes),
		};
}

/* Zeroes would flatter a device that compresses. */
static void fill_with_noise(struct stream *stream)
{
	uint64_t *words = stream->region->base;

	for (size_t i = 0; i < stream->region->size_bytes / sizeof(*words); i++)
		words[i] = random_next(&stream->random);
}

static int make_tasks(struct stream *stream, struct weft_error *error)
{
	unsigned piece_count = (options.io_bytes - 1) / options.piece_bytes + 1;
	size_t buffer_bytes = weft_round_up(piece_count * options.piece_bytes, WEFT_NVME_PAGE_SIZE);
	/* One buffer stays in the cache, where a buffer for each task would make this end the bottleneck. */
	bool shared = stream->device->may_share_buffers && !options.verify;

	stream->tasks = weft_calloc_lines(options.depth * sizeof(*stream->tasks));
	stream->pieces = weft_calloc_lines(options.depth * piece_count * sizeof(*stream->pieces));
	if (!stream->tasks || !stream->pieces)
		return weft_fail(error, -ENOMEM, "out of memory");
	stream->region = weft_region_create((shared ? 1 : options.depth) * buffer_bytes,
					    weft_cpu_numa_node(stream->cpu), WEFT_REGION_POPULATE, error);
	if (!stream->region)
		return error->code;
	fill_with_noise(stream);
	for (size_t i = 0; i < options.depth; i++) {
		struct task *task = &stream->tasks[i];

		task->stream = stream;
		task->iov = &stream->pieces[i * piece_count];
		task->iov_count = piece_count;
		scatter(task, (char *)stream->region->base + (shared ? 0 : i * buffer_bytes));
	}
	return 0;
}

static int open_queues(struct stream *stream, unsigned worker, struct weft_error *error)
{
	struct device *device = stream->device;
	unsigned depth = (options.depth - 1) / options.queues + 1;

	stream->queue_count = 0;
	stream->queues = calloc(options.queues, sizeof(struct queue *));
	if (!stream->queues)
		return weft_fail(error, -ENOMEM, "out of memory");
	while (stream->queue_count < options.queues) {
		struct queue *queue = device->ops->open_queue(device, depth, worker, stream->region, error);

		if (!queue)
			return error->code;
		for (size_t i = stream->queue_count; i < options.depth; i += options.queues)
			stream->tasks[i].queue = queue;
		stream->queues[stream->queue_count++] = queue;
	}
	return 0;
}

static int seed(struct stream *stream, struct weft_error *error)
{
	if (getrandom(&stream->random, sizeof(stream->random), 0) < 0)
		return weft_fail(error, -errno, "cannot get a random seed: %s", strerror(errno));
	return 0;
}

struct stream *stream_create(struct device *device, unsigned turn, unsigned worker, int cpu,
			     struct weft_error *error)
{
	struct stream *stream = weft_calloc_lines(sizeof(*stream));
	struct weft_error cause;

	if (!stream) {
		weft_fail(error, -ENOMEM, "out of memory");
		return NULL;
	}
	stream->device = device;
	stream->cpu = cpu;
	if (seed(stream, &cause) || choose_slots(stream, turn, &cause) || make_tasks(stream, &cause) ||
	    open_queues(stream, worker, &cause)) {
		weft_fail(error, cause.code, "%s: %s", device->name, cause.text);
		stream_destroy(stream, &cause);
		return NULL;
	}
	return stream;
}

int stream_destroy(struct stream *stream, struct weft_error *error)
{
	for (unsigned i = 0; i < stream->queue_count; i++) {
		if (stream->queues[i]->ops->close_queue(stream->queues[i], error))
			return error->code;
	}
	weft_region_destroy(stream->region);
	ledger_fini(&stream->ledger);
	free(stream->queues);
	free(stream->pieces);
	free(stream->tasks);
	free(stream);
	return 0;
}
