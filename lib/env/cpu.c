#include "env/cpu.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "weft/memory.h"

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static const char *scan_cpu(unsigned long *cpu, const char *text)
{
	char *end;

	text = skip_blanks(text);
	if (!isdigit((unsigned char)*text))
		return NULL;
	*cpu = strtoul(text, &end, 10);
	return *cpu < CPU_SETSIZE ? skip_blanks(end) : NULL;
}

const char *weft_cpu_scan_range(cpu_set_t *cpus, const char *text)
{
	unsigned long first = 0;

	text = scan_cpu(&first, text);

	unsigned long last = first;

	if (text && *text == '-')
		text = scan_cpu(&last, text + 1);
	if (!text || last < first)
		return NULL;
	for (unsigned long cpu = first; cpu <= last; cpu++)
		CPU_SET(cpu, cpus);
	return text;
}

const char *weft_cpu_scan_list(cpu_set_t *cpus, const char *text)
{
	text = weft_cpu_scan_range(cpus, text);
	while (text && *text == ',')
		text = weft_cpu_scan_range(cpus, text + 1);
	return text;
}

/* Commas are passed over, since the kernel prints long masks with them. */
static const char *scan_hex(cpu_set_t *cpus, const char *text)
{
	if (strncasecmp(text, "0x", 2) == 0)
		text += 2;

	size_t length = strspn(text, "0123456789abcdefABCDEF,"), cpu = 0;

	for (size_t i = length; i-- > 0;) {
		if (text[i] == ',')
			continue;

		unsigned long digit = strtoul((char[]){ text[i], '\0' }, NULL, 16);

		if (digit && cpu >= CPU_SETSIZE)
			return NULL;
		for (unsigned bit = 0; bit < 4; bit++, cpu++) {
			if (digit >> bit & 1)
				CPU_SET(cpu, cpus);
		}
	}
	return length ? text + length : NULL;
}

int weft_cpu_parse_mask(cpu_set_t *cpus, const char *text, struct weft_error *error)
{
	const char *at = skip_blanks(text);

	CPU_ZERO(cpus);
	if (*at == '[') {
		at = weft_cpu_scan_list(cpus, at + 1);
		at = at && *at == ']' ? at + 1 : NULL;
	} else {
		at = scan_hex(cpus, at);
	}
	if (!at || *skip_blanks(at))
		return weft_fail(
			error, -EINVAL,
			"'%s' is not a mask such as 0x3 or a list such as [0,1,8-11], of CPUs below %d", text,
			CPU_SETSIZE);
	if (CPU_COUNT(cpus) == 0)
		return weft_fail(error, -EINVAL, "the mask '%s' names no CPU", text);
	return 0;
}

struct weft_cpu_text weft_cpu_format(const cpu_set_t *cpus)
{
	struct weft_cpu_text text = { "" };
	char *end = text.list;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		int first = cpu;

		if (!CPU_ISSET(cpu, cpus))
			continue;
		while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
			cpu++;
		end += sprintf(end, "%s%d", end == text.list ? "" : ",", first);
		if (cpu > first)
			end += sprintf(end, "-%d", cpu);
	}
	return text;
}

/* The inherited affinity is no guide, as it leaves out isolated CPUs. Ask for all and see what is granted. */
void weft_cpu_available(cpu_set_t *cpus)
{
	cpu_set_t inherited;

	memset(cpus, 0xff, sizeof(*cpus));
	if (sched_getaffinity(0, sizeof(inherited), &inherited))
		return;
	sched_setaffinity(0, sizeof(*cpus), cpus);
	sched_getaffinity(0, sizeof(*cpus), cpus);
	sched_setaffinity(0, sizeof(inherited), &inherited);
}

int weft_cpu_pin(int cpu, struct weft_error *error)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) == 0)
		return 0;
	if (errno != EINVAL)
		return weft_fail(error, -errno, "cannot pin a thread to CPU %d: %s", cpu, strerror(errno));
	weft_cpu_available(&cpus);
	return weft_fail(error, -EINVAL, "CPU %d is not available: this process may use CPUs %s", cpu,
			 weft_cpu_format(&cpus).list);
}

int weft_cpu_numa_node(int cpu)
{
	int node = WEFT_NUMA_ANY;
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d", cpu);

	DIR *directory = opendir(path);

	if (!directory)
		return node;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (strncmp(entry->d_name, "node", 4) == 0 && isdigit((unsigned char)entry->d_name[4]))
			node = (int)strtol(entry->d_name + 4, NULL, 10);
	}
	closedir(directory);
	return node;
}
