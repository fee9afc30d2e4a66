"""What crypto bdevs do with data. test_crypto_keys.py has their keys, methods and states."""

import hashlib
import os
import random
import uuid
from pathlib import Path

import pytest

from encryption import add_crypto, disk_key, encrypted, give_key
from faults import add_delay
from nvme import DEALLOCATE, DNR, Status
from saved_state import crash
from target import KIB, MIB, NQN
from volumes import Disk
from waiting import wait_for_value
from workload import Workload

KEY = disk_key(1)
DATA = random.Random(2).randbytes(256 * KIB)


def open_disk(target, bdev):
    namespace = target.export(bdev)
    return Disk(target.attach(), namespace)


@pytest.mark.parametrize(
    ("key_size", "block_size", "layout"), [(32, 512, "software"), (64, 4096, "software"), (64, 512, "dpdk")]
)
def test_the_base_holds_what_another_implementation_makes(target, key_size, block_size, layout):
    key, base = disk_key(1, key_size), target.add_bdev("aio", MIB, block_size)
    target.fill(base, encrypted(key, DATA, 0, block_size, layout))
    give_key(target, key, tweak_layout=layout)
    disk = open_disk(target, add_crypto(target, base))
    assert disk.read(0, MIB) == DATA.ljust(MIB, b"\0")

    lba = 512 * KIB // block_size
    disk.write(512 * KIB, DATA)
    disk.queue.run(disk.namespace.write_zeroes(lba, 3, DEALLOCATE))
    written = bytes(3 * block_size) + DATA[3 * block_size :]
    assert disk.read(512 * KIB, len(DATA)) == written
    stored = target.file_of(base).read_bytes()[512 * KIB :][: len(DATA)]
    assert stored == encrypted(key, written, lba, block_size, layout)


def test_a_ram_disk_holds_the_same(target):
    base = target.add_bdev("malloc", MIB)
    give_key(target, KEY)
    open_disk(target, add_crypto(target, base)).write(4096, DATA)
    target.rpc("bdev_crypto_delete", name="safe")
    assert open_disk(target, base).read(4096, len(DATA)) == encrypted(KEY, DATA, 8)


def test_a_stored_disk_still_reads(target):
    """Its first eight blocks are what SPDK's software engine makes of this text and key."""
    base = target.add_bdev("aio", 8 * KIB)
    target.fill(base, (Path(__file__).parent / "fixtures/crypto-1.img").read_bytes())
    give_key(target, bytes(range(64)))
    assert open_disk(target, add_crypto(target, base)).read(0, 8 * KIB) == b"weft" * 1024 + bytes(4 * KIB)


def test_blocks_beyond_32_bits_have_their_own_tweaks(target):
    base, lba = target.add_bdev("aio", (1 << 41) + MIB), (1 << 32) - 1
    give_key(target, KEY)
    open_disk(target, add_crypto(target, base)).write(lba * 512, DATA[:1024])
    with target.file_of(base).open("rb") as file:
        file.seek(lba * 512)
        assert file.read(1024) == encrypted(KEY, DATA[:1024], lba)


def volume_on(target, base):
    target.rpc("bdev_lvol_create_lvstore", bdev_name=base, lvs_name="pool", cluster_sz=MIB)
    return target.rpc("bdev_lvol_create", lvs_name="pool", lvol_name="v", size_in_mib=2, thin_provision=True)


def array_of(target, level, bases, **options):
    target.rpc("bdev_raid_create", name="array", raid_level=level, base_bdevs=bases, **options)
    return "array"


STACKS = {
    "RAM": lambda t: add_crypto(t, t.add_bdev("malloc")),
    "file": lambda t: add_crypto(t, t.add_bdev("uring", block_size=4096)),
    "slow": lambda t: add_crypto(t, add_delay(t, t.add_bdev("malloc"), avg_write=50, p99_write=500)),
    "on stripes": lambda t: add_crypto(
        t, array_of(t, "0", [t.add_bdev("malloc"), t.add_bdev("malloc")], strip_size_kb=16)
    ),
    "on a volume": lambda t: add_crypto(t, volume_on(t, t.add_bdev("malloc", 32 * MIB))),
    "on a mirror": lambda t: add_crypto(t, array_of(t, "1", [t.add_bdev("malloc"), t.add_bdev("aio")])),
    "under a mirror": lambda t: array_of(
        t, "1", [add_crypto(t, t.add_bdev(kind), kind) for kind in ("malloc", "aio")], superblock=True
    ),
    "under a store": lambda t: volume_on(t, add_crypto(t, t.add_bdev("aio", 32 * MIB))),
}


@pytest.mark.parametrize("stack", STACKS)
def test_random_io_matches_the_model(target, stack):
    give_key(target, KEY)
    disk = open_disk(target, STACKS[stack](target))
    workload = Workload(disk.queue, disk.namespace, seed=3, depth=8, region_size=128 * KIB)
    workload.run(12)
    workload.verify()


def test_deallocation_gives_space_back_and_promises_nothing(target):
    base = target.add_bdev("aio", MIB)
    give_key(target, KEY)
    disk = open_disk(target, add_crypto(target, base))
    disk.write(0, DATA)
    disk.deallocate(0, 128 * KIB)
    assert target.file_of(base).read_bytes()[: 128 * KIB] == bytes(128 * KIB)
    assert disk.read(0, len(DATA)) == bytes(128 * KIB) + DATA[128 * KIB :]
    assert disk.controller.identify_namespace(disk.namespace.nsid).dlfeat == 0


def test_it_is_described_as_spdk_does_and_grows_with_its_base(target):
    identity = uuid.uuid4()
    base = target.add_bdev("aio", MIB, uuid=str(identity))
    give_key(target, KEY)
    disk = open_disk(target, add_crypto(target, base))
    [bdev] = target.rpc("bdev_get_bdevs", name="safe")
    digest = hashlib.sha1(uuid.UUID("078e3cf7-f4b4-4545-b2c3-d40045a64ae2").bytes + identity.bytes).digest()
    assert (bdev["product_name"], bdev["uuid"]) == ("crypto", str(uuid.UUID(bytes=digest[:16], version=5)))
    assert bdev["driver_specific"] == {"crypto": {"base_bdev_name": base, "name": "safe", "key_name": "dek"}}

    os.truncate(target.file_of(base), 2 * MIB)
    target.rpc("bdev_aio_rescan", name=base)
    assert disk.size() == 2 * MIB
    disk.write(MIB, DATA)
    assert disk.read(MIB, len(DATA)) == DATA


def test_a_read_only_base_is_not_written(target):
    base = target.add_bdev("aio", MIB, readonly=True)
    give_key(target, KEY)
    disk = open_disk(target, add_crypto(target, base))
    for command in disk.namespace.write(0, DATA[:512]), disk.namespace.write_zeroes(0, 1):
        assert disk.queue.status(command) == Status.WRITE_PROTECTED | DNR


@pytest.mark.parametrize("kind", ["malloc", "aio"])
def test_moving_a_namespace_onto_it_encrypts_a_disk_in_use(target, kind):
    disk = open_disk(target, target.add_bdev(kind, MIB))
    disk.write(0, DATA)
    give_key(target, KEY)
    base = target.add_bdev("aio", MIB)
    target.fill(base, b"\xee" * MIB)
    target.rpc(
        "nvmf_subsystem_move_ns", nqn=NQN, nsid=disk.namespace.nsid, bdev_name=add_crypto(target, base)
    )
    disk.write(512 * KIB, DATA)
    wait_for_value(lambda: target.rpc("nvmf_subsystem_get_moves")[0]["state"], "completed")
    assert target.file_of(base).read_bytes() == encrypted(KEY, DATA.ljust(512 * KIB, b"\0") * 2)
    disk.deallocate(0, 64 * KIB)
    assert disk.read(0, len(DATA)) == bytes(64 * KIB) + DATA[64 * KIB :]


def test_a_store_on_it_comes_back_with_its_key(kept_target):
    target = kept_target
    give_key(target, KEY)
    base = target.add_bdev("aio", 32 * MIB)
    disk = open_disk(target, volume_on(target, add_crypto(target, base)))
    disk.write(0, DATA)
    assert DATA[:64] not in target.file_of(base).read_bytes()
    crash(target)
    give_key(target, KEY)
    assert Disk(target.attach(), disk.namespace).read(0, len(DATA)) == DATA
