#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "../common/say.h"
#include "env/cpu.h"
#include "reactor/reactor.h"
#include "util/common.h"

#define YEAR_NS (WEFT_NS_PER_SEC * 366 * 24 * 3600)

enum {
	IO_BYTES_MAX = 1 << 30,
	NO_MIX = 101,
};

struct options options = { .queues = 1, .read_percent = NO_MIX };

static const char *core_mask, *io_limit;

static const struct flag flags[] = {
	{ "io-depth", 'q', "COUNT", "I/Os in flight, for each device on each core", .number = &options.depth,
	  1, 65536 },
	{ "io-size", 'o', "BYTES", "the size of an I/O, such as 4096 or 128K", .number = &options.io_bytes,
	  512, IO_BYTES_MAX },
	{ "io-pattern", 'w', "PATTERN", "read, write, rw, randread, randwrite or randrw",
	  .text = &options.pattern },
	{ "rwmixread", 'M', "PERCENT", "the share of reads in rw and randrw", .number = &options.read_percent,
	  0, 100 },
	{ "time", 't', "SECONDS", "how long to measure, such as 10 or 0.5", .time_ns = &options.run_ns,
	  .min = WEFT_NS_PER_MS, YEAR_NS },
	{ "warmup-time", 'a', "SECONDS", "how long to run before that", .time_ns = &options.warm_up_ns,
	  .max = YEAR_NS },
	{ "pause", 0, "SECONDS", "send -q I/Os at a time, each burst this long after the last has ended",
	  .time_ns = &options.pause_ns, .max = YEAR_NS },
	{ "number-ios", 'd', "COUNT", "stop each device and core after this many I/Os, or N% of its size",
	  .text = &io_limit },
	{ "core-mask", 'c', "MASK", "run on the CPUs of 0xF or [0,1,8-11] (the first CPU)",
	  .text = &core_mask },
	{ "use-every-core", 0, NULL, "drive each device from all of them", .times = &options.every_core },
	{ "num-qpairs", 'P', "COUNT", "queue pairs for each namespace on each core (1)",
	  .number = &options.queues, 1, 1024 },
	{ "num-unused-qpairs", 'U', "COUNT", "further queue pairs for each controller, which stay quiet",
	  .number = &options.unused_queues, 0, 65534 },
	{ "io-queue-size", 0, "COUNT", "entries in each (enough for the depth)",
	  .number = &options.queue_size, 2, 65536 },
	{ "io-unit-size", 'O', "BYTES", "scatter each I/O's data in pieces of this size",
	  .number = &options.piece_bytes, 512, IO_BYTES_MAX },
	{ "fua", 0, NULL, "set Force Unit Access", .times = &options.fua },
	{ "verify", 0, NULL, "write a pattern, check reads, and read all writes back at the end",
	  .times = &options.verify },
	{ "enable-sw-latency-tracking", 'L', NULL, "percentiles for each row; twice, the histogram too",
	  .times = &options.latency_detail },
	{ "json", 0, NULL, "print the results as JSON", .times = &options.json },
	{ "hugemem-size", 's', "MIB", "hugepages to reserve at the start; without -o, the size of an I/O",
	  .number = &options.mem_size_mib, 0, IO_BYTES_MAX },
	{ "help", 'h', NULL, "print this text", .times = &options.help },
	{ "version", 'v', NULL, "print the version", .times = &options.version },
	{ "disable-sq-cmb", 'D', NULL, "queues are always in host memory" },
	{ "max-completion-per-poll", 'C', "COUNT", "each transport bounds its own polls" },
	{ "no-shst-notification", 'N', NULL, "controllers are always shut down in order" },
	{ NULL },
};

static const struct flag *const tables[] = { flags, reach_flags, NULL };

void options_print_usage(void)
{
	printf("usage: %s -q COUNT -o BYTES -w PATTERN -t SECONDS [flag...] [path...]\n"
	       "Measures NVMe namespaces from user space, and files or block devices through libaio.\n"
	       "Patterns that write destroy the data there.\n\n",
	       program_invocation_short_name);
	flags_print(tables);
	printf("\n" REACH_HELP);
}

static int parse_io_limit(struct weft_error *error)
{
	char *end;
	uint64_t number = strtoull(io_limit, &end, 10);
	bool percent = *end == '%';

	if (!isdigit((unsigned char)*io_limit) || end[percent] || number > (percent ? 100 : INT64_MAX))
		return weft_fail(
			error, -EINVAL,
			"-d (--number-ios) '%s' is neither a count below 2^63 nor a share up to 100%%",
			io_limit);
	*(percent ? &options.io_percent : &options.io_limit) = number;
	return 0;
}

/* In 2018, SPDK's perf had no -o: -s was the size of an I/O, and -d that of the memory. */
static void translate_old_flags(void)
{
	options.io_bytes = options.mem_size_mib;
	options.mem_size_mib = options.io_limit;
	options.io_limit = 0;
}

static int choose_pattern(struct weft_error *error)
{
	options.random = strncmp(options.pattern, "rand", 4) == 0;

	const char *kind = options.pattern + (options.random ? 4 : 0);
	bool reads = strcmp(kind, "read") == 0;

	if (strcmp(kind, "rw") == 0) {
		if (options.read_percent == NO_MIX)
			return weft_fail(error, -EINVAL, "-w %s needs the percentage of reads, such as -M 70",
					 options.pattern);
		return 0;
	}
	if (!reads && strcmp(kind, "write") != 0)
		return weft_fail(
			error, -EINVAL,
			"-w (--io-pattern) '%s' is not read, write, rw, randread, randwrite or randrw",
			options.pattern);
	if (options.read_percent != NO_MIX)
		say("-M (--rwmixread) has no effect: it is for rw and randrw");
	options.read_percent = reads ? 100 : 0;
	return 0;
}

static int check_amounts(struct weft_error *error)
{
	bool counted = options.io_limit || options.io_percent;

	if (!options.depth)
		return weft_fail(error, -EINVAL, "give the number of I/Os in flight, such as -q 32");
	if (!options.io_bytes)
		return weft_fail(error, -EINVAL, "give the size of an I/O, such as -o 4096");
	if (!options.pattern)
		return weft_fail(error, -EINVAL, "give a pattern, such as -w randread");
	if (!options.run_ns && !counted)
		return weft_fail(error, -EINVAL, "give a time, such as -t 10, or a number of I/Os with -d");
	if (options.warm_up_ns && counted)
		return weft_fail(error, -EINVAL,
				 "-a (--warmup-time) and -d (--number-ios) exclude each other");
	if (options.pause_ns && counted)
		return weft_fail(error, -EINVAL, "--pause and -d (--number-ios) exclude each other");
	if (!options.piece_bytes || options.piece_bytes > options.io_bytes)
		options.piece_bytes = options.io_bytes;
	if (options.piece_bytes * WEFT_HOST_IOV_MAX < options.io_bytes)
		return weft_fail(error, -EINVAL,
				 "-O (--io-unit-size) %" PRIu64
				 " makes more than %d pieces of an I/O: raise it",
				 options.piece_bytes, WEFT_HOST_IOV_MAX);
	return 0;
}

static int choose_cpus(struct weft_error *error)
{
	struct weft_error cause;
	cpu_set_t available;

	weft_cpu_available(&available);
	if (core_mask && weft_cpu_parse_mask(&options.cpus, core_mask, &cause))
		return weft_fail(error, cause.code, "-c (--core-mask): %s", cause.text);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &available) && CPU_COUNT(&options.cpus) == 0)
			CPU_SET(cpu, &options.cpus);
		if (CPU_ISSET(cpu, &options.cpus) && !CPU_ISSET(cpu, &available))
			return weft_fail(error, -EINVAL,
					 "CPU %d is not available: this process may use CPUs %s", cpu,
					 weft_cpu_format(&available).list);
	}
	return 0;
}

int options_parse(int argc, char **argv, struct weft_error *error)
{
	if (flags_parse(tables, argc, argv, &options.paths, error))
		return error->code;
	if (options.help || options.version)
		return 0;
	if (io_limit && parse_io_limit(error))
		return error->code;
	if (!options.io_bytes)
		translate_old_flags();
	if (check_amounts(error) || choose_pattern(error) || choose_cpus(error))
		return error->code;
	return reach_resolve(&options.reach, options.paths.count == 0, error);
}
