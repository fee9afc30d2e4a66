/* A configuration, from a file in any of its formats: read and checked as a whole, then run one phase at a
 * time. */
#pragma once

#include <stdio.h>

#include "mgmt/model/dispatch.h"

enum {
	WEFT_CONFIG_BYTES_MAX = 128 << 20,
	WEFT_CONFIG_VALUES_MAX = 8 << 20,
	WEFT_CONFIG_CALLS_MAX = 2 << 20,
	WEFT_CONFIG_LISTED_MAX = 1000, /* problems */
};

/* What a problem leads to. */
enum weft_config_mode {
	WEFT_CONFIG_STOP,
	WEFT_CONFIG_SKIP, /* a call that is wrong, now or when it runs, is logged and left out */
	WEFT_CONFIG_LIST, /* the problems are gathered, and a call that has one is left out */
};

struct weft_config;

/* The mask of reactors that the file asks for, or NULL. */
const char *weft_config_cpumask(const struct weft_config *config);

/* For a mask that cannot be had. `error` gets the first problem. */
void weft_config_refuse_cpumask(struct weft_config *config, const char *cause, struct weft_error *error);

/* Leaves out the calls that belong in this section. */
void weft_config_drop_section(struct weft_config *config, const char *section);

/* Ends the listing of problems, and fails with the first, if there is any. */
int weft_config_insist(struct weft_config *config, struct weft_error *error);

/* Admin context, before its calls are made: the new bdevs that it exports or stacks on are not examined. */
void weft_config_spare_claimed_bdevs(const struct weft_config *config);

/*
 * For a control thread without the admin lock. A call runs in the first phase that allows it.
 * -ECANCELED if the target began to stop meanwhile.
 */
int weft_config_run(struct weft_config *config, enum weft_phase phase, struct weft_error *error);

/* As save_config would write it, in today's names and without what has no effect. */
int weft_config_print(const struct weft_config *config, FILE *out, struct weft_error *error);

/* Takes NULL too. */
void weft_config_free(struct weft_config *config);

/* ---- Checking ---- */

/* For a disk whose size is not known. */
#define WEFT_STAND_IN_BYTES (UINT64_C(1) << 40)

/* From now on weft_config_run() opens no disk: stand-ins take their places. */
void weft_config_begin_dry_run(struct weft_config *config);

/* After the last phase. Remarks on protections that other settings make void. */
void weft_config_end_dry_run(const struct weft_config *config);

/* Prints the problems so far, in the order of their lines, and returns their number. */
size_t weft_config_list_problems(struct weft_config *config, FILE *out);
