/* The management plane, as a program's main thread drives it: start, load, serve, stop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "mgmt/config/config.h"

struct weft_mgmt_opts {
	const char *socket_path;      /* NULL for no RPC server */
	const char *allowed_methods;  /* comma-separated; NULL allows all */
	const char *metrics_address;  /* NULL for no metrics */
	struct weft_config *config;   /* NULL for none; it is freed by weft_mgmt_stop() at the latest */
	const char *state_directory;  /* NULL for none */
	const char *record_directory; /* NULL for the state directory, or else the default */
	char *const
		*check_command; /* does --check-config on its standard input; NULL to apply files unchecked */
	uint64_t late_timeout_ns; /* how long hosts wait for what is saved there, but missing */
	bool wait_for_rpc;        /* stay in the start-up phase until framework_start_init */
};

/*
 * The reactors are running and the caller does not hold the admin lock. Claims the socket, starts the target
 * unless told to wait, loads the configuration, and only then answers RPCs. Call stop even after a failure.
 */
int weft_mgmt_start(const struct weft_mgmt_opts *opts, struct weft_error *error);

/* For another thread: makes a start that is loading the configuration fail soon, with -ECANCELED. */
void weft_mgmt_begin_stop(void);

/*
 * Stops the RPC server, the target and the bdevs, within a deadline. It also fails if a change could not be
 * saved. After -ETIMEDOUT a backend is stuck, and the process must exit without stopping the reactors or
 * freeing memory.
 */
int weft_mgmt_stop(struct weft_error *error);

/*
 * In place of a start: tries the configuration, which is in WEFT_CONFIG_LIST mode, without opening a disk or
 * a port, and prints its problems. Returns their number. Call stop afterwards.
 */
int weft_mgmt_check(struct weft_config *config, FILE *out, struct weft_error *error);
