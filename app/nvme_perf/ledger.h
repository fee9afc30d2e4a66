/*
 * What --verify expects of a stream's slots, each the size of one I/O. No other stream writes them, and each
 * has at most one I/O in flight, so a read has exactly one right answer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct ledger {
	uint8_t *entries; /* one for each slot */
	uint64_t slots;
	uint64_t first_stamp;
	uint64_t read_back_slot;
};

bool ledger_init(struct ledger *ledger, uint64_t slots, uint64_t seed);
void ledger_fini(struct ledger *ledger);

/* Takes the first slot from `slot` on that is free; there must be one. A write gives it a new stamp. */
uint64_t ledger_claim(struct ledger *ledger, uint64_t slot, bool for_write);
void ledger_release(struct ledger *ledger, uint64_t slot);

/* 0 if it has not been written. */
uint64_t ledger_stamp(const struct ledger *ledger, uint64_t slot);

/* Gives each slot that has been written, once. */
bool ledger_next_written(struct ledger *ledger, uint64_t *slot);
