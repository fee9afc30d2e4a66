"""A deadline for a whole test, which holds even if the test is stuck in the kernel."""

import faulthandler
import os
import subprocess
import tempfile
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOG_LINES = 40
TERMINAL = "/dev/hvc0"  # the guest's output, past pytest's capture


def tail(text: str) -> str:
    return "\n".join(text.splitlines()[-LOG_LINES:])


def blocked_threads() -> Iterator[str]:
    """Those of weft's programs, and any that no signal would wake, with where they are in the kernel."""
    for thread in Path("/proc").glob("[0-9]*/task/*"):
        with suppress(OSError):
            name, _, fields = (thread / "stat").read_text().rpartition(") ")
            program = (thread.parents[1] / "comm").read_text()
            if fields.startswith("D") or program.startswith(("nvmf_tgt", "nvme_perf", "nvme_identify")):
                calls = [
                    line.split()[1].split("+")[0] for line in (thread / "stack").read_text().splitlines()
                ]
                yield f"{name}) {fields[0]}: {' < '.join(calls[:8])}"


def report_and_stop(what: str, seconds: float) -> None:
    try:
        with open(os.open(TERMINAL, os.O_WRONLY | os.O_NOCTTY), "w", buffering=1) as out:
            print(f"\n--- {what} has not finished after {seconds:.0f} s", file=out)
            faulthandler.dump_traceback(out)
            for log in Path(tempfile.gettempdir()).glob("weft-*/log"):
                print(f"--- {log}\n{tail(log.read_text(errors='replace'))}", file=out)
            print("--- threads", *blocked_threads(), sep="\n", file=out)
            print(f"--- the kernel's log\n{tail(subprocess.getoutput('dmesg'))}", file=out)
            print(f"FAILED {what} - it hung", file=out)
            termios.tcdrain(out)
    finally:
        Path("/run/vm/status").write_text("1")
        Path("/proc/sysrq-trigger").write_text("b")  # which ends QEMU


@contextmanager
def deadline(what: str, seconds: float) -> Iterator[None]:
    """When it passes, says where everything is stuck, and ends the guest with a failure."""
    timer = threading.Timer(seconds, report_and_stop, (what, seconds))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
