"""Many hosts and many objects on the defaults, and hosts that take buffers from others."""

import re
import time

import pytest

import crowd
import nvme
from crowd import call, listener, null_bdevs, run_calls
from nvme import Namespace
from pdu import PLAIN
from target import KIB, NQN, OTHER_NQN, Target
from waiting import wait_for_value, wait_until
from workload import Workload

pytest_plugins = ["scenario"]

LARGE = 128 * KIB


@pytest.fixture(autouse=True)
def many_descriptors():
    crowd.raise_descriptor_limit()


def check_io(queue, namespace):
    workload = Workload(queue, namespace, seed=8, depth=8, region_size=LARGE)
    workload.run(rounds=3)
    workload.verify()


@pytest.mark.once
def test_4096_quiet_queues_take_at_most_64_kib_each_after_use_at_full_depth(target: Target):
    namespace = target.add_namespace()
    before = crowd.resident_bytes(target.daemon.pid)
    queues = crowd.open_queues(target.host, target.address, NQN, 4096, per_controller=64)
    crowd.run_at_full_depth(queues, namespace)
    assert target.gauges()["current_io_qpairs"] == 4096
    assert crowd.resident_bytes(target.daemon.pid) - before <= 4096 * 64 * KIB


def test_1024_subsystems_and_1024_namespaces_in_one_need_no_option(target: Target):
    nqns = [f"{OTHER_NQN}{number}" for number in range(1023)]
    calls = [call("nvmf_create_subsystem", nqn=nqn, allow_any_host=True) for nqn in nqns]
    calls += [listener(nqn, *target.address) for nqn in nqns]
    calls += null_bdevs(1024)
    calls += [call("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": f"d{i}"}) for i in range(1024)]
    run_calls(target.daemon, calls)

    assert {entry.subnqn for entry in target.attach_discovery().discover()} >= {NQN, *nqns}
    target.attach(nqns[-1]).identify()
    controller = target.attach()
    assert controller.active_namespaces() == list(range(1, 1025))
    controller.io_queue().run(Namespace(1024).read(0, 8))


def test_queues_on_stuck_disks_stall_no_other_namespace(watched_target: Target):
    target = watched_target
    good = target.add_namespace("aio")
    for _ in range(3):
        base = target.add_bdev("null")
        target.rpc("bdev_error_create", base_name=base)
        target.rpc(
            "bdev_error_inject_error", name=f"EE_{base}", io_type="all", error_type="pending", num=1 << 20
        )
        read = target.export(f"EE_{base}").read(0, LARGE // 512)
        crowd.flood(crowd.open_queues(target.host, target.address, NQN, 16, per_controller=4), read)
    shared = target.attach().io_queue()
    for _ in range(100):
        shared.submit(read)
    shared.send()
    wait_until(lambda: target.gauges()["requests_in_use"] >= 48 * crowd.DEPTH + 100, "the reads to arrive")
    check_io(shared, good)


@pytest.mark.parametrize("misdeed", ["withhold data", "never read"])
def test_hosts_that_sit_on_buffers_stall_no_other_host(watched_target: Target, misdeed):
    """That no deadline has to pass first is shown by fairness_test.c."""
    target = watched_target
    namespace = target.add_namespace("aio")
    count, command = {
        "withhold data": (256, namespace.write(8192, bytes(LARGE))),
        "never read": (12, namespace.read(8192, LARGE // 512)),
    }[misdeed]
    hog = target.new_host("hog")
    crowd.flood(crowd.open_queues(hog, target.address, NQN, count, per_controller=4), command)
    wait_until(lambda: target.gauges()["waiting_for_buffer"] > 16 * count, "the buffers to run short")
    check_io(target.attach().io_queue(), namespace)

    hog.close()
    wait_for_value(lambda: target.gauges()["waiting_for_buffer"], 0)
    queue = target.attach().io_queue()
    for write in [queue.submit(namespace.write(0, bytes(LARGE)), withhold=True) for _ in range(32)]:
        write.wait_for_r2t()  # all at once again, not one after another


def test_what_hosts_cause_in_the_log_is_escaped_and_limited(target: Target):
    began = time.monotonic()
    target.rpc("log_set_print_level", level="DEBUG")
    for flag in ("nvmf", "nvmf_tcp"):
        target.rpc("log_set_flag", flag=flag)
    host = target.new_host("forger")
    host.nqn += "\nforged\x1b[2J\x85\r"
    rounds = 150
    for _ in range(rounds):
        host.try_connect(target.address, OTHER_NQN + "\nforged")
        admin = host.attach(target.address, NQN).admin
        admin.send(PLAIN.ic_req())
        admin.expect_termination()
        stranger = host.dial(target.address)
        stranger.send(b"\x1b[2J\nforged" * 20)
        stranger.wait_closed()
        host.close()
    target.attach().admin.run(nvme.keep_alive())
    target.daemon.stop()

    lines = target.daemon.log.split("\n")[:-1]
    assert all(re.match(r"\[[-\d :.]+\] [A-Z]+: ", line) and line.isprintable() for line in lines)
    allowed = 20 * (2 + (time.monotonic() - began) // 4)
    kinds = ["refused host", "closing queue", "agreed on digests"]
    kinds += ["WARNING: closing the connection", "DEBUG: closing the connection"]
    for kind in kinds:
        assert 20 <= sum(kind in line for line in lines) <= allowed, kind
    # The larger ration for the hosts that are let in holds all of theirs.
    others = [line for line in lines if not re.search("host (dis)?connected|change by|left out", line)]
    assert len(others) <= len(kinds) * allowed + 10, "some other kind of line has no limit"
