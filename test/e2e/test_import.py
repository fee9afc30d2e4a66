"""Taking over a store that SPDK wrote."""

import os
import random
import struct

import pytest

from jsonrpc import RpcError
from offline import DAMAGED, FAILED, check, close_disk, open_disk, patch, read_by_dump
from spdk_store import (
    EXTENT_TABLE,
    FLAGS,
    INTERNAL_ATTRIBUTE,
    PAGE,
    RUNS,
    SpdkStore,
    attribute,
    descriptor,
    with_crc,
)
from target import KIB, MIB
from volumes import attach, content_of

pytestmark = pytest.mark.no_tsan("they are about what is on the disk, and do one thing at a time")

CLUSTER = 64 * KIB
OUTSIDE_UUID = "0ae1f5c2-7d0b-4f6e-9b53-1c2d3e4f5a6b"
OUTSIDE = random.Random(2).randbytes(8 * CLUSTER)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "disk"


def write(store, path):
    """Free clusters are full of noise too, so a hole that is read from the disk shows."""
    start = store.metadata_clusters * store.cluster_size
    path.write_bytes(bytes(start) + random.Random(1).randbytes(store.size - start))
    store.write(path)


def contents(store, path):
    disk, size = path.read_bytes(), store.cluster_size

    def cluster(blob, position):
        if blob is None or position >= len(blob.clusters):
            return bytes(size)
        if blob.clusters[position]:
            return disk[blob.clusters[position] * size : (blob.clusters[position] + 1) * size]
        if blob.outside_parent:
            return OUTSIDE[position * size : (position + 1) * size]
        return cluster(blob.parent, position)

    return {
        blob.name: b"".join(cluster(blob, i) for i in range(len(blob.clusters))) for blob in store.volumes
    }


def rewrite(path, page_offset, offset, data):
    """Changes a page, and gives it the right checksum."""
    page = bytearray(path.read_bytes()[page_offset : page_offset + PAGE])
    page[offset : offset + len(data)] = data
    patch(path, page_offset, with_crc(bytes(page)))


def take_over(target, **options):
    return target.rpc("bdev_lvol_import_lvstore", bdev_name="disk", **options)


def assert_holds(target, store, expected):
    (shown,) = target.rpc("bdev_lvol_get_lvstores")
    assert (shown["name"], shown["uuid"]) == (store.name, store.own.uuid)
    assert (shown["cluster_size"], shown["block_size"]) == (store.cluster_size, store.block_size)
    blobs = [blob for blob in store.volumes if blob.name in expected]
    listed = target.rpc("bdev_lvol_get_lvols")
    assert [(entry["name"], entry["uuid"], entry["is_read_only"]) for entry in listed] == [
        (blob.name, blob.uuid, blob.read_only) for blob in blobs
    ]
    for blob in blobs:
        details = target.rpc("bdev_get_bdevs", name=blob.uuid)[0]["driver_specific"]["lvol"]
        assert details.get("base_snapshot") == (blob.parent and blob.parent.name)
        assert details.get("external_snapshot_name") == blob.outside_parent
        assert details["thin_provision"] == blob.thin or blob.read_only
        assert content_of(target, f"{store.name}/{blob.name}") == expected[blob.name], blob.name


def assert_imports(target, store, path, expected):
    """The checker must read the same as the daemon, in both formats."""

    def dumped():
        return {entry["name"]: read_by_dump(path, entry, OUTSIDE) for entry in check(path, "--dump")["lvols"]}

    assert dumped() == expected
    open_disk(target, path)
    assert take_over(target)["imported"]
    assert_holds(target, store, expected)
    close_disk(target)
    assert path.read_bytes()[:8] == b"WEFTVOLS"
    assert dumped() == expected


def add_family(store, **fields):
    store.free = random.Random(3).sample(store.free, len(store.free))
    first = store.add("first", 3, read_only=True, **fields)
    second = store.add("second", 6, [1, 4], parent=first, read_only=True, **fields)
    store.add("head", 8, [0, 4, 7], parent=second, **fields)
    store.add("shrunk", 2, [], parent=second, **fields)
    store.add("thick", 4, clear_method=3, **fields)


@pytest.mark.parametrize(
    ("layout", "fields"),
    [
        pytest.param({}, {}, id="extent tables"),
        pytest.param({"clean": True}, {}, id="shut down"),
        pytest.param({"version": 2, "block_size": 4096}, {"has_table": False}, id="version 2, runs"),
        pytest.param({"block_size": 4096}, {}, id="larger blocks than the base"),
        pytest.param({"cluster_size": 4 * KIB, "page_count": 512}, {}, id="clusters of 4 KiB"),
        pytest.param({"cluster_size": 100 * KIB}, {}, id="clusters of 100 KiB"),
        pytest.param({"cluster_size": 192 * KIB, "page_size": 16 * KIB}, {}, id="pages of 16 KiB"),
        pytest.param({"cluster_size": MIB, "size": 24 * MIB}, {}, id="clusters of 1 MiB"),
    ],
)
def test_every_uuid_and_byte_is_kept(target, path, layout, fields):
    store = SpdkStore(**{"size": 32 * MIB, "cluster_size": CLUSTER} | layout)
    add_family(store, **fields)
    write(store, path)
    assert_imports(target, store, path, contents(store, path))


def test_maps_that_take_several_pages(target, path):
    store = SpdkStore(16 * MIB, cluster_size=4 * KIB, page_count=1024)
    runs = store.add("runs", 1200, range(0, 1200, 2), has_table=False)
    table = store.add("table", 2100, [0, 511, 512, 2099])
    store.add("empty", 0)
    write(store, path)
    assert (len(runs.pages), len(table.pages)) == (3, 4)
    expected = contents(store, path)
    open_disk(target, path)
    take_over(target)
    assert {name: content_of(target, f"old/{name}") for name in ("runs", "table")} | {
        "empty": b""
    } == expected
    assert target.rpc("bdev_get_bdevs", name="old/empty")[0]["num_blocks"] == 0


def test_a_full_store_is_imported_and_can_be_used(target, path):
    store = SpdkStore(16 * MIB, page_count=8)
    snapshot = store.add("snapshot", 1, read_only=True)
    store.add("clone", 1, [], parent=snapshot)
    store.add("thick", len(store.free))
    write(store, path)
    expected = contents(store, path)
    assert_imports(target, store, path, expected)

    open_disk(target, path)
    assert target.rpc("bdev_lvol_get_lvstores")[0]["free_clusters"] == 0
    thick = attach(target, "old/thick")
    thick.write(512, b"n" * 512)
    assert thick.read(0, 1024) == expected["thick"][:512] + b"n" * 512
    target.rpc("bdev_lvol_delete", name="old/thick")
    assert target.rpc("bdev_lvol_get_lvstores")[0]["free_clusters"] == 2
    clone = attach(target, "old/clone")
    clone.write(0, b"c" * 512)
    assert clone.read(0, 4 * MIB) == b"c" * 512 + expected["snapshot"][512:]
    assert content_of(target, "old/snapshot") == expected["snapshot"]


@pytest.mark.parametrize("comes_late", [False, True])
def test_an_outside_parent(target, path, tmp_path, comes_late):
    store = SpdkStore(32 * MIB, CLUSTER)
    snapshot = store.add("snapshot", 8, [2], outside_parent=OUTSIDE_UUID, read_only=True)
    store.add("head", 8, [5], parent=snapshot)
    write(store, path)
    expected = contents(store, path)
    (tmp_path / "outside").write_bytes(OUTSIDE)
    if comes_late:
        open_disk(target, path)
        take_over(target)
        assert [entry["is_degraded"] for entry in target.rpc("bdev_lvol_get_lvols")] == [True, True]
    open_disk(target, tmp_path / "outside", "outside", uuid=OUTSIDE_UUID)
    if comes_late:
        assert_holds(target, store, expected)
    else:
        assert_imports(target, store, path, expected)


@pytest.mark.parametrize("mark", ["SNAPTMP", "SNAPRM"])
def test_a_half_done_snapshot_that_its_clone_does_not_name_is_dropped(target, path, mark):
    store = SpdkStore(32 * MIB, CLUSTER)
    origin = store.add("origin", 4, [0, 2])
    store.add("half", 4, [], clusters=origin.clusters).refer(mark, origin)
    write(store, path)
    assert_imports(target, store, path, {"origin": contents(store, path)["origin"]})


@pytest.mark.parametrize("mark", ["SNAPTMP", "SNAPRM"])
def test_a_half_done_snapshot_that_its_clone_names_is_kept(target, path, mark):
    store = SpdkStore(32 * MIB, CLUSTER)
    half = store.add("half", 4, [0, 2], read_only=mark == "SNAPRM")
    origin = store.add("origin", 4, [1], parent=half)
    half.refer(mark, origin)
    if mark == "SNAPRM":
        origin.clusters[2] = half.clusters[2]  # the merge has begun
    write(store, path)
    half.read_only = True
    assert_imports(target, store, path, contents(store, path))


def test_an_extent_page_that_was_written_for_another_size(target, path):
    store = SpdkStore(32 * MIB, CLUSTER)
    growing, shrinking = store.add("growing", 6), store.add("shrinking", 3, [1])
    write(store, path)
    for blob, size in (growing, 4), (shrinking, 5):
        table = path.read_bytes().index(struct.pack("<BIQ", EXTENT_TABLE, 16, len(blob.clusters)))
        rewrite(path, store.offset_of(blob.page), table % PAGE + 5, struct.pack("<Q", size))
        blob.clusters = [*blob.clusters, 0, 0][:size]
    assert_imports(target, store, path, contents(store, path))


def test_nothing_is_written_until_the_import(target, path):
    store = SpdkStore(32 * MIB, CLUSTER)
    add_family(store)
    store.volumes[0].more.append(attribute("colour", b"red"))
    write(store, path)
    before, expected = path.read_bytes(), contents(store, path)
    check(path, "--repair")
    open_disk(target, path)
    with pytest.raises(RpcError, match="SPDK"):
        target.rpc("bdev_lvol_create_lvstore", bdev_name="disk", lvs_name="new")
    with pytest.raises(RpcError, match="SPDK"):
        target.export("disk")
    result = take_over(target, dry_run=True)
    assert (result["imported"], result["uuid"]) == (False, store.own.uuid)
    assert [entry["uuid"] for entry in result["lvols"]] == [blob.uuid for blob in store.volumes]
    assert target.rpc("bdev_lvol_get_lvstores") == []
    assert path.read_bytes() == before
    target.daemon.wait_for_log("attributes .* which an import does not keep")

    take_over(target)
    target.daemon.kill()
    target.restart()
    open_disk(target, path)
    assert [entry["uuid"] for entry in target.rpc("bdev_lvol_get_lvols")] == [b.uuid for b in store.volumes]
    close_disk(target)
    assert {entry["name"]: read_by_dump(path, entry) for entry in check(path, "-d")["lvols"]} == expected


def refusal_of(target, path, status=None):
    """Gives the daemon's words, which the checker's must be too."""
    before = path.read_bytes()
    open_disk(target, path)
    with pytest.raises(RpcError) as refused:
        take_over(target)
    assert target.rpc("bdev_lvol_get_lvstores") == []
    with pytest.raises(RpcError, match="SPDK"):
        target.rpc("bdev_lvol_create_lvstore", bdev_name="disk", lvs_name="new")
    close_disk(target)
    if status:
        verdict = check(path, "--repair", status=status)["verdict"]
        assert verdict == {DAMAGED: "damaged", FAILED: "failed"}[status]
    assert path.read_bytes() == before
    return str(refused.value)


def small_store(**layout):
    store = SpdkStore(2 * MIB, CLUSTER, **layout)
    snapshot = store.add("snapshot", 2, read_only=True)
    return store, snapshot, store.add("clone", 2, [1], parent=snapshot)


def test_volumes_that_contradict_each_other_are_refused(target, path):
    _, snapshot, _ = small_store()
    stranger = SpdkStore(2 * MIB, CLUSTER).add("stranger", 0, page=9)
    for cause, fields in [
        ("cluster 3 of volume clone is owned twice", {"clusters": snapshot.clusters}),
        ("volume clone has a cluster outside the data", {"clusters": [32]}),
        ("volume clone has a cluster outside the data", {"clusters": [1], "has_table": False}),
        ("volume clone is thick, but has a hole", {"thin": False}),
        ("the parent of volume clone is missing", {"parent": stranger}),
        ("has the name of another", {"name": "snapshot"}),
        ("has the UUID of another", {"uuid": snapshot.uuid}),
        ("has no name", {"name": ""}),
        ("has a bad name", {"name": "n" * 64}),
        ("has a bad UUID", {"uuid": "none"}),
        ("has a bad reference to a parent", {"outside_parent": "Malloc0"}),
        ("unknown flag", {"more": [descriptor(FLAGS, struct.pack("<3Q", 16, 0, 0))]}),
        ("unknown type of descriptor", {"more": [descriptor(7, b"new")]}),
        ("unknown internal attribute", {"more": [attribute("NEW", b"", INTERNAL_ATTRIBUTE)]}),
        ("bad length of a descriptor", {"more": [struct.pack("<BI", RUNS, 5000)]}),
        ("bad extent table", {"more": [descriptor(RUNS, struct.pack("<II", 0, 1))]}),
        ("more than 268435456 clusters", {"more": [descriptor(EXTENT_TABLE, struct.pack("<Q", 1 << 60))]}),
    ]:
        store, first, clone = small_store()
        first.uuid = snapshot.uuid
        vars(clone).update(fields)
        write(store, path)
        assert cause in refusal_of(target, path)

    store, snapshot, clone = small_store()
    snapshot.read_only = False
    write(store, path)
    assert "the parent of volume clone is writable" in refusal_of(target, path, DAMAGED)
    vars(snapshot).update(read_only=True, thin=True, parent=clone)
    clone.read_only = True
    write(store, path)
    assert "is its own ancestor" in refusal_of(target, path, DAMAGED)


def test_a_bad_super_block_is_refused(target, path):
    store, _, _ = small_store(clean=True)
    for cause, offset, value in [
        ("version 4 of the format", 8, 4),
        ("the blob with its name and UUID is missing", 20, 7),
        ("its clusters have 1000 bytes", 28, 1000),
        ("its metadata pages lie outside it", 52, 1 << 31),
        ("another type than LVOLSTORE", 56, 0),
        ("its list of volumes lies among its pages", 72, 9),
        ("it has 4194304 bytes, but the bdev has only 2097152", 80, 4 * MIB),
        ("its blocks have 520 bytes", 88, 520),
        ("its metadata pages have 512 bytes", 92, 512),
    ]:
        write(store, path)
        rewrite(path, 0, offset, struct.pack("<I", value))
        assert cause in refusal_of(target, path, FAILED if offset == 8 else None)
    patch(path, 100, b"x")
    assert "its super block has a wrong checksum" in refusal_of(target, path, DAMAGED)


def test_a_damaged_page_is_refused_where_spdk_would_lose_the_volume(target, path):
    store, snapshot, clone = small_store(clean=True)
    write(store, path)
    first, extents = map(store.offset_of, clone.pages)
    for cause, harm, *place in [
        ("page 2 has a wrong checksum", patch, first + 2000, b"x"),
        ("page 4 has a wrong checksum", patch, extents + 2000, b"x"),
        ("it lists a volume at metadata page 2, which has none", patch, first, bytes(PAGE)),
        ("page 2 has a bad owner or place", rewrite, first, 4088, struct.pack("<I", clone.page)),
        ("page 1 has a bad owner or place", rewrite, first, 4088, struct.pack("<I", snapshot.page)),
        ("refers to metadata page 32, but has only 32", rewrite, first, 4088, struct.pack("<I", 32)),
        ("page 4 is not the extent page that volume clone needs", rewrite, extents, 21, b"\1"),
    ]:
        write(store, path)
        harm(path, *place)
        assert cause in refusal_of(target, path)


def test_a_store_whose_name_is_taken_is_not_imported(target, path):
    store = SpdkStore(16 * MIB)
    volume = store.add("volume", 1)
    write(store, path)
    target.rpc("bdev_lvol_create_lvstore", bdev_name=target.add_bdev("malloc", 16 * MIB), lvs_name="old")
    before = path.read_bytes()
    open_disk(target, path)
    for dry_run in True, False:
        with pytest.raises(RpcError, match="old"):
            take_over(target, dry_run=dry_run)
    assert path.read_bytes() == before
    target.rpc("bdev_lvol_rename_lvstore", old_name="old", new_name="other")
    assert take_over(target)["lvols"][0]["uuid"] == volume.uuid


def test_only_a_store_of_spdks_on_a_writable_bdev_is_imported(target, path):
    path.touch()
    os.truncate(path, 16 * MIB)
    open_disk(target, path)
    with pytest.raises(RpcError, match="no store of SPDK's"):
        take_over(target)
    close_disk(target)
    SpdkStore(16 * MIB).write(path)
    open_disk(target, path, readonly=True)
    with pytest.raises(RpcError, match="read-only"):
        take_over(target)
