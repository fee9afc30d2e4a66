"""Editing a configuration file: what is applied, what is left alone, and what is refused."""

import fcntl
import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import chap
import keys
from daemon import BINARY
from declared import (
    FAILS_LAST,
    TCP,
    file_disk,
    host,
    key,
    listener,
    namespace,
    ram_disk,
    subsystem,
    text_of,
    viewer,
)
from faults import SlowCall, submit_to_bdev
from hung_files import HungFiles
from jsonrpc import RpcError
from nvme import DISCOVERY_NQN, DNR, Namespace, Status
from reservations import Node, Type
from target import NQN, OTHER_NQN
from waiting import DEADLINE, wait_for_value

FIXTURES = Path(__file__).parent / "fixtures"
DISK, DATA = Namespace(1, 512), b"d" * 512
ANN, BOB, EVE = (f"nqn.2025-01.test.weft:{name}" for name in ("ann", "bob", "eve"))


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def kept(make_site, state):
    return make_site("--state-dir", state)


@pytest.fixture(params=["site", "kept"])
def either(request):
    return request.getfixturevalue(request.param)


def usual(site, *extra, disk=None, ns=None, hosts=(ANN, BOB), **options):
    disk = disk or file_disk("Disk", site.image("disk"), block_size=512)
    parts = [*map(host, hosts), ns or namespace("Disk", nsid=1), listener(site.address)]
    return [disk, TCP, subsystem(**options), *parts, *extra]


def queue_of(site, name):
    return site.new_host(name).attach(site.address, NQN).io_queue()


def is_admitted(site, name, nqn=NQN):
    return site.new_host(name).try_connect(site.address, nqn).status == Status.SUCCESS


def test_a_host_that_is_taken_out_is_disconnected_and_the_others_notice_nothing(either):
    either.start(usual(either))
    ann, bob = queue_of(either, "ann"), queue_of(either, "bob")
    assert either.reload(usual(either, hosts=[ANN, EVE])) == {
        f"host {BOB}": "remove",
        f"host {EVE}": "create",
    }
    bob.wait_closed()
    ann.run(DISK.write(0, DATA))
    assert [is_admitted(either, name) for name in ("ann", "bob", "eve")] == [True, False, True]


def test_a_host_that_is_taken_out_is_gone_after_a_restart(kept):
    kept.start(usual(kept))
    identity = kept.described()["namespaces"]
    kept.daemon.kill()
    kept.start(usual(kept, hosts=[ANN]))
    assert (kept.listed(), kept.described()["namespaces"]) == ({ANN}, identity)


def test_closing_a_subsystem_disconnects_only_the_hosts_that_are_not_listed(site):
    site.start(usual(site, hosts=[], allow_any_host=True))
    ann, eve = queue_of(site, "ann"), queue_of(site, "eve")
    assert site.reload(usual(site, hosts=[ANN])) == {f"subsystem {NQN}": "change", f"host {ANN}": "create"}
    eve.wait_closed()
    ann.run(DISK.read(0, 1))


def test_keys_change_without_a_disconnection(either):
    first, second = (
        key(f"k{n}", keys.write_key(either.files / f"{n}.key", keys.dhchap_key(n))) for n in (1, 2)
    )
    either.start([first, *usual(either, host(EVE, dhchap_key="k1"))])

    def authenticate(secret):
        eve = either.new_host("eve")
        queue = eve.open(either.address)
        queue.connect(eve.connect_command(NQN))
        return chap.Transaction(queue, eve.nqn, NQN, keys.dhchap_key(secret)).finish()

    assert authenticate(1)
    steps = either.reload([second, *usual(either, host(EVE, dhchap_key="k2"))])
    assert steps == {"key k1": "remove", "key k2": "create", f"host {EVE}": "change"}
    assert len(either.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)) == 1
    assert (authenticate(1), authenticate(2)) == (False, True)


@pytest.mark.parametrize("at_start", [False, True])
def test_what_calls_have_done_stays(kept, at_start):
    kept.start(usual(kept, allow_any_host=True))
    kept.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=BOB)
    kept.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    for method, params in host(EVE), file_disk("Own", kept.image("own")), namespace("Own"):
        kept.rpc(method, **params)
    before = kept.described()
    (kept.start if at_start else kept.reload)(usual(kept, allow_any_host=True, model_number="Other"))
    assert kept.described() == before | {"model_number": "Other"}


def test_a_file_takes_over_what_calls_have_made_without_a_step(site):
    site.daemon.start()
    for method, params in usual(site, ram_disk("Ram"), namespace("Ram", read_only=True), ana_reporting=True):
        site.rpc(method, **params)
    saved = site.daemon.rpc_py("save_config").stdout
    assert site.daemon.rpc_py("apply", "-", stdin=saved).stdout == "nothing to change\n"
    site.write(
        usual(
            site, ram_disk("Ram"), namespace("Ram", nsid=2, read_only=True), hosts=[ANN], ana_reporting=True
        )
    )
    site.daemon.rpc_py("apply", site.path)
    assert site.listed() == {ANN}


def test_taking_over_keeps_protections_that_the_file_leaves_out_but_closes_a_subsystem(site):
    site.daemon.start()
    for method, params in usual(site, ns=namespace("Disk", read_only=True), allow_any_host=True):
        site.rpc(method, **params)
    site.write(usual(site))
    site.daemon.rpc_py("apply", site.path)
    assert not is_admitted(site, "eve")
    assert queue_of(site, "ann").status(DISK.write(0, DATA)) == Status.WRITE_PROTECTED | DNR


def test_a_renewed_namespace_keeps_its_identity_its_reservation_and_its_hosts(kept):
    kept.start(usual(kept, allow_any_host=True))
    holder, other = Node(kept, DISK, 1), Node(kept, DISK, 2)
    holder.register()
    assert holder.acquire(Type.EXCLUSIVE_ACCESS) == Status.SUCCESS
    identifiers = holder.controller.identifiers(1)
    disk = file_disk("Disk", kept.image("disk"), block_size=512, fallocate=True)
    assert kept.reload(usual(kept, disk=disk, allow_any_host=True)) == {
        "bdev Disk": "renew",
        "namespace 1": "renew",
    }
    assert (holder.may(), other.may(), holder.controller.identifiers(1)) == ("rw", "", identifiers)


def test_reservations_that_are_only_in_memory_are_not_lost(site):
    site.start(usual(site, allow_any_host=True))
    Node(site, DISK, 1).register()
    edited = usual(site, ns=namespace("Disk", nsid=1, read_only=True), allow_any_host=True)
    assert "would lose its reservations" in site.refusal(edited)
    site.rpc("nvmf_ns_clear_reservations", nqn=NQN, nsid=1)
    assert site.reload(edited) == {"namespace 1": "renew"}


def test_each_step_leaves_one_line_in_the_trail_and_a_dry_run_none(site):
    site.start(usual(site))
    edited = usual(site, hosts=[ANN, EVE], ns=namespace("Disk", nsid=1, read_only=True))
    site.reload(edited, dry_run=True)
    site.reload(edited)
    site.daemon.wait_for_log("change by uid .*: framework_reload")
    pattern = r"change by \S*weft.json(:\d+)? for uid \d+, pid \d+: (\w+) "
    steps = [("", "nvmf_subsystem_remove_host"), (":6", "nvmf_subsystem_add_host"), (":7", "renew")]
    assert re.findall(pattern, site.daemon.log) == steps
    assert site.daemon.log.count("framework_reload") == 1


def test_another_file_under_the_same_name_is_another_disk(either):
    either.start(usual(either))
    [before] = either.described()["namespaces"]
    steps = either.reload(usual(either, disk=file_disk("Disk", either.image("other"), block_size=512)))
    [after] = either.described()["namespaces"]
    assert steps == {"bdev Disk": "replace", "namespace 1": "replace"}
    assert before["uuid"] != after["uuid"]
    assert before["nguid"] != after["nguid"]


def test_a_file_may_get_another_bdev_name(either):
    either.start(usual(either))
    either.reload(usual(either, disk=file_disk("New", either.image("disk")), ns=namespace("New", nsid=1)))
    assert either.exports() == {1: "New"}


def test_namespaces_without_an_nsid_keep_theirs_and_their_masks_follow(either):
    def calls(*names):
        exports = [namespace(name, no_auto_visible=True) for name in names]
        masks = [viewer(1 + names.index("B"), ANN)]
        return [
            *map(ram_disk, "ABC"),
            TCP,
            subsystem(allow_any_host=True),
            *exports,
            *masks,
            listener(either.address),
        ]

    either.start(calls("A", "B"))
    assert either.reload(calls("B", "C")) == {"namespace 1": "remove", "namespace 3": "create"}
    assert either.exports() == {2: "B", 3: "C"}
    assert either.new_host("ann").attach(either.address, NQN).active_namespaces() == [2]


def test_a_ram_disk_with_data_is_never_destroyed(kept):
    kept.start(usual(kept, disk=ram_disk("Disk")))
    queue = queue_of(kept, "ann")
    queue.run(DISK.write(2047, DATA))
    assert "holds data" in kept.refusal(usual(kept, disk=ram_disk("Disk", 4096)))
    without = usual(kept)[1:-2] + usual(kept)[-1:]
    for params in {"dry_run": True}, {}:
        assert kept.reload(without, **params) == {"bdev Disk": "keep", "namespace 1": "remove"}
    assert kept.reload(usual(kept, disk=ram_disk("Disk"))) == {"namespace 1": "create"}
    assert queue.run(DISK.read(2047, 1)).data == DATA
    kept.reload(without)
    kept.start()
    assert kept.rpc("bdev_get_bdevs") == []


def test_a_disk_that_was_deleted_for_a_change_comes_back_with_its_namespace(site):
    site.start(usual(site, disk=ram_disk("Disk")))
    site.rpc("bdev_malloc_delete", name="Disk")
    site.reload(usual(site, disk=ram_disk("Disk", 4096)))
    assert site.exports() == {1: "Disk"}


def test_what_calls_have_put_in_an_objects_place_is_not_removed_with_it(site):
    site.start(usual(site))
    site.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    for method, params in ram_disk("Own"), namespace("Own", nsid=1):
        site.rpc(method, **params)
    assert site.reload([call for call in usual(site) if call != namespace("Disk", nsid=1)]) == {}


def test_what_needs_a_waiting_disk_waits_with_it(kept):
    late = file_disk("Late", kept.image("late"))
    kept.start(usual(kept, late))
    away = kept.image("late").rename(kept.files / "away")
    kept.start()
    kept.write(usual(kept, late, namespace("Late", nsid=2)))
    assert "namespace 2, it waits" in kept.daemon.rpc_py("apply").stdout
    away.rename(kept.files / "late.img")
    wait_for_value(kept.exports, {1: "Disk", 2: "Late"})


def test_remote_disks_follow_their_controller(either, target):
    target.add_namespace()
    second = target.new_address()
    target.add_listener(NQN, second)

    def calls(*addresses):
        common = {"name": "Far", "trtype": "TCP", "adrfam": "IPv4", "subnqn": NQN, "multipath": "multipath"}
        paths = [
            ("bdev_nvme_attach_controller", common | {"traddr": ip, "trsvcid": str(port)})
            for ip, port in addresses
        ]
        return [*paths, *usual(either, ns=namespace("Farn1", nsid=1))]

    either.start(calls(target.address))
    queue = queue_of(either, "ann")
    assert list(either.reload(calls(target.address, second)).values()) == ["create"]
    assert list(either.reload(calls(second)).values()) == ["remove"]
    queue.run(DISK.write(0, DATA))
    assert either.reload(calls(target.address))["namespace 1"] == "replace"
    assert queue.run(DISK.read(0, 1)).data == DATA
    assert "needs controller Far, which the file no longer has" in either.refusal(calls())
    either.daemon.stop()


def wrong_calls(site, cleanup):
    """Each with what its refusal must say."""
    taken = cleanup(socket.create_server(("127.0.0.1", 0)))
    locked = cleanup(site.image("locked").open("r+b"))
    fcntl.lockf(locked, fcntl.LOCK_EX)
    return [
        (host("not an NQN"), "not a valid NQN"),
        (host(EVE, dhchap_key="absent"), "not the name of a key"),
        (namespace("Absent", nsid=2), "Absent"),
        (namespace("Disk", nsid=2), "Disk"),
        (namespace("Disk", nsid=1, read_only=True), "already"),
        (file_disk("Absent", site.files / "absent"), "No such file"),
        (listener(taken.getsockname()), "in use"),
        (("nvmf_subsystem_add_host", {"nqn": NQN}), "host"),
        (
            ("nvmf_subsystem_allow_any_host", {"nqn": OTHER_NQN, "allow_any_host": True}),
            "no earlier call creates",
        ),
    ], file_disk("Locked", site.image("locked"))


@pytest.fixture
def cleanup(request):
    return lambda resource: request.addfinalizer(resource.close) or resource


def test_a_plan_that_cannot_work_names_its_line_and_disturbs_nobody(either, cleanup):
    either.start(usual(either))
    bob = queue_of(either, "bob")
    wrong, locked = wrong_calls(either, cleanup)
    settings = ("nvmf_set_max_subsystems", {"max_subsystems": 9})
    for call, cause in [*wrong, (locked, "lock"), (settings, "restart it")]:
        refusal = either.refusal(usual(either, ram_disk("New"), call, hosts=[ANN]))
        assert either.line_of(call) in refusal
        assert cause in refusal
        bob.run(DISK.read(0, 1))


def test_nothing_is_taken_from_under_an_object_that_stays(site):
    secret = key("k", keys.write_key(site.files / "k.key", keys.dhchap_key(1)))
    site.start(calls := [secret, *usual(site)])
    assert f"subsystem {NQN} namespace 1 needs bdev Disk" in site.refusal([secret, *usual(site)[1:]])
    site.rpc(*host(EVE)[:1], **host(EVE, dhchap_key="k")[1])
    assert f"host {EVE} uses key k" in site.refusal(calls[1:])
    assert f"host {EVE} needs that, and is not in the file" in site.refusal(calls[:3])


def test_a_start_with_a_plan_that_cannot_work_gives_no_access_but_takes_it_away(kept, cleanup):
    kept.start(usual(kept))
    for call, cause in wrong_calls(kept, cleanup)[0]:
        kept.start(
            usual(kept, host(EVE), call, hosts=[ANN])
            if call[1].get("host") != EVE
            else usual(kept, call, hosts=[ANN])
        )
        problem = kept.rpc("framework_get_reload_failure")[0]["reason"]
        assert kept.line_of(call) in problem
        assert cause in problem
        assert (kept.listed(), kept.exports()) == ({ANN}, {1: "Disk"})
        kept.reload(usual(kept))
        assert kept.listed() == {ANN, BOB}
        assert kept.rpc("framework_get_reload_failure") == []


def test_such_a_start_turns_protections_on_and_none_off(kept):
    secret = key("k", keys.write_key(kept.files / "k.key", keys.dhchap_key(1)))
    other = [subsystem(OTHER_NQN), listener(kept.address, OTHER_NQN)]
    kept.start(usual(kept, *other, allow_any_host=True))
    calls = [
        secret,
        *usual(kept, host(BOB, dhchap_key="k"), hosts=[ANN], ns=namespace("Disk", nsid=1, read_only=True)),
    ]
    calls += [subsystem(OTHER_NQN, allow_any_host=True), other[1]]
    calls.append(("nvmf_subsystem_allow_any_host", {"nqn": DISCOVERY_NQN, "allow_any_host": False}))
    kept.start([*calls, host("not an NQN")])
    assert not any(is_admitted(kept, "eve", nqn) for nqn in (NQN, OTHER_NQN, DISCOVERY_NQN))
    assert queue_of(kept, "ann").status(DISK.write(0, DATA)) == Status.WRITE_PROTECTED | DNR
    assert {"nqn": BOB, "dhchap_key": "k"} in kept.described()["hosts"]
    assert "the configuration file is not applied" in kept.daemon.rpc_py("status").stdout
    assert kept.reload(calls) == {f"subsystem {OTHER_NQN}": "change"}


def test_a_wrong_file_is_refused_by_an_empty_state(kept, state):
    kept.write([("nvmf_subsystem_add_host", {"nqn": NQN})])
    kept.daemon.args = ("--state-dir", state, "-c", kept.path)
    kept.daemon.spawn()
    assert kept.daemon.wait() == 1
    assert "weft.json:2: " in kept.daemon.log
    assert not (state / "state.json").exists()


def test_settings_and_transports_change_at_a_start(kept):
    def calls(depth):
        return [("nvmf_set_crdt", {"crdt1": depth}), (TCP[0], TCP[1] | {"max_queue_depth": depth})]

    kept.start(calls(16))
    assert "cannot change while the target runs" in kept.refusal(calls(32))
    kept.start()
    assert kept.rpc("nvmf_get_transports")[0]["max_queue_depth"] == 32
    assert kept.rpc("framework_get_config", name="nvmf")[0]["params"]["crdt1"] == 32
    assert kept.reload(calls(32)[:1]) == {"transport tcp": "keep"}
    kept.start()
    assert kept.rpc("nvmf_get_transports") == []


def test_another_file_outlasts_restarts_until_the_targets_own_is_edited(kept):
    kept.start(usual(kept))
    kept.daemon.rpc_py("apply", "-", stdin=text_of(usual(kept, hosts=[ANN])))
    for _ in range(2):
        kept.daemon.kill()
        kept.start()
        assert kept.listed() == {ANN}
    kept.start(usual(kept, hosts=[EVE]))
    assert kept.listed() == {EVE}


def test_an_edit_that_was_applied_by_hand_can_be_taken_back_at_a_start(kept):
    kept.start(usual(kept))
    kept.write(usual(kept, host(EVE)))
    kept.daemon.rpc_py("apply", kept.path)
    kept.start(usual(kept))
    assert kept.listed() == {ANN, BOB}


def test_a_state_that_names_no_file_takes_the_first_as_applied(kept, state):
    """The release before loaded a file only once, so a host that a call removed may still be in it."""
    kept.start(usual(kept))
    kept.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=BOB)
    kept.rpc("nvmf_subsystem_add_host", nqn=NQN, host=EVE)
    kept.daemon.stop()
    saved = json.loads((state / "state.json").read_text())
    del saved["applied"]
    (state / "state.json").write_text(json.dumps(saved))
    kept.start()
    assert kept.listed() == {ANN, EVE}
    kept.daemon.wait_for_log(f"host {EVE} is in the state but not in")
    kept.start(usual(kept, hosts=[BOB]))
    assert kept.listed() == {EVE}


def test_a_state_that_never_had_a_file_gets_all_of_one(kept, state):
    kept.daemon.restart("--state-dir", state)
    kept.start(usual(kept))
    assert (kept.listed(), kept.exports()) == ({ANN, BOB}, {1: "Disk"})


def test_the_stored_form_of_an_applied_file_stays_readable(kept, state):
    shutil.copytree(FIXTURES / "state-2-applied", state)
    kept.start([subsystem(), host(ANN)])
    assert (kept.listed(), kept.rpc("bdev_get_bdevs")) == ({ANN, EVE}, [])


def test_the_command_prints_the_plan_and_a_dry_run_changes_nothing(site):
    site.start(usual(site))
    site.write(usual(site, hosts=[ANN], ns=namespace("Disk", nsid=1, read_only=True)))
    before = site.snapshot()
    plan = site.daemon.rpc_py("apply", "--dry-run", site.path).stdout
    assert plan.splitlines() == [
        f"remove  subsystem {NQN} host {BOB}",
        f"renew   subsystem {NQN} namespace 1, for read_only ({site.path}:6)",
    ]
    assert site.snapshot() == before
    assert site.daemon.rpc_py("apply", site.path).stdout == plan
    assert site.listed() == {ANN}


def test_the_reload_flag_reports_the_outcome(site):
    def reload(calls):
        site.write(calls)
        command = [BINARY, "-r", site.daemon.socket_path, "-c", site.path, "--reload"]
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, check=False)

    assert "cannot reach a target" in reload([]).stderr
    site.start(usual(site))
    assert (reload(usual(site, hosts=[])).returncode, site.listed()) == (0, set())
    failed = reload(usual(site, FAILS_LAST))
    assert failed.returncode == 1
    assert site.line_of(FAILS_LAST) in failed.stderr


def test_there_must_be_a_file(daemon):
    with pytest.raises(RpcError, match="without -c"):
        daemon.rpc("framework_reload")
    with pytest.raises(RpcError, match="no whole file"):
        daemon.rpc("framework_apply")


def test_a_file_cannot_make_calls_that_the_socket_refuses(site):
    site.daemon.restart(
        "--rpcs-allowed", "spdk_get_version,rpc_get_methods,framework_apply,nvmf_create_subsystem"
    )
    site.daemon.rpc_py("apply", "-", stdin=text_of([subsystem()]))
    refused = site.daemon.rpc_py("apply", "-", stdin=text_of([subsystem(), host(EVE)]), check=False)
    assert "nvmf_subsystem_add_host is not in this target's --rpcs-allowed" in refused.stderr


def test_a_disk_that_the_file_names_by_a_relative_path_is_removed_with_it(site):
    site.start([file_disk("Disk", os.path.relpath(site.image("disk")))])
    assert site.reload([]) == {"bdev Disk": "remove"}


def test_a_namespace_may_name_its_bdev_by_uuid(kept):
    identity = "00000000-0000-0000-0000-000000000005"
    disk, export = file_disk("Disk", kept.image("disk"), uuid=identity), namespace(identity, nsid=1)
    calls = usual(kept, disk=disk, ns=export)
    kept.start([TCP])
    kept.reload(calls)
    assert kept.reload([call for call in calls if call != export]) == {"namespace 1": "remove"}
    kept.reload(calls)
    kept.start([*calls, host("not an NQN")])
    assert kept.exports() == {1: "Disk"}


@pytest.mark.parametrize("was_in_file", [False, True])
def test_a_disk_that_calls_have_made_is_never_replaced(site, was_in_file):
    site.start([call for call in usual(site) if was_in_file or call != namespace("Disk", nsid=1)])
    if was_in_file:
        site.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    for method, params in ram_disk("Own"), namespace("Own", nsid=1):
        site.rpc(method, **params)
    assert "calls have made another" in site.refusal(
        usual(site, ns=namespace("Disk", nsid=1, read_only=True))
    )
    assert site.reload(usual(site, ns=namespace("Own", nsid=1, read_only=True))) == {"namespace 1": "renew"}


def test_a_namespace_that_calls_have_made_is_not_replaced_along_with_its_disk(site):
    site.start(usual(site, ram_disk("Spare")))
    site.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    site.rpc("nvmf_subsystem_add_ns", **namespace("Spare", nsid=1)[1])
    assert "namespace 1 needs that" in site.refusal(usual(site, ram_disk("Spare", 4096)))


def test_a_renewed_namespace_keeps_what_calls_have_given_it(site):
    site.start(usual(site))
    site.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    site.rpc("nvmf_subsystem_add_ns", **namespace("Disk", nsid=1, no_auto_visible=True)[1])
    site.reload(usual(site, ns=namespace("Disk", nsid=1, read_only=True)))
    assert site.new_host("ann").attach(site.address, NQN).active_namespaces() == []


def test_a_file_that_was_swapped_is_not_renewed_under_the_old_identity(either):
    either.start(usual(either))
    [before] = either.described()["namespaces"]
    either.image("other").replace(either.image("disk"))
    with suppress(RpcError):
        either.reload(
            usual(either, disk=file_disk("Disk", either.image("disk"), block_size=512, readonly=True))
        )
    assert before["uuid"] not in [each["uuid"] for each in either.described()["namespaces"]]


def test_another_name_for_the_same_disk_does_not_drop_its_reservations(kept):
    kept.start(usual(kept, allow_any_host=True))
    Node(kept, DISK, 1).register()
    (link := kept.files / "link").symlink_to(kept.image("disk"))
    edited = usual(kept, disk=file_disk("Disk", link, block_size=512), allow_any_host=True)
    assert "would lose its reservations" in kept.refusal(edited)


def test_a_call_that_waits_since_a_start_can_be_taken_out(kept):
    kept.start(usual(kept))
    kept.start(usual(kept, FAILS_LAST))
    assert kept.reload(usual(kept)) == {FAILS_LAST[0]: "remove"}
    assert kept.rpc("framework_get_waiting") == []


def test_a_start_that_cannot_apply_a_rotation_leaves_the_old_key_working(kept):
    secrets = [key(f"k{n}", keys.write_key(kept.files / f"{n}.key", keys.dhchap_key(n))) for n in (1, 2)]
    kept.start([*secrets, *usual(kept, host(EVE, dhchap_key="k1"), hosts=[])])
    rotating = {"dhchap_key": "k2", "previous_dhchap_key": "k1"}
    kept.start([*secrets, *usual(kept, host(EVE, **rotating), hosts=["not an NQN"])])
    assert kept.described()["hosts"] == [{"nqn": EVE, **rotating}]


def test_a_misspelt_host_of_an_open_subsystem_must_still_prove_its_key(kept):
    secret = key("k", keys.write_key(kept.files / "k.key", keys.dhchap_key(1)))
    kept.start([secret, *usual(kept, host(EVE, dhchap_key="k"), hosts=[], allow_any_host=True)])
    misspelt = host(EVE, dhchapkey="k")
    kept.start([secret, *usual(kept, misspelt, hosts=[], allow_any_host=True)])
    assert kept.described()["hosts"] == [{"nqn": EVE, "dhchap_key": "k"}]
    kept.start([secret, *usual(kept, misspelt, hosts=[])])
    assert kept.described()["hosts"] == []


@pytest.fixture
def hung(kept):
    """Opening other.img stands still, in a target with the usual file."""
    files = HungFiles(kept.image("other"))
    files.run(lambda: kept.start(usual(kept)))
    return files


def begin_to_replace_the_disk(site, *extra, **options):
    """Returns once the old disk has gone."""
    site.write(usual(site, *extra, disk=file_disk("Disk", site.image("other")), **options))
    reload = SlowCall(site.daemon, "framework_reload")
    wait_for_value(lambda: site.rpc("bdev_get_bdevs"), [])
    return reload


def test_a_kill_in_the_middle_of_a_plan_leaves_the_state_as_it_was(kept, hung):
    before = kept.snapshot()
    reload = begin_to_replace_the_disk(kept, subsystem(OTHER_NQN))
    with suppress(TimeoutError, RpcError), kept.daemon.connect_rpc() as connection:
        connection.socket.settimeout(0.5)
        connection.call("bdev_null_delete", name="Absent")  # which would save whatever is unsaved
    kept.daemon.kill()
    with pytest.raises((EOFError, ConnectionError)):
        reload.result()
    kept.start(usual(kept))
    assert kept.snapshot() == before


def test_undoing_does_not_give_an_empty_ram_disk_a_lasting_identity(kept):
    kept.start(calls := usual(kept, disk=ram_disk("Disk")))
    [before] = kept.described()["namespaces"]
    assert "were undone" in kept.refusal([*calls[1:-2], calls[-1], FAILS_LAST])
    kept.start(calls)
    [after] = kept.described()["namespaces"]
    assert before["uuid"] != after["uuid"]


def test_undoing_does_not_bring_back_what_a_call_has_removed_meanwhile(site):
    files = HungFiles(site.image("other"))
    files.run(lambda: site.start(usual(site)))
    site.write(usual(site, ram_disk("First"), file_disk("New", site.image("other")), FAILS_LAST, hosts=[ANN]))
    reload = SlowCall(site.daemon, "framework_reload")
    site.daemon.wait_for_log("bdev_malloc_create")
    site.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=BOB)
    files.release(site.image("other"))
    with pytest.raises(RpcError):
        reload.result()
    assert site.listed() == {ANN}


def test_hosts_are_shut_out_before_a_subsystem_gets_a_disk(site):
    site.start(usual(site, allow_any_host=True))
    queue_of(site, "eve")
    site.reload(usual(site, ram_disk("New"), namespace("New", nsid=2)))
    site.daemon.wait_for_log("framework_reload")
    assert re.search(r"no longer admits every host(.|\n)*nvmf_subsystem_add_ns.*New", site.daemon.log)


def test_undoing_shuts_out_the_hosts_that_came_while_a_subsystem_was_open(site):
    def calls(**options):
        stack = [ram_disk("Ram"), ("bdev_error_create", {"base_name": "Ram"})]
        return [*stack, *usual(site, ns=namespace("EE_Ram", nsid=1), ana_reporting=True, **options)]

    site.start(calls())
    site.rpc("bdev_error_inject_error", name="EE_Ram", io_type="all", error_type="pending")
    submit_to_bdev(queue_of(site, "ann"), DISK.write(0, DATA))
    # The change of the ANA state waits for that write.
    site.write(
        [*calls(allow_any_host=True)[:-1], listener(site.address, ana_state="inaccessible"), FAILS_LAST]
    )
    reload = SlowCall(site.daemon, "framework_reload")
    wait_for_value(lambda: site.described()["allow_any_host"], True)
    eve = queue_of(site, "eve")
    site.rpc("bdev_error_resume_pending", name="EE_Ram")
    with pytest.raises(RpcError):
        reload.result()
    eve.wait_closed()
