"""Stands between the two processes of a live upgrade, so that a test can act at any of its steps.

with GoBetween(daemon) as upgrade:
    upgrade.hold("prepared")  # the successor has made its objects, and the predecessor has yet to pause
    ...
    assert upgrade.finish()   # or upgrade.successor.kill(), and then `assert not upgrade.finish()`
"""

import contextlib
import json
import os
import signal
import socket
import struct
from dataclasses import dataclass

import parcels
from waiting import DEADLINE

HELLO, PARCEL, DESCRIPTORS, PREPARED, SERVING, REFUSAL = range(1, 7)
BATCH = 253
FRAME = struct.Struct("<II")

# In order, with whether each goes to the successor.
STEPS = {"hello": False, "description": True, "prepared": False, "state": True, "serving": False}


@dataclass
class Message:
    """A parcel's descriptors follow its file in `descriptors`."""

    kind: int
    descriptors: list[int]
    text: bytes = b""

    @staticmethod
    def receive(channel):
        """None at the end."""
        try:
            raw, descriptors, _, _ = socket.recv_fds(channel, 1024, BATCH)
        except ConnectionResetError:
            return Message.receive(channel)
        if not raw:
            return None
        kind, count = FRAME.unpack_from(raw)
        while len(descriptors) <= count and kind == PARCEL and (more := Message.receive(channel)):
            descriptors += more.descriptors
        return Message(kind, descriptors, raw[FRAME.size :])

    def send(self, channel):
        first, rest = self.descriptors[:1], self.descriptors[1:]
        with contextlib.suppress(ConnectionError):
            socket.send_fds(channel, [FRAME.pack(self.kind, len(rest)) + self.text], first)
            for at in range(0, len(rest), BATCH):
                socket.send_fds(channel, [FRAME.pack(DESCRIPTORS, 0)], rest[at : at + BATCH])

    def close(self):
        while self.descriptors:
            os.close(self.descriptors.pop())

    def read(self):
        return parcels.read_file(self.descriptors[0])

    def replace(self, raw):
        os.close(self.descriptors[0])
        self.descriptors[0] = parcels.make_file(raw)


def freeze(pid):
    """A child's other threads run on after SIGSTOP, until the one that takes the signal has had its turn."""
    os.kill(pid, signal.SIGSTOP)
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def await_successor(daemon, *more):
    """Starts one that calls us. Returns it, its RPC connection, its request and its channel."""
    path = daemon.directory / "between.sock"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        listener.settimeout(DEADLINE)
        successor = daemon.spawn_successor("-r", path, *more)
        connection, _ = listener.accept()
    request, (descriptor,), _, _ = socket.recv_fds(connection, 1024, 1)
    channel = socket.socket(fileno=descriptor)
    channel.settimeout(DEADLINE)
    return successor, connection, json.loads(request), channel


class GoBetween:
    """`more` are further flags for the successor, and `params` those of framework_hand_over."""

    def __init__(self, daemon, *more, **params):
        self.daemon = daemon
        self.successor, self._caller, self._request, self._new = await_successor(daemon, *more)
        self._request["params"] = params
        self._old, self._far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._old.settimeout(DEADLINE)
        self._callee = socket.socket(socket.AF_UNIX)
        self._steps = list(STEPS)
        self._held = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._hang_up()

    def hold(self, step):
        """Passes on the steps before that one. Returns its message, which the next call passes on."""
        assert self.reaches(step), f"the upgrade ended before {step}:\n{self.daemon.log[-2000:]}"
        return self._held

    def reaches(self, step):
        """The same, for an upgrade that may end before it."""
        while self._take():
            if self._steps[0] == step:
                return True
        return False

    def pass_on(self):
        """The message that is held, if any."""
        if not self._held:
            return
        step = self._steps.pop(0)
        self._held.send(self._new if STEPS[step] else self._old)
        self._held.close()
        self._held = None
        if step == "hello":
            with contextlib.suppress(ConnectionError, FileNotFoundError):
                self._callee.connect(str(self.daemon.socket_path))
                socket.send_fds(self._callee, [json.dumps(self._request).encode()], [self._far_end.fileno()])
            self._far_end.close()

    def run_out(self):
        """Passes on all that is left."""
        while self._take():
            pass
        if self._held:
            self.pass_on()
        self._new.close()
        self._old.close()

    def finish(self):
        """Returns whether the successor has taken over. If not, the predecessor is ready for another."""
        self.run_out()
        if self.daemon.has_taken_over(self.successor):
            return True
        self.refusal()
        return False

    def kill_predecessor_after_commit(self):
        """Before it has let go of anything."""
        self.hold("state")
        freeze(self.daemon.pid)
        self.hold("serving")
        self.daemon.kill()
        self.run_out()
        self.daemon.adopt(self.successor)

    def refusal(self):
        """Waits for the predecessor's answer to the call, which is why it goes on."""
        if not hasattr(self, "_refusal"):
            self._callee.settimeout(DEADLINE)
            self._refusal = json.loads(self._callee.recv(4096))["error"]["data"]
        return self._refusal

    def _take(self):
        self.pass_on()
        if not self._steps:
            return False
        self._held = Message.receive(self._old if STEPS[self._steps[0]] else self._new)
        if self._held and self._held.kind == REFUSAL:
            self.pass_on()
            self._steps.clear()
        return self._held is not None

    def _hang_up(self):
        if self._held:
            self._held.close()
        for each in (self._new, self._old, self._far_end, self._caller, self._callee):
            each.close()
