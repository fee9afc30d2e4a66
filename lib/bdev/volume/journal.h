/*
 * How a store's maps reach a successor: as a list of entries in a memory file, which it reads while the list
 * grows. The maps are copied there bit by bit, and each change is added as it is made. Every entry says what
 * is so at that point of the list, so the two mix freely. Home only.
 */
#pragma once

#include "bdev/volume/format.h"

enum {
	WEFT_JOURNAL_ENTRIES_MAX = 1 << 29,
	WEFT_JOURNAL_BUFFERED = 1024,
};

enum weft_journal_kind {
	WEFT_JOURNAL_CHUNK = 1,
	WEFT_JOURNAL_SPAN,
	WEFT_JOURNAL_DROP, /* the layer, which is empty, goes */
};

/* These are the bytes of the file. The flags and the item are as in a record of the log. */
struct weft_journal_entry {
	uint8_t kind;
	uint8_t flags;
	uint16_t layer;
	struct weft_map_item item;
};
static_assert(sizeof(struct weft_journal_entry) == 16, "journal entry");

struct weft_journal {
	int fd;
	int failure; /* -ESTALE after a change that no entry can express, or that of a write */
	uint64_t written;
	struct weft_map_key cursor;
	unsigned buffered;
	struct weft_journal_entry buffer[WEFT_JOURNAL_BUFFERED];
};

void weft_journal_add(struct weft_journal *journal, struct weft_journal_entry entry);
void weft_journal_flush(struct weft_journal *journal);

/* Copies a bounded part of the maps to the store's journal. True once nothing is left. */
bool weft_journal_copy_some(struct weft_store *store);
