/*
 * A RAM disk that uses what the example module does not: `submit`, failures and every type of parameter.
 * Tests spoil its declaration through the macros.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weft/bdev_module.h>

#ifndef VERSION
#define VERSION WEFT_MODULE_VERSION
#endif
#ifndef KIND
#define KIND "probe"
#endif
#ifndef METHOD
#define METHOD "get_last"
#endif
#ifndef PARAM
#define PARAM "close_fails"
#endif
#ifndef LABEL_TYPE
#define LABEL_TYPE WEFT_MODULE_STRING
#endif
#ifndef SUBMIT
#define SUBMIT submit
#endif

enum {
	BLOCKS = 2048,
	QUEUE_SIZE = 4096,
};

struct probe {
	char data[BLOCKS * 512];
	char image[PATH_MAX]; /* a file that has the data while the disk is closed; empty for none */
	bool close_fails;
	atomic_int failure;
	atomic_uint last_op, last_fua;
	pthread_t thread;
	/* For the thread to complete; NULL ends it. */
	struct weft_module_io *queue[QUEUE_SIZE];
	unsigned queued;
	pthread_mutex_t mutex;
	sem_t ready;
};

static const struct weft_module_services *weft;

static void init(const struct weft_module_services *services)
{
	weft = services;
}

static void hand_over(struct probe *probe, struct weft_module_io *io)
{
	pthread_mutex_lock(&probe->mutex);
	probe->queue[probe->queued++ % QUEUE_SIZE] = io;
	sem_post(&probe->ready);
	pthread_mutex_unlock(&probe->mutex);
}

static void *complete_later(void *state)
{
	struct probe *probe = state;

	for (unsigned next = 0; sem_wait(&probe->ready) == 0 && probe->queue[next % QUEUE_SIZE]; next++)
		weft->complete(probe->queue[next % QUEUE_SIZE], 0);
	return NULL;
}

/* I/O to odd blocks is completed by the thread, and the rest at once. */
static __attribute__((unused)) void submit(void *state, const struct weft_module_request *request,
					   struct weft_module_io *io)
{
	struct probe *probe = state;
	char *at = probe->data + request->offset_bytes;
	int failure = atomic_exchange(&probe->failure, 0);

	probe->last_op = request->op;
	probe->last_fua = request->fua;
	if (failure) {
		weft->warn("failing with %d", failure);
		weft->complete(io, -failure);
		return;
	}
	if (request->op == WEFT_MODULE_WRITE_ZEROES || request->op == WEFT_MODULE_UNMAP)
		memset(at, 0, request->length_bytes);
	for (unsigned i = 0; i < request->iov_count; at += request->iov[i++].iov_len) {
		if (request->op == WEFT_MODULE_READ)
			memcpy(request->iov[i].iov_base, at, request->iov[i].iov_len);
		else
			memcpy(at, request->iov[i].iov_base, request->iov[i].iov_len);
	}
	if (request->offset_bytes / 512 % 2 == 0)
		weft->complete(io, 0);
	else
		hand_over(probe, io);
}

static const struct weft_module_param params[] = {
	{ "label", WEFT_MODULE_STRING },   { "block_size", WEFT_MODULE_NUMBER },
	{ "read_only", WEFT_MODULE_BOOL }, { PARAM, WEFT_MODULE_BOOL },
	{ "image", WEFT_MODULE_STRING },   { NULL },
};

/* Blocks until the test has opened the other end of a FIFO and closed it again. False if there is none. */
static bool pass_gate(const char *path)
{
	int fifo = open(path, O_RDONLY);
	char byte;

	if (fifo < 0)
		return false;

	ssize_t got = read(fifo, &byte, 1);

	close(fifo);
	return got >= 0;
}

static bool transfer_image(struct probe *probe, int access)
{
	int file = open(probe->image, access);

	if (file < 0)
		return false;

	ssize_t size = access == O_RDONLY ? read(file, probe->data, sizeof(probe->data))
					  : write(file, probe->data, sizeof(probe->data));

	close(file);
	return size == sizeof(probe->data);
}

static bool load(struct probe *probe, const char *image)
{
	char gate[PATH_MAX];

	snprintf(probe->image, sizeof(probe->image), "%s", image);
	snprintf(gate, sizeof(gate), "%s.gate", image);
	pass_gate(gate);
	return transfer_image(probe, O_RDONLY);
}

#ifndef KNOWS_NO_UPGRADES
bool weft_module_can_reopen(void *state)
{
	return ((struct probe *)state)->image[0];
}
#endif

static int open_disk(struct weft_module_disk *disk, const union weft_module_value *values,
		     struct weft_module_call *call)
{
	struct probe *probe = calloc(1, sizeof(*probe));

	if (probe && values[4].string && !load(probe, values[4].string)) {
		free(probe);
		return weft->fail(call, -ENOENT, "the probe has no image");
	}
	if (!probe || sem_init(&probe->ready, 0, 0) || pthread_mutex_init(&probe->mutex, NULL) ||
	    pthread_create(&probe->thread, NULL, complete_later, probe))
		abort();
	probe->close_fails = values[3].flag;
	*disk = (struct weft_module_disk){
		.state = probe,
		.num_blocks = BLOCKS,
		.block_size = (uint32_t)values[1].number ?: 512,
		.read_only = values[2].flag,
		.volatile_cache = true,
		.can_unmap = true,
		.unmap_reads_zeroes = true,
	};
	return 0;
}

static int close_disk(void *state)
{
	struct probe *probe = state;
	int result = probe->close_fails || (probe->image[0] && !transfer_image(probe, O_WRONLY)) ? -EIO : 0;

	hand_over(probe, NULL);
	pthread_join(probe->thread, NULL);
	free(probe);
	return result;
}

static int fail_next(void *state, const union weft_module_value *values, struct weft_module_call *call)
{
	((struct probe *)state)->failure = (int)values[0].number;
	return 0;
}

static int relabel(void *state, const union weft_module_value *values, struct weft_module_call *call)
{
	weft->put_string(call, "label", values[0].string);
	return values[0].string[0] ? 0 : -EINVAL;
}

static int get_last(void *state, const union weft_module_value *values, struct weft_module_call *call)
{
	struct probe *probe = state;

	weft->put_number(call, "op", probe->last_op);
	weft->put_number(call, "fua", probe->last_fua);
	return 0;
}

static int await(void *state, const union weft_module_value *values, struct weft_module_call *call)
{
	return pass_gate(values[0].string) ? get_last(state, NULL, call) : -EIO;
}

static const struct weft_module_method methods[] = {
	{ "fail_next", "Fail 100% of the next I/O.",
	  (const struct weft_module_param[]){ { "code", WEFT_MODULE_NUMBER, true }, { NULL } }, fail_next },
	{ "relabel", NULL, (const struct weft_module_param[]){ { "label", LABEL_TYPE, true }, { NULL } },
	  relabel },
	{ "await", NULL, (const struct weft_module_param[]){ { "fifo", WEFT_MODULE_STRING, true }, { NULL } },
	  await },
	{ METHOD, NULL, NULL, get_last },
	{ NULL },
};

const struct weft_module weft_module = {
	.version = VERSION,
	.kind = KIND,
	.params = params,
	.methods = methods,
	.init = init,
	.open = open_disk,
	.close = close_disk,
	.submit = SUBMIT,
};
