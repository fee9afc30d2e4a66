"""Split, passthru and RAID bdevs. test/unit/bdev_stacked_test.c has random stacks of them."""

import hashlib
import json
import os
import random
import struct
import uuid

import pytest

from faults import SlowCall, add_error, submit_to_bdev
from jsonrpc import RpcError
from nvme import DNR, Status
from queue_pair import wait_all
from reservations import Node
from target import KIB, MIB, NQN
from waiting import wait_for_value
from workload import Workload


def describe(target, name):
    return target.rpc("bdev_get_bdevs", name=name)[0]


def names(target):
    return [bdev["name"] for bdev in target.rpc("bdev_get_bdevs")]


def split(target, base, count, **options):
    return target.rpc("bdev_split_create", base_bdev=base, split_count=count, **options)


def passthru(target, base, name="through"):
    return target.rpc("bdev_passthru_create", base_bdev_name=base, name=name)


def raid(target, level, bases, name="raid", strip=4):
    params = {"name": name, "raid_level": level, "strip_size_kb": strip, "base_bdevs": bases}
    assert target.rpc("bdev_raid_create", **params) is True
    return name


def filled_file(target, size):
    name = target.add_bdev("aio", size)
    data = random.Random(name).randbytes(size)
    with target.file_of(name).open("r+b") as file:
        file.write(data)
    return name, data


def grow(target, name, size):
    os.truncate(target.file_of(name), size)
    target.rpc("bdev_aio_rescan", name=name)


def contents(target, namespace):
    controller = target.attach()
    queue = controller.io_queue()
    blocks = controller.identify_namespace(namespace.nsid).nsze
    return b"".join(
        queue.run(namespace.read(lba, min(256, blocks - lba))).data for lba in range(0, blocks, 256)
    )


def test_existing_data_is_read_in_spdks_layouts(target):
    sizes = 70 * KIB, 50 * KIB, 61 * KIB, 70 * KIB, 50 * KIB, 61 * KIB, 100 * KIB
    bases, data = zip(*(filled_file(target, size) for size in sizes), strict=True)
    strip = 16 * KIB

    stripes = b"".join(each[row * strip :][:strip] for row in range(3) for each in data[:3])
    assert contents(target, target.export(raid(target, "0", bases[:3], "stripes", 16))) == stripes
    chain = b"".join(each[: len(each) // strip * strip] for each in data[3:6])
    assert contents(target, target.export(raid(target, "concat", bases[3:6], "chain", 16))) == chain
    assert split(target, bases[6], 3) == [f"{bases[6]}p{i}" for i in range(3)]
    assert contents(target, target.export(f"{bases[6]}p2")) == data[6][2 * 66 * 512 : 3 * 66 * 512]


def test_uuids_are_those_that_spdk_derives(target):
    def version_5(space, name):
        return str(uuid.UUID(bytes=hashlib.sha1(uuid.UUID(space).bytes + name).digest()[:16], version=5))

    base = uuid.uuid4()
    part = describe(target, split(target, target.add_bdev("null", uuid=str(base)), 2)[1])
    origin = base.bytes + struct.pack("<QQ", 8192, 8192)
    assert part["uuid"] == version_5("976b899e-3e1e-4d71-ab69-c2b08e9df8b8", origin)
    cover = describe(target, passthru(target, part["name"]))
    assert cover["uuid"] == version_5("7e25812e-c8c0-4d3f-8599-16d790555b85", uuid.UUID(part["uuid"]).bytes)
    assert (part["product_name"], cover["product_name"]) == ("Split Disk", "passthru")
    assert part["driver_specific"] == {"split": {"base_bdev": "null0", "offset_blocks": 8192}}
    assert cover["driver_specific"] == {"passthru": {"name": "through", "base_bdev_name": "null0p1"}}


def test_a_raid_is_described_and_its_uuid_follows_its_layout(target):
    bases = [target.add_bdev("null", size) for size in (MIB, 2 * MIB)]
    uuids = []
    for level, order in ("concat", bases), ("raid0", bases[::-1]), ("raid0", bases), ("raid0", bases):
        if uuids:
            target.rpc("bdev_raid_delete", name="raid")
        uuids.append(describe(target, raid(target, level, order))["uuid"])
    assert len(set(uuids)) == 3 and uuids[2] == uuids[3]

    member = {"is_configured": True, "data_offset": 0, "data_size": 2048}
    state = {
        "uuid": uuids[3],
        "strip_size_kb": 4,
        "state": "online",
        "raid_level": "raid0",
        "superblock": False,
        **{f"num_base_bdevs{which}": 2 for which in ("", "_discovered", "_operational")},
        "base_bdevs_list": [
            {"name": name, "uuid": describe(target, name)["uuid"], **member} for name in bases
        ],
    }
    assert describe(target, "raid")["driver_specific"] == {"raid": state}
    assert target.rpc("bdev_raid_get_bdevs", category="online") == [{"name": "raid", **state}]
    assert target.rpc("bdev_raid_get_bdevs", category="offline") == []


def test_a_mixed_stack_keeps_data_and_identity_through_a_crash(target):
    parts = split(target, passthru(target, target.add_bdev("aio", 3 * MIB)), 3)
    stripes = raid(target, "raid0", [parts[2], add_error(target, parts[0])], "stripes", strip=1)
    chain = raid(target, "concat", [parts[1], target.add_bdev("uring", MIB), stripes], "chain")
    namespace = target.export(split(target, chain, 1)[0])
    workload = Workload(target.attach().io_queue(), namespace, seed=1, depth=32, region_size=128 * KIB)
    workload.run(4)
    workload.verify()
    before, described = contents(target, namespace), target.rpc("bdev_get_bdevs")
    target.crash_and_reload()
    assert contents(target, namespace) == before
    assert {each["name"]: each for each in target.rpc("bdev_get_bdevs")} == {
        each["name"]: each for each in described
    }


def test_a_stack_on_an_nvme_bdev_cuts_buffers_anywhere(chain):
    front = chain.front
    [base] = chain.attach()
    namespace = front.export(raid(front, "raid0", split(front, base, 2), strip=2))
    workload = Workload(front.attach().io_queue(), namespace, seed=2, depth=4, region_size=128 * KIB)
    workload.run(10)
    workload.verify()


def test_growth_passes_up_and_never_moves_data(target):
    bases, _ = zip(*(filled_file(target, 64 * KIB) for _ in range(5)), strict=True)
    tops = [
        passthru(target, raid(target, "raid0", bases[:2], "stripes")),
        raid(target, "concat", bases[2:4], "chain"),
        split(target, bases[4], 3)[1],
    ]
    namespaces = [target.export(top) for top in tops]
    before = [contents(target, namespace) for namespace in namespaces]
    for base in bases[0], bases[2], bases[4]:
        grow(target, base, 128 * KIB)
    assert [contents(target, namespace) for namespace in namespaces] == before
    for base in bases[1], bases[3]:
        grow(target, base, 81 * KIB)
    after = [before[0] + bytes(32 * KIB), before[1] + bytes(16 * KIB), before[2]]
    assert [contents(target, namespace) for namespace in namespaces] == after
    target.crash_and_reload()
    assert [contents(target, namespace) for namespace in namespaces] == after


def test_removal_passes_up_and_frees_the_other_bases(target):
    gone, other = target.add_bdev("malloc"), target.add_bdev("malloc")
    target.export(passthru(target, raid(target, "raid0", [*split(target, gone, 2), other])))
    target.rpc("bdev_malloc_delete", name=gone)
    assert names(target) == [other] and not describe(target, other)["claimed"]
    assert target.attach().active_namespaces() == []


def test_deleting_a_split_waits_for_its_io_and_leaves_the_base(target):
    base = add_error(target, target.add_bdev("malloc"))
    namespace = target.export(split(target, base, 2)[1])
    target.rpc("bdev_error_inject_error", name=base, io_type="write", error_type="pending")
    [write] = submit_to_bdev(target.attach().io_queue(), namespace.write(0, b"x" * 512))
    deletion = SlowCall(target.daemon, "bdev_split_delete", base_bdev=base)
    wait_for_value(lambda: names(target), ["malloc0", base])
    assert describe(target, base)["claimed"] and not deletion.is_answered()
    target.rpc("bdev_error_resume_pending", name=base)
    assert deletion.result() is True and write.wait().status == Status.SUCCESS
    assert target.attach().io_queue().run(target.export(base).read(8192, 1)).data == b"x" * 512


def test_fused_pairs_have_one_winner_on_lent_and_buffered_strips(target):
    namespace = target.export(raid(target, "raid0", [target.add_bdev("malloc"), target.add_bdev("aio")]))
    queues = [target.new_host(f"racer{n}").attach(target.address, NQN).io_queue() for n in range(3)]
    for lba in range(4, 12):
        pairs = [
            [queue.submit(half) for half in namespace.compare_and_write(lba, bytes(512), bytes([n]) * 512)]
            for n, queue in enumerate(queues, 1)
        ]
        wait_all([half for pair in pairs for half in pair])
        [winner] = [n for n, pair in enumerate(pairs, 1) if pair[1].wait().status == Status.SUCCESS]
        assert queues[0].run(namespace.read(lba, 1)).data == bytes([winner]) * 512


def test_reservations_and_limits_belong_to_the_exported_part(target):
    base = target.add_bdev("malloc")
    parts = split(target, base, 2)
    reserved, free = map(target.export, parts)
    holder, queue = Node(target, reserved, key=1), target.attach().io_queue()
    holder.register()
    assert holder.acquire(1) == Status.SUCCESS
    assert queue.status(reserved.write(0, bytes(512))) & ~DNR == Status.RESERVATION_CONFLICT
    assert queue.status(free.write(0, bytes(512))) == Status.SUCCESS

    target.rpc("bdev_set_qos_limit", name=parts[0], rw_ios_per_sec=1000)
    assert [describe(target, part)["assigned_rate_limits"]["rw_ios_per_sec"] for part in parts] == [1000, 0]
    target.rpc("bdev_set_qos_limit", name=base, rw_ios_per_sec=2000)
    assert [describe(target, part)["assigned_rate_limits"]["rw_ios_per_sec"] for part in parts] == [1000, 0]


def test_a_split_makes_as_many_parts_as_fit(target):
    assert len(split(target, target.add_bdev("null"), 5, split_size_mb=3)) == 2
    target.daemon.wait_for_log("room for only 2 of the 5 parts")


RAID = {"name": "new", "raid_level": "raid0", "strip_size_kb": 4, "base_bdevs": ["a", "b"]}
CONCAT = RAID | {"raid_level": "concat"}
REFUSALS = [
    ("raid_create", RAID | {"raid_level": "1"}, "raid1 has no strips"),
    ("raid_create", RAID | {"raid_level": "raid5f"}, "cannot be raid5f"),
    ("raid_create", RAID | {"raid_level": "raid6"}, 'cannot be "raid6"'),
    ("raid_create", RAID | {"superblock": True}, "smaller than one strip of 4 KiB and a superblock"),
    ("raid_create", RAID | {"base_bdevs": ["a", "wide"]}, "a has 512 and wide has 4096"),
    ("raid_create", RAID | {"base_bdevs": ["a", "new"]}, "cannot stand on itself"),
    ("raid_create", RAID | {"base_bdevs": ["a", "b", "a"]}, "a is among the bases twice"),
    ("raid_create", RAID | {"base_bdevs": ["a", "taken"]}, "in use by the split parts of taken"),
    ("raid_create", RAID | {"base_bdevs": ["a", "takenp0"]}, "in use by namespace 1"),
    ("raid_create", RAID | {"base_bdevs": []}, "from 1 to 255"),
    ("raid_create", RAID | {"base_bdevs": ["a"] * 256}, "from 1 to 255"),
    ("raid_create", RAID | {"base_bdevs": ["huge", "a"], "raid_level": "concat"}, "num_blocks is"),
    ("raid_create", RAID | {"name": "taken", "base_bdevs": ["takenp1"]}, "already a bdev called taken"),
    ("raid_create", RAID | {"strip_size_kb": 0}, "power of two"),
    ("raid_create", RAID | {"strip_size_kb": 24}, "power of two"),
    ("raid_create", RAID | {"strip_size_kb": 2, "base_bdevs": ["wide"]}, "holds a block of 4096"),
    ("raid_create", RAID | {"strip_size_kb": 1 << 31}, "smaller than one strip"),
    ("raid_create", RAID | {"data_sizes": [8]}, "only for concat"),
    ("raid_create", CONCAT | {"data_sizes": [8, 8]}, "each base but the last"),
    ("raid_create", CONCAT | {"data_sizes": ["8"]}, "a positive number"),
    ("raid_create", CONCAT | {"data_sizes": [9]}, "whole strips"),
    ("raid_create", CONCAT | {"data_sizes": [4096]}, "within its 2048"),
    ("raid_delete", {"name": "takenp1"}, "use bdev_split_delete"),
    ("passthru_create", {"name": "new", "base_bdev_name": "new"}, "cannot stand on itself"),
    ("passthru_create", {"name": "new", "base_bdev_name": "taken"}, "in use by"),
    ("split_create", {"base_bdev": "a", "split_count": 0}, "from 1 to 4096"),
    ("split_create", {"base_bdev": "a", "split_count": 2049}, "too few for 2049 parts"),
    ("split_create", {"base_bdev": "a", "split_count": 1, "split_size_mb": 2}, "too few for a part"),
    (
        "split_create",
        {"base_bdev": "a", "split_count": 1, "split_size_mb": 1, "split_size_blocks": 1},
        "both",
    ),
    ("split_create", {"base_bdev": "b", "split_count": 4}, "already a bdev called bp2"),
    ("split_create", {"base_bdev": "n" * 254, "split_count": 1}, "longer than 255"),
    ("split_delete", {"base_bdev": "takenp1"}, "is not split"),
]


def test_bad_stacks_are_refused_with_the_reason_and_change_nothing(target):
    for name in "a", "b", "bp2", "taken", "n" * 254:
        target.rpc("bdev_null_create", name=name, num_blocks=2048, block_size=512)
    target.rpc("bdev_null_create", name="wide", num_blocks=256, block_size=4096)
    target.rpc("bdev_null_create", name="huge", num_blocks=(1 << 54) - 1, block_size=512)
    target.export(split(target, "taken", 2)[0])
    before = json.dumps(target.rpc("bdev_get_bdevs"))
    for method, params, reason in REFUSALS:
        with pytest.raises(RpcError) as refusal:
            target.rpc(f"bdev_{method}", **params)
        assert reason in refusal.value.data
        assert json.dumps(target.rpc("bdev_get_bdevs")) == before, reason
    with pytest.raises(RpcError, match="in use by the split parts of taken"):
        target.export("taken")


@pytest.mark.once
def test_a_concat_whose_blocks_lie_elsewhere_is_another_disk(target):
    def identity():
        [bdev] = target.rpc("bdev_get_bdevs", name=raid(target, "concat", bases, "chain"))
        target.rpc("bdev_raid_delete", name="chain")
        return bdev["uuid"]

    bases = [filled_file(target, 64 * KIB)[0] for _ in range(2)]
    before = identity()
    grow(target, bases[1], 128 * KIB)
    assert identity() == before
    grow(target, bases[0], 128 * KIB)
    assert identity() != before
