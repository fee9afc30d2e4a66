"""The steps of a live upgrade, and what becomes of hosts when either process fails at one of them."""

import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

import parcels
from connection import Closed
from daemon import BINARY
from go_between import STEPS, GoBetween, freeze
from jsonrpc import RpcError
from saved_state import crash
from target import KIB
from waiting import DEADLINE, wait_until
from workload import Background, Workload

BEFORE_THE_COMMIT = [step for step in STEPS if step != "serving"]


def busy_host(target, kind="malloc"):
    return Workload(target.attach().io_queue(), target.add_namespace(kind), 1, 8, 64 * KIB)


def test_the_old_process_exits_and_the_new_one_has_everything(target):
    workload, old = busy_host(target), target.daemon.pid
    workload.run(5)
    configuration = target.daemon.rpc_py("save_config").stdout
    descriptors = target.descriptors()
    for _ in range(2):
        target.daemon.upgrade()
    assert target.daemon.pid != old
    assert target.daemon.rpc_py("save_config").stdout == configuration
    assert target.descriptors() == descriptors
    workload.verify()
    target.attach()


def test_a_successor_that_dies_at_any_step_is_no_outage(target):
    workload, descriptors = busy_host(target), target.descriptors()
    with Background(lambda: workload.run(1)) as background:
        for step in BEFORE_THE_COMMIT:
            with GoBetween(target.daemon) as upgrade:
                upgrade.hold(step)
                upgrade.successor.kill()
                upgrade.successor.wait()
                assert not upgrade.finish()
                assert "the new process ended before" in upgrade.refusal()
            background.wait_for_progress()
            target.rpc("bdev_null_delete", name=target.add_bdev("null"))
            assert target.descriptors() == descriptors
        target.daemon.upgrade()
    workload.verify()


@pytest.mark.once
@pytest.mark.parametrize(("step", "reason"), [("description", "not prepared"), ("state", "not taken over")])
def test_a_successor_that_hangs_is_no_outage_and_is_ended(target, step, reason):
    workload = busy_host(target)
    limit = {"timeout_ms": 100} if step == "description" else {}
    with Background(lambda: workload.run(1)) as background, GoBetween(target.daemon, **limit) as upgrade:
        upgrade.hold(step)
        freeze(upgrade.successor.pid)
        upgrade.pass_on()
        assert reason in upgrade.refusal()
        assert upgrade.successor.wait(DEADLINE) == -signal.SIGKILL
        background.wait_for_progress()
    workload.verify()


@pytest.mark.once
def test_a_successor_that_wakes_too_late_does_not_serve(target):
    workload = busy_host(target)
    with Background(lambda: workload.run(1)) as background, GoBetween(target.daemon) as upgrade:
        upgrade.hold("state")
        target.daemon.wait_for_log("the upgrade has failed")
        assert not upgrade.finish()
        background.wait_for_progress()
    assert upgrade.successor.returncode == 1
    assert "kept its hosts waiting too long" in target.daemon.log
    workload.verify()


@pytest.mark.parametrize("step", ["hello", "description", "prepared"])
def test_a_predecessor_that_dies_early_has_only_crashed(kept_target, step):
    target, workload = kept_target, busy_host(kept_target, "aio")
    workload.run(5)
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold(step)
        target.daemon.kill()
        upgrade.run_out()
    assert upgrade.successor.wait(DEADLINE) == 1
    assert "ended before it had handed over" in target.daemon.log
    with pytest.raises(Closed):
        workload.verify()
    crash(target)
    workload.queue = target.attach().io_queue()
    workload.verify()


@pytest.mark.parametrize("step", ["state", "serving"])
def test_a_predecessor_that_dies_once_it_has_sent_everything_is_replaced(target, step):
    workload = busy_host(target)
    with Background(lambda: workload.run(1)) as background, GoBetween(target.daemon) as upgrade:
        upgrade.hold(step)
        target.daemon.kill()
        upgrade.run_out()
        target.daemon.adopt(upgrade.successor)
        background.wait_for_progress()
    workload.verify()


def test_a_successor_that_dies_after_the_commit_has_only_crashed(kept_target):
    target, workload = kept_target, busy_host(kept_target, "aio")
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("serving")
        workload.run(5)
        upgrade.successor.kill()
        upgrade.run_out()
    assert (target.daemon.wait(), upgrade.successor.wait(DEADLINE)) == (0, -signal.SIGKILL)
    crash(target)
    workload.queue = target.attach().io_queue()
    workload.verify()


def test_a_signal_to_either_process_ends_only_that_one(target):
    workload = busy_host(target)
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        upgrade.successor.terminate()
        assert upgrade.successor.wait(DEADLINE) == 1
        assert not upgrade.finish()
    workload.run(2)
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        target.daemon.signal(signal.SIGTERM)
        target.daemon.wait_for_log("the upgrade has failed.*stopping")
        upgrade.run_out()
    assert (target.daemon.wait(), upgrade.successor.wait(DEADLINE)) == (0, 1)


def test_a_stop_that_comes_during_the_commit_stops_the_successor(daemon):
    with GoBetween(daemon) as upgrade:
        upgrade.hold("serving")
        daemon.signal(signal.SIGTERM)
        status, asleep_again = Path(f"/proc/{daemon.pid}/status"), r"(?s)State:\tS.*ShdPnd:\t0+\n"
        wait_until(lambda: re.search(asleep_again, status.read_text()), "the signal to be taken")
        upgrade.run_out()
    assert (daemon.wait(), upgrade.successor.wait(DEADLINE)) == (0, 0)
    assert not daemon.socket_path.exists()


def test_one_upgrade_at_a_time(target):
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        assert "another process is taking over already" in target.daemon.fail_to_upgrade()
        assert upgrade.finish()


def test_an_upgrade_may_follow_a_failure_that_the_target_has_yet_to_notice(daemon):
    with GoBetween(daemon) as upgrade:
        upgrade.hold("prepared")
        upgrade.successor.kill()
        upgrade.successor.wait()
        second = daemon.spawn_successor()
        time.sleep(0.3)  # for it to call, while our end of the channel hides the failure
    assert daemon.has_taken_over(second)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda raw: raw[:16] + b"\2" + raw[17:], "in format 2, and this release reads up to 1"),
        (lambda raw: raw[:-1], "cut short"),
        (lambda raw: raw[:24] + b"\x09" + raw[25:], "damaged at byte 24"),
        (lambda raw: b"W" + raw[1:], "is not a handover"),
    ],
    ids=["newer", "short", "damaged", "other"],
)
def test_what_cannot_be_read_is_refused(target, spoil, reason):
    workload = busy_host(target)
    for step in ("description", "state"):
        with GoBetween(target.daemon) as upgrade:
            message = upgrade.hold(step)
            message.replace(spoil(message.read()))
            assert not upgrade.finish()
            assert reason in upgrade.refusal()
        workload.run(1)


def test_fields_of_a_later_release_are_passed_over(target):
    def extend(note):
        for _, value in note:
            if isinstance(value, parcels.Note):
                extend(value)
        note.insert(0, ["novelty", parcels.Note([["count", 7], ["bytes", b"1"]])])
        return note

    workload = busy_host(target)
    with Background(lambda: workload.run(1)), GoBetween(target.daemon) as upgrade:
        for step in ("description", "state"):
            message = upgrade.hold(step)
            message.replace(parcels.encode(extend(parcels.decode(message.read()))))
        assert upgrade.finish()
    workload.verify()


def test_there_must_be_a_target_to_take_over(make_daemon):
    daemon = make_daemon("--take-over", start=False)
    daemon.spawn()
    assert daemon.wait() == 1
    assert f"cannot take over: cannot reach a target at {daemon.socket_path}" in daemon.log


def test_a_target_without_the_method_must_be_restarted(make_daemon):
    daemon = make_daemon("--take-over", start=False)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(daemon.socket_path))
        listener.listen()
        daemon.spawn()
        with listener.accept()[0] as connection:
            _, (kept,), _, _ = socket.recv_fds(connection, 1024, 1)
            connection.send(b'{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"Method not found"}}')
            assert daemon.wait() == 1
    os.close(kept)
    assert "restart it instead" in daemon.log


def test_the_call_alone_hands_nothing_over(daemon):
    with pytest.raises(RpcError) as refusal:
        daemon.rpc("framework_hand_over")
    assert "run nvmf_tgt --take-over" in refusal.value.data


def test_an_allow_list_does_not_keep_a_target_from_being_upgraded(make_daemon):
    daemon = make_daemon("--rpcs-allowed", "spdk_get_version")
    daemon.upgrade()
    with pytest.raises(RpcError):
        daemon.rpc("bdev_get_bdevs")


@pytest.fixture
def as_user():
    """Makes a daemon's launcher for a user, who may be unable to reach the build."""
    if os.geteuid() != 0:
        pytest.skip("only root can run the target as other users")

    def launcher(daemon, uid):
        copy = daemon.directory / "nvmf_tgt"
        if not copy.exists():
            shutil.copy(BINARY, copy)
        daemon.directory.chmod(0o777)
        return ["sh", "-c", f'shift; exec setpriv --reuid={uid} --regid={uid} --groups=77 "$0" "$@"', copy]

    return launcher


@pytest.mark.once
def test_root_takes_over_as_the_targets_user_and_nobody_else_may(make_daemon, as_user):
    daemon = make_daemon(start=False)
    daemon.launcher = as_user(daemon, 60001)
    daemon.start()
    daemon.socket_path.chmod(0o666)
    daemon.launcher = as_user(daemon, 60002)
    assert "only that user or root may take over" in daemon.fail_to_upgrade()
    daemon.launcher = []
    for _ in range(2):
        daemon.upgrade()
        status = Path(f"/proc/{daemon.pid}/status").read_text()
        assert re.search(r"Uid:(\t60001){4}\nGid:(\t60001){4}\n.*\nGroups:\t77 \n", status)
        assert "CapEff:\t0000000000000000" in status


@pytest.mark.once
def test_the_target_itself_refuses_another_user(daemon, as_user):
    os.seteuid(60002)
    try:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    finally:
        os.seteuid(0)
    with ours, theirs, daemon.connect_rpc() as connection:
        request = b'{"jsonrpc":"2.0","id":1,"method":"framework_hand_over"}'
        socket.send_fds(connection.socket, [request], [theirs.fileno()])
        assert "the caller is user 60002" in connection.receive()["error"]["data"]
