"""A contender's running process, configured with calls that SPDK and weft both understand."""

import signal
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weft_rpc.client import CommandError, SocketClient

from . import tls
from .contenders import Contender, split_command
from .errors import Unavailable
from .initiator import host_nqn
from .machine import mask
from .process import Process

PATIENCE_S = 120
BLOCK_BYTES = 4096
CPUCLOCK_SCHED = 2
KEY_NAME = "bench"


@dataclass(frozen=True)
class Portal:
    transport: str
    address: str
    port: int  # 0: any that is free

    def params(self) -> dict[str, str]:
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        with socket.socket(family) as probe:
            probe.bind((self.address, 0))
            port = self.port or probe.getsockname()[1]
        adrfam = "IPv6" if family == socket.AF_INET6 else "IPv4"
        return {"trtype": self.transport, "adrfam": adrfam, "traddr": self.address, "trsvcid": str(port)}


def wait_for_socket(process: Process, path: str) -> int:
    """Returns the ID of the process that answers, which a wrapper script may have forked."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(path) == 0:
                return int(*struct.unpack("i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)))
        if process.ends_within(0.01):
            raise process.failure("ended as it started")
    raise process.failure(f"did not open its socket within {PATIENCE_S} s")


class Target:
    """Its process is stopped, so that it takes no CPU from the others, except inside running()."""

    def __init__(
        self, name: str, contender: Contender, cpus: list[int], portal: Portal, transport: dict[str, Any]
    ) -> None:
        self._name = name
        self.listener = portal.params()
        self._secure_listener: dict[str, str] = {}
        self.tls_key: Path | None = None
        with ExitStack() as cleanup:
            path = f"{cleanup.enter_context(tempfile.TemporaryDirectory(prefix='weft-bench-'))}/rpc.sock"
            flags = ["-m", mask(cpus), "-r", path, "--wait-for-rpc", "--disable-cpumask-locks"]
            self._process = Process(name, [*split_command(contender.command), *flags])
            cleanup.callback(self._process.close)
            self.pid = wait_for_socket(self._process, path)
            self._client = cleanup.enter_context(closing(SocketClient(path, PATIENCE_S, 0, False)))
            with self.running():
                self._initialize(contender, {"trtype": portal.transport} | transport | contender.transport)
            self.close = cleanup.pop_all().close

    def _initialize(self, contender: Contender, transport: dict[str, Any]) -> None:
        for call in contender.before_init:
            self.call(call.method, call.params)
        self.call("framework_start_init")
        for call in contender.after_init:
            self.call(call.method, call.params)
        self.call("nvmf_create_transport", transport)
        self.methods = self.call("rpc_get_methods")
        self.version = str(self.call("spdk_get_version")["version"])
        if "sock_get_default_impl" in self.methods and transport["trtype"] == "TCP":
            self.version += f", {self.call('sock_get_default_impl')['impl_name']} sockets"

    def call(self, method: str, params: dict[str, Any] | None = None) -> Any:
        try:
            return self._client.call(method, params)
        except CommandError as error:
            raise self._process.failure(f"was not configured: {error}") from None

    @contextmanager
    def running(self) -> Iterator[None]:
        self._process.send(signal.SIGCONT)
        try:
            yield
        finally:
            self._process.send(signal.SIGSTOP)

    def cpu_seconds(self) -> float:
        """Of all its threads. The clock's ID is the one that clock_getcpuclockid() gives."""
        return time.clock_gettime(~self.pid << 3 | CPUCLOCK_SCHED)

    def completed_io(self) -> int:
        return sum(
            bdev["num_read_ops"] + bdev["num_write_ops"] for bdev in self.call("bdev_get_iostat")["bdevs"]
        )

    def offer_tls(self, portal: Portal, key: Path) -> None:
        """Later exports admit two hosts to the same disk: one in the clear, and one with this key."""
        self.call("keyring_file_add_key", {"name": KEY_NAME, "path": str(key)})
        self._secure_listener, self.tls_key = portal.params(), key

    def trid(self, nqn: str, over_tls: bool = False) -> str:
        """How an initiator names the subsystem."""
        listener = self._secure_listener if over_tls else self.listener
        return " ".join(f"{key}:{value}" for key, value in (listener | {"subnqn": nqn}).items())

    def export_memory(self, kind: str, name: str, size_mib: int) -> str:
        """`kind` is "malloc" or "null". Returns the subsystem's NQN."""
        blocks = (size_mib << 20) // BLOCK_BYTES
        self.call(f"bdev_{kind}_create", {"name": name, "num_blocks": blocks, "block_size": BLOCK_BYTES})
        return self.export(name)

    @contextmanager
    def exporting_file(self, kind: str, path: Path) -> Iterator[str]:
        """Only for a while, since all contenders use the one file."""
        if f"bdev_{kind}_create" not in self.methods:
            raise Unavailable(f"{self._name} has no bdev_{kind}_create")
        self.call(f"bdev_{kind}_create", {"name": kind, "filename": str(path), "block_size": BLOCK_BYTES})
        nqn = self.export(kind)
        yield nqn
        self.call("nvmf_delete_subsystem", {"nqn": nqn})
        self.call(f"bdev_{kind}_delete", {"name": kind})

    def export(self, *bdevs: str) -> str:
        """As the namespaces of a new subsystem, whose NQN this returns."""
        nqn = f"nqn.2026-01.org.example:bench-{bdevs[0]}"
        self.call("nvmf_create_subsystem", {"nqn": nqn, "allow_any_host": not self.tls_key})
        for bdev in bdevs:
            self.call("nvmf_subsystem_add_ns", {"nqn": nqn, "namespace": {"bdev_name": bdev}})
        self.call("nvmf_subsystem_add_listener", {"nqn": nqn, "listen_address": self.listener})
        if self.tls_key:
            self.call("nvmf_subsystem_add_host", {"nqn": nqn, "host": host_nqn(0)})
            self.call("nvmf_subsystem_add_host", {"nqn": nqn, "host": tls.HOST_NQN, "psk": KEY_NAME})
            secure = {"listen_address": self._secure_listener, "secure_channel": True}
            self.call("nvmf_subsystem_add_listener", {"nqn": nqn} | secure)
        return nqn
