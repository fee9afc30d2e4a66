"""Software RDMA devices in the guest: Soft-RoCE ("rxe") and soft-iWARP ("siw")."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from guest import run
from initiator import Portal

MODULES = {"rxe": "rdma_rxe", "siw": "siw"}
PROVIDERS = list(MODULES)


class SoftDevice:
    """On a dummy interface of its own, as neither provider connects over `lo`.

    Devices that exist together need different numbers. Nothing that is sent leaves the guest.
    """

    def __init__(self, provider: str, number: int = 0) -> None:
        self.provider = provider
        self.name = f"{provider}{number}"
        self.interface = f"fabric{number}"
        self.address = f"198.18.{number}.1"
        self.ipv6_address = f"2001:db8:{number + 1}::1"
        self.portal = Portal("rdma", self.address)

    def __enter__(self) -> "SoftDevice":
        module = MODULES[self.provider]
        if subprocess.run(["modprobe", "-q", module], check=False).returncode:
            pytest.skip(f"the guest has no {module} module: run scripts/install-deps.sh --tests")
        run("modprobe", "rdma_ucm")  # there is no udev to load it
        run("ip", "link", "add", self.interface, "type", "dummy")
        run("ip", "address", "add", f"{self.address}/24", "dev", self.interface)
        run("ip", "address", "add", f"{self.ipv6_address}/64", "dev", self.interface, "nodad")
        self.set_link("up")
        self.add()
        return self

    def __exit__(self, *_: Any) -> None:
        if (Path("/sys/class/infiniband") / self.name).exists():
            self.delete()
        run("ip", "link", "delete", self.interface)

    def add(self) -> None:
        run("rdma", "link", "add", self.name, "type", self.provider, "netdev", self.interface)

    def delete(self) -> None:
        """The interface stays. The kernel finishes only when every program has let go of the device."""
        run("rdma", "link", "delete", self.name)

    def set_link(self, state: str) -> None:
        """Takes "up" or "down". Going down loses the IPv6 address."""
        run("ip", "link", "set", self.interface, state)

    def resources(self) -> Counter[str]:
        """How many queue pairs, memory regions and so on exist on it, whoever made them."""
        [counts] = json.loads(run("rdma", "-j", "resource", "show", self.name))
        return Counter({kind: count for kind, count in counts.items() if kind not in ("ifindex", "ifname")})
