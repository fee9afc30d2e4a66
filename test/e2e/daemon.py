"""Runs the daemon under test."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jsonrpc import RpcConnection
from threads import threads_of
from waiting import DEADLINE, wait_until

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("WEFT_TGT", ROOT / "build/bin/nvmf_tgt")).resolve()
RPC_SCRIPT = ROOT / "scripts/rpc.py"

CPUS = sorted(os.sched_getaffinity(0))[:2]
CPU_MASK = hex(sum(1 << cpu for cpu in CPUS))

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|runtime error:")


class Daemon:
    """One nvmf_tgt with a directory, an RPC socket and a log of its own. `args` follow -r and -m."""

    def __init__(self, *args: str | Path, cpu_mask: str | None = CPU_MASK) -> None:
        # Not under pytest's tmp_path: a Unix socket's path must fit in 107 bytes.
        self.directory = Path(tempfile.mkdtemp(prefix="weft-"))
        self.socket_path = self.directory / "rpc.sock"
        self.records = self.directory / "weft"  # unless an argument chooses another record directory
        self.args = args
        self.cpu_mask = cpu_mask
        self.launcher: list[str | Path] = []  # a command that ends by executing its further arguments
        self._log_path = self.directory / "log"
        self._log_path.touch()
        self._process: subprocess.Popen[bytes] | None = None
        self._successors: list[subprocess.Popen[bytes]] = []
        self._reserved_ports: list[socket.socket] = []

    @property
    def started(self) -> bool:
        """And not since stopped, killed or waited for."""
        return self._process is not None

    @property
    def pid(self) -> int:
        assert self._process, "the daemon is not running"
        return self._process.pid

    @property
    def log(self) -> str:
        """Standard output and standard error, of every run so far, with the lines that are still queued."""
        wait_until(self._log_thread_rests, "the log to be written")
        return self._log_path.read_text(errors="replace")

    def _log_thread_rests(self) -> bool:
        """Queuing a line wakes it, and it sleeps again only when it has written them all."""
        process = self._process
        threads = threads_of(process.pid) if process and process.returncode is None else ()
        return not any(thread.name == "log" and thread.state in "RD" for thread in threads)

    def wait_for_log(self, pattern: str) -> str:
        """Returns the first line in which the regular expression matches."""
        line = re.compile(f"^.*(?:{pattern}).*\n", re.MULTILINE)
        match = wait_until(lambda: line.search(self.log), f"{pattern!r} in the log")
        assert match
        return match.group()

    def spawn(self) -> None:
        """Starts the process without waiting for it, for runs that should fail or have no RPC socket."""
        assert not self._process, "the daemon is already running"
        self._process = self._launch()

    def _launch(self, *more: str | Path) -> subprocess.Popen[bytes]:
        mask = ["-m", self.cpu_mask] if self.cpu_mask else []
        with self._log_path.open("ab") as log:
            return subprocess.Popen(
                [*self.launcher, BINARY, "-r", self.socket_path, *mask, *self.args, *more],
                env={**os.environ, "XDG_STATE_HOME": str(self.directory)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def spawn_successor(self, *more: str | Path) -> subprocess.Popen[bytes]:
        """With the same arguments, and then `more`. It is killed at the end, unless it has taken over."""
        self._successors.append(self._launch("--take-over", *more))
        return self._successors[-1]

    def has_taken_over(self, successor: subprocess.Popen[bytes]) -> bool:
        """Waits until either process has exited."""
        old = self._process
        assert old, "the daemon is not running"
        wait_until(lambda: old.poll() is not None or successor.poll() is not None, "the end of the upgrade")
        if old.poll() is None:
            return False
        assert self.wait() == 0, f"the old process ended with status {old.returncode}"
        self.adopt(successor)
        return True

    def adopt(self, successor: subprocess.Popen[bytes]) -> None:
        assert not self._process, "the daemon is already running"
        self._successors.remove(successor)
        self._process = successor
        wait_until(self._answers, "the RPC socket")

    def upgrade(self, *more: str | Path) -> None:
        """A live upgrade that must work."""
        assert self.has_taken_over(self.spawn_successor(*more)), f"the upgrade failed:\n{self.log[-2000:]}"

    def fail_to_upgrade(self, *more: str | Path) -> str:
        """One that must not. Returns the reason that the new process gives."""
        start, successor = len(self.log), self.spawn_successor(*more)
        assert not self.has_taken_over(successor), "the upgrade worked"
        assert successor.returncode == 1
        (reason,) = re.findall("cannot take over: (.*)", self.log[start:])
        return str(reason)

    def start(self) -> None:
        self.spawn()
        wait_until(self._answers, "the RPC socket")

    def _answers(self) -> bool:
        assert self._process and self._process.poll() is None, f"the daemon did not start:\n{self.log}"
        try:
            self.rpc("spdk_get_version")
        except (FileNotFoundError, ConnectionError, EOFError):
            return False
        return True

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def wait(self) -> int:
        """Waits for an exit that the test has brought about, and returns its status."""
        assert self._process, "the daemon is not running"
        status = self._process.wait(DEADLINE)
        self._process = None
        return status

    def stop(self) -> None:
        assert self._process, "the daemon is not running"
        assert self._process.poll() is None, f"the daemon died with status {self._process.returncode}"
        self.signal(signal.SIGTERM)
        status = self.wait()
        assert status == 0, f"SIGTERM gave exit status {status}"

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self.wait()

    def restart(self, *args: str | Path) -> None:
        """Stops the daemon if it is running, and starts it again, with new arguments if any are given."""
        if self._process:
            self.stop()
        self.args = args or self.args
        self.start()

    def finish(self) -> None:
        """Checks what must hold after every test, and cleans up whether or not it does."""
        try:
            if self._process:
                self.stop()
            assert not SANITIZER_REPORT.search(self.log), "a sanitizer reported an error"
        finally:
            self.kill()
            for successor in self._successors:
                successor.kill()
                successor.wait()
            print(self.log, end="")  # pytest shows this only when the test has failed
            for holder in self._reserved_ports:
                holder.close()
            shutil.rmtree(self.directory)

    def free_port(self) -> int:
        """A TCP port that is this daemon's until the test ends.

        A bound socket that never listens keeps the kernel from handing the port to anyone else, yet lets in
        a listener that sets SO_REUSEADDR.
        """
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._reserved_ports.append(holder)
        return int(holder.getsockname()[1])

    def connect_rpc(self) -> RpcConnection:
        return RpcConnection(self.socket_path)

    def rpc(self, method: str, /, **params: Any) -> Any:
        """Returns the result, or raises RpcError."""
        with self.connect_rpc() as connection:
            return connection.call(method, **params)

    def rpc_py(
        self, *args: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs scripts/rpc.py against this daemon."""
        command: list[str | Path] = [sys.executable, RPC_SCRIPT, "-s", self.socket_path, *args]
        result = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=DEADLINE, check=False
        )
        assert not check or result.returncode == 0, result.stderr
        return result
