"""What the tests need of the guest itself: commands, disks and file systems."""

import json
import mmap
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from waiting import DEADLINE

KIB = 1 << 10
MIB = 1 << 20


def run(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE, check=False)
    assert result.returncode == 0, f"{shlex.join(words)} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


@cache
def load_module(name: str, *parameters: str) -> None:
    """There is no udev to do it."""
    run("modprobe", name, *parameters)


def attribute(path: Path) -> str:
    return path.read_text().strip()


def open_direct(device: Path) -> BinaryIO:
    """Past the page cache, so that the answer is the target's."""
    return open(os.open(device, os.O_RDWR | os.O_DIRECT), "r+b", buffering=0)


def read_direct(device: Path, offset: int, length: int) -> bytes:
    with open_direct(device) as file, mmap.mmap(-1, length) as aligned:
        assert os.preadv(file.fileno(), [aligned], offset) == length
        return aligned[:]


def write_direct(device: Path, offset: int, data: bytes) -> None:
    with open_direct(device) as file, mmap.mmap(-1, len(data)) as aligned:
        aligned[:] = data
        assert os.pwrite(file.fileno(), aligned, offset) == len(data)


def fio_verify(*devices: Path, size: int = 4 * MIB, **overrides: object) -> None:
    """From each CPU, and so through each queue: writes in mixed sizes, reads back and compares."""
    jobs = os.cpu_count() or 1
    options = {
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
    words = [f"--{key}={value}" for key, value in options.items()]
    words += [word for device in devices for word in ("--name=verify", f"--filename={device}")]
    output = run("fio", "--thread", *words)
    for job in json.loads(output[output.index("{") :])["jobs"]:  # remarks may come first
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] > 0


def make_ext4(device: Path) -> None:
    """With little to write now, and nothing for the kernel to finish later."""
    lazy = "lazy_itable_init=0,lazy_journal_init=1"
    run("mkfs.ext4", "-qF", "-b", 4096, "-N", 64, "-m", 0, "-E", lazy, device)


@contextmanager
def mounted(device: Path, kind: str, options: str = "defaults") -> Iterator[Path]:
    directory = Path("/run/mnt") / device.name
    directory.mkdir(parents=True, exist_ok=True)
    run("busybox", "mount", "-t", kind, "-o", options, device, directory)
    try:
        yield directory
    finally:
        run("busybox", "umount", directory)


class RamDisk:
    """A null_blk device that keeps its data, takes discards, and can vanish while it is open."""

    def __init__(self, name: str, size_mib: int, **settings: int) -> None:
        load_module("null_blk", "nr_devices=0")
        self.path = Path("/dev") / name
        self._config = Path("/sys/kernel/config/nullb") / name
        self._config.mkdir()
        for setting, value in {"size": size_mib, "memory_backed": 1, "discard": 1, **settings}.items():
            (self._config / setting).write_text(str(value))
        (self._config / "power").write_text("1")

    def __enter__(self) -> "RamDisk":
        return self

    def __exit__(self, *_: Any) -> None:
        self._config.rmdir()

    def unplug(self) -> None:
        (self._config / "power").write_text("0")
