#include "bdev/bounce.h"

#include <pthread.h>

#include "reactor/runtime.h"
#include "reactor/worker.h"
#include "util/log.h"

enum {
	SMALLEST_SHIFT = 12,
	CLASSES = 10, /* each twice the size of the last */
	SLAB_BYTES_MAX = 64 << 20,
};
_Static_assert(1 << (SMALLEST_SHIFT + CLASSES - 1) == WEFT_BOUNCE_BYTES_MAX, "the classes cover every size");

#define RETRY_NS (100 * WEFT_NS_PER_MS)

struct slab {
	struct slab *next;
	struct weft_region *region;
	size_t count;
	struct weft_bounce bounces[];
};

struct weft_bounce_class {
	struct weft_bounce *idle;
	struct weft_list waits;
	struct weft_reactor *reactor;
	size_t bytes, total_bytes;
	struct slab *slabs;
	struct weft_task serve;

	/* The last to wait is not served meanwhile, so that a user keeps the pool open for the job. */
	bool is_growing;
	struct weft_work_queue work_queue;
	struct weft_job growth;
	struct slab *grown;
	struct weft_timer retry;
};

static struct pool {
	_Alignas(WEFT_CACHE_LINE) struct weft_bounce_class classes[CLASSES];
} pools[WEFT_REACTORS_MAX];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned users;

static struct weft_bounce_class *class_for(const struct weft_reactor *reactor, size_t bytes)
{
	size_t pages = (bytes - 1) >> SMALLEST_SHIFT;

	return &pools[weft_reactor_index(reactor)].classes[pages ? 64 - __builtin_clzl(pages) : 0];
}

static struct weft_bounce *take(struct weft_bounce_class *class)
{
	struct weft_bounce *bounce = class->idle;

	class->idle = bounce->next;
	return bounce;
}

struct weft_bounce *weft_bounce_try(struct weft_reactor *reactor, size_t bytes)
{
	struct weft_bounce_class *class = class_for(reactor, bytes);

	return weft_likely(class->idle && weft_list_empty(&class->waits)) ? take(class) : NULL;
}

void weft_bounce_put(struct weft_bounce *bounce)
{
	struct weft_bounce_class *class = bounce->class;

	bounce->next = class->idle;
	class->idle = bounce;
	if (weft_unlikely(!weft_list_empty(&class->waits)))
		weft_reactor_defer(class->reactor, &class->serve);
}

static void make_slab(struct weft_job *job)
{
	struct weft_bounce_class *class = weft_container_of(job, struct weft_bounce_class, growth);
	size_t bytes = WEFT_MIN(WEFT_MAX(class->total_bytes, WEFT_BOUNCE_BYTES_MAX), SLAB_BYTES_MAX);
	size_t count = bytes / class->bytes;
	struct slab *slab = calloc(1, sizeof(*slab) + count * sizeof(slab->bounces[0]));
	struct weft_error error = { .text = "no memory" };

	class->grown = NULL;
	if (slab)
		slab->region = weft_region_create(bytes, weft_reactor_get_info(class->reactor).numa_node,
						  WEFT_REGION_POPULATE, &error);
	if (!slab || !slab->region) {
		weft_log_limited(WEFT_LOG_ERROR, "I/O to a mirror or a crypto bdev waits for buffers: %s",
				 error.text);
		free(slab);
		return;
	}
	slab->count = count;
	class->grown = slab;
}

static void serve_again(struct weft_timer *timer)
{
	struct weft_bounce_class *class = weft_container_of(timer, struct weft_bounce_class, retry);

	weft_reactor_defer(class->reactor, &class->serve);
}

static void add_slab(struct weft_job *job)
{
	struct weft_bounce_class *class = weft_container_of(job, struct weft_bounce_class, growth);
	struct slab *slab = class->grown;

	class->is_growing = false;
	weft_reactor_defer(class->reactor, &class->serve);
	if (!slab) {
		weft_timer_start(class->reactor, &class->retry, RETRY_NS, serve_again);
		return;
	}
	slab->next = class->slabs;
	class->slabs = slab;
	class->total_bytes += slab->count * class->bytes;
	for (size_t i = slab->count; i--;) {
		slab->bounces[i] = (struct weft_bounce){ (char *)slab->region->base + i * class->bytes,
							 slab->region, NULL, class };
		weft_bounce_put(&slab->bounces[i]);
	}
}

static void serve(struct weft_task *task)
{
	struct weft_bounce_class *class = weft_container_of(task, struct weft_bounce_class, serve);

	while (class->idle && !weft_list_empty(&class->waits) &&
	       !(class->is_growing && class->waits.next == class->waits.prev)) {
		struct weft_bounce_wait *wait = weft_list_first(&class->waits, struct weft_bounce_wait, link);

		weft_list_remove(&wait->link);
		wait->granted(wait, take(class));
	}
	if (weft_list_empty(&class->waits)) {
		weft_timer_stop(class->reactor, &class->retry);
		weft_task_cancel(task);
	} else if (!class->is_growing && !weft_timer_running(&class->retry)) {
		class->is_growing = true;
		class->growth = (struct weft_job){ .work_queue = &class->work_queue,
						   .reactor = class->reactor,
						   .work = make_slab,
						   .done = add_slab };
		weft_job_submit(&class->growth);
	}
}

void weft_bounce_wait(struct weft_reactor *reactor, size_t bytes, struct weft_bounce_wait *wait,
		      void (*granted)(struct weft_bounce_wait *wait, struct weft_bounce *bounce))
{
	struct weft_bounce_class *class = class_for(reactor, bytes);

	wait->granted = granted;
	weft_list_append(&class->waits, &wait->link);
	weft_reactor_defer(reactor, &class->serve);
}

static void for_each_class(void (*run)(struct weft_bounce_class *class, unsigned reactor, unsigned index))
{
	for (unsigned reactor = 0; reactor < weft_reactor_count(); reactor++) {
		for (unsigned index = 0; index < CLASSES; index++)
			run(&pools[reactor].classes[index], reactor, index);
	}
}

static void init_class(struct weft_bounce_class *class, unsigned reactor, unsigned index)
{
	*class = (struct weft_bounce_class){ .reactor = weft_reactor_at(reactor),
					     .bytes = (size_t)1 << (SMALLEST_SHIFT + index) };
	weft_list_init(&class->waits);
	weft_task_init(&class->serve, serve);
	weft_work_queue_init(&class->work_queue, 1);
}

static void free_class(struct weft_bounce_class *class, unsigned reactor, unsigned index)
{
	while (class->slabs) {
		struct slab *slab = class->slabs;

		class->slabs = slab->next;
		weft_region_destroy(slab->region);
		free(slab);
	}
}

void weft_bounces_open(void)
{
	pthread_mutex_lock(&mutex);
	if (users++ == 0)
		for_each_class(init_class);
	pthread_mutex_unlock(&mutex);
}

void weft_bounces_close(void)
{
	pthread_mutex_lock(&mutex);
	if (--users == 0)
		for_each_class(free_class);
	pthread_mutex_unlock(&mutex);
}
