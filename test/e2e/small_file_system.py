"""A small file system that only one daemon has mounted. This needs no privileges."""

import os
from pathlib import Path

from target import Target


class SmallFileSystem:
    def __init__(self, mountpoint: Path, size: int) -> None:
        mountpoint.mkdir()
        self.mountpoint = mountpoint
        script = f'mount -t tmpfs -o size={size} none "$0"; exec "$@"'
        self.launcher: list[str | Path] = ["unshare", "-rm", "sh", "-ec", script, mountpoint]

    def path(self, target: Target, name: str) -> Path:
        """How the test reaches a file there."""
        return Path(f"/proc/{target.daemon.pid}/root{self.mountpoint}/{name}")

    def add_sparse_bdev(self, target: Target, name: str, size: int, **options: object) -> str:
        directory = self.path(target, "disks")
        directory.mkdir(exist_ok=True)
        (directory / name).touch()
        os.truncate(directory / name, size)
        filename = f"{self.mountpoint}/disks/{name}"
        target.rpc("bdev_aio_create", name=name, filename=filename, block_size=512, **options)
        return name
