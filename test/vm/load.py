"""Checked I/O from several threads. fio does the same, but takes seconds to start under emulation."""

import json
import mmap
import os
import random
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from guest import KIB, MIB, open_direct
from initiator import sectors_written
from waiting import DEADLINE, wait_for_value, wait_until

REGIONS = 8
REGION_SIZE = 256 * KIB
BLOCK = 4 * KIB
MIXED_SIZES = (4 * KIB, 4 * KIB, 4 * KIB, 8 * KIB, 16 * KIB, 68 * KIB, 132 * KIB)
NOISE = random.Random(0).randbytes(MIB)
# With time_based, fio overlaps its own I/Os and so tears them. With that or with mixed sizes in one job, it
# also accepts a block's earlier data, and so misses a lost write.
ENDLESS_FIO = (
    "fio --thread --rw=randwrite --ioengine=libaio --direct=1 --randrepeat=0 --loops=1000000 "
    "--verify=crc32c --verify_fatal=1 --verify_state_save=0 --exitall_on_error --output-format=json"
)


class Load:
    """Writes and reads back from before the `with` block begins until after it ends. No command may fail.

    Each region of the device has a thread of its own. The threads are spread over the CPUs' queues.
    """

    def __init__(self, device: Path, sizes: tuple[int, ...] = MIXED_SIZES, pause: float = 0) -> None:
        """A pause after each round, in seconds, leaves the CPUs to others."""
        self._device = device
        self._sizes = sizes
        self._pause = pause
        self._rounds = [0] * REGIONS
        self._failures: list[Exception] = []
        self._stopping = False
        self.longest_round = 0.0  # in seconds
        self._threads = [threading.Thread(target=self._work, args=(n,), daemon=True) for n in range(REGIONS)]

    def __enter__(self) -> "Load":
        for thread in self._threads:
            thread.start()
        try:
            self.wait_for_progress()
        except BaseException:
            self._stopping = True
            raise
        return self

    def __exit__(self, failure: object, *_: Any) -> None:
        try:
            if not failure:
                self._finish()
        finally:
            self._stopping = True

    def wait_for_progress(self) -> None:
        """Until each thread has checked a write that began after this call."""
        goals = [rounds + 2 for rounds in self._rounds]

        def reached() -> bool:
            self._raise_failure()
            return all(rounds >= goal for rounds, goal in zip(self._rounds, goals, strict=True))

        wait_until(reached, f"I/O on {self._device}")

    def _finish(self) -> None:
        self.wait_for_progress()
        self._stopping = True
        self._wait_for_threads()
        self._raise_failure()

    def _wait_for_threads(self) -> None:
        wait_until(lambda: not any(t.is_alive() for t in self._threads), f"I/O on {self._device} to end")

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def _work(self, region: int) -> None:
        os.sched_setaffinity(0, {region % (os.cpu_count() or 1)})
        try:
            with open_direct(self._device) as file:
                self._repeat(region, file.fileno())
        except Exception as failure:
            self._failures.append(failure)

    def _repeat(self, region: int, fd: int) -> None:
        choices = random.Random()  # unseeded, so that what an earlier load left cannot pass for this one's
        memory = mmap.mmap(-1, 2 * REGION_SIZE)
        view = memoryview(memory)
        while not self._stopping:
            size = self._sizes[(region + self._rounds[region]) % len(self._sizes)]
            offset = region * REGION_SIZE + choices.randrange(0, REGION_SIZE - size + 1, BLOCK)
            start = choices.randrange(len(NOISE) - size)
            view[:size] = data = NOISE[start : start + size]
            began = time.monotonic()
            if os.pwrite(fd, view[:size], offset) != size or os.preadv(fd, [view[-size:]], offset) != size:
                raise OSError(f"{self._device} has shrunk")  # as one does when it goes away
            if memory[-size:] != data:
                raise AssertionError(f"wrong data in the {size} bytes at {offset} of {self._device}")
            self.longest_round = max(self.longest_round, time.monotonic() - began)
            self._rounds[region] += 1
            time.sleep(self._pause)


class DoomedLoad(Load):
    """Its device goes away within the block. Every thread must then get an error, and none wrong data."""

    def _finish(self) -> None:
        self._wait_for_threads()
        assert [failure for failure in self._failures if not isinstance(failure, OSError)] == []


def check_fio_jobs(output: str, count: int) -> None:
    jobs = json.loads(output[output.index("{") :])["jobs"]
    assert [job["error"] == 0 and job["read"]["io_bytes"] > 0 for job in jobs] == [True] * count, output


@contextmanager
def endless_fio(
    files: list[Path], devices: list[Path], size: int, iops: int = 100
) -> Iterator[Callable[[], None]]:
    """fio writes and verifies each file, which is or lies on its device, from before the block until after.

    Gives a function that waits until it has verified writes that began after that call.
    """
    backlog, block = iops // 6, 16 * KIB
    options = {"size": size, "bs": block, "iodepth": 8, "rate_iops": iops, "verify_backlog": backlog}
    command = [*ENDLESS_FIO.split(), *(f"--{key}={value}" for key, value in options.items())]
    command += [word for file in files for word in ("--name=endless", f"--filename={file}")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as fio:

        def wait_for_progress() -> None:
            goals = {device: sectors_written(device) + 4 * backlog * block // 512 for device in devices}

            def devices_behind() -> list[Path]:
                assert fio.poll() is None, fio.communicate()[0]
                return [device for device, goal in goals.items() if sectors_written(device) < goal]

            wait_for_value(devices_behind, [])

        try:
            wait_for_progress()
            yield wait_for_progress
            wait_for_progress()
            fio.send_signal(signal.SIGINT)
            output = fio.communicate(timeout=DEADLINE)[0]
        finally:
            fio.kill()
    check_fio_jobs(output, len(files))


def check_data(device: Path) -> None:
    """Every size, through every queue."""
    with Load(device):
        pass
