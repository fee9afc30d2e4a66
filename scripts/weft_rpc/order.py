"""SPDK saves a stacked bdev before its base, and makes it when that appears. Here the base comes first."""

import string
from typing import Any


def _text(params: Any, key: str) -> str:
    return str(params.get(key, "")) if isinstance(params, dict) else ""


def _made(method: str, params: Any) -> str:
    """The name of the bdev, or what comes before the number in the names of several."""
    if "split_count" in (params if isinstance(params, dict) else {}):
        return _text(params, "base_bdev") + "p"
    if _text(params, "traddr"):
        return _text(params, "name") + "n"
    if _text(params, "base_name"):
        return "EE_" + _text(params, "base_name")
    return _text(params, "name") if method.endswith("_create") or method.startswith("construct_") else ""


def _needed(method: str, params: Any) -> set[str]:
    keys = ["base_bdev", "base_bdev_name", "base_name", *(["name"] if method.endswith("_qos_limit") else [])]
    several = params.get("base_bdevs") if isinstance(params, dict) else None
    names = [*(_text(params, key) for key in keys), *map(str, several if isinstance(several, list) else [])]
    return {form for name in names for form in (name, name.rstrip(string.digits))} - {""}


def bases_first(calls: list[tuple[str, Any]]) -> list[int]:
    """The positions of the calls in the order to make them. Those in a cycle come last, and fail."""
    to_come = {_made(*call) for call in calls}
    done: list[int] = []
    rest = list(range(len(calls)))
    while rest:
        later = []
        for position in rest:
            if _needed(*calls[position]) & to_come:
                later.append(position)
            else:
                done.append(position)
                to_come.discard(_made(*calls[position]))
        if later == rest:
            break
        rest = later
    return done + rest
