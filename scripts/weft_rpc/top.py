"""`top`: what each reactor, host, namespace and queue has done between two calls of nvmf_get_traffic."""

import argparse
import itertools
import os
import select
import shutil
import sys
import termios
import time
import tty
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from .client import Client, CommandError, DryRunClient
from .display import count, duration, printable, size

Entry = dict[str, Any]

OPS = ("read", "write", "flush", "other")
TRAFFIC_COLUMNS = ["IOPS", "READ/s", "WRITE/s", "R LAT", "W LAT", "ERR/s"]
SIZE_COLUMNS = ("READ/s", "WRITE/s", "DATA/s", "FREE", "WRITTEN")
DELAY_RANGE = (0.01, 3600.0)

ENTER_SCREEN, LEAVE_SCREEN = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
HOME, ERASE_LINE, ERASE_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"


@dataclass(frozen=True)
class Table:
    """The last column names the row. It alone is aligned to the left, and may be cut short."""

    header: list[str]
    rows: list[list[str]]

    def lines(self, width: int, height: int) -> list[str]:
        """`height` counts the header."""
        shown = self.rows if len(self.rows) < height else self.rows[: max(height - 2, 0)]
        # Wide enough for most figures, so that columns stay put from one view to the next.
        widths = [max(len(title), 8 if title in SIZE_COLUMNS else 7) for title in self.header]
        lines = []
        for *figures, name in [self.header, *shown]:
            start = "".join(f"{cell:>{room}} " for cell, room in zip(figures, widths, strict=False))
            lines.append(f"{start} {_shorten(printable(name), width - len(start) - 1)}")
        if len(shown) < len(self.rows):
            lines.append(f"and {len(self.rows) - len(shown)} more")
        return lines


def _shorten(name: str, width: int) -> str:
    """NQNs differ at their ends."""
    return name if len(name) <= width else "..." + name[len(name) - max(width - 3, 1) :]


def _counters(entry: Entry) -> Counter[str]:
    figures = {f"{op}_{name}": value for op in OPS for name, value in entry[op].items()}
    commands = sum(entry[op]["commands"] for op in OPS)
    return Counter(figures | {"commands": commands, "errors": sum(entry["errors"].values())})


def _growth(before: Entry | None, after: Entry) -> Counter[str]:
    """A counter that has fallen belongs to a new object with an old name."""
    old, new = _counters(before) if before else Counter(), _counters(after)
    return new - old if old <= new else new


def _mean_latency(growth: Counter[str], op: str) -> str:
    commands = growth[f"{op}_commands"]
    return duration(growth[f"{op}_latency_ns"] / commands) if commands else "-"


def _traffic_rows(
    before: list[Entry], after: list[Entry], seconds: float, gauge: str, name_of: Callable[[Entry], str]
) -> list[list[str]]:
    """The busiest come first."""
    earlier = {name_of(entry): entry for entry in before}
    changes = [(_growth(earlier.get(name_of(entry)), entry), entry) for entry in after]
    changes.sort(key=lambda change: (-change[0]["commands"], -change[1][gauge]))
    return [
        [
            count(growth["commands"] / seconds),
            size(growth["read_bytes"] / seconds),
            size(growth["write_bytes"] / seconds),
            _mean_latency(growth, "read"),
            _mean_latency(growth, "write"),
            count(growth["errors"] / seconds),
            str(entry[gauge]),
            name_of(entry),
        ]
        for growth, entry in changes
    ]


def _reactor_row(before: Entry, after: Entry, seconds: float) -> list[str]:
    return [
        count((after["commands"] - before["commands"]) / seconds),
        f"{min((after['busy_ns'] - before['busy_ns']) / 1e9 / seconds, 1):.0%}",
        *(str(after[gauge]) for gauge in ("io_queues", "buffers_in_use", "waiting_for_buffer")),
        f"cpu {after['cpu']}",
    ]


def _host_name(host: Entry) -> str:
    return str(host["hostnqn"] or "(other hosts)")


def _namespace_name(namespace: Entry) -> str:
    return f"{namespace['subnqn']}/{namespace['nsid']} {namespace.get('bdev_alias', namespace['bdev_name'])}"


def _queue_table(before: list[Entry], after: Entry, seconds: float) -> Table:
    """The busiest come first."""

    def name_of(queue: Entry) -> str:
        return f"{queue['hostnqn']} {queue['subnqn']} controller {queue['cntlid']} queue {queue['qid']}"

    def rate(queue: Entry, counter: str) -> float:
        old = earlier.get(name_of(queue), {}).get(counter, 0)
        return float(queue[counter] - (old if old <= queue[counter] else 0)) / seconds

    earlier = {name_of(queue): queue for queue in before}
    cpus = {reactor["thread"]: f"cpu {reactor['cpu']}" for reactor in after["reactors"]}
    rows = [
        [count(rate(queue, "commands")), size(rate(queue, "bytes")), cpus[queue["thread"]], name_of(queue)]
        for queue in sorted(after["queues"], key=lambda each: -rate(each, "commands"))
    ]
    return Table(["IOPS", "DATA/s", "REACTOR", "QUEUE"], rows)


def _store_table(before: list[Entry], after: list[Entry], seconds: float) -> Table:
    """The fullest come first."""
    earlier = {store["uuid"]: store["refused_writes"] for store in before}
    rows = []
    for store in sorted(after, key=lambda each: each["free_bytes"] / max(each["size_bytes"], 1)):
        refused = max(store["refused_writes"] - earlier.get(store["uuid"], 0), 0)
        rows.append(
            [
                f"{1 - store['free_bytes'] / max(store['size_bytes'], 1):.0%}",
                *(size(store[f"{part}_bytes"]) for part in ("free", "written", "reserved", "provisioned")),
                count(refused / seconds),
                str(store["damaged_volumes"]),
                store["name"],
            ]
        )
    return Table(
        ["FULL", "FREE", "WRITTEN", "RESERVED", "PROVISIONED", "REFUSED/s", "DAMAGED", "STORE"], rows
    )


def tables(before: Entry, after: Entry) -> list[Table]:
    seconds = max(after["now_ns"] - before["now_ns"], 1) / 1e9
    reactors = zip(before["reactors"], after["reactors"], strict=True)
    return [
        Table(
            ["IOPS", "BUSY", "QUEUES", "BUFFERS", "WAITING", "REACTOR"],
            [_reactor_row(old, new, seconds) for old, new in reactors],
        ),
        Table(
            [*TRAFFIC_COLUMNS, "QUEUES", "HOST"],
            _traffic_rows(before["hosts"], after["hosts"], seconds, "io_queues", _host_name),
        ),
        Table(
            [*TRAFFIC_COLUMNS, "PENDING", "NAMESPACE"],
            _traffic_rows(before["namespaces"], after["namespaces"], seconds, "pending", _namespace_name),
        ),
        *([_store_table(before["stores"], after["stores"], seconds)] if after["stores"] else []),
        _queue_table(before["queues"], after, seconds),
    ]


def frame(parts: list[Table], width: int = sys.maxsize, height: int = sys.maxsize) -> list[str]:
    """A blank line precedes each table. They share the height, and a short one leaves more to the others."""
    drawn: dict[int, list[str]] = {}
    for index, table in sorted(enumerate(parts), key=lambda each: len(each[1].rows)):
        drawn[index] = ["", *table.lines(width, height // (len(parts) - len(drawn)) - 1)]
        height -= len(drawn[index])
    return [line for index in sorted(drawn) for line in drawn[index]]


def _views(client: Client, wait: Callable[[], bool]) -> Iterator[list[Table]]:
    before = client.call("nvmf_get_traffic")
    while wait():
        after = client.call("nvmf_get_traffic")
        yield tables(before, after)
        before = after


@contextmanager
def _whole_screen() -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(termios.tcsetattr, sys.stdin, termios.TCSAFLUSH, termios.tcgetattr(sys.stdin))
        tty.setcbreak(sys.stdin)
        undo.callback(print, LEAVE_SCREEN, end="", flush=True)
        print(ENTER_SCREEN, end="", flush=True)
        yield


def _watch(client: Client, delay: float) -> None:
    def wait_unless_told_to_quit() -> bool:
        deadline = time.monotonic() + delay
        while select.select([sys.stdin], [], [], max(deadline - time.monotonic(), 0))[0]:
            if os.read(sys.stdin.fileno(), 1) in (b"q", b"Q", b""):
                return False
        return True

    with _whole_screen():
        print(f"{HOME}Measuring; q quits", end="", flush=True)
        for parts in _views(client, wait_unless_told_to_quit):
            width, height = shutil.get_terminal_size()
            lines = [f"{time.strftime('%X')}, every {delay:g} s; q quits", *frame(parts, width, height - 1)]
            text = "\n".join(ERASE_LINE + line for line in lines[:height])
            print(HOME + text + ERASE_BELOW, end="", flush=True)


def _list(client: Client, delay: float, iterations: int | None) -> None:
    def wait() -> bool:
        time.sleep(delay)
        return True

    for number, parts in enumerate(itertools.islice(_views(client, wait), iterations)):
        print(("\n" if number else "") + time.strftime("%X"), *frame(parts), sep="\n", flush=True)


def _run(client: Client, args: argparse.Namespace) -> None:
    if isinstance(client, DryRunClient):
        raise CommandError("top depends on the target's answers, so it has no dry run")
    if not DELAY_RANGE[0] <= args.delay <= DELAY_RANGE[1]:
        raise CommandError("--delay must be from {:g} to {:g} seconds".format(*DELAY_RANGE))
    if args.iterations is not None and not 1 <= args.iterations <= sys.maxsize:
        raise CommandError(f"--iterations must be from 1 to {sys.maxsize}")
    is_screen = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if is_screen and not args.iterations:
        _watch(client, args.delay)
    else:
        _list(client, args.delay, args.iterations)


def add_command(commands: "argparse._SubParsersAction[Any]") -> None:
    summary = "Watch the load of reactors, hosts, namespaces and queues, and how full the stores are."
    parser = commands.add_parser("top", help=summary, description=summary)
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("-d", "--delay", type=float, default=1.0, metavar="SECONDS", help="Between views. Default: 1.")
    add("-n", "--iterations", type=int, metavar="N", help="Print this many views as plain text, and end.")
