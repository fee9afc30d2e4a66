"""Mirrors in saved states and in configuration files."""

import json
import os

import pytest

from arrays import (
    EMPTY,
    array,
    create,
    data,
    ledgers,
    names,
    open_file,
    open_files,
    patch,
    settle,
    start_afresh,
    states,
    stored,
    wait_for_states,
)
from chain import Chain
from saved_state import crash, hide, wait_for_reason, waiting
from target import KIB, MIB, NQN
from volumes import Disk, attach, content_of, put
from waiting import wait_for_value, wait_until

both = pytest.mark.parametrize("superblock", [False, True], ids=["ledger", "superblock"])


def saved(target):
    calls = target.rpc("framework_get_config", name="bdev")
    [params] = [call["params"] for call in calls if call["method"] == "bdev_raid_create"]
    return params


def again(target, disk):
    """The same namespace, after a restart."""
    wait_until(lambda: target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"], "the namespace")
    return Disk(target.attach(), disk.namespace)


@both
def test_the_state_follows_the_bases(kept_target, state, superblock):
    target = kept_target
    target.rpc("bdev_raid_set_options", base_timeout_ms=20000, process_window_size_kb=256)
    disk = attach(target, create(target, open_files(target, "a", "b"), superblock=superblock))
    disk.write(0, data(1))
    uuid = array(target)["uuid"]
    target.rpc("bdev_aio_delete", name="a")
    assert saved(target)["base_bdevs"] == ["removed_base_bdev_0", "b"]
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=open_file(target, "c"))
    settle(target)
    target.rpc("bdev_raid_remove_base_bdev", name="b")
    assert saved(target)["base_bdevs"] == ["c", EMPTY]

    assert [call["params"]["name"] for call in target.rpc("framework_get_config", name="bdev")[1:-1]] == [
        *"bcR"
    ]
    before = saved(target)
    crash(target)
    assert saved(target) == before and waiting(target) == []
    assert target.rpc("framework_get_config", name="bdev")[0]["params"]["base_timeout_ms"] == 20000
    assert (array(target)["uuid"], states(target)) == (uuid, ["in_sync", "empty"])
    assert again(target, disk).read(0, 64 * KIB) == data(1)
    assert len(ledgers(state)) == (not superblock)

    target.rpc("bdev_aio_delete", name="c")
    assert array(target) is None and target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"] == []


@both
def test_a_base_that_dies_takes_nothing_with_it(kept_target, superblock):
    target = kept_target
    disk = attach(target, create(target, open_files(target, "a", "b"), superblock=superblock))
    disk.write(0, data(1))
    os.truncate(target.file_of("a"), 0)
    target.rpc("bdev_aio_rescan", name="a")
    disk.write(0, data(2))
    assert (waiting(target), states(target)) == (["bdev_aio_create"], ["absent", "in_sync"])
    crash(target)
    assert waiting(target) == ["bdev_aio_create"]
    assert again(target, disk).read(0, 64 * KIB) == data(2)


@pytest.mark.once
def test_a_ledger_lets_a_mirror_start_without_a_base_that_died_meanwhile(kept_target):
    target = kept_target
    disk = attach(target, create(target, open_files(target, "a", "b")))
    disk.write(0, data(1))
    bring_back = hide(target, "a")
    target.daemon.wait_for_log("array R waits: it lacks bdev a; after 5 s it starts")
    disk = again(target, disk)
    assert disk.read(0, 64 * KIB) == data(1)
    disk.write(0, data(2))
    bring_back()
    settle(target)
    assert stored(target, "a") == data(2)


def test_a_superblock_cannot_tell_so_its_namespace_says_what_to_do(kept_target):
    target = kept_target
    disk = attach(target, create(target, open_files(target, "a", "b"), superblock=True))
    disk.write(0, data(1))
    bring_back = hide(target, "a")
    wait_for_reason(target, f"subsystem {NQN} namespace 1", "may hold newer data", "bdev_raid_start R")
    target.rpc("bdev_raid_start", name="R")
    again(target, disk).write(0, data(2))
    bring_back()
    settle(target)
    assert stored(target, "a", MIB) == data(2)


def test_a_mirror_whose_last_base_is_lost_comes_back_with_it(kept_target):
    target = kept_target
    disk = attach(target, create(target, open_files(target, "a", "b")))
    disk.write(0, data(1))
    target.rpc("bdev_raid_remove_base_bdev", name="a")
    content = target.file_of("b").read_bytes()
    os.truncate(target.file_of("b"), 0)
    target.rpc("bdev_aio_rescan", name="b")
    wait_for_reason(target, f"subsystem {NQN} namespace 1", "it lacks bdev b")
    patch(target, "b", 0, content)
    target.rpc("bdev_accept_storage", name="b")
    assert again(target, disk).read(0, 64 * KIB) == data(1)
    target.daemon.wait_for_log("array R is online")
    assert "bdev R is back" not in target.daemon.log.split("array R is online")[0]


@both
def test_a_rebuild_goes_on_after_a_restart(kept_target, superblock):
    target, size = kept_target, 80 * MIB
    content = data(1, MIB) * 79
    patch(target, open_file(target, "a", size), MIB * superblock, content)
    create(target, ["a", EMPTY], superblock=superblock)
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=48)
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=open_file(target, "b", size))
    wait_until(lambda: array(target)["mirror"]["copied_bytes"] > 34 * MIB, "the first region")
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=1)
    target.restart()
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=0)
    settle(target)
    assert array(target)["mirror"]["copied_bytes"] <= size - 32 * MIB
    assert stored(target, "b", MIB * superblock, len(content)) == content


@both
def test_only_a_mirror_that_is_all_in_memory_is_another_disk_after_a_restart(kept_target, state, superblock):
    target = kept_target
    create(target, [target.add_bdev("malloc"), "malloc1"], superblock=superblock)
    target.add_bdev("malloc")
    uuid = array(target)["uuid"]
    crash(target)
    assert array(target)["uuid"] not in (uuid, None) and array(target)["state"] == "online"
    assert not (state / "mirrors").exists()

    uuid = array(target)["uuid"]
    put(target, "R", 0, data(1))
    target.rpc("bdev_raid_remove_base_bdev", name="malloc0")
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=open_file(target, "a"))
    settle(target)
    crash(target)
    if superblock:
        target.rpc("bdev_raid_start", name="R")
    assert (array(target)["uuid"], content_of(target, "R", 64 * KIB)) == (uuid, data(1))
    settle(target)
    assert names(target) == ["a", "malloc1"]


@both
@pytest.mark.parametrize("keeps_state", [False, True])
def test_a_store_on_a_mirror_comes_back(make_target, make_daemon, state, superblock, keeps_state):
    target = make_target(make_daemon(*["--state-dir", state] * keeps_state))
    create(target, open_files(target, "a", "b", size=32 * MIB), superblock=superblock)
    target.rpc("bdev_lvol_create_lvstore", bdev_name="R", lvs_name="s", cluster_sz=MIB)
    target.rpc("bdev_lvol_create", lvs_name="s", lvol_name="v", size_in_mib=4)
    put(target, "s/v", 0, data(1))
    if keeps_state:
        crash(target)
    else:
        start_afresh(target)
        open_files(target, "a", "b")
        if not superblock:
            create(target, ["a", "b"])
    assert content_of(target, "s/v", 64 * KIB) == data(1)
    target.rpc("bdev_raid_remove_base_bdev", name="a")
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev="a")
    settle(target)


def test_a_replica_on_another_target_is_taken_back_when_it_is_attached_again(kept_target, make_target):
    target = kept_target
    chain = Chain(target, make_target())
    [remote] = chain.attach(ctrlr_loss_timeout_sec=1, reconnect_delay_sec=1)
    disk = attach(target, create(target, [open_file(target, "a"), remote], superblock=True))
    disk.write(0, data(1, MIB))
    settle(target)
    chain.crash_back()
    disk.write(2 * MIB, data(2))
    wait_for_states(target, "in_sync", "absent")
    crash(target)
    assert again(target, disk).read(2 * MIB, 64 * KIB) == data(2)
    chain.back.restart()
    settle(target)
    assert stored(chain.back, chain.disk, 3 * MIB) == data(2)
    chain.finish()


@both
def test_a_file_creates_its_mirror_at_each_start_and_calls_may_change_it(make_daemon, tmp_path, superblock):
    def write(*bases, exports=True):
        calls = [
            *(
                ("bdev_aio_create", {"name": n, "filename": str(tmp_path / n), "block_size": 512})
                for n in "abc"
            ),
            (
                "bdev_raid_create",
                {"name": "R", "raid_level": "1", "base_bdevs": bases, "superblock": superblock},
            ),
            ("bdev_passthru_create", {"name": "P", "base_bdev_name": "R"}),
        ][: None if exports else 3]
        config = [{"method": method, "params": params} for method, params in calls]
        path.write_text(json.dumps({"subsystems": [{"subsystem": "bdev", "config": config}]}))

    def check():
        checker = make_daemon("--check-config", path, start=False)
        checker.spawn()
        return checker.wait(), checker.log

    path = tmp_path / "config.json"
    for name in "abc":
        (tmp_path / name).write_bytes(bytes(4 * MIB))
    write("a", "typo")
    status, log = check()
    assert status == 1 and "it lacks bdev typo" in log and "--json-ignore-init-errors" in log
    write("a", "b")
    assert check()[0] == 0
    assert (tmp_path / "a").read_bytes() == bytes(4 * MIB)

    daemon = make_daemon("-c", path)
    uuid = array(daemon)["uuid"]
    daemon.restart()
    assert array(daemon)["uuid"] == uuid
    daemon.rpc("bdev_raid_remove_base_bdev", name="a")
    daemon.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev="c")
    settle(daemon)
    for bases in ("a", "b"), ("c", "b"):
        write(*bases)
        daemon.rpc_py("apply", path)
        assert (array(daemon)["uuid"], names(daemon)) == (uuid, ["c", "b"])
    write(exports=False)
    daemon.rpc_py("apply", path)
    wait_for_value(lambda: array(daemon), None)
