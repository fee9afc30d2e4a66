"""Connect: who gets a controller or a queue, and what the others are told."""

from dataclasses import replace
from typing import Any

import pytest

import nvme
from nvme import DNR, Admin, Cns, Command, Feature, Log, Property, Sgl, Status
from target import NQN, OTHER_NQN, MakeTarget, Target
from waiting import wait_for_value, wait_until

# A refusal for an invalid parameter gives the offset of that parameter.
IN_DATA = 1 << 16
QID, SQSIZE = 42, 44
HOSTID, CNTLID, SUBNQN, HOSTNQN = IN_DATA | 0, IN_DATA | 16, IN_DATA | 256, IN_DATA | 512

MALFORMED = DNR | Status.CONNECT_INVALID_PARAMETER


def test_a_host_can_attach_the_way_linux_does(target: Target) -> None:
    namespace = target.add_namespace()
    controller = target.attach(enable=False, kato_ms=5000)
    controller.get_property(Property.CAP)
    controller.configure(0)
    controller.enable()
    assert controller.get_property(Property.VS) == 0x10400
    assert controller.identify().cntlid == controller.cntlid
    controller.get_log(Log.EFFECTS, 4096, nsid=0)
    controller.get_log(Log.SMART, 512)
    controller.set_feature(Feature.NUMBER_OF_QUEUES, 3 << 16 | 3)
    queues = [target.host.open(target.address) for _ in range(4)]
    for qid, queue in enumerate(queues, 1):
        assert queue.connect(controller.io_connect_command(qid)).status == Status.SUCCESS
    controller.enable_events()
    event = controller.request_event()
    assert controller.active_namespaces() == [namespace.nsid]
    for queue in queues:
        queue.run(namespace.read(0, 8))
    assert not event.completion

    for queue in queues:
        queue.reset()
    controller.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
    wait_for_value(lambda: controller.get_property(Property.CSTS) & 0xC, nvme.CSTS_SHUTDOWN_COMPLETE)
    controller.admin.reset()
    wait_for_value(target.controller_ids, set())


def test_a_host_can_attach_the_way_spdk_does(target: Target) -> None:
    namespace = target.add_namespace()
    controller = target.attach(enable=False, kato_ms=10000)
    assert controller.get_property(Property.VS) == 0x10400
    assert controller.get_property(Property.CC) == 0
    assert controller.get_property(Property.CSTS) == 0
    controller.enable()
    assert controller.get_property(Property.CC) == nvme.CC_ENTRY_SIZES | nvme.CC_ENABLE
    data = controller.identify()
    controller.set_feature(Feature.EVENT_CONFIGURATION, data.oaes | 0x1F)
    events = [controller.request_event() for _ in range(data.aerl + 1)]
    assert controller.get_feature(Feature.KEEP_ALIVE_TIMER) == 10000
    controller.admin.run(nvme.identify(Cns.COMMAND_SET_CONTROLLER))
    controller.set_feature(Feature.NUMBER_OF_QUEUES, 1023 << 16 | 1023)
    controller.io_queue(kato_ms=10000).run(namespace.read(0, 8))
    assert not any(event.completion for event in events)


def test_rpc_lists_the_controller_and_its_queues(target: Target) -> None:
    controller = target.attach()
    queues = [controller.admin, controller.io_queue(1), controller.io_queue(5)]

    (listed,) = target.rpc("nvmf_subsystem_get_controllers", nqn=NQN)
    assert listed["cntlid"] == controller.cntlid
    assert (listed["hostnqn"], listed["hostid"]) == (target.host.nqn, str(target.host.id))
    assert listed["num_io_qpairs"] == 2
    qpairs = target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)
    assert {qpair["qid"]: int(qpair["peer_address"]["trsvcid"]) for qpair in qpairs} == {
        queue.qid: queue.socket.getsockname()[1] for queue in queues
    }


def test_an_unknown_subsystem_is_refused_until_it_is_created(target: Target) -> None:
    refusal = target.host.try_connect(target.address, OTHER_NQN)
    assert (refusal.status, refusal.result) == (Status.CONNECT_INVALID_PARAMETER, SUBNQN)
    assert OTHER_NQN in target.daemon.wait_for_log(target.host.nqn)

    target.add_subsystem(OTHER_NQN, target.address)
    target.attach(OTHER_NQN)


def test_a_host_that_is_not_on_the_list_is_refused_until_it_is_added(target: Target) -> None:
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn + "2")
    assert target.host.try_connect(target.address, NQN).status == Status.CONNECT_INVALID_HOST
    line = target.daemon.wait_for_log(target.host.nqn + r"\b")
    assert NQN in line and "allow" in line

    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn)
    target.attach()


def test_a_subsystem_is_refused_on_a_listener_of_another(target: Target) -> None:
    target.add_subsystem(OTHER_NQN, target.new_address())
    assert target.host.try_connect(target.address, OTHER_NQN).status == Status.CONNECT_INVALID_HOST
    line = target.daemon.wait_for_log(target.host.nqn)
    assert OTHER_NQN in line and "listen" in line


def test_an_io_queue_is_refused_on_a_listener_of_another_subsystem(target: Target) -> None:
    elsewhere = target.new_address()
    target.add_subsystem(OTHER_NQN, elsewhere)
    command = target.attach().io_connect_command(1)
    assert target.host.open(elsewhere).connect(command).status == Status.CONNECT_INVALID_HOST


def test_a_host_cannot_forge_lines_in_the_log(target: Target) -> None:
    target.host.try_connect(target.address, OTHER_NQN + "\nforged\x1b[2J")
    target.daemon.wait_for_log("forged")
    assert "\nforged" not in target.daemon.log and "\x1b" not in target.daemon.log


def test_controller_ids_run_out_and_come_back(target: Target) -> None:
    target.add_subsystem(OTHER_NQN, target.address, min_cntlid=7, max_cntlid=9)
    controllers = {
        controller.cntlid: controller for controller in (target.attach(OTHER_NQN) for _ in range(3))
    }
    assert set(controllers) == {7, 8, 9}
    assert target.host.try_connect(target.address, OTHER_NQN).status == Status.CONNECT_BUSY
    target.daemon.wait_for_log(f"{OTHER_NQN}.*controller ID")

    controllers[8].admin.reset()
    wait_for_value(lambda: target.controller_ids(OTHER_NQN), {7, 9})
    assert target.attach(OTHER_NQN).cntlid == 8


@pytest.mark.parametrize(
    ("fields", "offset"),
    [
        pytest.param({"entries": 1}, SQSIZE, id="one entry"),
        pytest.param({"entries": 129}, SQSIZE, id="too many entries"),
        pytest.param({"cntlid": 1}, CNTLID, id="a static controller"),
        pytest.param({"hostnqn": ""}, HOSTNQN, id="no host NQN"),
        pytest.param({"hostnqn": "nqn." + "h" * 252}, HOSTNQN, id="unterminated host NQN"),
        pytest.param({"subnqn": "nqn." + "s" * 252}, SUBNQN, id="unterminated subsystem NQN"),
    ],
)
def test_a_malformed_admin_connect_is_refused_for_good(
    target: Target, fields: dict[str, Any], offset: int
) -> None:
    refusal = target.host.try_connect(target.address, **{"subnqn": NQN} | fields)
    assert (refusal.status, refusal.result) == (MALFORMED, offset)
    assert target.controller_ids() == set()


def test_an_unknown_record_format_is_refused_for_good(target: Target) -> None:
    assert target.host.try_connect(target.address, NQN, record_format=1).status == DNR | Status.CONNECT_FORMAT


@pytest.mark.parametrize("size", [0, 512, 2048])
def test_connect_data_of_the_wrong_size_is_refused(target: Target, size: int) -> None:
    command = target.host.connect_command(NQN)
    command = replace(command, data=command.data.ljust(size, b"\0")[:size])
    assert target.host.open(target.address).status(command) == DNR | Status.SGL_LENGTH_INVALID


def test_io_queues_may_reach_the_advertised_limits_but_not_pass_them(make_target: MakeTarget) -> None:
    controller = make_target(max_io_qpairs_per_ctrlr=3, max_queue_depth=64).attach()
    assert controller.get_property(Property.CAP) & 0xFFFF == 63
    for qid, entries, offset in [(4, 64, QID), (0xFFFF, 64, QID), (1, 65, SQSIZE), (1, 1, SQSIZE)]:
        refusal = controller.try_io_queue(qid, entries=entries)
        assert (refusal.status, refusal.result) == (MALFORMED, offset)
    controller.io_queue(3, entries=64)
    controller.io_queue(1, entries=2)


def test_an_io_queue_cannot_join_the_controller_of_another_host(target: Target) -> None:
    controller = target.attach()
    other = target.new_host("other")
    for refusal, offset in [
        (controller.try_io_queue(1, hostnqn=other.nqn), HOSTNQN),
        (controller.try_io_queue(1, hostid=other.id.bytes), HOSTID),
    ]:
        assert (refusal.status & ~DNR, refusal.result) == (Status.CONNECT_INVALID_PARAMETER, offset)


def test_an_io_queue_for_a_controller_that_has_gone_may_be_retried(target: Target) -> None:
    controller = target.attach()
    controller.admin.reset()
    wait_for_value(target.controller_ids, set())
    refusal = controller.try_io_queue(1)
    assert (refusal.status, refusal.result) == (Status.CONNECT_INVALID_PARAMETER, CNTLID)


def test_io_queues_need_an_enabled_io_controller(target: Target) -> None:
    assert target.attach(enable=False).try_io_queue(1).status != Status.SUCCESS
    assert target.attach_discovery().try_io_queue(1).status != Status.SUCCESS
    assert target.gauges()["current_io_qpairs"] == 0


def test_a_queue_id_in_use_is_refused_and_its_holder_carries_on(target: Target) -> None:
    namespace = target.add_namespace()
    controller = target.attach()
    holder = controller.io_queue(1)
    assert controller.try_io_queue(1).status != Status.SUCCESS
    holder.run(namespace.read(0, 1))


def test_a_connect_that_overtakes_the_close_of_its_queue_id_succeeds(target: Target) -> None:
    namespace = target.add_namespace("aio")
    controller = target.attach()
    queue = controller.io_queue(1)
    for _ in range(20):
        successor = target.host.open(target.address)
        request = successor.submit(controller.io_connect_command(1))
        successor.send()
        queue.submit(namespace.write(0, bytes(4096), nvme.FUA))
        queue.send()
        queue.reset()
        assert request.wait().status == Status.SUCCESS
        queue = successor


def test_hosts_may_leave_while_their_connect_waits_for_a_queue_id(target: Target) -> None:
    controller = target.attach()
    holder = controller.io_queue(1)
    waiters = [target.host.open(target.address) for _ in range(2)]
    for waiter in waiters:
        waiter.submit(controller.io_connect_command(1))
        waiter.send()
    controller.settle()
    waiters[0].reset()
    controller.admin.reset()
    holder.wait_closed()
    wait_until(lambda: not target.controller_ids(), "the controller to go")


def test_nothing_but_connect_is_served_first(target: Target) -> None:
    namespace = target.add_namespace()
    queue = target.host.open(target.address)
    for command in [
        nvme.get_property(Property.CAP),
        nvme.identify(Cns.CONTROLLER),
        nvme.keep_alive(),
        namespace.write(0, bytes(512)),
    ]:
        assert queue.status(command) & ~DNR == Status.SEQUENCE_ERROR
    assert queue.connect(target.host.connect_command(NQN)).status == Status.SUCCESS


def test_a_queue_connects_only_once(target: Target) -> None:
    controller = target.attach()
    assert controller.admin.status(target.host.connect_command(NQN)) & ~DNR == Status.SEQUENCE_ERROR
    assert controller.io_queue(1).status(controller.io_connect_command(2)) & ~DNR == Status.SEQUENCE_ERROR
    assert target.controller_ids() == {controller.cntlid}


def test_wrong_fabrics_commands_get_a_status(target: Target) -> None:
    controller = target.attach()
    assert controller.admin.status(Command(Admin.FABRICS, 0x7E)) == DNR | Status.INVALID_OPCODE
    assert controller.io_queue().status(nvme.set_property(Property.CC, 0)) & DNR
    assert controller.get_property(Property.CSTS) == nvme.CSTS_READY

    keyed = replace(target.host.connect_command(NQN), sgl=Sgl(0x40, 1024))
    assert target.host.open(target.address).status(keyed) == DNR | Status.SGL_TYPE_INVALID


@pytest.mark.parametrize("flow_control", [True, False])
def test_the_queue_head_keeps_step_as_a_small_queue_wraps(target: Target, flow_control: bool) -> None:
    namespace = target.add_namespace()
    queue = target.attach(flow_control=flow_control).io_queue(entries=5, flow_control=flow_control)
    for _ in range(12):
        # QueuePair checks the head in each response. Reads complete without one, yet must move it.
        queue.run_all([namespace.read(0, 1), namespace.flush(), namespace.write(1, bytes(512))])
