"""The commands that save and load a configuration, each of which makes many calls."""

import argparse
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .client import Client, CommandError, DryRunClient
from .order import bases_first
from .schema import Schema

STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|(?:#|//)[^\r\n]*|/\*.*?\*/', re.DOTALL)


@dataclass(frozen=True)
class Entry:
    place: str
    section: str
    method: str
    params: Any


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def _ask(client: Client, method: str, **params: Any) -> Any:
    if isinstance(client, DryRunClient):
        raise CommandError("this command depends on the target's answers, so it has no dry run")
    return client.call(method, params)


def _print(document: Any, indent: int) -> None:
    print(json.dumps(document, indent=indent if indent >= 0 else None))


def _saved_section(client: Client, name: str) -> dict[str, Any]:
    return {"subsystem": name, "config": _ask(client, "framework_get_config", name=name)}


def _save(client: Client, args: argparse.Namespace) -> None:
    sections = {each["subsystem"]: each["depends_on"] for each in _ask(client, "framework_get_subsystems")}
    wanted = set(args.subsystems.split(",") if args.subsystems else sections)
    if unknown := wanted - set(sections):
        raise CommandError(f"there is no section {min(unknown)!r}: choose from {', '.join(sections)}")
    for name in reversed(sections):
        if name in wanted:
            wanted.update(sections[name])
    _print({"subsystems": [_saved_section(client, name) for name in sections if name in wanted]}, args.indent)


def _save_section(client: Client, args: argparse.Namespace) -> None:
    _print(_saved_section(client, args.name), args.indent)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"{name!r} is given twice in one object")
        members[name] = value
    return members


def _blank_comments(text: str) -> str:
    """Spaces take their places, so that every line and column stays."""
    return STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def _read(source: str | None) -> tuple[str, Any]:
    """Returns what to call the source, and its JSON."""
    is_inline = source is not None and source.lstrip().startswith("{")
    origin = "the -j argument" if is_inline else source or "standard input"
    try:
        if source and is_inline:
            text = source
        else:
            raw = Path(source).read_bytes() if source else sys.stdin.buffer.read()
            text = raw.decode(json.detect_encoding(raw))
        return origin, json.loads(_blank_comments(text), object_pairs_hook=_without_duplicates)
    except OSError as error:
        raise CommandError(f"cannot read {origin}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise CommandError(f"{origin}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{origin}: {error}") from None


def _entry(place: str, section: str, call: Any) -> Entry:
    if not (
        isinstance(call, dict) and isinstance(call.get("method"), str) and set(call) <= {"method", "params"}
    ):
        raise CommandError(f'{place}: an entry must be an object with "method" and, at most, "params"')
    return Entry(place, section, call["method"], call.get("params"))


def _entries(origin: str, section: Any) -> list[Entry]:
    name = section.get("subsystem") if isinstance(section, dict) else None
    if not isinstance(name, str) or not isinstance(section.get("config"), list | None):
        raise CommandError(
            f'{origin}: a section must be an object with a "subsystem" name and a "config" array'
        )
    entries = [
        _entry(f"{origin}: {name} entry {number}", name, call)
        for number, element in enumerate(section.get("config") or [], 1)
        for call in (element if isinstance(element, list) else [element])
    ]
    return [entries[each] for each in bases_first([(entry.method, entry.params) for entry in entries])]


def _keep_known(client: Client, entries: list[Entry]) -> list[Entry]:
    """As the target does with a file: an unknown method is an error, unless its whole section is unknown."""
    methods = set(_ask(client, "rpc_get_methods", include_aliases=True))
    sections = {each["subsystem"] for each in _ask(client, "framework_get_subsystems")}
    unknown = [entry for entry in entries if entry.method not in methods]
    tuning = Schema().skipped_in_files
    for entry in unknown:
        if entry.method in tuning:
            continue
        if entry.section in sections:
            raise CommandError(f"{entry.place}: there is no method {entry.method!r}; nothing was loaded")
        _warn(f"{entry.place}: skipped {entry.method!r}, as weft has no such section")
    _report_skipped([entry for entry in unknown if entry.method in tuning], "weft has no such tuning")
    return [entry for entry in entries if entry.method in methods]


def _run_allowed(client: Client, entries: list[Entry]) -> list[Entry]:
    """Runs what the target's phase allows, and returns the rest."""
    allowed = set(_ask(client, "rpc_get_methods", current=True, include_aliases=True))
    for entry in entries:
        try:
            if entry.method in allowed:
                client.call(entry.method, entry.params)
        except CommandError as error:
            raise CommandError(f"{entry.place}: {error}") from None
    return [entry for entry in entries if entry.method not in allowed]


def _is_starting_up(client: Client) -> bool:
    return "framework_start_init" in _ask(client, "rpc_get_methods", current=True)


def _report_skipped(entries: list[Entry], reason: str) -> None:
    if entries:
        _warn(f"skipped {', '.join(dict.fromkeys(entry.method for entry in entries))}: {reason}")


def _load(client: Client, args: argparse.Namespace) -> None:
    origin, document = _read(args.json_conf)
    if not isinstance(document, dict) or not isinstance(document.get("subsystems"), list):
        raise CommandError(f'{origin}: a configuration must be an object with a "subsystems" array')
    if "ports" in document:
        raise CommandError(f"{origin} is nvmetcli's: convert it with nvmf_tgt --print-config")
    entries = [entry for section in document["subsystems"] for entry in _entries(origin, section)]
    entries = _run_allowed(client, _keep_known(client, entries))
    if _is_starting_up(client):
        client.call("framework_start_init")
        entries = _run_allowed(client, entries)
    _report_skipped(entries, "start-up settings need a target started with --wait-for-rpc or --json")


def _load_section(client: Client, args: argparse.Namespace) -> None:
    entries = _run_allowed(client, _keep_known(client, _entries(*_read(args.json_conf))))
    _report_skipped(entries, "the target's phase does not allow them")


def add_commands(commands: "argparse._SubParsersAction[Any]") -> None:
    def add(name: str, run: Any, summary: str) -> Any:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        return parser

    save = add("save_config", _save, "Print the configuration, for load_config or nvmf_tgt --json.")
    save_section = add("save_subsystem_config", _save_section, "Print one section of the configuration.")
    load = add("load_config", _load, "Load what save_config printed, and end the start-up phase.")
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
