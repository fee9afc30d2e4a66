"""Stores on stacked bdevs, whose first blocks are also those of a disk under them."""

import errno

import pytest

from target import MIB
from volumes import Store, content_of, put, refusal, store_names


def build(target, kind, directory):
    for name in ("a", "b"):
        path = directory / name
        if not path.exists():
            with path.open("wb") as file:
                file.truncate(32 * MIB)
        target.rpc("bdev_aio_create", name=name, filename=str(path), block_size=512)
    if kind == "raid":
        target.rpc("bdev_raid_create", name="top", raid_level="0", strip_size_kb=64, base_bdevs=["a", "b"])
        return "top"
    if kind == "split":
        return target.rpc("bdev_split_create", base_bdev="a", split_count=2)[0]
    return target.rpc("bdev_passthru_create", base_bdev_name="a", name="top")


@pytest.mark.parametrize("kind", ["raid", "split", "passthru"])
def test_the_same_calls_bring_the_store_back(make_target, kind, tmp_path):
    first = make_target()
    store = Store(first, base=build(first, kind, tmp_path))
    store.create("vol")
    put(first, store["vol"], 0, b"kept" * 128)
    for name in ("a", "b"):
        first.rpc("bdev_aio_delete", name=name)

    second = make_target()
    build(second, kind, tmp_path)
    assert store_names(second) == ["lvs"]
    assert content_of(second, "lvs/vol", 512) == b"kept" * 128


def test_wiping_spares_a_disk_that_bears_no_store(target):
    bdev = target.add_bdev("malloc", MIB)
    put(target, bdev, 0, b"data" * 128)
    assert refusal(target, "bdev_lvol_wipe_lvstore", bdev_name=bdev).code == -errno.ENOENT
    assert content_of(target, bdev, 512) == b"data" * 128
