/* One measurement: some processes, each a whole target, that are fed at the same time. */
#pragma once

#include "feeder.h"

struct workload {
	const char *name;
	bool in_ram; /* otherwise a null bdev */
	uint8_t opcode;
};

struct trial {
	const struct workload *workload;
	const int *cpus;
	unsigned cpu_count;
	unsigned reactors_each; /* divides `cpu_count` */
	uint64_t disk_mib;      /* for each reactor */
	uint64_t run_ns;
};

/* The I/Os per second of all processes together. The caller has no other threads. */
int trial_run(const struct trial *trial, double *iops, struct weft_error *error);
