"""Thousands of objects and queues, with as little work for each as will do, and what they cost."""

import json
import re
import resource
import time
from pathlib import Path
from typing import Any

from connection import Address
from daemon import Daemon
from host import IO_ENTRIES, Host
from nvme import SGL_IN_CAPSULE, SGL_TRANSPORT, Command, Namespace, Sgl, Status
from pdu import PLAIN
from queue_pair import QueuePair
from waiting import DEADLINE

DEPTH = IO_ENTRIES - 1
RESPONSE_SIZE = 24
CALLS_IN_BATCH = 1000

Call = dict[str, Any]


def call(method: str, **params: Any) -> Call:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def null_bdevs(count: int) -> list[Call]:
    return [call("bdev_null_create", name=f"d{i}", num_blocks=2048, block_size=512) for i in range(count)]


def listener(nqn: str, ip: str, port: int) -> Call:
    address = {"trtype": "TCP", "traddr": ip, "trsvcid": str(port)}
    return call("nvmf_subsystem_add_listener", nqn=nqn, listen_address=address)


def run_calls(daemon: Daemon, calls: list[Call]) -> None:
    with daemon.connect_rpc() as connection:
        for at in range(0, len(calls), CALLS_IN_BATCH):
            connection.send(json.dumps(calls[at : at + CALLS_IN_BATCH]).encode())
            for reply in connection.receive():
                assert "result" in reply, reply


def raise_descriptor_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def cpu_seconds(pid: int) -> float:
    """From the clock that clock_getcpuclockid() would name, which counts threads that have ended too."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_bytes(pid: int, *, peak: bool = False) -> int:
    match = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert match
    return int(match.group(1)) << 10


def open_queues(host: Host, address: Address, nqn: str, count: int, per_controller: int) -> list[QueuePair]:
    queues = []
    for index in range(count):
        if index % per_controller == 0:
            controller = host.attach(address, nqn)
        queues.append(host.open(address))
        command = controller.io_connect_command(index % per_controller + 1)
        assert queues[-1].connect(command).status == Status.SUCCESS
    return queues


def capsules(command: Command, count: int) -> bytes:
    """That many copies of a command, without their data."""
    sgl = Sgl(SGL_TRANSPORT, len(command.data) or command.reply_length)
    return b"".join(PLAIN.capsule(command.encode(cid, sgl), b"") for cid in range(count))


def run_at_full_depth(queues: list[QueuePair], namespace: Namespace) -> None:
    """Makes the target use all that it has for each queue: every entry, and room for a split capsule."""
    write = namespace.write(0, bytes(4096))
    split = PLAIN.capsule(write.encode(DEPTH, Sgl(SGL_IN_CAPSULE, len(write.data))), write.data)
    rest = split[-1:] + capsules(namespace.flush(), DEPTH - 1)
    for queue in queues:
        queue.send(split[:-1])
    for queue in queues:
        queue.send(rest)
    for queue in queues:
        queue.socket.settimeout(DEADLINE)
        with queue.socket.makefile("rb") as stream:
            responses = stream.read(DEPTH * RESPONSE_SIZE)
        queue.socket.setblocking(False)
        statuses = (
            responses[RESPONSE_SIZE - 2 :: RESPONSE_SIZE] + responses[RESPONSE_SIZE - 1 :: RESPONSE_SIZE]
        )
        assert statuses == bytes(2 * DEPTH), "a command failed"


def flood(queues: list[QueuePair], command: Command) -> None:
    """Fills each queue with the command, then neither sends its data nor reads an answer."""
    raw = capsules(command, DEPTH)
    for queue in queues:
        queue.send(raw)
