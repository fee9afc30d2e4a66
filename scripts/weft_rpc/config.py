"""The commands that save and load a configuration, each of which makes many calls."""

import argparse
import base64
import itertools
import json
import os
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from io import BytesIO
from typing import Any, BinaryIO

from .client import Client, CommandError, DryRunClient
from .display import printable

READER = "framework_get_config_calls"
PIECE_BYTES = 512 << 10  # in base64, still within a request's limit
NAME_BYTES = 200


@dataclass(frozen=True)
class Entry:
    place: str
    method: str
    params: Any


def _warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)


def ask(client: Client, method: str, **params: Any) -> Any:
    if isinstance(client, DryRunClient):
        raise CommandError("this command depends on the target's answers, so it has no dry run")
    return client.call(method, params)


def _print(document: Any, indent: int) -> None:
    print(json.dumps(document, indent=indent if indent >= 0 else None))


def _saved_section(client: Client, name: str) -> dict[str, Any]:
    return {"subsystem": name, "config": ask(client, "framework_get_config", name=name)}


def _save(client: Client, args: argparse.Namespace) -> None:
    sections = {each["subsystem"]: each["depends_on"] for each in ask(client, "framework_get_subsystems")}
    wanted = set(args.subsystems.split(",") if args.subsystems else sections)
    if unknown := wanted - set(sections):
        raise CommandError(f"there is no section {min(unknown)!r}: choose from {', '.join(sections)}")
    for name in reversed(sections):
        if name in wanted:
            wanted.update(sections[name])
    _print({"subsystems": [_saved_section(client, name) for name in sections if name in wanted]}, args.indent)


def _save_section(client: Client, args: argparse.Namespace) -> None:
    _print(_saved_section(client, args.name), args.indent)


def send(client: Client, source: str | None, *, section: bool) -> str:
    """Returns what the target will call the file."""
    is_inline = source is not None and source.lstrip().startswith("{")
    origin = "the -j argument" if is_inline else source or "standard input"
    name = os.fsencode(origin)[-NAME_BYTES:].decode(errors="ignore")
    stream: BinaryIO = BytesIO(os.fsencode(source)) if source else sys.stdin.buffer
    try:
        with open(source, "rb") if source and not is_inline else nullcontext(stream) as file:
            for offset in itertools.count(0, PIECE_BYTES):
                piece = file.read(PIECE_BYTES)
                data = base64.b64encode(piece).decode()
                ask(client, READER, data=data, offset=offset, name=name, section=section)
                if len(piece) < PIECE_BYTES:
                    break
    except OSError as error:
        raise CommandError(f"cannot read {origin}: {error.strerror}") from None
    return name


def _read(client: Client, source: str | None, *, section: bool) -> list[Entry]:
    """The target reads the file, as it does for -c."""
    if READER not in ask(client, "rpc_get_methods"):
        raise CommandError(
            f"the target does not answer {READER}: add that to its --rpcs-allowed, "
            "or use the client that came with it"
        )
    name = send(client, source, section=section)
    entries: list[Entry] = []
    while True:
        page = ask(client, READER)
        if "problem" in page:
            raise CommandError(f"{page['problem']}; nothing was loaded")
        for warning in page["warnings"]:
            _warn(warning)
        for call in page["calls"]:
            place = f"{name}:{call['line']}: {call['place']}".removesuffix(": ")
            entries.append(Entry(place, call["method"], call.get("params")))
        if not page["more"]:
            return entries


def _run_allowed(client: Client, entries: list[Entry]) -> list[Entry]:
    """Runs what the target's phase allows, and returns the rest."""
    allowed = set(ask(client, "rpc_get_methods", current=True))
    for entry in entries:
        try:
            if entry.method in allowed:
                client.call(entry.method, entry.params)
        except CommandError as error:
            raise CommandError(f"{entry.place}: {error}") from None
    return [entry for entry in entries if entry.method not in allowed]


def _is_starting_up(client: Client) -> bool:
    return "framework_start_init" in ask(client, "rpc_get_methods", current=True)


def _report_skipped(entries: list[Entry], reason: str) -> None:
    if entries:
        _warn(f"skipped {', '.join(dict.fromkeys(entry.method for entry in entries))}: {reason}")


def _load(client: Client, args: argparse.Namespace) -> None:
    entries = _run_allowed(client, _read(client, args.json_conf, section=False))
    if _is_starting_up(client):
        client.call("framework_start_init")
        entries = _run_allowed(client, entries)
    _report_skipped(entries, "start-up settings need a target started with --wait-for-rpc or --json")


def _load_section(client: Client, args: argparse.Namespace) -> None:
    entries = _run_allowed(client, _read(client, args.json_conf, section=True))
    _report_skipped(entries, "the target's phase does not allow them")


def add_commands(commands: "argparse._SubParsersAction[Any]") -> None:
    def add(name: str, run: Any, summary: str) -> Any:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        return parser

    save = add("save_config", _save, "Print the configuration, for load_config or nvmf_tgt --json.")
    save_section = add("save_subsystem_config", _save_section, "Print one section of the configuration.")
    load = add("load_config", _load, "Load any file that nvmf_tgt -c takes, and end the start-up phase.")
    load_section = add("load_subsystem_config", _load_section, "Load what save_subsystem_config printed.")

    save.add_argument("-s", "--subsystems", help="Only these sections, between commas, and what they need.")
    save_section.add_argument("-n", "--name", required=True, help="The section: bdev or nvmf.")
    for parser in save, save_section:
        parser.add_argument("-i", "--indent", type=int, default=2, help="Spaces a level; -1 for one line.")
        parser.add_argument(
            "--with-batches", action=argparse.BooleanOptionalAction, help="Accepted and ignored."
        )
    load.add_argument("-i", "--include-aliases", action="store_true", help="Older names always work.")
    for parser in load, load_section:
        parser.add_argument("-j", "--json-conf", help="A file, or the JSON itself. Default: standard input.")
