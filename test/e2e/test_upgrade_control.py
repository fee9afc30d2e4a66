"""What management hands over in a live upgrade: the configuration, keys, the state and the RPC socket."""

import base64
import json
import os
import select
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import chap
from core_dump import dump
from declared import ram_disk, text_of
from encryption import add_crypto, disk_key, encrypted, give_key
from faults import submit_to_bdev
from go_between import GoBetween
from hung_files import HungFiles
from jsonrpc import RpcError
from keys import add_key, dhchap_key, parse, write_key
from nvme import Status
from prometheus import Exporter
from saved_state import crash, hide, snapshot, waiting
from target import NQN, listen_address
from test_keys_in_dumps import found_in, in_every_form
from waiting import wait_for_value, wait_until

DATA = os.urandom(4096)
NULL_DISK = {"name": "Null0", "num_blocks": 2048, "block_size": 512}


def names(daemon):
    return [bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")]


def request(method, number=1, /, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def is_answered(connection):
    return bool(select.select([connection.socket], [], [], 0)[0])


def begin_upload(connection):
    connection.call("framework_get_config_calls", data=base64.b64encode(text_of([]).encode()).decode())


@contextmanager
def held_upgrade(daemon):
    """Keeps an upgrade at its first step, which waits for a client that is sending a file."""
    with daemon.connect_rpc() as sender:
        begin_upload(sender)
        successor = daemon.spawn_successor()
        daemon.wait_for_log(f"process {successor.pid} is preparing")
        daemon.rpc("spdk_get_version")
        yield successor
        sender.call("framework_get_config_calls")


# ---- The configuration ----


def test_the_configuration_crosses_without_a_state(make_target, make_daemon):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("nvmf_set_crdt", crdt1=3)
    daemon.rpc("sock_impl_set_options", impl_name="posix", zerocopy_threshold=8192)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    parts = target.rpc("bdev_split_create", base_bdev=target.add_bdev("malloc"), split_count=2)
    for bdev in parts[1], target.add_bdev("aio"), parts[0], target.add_bdev("null"):
        target.export(bdev)
    target.rpc("bdev_set_qos_limit", name=parts[0], rw_ios_per_sec=10000)
    before = snapshot(target), target.rpc("bdev_get_bdevs")
    for _ in range(2):
        daemon.upgrade()
        assert (snapshot(target), target.rpc("bdev_get_bdevs")) == before
    assert "restored" not in daemon.log and "is back" not in daemon.log


def test_a_change_while_the_successor_prepares_refuses_by_name(target):
    disk, queue = target.add_namespace("aio"), target.attach().io_queue()
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        os.truncate(target.file_of("aio0"), 0)
        assert queue.status(disk.read(0, 1)) != Status.SUCCESS
        wait_for_value(lambda: names(target), [])
        assert not upgrade.finish()
        assert "changed while the new process was preparing" in upgrade.refusal()
    target.daemon.upgrade()


@pytest.mark.once
def test_a_target_that_has_not_started_up_refuses(make_daemon):
    daemon = make_daemon("--wait-for-rpc")
    assert "call framework_start_init first" in daemon.fail_to_upgrade()
    daemon.rpc("framework_start_init")
    daemon.upgrade()
    assert daemon.rpc("framework_wait_init") is True


def test_the_options_of_2018_still_imply_a_transport(make_daemon):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("set_nvmf_target_options", max_queue_depth=48)
    daemon.rpc("framework_start_init")
    daemon.upgrade()
    daemon.rpc("nvmf_create_subsystem", nqn=NQN)
    address = listen_address(("127.0.0.1", daemon.free_port()))
    daemon.rpc("nvmf_subsystem_add_listener", nqn=NQN, listen_address=address)
    assert daemon.rpc("nvmf_get_transports")[0]["max_queue_depth"] == 48


def test_the_file_is_not_run_again_and_a_reload_sees_only_its_edits(make_site):
    site = make_site()
    site.start([ram_disk("Kept"), ram_disk("Deleted"), ram_disk("Dropped")])
    site.rpc("bdev_malloc_delete", name="Deleted")
    edited = [ram_disk("Kept"), ram_disk("Deleted"), ram_disk("Added")]
    site.write(edited)
    site.daemon.upgrade()
    assert names(site.daemon) == ["Kept", "Dropped"]
    site.daemon.wait_for_log("has edits, which only a reload will apply")
    assert site.reload(edited).keys() == {"bdev Added", "bdev Dropped"}
    site.refusal([*edited, ram_disk("Empty", 0)])
    failure = site.rpc("framework_get_reload_failure")
    site.daemon.upgrade()
    assert site.rpc("framework_get_reload_failure") == failure != []


@pytest.mark.once
def test_the_log_keeps_what_calls_have_set_and_takes_the_rest_from_the_flags(make_daemon):
    daemon = make_daemon("-L", "aio")
    daemon.rpc("log_set_flag", flag="bdev")
    daemon.rpc("log_set_level", level="ERROR")
    daemon.args = ("-L", "rdma")
    for _ in range(2):
        daemon.upgrade()
    assert {flag for flag, is_set in daemon.rpc("log_get_flags").items() if is_set} == {"bdev", "rdma"}
    assert daemon.rpc("log_get_level") == "ERROR"


# ---- Keys ----


def test_a_key_crosses_whatever_has_become_of_its_file(target):
    own, controllers = dhchap_key(1), dhchap_key(2)
    keys = {
        "dhchap_key": add_key(target, "own", own),
        "dhchap_ctrlr_key": add_key(target, "ctrlr", controllers),
    }
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, **keys)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=NQN, dhchap_key=add_key(target, "removed", own))
    target.rpc("keyring_file_remove_key", name="removed")
    (target.daemon.directory / "own.key").unlink()
    write_key(target.daemon.directory / "ctrlr.key", dhchap_key(3))
    before = target.rpc("keyring_get_keys")
    target.daemon.upgrade()
    assert target.rpc("keyring_get_keys") == before
    admin = chap.connect(target.host, target.address, NQN).admin
    assert chap.Transaction(admin, target.host.nqn, NQN, own, controllers).finish()


def test_disks_keep_keys_that_only_memory_has(target):
    inline, removed = disk_key(1), disk_key(2)
    give_key(target, inline, "inline")
    target.rpc(
        "accel_crypto_key_create",
        name="removed",
        cipher="AES_XTS",
        keyring_key=add_key(target, "file", removed.hex()),
    )
    bases = {target.add_bdev("aio"): "inline", target.add_bdev("aio"): "removed"}
    disks = [target.export(add_crypto(target, base, f"safe-{base}", key)) for base, key in bases.items()]
    target.rpc("keyring_file_remove_key", name="file")
    add_crypto(target, "later", "deferred", "inline")
    before = target.rpc("accel_crypto_keys_get"), target.rpc("framework_get_waiting")
    for _ in range(2):
        target.daemon.upgrade()
    assert (target.rpc("accel_crypto_keys_get"), target.rpc("framework_get_waiting")) == before
    queue = target.attach().io_queue()
    for base, disk, key in zip(bases, disks, (inline, removed), strict=True):
        queue.run(disk.write(0, DATA))
        assert target.file_of(base).read_bytes()[: len(DATA)] == encrypted(key, DATA)
    target.rpc("bdev_malloc_create", name="later", num_blocks=2048, block_size=512)
    assert "deferred" in names(target.daemon)


@pytest.mark.once
def test_no_key_that_has_crossed_is_in_a_dump(target, tmp_path):
    secrets = {"disk": disk_key(1), "host": parse(dhchap_key(2))[1]}
    give_key(target, secrets["disk"])
    add_crypto(target, target.add_bdev("malloc"))
    add_key(target, "host", dhchap_key(2))
    target.daemon.upgrade()
    with GoBetween(target.daemon) as upgrade:  # so that it has described them too
        upgrade.hold("prepared")
        upgrade.successor.kill()
        assert not upgrade.finish()
    assert found_in(dump(target.daemon.pid, tmp_path), in_every_form(secrets)) == []


# ---- The saved state ----


def test_nothing_is_written_or_tried_before_the_commit(kept_target, state):
    target = kept_target
    target.add_namespace("aio")
    bring_back = hide(target, "aio0")

    def files():
        return {path: (path.stat().st_ino, path.read_bytes()) for path in state.iterdir() if path.is_file()}

    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("description")
        before = files()
        bring_back()
        upgrade.hold("state")
        assert files() == before
        for descriptor in os.scandir(f"/proc/{upgrade.successor.pid}/fd"):
            with suppress(FileNotFoundError):  # syslog's comes and goes
                assert "aio0" not in os.readlink(descriptor)
        assert upgrade.finish()
    wait_for_value(lambda: waiting(target), [])


def test_the_state_goes_on_being_saved_without_a_ram_disks_identity(kept_target, make_daemon, state):
    target = kept_target
    target.add_namespace("malloc")
    target.add_namespace("aio")

    def uuids():
        return [each["uuid"] for each in target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"]]

    of_ram, of_file = uuids()
    target.daemon.upgrade()
    assert uuids() == [of_ram, of_file]
    target.add_namespace("null")
    rival = make_daemon("--state-dir", state, start=False)
    rival.spawn()
    assert rival.wait() == 1 and "another target is using the state directory" in rival.log
    target.daemon.upgrade()
    crash(target)
    assert len(uuids()) == 3 and uuids()[0] != of_ram and uuids()[1] == of_file


def test_a_late_disk_goes_on_waiting_and_then_comes_back(kept_target):
    target = kept_target
    disk = target.add_namespace("aio")
    target.attach().io_queue().run(disk.write(0, DATA))
    bring_back = hide(target, "aio0")
    before = target.rpc("framework_get_waiting")
    target.daemon.upgrade()
    assert target.rpc("framework_get_waiting") == before != []
    (read,) = submit_to_bdev(target.attach().io_queue(), disk.read(0, 8))
    assert not read.completion
    bring_back()
    assert (read.wait().status, read.wait().data) == (Status.SUCCESS, DATA)


@pytest.mark.once
def test_a_disk_that_was_given_up_is_not_late_again(make_target, make_daemon, state):
    target = make_target(make_daemon("--state-dir", state, "--late-timeout", "0.01"))
    target.add_namespace("aio")
    hide(target, "aio0")
    target.daemon.wait_for_log("has not come in time")
    target.daemon.upgrade("--late-timeout", "3600")
    assert target.attach().active_namespaces() == []


@pytest.mark.once
def test_other_storage_is_still_refused_afterwards(kept_target):
    target = kept_target
    target.add_namespace("aio")
    hide(target, "aio0")
    target.daemon.upgrade()
    target.file_of("aio0").write_bytes(bytes(4096))
    wait_until(
        lambda: "bdev_accept_storage" in target.rpc("framework_get_waiting")[0]["reason"], "the refusal"
    )


@pytest.mark.once
def test_an_attempt_that_hangs_refuses_by_name(kept_target):
    target = kept_target
    target.add_bdev("aio")
    target.daemon.kill()
    away = target.file_of("aio0").rename(target.file_of("away"))
    (hung := HungFiles()).run(target.restart)
    hung.hang(target.file_of("aio0"))
    away.rename(target.file_of("aio0"))
    wait_until(lambda: hung.is_hanging(target.file_of("aio0")), "the attempt")
    assert "an attempt to bring back bdev aio0 has not ended" in target.daemon.fail_to_upgrade()
    hung.release(target.file_of("aio0"))
    wait_for_value(lambda: waiting(target), [])


@pytest.mark.once
def test_only_a_restart_changes_the_directories(make_daemon, daemon, state, tmp_path):
    assert "has no --state-dir" in daemon.fail_to_upgrade("--state-dir", state)
    assert f"keeps its records in {daemon.records}" in daemon.fail_to_upgrade("--record-dir", tmp_path)
    assert not state.exists()
    daemon.upgrade("--record-dir", f"{daemon.records}/")
    kept = make_daemon("--state-dir", state)
    assert f"has --state-dir {state}" in kept.fail_to_upgrade("--state-dir", tmp_path)
    kept.args = ()
    assert f"has --state-dir {state}" in kept.fail_to_upgrade()


@pytest.mark.once
def test_relative_paths_outlast_another_working_directory(make_daemon, state, tmp_path):
    daemon = make_daemon("--state-dir", state, "-r", "rpc.sock", start=False)
    daemon.launcher = ["env", "-C", daemon.directory]
    daemon.start()
    (daemon.directory / "disk").write_bytes(bytes(4096))
    daemon.rpc("bdev_aio_create", name="File", filename="disk")
    daemon.launcher, daemon.args = ["env", "-C", tmp_path], ("--state-dir", state.name)
    daemon.upgrade()
    assert names(daemon) == ["File"]
    daemon.stop()
    assert not list(daemon.directory.glob("rpc.sock*"))


# ---- The RPC socket and the metrics port ----


def test_calls_are_put_off_or_carried_and_none_is_lost(daemon):
    with (
        daemon.connect_rpc() as changing,
        daemon.connect_rpc() as awaiting,
        daemon.connect_rpc() as halfway,
        daemon.connect_rpc() as slow,
    ):
        awaiting.send(request("bdev_get_bdevs", name="Null0", timeout=600_000))
        awaiting.socket.shutdown(socket.SHUT_WR)
        halfway.send(request("spdk_get_version")[:20])
        slow.send(b"".join(request("rpc_get_methods", number) for number in range(200)))
        with held_upgrade(daemon) as successor:
            changing.send(request("bdev_null_create", **NULL_DISK) + request("bdev_get_bdevs", 2))
            assert names(daemon) == [] and not is_answered(changing)
        assert daemon.has_taken_over(successor)
        assert changing.receive()["result"] == "Null0"
        assert changing.receive()["result"][0]["name"] == awaiting.receive()["result"][0]["name"] == "Null0"
        with pytest.raises(EOFError):
            awaiting.receive()
        halfway.send(request("spdk_get_version")[20:])
        assert "version" in halfway.receive()["result"]
        assert [slow.receive()["id"] for _ in range(200)] == list(range(200))


@pytest.mark.once
def test_a_query_that_resets_statistics_is_put_off_as_it_must_not_run_twice(daemon):
    with daemon.connect_rpc() as resetting:
        with held_upgrade(daemon) as successor:
            resetting.send(request("bdev_get_iostat", reset_mode="all"))
            for _ in range(3):
                assert daemon.rpc("bdev_get_iostat", reset_mode="none")["bdevs"] == []
            assert not is_answered(resetting)
        assert daemon.has_taken_over(successor)
        assert resetting.receive()["result"]["bdevs"] == []


def test_a_failed_upgrade_runs_what_it_had_put_off(daemon):
    with daemon.connect_rpc() as changing:
        with held_upgrade(daemon) as successor:
            changing.send(request("bdev_null_create", **NULL_DISK))
            assert "another process is taking over" in daemon.fail_to_upgrade()
            successor.kill()
        assert changing.receive()["result"] == "Null0"


@pytest.mark.once
def test_a_call_that_does_not_end_refuses_by_name(target):
    silent = socket.create_server(address := target.new_address())
    route = {"subnqn": NQN, "fabrics_connect_timeout_us": 3600 * 10**6, **listen_address(address)}
    with target.daemon.connect_rpc() as attaching, silent:
        attaching.send(request("bdev_nvme_attach_controller", name="Far", **route))
        with silent.accept()[0]:
            assert "a call to bdev_nvme_attach_controller by uid" in target.daemon.fail_to_upgrade()
        assert "error" in attaching.receive()


@pytest.mark.once
def test_the_socket_names_the_successor_which_has_its_lock_and_its_own_list_of_methods(daemon, make_daemon):
    daemon.upgrade("--rpcs-allowed", "spdk_get_version")
    with daemon.connect_rpc() as connection:
        peer = connection.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    assert struct.unpack("3i", peer)[0] == daemon.pid
    with pytest.raises(RpcError, match="--rpcs-allowed"):
        names(daemon)
    rival = make_daemon("-r", daemon.socket_path, start=False)
    rival.spawn()
    assert rival.wait() == 1 and "is in use by another process" in rival.log
    daemon.upgrade()
    assert names(daemon) == []


def test_busy_clients_of_the_socket_and_the_metrics_notice_nothing(make_daemon):
    exporter, ending = Exporter(make_daemon), threading.Event()
    daemon = exporter.daemon

    def change():
        assert daemon.rpc("bdev_null_create", **NULL_DISK) == "Null0"
        assert daemon.rpc("bdev_null_delete", name="Null0") is True

    def repeat(action):
        while not ending.wait(0.001):
            action()
        action()

    with ThreadPoolExecutor() as threads:
        clients = [threads.submit(repeat, each) for each in (change, exporter.scrape, lambda: names(daemon))]
        try:
            for _ in range(4):
                daemon.upgrade()
        finally:
            ending.set()
        for client in clients:
            client.result()


def test_the_metrics_outlast_upgrades_that_fail_in_the_pause(make_daemon):
    exporter = Exporter(make_daemon)
    for _ in range(2):
        with GoBetween(exporter.daemon) as upgrade:
            upgrade.hold("state")
            upgrade.successor.kill()
            assert not upgrade.finish()
        exporter.scrape()


@pytest.mark.once
def test_the_metrics_port_follows_the_flags(make_daemon):
    exporter = Exporter(make_daemon)
    daemon = exporter.daemon
    daemon.args = ()
    daemon.upgrade("--metrics-listen", f"127.0.0.1:{(other := daemon.free_port())}")
    with pytest.raises(ConnectionRefusedError):
        exporter.scrape()
    exporter.port = other
    exporter.scrape()
    daemon.upgrade()
    with pytest.raises(ConnectionRefusedError):
        exporter.scrape()
