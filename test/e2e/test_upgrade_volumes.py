"""Volume stores in a live upgrade. test/crash/store/upgrade.c has the power cuts."""

import os
import random
import struct

import pytest

import arrays
import parcels
from daemon import Daemon
from encryption import add_crypto, disk_key, give_key
from faults import EVERY_ONE, add_delay, add_error
from go_between import GoBetween
from nvme import DNR
from offline import check, close_disk, open_disk, read_by_dump
from spdk_store import SpdkStore
from target import KIB, MIB, NQN, listen_address
from volumes import CAPACITY_EXCEEDED, Store, attach, content_of, put, refusal, store_names
from waiting import wait_for_value, wait_until
from workload import Background, Workload

SIZE = 32 * MIB


def noise(seed, size=MIB):
    return random.Random(seed).randbytes(size)


def described(target):
    """Which bdev was made first is left open, as at a restart."""
    methods = "bdev_lvol_get_lvstores", "bdev_lvol_get_lvols", "bdev_get_bdevs"
    return [{each["uuid"]: each for each in target.rpc(method)} for method in methods]


def fail_at_the_last_moment(daemon):
    with GoBetween(daemon) as upgrade:
        upgrade.hold("state")
        upgrade.successor.kill()
        assert not upgrade.finish()


def checked_content(path):
    return {each["name"]: read_by_dump(path, each) for each in check(path, "--dump")["lvols"]}


@pytest.fixture(
    params=[
        "volume",
        *(
            pytest.param(each, marks=pytest.mark.once)
            for each in ("malloc", "aio", "crypto", "mirror", "remote")
        ),
    ]
)
def base(request, target, make_target):
    if request.param == "mirror":
        volume = Store(target, size=2 * SIZE, name="under").create("half", SIZE // MIB)
        return arrays.create(target, [target.add_bdev("aio", SIZE), volume], superblock=True)
    if request.param == "remote":
        back = make_target()
        back.add_namespace("aio", SIZE)
        return target.rpc(
            "bdev_nvme_attach_controller", name="far", subnqn=NQN, **listen_address(back.address)
        )[0]
    if request.param == "crypto":
        give_key(target, disk_key(1))
        return add_crypto(target, target.add_bdev("aio", SIZE))
    if request.param == "volume":
        return Store(target, size=2 * SIZE, name="under").create("base", SIZE // MIB)
    return target.add_bdev(request.param, SIZE)


def test_clones_are_written_and_unmapped_through_upgrades(target, base):
    store = Store(target, base=base)
    loads = {}
    for name in "one", "two":
        store.create(name, 4)
        disk = attach(target, store[name])
        loads[name] = Workload(disk.queue, disk.namespace, seed=len(loads), depth=16, region_size=64 * KIB)
        loads[name].run(5)
    store.snapshot("one", "first")
    store.clone("first", "clone")
    first = content_of(target, store["first"], MIB)
    with Background(lambda: [each.run(1) for each in loads.values()]) as load:
        for turn, step in enumerate([Daemon.upgrade, fail_at_the_last_moment, Daemon.upgrade]):
            store.snapshot("two", f"snapshot{turn}")
            step(target.daemon)
            load.wait_for_progress()
            store.delete(f"snapshot{turn}")
    for each in loads.values():
        each.verify()
    expected = {name: content_of(target, store[name], MIB) for name in ("first", "clone")}
    assert expected == {"first": first, "clone": first}
    target.daemon.stop()
    if base.startswith("aio"):
        on_disk = checked_content(target.file_of(base))
        assert on_disk["clone"][:MIB] == first
        assert [on_disk[name][:MIB] for name in loads] == [each.content() for each in loads.values()]


@pytest.mark.once
@pytest.mark.parametrize("victim", ["both", "successor"])
def test_what_is_written_while_the_successor_prepares_survives_a_kill(target, victim):
    store = Store(target)
    store.create("vol", 12)
    disk = attach(target, "lvs/vol")
    disk.write(0, noise(1, 5 * MIB))
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("description")
        disk.deallocate(0, 4 * MIB)
        upgrade.hold("prepared")
        disk.write(6 * MIB, noise(2))
        expected = bytes(4 * MIB) + noise(1, 5 * MIB)[4 * MIB :] + bytes(MIB) + noise(2)
        if victim == "both":
            upgrade.hold("state")
            upgrade.successor.kill()
            upgrade.successor.wait()
        else:
            assert upgrade.finish()
            disk.write(7 * MIB, noise(3))
            expected += noise(3)
            assert disk.read(0, len(expected)) == expected
        target.daemon.kill()
    assert checked_content(target.file_of(store.base))["vol"] == expected.ljust(12 * MIB, b"\0")


def test_a_successor_with_fewer_cores_reads_nothing_and_goes_on_with_a_sweep(target):
    disk = target.add_bdev("aio", SIZE)
    faulty = add_error(target, disk)
    store = Store(target, base=faulty)
    store.create("vol", 4)
    expected = bytearray(noise(1, 4 * MIB))
    put(target, "lvs/vol", 0, expected)
    store.snapshot("vol", "snap")
    volume = attach(target, "lvs/vol")
    for at in range(0, 4 * MIB, 64 * KIB):
        expected[at : at + 4 * KIB] = noise(at, 4 * KIB)
        volume.write(at, expected[at : at + 4 * KIB])
    # Merging must read, so it cannot end before the upgrade. Nor could a successor read the store.
    target.rpc("bdev_error_inject_error", name=faulty, io_type="read", error_type="failure", num=EVERY_ONE)
    store.delete("snap")
    target.daemon.upgrade("-m", f"[{min(os.sched_getaffinity(0))}]")
    assert store.described()["written_bytes"] == 8 * MIB
    target.rpc("bdev_error_inject_error", name=faulty, io_type="clear", error_type="failure")
    wait_for_value(lambda: store.described()["written_bytes"], 4 * MIB)
    assert volume.read(0, 4 * MIB) == expected


@pytest.mark.once
def test_a_store_whose_base_fails_its_writes_crosses_and_recovers(target):
    disk = target.add_bdev("aio", SIZE)
    faulty = add_error(target, disk)
    store = Store(target, base=faulty)
    store.create("vol")
    put(target, "lvs/vol", 0, noise(1))
    target.rpc("bdev_error_inject_error", name=faulty, io_type="write", error_type="failure", num=EVERY_ONE)
    assert "is in effect" in refusal(target, "bdev_lvol_rename", old_name="lvs/vol", new_name="new").data
    target.daemon.upgrade()
    target.rpc("bdev_error_inject_error", name=faulty, io_type="clear", error_type="failure")
    put(target, "lvs/new", MIB, noise(2))
    target.daemon.kill()
    assert checked_content(target.file_of(disk)) == {"new": noise(1) + noise(2)}


@pytest.mark.once
def test_a_store_whose_seal_is_stuck_refuses_by_name(target):
    faulty = add_error(target, target.add_bdev("aio", SIZE))
    target.rpc("bdev_lvol_create_lvstore", bdev_name=faulty, lvs_name="lvs", cluster_sz=4 * KIB)
    target.rpc("bdev_lvol_create", lvs_name="lvs", lvol_name="vol", size_in_mib=9, thin_provision=True)
    target.rpc("bdev_error_inject_error", name=faulty, io_type="flush", error_type="pending", num=1)
    disk = attach(target, "lvs/vol")
    disk.write(0, noise(1) * 9)  # so many chunks that a seal is begun at once
    # The block layer's words would mean that the hosts had been paused for it.
    assert f"store lvs still has I/O under way on bdev {faulty}" in target.daemon.fail_to_upgrade()
    target.rpc("bdev_error_resume_pending", name=faulty)
    target.daemon.upgrade()
    assert disk.read(0, MIB) == noise(1)


@pytest.mark.no_tsan("it does one thing at a time")
def test_stores_and_guards_of_every_kind_stay_as_they_are(target, tmp_path):
    full = Store(target, size=8 * MIB, name="full")
    full.create("vol", 16)
    disk = attach(target, "full/vol")
    statuses = {disk.queue.status(disk.namespace.write(at * 128, bytes(512))) for at in range(128)}
    assert CAPACITY_EXCEEDED | DNR in statuses
    # Its parents come after it, and one is missing.
    clones = Store(target, name="clones")
    parent, gone = target.add_bdev("malloc", 2 * MIB), target.add_bdev("malloc", 2 * MIB)
    put(target, parent, 0, noise(1))
    for name in parent, gone:
        clones.call("clone_bdev", bdev=name, lvs_name="clones", clone_name=name)
    target.rpc("bdev_malloc_delete", name=gone)
    clone = attach(target, clones[parent])
    frozen = Store(target, name="frozen")
    frozen.create("vol", thin=False)
    close_disk(target, frozen.base)
    open_disk(target, target.file_of(frozen.base), "frozen", readonly=True)
    for name in "imported", "foreign":
        foreign = SpdkStore(8 * MIB, 64 * KIB, name=name)
        foreign.add("vol", 8, [1, 5])
        (tmp_path / name).write_bytes(bytes(MIB) + noise(2, 7 * MIB))
        foreign.write(tmp_path / name)
        open_disk(target, tmp_path / name, name)
    target.rpc("bdev_lvol_import_lvstore", bdev_name="imported")
    (tmp_path / "damaged").write_bytes(b"WEFTVOLS" + noise(3, MIB - 8))
    open_disk(target, tmp_path / "damaged", "damaged")
    imported, before = content_of(target, "imported/vol"), described(target)
    assert full.described()["refused_writes"]
    assert frozen.described()["read_only"]
    for _ in range(2):
        target.daemon.upgrade()
        assert described(target) == before
    assert (content_of(target, "imported/vol"), clone.read(0, MIB)) == (imported, noise(1))
    assert "bears" in refusal(target, "bdev_lvol_create_lvstore", bdev_name="damaged", lvs_name="new").data
    assert target.rpc("bdev_lvol_import_lvstore", bdev_name="foreign")["imported"]


@pytest.mark.once
def test_trust_crosses_and_nothing_is_examined_again(target):
    closed = Store(target, size=8 * MIB)
    image = target.file_of(closed.base).read_bytes()
    closed.call("delete_lvstore", lvs_name="lvs")
    exported, blank = target.add_bdev("aio"), target.add_bdev("aio")
    put(target, exported, 0, image)
    target.fill(blank, image)
    for _ in range(2):
        target.daemon.upgrade()
    target.rpc("bdev_wait_for_examine")
    assert store_names(target) == []
    for name, expected in (exported, []), (blank, ["lvs"]):
        close_disk(target, name)
        open_disk(target, target.file_of(name), name)
        assert store_names(target) == expected


def test_shallow_copies_go_on_under_their_ids(target):
    store = Store(target, "malloc")
    store.create("vol", 8)
    for at in 0, 5:
        put(target, "lvs/vol", at * MIB, noise(at, 3 * MIB))
    store.snapshot("vol", "snap")
    expected = content_of(target, "lvs/snap")
    quick, failing = target.add_bdev("malloc"), add_error(target, target.add_bdev("malloc"))
    target.rpc("bdev_error_inject_error", name=failing, io_type="write", error_type="failure", num=1)
    held = add_error(target, target.add_bdev("malloc"))
    for name in quick, failing:
        store.call("start_shallow_copy", src_lvol_name="lvs/snap", dst_bdev_name=name)
        wait_until(lambda name=name: not target.rpc("bdev_get_bdevs", name=name)[0]["claimed"], "the copy")
    slow = add_delay(target, held, avg_write=400_000, p99_write=400_000)
    store.call("start_shallow_copy", src_lvol_name="lvs/snap", dst_bdev_name=slow)
    fail_at_the_last_moment(target.daemon)
    with GoBetween(target.daemon) as upgrade:
        (copies,) = parcels.decode(upgrade.hold("state").read()).all("shallow_copies")
        assert upgrade.finish()
    assert copies.all("copy")[2].get("destination") == slow
    for kind in "avg_write", "p99_write":
        target.rpc("bdev_delay_update_latency", delay_bdev_name=slow, latency_type=kind, latency_us=0)
    done = {"copied_clusters": 6, "total_clusters": 6, "state": "complete"}
    wait_for_value(lambda: store.call("check_shallow_copy", operation_id=3), done)
    assert store.call("check_shallow_copy", operation_id=1) == done
    assert "failed a write" in store.call("check_shallow_copy", operation_id=2)["error"]
    assert target.rpc("bdev_get_iostat", name=slow)["bdevs"][0]["bytes_written"] == 6 * MIB
    assert content_of(target, slow) == expected
    assert store.call("start_shallow_copy", src_lvol_name="lvs/snap", dst_bdev_name=quick) == {
        "operation_id": 4
    }


@pytest.mark.no_tsan("one thread reads the notes")
def test_notes_that_do_not_add_up_refuse_the_upgrade(target):
    store = Store(target)
    store.create("vol")
    disk = attach(target, "lvs/vol")
    disk.write(0, noise(1))
    for step, field, value, fault in [
        ("description", "layers", bytes(175), "catalog"),
        ("description", "layers", b"", "journal"),
        ("description", "total_chunks", 2, "layout"),
        ("state", "journal_entries", 1, "journal"),
        ("state", "log_next", 1 << 40, "log"),
        ("state", "log_chunks", bytes(8), "list of chunks"),
        ("state", "super", bytes(512), "super block"),
        ("state", "free_chunks", 1, "count of its space"),
    ]:
        with GoBetween(target.daemon) as upgrade:
            message = upgrade.hold(step)
            notes = parcels.decode(message.read())
            notes.get("stores").get("store").set(field, value)
            message.replace(parcels.encode(notes))
            assert not upgrade.finish()
            assert f"volume store lvs has an impossible {fault}" in upgrade.refusal()
    disk.write(MIB, noise(2))
    assert disk.read(0, 2 * MIB) == noise(1) + noise(2)


@pytest.mark.once
def test_the_journal_has_the_documented_form(target):
    store = Store(target, "malloc")
    store.create("vol", 8)
    disk = attach(target, "lvs/vol")
    disk.write(4 * MIB + 132 * KIB, bytes(8 * KIB))
    with GoBetween(target.daemon) as upgrade:
        message = upgrade.hold("description")
        note = parcels.decode(message.read()).get("stores").get("store")
        journal = os.pread(message.descriptors[1 + note.get("journal").index], 4096, 0)
        assert upgrade.finish()
    ((kind, flags, layer, chunk, place, valid, zero),) = struct.iter_unpack("<BBHIIHH", journal)
    assert (kind, flags, layer, chunk, place % 64, valid, zero) == (1, 0, 1, 66, 2, 0b110, 0)
