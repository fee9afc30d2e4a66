"""How fast a healthy mirror and a crypto bdev are, and what a mirror's bitmap costs."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from ..results import Sample
from ..tables import NONE
from ..volumes.cells import ratios, thousands
from ..volumes.rig import MIB, Rig, Settings, rigs_of, take_turns
from .arrays import add_mirror, export_filled, wefts_of


def _rate(
    settings: Settings, disks: dict[tuple[str, str], tuple[Rig, str]], pattern: str, key: tuple[str, str]
) -> Sample:
    rig, trid = disks[key]
    with rig.target.running():
        return settings.rate(trid, f"rand{pattern}")


def _header(settings: Settings, disk: str) -> list[str]:
    return [
        "Case",
        "Contender",
        "Bare base",
        disk,
        f"{disk} ÷ base",
        f"{next(iter(settings.contenders))} ÷ this",
    ]


def _compare(settings: Settings, case: str, add_disks: Callable[[Rig], None]) -> Iterator[list[str]]:
    """Of the bdevs "bare" and "disk"."""
    with rigs_of(settings) as rigs:
        disks: dict[tuple[str, str], tuple[Rig, str]] = {}
        for name, rig in rigs.items():
            with rig.target.running():
                add_disks(rig)
                disks |= {
                    (name, bdev): (rig, export_filled(settings, rig, bdev)) for bdev in ("bare", "disk")
                }
        for pattern in "read", "write":
            found = take_turns(settings.rounds, list(disks), partial(_rate, settings, disks, pattern))
            for name in rigs:
                bare, disk, first = found[name, "bare"], found[name, "disk"], found[next(iter(rigs)), "disk"]
                cells = [thousands(bare), thousands(disk), ratios(disk, bare), ratios(first, disk)]
                yield [f"{case}, {pattern}", name, *cells]


def _add_mirror(settings: Settings, base: str, rig: Rig) -> None:
    rig.add_base(base, "bare", settings.disk_mib)
    add_mirror(rig, base, "disk", settings.disk_mib)


def mirror(settings: Settings) -> Iterator[list[str]]:
    """4 KiB random I/O on a healthy two-way mirror, in thousands of IOPS"""
    yield _header(settings, "Mirror")
    for base in settings.bases:
        yield from _compare(settings, base, partial(_add_mirror, settings, base))


def _add_crypto(settings: Settings, block_size: int, rig: Rig) -> None:
    for name in "bare", "base":
        size = {"num_blocks": settings.disk_mib * MIB // block_size, "block_size": block_size}
        rig.call("bdev_malloc_create", name=name, **size)
    halves = {half: os.urandom(32).hex() for half in ("key", "key2")}
    rig.call("accel_crypto_key_create", name="key", cipher="AES_XTS", **halves)
    rig.call("bdev_crypto_create", base_bdev_name="base", name="disk", key_name="key")


def crypto(settings: Settings) -> Iterator[list[str]]:
    """4 KiB random I/O on a RAM disk that is encrypted with AES-256, in thousands of IOPS"""
    yield _header(settings, "Encrypted")
    for size in 4096, 512:
        yield from _compare(settings, f"blocks of {size}", partial(_add_crypto, settings, size))


def _own_writes(rig: Rig, name: str) -> tuple[int, int]:
    """The writes that a mirror has taken, and those beyond them that its first base has."""
    writes = {each["name"]: each["num_write_ops"] for each in rig.call("bdev_get_iostat")["bdevs"]}
    return writes[name], writes[f"{name}0"] - writes[name]


def _write(settings: Settings, rig: Rig, trids: dict[str, str], pattern: str, name: str) -> Sample:
    """A first load marks whatever regions have been cleared since the last turn."""
    settings.rate(trids[name], pattern)
    before = _own_writes(rig, name)
    sample = settings.rate(trids[name], pattern)
    of_hosts, own = (now - then for now, then in zip(_own_writes(rig, name), before, strict=True))
    return sample | {"own_per_million": own * 1e6 / of_hosts}


def bitmap(settings: Settings) -> Iterator[list[str]]:
    """4 KiB writes to a mirror with a stored bitmap and without one, in thousands of IOPS"""
    yield ["Case", "Contender", "With", "Without", "With ÷ without", "Bitmap writes in a million"]
    for base in settings.bases:
        with wefts_of(settings) as rigs:
            for name, rig in rigs.items():
                with rig.target.running():
                    yield from ([case, name, *cells] for case, *cells in _bitmap_rows(settings, rig, base))


def _bitmap_rows(settings: Settings, rig: Rig, base: str) -> Iterator[list[str]]:
    """Only a mirror of RAM disks can do without a stored bitmap."""
    mirrors = [add_mirror(rig, base, "with", settings.disk_mib)]
    if base == "ram":
        mirrors.append(add_mirror(rig, base, "without", settings.disk_mib, has_superblock=False))
    trids = {name: export_filled(settings, rig, name) for name in mirrors}
    for pattern, order in ("randwrite", "random"), ("write", "in order"):
        found = take_turns(settings.rounds, mirrors, partial(_write, settings, rig, trids, pattern))
        stored, other = found["with"], found.get("without")
        cells = [thousands(other), ratios(stored, other)] if other else [NONE, NONE]
        yield [
            f"{base}, {order}",
            thousands(stored),
            *cells,
            f"{median(stored.values('own_per_million')):.0f}",
        ]
