"""System calls that a daemon cannot finish, as on a file system that hangs. This needs no privileges."""

import ctypes
import fcntl
import os
import platform
import select
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from seccomp import install_filter

OPENAT = {"x86_64": 257, "aarch64": 56}[platform.machine()]
FSTATFS = {"x86_64": 138, "aarch64": 44}[platform.machine()]
NOTIFY, NEW_LISTENER, CARRY_ON = 0x7FC00000, 8, 1
RECEIVE, SEND = 0xC0502100, 0xC0182101


class Supervisor:
    """Decides when each use of one system call goes on."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._lock = threading.Lock()
        self._listener = -1

    def run(self, start: Callable[[], None]) -> None:
        """It affects the processes that `start` starts."""
        with ThreadPoolExecutor(1) as thread:
            self._listener = thread.submit(install_filter, self._number, NOTIFY, NEW_LISTENER).result()
            threading.Thread(target=self._serve, daemon=True).start()
            thread.submit(start).result()

    def _carry_on(self, call: int) -> None:
        with suppress(FileNotFoundError):  # its process has ended
            fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", call, 0, 0, CARRY_ON))

    def _serve(self) -> None:
        """Until the last process under the filter has ended."""
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        while poller.poll()[0][1] & select.POLLIN:
            notice = ctypes.create_string_buffer(80)
            with suppress(FileNotFoundError):
                fcntl.ioctl(self._listener, RECEIVE, notice)
                call, thread, address = struct.unpack_from("QI28xQ", notice)
                with self._lock:
                    if not self._holds(call, thread, address):
                        self._carry_on(call)
        os.close(self._listener)

    def _holds(self, call: int, thread: int, second_argument: int) -> bool:
        raise NotImplementedError


class HungFiles(Supervisor):
    """Each attempt to open one of `paths` stands still until that path is released."""

    def __init__(self, *paths: Path) -> None:
        super().__init__(OPENAT)
        self._hung: dict[bytes, list[int]] = {bytes(path): [] for path in paths}

    def hang(self, path: Path) -> None:
        with self._lock:
            self._hung[bytes(path)] = []

    def is_hanging(self, path: Path) -> bool:
        with self._lock:
            return bool(self._hung[bytes(path)])

    def let_through(self, path: Path) -> None:
        """Only the attempts so far."""
        with self._lock:
            while self._hung[bytes(path)]:
                self._carry_on(self._hung[bytes(path)].pop())

    def release(self, path: Path) -> None:
        with self._lock:
            for call in self._hung.pop(bytes(path)):
                self._carry_on(call)

    def _holds(self, call: int, thread: int, second_argument: int) -> bool:
        path = _read_path(thread, second_argument)
        if path in self._hung:
            self._hung[path].append(call)
        return path in self._hung


class HungSpaceQueries(Supervisor):
    """Inside hanging(), each fstatfs() stands still."""

    def __init__(self) -> None:
        super().__init__(FSTATFS)
        self.stuck: list[int] | None = None

    @contextmanager
    def hanging(self) -> Iterator[None]:
        self.stuck = stuck = []
        try:
            yield
        finally:
            with self._lock:
                self.stuck = None
                for call in stuck:
                    self._carry_on(call)

    def _holds(self, call: int, thread: int, second_argument: int) -> bool:
        if self.stuck is not None:
            self.stuck.append(call)
        return self.stuck is not None


def _read_path(thread: int, address: int) -> bytes:
    with suppress(OSError), Path(f"/proc/{thread}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 4096, address).partition(b"\0")[0]
    return b""
