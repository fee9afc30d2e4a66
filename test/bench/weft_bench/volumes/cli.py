"""From the command line to the tables."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from .. import contenders, machine
from ..errors import BenchError
from ..options import within, words
from ..tables import table
from . import large, memory, rates
from .rig import Settings

EXPERIMENTS = {
    "steady": rates.steady,
    "first-writes": rates.first_writes,
    "calls": large.calls,
    "restart": large.restart,
    "memory": memory.memory,
}
BASES = ["ram", "file"]
OWN_SIZES = "snapshots", "mapped_gib", "volumes", "written_gib", "missed_mib"


Experiments = Mapping[str, Callable[[Settings], Iterator[list[str]]]]


def common_flags(subject: str, experiments: Experiments) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=f"Measures {subject}; see doc/measuring.md.")
    parser.set_defaults(contender=[], contenders=[], only=[])
    add = parser.add_argument
    add("--contender", action="append", metavar="NAME=COMMAND", help="an nvmf_tgt and its flags (weft alone)")
    add("--contenders", action="append", type=Path, metavar="FILE", help="TOML, with tuning; repeatable")
    add("--only", type=words, metavar="NAME,...", help="these of them; ratios are of the first to the rest")
    add("-e", "--experiment", action="append", choices=experiments, help="repeatable (all)")
    add("--base", action="append", choices=BASES, help="where an experiment has a choice (both)")
    add("-n", "--rounds", type=within(int, 1, 1000), default=9, help="(9)")
    add("-t", "--seconds", type=within(float, 0.01, 3600), default=0.5, help="of each timed load (0.5)")
    add("--disk-mib", type=within(int, 16, 1 << 20), default=512, help="a disk that holds data (512)")
    add("--file-dir", type=Path, default=Path("/var/tmp"), metavar="DIR", help="for scratch files (/var/tmp)")
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="where weft was built (build)")
    return parser


def _settle(args: argparse.Namespace) -> Settings:
    offered = [contenders.from_argument(text) for text in args.contender]
    offered += [entry for path in args.contenders for entry in contenders.from_file(path)]
    target_cpus, initiator_cpus = machine.divide_cpus([], [])
    return Settings(
        contenders=contenders.choose(offered or contenders.DEFAULTS[:1], args.only, args.build),
        perf=args.build.absolute() / "bin/nvme_perf",
        target_cpu=target_cpus[0],
        initiator_cpu=(initiator_cpus or target_cpus)[0],
        rounds=args.rounds,
        seconds=args.seconds,
        bases=args.base or BASES,
        file_dir=args.file_dir,
        disk_mib=args.disk_mib,
        **{name: getattr(args, name) for name in OWN_SIZES if name in args},
    )


def run(args: argparse.Namespace, experiments: Experiments) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch files go
    try:
        settings = _settle(args)
        for experiment in (experiments[name] for name in args.experiment or experiments):
            header, *rows = experiment(settings)
            print(f"{experiment.__doc__}\n\n{table(header, rows, text_columns=2)}\n", flush=True)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def main() -> int:
    parser = common_flags("volumes", EXPERIMENTS)
    add = parser.add_argument
    add("--snapshots", type=within(int, 1, 4096), default=256, help="in steady (256)")
    add(
        "--mapped-gib",
        type=within(int, 1, 1024),
        default=1024,
        help="in calls; restart has 16 times this (1024)",
    )
    add("--volumes", type=within(int, 3, 4096), default=1000, help="in restart (1000)")
    add("--written-gib", type=within(int, 1, 4096), default=128, help="in memory (128)")
    return run(parser.parse_args(), EXPERIMENTS)
