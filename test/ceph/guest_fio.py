"""A guest of test_linux_host.py. Takes the NQN, the size that the disk will reach, and the ports."""

import os
import subprocess
import sys
from pathlib import Path

import waiting

waiting.DEADLINE = 120.0  # before the modules below copy it

from guest import load_module, write_direct  # noqa: E402
from initiator import Controller, Portal, size_of  # noqa: E402
from kernel_log import KernelLog  # noqa: E402
from load import ENDLESS_FIO, check_fio_jobs  # noqa: E402

OUTSIDE = "10.0.2.2"
JOBS = [
    "--bs=4k --iodepth=10 --offset=0 --size=1M --verify_backlog=32",
    "--bs=16k --iodepth=4 --offset=1M --size=1M --verify_backlog=8",
    "--bs=132k --iodepth=2 --offset=2M --size=4224k --verify_backlog=2",
]


def verify_until_told(device: Path) -> None:
    trigger = Path(os.environ["VM_OUT"], "enough")
    command = [*ENDLESS_FIO.split(), f"--filename={device}", f"--trigger-file={trigger}"]
    command += [word for job in JOBS for word in ("--name=verify", *job.split())]
    output = subprocess.check_output(command, text=True, cwd="/run")
    check_fio_jobs(output, len(JOBS))


def main(nqn: str, final_size: int, ports: list[int]) -> None:
    log = KernelLog()
    load_module("nvme-core", "iopolicy=round-robin", f"io_timeout={waiting.DEADLINE:.0f}")
    paths = [Controller.connect(Portal(address=OUTSIDE, port=port), nqn) for port in ports]
    [device] = {path.namespace(1) for path in paths}
    try:
        verify_until_told(device)
        waiting.wait_for_value(lambda: size_of(device), final_size)
        write_direct(device, final_size - 4096, b"end." * 1024)
    finally:
        print(*log.lines(), sep="\n")
    assert log.accusations(reconnects=True) == []
    assert [line for line in log.lines() if "I/O error" in line] == []


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), [int(port) for port in sys.argv[3:]])
