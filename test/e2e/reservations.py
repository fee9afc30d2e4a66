"""A node of a cluster, and its reservation commands."""

import struct
from dataclasses import dataclass
from enum import IntEnum

from nvme import DNR, Command, Io, Log, Namespace, Status
from target import NQN, Target

CONFLICT = DNR | Status.RESERVATION_CONFLICT
IGNORE_KEY = 1 << 3
PERSIST, FORGET = 3 << 30, 2 << 30
REGISTRATION_PREEMPTED, RESERVATION_RELEASED, RESERVATION_PREEMPTED = 1, 2, 3


class Type(IntEnum):
    WRITE_EXCLUSIVE = 1
    EXCLUSIVE_ACCESS = 2
    WRITE_EXCLUSIVE_REGISTRANTS_ONLY = 3
    EXCLUSIVE_ACCESS_REGISTRANTS_ONLY = 4
    WRITE_EXCLUSIVE_ALL_REGISTRANTS = 5
    EXCLUSIVE_ACCESS_ALL_REGISTRANTS = 6


@dataclass(frozen=True)
class Report:
    generation: int
    type: int
    persists: bool
    holds: dict[int, bool]  # by key


class Node:
    def __init__(self, target: Target, namespace: Namespace, key: int) -> None:
        self.key = key
        self.namespace = namespace
        self.host = target.new_host(f"node{key}")
        self.controller = self.host.attach(target.address, NQN)
        self.queue = self.controller.io_queue()

    def command(self, opcode: Io, cdw10: int, *keys: int) -> Command:
        return Command(opcode, self.namespace.nsid, cdw10, data=struct.pack(f"<{len(keys)}Q", *keys))

    def status(self, opcode: Io, cdw10: int, *keys: int) -> int:
        return self.queue.status(self.command(opcode, cdw10, *keys))

    def register(self, flags: int = 0) -> None:
        assert self.status(Io.RESERVATION_REGISTER, flags, 0, self.key) == Status.SUCCESS

    def unregister(self) -> int:
        return self.status(Io.RESERVATION_REGISTER, 1, self.key, 0)

    def acquire(self, kind: int) -> int:
        return self.status(Io.RESERVATION_ACQUIRE, kind << 8, self.key, 0)

    def preemption(self, victim: int, kind: int, *, abort: bool = False) -> Command:
        return self.command(Io.RESERVATION_ACQUIRE, 1 + abort | kind << 8, self.key, victim)

    def preempt(self, victim: int, kind: int) -> int:
        return self.queue.status(self.preemption(victim, kind))

    def release(self, kind: int) -> int:
        return self.status(Io.RESERVATION_RELEASE, kind << 8, self.key)

    def clear(self) -> int:
        return self.status(Io.RESERVATION_RELEASE, 1, self.key)

    def raw_report(self, length: int = 32768) -> bytes:
        command = Command(Io.RESERVATION_REPORT, self.namespace.nsid, length // 4 - 1, 1, reply_length=length)
        return self.queue.run(command).data

    def report(self) -> Report:
        raw = self.raw_report()
        generation, kind, count, persists = struct.unpack_from("<IBH2xB", raw)
        entries = struct.iter_unpack("<2xB5xQ48x", raw[64 : 64 * (count + 1)])
        return Report(generation, kind, bool(persists), {key: bool(holds) for holds, key in entries})

    def may(self) -> str:
        """Of "r" and "w", what a reservation leaves it. All commands of a kind must agree."""
        disk, block = self.namespace, bytes(self.namespace.block_size)
        reading = [disk.read(9, 1), disk.verify(9, 1), disk.compare(9, block)]
        writing = [disk.write(9, block), disk.write_zeroes(9, 1), disk.deallocate((9, 1)), disk.flush()]
        writing.append(disk.copy(10, 9, 1))
        [read], [write] = ({self.queue.status(command) for command in kind} for kind in (reading, writing))
        assert {read, write} <= {Status.SUCCESS, CONFLICT}
        return "r" * (read == Status.SUCCESS) + "w" * (write == Status.SUCCESS)

    def notices(self) -> list[int]:
        found = []
        while (entry := struct.unpack_from("<QBB2xI", self.controller.get_log(Log.RESERVATIONS, 64)))[1]:
            assert entry[3] == self.namespace.nsid
            found.append(entry[1])
        return found


def registered(target, namespace, *keys):
    nodes = [Node(target, namespace, key) for key in keys]
    for node in nodes:
        node.register()
    return nodes
