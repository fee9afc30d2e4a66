"""The check of the kernel's log, which every other test relies on."""

import lzma
import os
from pathlib import Path

from kernel_log import DISRUPTIONS, VIOLATIONS, accuses

DRIVERS = ["nvme-core", "nvme-fabrics", "nvme-tcp", "nvme-rdma", "nvmet-tcp", "nvmet-rdma"]


def test_the_drivers_still_use_the_phrases_that_are_looked_for():
    modules = Path("/lib/modules", os.uname().release, "kernel/drivers/nvme")
    paths = [path for name in DRIVERS for path in modules.glob(f"*/{name}.ko.xz")]
    text = b"".join(lzma.decompress(path.read_bytes()) for path in paths)
    assert [phrase for phrase in VIOLATIONS + DISRUPTIONS if phrase.encode() not in text] == []


def test_only_some_lines_accuse():
    assert accuses(
        "nvme nvme0: data digest error: recv 0x1 expected 0x2", reconnects=True, fails_commands=True
    )
    assert not accuses("nvme nvme0: nvme_rdma_post_recv failed with error code -107")
    assert not accuses("nvme0c0n1: Read(0x2) @ LBA 0, 8 blocks, Host Aborted Command (sct 0x3 / sc 0x71) ")
