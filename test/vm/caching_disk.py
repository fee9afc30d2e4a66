"""A disk whose volatile cache holds every write until a flush, and a view of it after a power cut.

The disk is a loop device, and its cache is the page cache of a second one beneath it. null_blk's own cache
would not do: it lets overwrites through.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from guest import KIB, MIB, RamDisk, load_module, make_ext4, mounted, read_direct, run

BLOCK = 4 * KIB
SIZE_MIB = 8
FILE = "disk.img"
WRITEBACK_PERIOD = Path("/proc/sys/vm/dirty_writeback_centisecs")


@contextmanager
def loop_device(backing: object, *flags: str) -> Iterator[Path]:
    load_module("loop")
    device = Path(run("losetup", "--find", "--show", f"--sector-size={BLOCK}", *flags, backing).strip())
    try:
        yield device
    finally:
        run("losetup", "--detach", device)


@dataclass(frozen=True)
class CachingDisk:
    path: Path  # the disk, or a sparse file on it
    medium: Path

    def lost_in_a_power_cut(self, pieces: dict[int, bytes]) -> list[int]:
        """Of data by block, the blocks that would lack theirs if the power failed now."""
        content = read_direct(self.medium, 0, SIZE_MIB * MIB)
        if self.path.is_file():
            content = file_after_recovery(content)
        return [at for at, data in pieces.items() if content[at * BLOCK : at * BLOCK + len(data)] != data]


def file_after_recovery(file_system: bytes) -> bytes:
    with NamedTemporaryFile(dir="/run") as image:
        Path(image.name).write_bytes(file_system)
        with mounted(Path(image.name), "ext4", "loop") as directory:
            return (directory / FILE).read_bytes()


@contextmanager
def caching_disk(name: str, with_file: bool = False) -> Iterator[CachingDisk]:
    with ExitStack() as undo:
        undo.callback(WRITEBACK_PERIOD.write_text, WRITEBACK_PERIOD.read_text())
        WRITEBACK_PERIOD.write_text("0")
        medium = undo.enter_context(RamDisk(name, SIZE_MIB, blocksize=BLOCK)).path
        cache = undo.enter_context(loop_device(medium, "--direct-io=on"))
        path = undo.enter_context(loop_device(cache))
        if with_file:
            make_ext4(path)
            path = undo.enter_context(mounted(path, "ext4", "commit=3600")) / FILE
            with path.open("wb") as file:
                file.truncate(2 * MIB)
                os.fsync(file)
        yield CachingDisk(path, medium)
