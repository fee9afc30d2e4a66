"""Takes the contenders through the cases, in turn and round after round."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from . import fio, machine, tls
from .contenders import FIO, FIO_ON_BDEV
from .errors import BenchError, Unavailable
from .initiator import HERE, Initiator
from .measure import derive, measure
from .plan import FILE_DISKS, Case
from .progress import Progress
from .results import Method, Outcome, Point, Results, Sample
from .target import Portal, Target

DEFAULT_QUEUES, MANY_QUEUES = 127, 1024  # for each controller
ENOUGH_S = 5


@dataclass(frozen=True)
class Setup:
    """Cases with the same one share running targets."""

    target_cores: int
    subsystems: int
    many_queues: bool
    tls: bool


@dataclass(frozen=True)
class Track:
    initiator: Initiator
    portal: Portal
    file_directory: Path
    bdev_engine: Path


class Heat:
    """The targets of one setup. Each starts, and gets its disks, when first needed."""

    def __init__(self, results: Results, track: Track, setup: Setup) -> None:
        self._results, self._track, self._setup = results, track, setup
        self._method = results.method
        self._targets: dict[str, tuple[Target, dict[str, list[str]]]] = {}
        self._broken: dict[str, BenchError] = {}
        self._file: Path | None = None
        self._cleanup = ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def sample(self, name: str, case: Case) -> Sample:
        """On a busy machine a very short run may see nothing happen. It is then repeated for longer."""
        method = self._method
        while not ((sample := self._try(name, case, method))["iops"] and sample["cpu_cores"]):
            if method.seconds >= ENOUGH_S:
                raise BenchError(f"no I/O completed in {method.seconds:g} s")
            method = replace(method, seconds=4 * method.seconds)
        return derive(sample, case) | {"seconds": method.seconds}

    def _try(self, name: str, case: Case, method: Method) -> Sample:
        if name == FIO:
            with self._file_for(case) as path:
                return fio.measure_own_engine(case, method, path)
        if name == FIO_ON_BDEV:
            with self._file_for(case) as path:
                return fio.measure_bdev_engine(case, method, path, self._track.bdev_engine)
        if name not in self._targets:
            self._targets[name] = self._start(name), {}
        try:
            return self._sample_target(*self._targets[name], case, method)
        except BenchError:
            self._targets.pop(name)[0].close()  # who knows what state it is in
            raise

    def _sample_target(
        self, target: Target, exports: dict[str, list[str]], case: Case, method: Method
    ) -> Sample:
        with target.running(), ExitStack() as cleanup:
            if case.disk in FILE_DISKS:
                path = cleanup.enter_context(self._file_for(case))
                nqns = [cleanup.enter_context(target.exporting_file(case.disk, path))]
            else:
                nqns = exports[case.disk] = exports.get(case.disk) or self._export(target, case.disk)
            trids = [target.trid(nqn, case.tls) for nqn in nqns]
            return measure(target, trids, case, method, self._track.initiator)

    def _start(self, name: str) -> Target:
        if name in self._broken:
            raise self._broken[name]
        contenders = self._results.contenders
        index = list(contenders).index(name)
        cpus = self._method.target_cpus[: self._setup.target_cores]
        transport = {"max_io_qpairs_per_ctrlr": MANY_QUEUES} if self._setup.many_queues else {}
        try:
            target = self._cleanup.enter_context(
                closing(Target(name, contenders[name], cpus, self._portal(index), transport))
            )
            if self._setup.tls:
                key = self._cleanup.enter_context(tls.key_file())
                with target.running():
                    target.offer_tls(self._portal(len(contenders) + index), key)
        except BenchError as error:
            self._broken[name] = error
            raise
        self._results.contender_versions[name] = target.version
        return target

    def _portal(self, index: int) -> Portal:
        portal = self._track.portal
        return replace(portal, port=portal.port + index) if portal.port else portal

    def _export(self, target: Target, disk: str) -> list[str]:
        count = self._setup.subsystems
        kind = "malloc" if disk == "ram" else "null"
        nqns = [
            target.export_memory(kind, f"{disk}{n}", self._method.disk_mib // count) for n in range(count)
        ]
        if disk == "ram":
            self._track.initiator.fill([target.trid(nqn) for nqn in nqns], target.completed_io)
        return nqns

    @contextmanager
    def _file_for(self, case: Case) -> Iterator[Path]:
        directory, size_mib = self._track.file_directory, self._method.disk_mib
        if case.sparse:
            with fio.sparse_file(directory, size_mib) as path:
                yield path
            return
        if not self._file:
            self._file = self._cleanup.enter_context(fio.scratch_file(directory, size_mib))
        yield self._file


def _obstacle(case: Case, results: Results, initiator: Initiator) -> str:
    method = results.method
    if case.target_cores > len(method.target_cpus):
        return f"the target has only {_cores(len(method.target_cpus))}"
    if case.initiator_cores > (usable := initiator.usable_cores(case.subsystems)):
        return f"the initiator has only {_cores(usable)}"
    if case.disk == "ram" and method.disk_mib * len(results.contenders) > machine.free_memory_mib():
        return "the RAM disks of all contenders do not fit in memory: lower --disk-mib"
    if method.transport != "TCP" and (case.header_digest or case.data_digest):
        return "only TCP has digests"
    if case.tls and method.transport != "TCP":
        return "only TCP has TLS"
    if case.tls and list(initiator.cpus) != [HERE]:
        return "an initiator on another machine cannot read the key's file"
    if initiator.is_spdk and case.pause_s:
        return "SPDK's perf cannot pause between I/Os"
    return ""


def _cores(count: int) -> str:
    return f"{count} core{'' if count == 1 else 's'}"


def enter(results: Results, track: Track) -> None:
    """Gives each point either its contenders or the reason why it cannot run here."""
    for experiment in results.experiments.values():
        for point in experiment.points:
            names = list(results.contenders)
            if point.case.disk in FILE_DISKS:
                names += [FIO, FIO_ON_BDEV] if track.bdev_engine.exists() else [FIO]
            point.skipped = _obstacle(point.case, results, track.initiator)
            point.outcomes = {} if point.skipped else {name: Outcome() for name in names}


def _heats(results: Results) -> dict[Setup, list[tuple[str, Point]]]:
    heats: dict[Setup, list[tuple[str, Point]]] = {}
    for name, experiment in results.experiments.items():
        points = [point for point in experiment.points if not point.skipped]
        many_queues = any(point.case.queues_per_controller > DEFAULT_QUEUES for point in points)
        has_tls = any(point.case.tls for point in points)
        for point in points:
            setup = Setup(point.case.target_cores, point.case.subsystems, many_queues, has_tls)
            heats.setdefault(setup, []).append((name, point))
    return heats


def count_measurements(results: Results) -> int:
    points = [point for experiment in results.experiments.values() for point in experiment.points]
    return results.method.rounds * sum(len(point.outcomes) for point in points)


def _attempt(heat: Heat, name: str, point: Point) -> str:
    outcome = point.outcomes[name]
    try:
        sample = heat.sample(name, point.case)
    except Unavailable as reason:
        outcome.skipped = str(reason)
        return f"not run: {reason}"
    except (BenchError, OSError) as error:
        outcome.error = str(error)
        return f"FAILED: {error}"
    outcome.samples.append({key: float(f"{value:.6g}") for key, value in sample.items()})
    latency = f", {sample['mean_us']:,.1f} µs" if "mean_us" in sample else ""
    return f"{sample['iops']:,.0f} IOPS{latency}, {sample['cpu_cores']:.2f} cores"


def run(results: Results, track: Track, save: Callable[[], None]) -> None:
    method = results.method
    progress = Progress(count_measurements(results), method.seconds + method.warm_up_s)
    for setup, points in _heats(results).items():
        with closing(Heat(results, track, setup)) as heat:
            for round_index in range(method.rounds):
                for experiment, point in points:
                    names = list(point.outcomes)
                    first = round_index % len(names)
                    for name in names[first:] + names[:first]:
                        if point.outcomes[name].skipped or point.outcomes[name].error:
                            progress.drop(1)
                            continue
                        progress.begin(f"{experiment}:{point.case.name}, round {round_index + 1}, {name}")
                        progress.end(_attempt(heat, name, point))
                save()
    results.finished = True
