"""Figures for the tables."""

from statistics import median

from ..results import Outcome
from ..tables import NONE, figure


def spread(values: list[float]) -> str:
    """The median and the range."""
    if len(values) < 2:
        return figure(values[0]) if values else NONE
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def thousands(outcome: Outcome) -> str:
    return figure(median(outcome.values("iops")) / 1000)


def ratios(outcome: Outcome, other: Outcome) -> str:
    """Of IOPS, round by round."""
    return spread(
        [ours / theirs for ours, theirs in zip(outcome.values("iops"), other.values("iops"), strict=True)]
    )
