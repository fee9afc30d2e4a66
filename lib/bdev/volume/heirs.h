/* Which children of a hidden layer still read what it has in one chunk. Home only. */
#pragma once

#include "bdev/volume/layer.h"

struct weft_heirs {
	unsigned count;            /* 2 stands for more, if `can_part` is false */
	struct weft_layer *keeper; /* the one that is to end up with the chunk itself */
	unsigned effort;           /* the children that were looked at */
	bool can_part;             /* all the others are thick, and so have space for a copy */
};

struct weft_heirs weft_find_heirs(const struct weft_store *store, const struct weft_layer *hidden,
				  uint32_t chunk);
bool weft_is_heir(const struct weft_store *store, const struct weft_layer *child, uint32_t chunk);

/* A quick test of a whole span: true only if two thin volumes read all of it. */
bool weft_span_stays_shared(const struct weft_layer *hidden, uint32_t span);
