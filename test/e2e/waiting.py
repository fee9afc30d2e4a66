"""Waiting for things that happen by themselves."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it can suit a sanitizer build on a crowded machine.
DEADLINE = 30.0
POLL_INTERVAL = 0.005
# For a timeout that a test sees expire, but that a healthy peer must meet even on a crowded machine.
PATIENT_SECONDS = 4


def wait_until(condition: Callable[[], T], what: str) -> T:
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(POLL_INTERVAL)
    return result


def wait_for_value(probe: Callable[[], object], expected: object) -> None:
    deadline = time.monotonic() + DEADLINE
    while (actual := probe()) != expected:
        assert time.monotonic() < deadline, f"still {actual}, expected {expected}"
        time.sleep(POLL_INTERVAL)
