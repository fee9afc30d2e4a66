/* A thread that drives its streams on one CPU: warm-up, measurement, drain, read-back. */
#pragma once

#include <pthread.h>

#include "stream.h"

/* What the workers and the main thread tell each other. Each only ever becomes true. */
struct signals {
	atomic_bool go;
	atomic_bool stop;    /* submit no more */
	atomic_bool failed;  /* and read nothing back */
	atomic_bool abandon; /* and wait for nothing */
};

struct worker {
	int cpu;
	struct stream **streams;
	unsigned stream_count;
	struct signals *signals;
	pthread_t thread;
	uint64_t measured_ns;
};

int worker_start(struct worker *worker, struct weft_error *error);
