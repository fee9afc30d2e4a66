"""What hosts keep while a disk is copied, and how much a returning base gets."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import cycle

from ..errors import BenchError
from ..initiator import FILL_PATIENCE_S
from ..results import Outcome, Sample
from ..target import BLOCK_BYTES
from ..volumes.cells import spread, thousands
from ..volumes.rig import DEPTH, KIB, MIB, Rig, Settings, rigs_of, take_turns
from .arrays import add_mirror, array, export_filled, is_healthy, join, settle, wait_until, wefts_of

RETURN_FACTOR = 4  # the disk is so many times as large as what its base misses

# Whether the copy has ended.
HasEnded = Callable[[], bool]


def _completed(rig: Rig) -> int:
    return sum(group["completed_nvme_io"] for group in rig.call("nvmf_get_stats")["poll_groups"])


def _watch(rig: Rig, has_ended: HasEnded) -> tuple[float, float]:
    """The hosts' IOPS until then, and the seconds."""
    began, before = time.monotonic(), _completed(rig)
    wait_until(has_ended, "a copy")
    ios, seconds = _completed(rig) - before, time.monotonic() - began
    return ios / seconds, seconds


def _copy_under_load(
    settings: Settings, rig: Rig, trid: str, pattern: str, begin: Callable[[], HasEnded]
) -> Sample:
    with rig.target.running():
        idle = _completed(rig)
        flags = f"-w rand{pattern} -o 4K -q {DEPTH} -t {2 * FILL_PATIENCE_S}"
        with closing(settings.start_load(trid, flags)):
            wait_until(lambda: _completed(rig) > idle + 10 * DEPTH, "the start of the load")
            warm, until = _completed(rig) + DEPTH, time.monotonic() + settings.seconds
            before, _ = _watch(rig, lambda: _completed(rig) > warm and time.monotonic() > until)
            during, seconds = _watch(rig, begin())
    return {"iops": before, "kept": during / before, "speed": settings.disk_mib / seconds}


def _rows(case: str, found: dict[str, Outcome]) -> Iterator[list[str]]:
    for name, outcome in found.items():
        yield [
            case,
            name,
            thousands(outcome),
            spread(outcome.values("kept")),
            spread(outcome.values("speed")),
        ]


def _header() -> list[str]:
    return ["Case", "Contender", "Thousand IOPS before", "During ÷ before", "MiB/s copied"]


def _replace_base(rig: Rig) -> HasEnded:
    rig.call("bdev_raid_remove_base_bdev", name="disk1")
    rig.call("bdev_raid_add_base_bdev", raid_bdev="disk", base_bdev="disk1")
    return partial(is_healthy, rig, "disk")


def _rebuild_once(settings: Settings, disks: dict[str, tuple[Rig, str]], pattern: str, name: str) -> Sample:
    rig, trid = disks[name]
    return _copy_under_load(settings, rig, trid, pattern, partial(_replace_base, rig))


def rebuild(settings: Settings) -> Iterator[list[str]]:
    """4 KiB random I/O during the rebuild of a two-way mirror, against that of the healthy mirror"""
    yield _header()
    for base in settings.bases:
        with rigs_of(settings) as rigs:
            disks = {}
            for name, rig in rigs.items():
                with rig.target.running():
                    add_mirror(rig, base, "disk", settings.disk_mib, has_superblock=False)
                    disks[name] = rig, export_filled(settings, rig, "disk")
            for pattern in "read", "write":
                measure = partial(_rebuild_once, settings, disks, pattern)
                yield from _rows(f"{base}, {pattern}", take_turns(settings.rounds, list(rigs), measure))


def _move_on(rig: Rig, destinations: Iterator[str]) -> HasEnded:
    def has_ended() -> bool:
        last = rig.call("nvmf_subsystem_get_moves")[-1]
        if last["state"] in ("cancelled", "failed", "interrupted"):
            raise BenchError(f"a move has ended early: {last.get('reason')}")
        return bool(last["state"] == "completed")

    [nqn] = (each["nqn"] for each in rig.call("nvmf_get_subsystems") if each.get("namespaces"))
    rig.call("nvmf_subsystem_move_ns", nqn=nqn, nsid=1, bdev_name=next(destinations))
    return has_ended


def _move_once(
    settings: Settings, disks: dict[str, tuple[Rig, str, Iterator[str]]], pattern: str, name: str
) -> Sample:
    rig, trid, destinations = disks[name]
    return _copy_under_load(settings, rig, trid, pattern, partial(_move_on, rig, destinations))


def move(settings: Settings) -> Iterator[list[str]]:
    """4 KiB random I/O while a namespace moves between two disks of one kind, against that before the move"""
    yield _header()
    for base in settings.bases:
        with wefts_of(settings) as rigs:
            disks: dict[str, tuple[Rig, str, Iterator[str]]] = {}
            for name, rig in rigs.items():
                with rig.target.running():
                    for bdev in "here", "there":
                        rig.add_base(base, bdev, settings.disk_mib)
                    disks[name] = rig, export_filled(settings, rig, "here"), cycle(["there", "here"])
            for pattern in ("read", "write") if rigs else ():
                measure = partial(_move_once, settings, disks, pattern)
                yield from _rows(f"{base}, {pattern}", take_turns(settings.rounds, list(rigs), measure))


def _miss_writes(settings: Settings, rig: Rig, trid: str, pattern: str, io_bytes: int) -> float:
    """Returns the MiB that the second base is written when it is back, its superblock included."""
    wait_until(lambda: array(rig, "disk")["mirror"]["dirty_bytes"] == 0, "the clearing of the bitmap")
    rig.call("bdev_passthru_delete", name="door")
    settings.run_load(trid, f"-w {pattern} -o {io_bytes} -q 8 -d {settings.missed_mib * MIB // io_bytes}")
    before = rig.bytes_written("second")
    rig.call("bdev_passthru_create", name="door", base_bdev_name="second")
    settle(rig, "disk")
    return (rig.bytes_written("second") - before) / MIB


def returning(settings: Settings) -> Iterator[list[str]]:
    """What a base of a full mirror is written when it returns"""
    yield ["Missed", "Contender", "MiB missed", "MiB written", "Written ÷ missed"]
    cases = ("in order, 128 KiB", "write", 128 * KIB), ("random, 4 KiB", "randwrite", BLOCK_BYTES)
    with wefts_of(settings) as rigs:
        for name, rig in rigs.items():
            with rig.target.running():
                for bdev in "first", "second":
                    rig.add_base("ram", bdev, RETURN_FACTOR * settings.missed_mib)
                rig.call("bdev_passthru_create", name="door", base_bdev_name="second")
                trid = export_filled(settings, rig, join(rig, "disk", ["first", "door"]))
                for case, pattern, io_bytes in cases:
                    written = _miss_writes(settings, rig, trid, pattern, io_bytes)
                    figures = settings.missed_mib, written, written / settings.missed_mib
                    yield [case, name, *(spread([each]) for each in figures)]
