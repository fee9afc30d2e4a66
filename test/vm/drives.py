"""The guest's emulated NVMe drives, and the programs that use them. See vm.mk for the machines."""

import json
import mmap
import os
import re
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

from daemon import BINARY, ROOT
from guest import KIB, MIB, attribute, read_direct, run, write_direct
from guest_target import Target
from load import check_data
from nvme import Namespace
from queue_pair import QueuePair
from waiting import DEADLINE, wait_until

PCI = Path("/sys/bus/pci")
HUGEPAGES = Path("/proc/sys/vm/nr_hugepages")
SETUP = ROOT / "scripts/setup.sh"
PERF, IDENTIFY = BINARY.with_name("nvme_perf"), BINARY.with_name("nvme_identify")

FIRST_CAPABILITY, PCIE_CAPABILITY, SLOT_CONTROL, POWER_OFF = 0x34, 0x10, 0x18, 0x0400
SECTOR, FLUSH_FLAG = 512, 1

deleted_devices: set[str] = set()  # as QEMU has reported, which it does once it has let go of them


@cache
def monitor() -> BinaryIO:
    [name] = [path for path in Path("/sys/class/virtio-ports").glob("*/name") if attribute(path) == "qmp"]
    port = Path("/dev", name.parent.name).open("r+b", buffering=0)  # noqa: SIM115
    assert "QMP" in json.loads(port.readline())
    converse(port, "qmp_capabilities")
    return port


def reply_to(port: BinaryIO, command: str, **arguments: Any) -> dict[str, Any]:
    port.write(json.dumps({"execute": command, "arguments": arguments}).encode())
    while "event" in (reply := json.loads(port.readline())):
        if reply["event"] == "DEVICE_DELETED" and "device" in reply["data"]:
            deleted_devices.add(reply["data"]["device"])
    return reply


def converse(port: BinaryIO, command: str, **arguments: Any) -> bool:
    return "return" in reply_to(port, command, **arguments)


@dataclass(frozen=True)
class Drive:
    number: int
    function: int = 0

    @property
    def address(self) -> str:
        return f"0000:{self.number + 1:02x}:00.{self.function}"

    @property
    def sysfs(self) -> Path:
        return PCI / "devices" / self.address

    @property
    def trid(self) -> str:
        return f"trtype:PCIe traddr:{self.address}"

    @property
    def driver(self) -> str | None:
        link = self.sysfs / "driver"
        return link.resolve().name if link.exists() else None

    def unbind(self) -> None:
        if self.driver:
            (self.sysfs / "driver/unbind").write_text(self.address)

    def bind(self, driver: str) -> None:
        """Directly, as setup.sh takes seconds under emulation."""
        # A drive that has just been plugged in is in sysfs a while before the kernel lets any driver have it.
        wait_until(lambda: self._try_to_bind(driver), f"{driver} to take {self.address}")

    def _try_to_bind(self, driver: str) -> bool:
        if self.driver != driver:
            self.unbind()
            (self.sysfs / "driver_override").write_text(driver)
            if not (PCI / "drivers" / driver).exists():
                run("modprobe", driver)
            (PCI / "drivers_probe").write_text(self.address)
        return self.driver == driver

    def disk(self) -> Path:
        """Once the kernel's driver has it."""
        [found] = wait_until(lambda: list(self.sysfs.glob("nvme/nvme*/nvme*n1")), "the drive's disk")
        disk = Path("/dev") / found.name
        wait_until(disk.is_block_device, f"{disk}")
        return disk

    def read_image(self, offset: int, length: int) -> bytes:
        """From the file outside the guest."""
        with Path(os.environ["VM_OUT"], f"nvme{self.number}.img").open("rb") as image:
            image.seek(offset)
            return image.read(length)

    @contextmanager
    def unplugged(self, spare: str | None = None) -> Iterator[None]:
        """Presses the slot's button, at which the kernel asks for the drive and waits.

        Then plugs in the slot's own drive, or else one from make_spare().
        """
        name, number = f"nvme{self.number}", self.number
        assert converse(monitor(), "device_del", id=name)
        yield
        wait_until(lambda: not self.sysfs.exists(), "the kernel to remove the drive")
        device = {"driver": "nvme", "id": name, "serial": spare or name, "drive": spare or f"disk{number}"}
        wait_until(lambda: converse(monitor(), "query-status") and name in deleted_devices, "a free slot")
        deleted_devices.remove(name)
        reply = reply_to(monitor(), "device_add", bus=f"port{number}", **device)
        assert "return" in reply, reply
        wait_until((self.sysfs / "iommu_group").exists, "the kernel to find the drive")

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """After one more read or write, the drive takes commands and finishes none."""
        unlimited = dict.fromkeys(("bps", "bps_rd", "bps_wr", "iops", "iops_rd", "iops_wr"), 0)
        throttle = partial(converse, monitor(), "block_set_io_throttle", id=f"nvme{self.number}", **unlimited)
        assert throttle(bps=1)
        try:
            yield
        finally:
            assert throttle()

    @contextmanager
    def powerless(self) -> Iterator[None]:
        """The drive falls silent with no warning to anyone. Afterwards the kernel finds it afresh."""
        port = self.sysfs.resolve().parent
        set_slot_power(port, False)
        try:
            yield
        finally:
            set_slot_power(port, True)
        (self.sysfs / "remove").write_text("1")
        (port / "rescan").write_text("1")


FIRST, SECOND = DRIVES = [Drive(0), Drive(1)]
TWINS = [Drive(2, 0), Drive(2, 1)]


def make_spare(name: str, size: int) -> Path:
    """A blank drive that is in no slot yet. Returns its image."""
    image = Path(os.environ["VM_OUT"], f"{name}.img")
    with image.open("wb") as file:
        file.truncate(size)
    assert converse(monitor(), "blockdev-add", driver="file", filename=str(image), **{"node-name": name})
    return image


def set_slot_power(port: Path, on: bool) -> None:
    """Not through sysfs, which the kernel locks for the minute that it spends resetting a silent drive."""
    window = re.findall(r"(\w+)-\w+ : PCI ECAM", Path("/proc/iomem").read_text())[0]
    _, bus, slot, function = (int(part, 16) for part in re.split("[:.]", port.name))
    address = int(window, 16) + (bus << 20 | slot << 15 | function << 12)
    with (
        Path("/dev/mem").open("r+b", buffering=0) as memory,
        mmap.mmap(memory.fileno(), mmap.PAGESIZE, offset=address) as config,
        memoryview(config).cast("H") as words,
    ):
        at = config[FIRST_CAPABILITY]
        while config[at] != PCIE_CAPABILITY:
            at = config[at + 1]
        control = (at + SLOT_CONTROL) // words.itemsize
        words[control] = words[control] & ~POWER_OFF | (0 if on else POWER_OFF)


@contextmanager
def hugepages(mib: int = 384) -> Iterator[None]:
    HUGEPAGES.write_text(str(mib // 2))
    try:
        yield
    finally:
        HUGEPAGES.write_text("0")


def refusal(*command: object) -> str:
    """The output of a command that must fail."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE, check=False)
    assert result.returncode > 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def perf_verify(drives: list[Drive], *flags: object) -> None:
    """Larger than one command can be, and in pieces, from both cores."""
    trids = [word for drive in drives for word in ("-r", drive.trid)]
    shape = ["-q", 4, "-o", "640K", "-O", "64K", "-w", "randrw", "-M", 50, "-t", 60, "-d", 12]
    run(PERF, *trids, *shape, "-c", "0x3", "--verify", "--timeout", int(DEADLINE), *flags)


def attach(target: Target, drive: Drive, name: str) -> str:
    bdevs = target.daemon.rpc("bdev_nvme_attach_controller", name=name, trtype="PCIe", traddr=drive.address)
    assert bdevs == [f"{name}n1"]
    return bdevs[0]


def export(target: Target, drive: Drive, nsid: int) -> None:
    target.add_namespace(nsid, attach(target, drive, f"Nvme{drive.number}"))


def check_whole_chain(device: Path, drive: Drive) -> None:
    """What was written from each CPU, and one large write, must be in the drive's image."""
    size, offset, data = 2 * MIB, 20 * MIB + 4 * KIB, os.urandom(MIB + 12 * KIB)
    check_data(device)
    write_direct(device, offset, data)
    assert drive.read_image(offset, len(data)) == data
    assert drive.read_image(0, size) == read_direct(device, 0, size) != bytes(size)


def after_a_power_cut() -> dict[int, bytes]:
    """What the first of the twins would hold, by sector: the writes that a flush followed.

    The log has dm-log-writes's format. QEMU brings the count in its first sector up to date at each flush.
    """
    log = Path(os.environ["VM_OUT"], "writes.log").read_bytes()
    entries, at, cached, durable = int.from_bytes(log[16:24], "little"), SECTOR, {}, {}
    for _ in range(entries):
        sector, count, flags = struct.unpack_from("<3Q", log, at)
        at += SECTOR
        if flags & FLUSH_FLAG:
            durable |= cached
        else:
            cached[sector] = log[at : at + count * SECTOR]
            at += count * SECTOR
    return durable


def write_to_the_cache(queue: QueuePair, sector: int) -> bytes:
    """That drive is namespace 1."""
    queue.run(Namespace(1).write(sector, data := os.urandom(SECTOR)))
    assert after_a_power_cut().get(sector) != data, "the drive has no cache to lose"
    return data
