"""From the command line to the files."""

import resource
import shlex
import signal
import sys
from argparse import Namespace
from datetime import datetime
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path

from . import contenders, machine, options, plan, race, tables
from .errors import BenchError
from .initiator import HERE, Initiator, ask_cpus
from .results import VERSION, Experiment, Method, Point, Results, load
from .target import Portal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
INTERRUPTED = 130


def _say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr)


def _interrupt(*_: object) -> None:
    """Only once, so that nothing cuts the clean-up short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _place(args: Namespace) -> tuple[list[int], Initiator]:
    """The target's CPUs, and the initiator."""
    target_cpus = machine.parse_cpus(args.target_cpus) if args.target_cpus else []
    given = machine.parse_cpus(args.initiator_cpus) if args.initiator_cpus else []
    own_perf = shlex.quote(str(args.build.absolute() / "bin/nvme_perf"))
    command = contenders.split_command(args.spdk_perf or args.perf or own_perf)
    remote_shell = contenders.split_command(args.remote_shell)
    contenders.require_program(remote_shell[0] if args.host else command[0])
    if args.host:
        target_cpus = target_cpus or machine.free_cores()
        cpus = {host: given or ask_cpus(remote_shell, host) for host in args.host}
    else:
        target_cpus, given = machine.divide_cpus(target_cpus, given)
        machine.require_cpus(given)
        cpus = {HERE: given}
    machine.require_cpus(target_cpus)
    return target_cpus, Initiator(command, bool(args.spdk_perf), remote_shell, cpus)


def _portal(args: Namespace) -> Portal:
    if args.address.is_unspecified or (args.address.is_loopback and args.transport == "RDMA"):
        raise BenchError(
            f"--address must be one at which initiators reach this machine over {args.transport}"
        )
    portal = Portal(args.transport, str(args.address), args.port)
    try:
        portal.params()
    except OSError as error:
        raise BenchError(f"--address {args.address} is not this machine's: {error.strerror}") from None
    return portal


def _prepare(args: Namespace) -> tuple[Results, race.Track]:
    offered = [contenders.from_argument(text) for text in args.contender]
    offered += [entry for path in args.contenders for entry in contenders.from_file(path)]
    chosen = contenders.choose(offered or contenders.DEFAULTS, args.only, args.build)
    portal = _portal(args)
    target_cpus, initiator = _place(args)
    plans = plan.all_plans(max(len(target_cpus), 1), max(initiator.usable_cores(plan.REPORT_SUBSYSTEMS), 1))
    experiments = {
        name: Experiment(selected.title, selected.x_label, [Point(case) for case in selected.cases])
        for name, selected in plan.select(plans, args.experiments, args.cases).items()
    }
    seconds, warm_up_s = initiator.fit_times(args.seconds, args.warm_up)
    method = Method(
        transport=portal.transport,
        address=portal.address,
        initiator=shlex.join([Path(initiator.command[0]).name, *initiator.command[1:]]),
        target_cpus=target_cpus,
        initiator_cpus=initiator.cpus,
        rounds=args.rounds,
        seconds=seconds,
        warm_up_s=warm_up_s,
        disk_mib=args.disk_mib,
    )
    started = datetime.now().astimezone().isoformat(" ", "seconds")
    results = Results(VERSION, started, False, machine.describe(), method, chosen, {}, experiments)
    track = race.Track(initiator, portal, args.file_dir, args.build.absolute() / "lib/weft_bdev.so")
    race.enter(results, track)
    return results, track


def _list(results: Results) -> None:
    for name, experiment in results.experiments.items():
        for point in experiment.points:
            print(f"{name}:{point.case.name}" + (f" (cannot run: {point.skipped})" if point.skipped else ""))
    count = race.count_measurements(results)
    print(
        f"{count} measurements, at least {count * (results.method.seconds + results.method.warm_up_s):.0f} s"
    )


def _render(results: Results, directory: Path, plot_format: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    drawn = {}
    if plot_format != "none" and not find_spec("matplotlib"):
        _say("there are no plots, because matplotlib is not installed; --render can add them later")
    elif plot_format != "none":
        from . import plots

        for name, experiment in results.experiments.items():
            if plots.draw(experiment, directory / f"{name}.{plot_format}"):
                drawn[name] = f"{name}.{plot_format}"
    text = tables.markdown(results, drawn)
    (directory / "results.md").write_text(text, encoding="utf-8")
    print(text)
    _say(f"the results are in {directory}")


def _race(args: Namespace, results: Results, track: race.Track) -> int:
    directory = args.out or args.build / "bench" / datetime.now().strftime("%Y%m%d-%H%M%S")
    path = directory / "results.json"
    if path.exists():
        raise BenchError(f"{path} exists: remove it, or choose another --out")
    directory.mkdir(parents=True, exist_ok=True)
    results.save(path)
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)  # not every contender raises its own limit
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    try:
        race.run(results, track, lambda: results.save(path))
    except KeyboardInterrupt:
        _say("interrupted; keeping what has been measured")
    results.save(path)
    _render(results, directory, args.plots)
    if not results.finished:
        return INTERRUPTED
    points = [point for experiment in results.experiments.values() for point in experiment.points]
    if any(outcome.error for point in points for outcome in point.outcomes.values()):
        raise BenchError("some measurements failed")
    if not any(experiment.measured() for experiment in results.experiments.values()):
        raise BenchError("none of these cases can run here")
    return 0


def main() -> int:
    args = options.parse()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the tables are not ASCII, and a locale may be
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    try:
        if args.render:
            _render(load(args.render), args.out or args.render.parent, args.plots)
            return 0
        results, track = _prepare(args)
        if args.list:
            _list(results)
            return 0
        return _race(args, results, track)
    except (BenchError, OSError) as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
