/*
 * The copier works through a region in *rounds*: a few windows at once, or one long stretch that turns out to
 * have no data. Between rounds it rests, for as long as hosts and the rate limit need.
 */
#pragma once

#include "bdev/mirror/op.h"

/* Home's. It is busy until the round has ended, when `left` has shrunk unless `status` is set. */
void weft_round_start(struct weft_mirror *mirror);

/* copier.c's. */
void weft_copier_round_ended(struct weft_mirror *mirror, uint64_t blocks_done);
void weft_copier_note_findings(struct weft_mirror *mirror, const struct weft_reconciliation *findings);
