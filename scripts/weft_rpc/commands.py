"""A command for each method in the schema: from flags to parameters, and from the result to output."""

import argparse
import json
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

from . import older
from .client import Client, CommandError
from .completion import suggest, suggest_names
from .schema import UNSIGNED_BITS, Field, Method, spell

MEBIBYTE = 1 << 20


def _destination(field: Field) -> str:
    """Keeps parameters apart from the global options, which share their namespace."""
    return f"param_{field.name}"


def _mebibytes(text: str) -> Decimal:
    try:
        size = Decimal(text)
        if 0 < size < 1 << 64:
            return size
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a size: give a number of MiB, such as 64")


def _names(known: list[str], text: str) -> list[str]:
    names = text.split(",")
    return known if known and "all" in names else names


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("give it as name=value")
    return name, value


def _converter(field: Field) -> Callable[[str], Any]:
    if field.type == "map":
        return _pair
    if field.cli == "mebibytes":
        return _mebibytes
    if field.type in UNSIGNED_BITS or field.type == "i32":
        return int
    if field.cli_spaces:
        return str.split
    if field.type in ("flags", "strings"):
        return partial(_names, list(field.choices))
    if field.type == "json" and field.name in older.LISTS:
        return older.LISTS[field.name]
    if field.type == "object":
        return lambda text: dict.fromkeys(_names([member.name for member in field.members], text), True)
    return lambda text: field.cli_shorthands.get(text, text)


def _help(field: Field, method: Method) -> str:
    if field.unsupported:
        return f"Refused unless it is the default: weft does not support {field.unsupported}."
    if field.ignored or method.ignored:
        return "Accepted and ignored."
    if field.cli == "mebibytes":
        return "Capacity in MiB."
    parts = [f"{field.scope} only." if field.scope else "", field.help]
    if field.choices:
        lead = "One of" if field.type == "enum" else "A comma-separated list of"
        parts.append(f"{lead}: {', '.join(field.choices)}.")
    if field.default is not None and field.type != "bool":
        parts.append(f"Default: {spell(field.default)}.")
    return " ".join(filter(None, parts))


def _flags(field: Field) -> list[str]:
    return ["--" + field.name.replace("_", "-")] if field.cli is None else field.cli.split()


def _add_switch(parser: argparse.ArgumentParser, field: Field, text: str) -> None:
    on, off = _flags(field), field.cli_off.split()
    group = parser.add_mutually_exclusive_group(required=field.required) if on and off else parser
    if on:
        group.add_argument(*on, dest=_destination(field), action="store_const", const=True, help=text)
    if off:
        text = f"The opposite of {on[0]}." if on else f"Turns this off: {text}"
        group.add_argument(*off, dest=_destination(field), action="store_const", const=False, help=text)


def _add_argument(parser: argparse.ArgumentParser, field: Field, text: str) -> None:
    options: dict[str, Any] = {"type": _converter(field), "help": text}
    if field.type == "map":
        options["action"] = "append"
    if field.cli in ("positional", "mebibytes"):
        name = "total_size" if field.cli == "mebibytes" else field.name
        action = parser.add_argument(
            _destination(field), metavar=name, nargs=None if field.required else "?", **options
        )
    else:
        name = "N" if options["type"] is int else field.name.upper()
        action = parser.add_argument(
            *_flags(field), dest=_destination(field), metavar=name, required=field.required, **options
        )
        suggest(action, list(field.choices))
    if field.cli_names:
        suggest_names(action, field.cli_names)


def _is_flattened(field: Field) -> bool:
    return field.type == "object" and field.cli is None


def _offered(fields: list[Field]) -> list[Field]:
    return [field for field in fields if field.cli != "" or field.cli_off]


def _arguments(fields: list[Field]) -> Iterator[Field]:
    for field in _offered(fields):
        yield from field.members if _is_flattened(field) else [field]


def gather(fields: list[Field], args: argparse.Namespace) -> dict[str, Any]:
    params = {}
    for field in _offered(fields):
        value = getattr(args, _destination(field), None)
        if _is_flattened(field):
            value = gather(field.members, args) or None
        elif field.type == "map":
            value = value and dict(value)
        elif field.cli == "mebibytes":
            value = _blocks(args.param_num_blocks, args.param_block_size)
        if value is not None:
            params[field.name] = value
    return params


def _blocks(mebibytes: Decimal, block_size: int) -> int:
    if block_size <= 0:
        raise CommandError(f"block_size cannot be {block_size}: give a size in bytes, such as 512 or 4096")
    return int(mebibytes * MEBIBYTE) // block_size


def run(method: Method, client: Client, args: argparse.Namespace) -> None:
    result = client.call(method.name, gather(method.params, args))
    if method.prints == "lines" and isinstance(result, list):
        print(*result, sep="\n")
    elif method.prints and result is not None:
        is_text = method.prints == "text" and isinstance(result, str)
        print(result if is_text else json.dumps(result, indent=2))


def add_command(commands: "argparse._SubParsersAction[Any]", method: Method) -> None:
    summary = ("(Ignored.) " if method.ignored else "") + method.help
    parser = commands.add_parser(
        method.name, aliases=method.aliases, help=summary.replace("%", "%%"), description=summary
    )
    parser.set_defaults(run=partial(run, method))
    for field in _arguments(method.params):
        add = _add_switch if field.type == "bool" else _add_argument
        add(parser, field, _help(field, method).replace("%", "%%"))
