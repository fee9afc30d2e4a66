/* The inside of a configuration: a list of calls, which each format's reader makes. */
#pragma once

#include "mgmt/config/config.h"
#include "mgmt/generated/methods.h"
#include "weft/list.h"

#define WEFT_CONFIG_FLAGS_ADVICE                                                                             \
	"give ReactorMask as -m, NoPci as -u, PciWhitelist as -A and PciBlacklist as -B"

struct weft_place {
	int line;
	char what[60]; /* "bdev entry 3" */
};

struct weft_config_call {
	struct weft_list link;
	struct weft_place place;
	const struct weft_rpc_method *method;
	const cJSON *params;
};

struct weft_config_problem {
	int line;
	size_t number;
	char *text;
};

/* Whoever sent the file over the socket, and will make its calls. Reading it must then change and log
 * nothing. */
struct weft_config_client {
	bool sent_section;           /* one section, not a whole file */
	struct weft_buffer warnings; /* the first WEFT_CONFIG_LISTED_MAX, as JSON strings */
	size_t warning_count;
};

struct weft_config {
	const char *path;                  /* NULL if it comes from an RPC */
	struct weft_config_client *client; /* or NULL */
	enum weft_config_mode mode;
	bool restores;         /* it is a saved state */
	bool has_other_engine; /* it would have SPDK encrypt with DPDK or a network adapter */
	struct weft_list calls;
	size_t call_count;
	cJSON *trees;            /* all that the calls point into */
	const cJSON *document;   /* if the file is JSON */
	struct weft_uuid digest; /* of its text */
	char *cpumask;
	struct weft_place flags_place; /* of a section that stands for flags, which no call can express */
	/* Runs a call, as weft_dispatch_execute() does. */
	void (*execute)(struct weft_rpc_call *call);

	struct weft_error first_problem; /* but for those that were skipped */
	size_t problem_count;
	bool lacks_memory;
	struct weft_config_problem listed[WEFT_CONFIG_LISTED_MAX];

	struct weft_buffer draft; /* the parameters between weft_config_begin() and _end() */
};

struct weft_config *weft_config_create(const char *path, enum weft_config_mode mode,
				       struct weft_error *error);

struct weft_place weft_place(int line, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Readers carry on after a problem, so that a check finds all of them. This one is never skipped. */
void weft_config_problem(struct weft_config *config, const struct weft_place *place, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* A problem that leaving one call out would overcome. `method` may be NULL. */
void weft_config_fail_call(struct weft_config *config, const struct weft_place *place,
			   const struct weft_rpc_method *method, const char *cause);

/* Says that something in the file has no effect. */
void weft_config_remark(const struct weft_config *config, const struct weft_place *place, const char *format,
			...) __attribute__((format(printf, 3, 4)));

/* Takes `tree`, and returns it. NULL, as a problem, stands for a lack of memory. */
const cJSON *weft_config_keep(struct weft_config *config, cJSON *tree);

/* `params` outlives the configuration, or is kept in it. */
void weft_config_add(struct weft_config *config, const struct weft_place *place,
		     const struct weft_rpc_method *method, const cJSON *params);

/* Another way to add a call: write its parameters to the buffer that the first returns. */
struct weft_buffer *weft_config_begin(struct weft_config *config);
void weft_config_end(struct weft_config *config, const struct weft_place *place,
		     const struct weft_rpc_method *method);

void weft_config_drop(struct weft_config *config, struct weft_config_call *call);

/* Whether its parameters decode. If not, that is a problem. */
bool weft_config_check_call(struct weft_config *config, const struct weft_config_call *call);
