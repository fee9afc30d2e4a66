"""Queues move between reactors as their load changes."""

import itertools
import os
import signal
import subprocess
import time
from collections import deque
from contextlib import ExitStack, contextmanager

import pytest

from daemon import CPUS
from faults import HOUR_US, add_delay, submit_to_bdev
from keys import add_key, tls_key, write_key
from nvme import Status
from pdu import DIGESTS
from target import KIB, MIB, NQN, OTHER_NQN
from tools import BUILD, Result, check, trid
from waiting import DEADLINE, wait_for_value, wait_until
from workload import Background

pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")

FIRST, SECOND = (f"nvmf_tgt_poll_group_{index:03}" for index in range(2))
PERF_NQN = "nqn.2025-01.test.weft:perf"


def threads(target, nqn=NQN, hostnqn=None):
    return [
        queue["thread"]
        for queue in target.rpc("nvmf_subsystem_get_qpairs", nqn=nqn)
        if queue["qid"] and queue["hostnqn"] == (hostnqn or target.host.nqn)
    ]


def moves(target):
    return target.rpc("nvmf_get_stats")["qpair_moves"]


@contextmanager
def second_reactor_busy(target):
    """However slow hosts are, by a queue that a stuck read keeps there. The next few are placed there too."""
    target.add_subsystem(OTHER_NQN, target.address)
    disk = target.export(target.add_bdev("malloc", 16 * MIB), OTHER_NQN)
    controller = target.attach(OTHER_NQN)
    queues = [controller.io_queue() for _ in range(10)]
    for queue in queues[3::2]:
        queue.close()
    wait_for_value(lambda: threads(target, OTHER_NQN), [FIRST, SECOND, *[FIRST] * 4])
    anchor = add_delay(target, target.add_bdev("null"), "anchor", avg_read=HOUR_US, p99_read=HOUR_US)
    submit_to_bdev(queues[1], target.export(anchor, OTHER_NQN).read(0, 1))
    zeroes = disk.write_zeroes(0, 16 * MIB // 512)
    window = deque(queues[1].submit(zeroes) for _ in range(32))

    def step():
        window.append(queues[1].submit(zeroes))
        assert window.popleft().wait().status == Status.SUCCESS

    try:
        yield Background(step)
    finally:
        target.rpc("bdev_delay_delete", name=anchor)


@pytest.mark.parametrize(
    ("impl", "flags"),
    [
        ("posix", "-o4096"),
        ("posix", "-o128K"),
        ("uring", "-o4096 -H -I"),
        ("uring", "-o128K"),
        ("tls", "-o32K"),
    ],
)
def test_busy_queues_leave_a_busy_reactor_and_their_data_is_right(
    make_daemon, make_target, tmp_path, impl, flags
):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("sock_set_default_impl", impl_name="uring" if impl == "uring" else "posix")
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    target.add_namespace()
    address, command = target.address, [BUILD / "bin/nvme_perf", *flags.split()]
    if impl == "tls":
        address = target.new_address()
        target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
        target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=PERF_NQN, psk=add_key(target, "psk", tls_key(1)))
        target.add_listener(NQN, address, secure_channel=True)
        command += ["--psk-path", write_key(tmp_path / "key", tls_key(1))]
    command += [
        "-q8",
        "-P2",
        "-wrandrw",
        "-M50",
        "-t3600",
        "--verify",
        "-r",
        f"{trid(address)} hostnqn:{PERF_NQN}",
    ]
    with ExitStack() as stack:
        heat = stack.enter_context(second_reactor_busy(target))
        perf = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        stack.callback(perf.kill)
        with heat:
            wait_until(lambda: FIRST in threads(target, hostnqn=PERF_NQN), "a move")
        perf.send_signal(signal.SIGINT)
        output = perf.communicate(timeout=DEADLINE)
        check(Result(command, perf.returncode, *output), 0)
    figures = moves(target)
    assert figures["moved"] and 0 < figures["longest_held_ns"] <= figures["held_ns"]


def test_a_queue_moves_with_commands_that_are_half_done(target):
    target.daemon.upgrade()  # a successor balances too
    namespace, content = target.add_namespace(), os.urandom(64 * KIB)
    with second_reactor_busy(target) as heat:
        controller = target.attach(framing=DIGESTS)
        queues = [controller.io_queue() for _ in range(2)]
        assert threads(target) == [SECOND, SECOND]
        writes = [
            queue.submit(namespace.write(8192 + 128 * index, content), withhold=True)
            for index, queue in enumerate(queues)
        ]
        for write in writes:
            write.wait_for_r2t()
        written = itertools.count()

        def step():
            """A comparison fails if a RAM disk gets these in any other order."""
            for lba, queue in enumerate(queues):
                blocks = [next(written).to_bytes(512) for _ in range(8)]
                queue.run_all(
                    make(lba, block) for block in blocks for make in (namespace.write, namespace.compare)
                )

        with heat, Background(step) as load:
            wait_until(lambda: FIRST in threads(target), "a move")
            load.wait_for_progress()
    for write in writes:
        write.release()
        assert write.wait().status == Status.SUCCESS
        assert write.queue.run(namespace.read(write.command.cdw10, 128)).data == content


@pytest.mark.once
def test_a_queue_that_always_has_io_in_a_slow_disk_moves_too(target):
    slow = target.export(add_delay(target, target.add_bdev("null"), avg_read=8000, p99_read=8000))
    with second_reactor_busy(target) as heat:
        controller = target.attach()
        queues = [controller.io_queue() for _ in range(2)]
        assert threads(target) == [SECOND, SECOND]
        window = deque()

        def step():
            window.extend(queue.submit(slow.read(0, 1)) for queue in queues)
            for queue in queues:
                queue.send()
            time.sleep(0.001)  # so that they do not all end together
            while len(window) > 32:
                assert window.popleft().wait().status == Status.SUCCESS

        with heat, Background(step) as load:
            wait_until(lambda: FIRST in threads(target), "a move")
            load.wait_for_progress()


def test_queues_whose_disk_is_stuck_stay_and_go_on_serving(target):
    good = target.add_namespace()
    stuck = target.export(add_delay(target, target.add_bdev("null"), avg_read=HOUR_US, p99_read=HOUR_US))
    with second_reactor_busy(target) as heat:
        controller = target.attach()
        queues = [controller.io_queue() for _ in range(2)]
        reads = [submit_to_bdev(queue, stuck.read(0, 1))[0] for queue in queues]
        with heat, Background(lambda: [queue.run(good.read(0, 1)) for queue in queues]) as load:
            wait_until(lambda: moves(target)["abandoned"] > 2, "attempts to move them")
            load.wait_for_progress()
            assert threads(target) == [SECOND, SECOND]
    target.rpc("bdev_delay_delete", name="slow")
    assert all(read.wait() for read in reads)


@pytest.mark.once
def test_quiet_queues_gather_unless_their_disk_is_slow_and_then_nothing_stirs(target):
    def admin_timers():
        return target.rpc("thread_get_stats")["threads"][-1]["timed_pollers_count"]

    timers = admin_timers()
    target.add_subsystem(OTHER_NQN, target.address)
    disks = {
        NQN: target.add_namespace(),
        OTHER_NQN: target.export(add_delay(target, target.add_bdev("null"), avg_read=2000), OTHER_NQN),
    }
    reads = []
    for nqn, count in (NQN, 100), (OTHER_NQN, 2):
        controller = target.attach(nqn)
        reads += [(controller.io_queue(), disks[nqn].read(0, 1)) for _ in range(count)]
    for queue, read in reads:
        queue.run(read)
    wait_for_value(lambda: set(threads(target)), {FIRST})
    wait_for_value(admin_timers, timers)
    assert threads(target, OTHER_NQN) == [FIRST, SECOND]
    assert [group["current_io_qpairs"] for group in target.rpc("nvmf_get_stats")["poll_groups"]] == [101, 1]
    figures = moves(target)
    assert figures["moved"] == 50

    target.daemon.upgrade()
    assert target.daemon.rpc("nvmf_get_stats")["qpair_moves"] == figures
    newcomer = target.new_host("newcomer")
    controller = newcomer.attach(target.address, OTHER_NQN)
    controller.io_queue(), controller.io_queue()
    assert threads(target, OTHER_NQN, newcomer.nqn) == [
        FIRST,
        SECOND,
    ]  # the others count where they were placed
    for queue, read in reads:
        queue.run(read)
