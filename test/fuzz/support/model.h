/* A controller as the host library meets it: healthy, but for what the input spoils. */
#pragma once

#include "fuzz.h"
#include "weft/host.h"

enum {
	MODEL_DATA_MAX = 128 << 10
};

/*
 * Begins an input, which says how many admin commands get healthy answers before it has a say in them. The
 * options make the host give up, with no time passing, once it has waited in vain.
 */
struct weft_host_opts model_begin(struct input *input);

/* The input once it has a say, and until then an empty one. */
struct input *model_input(void);

/* For Connect or an admin command. `data` gets what it reads. False if it is to have no answer. */
bool model_answer(const struct weft_nvme_cmd *cmd, void *data, uint32_t length,
		  struct weft_nvme_cpl *completion);

/* NULL, with its error checked, if that fails. */
struct weft_host_ctrlr *model_attach(const char *trid, const struct weft_host_opts *opts);
