"""What hosts read from volumes, whatever is done to them."""

import itertools
import os
import random

import pytest

from faults import EVERY_ONE, add_delay, add_error
from nvme import DNR, Status
from target import KIB, MIB
from volumes import CAPACITY_EXCEEDED, Disk, Store, attach, content_of, detach, put, refusal
from waiting import wait_for_value, wait_until
from workload import Background, Workload

A, B, C = (random.Random(seed).randbytes(192 * KIB) for seed in range(3))
SIZE = 2 * MIB


def image(*writes, under=bytes(SIZE)):
    content = bytearray(under)
    for offset, data in writes:
        content[offset : offset + len(data)] = data
    return bytes(content)


FIRST = image((0, A))
SECOND = image((4608, B), under=FIRST)
THIRD = image((MIB - 512, C), under=SECOND)


@pytest.fixture
def store(target):
    """`vol` reads THIRD, over the snapshots `second` and `first`."""
    store = Store(target)
    store.create("vol")
    disk = attach(target, "lvs/vol")
    disk.write(0, A)
    store.snapshot("vol", "first")
    disk.write(4608, B)
    store.snapshot("vol", "second")
    disk.write(MIB - 512, C)
    detach(target, disk)
    return store


def contents(store):
    return {name: content_of(store.target, store[name]) for name in store.volumes()}


def test_snapshots_and_clones_keep_their_content_when_any_is_deleted(target, store):
    store.clone("first", "a")
    store.clone("first", "b")
    put(target, "lvs/b", 512, C)
    expected = {"vol": THIRD, "first": FIRST, "second": SECOND, "a": FIRST, "b": image((512, C), under=FIRST)}
    for name in "first", "second", "a", "vol", "b":
        assert contents(store) == expected
        store.delete(name)
        del expected[name]
    wait_for_value(lambda: store.described()["written_bytes"], 0)


def test_hosts_cannot_write_what_is_read_only(target, store):
    snapshot, volume = attach(target, "lvs/first"), attach(target, "lvs/vol")
    store.call("set_read_only", name="lvs/vol")
    for disk, content in (snapshot, FIRST), (volume, THIRD):
        assert disk.queue.status(disk.namespace.write(0, bytes(512))) == DNR | Status.WRITE_PROTECTED
        assert disk.read(0, SIZE) == content


def test_rolling_back_restores_content_and_size(target, store):
    store.call("resize", name="lvs/vol", size_in_mib=3)
    store.call("rollback", lvol_name="lvs/vol", snapshot_name="lvs/first")
    assert contents(store) == {"vol": FIRST, "first": FIRST, "second": SECOND}
    put(target, "lvs/vol", 0, C)
    store.call("rollback", lvol_name="lvs/vol", snapshot_name="lvs/second")
    assert contents(store) == {"vol": SECOND, "first": FIRST, "second": SECOND}


def test_decoupling_and_inflating_change_no_content(target, store):
    store.call("decouple_parent", name="lvs/vol")
    assert (store.details("vol")["base_snapshot"], store.details("vol")["thin_provision"]) == ("first", True)
    assert content_of(target, "lvs/vol") == THIRD
    store.call("inflate", name="lvs/vol")
    assert (store.details("vol")["clone"], store.details("vol")["thin_provision"]) == (False, False)
    store.delete("first")
    assert contents(store) == {"vol": THIRD, "second": SECOND}


def test_a_new_parent_shows_through_what_was_not_written(target, store):
    store.call("set_parent", lvol_name="lvs/vol", parent_name="lvs/first")
    own = THIRD[MIB - 4 * KIB : MIB + len(C)]
    assert content_of(target, "lvs/vol") == image((MIB - 4 * KIB, own), under=FIRST)
    outside = target.add_bdev("malloc", SIZE)
    put(target, outside, 0, B)
    store.call("set_parent_bdev", lvol_name="lvs/vol", parent_name=outside)
    assert content_of(target, "lvs/vol") == image((0, B), (MIB - 4 * KIB, own))


def test_clones_of_an_outside_bdev_never_write_it(target):
    store, golden, content = Store(target), target.add_bdev("aio", SIZE), os.urandom(SIZE)
    target.fill(golden, content)
    for name in "a", "b":
        store.call("clone_bdev", bdev=golden, lvs_name="lvs", clone_name=name)
    assert (
        store.details("a")["external_snapshot_name"] == target.rpc("bdev_get_bdevs", name=golden)[0]["uuid"]
    )
    put(target, "lvs/a", 512, A)
    expected = {"a": image((512, A), under=content), "b": content}
    assert contents(store) == expected
    store.call("inflate", name="lvs/a")
    store.call("decouple_parent", name="lvs/b")
    assert content_of(target, golden) == content
    target.rpc("bdev_aio_delete", name=golden)
    assert contents(store) == expected


@pytest.mark.parametrize("clear_method", ["none", "unmap"])
def test_no_volume_reads_what_the_disk_or_another_volume_held(target, clear_method):
    base = target.add_bdev("aio", 16 * MIB)
    target.fill(base, b"\xa5" * 16 * MIB)
    target.rpc("bdev_lvol_create_lvstore", bdev_name=base, lvs_name="lvs", clear_method=clear_method)
    for data in os.urandom(MIB), A[:512]:
        volume = target.rpc("bdev_lvol_create", lvs_name="lvs", lvol_name="vol", size_in_mib=4)
        put(target, volume, 512, data)
        assert content_of(target, volume, SIZE) == image((512, data))
        target.rpc("bdev_lvol_delete", name=volume)


def test_a_volume_grows_under_a_connected_host(target, store):
    disk = attach(target, "lvs/vol")
    disk.controller.enable_events()
    event = disk.controller.request_event()
    store.call("resize", name="lvs/vol", size_in_mib=3)
    assert event.wait().status == Status.SUCCESS
    assert (disk.controller.changed_namespaces(), disk.size()) == ([disk.namespace.nsid], 3 * MIB)
    disk.write(SIZE, A)
    assert disk.read(0, 3 * MIB) == THIRD + image((0, A), under=bytes(MIB))


def test_what_a_volume_lost_by_shrinking_does_not_come_back(target, store):
    for size in 1, 2:
        store.call("resize", name="lvs/vol", size_in_mib=size)
    assert content_of(target, "lvs/vol") == THIRD[:MIB] + bytes(MIB)


def test_deallocating_gives_space_back_in_a_clone_too(target, store):
    disk = attach(target, "lvs/vol")
    shared = store.described()["written_bytes"] - store.volumes()["vol"]["written_bytes"]
    disk.write(0, os.urandom(SIZE))
    assert store.described()["written_bytes"] == shared + SIZE
    disk.deallocate(0, SIZE)
    wait_for_value(lambda: store.described()["written_bytes"], shared)
    assert disk.read(0, SIZE) == bytes(SIZE)
    assert content_of(target, "lvs/second") == SECOND


def test_a_full_store_fails_only_writes_that_need_space(target):
    store = Store(target, "malloc", 8 * MIB)
    store.create("thick", 1, thin=False)
    store.create("spare")
    store.create("thin", 16)
    put(target, "lvs/spare", 0, os.urandom(SIZE))
    thick, thin = attach(target, "lvs/thick"), attach(target, "lvs/thin")
    for lba in itertools.count(0, 128):
        if status := thin.queue.status(thin.namespace.write(lba, A[: 64 * KIB])):
            break
    assert status & ~DNR == CAPACITY_EXCEEDED
    assert (store.described()["free_clusters"], store.described()["refused_writes"]) == (0, 1)
    thin.write(0, B)
    thick.write(0, THIRD[:MIB])
    assert (thin.read(0, len(B)), thick.read(0, MIB)) == (B, THIRD[:MIB])
    store.delete("spare")
    thin.write(lba * 512, C)
    assert thin.read(lba * 512, len(C)) == C


def test_changes_are_listed_in_pages(target, store):
    disk = attach(target, "lvs/vol")
    disk.deallocate(64 * KIB, 64 * KIB)
    disk.write(SIZE - 4 * KIB, A[: 4 * KIB])
    newest, newer = disk.read(0, SIZE), store.snapshot("vol", "third")
    for since, rebuilt in ({"since": "lvs/second"}, SECOND), ({}, bytes(SIZE)):
        whole = store.call("get_changes", name="lvs/third", **since)
        assert (whole["uuid"], whole["size"], "next_offset" in whole) == (newer, SIZE, False)
        ranges, page = [], {"next_offset": 0}
        while "next_offset" in page:
            page = store.call("get_changes", name=newer, offset=page["next_offset"], limit=1, **since)
            assert len(page["ranges"]) <= 1
            ranges += page["ranges"]
        for listed in ranges, whole["ranges"]:
            spans = [(each["offset"], each["length"], each["zero"]) for each in listed]
            pieces = [(at, bytes(length) if zero else newest[at : at + length]) for at, length, zero in spans]
            assert image(*pieces, under=rebuilt) == newest
            assert sum(length for _, length, _ in spans) < SIZE // 4


def test_a_group_is_snapshot_at_one_instant(target):
    store = Store(target, "malloc")
    for name in "ab":
        store.create(name, 1)
    disks, numbers = [attach(target, store[name]) for name in "ab"], itertools.count(1)

    def write_both():
        block = next(numbers).to_bytes(512)
        for disk in disks:
            disk.write(0, block)

    with Background(write_both) as writer:
        groups = []
        for turn in range(8):
            names = {"lvol_names": ["lvs/b", "lvs/a"], "snapshot_names": [f"b{turn}", f"a{turn}"]}
            groups.append(store.call("snapshot_group", **names))
            writer.wait_for_progress()
    for group in groups:
        later, earlier = (int.from_bytes(content_of(target, each, 512)) for each in group)
        assert earlier - later in (0, 1) and later > 0


def test_hosts_on_two_reactors_notice_no_snapshot_or_deletion(target):
    store = Store(target, size=64 * MIB)
    store.create("a")
    store.create("b")
    disks = [attach(target, store[name]) for name in "ab"]
    loads = [Workload(disk.queue, disk.namespace, seed, 8, 128 * KIB) for seed, disk in enumerate(disks)]
    with Background(lambda: loads[0].run(1)) as first, Background(lambda: loads[1].run(1)) as second:
        for turn in range(12):
            name = "ab"[turn % 2]
            store.snapshot(name, f"s{turn}")
            store.clone(f"s{turn}", f"c{turn}")
            if turn >= 3:
                store.delete(f"s{turn - 3}")
                store.delete(f"c{turn - 3}")
            if turn % 5 == 4:
                store.call("inflate", name=store[name])
            first.wait_for_progress()
            second.wait_for_progress()
    for load in loads:
        load.verify()


def test_what_was_answered_survives_a_kill(kept_target):
    target, store = kept_target, Store(kept_target)
    store.create("vol")
    disk = attach(target, "lvs/vol")
    load = Workload(disk.queue, disk.namespace, 1, 8, 128 * KIB)
    snapshots = {}
    for turn in range(3):
        load.run(5)
        snapshots[f"s{turn}"] = disk.read(0, SIZE)
        store.snapshot("vol", f"s{turn}")
        load.run(5)
        if turn == 2:
            store.delete("s1")
            del snapshots["s1"]
        target.daemon.kill()
        target.restart()
        disk = Disk(target.attach(), disk.namespace)
        load.queue = disk.queue
        load.verify()
    assert {name: content_of(target, store[name]) for name in store.volumes() if name != "vol"} == snapshots


def start_copy(store, source, destination):
    return store.call("start_shallow_copy", src_lvol_name=store[source], dst_bdev_name=destination)


def end_of(store, operation):
    def ended():
        status = store.call("check_shallow_copy", **operation)
        return status["state"] != "in progress" and status

    return wait_until(ended, "the copy to end")


def test_a_shallow_copy_has_only_the_volumes_own_clusters(target, store):
    destination, filler = target.add_bdev("aio", SIZE, 4096), b"\xa5" * SIZE
    target.fill(destination, filler)
    operation = start_copy(store, "second", destination)
    assert end_of(store, operation) == {"state": "complete", "copied_clusters": 1, "total_clusters": 1}
    assert refusal(target, "bdev_lvol_check_shallow_copy", **operation).message == "No such device"
    assert content_of(target, destination) == SECOND[:MIB] + filler[MIB:]


def test_a_shallow_copy_reports_a_failed_write(target, store):
    destination = add_error(target, target.add_bdev("malloc"))
    target.rpc(
        "bdev_error_inject_error", name=destination, io_type="write", error_type="failure", num=EVERY_ONE
    )
    status = end_of(store, start_copy(store, "first", destination))
    assert (status["state"], status["copied_clusters"]) == ("error", 0)
    assert f"bdev {destination} failed a write" in status["error"]
    store.delete("first")


@pytest.mark.parametrize("ending", ["destination", "base", "stop"])
def test_a_shallow_copy_ends_with_either_bdev(target, ending):
    store = Store(target, size=1024 * MIB)
    store.create("vol", 1000, thin=False)
    store.call("set_read_only", name="lvs/vol")
    slow = add_delay(target, target.add_bdev("null", 1024 * MIB), avg_write=100_000, p99_write=100_000)
    operation = start_copy(store, "vol", slow)
    assert "shallow copy" in refusal(target, "bdev_lvol_delete", name="lvs/vol").data
    if ending == "stop":
        target.daemon.stop()
        return
    method, name = ("bdev_delay_delete", slow) if ending == "destination" else ("bdev_aio_delete", store.base)
    target.rpc(method, name=name)
    status = end_of(store, operation)
    assert status["state"] == "error" and "was removed" in status["error"]
