"""Slow, stuck and faulty disks, and calls that wait for them."""

import json
import select
from typing import Any

from daemon import Daemon
from jsonrpc import RpcError
from nvme import Command
from queue_pair import QueuePair, Request
from target import MIB, NQN, Target

HOUR_US = 3600 * 10**6
LATENCIES = ("avg_read", "p99_read", "avg_write", "p99_write")
EVERY_ONE = 0xFFFFFFFF


def add_delay(target: Target, base: str, name: str = "slow", **latencies: int) -> str:
    params = {f"{kind}_latency": latencies.get(kind, 0) for kind in LATENCIES}
    return str(target.rpc("bdev_delay_create", name=name, base_bdev_name=base, **params))


def add_error(target: Target, base: str) -> str:
    assert target.rpc("bdev_error_create", base_name=base) is True
    return f"EE_{base}"


def submit_to_bdev(queue: QueuePair, *commands: Command) -> list[Request]:
    """Returns once the target has passed the commands on, provided that there are buffers for them."""
    requests = [queue.submit(command) for command in commands]
    # The first round trip brings any R2T, and the second follows the data.
    for _ in range(2):
        queue.status(Command(opcode=0, nsid=0))
    return requests


class FaultyDisk:
    """An error bdev on a new base, as a namespace."""

    def __init__(self, target: Target, kind: str = "malloc", size: int = 8 * MIB, nqn: str = NQN) -> None:
        self.target = target
        self.base = target.add_bdev(kind, size)
        self.name = add_error(target, self.base)
        self.namespace = target.export(self.name, nqn)

    def inject(self, io_type: str, error_type: str, **options: int) -> None:
        self.target.rpc(
            "bdev_error_inject_error", name=self.name, io_type=io_type, error_type=error_type, **options
        )

    def hang(self) -> None:
        self.inject("all", "pending", num=EVERY_ONE)

    def resume(self) -> None:
        self.target.rpc("bdev_error_resume_pending", name=self.name)


class SlowCall:
    """An RPC on a connection of its own, whose answer can be left for later."""

    def __init__(self, daemon: Daemon, method: str, /, **params: Any) -> None:
        self._connection = daemon.connect_rpc()
        request = {"jsonrpc": "2.0", "id": 1, "method": method} | ({"params": params} if params else {})
        self._connection.send(json.dumps(request).encode())

    def is_answered(self) -> bool:
        return bool(select.select([self._connection.socket], [], [], 0)[0])

    def result(self) -> Any:
        with self._connection:
            reply = self._connection.receive()
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]
