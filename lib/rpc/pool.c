#include "rpc/pool.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/common.h"
#include "util/thread.h"

enum {
	SPARE_THREADS_MAX = 4,
	STACK_BYTES = 1 << 20,
};

int weft_rpc_pool_init(struct weft_rpc_pool *pool)
{
	*pool = (struct weft_rpc_pool){
		.finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.work_or_stop = PTHREAD_COND_INITIALIZER,
		.thread_gone = PTHREAD_COND_INITIALIZER,
		.queued = WEFT_LIST_INIT(pool->queued),
		.finished = WEFT_LIST_INIT(pool->finished),
	};
	return pool->finished_fd < 0 ? -errno : 0;
}

/* Under the lock. NULL if the thread should end. */
static struct weft_rpc_job *await_job(struct weft_rpc_pool *pool)
{
	while (weft_list_empty(&pool->queued)) {
		if (pool->stopping || pool->spare > SPARE_THREADS_MAX)
			return NULL;
		pthread_cond_wait(&pool->work_or_stop, &pool->lock);
	}

	struct weft_rpc_job *job = weft_list_first(&pool->queued, struct weft_rpc_job, link);

	weft_list_remove(&job->link);
	return job;
}

static void run_jobs(void *arg)
{
	struct weft_rpc_pool *pool = arg;

	pthread_mutex_lock(&pool->lock);
	for (struct weft_rpc_job *job; (job = await_job(pool));) {
		pthread_mutex_unlock(&pool->lock);
		job->run(job);
		if (pool->after_job)
			pool->after_job();
		pthread_mutex_lock(&pool->lock);
		pool->spare++;
		weft_list_append(&pool->finished, &job->link);
		eventfd_write(pool->finished_fd, 1);
	}
	pool->spare--;
	pool->threads--;
	pthread_cond_signal(&pool->thread_gone);
	pthread_mutex_unlock(&pool->lock);
}

static int add_thread(struct weft_rpc_pool *pool)
{
	int rc = weft_thread_start_with_stack(NULL, "weft-control", STACK_BYTES, run_jobs, pool);

	if (rc == 0) {
		pool->threads++;
		pool->spare++;
	}
	return rc;
}

int weft_rpc_pool_submit(struct weft_rpc_pool *pool, struct weft_rpc_job *job)
{
	pthread_mutex_lock(&pool->lock);

	int rc = pool->spare ? 0 : add_thread(pool);

	if (rc == 0) {
		pool->spare--;
		weft_list_append(&pool->queued, &job->link);
		pthread_cond_signal(&pool->work_or_stop);
	}
	pthread_mutex_unlock(&pool->lock);
	return rc;
}

void weft_rpc_pool_collect(struct weft_rpc_pool *pool, struct weft_list *finished)
{
	eventfd_t count;

	pthread_mutex_lock(&pool->lock);
	eventfd_read(pool->finished_fd, &count);
	weft_list_splice(finished, &pool->finished);
	pthread_mutex_unlock(&pool->lock);
}

bool weft_rpc_pool_drain(struct weft_rpc_pool *pool, uint64_t timeout_ms)
{
	uint64_t timeout_ns = WEFT_MIN(timeout_ms, UINT32_MAX) * WEFT_NS_PER_MS;
	uint64_t deadline_ns = weft_system_clock_ns() + timeout_ns;

	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->work_or_stop);
	while (pool->threads && weft_cond_wait_until(&pool->thread_gone, &pool->lock, deadline_ns))
		;

	bool drained = pool->threads == 0;

	pthread_mutex_unlock(&pool->lock);
	return drained;
}

void weft_rpc_pool_destroy(struct weft_rpc_pool *pool)
{
	close(pool->finished_fd);
	pthread_cond_destroy(&pool->work_or_stop);
	pthread_cond_destroy(&pool->thread_gone);
	pthread_mutex_destroy(&pool->lock);
}
