"""How reactors share the work, and when they sleep."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from daemon import CPUS, Daemon
from nvme import Status
from target import MakeTarget, Target
from waiting import wait_for_value

# Far longer than a reactor goes on polling after its last work.
IDLE_TIME = 0.3


def asleep(target: Target) -> set[bool]:
    return {reactor["in_interrupt"] for reactor in target.rpc("framework_get_reactors")["reactors"]}


def thread_states(target: Target) -> set[str]:
    """The kernel's view of the reactors: S for sleeping, R for running or ready to."""
    tasks = Path(f"/proc/{target.daemon.pid}/task")
    return {
        (tasks / str(reactor["tid"]) / "stat").read_text().rpartition(")")[2].split()[0]
        for reactor in target.rpc("framework_get_reactors")["reactors"]
    }


def test_each_reactor_is_pinned_to_its_cpu(daemon: Daemon) -> None:
    reactors = daemon.rpc("framework_get_reactors")["reactors"]
    assert [os.sched_getaffinity(reactor["tid"]) for reactor in reactors] == [{cpu} for cpu in CPUS]


def test_io_queues_are_spread_evenly(target: Target) -> None:
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    for _ in range(2):
        controller = target.attach()
        for _ in range(3):
            controller.io_queue()
    assert [group["current_io_qpairs"] for group in target.rpc("nvmf_get_stats")["poll_groups"]] == [3, 3]


@pytest.mark.parametrize("kind", ["malloc", "aio", "uring"])
def test_reactors_sleep_while_hosts_are_quiet_and_wake_for_io(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind)
    controller = target.attach(kato_ms=60_000)
    controller.request_event()
    queues = [controller.io_queue(), controller.io_queue()]
    for command in [namespace.write(0, bytes(8192)), namespace.flush(), namespace.read(0, 16)]:
        wait_for_value(lambda: asleep(target), {True})
        wait_for_value(lambda: thread_states(target), {"S"})
        for queue in queues:
            queue.run(command)


def test_reactors_sleep_while_a_host_neither_reads_nor_sends_its_data(target: Target) -> None:
    namespace = target.add_namespace()
    queue = target.attach().io_queue()
    queue.submit(namespace.write(0, bytes(8192)), withhold=True).wait_for_r2t()
    reads = [queue.submit(namespace.read(0, 256)) for _ in range(126)]
    queue.send()
    queue.wait_until_backed_up()
    wait_for_value(lambda: asleep(target), {True})
    assert {read.wait().status for read in reads} == {Status.SUCCESS}


def test_no_sleep_keeps_reactors_polling(make_daemon: Callable[..., Daemon], make_target: MakeTarget) -> None:
    target = make_target(make_daemon("--no-sleep"))
    namespace = target.add_namespace("aio")
    queue = target.attach().io_queue()
    time.sleep(IDLE_TIME)
    assert asleep(target) == {False}
    assert thread_states(target) == {"R"}
    queue.run(namespace.read(0, 8))
