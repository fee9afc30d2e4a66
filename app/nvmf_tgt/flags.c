#include "flags.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#define NO_SHARING "no memory or file is shared with other processes"
#define NO_TUNING "the memory layout needs no tuning"
#define NO_TRACE "there is no trace buffer"

/* What getopt_long() returns for a long flag is offset by this, to keep it clear of the letters. */
enum {
	LONG_BASE = 256
};

static const struct flag_spec {
	const char *name;
	char letter;
	const char *value;
	const char *help;
} specs[FLAG_COUNT] = {
	[FLAG_CPUMASK] = { "cpumask", 'm', "MASK",
			   "a reactor on each CPU of 0xF or [0,1,8-11] (the first CPU)" },
	[FLAG_LCORES] = { "lcores", 0, "MAP", "instead, reactors and their CPUs: (5-7)@(10-12)" },
	[FLAG_NO_SLEEP] = { "no-sleep", 0, NULL, "keep polling when there is no work" },
	[FLAG_INTERRUPT_MODE] = { "interrupt-mode", 0, NULL, "sleep when there is no work (the default)" },
	[FLAG_RPC_SOCKET] = { "rpc-socket", 'r', "PATH", "serve JSON-RPC here (" DEFAULT_RPC_SOCKET ")" },
	[FLAG_NO_RPC_SERVER] = { "no-rpc-server", 0, NULL, "serve no JSON-RPC" },
	[FLAG_RPCS_ALLOWED] = { "rpcs-allowed", 0, "A,B", "answer only these methods" },
	[FLAG_WAIT_FOR_RPC] = { "wait-for-rpc", 0, NULL, "start the target only at framework_start_init" },
	[FLAG_CONFIG] = { "config", 'c', "FILE", "load a file of save_config or nvmetcli, or SPDK's INI" },
	[FLAG_JSON] = { "json", 0, "FILE", "the same as --config" },
	[FLAG_JSON_IGNORE_INIT_ERRORS] = { "json-ignore-init-errors", 0, NULL,
					   "carry on past entries that fail" },
	[FLAG_CHECK_CONFIG] = { "check-config", 0, "FILE",
				"list such a file's problems, touch nothing, and exit" },
	[FLAG_PRINT_CONFIG] = { "print-config", 0, "FILE", "print such a file as today's JSON, and exit" },
	[FLAG_STATE_DIR] = { "state-dir", 0, "DIR", "save each change here, and start from what is saved" },
	[FLAG_BDEV_MODULE] = { "bdev-module", 0, "FILE",
			       "load a kind of bdev from a shared object; may be repeated" },
	[FLAG_METRICS_LISTEN] = { "metrics-listen", 0, "ADDR:PORT",
				  "serve Prometheus metrics over HTTP, at /metrics" },
	[FLAG_MEM_SIZE] = { "mem-size", 's', "SIZE",
			    "hugepages to take at the start, in MiB or as 2G (none)" },
	[FLAG_NO_HUGE] = { "no-huge", 0, NULL, "use ordinary pages even if hugepages are free" },
	[FLAG_HUGE_DIR] = { "huge-dir", 0, "DIR", "take hugepages from this hugetlbfs mount" },
	[FLAG_ENV_CONTEXT] = { "env-context", 0, "WORDS",
			       "DPDK options, of which --no-huge and -m SIZE count" },
	[FLAG_NO_PCI] = { "no-pci", 'u', NULL, "use no PCIe drive" },
	[FLAG_PCI_ALLOWED] = { "pci-allowed", 'A', "ADDRESS", "use only this drive; may be repeated" },
	[FLAG_PCI_BLOCKED] = { "pci-blocked", 'B', "ADDRESS", "never use this drive; may be repeated" },
	[FLAG_IOVA_MODE] = { "iova-mode", 0, "MODE", "pa allows drives with no IOMMU to contain them (va)" },
	[FLAG_LOGFLAG] = { "logflag", 'L', "AREA", "print an area's debug lines, or those of all" },
	[FLAG_SILENCE_NOTICELOG] = { "silence-noticelog", 0, NULL, "print only warnings and errors" },
	[FLAG_HELP] = { "help", 'h', NULL, "print this text" },
	[FLAG_VERSION] = { "version", 'v', NULL, "print the version" },

	[FLAG_MAIN_CORE] = { "main-core", 'p', "CORE", "all reactors are alike" },
	[FLAG_DISABLE_CPUMASK_LOCKS] = { "disable-cpumask-locks", 0, NULL, "cores are never locked" },
	[FLAG_VFIO_VF_TOKEN] = { "vfio-vf-token", 0, "UUID", "no token is given to VFIO" },
	[FLAG_BASE_VIRTADDR] = { "base-virtaddr", 0, "ADDRESS", NO_TUNING },
	[FLAG_MEM_CHANNELS] = { "mem-channels", 'n', "COUNT", NO_TUNING },
	[FLAG_SINGLE_FILE_SEGMENTS] = { "single-file-segments", 'g', NULL, NO_TUNING },
	[FLAG_HUGE_UNLINK] = { "huge-unlink", 'R', NULL, NO_SHARING },
	[FLAG_SHM_ID] = { "shm-id", 'i', "ID", NO_SHARING },
	[FLAG_ENFORCE_NUMA] = { "enforce-numa", 0, NULL,
				"buffers come from their reactor's node if they can" },
	[FLAG_MSG_MEMPOOL_SIZE] = { "msg-mempool-size", 0, "COUNT", "messages come from no pool" },
	[FLAG_TPOINT_GROUP] = { "tpoint-group", 'e', "MASK", NO_TRACE },
	[FLAG_NUM_TRACE_ENTRIES] = { "num-trace-entries", 0, "COUNT", NO_TRACE },
	[FLAG_LIMIT_COREDUMP] = { "limit-coredump", 'd', NULL, "the core file limit is never raised" },
};

const char *flag_name(enum flag flag)
{
	return specs[flag].name;
}

const char *flag_help(enum flag flag)
{
	return specs[flag].help;
}

static int next_code(int argc, char **argv)
{
	struct option options[FLAG_COUNT + 1] = { 0 };
	char letters[2 * FLAG_COUNT + 2] = ":"; /* the colon leaves error messages to us */
	size_t length = 1;

	for (int i = 0; i < FLAG_COUNT; i++) {
		const struct flag_spec *spec = &specs[i];

		options[i] = (struct option){ spec->name, spec->value ? required_argument : no_argument, NULL,
					      LONG_BASE + i };
		if (spec->letter)
			letters[length++] = spec->letter;
		if (spec->letter && spec->value)
			letters[length++] = ':';
	}
	return getopt_long(argc, argv, letters, options, NULL);
}

/* FLAG_COUNT if there is none. */
static enum flag find_flag(int code)
{
	int i = 0;

	while (i < FLAG_COUNT && code != LONG_BASE + i && !(code && code == specs[i].letter))
		i++;
	return i;
}

static int explain_mistake(int code, const char *word, struct weft_error *error)
{
	enum flag flag = find_flag(optopt);

	if (flag != FLAG_COUNT)
		return weft_fail(error, -EINVAL, "--%s %s", specs[flag].name,
				 code == ':' ? "needs a value" : "takes no value");
	if (optopt)
		return weft_fail(error, -EINVAL, "there is no flag -%c: see --help", optopt);
	return weft_fail(error, -EINVAL, "there is no flag %s: see --help", word);
}

int flags_next(int argc, char **argv, enum flag *flag, const char **value, struct weft_error *error)
{
	int code = next_code(argc, argv);

	if (code == -1 && optind < argc)
		return weft_fail(error, -EINVAL, "'%s' is not a flag or a flag's value: see --help",
				 argv[optind]);
	if (code == -1)
		return 0;
	*flag = find_flag(code);
	if (*flag == FLAG_COUNT)
		return explain_mistake(code, argv[optind - 1], error);
	*value = specs[*flag].value ? optarg : "";
	return 1;
}

static void print_flag(const struct flag_spec *spec)
{
	char letter[] = { '-', spec->letter, ',', '\0' }, words[40];

	snprintf(words, sizeof(words), "--%s %s", spec->name, spec->value ? spec->value : "");
	printf("  %-3s %-26s %s\n", spec->letter ? letter : "", words, spec->help);
}

void flags_print_usage(void)
{
	printf("usage: %s [flag...]\nServes disks to NVMe over Fabrics hosts until SIGTERM or SIGINT.\n\n",
	       program_invocation_short_name);
	for (int i = 0; i < FLAG_COUNT; i++) {
		if (i == FLAG_FIRST_WITHOUT_EFFECT)
			printf("\nAccepted from SPDK command lines, but without effect:\n");
		print_flag(&specs[i]);
	}
}
