"""Child processes that never outlive the harness."""

import ctypes
import os
import select
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import IO

from .errors import BenchError

PR_SET_PDEATHSIG = 1
STOP_PATIENCE_S = 10
LIBC = ctypes.CDLL(None)


def _read(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Process:
    """In a session of its own, so that Ctrl-C reaches only the harness, which then stops it in order."""

    def __init__(self, label: str, command: list[str]) -> None:
        self._label = label
        self._command = command
        self._stdout, self._stderr = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
            preexec_fn=lambda: LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL),  # noqa: PLW1509 (no threads)
        )
        self._pidfd = os.pidfd_open(self._child.pid)

    def ends_within(self, seconds: float) -> bool:
        """Does not wake meanwhile, as Popen.wait() would, and leaves the process's ID taken."""
        return bool(select.select([self._pidfd], [], [], seconds)[0])

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)

    def failure(self, what: str) -> BenchError:
        last_words = (_read(self._stderr) or _read(self._stdout)).strip().splitlines()[-4:]
        return BenchError("\n".join([f"{self._label} {what}", f"$ {shlex.join(self._command)}", *last_words]))

    def output(self, patience_s: float) -> str:
        """Waits for it to succeed."""
        if not self.ends_within(patience_s):
            raise self.failure(f"did not finish within {patience_s:.0f} s")
        end = os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT)
        if end and end.si_status:
            how = "status" if end.si_code == os.CLD_EXITED else "signal"
            raise self.failure(f"ended with {how} {end.si_status}")
        return _read(self._stdout)

    def close(self) -> None:
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        self.ends_within(STOP_PATIENCE_S)
        self.send(signal.SIGKILL)
        self._child.wait()
        os.close(self._pidfd)
        self._stdout.close()
        self._stderr.close()
