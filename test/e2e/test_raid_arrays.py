"""Arrays of every level: their states, their superblocks, and what they refuse."""

import json
import lzma
import os
import struct
from pathlib import Path

import pytest

from arrays import (
    EMPTY,
    NIL,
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
)
from jsonrpc import RpcError
from pdu import digest
from saved_state import crash, refused, wait_for_reason
from target import KIB, MIB
from volumes import content_of, put
from waiting import wait_for_value

LEVELS = ["raid0", "concat", "raid1"]
FIXTURES = Path(__file__).parent / "fixtures"


def ram(target, name, **options):
    return target.rpc("bdev_malloc_create", name=name, num_blocks=8192, block_size=512, **options)


def error_of(target, method, /, **params):
    with pytest.raises(RpcError) as caught:
        target.rpc(method, **params)
    return caught.value.code, caught.value.message


def superblock_size(target, name):
    return struct.unpack_from("<Q", stored(target, name), 104)[0] * 512


@pytest.mark.parametrize(("level", "superblock"), [("raid0", False), ("concat", True), ("raid1", False)])
def test_an_array_waits_for_its_bases_and_goes_with_the_last(target, level, superblock):
    create(target, ["a", "b"], level, superblock=superblock)
    ram(target, "a")
    waiting = array(target)
    assert (waiting["state"], waiting["num_base_bdevs_discovered"]) == ("configuring", 1)
    assert "it lacks bdev b" in waiting["reason"]
    assert target.rpc("bdev_raid_get_bdevs", category="configuring") == [waiting]
    assert target.rpc("bdev_raid_get_bdevs", category="online") == []
    target.daemon.wait_for_log("array R waits: it lacks bdev b")
    refused(target, "in use by array R", "bdev_passthru_create", name="P", base_bdev_name="a")
    refused(target, "array R, which waits", "bdev_null_create", name="R", num_blocks=8, block_size=512)
    refused(target, "its array is not online: it lacks bdev b", "bdev_get_bdevs", name="R")

    ram(target, "b")
    assert array(target)["state"] == "online"
    target.rpc("bdev_malloc_delete", name="a")
    after = array(target)
    assert after["state"] == ("online" if level == "raid1" else "offline")
    assert (after["num_base_bdevs_operational"], names(target)) == (1, [None, "b"])
    assert after["base_bdevs_list"][0]["uuid"] == NIL
    target.rpc("bdev_malloc_delete", name="b")
    assert array(target) is None
    assert not target.daemon.records.exists()


def test_bases_come_and_go_while_it_is_configuring(target):
    create(target, ["a", ram(target, "b"), ram(target, "c")])
    target.rpc("bdev_raid_remove_base_bdev", name="b")
    uuid = target.rpc("bdev_get_bdevs", name=ram(target, "a"))[0]["uuid"]
    assert (array(target)["state"], names(target)) == ("configuring", ["a", None, "c"])
    target.rpc("bdev_malloc_delete", name="a")
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev="b")
    ram(target, "other", uuid=uuid)
    assert (array(target)["state"], names(target)) == ("online", ["other", "b", "c"])


def test_an_array_that_cannot_start_says_why_and_is_saved_so(kept_target):
    target = kept_target
    create(target, [ram(target, "a"), "wide"])
    target.rpc("bdev_null_create", name="wide", num_blocks=1024, block_size=4096)
    crash(target)
    assert "must have one block size" in array(target)["reason"]


@pytest.mark.once
def test_errors_are_spdks(target):
    create(target, [ram(target, "a"), ram(target, "b")])
    spare, small = ram(target, "spare"), target.add_bdev("malloc", MIB)

    def creating(**params):
        usual = {"name": "S", "raid_level": "1", "base_bdevs": ["x", "y"]}
        return error_of(target, "bdev_raid_create", **usual | params)

    def adding(base, raid="R"):
        return error_of(target, "bdev_raid_add_base_bdev", raid_bdev=raid, base_bdev=base)

    assert creating(name="R") == (-17, "Failed to create RAID bdev R: File exists")
    assert creating(name="a")[0] == -17
    assert creating(base_bdevs=["a", "y"])[0] == -16
    for bad in (
        {"strip_size_kb": 4},
        {"name": "n" * 64},
        {"raid_level": "0"},
        {"raid_level": "0", "strip_size_kb": 4, "assemble": True},
    ):
        assert creating(**bad)[0] == -22
    for bases in (["x"], ["x", "x"], ["x", ""], ["x", "S"], [spare, small, "n" * 256]):
        assert creating(base_bdevs=bases)[0] == -22
    assert [each["name"] for each in target.rpc("bdev_raid_get_bdevs", category="all")] == ["R"]

    assert adding(spare, "S") == (-19, "raid bdev S is not found in config")
    assert adding(spare) == (-22, "Failed to add base bdev spare to RAID bdev R: Invalid argument")
    removal = "Failed to remove base bdev from raid bdev"
    assert error_of(target, "bdev_raid_remove_base_bdev", name=spare) == (-19, removal)
    target.rpc("bdev_raid_remove_base_bdev", name="a")
    assert error_of(target, "bdev_raid_remove_base_bdev", name="b") == (-16, removal)
    assert (adding(small)[0], adding("nothing")[0]) == (-22, -19)
    assert error_of(target, "bdev_raid_set_options", process_window_size_kb=0)[0] == -22
    assert error_of(target, "bdev_raid_delete", name="S") == (-19, "raid bdev S not found")
    refused(target, "online already", "bdev_raid_start", name="R")
    assert states(target) == ["empty", "in_sync"]


@pytest.mark.parametrize("level", LEVELS)
def test_a_superblock_assembles_its_array_in_any_order_and_under_any_names(target, level):
    create(target, open_files(target, "a", "b"), level, superblock=True)
    before, content = array(target), data(1, 128 * KIB)
    assert [slot["data_offset"] for slot in before["base_bdevs_list"]] == [2048, 2048]
    put(target, "R", 0, content)
    assert stored(target, "a", MIB, 4 * KIB) == content[: 4 * KIB]

    start_afresh(target)
    target.file_of("b").rename(target.file_of("second"))
    open_file(target, "second", uuid=before["base_bdevs_list"][1]["uuid"])
    assert array(target)["state"] == "configuring"
    assert before["base_bdevs_list"][0]["uuid"] in array(target)["reason"]
    open_file(target, "a")
    assert (array(target)["uuid"], names(target)) == (before["uuid"], ["a", "second"])
    assert content_of(target, "R", len(content)) == content

    target.crash_and_reload()
    assert content_of(target, "R", len(content)) == content
    target.rpc("bdev_raid_delete", name="R", clear_sb=True)
    assert [stored(target, name) for name in ("a", "second")] == [bytes(64 * KIB)] * 2


@pytest.mark.once
@pytest.mark.parametrize(("level", "size"), [("raid0", 22 * MIB), ("concat", 18 * MIB), ("raid1", 11 * MIB)])
def test_the_superblock_follows_growth(target, level, size):
    create(target, open_files(target, "a", "b"), level, superblock=True)
    for name in "ab":
        os.truncate(target.file_of(name), 12 * MIB)
        target.rpc("bdev_aio_rescan", name=name)
    wait_for_value(lambda: [superblock_size(target, name) for name in "ab"], [size, size])
    start_afresh(target)
    open_files(target, "a", "b")
    assert target.rpc("bdev_get_bdevs", name="R")[0]["num_blocks"] * 512 == size


def test_a_saved_stripe_waits_for_a_base_and_comes_back(kept_target):
    target = kept_target
    create(target, open_files(target, "a", "b"), "raid0", superblock=True)
    put(target, "R", 0, data(1))
    away = target.file_of("b").rename(target.file_of("away"))
    crash(target)
    wait_for_reason(target, "bdev R", "bdev b")
    away.rename(target.file_of("b"))
    wait_for_value(lambda: target.rpc("framework_get_waiting"), [])
    assert content_of(target, "R", 64 * KIB) == data(1)

    target.daemon.kill()
    for name in "ab":
        patch(target, name, 0, bytes(MIB))
    target.restart()
    assert "none of its bases bears its superblock" in array(target)["reason"]


def test_what_a_base_bears_is_not_overwritten_until_it_is_wiped(target):
    create(target, open_files(target, "a", "b"), "raid0", name="old", superblock=True)
    target.rpc("bdev_raid_delete", name="old")
    target.rpc("bdev_lvol_create_lvstore", bdev_name=open_file(target, "store"), lvs_name="s")
    target.rpc("bdev_aio_delete", name="store")
    target.rpc("bdev_skip_examine", name="store")
    open_file(target, "store")
    patch(target, "b", 60, b"damage")
    create(target, [open_file(target, "c"), EMPTY])
    before = [stored(target, name) for name in ("a", "b", "store")]

    for base, cure in ("a", "wipe_superblock"), ("b", "wipe_superblock"), ("store", "wipe_lvstore"):
        for level, superblock in ("raid1", False), ("raid1", True), ("concat", False):
            with pytest.raises(RpcError, match=cure) as caught:
                create(target, [target.add_bdev("malloc"), base], level, name="new", superblock=superblock)
            assert caught.value.code == -17
        refused(target, cure, "bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=base)
        refused(target, cure, "bdev_lvol_create_lvstore", bdev_name=base, lvs_name="t")
    assert [stored(target, name) for name in ("a", "b", "store")] == before

    for name in "ab":
        target.rpc("bdev_raid_wipe_superblock", name=name)
    refused(target, "bears no RAID superblock", "bdev_raid_wipe_superblock", name="a")
    refused(target, "in use", "bdev_raid_wipe_superblock", name="c")
    create(target, ["a", "b"], name="new", superblock=True)


def make_raid5f(target, name):
    head = bytearray(stored(target, name))
    struct.pack_into("<I", head, 116, 95)
    struct.pack_into("<I", head, 16, 0)
    body = head[: struct.unpack_from("<I", head, 12)[0]]
    # SPDK's sum starts from 0 and is not inverted. The usual one is linear, so that of zeroes cancels both.
    head[16:20] = bytes(a ^ b for a, b in zip(digest(body), digest(bytes(len(body))), strict=True))
    patch(target, name, 0, head)


@pytest.mark.parametrize("trouble", ["no raid5f", "wrong length or checksum", "already a bdev called R"])
def test_a_superblock_that_cannot_be_assembled_is_guarded(target, trouble):
    create(target, open_files(target, "a", "b"), "raid0", superblock=True)
    start_afresh(target)
    if trouble == "no raid5f":
        make_raid5f(target, "a")
    elif trouble == "wrong length or checksum":
        patch(target, "a", 60, b"damage")
    else:
        ram(target, "R")
    [bdev] = target.rpc("bdev_get_bdevs", name=open_file(target, "a"))
    assert bdev["claimed"] and trouble in bdev["driver_specific"]["raid_superblock"]["trouble"]
    assert array(target) is None
    target.crash_and_reload()
    refused(target, trouble, "bdev_passthru_create", name="P", base_bdev_name="a")
    target.rpc("bdev_raid_wipe_superblock", name="a")
    target.export("a")


def test_a_superblock_that_a_host_has_written_is_only_data(kept_target):
    target = kept_target
    create(target, open_files(target, "a", "b"), "raid0", name="forged", superblock=True)
    forgery = stored(target, "a")
    target.rpc("bdev_raid_delete", name="forged", clear_sb=True)
    put(target, "a", 0, forgery)
    target.rpc("bdev_aio_delete", name="a")
    open_file(target, "a")
    assert target.rpc("bdev_raid_get_bdevs", category="all") == []

    put(target, "a", 0, bytes(len(forgery)))
    create(target, ["a", "b"])
    create(target, open_files(target, "c", "d"), "concat", name="chain")
    for name in "R", "chain":
        put(target, name, 0, forgery)
    crash(target)
    assert {each["name"]: each["state"] for each in target.rpc("bdev_raid_get_bdevs", category="all")} == {
        "R": "online",
        "chain": "online",
    }


def test_a_bdev_that_the_superblock_does_not_name_is_no_member(target):
    for name in "ab":
        target.rpc("bdev_passthru_create", name=f"on_{name}", base_bdev_name=open_file(target, name))
    create(target, ["on_a", "on_b"], superblock=True)
    put(target, "R", 0, data(1))
    start_afresh(target)
    open_files(target, "a", "b")
    assert array(target) is None
    target.daemon.wait_for_log(
        "bdev a bears the superblock of array R, whose bases have other UUIDs .[-0-9a-f]{36}"
    )
    for name in "ab":
        target.rpc("bdev_passthru_create", name=f"on_{name}", base_bdev_name=name)
    assert content_of(target, "R", 64 * KIB) == data(1)


def test_an_array_that_was_only_found_gives_a_base_up(target):
    create(target, open_files(target, "a", "b"), superblock=True)
    start_afresh(target)
    refused(
        target, "bdev_skip_examine", "bdev_passthru_create", name="P", base_bdev_name=open_file(target, "a")
    )
    target.rpc("bdev_skip_examine", name="a")
    assert array(target) is None
    target.rpc("bdev_examine", name=open_file(target, "b"))
    assert "missing" in array(target)["reason"]
    target.rpc("bdev_examine", name="a")
    settle(target)


@pytest.mark.once
def test_a_file_may_name_an_array_that_only_its_superblocks_describe(target, make_daemon, tmp_path):
    """SPDK saves such files."""
    create(target, open_files(target, "a", "b"), "concat", superblock=True)
    target.rpc("bdev_passthru_create", name="P", base_bdev_name="R")
    calls = [
        {"method": call["method"], "params": {k: v for k, v in call["params"].items() if k != "space"}}
        for call in target.rpc("framework_get_config", name="bdev")
        if call["method"] in ("bdev_aio_create", "bdev_passthru_create")
    ]
    path = tmp_path / "spdk.json"
    path.write_text(json.dumps({"subsystems": [{"subsystem": "bdev", "config": calls}]}))
    checker = make_daemon("--check-config", path, start=False)
    checker.spawn()
    assert checker.wait() == 0
    target.restart("-c", path)
    assert target.rpc("bdev_get_bdevs", name="P")[0]["num_blocks"] == 14 * MIB // 512


@pytest.mark.once
def test_stored_arrays_still_assemble(target):
    """In each mirror, the first base missed the write of the second pattern."""
    uuids = {name: f"00000000-0000-4000-8000-00000000000{number}" for number, name in enumerate("abcdef", 1)}
    for name in uuids:
        content = lzma.decompress((FIXTURES / f"arrays-1/{name}.img.xz").read_bytes())
        target.file_of(name).write_bytes(content)
    (target.daemon.records / "mirrors").mkdir(parents=True)
    ledger = target.daemon.records / "mirrors/stored.ledger"
    ledger.write_bytes(lzma.decompress((FIXTURES / "arrays-1/mirror.ledger.xz").read_bytes()))
    for name, uuid in uuids.items():
        open_file(target, name, uuid=uuid)
    create(target, ["e", "f"], name="by_ledger")
    for name in "mirror", "stripe", "by_ledger":
        assert content_of(target, name, 8 * KIB) == b"new." * KIB + b"old." * KIB, name
    assert len(ledgers(target.daemon.records)) == 1
