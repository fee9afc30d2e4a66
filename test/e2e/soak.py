"""Checked I/O under constant reconnection and reconfiguration. Only `make soak-io` runs this."""

import os
import re
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from churn import Churn
from crowd import cpu_seconds
from scenario import watched

SECONDS = float(os.environ["SOAK_SECONDS"])
LOAD = float(os.environ["SOAK_LOAD"])
SEED = int(os.environ["SOAK_SEED"])

WARM_UP_CYCLES = 2
MIN_SAMPLES = 4
# For heap and stack pages that a new peak of concurrency touches first.
ALLOWED_GROWTH_KIB = 2048
REPORT_SECONDS = 60


def memory_kib(pid):
    """Resident memory, but with the I/O regions, which are the mappings kept out of core files, at full size.

    A buffer pool never grows, yet any new peak of concurrency may touch another 2 MiB page of it.
    """
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    mappings = re.findall(r"^Size: +(\d+).*?^Rss: +(\d+).*?^VmFlags:(.*?)$", smaps, re.DOTALL | re.MULTILINE)
    assert mappings
    return sum(int(size if "dd" in flags.split() else resident) for size, resident, flags in mappings)


class Pace:
    """Holds the test and the daemon together to LOAD cores."""

    def __init__(self, pid):
        self.pid = pid
        self.began, self.cpu_before = time.monotonic(), self._cpu()

    def _cpu(self):
        return time.process_time() + cpu_seconds(self.pid)

    def elapsed(self):
        return time.monotonic() - self.began

    def rest(self):
        # The bystander works on meanwhile, so with no limit a tiny LOAD would sleep for ever longer.
        time.sleep(min(1, max(0, (self._cpu() - self.cpu_before) / LOAD - self.elapsed())))


def test_memory_stays_flat(target):
    pid, samples, reports = target.daemon.pid, [], 0
    with watched(target, pause=0.02 / LOAD), closing(Churn(target, SEED)) as churn:
        for _ in range(WARM_UP_CYCLES):
            churn.run_cycle()
        pace = Pace(pid)
        while pace.elapsed() < SECONDS or len(samples) < MIN_SAMPLES:
            churn.run_cycle(pace.rest)
            samples.append(memory_kib(pid))
            if pace.elapsed() >= reports * REPORT_SECONDS:
                reports += 1
                print(f"{pace.elapsed():5.0f} s: {samples[-1]:,} KiB; {churn.summary()}", flush=True)

    quarter = len(samples) // 4
    first, last = median(samples[:quarter]), median(samples[-quarter:])
    print(f"seed {SEED}, {pace.elapsed():.0f} s: {churn.summary()}")
    print(f"median memory: {first:,.0f} KiB in the first quarter, {last:,.0f} KiB in the last")
    assert last - first <= ALLOWED_GROWTH_KIB
