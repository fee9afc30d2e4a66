"""A host's view of an NVMe over Fabrics controller."""

import uuid
from typing import Any

import nvme
from connection import Address
from nvme import Cns, Feature, Log, Property, Status
from pdu import PLAIN, Framing
from queue_pair import QueuePair, Request
from structures import (
    ControllerData,
    DiscoveryEntry,
    DiscoveryHeader,
    NamespaceData,
    descriptors,
    nsid_list,
)

ADMIN_ENTRIES = 32
IO_ENTRIES = 128


class Host:
    """An identity, and every connection opened under it."""

    def __init__(self, name: str) -> None:
        self.nqn = f"nqn.2025-01.test.weft:{name}"
        self.id = uuid.uuid5(uuid.NAMESPACE_OID, name)
        self.queues: list[QueuePair] = []

    def dial(self, address: Address, framing: Framing = PLAIN) -> QueuePair:
        """A connection on which nothing has been sent."""
        self.queues.append(QueuePair(address, framing))
        return self.queues[-1]

    def open(self, address: Address, framing: Framing = PLAIN) -> QueuePair:
        """A connection that is ready for Connect."""
        queue = self.dial(address, framing)
        queue.initialize()
        return queue

    def connect_command(self, subnqn: str, **fields: Any) -> nvme.Command:
        defaults: dict[str, Any] = {"hostnqn": self.nqn, "hostid": self.id.bytes, "entries": ADMIN_ENTRIES}
        return nvme.connect(subnqn, **defaults | fields)

    def try_connect(self, address: Address, subnqn: str, **fields: Any) -> nvme.Completion:
        return self.open(address).connect(self.connect_command(subnqn, **fields))

    def attach(
        self, address: Address, subnqn: str, framing: Framing = PLAIN, *, enable: bool = True, **fields: Any
    ) -> "Controller":
        admin = self.open(address, framing)
        completion = admin.connect(self.connect_command(subnqn, **fields))
        assert completion.status == Status.SUCCESS, completion
        assert 1 <= completion.result <= 0xFFEF
        controller = Controller(self, address, subnqn, admin, cntlid=completion.result)
        if enable:
            controller.enable()
        return controller

    def close(self) -> None:
        for queue in self.queues:
            queue.close()
        self.queues.clear()


class Controller:
    def __init__(self, host: Host, address: Address, subnqn: str, admin: QueuePair, cntlid: int) -> None:
        self.host = host
        self.address = address
        self.subnqn = subnqn
        self.admin = admin
        self.cntlid = cntlid
        self._last_qid = 0

    def get_property(self, offset: Property) -> int:
        return self.admin.run(nvme.get_property(offset)).result

    def configure(self, bits: int) -> None:
        self.admin.run(nvme.set_property(Property.CC, nvme.CC_ENTRY_SIZES | bits))

    def enable(self) -> None:
        self.configure(nvme.CC_ENABLE)
        assert self.get_property(Property.CSTS) == nvme.CSTS_READY

    def io_connect_command(self, qid: int, **fields: Any) -> nvme.Command:
        defaults = {"qid": qid, "cntlid": self.cntlid, "entries": IO_ENTRIES}
        return self.host.connect_command(self.subnqn, **defaults | fields)

    def try_io_queue(self, qid: int, **fields: Any) -> nvme.Completion:
        return self.host.open(self.address).connect(self.io_connect_command(qid, **fields))

    def io_queue(self, qid: int | None = None, **fields: Any) -> QueuePair:
        self._last_qid = qid or self._last_qid + 1
        queue = self.host.open(self.address, self.admin.framing)
        completion = queue.connect(self.io_connect_command(self._last_qid, **fields))
        assert completion.status == Status.SUCCESS, completion
        queue.in_capsule_size = self.identify().ioccsz * 16 - 64
        return queue

    def identify(self) -> ControllerData:
        return ControllerData(self.admin.run(nvme.identify(Cns.CONTROLLER)).data)

    def identify_namespace(self, nsid: int) -> NamespaceData:
        return NamespaceData(self.admin.run(nvme.identify(Cns.NAMESPACE, nsid)).data)

    def identifiers(self, nsid: int) -> dict[str, bytes]:
        return descriptors(self.admin.run(nvme.identify(Cns.DESCRIPTORS, nsid)).data)

    def active_namespaces(self, above: int = 0) -> list[int]:
        return nsid_list(self.admin.run(nvme.identify(Cns.ACTIVE_NAMESPACES, above)).data)

    def get_feature(self, feature: Feature) -> int:
        return self.admin.run(nvme.get_feature(feature)).result

    def set_feature(self, feature: Feature, value: int) -> int:
        return self.admin.run(nvme.set_feature(feature, value)).result

    def get_log(self, log: Log, length: int, offset: int = 0, **options: Any) -> bytes:
        return self.admin.run(nvme.get_log(log, length, offset, **options)).data

    def changed_namespaces(self, *, retain_event: bool = False) -> list[int]:
        return nsid_list(self.get_log(Log.CHANGED_NAMESPACES, 4096, retain_event=retain_event))

    def enable_events(self) -> None:
        self.set_feature(Feature.EVENT_CONFIGURATION, self.identify().oaes)

    def request_event(self) -> Request:
        """Returns once the controller has seen the request, and has answered if it had an event to give."""
        request = self.admin.submit(nvme.event_request())
        self.settle()
        return request

    def settle(self) -> None:
        """A round trip behind which no admin completion that was already due can still be on its way."""
        self.get_property(Property.CSTS)

    def discovery_header(self) -> DiscoveryHeader:
        return DiscoveryHeader(self.get_log(Log.DISCOVERY, 20, nsid=0))

    def discover(self) -> list[DiscoveryEntry]:
        """Reads the log in the pieces that nvme-cli uses."""
        header = self.discovery_header()
        assert header.recfmt == 0
        size = 1024 * header.numrec
        raw = b"".join(
            self.get_log(Log.DISCOVERY, min(4096, size - at), 1024 + at, nsid=0, retain_event=True)
            for at in range(0, size, 4096)
        )
        assert self.discovery_header() == header
        return [DiscoveryEntry(raw[at : at + 1024]) for at in range(0, size, 1024)]
