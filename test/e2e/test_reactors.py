"""How reactors share the work, and when they sleep."""

import os
import time
from collections.abc import Callable

import pytest

from daemon import CPUS, Daemon
from jsonrpc import RpcError
from nvme import Status
from target import NQN, OTHER_NQN, MakeTarget, Target, listen_address
from threads import threads_of
from waiting import wait_for_value
from workload import Workload

# Far longer than a reactor goes on polling after its last work.
IDLE_TIME = 0.3


def asleep(target: Target) -> set[bool]:
    return {reactor["in_interrupt"] for reactor in target.rpc("framework_get_reactors")["reactors"]}


def thread_states(target: Target) -> set[str]:
    tids = [reactor["tid"] for reactor in target.rpc("framework_get_reactors")["reactors"]]
    return {thread.state for thread in threads_of(target.daemon.pid) if thread.tid in tids}


def test_each_reactor_is_pinned_to_its_cpu(daemon: Daemon) -> None:
    reactors = daemon.rpc("framework_get_reactors")["reactors"]
    assert [os.sched_getaffinity(reactor["tid"]) for reactor in reactors] == [{cpu} for cpu in CPUS]


def test_a_poll_group_moves_under_load_and_only_if_it_must(target: Target) -> None:
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")

    def move(*cpus: int) -> list[int]:
        target.rpc("thread_set_cpumask", id=2, cpumask=str(list(cpus)).replace(" ", ""))
        workload.run(5)
        reactors = target.rpc("framework_get_reactors")["reactors"]
        assert all(os.sched_getaffinity(each["tid"]) == {each["lcore"]} for each in reactors)
        return [each["lcore"] for each in reactors]

    first, second = CPUS
    controller = target.attach()
    queue = [controller.io_queue() for _ in CPUS][1]
    workload = Workload(queue, target.add_namespace(), seed=1, depth=8, region_size=8192)
    assert move(first, second) == [first, second]
    assert move(first, 1023) == [first, first]
    assert move(first, second) == [first, first]
    assert move(second) == [first, second]
    workload.verify()


def test_the_app_thread_is_found_by_name_and_confined(daemon: Daemon) -> None:
    def app_thread() -> dict:
        return next(
            each for each in daemon.rpc("thread_get_stats")["threads"] if each["name"] == "app_thread"
        )

    [tid] = [thread.tid for thread in threads_of(daemon.pid) if thread.name == "admin"]
    for cpus in (CPUS[-1:], CPUS):
        mask = f"{sum(1 << cpu for cpu in cpus):x}"
        daemon.rpc("thread_set_cpumask", id=app_thread()["id"], cpumask="0x" + mask)
        assert (os.sched_getaffinity(tid), app_thread()["cpumask"]) == (set(cpus), mask)
    for thread, mask, cause in [
        (0, "0x1", "no thread 0"),
        (len(CPUS) + 2, "0x1", "no thread"),
        (1, "[1023]", "may use CPUs"),
        (1, "every", "every"),
    ]:
        with pytest.raises(RpcError, match=cause):
            daemon.rpc("thread_set_cpumask", id=thread, cpumask=mask)


def io_queue_counts(target: Target) -> list[int]:
    return [group["current_io_qpairs"] for group in target.rpc("nvmf_get_stats")["poll_groups"]]


def test_io_queues_are_spread_evenly(target: Target) -> None:
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    for _ in range(2):
        controller = target.attach()
        for _ in range(3):
            controller.io_queue()
    assert io_queue_counts(target) == [3, 3]


@pytest.mark.once
def test_new_io_queues_fill_the_gap_that_others_left_wherever_admin_queues_are(target: Target) -> None:
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    controller = target.attach()
    queues = [controller.io_queue() for _ in range(6)]
    for queue in queues[1::2]:
        queue.close()
    wait_for_value(lambda: io_queue_counts(target), [3, 0])
    for count in (1, 2, 3):
        target.attach().io_queue()
        assert io_queue_counts(target) == [3, count]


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


@pytest.mark.once
def test_a_listeners_numa_id_is_shared_by_its_address_and_saved(target: Target) -> None:
    address = target.new_address()
    target.add_subsystem(OTHER_NQN)

    def listen(nqn: str, numa_id: int) -> None:
        target.rpc(
            "nvmf_subsystem_add_listener", nqn=nqn, listen_address=listen_address(address), numa_id=numa_id
        )

    listen(NQN, 4000)
    target.daemon.wait_for_log("no reactor is on NUMA node 4000")
    target.host.attach(address, NQN).io_queue()
    for numa_id, words in [(0, "open already with numa_id 4000"), (-2, "give a NUMA node")]:
        with pytest.raises(RpcError, match=words):
            listen(OTHER_NQN, numa_id)
    listen(OTHER_NQN, -1)
    saved = [
        (call["params"]["listen_address"]["trsvcid"], call["params"]["numa_id"])
        for call in target.rpc("framework_get_config", name="nvmf")
        if call["method"] == "nvmf_subsystem_add_listener"
    ]
    assert saved == [(str(target.address[1]), -1), (str(address[1]), 4000), (str(address[1]), 4000)]
