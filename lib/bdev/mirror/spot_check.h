/*
 * A ledger cannot show that a base was erased or exchanged behind its bdev, as can happen on another machine.
 * So one that has only caught up is compared at some places before it serves: at its start, at even steps,
 * and at *witnesses*, which are blocks that had data while all bases were in sync.
 */
#pragma once

#include "bdev/mirror/op.h"

/* On its reactor: its range is being written with its `data`, or was read as that. */
void weft_spot_check_note(const struct weft_mirror_op *op);

/* Home's. Compares the copier's member at the next place, and is busy meanwhile. If it differs, it needs
 * everything. */
void weft_spot_check_next(struct weft_mirror *mirror);
