"""What weft is for, done with programs from anywhere: serve a file, and get back what was written to it."""

import os
import socket
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from waiting import DEADLINE

NQN = "nqn.2025-01.test.weft:main-job"
DISK_BYTES = 4 << 20

Command = list[str | Path]


def run(*command: str | Path, stdin: str = "", timeout: float = DEADLINE, **environment: str) -> str:
    result = subprocess.run(
        command,
        input=stdin,
        cwd="/",
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


@contextmanager
def serving(target: Command, notices: Path | None = None, notices_as_seen: str = "") -> Iterator[None]:
    """Waits for readiness as systemd does. Another network namespace needs a socket with a path."""
    name = f"weft-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(notices) if notices else f"\0{name}")
        listener.settimeout(DEADLINE)
        environment = os.environ | {"NOTIFY_SOCKET": notices_as_seen or f"@{name}"}
        with subprocess.Popen(target, cwd="/", env=environment, stdin=subprocess.DEVNULL) as process:
            try:
                assert listener.recv(64) == b"READY=1"
                yield
                process.terminate()
                assert process.wait(DEADLINE) == 0
            finally:
                process.kill()
                if notices:
                    notices.unlink()


@contextmanager
def free_port() -> Iterator[int]:
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def trid(port: int) -> str:
    return f"trtype:TCP traddr:127.0.0.1 trsvcid:{port} subnqn:{NQN} ns:1"


def verify(perf: Command, port: int, pattern: str) -> None:
    run(*perf, "-r", trid(port), *f"-q 8 -o 65536 -w {pattern} -d 100% -t {DEADLINE:g} --verify".split())


def export_and_verify(rpc: Command, perf: Command, port: int, disk: Path, disk_as_seen: str = "") -> None:
    disk.write_bytes(bytes(DISK_BYTES))
    line = run(*rpc, "export", disk_as_seen or disk, "-n", NQN, "-s", str(port))
    assert line == f"nvme connect -t tcp -a 127.0.0.1 -s {port} -n {NQN}\n"
    verify(perf, port, "write")
    verify(perf, port, "read")
    assert any(disk.read_bytes()[-512:])
