"""What the experiments share: their settings, a target with a store, and taking turns."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .. import fio
from ..contenders import Contender
from ..initiator import FILL_PATIENCE_S
from ..machine import mask
from ..process import Process
from ..results import Outcome, Sample
from ..target import BLOCK_BYTES, Portal, Target

KIB, MIB, GIB, TIB = 1 << 10, 1 << 20, 1 << 30, 1 << 40
CHUNK_BYTES = 64 * KIB  # what a first write takes in weft
CLUSTER_BYTES = 4 * MIB
DEPTH = 127
ENOUGH_S = 5
CONCAT = {"raid_level": "concat", "strip_size_kb": 4096}
LOOPBACK = Portal("TCP", "127.0.0.1", 0)

Key = TypeVar("Key")


@dataclass(frozen=True)
class Settings:
    contenders: dict[str, Contender]
    perf: Path
    target_cpu: int
    initiator_cpu: int
    rounds: int
    seconds: float
    bases: list[str]
    file_dir: Path
    disk_mib: int
    # Each of these is for one benchmark only.
    snapshots: int = 0
    mapped_gib: int = 0
    volumes: int = 0
    written_gib: int = 0
    missed_mib: int = 0

    def start_load(self, trid: str, flags: str) -> Process:
        command = [str(self.perf), "--json", "-c", mask([self.initiator_cpu]), "-r", trid, *flags.split()]
        return Process("the initiator", command)

    def run_load(self, trid: str, flags: str) -> Sample:
        with closing(self.start_load(trid, flags)) as load:
            return figures_of(load)

    def rate(self, trid: str, pattern: str) -> Sample:
        """On a busy machine a very short run may see nothing happen. It is then repeated for longer."""
        for seconds in self.seconds, ENOUGH_S:
            flags = f"-w {pattern} -o 4K -q {DEPTH} -t {seconds} -a {seconds / 5}"
            if (sample := self.run_load(trid, flags))["iops"]:
                break
        return sample

    def fill(self, trid: str) -> None:
        self.run_load(trid, "-w write -o 128K -q 8 -d 100%")


def figures_of(load: Process) -> Sample:
    total = json.loads(load.output(FILL_PATIENCE_S))["total"]
    return {"iops": total["iops"], "writes": total["writes"], "longest_ms": total["latency_us"]["max"] / 1000}


class Rig:
    """A contender's target, which runs only inside `target.running()`."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings = settings
        self._cleanup = ExitStack()
        self.target = Target(name, settings.contenders[name], [settings.target_cpu], LOOPBACK, {})
        self.is_weft = "bdev_lvol_import_lvstore" in self.target.methods

    def close(self) -> None:
        with self._cleanup:
            self.target.close()

    def call(self, method: str, **params: Any) -> Any:
        return self.target.call(method, params or None)

    def add_base(self, kind: str, name: str, size_mib: int) -> None:
        """`kind` is "ram", "file", which has been written in full, or "sink", which drops nearly all data."""
        size = {"num_blocks": size_mib * MIB // BLOCK_BYTES, "block_size": BLOCK_BYTES}
        if kind == "ram":
            self.call("bdev_malloc_create", name=name, **size)
        elif kind == "file":
            path = self._cleanup.enter_context(fio.scratch_file(self._settings.file_dir, size_mib))
            self.call("bdev_aio_create", name=name, filename=str(path), block_size=BLOCK_BYTES)
        else:
            self.add_base("file", "head", size_mib // 1000 + 8)  # SPDK reads its metadata back
            self.call("bdev_null_create", name="tail", **size)
            self.call("bdev_raid_create", name=name, base_bdevs=["head", "tail"], **CONCAT)

    def add_store(self, kind: str, name: str, size_mib: int, cluster_bytes: int = CLUSTER_BYTES) -> None:
        """On a base of that name, with room for so much data. It never punches holes in a file."""
        self.add_base(kind, name, size_mib + size_mib // 8 + 64)
        self.call(
            "bdev_lvol_create_lvstore",
            bdev_name=name,
            lvs_name=name,
            cluster_sz=cluster_bytes,
            clear_method="none",
        )

    def add_volume(self, store: str, name: str, size_mib: int) -> str:
        params = {"lvs_name": store, "lvol_name": name, "size_in_mib": size_mib, "thin_provision": True}
        return str(self.call("bdev_lvol_create", **params))

    def snapshot(self, volume: str, name: str) -> str:
        return str(self.call("bdev_lvol_snapshot", lvol_name=volume, snapshot_name=name))

    def bytes_written(self, bdev: str) -> int:
        """A copy that the bdev cannot make by itself has already been counted as a write."""
        [counts] = [each for each in self.call("bdev_get_iostat")["bdevs"] if each["name"] == bdev]
        copies = self.call("bdev_get_bdevs", name=bdev)[0]["supported_io_types"]["copy"]
        return int(counts["bytes_written"] + (counts["bytes_copied"] if copies else 0))


@contextmanager
def rigs_of(settings: Settings) -> Iterator[dict[str, Rig]]:
    with ExitStack() as cleanup:
        yield {name: cleanup.enter_context(closing(Rig(settings, name))) for name in settings.contenders}


def take_turns(rounds: int, keys: list[Key], measure: Callable[[Key], Sample]) -> dict[Key, Outcome]:
    """Another goes first in each round."""
    outcomes = {key: Outcome() for key in keys}
    for index in range(rounds):
        first = index % len(keys)
        for key in keys[first:] + keys[:first]:
            outcomes[key].samples.append(measure(key))
    return outcomes
