#include "cores.h"

#include <errno.h>
#include <stddef.h>

#include "env/cpu.h"

/* Wraps around, so `cpus` must not be empty. */
static int next_cpu(const cpu_set_t *cpus, int cpu)
{
	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, cpus));
	return cpu;
}

/* A reactor stays on one CPU, so lcores that share a group of CPUs are dealt out over it. */
static void deal(struct cores *cores, const cpu_set_t *lcores, const cpu_set_t *cpus)
{
	int cpu = -1;

	for (int lcore = 0; lcore < CPU_SETSIZE; lcore++) {
		if (CPU_ISSET(lcore, lcores)) {
			cpu = next_cpu(cpus, cpu);
			cores->cpus[lcore] = cpu;
			CPU_SET(lcore, &cores->lcores);
		}
	}
}

/* A number, a range, or a list of them in parentheses. */
static const char *scan_group(cpu_set_t *group, const char *text)
{
	CPU_ZERO(group);
	if (*text != '(')
		return weft_cpu_scan_range(group, text);
	text = weft_cpu_scan_list(group, text + 1);
	return text && *text == ')' ? text + 1 : NULL;
}

static int parse_map(struct cores *cores, const char *map, struct weft_error *error)
{
	for (const char *at = map;; at++) {
		cpu_set_t lcores, cpus;

		at = scan_group(&lcores, at);
		cpus = lcores;
		if (at && *at == '@')
			at = scan_group(&cpus, at + 1);
		if (!at || (*at && *at != ','))
			return weft_fail(
				error, -EINVAL,
				"--lcores '%s' is not a map such as 0,1@4,(5-7)@(10-12), of numbers below %d",
				map, CPU_SETSIZE);
		deal(cores, &lcores, &cpus);
		if (!*at)
			return 0;
	}
}

static int parse_mask(struct cores *cores, const char *mask, struct weft_error *error)
{
	struct weft_error cause;
	cpu_set_t cpus;

	if (weft_cpu_parse_mask(&cpus, mask, &cause))
		return weft_fail(error, cause.code, "--cpumask: %s", cause.text);
	deal(cores, &cpus, &cpus);
	return 0;
}

/* Until now `cpus` was indexed by lcore. */
static int close_gaps(struct cores *cores, const cpu_set_t *available, struct weft_error *error)
{
	for (int lcore = 0; lcore < CPU_SETSIZE; lcore++) {
		int cpu = cores->cpus[lcore];

		if (!CPU_ISSET(lcore, &cores->lcores))
			continue;
		if (!CPU_ISSET(cpu, available))
			return weft_fail(error, -EINVAL,
					 "CPU %d is not available: this process may use CPUs %s", cpu,
					 weft_cpu_format(available).list);
		cores->cpus[cores->count++] = cpu;
	}
	return 0;
}

int cores_choose(struct cores *cores, const char *mask, const char *map, struct weft_error *error)
{
	cpu_set_t available;

	*cores = (struct cores){ 0 };
	weft_cpu_available(&available);
	if (mask ? parse_mask(cores, mask, error) : map && parse_map(cores, map, error))
		return error->code;
	if (!mask && !map) {
		int first = next_cpu(&available, -1);

		CPU_SET(first, &cores->lcores);
		cores->cpus[first] = first;
	}
	return close_gaps(cores, &available, error);
}
