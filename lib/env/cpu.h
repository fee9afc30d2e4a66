/* CPUs: naming them, finding them, and staying on one. */
#pragma once

#include <sched.h>

#include "weft/error.h"

/* A hexadecimal mask, with or without 0x, or a list in brackets such as [0,1,8-11]. */
int weft_cpu_parse_mask(cpu_set_t *cpus, const char *text, struct weft_error *error);

/* Reads a CPU or a range such as 8-11 into `cpus`. Returns the text after it, or NULL if there is none. */
const char *weft_cpu_scan_range(cpu_set_t *cpus, const char *text);

/* Likewise for several, separated by commas. */
const char *weft_cpu_scan_list(cpu_set_t *cpus, const char *text);

struct weft_cpu_text {
	char list[CPU_SETSIZE * sizeof("1023")]; /* "0-1,8-11" */
};

struct weft_cpu_text weft_cpu_format(const cpu_set_t *cpus);

/* The CPUs that a thread could be pinned to: online, and allowed by the process's cpuset. */
void weft_cpu_available(cpu_set_t *cpus);

/* Pins the calling thread. */
int weft_cpu_pin(int cpu, struct weft_error *error);

/* WEFT_NUMA_ANY if it is not known. */
int weft_cpu_numa_node(int cpu);
