"""Options that, like --help, print something about the program and exit."""

import argparse
from collections.abc import Callable
from typing import Any

from . import layout


def add_printing_option(
    parser: argparse.ArgumentParser, flag: str, text: Callable[[], str], help: str
) -> None:
    class Print(argparse.Action):
        def __call__(self, *_: Any, **__: Any) -> None:
            print(text(), flush=True)
            parser.exit()

    parser.add_argument(flag, action=Print, nargs=0, help=help)


def add_version_option(parser: argparse.ArgumentParser) -> None:
    add_printing_option(parser, "--version", lambda: f"weft {layout.version()}", "Print the version.")
