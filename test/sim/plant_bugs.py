#!/usr/bin/env python3
"""Plants bugs in copies of lib/'s files, one at a time, and says which of them the simulator catches."""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Bug(NamedTuple):
    title: str
    file: str
    right: str
    wrong: str
    why_missed: str = ""


BUGS = [
    Bug(
        "A cancelled request stays on the wait list for buffers",
        "target/queue/backlog.c",
        "withdraw(request);\n\tweft_request_end_cancelled",
        "weft_request_end_cancelled",
    ),
    Bug(
        "A Connect goes on waiting for its QID after its connection has closed",
        "target/target.c",
        "weft_connect_cancel }",
        "NULL }",
        why_missed="the wait still ends by itself, and no check times the freeing of a queue so closely",
    ),
    Bug(
        "A QID that has just been closed cannot be opened again",
        "target/admin/connect.c",
        "return waited ? refuse_parameter(",
        "return true ? refuse_parameter(",
    ),
    Bug(
        "A namespace is freed while requests that need data point into it",
        "target/queue/barrier.c",
        "weft_account_retire(&channel->account, part->group);",
        ";",
    ),
    Bug(
        "Removing a host returns before its I/O has ended",
        "target/subsystem/hosts.c",
        "weft_queues_wait(belongs_to_host, &removal, timeout_ms)",
        "true",
    ),
    Bug(
        "Freeing a buffer does not wake those who wait for one",
        "reactor/bufpool.c",
        "weft_reactor_defer(pool->reactor, &pool->serve);",
        "",
    ),
    Bug(
        "A buffer is used again while a zero-copy send holds it",
        "target/tcp/send.c",
        "weft_tcp_keep_until_sent(connection, request);",
        "weft_request_release(request);",
    ),
    Bug(
        "A queue pair waits for a last-WQE event that some devices never send",
        "target/rdma/teardown.c",
        "(100 * WEFT_NS_PER_MS)",
        "(86400 * WEFT_NS_PER_SEC)",
    ),
    Bug(
        "FUA does not reach the disk",
        "target/io/parse.c",
        "io->flags |= WEFT_BDEV_FUA;",
        ";",
    ),
    Bug(
        "A write from a dead association lands on top of a newer one",
        "target/io/ordering.c",
        "weft_range_write_abandon(request->io.channel->ranges, &request->io.write);",
        ";",
    ),
    Bug(
        "A notice that came while no event request was posted is not delivered",
        "target/subsystem/events.c",
        "deliver(events);\n\treturn WEFT_REQUEST_KEPT;",
        "return WEFT_REQUEST_KEPT;",
        why_missed="weft's host posts the next request before it reads the log, so one is always there",
    ),
    Bug(
        "Reading the log of changed namespaces does not allow the next notice",
        "target/subsystem/events.c",
        "events->masked &= ~notices[i].bit;",
        ";",
    ),
    Bug(
        "A fused write does not lock its block",
        "bdev/range_lock.c",
        "if ((exclusive || hold->exclusive) && overlap",
        "if (!exclusive && hold->exclusive && overlap",
    ),
    Bug(
        "Preempt and Abort does not wait for the victim's writes",
        "target/subsystem/reservation/reservation.c",
        "reservations->before_abort = barrier ? old : NULL;",
        "if (barrier) free(old);",
    ),
    Bug(
        "Closing a path does not wait for the writes on it",
        "target/queue/barrier.c",
        "part->waits = waits;",
        "",
    ),
    Bug(
        "A message is sent to the reactor that its queue is leaving",
        "target/subsystem/queues.c",
        "weft_context.upcalls->pin_queue(queue);",
        "",
    ),
    Bug(
        "A barrier misses a queue that is between two reactors",
        "target/queue/barrier.c",
        "weft_context.upcalls->pin_queues();",
        "",
    ),
    Bug(
        "A write's data is left behind when its queue moves",
        "target/handover/park.c",
        "(request, !has_no_data_yet(request));",
        "(request, request->waiting_for != WEFT_WAIT_HOST_DATA);",
    ),
    Bug(
        "Data that is half received goes on arriving in the last reactor's buffer",
        "target/tcp/connection.c",
        "connection->rx.place = connection->receiving->request.iov;",
        ";",
    ),
    Bug(
        "A queue moves while the kernel is sending from its buffers",
        "target/tcp/connection.c",
        "if (!connection->sock || sock->zerocopy_done != sock->zerocopy_sent)",
        "if (!connection->sock)",
    ),
    Bug(
        "A queue moves while a bdev has its I/O",
        "target/handover/park.c",
        "waits |= wait & BUSY_WAITS;",
        "waits |= wait & BUSY_WAITS & ~(1U << WEFT_WAIT_BDEV);",
    ),
]


def is_caught(bug: Bug, build: Path, name: str, seeds: str) -> bool:
    source = Path("lib", bug.file).read_text()
    if source.count(bug.right) != 1:
        sys.exit(f"lib/{bug.file} no longer has {bug.right!r} exactly once: update {sys.argv[0]}")
    program = build / f"test/{name}-planted"
    program.with_suffix(".c").write_text(source.replace(bug.right, bug.wrong))
    subprocess.run(["make", "-s", f"BUILD={build}", program], check=True, close_fds=False)
    run = subprocess.run([program, seeds], check=False, capture_output=True, text=True)
    failure = re.search(r"^seed (\d+) failed", run.stderr, re.MULTILINE)
    if failure:
        outcome = f"seed {failure[1]}: {(run.stdout + run.stderr).splitlines()[0]}"
    else:
        outcome = f"MISSED: {bug.why_missed or 'it used to be caught'}"
    print(f"{bug.title}\n    {outcome}", flush=True)
    return failure is not None


def plant(bugs: list[Bug], name: str, description: str) -> None:
    """The command line for the program BUILD/test/NAME."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=Path, help="a configured build directory")
    parser.add_argument("seeds", help="FIRST-LAST, all of which must pass without a bug")
    args = parser.parse_args()
    if subprocess.run([args.build / "test" / name, args.seeds], check=False).returncode:
        sys.exit("these seeds fail with no bug planted")
    missed = [bug for bug in bugs if not is_caught(bug, args.build, name, args.seeds)]
    print(f"caught {len(bugs) - len(missed)} of {len(bugs)}")
    sys.exit(not all(bug.why_missed for bug in missed))


if __name__ == "__main__":
    plant(BUGS, "sim", __doc__)
