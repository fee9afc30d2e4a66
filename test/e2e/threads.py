"""A process's threads, as the kernel sees them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Thread(NamedTuple):
    tid: int
    name: str
    state: str  # R: running or ready to, S: sleeping, D: waiting for a disk


def threads_of(pid: int) -> Iterator[Thread]:
    """Any that ends meanwhile is left out."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            start, _, fields = (task / "stat").read_text().rpartition(") ")
        except (FileNotFoundError, ProcessLookupError):
            continue
        yield Thread(int(task.name), start.partition("(")[2], fields[0])
