#include "bdev/volume/engine.h"
#include "bdev/volume/heirs.h"

enum {
	PIECES_AT_ONCE = 256,  /* each barrier serves so many */
	EFFORT_PER_TURN = 512, /* in chunks that are dealt with one by one, and spans that are not */
	RECORDS_PER_STEP = WEFT_SPAN_CHUNKS + 16,
	COVERED_SHARE = 16, /* of a hidden layer, after which it is swept even under load */
};

static bool is_hidden(const struct weft_layer *layer)
{
	return layer && weft_layer_has(layer, WEFT_LAYER_HIDDEN);
}

/* ---- The queues ---- */

static bool needs_trim(const struct weft_store *store, const struct weft_layer *layer)
{
	uint64_t chunk = layer->record.size_chunks;

	for (; chunk % WEFT_SPAN_CHUNKS; chunk++) {
		if (weft_entry_cover(weft_layer_get(store, layer, (uint32_t)chunk)))
			return true;
	}
	return weft_map_next(&layer->map, (uint32_t)(chunk >> WEFT_SPAN_SHIFT)) < WEFT_SPANS_MAX;
}

void weft_sweep_review(struct weft_store *store, struct weft_layer *layer)
{
	struct weft_sweep *sweep = &store->sweep;

	if (layer == sweep->current) {
		sweep->needs_another_pass = true;
	} else if (weft_layer_is_doomed(layer) || (!is_hidden(layer) && needs_trim(store, layer))) {
		weft_list_remove(&layer->sweep_link);
		weft_list_append(&sweep->to_free, &layer->sweep_link);
		layer->freed_spans = 0;
	} else if (is_hidden(layer)) {
		weft_list_remove(&layer->sweep_link);
		weft_list_append(&sweep->to_fold, &layer->sweep_link);
	}
	weft_store_wake(store);
}

void weft_sweep_review_all(struct weft_store *store)
{
	for (uint32_t id = 1; id < store->catalog.id_end; id++) {
		if (store->catalog.layers[id])
			weft_sweep_review(store, store->catalog.layers[id]);
	}
}

static void review_hidden_from(struct weft_store *store, struct weft_layer *layer)
{
	for (; is_hidden(layer); layer = layer->parent)
		weft_sweep_review(store, layer);
}

/* Until the transaction is durable and its readers are gone, what it has let go of must stay as it is. */
void weft_sweep_note_loss(struct weft_store *store, struct weft_layer *layer, struct weft_layer *old_parent)
{
	store->sweep.needs_barrier = true;
	weft_sweep_review(store, layer);
	review_hidden_from(store, old_parent);
}

void weft_sweep_note_cover(struct weft_store *store, const struct weft_layer *layer, unsigned chunks)
{
	for (struct weft_layer *above = layer->parent; weft_unlikely(is_hidden(above));
	     above = above->parent) {
		above->covered += chunks;
		store->sweep.has_covered = true;
		weft_store_tick_later(store);
		if (above->covered >= WEFT_SPAN_CHUNKS + above->chunks / COVERED_SHARE &&
		    !weft_list_linked(&above->sweep_link))
			weft_sweep_review(store, above);
	}
}

static void review_covered(struct weft_store *store, bool even_if_busy)
{
	if (!store->sweep.has_covered)
		return;
	store->sweep.has_covered = false;
	for (uint32_t id = 1; id < store->catalog.id_end; id++) {
		struct weft_layer *layer = store->catalog.layers[id];

		if (!layer || !layer->covered)
			continue;
		if (even_if_busy || layer->covered == layer->covered_at_tick) {
			weft_sweep_review(store, layer);
		} else {
			layer->covered_at_tick = layer->covered;
			store->sweep.has_covered = true;
			weft_store_tick_later(store);
		}
	}
}

void weft_sweep_tick(struct weft_store *store)
{
	review_covered(store, false);
}

void weft_sweep_all_covered(struct weft_store *store)
{
	review_covered(store, true);
}

/* ---- Freeing ---- */

static void free_span(struct weft_store *store, struct weft_layer *layer, uint32_t span)
{
	weft_reclaim_span(store, layer, span);
	weft_layer_set_span(store, layer, span, 0);
	weft_log_span(store, layer, span, 0, 0);
}

static bool free_chunk(struct weft_store *store, struct weft_layer *layer, uint32_t chunk)
{
	struct weft_entry entry = weft_layer_get(store, layer, chunk);

	if (!weft_entry_cover(entry))
		return true;
	if (!weft_layer_prepare(store, layer, chunk))
		return false;
	/* A lookup may have missed in the child just before that was written, and must not miss here too. */
	weft_store_begin_change(store);
	weft_layer_set(store, layer, chunk, (struct weft_entry){ 0 });
	weft_store_end_change(store);
	weft_log_chunk(store, layer, chunk, (struct weft_entry){ 0 }, 0, 0, 0);
	if (entry.place)
		weft_reclaim_chunks(store, layer, entry.place, 1);
	return true;
}

static void drop(struct weft_store *store, struct weft_layer *layer)
{
	struct weft_layer_record record = { .id = layer->record.id, .flags = WEFT_LAYER_DROP };

	weft_list_remove(&layer->sweep_link);
	weft_catalog_drop(store, layer);
	weft_log_catalog(store, &record, 1);
	if (store->journal)
		weft_journal_add(store->journal, (struct weft_journal_entry){ .kind = WEFT_JOURNAL_DROP,
									      .layer = (uint16_t)record.id });
	weft_view_drop(store, layer);
	review_hidden_from(store, layer->parent);
	weft_reclaim_layer(store, layer);
}

/* Until the next tick, or until somebody needs the space. */
static void give_up(struct weft_store *store, uint16_t status)
{
	store->sweep.has_failed = true;
	store->sweep.failure = status;
	weft_waiters_wake(&store->reclaim.awaiting_space, status);
}

static void fail(struct weft_store *store, uint16_t status)
{
	give_up(store, status);
	weft_store_report_failure(store, "give back the space of a deleted volume", status);
}

/* A chunk whose sum a crash would check must not be free when the store is opened, or a checkpoint may take
 * it. */
static bool must_seal_first(struct weft_store *store, const struct weft_layer *layer, uint32_t span)
{
	bool is_guarded = weft_layer_span_is_guarded(layer, span);

	store->sweep.needs_barrier |= is_guarded;
	return is_guarded;
}

/* Each step returns its effort, or 0 if it has to wait. */
static unsigned free_some(struct weft_store *store, struct weft_layer *layer)
{
	uint64_t kept = is_hidden(layer) ? 0 : layer->record.size_chunks;
	uint32_t span = weft_map_next(
		&layer->map, WEFT_MAX((uint32_t)weft_divide_up(kept, WEFT_SPAN_CHUNKS), layer->freed_spans));

	if (span < WEFT_SPANS_MAX) {
		layer->freed_spans = span;
		if (!must_seal_first(store, layer, span))
			free_span(store, layer, span);
		return 4;
	}
	if (is_hidden(layer)) {
		drop(store, layer);
		return EFFORT_PER_TURN;
	}
	for (; kept % WEFT_SPAN_CHUNKS; kept++) {
		if (!free_chunk(store, layer, (uint32_t)kept)) {
			fail(store, WEFT_NVME_INTERNAL_ERROR);
			return 0;
		}
	}
	weft_list_remove(&layer->sweep_link);
	return WEFT_SPAN_CHUNKS;
}

/* ---- Pieces ---- */

static void piece_done(struct weft_store *store, void *owner, uint16_t status)
{
	struct weft_layer *layer = owner;
	struct weft_sweep *sweep = &store->sweep;

	layer->pins--;
	sweep->pieces--;
	sweep->status = sweep->status ?: status;
	weft_store_wake(store);
}

static void start_piece(struct weft_store *store, struct weft_piece_order order)
{
	order.to = store->geometry.chunk_bytes;
	order.done = piece_done;
	order.owner = order.layer;
	order.layer->pins++;
	store->sweep.pieces++;
	weft_piece_start(store, &order);
}

/* ---- Folding ---- */

/* A view would go on pointing to chunks that have been given back. */
static void begin_changing(struct weft_store *store, struct weft_layer *hidden)
{
	if (store->sweep.folding)
		return;
	store->sweep.folding = hidden;
	weft_views_reset(store, hidden);
}

static unsigned fold_chunk(struct weft_store *store, struct weft_layer *hidden, uint32_t chunk)
{
	struct weft_sweep *sweep = &store->sweep;
	struct weft_heirs heirs = weft_find_heirs(store, hidden, chunk);
	struct weft_piece_order order = {
		.kind = WEFT_PIECE_FOLD, .layer = heirs.keeper, .chunk = chunk, .hidden = hidden
	};

	if (!heirs.can_part)
		return heirs.effort;
	begin_changing(store, hidden);
	if (heirs.count == 0) {
		if (!free_chunk(store, hidden, chunk))
			sweep->status = WEFT_NVME_INTERNAL_ERROR;
		return heirs.effort;
	}
	if (heirs.count == 1) {
		start_piece(store, order);
		return heirs.effort;
	}
	order.kind = WEFT_PIECE_COPY;
	sweep->needs_another_pass = true;
	weft_list_for_each(child, &hidden->children, struct weft_layer, sibling_link) {
		order.layer = child;
		if (child != heirs.keeper && sweep->pieces < PIECES_AT_ONCE &&
		    weft_is_heir(store, child, chunk))
			start_piece(store, order);
	}
	return 2 * heirs.effort;
}

/* The usual case: an only child that has nothing in the span takes a run as it is. */
static bool move_run(struct weft_store *store, struct weft_layer *hidden, uint32_t span)
{
	struct weft_layer *child = weft_list_first(&hidden->children, struct weft_layer, sibling_link);
	uintptr_t slot = weft_map_get(&hidden->map, span);

	if (!weft_slot_is_run(slot) || hidden->children.next != hidden->children.prev ||
	    weft_layer_is_doomed(child) || child->inherited_chunks >> WEFT_SPAN_SHIFT <= span ||
	    weft_map_get(&child->map, span) || weft_layer_is_damaged(child, span) ||
	    weft_pieces_touch_span(&store->pieces, child, span) || !weft_map_reach(&child->map, span))
		return false;
	if (!weft_run_place(slot) && !weft_lookup_span_beneath(hidden, NULL, span))
		slot = 0;
	begin_changing(store, hidden);
	weft_store_begin_change(store);
	weft_layer_set_span(store, child, span, slot);
	weft_layer_set_span(store, hidden, span, 0);
	weft_store_end_change(store);
	weft_log_span(store, child, span, slot, WEFT_RECORD_FROM_PARENT);
	return true;
}

static unsigned fold_next(struct weft_store *store, struct weft_layer *hidden)
{
	uint64_t *next = &store->sweep.next_chunk;
	uint32_t chunk = (uint32_t)*next, span = chunk >> WEFT_SPAN_SHIFT;

	if (chunk % WEFT_SPAN_CHUNKS == 0) {
		if (weft_span_stays_shared(hidden, span) || move_run(store, hidden, span)) {
			*next += WEFT_SPAN_CHUNKS;
			return 2;
		}
		if (must_seal_first(store, hidden, span))
			return 1;
	}
	++*next;
	return weft_entry_cover(weft_layer_get(store, hidden, chunk)) ? fold_chunk(store, hidden, chunk) : 1;
}

static struct weft_layer *leave_pass(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;
	struct weft_layer *hidden = sweep->current;
	bool has_changed = sweep->folding;

	sweep->current = sweep->folding = NULL;
	sweep->status = WEFT_NVME_SUCCESS;
	if (has_changed)
		weft_views_reset(store, hidden);
	weft_list_for_each(child, &hidden->children, struct weft_layer, sibling_link) {
		if (has_changed && is_hidden(child) && !weft_list_linked(&child->sweep_link))
			weft_sweep_review(store, child);
	}
	return hidden;
}

static void end_pass(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;
	uint16_t status = sweep->status;
	struct weft_layer *hidden = leave_pass(store);

	if (!hidden->items && !hidden->damage_count) {
		drop(store, hidden);
	} else if (weft_layer_is_doomed(hidden) || (sweep->needs_another_pass && !status)) {
		weft_sweep_review(store, hidden);
	} else if (status) {
		/* The others go first, and this one is tried again after a pause. */
		hidden->covered++;
		sweep->has_covered = true;
		weft_store_report_failure(store, "merge a deleted snapshot into its clones", status);
	}
}

static unsigned fold_some(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;

	if (!sweep->current) {
		sweep->current = weft_list_first(&sweep->to_fold, struct weft_layer, sweep_link);
		weft_list_remove(&sweep->current->sweep_link);
		sweep->current->covered = sweep->current->covered_at_tick = 0;
		sweep->next_chunk = 0;
		sweep->needs_another_pass = false;
	}

	struct weft_layer *hidden = sweep->current;

	if (sweep->next_chunk % WEFT_SPAN_CHUNKS == 0)
		sweep->next_chunk = (uint64_t)weft_map_next(&hidden->map,
							    (uint32_t)(sweep->next_chunk >> WEFT_SPAN_SHIFT))
				    << WEFT_SPAN_SHIFT;
	if (sweep->next_chunk <= WEFT_CHUNKS_MAX && sweep->pieces < PIECES_AT_ONCE &&
	    !weft_layer_is_doomed(hidden))
		return fold_next(store, hidden);
	if (sweep->pieces)
		return 0;
	end_pass(store);
	return EFFORT_PER_TURN;
}

/* ---- Absorbing ---- */

bool weft_sweep_hold(struct weft_store *store)
{
	store->sweep.is_held = true;
	if (store->sweep.pieces)
		return false;
	if (store->sweep.current)
		weft_sweep_review(store, leave_pass(store));
	return true;
}

void weft_sweep_release(struct weft_store *store)
{
	store->sweep.is_held = false;
	weft_store_wake(store);
}

void weft_sweep_absorb(struct weft_store *store, struct weft_absorption *absorption)
{
	struct weft_sweep *sweep = &store->sweep;

	absorption->span = 0;
	sweep->absorption = absorption;
	sweep->has_failed = false;
	weft_store_wake(store);
}

static void end_absorption(struct weft_sweep *sweep, uint16_t status)
{
	struct weft_absorption *absorption = sweep->absorption;

	sweep->absorption = NULL;
	sweep->status = WEFT_NVME_SUCCESS;
	absorption->done(absorption, status);
}

static unsigned absorb_some(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;
	struct weft_absorption *absorption = sweep->absorption;
	struct weft_layer *layer = absorption->layer;
	uint64_t first = (uint64_t)absorption->span << WEFT_SPAN_SHIFT;

	if (sweep->status || first >= layer->inherited_chunks) {
		if (sweep->pieces)
			return 0;
		end_absorption(sweep, sweep->status);
		return 1;
	}
	if (sweep->pieces >= PIECES_AT_ONCE)
		return 0;
	if (!weft_lookup_span_beneath(layer, absorption->stop, absorption->span++))
		return 1;
	for (uint64_t chunk = first; chunk < WEFT_MIN(first + WEFT_SPAN_CHUNKS, layer->inherited_chunks);
	     chunk++)
		start_piece(store, (struct weft_piece_order){ .kind = WEFT_PIECE_COPY,
							      .layer = layer,
							      .chunk = (uint32_t)chunk,
							      .stop = absorption->stop,
							      .copies_outside = absorption->copies_outside });
	return WEFT_SPAN_CHUNKS;
}

/* ---- Choosing ---- */

static void woken(struct weft_waiter *waiter, uint16_t status)
{
	struct weft_store *store = weft_container_of(waiter, struct weft_store, sweep.waiter);

	store->sweep.is_waiting = false;
	weft_store_wake(store);
	if (status) {
		store->sweep.needs_barrier = true;
		give_up(store, status);
	}
}

static bool has_work(const struct weft_sweep *sweep)
{
	return !weft_list_empty(&sweep->to_free) || sweep->absorption ||
	       (!sweep->is_held && (sweep->current || !weft_list_empty(&sweep->to_fold)));
}

static bool must_wait(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;

	if (sweep->needs_barrier || weft_reclaim_is_behind(&store->reclaim)) {
		sweep->needs_barrier = false;
		weft_reclaim_await_barrier(store, &sweep->waiter, woken);
	} else if (!weft_log_has_room(store, RECORDS_PER_STEP)) {
		weft_log_await_room(store, &sweep->waiter, woken);
	} else {
		return false;
	}
	sweep->is_waiting = true;
	return true;
}

static unsigned take_step(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;

	weft_list_for_each(layer, &sweep->to_free, struct weft_layer, sweep_link) {
		if (!layer->pins)
			return free_some(store, layer);
	}
	if (sweep->absorption)
		return absorb_some(store);
	return weft_list_empty(&sweep->to_free) ? fold_some(store) : 0;
}

void weft_sweep_advance(struct weft_store *store)
{
	struct weft_sweep *sweep = &store->sweep;

	if (store->is_stopping || sweep->has_failed) {
		if (sweep->absorption && !sweep->pieces)
			end_absorption(sweep,
				       store->is_stopping ? WEFT_NVME_ABORTED_BY_REQUEST : sweep->failure);
		return;
	}
	if (store->pace != WEFT_PACE_FULL && weft_list_empty(&store->reclaim.awaiting_space))
		return;
	for (unsigned effort = 0; has_work(sweep) && !sweep->is_waiting && !must_wait(store);) {
		unsigned step = take_step(store);

		if (!step)
			return;
		effort += step;
		if (effort >= EFFORT_PER_TURN) {
			weft_store_wake(store);
			return;
		}
	}
}

bool weft_sweep_has_space_coming(const struct weft_store *store)
{
	const struct weft_sweep *sweep = &store->sweep;

	return !store->is_stopping && (!weft_list_empty(&sweep->to_free) ||
				       (sweep->current && weft_layer_is_doomed(sweep->current)));
}

bool weft_sweep_is_idle(const struct weft_sweep *sweep)
{
	return !sweep->pieces && !sweep->is_waiting;
}

bool weft_sweep_is_done(const struct weft_sweep *sweep)
{
	return weft_sweep_is_idle(sweep) && !sweep->current && weft_list_empty(&sweep->to_free) &&
	       weft_list_empty(&sweep->to_fold);
}
