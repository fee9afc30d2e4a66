#include "ledger.h"

#include <stdlib.h>

enum {
	BUSY = 0x80,
	GENERATION_MASK = 0x7f, /* 0 until the first write, then from 1 round and round */
};

bool ledger_init(struct ledger *ledger, uint64_t slots, uint64_t seed)
{
	*ledger = (struct ledger){ .entries = calloc(slots, 1), .slots = slots, .first_stamp = seed >> 1 };
	return ledger->entries;
}

void ledger_fini(struct ledger *ledger)
{
	free(ledger->entries);
}

uint64_t ledger_claim(struct ledger *ledger, uint64_t slot, bool for_write)
{
	while (ledger->entries[slot] & BUSY)
		slot = slot + 1 == ledger->slots ? 0 : slot + 1;

	uint8_t generation = ledger->entries[slot];

	if (for_write)
		generation = generation == GENERATION_MASK ? 1 : generation + 1;
	ledger->entries[slot] = generation | BUSY;
	return slot;
}

void ledger_release(struct ledger *ledger, uint64_t slot)
{
	ledger->entries[slot] &= GENERATION_MASK;
}

uint64_t ledger_stamp(const struct ledger *ledger, uint64_t slot)
{
	uint8_t generation = ledger->entries[slot] & GENERATION_MASK;

	return generation ? ledger->first_stamp + generation : 0;
}

bool ledger_next_written(struct ledger *ledger, uint64_t *slot)
{
	while (ledger->read_back_slot < ledger->slots) {
		*slot = ledger->read_back_slot++;
		if (ledger->entries[*slot])
			return true;
	}
	return false;
}
