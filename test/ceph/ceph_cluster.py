"""A real Ceph cluster on loopback: one monitor, and one OSD that keeps its data in memory."""

import base64
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

POOL = "disks"
USER = "gateway"
READER = "reader"
MONITOR = "v2:127.0.0.1:3300"
DEADLINE = 120

CAPABILITIES = {
    "mon.": {"mon": "allow *"},
    "osd.0": {"mon": "allow profile osd", "osd": "allow *"},
    "client.admin": {"mon": "allow *", "osd": "allow *"},
    f"client.{USER}": {"mon": "profile rbd", "osd": "profile rbd"},
    f"client.{READER}": {"mon": "profile rbd", "osd": "profile rbd-read-only"},
}

CONFIG = """
[global]
fsid = {fsid}
mon host = {monitor}
public addr = 127.0.0.1
run dir = {directory}
crash dir = {directory}
keyring = {directory}/keyring
admin socket =
log file =
mon cluster log file = /dev/null
mon data = {directory}/mon
mon data avail crit = 0
paxos propose interval = 0.02
paxos min wait = 0.01
osd data = {directory}/osd
osd objectstore = memstore
memstore device bytes = 2147483648
osd crush chooseleaf type = 0
osd pool default size = 1
osd pool default pg autoscale mode = off
[client]
rbd default features = layering
"""


def new_key() -> str:
    """A type, a time, a length and the secret."""
    return base64.b64encode(struct.pack("<HQH", 1, 0, 16) + os.urandom(16)).decode()


def write_keyring(path: Path, keys: dict[str, str]) -> Path:
    with path.open("w") as file:
        for entity, key in keys.items():
            grants = (f'caps {daemon} = "{grant}"' for daemon, grant in CAPABILITIES[entity].items())
            print(f"[{entity}]", f"key = {key}", *grants, sep="\n", file=file)
    return path


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.fsid = str(uuid.uuid4())
        self.keys = {entity: new_key() for entity in CAPABILITIES}
        self.key_file = write_keyring(directory / "keyring", self.keys)
        self.config_file = directory / "ceph.conf"
        self.config_file.write_text(CONFIG.format(fsid=self.fsid, monitor=MONITOR, directory=directory))
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._serial = itertools.count()

    def run(self, program: str, *args: object) -> bytes:
        command = [program, "-c", str(self.config_file), *map(str, args)]
        result = subprocess.run(command, capture_output=True, timeout=DEADLINE, check=False)
        assert result.returncode == 0, f"{command} failed:\n{result.stderr.decode()}"
        return result.stdout

    def rbd(self, *args: object) -> bytes:
        return self.run("rbd", *args)

    def query(self, *args: object) -> Any:
        return json.loads(self.rbd(*args, "--format=json"))

    def new_image(self, size_mib: int = 16, *options: object) -> str:
        name = f"image{next(self._serial)}"
        self.rbd("create", "--size", size_mib, *options, f"{POOL}/{name}")
        return name

    def content(self, image: str) -> bytes:
        return self.rbd("export", "--no-progress", f"{POOL}/{image}", "-")

    def watchers(self, image: str) -> list[str]:
        """The addresses of the clients that have it open for writing."""
        return [each["address"] for each in self.query("status", f"{POOL}/{image}")["watchers"]]

    def access(self, user: str = USER) -> dict[str, str]:
        """Parameters for bdev_rbd_register_cluster."""
        return {"user_id": user, "config_file": str(self.config_file), "key_file": str(self.key_file)}

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """The OSD answers nothing meanwhile."""
        osd = self._daemons["ceph-osd"]
        osd.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, osd.pid, os.WSTOPPED)
            yield
        finally:
            osd.send_signal(signal.SIGCONT)

    @contextmanager
    def serving(self, program: str, name: str) -> Iterator[None]:
        with subprocess.Popen([program, "-c", self.config_file, "-f", "-i", name]) as process:
            self._daemons[program] = process
            try:
                yield
            finally:
                process.kill()


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    interfaces = [name for _, name in socket.if_nameindex() if is_up(name)]
    assert interfaces == ["lo"], "this needs a network namespace of its own: use test/vm/with-netns"
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-ceph-")))
        cluster, osd_uuid = Cluster(directory), uuid.uuid4()
        (directory / "osd").mkdir()
        cluster.run("ceph-mon", "--mkfs", "-i", "a")
        write_keyring(directory / "mon/keyring", {"mon.": cluster.keys["mon."]})
        stack.enter_context(cluster.serving("ceph-mon", "a"))
        cluster.run("ceph-osd", "--mkfs", "-i", 0, "--osd-uuid", osd_uuid, "--no-mon-config")
        cluster.run("ceph", "osd", "create", osd_uuid)
        stack.enter_context(cluster.serving("ceph-osd", "0"))
        cluster.run("ceph", "osd", "pool", "create", POOL, 8)
        cluster.rbd("pool", "init", POOL)  # which waits for the OSD
        yield cluster


def is_up(interface: str) -> bool:
    return bool(subprocess.check_output(["ip", "-o", "link", "show", "dev", interface, "up"]))
