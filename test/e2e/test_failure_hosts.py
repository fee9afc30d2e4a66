"""Hosts that die, freeze, or come and go without end."""

import random

import pytest

import nvme
from faults import FaultyDisk, submit_to_bdev
from host import Controller
from nvme import Status
from pdu import PLAIN
from target import KIB, MIB, NQN, OTHER_NQN
from waiting import wait_for_value

pytest_plugins = ["scenario"]


def queue_ids(target, nqn=NQN):
    return sorted(queue["qid"] for queue in target.rpc("nvmf_subsystem_get_qpairs", nqn=nqn))


@pytest.mark.parametrize("ending", ["close", "reset"])
def test_a_host_dies_with_commands_in_every_state(make_watched, ending):
    target = make_watched(max_io_size=2 * MIB)
    disk, plain = FaultyDisk(target), target.add_namespace("aio")
    victim = target.new_host("victim")
    controller = victim.attach(target.address, NQN)
    controller.request_event()
    in_backend, owing, deaf, half_sent = (controller.io_queue() for _ in range(4))

    disk.hang()
    submit_to_bdev(in_backend, disk.namespace.read(0, 8), disk.namespace.write(8, bytes(64 * KIB)))
    first, *_ = [owing.submit(plain.write(0, bytes(2 * MIB)), withhold=True) for _ in range(40)]
    first.wait_for_r2t()
    owing.send(first.data_pdus()[: 100 * KIB])
    for _ in range(32):
        deaf.submit(plain.read(0, 4096))
    deaf.send()
    deaf.wait_until_backed_up()
    half_sent.send(half_sent.prepare(plain.write(0, bytes(4096))).capsule()[:2000])
    assert target.gauges()["waiting_for_buffer"]

    for queue in victim.queues:
        getattr(queue, ending)()
    wait_for_value(lambda: queue_ids(target), [in_backend.qid])
    disk.resume()
    wait_for_value(target.controller_ids, set())


def test_queues_come_and_go_a_thousand_times_under_the_same_ids(watched_target):
    target, chance = watched_target, random.Random(1)
    namespace = target.add_namespace()
    controller = target.attach()
    queues = {qid: controller.io_queue(qid) for qid in (1, 2, 3)}
    for _ in range(1000):
        qid = chance.choice(list(queues))
        queues[qid].submit(namespace.read(0, 8))
        queues[qid].send()
        chance.choice((queues[qid].close, queues[qid].reset))()
        # On a crowded machine the target may take longer to see the close than a Connect waits for it.
        for _ in range(30):
            queues[qid] = target.host.open(target.address)
            if queues[qid].connect(controller.io_connect_command(qid)).status == Status.SUCCESS:
                break
    for queue in queues.values():
        queue.run(namespace.read(0, 8))
    assert queue_ids(target) == [0, 1, 2, 3]
    assert sum(queue.entries == 0 for queue in target.host.queues) < 10


def test_hosts_leave_at_every_step_of_attaching(watched_target):
    target, chance = watched_target, random.Random(2)
    namespace = target.add_namespace("aio")

    def attach(host):
        """Yields with each request sent and its answer unread."""
        admin = host.dial(target.address)
        yield
        admin.send(PLAIN.ic_req()[:50])
        yield
        admin = host.open(target.address)
        admin.submit(host.connect_command(NQN), withhold=True).wait_for_r2t()
        yield
        admin = host.open(target.address)
        admin.send(admin.prepare(host.connect_command(NQN)).capsule())
        yield
        controller = host.attach(target.address, NQN, enable=False)
        yield
        controller.enable()
        queue = host.open(target.address)
        queue.send(queue.prepare(controller.io_connect_command(9)).capsule())
        yield
        queue = controller.io_queue()
        queue.send(queue.prepare(namespace.write(0, bytes(4096), nvme.FUA)).capsule())
        yield

    for steps in list(range(1, 8)) * 20:
        host = target.new_host("fickle")
        for _ in zip(range(steps), attach(host), strict=False):
            pass
        chance.shuffle(host.queues)
        for queue in host.queues:
            chance.choice((queue.close, queue.reset))()
    wait_for_value(target.controller_ids, set())


def test_a_frozen_host_can_attach_again_before_its_old_association_expires(make_watched):
    target = make_watched(kas=1, min_kato=100)
    namespace = target.add_namespace("aio")
    frozen = target.attach()
    frozen.request_event()
    owing, deaf = frozen.io_queue(), frozen.io_queue()
    owing.submit(namespace.write(0, b"o" * 64 * KIB), withhold=True).wait_for_r2t()
    for _ in range(127):
        deaf.submit(namespace.read(0, 256))
    deaf.send()

    thawed = target.attach()
    queue = thawed.io_queue()
    queue.run(namespace.write(0, b"n" * 64 * KIB))
    assert target.controller_ids() == {frozen.cntlid, thawed.cntlid}

    frozen.set_feature(nvme.Feature.KEEP_ALIVE_TIMER, 100)
    wait_for_value(target.controller_ids, {thawed.cntlid})
    assert queue.run(namespace.read(0, 128)).data == b"n" * 64 * KIB


def test_a_dead_association_keeps_its_controller_id_only_while_its_io_lasts(watched_target):
    target = watched_target
    target.add_subsystem(OTHER_NQN, target.address, min_cntlid=7, max_cntlid=9)
    disk = FaultyDisk(target, nqn=OTHER_NQN)
    dead, living = target.attach(OTHER_NQN), target.attach(OTHER_NQN)
    disk.hang()
    submit_to_bdev(dead.io_queue(), disk.namespace.read(0, 1))
    dead.admin.reset()

    for _ in range(5):  # each of these goes round the range
        passing = target.attach(OTHER_NQN)
        assert {dead.cntlid, living.cntlid, passing.cntlid} == {7, 8, 9}
        assert target.host.try_connect(target.address, OTHER_NQN).status == Status.CONNECT_BUSY
        passing.admin.close()
        wait_for_value(lambda: target.controller_ids(OTHER_NQN), {dead.cntlid, living.cntlid})

    disk.resume()
    wait_for_value(lambda: target.controller_ids(OTHER_NQN), {living.cntlid})
    assert {target.attach(OTHER_NQN).cntlid for _ in range(2)} == {7, 8, 9} - {living.cntlid}


@pytest.mark.parametrize("in_capsule", [True, False], ids=["in the capsule", "by R2T"])
def test_connect_data_arrives_either_way_when_the_in_capsule_size_is_zero(make_watched, in_capsule):
    target = make_watched(in_capsule_data_size=0)
    namespace, host = target.add_namespace(), target.host
    admin = host.open(target.address)
    completion = admin.connect(host.connect_command(NQN), in_capsule=in_capsule)
    assert completion.status == Status.SUCCESS
    controller = Controller(host, target.address, NQN, admin, completion.result)
    controller.enable()
    assert controller.identify().ioccsz == 4

    queue = host.open(target.address)
    assert queue.connect(controller.io_connect_command(1), in_capsule=in_capsule).status == Status.SUCCESS
    queue.in_capsule_size = 0
    queue.run(namespace.write(0, b"w" * 512))
    assert queue.run(namespace.read(0, 1)).data == b"w" * 512
