"""The memory that maps take. The base drops the data, so a host can write more than any disk here holds."""

from collections.abc import Iterator
from contextlib import closing

from crowd import resident_bytes

from ..tables import figure
from .rig import CHUNK_BYTES, CLUSTER_BYTES, GIB, KIB, MIB, TIB, Rig, Settings


def _used_bytes(rig: Rig) -> int:
    [store] = rig.call("bdev_lvol_get_lvstores")
    return int(store["total_data_clusters"] - store["free_clusters"]) * CLUSTER_BYTES


def _write(settings: Settings, trid: str, size_mib: int, is_fragmented: bool) -> float:
    """Returns the number of writes. Two for each chunk reach 86% of them, in no order."""
    scattered = f"-w randwrite -o 4K -q 127 -d {2 * size_mib * MIB // CHUNK_BYTES}"
    return settings.run_load(trid, scattered if is_fragmented else "-w write -o 128K -q 8 -d 100%")["writes"]


def _measure(settings: Settings, rig: Rig, is_fragmented: bool) -> list[float]:
    """A smaller volume goes first, so that the buffers, the queues and the log have been touched."""
    sizes_mib = [settings.written_gib * GIB // MIB // part for part in (8, 1)]
    rig.add_store("sink", "store", sum(sizes_mib))
    marks = []
    for number, size_mib in enumerate(sizes_mib):
        trid = rig.target.trid(rig.target.export(rig.add_volume("store", f"volume{number}", size_mib)))
        writes = _write(settings, trid, size_mib, is_fragmented)
        marks.append((_used_bytes(rig), resident_bytes(rig.target.pid), rig.bytes_written("store")))
    used, memory, written = (after - before for before, after in zip(*marks, strict=True))
    return [used / GIB, memory / MIB, memory / MIB / (used / TIB), written / KIB / writes]


def memory(settings: Settings) -> Iterator[list[str]]:
    """The growth of the target's resident memory as a host writes a thin volume"""
    yield [
        "Case",
        "Contender",
        "GiB mapped",
        "MiB",
        "MiB for each TiB",
        "KiB written to the base for each write",
    ]
    for case, is_fragmented in ("128 KiB in order", False), ("4 KiB at random", True):
        for name in settings.contenders:
            with closing(Rig(settings, name)) as rig, rig.target.running():
                yield [case, name, *map(figure, _measure(settings, rig, is_fragmented))]
