/* CPUs: naming them, finding them, and staying on one. */
#pragma once

#include <sched.h>

#include "weft/error.h"

/* A hexadecimal mask, with or without 0x, or a list in brackets such as [0,1,8-11]. */
int weft_cpu_parse_mask(cpu_set_t *cpus, const char *text, struct weft_error *error);

/* Pins the calling thread. */
int weft_cpu_pin(int cpu, struct weft_error *error);

/* WEFT_NUMA_ANY if it is not known. */
int weft_cpu_numa_node(int cpu);
