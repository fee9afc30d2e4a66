"""An NVMe host that speaks iWARP itself, over TCP (RFCs 5040, 5041, 5044 and 6581).

Unlike a host that uses verbs, it sees the key and the address to which the target has its data sent.
"""

import socket
import struct
from dataclasses import dataclass
from enum import IntEnum

from initiator import Portal
from nvme import Command, Completion, Sgl
from waiting import DEADLINE

ENTRIES = 32
READ_DEPTH = 4
SGL_KEYED = 0x40
MPA_ENHANCED_VERSION_2 = 0x1002
TAGGED, LAST, DDP_VERSION, RDMAP_VERSION = 0x80, 0x40, 0x01, 0x40
SEND_QUEUE, READ_QUEUE = 0, 1


class Opcode(IntEnum):
    WRITE = 0
    READ_REQUEST = 1
    READ_RESPONSE = 2
    SEND = 3
    TERMINATE = 7


class Terminated(Exception):
    """The target's device has refused something, and ended the connection."""


@dataclass(frozen=True)
class Place:
    """In the target's memory."""

    key: int
    address: int


class IwarpQueue:
    """It has one command at a time, so the target's transfers can only be that command's."""

    def __init__(self, portal: Portal, qid: int = 0) -> None:
        self.revealed: list[Place] = []  # by the READs of the latest command
        self._socket = socket.create_connection((portal.address, portal.port), DEADLINE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sequence = {SEND_QUEUE: 0, READ_QUEUE: 0}
        private = struct.pack(">HH", READ_DEPTH, READ_DEPTH)
        private += struct.pack("<4H24x", 0, qid, ENTRIES, ENTRIES - 1)
        self._socket.sendall(
            struct.pack(">16sHH", b"MPA ID Req Frame", MPA_ENHANCED_VERSION_2, len(private)) + private
        )
        name, flags, length = struct.unpack(">16sHH", self._take(20))
        assert (name, flags) == (b"MPA ID Rep Frame", MPA_ENHANCED_VERSION_2)
        self._take(length)

    def close(self) -> None:
        self._socket.close()

    def write(self, place: Place, data: bytes, opcode: Opcode = Opcode.WRITE) -> None:
        self._put(TAGGED, opcode, struct.pack(">IQ", place.key, place.address) + data)

    def read(self, place: Place, length: int) -> bytes:
        self._send(
            READ_QUEUE, Opcode.READ_REQUEST, struct.pack(">IQIIQ", 1, 0, length, place.key, place.address)
        )
        opcode, body = self._receive()
        assert opcode == Opcode.READ_RESPONSE
        return body[12:]

    def run(self, command: Command) -> Completion:
        self.revealed, received = [], b""
        sgl = Sgl(SGL_KEYED, len(command.data) or command.reply_length)
        self._send(SEND_QUEUE, Opcode.SEND, command.encode(0, sgl))
        while True:
            opcode, body = self._receive()
            if opcode == Opcode.WRITE:
                received += body[12:]
            elif opcode == Opcode.READ_REQUEST:
                key, address, length, offset = struct.unpack(">16xIQI4xQ", body)
                self.revealed.append(Place(key, address))
                self.write(self.revealed[-1], command.data[offset : offset + length], Opcode.READ_RESPONSE)
            else:
                result, status = struct.unpack("<16xQ6xH", body)
                return Completion(status >> 1, result, received)

    def _send(self, queue: int, opcode: Opcode, message: bytes) -> None:
        self._sequence[queue] += 1
        self._put(0, opcode, struct.pack(">4xIII", queue, self._sequence[queue], 0) + message)

    def _put(self, flags: int, opcode: Opcode, body: bytes) -> None:
        """A frame ends with padding, and with room for a CRC that neither side has asked for."""
        header = struct.pack(">HBB", 2 + len(body), flags | LAST | DDP_VERSION, RDMAP_VERSION | opcode)
        try:
            self._socket.sendall(header + body + bytes(-len(body) % 4 + 4))
        except ConnectionError as error:
            raise Terminated from error

    def _receive(self) -> tuple[int, bytes]:
        length, control = struct.unpack(">HxB", self._take(4))
        body = self._take(length - 2)
        self._take(-len(body) % 4 + 4)
        if control & 0xF == Opcode.TERMINATE:
            raise Terminated(body.hex())
        return control & 0xF, body

    def _take(self, count: int) -> bytes:
        taken = b""
        while len(taken) < count:
            try:
                more = self._socket.recv(count - len(taken))
            except ConnectionError as error:
                raise Terminated from error
            if not more:
                raise Terminated
            taken += more
        return taken
