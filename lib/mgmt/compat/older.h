/* The two calls of 2018 that stand for several of today's. */
#pragma once

#include "mgmt/config/calls.h"
#include "weft/address.h"

/* In those days the first listener of each type created its transport. */
struct weft_implied_transports {
	bool wanted;
	const cJSON *options; /* of set_nvmf_target_options, or NULL */
	bool exists[WEFT_TRTYPE_COUNT];
};

/* Replaces those calls by today's, and leaves only calls that decode. */
void weft_config_modernise(struct weft_config *config, struct weft_implied_transports *transports);

/* Admin context. Sets `exists` for those that the target has. */
void weft_note_present_transports(struct weft_implied_transports *transports);

/* Adds the call that creates it, if `address` is the first of its type. */
void weft_config_imply_transport(struct weft_config *config, const struct weft_place *place,
				 struct weft_implied_transports *transports, const cJSON *address);

/* Admin context. As if set_nvmf_target_options had never been called. */
void weft_nvmf_forget_older_options(void);

/* Admin context. The parameters of that call, or NULL. The second takes them. */
const cJSON *weft_nvmf_older_options(void);
void weft_nvmf_set_older_options(cJSON *options);
