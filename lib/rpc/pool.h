/*
 * The control threads. A job never waits for a thread, so one that is stuck delays no other: threads are
 * made as needed, and a few are kept. It is for the owner to bound how many jobs are out at once.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "weft/list.h"

struct weft_rpc_job {
	struct weft_list link;
	void (*run)(struct weft_rpc_job *job);
};

struct weft_rpc_pool {
	int finished_fd;         /* an eventfd that counts up when a job has finished */
	void (*after_job)(void); /* optional; on the job's thread */
	pthread_mutex_t lock;
	pthread_cond_t work_or_stop, thread_gone;
	struct weft_list queued, finished;
	unsigned threads;
	unsigned spare; /* threads that are neither running a job nor needed for a queued one */
	bool stopping;
};

int weft_rpc_pool_init(struct weft_rpc_pool *pool);

/* Fails only if a thread is needed and cannot be made. */
int weft_rpc_pool_submit(struct weft_rpc_pool *pool, struct weft_rpc_job *job);

/* Moves the jobs that have run onto `finished`, and clears `finished_fd`. */
void weft_rpc_pool_collect(struct weft_rpc_pool *pool, struct weft_list *finished);

/* Waits for every job and thread to end. False on timeout, and then the pool and its jobs must be kept. */
bool weft_rpc_pool_drain(struct weft_rpc_pool *pool, uint64_t timeout_ms);

/* It has been drained, or never used. */
void weft_rpc_pool_destroy(struct weft_rpc_pool *pool);
