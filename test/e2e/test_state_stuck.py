"""A start from a saved state, when a remote target is silent or a file system hangs."""

import json
import signal
import socket
from contextlib import ExitStack

import pytest

from hung_files import HungFiles
from keys import add_key, dhchap_key
from nvme import MUST_AUTHENTICATE, Status
from saved_state import snapshot, waiting
from target import NQN, OTHER_NQN, listen_address
from threads import threads_of
from waiting import wait_for_value, wait_until

HOUR_US = 3600 * 10**6


@pytest.fixture
def target(kept_target):
    return kept_target


def calls(target):
    """In no order, since what has waited is saved last."""
    return sorted(json.dumps(call) for section in snapshot(target) for call in section)


def reasons(target):
    return {each["object"]: each["reason"] for each in target.rpc("framework_get_waiting")}


def test_silent_remote_targets_hold_up_nothing_else(target, make_target):
    remote = make_target()
    remote.add_namespace()
    addresses = [remote.new_address() for _ in range(3)]
    remote.add_subsystem(OTHER_NQN, *addresses)
    remote.export(remote.add_bdev("null"), OTHER_NQN)
    # Far's first path falls silent, and its second does not.
    routes = [("A", OTHER_NQN), ("A", OTHER_NQN), ("Far", NQN), ("Far", NQN)]
    remote.add_listener(NQN, addresses[2])
    for (name, nqn), address in zip(routes, [*addresses, remote.address], strict=True):
        route = {"subnqn": nqn, "fabrics_connect_timeout_us": HOUR_US, **listen_address(address)}
        target.rpc("bdev_nvme_attach_controller", name=name, **route)
    disks = [target.export("Farn1"), target.add_namespace("aio")]
    target.daemon.kill()
    remote.rpc("nvmf_delete_subsystem", nqn=OTHER_NQN)
    remote.remove_listener(NQN, addresses[2])
    with ExitStack() as silent:
        for address in addresses:
            silent.enter_context(socket.create_server(address))
        target.restart()
        assert list(reasons(target).values()) == ["it has not answered yet"] * 3
        target.daemon.wait_for_log("controller A path .* waits: it has not answered yet")
        queue = target.attach().io_queue()
        queue.run_all(disk.read(0, 1) for disk in disks)
        target.rpc("bdev_nvme_detach_controller", name="A")
        assert len(waiting(target)) == 1
        target.daemon.stop()


def test_a_disk_that_is_still_being_opened_is_not_lost_without_a_late_timeout(
    make_target, make_daemon, state
):
    target = make_target(make_daemon("--state-dir", state, "--late-timeout", "0"))
    target.add_namespace("aio")
    target.add_namespace("aio")
    target.daemon.kill()
    target.file_of("aio1").unlink()
    (slow := HungFiles(target.file_of("aio0"))).run(target.daemon.spawn)
    wait_until(lambda: target.daemon.log.count("listening on") == 2, "the listener")
    controller = target.attach()
    assert 1 in controller.active_namespaces()
    slow.release(target.file_of("aio0"))
    wait_for_value(controller.active_namespaces, [1])
    target.restart()


@pytest.fixture
def hung(target, tmp_path):
    """Namespaces 1 and 2 hang, in a bdev and a ptpl_file, and so does a host's key. Namespace 3 does not."""
    target.add_namespace("aio")
    target.export(target.add_bdev("null"), ptpl_file=str(tmp_path / "ptpl"))
    target.healthy = target.add_namespace("aio")
    target.guarded = target.new_host("guarded")
    key = add_key(target, "key", dhchap_key(1))
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.guarded.nqn, dhchap_key=key)
    target.before = calls(target)
    target.paths = [target.file_of("aio0"), tmp_path / "ptpl", target.daemon.directory / "key.key"]
    target.daemon.kill()
    return HungFiles(*target.paths)


def test_files_that_hang_hold_up_nothing_else_and_come_back_one_by_one(target, hung):
    hung.run(target.restart)
    stuck = ["bdev aio0", f"subsystem {NQN} namespace 2", "key key"]
    assert all("has not returned" in reasons(target)[name] for name in stuck)
    assert "needs bdev aio0" in reasons(target)[f"subsystem {NQN} namespace 1"]
    target.daemon.wait_for_log("bdev aio0 waits: the attempt to open it has not returned")
    assert "has not returned" in target.daemon.rpc_py("status").stdout
    target.attach().io_queue().run(target.healthy.read(0, 1))
    assert target.guarded.try_connect(target.address, NQN).status == Status.CONNECT_BUSY
    for path, name in zip(target.paths, stuck, strict=True):
        hung.release(path)
        wait_until(lambda name=name: name not in reasons(target), name)
    wait_for_value(lambda: calls(target), target.before)
    assert target.guarded.try_connect(target.address, NQN).result & MUST_AUTHENTICATE


def test_what_hangs_can_be_removed_and_stays_away(target, hung):
    hung.run(target.restart)
    target.rpc("bdev_aio_delete", name="aio0")
    target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=2)
    target.rpc("keyring_file_remove_key", name="key")
    assert (waiting(target), target.attach().active_namespaces()) == ([], [3])
    before = snapshot(target)
    for path in target.paths:
        hung.release(path)
    wait_for_value(lambda: attempts(target), 0)
    assert snapshot(target) == before
    assert sorted(bdev["name"] for bdev in target.rpc("bdev_get_bdevs")) == ["aio2", "null1"]


def attempts(target):
    return sum(thread.name == "weft_attempt" for thread in threads_of(target.daemon.pid))


@pytest.mark.once
def test_hosts_are_served_before_the_start_has_ended_and_sigterm_ends_it(target, hung):
    hung.run(target.daemon.spawn)
    wait_until(lambda: target.daemon.log.count("listening on") == 2, "the listener")
    target.attach().io_queue().run(target.healthy.write(0, b"kept" * 128))
    target.daemon.signal(signal.SIGTERM)
    assert target.daemon.wait() == 1
    target.daemon.wait_for_log("a disk that the saved state names does not answer")
    target.restart()
    assert calls(target) == target.before
    assert target.attach().io_queue().run(target.healthy.read(0, 1)).data == b"kept" * 128
