"""One target behind another: the front one reaches the back one's namespaces through bdev_nvme."""

import json
from typing import Any

from connection import Address
from nvme import Namespace
from queue_pair import QueuePair
from relay import Relay
from target import KIB, NQN, Target, listen_address
from waiting import wait_for_value
from workload import Workload

KEEP_TRYING = {"ctrlr_loss_timeout_sec": -1, "reconnect_delay_sec": 1}


class Chain:
    """The back target starts with one namespace, on a file."""

    def __init__(self, front: Target, back: Target) -> None:
        self.front = front
        self.back = back
        self.disk = back.add_bdev("aio")
        self.back_namespace = back.export(self.disk)
        self._relays: list[Relay] = []

    def relay(self, address: Address | None = None) -> Relay:
        self._relays.append(Relay(address or self.back.address))
        return self._relays[-1]

    def attach(self, address: Address | None = None, **options: Any) -> list[str]:
        params = {"name": "Nvme0", "subnqn": NQN} | listen_address(address or self.back.address) | options
        return list(self.front.rpc("bdev_nvme_attach_controller", **params))

    def spare(self) -> None:
        """For tests that count I/O: the next Nvme0n1 is not searched for a store."""
        self.front.rpc("bdev_skip_examine", name="Nvme0n1")

    def export(self, bdev: str = "Nvme0n1") -> tuple[QueuePair, Namespace]:
        namespace = self.front.export(bdev)
        return self.front.attach().io_queue(), namespace

    def workload(self) -> Workload:
        return Workload(*self.export(), seed=1, depth=8, region_size=64 * KIB)

    def paths(self) -> list[dict[str, Any]]:
        return [path for each in self.front.rpc("bdev_nvme_get_controllers") for path in each["ctrlrs"]]

    def wait_for_states(self, *states: str) -> None:
        wait_for_value(lambda: tuple(path["state"] for path in self.paths()), states)

    def sizes(self) -> dict[str, int]:
        return {b["name"]: b["num_blocks"] * b["block_size"] for b in self.front.rpc("bdev_get_bdevs")}

    def crash_back(self) -> None:
        """`back.restart()` then brings it back as it was."""
        sections = [
            {"subsystem": name, "config": self.back.rpc("framework_get_config", name=name)}
            for name in ("bdev", "nvmf")
        ]
        saved = self.back.daemon.directory / "config.json"
        saved.write_text(json.dumps({"subsystems": sections}))
        self.back.daemon.args = ("--json", saved)
        self.back.daemon.kill()

    def finish(self) -> None:
        for relay in self._relays:
            relay.close()
        for each in self.front.rpc("bdev_nvme_get_controllers") if self.front.daemon.started else []:
            self.front.rpc("bdev_nvme_detach_controller", name=each["name"])
