#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "bdev/nvme/nvme.h"
#include "env/cpu.h"
#include "host/pcie/scan.h"
#include "mgmt/bdev/modules.h"
#include "mgmt/compat/read.h"
#include "mgmt/metrics/server.h"
#include "util/clock.h"
#include "util/common.h"
#include "util/log.h"

#define DEFAULT_RPC_SOCKET "/var/tmp/spdk.sock"
/* Two minutes, and time for an attempt that began just before them to fail, and for the next to work. */
#define DEFAULT_LATE_TIMEOUT_NS (135 * WEFT_NS_PER_SEC)
#define NO_SHARING "no memory or file is shared with other processes"
#define NO_TUNING "the memory layout needs no tuning"
#define NO_TRACE "there is no trace buffer"
#define IGNORED .ignored = (&(const char *){ NULL })

struct given given;

static int turn_on_log_flag(const char *name, struct weft_error *error)
{
	char areas[256] = "all";

	if (weft_log_set_flag(name, true))
		return 0;
	for (int i = 0; i < WEFT_LOG_FLAG_COUNT; i++)
		snprintf(strchr(areas, '\0'), sizeof(areas) - strlen(areas), ", %s", weft_log_flag_name(i));
	return weft_fail(error, -EINVAL, "--logflag '%s' is not one of %s", name, areas);
}

static struct words modules;

static int load_module(const char *path, struct weft_error *error)
{
	if (modules.count == WORDS_MAX)
		return weft_fail(error, -E2BIG, "at most %d modules can be loaded", WORDS_MAX);
	modules.items[modules.count++] = path;
	return weft_modules_load(path, error);
}

static const struct flag flags[] = {
	{ "cpumask", 'm', "MASK", "a reactor on each CPU of 0xF or [0,1,8-11] (the first CPU)",
	  .text = &given.cpumask },
	{ "lcores", 0, "MAP", "instead, reactors and their CPUs: (5-7)@(10-12)", .text = &given.lcores },
	{ "no-sleep", 0, NULL, "keep polling when there is no work", .text = &given.no_sleep },
	{ "interrupt-mode", 0, NULL, "sleep when there is no work (the default)",
	  .text = &given.interrupt_mode },
	{ "rpc-socket", 'r', "PATH", "serve JSON-RPC here (" DEFAULT_RPC_SOCKET ")",
	  .text = &given.rpc_socket },
	{ "no-rpc-server", 0, NULL, "serve no JSON-RPC", .text = &given.no_rpc_server },
	{ "rpcs-allowed", 0, "A,B", "answer only these methods", .text = &given.rpcs_allowed },
	{ "wait-for-rpc", 0, NULL, "start the target only at framework_start_init",
	  .text = &given.wait_for_rpc },
	{ "config", 'c', "FILE", "load a file of save_config or nvmetcli, or SPDK's INI",
	  .text = &given.config },
	{ "json", 0, "FILE", "the same as --config", .text = &given.config },
	{ "json-ignore-init-errors", 0, NULL, "carry on past entries that fail",
	  .text = &given.json_ignore_init_errors },
	{ "check-config", 0, "FILE", "list such a file's problems, touch nothing, and exit",
	  .text = &given.check_config },
	{ "print-config", 0, "FILE", "print such a file as today's JSON, and exit",
	  .text = &given.print_config },
	{ "reload", 0, NULL, "have the running target apply its --config again, and exit",
	  .text = &given.reload },
	{ "take-over", 0, NULL, "replace the running target, and keep its connections",
	  .text = &given.take_over },
	{ "state-dir", 0, "DIR", "save each change here, and start from what is saved",
	  .text = &given.state_dir },
	{ "record-dir", 0, "DIR", "note here which disks are stale (the state directory, if any)",
	  .text = &given.record_dir },
	{ "late-timeout", 0, "SECONDS", "how long hosts wait for a saved disk that is missing (135)",
	  .time_ns = &given.late_timeout_ns, .max = 3600 * WEFT_NS_PER_SEC },
	{ "bdev-module", 0, "FILE", "load a kind of bdev from a shared object; may be repeated",
	  .apply = load_module },
	{ "metrics-listen", 0, "ADDR:PORT", "serve Prometheus metrics over HTTP, at /metrics",
	  .text = &given.metrics_listen },
	{ "mem-size", 's', "SIZE", "hugepages to reserve at the start, in MiB or as 2G (none)",
	  .text = &given.mem_size },
	{ "no-huge", 0, NULL, "use ordinary pages even if hugepages are free", .text = &given.no_huge },
	{ "huge-dir", 0, "DIR", "take hugepages from this hugetlbfs mount", .text = &given.huge_dir },
	{ "env-context", 0, "WORDS", "DPDK options, of which --no-huge and -m SIZE count",
	  .text = &given.env_context },
	{ "no-pci", 'u', NULL, "use no PCIe drive", .text = &given.no_pci },
	{ "pci-allowed", 'A', "ADDRESS", "use only this drive; may be repeated", .text = &given.pci_allowed,
	  .apply = weft_pcie_allow },
	{ "pci-blocked", 'B', "ADDRESS", "never use this drive; may be repeated", .text = &given.pci_blocked,
	  .apply = weft_pcie_block },
	{ "pci-whitelist", 'W', "ADDRESS", "the same as --pci-allowed", .text = &given.pci_allowed,
	  .apply = weft_pcie_allow },
	{ "pci-blacklist", 0, "ADDRESS", "the same as --pci-blocked", .text = &given.pci_blocked,
	  .apply = weft_pcie_block },
	{ "iova-mode", 0, "MODE", "pa allows drives with no IOMMU to contain them (va)",
	  .text = &given.iova_mode },
	{ "logflag", 'L', "AREA", "print an area's debug lines, or those of all", .text = &given.logflag,
	  .apply = turn_on_log_flag },
	{ "silence-noticelog", 0, NULL, "print only warnings and errors", .text = &given.silence_noticelog },
	{ "help", 'h', NULL, "print this text", .text = &given.help, .is_final = true },
	{ "version", 'v', NULL, "print the version", .text = &given.version, .is_final = true },

	{ "main-core", 'p', "CORE", "all reactors are alike", .ignored = &given.main_core },
	{ "master-core", 0, "CORE", "all reactors are alike", IGNORED },
	{ "max-delay", 0, "TIME", "a sleeping reactor wakes as soon as it has work", IGNORED },
	{ "disable-cpumask-locks", 0, NULL, "cores are never locked", IGNORED },
	{ "vfio-vf-token", 0, "UUID", "no token is given to VFIO", IGNORED },
	{ "base-virtaddr", 0, "ADDRESS", NO_TUNING, IGNORED },
	{ "mem-channels", 'n', "COUNT", NO_TUNING, IGNORED },
	{ "single-file-segments", 'g', NULL, NO_TUNING, IGNORED },
	{ "huge-unlink", 'R', NULL, NO_SHARING, IGNORED },
	{ "shm-id", 'i', "ID", NO_SHARING, IGNORED },
	{ "enforce-numa", 0, NULL, "buffers come from their reactor's node if they can", IGNORED },
	{ "msg-mempool-size", 0, "COUNT", "messages come from no pool", IGNORED },
	{ "tpoint-group", 'e', "MASK", NO_TRACE, IGNORED },
	{ "tpoint-group-mask", 0, "MASK", NO_TRACE, IGNORED },
	{ "num-trace-entries", 0, "COUNT", NO_TRACE, IGNORED },
	{ "limit-coredump", 'd', NULL, "the core file limit is never raised", IGNORED },
	{ NULL },
};

static const struct flag *const tables[] = { flags, NULL };

void options_print_usage(void)
{
	printf("usage: %s [flag...]\nServes disks to NVMe over Fabrics hosts until SIGTERM or SIGINT.\n\n",
	       program_invocation_short_name);
	flags_print(tables);
}

static const char *name_of(const char **place)
{
	const struct flag *flag = flags;

	while (flag->text != place)
		flag++;
	return flag->name;
}

static int check_conflicts(struct weft_error *error)
{
	static const char **const conflicts[][2] = {
		{ &given.cpumask, &given.lcores },          { &given.no_sleep, &given.interrupt_mode },
		{ &given.pci_allowed, &given.pci_blocked }, { &given.no_rpc_server, &given.wait_for_rpc },
		{ &given.no_huge, &given.huge_dir },        { &given.check_config, &given.print_config },
		{ &given.check_config, &given.config },     { &given.print_config, &given.config },
		{ &given.reload, &given.no_rpc_server },    { &given.reload, &given.check_config },
		{ &given.reload, &given.print_config },     { &given.take_over, &given.reload },
		{ &given.take_over, &given.no_rpc_server }, { &given.take_over, &given.check_config },
		{ &given.take_over, &given.print_config },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(conflicts); i++) {
		if (*conflicts[i][0] && *conflicts[i][1])
			return weft_fail(error, -EINVAL, "--%s and --%s exclude each other",
					 name_of(conflicts[i][0]), name_of(conflicts[i][1]));
	}
	/* A change in the start-up phase would be saved as a state that lacks the rest of the file. */
	if (given.record_dir && !given.record_dir[0])
		return weft_fail(error, -EINVAL, "--record-dir needs the name of a directory");
	if (given.state_dir && given.config && given.wait_for_rpc)
		return weft_fail(error, -EINVAL,
				 "--state-dir takes --config or --wait-for-rpc, but not both");
	return 0;
}

static int parse_mem_size(uint64_t *size_mib, const char *source, const char *text, struct weft_error *error)
{
	static const struct {
		const char *suffix;
		uint64_t kib;
	} units[] = { { "", 1 << 10 },   { "K", 1 },       { "KB", 1 },      { "M", 1 << 10 },
		      { "MB", 1 << 10 }, { "G", 1 << 20 }, { "GB", 1 << 20 } };
	char *suffix;
	uint64_t number = strtoull(text, &suffix, 10);

	for (size_t i = 0; i < WEFT_COUNT_OF(units); i++) {
		if (isdigit((unsigned char)*text) && number <= UINT32_MAX &&
		    !strcasecmp(suffix, units[i].suffix)) {
			*size_mib = number * units[i].kib / 1024;
			return 0;
		}
	}
	return weft_fail(error, -EINVAL, "%s '%s' is not a size such as 1024 (MiB) or 2G", source, text);
}

static int parse_env_words(struct weft_env_opts *env, char *words, struct weft_error *error)
{
	static const char blanks[] = " \t";
	char *rest;

	for (char *word = strtok_r(words, blanks, &rest); word; word = strtok_r(NULL, blanks, &rest)) {
		if (strcmp(word, "--no-huge") == 0) {
			env->no_huge = true;
		} else if (strncmp(word, "-m", 2) == 0) {
			const char *size = word[2] ? word + 2 : strtok_r(NULL, blanks, &rest);

			if (parse_mem_size(&env->mem_size_mib, "--env-context's -m", size ? size : "", error))
				return error->code;
		} else {
			weft_log(WEFT_LOG_NOTICE, "'%s' in --env-context has no effect", word);
		}
	}
	return 0;
}

static int parse_env_context(struct weft_env_opts *env, const char *context, struct weft_error *error)
{
	char *words = strdup(context);
	int status = words ? parse_env_words(env, words, error) : weft_fail(error, -ENOMEM, "out of memory");

	free(words);
	return status;
}

static int choose_memory(struct options *options, struct weft_error *error)
{
	const char *size = given.mem_size, *context = given.env_context;
	struct weft_env_opts *env = &options->env;

	env->no_huge = given.no_huge || given.check_config;
	env->huge_dir = given.huge_dir;
	if (size && parse_mem_size(&env->mem_size_mib, "--mem-size", size, error))
		return error->code;
	if (context && parse_env_context(env, context, error))
		return error->code;
	if (env->no_huge && env->mem_size_mib)
		weft_log(WEFT_LOG_NOTICE,
			 "the memory size has no effect: ordinary pages are taken as they are needed");
	return 0;
}

static int check_main_core(const struct options *options, struct weft_error *error)
{
	const char *text = given.main_core;
	char *end;

	if (!text)
		return 0;

	unsigned long core = strtoul(text, &end, 0);

	if (end != text && !*end && core < CPU_SETSIZE && CPU_ISSET(core, &options->cores.lcores))
		return 0;
	return weft_fail(error, -EINVAL, "--main-core '%s' is not one of the reactors' cores, %s", text,
			 weft_cpu_format(&options->cores.lcores).list);
}

static int choose_drives(struct weft_error *error)
{
	const char *mode = given.iova_mode ? given.iova_mode : "va";

	if (strcmp(mode, "va") != 0 && strcmp(mode, "pa") != 0)
		return weft_fail(error, -EINVAL, "--iova-mode '%s' is neither va nor pa", mode);
	weft_nvme_allow_physical_dma(strcmp(mode, "pa") == 0);
	if (given.no_pci)
		weft_pcie_block_all();
	return 0;
}

/* This very program, even once an upgrade has replaced its file. */
static char *const *check_command(void)
{
	static const char *words[2 * WORDS_MAX + 4] = { "/proc/self/exe", "--check-config",
							"/proc/self/fd/0" };

	for (unsigned i = 0; i < modules.count; i++) {
		words[3 + 2 * i] = "--bdev-module";
		words[4 + 2 * i] = modules.items[i];
	}
	return (char *const *)words;
}

static struct weft_mgmt_opts choose_mgmt(void)
{
	const char *socket_path = given.rpc_socket ? given.rpc_socket : DEFAULT_RPC_SOCKET;

	return (struct weft_mgmt_opts){
		.socket_path = given.no_rpc_server ? NULL : socket_path,
		.allowed_methods = given.rpcs_allowed,
		.metrics_address = given.metrics_listen,
		.state_directory = given.state_dir,
		.record_directory = given.record_dir,
		.check_command = check_command(),
		.late_timeout_ns = given.late_timeout_ns,
		.wait_for_rpc = given.wait_for_rpc != NULL,
	};
}

int options_parse(struct options *options, int argc, char **argv, struct weft_error *error)
{
	struct words operands = { 0 };

	*options = (struct options){ 0 };
	given = (struct given){ .late_timeout_ns = DEFAULT_LATE_TIMEOUT_NS };
	if (flags_parse(tables, argc, argv, &operands, error))
		return error->code;
	if (operands.count)
		return weft_fail(error, -EINVAL, "'%s' is not a flag or a flag's value: see --help",
				 operands.items[0]);
	if (given.help || given.version)
		return 0;
	if (given.logflag)
		weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DEBUG);
	else if (given.silence_noticelog || given.check_config)
		weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_WARNING);
	if (check_conflicts(error) || cores_choose(&options->cores, given.cpumask, given.lcores, error) ||
	    check_main_core(options, error) || choose_memory(options, error) || choose_drives(error))
		return error->code;
	if (given.metrics_listen &&
	    weft_metrics_parse_address(&(struct weft_address){ 0 }, given.metrics_listen, error))
		return error->code;
	options->mgmt = choose_mgmt();
	for (const struct flag *flag = flags; flag->name; flag++) {
		if (flag->ignored && *flag->ignored)
			weft_log(WEFT_LOG_NOTICE, "--%s has no effect: %s", flag->name, flag->help);
	}
	return 0;
}

int options_read_config(struct options *options, struct weft_error *error)
{
	const char *path = given.check_config ?: given.print_config ?: given.config;
	enum weft_config_mode mode = given.json_ignore_init_errors ? WEFT_CONFIG_SKIP : WEFT_CONFIG_STOP;
	struct weft_error cause;

	if (!path)
		return 0;
	/* A saved state is served even if the file has a wrong call. */
	if (given.check_config || (given.config && given.state_dir && mode == WEFT_CONFIG_STOP))
		mode = WEFT_CONFIG_LIST;
	options->mgmt.config = weft_config_read(path, mode, error);
	if (!options->mgmt.config)
		return error->code;

	const char *mask = weft_config_cpumask(options->mgmt.config);

	if (!mask || given.cpumask || given.lcores || given.print_config)
		return 0;

	struct cores wanted;

	if (cores_choose(&wanted, mask, NULL, &cause)) {
		weft_config_refuse_cpumask(options->mgmt.config, cause.text, error);
		return given.check_config ? 0 : error->code;
	}
	if (!given.check_config)
		options->cores = wanted;
	return 0;
}
