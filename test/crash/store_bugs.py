#!/usr/bin/env python3
"""Plants bugs in volume stores, one at a time, and says which of them the simulation catches."""

from plant_bugs import Bug, plant

BUGS = [
    Bug(
        "Replay does not check the sums of new data",
        "bdev/volume/replay.c",
        "replay->end = sequences[i];",
        ";",
    ),
    Bug(
        "A block is overwritten before its record is sealed",
        "bdev/volume/lookup.c",
        "(uint16_t)(entry.valid & ~entry.zero), 0 });",
        "entry.valid, 0 });",
    ),
    Bug(
        "Freed space is used again before the seal",
        "bdev/volume/reclaim.c",
        "reclaim->is_sealed = store->is_read_only;",
        "reclaim->is_sealed = true;",
    ),
    Bug(
        "Freed space is used again before the fence",
        "bdev/volume/lane.c",
        "(!fence->written || fence->written == flight->written)",
        "(fence->written ? fence->written == flight->written : fence->covers_outside)",
    ),
    Bug(
        "A write is answered before its record is written",
        "bdev/volume/log.c",
        "if (store->log.writers[0].written >= store->log.last_change)",
        "if (true)",
    ),
    Bug(
        "A write with FUA is answered before its record is sealed",
        "bdev/volume/trip.c",
        "trip->io->flags & WEFT_BDEV_FUA ? weft_log_await_durable",
        "false ? weft_log_await_durable",
    ),
    Bug(
        "The rest of a partly written block is not filled in",
        "bdev/volume/piece.c",
        "return (uint16_t)ragged & piece->fresh;",
        "return 0;",
    ),
    Bug(
        "A block is filled in from a snapshot that is still being written",
        "bdev/volume/piece.c",
        "parent && !parent->is_still",
        "false",
    ),
    Bug(
        "A snapshot does not wait for the writes in place",
        "bdev/volume/lane.c",
        "(!fence->written || fence->written == flight->written)",
        "!fence->written",
    ),
    Bug(
        "A snapshot's last writes are not flushed",
        "bdev/volume/transaction.c",
        "weft_log_catalog(transaction->store, NULL, 0);",
        "",
    ),
    Bug(
        "A call is answered before its change is durable",
        "bdev/volume/transaction.c",
        "weft_log_await_durable(",
        "weft_log_await_write(",
    ),
    Bug(
        "A super block is written before its checkpoint is flushed",
        "bdev/volume/checkpoint.c",
        "weft_store_flush(store, &next_io(store)->io, io_done);",
        "weft_store_wake(store);",
    ),
    Bug(
        "A checkpoint shows changes that are not sealed",
        "bdev/volume/checkpoint.c",
        "!checkpoint->begins_log && weft_log_await_durable",
        "false && weft_log_await_durable",
        why_missed="the checkpoint's own flush makes nearly all of those changes durable anyway",
    ),
    Bug(
        "A seal is written without a flush",
        "bdev/volume/log.c",
        "weft_store_flush(store, &log->flush, flushed);",
        "record_seal(store);",
    ),
    Bug(
        "Opening does not flush what a kill has left in the cache",
        "bdev/volume/load.c",
        "store->has_cache && !store->is_read_only",
        "false",
    ),
    Bug(
        "A fold copies blocks while they are being written in place",
        "bdev/volume/piece.c",
        "await_writes(piece, read_copies);",
        "read_copies(piece);",
    ),
    Bug(
        "A view outlives the fold of its layer",
        "bdev/volume/sweep.c",
        "store->sweep.folding = hidden;\n\tweft_views_reset(store, hidden);",
        "store->sweep.folding = hidden;",
    ),
    Bug(
        "What a shrink has cut off shows again",
        "bdev/volume/volume.c",
        "WEFT_MIN(edit->record.inherited_chunks, change->size_chunks)",
        "edit->record.inherited_chunks",
    ),
    Bug(
        "A thin volume takes the space of a thick one",
        "bdev/volume/space.c",
        "!layer->counted_reserved && free_chunks <= 0",
        "false",
    ),
    Bug(
        "The list of changes leaves out blocks that have been zeroed",
        "bdev/volume/difference.c",
        "return !weft_place_is_zero(older);",
        "return false;",
    ),
    Bug(
        "An import writes over metadata that SPDK still needs",
        "bdev/volume/import.c",
        "if (!holds_old_metadata(import, chunk))",
        "if (true)",
    ),
    Bug(
        "Deleting a store erases its first super block first",
        "bdev/volume/raw.c",
        "1, WEFT_BDEV_WRITE) ?: transfer(base, region, 0,",
        "0, WEFT_BDEV_WRITE) ?: transfer(base, region, 1,",
    ),
    Bug(
        "A successor does not guard the blocks whose sums still count",
        "bdev/volume/progress.c",
        "if (!weft_log_restore_guard(store, record))",
        "if (false)",
    ),
    Bug(
        "A successor uses freed space again before the seal",
        "bdev/volume/progress.c",
        "store->sweep.needs_barrier = true;",
        "for (struct weft_reclaim_batch *b = store->reclaim.filling; b->extent_count;) {"
        "struct weft_freed_extent e = b->extents[--b->extent_count];"
        "weft_bitmap_give(&store->space.bitmap, e.first, e.count); }",
    ),
    Bug(
        "An upgrade gives up a checkpoint whose super block has been written",
        "bdev/volume/progress.c",
        "return checkpoint->step >= WEFT_CHECKPOINT_FIRST_SUPER;",
        "return false;",
    ),
]

if __name__ == "__main__":
    plant(BUGS, "crash-store", __doc__)
