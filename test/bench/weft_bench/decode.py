"""Parsed JSON or TOML into dataclasses, with errors that name the place."""

import dataclasses
import math
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from .errors import BenchError

T = TypeVar("T")

KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def read_text(path: Path, limit_mib: int) -> str:
    with path.open("rb") as file:
        data = file.read((limit_mib << 20) + 1)
    if len(data) > limit_mib << 20:
        raise BenchError(f"it is larger than {limit_mib} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BenchError(f"it is not UTF-8, at byte {error.start}: save it as that") from None


def decode(kind: type[T], value: Any, where: str) -> T:
    return cast(T, _decode(kind, value, where))


def _decode(kind: Any, value: Any, where: str) -> Any:
    if kind is Any:
        return value
    if dataclasses.is_dataclass(kind):
        return _decode_fields(kind, _decode(dict[str, Any], value, where), where)
    base = get_origin(kind) or kind
    if type(value) is not base and not (base is float and type(value) is int):
        raise BenchError(f"{where} must be {KINDS[base]}, not {value!r:.60}")
    if base is float and not math.isfinite(value):
        raise BenchError(f"{where} must be finite")
    if base is list:
        return [_decode(get_args(kind)[0], item, f"{where}[{index}]") for index, item in enumerate(value)]
    if base is dict:
        return {key: _decode(get_args(kind)[1], item, f"{where}.{key}") for key, item in value.items()}
    return value


def _decode_fields(kind: Any, table: dict[str, Any], where: str) -> Any:
    hints = get_type_hints(kind)
    for key in table:
        if key not in hints:
            raise BenchError(f"{where} has the unknown key {key!r}; it may have {', '.join(hints)}")
    for field in dataclasses.fields(kind):
        if field.name not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise BenchError(f"{where} lacks {field.name!r}")
    return kind(**{key: _decode(hints[key], item, f"{where}.{key}") for key, item in table.items()})
