"""Commands for the methods of bdev modules, which only the target that has loaded them can describe."""

import argparse
from typing import Any

from . import commands
from .client import Client
from .schema import Field, Method

PREFIX = "bdev_"


def _field(described: dict[str, Any]) -> Field:
    name, kind = described["name"], described["type"]
    return Field(
        name=name,
        type=kind,
        help=described["help"],
        required=described["required"],
        cli="positional" if name == "name" else None,
        cli_off="--no-" + name.replace("_", "-") if kind == "bool" and described["required"] else "",
    )


def add_commands(known: "argparse._SubParsersAction[Any]", client: Client) -> None:
    for module in client.call("bdev_get_modules"):
        for method in module["methods"]:
            if method["name"] not in known.choices:
                params = [_field(param) for param in method["params"]]
                commands.add_command(known, Method(method["name"], method["help"], params, {}, prints="text"))
