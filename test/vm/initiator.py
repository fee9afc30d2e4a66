"""The Linux NVMe initiator, mostly without nvme-cli, which is slow to start. There is no udev to wait on."""

import fcntl
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guest import attribute, load_module, open_direct, run
from waiting import DEADLINE, wait_for_value, wait_until

HOST_ID = "11111111-2222-4333-8444-555555555555"
HOST_NQN = f"nqn.2014-08.org.nvmexpress:uuid:{HOST_ID}"
CONTROLLERS = Path("/sys/class/nvme")
NVME_IOCTL_RESET = 0x4E44

# The keep-alive timeout is one that a starved guest can meet.
CONNECT_OPTIONS = {
    "hostnqn": HOST_NQN,
    "hostid": HOST_ID,
    "reconnect_delay": 1,
    "keep_alive_tmo": int(DEADLINE),
}


@dataclass(frozen=True)
class Portal:
    transport: str = "tcp"
    address: str = "127.0.0.1"
    port: int = 4420

    def nvme_options(self) -> list[object]:
        return ["-t", self.transport, "-a", self.address, "-s", self.port, "-q", HOST_NQN, "-I", HOST_ID]

    def rpc_fields(self) -> dict[str, str]:
        family = "IPv6" if ":" in self.address else "IPv4"
        return {"trtype": self.transport, "adrfam": family, "traddr": self.address, "trsvcid": str(self.port)}

    def kernel_options(self) -> dict[str, object]:
        return {"transport": self.transport, "traddr": self.address, "trsvcid": self.port}


def nvme_json(*args: object) -> Any:
    return json.loads(run("nvme", *args, "-o", "json"))


def discover(portal: Portal) -> list[dict[str, Any]]:
    """The records of subsystems that hold data."""
    load_module(f"nvme-{portal.transport}")
    records = nvme_json("discover", *portal.nvme_options())["records"]
    return [record for record in records if record["subtype"] == "nvme subsystem"]


def block_attribute(device: Path, name: str) -> str:
    return attribute(Path("/sys/block") / device.name / name)


def size_of(device: Path) -> int:
    return int(block_attribute(device, "size")) * 512


def sectors_written(device: Path) -> int:
    return int(block_attribute(device, "stat").split()[6])


def wait_for_partition_scan(device: Path) -> None:
    """The kernel reads a new disk by itself, and keeps it from being opened until it has finished."""
    wait_until((Path("/sys/block") / device.name).exists, f"{device} in sysfs, which follows its node")
    wait_until(lambda: int(block_attribute(device, "stat").split()[0]), f"the kernel to read {device}")
    open_direct(device).close()


class Controller:
    def __init__(self, name: str) -> None:
        self._sysfs = CONTROLLERS / name
        [self._subsystem] = [path.parent for path in Path("/sys/class/nvme-subsystem").glob(f"*/{name}")]
        self.device = Path("/dev") / name
        self._connected = True

    @classmethod
    def find(cls, nqn: str) -> "Controller":
        [name] = [path.name for path in CONTROLLERS.iterdir() if attribute(path / "subsysnqn") == nqn]
        return cls(name)

    @classmethod
    def connect(cls, portal: Portal, nqn: str, *flags: str, **options: object) -> "Controller":
        """Flags and options have the kernel's names."""
        load_module(f"nvme-{portal.transport}")
        settings = {"nqn": nqn} | portal.kernel_options() | CONNECT_OPTIONS | options
        with Path("/dev/nvme-fabrics").open("r+b", buffering=0) as fabrics:
            fabrics.write(",".join([*flags, *(f"{key}={value}" for key, value in settings.items())]).encode())
            answer = dict(field.split("=") for field in fabrics.read(256).decode().split(","))
        return cls(f"nvme{answer['instance']}")

    def __enter__(self) -> "Controller":
        return self

    def __exit__(self, *_: Any) -> None:
        self.disconnect()

    def disconnect(self) -> None:
        """Also if the kernel is doing so itself, as it does when a target refuses it for good."""
        if self._connected:
            self._connected = False
            with suppress(OSError):
                (self._sysfs / "delete_controller").write_text("1")
            wait_until(lambda: not self._sysfs.exists(), f"{self.device} to go")

    def reset(self) -> None:
        with self.device.open("rb") as file:
            fcntl.ioctl(file, NVME_IOCTL_RESET)
        self.wait_for_state("live")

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

    def path_count(self) -> int:
        """How many shared namespaces it is a path to."""
        return len(list(self._sysfs.glob("nvme*c*n*")))

    def namespace(self, nsid: int) -> Path:
        device = wait_until(lambda: self.namespaces().get(nsid), f"namespace {nsid}")
        assert device
        wait_for_partition_scan(device)
        return device

    def wait_for_namespaces(self, *nsids: int) -> None:
        wait_for_value(lambda: set(self.namespaces()), set(nsids))
