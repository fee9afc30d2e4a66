"""Who races: a command that starts a target, and how to tune it."""

import json
import os
import re
import shlex
import shutil
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any

from .decode import decode, read_text
from .errors import BenchError

CONTENDERS_MAX = 32
FIO, FIO_ON_BDEV = "fio", "fio on weft_bdev"


@dataclass(frozen=True)
class Call:
    method: str
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Contender:
    command: str
    before_init: list[Call] = field(default_factory=list)
    after_init: list[Call] = field(default_factory=list)
    transport: dict[str, Any] = field(default_factory=dict)
    group: str = ""  # the tables add the best of each group


def split_command(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BenchError(f"cannot split the command {command!r}: {error}") from None
    if not words:
        raise BenchError("a command is empty")
    return words


def require_program(program: str) -> None:
    if not shutil.which(program):
        raise BenchError(f"{program!r} is not a program that can be run")


DEFAULTS = [("weft", Contender("$WEFT_TGT")), ("weft-no-sleep", Contender("$WEFT_TGT --no-sleep"))]


def from_argument(text: str) -> tuple[str, Contender]:
    name, equals, command = text.partition("=")
    if not equals:
        raise BenchError(f"--contender {text!r} is not NAME=COMMAND")
    return name, Contender(command)


def from_file(path: Path) -> list[tuple[str, Contender]]:
    try:
        tables = tomllib.loads(read_text(path, limit_mib=1))
        if not tables:
            raise BenchError("it has no contender")
        contenders = [(name, decode(Contender, table, name)) for name, table in tables.items()]
        json.dumps(tables, allow_nan=False, default=_refuse_date)
    except (BenchError, ValueError, RecursionError) as error:
        raise BenchError(f"{path}: {error}") from None
    return contenders


def _refuse_date(value: object) -> None:
    raise BenchError(f"JSON-RPC has no dates or times: put {value} in quotes")


def _resolve(name: str, contender: Contender, variables: dict[str, str]) -> Contender:
    for text in (name, contender.group or name):
        if not re.fullmatch(r"\w[\w .,+-]{0,39}", text) or text in (FIO, FIO_ON_BDEV):
            raise BenchError(f"{text!r} is no name: use up to 40 letters, digits and ' .,+-', and not {FIO}")
    try:
        words = split_command(Template(contender.command).substitute(variables))
        require_program(words[0])
    except BenchError as error:
        raise BenchError(f"{name}: {error}") from None
    except KeyError as error:
        raise BenchError(f"{name} needs the environment variable {error.args[0]}") from None
    except ValueError:
        raise BenchError(f"the command of {name} has a lone $: write $$ for one") from None
    return replace(contender, command=shlex.join(words))


def choose(offered: list[tuple[str, Contender]], only: list[str], build: Path) -> dict[str, Contender]:
    """Those of `only` in its order, or all. Their commands have their variables filled in."""
    by_name: dict[str, Contender] = {}
    for name, contender in offered:
        if name in by_name:
            raise BenchError(f"two contenders are named {name!r}")
        by_name[name] = contender
    for name in only:
        if name not in by_name:
            raise BenchError(f"there is no contender {name!r}, only {', '.join(by_name)}")
    if len(only or by_name) > CONTENDERS_MAX:
        raise BenchError(f"there are more than {CONTENDERS_MAX} contenders: choose some with --only")
    variables = {"WEFT_TGT": shlex.quote(str(build / "bin/nvmf_tgt")), **os.environ}
    return {name: _resolve(name, by_name[name], variables) for name in only or by_name}
