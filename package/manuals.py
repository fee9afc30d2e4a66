#!/usr/bin/env python3
"""Writes the manual pages, from the programs' own help: manuals.py MAN-DIRECTORY VERSION TIME PROGRAM..."""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from installed_names import rename_commands

from weft_rpc import cli, proxy_cli
from weft_rpc.completion import commands_of

# A page's section, and its line in whatis.
PAGES = {
    "nvmf_tgt": (8, "NVMe over Fabrics target"),
    "nvme_perf": (1, "measure and verify NVMe namespaces from user space"),
    "nvme_identify": (1, "describe an NVMe controller or a discovery service"),
    "lvol_check": (8, "check, dump and repair a volume store"),
    "weft-rpc": (1, "configure a running nvmf_tgt"),
    "weft-rpc-http-proxy": (8, "serve nvmf_tgt's JSON-RPC over HTTP"),
    "weft-setup": (8, "reserve hugepages, and hand NVMe drives to user space"),
}

# A flag, or a word such as a command or a variable.
FLAG_LINE = re.compile(r" +(?P<flags>(?:-\w, +)?--[\w-]+|\w+(?=  ))(?: (?P<value>\S+))? +(?P<help>\S.*)")


def escape(text: str) -> str:
    text = rename_commands(text).replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + text if text.startswith(".") else text


def item(flags: str, value: str, text: str) -> str:
    return (
        f".TP\n\\fB{escape(flags)}\\fR" + (f" \\fI{escape(value)}\\fR" if value else "") + f"\n{escape(text)}"
    )


def from_help(program: Path) -> Iterator[str]:
    """--help has a line of usage, a description, and then paragraphs of flags or of prose."""
    introduction, *paragraphs = subprocess.check_output([program, "--help"], text=True).strip().split("\n\n")
    usage, description = introduction.split("\n", 1)
    yield from (".SH SYNOPSIS", escape(usage.removeprefix("usage: ")), ".SH DESCRIPTION", escape(description))
    yield ".SH OPTIONS"
    for paragraph in paragraphs:
        if not paragraph.startswith(" "):
            yield ".PP"
        for line in paragraph.splitlines():
            flag = FLAG_LINE.fullmatch(line)
            yield item(flag["flags"], flag["value"], flag["help"]) if flag else escape(line.strip())


def usage_of(parser: argparse.ArgumentParser) -> str:
    return escape(" ".join(parser.format_usage().split()[1:]))


def arguments_of(parser: argparse.ArgumentParser, *, with_help: bool) -> Iterator[str]:
    formatter = parser._get_formatter()
    for action in parser._actions:
        if action.help in (None, argparse.SUPPRESS) or (action.dest == "help" and not with_help):
            continue
        text = formatter._expand_help(action)
        if action.option_strings:
            value = formatter._format_args(action, action.dest.upper()) if action.nargs != 0 else ""
            yield item(", ".join(action.option_strings), value, text)
        else:
            yield item(str(action.metavar or action.dest), "", text)


def from_parser(parser: argparse.ArgumentParser, name: str) -> Iterator[str]:
    parser.prog = name
    yield from (".SH SYNOPSIS", usage_of(parser), ".SH DESCRIPTION", escape(parser.description or ""))
    yield from (".SH OPTIONS", *arguments_of(parser, with_help=True))
    if commands := commands_of(parser):
        yield ".SH COMMANDS"
    for command, (title, *older) in commands.items():
        command.prog = f"{name} {title}"
        yield from (f".SS {escape(title)}", usage_of(command), ".PP", escape(command.description or ""))
        if older:
            yield escape(f"Also called {', '.join(older)}.")
        yield from arguments_of(command, with_help=False)


def page(name: str, body: Iterable[str], version: str, date: str) -> str:
    section, summary = PAGES[name]
    others = [f".BR {escape(other)} ({number})" for other, (number, _) in PAGES.items() if other != name]
    lines = [
        f'.TH {escape(name.upper())} {section} {date} "weft {version.split()[0]}" weft',
        ".nh\n.ad l",
        f".SH NAME\n{escape(name)} \\- {escape(summary)}",
        *body,
        ".SH SEE ALSO",
        ",\n".join(others),
        ".PP\nThe full manual is in share/doc/weft, under the prefix of the installation.",
    ]
    return "\n".join(filter(None, lines)) + "\n"


def main() -> None:
    directory, version, seconds, *programs = sys.argv[1:]
    date = time.strftime("%Y-%m-%d", time.gmtime(int(seconds)))
    bodies = {Path(program).name: from_help(Path(program)) for program in programs}
    for name, module in ("weft-rpc", cli), ("weft-rpc-http-proxy", proxy_cli):
        bodies[name] = from_parser(module.build_parser(), name)
    for name, body in bodies.items():
        section = PAGES[name][0]
        path = Path(directory, f"man{section}", f"{name}.{section}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page(name, body, version, date), encoding="utf-8")


if __name__ == "__main__":
    main()
