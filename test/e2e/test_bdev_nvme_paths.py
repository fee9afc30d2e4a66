"""NVMe bdevs when things go wrong: errors, timeouts, reconnection and several paths."""

import signal
import time

import pytest

from chain import KEEP_TRYING
from jsonrpc import RpcError
from nvme import DNR, Cns, Io, Status
from relay import SWALLOW
from saved_state import refused
from target import NQN, OTHER_NQN, listen_address
from waiting import PATIENT_SECONDS, wait_for_value, wait_until
from workload import Background

PATH_ERROR = Status.INTERNAL_PATH_ERROR
PATIENT_KATO_MS = PATIENT_SECONDS * 1000


def two_paths(chain, **options):
    relays = chain.relay(), chain.relay()
    chain.spare()
    for relay in relays:
        assert chain.attach(relay.address, **KEEP_TRYING | options) == ["Nvme0n1"]
    return relays


def shares(relays, queue, namespace, reads=8):
    """How many of some reads, one after another, each path gets."""
    for relay in relays:
        relay.opcodes.clear()
    for _ in range(reads):
        queue.run(namespace.read(0, 1))
    return [relay.opcodes[Io.READ] for relay in relays]


def test_which_errors_are_retried(chain):
    chain.front.rpc("bdev_nvme_set_options", bdev_retry_count=2)
    relay = chain.relay()
    chain.attach(relay.address)
    queue, namespace = chain.export()
    cases = [
        ([Status.INTERNAL_ERROR] * 2, Status.SUCCESS, 3),
        ([Status.INTERNAL_ERROR] * 3, Status.INTERNAL_ERROR, 3),
        ([Status.INTERNAL_ERROR | DNR], Status.INTERNAL_ERROR | DNR, 1),
        ([PATH_ERROR | DNR] * 3, PATH_ERROR, 3),
        ([Status.ANA_INACCESSIBLE] * 4, Status.SUCCESS, 5),
    ]
    for answers, outcome, commands in cases:
        relay.opcodes.clear()
        relay.answers.extend(answers)
        assert (queue.status(namespace.read(0, 1)), relay.opcodes[Io.READ]) == (outcome, commands)


def test_io_survives_a_crash_of_the_back_target(chain):
    chain.attach(**KEEP_TRYING)
    workload = chain.workload()
    with Background(lambda: workload.run(1)) as load:
        chain.crash_back()
        chain.wait_for_states("reconnect_is_delayed")
        chain.back.restart()
        load.wait_for_progress()
    workload.verify()


def test_io_survives_resets(chain):
    chain.attach()
    workload = chain.workload()
    with Background(lambda: workload.run(1)) as load:
        for _ in range(2):
            before = chain.paths()[0]["cntlid"]
            chain.front.rpc("bdev_nvme_reset_controller", name="Nvme0", cntlid=before)
            assert chain.paths()[0]["cntlid"] != before
            load.wait_for_progress()
    workload.verify()


def test_by_default_io_fails_while_the_path_is_down_and_the_path_comes_back(chain):
    relay = chain.relay()
    chain.attach(relay.address)
    queue, namespace = chain.export()
    relay.cut()
    assert queue.status(namespace.write(0, bytes(512))) == PATH_ERROR
    chain.wait_for_states("failed")
    for method in "bdev_nvme_reset_controller", "bdev_nvme_get_controller_health_info":
        with pytest.raises(RpcError):
            chain.front.rpc(method, name="Nvme0")
    relay.mend()
    chain.wait_for_states("enabled")
    queue.run(namespace.write(0, bytes(512)))


def test_fast_failure_and_then_the_loss_of_the_controller(chain):
    relay = chain.relay()
    loss = 1 + PATIENT_SECONDS
    chain.attach(
        relay.address, reconnect_delay_sec=1, fast_io_fail_timeout_sec=1, ctrlr_loss_timeout_sec=loss
    )
    queue, namespace = chain.export()
    began = time.monotonic()
    relay.cut()
    assert queue.status(namespace.read(0, 1)) == PATH_ERROR
    assert time.monotonic() - began >= 1
    wait_for_value(chain.sizes, {})
    assert time.monotonic() - began >= loss
    chain.wait_for_states()


def test_a_timeout_with_no_action_is_only_logged(chain):
    chain.front.rpc("bdev_nvme_set_options", timeout_us=20000)
    relay = chain.relay()
    chain.attach(relay.address)
    queue, namespace = chain.export()
    relay.answers.append(SWALLOW)
    flush = queue.submit(namespace.flush())
    queue.send()
    chain.front.daemon.wait_for_log("no answer")
    wait_until(lambda: relay.swallowed, "the flush to be swallowed")
    (_, cid), leg = relay.swallowed.popitem()
    leg.answer(cid, Status.SUCCESS)
    assert (flush.wait().status, relay.aborts, relay.opcodes[Io.FLUSH]) == (Status.SUCCESS, 0, 1)


@pytest.mark.parametrize("heeded", [True, False])
def test_a_timeout_leads_to_an_abort_and_failing_that_to_a_reset(chain, heeded):
    chain.front.rpc("bdev_nvme_set_options", timeout_us=PATIENT_SECONDS * 10**6, action_on_timeout="abort")
    relay = chain.relay()
    relay.heeds_abort = heeded
    chain.attach(relay.address)
    queue, namespace = chain.export()
    connections = relay.connections
    relay.answers.append(SWALLOW)
    assert queue.status(namespace.read(0, 1)) == (Status.ABORT_REQUESTED if heeded else Status.SUCCESS)
    assert (relay.aborts, relay.connections) == (1, connections if heeded else 2 * connections)


def test_a_write_that_timed_out_is_not_repeated_until_its_controller_must_be_dead(chain):
    options = {"timeout_us": 10**6, "action_on_timeout": "reset", "keep_alive_timeout_ms": PATIENT_KATO_MS}
    chain.front.rpc("bdev_nvme_set_options", **options)
    first, _ = two_paths(chain)
    queue, namespace = chain.export()
    first.answers.append(SWALLOW)
    began = time.monotonic()
    queue.run(namespace.write(0, bytes(512)))
    assert time.monotonic() - began >= PATIENT_SECONDS


def test_a_write_is_held_back_too_when_its_target_talks_nonsense(chain):
    chain.front.rpc("bdev_nvme_set_options", keep_alive_timeout_ms=PATIENT_KATO_MS)
    first, _ = two_paths(chain)
    queue, namespace = chain.export()
    first.answers.append(SWALLOW)
    write = queue.submit(namespace.write(0, bytes(512)))
    queue.send()
    wait_until(lambda: first.swallowed, "the write to be swallowed")
    (_, cid), leg = first.swallowed.popitem()
    began = time.monotonic()
    leg.answer(cid ^ 0x8000, Status.SUCCESS)
    assert write.wait().status == Status.SUCCESS
    assert time.monotonic() - began >= PATIENT_SECONDS


@pytest.mark.parametrize("cns", [Cns.NAMESPACE, Cns.DESCRIPTORS])
def test_a_failed_identify_delays_a_new_namespace_and_harms_no_other(chain, cns):
    relay = chain.relay()
    chain.attach(relay.address)
    queue, namespace = chain.export()
    connections = relay.connections
    relay.identify_answers[cns] = Status.INTERNAL_ERROR
    chain.back.add_namespace()
    chain.front.daemon.wait_for_log("namespace 2 .* could not be identified")
    queue.run(namespace.read(0, 1))
    relay.identify_answers.clear()
    wait_for_value(lambda: set(chain.sizes()), {"Nvme0n1", "Nvme0n2"})
    assert relay.connections == connections


def test_keep_alive_finds_a_stopped_target(chain):
    chain.front.rpc("bdev_nvme_set_options", keep_alive_timeout_ms=500)
    chain.attach(**KEEP_TRYING)
    queue, namespace = chain.export()
    chain.back.daemon.signal(signal.SIGSTOP)
    try:
        read = queue.submit(namespace.read(0, 1))
        queue.send()
        chain.front.daemon.wait_for_log("Nvme0: lost")
    finally:
        chain.back.daemon.signal(signal.SIGCONT)
    assert read.wait().status == Status.SUCCESS


def test_sigterm_while_io_waits_for_a_path(chain):
    chain.attach(**KEEP_TRYING)
    queue, namespace = chain.export()
    chain.crash_back()
    queue.submit(namespace.write(0, bytes(512)))
    queue.send()
    wait_until(lambda: chain.front.gauges()["pending_bdev_io"], "the write to arrive")
    chain.front.daemon.stop()


def test_sigterm_while_a_command_has_no_answer(chain):
    relay = chain.relay()
    chain.attach(relay.address)
    queue, namespace = chain.export()
    relay.answers.append(SWALLOW)
    queue.submit(namespace.write(0, bytes(512)))
    queue.send()
    wait_until(lambda: relay.swallowed, "the write to arrive")
    chain.front.daemon.stop()


@pytest.mark.parametrize("policy", ["active_passive", "active_active"])
def test_io_survives_the_loss_of_either_path(chain, policy):
    first, second = two_paths(chain, multipath_opts={"policy": policy})
    workload = chain.workload()
    with Background(lambda: workload.run(1)) as load:
        first.cut()
        load.wait_for_progress()
        first.mend()
        chain.wait_for_states("enabled", "enabled")
        chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0", **listen_address(first.address))
        load.wait_for_progress()
    workload.verify()
    assert [path["trid"]["trsvcid"] for path in chain.paths()] == [str(second.address[1])]


@pytest.mark.parametrize(
    ("options", "mode", "afterwards"),
    [
        ({}, "multipath", [8, 0]),
        ({"disable_auto_failback": True}, "multipath", [0, 8]),
        ({}, "failover", [0, 8]),
    ],
)
def test_failback(chain, options, mode, afterwards):
    chain.front.rpc("bdev_nvme_set_options", **options)
    relays = two_paths(chain, multipath=mode)
    disk = chain.export()
    assert shares(relays, *disk) == [8, 0]
    chain.front.rpc("bdev_nvme_reset_controller", name="Nvme0", cntlid=chain.paths()[0]["cntlid"])
    assert shares(relays, *disk) == afterwards
    if mode == "failover":
        (path,) = chain.paths()
        ports = [trid["trsvcid"] for trid in (path["trid"], *path["alternate_trids"])]
        assert ports == [str(relay.address[1]) for relay in reversed(relays)]


def test_round_robin_moves_on_after_min_io(chain):
    relays = two_paths(chain, multipath_opts={"policy": "active_active", "min_io": 3})
    assert shares(relays, *chain.export(), reads=8) == [5, 3]


def set_policy(target, **params):
    target.rpc("bdev_nvme_set_multipath_policy", name="Nvme0n1", **params)


def policy_of(target, bdev="Nvme0n1"):
    described = target.rpc("bdev_get_bdevs", name=bdev)[0]["driver_specific"]
    return [described[name] for name in ("mp_policy", "selector", "rr_min_io") if name in described]


def io_paths(target, field):
    first, *others = target.rpc("bdev_nvme_get_io_paths", name="Nvme0n1")["poll_groups"]
    assert all(each["io_paths"] == first["io_paths"] for each in others)
    return [path[field] for path in first["io_paths"]]


def test_the_policy_of_one_bdev_changes_while_it_is_used(chain):
    relays = two_paths(chain)
    chain.back.add_namespace()
    wait_until(lambda: "Nvme0n2" in chain.sizes(), "the second bdev")
    chain.front.rpc("bdev_wait_for_examine")  # or its reads would be counted
    used = chain.export()
    assert (shares(relays, *used), io_paths(chain.front, "current")) == ([8, 0], [True, False])
    set_policy(chain.front, policy="active_active")
    assert (shares(relays, *used), io_paths(chain.front, "current")) == ([4, 4], [True, True])
    set_policy(chain.front, policy="active_active", selector="round_robin", rr_min_io=100)
    assert sorted(shares(relays, *used)) == [0, 8]
    assert policy_of(chain.front) == ["active_active", "round_robin", 100]
    assert policy_of(chain.front, "Nvme0n2") == ["active_passive"]
    set_policy(chain.front, policy="active_passive")
    assert (shares(relays, *used), policy_of(chain.front)) == ([8, 0], ["active_passive"])


def test_a_policy_is_saved_until_the_bdev_follows_its_controller_again(chain):
    chain.attach(multipath_opts={"policy": "active_active", "min_io": 3})
    set_policy(chain.front, policy="active_active", selector="queue_depth")
    chain.front.crash_and_reload()
    assert policy_of(chain.front) == ["active_active", "queue_depth"]
    set_policy(chain.front)
    assert policy_of(chain.front) == ["active_active", "round_robin", 3]
    assert "multipath_policy" not in chain.front.daemon.rpc_py("save_config").stdout


def test_what_cannot_be_done_to_the_paths_is_refused(chain):
    two_paths(chain, multipath="failover")
    front, policy, prefer = chain.front, "bdev_nvme_set_multipath_policy", "bdev_nvme_set_preferred_path"
    refused(front, "needs multipath", policy, name="Nvme0n1", policy="active_active")
    refused(
        front, "needs the policy", policy, name="Nvme0n1", policy="active_passive", selector="queue_depth"
    )
    refused(front, "need a policy", policy, name="Nvme0n1", rr_min_io=2)
    refused(front, "not an NVMe bdev", policy, name=front.add_bdev("null"), policy="active_passive")
    refused(front, "needs multipath", prefer, name="Nvme0n1", cntlid=io_paths(front, "cntlid")[1])
    refused(front, "no path", prefer, name="Nvme0n1", cntlid=999)
    refused(front, "io_path_stat", "bdev_nvme_get_path_iostat", name="Nvme0n1")


def test_a_preferred_path_is_used_whenever_it_works_and_each_path_is_counted(chain):
    chain.front.rpc("bdev_nvme_set_options", io_path_stat=True)
    relays = two_paths(chain)
    used = chain.export()
    chain.front.rpc("bdev_nvme_set_preferred_path", name="Nvme0n1", cntlid=io_paths(chain.front, "cntlid")[1])
    relays[1].answers.append(Status.INTERNAL_ERROR)
    assert (shares(relays, *used), io_paths(chain.front, "current")) == ([0, 9], [False, True])
    relays[1].cut()
    wait_for_value(lambda: io_paths(chain.front, "connected"), [True, False])
    assert (shares(relays, *used, reads=3), io_paths(chain.front, "current")) == ([3, 0], [True, False])

    def counts():
        stats = [
            each["stat"] for each in chain.front.rpc("bdev_nvme_get_path_iostat", name="Nvme0n1")["stats"]
        ]
        return [(each["num_read_ops"], each["bytes_read"], each["io_error"]) for each in stats]

    assert counts() == [(3, 3 * 512, {}), (8, 8 * 512, {"failed": 1})]
    relays[1].mend()
    wait_for_value(lambda: shares(relays, *used), [0, 8])

    # A new path in its place inherits neither the choice nor the counts.
    chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0", **listen_address(relays[1].address))
    chain.attach(relays[1].address)
    assert (shares(relays, *used), counts()[1]) == ([8, 0], (0, 0, {}))


@pytest.mark.parametrize("at_attach", [True, False])
def test_queue_depth_avoids_the_busy_path(chain, at_attach):
    policy = {"policy": "active_active", "selector": "queue_depth"}
    relays = two_paths(chain, multipath_opts=policy if at_attach else {})
    if not at_attach:
        set_policy(chain.front, **policy)
    queue, namespace = chain.export()
    for relay in relays:
        relay.answers.append(SWALLOW)
    flush = queue.submit(namespace.flush())
    queue.send()
    busy = wait_until(lambda: next((relay for relay in relays if relay.swallowed), None), "the flush")
    for relay in relays:
        relay.answers.clear()
    assert shares(relays, queue, namespace) == [0 if relay is busy else 8 for relay in relays]
    busy.cut()
    assert flush.wait().status == Status.SUCCESS


def test_a_path_error_sends_the_io_another_way(chain):
    relays = two_paths(chain)
    relays[0].answers.append(PATH_ERROR)
    assert shares(relays, *chain.export(), reads=1) == [1, 1]


def test_paths_that_are_refused(chain, make_target):
    impostor = make_target()
    impostor.add_namespace()
    chain.back.add_subsystem(OTHER_NQN, chain.back.address)
    elsewhere = chain.relay().address
    chain.attach()
    cases = [
        (chain.back.address, {}, -114, "already has the path"),
        (elsewhere, {"multipath": "disable"}, -114, "disabled"),
        (elsewhere, {"multipath": "failover"}, -22, "first one"),
        (elsewhere, {"hostnqn": NQN + "host"}, -22, "hostnqn"),
        (chain.back.address, {"subnqn": OTHER_NQN}, -22, "another subsystem"),
        (impostor.address, {}, -22, "is not Nvme0n1"),
    ]
    for address, params, code, cause in cases:
        with pytest.raises(RpcError, match=cause) as raised:
            chain.attach(address, **params)
        assert raised.value.code == code
    chain.wait_for_states("enabled")
