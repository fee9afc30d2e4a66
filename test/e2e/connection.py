"""A host's TCP connection, at the level of PDUs."""

import fcntl
import random
import select
import socket
import struct
import sys
import termios
import time
from collections.abc import Iterable
from dataclasses import dataclass

from pdu import COMMON_HEADER, PLAIN, Framing, Pdu, Type
from waiting import DEADLINE, wait_until

Address = tuple[str, int]

# Between two pieces of a split PDU, so that the target is likely to read them separately.
SPLIT_PAUSE = 0.0001

# How long to listen for what should not come. If the target is slower, a test only proves less.
SILENCE = 0.05


class Closed(Exception):
    """The target closed the connection."""


@dataclass(frozen=True)
class Termination:
    status: int
    information: int
    header: bytes

    @staticmethod
    def decode(pdu: Pdu) -> "Termination":
        assert pdu.type == Type.C2H_TERM_REQ, f"expected a termination request, got {pdu.type!r}"
        status, information = struct.unpack_from("<HI", pdu.fields)
        return Termination(status, information, pdu.data)


class Connection:
    """Reads while it waits to write, so that no amount of pipelining can deadlock with the target."""

    def __init__(self, address: Address | socket.socket, framing: Framing = PLAIN) -> None:
        self.socket = (
            address if isinstance(address, socket.socket) else socket.create_connection(address, DEADLINE)
        )
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.framing = framing
        self.max_h2c_data = 0
        self.splitter: random.Random | None = None  # set it to cut all output at random bytes
        self.ended = False
        self._input = bytearray()
        self._output = bytearray()

    def initialize(self, request: bytes | None = None) -> None:
        self.send(request or self.framing.ic_req())
        response = self.receive()
        assert response.type == Type.IC_RESP
        version, cpda, digests, self.max_h2c_data = struct.unpack_from("<HBBI", response.fields)
        assert (version, cpda, digests) == (0, 0, self.framing.digest_flags)
        assert self.max_h2c_data >= 4096 and self.max_h2c_data % 4 == 0
        assert not any(response.fields[8:])

    def post(self, raw: bytes) -> None:
        """Leaves the bytes to go out during the next wait."""
        self._output += raw

    def send(self, raw: bytes = b"") -> None:
        """Returns once the kernel has these bytes, and all that were posted before them."""
        self.post(raw)
        self._write()
        while self._output and not self.ended:
            exchange([self])

    def send_bytewise(self, raw: bytes) -> None:
        for byte in raw:
            self.send(bytes([byte]))
            time.sleep(SPLIT_PAUSE)

    def take(self) -> Pdu | None:
        """The next PDU, if all of it has been read."""
        if len(self._input) < COMMON_HEADER.size:
            return None
        length = COMMON_HEADER.unpack_from(self._input)[-1]
        if len(self._input) < length:
            return None
        raw = bytes(self._input[:length])
        del self._input[:length]
        return self.framing.decode(raw)

    def receive(self) -> Pdu:
        while not (pdu := self.take()):
            exchange([self])
        return pdu

    def stays_silent(self) -> bool:
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self._input and not poller.poll(SILENCE * 1000)

    def wait_until_backed_up(self) -> None:
        """Reads nothing until the target has sent something and then stopped."""
        unread = wait_until(self._unread, "the target to send")
        while True:
            time.sleep(SILENCE)
            before, unread = unread, self._unread()
            if unread == before:
                return

    def wait_closed(self) -> None:
        while not self.ended:
            exchange([self])

    def expect_termination(self) -> Termination:
        """The next PDU must be a termination request, and the last thing that the target sends."""
        termination = Termination.decode(self.receive())
        self.wait_closed()
        assert not self._input
        return termination

    def close(self) -> None:
        self.socket.close()

    def reset(self) -> None:
        """Closes with a TCP reset, as Linux does."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def _unread(self) -> int:
        return int.from_bytes(fcntl.ioctl(self.socket, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _write(self) -> None:
        size = 1 << 20
        if self.splitter:
            size = self.splitter.randint(1, self.splitter.choice((8, 100, 5000, 200_000)))
            time.sleep(SPLIT_PAUSE)
        try:
            del self._output[: self.socket.send(self._output[:size])]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._output.clear()  # reading will find the end, after any last words

    def _read(self) -> None:
        try:
            received = self.socket.recv(1 << 20)
        except ConnectionError:
            received = b""
        self._input += received
        self.ended = not received


def exchange(connections: Iterable[Connection]) -> None:
    """Waits until one of the connections can move bytes in either direction, and moves them."""
    by_descriptor = {connection.socket.fileno(): connection for connection in connections}
    poller = select.poll()
    for descriptor, connection in by_descriptor.items():
        if connection.ended:
            raise Closed
        poller.register(descriptor, select.POLLIN | (select.POLLOUT if connection._output else 0))
    ready = poller.poll(DEADLINE * 1000)
    assert ready, "the target has gone silent"
    for descriptor, events in ready:
        if events & ~select.POLLOUT:
            by_descriptor[descriptor]._read()
        if events & select.POLLOUT:
            by_descriptor[descriptor]._write()
