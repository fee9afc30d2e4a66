/* What the command line asks for. */
#pragma once

#include "../common/flags.h"
#include "cores.h"
#include "env/env.h"
#include "mgmt/mgmt.h"

/* Each flag's last value: "" if it takes none, and NULL if it is absent. */
extern struct given {
	const char *cpumask, *lcores, *main_core, *no_sleep, *interrupt_mode;
	const char *rpc_socket, *no_rpc_server, *rpcs_allowed, *wait_for_rpc, *metrics_listen;
	const char *config, *json_ignore_init_errors, *check_config, *print_config, *reload, *state_dir;
	const char *record_dir, *take_over;
	const char *mem_size, *no_huge, *huge_dir, *env_context;
	const char *no_pci, *pci_allowed, *pci_blocked, *iova_mode;
	const char *logflag, *silence_noticelog, *help, *version;
	uint64_t late_timeout_ns; /* or its default */
} given;

struct options {
	struct cores cores;
	struct weft_env_opts env;
	struct weft_mgmt_opts mgmt;
};

/*
 * Also sets the log's levels and flags and which drives may be used, and logs what has no effect. Stops at
 * --help or --version, leaving all but `given` unset. The result points into `argv`.
 */
int options_parse(struct options *options, int argc, char **argv, struct weft_error *error);

void options_print_usage(void);

/* Reads the file that a flag names, if any, which may choose the cores. */
int options_read_config(struct options *options, struct weft_error *error);
