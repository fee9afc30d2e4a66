"""What the tests need of the guest itself: commands, disks, file systems and the kernel's log."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waiting import DEADLINE

KIB = 1 << 10
MIB = 1 << 20


def run(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE, check=False)
    assert result.returncode == 0, f"{shlex.join(words)} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def attribute(path: Path) -> str:
    return path.read_text().strip()


def read_direct(device: Path, offset: int, length: int) -> bytes:
    """Past the page cache, so that the answer is the target's."""
    command = ["dd", f"if={device}", "bs=1M", f"skip={offset}", f"count={length}"]
    command += ["iflag=direct,skip_bytes,count_bytes", "status=none"]
    return subprocess.run(command, capture_output=True, check=True, timeout=DEADLINE).stdout


def write_direct(device: Path, offset: int, data: bytes) -> None:
    command = ["dd", f"of={device}", "bs=1M", f"seek={offset}", "iflag=fullblock"]
    command += ["oflag=direct,seek_bytes", "conv=notrunc", "status=none"]
    subprocess.run(command, input=data, capture_output=True, check=True, timeout=DEADLINE)


def fio_verify(device: Path, size: int = 8 * MIB, **overrides: object) -> None:
    """From each CPU, and so through each queue: writes in mixed sizes, reads back and compares."""
    jobs = os.cpu_count() or 1
    options = {
        "name": "verify",
        "filename": device,
        "numjobs": jobs,
        "cpus_allowed": f"0-{jobs - 1}",
        "cpus_allowed_policy": "split",
        "size": size // jobs,
        "offset_increment": size // jobs,
        "rw": "randwrite",
        "bssplit": "4k/50:8k/15:12k/10:64k/15:132k/8:512k/2",
        "ioengine": "libaio",
        "iodepth": 32,
        "direct": 1,
        "randrepeat": 0,
        "verify": "crc32c",
        "verify_fatal": 1,
        "verify_state_save": 0,
        "output-format": "json",
    } | overrides
    output = run("fio", "--thread", *(f"--{key}={value}" for key, value in options.items()))
    for job in json.loads(output[output.index("{") :])["jobs"]:  # remarks may come first
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] > 0


@contextmanager
def mounted(device: Path, kind: str) -> Iterator[Path]:
    directory = Path("/run/mnt") / device.name
    directory.mkdir(parents=True, exist_ok=True)
    run("mount", "-t", kind, device, directory)
    try:
        yield directory
    finally:
        run("umount", directory)


class RamDisk:
    """A null_blk device that keeps its data, takes discards, and can vanish while it is open."""

    def __init__(self, name: str, size_mib: int) -> None:
        run("modprobe", "null_blk", "nr_devices=0")
        self.path = Path("/dev") / name
        self._config = Path("/sys/kernel/config/nullb") / name
        self._config.mkdir()
        for setting, value in {"size": size_mib, "memory_backed": 1, "discard": 1, "power": 1}.items():
            (self._config / setting).write_text(str(value))

    def __enter__(self) -> "RamDisk":
        return self

    def __exit__(self, *_: Any) -> None:
        self._config.rmdir()

    def unplug(self) -> None:
        (self._config / "power").write_text("0")


class KernelLog:
    """What the kernel says from now on."""

    WARNING = 4

    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._fd, 0, os.SEEK_END)

    def close(self) -> None:
        os.close(self._fd)

    def complaints(self) -> Iterator[str]:
        """Warnings and worse."""
        while True:
            try:
                header, _, text = os.read(self._fd, 8192).decode().partition(";")
            except BlockingIOError:
                return
            if int(header.split(",")[0]) % 8 <= self.WARNING:
                yield text.splitlines()[0]
