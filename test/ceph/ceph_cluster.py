"""A real Ceph cluster on loopback: one monitor, and one OSD that keeps its data in memory."""

import base64
import itertools
import json
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POOL = "disks"
USER = "gateway"
READER = "reader"
UNARMED = "unarmed"  # who may write, but not fence
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))  # each has its own cluster
MONITOR = f"v2:127.0.0.1:{3300 + WORKER}"
DEADLINE = 120
CEPHS_DEFAULT_FEATURES = "--image-feature=layering,exclusive-lock,object-map,fast-diff,deep-flatten"

CAPABILITIES = {
    "mon.": {"mon": "allow *"},
    "osd.0": {"mon": "allow profile osd", "osd": "allow *"},
    "client.admin": {"mon": "allow *", "osd": "allow *"},
    f"client.{USER}": {"mon": "profile rbd", "osd": "profile rbd"},
    f"client.{READER}": {"mon": "profile rbd", "osd": "profile rbd-read-only"},
    f"client.{UNARMED}": {"mon": "allow r", "osd": "profile rbd"},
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
# A placement group that finds its read lease over waits until a replica confirms the next, and here there is
# no replica. So the lease must outlast every freeze, or the OSD may never serve that group again.
osd pool default read lease ratio = 1000
[mon]
public addr = {monitor}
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

    def run(self, program: str, *args: object, stdin: bytes = b"") -> bytes:
        command = [program, "-c", str(self.config_file), *map(str, args)]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=DEADLINE, check=False)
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

    def blocklist(self) -> set[str]:
        """Every client address that any test has had fenced."""
        return set(re.findall(r"^\S+/\d+", self.run("ceph", "osd", "blocklist", "ls").decode(), re.MULTILINE))

    def fence(self, address: str) -> None:
        self.run("ceph", "osd", "blocklist", "add", address)
        self.rados("ls")  # a new client has the new list, and the OSD does not answer it with an older one

    def rados(self, *args: object) -> bytes:
        return self.run("rados", "-p", POOL, *args)

    def roster(self, image: str) -> "Roster":
        return Roster(self, f"weft_gateways.{self.query('info', f'{POOL}/{image}')['id']}")

    def access(self, user: str = USER) -> dict[str, str]:
        """Parameters for bdev_rbd_register_cluster."""
        return {"user_id": user, "config_file": str(self.config_file), "key_file": str(self.key_file)}

    @contextmanager
    def frozen(self, program: str = "ceph-osd") -> Iterator[None]:
        """That daemon answers nothing meanwhile."""
        daemon = self._daemons[program]
        daemon.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
            yield
        finally:
            daemon.send_signal(signal.SIGCONT)

    @contextmanager
    def serving(self, program: str, name: str) -> Iterator[None]:
        # Debian 13's OSD looks for its classes under a relative path.
        with subprocess.Popen([program, "-c", self.config_file, "-f", "-i", name], cwd="/") as process:
            self._daemons[program] = process
            try:
                yield
            finally:
                process.kill()


@dataclass(frozen=True)
class Roster:
    """The object in which an image's gateways record themselves and its reservations."""

    cluster: Cluster
    name: str

    def exists(self) -> bool:
        return self.name in self.cluster.rados("ls").decode().split()

    def keys(self, prefix: str = "") -> list[str]:
        keys = self.cluster.rados("listomapkeys", self.name).decode().split()
        return [key for key in keys if key.startswith(prefix)]

    def get(self, key: str) -> bytes:
        with tempfile.NamedTemporaryFile() as file:
            self.cluster.rados("getomapval", self.name, key, file.name)
            return Path(file.name).read_bytes()

    def set(self, key: str, value: bytes) -> None:
        self.cluster.run("rados", "-p", POOL, "setomapval", self.name, key, stdin=value)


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
