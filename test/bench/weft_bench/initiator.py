"""The load: nvme_perf or SPDK's perf, here or on other machines."""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from math import ceil

from . import tls
from .errors import BenchError
from .machine import mask, parse_cpus
from .plan import KIB, Case
from .process import Process
from .results import PERCENTILES, Sample

PATIENCE_S = 120  # beyond the time that a run should take
FILL_PATIENCE_S = 3600
HERE = ""


@dataclass(frozen=True)
class Initiator:
    command: list[str]
    is_spdk: bool
    remote_shell: list[str]
    cpus: dict[str, list[int]]  # by host

    def fit_times(self, seconds: float, warm_up_s: float) -> tuple[float, float]:
        """SPDK's perf takes whole seconds only."""
        return (ceil(seconds), round(warm_up_s)) if self.is_spdk else (seconds, warm_up_s)

    def usable_cores(self, subsystems: int) -> int:
        return sum(len(cpus) for cpus in list(self.cpus.values())[:subsystems])

    def start(self, case: Case, trids: list[str], flags: list[str], cleanup: ExitStack) -> list[Process]:
        """Deals the cores, and then the subsystems, out to the hosts."""
        hosts = list(self.cpus)[: len(trids)]
        turns = sorted(
            (rank, index) for index, host in enumerate(hosts) for rank in range(len(self.cpus[host]))
        )
        dealt: dict[str, list[int]] = {}
        for rank, index in turns[: case.initiator_cores]:
            dealt.setdefault(hosts[index], []).append(self.cpus[hosts[index]][rank])
        processes = []
        for index, (host, cpus) in enumerate(dealt.items()):
            command = [*self.command, *self._load_flags(case), *flags, "-c", mask(cpus)]
            for trid in trids[index :: len(dealt)]:
                command += ["-r", f"{trid} hostnqn:{tls.HOST_NQN if case.tls else host_nqn(index)}"]
            processes.append(cleanup.enter_context(closing(_spawn(self.remote_shell, host, command))))
        return processes

    def fill(self, trids: list[str], completed_io: Callable[[], int]) -> None:
        """Pages that were never written may all be one page of zeroes, which would flatter reads."""
        case = Case("fill", 128 * KIB, read_percent=0, random=False, depth=8)
        io_before = completed_io()
        with ExitStack() as cleanup:
            [process] = self.start(case, trids, ["-d", "100%", "-t", str(FILL_PATIENCE_S)], cleanup)
            process.output(FILL_PATIENCE_S)
            if completed_io() == io_before:  # SPDK's perf succeeds when it finds no controller
                raise process.failure("wrote nothing")

    def collect(self, processes: list[Process], patience_s: float) -> Sample:
        parts = []
        for process in processes:
            output = process.output(patience_s)
            try:
                parts.append(parse_spdk_table(output) if self.is_spdk else _parse_json(output))
            except (ValueError, KeyError, TypeError):
                raise process.failure("printed no figures") from None
        if len(parts) == 1:
            return parts[0]
        iops = sum(part["iops"] for part in parts)
        in_flight_us = sum(part["mean_us"] * part["iops"] for part in parts)
        return {"iops": iops, "mean_us": in_flight_us / iops if iops else 0}

    def _load_flags(self, case: Case) -> list[str]:
        flags = ["-q", case.depth * case.connections, "-P", case.connections]
        flags += ["-o", case.io_bytes, "-w", case.pattern]
        if 0 < case.read_percent < 100:
            flags += ["-M", case.read_percent]
        if case.quiet_queues:
            flags += ["-U", case.quiet_queues]
        if case.pause_s:
            flags += ["--pause", case.pause_s]
        flags += ["-H"] * case.header_digest + ["-I"] * case.data_digest
        if not self.is_spdk:
            flags.append("--json")
        elif case.metric == "mean_us":
            flags.append("-L")
        return [str(flag) for flag in flags]


def host_nqn(index: int) -> str:
    return f"nqn.2026-01.org.example:bench-host{index}"


def _spawn(remote_shell: list[str], host: str, command: list[str]) -> Process:
    if host == HERE:
        return Process("the initiator", command)
    return Process(f"the initiator on {host}", [*remote_shell, host, shlex.join(command)])


def ask_cpus(remote_shell: list[str], host: str) -> list[int]:
    with closing(_spawn(remote_shell, host, ["grep", "Cpus_allowed_list", "/proc/self/status"])) as process:
        match = re.search(r"^Cpus_allowed_list:\s*(\S+)", process.output(PATIENCE_S), re.MULTILINE)
    if not match:
        raise BenchError(f"{host} did not say which CPUs it has: give --initiator-cpus")
    return parse_cpus(match[1])


def _parse_json(output: str) -> Sample:
    """The figures are the last line; a login script may have printed others."""
    total = json.loads(output.strip().rpartition("\n")[2])["total"]
    latency = total["latency_us"]
    percentiles = {key: latency["percentiles"][f"{percent:g}"] for key, percent in PERCENTILES.items()}
    return {"iops": total["iops"], "mean_us": latency["mean"], **percentiles}


def parse_spdk_table(output: str) -> Sample:
    total = re.search(r"^Total\s*:\s*([\d.]+)\s+[\d.]+\s+([\d.]+)", output, re.MULTILINE)
    if not total:
        raise ValueError("there is no total")
    sample = {"iops": float(total[1]), "mean_us": float(total[2])}
    lines = re.findall(r"^\s*([\d.]+)% :\s*([\d.]+)us", output, re.MULTILINE)
    found = {float(percent): float(time_us) for percent, time_us in lines}
    return sample | {key: found[percent] for key, percent in PERCENTILES.items() if percent in found}
