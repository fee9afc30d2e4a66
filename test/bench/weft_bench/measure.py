"""One measurement of one target."""

import time
from contextlib import ExitStack

from .initiator import PATIENCE_S, Initiator
from .plan import Case
from .process import Process
from .results import PERCENTILES, Method, Sample
from .target import Target

POLL_S = 0.004


def measure(target: Target, trids: list[str], case: Case, method: Method, initiator: Initiator) -> Sample:
    times = ["-t", _decimal(method.seconds), "-a", _decimal(method.warm_up_s)]
    key = ["--psk-path", str(target.tls_key)] if case.tls else []
    with ExitStack() as cleanup:
        io_before = target.completed_io()
        processes = initiator.start(case, trids, times + key, cleanup)
        deadline = time.monotonic() + PATIENCE_S
        while target.completed_io() == io_before and not processes[0].ends_within(POLL_S):
            if time.monotonic() > deadline:
                raise processes[0].failure(f"sent no I/O within {PATIENCE_S} s")
        cpu_cores = _watch_cpu(target, processes[0], method)
        sample = initiator.collect(processes, method.seconds + PATIENCE_S)
    count = sample["iops"] * method.seconds
    for name, percent in PERCENTILES.items():
        if count * (100 - percent) < 100:  # too few I/Os for one to lie beyond it
            sample.pop(name, None)
    return sample | {"cpu_cores": cpu_cores}


def _decimal(seconds: float) -> str:
    return f"{seconds:.3f}".removesuffix(".000")


def _watch_cpu(target: Target, load: Process, method: Method) -> float:
    """From the first I/O: the cores that are busy in the middle of the run, so that set-up does not count."""
    load.ends_within(method.warm_up_s + 0.05 * method.seconds)
    start, start_cpu = time.monotonic(), target.cpu_seconds()
    load.ends_within(0.85 * method.seconds)
    return (target.cpu_seconds() - start_cpu) / (time.monotonic() - start)


def derive(sample: Sample, case: Case) -> Sample:
    iops, cores = sample["iops"], sample["cpu_cores"]
    costs = {"iops_per_core": iops / cores, "cpu_ns_per_io": 1e9 * cores / iops}
    return sample | costs | {"mib_per_s": iops * case.io_bytes / (1 << 20)}
