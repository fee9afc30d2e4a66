"""A daemon on both of the guest's CPUs, with one subsystem."""

from typing import Any

from daemon import Daemon
from guest import MIB
from initiator import Controller, Portal

NQN = "nqn.2016-06.io.spdk:cnode1"
CPU_MASK = "0x3"
LOOPBACK = Portal()


class Target:
    """Set up over the socket itself, since each run of rpc.py takes seconds under emulation."""

    def __init__(self, *args: str, nqn: str = NQN, portal: Portal = LOOPBACK, **transport: Any) -> None:
        self.daemon = Daemon(*args, cpu_mask=CPU_MASK)
        self.nqn = nqn
        self.portal = portal
        self._transport = transport

    def __enter__(self) -> "Target":
        try:
            self.daemon.start()
            self.configure()
        except BaseException:
            self.daemon.finish()
            raise
        return self

    def __exit__(self, *_: Any) -> None:
        """Fails unless SIGTERM gives exit status 0."""
        self.daemon.finish()

    def configure(self) -> None:
        self.daemon.rpc("nvmf_create_transport", trtype=self.portal.transport, **self._transport)
        self.daemon.rpc("nvmf_create_subsystem", nqn=self.nqn, allow_any_host=True)
        self.listen(self.portal)

    def listen(self, portal: Portal, nqn: str | None = None) -> None:
        address = {"trtype": portal.transport, "traddr": portal.address, "trsvcid": str(portal.port)}
        address["adrfam"] = "IPv6" if ":" in portal.address else "IPv4"
        self.daemon.rpc("nvmf_subsystem_add_listener", nqn=nqn or self.nqn, listen_address=address)

    def add_namespace(self, nsid: int, bdev: str) -> str:
        self.daemon.rpc("nvmf_subsystem_add_ns", nqn=self.nqn, namespace={"nsid": nsid, "bdev_name": bdev})
        return bdev

    def add_malloc(self, nsid: int, size_mib: int) -> str:
        params = {"name": f"Malloc{nsid}", "num_blocks": size_mib * MIB // 512, "block_size": 512}
        return self.add_namespace(nsid, self.daemon.rpc("bdev_malloc_create", **params))

    def add_aio(self, nsid: int, path: object, block_size: int = 4096) -> str:
        params = {"name": f"Aio{nsid}", "filename": str(path), "block_size": block_size}
        return self.add_namespace(nsid, self.daemon.rpc("bdev_aio_create", **params))

    def connect(self, *options: str) -> Controller:
        return Controller.connect(self.portal, self.nqn, *options)
