"""Takes core dumps of a running daemon."""

import subprocess
from pathlib import Path

from waiting import DEADLINE


def gdb(*args: str | Path) -> str:
    command = ["gdb", "--batch", "--nx", "-iex", "set debuginfod enabled off", *args]
    result = subprocess.run(command, capture_output=True, text=True, timeout=4 * DEADLINE, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dump(pid: int, directory: Path) -> Path:
    """Like the kernel, gdb honours MADV_DONTDUMP and coredump_filter. The process goes on afterwards.

    For tests marked `once`: under a sanitizer the dump would hold terabytes of shadow memory.
    """
    core = directory / f"core.{pid}"
    gdb("--readnever", "-p", str(pid), "-ex", f"gcore {core}")
    return core
