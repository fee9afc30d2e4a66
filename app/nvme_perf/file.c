#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/say.h"
#include "options.h"
#include "util/common.h"
#include "util/escape.h"

enum {
	EVENTS_PER_POLL = 128,
	FILE_BLOCK_SIZE = 512,
};

struct file_device {
	struct device device;
	int fd;
};

struct file_queue {
	struct queue queue;
	io_context_t context;
	int fd;
	struct weft_error failure;
	unsigned unsent_count;
	struct iocb *unsent[];
};

static struct file_queue *queue_of(const struct queue *queue)
{
	return weft_container_of(queue, struct file_queue, queue);
}

static void submit(struct task *task)
{
	struct file_queue *queue = queue_of(task->queue);

	if (task->is_read)
		io_prep_preadv(&task->aio, queue->fd, task->iov, task->iov_count, task->offset);
	else
		io_prep_pwritev(&task->aio, queue->fd, task->iov, task->iov_count, task->offset);
	queue->unsent[queue->unsent_count++] = &task->aio;
}

static void finish(struct iocb *iocb, long result)
{
	struct task *task = weft_container_of(iocb, struct task, aio);

	if (result == (long)options.io_bytes)
		task_done(task);
	else
		task_failed(task, result < 0 ? strerror(-result) : "only a part of it was transferred");
}

static void send_unsent(struct file_queue *queue)
{
	int sent = io_submit(queue->context, queue->unsent_count, queue->unsent);

	if (sent == -EAGAIN)
		return;
	/* An error is that of the first one. */
	if (sent < 0) {
		finish(queue->unsent[0], sent);
		sent = 1;
	}
	queue->unsent_count -= sent;
	memmove(queue->unsent, queue->unsent + sent, queue->unsent_count * sizeof(struct iocb *));
}

static void poll_queue(struct queue *base)
{
	struct file_queue *queue = queue_of(base);
	struct io_event events[EVENTS_PER_POLL];
	int count = io_getevents(queue->context, 0, EVENTS_PER_POLL, events, &(struct timespec){ 0 });

	if (count < 0 && count != -EINTR)
		weft_fail(&queue->failure, count, "cannot collect completions: %s", strerror(-count));
	for (int i = 0; i < count; i++)
		finish(events[i].obj, (long)events[i].res);
	if (queue->unsent_count)
		send_unsent(queue);
}

static const struct weft_error *failure(const struct queue *queue)
{
	return queue_of(queue)->failure.code ? &queue_of(queue)->failure : NULL;
}

static struct queue *open_queue(struct device *device, unsigned depth, unsigned worker,
				struct weft_region *region, struct weft_error *error)
{
	struct file_queue *queue = weft_calloc_lines(sizeof(*queue) + depth * sizeof(struct iocb *));
	int status = queue ? io_setup(depth, &queue->context) : -ENOMEM;

	if (!queue || status) {
		weft_fail(error, status, "cannot make a queue for %u I/Os: %s", depth,
			  status == -EAGAIN ? "lower -q, or raise the sysctl fs.aio-max-nr"
					    : strerror(-status));
		free(queue);
		return NULL;
	}
	queue->queue.ops = device->ops;
	queue->fd = weft_container_of(device, struct file_device, device)->fd;
	return &queue->queue;
}

static int close_queue(struct queue *queue, struct weft_error *error)
{
	io_destroy(queue_of(queue)->context);
	free(queue_of(queue));
	return 0;
}

static void close_device(struct device *base)
{
	struct file_device *device = weft_container_of(base, struct file_device, device);

	if (device->fd >= 0)
		close(device->fd);
	free(device);
}

static const struct device_ops ops = { open_queue, close_queue, close_device, submit, poll_queue, failure };

static int open_path(struct file_device *device, const char *path, bool is_device, struct weft_error *error)
{
	/* O_EXCL keeps writes off a device that is mounted. */
	int mode = options.read_percent == 100 ? O_RDONLY : O_RDWR | (is_device ? O_EXCL : 0);
	int flags = mode | O_CLOEXEC | (options.fua ? O_DSYNC : 0);

	device->fd = open(path, flags | O_DIRECT);
	if (device->fd < 0 && errno == EINVAL) {
		say("%s does not take direct I/O, so the page cache is measured too", path);
		device->fd = open(path, flags);
	}
	if (device->fd < 0)
		return weft_fail(error, -errno, "cannot open %s: %s", path,
				 errno == EBUSY ? "it is mounted or otherwise in use" : strerror(errno));
	return 0;
}

static int describe(struct file_device *device, const char *path, struct weft_error *error)
{
	struct device *base = &device->device;
	char shown[sizeof(base->name) / WEFT_ESCAPED_SIZE(1)];
	struct stat info;

	if (stat(path, &info))
		return weft_fail(error, -errno, "cannot open %s: %s%s", path, strerror(errno),
				 strchr(path, ':') ? " (put quotes around all of -r's value)" : "");

	bool is_device = S_ISBLK(info.st_mode);

	if (!is_device && !S_ISREG(info.st_mode))
		return weft_fail(error, -EINVAL, "%s is neither a file nor a block device", path);
	if (open_path(device, path, is_device, error))
		return error->code;
	snprintf(shown, sizeof(shown), "%s", path);
	weft_escape(base->name, shown);
	snprintf(base->identity, sizeof(base->identity), "file %ju %ju",
		 (uintmax_t)(is_device ? info.st_rdev : info.st_dev),
		 (uintmax_t)(is_device ? 0 : info.st_ino));
	base->size_bytes = info.st_size;
	base->block_size = FILE_BLOCK_SIZE;
	if (is_device && (ioctl(device->fd, BLKGETSIZE64, &base->size_bytes) ||
			  ioctl(device->fd, BLKSSZGET, &base->block_size)))
		return weft_fail(error, -errno, "cannot read the size of %s: %s", path, strerror(errno));
	return 0;
}

struct device *file_open(const char *path, struct weft_error *error)
{
	struct file_device *device = malloc(sizeof(*device));

	if (!device) {
		weft_fail(error, -ENOMEM, "out of memory");
		return NULL;
	}
	*device = (struct file_device){ .device.ops = &ops, .fd = -1 };
	if (describe(device, path, error) == 0)
		return &device->device;
	close_device(&device->device);
	return NULL;
}
