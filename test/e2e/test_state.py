"""--state-dir."""

import json
import random
import shutil
import socket
import threading

import pytest

from host import Host
from jsonrpc import RpcError
from keys import add_key, dhchap_key, tls_key, write_key
from nvme import MUST_AUTHENTICATE, Cns, Namespace, Status, identify
from prometheus import Exporter
from reservations import CONFLICT, Node, Report, Type
from saved_state import crash, failure_to_start, snapshot, waiting
from stored import FIXTURES, UUID, Site
from target import NQN, OTHER_NQN, listen_address
from waiting import wait_for_value, wait_until


@pytest.fixture
def target(kept_target):
    return kept_target


def test_everything_comes_back_after_a_kill_and_after_a_stop(target, state):
    disk = target.add_namespace("aio")
    target.rpc("bdev_set_qos_limit", name=(ram := target.add_bdev("malloc", uuid=UUID)), rw_ios_per_sec=5000)
    target.add_subsystem(OTHER_NQN, target.address, ana_reporting=True, allow_any_host=False)
    target.export(ram, OTHER_NQN, no_auto_visible=True)
    target.set_ana_state(OTHER_NQN, target.address, "non_optimized", anagrpid=1)
    key = add_key(target, "key", secret := dhchap_key(1))
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=target.host.nqn, dhchap_key=key)
    target.rpc("nvmf_ns_add_host", nqn=OTHER_NQN, nsid=1, host=target.host.nqn)
    target.rpc("nvmf_discovery_add_referral", address=listen_address(("192.0.2.1", 8009)))
    controller = target.attach()
    controller.io_queue().run(disk.write(0, b"kept" * 128))
    before, identity = snapshot(target), (controller.identify().sn, controller.identifiers(1))
    for end in target.daemon.kill, target.daemon.stop:
        end()
        target.restart()
        controller = target.attach()
        assert (controller.identify().sn, controller.identifiers(1)) == identity
        assert controller.io_queue().run(disk.read(0, 1)).data == b"kept" * 128
        assert (snapshot(target), waiting(target)) == (before, [])
    assert secret.split(":")[2] not in (state / "state.json").read_text()


def test_a_kill_at_any_moment_loses_no_acknowledged_change(make_daemon, state):
    daemon, rng = make_daemon("--state-dir", state), random.Random(1)
    present, unsure = set(), set()

    def change(client, changes):
        """Two of these run at once, each on names of its own."""
        with daemon.connect_rpc() as connection:
            for name in (f"{client}{number * 7 % 5}" for number in range(10**6)):
                unsure.add(name)
                try:
                    if name in present:
                        connection.call("bdev_null_delete", name=name)
                    else:
                        connection.call("bdev_null_create", name=name, num_blocks=8, block_size=512)
                except (EOFError, ConnectionError):
                    return
                present.symmetric_difference_update({name})
                unsure.remove(name)
                changes.release()

    for _ in range(8):
        counts = {client: threading.Semaphore(0) for client in "ab"}
        clients = [threading.Thread(target=change, args=item) for item in counts.items()]
        for client in clients:
            client.start()
        for changes in list(counts.values()) * rng.randint(1, 8):
            assert changes.acquire(timeout=60)
        daemon.kill()
        for client in clients:
            client.join()
        daemon.start()
        found = {bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")}
        assert found - unsure == present - unsure
        present, unsure = found, set()


def test_reservations_come_back_with_their_namespace_only(target, state):
    namespace = target.export(bdev := target.add_bdev("aio"))
    holder = Node(target, namespace, 1)
    holder.register()
    holder.acquire(Type.EXCLUSIVE_ACCESS)
    crash(target)
    other = Node(target, namespace, 2)
    assert other.report() == Report(1, Type.EXCLUSIVE_ACCESS, False, {1: True})
    assert (Node(target, namespace, 1).may(), other.may()) == ("rw", "")
    assert "ptpl_file" not in json.dumps(snapshot(target))

    target.remove_namespace(namespace)
    target.export(bdev)
    crash(target)
    assert Node(target, namespace, 2).may() == "rw"
    assert [path.name for path in state.iterdir()] == ["state.json"]


@pytest.fixture
def hidden(target):
    """The file under namespace 1, which the target did not find when it started again."""
    target.export(target.add_bdev("aio"), uuid=UUID)
    target.add_namespace()
    away = target.file_of("aio0").rename(target.file_of("away"))
    crash(target)
    return away


def test_a_missing_disk_keeps_its_place_until_it_is_back(target, hidden):
    target.daemon.wait_for_log("bdev aio0 waits: .*No such file")
    assert target.add_namespace().nsid == 3
    with pytest.raises(RpcError, match="aio0 is in the saved state, and waits"):
        target.rpc("bdev_null_create", name="aio0", num_blocks=8, block_size=512)
    crash(target)
    assert waiting(target) == ["bdev_aio_create", "nvmf_subsystem_add_ns"]
    controller = target.attach()
    assert controller.active_namespaces() == [1, 2, 3]
    assert controller.admin.status(identify(Cns.DESCRIPTORS, 1)) == Status.NAMESPACE_NOT_READY
    hidden.rename(target.file_of("aio0"))
    wait_for_value(lambda: waiting(target), [])
    assert controller.identifiers(1)["uuid"].hex() == UUID.replace("-", "")


def test_a_missing_disk_can_be_deleted_and_takes_its_namespace(target, hidden):
    with pytest.raises(RpcError, match="of another kind"):
        target.rpc("bdev_malloc_delete", name="aio0")
    assert target.rpc("bdev_aio_delete", name="aio0") is True
    crash(target)
    assert waiting(target) == []
    assert target.add_namespace().nsid == 1


def test_a_missing_disk_keeps_its_reservations_from_a_newcomer(target, hidden):
    with pytest.raises(RpcError, match="namespace 1 is in the saved state"):
        target.export(target.add_bdev("null"), uuid=UUID)


@pytest.fixture
def remote(target, make_target):
    """Its RAM disk is the target's namespace 1, by two paths."""
    remote = make_target()
    remote.add_namespace()
    remote.second = remote.new_address()
    remote.add_listener(NQN, remote.second)
    for address in remote.address, remote.second:
        target.rpc("bdev_nvme_attach_controller", name="Far", subnqn=NQN, **listen_address(address))
    target.export("Farn1")
    yield remote
    target.daemon.stop()


def test_a_lost_remote_disk_keeps_its_place_even_from_another_disk(target, remote):
    remote.remove_namespace(Namespace(1))
    wait_for_value(lambda: waiting(target), ["nvmf_subsystem_add_ns"])
    with pytest.raises(RpcError, match="no bdev"):
        target.rpc("bdev_malloc_delete", name="Farn1")
    target.rpc("bdev_nvme_detach_controller", name="Far", **listen_address(remote.second))
    remote.export(remote.add_bdev("malloc"), nsid=1)
    for _ in range(2):
        wait_until(lambda: "another disk" in target.rpc("framework_get_waiting")[0]["reason"], "the reason")
        with pytest.raises(RpcError, match="Farn1 is now another disk"):
            target.export("Farn1")
        crash(target)
    remote.remove_namespace(Namespace(1))
    remote.export("malloc0", nsid=1)
    wait_for_value(lambda: waiting(target), [])
    assert target.attach().active_namespaces() == [1]


def test_a_detach_reaches_the_paths_that_wait(target, remote):
    target.daemon.kill()
    remote.remove_listener(NQN, remote.second)
    target.restart()
    for method, params, message in [
        ("detach_controller", listen_address(remote.address), "last path which works"),
        ("detach_controller", listen_address(remote.second) | {"subnqn": OTHER_NQN}, "no such path"),
        ("set_keys", {}, "waits"),
    ]:
        with pytest.raises(RpcError, match=message):
            target.rpc(f"bdev_nvme_{method}", name="Far", **params)
    assert waiting(target) == ["bdev_nvme_attach_controller"]
    target.rpc("bdev_nvme_detach_controller", name="Far", subnqn=NQN)
    assert (waiting(target), target.rpc("bdev_nvme_get_controllers")) == ([], [])


def test_a_stack_waits_for_its_base_and_goes_with_it(target):
    target.rpc("bdev_split_create", base_bdev=target.add_bdev("aio"), split_count=2)
    target.rpc("bdev_raid_create", name="R", raid_level="0", strip_size_kb=4, base_bdevs=["aio0p1", "aio0p0"])
    target.export("R")
    before = snapshot(target)
    away = target.file_of("aio0").rename(target.file_of("away"))
    crash(target)
    away.rename(target.file_of("aio0"))
    wait_for_value(lambda: snapshot(target), before)
    target.file_of("aio0").unlink()
    crash(target)
    assert len(waiting(target)) == 4
    target.rpc("bdev_aio_delete", name="aio0")
    assert waiting(target) == []


def test_a_listener_waits_for_its_address(target):
    target.add_listener(NQN, second := target.new_address())
    target.daemon.kill()
    with socket.create_server(second):
        target.restart()
        assert "in use" in target.rpc("framework_get_waiting")[0]["reason"]
        target.attach()
    wait_for_value(lambda: waiting(target), [])
    target.host.attach(second, NQN)


@pytest.mark.parametrize("replacement", ["spoilt", tls_key(1)], ids=["unreadable", "other-kind"])
def test_a_host_whose_key_has_gone_needs_it_though_any_host_is_allowed(target, replacement):
    key = add_key(target, "key", dhchap_key(1))
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, dhchap_key=key)
    before = snapshot(target)
    path = write_key(target.daemon.directory / "key.key", replacement)
    for _ in range(2):
        crash(target)
        answer = target.host.try_connect(target.address, NQN)
        if replacement == "spoilt":
            assert answer.status == Status.CONNECT_BUSY
        else:
            assert answer.result & MUST_AUTHENTICATE
    write_key(path, dhchap_key(1))
    wait_for_value(lambda: snapshot(target), before)


def test_two_daemons_cannot_share_a_directory(target, make_daemon, state):
    assert "another target is using" in failure_to_start(make_daemon("--state-dir", state, start=False))
    target.attach()


def test_an_unchanged_file_undoes_no_call(make_daemon, state):
    site = Site(make_daemon(start=False))
    site.daemon.restart("--state-dir", state, "-c", site.write(site.text("spdk.conf")))
    site.daemon.rpc("bdev_null_delete", name="Null0")
    before = site.daemon.rpc("nvmf_get_subsystems")
    site.daemon.restart()
    after = site.daemon.rpc("nvmf_get_subsystems")
    for namespace in (each for subsystem in before + after for each in subsystem.get("namespaces", [])):
        if namespace["bdev_name"].startswith("Malloc"):  # these get new identities
            namespace.update(uuid=None, nguid=None)
    assert after == before
    assert site.daemon.rpc("framework_get_reload_failure") == []


def test_start_up_settings_are_kept(make_daemon, state):
    daemon = make_daemon("--state-dir", state, "--wait-for-rpc")
    daemon.rpc("nvmf_set_max_subsystems", max_subsystems=3)
    daemon.rpc("framework_start_init")
    daemon.rpc("nvmf_create_subsystem", nqn=NQN)
    before = daemon.rpc("framework_get_config", name="nvmf")
    daemon.restart()
    daemon.rpc("nvmf_set_max_subsystems", max_subsystems=3)
    daemon.kill()
    daemon.restart("--state-dir", state)
    assert daemon.rpc("framework_get_config", name="nvmf") == before


def test_a_change_that_cannot_be_saved_is_not_acknowledged(target, state):
    (state / "changes.log").unlink()
    (state / "state.json.new").mkdir()
    with pytest.raises(RpcError, match=r"will not outlast a restart.*cannot write"):
        target.add_bdev("null")
    (state / "state.json.new").rmdir()
    target.add_bdev("null")
    crash(target)
    assert len(target.rpc("bdev_get_bdevs")) == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-9], "ends before its JSON does"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace('"weft_state_version":2', '"weft_state_version":3'), "format version 3"),
        (lambda text: text.replace('"weft_state_version":2,', ""), "weft did not write it"),
        (lambda text: text.replace("nvmf_create_transport", "bdev_of_a_module"), "bdev_of_a_module"),
    ],
    ids=range(5),
)
def test_a_state_that_cannot_be_read_is_left_as_it_is(target, state, spoil, message):
    target.daemon.stop()
    path = state / "state.json"
    path.write_text(text := spoil(path.read_text()))
    assert message in failure_to_start(target.daemon)
    assert path.read_text() == text


def test_a_directory_of_version_1_loads(make_daemon, state):
    site = Site(make_daemon("--state-dir", state, start=False))
    shutil.copytree(FIXTURES / "state-1", state)
    (state / "state.json").write_text(site.text("state-1/state.json"))
    site.daemon.start()
    holder, other = Host("node1"), Host("node2")
    controller = holder.attach(site.address, NQN)
    assert controller.identify().sn == "KEPT1"
    assert controller.identifiers(1)["uuid"].hex() == UUID.replace("-", "")
    read = Namespace(1).read(0, 1)
    assert controller.io_queue().run(read).data == site.disks[0].read_bytes()[:512]
    assert other.attach(site.address, NQN).io_queue().status(read) == CONFLICT
    [listener] = site.daemon.rpc("nvmf_subsystem_get_listeners", nqn=NQN)
    assert listener["ana_states"][0]["ana_state"] == "non_optimized"
    assert [call["params"].get("name") for call in site.daemon.rpc("framework_get_waiting")] == ["Gone", None]
    holder.close()
    other.close()


@pytest.mark.once
def test_what_waits_shows_in_the_status_and_the_metrics(target, hidden, make_daemon, state):
    status = target.daemon.rpc_py("status").stdout.partition("saved, but not brought back yet")[2]
    assert "bdev_aio_create" in status
    assert "No such file" in status
    target.daemon.stop()
    assert Exporter(make_daemon, "--state-dir", state).scrape().total("weft_state_calls_waiting") == 2
