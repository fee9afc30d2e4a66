"""A handover that an earlier release made, and a stand-in for that release which plays it to a successor.

To record one for a new version of the format, run test_a_handover_recorded_today_is_taken_over with
RECORD_HANDOVER=test/e2e/fixtures/handover-N.json.xz.
"""

import base64
import json
import lzma
import os
import socket
import stat
import subprocess
import zlib
from contextlib import ExitStack

import parcels
from go_between import PARCEL, PREPARED, SERVING, GoBetween, Message, await_successor
from waiting import DEADLINE

PARCELS = ("description", "state")
DIRECTORY = "@DIRECTORY@"
PIECE = 64 << 10


def _text(raw):
    return base64.b64encode(raw).decode()


def _replace_text(note, old, new):
    for _, field in note.walk():
        if isinstance(field[1], str):
            field[1] = field[1].replace(old, new)
    return note


def _describe(descriptor):
    link, status = os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor)
    if stat.S_ISSOCK(status.st_mode):
        with socket.socket(fileno=os.dup(descriptor)) as copy:
            family = "unix" if copy.family == socket.AF_UNIX else "tcp"
            if copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                return {"kind": f"{family}_listener"} | (
                    {"port": copy.getsockname()[1]} if family == "tcp" else {}
                )
            return {"kind": family} | ({"port": copy.getpeername()[1]} if family == "tcp" else {})
    if link.startswith("/memfd:"):
        return {"kind": "memory"}
    kinds = [kind for kind in ("eventfd", "pidfd") if kind in link]
    return {"kind": kinds[0] if kinds else "directory" if stat.S_ISDIR(status.st_mode) else "file"}


def _changed_pieces(descriptor, seen):
    """Of a memory file, since `seen`, which this brings up to date."""
    size, changed = os.fstat(descriptor).st_size, []
    for at in range(0, size, PIECE):
        piece = os.pread(descriptor, PIECE, at)
        if piece != seen.get(at, bytes(len(piece))):
            seen[at] = piece
            changed.append([at, _text(zlib.compress(piece))])
    return {"size": size, "pieces": changed}


def record(daemon, path, facts):
    """Upgrades the daemon. `facts` are whatever the test will want to know."""
    recording, memories = {"facts": facts}, []
    with GoBetween(daemon) as upgrade, ExitStack() as undo:
        for step in PARCELS:
            message = upgrade.hold(step)
            note = _replace_text(parcels.decode(message.read()), str(daemon.directory), DIRECTORY)
            descriptors = [_describe(descriptor) for descriptor in message.descriptors[1:]]
            for descriptor, each in zip(message.descriptors[1:], descriptors, strict=True):
                if each["kind"] == "memory":
                    memories.append((os.dup(descriptor), {}))
                    undo.callback(os.close, memories[-1][0])
            recording[step] = {
                "parcel": _text(parcels.encode(note)),
                "descriptors": descriptors,
                "memories": [_changed_pieces(*memory) for memory in memories],
            }
        assert upgrade.finish()
    path.write_bytes(lzma.compress(json.dumps(recording).encode()))


def load(path):
    return json.loads(lzma.decompress(path.read_bytes()))


class Replay(ExitStack):
    """`notes` may be changed before play(). By recorded port, `hosts` has our end of each connection, and
    `addresses` where each listener is now."""

    def __init__(self, daemon, recording):
        super().__init__()
        self.daemon, self._recording = daemon, recording
        self.notes = {
            step: _replace_text(
                parcels.decode(base64.b64decode(recording[step]["parcel"])), DIRECTORY, str(daemon.directory)
            )
            for step in PARCELS
        }
        self.hosts, self.addresses, self._memories = {}, {}, []
        self._process = self.enter_context(subprocess.Popen(["sleep", "60"]))
        self.callback(self._process.kill)

    def play(self):
        """Returns the successor, which is the daemon's process if it has taken over."""
        successor, caller, _, channel = await_successor(self.daemon)
        with caller, channel:
            Message.receive(channel).close()
            for step, answer in zip(PARCELS, (PREPARED, SERVING), strict=True):
                made = [self._make(**each) for each in self._recording[step]["descriptors"]]
                self._fill_memories(self._recording[step]["memories"])
                message = Message(PARCEL, [parcels.make_file(parcels.encode(self.notes[step])), *made])
                message.send(channel)
                message.close()
                if not (reply := Message.receive(channel)) or reply.kind != answer:
                    successor.wait(DEADLINE)
                    return successor
        self._process.kill()
        self.daemon.adopt(successor)
        return successor

    def _make(self, kind, **details):
        return getattr(self, f"_make_{kind}")(**details)

    def _make_eventfd(self):
        return os.eventfd(1, os.EFD_NONBLOCK)

    def _make_pidfd(self):
        return os.pidfd_open(self._process.pid)

    def _make_memory(self):
        self._memories.append(os.memfd_create("recorded"))
        self.callback(os.close, self._memories[-1])
        return os.dup(self._memories[-1])

    def _fill_memories(self, changes):
        for descriptor, change in zip(self._memories, changes, strict=True):
            os.ftruncate(descriptor, change["size"])
            for at, piece in change["pieces"]:
                os.pwrite(descriptor, zlib.decompress(base64.b64decode(piece)), at)

    def _make_file(self):
        return os.open(self.daemon.directory, os.O_TMPFILE | os.O_RDWR)

    def _make_directory(self):
        return os.open(self.daemon.directory, os.O_DIRECTORY)

    def _make_tcp_listener(self, port):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setblocking(False)
        self.addresses[port] = listener.getsockname()
        return listener.detach()

    def _make_tcp(self, port):
        with socket.create_server(("127.0.0.1", 0)) as entrance:
            self.hosts[port] = self.enter_context(socket.create_connection(entrance.getsockname()))
            return entrance.accept()[0].detach()

    def _make_unix_listener(self):
        self.daemon.socket_path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        listener.bind(str(self.daemon.socket_path))
        listener.listen()
        return listener.detach()

    def _make_unix(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.enter_context(ours)
        return theirs.detach()
