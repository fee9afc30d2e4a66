"""The experiments, as lists of cases."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from math import ceil, gcd

from .errors import BenchError

KIB = 1024
REPORT_SUBSYSTEMS = 14  # as in SPDK's reports
FILE_DISKS = ("aio", "uring")
PEAK = "peak"


@dataclass(frozen=True)
class Case:
    name: str
    io_bytes: int = 4 * KIB
    read_percent: int = 100
    random: bool = True
    depth: int = 127  # of each connection
    connections: int = 1  # for each pair of a subsystem and an initiator core
    subsystems: int = 1
    disk: str = "ram"  # or "null", or one of FILE_DISKS
    sparse: bool = False  # a file disk is new for each measurement, and has no data
    target_cores: int = 1
    initiator_cores: int = 1
    quiet_queues: int = 0
    header_digest: bool = False
    data_digest: bool = False
    tls: bool = False
    pause_s: float = 0
    metric: str = "iops"  # or "iops_per_core" or "mean_us"
    baseline: str = ""  # the case to compare it with, or PEAK for the best of its series
    series: str = ""
    x: int = 0

    @property
    def pattern(self) -> str:
        return ("rand" if self.random else "") + {100: "read", 0: "write"}.get(self.read_percent, "rw")

    @property
    def pairs(self) -> int:
        """Both initiators pair cores with subsystems in order, and whichever are fewer start over."""
        return max(self.subsystems, self.initiator_cores)

    @property
    def queues_per_controller(self) -> int:
        return self.connections * ceil(self.initiator_cores / self.subsystems) + self.quiet_queues


@dataclass(frozen=True)
class Plan:
    title: str
    cases: list[Case]
    x_label: str = ""


READ = Case("4k-read")
WRITE = Case("4k-write", read_percent=0)
MIXED = Case("4k-70/30", read_percent=70)
LARGE_READ = Case("128k-read", 128 * KIB, depth=8)
LARGE_WRITE = Case("128k-write", 128 * KIB, read_percent=0, depth=8)
SMALL = (READ, WRITE, MIXED)


def _at(load: Case, x: int) -> Case:
    return replace(load, name=f"{load.name}@{x}", series=load.name, x=x, subsystems=REPORT_SUBSYSTEMS)


def _depth_1(load: Case) -> Case:
    return replace(load, name=f"{load.name}-qd1", depth=1, disk="null", metric="mean_us")


def _core() -> list[Case]:
    return [
        *SMALL,
        replace(READ, name="4k-read-null", disk="null"),
        replace(READ, name="4k-read-4conn", connections=4),
        replace(READ, name="4k-read-16conn", connections=16, depth=32),
        LARGE_READ,
        LARGE_WRITE,
        _depth_1(READ),
    ]


def _target_cores(initiator_cores: int) -> list[Case]:
    sequential = [replace(load, name=f"{load.name}-seq", random=False) for load in (LARGE_READ, LARGE_WRITE)]
    cases = []
    for load in (*SMALL, *sequential):
        for cores in (1, 2, 4, 8, 16, 32, 64):
            case = replace(_at(load, cores), target_cores=cores, initiator_cores=initiator_cores)
            connections = cores // gcd(cores, case.pairs)  # so that every core gets as many
            cases.append(replace(case, connections=connections, depth=max(load.depth // connections, 2)))
    return cases


def _initiator_cores(target_cores: int) -> list[Case]:
    return [
        replace(_at(load, cores), target_cores=target_cores, initiator_cores=cores)
        for load in SMALL
        for cores in (1, 2, 4, 7, 14, 28)
    ]


def _connections(target_cores: int, initiator_cores: int) -> list[Case]:
    return [
        replace(
            _at(load, connections),
            connections=connections,
            depth=32,
            target_cores=min(target_cores, REPORT_SUBSYSTEMS),
            initiator_cores=min(initiator_cores, REPORT_SUBSYSTEMS),
            metric="iops_per_core",
            baseline=PEAK,
        )
        for load in SMALL
        for connections in (1, 2, 4, 8, 16)
    ]


def _windows() -> list[Case]:
    return [
        Case(f"{kib}k-{order}-{mix}", kib * KIB, read_percent, order == "rand", depth=32)
        for kib in (4, 64)
        for order in ("rand", "seq")
        for mix, read_percent in (("read", 100), ("write", 0), ("50/50", 50))
    ] + [Case("8k-rand-30/70", 8 * KIB, read_percent=30, depth=32)]


def _quiet() -> list[Case]:
    return [READ, replace(READ, name="4k-read-1000quiet", quiet_queues=1000, baseline=READ.name)]


def _sleep() -> list[Case]:
    awake = _depth_1(READ)
    return [READ, awake, replace(awake, name="4k-read-after-5ms", pause_s=0.005, baseline=awake.name)]


def _digests() -> list[Case]:
    cases = []
    for load in (READ, WRITE, LARGE_READ, LARGE_WRITE):
        header = replace(load, name=f"{load.name}-header", header_digest=True, baseline=load.name)
        cases += [load, header, replace(header, name=f"{load.name}-both", data_digest=True)]
    return cases


def _tls() -> list[Case]:
    cases = []
    for load in (READ, WRITE, LARGE_READ, LARGE_WRITE):
        cases += [load, replace(load, name=f"{load.name}-tls", tls=True, baseline=load.name)]
    return cases


def _files() -> list[Case]:
    loads = [replace(load, metric="iops_per_core") for load in (READ, WRITE)]
    loads.append(replace(WRITE, name="4k-write-sparse", sparse=True))
    return [replace(load, name=f"{disk}-{load.name}", disk=disk) for load in loads for disk in FILE_DISKS]


def all_plans(target_cores: int, initiator_cores: int) -> dict[str, Plan]:
    """The arguments are the cores that there are, for the experiments that use all of one side's."""
    return {
        "core": Plan("One target core", _core()),
        "target-cores": Plan("IOPS against target cores", _target_cores(initiator_cores), "target cores"),
        "initiator-cores": Plan(
            "IOPS against initiator cores", _initiator_cores(target_cores), "initiator cores"
        ),
        "latency": Plan("Latency at depth 1 on a null bdev", [_depth_1(load) for load in SMALL]),
        "connections": Plan(
            f"Many connections to {REPORT_SUBSYSTEMS} subsystems",
            _connections(target_cores, initiator_cores),
            "connections for each subsystem",
        ),
        "windows": Plan("The mix for Windows hosts", _windows()),
        "quiet": Plan("A busy queue beside quiet ones", _quiet()),
        "sleep": Plan("The cost of sleeping", _sleep()),
        "digests": Plan("Header digests, and both digests", _digests()),
        "tls": Plan("TLS with AES-128-GCM", _tls()),
        "files": Plan("File backends beside fio", _files()),
    }


def select(plans: dict[str, Plan], names: list[str], patterns: list[str]) -> dict[str, Plan]:
    """Either list may be empty, for all. A pattern matches CASE or EXPERIMENT:CASE."""
    for name in names:
        if name not in plans:
            raise BenchError(f"there is no experiment {name!r}, only {', '.join(plans)}")
    chosen, unused = {}, set(patterns)
    for name in names or plans:
        cases = []
        for case in plans[name].cases:
            matches = {
                p for p in patterns if fnmatchcase(f"{name}:{case.name}" if ":" in p else case.name, p)
            }
            unused -= matches
            if matches or not patterns:
                cases.append(case)
        if cases:
            chosen[name] = replace(plans[name], cases=cases)
    if unused:
        raise BenchError(f"no case of the chosen experiments matches {min(unused)!r}: see --list")
    return chosen
