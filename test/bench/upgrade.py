"""Measures what a live upgrade costs hosts, and what balancing gains. Run it with `make bench-upgrade`."""

import argparse
import contextlib
import io
import json
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scale import heading

import crowd
from connection import Address
from crowd import call, listener, run_calls
from daemon import BINARY, CPUS, Daemon
from host import Host
from nvme import Namespace
from queue_pair import QueuePair, drive
from waiting import DEADLINE, wait_for_value, wait_until

KIB = 1 << 10
MIB = 1 << 20
NQN = "nqn.2026-01.test.weft:upgrade"
QUEUES_IN_CONTROLLER = 64
BLOCK = 4 * KIB
# The skewed load. A queue can move only if its commands end soon after it is parked.
ZEROED_BYTES = MIB
DEPTH = 4


@dataclass(frozen=True)
class Load:
    busy: int
    depth: int
    idle: int
    namespaces: int


@contextlib.contextmanager
def serving(daemon: Daemon, sizes: list[int], is_encrypted: bool = False) -> Iterator[Address]:
    """Starts the daemon with a RAM disk of each size."""
    address = "127.0.0.1", daemon.free_port()
    calls = [
        call("nvmf_create_transport", trtype="TCP"),
        call("nvmf_create_subsystem", nqn=NQN, allow_any_host=True, max_namespaces=len(sizes)),
    ]
    if is_encrypted:
        calls.append(call("accel_crypto_key_create", name="k", cipher="AES_XTS", key="1" * 64, key2="2" * 64))
    for index, size in enumerate(sizes):
        name = f"d{index}"
        calls.append(call("bdev_malloc_create", name=name, num_blocks=size // BLOCK, block_size=BLOCK))
        if is_encrypted:
            calls.append(call("bdev_crypto_create", base_bdev_name=name, name=f"e{index}", key_name="k"))
            name = f"e{index}"
        calls.append(call("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": name}))
    try:
        daemon.start()
        run_calls(daemon, [*calls, listener(NQN, *address)])
        yield address
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            daemon.finish()


def per_reactor(daemon: Daemon, field: str) -> list[int]:
    return [group[field] for group in daemon.rpc("nvmf_get_stats")["poll_groups"]]


def cell(values: list[float], digits: int = 1) -> str:
    median = f"{statistics.median(values):,.{digits}f}"
    return f"{median} ({min(values):,.{digits}f} to {max(values):,.{digits}f})" if values[1:] else median


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def use_each_namespace(address: Address, count: int) -> None:
    """So that each has counters to hand over."""
    with contextlib.closing(Host("visitor")) as host:
        queue = host.attach(address, NQN).io_queue()
        for first in range(1, count + 1, 32):
            batch = [Namespace(nsid, BLOCK) for nsid in range(first, min(first + 32, count + 1))]
            queue.run_all(io for each in batch for io in (each.read(0, 1), each.write(0, bytes(BLOCK))))


@contextlib.contextmanager
def loaded(daemon: Daemon, address: Address, load: Load, longest_ms: list[float]) -> Iterator[None]:
    """Adds the longest I/O of the time inside it. Each controller uses a namespace of its own."""
    queues = min(load.busy, QUEUES_IN_CONTROLLER)
    command = [str(BINARY.with_name("nvme_perf")), "-c", hex(1 << CPUS[0]), "--json", "-t3600", "-a0.3"]
    command += [f"-q{queues * load.depth}", f"-P{queues}", f"-o{BLOCK}", "-wrandrw", "-M70"]
    for nsid in range(1, load.busy // queues + 1):
        place = f"trtype:TCP adrfam:IPv4 traddr:{address[0]} trsvcid:{address[1]} subnqn:{NQN}"
        command += ["-r", f"{place} ns:{nsid} hostnqn:{NQN}-host{nsid}"]
    wait_for_value(lambda: sum(per_reactor(daemon, "current_io_qpairs")), load.idle)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as perf:
        try:
            everyone = load.idle + load.busy
            wait_for_value(lambda: sum(per_reactor(daemon, "current_io_qpairs")), everyone)
            before = per_reactor(daemon, "completed_nvme_io")
            wait_until(lambda: per_reactor(daemon, "completed_nvme_io") != before, "the load")
            time.sleep(0.4)
            yield
            time.sleep(0.2)
            perf.send_signal(signal.SIGINT)
            output = perf.communicate(timeout=DEADLINE)[0]
        finally:
            perf.kill()
    assert perf.returncode == 0, "nvme_perf has failed"
    longest_ms.append(json.loads(output)["total"]["latency_us"]["max"] / 1000)


def measure_pause(load: Load, rounds: int, shows_steps: bool) -> None:
    daemon = Daemon(*["-L", "handover"] * shows_steps, cpu_mask=hex(1 << CPUS[-1]))
    busy = min(max(load.busy // QUEUES_IN_CONTROLLER, 1), load.namespaces)
    sizes = [64 * MIB // busy // BLOCK * BLOCK] * busy + [16 * KIB] * (load.namespaces - busy)
    with_upgrade: list[float] = []
    without: list[float] = []
    seconds = []
    with serving(daemon, sizes) as address, contextlib.closing(Host("idle")) as host:
        use_each_namespace(address, load.namespaces)
        crowd.open_queues(host, address, NQN, load.idle, QUEUES_IN_CONTROLLER)
        for _ in range(rounds):
            with loaded(daemon, address, load, with_upgrade):
                began = time.monotonic()
                daemon.upgrade()
                seconds.append(time.monotonic() - began)
            with loaded(daemon, address, load, without):
                time.sleep(seconds[-1])
        log = daemon.log
    pauses = [float(ms) for ms in re.findall(r"after a pause of ([\d.]+) ms", log)]
    counts = f"{load.busy:,} x {load.depth}", f"{load.idle:,}", f"{load.namespaces:,}"
    row(*counts, cell(with_upgrade), cell(without), cell(pauses), cell(seconds, 2))
    if shows_steps:
        last = log.rpartition("is preparing to take over")[2]
        print(*re.findall(r"^.*(?:still after|packed \"|read \"|took over).*$", last, re.MULTILINE), sep="\n")


def keep_zeroing(queues: list[QueuePair], seconds: float) -> float:
    """Returns GiB/s. A command is much work for the target, and the host sleeps meanwhile."""
    deadline, sent = time.monotonic() + seconds, 0

    def refill() -> bool:
        nonlocal sent
        for nsid, queue in enumerate(queues, 1):
            while len(queue.outstanding) < DEPTH and (time.monotonic() < deadline or sent < DEPTH):
                queue.submit(Namespace(nsid, BLOCK).write_zeroes(0, ZEROED_BYTES // BLOCK))
                sent += 1
        return not any(queue.outstanding for queue in queues)

    drive(queues, refill)
    return sent * ZEROED_BYTES / (1024 * MIB) / (time.monotonic() - deadline + seconds)


def measure_skew(program: Path | None, seconds: float) -> tuple[float, float]:
    """Returns GiB/s and the busier reactor's percentage of the commands, in the last quarter of the time."""
    daemon = Daemon()
    if program:
        daemon.launcher = ["sh", "-c", 'shift; exec "$0" "$@"', program]
    with (
        serving(daemon, [ZEROED_BYTES] * 2, is_encrypted=True) as address,
        contextlib.closing(Host("skewed")) as host,
    ):
        controller = host.attach(address, NQN)
        # New queues go to the reactors in turn.
        queues = [controller.io_queue() for _ in range(4)][::2]
        keep_zeroing(queues, 0.75 * seconds)
        before = per_reactor(daemon, "completed_nvme_io")
        rate = keep_zeroing(queues, 0.25 * seconds)
        done = [
            now - then for now, then in zip(per_reactor(daemon, "completed_nvme_io"), before, strict=True)
        ]
    return rate, 100 * max(done) / sum(done)


def compare_skew(other: Path | None, rounds: int, seconds: float) -> None:
    programs = {"This build": None} | ({str(other): other} if other else {})
    results = [[measure_skew(program, seconds) for program in programs.values()] for _ in range(rounds)]
    for index, name in enumerate(programs):
        rates, shares = zip(*(each[index] for each in results), strict=True)
        row(name, cell(list(rates)), cell(list(shares), 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    experiments = ["busy", "crowd", "busy-crowd", "skew"]
    parser.add_argument("-e", dest="experiments", action="append", choices=experiments)
    parser.add_argument("-n", dest="rounds", type=int, default=5, metavar="ROUNDS")
    parser.add_argument("-t", dest="seconds", type=float, default=4, help="of each round of skew")
    parser.add_argument("--queues", type=int, default=4096, metavar="N", help="in a crowd: a multiple of 64")
    parser.add_argument("--namespaces", type=int, default=10000, metavar="N", help="in a crowd")
    parser.add_argument("--other", type=Path, metavar="NVMF_TGT", help="a target to compare with in skew")
    parser.add_argument("--steps", action="store_true", help="print where each last pause's time went")
    options = parser.parse_args()
    controllers, rest = divmod(options.queues, QUEUES_IN_CONTROLLER)
    if rest or not 1 <= controllers <= options.namespaces or options.rounds < 1 or options.seconds <= 0:
        parser.error("--queues must be a multiple of 64, with a namespace for each 64; -n and -t above 0")
    crowd.raise_descriptor_limit()

    chosen = options.experiments or experiments
    loads = {
        "busy": Load(64, 8, 0, 1),
        "crowd": Load(64, 8, options.queues - 64, options.namespaces),
        "busy-crowd": Load(options.queues, 1, 0, options.namespaces),
    }
    if set(chosen) & set(loads):
        times = "Longest I/O, ms", "Without an upgrade, ms", "Pause, ms", "Whole upgrade, s"
        heading("A live upgrade", "Busy queues x depth", "Idle queues", "Namespaces", *times)
    for load in (loads[name] for name in chosen if name in loads):
        measure_pause(load, options.rounds, options.steps)
    if "skew" in chosen:
        heading("Two busy queues that begin on one of two reactors", "Target", "GiB/s", "Busier reactor, %")
        compare_skew(options.other, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
