"""Mirrors whose bases fail, go and return."""

import os

import pytest

from arrays import (
    EMPTY,
    NIL,
    SIZE,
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
from saved_state import refused
from target import KIB, MIB
from volumes import attach, content_of, put
from waiting import wait_until

both = pytest.mark.parametrize("superblock", [False, True], ids=["ledger", "superblock"])


def add(target, base):
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=base)


def on_error_bdevs(target, *files):
    for name in open_files(target, *files):
        target.rpc("bdev_error_create", base_name=name)
    return [f"EE_{name}" for name in files]


def inject(target, base, io_type, error_type="failure", num=1_000_000):
    target.rpc("bdev_error_inject_error", name=base, io_type=io_type, error_type=error_type, num=num)


def leave_a_stale(target, superblock):
    create(target, open_files(target, "a", "b"), superblock=superblock)
    put(target, "R", 0, data("old"))
    target.rpc("bdev_aio_delete", name="a")
    put(target, "R", 0, data("new"))


@pytest.mark.parametrize("order", [["blank", "full"], ["full", "other"]])
def test_a_new_mirror_keeps_the_first_base_that_is_not_blank(target, order):
    open_files(target, *order)
    patch(target, "full", 0, data(1, SIZE))
    if "other" in order:
        patch(target, "other", 0, data(2, SIZE))
    create(target, order)
    assert content_of(target, "R", 64 * KIB) == data(1, SIZE)[: 64 * KIB]
    settle(target)
    assert [stored(target, name, 0, SIZE) == data(1, SIZE) for name in order] == [True, True]


def test_a_disk_is_mirrored_and_then_replaced_while_a_host_uses_it(target):
    patch(target, open_file(target, "a"), 0, data(1, SIZE))
    disk = attach(target, create(target, ["a", EMPTY]))
    uuid = array(target)["uuid"]
    assert (states(target), array(target)["mirror"]["degraded"]) == (["in_sync", "empty"], True)

    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=1)
    add(target, open_file(target, "b"))
    process = array(target)["process"]
    assert (process["type"], process["target"]) == ("rebuild", "b") and process["progress"]["percent"] < 100
    with pytest.raises(RpcError) as caught:
        add(target, open_file(target, "c"))
    assert caught.value.code == -1
    disk.write(0, data(2))
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=0)
    settle(target)
    target.rpc("bdev_raid_remove_base_bdev", name="a")
    add(target, "c")
    settle(target)
    assert (array(target)["uuid"], names(target)) == (uuid, ["c", "b"])
    assert stored(target, "c", 0, SIZE) == data(2) + data(1, SIZE)[64 * KIB :]


@both
def test_a_base_that_fails_is_put_out_and_says_why(target, superblock):
    disk = attach(target, create(target, on_error_bdevs(target, "a", "b"), superblock=superblock))
    settle(target)
    uuid = array(target)["base_bdevs_list"][0]["uuid"]
    inject(target, "EE_a", "write")
    disk.write(0, data(1))
    assert disk.read(0, 64 * KIB) == data(1)
    slot = array(target)["base_bdevs_list"][0]
    assert (slot["name"], slot["uuid"], slot["is_configured"], slot["state"]) == (None, NIL, False, "failed")
    assert (slot["last_name"], slot["last_uuid"]) == ("EE_a", uuid) and "write" in slot["fault"]
    inject(target, "EE_a", "clear")
    if states(target)[0] == "failed":
        add(target, "EE_a")
    settle(target)
    assert stored(target, "a", MIB * superblock) == data(1)


def test_a_base_that_hangs_is_put_out_after_the_time_that_is_set(target):
    disk = attach(target, create(target, on_error_bdevs(target, "a", "b")))
    settle(target)
    target.rpc("bdev_raid_set_options", base_timeout_ms=300)
    inject(target, "EE_b", "write", "pending")
    disk.write(0, data(1))
    assert states(target) == ["in_sync", "failed"]
    inject(target, "EE_b", "clear")
    target.rpc("bdev_error_resume_pending", name="EE_b")


def test_a_scrub_counts_differences_and_repairs_on_request(target):
    def scrub(**options):
        target.rpc("bdev_raid_start_scrub", name="R", **options)
        wait_until(lambda: array(target)["mirror"]["last_scrub"]["complete"], "the scrub to end")
        return array(target)["mirror"]["last_scrub"]["differing_blocks"]

    put(target, create(target, open_files(target, "a", "b")), 0, data(1))
    settle(target)
    patch(target, "b", 1024, data(2, 1024))
    assert [scrub(), scrub(repair=True), scrub()] == [2, 2, 0]
    assert stored(target, "b") == data(1)

    refused(target, "not being scrubbed", "bdev_raid_stop_scrub", name="R")
    for name in "ab":
        patch(target, name, 0, data(3, SIZE))
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=1)
    target.rpc("bdev_raid_start_scrub", name="R")
    assert array(target)["check"]["type"] == "scrub" and "process" not in array(target)
    target.rpc("bdev_raid_stop_scrub", name="R")
    wait_until(lambda: "check" not in array(target), "the scrub to stop")
    assert not array(target)["mirror"]["last_scrub"]["complete"]


@both
@pytest.mark.once
def test_a_base_that_returns_is_taken_back_and_copies_what_it_missed(target, superblock):
    disk = attach(target, create(target, open_files(target, "a", "b", size=64 * MIB), superblock=superblock))
    disk.write(0, data(1, 2 * MIB))
    settle(target)
    wait_until(lambda: array(target)["mirror"]["dirty_bytes"] == 0, "the bitmap to clear")
    target.rpc("bdev_aio_delete", name="a")
    assert states(target) == ["absent", "in_sync"]
    disk.write(40 * MIB, data(2, 256 * KIB))
    open_file(target, "a")
    settle(target)
    assert 256 * KIB <= array(target)["mirror"]["copied_bytes"] <= 1.2 * 256 * KIB
    assert stored(target, "a", 40 * MIB + MIB * superblock, 256 * KIB) == data(2, 256 * KIB)


@both
@pytest.mark.parametrize("change", ["made again", "erased", "exported"])
def test_a_base_that_is_no_longer_what_it_was_is_rebuilt_whole(target, superblock, change):
    leave_a_stale(target, superblock)
    if change == "made again":
        target.file_of("a").rename(target.file_of("old"))
    elif change == "erased":
        patch(target, "a", 0, bytes(SIZE))
    else:
        target.rpc("bdev_skip_examine", name="a")
        put(target, open_file(target, "a"), 4 * MIB, data("other"))
        target.rpc("bdev_aio_delete", name="a")
    open_file(target, "a")
    # To a ledger it is the same storage, which may always have been blank there.
    if superblock or change != "erased":
        slot = array(target)["base_bdevs_list"][0]
        assert not slot["is_configured"] and "bdev_raid_add_base_bdev" in slot["refusal"]
        add(target, "a")
    settle(target)
    assert stored(target, "a", MIB * superblock, 6 * MIB) == data("new") + bytes(6 * MIB - 64 * KIB)


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_a_script_that_creates_its_mirror_at_each_start_never_gets_the_stale_base(target, order):
    leave_a_stale(target, False)
    uuid = array(target)["uuid"]
    start_afresh(target)
    open_file(target, "a")
    create(target, order)
    assert array(target)["state"] == "configuring" and "missing" in array(target)["reason"]
    refused(target, "missing", "bdev_raid_start", name="R")
    open_file(target, "b")
    assert (content_of(target, "R", 64 * KIB), array(target)["uuid"]) == (data("new"), uuid)
    settle(target)
    assert len(ledgers(target.daemon.records)) == 1


@pytest.mark.parametrize("leaves", ["is deleted", "is removed"])
def test_deleting_a_mirror_forgets_what_is_stale_only_with_clear_sb(target, leaves):
    put(target, create(target, open_files(target, "a", "b")), 0, data("old"))
    target.rpc("bdev_aio_delete" if leaves == "is deleted" else "bdev_raid_remove_base_bdev", name="a")
    put(target, "R", 0, data("new"))
    target.rpc("bdev_raid_delete", name="R")
    put(target, "b", 4 * MIB, data("meanwhile"))
    if leaves == "is deleted":
        open_file(target, "a")
    create(target, ["a", "b"], name="renamed")
    assert content_of(target, "renamed", 64 * KIB) == data("new")
    wait_until(lambda: states(target, "renamed") == ["in_sync"] * 2, "the rebuild")
    assert stored(target, "a", 4 * MIB) == data("meanwhile")
    target.rpc("bdev_raid_delete", name="renamed", clear_sb=True)
    assert ledgers(target.daemon.records) == []


def test_a_mirror_that_is_offline_can_be_deleted_with_its_ledger(target):
    disk = attach(target, create(target, on_error_bdevs(target, "a", "b")))
    inject(target, "EE_a", "write")
    disk.write(0, data(1))
    target.rpc("bdev_error_delete", name="EE_b")
    assert array(target)["state"] == "offline" and len(ledgers(target.daemon.records)) == 1
    target.rpc("bdev_raid_delete", name="R", clear_sb=True)
    assert ledgers(target.daemon.records) == []


def test_a_script_may_make_its_files_again(target):
    leave_a_stale(target, False)
    uuid = array(target)["uuid"]
    start_afresh(target)
    target.file_of("b").rename(target.file_of("old b"))
    create(target, open_files(target, "a", "b"))
    assert "bdev_raid_start R -b BASE" in array(target)["reason"]

    start_afresh(target)
    target.file_of("a").rename(target.file_of("old a"))
    create(target, open_files(target, "a", "b"))
    assert content_of(target, "R", 64 * KIB) == bytes(64 * KIB)
    assert array(target)["uuid"] != uuid and len(ledgers(target.daemon.records)) == 1


def test_a_script_cannot_overwrite_another_disk_by_an_old_ledger(target):
    put(target, create(target, open_files(target, "a", "b")), 0, data(1))
    start_afresh(target)
    patch(target, open_file(target, "c"), 0, data(2))
    with pytest.raises(RpcError, match="not a base of the mirror that was made before"):
        create(target, ["c", open_file(target, "a")])
    assert stored(target, "c") == data(2)
    create(target, [open_file(target, "blank"), "a"])
    settle(target)
    assert stored(target, "blank") == data(1)


@both
def test_the_stale_base_serves_only_when_it_is_chosen(target, superblock):
    leave_a_stale(target, superblock)
    start_afresh(target)
    open_file(target, "a")
    if not superblock:
        create(target, ["a", "b"])
    assert "bdev_raid_start R" in array(target)["reason"]
    target.rpc("bdev_raid_start", name="R", base_bdev="a")
    assert content_of(target, "R", 64 * KIB) == data("old")
    open_file(target, "b")
    assert names(target) == ["a", None]
    assert stored(target, "b", MIB * superblock) == data("new")


def test_bases_that_have_each_served_alone_wait_for_a_choice(target):
    leave_a_stale(target, True)
    start_afresh(target)
    open_file(target, "a")
    target.rpc("bdev_raid_start", name="R")
    put(target, "R", 0, data("other"))

    # A base that has served alone starts by itself, so both must be there before either is examined.
    start_afresh(target)
    for name in "ab":
        target.rpc("bdev_skip_examine", name=name)
    create(target, open_files(target, "a", "b"), superblock=True)
    assert "each served without the other" in array(target)["reason"]
    refused(target, "-b BASE", "bdev_raid_start", name="R")
    target.rpc("bdev_raid_start", name="R", base_bdev="b")
    assert content_of(target, "R", 64 * KIB) == data("new")
    settle(target)
    assert stored(target, "a", MIB) == data("new")


def assert_waits_for_choice(target, why, base, content):
    assert why in array(target)["reason"] and "bdev_raid_start R -b BASE" in array(target)["reason"]
    refused(target, "-b BASE", "bdev_raid_start", name="R")
    target.rpc("bdev_raid_start", name="R", base_bdev=base)
    assert content_of(target, "R", 64 * KIB) == content
    settle(target)


def replace_both(target):
    put(target, create(target, open_files(target, "a", "b")), 0, data("old"))
    for old, new in "ac", "bd":
        target.rpc("bdev_raid_remove_base_bdev", name=old)
        add(target, open_file(target, new))
        settle(target)
    put(target, "R", 0, data("new"))


def test_a_saved_mirror_whose_ledger_is_elsewhere_waits(target, tmp_path):
    disk = attach(target, create(target, on_error_bdevs(target, "a", "b")))
    inject(target, "EE_a", "write")
    disk.write(0, data("new"))
    target.remove_namespace(disk.namespace)
    (tmp_path / "saved.json").write_text(target.daemon.rpc_py("save_config").stdout)
    target.daemon.kill()
    target.restart("-c", tmp_path / "saved.json", "--record-dir", tmp_path / "other")
    assert_waits_for_choice(target, str(tmp_path / "other"), "EE_b", data("new"))


def test_files_that_come_back_under_other_uuids_wait_if_one_may_be_stale(target):
    leave_a_stale(target, False)
    start_afresh(target)
    create(target, [open_file(target, name, uuid=NIL[:-1] + name) for name in "ab"])
    assert_waits_for_choice(target, "other UUIDs", "b", data("new"))


def test_bases_that_were_replaced_are_free_for_another_mirror(target):
    replace_both(target)
    create(target, ["a", "b"], name="S")
    target.rpc("bdev_aio_delete", name="c")
    put(target, "R", 0, data("newer"))
    start_afresh(target)
    create(target, open_files(target, "a", "b"), name="S")
    create(target, [open_file(target, "d"), EMPTY])
    assert [content_of(target, name, 64 * KIB) for name in "SR"] == [data("old"), data("newer")]
    assert states(target) == ["absent", "in_sync"]


def test_an_old_script_does_not_get_the_bases_that_were_replaced(target):
    replace_both(target)
    start_afresh(target)
    create(target, open_files(target, "a", "b"))
    assert_waits_for_choice(target, "newest data", "a", data("old"))
    assert len(ledgers(target.daemon.records)) == 2


def test_an_old_script_does_not_overwrite_a_base_that_was_taken_out(target):
    put(target, create(target, open_files(target, "a", "b")), 0, data(1))
    target.rpc("bdev_raid_remove_base_bdev", name="b")
    put(target, "b", 0, data("other"))
    start_afresh(target)
    create(target, open_files(target, "a", "b"))
    assert "was once a base" in array(target)["base_bdevs_list"][1]["refusal"]
    assert (content_of(target, "R", 64 * KIB), stored(target, "b")) == (data(1), data("other"))


def test_a_store_that_a_host_has_written_to_a_mirror_is_not_opened_on_its_base(target):
    target.rpc("bdev_lvol_create_lvstore", bdev_name=open_file(target, "own"), lvs_name="s", cluster_sz=MIB)
    target.rpc("bdev_aio_delete", name="own")
    put(target, create(target, open_files(target, "a", "b")), 0, stored(target, "own", 0, MIB))
    start_afresh(target)
    open_files(target, "a", "b")
    assert target.rpc("bdev_lvol_get_lvstores") == []
    target.rpc("bdev_skip_examine", name="R")
    assert content_of(target, create(target, ["a", "b"]), MIB) == stored(target, "own", 0, MIB)


def test_clearing_a_superblock_says_which_base_keeps_it(target):
    leave_a_stale(target, True)
    target.rpc("bdev_raid_delete", name="R", clear_sb=True)
    target.daemon.wait_for_log("base 0 of array R is missing, and keeps its superblock")


def test_a_deleted_mirror_does_not_put_a_blank_base_over_data(target):
    put(target, create(target, open_files(target, "a", "b")), 0, data(1))
    target.rpc("bdev_raid_remove_base_bdev", name="a")
    target.rpc("bdev_raid_delete", name="R")
    patch(target, "b", 0, bytes(SIZE))
    create(target, ["a", "b"])
    assert_waits_for_choice(target, "is blank", "a", data(1))


def test_a_base_that_was_written_by_itself_while_the_mirror_was_stopped_is_noticed(target):
    put(target, create(target, open_files(target, "a", "b")), 0, data(1))
    settle(target)
    target.daemon.stop()
    start_afresh(target)
    patch(target, "b", 0, data(2))
    create(target, open_files(target, "a", "b"))
    assert_waits_for_choice(target, "now differ", "b", data(2))


@pytest.mark.parametrize("sign", ["name", "content"])
def test_a_file_that_has_been_put_to_another_use_is_left_alone(target, sign):
    put(target, create(target, open_files(target, "a", "b")), 0, data(1))
    settle(target)
    target.daemon.stop()
    start_afresh(target)
    create(target, open_files(target, "a", "b"))
    [uuid, _] = [slot["uuid"] for slot in array(target)["base_bdevs_list"]]
    target.rpc("bdev_aio_delete", name="a")
    name = "scratch" if sign == "name" else "a"
    if sign == "name":
        put(target, "R", 0, data(2))
    patch(target, "a", 0, data("other"))
    target.rpc("bdev_aio_create", name=name, filename=str(target.file_of("a")), block_size=512, uuid=uuid)
    assert names(target) == [None, "b"] and stored(target, "a") == data("other")


def test_an_empty_file_does_not_win_over_one_whose_data_begins_late(target):
    open_files(target, "empty", "late")
    patch(target, "late", 2 * MIB, data(1))
    create(target, ["empty", "late"])
    settle(target)
    assert stored(target, "empty", 2 * MIB) == data(1)


def test_a_damaged_ledger_makes_its_mirror_wait(target):
    leave_a_stale(target, False)
    start_afresh(target)
    [ledger] = ledgers(target.daemon.records)
    content = bytearray(ledger.read_bytes())
    content[: 192 * KIB] = bytes(192 * KIB)
    ledger.write_bytes(content)
    create(target, open_files(target, "a", "b"))
    assert str(ledger) in array(target)["reason"]
    target.rpc("bdev_raid_start", name="R", base_bdev="b")
    assert content_of(target, "R", 64 * KIB) == data("new")


@pytest.mark.once
def test_a_mirror_needs_a_record_directory_once_a_base_lasts(make_daemon, make_target, tmp_path):
    (tmp_path / "file").touch()
    target = make_target(make_daemon("--record-dir", tmp_path / "file/records"))
    with pytest.raises(RpcError, match=r"Not a directory.*--record-dir"):
        create(target, open_files(target, "a", "b"))
    create(target, [target.add_bdev("malloc"), EMPTY])
    refused(target, "Not a directory", "bdev_raid_add_base_bdev", raid_bdev="R", base_bdev="a")
    (tmp_path / "file").unlink()
    add(target, "a")
    assert len(ledgers(tmp_path / "file/records")) == 1


@pytest.mark.once
def test_a_directory_keeps_a_limited_number_of_ledgers(target):
    create(target, open_files(target, "a", "b"))
    [in_use] = ledgers(target.daemon.records)
    os.utime(in_use, (1, 1))
    for number in range(1023):
        in_use.with_name(f"{number}.ledger").touch()
    os.utime(in_use.with_name("7.ledger"), (2, 2))
    create(target, open_files(target, "c", "d"), name="S")
    left = ledgers(target.daemon.records)
    assert len(left) == 1024 and in_use in left and in_use.with_name("7.ledger") not in left
