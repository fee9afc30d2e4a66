"""The command line."""

import argparse
import ipaddress
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .plan import REPORT_SUBSYSTEMS, all_plans

Number = TypeVar("Number", int, float)


def within(kind: type[Number], least: Number, most: Number) -> Callable[[str], Number]:
    def parse(text: str) -> Number:
        try:
            if least <= kind(text) <= most:
                return kind(text)
        except ValueError:
            pass
        whole = "whole " if kind is int else ""
        raise argparse.ArgumentTypeError(f"{text!r} is not a {whole}number from {least} to {most}")

    return parse


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _host(text: str) -> str:
    if not text or text.startswith("-"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a host")
    return text


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Races NVMe over Fabrics targets against each other; see doc/measuring.md.",
        epilog=f"Experiments: {', '.join(all_plans(1, 1))}.",
    )
    parser.set_defaults(contender=[], contenders=[], only=[], experiments=[], cases=[], host=[])

    add = parser.add_argument_group("who races (weft, and weft with --no-sleep)").add_argument
    add("--contender", action="append", metavar="NAME=COMMAND", help="an nvmf_tgt and its flags; repeatable")
    add("--contenders", action="append", type=Path, metavar="FILE", help="TOML, with tuning; repeatable")
    add("--only", type=words, metavar="NAME,...", help="these of them; ratios are of the first to the rest")

    add = parser.add_argument_group("what is measured").add_argument
    add("-e", "--experiments", type=words, metavar="NAME,...", help="(all)")
    add("-k", "--cases", type=words, metavar="PATTERN,...", help="such as '4k-*' or 'digests:128k-read*'")
    add("-n", "--rounds", type=within(int, 1, 1000), default=3, help="(3)")
    add("-t", "--seconds", type=within(float, 0.01, 86400), default=2, help="for each measurement (2)")
    add("-a", "--warm-up", type=within(float, 0, 86400), default=0.2, metavar="SECONDS", help="(0.2)")
    add(
        "--disk-mib",
        type=within(int, REPORT_SUBSYSTEMS, 1 << 24),
        default=1024,
        metavar="MIB",
        help="(1024)",
    )
    add(
        "--file-dir", type=Path, default=Path("/var/tmp"), metavar="DIR", help="for a scratch file (/var/tmp)"
    )
    add("--list", action="store_true", help="print the cases and the least time for them, and run nothing")

    group = parser.add_argument_group("where")
    add = group.add_argument
    add("--transport", type=str.upper, choices=["TCP", "RDMA"], default="TCP")
    add("--address", type=ipaddress.ip_address, default="127.0.0.1", help="for the targets (127.0.0.1)")
    add("--port", type=within(int, 1, 65000), default=0, help="of the first contender; the rest follow (any)")
    add("--target-cpus", metavar="LIST", help="such as 0-7 (half of the cores; all of them with --host)")
    add("--initiator-cpus", metavar="LIST", help="(the other cores; with --host, all of each host's CPUs)")
    add("--host", action="append", type=_host, help="run initiators there; repeatable")
    add("--remote-shell", default="ssh -o BatchMode=yes", metavar="COMMAND", help="(%(default)s)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--perf", metavar="COMMAND", help="nvme_perf and extra flags (the one in --build)")
    add("--spdk-perf", metavar="COMMAND", help="SPDK's perf and extra flags, in its place")

    add = parser.add_argument_group("files").add_argument
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="where weft was built (build)")
    add("-o", "--out", type=Path, metavar="DIR", help="for the results (bench/DATE-TIME in --build)")
    add("--plots", choices=["svg", "png", "none"], default="svg")
    add("--render", type=Path, metavar="JSON", help="only make tables and plots, beside it or in --out")
    return parser.parse_args(arguments)
