#include "bdev/volume/journal.h"

#include <errno.h>
#include <unistd.h>

#include "bdev/volume/engine.h"

enum {
	EFFORT_PER_TURN = 8192, /* in entries */
	LAYER_EFFORT = 64,
};

void weft_journal_flush(struct weft_journal *journal)
{
	size_t size = journal->buffered * sizeof(journal->buffer[0]);

	journal->written += journal->buffered;
	journal->buffered = 0;
	if (journal->written > WEFT_JOURNAL_ENTRIES_MAX)
		journal->failure = journal->failure ?: -EFBIG;
	if (!size || journal->failure)
		return;

	ssize_t done = write(journal->fd, journal->buffer, size);

	if (done != (ssize_t)size)
		journal->failure = done < 0 ? -errno : -ENOSPC;
}

void weft_journal_add(struct weft_journal *journal, struct weft_journal_entry entry)
{
	journal->buffer[journal->buffered++] = entry;
	if (journal->buffered == WEFT_JOURNAL_BUFFERED)
		weft_journal_flush(journal);
}

/* Returns the effort. */
static unsigned copy_span(struct weft_journal *journal, const struct weft_layer *layer, uint32_t span)
{
	struct weft_map_item items[WEFT_SPAN_CHUNKS];
	unsigned count = weft_layer_list_items(layer, span, items);
	bool is_run = weft_slot_is_run(weft_map_get(&layer->map, span));

	for (unsigned i = 0; i < count; i++)
		weft_journal_add(journal,
				 (struct weft_journal_entry){ is_run ? WEFT_JOURNAL_SPAN : WEFT_JOURNAL_CHUNK,
							      0, (uint16_t)layer->record.id, items[i] });
	return is_run ? 1 : WEFT_SPAN_CHUNKS;
}

bool weft_journal_copy_some(struct weft_store *store)
{
	struct weft_journal *journal = store->journal;
	struct weft_map_key *cursor = &journal->cursor;

	for (unsigned effort = 0; effort < EFFORT_PER_TURN;) {
		if (cursor->layer >= store->catalog.id_end || journal->failure) {
			weft_journal_flush(journal);
			return true;
		}

		const struct weft_layer *layer = store->catalog.layers[cursor->layer];

		cursor->span =
			layer && layer->items ? weft_map_next(&layer->map, cursor->span) : WEFT_SPANS_MAX;
		if (cursor->span < WEFT_SPANS_MAX) {
			effort += copy_span(journal, layer, cursor->span++);
		} else {
			*cursor = (struct weft_map_key){ cursor->layer + 1, 0 };
			effort += layer ? LAYER_EFFORT : 1;
		}
	}
	return false;
}
