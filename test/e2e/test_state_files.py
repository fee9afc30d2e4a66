"""The files of a state directory: the log, edits, and each format that a release has written."""

import json
import random
import re
import shutil
from functools import partial

import pytest

from jsonrpc import RpcError
from keys import add_key, dhchap_key, tls_key, write_key
from nvme import DISCOVERY_NQN, MUST_AUTHENTICATE
from saved_state import crash, failure_to_start, snapshot, waiting
from stored import FIXTURES, UUID, Site
from target import NQN, OTHER_NQN, listen_address
from waiting import wait_for_value

SMALL = {"num_blocks": 2048, "block_size": 512}


@pytest.fixture
def target(kept_target):
    return kept_target


def names(daemon):
    return [bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")]


def edit(state, change):
    """As an editor or jq would leave it: indented, and with the text unescaped."""
    document = json.loads((state / "state.json").read_text())
    change({each["subsystem"]: each["config"] for each in reversed(document["subsystems"])})
    (state / "state.json").write_text(json.dumps(document, indent=2, ensure_ascii=False))


def test_a_change_writes_the_same_however_much_there_is(target, state):
    def written_by_a_change():
        crash(target)
        whole = (state / "state.json").read_bytes()
        target.rpc("bdev_null_create", name="one", uuid="11111111-1111-4111-8111-111111111111", **SMALL)
        target.rpc("bdev_null_delete", name="one")
        assert (state / "state.json").read_bytes() == whole
        return (state / "changes.log").read_text().splitlines()[1:]

    among_few = written_by_a_change()
    for _ in range(300):
        target.add_bdev("null")
    assert written_by_a_change() == among_few
    assert len(among_few) == 2


@pytest.mark.once
def test_the_log_is_folded_as_it_grows_and_at_a_stop(target, state):
    sizes = []
    for _ in range(300):
        target.rpc("bdev_null_create", name="é" * 120, **SMALL)
        target.rpc("bdev_null_delete", name="é" * 120)
        sizes.append(sum(path.stat().st_size for path in state.glob("*.log")))
    assert sizes != sorted(sizes)
    assert max(sizes) <= 256 << 10
    target.add_bdev("null")
    target.daemon.stop()
    assert [path.name for path in state.iterdir()] == ["state.json"]
    assert "null0" in (state / "state.json").read_text()


@pytest.fixture
def log(target, state):
    """Of a target that was killed. After the header, its lines make null0, null1 and null2."""
    crash(target)
    for _ in range(3):
        target.add_bdev("null")
    target.daemon.kill()
    return state / "changes.log"


@pytest.mark.parametrize(
    "tear",
    [
        lambda line: line[:-9],
        lambda line: line[:1],
        lambda line: bytes(len(line)),
        lambda line: b"\n\n" + line[2:],
    ],
    ids=["short", "one-byte", "zeroes", "line-feeds"],
)
def test_a_torn_last_change_is_left_out(target, log, tear):
    *whole, last = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(whole) + tear(last))
    target.restart()
    assert names(target.daemon) == ["null0", "null1"]
    target.daemon.wait_for_log("changes.log:4: left out a change")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace("null1", "nuII1"), "changes.log:3: this line is damaged"),
        (lambda text: re.sub("null([12])", r"nuII\1", text), "changes.log:3: this line is damaged"),
        (lambda text: text.replace("generation", "GENERATION"), "changes.log:1: this line is damaged"),
        (lambda text: text.replace("\n", "\r\n"), "changes.log:1: this line is damaged"),
        (lambda text: "", "changes.log is damaged"),
    ],
    ids=["middle", "last-two", "header", "line-ends", "empty"],
)
def test_other_damage_stops_the_start_and_is_left_as_it_is(target, state, log, spoil, message):
    log.write_bytes(spoil(log.read_text()).encode())
    files = {path: path.read_bytes() for path in state.iterdir()}
    assert message in failure_to_start(target.daemon)
    assert {path: path.read_bytes() for path in state.iterdir()} == files


def test_a_log_that_was_folded_already_is_not_applied_again(target, log):
    stale = log.read_bytes()
    target.restart()
    target.rpc("bdev_null_delete", name="null1")
    target.daemon.stop()
    log.write_bytes(stale)
    target.restart()
    assert names(target.daemon) == ["null0", "null2"]


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_log_is_not_applied_to_an_earlier_state_or_to_none(target, state, is_missing):
    earlier = (state / "state.json").read_bytes()
    crash(target)
    target.add_bdev("null")
    target.daemon.kill()
    (state / "state.json").write_bytes(earlier)
    if is_missing:
        (state / "state.json").unlink()
    assert "which is not the one beside it" in failure_to_start(target.daemon)


def test_a_log_that_is_taken_away_under_the_target_loses_nothing(target, state):
    target.add_bdev("null")
    (state / "changes.log").unlink()
    target.add_bdev("null")
    (state / "changes.log").write_text("")
    target.add_bdev("null")
    crash(target)
    assert len(names(target.daemon)) == 3


def test_an_edit_after_a_kill_stands_unless_the_log_changes_that_object(target, state):
    for name in "é", "edited":
        target.rpc("bdev_null_create", name=name, **SMALL)
    crash(target)
    target.rpc("bdev_null_resize", name="é", new_size=2)
    target.daemon.kill()
    unedited = (state / "state.json").read_bytes()
    edit(state, lambda sections: sections["bdev"][0]["params"].update(num_blocks=8))
    assert "this changes bdev é, which has since been edited" in failure_to_start(target.daemon)
    (state / "state.json").write_bytes(unedited)
    edit(state, lambda sections: sections["bdev"][1]["params"].update(num_blocks=8))
    target.restart()
    assert [bdev["num_blocks"] for bdev in target.rpc("bdev_get_bdevs")] == [4096, 8]


def test_calls_that_are_added_by_hand_are_saved_with_what_they_left_out(target, state):
    def add(sections):
        sections["bdev"] += [
            {"method": "bdev_malloc_create", "params": SMALL | {"uuid": UUID[:-1] + n}} for n in "01"
        ]
        sections["nvmf"] += [
            {"method": "nvmf_subsystem_add_ns", "params": {"nqn": NQN, "namespace": {"bdev_name": name}}}
            for name in ("Malloc1", "Malloc0")
        ]

    target.daemon.stop()
    edit(state, add)
    target.restart()
    before = target.rpc("nvmf_get_subsystems", nqn=NQN)
    assert [each["bdev_name"] for each in before[0]["namespaces"]] == ["Malloc1", "Malloc0"]
    crash(target)
    assert (target.rpc("nvmf_get_subsystems", nqn=NQN), waiting(target)) == (before, [])
    assert len(names(target.daemon)) == 2


def test_an_added_call_that_had_to_wait_survives_a_kill_once_it_has_run(target, state):
    bdev = target.add_bdev("aio")
    target.daemon.stop()
    call = {"method": "nvmf_subsystem_add_ns", "params": {"nqn": NQN, "namespace": {"bdev_name": bdev}}}
    edit(state, lambda sections: sections["nvmf"].append(call))
    away = target.file_of(bdev).rename(target.file_of("away"))
    target.restart()
    away.rename(target.file_of(bdev))
    wait_for_value(lambda: waiting(target), [])
    target.add_bdev("null")
    crash(target)
    assert (target.attach().active_namespaces(), waiting(target)) == ([1], [])


def test_an_object_cannot_be_created_twice(target, state):
    target.add_bdev("null")
    target.daemon.stop()
    edit(state, lambda sections: sections["bdev"].append(sections["bdev"][0]))
    assert "an earlier call is about bdev null0" in failure_to_start(target.daemon)


def test_a_host_whose_key_is_edited_out_still_needs_it(target, state):
    key = add_key(target, "key", dhchap_key(1))
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, dhchap_key=key)
    target.daemon.stop()
    edit(state, lambda sections: sections["keyring"].clear())
    target.restart()
    assert [call["params"]["removed"] for call in snapshot(target)[1]] == [True]
    assert target.host.try_connect(target.address, NQN).result & MUST_AUTHENTICATE


def test_a_listener_on_a_missing_interface_waits_and_can_be_removed(target, state):
    params = {"nqn": NQN, "listen_address": listen_address(("fe80::5%absent0", 4420))}
    target.daemon.stop()
    edit(
        state,
        lambda sections: sections["nvmf"].append({"method": "nvmf_subsystem_add_listener", "params": params}),
    )
    target.restart()
    assert waiting(target) == ["nvmf_subsystem_add_listener"]
    target.rpc("nvmf_subsystem_remove_listener", **params)
    crash(target)
    assert waiting(target) == []


def test_opening_discovery_again_keeps_its_hosts_and_listeners(target):
    target.add_listener(DISCOVERY_NQN, target.address)
    target.rpc("nvmf_subsystem_add_host", nqn=DISCOVERY_NQN, host=target.host.nqn)
    before = snapshot(target)
    for allow in False, True:
        target.rpc("nvmf_subsystem_allow_any_host", nqn=DISCOVERY_NQN, allow_any_host=allow)
    crash(target)
    assert snapshot(target) == before


def test_bdevs_that_stand_on_each_other_wait_and_can_be_deleted(target, state):
    def passthru(name, base):
        return {"method": "bdev_passthru_create", "params": {"name": name, "base_bdev_name": base}}

    target.daemon.stop()
    edit(state, lambda sections: sections["bdev"].extend([passthru(*pair) for pair in ("ab", "ba", "cc")]))
    target.restart()
    assert len(waiting(target)) == 3
    for name in "ac":
        target.rpc("bdev_passthru_delete", name=name)
    crash(target)
    assert waiting(target) == []


def start_from(fixture, make_daemon, state, amend=lambda text: text):
    """The keys and the second disk that the fixtures name are made here; gone.img is missing."""
    site = Site(make_daemon("--state-dir", state, start=False))
    shutil.copytree(FIXTURES / fixture, state)
    write_key(site.daemon.directory / "chap.key", dhchap_key(1))
    write_key(site.daemon.directory / "tls.key", tls_key(1))
    (state / "state.json").write_text(amend(site.text(f"{fixture}/state.json")))
    site.daemon.start()
    return site


def all_calls(daemon):
    sections = [each["subsystem"] for each in daemon.rpc("framework_get_subsystems")]
    calls = [call for name in sections for call in daemon.rpc("framework_get_config", name=name)]
    return spell(calls)


def spell(calls):
    return sorted(json.dumps([call["method"], call.get("params")], sort_keys=True) for call in calls)


def test_every_kind_of_object_in_version_1_comes_back(make_daemon, state):
    site = start_from("state-1-every-kind", make_daemon, state)
    written = json.loads(site.text("state-1-every-kind/state.json"))
    calls = [call for each in written["subsystems"] for call in each["config"]]
    for call in calls:
        if call.get("params", {}).get("filename") in map(str, site.disks):
            call["params"]["space"] = "keep"  # they are full, and the false fallocate decides nothing
    for _ in range(2):
        assert all_calls(site.daemon) == spell(calls)
        assert [each["method"] for each in site.daemon.rpc("framework_get_waiting")] == [
            "bdev_aio_create",
            "bdev_nvme_attach_controller",
            "nvmf_subsystem_add_ns",
            "nvmf_subsystem_add_ns",
        ]
        storage = json.loads((state / "state.json").read_text())["storage"]
        assert storage["Farn1"] == {"id": f"UUID {written['nvme_uuids']['Farn1']}"}
        site.daemon.kill()
        site.daemon.start()


def test_clashes_that_version_1_let_in_go_to_what_was_in_effect(make_daemon, state):
    """A bdev took gonep1 from a split, a split took basep1 from a bdev, and a namespace took a RAID's b."""
    own_file = partial(re.sub, r'gone(?=\.img","name":"a")', "a")
    site = start_from("state-1-clashes", make_daemon, state, own_file)
    for name in "gone.img", "a.img":
        (site.daemon.directory / name).write_bytes(bytes(1 << 20))
    for _ in range(2):
        wait_for_value(lambda: {"gone", "a"} <= set(names(site.daemon)), True)
        [subsystem] = site.daemon.rpc("nvmf_get_subsystems", nqn=NQN)
        assert {each["nsid"]: each["bdev_name"] for each in subsystem["namespaces"]} == {3: "b"}
        products = {bdev["name"]: bdev["product_name"] for bdev in site.daemon.rpc("bdev_get_bdevs")}
        assert (products["gonep1"], products["basep1"]) == ("Null disk", "Split Disk")
        wait_for_value(lambda: reason_of("bdev R", site.daemon).count("in use by namespace 3"), 1)
        assert "is not the part of split gone" in reason_of(f"subsystem {NQN} namespace 1", site.daemon)
        site.daemon.kill()
        site.daemon.start()


def test_of_two_bdevs_that_version_1_let_onto_one_file_one_waits_and_says_why(make_daemon, state):
    daemon = start_from("state-1-clashes", make_daemon, state).daemon
    (daemon.directory / "whole").write_bytes(bytes(1 << 20))
    (daemon.directory / "whole").rename(daemon.directory / "gone.img")
    daemon.restart()
    wait_for_value(lambda: "gone.img is in use by bdev gone" in reason_of("bdev a", daemon), True)
    assert "gone" in names(daemon)


def reason_of(name, daemon):
    return next(each["reason"] for each in daemon.rpc("framework_get_waiting") if each["object"] == name)


def test_a_directory_of_version_2_loads_with_its_log(make_daemon, state):
    daemon = start_from("state-2", make_daemon, state).daemon
    # A slow attempt is overtaken by the next, so the order is not fixed.
    sizes = {bdev["name"]: bdev["num_blocks"] for bdev in daemon.rpc("bdev_get_bdevs")}
    assert sizes == {"Resized": 4096, "Added": 2048}
    [subsystem] = daemon.rpc("nvmf_get_subsystems", nqn=NQN)
    assert [(each["nsid"], each["bdev_name"]) for each in subsystem["namespaces"]] == [(2, "Added")]


def random_call(target, rng, addresses):
    """Few names, so that calls often meet what earlier ones made."""
    bdev, other = (rng.choice(["a", "b", "c", "ap0", "ap1", "EE_b"]) for _ in range(2))
    nqn, host, nsid = (
        rng.choice([NQN, NQN, OTHER_NQN, DISCOVERY_NQN]),
        rng.choice([NQN, OTHER_NQN]),
        rng.randint(1, 2),
    )
    listener = {"nqn": nqn, "listen_address": listen_address(rng.choice(addresses))}
    key, limit = rng.choice(["k1", "k2"]), rng.choice([0, 5000])
    makers = [
        ("bdev_null_create", {"name": bdev, **SMALL}),
        ("bdev_split_create", {"base_bdev": "a", "split_count": 2}),
        ("bdev_error_create", {"base_name": "b"}),
        ("bdev_passthru_create", {"name": bdev, "base_bdev_name": other}),
        (
            "bdev_raid_create",
            {"name": "c", "raid_level": "0", "strip_size_kb": 4, "base_bdevs": [bdev, other]},
        ),
        ("bdev_null_resize", {"name": bdev, "new_size": rng.randint(1, 3)}),
        ("bdev_set_qos_limit", {"name": bdev, "rw_ios_per_sec": limit}),
        ("nvmf_create_subsystem", {"nqn": nqn, "ana_reporting": True, "max_namespaces": 2}),
        ("nvmf_subsystem_add_ns", {"nqn": nqn, "namespace": {"bdev_name": bdev, "no_auto_visible": True}}),
        ("nvmf_ns_add_host", {"nqn": nqn, "nsid": nsid, "host": host}),
        ("nvmf_subsystem_set_ns_ana_group", {"nqn": nqn, "nsid": nsid, "anagrpid": rng.randint(1, 2)}),
        ("nvmf_subsystem_add_listener", listener),
        ("nvmf_subsystem_listener_set_ana_state", listener | {"ana_state": "inaccessible", "anagrpid": nsid}),
        ("keyring_file_add_key", {"name": key, "path": str(target.daemon.directory / "key.key")}),
        ("nvmf_subsystem_add_host", {"nqn": nqn, "host": host, "dhchap_key": key}),
        ("nvmf_subsystem_set_keys", {"nqn": nqn, "host": host, "dhchap_key": key}),
        ("nvmf_subsystem_set_host_qos_limit", {"nqn": nqn, "host": host, "rw_ios_per_sec": limit}),
        ("nvmf_subsystem_allow_any_host", {"nqn": nqn, "allow_any_host": bool(limit)}),
    ]
    removers = [
        *((f"bdev_{kind}_delete", {"name": bdev}) for kind in ("null", "passthru", "raid", "error")),
        ("bdev_split_delete", {"base_bdev": "a"}),
        ("nvmf_delete_subsystem", {"nqn": nqn}),
        ("nvmf_subsystem_remove_ns", {"nqn": nqn, "nsid": nsid}),
        ("nvmf_ns_remove_host", {"nqn": nqn, "nsid": nsid, "host": host}),
        ("nvmf_subsystem_remove_listener", listener),
        ("nvmf_subsystem_remove_host", {"nqn": nqn, "host": host}),
        ("keyring_file_remove_key", {"name": key}),
    ]
    return rng.choice(makers * 2 + removers)


def in_effect(target):
    """From the queries, which know nothing of the table of objects."""
    subsystems = target.rpc("nvmf_get_subsystems")
    listeners = [target.rpc("nvmf_subsystem_get_listeners", nqn=each["nqn"]) for each in subsystems]
    return subsystems, listeners, target.rpc("bdev_get_bdevs"), target.rpc("keyring_get_keys")


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_after_any_calls_changes_nothing_that_the_queries_show(target, seed):
    rng, addresses, accepted = random.Random(seed), [target.address, target.new_address()], set()
    add_key(target, "key", dhchap_key(1))
    for _ in range(6):
        for _ in range(150):
            method, params = random_call(target, rng, addresses)
            try:
                target.rpc(method, **params)
                accepted.add(method)
            except RpcError as error:
                assert "saved" not in str(error)
        before = in_effect(target), snapshot(target)
        crash(target)
        assert ((in_effect(target), snapshot(target)), waiting(target)) == (before, [])
    assert len(accepted) > 20
