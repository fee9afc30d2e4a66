"""A controller's life: properties, reset, shutdown, and the loss of its queues."""

from dataclasses import replace

import pytest

import nvme
from nvme import DNR, Cns, Command, Feature, Log, Property, Status
from target import Target
from waiting import wait_for_value


def test_capabilities_suit_both_hosts(target: Target) -> None:
    cap = target.attach(enable=False).get_property(Property.CAP)
    assert cap & 0xFFFF == 127, "MQES"
    assert cap >> 24 & 0xFF, "TO"
    assert cap >> 37 & 1, "the NVM command set"
    assert cap >> 48 & 0xF == 0, "MPSMIN"


def test_wrong_property_accesses_are_refused(target: Target) -> None:
    controller = target.attach()
    for command in [
        nvme.get_property(0x15),
        nvme.get_property(0x1000),
        replace(nvme.get_property(Property.CC), cdw10=1),
        replace(nvme.get_property(Property.CAP), cdw10=5),
        nvme.set_property(Property.VS, 0),
        nvme.set_property(0xFFFFFFFC, 0),
    ]:
        assert controller.admin.status(command) == DNR | Status.INVALID_FIELD, command
    assert controller.get_property(Property.CSTS) == nvme.CSTS_READY


def test_admin_commands_are_refused_until_the_controller_is_enabled(target: Target) -> None:
    controller = target.attach(enable=False)
    for command in [nvme.identify(Cns.CONTROLLER), nvme.get_log(Log.SMART, 512), nvme.event_request()]:
        assert controller.admin.status(command) & ~DNR == Status.SEQUENCE_ERROR
    controller.enable()
    controller.identify()


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(Command(0x01), id="create I/O queue"),
        pytest.param(Command(0x80, nsid=1), id="format"),
        pytest.param(Command(0xC2, reply_length=4096), id="vendor command that reads"),
        pytest.param(Command(0xC1, data=bytes(8192)), id="vendor command that fills the capsule"),
        pytest.param(Command(0xC1, data=bytes(16384)), id="vendor command that expects R2T"),
    ],
)
def test_an_unsupported_admin_command_fails_and_the_queue_goes_on(target: Target, command: Command) -> None:
    controller = target.attach()
    assert controller.admin.status(command) == DNR | Status.INVALID_OPCODE
    controller.identify()


def test_reset_closes_io_queues_and_the_controller_can_be_enabled_again(target: Target) -> None:
    namespace = target.add_namespace("aio")
    controller = target.attach()
    queue = controller.io_queue(1)
    queue.run(namespace.write(0, b"k" * 512))
    queue.submit(namespace.write(0, b"x" * 512), withhold=True).wait_for_r2t()

    controller.configure(0)
    wait_for_value(lambda: controller.get_property(Property.CSTS), 0)
    queue.wait_closed()
    assert controller.admin.status(nvme.identify(Cns.CONTROLLER)) & ~DNR == Status.SEQUENCE_ERROR

    controller.enable()
    assert controller.io_queue(1).run(namespace.read(0, 1)).data == b"k" * 512


def test_reset_forgets_event_requests_and_features(target: Target) -> None:
    controller = target.attach()
    controller.enable_events()
    controller.set_feature(Feature.WRITE_CACHE, 0)
    forgotten = [controller.request_event() for _ in range(4)]
    controller.configure(0)
    wait_for_value(lambda: controller.get_property(Property.CSTS), 0)
    controller.enable()
    assert controller.get_feature(Feature.WRITE_CACHE) == 1

    controller.enable_events()
    fresh = [controller.request_event() for _ in range(4)]
    target.add_namespace()
    controller.settle()
    assert [event.completion.result for event in fresh if event.completion] == [nvme.NAMESPACES_CHANGED]
    assert not any(event.completion for event in forgotten)


def test_repeated_resets_do_not_use_up_the_admin_queue(target: Target) -> None:
    controller = target.attach(entries=8)
    for _ in range(10):
        for _ in range(4):
            assert not controller.request_event().completion
        controller.configure(0)
        wait_for_value(lambda: controller.get_property(Property.CSTS), 0)
        controller.enable()


def test_shutdown_completes_with_io_queues_still_open(target: Target) -> None:
    namespace = target.add_namespace("aio")
    controller = target.attach()
    queue = controller.io_queue()
    queue.submit(namespace.write(0, bytes(512)), withhold=True).wait_for_r2t()

    controller.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
    wait_for_value(lambda: controller.get_property(Property.CSTS) & 0xC, nvme.CSTS_SHUTDOWN_COMPLETE)
    queue.wait_closed()
    assert controller.try_io_queue(1).status != Status.SUCCESS

    controller.configure(0)
    wait_for_value(lambda: controller.get_property(Property.CSTS), 0)
    controller.enable()
    controller.io_queue(1).run(namespace.read(0, 1))


def test_losing_an_io_queue_leaves_the_rest_of_the_controller(target: Target) -> None:
    namespace = target.add_namespace()
    controller = target.attach()
    lost, kept = controller.io_queue(1), controller.io_queue(2)
    lost.reset()
    wait_for_value(lambda: target.gauges()["current_io_qpairs"], 1)
    kept.run(namespace.read(0, 1))
    controller.io_queue(1).run(namespace.read(0, 1))


def test_losing_the_admin_queue_closes_the_io_queues_of_that_controller_only(target: Target) -> None:
    namespace = target.add_namespace()
    lost, kept = target.attach(), target.attach()
    lost_queues, kept_queue = [lost.io_queue(), lost.io_queue()], kept.io_queue()
    lost.request_event()
    lost.admin.close()
    for queue in lost_queues:
        queue.wait_closed()
    wait_for_value(target.controller_ids, {kept.cntlid})
    kept_queue.run(namespace.read(0, 1))
