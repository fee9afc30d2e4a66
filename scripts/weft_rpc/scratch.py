"""The self-test's own target, which serves one RAM disk to one host, and nvme_perf as that host."""

import base64
import ctypes
import json
import os
import secrets
import signal
import socket
import subprocess
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

from . import layout
from .client import Client, CommandError, SocketClient

NQN = "nqn.2016-06.io.spdk:weft-self-test"
BLOCK_BYTES = 512
DEPTH = 8
IOS_OF_EACH_SIZE = 32
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Endpoint:
    trtype: str
    address: str
    is_secure: bool = False

    @property
    def adrfam(self) -> str:
        return "IPv6" if ":" in self.address else "IPv4"

    def __str__(self) -> str:
        return f"{self.trtype} {self.address}{' with TLS' if self.is_secure else ''}"


def sizes(transport: dict[str, Any]) -> list[int]:
    """Each power of two, and each side of the places where a transfer changes its ways."""
    largest, in_capsule = transport["max_io_size"], transport["in_capsule_data_size"]
    edges = [in_capsule, in_capsule + BLOCK_BYTES, largest - BLOCK_BYTES, largest]
    wanted = {size - size % BLOCK_BYTES for size in edges} | {1 << n for n in range(largest.bit_length())}
    return sorted(size for size in wanted if BLOCK_BYTES <= size <= largest)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@contextmanager
def _running(name: str, *args: object, **streams: Any) -> Iterator["subprocess.Popen[str]"]:
    """The program ends with the block, or with this process, however that ends."""
    command = [str(word) for word in (layout.program(name), *args)]
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            errors="replace",
            preexec_fn=_die_with_parent,  # noqa: PLW1509 (the client has one thread)
            **streams,
        )
    except OSError as error:
        raise CommandError(f"cannot run {command[0]}: {error.strerror}") from None
    with process:
        try:
            yield process
        finally:
            process.kill()


def version() -> str:
    """Of the programs that the test runs, which an upgrade may have made newer than the running target."""
    with _running("nvmf_tgt", "--version", stdout=subprocess.PIPE) as target:
        return target.communicate()[0].strip()


def _free_port(endpoint: Endpoint, taken: set[str]) -> str:
    """RoCE has ports of its own, of which the kernel's TCP knows nothing."""
    while True:
        with socket.socket(socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET) as probe:
            probe.bind(("", 0))
            if (port := str(probe.getsockname()[1])) not in taken:
                return port


def _path_of(descriptor: int) -> str:
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def new_key(is_secure: bool) -> bytes:
    secret = secrets.token_bytes(32)
    encoded = base64.b64encode(secret + zlib.crc32(secret).to_bytes(4, "little"))
    return b"%s:01:%s:" % (b"NVMeTLSkey-1" if is_secure else b"DHHC-1", encoded)


@dataclass(frozen=True)
class Setting:
    """How the test keeps out of the real target's way."""

    cpus: list[int]
    taken_ports: set[str]
    timeout: float


class Scratch:
    """Its host proves a key that only this process has, in a file without a name."""

    def __init__(self, endpoint: Endpoint, setting: Setting, key: IO[bytes], log: IO[bytes]) -> None:
        self._endpoint, self._setting, self._log = endpoint, setting, log
        self._host_nqn = f"nqn.2014-08.org.nvmexpress:uuid:{uuid.uuid4()}"
        self._port = _free_port(endpoint, setting.taken_ports)
        self._key_path = _path_of(key.fileno())
        key.write(new_key(endpoint.is_secure))

    def log(self) -> list[str]:
        return os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace").splitlines()

    @contextmanager
    def _started(self) -> Iterator[Client]:
        with ExitStack() as stack:
            with TemporaryDirectory(prefix="weft-self-test-") as directory:  # only needed to connect
                descriptor = os.open(directory, os.O_PATH)
                stack.callback(os.close, descriptor)
                path = f"{_path_of(descriptor)}/rpc.sock"  # $TMPDIR may be too long for a socket's address
                flags = ["-r", path, "-m", f"[{self._setting.cpus[0]}]", "--no-huge", "--no-pci"]
                target = stack.enter_context(_running("nvmf_tgt", *flags, stdout=self._log, stderr=self._log))
                client = stack.enter_context(closing(self._connect(target, path)))
            yield client

    def _connect(self, target: "subprocess.Popen[str]", path: str) -> Client:
        for _ in range(int(self._setting.timeout * 5) + 1):
            try:
                return SocketClient(path, self._setting.timeout, retries=1, verbose=False)
            except CommandError:
                if target.poll() is not None:
                    break
        raise CommandError("the scratch target did not start")

    @contextmanager
    def serving(self, transport: dict[str, Any]) -> Iterator[Client]:
        endpoint = self._endpoint
        blocks = 2 * DEPTH * transport["max_io_size"] // BLOCK_BYTES
        key = {"psk" if endpoint.is_secure else "dhchap_key": "key"}
        address = {"trtype": endpoint.trtype, "adrfam": endpoint.adrfam, "traddr": endpoint.address}
        listener = {"listen_address": address | {"trsvcid": self._port}, "secure_channel": endpoint.is_secure}
        with self._started() as client:
            client.call("nvmf_create_transport", transport)
            client.call("keyring_file_add_key", {"name": "key", "path": self._key_path})
            client.call(
                "bdev_malloc_create", {"name": "Scratch", "num_blocks": blocks, "block_size": BLOCK_BYTES}
            )
            client.call("nvmf_create_subsystem", {"nqn": NQN})
            client.call("nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": "Scratch"}})
            client.call("nvmf_subsystem_add_host", {"nqn": NQN, "host": self._host_nqn} | key)
            client.call("nvmf_subsystem_add_listener", {"nqn": NQN} | listener)
            yield client

    def verify(self, size: int) -> None:
        """Writes, reads back and compares. The address is this machine's, since the target has bound it."""
        endpoint, timeout = self._endpoint, self._setting.timeout
        trid = f"trtype:{endpoint.trtype} adrfam:{endpoint.adrfam} traddr:{endpoint.address} "
        trid += f"trsvcid:{self._port} subnqn:{NQN} hostnqn:{self._host_nqn}"
        flags = ["-r", trid, "--psk-path" if endpoint.is_secure else "--dhchap-key", self._key_path]
        flags += ["-c", f"[{self._setting.cpus[-1]}]", "--no-huge", "--verify", "--json"]
        work = ["-w", "randwrite", "-o", size, "-q", DEPTH, "-d", IOS_OF_EACH_SIZE]
        with _running("nvme_perf", *flags, *work, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as host:
            try:
                output, complaints = host.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise CommandError(f"at {size} bytes: nvme_perf did not finish in {timeout:g} s") from None
        if host.returncode:
            cause = "; ".join(complaints.splitlines()) or f"nvme_perf ended with status {host.returncode}"
            raise CommandError(f"at {size} bytes: {cause}")
        results = json.loads(output)
        if results["interrupted"] or not results["total"]["verified"]:
            raise CommandError(f"at {size} bytes: nvme_perf stopped before it had verified the data")


@contextmanager
def prepared(endpoint: Endpoint, setting: Setting) -> Iterator[Scratch]:
    with TemporaryFile(buffering=0) as key, TemporaryFile() as log:
        yield Scratch(endpoint, setting, key, log)
