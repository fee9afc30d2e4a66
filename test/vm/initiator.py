"""The Linux NVMe initiator, through nvme-cli and sysfs. The guest has no udev, so devices are waited for."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from guest import attribute, run
from waiting import wait_for_value, wait_until

HOST_ID = "11111111-2222-4333-8444-555555555555"
HOST_NQN = f"nqn.2014-08.org.nvmexpress:uuid:{HOST_ID}"

# Commands that were in flight when a connection ended, and the attempts to make a new one.
RECONNECTING = pytest.mark.kernel_may_say(
    r"resetting controller",
    r"starting error recovery",
    r"failed to (connect socket|send request)",
    r"Connect rejected",
    r"rdma connection establishment failed",
    r"rdma_connect_locked failed",
    r"nvme_rdma_post_(recv|send) failed",
    r"no usable path - requeuing I/O",
    r"callbacks suppressed",
    r"failed nvme_keep_alive_end_io",
)


@dataclass(frozen=True)
class Portal:
    transport: str = "tcp"
    address: str = "127.0.0.1"
    port: int = 4420

    def nvme_options(self) -> list[object]:
        return ["-t", self.transport, "-a", self.address, "-s", self.port, "-q", HOST_NQN, "-I", HOST_ID]


def nvme_json(*args: object) -> Any:
    return json.loads(run("nvme", *args, "-o", "json"))


def discover(portal: Portal) -> list[dict[str, Any]]:
    """The records of subsystems that hold data."""
    run("modprobe", f"nvme-{portal.transport}")
    records = nvme_json("discover", *portal.nvme_options())["records"]
    return [record for record in records if record["subtype"] == "nvme subsystem"]


def block_attribute(device: Path, name: str) -> str:
    return attribute(Path("/sys/block") / device.name / name)


def size_of(device: Path) -> int:
    return int(block_attribute(device, "size")) * 512


class Controller:
    """The kernel's one controller for a subsystem."""

    def __init__(self, nqn: str) -> None:
        [self._sysfs] = [
            path for path in Path("/sys/class/nvme").iterdir() if attribute(path / "subsysnqn") == nqn
        ]
        [self._subsystem] = [
            path.parent for path in Path("/sys/class/nvme-subsystem").glob(f"*/{self._sysfs.name}")
        ]
        self.device = Path("/dev") / self._sysfs.name

    @classmethod
    def connect(cls, portal: Portal, nqn: str, *options: str) -> "Controller":
        run("modprobe", f"nvme-{portal.transport}")
        run("nvme", "connect", *portal.nvme_options(), "-n", nqn, "--reconnect-delay=1", *options)
        return cls(nqn)

    def __enter__(self) -> "Controller":
        return self

    def __exit__(self, *_: Any) -> None:
        (self._sysfs / "delete_controller").write_text("1")

    def attribute(self, name: str) -> str:
        return attribute(self._sysfs / name)

    def wait_for_state(self, state: str) -> None:
        wait_for_value(lambda: self.attribute("state"), state)

    def namespaces(self) -> dict[int, Path]:
        """Block devices by namespace id. The kernel files them under the subsystem if they can be shared."""
        found = {}
        for path in [*self._subsystem.iterdir(), *self._sysfs.iterdir()]:
            device = Path("/dev") / path.name
            try:
                if re.fullmatch(r"nvme\d+n\d+", path.name) and device.is_block_device():
                    found[int(attribute(path / "nsid"))] = device
            except OSError:
                continue  # it is coming or going
        return found

    def namespace(self, nsid: int) -> Path:
        return wait_until(lambda: self.namespaces().get(nsid), f"namespace {nsid}")

    def wait_for_namespaces(self, *nsids: int) -> None:
        wait_for_value(lambda: set(self.namespaces()), set(nsids))
