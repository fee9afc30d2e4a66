"""A host's NVMe/TCP queue. It fails the test on anything that the Linux or SPDK host would reject."""

import socket
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from connection import Address, Connection, Termination, exchange
from nvme import MORE, SGL_IN_CAPSULE, SGL_TRANSPORT, Command, Completion, Sgl, Status
from pdu import LAST, PLAIN, SUCCESS, Framing, Pdu, Type

ADMIN_IN_CAPSULE_SIZE = 8192


@dataclass(frozen=True)
class R2t:
    tag: int
    offset: int
    length: int


@dataclass(repr=False)
class Request:
    queue: "QueuePair"
    cid: int
    command: Command
    in_capsule: bool
    withhold: bool
    r2ts: list[R2t] = field(default_factory=list)
    received: bytearray = field(default_factory=bytearray)
    completion: Completion | None = None
    completed_by_data: bool = False  # by the SUCCESS flag, with no response capsule

    def wait(self) -> Completion:
        wait_all([self])
        assert self.completion
        return self.completion

    def wait_for_r2t(self) -> R2t:
        drive([self.queue], lambda: bool(self.r2ts or self.completion))
        assert self.r2ts, f"no R2T came before {self.completion}"
        return self.r2ts[-1]

    def capsule(self) -> bytes:
        command = self.command
        kind = SGL_IN_CAPSULE if self.in_capsule else SGL_TRANSPORT
        entry = command.encode(self.cid, Sgl(kind, len(command.data) or command.reply_length))
        return self.queue.framing.capsule(entry, command.data if self.in_capsule else b"")

    def data_pdus(self) -> bytes:
        """The answer to the latest R2T."""
        r2t = self.r2ts[-1]
        end = r2t.offset + r2t.length
        step = self.queue.max_h2c_data
        return b"".join(
            self.queue.framing.h2c_data(
                self.cid, r2t.tag, at, self.command.data[at : min(at + step, end)], last=at + step >= end
            )
            for at in range(r2t.offset, end, step)
        )

    def release(self) -> None:
        """Stops withholding the data."""
        self.withhold = False
        if self.r2ts and not self.completion:
            self.queue.post(self.data_pdus())


class QueuePair(Connection):
    def __init__(self, address: Address | socket.socket, framing: Framing = PLAIN) -> None:
        super().__init__(address, framing)
        self.qid = 0
        self.entries = 0  # until Connect has succeeded
        self.flow_control = True
        self.in_capsule_size = ADMIN_IN_CAPSULE_SIZE
        self.outstanding: dict[int, Request] = {}
        self._submitted = 0
        self._cid = 0

    def connect(self, command: Command, *, in_capsule: bool = True) -> Completion:
        """Sends a Connect, and on success takes on the queue's parameters from it."""
        completion = self.submit(command, in_capsule=in_capsule).wait()
        if completion.status == Status.SUCCESS:
            self.qid = command.cdw10 >> 16
            self.entries = (command.cdw11 & 0xFFFF) + 1
            self.flow_control = not command.cdw11 & 1 << 18
        return completion

    def prepare(self, command: Command, *, in_capsule: bool | None = None, withhold: bool = False) -> Request:
        """Expects an answer to the command, and leaves it to the caller to send the capsule."""
        if in_capsule is None:
            in_capsule = not withhold and 0 < len(command.data) <= self.in_capsule_size
        # An odd step visits every ID, and puts all 16 bits to use from the start.
        self._cid = (self._cid + 0x3457) & 0xFFFF
        assert self._cid not in self.outstanding
        request = self.outstanding[self._cid] = Request(self, self._cid, command, in_capsule, withhold)
        self._submitted += 1
        return request

    def submit(self, command: Command, *, in_capsule: bool | None = None, withhold: bool = False) -> Request:
        """The command goes out with the next send or wait. `withhold` leaves its R2T unanswered."""
        request = self.prepare(command, in_capsule=in_capsule, withhold=withhold)
        self.post(request.capsule())
        return request

    def status(self, command: Command) -> int:
        return self.submit(command).wait().status

    def run(self, command: Command) -> Completion:
        """The command must succeed."""
        return self.run_all([command])[0]

    def run_all(self, commands: Iterable[Command]) -> list[Completion]:
        """Submits the commands together. All must succeed."""
        completions = [request.wait() for request in [self.submit(command) for command in commands]]
        for completion in completions:
            assert completion.status == Status.SUCCESS, completion
        return completions

    def dispatch(self) -> None:
        """Acts on the PDUs that have been read."""
        handlers = {
            Type.CAPSULE_RESP: self._on_response,
            Type.C2H_DATA: self._on_data,
            Type.R2T: self._on_r2t,
        }
        while pdu := self.take():
            assert pdu.type in handlers, Termination.decode(pdu)
            handlers[pdu.type](pdu)

    def _request(self, cid: int) -> Request:
        assert cid in self.outstanding, f"command {cid:#x} is not outstanding"
        return self.outstanding[cid]

    def _on_r2t(self, pdu: Pdu) -> None:
        cid, tag, offset, length, reserved = struct.unpack("<HHIII", pdu.fields)
        request = self._request(cid)
        assert not request.in_capsule and not reserved
        assert not (request.withhold and request.r2ts), "a second R2T before the first was answered"
        assert offset == sum(r2t.length for r2t in request.r2ts)
        assert 0 < length <= len(request.command.data) - offset
        request.r2ts.append(R2t(tag, offset, length))
        if not request.withhold:
            self.post(request.data_pdus())

    def _on_data(self, pdu: Pdu) -> None:
        cid, offset, length, reserved = struct.unpack("<H2xIII", pdu.fields)
        request = self._request(cid)
        missing = request.command.reply_length - len(request.received)
        assert (offset, length, reserved) == (len(request.received), len(pdu.data), 0)
        assert 0 < length <= missing
        assert bool(pdu.flags & LAST) == (length == missing)
        request.received += pdu.data
        if pdu.flags & SUCCESS:
            assert pdu.flags & LAST
            request.completed_by_data = True
            self._complete(request, Status.SUCCESS, 0)

    def _on_response(self, pdu: Pdu) -> None:
        result, head, qid, cid, status = struct.unpack("<QHHHH", pdu.fields)
        self._complete(self._request(cid), status >> 1 & ~MORE, result)
        if not self.entries:
            return
        assert qid == self.qid
        if self.flow_control:
            assert head < self.entries
            assert (self._submitted - head) % self.entries <= len(self.outstanding), "SQHD is out of step"
        else:
            assert head == 0xFFFF

    def _complete(self, request: Request, status: int, result: int) -> None:
        if status == Status.SUCCESS:
            assert len(request.received) == request.command.reply_length
            assert request.in_capsule or sum(r2t.length for r2t in request.r2ts) == len(request.command.data)
        request.completion = Completion(status, result, bytes(request.received))
        del self.outstanding[request.cid]


def drive(queues: Iterable[QueuePair], until: Callable[[], bool]) -> None:
    queues = set(queues)
    while True:
        for queue in queues:
            queue.dispatch()
        if until():
            return
        exchange(queues)


def wait_all(requests: list[Request]) -> None:
    drive((request.queue for request in requests), lambda: all(request.completion for request in requests))
