"""Who is put on the blocklist and who is not, and how a gateway comes back from it."""

import time
from contextlib import ExitStack

import pytest

from ceph_cluster import CEPHS_DEFAULT_FEATURES, MONITOR, POOL, READER, USER
from daemon import BINARY
from faults import submit_to_bdev
from gateway import DROPPED, PROMISED_SECONDS, wait_until_all_serve
from nvme import DNR, Status
from outages import cut_off, final_status, status_within
from target import KIB, NQN, OTHER_NQN
from waiting import wait_for_value, wait_until
from workload import Background, Workload

OLD, NEW = b"o" * 512, b"n" * 512
BEYOND_PATIENCE_SECONDS = 10  # longer than gateways wait for one that is silent


def share_image(cluster, gateways, *options):
    image = cluster.new_image(16, *options)
    [namespace] = {each.serve(image) for each in gateways}
    wait_until_all_serve(*gateways)
    return image, namespace


def counts(gateway):
    status = gateway.fencing()
    return status["gateways_fenced"], status["times_shut_out"]


def assert_nobody_is_fenced(cluster, gateways, blocklist):
    """After two more roll calls, at which a gateway would act on what it had missed."""
    for gateway, calls in [(each, each.fencing()["roll_calls"]) for each in gateways]:
        wait_until(lambda: gateway.fencing()["roll_calls"] >= calls + 2, "two roll calls")  # noqa: B023
    wait_until_all_serve(*gateways)
    assert [counts(each) for each in gateways] == [(0, 0)] * len(gateways)
    assert cluster.blocklist() == blocklist


def test_a_hung_gateway_is_fenced_and_rejoins_with_all_its_images(cluster, gateways):
    hung, other = gateways
    image, namespace = share_image(cluster, gateways)
    unshared = hung.serve(cluster.new_image())
    hung.add_subsystem(OTHER_NQN, hung.address)
    local = hung.export(hung.add_bdev("malloc"), OTHER_NQN)
    bystander, controller = hung.attach(OTHER_NQN).io_queue(), hung.attach()
    old_queue, queue = controller.io_queue(), other.attach().io_queue()
    old_queue.run(unshared.write(0, OLD))
    address, blocklist = hung.client_address(), cluster.blocklist()

    with hung.stopped():
        began = time.monotonic()
        [write] = submit_to_bdev(queue, namespace.write(0, NEW))
        assert queue.run(namespace.read(0, 1)).data == bytes(512), "reads are not held"
        wait_until(lambda: (hung.daemon.pid, "silent") in other.health(), "a missed roll call")
        assert other.fencing()["held_writes"] == 1 and not write.completion
        assert status_within(write, began + PROMISED_SECONDS - time.monotonic()) == Status.SUCCESS
        assert cluster.blocklist() - blocklist == {address}
        wait_until_all_serve(other)
        assert len(cluster.roster(image).keys()) == 1

    controller.admin.wait_closed()
    old_queue.wait_closed()
    assert hung.run_when_back(namespace.read(0, 1)) == NEW
    assert hung.run_when_back(unshared.read(0, 1)) == OLD
    hung.run_when_back(namespace.write(1, NEW))
    hung.run_when_back(unshared.write(1, NEW))
    bystander.run(local.write(0, NEW))
    wait_until_all_serve(*gateways)
    assert hung.client_address() != address
    assert (counts(hung), counts(other), other.fencing()["held_writes"]) == ((0, 1), (1, 0), 0)
    assert cluster.blocklist() - blocklist == {address}


@pytest.mark.parametrize("failure", ["stop", "kill", "cut"])
def test_a_failed_gateway_is_fenced_although_nobody_writes(cluster, make_gateway, failure):
    failing, *others = gateways = [make_gateway() for _ in range(3)]
    share_image(cluster, gateways)
    address, blocklist = failing.client_address(), cluster.blocklist()
    with ExitStack() as outage:
        began = time.monotonic()
        if failure == "kill":
            failing.daemon.kill()
        else:
            outage.enter_context(failing.stopped() if failure == "stop" else cut_off(failing))
        wait_until_all_serve(*others)
        assert time.monotonic() - began < PROMISED_SECONDS
        assert cluster.blocklist() - blocklist == {address}
    if failure != "kill":
        wait_until_all_serve(*gateways)
        assert cluster.blocklist() - blocklist == {address}, "it took no revenge"


def test_a_killed_gateway_fences_its_old_self(cluster, gateway):
    image, namespace = share_image(cluster, [gateway])
    address = gateway.client_address()
    gateway.crash_and_reload()
    gateway.attach().io_queue().run(namespace.write(0, NEW))
    assert address in cluster.blocklist()
    wait_until_all_serve(gateway)
    assert len(cluster.roster(image).keys()) == 1


def test_the_holder_of_an_exclusive_lock_is_fenced_too(cluster, gateways):
    hung, other = gateways
    _, namespace = share_image(cluster, gateways, CEPHS_DEFAULT_FEATURES)
    old_queue, queue = (each.attach().io_queue() for each in gateways)
    old_queue.run(namespace.write(0, OLD))
    with hung.stopped():
        old = old_queue.submit(namespace.write(0, OLD))
        old_queue.send()
        assert status_within(queue.submit(namespace.write(0, NEW)), PROMISED_SECONDS) == Status.SUCCESS
    assert final_status(old) in DROPPED
    hung.run_when_back(namespace.write(1, NEW))
    assert other.run_when_back(namespace.read(0, 2)) == NEW * 2


def test_a_gateway_that_answers_is_fenced_if_its_stuck_write_obstructs_another(cluster, gateways):
    image, (stuck, other) = cluster.new_image(), gateways
    limit = {"rbd_qos_write_bps_limit": str(4 * KIB)}  # which keeps the write below in librbd for 32 s
    stuck.rpc("bdev_rbd_register_cluster", name="slow", config_param=limit, **cluster.access())
    [namespace] = {stuck.serve(image, cluster_name="slow"), other.serve(image)}
    old_queue, queue = (each.attach().io_queue() for each in gateways)
    address = stuck.client_address("slow")
    [old] = submit_to_bdev(old_queue, namespace.write(0, OLD * 256))
    wait_for_value(lambda: stuck.fencing()["held_writes"], 0)
    [newer] = submit_to_bdev(queue, namespace.write(255, NEW))
    queue.run(namespace.write(256, NEW))
    assert not newer.completion and counts(other) == (0, 0), "only a write that overlaps has to wait"

    assert status_within(newer, PROMISED_SECONDS) == Status.SUCCESS
    assert address in cluster.blocklist()
    assert final_status(old) in DROPPED
    assert stuck.run_when_back(namespace.read(254, 3)) == bytes(512) + NEW * 2


def test_a_gateway_that_is_shut_out_turns_hosts_away_until_it_has_rejoined(cluster, gateways):
    fenced, other = gateways
    _, namespace = share_image(cluster, gateways)
    old_queue, address = fenced.attach().io_queue(), fenced.client_address()
    with ExitStack() as silence:
        with fenced.stopped():
            old = [old_queue.submit(each) for each in namespace.compare_and_write(0, NEW, OLD)]
            old += [old_queue.submit(each) for each in (namespace.write(0, OLD), namespace.read(0, 1))]
            old_queue.send()
            cluster.fence(address)
            other.attach().io_queue().run(namespace.write(0, NEW))
            silence.enter_context(cluster.frozen("ceph-mon"))  # so it cannot connect again yet
        assert {final_status(each) for each in old} <= DROPPED
        old_queue.wait_closed()
        assert (fenced.daemon.pid, "shut_out") in fenced.health()
        refusal = fenced.host.try_connect(fenced.address, NQN).status
        assert refusal != Status.SUCCESS and not refusal & DNR
    assert fenced.run_when_back(namespace.read(0, 1)) == NEW
    wait_until_all_serve(*gateways)
    fenced.daemon.wait_for_log("has been shut out")


def test_a_bdev_with_its_own_connection_and_one_that_may_only_read_rejoin_too(cluster, gateway):
    config = {"mon_host": MONITOR, "keyring": str(cluster.key_file)}
    params = {"pool_name": POOL, "rbd_name": cluster.new_image(), "block_size": 512}
    writable = gateway.export(gateway.rpc("bdev_rbd_create", user_id=USER, config=config, **params))
    gateway.rpc("bdev_rbd_register_cluster", name="reader", **cluster.access(READER))
    readable = gateway.serve(cluster.new_image(), cluster_name="reader", read_only=True)
    for name, command in ("Ceph0", writable.write(0, NEW)), ("Ceph1", readable.read(0, 1)):
        address = gateway.bdev(name)["driver_specific"]["rbd"]["client_address"]
        cluster.fence(address)
        gateway.run_when_back(command)
        assert gateway.bdev(name)["driver_specific"]["rbd"]["client_address"] != address


def test_a_gateway_that_cannot_connect_again_keeps_its_bdev_and_goes_on_trying(cluster, gateway, tmp_path):
    (key_file := tmp_path / "keyring").symlink_to(cluster.key_file)
    gateway.rpc("bdev_rbd_register_cluster", name="second", **cluster.access() | {"key_file": str(key_file)})
    namespace = gateway.serve(cluster.new_image(), cluster_name="second")
    key_file.unlink()
    cluster.fence(gateway.client_address("second"))
    gateway.daemon.wait_for_log("key_file.*trying again")
    assert gateway.health() == [(gateway.daemon.pid, "shut_out")]
    key_file.symlink_to(cluster.key_file)
    gateway.run_when_back(namespace.write(0, NEW))


def test_a_silent_gateway_is_awaited_once_and_not_for_each_of_its_images(cluster, gateways):
    images, (hung, heir) = [cluster.new_image() for _ in range(3)], gateways
    for image in images:
        hung.open_image(image)
    with hung.stopped():
        for image in images:
            heir.open_image(image)
    for image in images[1:]:
        heir.daemon.wait_for_log(f"/{image}: fenced .* since it was fenced from another image")


def test_a_gateway_does_not_rejoin_an_image_that_was_deleted_meanwhile(cluster, gateway):
    image, _ = share_image(cluster, [gateway])
    address = gateway.client_address()
    with gateway.stopped():
        cluster.fence(address)
        wait_until(lambda: not cluster.watchers(image), "Ceph to forget the client")
        cluster.rbd("rm", f"{POOL}/{image}")
        cluster.rbd("create", "--size=16", f"{POOL}/{image}")
    wait_for_value(lambda: gateway.rpc("bdev_get_bdevs"), [])


def test_gateways_that_are_all_shut_out_all_come_back(cluster, gateways):
    _, namespace = share_image(cluster, gateways)
    for turn in 1, 2:
        addresses = [each.client_address() for each in gateways]
        with gateways[0].stopped(), gateways[1].stopped():
            for address in addresses:
                cluster.fence(address)
        for gateway in gateways:
            gateway.run_when_back(namespace.write(0, NEW))
        wait_until_all_serve(*gateways)
        assert [counts(each)[1] for each in gateways] == [turn] * 2


def test_gateways_that_hang_in_turn_both_come_back(cluster, gateways):
    _, namespace = share_image(cluster, gateways)
    first, second = gateways
    with ExitStack() as later:
        with first.stopped():
            wait_until_all_serve(second)
            later.enter_context(second.stopped())
        first.run_when_back(namespace.write(0, NEW))
    assert second.run_when_back(namespace.read(0, 1)) == NEW
    wait_until_all_serve(*gateways)


def test_nobody_is_fenced_while_the_cluster_is_frozen(cluster, gateways):
    _, namespace = share_image(cluster, gateways)
    queues, blocklist = [each.attach().io_queue() for each in gateways], cluster.blocklist()
    with cluster.frozen():
        writes = [submit_to_bdev(queue, namespace.write(0, NEW))[0] for queue in queues]
        time.sleep(BEYOND_PATIENCE_SECONDS)
        assert all((each.daemon.pid, "silent") in each.health() for each in gateways)
    assert [write.wait().status for write in writes] == [Status.SUCCESS] * 2
    assert_nobody_is_fenced(cluster, gateways, blocklist)


def test_a_roll_call_whose_answers_are_lost_is_repeated_and_counts_against_nobody(
    cluster, make_gateway, tmp_path
):
    losing, shim = tmp_path / "losing", BINARY.parents[1] / "test/lost_notifies.so"
    assert shim.exists(), f"make {shim}"
    deaf = make_gateway(launcher=["env", f"LD_PRELOAD={shim}", f"LOSE_NOTIFIES={losing}"])
    other = make_gateway()
    image, namespace = share_image(cluster, [deaf, other])
    queue, blocklist = deaf.attach().io_queue(), cluster.blocklist()

    losing.touch()
    [write] = submit_to_bdev(queue, namespace.write(0, NEW))
    wait_until(lambda: deaf.daemon.log.count("lost the answers to a roll call") >= 2, "two lost calls")
    assert (other.daemon.pid, "serving") in deaf.health()
    assert deaf.fencing()["held_writes"] == 1
    losing.unlink()
    assert write.wait().status == Status.SUCCESS
    assert_nobody_is_fenced(cluster, [deaf, other], blocklist)

    losing.touch()  # for its farewell
    deaf.rpc("bdev_rbd_delete", name="Ceph0")
    wait_for_value(lambda: cluster.watchers(image), [other.client_address()])


def test_nobody_is_fenced_when_all_gateways_pause_together(cluster, gateways):
    share_image(cluster, gateways)
    blocklist = cluster.blocklist()
    with gateways[0].stopped(), gateways[1].stopped():
        time.sleep(BEYOND_PATIENCE_SECONDS)
    assert_nobody_is_fenced(cluster, gateways, blocklist)


def test_busy_gateways_are_not_fenced(cluster, gateways):
    """Both write the same blocks with deep queues, and one gets a small share of the time."""
    _, namespace = share_image(cluster, gateways)
    queues, blocklist = [each.attach().io_queue() for each in gateways], cluster.blocklist()

    def write_batch(queue):
        """A write that is found after a stall, and has a rival, is for the host to send again."""
        requests = [queue.submit(namespace.write(0, NEW * 8)) for _ in range(64)]
        assert {each.wait().status for each in requests} <= {Status.SUCCESS, Status.INTERNAL_PATH_ERROR}

    with (
        Background(lambda: write_batch(queues[0])) as first,
        Background(lambda: write_batch(queues[1])) as second,
    ):
        end = time.monotonic() + BEYOND_PATIENCE_SECONDS
        while time.monotonic() < end:
            with gateways[0].stopped():
                time.sleep(1.2)  # so it misses roll calls, but never many in a row
            first.wait_for_progress()
            second.wait_for_progress()
    for queue in queues:
        queue.run(namespace.write(0, NEW))
    assert_nobody_is_fenced(cluster, gateways, blocklist)


def test_leaving_cleanly_fences_nobody_and_leaves_nothing(cluster, make_gateway):
    stopping, deleting, last = gateways = [make_gateway() for _ in range(3)]
    image, namespace = share_image(cluster, gateways)
    roster, blocklist = cluster.roster(image), cluster.blocklist()
    assert len(roster.keys("gateway.")) == 3
    workload = Workload(last.attach().io_queue(), namespace, seed=4, depth=4, region_size=64 * KIB)
    with Background(lambda: workload.run(1)) as background:
        for gateway in stopping, deleting:
            queue = gateway.attach().io_queue()
            submit_to_bdev(queue, *[namespace.write(8192, NEW * 8)] * 32)
            if gateway is stopping:
                gateway.daemon.stop()
            else:
                gateway.rpc("bdev_rbd_delete", name="Ceph0")
            background.wait_for_progress()
    workload.verify()
    wait_until_all_serve(last)
    assert counts(last) == (0, 0)
    last.daemon.stop()
    assert not roster.exists()
    assert cluster.blocklist() == blocklist
