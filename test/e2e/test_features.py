"""Get Features and Set Features."""

from collections.abc import Callable
from dataclasses import replace

import nvme
from daemon import Daemon
from nvme import DNR, Feature, Status
from pdu import DIGESTS
from target import MakeTarget, Target


def test_asking_for_too_many_queues_gives_the_limit(make_target: MakeTarget) -> None:
    controller = make_target(max_io_qpairs_per_ctrlr=6).attach()
    assert controller.set_feature(Feature.NUMBER_OF_QUEUES, 1023 << 16 | 1023) == 5 << 16 | 5
    assert controller.get_feature(Feature.NUMBER_OF_QUEUES) == 5 << 16 | 5
    for _ in range(6):
        controller.io_queue()


def test_event_configuration_reads_back_and_belongs_to_one_controller(target: Target) -> None:
    changed, other = target.attach(), target.attach()
    changed.set_feature(Feature.EVENT_CONFIGURATION, nvme.NAMESPACE_NOTICES)
    other.set_feature(Feature.EVENT_CONFIGURATION, 0)
    assert changed.get_feature(Feature.EVENT_CONFIGURATION) == nvme.NAMESPACE_NOTICES
    assert other.get_feature(Feature.EVENT_CONFIGURATION) == 0


def test_the_write_cache_can_be_turned_off_under_open_queues(target: Target) -> None:
    bdev = target.add_bdev("aio")
    namespace = target.export(bdev)
    controller = target.attach()
    queue = controller.io_queue()
    assert controller.get_feature(Feature.WRITE_CACHE) == 1
    controller.set_feature(Feature.WRITE_CACHE, 0)
    assert controller.get_feature(Feature.WRITE_CACHE) == 0
    queue.run(namespace.write(0, b"c" * 4096))
    assert target.file_of(bdev).read_bytes()[:4096] == b"c" * 4096


def test_a_retry_delay_goes_only_to_hosts_that_enabled_it(
    make_daemon: Callable[..., Daemon], make_target: MakeTarget
) -> None:
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("nvmf_set_crdt", crdt1=5, crdt2=5, crdt3=5)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    namespace = target.add_namespace()
    controller = target.attach(framing=DIGESTS)
    assert controller.identify().crdt1 == 5
    queue = controller.io_queue()

    def corrupt_write() -> int:
        write = queue.prepare(namespace.write(0, bytes(512)))
        queue.send(write.capsule()[:-4] + bytes(4))
        return write.wait().status

    assert corrupt_write() == Status.TRANSIENT_TRANSPORT_ERROR
    controller.admin.run(replace(nvme.set_feature(Feature.HOST_BEHAVIOR, 0), data=b"\1" + bytes(511)))
    assert corrupt_write() == nvme.RETRY_DELAY_1 | Status.TRANSIENT_TRANSPORT_ERROR
    assert queue.status(namespace.read(1 << 40, 1)) == DNR | Status.LBA_OUT_OF_RANGE


def test_wrong_feature_commands_get_a_status(target: Target) -> None:
    admin = target.attach().admin
    for command, status in [
        (nvme.get_feature(0x00), Status.INVALID_FIELD),
        (nvme.get_feature(0xC1), Status.INVALID_FIELD),
        (nvme.set_feature(0xC1, 0), Status.INVALID_FIELD),
        (nvme.set_feature(Feature.NUMBER_OF_QUEUES, 0xFFFF), Status.INVALID_FIELD),
        (nvme.set_feature(Feature.WRITE_CACHE, 0, save=True), Status.NOT_SAVEABLE),
    ]:
        assert admin.status(command) == DNR | status, command
