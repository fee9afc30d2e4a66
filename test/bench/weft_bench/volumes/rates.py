"""How fast volumes are: on written blocks, and in the first writes after a snapshot."""

from collections.abc import Iterator
from functools import partial

from ..results import Sample
from .cells import ratios, spread, thousands
from .rig import CHUNK_BYTES, CLUSTER_BYTES, KIB, MIB, Rig, Settings, rigs_of, take_turns

CLONES = 16  # and each is written in this fraction of its places, so that few writes are not the first


def _stack_snapshots(settings: Settings, rig: Rig, volume: str, nqn: str) -> None:
    """They share as many writes as the volume has chunks."""
    writes = max(settings.disk_mib * MIB // CHUNK_BYTES // settings.snapshots, 1)
    for number in range(settings.snapshots):
        settings.run_load(rig.target.trid(nqn), f"-w randwrite -o 4K -q 1 -d {writes}")
        rig.snapshot(volume, f"snapshot{number}")


def _export_disks(settings: Settings, rig: Rig, base: str) -> dict[str, str]:
    size_mib = settings.disk_mib
    rig.add_base(base, "bare", size_mib)
    rig.add_store(base, "plain", size_mib)
    # With its usual clusters, SPDK would need 64 times the space for the snapshots' writes.
    rig.add_store(base, "deep", 3 * size_mib, CHUNK_BYTES)
    bdevs = {"bare": "bare"} | {
        store: rig.add_volume(store, "volume", size_mib) for store in ("plain", "deep")
    }
    nqns = {disk: rig.target.export(bdev) for disk, bdev in bdevs.items()}
    for nqn in nqns.values():
        settings.fill(rig.target.trid(nqn))
    _stack_snapshots(settings, rig, bdevs["deep"], nqns["deep"])
    return {disk: rig.target.trid(nqn) for disk, nqn in nqns.items()}


def _rate(
    settings: Settings,
    rigs: dict[str, Rig],
    trids: dict[tuple[str, str], str],
    pattern: str,
    key: tuple[str, str],
) -> Sample:
    with rigs[key[0]].target.running():
        return settings.rate(trids[key], f"rand{pattern}")


def steady(settings: Settings) -> Iterator[list[str]]:
    """4 KiB random I/O on written blocks, in thousands of IOPS and as a share of the bare base's"""
    deep = f"Under {settings.snapshots} snapshots"
    yield ["Case", "Contender", "Bare base", "Volume", deep, "Volume ÷ base", f"{deep} ÷ base"]
    for base in settings.bases:
        with rigs_of(settings) as rigs:
            trids: dict[tuple[str, str], str] = {}
            for name, rig in rigs.items():
                with rig.target.running():
                    trids |= {(name, disk): trid for disk, trid in _export_disks(settings, rig, base).items()}
            for pattern in "read", "write":
                found = take_turns(
                    settings.rounds, list(trids), partial(_rate, settings, rigs, trids, pattern)
                )
                for name, rig in rigs.items():
                    bare, *volumes = (found[name, disk] for disk in ("bare", "plain", "deep"))
                    shares = [ratios(volume, bare) for volume in volumes]
                    yield [f"{base}, {pattern}", name, *map(thousands, [bare, *volumes]), *shares]
                    if pattern == "read":  # which went through the snapshots; no write may be a first one
                        with rig.target.running():
                            settings.fill(trids[name, "deep"])


def _add_parent(settings: Settings, rig: Rig, base: str) -> None:
    rig.add_store(base, "store", 2 * settings.disk_mib + CLONES * CLUSTER_BYTES // MIB)
    volume = rig.add_volume("store", "volume", settings.disk_mib)
    settings.fill(rig.target.trid(rig.target.export(volume)))
    rig.snapshot(volume, "parent")


def _write_clones(settings: Settings, rigs: dict[str, Rig], count: int, depth: int, name: str) -> Sample:
    rig = rigs[name]
    places = settings.disk_mib * MIB // (CHUNK_BYTES if rig.is_weft else CLUSTER_BYTES)
    with rig.target.running():
        clones = [
            rig.call("bdev_lvol_clone", snapshot_name="store/parent", clone_name=f"c{i}")
            for i in range(count)
        ]
        nqn = rig.target.export(*clones)
        before = rig.bytes_written("store")
        flags = f"-w randwrite -o 4K -q {depth} -d {max(places // CLONES, 1)}"
        sample = settings.run_load(rig.target.trid(nqn), flags)
        sample["kib_each"] = (rig.bytes_written("store") - before) / KIB / sample["writes"]
        rig.call("nvmf_delete_subsystem", nqn=nqn)
        for clone in clones:
            rig.call("bdev_lvol_delete", name=clone)
    return sample


def first_writes(settings: Settings) -> Iterator[list[str]]:
    """First 4 KiB writes after a snapshot"""
    first = next(iter(settings.contenders))
    yield ["Case", "Contender", "Thousand IOPS", f"{first} ÷ this", "KiB written to the base for each"]
    for base in settings.bases:
        with rigs_of(settings) as rigs:
            for rig in rigs.values():
                with rig.target.running():
                    _add_parent(settings, rig, base)
            for count, depth in (CLONES, 8), (1, 1):
                found = take_turns(
                    settings.rounds, list(rigs), partial(_write_clones, settings, rigs, count, depth)
                )
                for name, outcome in found.items():
                    cells = [
                        thousands(outcome),
                        ratios(found[first], outcome),
                        spread(outcome.values("kib_each")),
                    ]
                    yield [f"{base}, depth {count * depth}", name, *cells]
