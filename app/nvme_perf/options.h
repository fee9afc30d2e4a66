/* What the command line asks for. */
#pragma once

#include <sched.h>

#include "../common/reach.h"

struct options {
	struct reach reach;
	struct words paths;
	cpu_set_t cpus;
	const char *pattern;
	bool random;
	uint64_t read_percent;
	uint64_t depth;  /* for each device on each core, spread over its queues */
	uint64_t queues; /* likewise */
	uint64_t io_bytes, piece_bytes;
	uint64_t unused_queues;        /* for each controller */
	uint64_t run_ns, warm_up_ns;   /* 0: no time limit; no warm-up */
	uint64_t pause_ns;             /* between bursts; 0 keeps the depth up */
	uint64_t io_limit, io_percent; /* -d in one of its two forms, or neither */
	uint64_t queue_size, mem_size_mib;
	unsigned latency_detail, every_core, fua, verify, json, help, version;
};

/* Set by options_parse(), and constant from then on. */
extern struct options options;

/* With --help or --version, checks nothing more. */
int options_parse(int argc, char **argv, struct weft_error *error);

void options_print_usage(void);
