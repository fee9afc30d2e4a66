"""Remote NVMe bdevs through a live upgrade. Drives are in test/vm/test_pcie_*."""

import os
import socket

import pytest

import arrays
from chain import KEEP_TRYING
from go_between import GoBetween
from handover_fields import upgrade_checking_fields
from nvme import DISCOVERY_NQN, Io, Status
from relay import SWALLOW
from target import KIB, NQN, OTHER_NQN, listen_address
from waiting import wait_for_value, wait_until
from workload import Background, Workload


def two_paths(chain, **options):
    relays = chain.relay(), chain.relay()
    chain.spare()
    for relay in relays:
        chain.attach(relay.address, **KEEP_TRYING | options)
    return relays


def shown(front):
    """The bdevs, but for the IDs of their controllers, which are new."""
    bdevs = front.rpc("bdev_get_bdevs")
    for bdev in bdevs:
        for path in bdev["driver_specific"].get("nvme", []):
            del path["ctrlr_data"]["cntlid"]
    return bdevs, front.rpc("framework_get_config", name="bdev")


def hosts_of(back, nqn=NQN):
    return [(c["hostnqn"], c["hostid"]) for c in back.rpc("nvmf_subsystem_get_controllers", nqn=nqn)]


def upgrade_under(workload, front, *more):
    with Background(lambda: workload.run(1)) as load:
        front.daemon.upgrade(*more)
        load.wait_for_progress()
    workload.verify()


def mirror_of(front, remote="Nvme0n1"):
    """A workload on a mirror whose second base is remote."""
    arrays.create(front, [front.add_bdev("aio"), remote])
    arrays.settle(front)
    namespace = front.export("R")
    return Workload(front.attach().io_queue(), namespace, seed=1, depth=4, region_size=16 * KIB)


def attach_where_there_is_room_for_one(chain):
    """With the default options, by which I/O fails as soon as one attempt to connect has."""
    chain.back.add_subsystem(OTHER_NQN, chain.back.address, min_cntlid=7, max_cntlid=7)
    chain.back.export(chain.back.add_bdev("aio"), OTHER_NQN)
    chain.attach(subnqn=OTHER_NQN)


def test_paths_keep_their_host_their_preference_and_their_counters(chain):
    front = chain.front
    front.rpc("bdev_nvme_set_options", io_path_stat=True, disable_auto_failback=True)
    first, second = two_paths(chain)
    front.rpc("bdev_nvme_set_preferred_path", name="Nvme0n1", cntlid=chain.paths()[1]["cntlid"])
    workload = chain.workload()
    workload.run(4)
    before = shown(front), front.rpc("bdev_nvme_get_path_iostat", name="Nvme0n1")
    hosts = hosts_of(chain.back)

    upgrade_checking_fields(front.daemon, "paths", ["nvme"], "-m", hex(1 << min(os.sched_getaffinity(0))))
    assert (shown(front), front.rpc("bdev_nvme_get_path_iostat", name="Nvme0n1")) == before
    upgrade_under(workload, front)
    wait_for_value(lambda: hosts_of(chain.back), hosts)
    assert not first.opcodes and second.opcodes[Io.WRITE]
    assert "again" not in front.daemon.log, "a path waited for the old process"


@pytest.mark.once
def test_a_path_that_is_down_crosses_as_such(chain):
    front, (first, second) = chain.front, two_paths(chain)
    front.rpc("bdev_nvme_set_multipath_policy", name="Nvme0n1", policy="active_active")
    workload = chain.workload()
    first.cut()
    chain.wait_for_states("reconnect_is_delayed", "enabled")
    before = shown(front)
    for _ in range(2):
        upgrade_under(workload, front)
    assert shown(front) == before
    chain.wait_for_states("reconnect_is_delayed", "enabled")
    first.mend()
    chain.wait_for_states("enabled", "enabled")
    second.cut()
    workload.run(2)


@pytest.mark.once
def test_a_disk_with_no_path_stays_and_fails_as_it_did(chain):
    chain.attach((relay := chain.relay()).address)
    queue, namespace = chain.export()
    relay.cut()
    assert queue.status(namespace.read(0, 1)) == Status.INTERNAL_PATH_ERROR
    upgrade_checking_fields(chain.front.daemon, "lost-path", ["nvme"])
    assert queue.status(namespace.read(0, 1)) == Status.INTERNAL_PATH_ERROR
    relay.mend()
    chain.wait_for_states("enabled")
    queue.run(namespace.read(0, 1))


def attach_from_a_fixed_port(chain):
    with socket.create_server(("127.0.0.77", 0)) as holder:
        address, port = holder.getsockname()
    chain.attach(hostaddr=address, hostsvcid=str(port))


@pytest.mark.parametrize(
    "attach",
    [attach_where_there_is_room_for_one, pytest.param(attach_from_a_fixed_port, marks=pytest.mark.once)],
)
def test_a_path_that_only_one_process_can_have_is_passed_on(chain, attach):
    attach(chain)
    workload = mirror_of(chain.front)
    for _ in range(2):
        upgrade_under(workload, chain.front)
    wait_for_value(lambda: chain.front.daemon.log.count("again in"), 2)
    assert "lost" not in chain.front.daemon.log
    assert arrays.states(chain.front) == ["in_sync", "in_sync"]


@pytest.mark.once
def test_its_cache_is_doubted_if_the_old_process_dies_before_the_shutdown(chain):
    attach_where_there_is_room_for_one(chain)
    workload, daemon = mirror_of(chain.front), chain.front.daemon
    workload.run(2)
    with GoBetween(daemon) as upgrade:
        upgrade.kill_predecessor_after_commit()
    workload.run(2)
    daemon.wait_for_log("it was out of reach, and may have lost its cache")
    workload.verify()


@pytest.mark.once
def test_a_restart_of_the_target_that_nobody_has_noticed_is_not_missed(chain):
    chain.front.rpc("bdev_nvme_set_options", keep_alive_timeout_ms=600_000)
    chain.attach((relay := chain.relay()).address, **KEEP_TRYING)
    workload = mirror_of(chain.front)
    workload.run(2)
    workload.queue.run(workload.namespace.flush())
    relay.forget()
    chain.front.daemon.upgrade()
    workload.run(2)
    chain.front.daemon.wait_for_log("it was out of reach, and may have lost its cache")


@pytest.mark.once
def test_a_target_that_lets_no_new_connection_in_refuses_the_upgrade(chain):
    chain.attach()
    workload = chain.workload()
    chain.attach((relay := chain.relay()).address)
    relay.refuse()
    upgrade_under(workload, chain.front)
    chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0", trsvcid=str(relay.address[1]))

    chain.attach((relay := chain.relay()).address)
    chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0", trsvcid=str(chain.back.address[1]))
    relay.refuse()
    assert "cannot reach bdev Nvme0n1" in chain.front.daemon.fail_to_upgrade()
    workload.run(2)
    relay.mend()
    upgrade_under(workload, chain.front)


@pytest.mark.once
def test_a_write_that_may_still_land_refuses_the_upgrade(chain):
    options = {"timeout_us": 200_000, "action_on_timeout": "reset", "keep_alive_timeout_ms": 600_000}
    chain.front.rpc("bdev_nvme_set_options", **options)
    chain.attach((relay := chain.relay()).address, **KEEP_TRYING)
    queue, namespace = chain.export()
    relay.answers.append(SWALLOW)
    queue.submit(namespace.write(0, bytes(512)))
    queue.send()
    chain.front.daemon.wait_for_log("Nvme0: reconnected")
    assert "bdev Nvme0n1 has" in chain.front.daemon.fail_to_upgrade()
    assert relay.opcodes[Io.WRITE] <= 1
    chain.front.daemon.stop()


@pytest.mark.once
def test_a_disk_that_comes_meanwhile_refuses_the_upgrade_once(chain):
    chain.attach()
    with GoBetween(chain.front.daemon) as upgrade:
        upgrade.hold("prepared")
        chain.back.add_namespace()
        wait_until(lambda: "Nvme0n2" in chain.sizes(), "the new disk")
        assert not upgrade.finish()
        assert "controller Nvme0 gained or lost a path or a disk" in upgrade.refusal()
    chain.front.daemon.upgrade()
    assert list(chain.sizes()) == ["Nvme0n1", "Nvme0n2"]


def test_a_discovery_keeps_its_paths_while_its_service_is_away(chain):
    front, back = chain.front, chain.back
    back.add_listener(DISCOVERY_NQN, address := back.new_address())
    back.add_listener(NQN, back.new_address())
    back.rpc("nvmf_discovery_add_referral", address=listen_address(back.new_address()))
    service = chain.relay(address)
    front.rpc("bdev_nvme_start_discovery", name="d", wait_for_attach=True, **listen_address(service.address))
    chain.wait_for_states("enabled", "enabled")
    service.cut()
    wait_until(lambda: "failure" in front.rpc("bdev_nvme_get_discovery_info")[0], "the loss of the service")

    def known():
        [info] = front.rpc("bdev_nvme_get_discovery_info")
        return shown(front), info["referrals"], info["controllers"]

    # Nothing has its disk open, so only the last log keeps its paths.
    before = known()
    for _ in range(2):
        upgrade_checking_fields(front.daemon, "discovery", ["nvme"])
    assert known() == before and before[1]
    namespace = front.export("d0n1")
    upgrade_under(Workload(front.attach().io_queue(), namespace, 1, 4, 16 * KIB), front)

    back.remove_listener(NQN, back.address)
    service.mend()
    chain.wait_for_states("enabled")
    front.rpc("bdev_nvme_stop_discovery", name="d")
