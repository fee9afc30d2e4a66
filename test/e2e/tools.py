"""Runs the programs that are built beside the daemon under test."""

import subprocess
from pathlib import Path

from connection import Address
from daemon import BINARY, SANITIZER_REPORT
from target import NQN
from waiting import DEADLINE

BUILD = BINARY.parents[1]

Result = subprocess.CompletedProcess[str]


def trid(address: Address, nqn: str | None = NQN, nsid: int | None = None) -> str:
    words = {"trtype": "TCP", "adrfam": "IPv4", "traddr": address[0], "trsvcid": address[1]}
    words |= {"subnqn": nqn, "ns": nsid}
    return " ".join(f"{key}:{value}" for key, value in words.items() if value)


def check(result: Result, status: int) -> Result:
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run(program: str, *args: str | Path, status: int = 0) -> Result:
    """`program` is relative to the build directory."""
    command = [BUILD / program, *args]
    return check(
        subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, check=False), status
    )
