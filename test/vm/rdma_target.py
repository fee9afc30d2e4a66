"""A target that listens on RDMA, and what it holds."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from guest import MIB
from guest_target import Target
from initiator import Controller, Portal
from soft_rdma import SoftDevice
from target import GAUGES
from waiting import wait_for_value

# Quick to register, yet more than the hosts here have entries on one reactor, as iWARP needs.
SRQ_DEPTH = 512


class RdmaTarget(Target):
    def __init__(self, portal: Portal, **transport: Any) -> None:
        super().__init__(portal=portal, **{"max_io_size": MIB, "max_srq_depth": SRQ_DEPTH} | transport)

    def connect(self, *options: str) -> Controller:
        """Unless the options say otherwise, with a keep-alive timeout that a starved guest can meet."""
        return super().connect("--keep-alive-tmo=60", *options)

    def gauges(self) -> Counter[str]:
        groups = self.daemon.rpc("nvmf_get_stats")["poll_groups"]
        return Counter({name: sum(group[name] for group in groups) for name in GAUGES})

    def device_statistics(self) -> dict[str, Counter[str]]:
        """By the name of each device in use, summed over the reactors."""
        sums: dict[str, Counter[str]] = {}
        for group in self.daemon.rpc("nvmf_get_stats")["poll_groups"]:
            [rdma] = [transport for transport in group["transports"] if transport["trtype"] == "RDMA"]
            for device in rdma["devices"]:
                sums.setdefault(device.pop("name"), Counter()).update(device)
        return sums

    def wait_for_devices(self, *devices: SoftDevice) -> None:
        wait_for_value(lambda: set(self.device_statistics()), {device.name for device in devices})

    def descriptors(self) -> Counter[str]:
        """Those that RDMA uses. Sockets and files come and go with RPCs and the search for devices."""
        links = []
        for path in Path(f"/proc/{self.daemon.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                links.append(os.readlink(path))
        return Counter(re.findall(r"/dev/infiniband/[a-z_]+|infinibandevent", " ".join(links)))

    def pinned_kib(self) -> int:
        status = Path(f"/proc/{self.daemon.pid}/status").read_text()
        return int(re.findall(r"VmPin:\s*(\d+)", status)[0])

    @contextmanager
    def leaking_nothing(self, device: SoftDevice) -> Iterator[None]:
        """Begins with no host connected."""

        def counts() -> list[object]:
            resources = device.resources()
            del resources["cq"]  # the kernel keeps the host's for reuse, and each of ours has a descriptor
            return [self.gauges(), self.descriptors(), self.pinned_kib(), resources]

        before = counts()
        yield
        wait_for_value(counts, before)
