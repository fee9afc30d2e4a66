"""Text and numbers for people to read."""

import sys
from typing import Any


def printable(text: str) -> str:
    """Names from hosts and text from files must not reach a terminal as control sequences."""
    encoding = sys.stdout.encoding
    escaped = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def _scaled(value: float, step: int, units: list[str]) -> str:
    for unit in units[:-1]:
        if value < 999.5:
            return f"{value:.3g}{unit}"
        value /= step
    return f"{value:,.0f}{units[-1]}" if value >= 999.5 else f"{value:.3g}{units[-1]}"


def count(value: float) -> str:
    return _scaled(round(value, 1), 1000, ["", "k", "M"])


def size(value: float) -> str:
    return _scaled(round(value), 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"])


def duration(nanoseconds: float) -> str:
    return _scaled(round(nanoseconds / 1000), 1000, [" us", " ms", " s"])


def bdev_label(bdev: dict[str, Any]) -> str:
    """A volume's name is its UUID, so people know it by its alias."""
    return str(next((alias for alias in bdev["aliases"] if alias != bdev["uuid"]), bdev["name"]))


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
