"""A gateway's live upgrade: its place in each roster passes to the successor, and nobody is fenced."""

import time
from contextlib import ExitStack

import pytest

import nvme
from ceph_cluster import CEPHS_DEFAULT_FEATURES, MONITOR, POOL, READER, USER
from faults import submit_to_bdev
from gateway import CLUSTER, DROPPED, wait_until_all_serve
from go_between import GoBetween
from handover_fields import upgrade_checking_fields
from modules import PROBE, build
from nvme import Status
from outages import UNANNOUNCED_SECONDS, final_status, status_within
from reservations import CONFLICT, REGISTRATION_PREEMPTED, RESERVATION_RELEASED, Node, Report, Type
from target import KIB, MIB
from waiting import wait_until
from workload import Background, Workload

OLD, NEW = b"o" * 512, b"n" * 512
CEPH_PARTS = ["ceph_clusters", "ceph_images"]


def share_image(cluster, gateways, *options):
    image = cluster.new_image(16, *options)
    [namespace] = {each.serve(image) for each in gateways}
    wait_until_all_serve(*gateways)
    return image, namespace


def roster_watchers(cluster, image):
    lines = cluster.rados("listwatchers", cluster.roster(image).name).decode().splitlines()
    return sorted(line.split()[0].removeprefix("watcher=") for line in lines)


def assert_only_they_are_left(cluster, image, *gateways):
    """A watch that a process leaves behind holds up every notify for half a minute."""
    addresses = sorted(each.client_address() for each in gateways)
    wait_until_all_serve(*gateways)
    assert roster_watchers(cluster, image) == sorted(cluster.watchers(image)) == addresses


def counts(gateway):
    status = gateway.fencing()
    return status["gateways_fenced"], status["times_shut_out"]


def test_every_kind_of_image_crosses_twice_under_verified_io(cluster, gateway):
    inline = {"mon_host": MONITOR, "key": cluster.keys[f"client.{USER}"]}
    gateway.rpc("bdev_rbd_register_cluster", name="inline", user_id=USER, config_param=inline)
    gateway.rpc("bdev_rbd_register_cluster", name="reader", **cluster.access(READER))
    images = [cluster.new_image(16, CEPHS_DEFAULT_FEATURES), *(cluster.new_image() for _ in range(3))]
    own = {"pool_name": POOL, "block_size": 4096, "user_id": USER, "config": inline}
    written = [
        gateway.serve(images[0]),
        gateway.serve(images[1], cluster_name="inline"),
        gateway.export(gateway.rpc("bdev_rbd_create", rbd_name=images[2], **own)),
    ]
    twins = [gateway.serve(images[3], read_only=True, cluster_name=each) for each in ("reader", CLUSTER)]
    cluster.rbd("rename", f"{POOL}/{images[1]}", f"{POOL}/{images[1]}-renamed")
    cluster.rbd("create", "--size=16", f"{POOL}/{images[1]}")
    controller, blocklist, saved = gateway.attach(), cluster.blocklist(), gateway.save().read_text()
    workloads = [Workload(controller.io_queue(), each, 1, 4, 64 * KIB) for each in written]
    queue = controller.io_queue()
    steps = [lambda each=each: each.run(1) for each in workloads]
    steps.append(lambda: [queue.run(twin.read(0, 1)) for twin in twins])
    with ExitStack() as running:
        loads = [running.enter_context(Background(step)) for step in steps]
        for load in loads:
            load.wait_for_progress()
        for _ in range(2):
            upgrade_checking_fields(gateway.daemon, "ceph-images", CEPH_PARTS)
            for load in loads:
                load.wait_for_progress()
    for workload in workloads:
        workload.verify()
    assert gateway.save().read_text() == saved
    assert cluster.blocklist() == blocklist
    assert_only_they_are_left(cluster, images[0], gateway)
    gateway.rpc("bdev_rbd_resize", name="Ceph0", new_size=32)
    assert controller.identify_namespace(written[0].nsid).nsze == 32 * MIB // 512
    gateway.daemon.stop()
    assert not cluster.roster(images[0]).exists()


def test_two_gateways_that_write_the_same_blocks_are_upgraded_in_turn_and_at_once(cluster, gateways):
    image, namespace = share_image(cluster, gateways)
    blocklist = cluster.blocklist()
    workload = Workload(gateways[0].attach().io_queue(), namespace, 1, 4, 64 * KIB)
    paths = [workload.queue, gateways[1].attach().io_queue()]

    def verify_through_both():
        for workload.queue in paths:
            workload.run(1)

    def contend(queue):
        # On a machine so busy that the pause counts as a stall, such a write may be refused.
        allowed = {Status.SUCCESS, Status.INTERNAL_PATH_ERROR}
        assert queue.status(namespace.write(8192, NEW)) in allowed

    rivals = [each.attach().io_queue() for each in gateways]
    steps = [verify_through_both, *(lambda each=each: contend(each) for each in rivals)]
    with ExitStack() as running:
        loads = [running.enter_context(Background(step)) for step in steps]
        for upgraded in gateways[:1], gateways[1:], gateways:
            calls = [each.fencing()["roll_calls"] for each in upgraded]
            successors = [each.daemon.spawn_successor() for each in upgraded]
            for gateway, successor, before in zip(upgraded, successors, calls, strict=True):
                assert gateway.daemon.has_taken_over(successor)
                assert gateway.fencing()["roll_calls"] >= before
            for load in loads:
                load.wait_for_progress()
    workload.verify()
    assert_only_they_are_left(cluster, image, *gateways)
    assert ([counts(each) for each in gateways], cluster.blocklist()) == ([(0, 0)] * 2, blocklist)


def test_a_failed_upgrade_leaves_nothing_in_the_cluster(cluster, gateways):
    image, namespace = share_image(cluster, gateways, CEPHS_DEFAULT_FEATURES)
    roster, blocklist = cluster.roster(image), cluster.blocklist()
    keys, queues = roster.keys(), [each.attach().io_queue() for each in gateways]
    for lba, step in enumerate(("prepared", "state")):
        with GoBetween(gateways[0].daemon) as upgrade:
            upgrade.hold(step)
            writes = [queue.submit(namespace.write(2 * lba + n, NEW)) for n, queue in enumerate(queues)]
            for queue in queues:
                queue.send()
            upgrade.successor.kill()
            assert not upgrade.finish()
        assert [each.wait().status for each in writes] == [Status.SUCCESS] * 2
    assert_only_they_are_left(cluster, image, *gateways)
    assert (roster.keys(), cluster.blocklist()) == (keys, blocklist)
    gateways[0].daemon.upgrade()
    assert queues[0].run(namespace.read(0, 4)).data == NEW * 4


@pytest.mark.parametrize("succeeds", [True, False])
def test_a_write_that_waits_out_a_long_pause_does_not_land_on_newer_data(cluster, gateways, succeeds):
    paused, other = gateways
    _, namespace = share_image(cluster, gateways)
    old_queue, queue = (each.attach().io_queue() for each in gateways)
    with GoBetween(paused.daemon) as upgrade:
        upgrade.hold("state")
        old = old_queue.submit(namespace.write(0, OLD))
        old_queue.send()
        time.sleep(UNANNOUNCED_SECONDS)
        newer = queue.submit(namespace.write(0, NEW))
        assert status_within(newer, 0.2) is None
        if not succeeds:
            upgrade.successor.kill()
        assert upgrade.finish() == succeeds
    assert newer.wait().status == Status.SUCCESS
    assert old.wait().status in {Status.SUCCESS, Status.INTERNAL_PATH_ERROR}
    assert old_queue.run(namespace.read(0, 1)).data == NEW
    assert counts(other) == (0, 0)


def test_reservations_cross_and_a_change_during_the_pause_is_noticed_once(cluster, gateways):
    upgraded = gateways[0]
    _, namespace = share_image(cluster, gateways)
    holder, witness, rival = (Node(each, namespace, key) for key, each in enumerate([upgraded, *gateways], 1))
    for node in holder, witness, rival:
        node.register()
    kind = Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY
    assert holder.acquire(kind) == holder.release(kind) == Status.SUCCESS
    upgraded.daemon.upgrade()
    assert witness.notices() == [RESERVATION_RELEASED]
    assert holder.acquire(Type.EXCLUSIVE_ACCESS) == Status.SUCCESS

    report, event = holder.report(), holder.controller.request_event()
    holder.controller.settle()
    with GoBetween(upgraded.daemon) as upgrade:
        upgrade.hold("state")
        refused = witness.queue.submit(namespace.read(0, 1))
        witness.queue.send()
        preemption = rival.queue.submit(rival.preemption(holder.key, Type.EXCLUSIVE_ACCESS, abort=True))
        assert status_within(preemption, 0.3) is None, "it is not in effect on the paused gateway"
        assert upgrade.finish()
    assert (refused.wait().status, preemption.wait().status) == (CONFLICT, Status.SUCCESS)
    assert (holder.may(), rival.may(), event.wait().result) == ("", "rw", nvme.RESERVATION_NOTICE)
    upgrade_checking_fields(upgraded.daemon, "ceph-reservations", CEPH_PARTS)
    assert (holder.notices(), witness.notices()) == ([REGISTRATION_PREEMPTED], [])
    assert witness.report() == Report(report.generation + 1, report.type, False, {2: False, 3: True})


def test_a_cluster_that_does_not_answer_refuses_the_upgrade_before_the_pause(cluster, gateway):
    gateway.rpc("bdev_rbd_register_cluster", name="impatient", timeout_sec=2, **cluster.access())
    gateway.rpc("bdev_rbd_unregister_cluster", name=CLUSTER)
    namespace, local = gateway.serve(cluster.new_image(), cluster_name="impatient"), gateway.add_namespace()
    queue = gateway.attach().io_queue()
    with cluster.frozen():
        reason = gateway.daemon.fail_to_upgrade()
    assert "Ceph0" in reason and "has not answered" in reason

    with GoBetween(gateway.daemon) as upgrade:
        upgrade.hold("prepared")
        with cluster.frozen():
            upgrade.pass_on()
            stuck = queue.submit(namespace.write(0, NEW))
            for _ in range(5):  # a pause would begin at once, and end in a refusal
                time.sleep(0.1)
                queue.run(local.read(0, 1))
        assert upgrade.finish()
    assert stuck.wait().status == Status.SUCCESS


def test_only_the_image_waits_for_its_roster_and_a_successor_that_dies_then_is_a_crash(cluster, gateways):
    upgraded, other = gateways
    image, namespace = share_image(cluster, gateways)
    local, queue, address = upgraded.add_namespace(), upgraded.attach().io_queue(), upgraded.client_address()
    with GoBetween(upgraded.daemon) as upgrade:
        upgrade.hold("state")
        with cluster.frozen():
            upgrade.hold("serving")
            waiting = submit_to_bdev(queue, namespace.read(0, 1), namespace.write(0, OLD))
            queue.run(local.write(0, NEW))
            assert not any(each.completion for each in waiting)
            upgrade.successor.kill()
            upgrade.successor.wait()
        upgrade.run_out()
        assert upgraded.daemon.wait() == 0
    other.attach().io_queue().run(namespace.write(1, NEW))
    assert address in cluster.blocklist()
    assert_only_they_are_left(cluster, image, other)
    assert cluster.content(image)[:1024] == bytes(512) + NEW


def test_a_slow_cluster_does_not_use_up_the_time_that_a_disk_has_to_close(cluster, make_gateway, tmp_path):
    gateway = make_gateway("--bdev-module", build(PROBE, tmp_path))
    (file := tmp_path / "image").write_bytes(bytes(MIB))
    cached = gateway.export(gateway.rpc("bdev_probe_create", name="P", image=str(file)))
    namespace = gateway.serve(cluster.new_image())
    queue, blocklist = gateway.attach().io_queue(), cluster.blocklist()
    queue.run(cached.write(0, NEW))
    with GoBetween(gateway.daemon) as upgrade:
        upgrade.hold("state")
        with cluster.frozen():
            upgrade.run_out()
            wait_until(lambda: file.read_bytes().startswith(NEW), "the module's disk to be closed")
        assert upgrade.finish()
    queue.run(namespace.write(0, NEW))
    assert (queue.run(cached.read(0, 1)).data, counts(gateway), cluster.blocklist()) == (
        NEW,
        (0, 0),
        blocklist,
    )


def test_a_predecessor_that_dies_with_its_lock_is_fenced_and_hosts_carry_on(cluster, gateway):
    image, namespace = share_image(cluster, [gateway], CEPHS_DEFAULT_FEATURES)
    queue, address = gateway.attach().io_queue(), gateway.client_address()
    queue.run(namespace.write(0, OLD))
    with GoBetween(gateway.daemon) as upgrade:
        upgrade.hold("state")
        gateway.daemon.kill()
        upgrade.run_out()
        gateway.daemon.adopt(upgrade.successor)
    queue.run(namespace.write(0, NEW))
    assert address in cluster.blocklist()
    assert_only_they_are_left(cluster, image, gateway)


def test_the_successor_of_a_gateway_that_has_been_fenced_drops_its_hosts(cluster, gateways):
    upgraded, other = gateways
    image, namespace = share_image(cluster, gateways)
    old_queue, queue = (each.attach().io_queue() for each in gateways)
    with GoBetween(upgraded.daemon) as upgrade:
        upgrade.hold("state")
        old = old_queue.submit(namespace.write(0, OLD))
        old_queue.send()
        upgraded.daemon.kill()
        queue.run(namespace.write(0, NEW))
        other.rpc("bdev_rbd_delete", name="Ceph0")  # so that only the roster can tell
        upgrade.run_out()
        upgraded.daemon.adopt(upgrade.successor)
    assert final_status(old) in DROPPED
    assert upgraded.run_when_back(namespace.read(0, 1)) == NEW
    assert_only_they_are_left(cluster, image, upgraded)
