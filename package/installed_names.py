#!/usr/bin/env python3
"""Puts the names of an installation where text has those of a checkout.

installed_names.py PREFIX LIBDIR DIRECTORY... changes the files in those directories.
"""

import re
import sys
from pathlib import Path

COMMANDS = {"rpc.py": "weft-rpc", "rpc_http_proxy.py": "weft-rpc-http-proxy", "setup.sh": "weft-setup"}

# Not the end of a longer name or path, such as /opt/spdk/build/bin.
START = r"(?<![\w/.-])(?:\./)?"
# SPDK has scripts of the same names. In a block of commands, one without scripts/ is SPDK's.
NOT_SPDKS = r"(?<!SPDK's )(?<!SPDK's `)(?!^rpc\.py [a-z]+_)"


def rename_commands(text: str) -> str:
    for script, command in COMMANDS.items():
        name = rf"{NOT_SPDKS}{START}(?:scripts/)?{re.escape(script)}\b"
        text = re.sub(name, command, text, flags=re.MULTILINE)
        link_to_heading = rf"(#[\w-]*){script.replace('.', '')}(?=[\w-]*\))"
        text = re.sub(link_to_heading, rf"\1{command}", text)
    return text


def move_paths(text: str, prefix: str, libdir: str) -> str:
    for pattern, replacement in [
        (r"(?<=\n\n)In a checkout, (?:.+\n)+\n", ""),  # the whole paragraph
        (rf"(?<!--contender weft=){START}build/bin/", ""),  # `make bench` runs in a checkout
        (rf"{START}build/lib/(?=\w+\.so)", f"{libdir}/weft/"),
        (rf"(?<!\]\(){START}examples/", f"{prefix}/share/doc/weft/examples/"),  # links stay relative
        (r"\]\(\.\./include/", "](../../../../include/"),
    ]:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def main() -> None:
    prefix, libdir, *directories = sys.argv[1:]
    for path in (path for directory in directories for path in Path(directory).rglob("*")):
        if path.suffix in (".md", ".json", ".yml", ".c"):
            path.write_text(rename_commands(move_paths(path.read_text("utf-8"), prefix, libdir)), "utf-8")


if __name__ == "__main__":
    main()
