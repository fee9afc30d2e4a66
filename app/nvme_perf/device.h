/* What is measured: a namespace or a file, and the queues that carry its I/O. */
#pragma once

#include <libaio.h>

#include "weft/host.h"

/* One of the I/Os that are kept in flight. */
struct task {
	union {
		struct weft_host_io nvme;
		struct iocb aio;
	};
	struct stream *stream;
	struct queue *queue;
	struct iovec *iov;
	uint64_t slot, offset;
	uint64_t submitted_ns; /* 0 while it is not in flight */
	unsigned iov_count;
	bool is_read;
};

/* Each kind of device embeds it in a queue of its own. */
struct queue {
	const struct device_ops *ops;
};

struct device {
	const struct device_ops *ops;
	struct weft_list link;
	char name[1024];    /* safe to print */
	char identity[320]; /* equal for two ways to the same data */
	uint64_t size_bytes;
	uint32_t block_size;
	bool may_share_buffers; /* the CPU copies its data, and nothing looks at it */
	unsigned stream_count;
};

struct device_ops {
	/* For the main thread. `depth` tasks will use the queue, with their data in `region`. */
	struct queue *(*open_queue)(struct device *device, unsigned depth, unsigned worker,
				    struct weft_region *region, struct weft_error *error);
	/* On failure the device may still use the tasks and their data. */
	int (*close_queue)(struct queue *queue, struct weft_error *error);
	void (*close)(struct device *device);

	/* For the queue's worker. A poll calls task_done() or task_failed(), then sends what is submitted. */
	void (*submit)(struct task *task);
	void (*poll)(struct queue *queue);
	const struct weft_error *(*failure)(const struct queue *queue); /* NULL while it works */
};

void task_done(struct task *task);
void task_failed(struct task *task, const char *reason);
