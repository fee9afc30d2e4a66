/* What the command line asks for. */
#pragma once

#include "cores.h"
#include "env/env.h"
#include "flags.h"
#include "mgmt/mgmt.h"

struct options {
	const char *given[FLAG_COUNT]; /* each flag's last value; NULL if it is absent */
	struct cores cores;
	struct weft_env_opts env;
	struct weft_mgmt_opts mgmt;
};

/*
 * Also sets the log's levels and flags and which drives may be used, and logs what has no effect. Stops at
 * --help or --version, leaving all but `given` unset. The result points into `argv`.
 */
int options_parse(struct options *options, int argc, char **argv, struct weft_error *error);

/* Reads the file that a flag names, if any, which may choose the cores. */
int options_read_config(struct options *options, struct weft_error *error);
