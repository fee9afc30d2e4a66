"""Stands between an NVMe/TCP host and a target, so that a test can cut the path or answer for the target."""

import socket
import struct
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from connection import Address
from nvme import Admin, Cns, Status

CAPSULE_COMMAND, CAPSULE_RESPONSE, CONTROLLER_DATA = 4, 5, 7
FABRICS = 0x7F
ONCS_OFFSET = 520

SWALLOW = -1  # in place of a status: the command gets no answer


def pdus(source: socket.socket) -> Iterator[bytearray]:
    with source.makefile("rb") as stream:
        while len(header := stream.read(8)) == 8:
            yield bytearray(header + stream.read(struct.unpack_from("<I", header, 4)[0] - 8))


class Relay:
    """Understands no digests. It can answer only commands that send no data outside their capsule."""

    def __init__(self, target: Address) -> None:
        self.opcodes: Counter[int] = Counter()  # of the I/O commands that came
        self.answers: deque[int] = deque()  # for the next I/O commands, in the target's place
        self.identify_answers: dict[int, int] = {}  # by CNS, in the target's place
        self.hidden_oncs = 0
        self.heeds_abort = True
        self.aborts = 0
        self.connections = 0
        self.target = target
        self.swallowed: dict[tuple[int, int], Leg] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._legs: list[Leg] = []
        self._is_cut = False
        self.address: Address = self._listener.getsockname()
        self._acceptor = threading.Thread(target=self._accept)
        self._acceptor.start()

    def cut(self) -> None:
        """Ends every connection, and each new one until `mend`."""
        self._is_cut = True
        while self._legs:
            self._legs.pop().close()

    def refuse(self) -> None:
        """Only each new connection, until `mend`."""
        self._is_cut = True

    def forget(self) -> None:
        """As a machine that has restarted does, ends each connection only when something comes on it."""
        for leg in self._legs:
            leg.is_forgotten = True

    def mend(self) -> None:
        self._is_cut = False

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                host, _ = self._listener.accept()
                if self._is_cut:
                    host.close()
                else:
                    self.connections += 1
                    self._legs.append(Leg(self, host))


class Leg:
    """One queue's connection."""

    def __init__(self, relay: Relay, host: socket.socket) -> None:
        self._relay = relay
        self._host = host
        self._target = socket.create_connection(relay.target)
        self._sending = threading.Lock()
        self.is_forgotten = False
        self._qid = 0
        self._identify_cid: int | None = None
        self._pumps = [
            threading.Thread(target=self._pump, args=ends)
            for ends in ((host, self._from_host), (self._target, self._from_target))
        ]
        for end in host, self._target:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for pump in self._pumps:
            pump.start()

    def close(self) -> None:
        self._hang_up()
        for pump in self._pumps:
            pump.join()
        self._host.close()
        self._target.close()

    def answer(self, cid: int, status: int) -> None:
        self._to_host(
            struct.pack("<BBBBIQHHHH", CAPSULE_RESPONSE, 0, 24, 0, 24, 0, 0, self._qid, cid, status << 1)
        )

    def _hang_up(self) -> None:
        for end in self._host, self._target:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _pump(self, source: socket.socket, handle: Callable[[bytearray], None]) -> None:
        with suppress(OSError):
            for pdu in pdus(source):
                handle(pdu)
        self._hang_up()

    def _to_host(self, pdu: bytes | bytearray) -> None:
        with self._sending:
            self._host.sendall(pdu)

    def _from_host(self, pdu: bytearray) -> None:
        if self.is_forgotten:
            raise ConnectionResetError
        if pdu[0] != CAPSULE_COMMAND or not self._intercept(pdu[8:72]):
            self._target.sendall(pdu)

    def _intercept(self, command: bytearray) -> bool:
        relay = self._relay
        opcode, _, cid, fctype = struct.unpack_from("<BBHB", command)
        low, high = struct.unpack_from("<HH", command, 40)
        if opcode == FABRICS:
            self._qid = high if fctype == 1 else self._qid
        elif self._qid:
            relay.opcodes[opcode] += 1
            if relay.answers:
                if (status := relay.answers.popleft()) == SWALLOW:
                    relay.swallowed[self._qid, cid] = self
                else:
                    self.answer(cid, status)
                return True
        elif opcode == Admin.IDENTIFY and low in relay.identify_answers:
            self.answer(cid, relay.identify_answers[low])
            return True
        elif opcode == Admin.IDENTIFY and low == Cns.CONTROLLER:
            self._identify_cid = cid
        elif opcode == Admin.ABORT:
            relay.aborts += 1
            if relay.heeds_abort:
                relay.swallowed.pop((low, high)).answer(high, Status.ABORT_REQUESTED)
        return False

    def _from_target(self, pdu: bytearray) -> None:
        if pdu[0] == CONTROLLER_DATA and struct.unpack_from("<H", pdu, 8)[0] == self._identify_cid:
            pdu[pdu[3] + ONCS_OFFSET] &= ~self._relay.hidden_oncs
            self._identify_cid = None
        self._to_host(pdu)
