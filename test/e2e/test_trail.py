"""What the log says, at its default level, of changes, hosts and the start."""

import json
import os
import re

import pytest

import chap
import nvme
from faults import FaultyDisk, submit_to_bdev
from jsonrpc import RpcError
from keys import add_key, dhchap_key, tls_key, write_key
from nvme import Feature
from pdu import PLAIN
from saved_state import hide, refused
from target import NQN, OTHER_NQN
from tools import run, trid

ME = f"uid {os.getuid()}, pid {os.getpid()}"


def lines(daemon, beginning):
    """Without their time and level. The daemon is stopped, so that the log is whole."""
    if daemon.started:
        daemon.stop()
    return re.findall(rf"^\[.*?\] [A-Z]+: ((?:{beginning}).*)", daemon.log, re.MULTILINE)


def null_disk(name):
    return {"name": name, "num_blocks": 8, "block_size": 512}


def test_a_change_is_one_line_with_its_caller_and_a_query_is_none(daemon):
    daemon.rpc("bdev_malloc_create", num_blocks=8, block_size=512)
    daemon.rpc("bdev_get_bdevs")
    daemon.rpc("set_bdev_qos_limit", name="Malloc0", rw_ios_per_sec=0)
    daemon.rpc("bdev_reset_iostat")
    for method in "bdev_null_delete", "bdev_get_bdevs":
        with pytest.raises(RpcError):
            daemon.rpc(method, name="absent")
    *changes, refusal = lines(daemon, ".* by ")
    assert changes == [
        f'change by {ME}: bdev_malloc_create {{"num_blocks":8,"block_size":512}} -> "Malloc0"',
        f'change by {ME}: bdev_set_qos_limit {{"name":"Malloc0","rw_ios_per_sec":0}}',
        f"change by {ME}: bdev_reset_iostat {{}}",
    ]
    assert re.match(f"refused change by {ME}: bdev_null_delete of bdev absent: .*absent", refusal)


def test_a_call_that_is_not_allowed_is_logged(make_daemon):
    daemon = make_daemon("--rpcs-allowed", "spdk_get_version")
    with pytest.raises(RpcError):
        daemon.rpc("bdev_null_create", **null_disk("a"))
    daemon.wait_for_log(f"refused call by {ME}: bdev_null_create is not in")


def test_the_parts_of_a_call_are_its_callers(daemon):
    daemon.rpc("construct_nvmf_subsystem", nqn=NQN, hosts=[OTHER_NQN])
    daemon.wait_for_log(f'change by {ME}: nvmf_subsystem_add_host .*"host":"{OTHER_NQN}"')


def test_a_change_from_a_file_names_its_line_and_a_check_is_no_change(make_daemon, tmp_path):
    call = json.dumps({"method": "bdev_null_create", "params": null_disk("a")})
    path = tmp_path / "target.json"
    path.write_text(f'{{"subsystems": [{{"subsystem": "bdev", "config": [\n\n{call}]}}]}}')
    [line] = lines(make_daemon("-c", path), "change")
    assert line.startswith(f'change by {path}:3: bdev_null_create {{"name":"a"')
    check = make_daemon("--check-config", path, start=False)
    check.spawn()
    assert check.wait() == 0 and not lines(check, "change")


def test_a_removal_that_timed_out_is_unfinished(target):
    disk = FaultyDisk(target)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn)
    disk.hang()
    submit_to_bdev(target.attach().io_queue(), disk.namespace.write(0, bytes(512)))
    refused(target, "is removed", "nvmf_subsystem_remove_host", nqn=NQN, host=target.host.nqn, timeout_ms=1)
    disk.resume()
    target.daemon.wait_for_log(
        f"WARNING: unfinished change by {ME}: nvmf_subsystem_remove_host .*{target.host.nqn}.*is removed"
    )


def test_no_secret_is_logged_wherever_it_was_put(target):
    key = dhchap_key(1)
    bare = key.split(":")[2]
    add_key(target, "host", key)
    target.rpc("keyring_file_add_key", name=key, path=str(target.daemon.directory / "host.key"))
    for secret in key, tls_key(1), bare:
        host = {"nqn": NQN, "host": target.host.nqn}
        for method, params in [
            ("nvmf_subsystem_add_host", host | {"psk": secret}),
            ("nvmf_subsystem_set_keys", host | {"dhchap_key": secret}),
            ("keyring_file_add_key", {"name": "k", "path": secret}),
            ("sock_impl_set_options", {"impl_name": "ssl", "psk_key": secret}),
            ("bdev_rbd_register_cluster", {"name": "c", "config_param": {"key": secret}, "timeout_sec": 0}),
        ]:
            refused(target, None, method, **params)
    target.rpc("construct_nvmf_subsystem", nqn=OTHER_NQN, hosts=[NQN])
    assert len(lines(target.daemon, "refused change")) == 15
    assert '"name":"DHHC-1:****' in target.daemon.log and '"hosts":"(not logged)"' in target.daemon.log
    assert bare[:12] not in target.daemon.log


def test_a_users_text_is_escaped_and_pushes_nothing_out(daemon, tmp_path):
    (directory := tmp_path / ("d" * 200) / ("e" * 200)).mkdir(parents=True)
    (path := directory / "disk").write_bytes(bytes(4096))
    (link := tmp_path / 'a"\nb').symlink_to(directory)
    daemon.rpc("bdev_aio_create", filename=str(path), name="long")
    daemon.rpc("bdev_aio_delete", name="long")
    daemon.rpc("bdev_aio_create", filename=str(link / "disk"), name="odd")
    long, _, odd = (
        json.JSONDecoder().raw_decode(line, line.index("{"))[0] for line in lines(daemon, "change")
    )
    assert long == {"filename": str(path)[:256] + "...", "name": "long"}
    assert odd == {"filename": str(link / "disk"), "name": "odd"}


@pytest.mark.once
def test_floods_are_counted_and_hide_no_change(target):
    changes, floods = 600, 3000
    for number in range(floods):
        refused(target, None, "bdev_null_delete", name="absent")
        if number < changes:
            target.host.try_connect(target.address, OTHER_NQN)
            target.host.close()
            target.rpc("bdev_null_create", **null_disk(f"disk{number}"))
    target.daemon.wait_for_log('left out .* "refused host')
    assert len(lines(target.daemon, "change by .*bdev_null_create")) == changes
    for kind, caused in ("refused host", changes), ("refused change", floods):
        tallies = lines(target.daemon, rf'left out \d+ lines? of the form "{kind}')
        assert len(lines(target.daemon, kind)) + sum(int(each.split()[2]) for each in tallies) == caused


def test_a_controller_has_one_line_each_way_and_discovery_none(target):
    target.attach_discovery()
    target.host.nqn += " at elsewhere"
    controller = target.attach()
    for _ in range(3):
        controller.io_queue()
    port = controller.admin.socket.getsockname()[1]
    who = f"{target.host.nqn.replace(' ', '?')} at TCP 127.0.0.1:{port}, controller 1 of {NQN}"
    assert lines(target.daemon, "host |discovery") == [
        f"host connected: {who}, through TCP 127.0.0.1:{target.address[1]}, with no key",
        f"host disconnected: {who}: the target is stopping",
    ]


def shut_down(target, controller):
    controller.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
    target.host.close()


def break_io_queue(target, controller):
    queue = controller.io_queue()
    queue.send(PLAIN.ic_req())
    queue.expect_termination()
    queue.wait_closed()
    target.host.close()


DEPARTURES = {
    "it shut the controller down$": shut_down,
    "its connection was closed without a shutdown$": lambda target, _: target.host.close(),
    "its connection .*; before that an I/O queue was dropped: .": break_io_queue,
    "its keep-alive timeout has passed": lambda _, ctrlr: ctrlr.set_feature(Feature.KEEP_ALIVE_TIMER, 100),
    "its listener was removed": lambda target, _: target.remove_listener(NQN, target.address),
    "the subsystem was deleted": lambda target, _: target.rpc("nvmf_delete_subsystem", nqn=NQN),
    "it was removed from the list": lambda target, _: target.rpc(
        "nvmf_subsystem_remove_host", nqn=NQN, host=target.host.nqn
    ),
}


@pytest.mark.parametrize("reason", DEPARTURES)
def test_a_departure_has_its_reason(make_target, reason):
    target = make_target(kas=1, min_kato=100)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn)
    DEPARTURES[reason](target, target.attach(kato_ms=0))
    assert re.search(f"{NQN}: {reason}", target.daemon.wait_for_log("host disconnected"))


def test_a_host_with_a_key_arrives_only_once_it_has_proved_it(target):
    key = dhchap_key(1)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, dhchap_key=add_key(target, "k", key))
    for offered in [dhchap_key(2)], [key, key]:
        queue = target.host.open(target.address)
        queue.connect(target.host.connect_command(NQN))
        for each in offered:
            assert chap.Transaction(queue, target.host.nqn, NQN, each).finish() == (each == key)
    arrival, departure = lines(target.daemon, "host (?:dis)?connected")
    assert "controller 2 " in departure and re.search("controller 2 .*, with dhchap_key 'k'$", arrival)


def test_an_arrival_by_tls_says_so(target, tmp_path):
    target.add_namespace()
    address = target.new_address()
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, psk=add_key(target, "k", tls_key(1)))
    target.add_listener(NQN, address, secure_channel=True)
    psk = write_key(tmp_path / "psk", tls_key(1))
    run("bin/nvme_identify", "--psk-path", psk, "-r", f"{trid(address)} hostnqn:{target.host.nqn}")
    target.daemon.wait_for_log("host connected: .*, with psk 'k'")


def test_a_start_sums_up_the_state_and_a_latecomer_gets_a_line(kept_target):
    target = kept_target
    target.add_namespace()
    target.export(late := target.add_bdev("aio"))
    assert not re.search("restored", target.daemon.log)
    bring_back = hide(target, late)
    assert target.daemon.wait_for_log("restored").endswith(
        "WARNING: restored 5 of 7 saved objects (bdev 1, transport 1, subsystem 1, namespace 1, listener 1); "
        "the rest wait: see framework_get_waiting\n"
    )
    bring_back()
    target.daemon.wait_for_log("namespace 2 is back")
    assert lines(target.daemon, ".* is back") == [
        f"bdev {late} is back",
        f"subsystem {NQN} namespace 2 is back",
    ]


def test_a_start_says_nothing_of_the_calls_that_it_saved(make_target, make_daemon, state):
    target = make_target(make_daemon("--state-dir", state), io_unit_size=16384, num_shared_buffers=511)
    target.add_subsystem(OTHER_NQN, admin_label="label")
    target.rpc("bdev_nvme_set_options", io_queue_requests=7, arbitration_burst=3)
    target.daemon.wait_for_log("bdev_nvme_set_options: accepted, but without effect")
    target.daemon.stop()
    before = len(target.daemon.log)
    target.restart()
    target.daemon.stop()
    log = target.daemon.log[before:]
    assert "NOTICE: restored" in log and not re.search("without effect|change by|is back", log)


def test_a_change_that_cannot_be_saved_is_unfinished_and_the_next_is_refused(kept_target, state):
    (state / "changes.log").unlink()
    (obstacle := state / "state.json.new").mkdir()
    for name, pattern in ("a", "is in effect"), ("b", "nothing was changed"):
        refused(kept_target, pattern, "bdev_null_create", **null_disk(name))
    obstacle.rmdir()
    kept_target.daemon.wait_for_log(f'unfinished change by {ME}: bdev_null_create {{"name":"a".*is in effect')
    kept_target.daemon.wait_for_log(f"refused change by {ME}: bdev_null_create of bdev b: nothing was")
