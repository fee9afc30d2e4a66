"""nvmf_subsystem_move_ns --wait: follows a move to its end."""

import argparse
import shutil
import sys
import time
from functools import partial
from typing import Any

from . import commands
from .client import Client, CommandError
from .display import printable, size
from .schema import Method

METHOD = "nvmf_subsystem_move_ns"
ENDS = ("completed", "cancelled", "failed", "interrupted")
BAR_WIDTH = 24
LONGEST_PAUSE_SECONDS = 0.25


def _clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _describe(move: dict[str, Any]) -> str:
    filled = BAR_WIDTH * move["percent"] // 100
    parts = [
        f"[{'#' * filled:.<{BAR_WIDTH}}] {move['percent']:3}% {move['state']}",
        f"{size(move['done_bytes'])} of {size(move['total_bytes'])}",
        f"{_clock(move['seconds_left'])} left" if "seconds_left" in move else "",
        move.get("reason", "") if move["state"] not in ENDS else "",
    ]
    return printable(", ".join(filter(None, parts)))


class _Progress:
    """One line that a terminal redraws. A log gets a line for each tenth, and each change of state."""

    def __init__(self) -> None:
        self._step: tuple[Any, ...] = ()

    def show(self, move: dict[str, Any]) -> None:
        step = (move["percent"] // 10, move["state"], move.get("reason"))
        if sys.stderr.isatty():
            line = _describe(move)[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif step != self._step:
            print(_describe(move), file=sys.stderr, flush=True)
        self._step = step

    def close(self) -> None:
        if self._step and sys.stderr.isatty():
            print(file=sys.stderr)


def _follow(client: Client, namespace: dict[str, Any], number: int) -> dict[str, Any]:
    progress, pause = _Progress(), 0.01
    try:
        while True:
            listed = client.call("nvmf_subsystem_get_moves", namespace)
            move: dict[str, Any] | None = next((each for each in listed if each["id"] == number), None)
            if not move:
                raise CommandError("the move has ended, but is no longer listed: the target's log says how")
            progress.show(move)
            if move["state"] in ENDS:
                return move
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
    finally:
        progress.close()


def _run(method: Method, client: Client, args: argparse.Namespace) -> None:
    if not args.wait or args.dry_run:
        commands.run(method, client, args)
        return
    params = commands.gather(method.params, args)
    number = client.call(METHOD, params)
    try:
        move = _follow(client, {"nqn": params["nqn"], "nsid": params["nsid"]}, number)
    except KeyboardInterrupt:
        print("the move goes on; nvmf_subsystem_cancel_move_ns ends it", file=sys.stderr)
        raise
    if move["state"] != "completed":
        raise CommandError(f"the namespace has not moved: {move.get('reason', move['state'])}")


def add_wait_option(parser: argparse.ArgumentParser, method: Method) -> None:
    text = "Show the progress until the move has ended, and fail unless it completes."
    parser.add_argument("-w", "--wait", action="store_true", help=text)
    parser.set_defaults(run=partial(_run, method))
