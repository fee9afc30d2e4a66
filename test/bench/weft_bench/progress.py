"""A line on standard error for each measurement, with the time that is left."""

import sys
import time
from datetime import timedelta


class Progress:
    def __init__(self, total: int, least_s: float) -> None:
        self._total = total
        self._least_s = least_s
        self._done = 0
        self._start = time.monotonic()

    def drop(self, count: int) -> None:
        self._total -= count

    def begin(self, what: str) -> None:
        each_s = (time.monotonic() - self._start) / self._done if self._done else self._least_s
        left = timedelta(seconds=round(each_s * (self._total - self._done)))
        print(f"[{self._done + 1}/{self._total}, {left} left] {what}: ", end="", file=sys.stderr, flush=True)

    def end(self, outcome: str) -> None:
        self._done += 1
        print(outcome, file=sys.stderr, flush=True)
