"""What this machine is, and which of its CPUs each side gets."""

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from .errors import BenchError

CPU_LIMIT = 1024


def parse_cpus(text: str) -> list[int]:
    cpus: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < CPU_LIMIT:
            raise BenchError(f"{text!r} is not a list of CPUs below {CPU_LIMIT}, such as 0,2,8-11")
        cpus += range(first, last + 1)
    return list(dict.fromkeys(cpus))


def mask(cpus: Iterable[int]) -> str:
    return hex(sum(1 << cpu for cpu in cpus))


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _field(path: str, name: str) -> str:
    match = re.search(rf"^{name}\s*:\s*(.*)$", _read(path), re.MULTILINE)
    return match[1] if match else ""


def _siblings(cpu: int) -> list[int]:
    return parse_cpus(_read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu))


def free_cores(taken: Iterable[int] = ()) -> list[int]:
    """One CPU of each core that has none of `taken`, since two that share a core slow each other down."""
    used = set(taken)
    cores = []
    for cpu in sorted(os.sched_getaffinity(0)):
        if used.isdisjoint(_siblings(cpu)):
            cores.append(cpu)
            used.add(cpu)
    return cores


def divide_cpus(target: list[int], initiator: list[int]) -> tuple[list[int], list[int]]:
    """Fills in whichever list is empty. The initiator's stays so on a machine with one CPU."""
    allowed = sorted(os.sched_getaffinity(0))

    def beside(taken: list[int]) -> list[int]:
        return free_cores(taken) or [cpu for cpu in allowed if cpu not in taken]

    if not target and not initiator:
        cores = free_cores()
        target = cores[: max(len(cores) // 2, 1)]
    return target or beside(initiator), initiator or beside(target)


def require_cpus(cpus: Iterable[int]) -> None:
    for cpu in cpus:
        if cpu not in os.sched_getaffinity(0):
            raise BenchError(f"CPU {cpu} is not available on this machine")


def _meminfo_mib(name: str) -> int:
    return int(_field("/proc/meminfo", name).removesuffix("kB") or 0) // 1024


def free_memory_mib() -> int:
    hugepages = int(_field("/proc/meminfo", "HugePages_Free") or 0)
    return _meminfo_mib("MemAvailable") + hugepages * _meminfo_mib("Hugepagesize")


def describe() -> dict[str, str]:
    transparent = re.search(r"\[(\w+)\]", _read("/sys/kernel/mm/transparent_hugepage/enabled"))
    facts = {
        "CPU": _field("/proc/cpuinfo", "model name") or platform.machine(),
        "CPUs": str(os.cpu_count()),
        "threads per core": str(len(_siblings(min(os.sched_getaffinity(0))))),
        "NUMA nodes": _read("/sys/devices/system/node/online"),
        "governor": _read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        "virtual machine": "yes" if "hypervisor" in _field("/proc/cpuinfo", "flags").split() else "",
        "memory": f"{_meminfo_mib('MemTotal') / 1024:.0f} GiB",
        "hugepages": f"{_meminfo_mib('Hugetlb')} MiB",
        "transparent huge pages": transparent[1] if transparent else "",
        "kernel": platform.release(),
    }
    return {name: fact for name, fact in facts.items() if fact}
