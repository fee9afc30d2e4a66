"""Stores that map more than any disk here holds: SPDK's format in sparse files, which weft imports."""

import json
import os
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from crowd import resident_bytes
from spdk_store import SpdkStore

from ..contenders import split_command
from ..machine import mask
from ..process import Process
from ..results import Sample
from ..tables import NONE
from ..target import BLOCK_BYTES, PATIENCE_S, wait_for_socket
from .cells import spread
from .rig import CLUSTER_BYTES, CONCAT, GIB, LOOPBACK, MIB, Rig, Settings, figures_of, take_turns

NQN = "nqn.2026-01.org.example:bench-restart"
POLL_S = 0.002
WARM_UP_S = 0.1
LOAD = f"-w randrw -M 70 -o 4K -q 8 -a {WARM_UP_S}"

Call = dict[str, Any]


def call(method: str, **params: Any) -> Call:
    """SPDK refuses empty parameters where it wants none."""
    return {"method": method, "params": params} if params else {"method": method}


@dataclass(frozen=True)
class Disk:
    directory: Path
    calls: list[Call]  # that make its bdev
    volumes: list[str]  # by UUID


@contextmanager
def _mapped_disk(settings: Settings, count: int, volume_bytes: int) -> Iterator[Disk]:
    """With room for one more volume. It has three parts, as a file in ext4 must be under 16 TiB."""
    clusters = -(-volume_bytes // CLUSTER_BYTES)
    part_bytes = ((count + 1) * clusters * 101 // 300 + count + 256) * CLUSTER_BYTES
    with tempfile.TemporaryDirectory(dir=settings.file_dir, prefix="weft-bench-") as directory:
        paths = [Path(directory, f"part{number}").absolute() for number in range(3)]
        store = SpdkStore(3 * part_bytes, CLUSTER_BYTES, BLOCK_BYTES, name="store", clean=True)
        volumes = [store.add(f"volume{number}", clusters).uuid for number in range(count)]
        store.write(paths[0])
        for path in paths:
            with path.open("ab") as file:
                file.truncate(part_bytes)
                os.fsync(file.fileno())
        calls = [
            call("bdev_aio_create", name=path.name, filename=str(path), block_size=BLOCK_BYTES)
            for path in paths
        ]
        parts = [path.name for path in paths]
        calls.append(call("bdev_raid_create", name="disk", base_bdevs=parts, **CONCAT))
        yield Disk(Path(directory), [*calls, call("bdev_wait_for_examine")], volumes)


def _open(rig: Rig, disk: Disk) -> None:
    if rig.is_weft:
        rig.call("bdev_skip_examine", name="part0")  # which begins as the whole store does
    for each in disk.calls:
        rig.target.call(**each)
    if rig.is_weft:
        rig.call("bdev_lvol_import_lvstore", bdev_name="disk")


@contextmanager
def _under_load(settings: Settings, rig: Rig, nqn: str, seconds: float) -> Iterator[Process]:
    before = rig.target.completed_io()
    with closing(settings.start_load(rig.target.trid(nqn), f"{LOAD} -t {seconds}")) as load:
        while rig.target.completed_io() == before and not load.ends_within(POLL_S):
            pass
        yield load


# ---- Calls ----


def _time_calls(settings: Settings, name: str) -> Sample:
    """SPDK's inflate is left out, because it would copy every cluster."""
    sample = {}
    with (
        _mapped_disk(settings, 1, settings.mapped_gib * GIB) as disk,
        closing(Rig(settings, name)) as rig,
        rig.target.running(),
    ):
        _open(rig, disk)
        [volume] = disk.volumes
        nqn = rig.target.export(volume)
        steps = {
            "snapshot": call("bdev_lvol_snapshot", lvol_name=volume, snapshot_name="snapshot"),
            "none": call("spdk_get_version"),  # the harness too takes a core from one side when it calls
            "clone": call("bdev_lvol_clone", snapshot_name="store/snapshot", clone_name="clone"),
        } | ({"inflate": call("bdev_lvol_inflate", name=volume)} if rig.is_weft else {})
        for step, request in steps.items():
            with _under_load(settings, rig, nqn, settings.seconds) as load:
                load.ends_within(WARM_UP_S + settings.seconds / 4)
                began = time.perf_counter()
                rig.target.call(**request)
                sample[f"{step} ms"] = 1000 * (time.perf_counter() - began)
                sample[f"{step} longest ms"] = figures_of(load)["longest_ms"]
    return sample


def calls(settings: Settings) -> Iterator[list[str]]:
    """Calls on a mapped volume under load, in ms"""
    yield ["Call", "Contender", "The call", "Longest I/O", "The same with a call that does nothing"]
    found = take_turns(settings.rounds, list(settings.contenders), partial(_time_calls, settings))
    for step in "snapshot", "clone", "inflate":
        for name, outcome in found.items():
            keys = [f"{step} ms", f"{step} longest ms", "none longest ms"]
            yield [
                step,
                name,
                *(spread(outcome.values(key)) if outcome.values(keys[0]) else NONE for key in keys),
            ]


# ---- Restarting ----


def _write_config(disk: Disk, listener: dict[str, str]) -> Path:
    """The host gets a last subsystem with only two volumes, because it identifies all that it sees."""
    first, *others, last = disk.volumes
    exports = [call("nvmf_create_transport", trtype="TCP")]
    for nqn, volumes in (f"{NQN}-others", others), (NQN, [first, last]):
        exports.append(
            call("nvmf_create_subsystem", nqn=nqn, allow_any_host=True, max_namespaces=len(volumes))
        )
        exports += [call("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": each}) for each in volumes]
    exports.append(call("nvmf_subsystem_add_listener", nqn=NQN, listen_address=listener))
    sections = [{"subsystem": "bdev", "config": disk.calls}, {"subsystem": "nvmf", "config": exports}]
    path = disk.directory / "config.json"
    path.write_text(json.dumps({"subsystems": sections}))
    return path


def _kill_under_load(settings: Settings, name: str, disk: Disk) -> int:
    """Amid first writes, so that there is something to recover. Returns its memory at the start."""
    with closing(Rig(settings, name)) as rig, rig.target.running():
        empty_bytes = resident_bytes(rig.target.pid)
        _open(rig, disk)
        rig.snapshot(disk.volumes[0], "snapshot")
        with _under_load(settings, rig, rig.target.export(disk.volumes[0]), PATIENCE_S) as load:
            load.ends_within(settings.seconds)
            os.kill(rig.target.pid, signal.SIGKILL)
    return empty_bytes


def _await_listener(target: Process, port: int) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline and not target.ends_within(POLL_S):
        with suppress(ConnectionRefusedError), socket.create_connection((LOOPBACK.address, port)):
            return
    raise target.failure("did not serve again")


def _time_restart(settings: Settings, name: str) -> Sample:
    volume_bytes = -(-16 * settings.mapped_gib * GIB // settings.volumes)
    with _mapped_disk(settings, settings.volumes, volume_bytes) as disk, ExitStack() as cleanup:
        empty_bytes = _kill_under_load(settings, name, disk)
        listener = LOOPBACK.params()
        port = int(listener["trsvcid"])
        rpc_path = str(disk.directory / "rpc.sock")
        command = [*split_command(settings.contenders[name].command), "--disable-cpumask-locks"]
        command += ["-m", mask([settings.target_cpu]), "-r", rpc_path]
        command += ["--json", str(_write_config(disk, listener))]
        began = time.perf_counter()
        target = cleanup.enter_context(closing(Process(name, command)))
        _await_listener(target, port)
        trid = f"trtype:TCP traddr:{LOOPBACK.address} trsvcid:{port} subnqn:{NQN}"
        settings.run_load(f"{trid} ns:2", "-w randread -o 4K -q 1 -d 1")
        read = time.perf_counter()
        settings.run_load(f"{trid} ns:1", "-w randwrite -o 4K -q 1 -d 1")
        times = {"read": 1000 * (read - began), "write": 1000 * (time.perf_counter() - began)}
        return times | {"mib": (resident_bytes(wait_for_socket(target, rpc_path)) - empty_bytes) / MIB}


def restart(settings: Settings) -> Iterator[list[str]]:
    """From the start of a target that was killed until it has served a host, in ms"""
    yield ["Case", "Contender", "First read", "First write", "MiB beyond an empty target"]
    case = f"{16 * settings.mapped_gib:,} GiB in {settings.volumes:,} volumes"
    found = take_turns(settings.rounds, list(settings.contenders), partial(_time_restart, settings))
    for name, outcome in found.items():
        yield [case, name, *(spread(outcome.values(key)) for key in ("read", "write", "mib"))]
