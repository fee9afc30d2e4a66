#!/usr/bin/env python3
"""Plants bugs in mirrors and moves, one at a time, and says which of them the simulation catches."""

from plant_bugs import Bug, plant

BUGS = [
    Bug(
        "A region is written before its mark is durable",
        "bdev/mirror/scribe.c",
        "WEFT_BDEV_WRITE, WEFT_BDEV_FUA,",
        "WEFT_BDEV_WRITE, mirror->scribe.step == BITMAP ? 0 : WEFT_BDEV_FUA,",
    ),
    Bug(
        "A record is not durable",
        "bdev/mirror/scribe.c",
        "WEFT_BDEV_WRITE, WEFT_BDEV_FUA,",
        "WEFT_BDEV_WRITE, mirror->scribe.step == BITMAP ? WEFT_BDEV_FUA : 0,",
    ),
    Bug(
        "A write is answered before it is durable that a base is out",
        "bdev/mirror/io.c",
        "weft_op_await_record(op, end_piece);",
        "end_piece(op);",
    ),
    Bug(
        "A mark is cleared without a flush",
        "bdev/mirror/cleaner.c",
        "weft_op_flush(op, flushed);",
        "flushed(op);",
    ),
    Bug(
        "A fence does not wait for the writes that have begun",
        "bdev/mirror/fence.c",
        "if (channel->writes[!channel->epoch])",
        "if (false)",
    ),
    Bug(
        "Marks are cleared while a base is out",
        "bdev/mirror/cleaner.c",
        "return are_needed;",
        "return false;",
    ),
    Bug(
        "Marks are cleared that a rebuild has yet to copy",
        "bdev/mirror/cleaner.c",
        " || is_owed(mirror, index)",
        "",
    ),
    Bug(
        "Marks are cleared before the record says that a base needs everything",
        "bdev/mirror/members.c",
        "if (member->copied_regions)",
        "if (false)",
    ),
    Bug(
        "A read in doubt does not compare the bases",
        "bdev/mirror/io.c",
        "is_in_doubt ? WEFT_PHASE_REBUILDING : WEFT_PHASE_EMPTY",
        "WEFT_PHASE_EMPTY",
    ),
    Bug(
        "What a read in doubt has rewritten is not durable",
        "bdev/mirror/reconcile.c",
        "WEFT_BDEV_WRITE, WEFT_BDEV_FUA,",
        "WEFT_BDEV_WRITE, 0,",
    ),
    Bug(
        "A write that has failed on all bases leaves no doubt",
        "bdev/mirror/io.c",
        "weft_op_doubt(op, op->range);",
        ";",
    ),
    Bug(
        "Writes to the same blocks are not ordered",
        "bdev/mirror/io.c",
        "weft_op_lock(op, send_change);",
        "send_change(op);",
    ),
    Bug(
        "A copy does not lock its blocks",
        "bdev/mirror/reconcile.c",
        "weft_op_lock(op, start_part);",
        "start_part(op);",
    ),
    Bug(
        "A base is taken back while a write hangs in it",
        "bdev/mirror/entry.c",
        "if (mirror->fence_found_busy)",
        "if (false)",
    ),
    Bug(
        "A hung read's buffer is used again",
        "bdev/mirror/op.c",
        "if (weft_likely(!op->strays))\n\t\trecycle(op);",
        "if (op->strays && op->data) {\n\t\tweft_bounce_put(op->data);\n\t\top->data = NULL;\n\t}\n"
        "\tif (!op->strays)\n\t\trecycle(op);",
    ),
    Bug(
        "A base that hangs is never put out",
        "bdev/mirror/watch.c",
        "\tput_out_overdue(channel);",
        "",
    ),
    Bug(
        "A rebuild's progress is recorded without a flush",
        "bdev/mirror/copier.c",
        "weft_op_flush(op, checkpoint_flushed);",
        "checkpoint_flushed(op);",
    ),
    Bug(
        "A stop forgets how far a rebuild has come",
        "bdev/mirror/copier.c",
        "if (copier->checkpoint_at_ns)\n",
        "if (false)\n",
    ),
    Bug(
        "A base that returns is not given what it had not flushed",
        "bdev/mirror/trail.c",
        "if (any_caches)",
        "if (false)",
    ),
    Bug(
        "A region still counts as empty after a write",
        "bdev/mirror/io.c",
        "weft_regions_note_change(&mirror->regions, op->range);",
        "",
    ),
    Bug(
        "A base that may have lost its cache is read",
        "bdev/mirror/op.c",
        "last_cache_loss) || status)",
        "last_cache_loss) || status || transfer->io.op == WEFT_BDEV_READ)",
    ),
    Bug(
        "A base that still fails its reads is taken for blank",
        "bdev/mirror/entry.c",
        ".status && !member->is_expected)",
        ".status && false)",
    ),
    Bug(
        "The notes of missed writes do not grow with the mirror",
        "bdev/mirror/missed.c",
        "if (!missed || num_blocks <= missed->num_blocks)",
        "if (true)",
    ),
    Bug(
        "Slow flushes keep a base from being taken in",
        "bdev/mirror/home.c",
        "\tweft_entry_advance(mirror, !is_stopping);",
        "\tif (!is_stopping)\n\t\tweft_cleaner_advance(mirror, false);\n"
        "\tweft_entry_advance(mirror, !is_stopping);",
    ),
    Bug(
        "A scrub reports blocks that are in doubt",
        "bdev/mirror/reconcile.c",
        "if (!weft_regions_in_doubt(&op->mirror->regions, work->part))",
        "if (true)",
        why_missed="a scrub must begin while the resync rests after a failure, which is rare",
    ),
    Bug(
        "A ledger's new record goes over the newer copy",
        "bdev/mirror/scribe.c",
        "scribe->ledger_copy ^= 1;",
        ";",
    ),
    Bug(
        "The judge starts without a base that may be newer",
        "bdev/mirror/judge.c",
        "return refuse_for_missing(record, slot, bases[slot], error);",
        "continue;",
    ),
    Bug(
        "An older copy of a base passes for that base",
        "bdev/mirror/judge.c",
        "own->sequence < member->known_sequence",
        "false",
    ),
    Bug(
        "A forced start does not outrank the bases that it does without",
        "bdev/mirror/judge.c",
        "(trusted ? FORCED_LEAP : 0)",
        "0",
        why_missed="few stories get that far; mirror_test.c has the case",
    ),
    Bug(
        "A base that others were rebuilding passes for intact",
        "bdev/mirror/judge.c",
        "    was_written_by_others(array, member, own))",
        "    false)",
        why_missed="few stories get that far; mirror_test.c has the case",
    ),
    Bug(
        "A bound move does without its destination",
        "bdev/mirror/members.c",
        "return slot != 0 && !mirror->is_bound;",
        "return slot != 0;",
    ),
    Bug(
        "A move copies before the hosts have left the source",
        "bdev/move/move.c",
        "owner->switch_to(owner, move->mirror);",
        "owner->switch_to(owner, move->mirror);\n\tweft_mirror_begin_move(weft_mirror_of(move->mirror));",
    ),
    Bug(
        "A bound move reads from the source, which hosts are leaving",
        "bdev/mirror/io.c",
        "!weft_mirror_is_source(mirror, slot, term)",
        "mirror->is_move ? slot != 0 : !weft_mirror_is_source(mirror, slot, term)",
    ),
    Bug(
        "An upgrade forgets the writes that were not flushed",
        "bdev/mirror/handover.c",
        "weft_trails_unpack(mirror, state);",
        ";",
    ),
    Bug(
        "An upgrade forgets what a base has missed",
        "bdev/mirror/missed.c",
        "page->was_used |= atomic",
        "page->was_used = atomic",
    ),
    Bug(
        "An upgrade forgets that regions are in doubt",
        "bdev/mirror/handover.c",
        "mirror->regions.doubts = doubts;",
        ";",
    ),
    Bug(
        "A mirror goes on copying while it is handed over",
        "bdev/mirror/home.c",
        "if (is_paused) {",
        "if (false) {",
    ),
]

if __name__ == "__main__":
    plant(BUGS, "crash-mirror", __doc__)
