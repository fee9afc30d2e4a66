"""A host's side of DH-HMAC-CHAP with no DH group, one message at a time."""

import hashlib
import hmac
import os
import struct

from connection import Address
from host import Controller, Host
from keys import HASHES, parse
from nvme import MUST_AUTHENTICATE, Admin, Command, Status
from queue_pair import QueuePair

PROTOCOL = 0xE9010100
TRANSACTION = 0x1234
CHALLENGE, SUCCESS, FAILURE = b"\1\1", b"\1\3", b"\0\xf1"


def send_command(message: bytes) -> Command:
    return Command(Admin.FABRICS, 0x05, PROTOCOL, len(message), data=message)


def receive_command() -> Command:
    return Command(Admin.FABRICS, 0x06, PROTOCOL, 4096, reply_length=4096)


def negotiation(hashes: bytes = b"\1", groups: bytes = b"\0") -> bytes:
    offer = struct.pack("<BxBB30s30s", 1, len(hashes), len(groups), hashes, groups)
    return struct.pack("<4xHBB", TRANSACTION, 0, 1) + offer


def exchange(queue: QueuePair, message: bytes) -> bytes:
    queue.run(send_command(message))
    return queue.run(receive_command()).data


def _response(
    key: str, hash_name: str, challenge: bytes, sequence: int, role: str, own: str, other: str
) -> bytes:
    transform, secret = parse(key)
    if transform:
        secret = hmac.digest(secret, f"{own}NVMe-over-Fabrics".encode(), transform)
    text = challenge + struct.pack("<IHB", sequence, TRANSACTION, 0) + f"{role}{own}\0{other}".encode()
    return hmac.digest(secret, text, hash_name)


class Transaction:
    """Begins with the negotiation, and has the reply ready."""

    def __init__(
        self, queue: QueuePair, hostnqn: str, subnqn: str, key: str, ctrlr_key: str | None = None
    ) -> None:
        self._queue = queue
        challenge = exchange(queue, negotiation(b"\1\2\3"))
        assert challenge[:2] == CHALLENGE, challenge[:8]
        size, hash_id, _, _, sequence = struct.unpack_from("<BxBBHI", challenge, 6)
        name = HASHES[hash_id]
        assert size == hashlib.new(name).digest_size and sequence
        ours, two_way = os.urandom(size), ctrlr_key is not None
        response = _response(key, name, challenge[16 : 16 + size], sequence, "HostHost", hostnqn, subnqn)
        self.reply = (
            struct.pack("<BB2xHBxBxHI", 1, 2, TRANSACTION, size, two_way, 0, 7 * two_way) + response + ours
        )
        self._expected = (
            _response(ctrlr_key, name, ours, 7, "Controller", subnqn, hostnqn) if ctrlr_key else b""
        )

    def finish(self) -> bool:
        """Says whether the controller accepted it."""
        outcome = exchange(self._queue, self.reply)
        if outcome[:2] == FAILURE:
            return False
        assert outcome[:2] == SUCCESS and outcome[16 : 16 + len(self._expected)] == self._expected
        if self._expected:
            self._queue.run(send_command(struct.pack("<BB2xH10x", 1, 4, TRANSACTION)))
        return True


def connect(host: Host, address: Address, subnqn: str) -> Controller:
    """A controller that is waiting for the host to authenticate."""
    queue = host.open(address)
    completion = queue.connect(host.connect_command(subnqn))
    assert completion.status == Status.SUCCESS and completion.result & MUST_AUTHENTICATE
    return Controller(host, address, subnqn, queue, completion.result & 0xFFFF)


def attach(
    host: Host, address: Address, subnqn: str, key: str, ctrlr_key: str | None = None
) -> Controller | None:
    """None if the key is refused."""
    controller = connect(host, address, subnqn)
    if not Transaction(controller.admin, host.nqn, subnqn, key, ctrlr_key).finish():
        return None
    controller.enable()
    return controller
