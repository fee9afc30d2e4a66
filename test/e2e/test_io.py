"""The NVM commands, over each kind of bdev."""

import os
import random
from dataclasses import replace

import pytest

import nvme
from nvme import DNR, SGL_IN_CAPSULE, SGL_TRANSPORT, Command, Log, Namespace, Sgl, Status
from structures import SmartLog
from target import KIB, MIB, MakeTarget, Target
from waiting import wait_for_value

every_kind = pytest.mark.parametrize("kind", ["malloc", "null", "aio"])
storing_kinds = pytest.mark.parametrize("kind", ["malloc", "aio"])


def noise(size: int) -> bytes:
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize("kind", ["malloc", "aio", "uring"])
@pytest.mark.parametrize("block_size", [512, 4096])
def test_what_one_controller_writes_another_reads(target: Target, kind: str, block_size: int) -> None:
    namespace = target.add_namespace(kind, MIB, block_size)
    writer, reader = target.attach().io_queue(), target.attach().io_queue()
    for size, flags in [(block_size, 0), (3 * block_size, nvme.FUA), (128 * KIB, 0)]:
        blocks = size // block_size
        for lba in (0, 1, MIB // block_size - blocks):
            data = os.urandom(size)
            writer.run(namespace.write(lba, data, flags))
            assert reader.run(namespace.read(lba, blocks, flags)).data == data
    reader.run(namespace.flush())


def test_a_null_bdev_reads_as_zeroes_and_not_as_earlier_traffic(target: Target) -> None:
    namespace = target.add_namespace("null")
    queue = target.attach().io_queue()
    for size in (4 * KIB, 128 * KIB):
        queue.run(namespace.write(0, noise(size)))
        assert queue.run(namespace.read(0, size // 512)).data == bytes(size)


def test_blocks_are_at_their_own_offsets_in_the_file(target: Target) -> None:
    bdev = target.add_bdev("aio", MIB)
    target.fill(bdev, content := noise(MIB))
    namespace = target.export(bdev)
    queue = target.attach().io_queue()
    assert queue.run(namespace.read(3, 5)).data == content[3 * 512 : 8 * 512]
    queue.run(namespace.write(7, b"w" * 1024))
    queue.run(namespace.flush())
    assert target.file_of(bdev).read_bytes() == content[: 7 * 512] + b"w" * 1024 + content[9 * 512 :]


def test_a_file_can_have_more_than_2_to_the_32_blocks(target: Target) -> None:
    blocks = (1 << 32) + 1024
    bdev = target.add_bdev("aio", blocks * 512)
    namespace = target.export(bdev)
    controller = target.attach()
    assert controller.identify_namespace(namespace.nsid).nsze == blocks
    queue = controller.io_queue()
    data = noise(4096)
    lba = (1 << 32) + 16
    queue.run(namespace.write(lba, data, nvme.FUA))
    assert queue.run(namespace.read(lba, 8)).data == data
    assert queue.run(namespace.read(16, 8)).data == bytes(4096)
    with target.file_of(bdev).open("rb") as file:
        assert os.pread(file.fileno(), 4096, lba * 512) == data
    assert queue.status(namespace.read(blocks - 1, 2)) == DNR | Status.LBA_OUT_OF_RANGE

    queue.run(namespace.deallocate((0, 0xFFFFFFFF), (0xFFFFFFFF, 1025)))
    assert queue.run(namespace.read(lba, 8)).data == bytes(4096)


def test_the_most_ranges_of_the_most_blocks_can_be_deallocated(target: Target) -> None:
    namespace = target.add_namespace("null", 512 << 40)
    controller = target.attach()
    assert controller.identify_namespace(namespace.nsid).nsze == 1 << 40
    controller.io_queue().run(namespace.deallocate(*((index << 32, 0xFFFFFFFF) for index in range(256))))


@storing_kinds
def test_deallocate_zeroes_its_ranges_and_nothing_else(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind)
    controller = target.attach()
    assert controller.identify_namespace(namespace.nsid).dlfeat & 0b1111 == 0b1001
    queue = controller.io_queue()
    expected = bytearray(noise(128 * KIB))
    queue.run(namespace.write(0, bytes(expected)))

    ranges = [(200, 56), (1, 1), (30, 0), (7, 18), (10, 2)]
    queue.run(namespace.deallocate(*ranges))
    for lba, blocks in ranges:
        expected[lba * 512 : (lba + blocks) * 512] = bytes(blocks * 512)
    only_hints = replace(namespace.deallocate((0, 256)), cdw11=0b011)
    queue.run(only_hints)
    assert queue.run(namespace.read(0, 256)).data == expected


def test_deallocate_gives_the_space_of_a_file_back(target: Target) -> None:
    bdev = target.add_bdev("aio")
    namespace = target.export(bdev)
    queue = target.attach().io_queue()
    queue.run_all(namespace.write(lba, noise(128 * KIB)) for lba in range(0, 2048, 256))
    queue.run(namespace.flush())
    used = target.file_of(bdev).stat().st_blocks
    queue.run(namespace.deallocate((0, 2048)))
    assert target.file_of(bdev).stat().st_blocks <= used - 2048


@storing_kinds
@pytest.mark.parametrize("flags", [0, nvme.DEALLOCATE, nvme.FUA], ids=["plain", "deallocate", "FUA"])
def test_write_zeroes_may_exceed_the_transfer_limit(target: Target, kind: str, flags: int) -> None:
    namespace = target.add_namespace(kind, 33 * MIB)
    queue = target.attach().io_queue()
    edges = (0, 65536)
    queue.run_all(namespace.write(lba, b"e" * 1024) for lba in edges)
    queue.run(namespace.write_zeroes(1, 65536, flags))
    start, end = queue.run_all(namespace.read(lba, 2) for lba in edges)
    assert (start.data, end.data) == (b"e" * 512 + bytes(512), bytes(512) + b"e" * 512)


@storing_kinds
def test_compare_notices_one_wrong_bit_and_changes_nothing(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind)
    controller = target.attach()
    queue = controller.io_queue()
    for size in (512, 128 * KIB):
        data = noise(size)
        queue.run(namespace.write(5, data))
        wrong = data[:-1] + bytes([data[-1] ^ 1])
        assert queue.status(namespace.compare(5, wrong)) & ~DNR == Status.COMPARE_FAILURE
        queue.run(namespace.compare(5, data))
    assert SmartLog(controller.get_log(Log.SMART, 512)).media_errors == 0


def test_a_read_only_file_is_write_protected(target: Target) -> None:
    bdev = target.add_bdev("aio", readonly=True)
    namespace = target.export(bdev)
    controller = target.attach()
    assert controller.identify_namespace(namespace.nsid).nsattr & 1
    queue = controller.io_queue()
    for command in [
        namespace.write(0, noise(512)),
        namespace.write(0, noise(64 * KIB)),
        namespace.write_zeroes(0, 1),
        namespace.deallocate((0, 1)),
    ]:
        assert queue.status(command) == DNR | Status.WRITE_PROTECTED
    assert queue.run_all([namespace.flush(), namespace.read(0, 1)])[1].data == bytes(512)


def test_reading_what_was_cut_off_a_file_fails(target: Target) -> None:
    bdev = target.add_bdev("aio", MIB)
    namespace = target.export(bdev)
    queue = target.attach().io_queue()
    os.truncate(target.file_of(bdev), 4096)
    assert queue.status(namespace.read(0, 16)) != Status.SUCCESS
    wait_for_value(lambda: target.rpc("bdev_get_bdevs"), [])


@every_kind
def test_nothing_reaches_past_the_last_block(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind, MIB)
    queue = target.attach().io_queue()
    queue.run(namespace.write(2047, b"z" * 512))
    before = queue.run(namespace.read(2047, 1)).data
    for lba in (2047, 2048, 1 << 32, 1 << 55, (1 << 64) - 1):
        for command in [
            namespace.read(lba, 2),
            namespace.write(lba, noise(1024)),
            namespace.write(lba, noise(64 * KIB)),
            namespace.compare(lba, noise(1024)),
            namespace.write_zeroes(lba, 2),
            namespace.deallocate((2047, 1), (lba, 2)),
        ]:
            assert queue.status(command) == DNR | Status.LBA_OUT_OF_RANGE, (command.opcode, lba)
    assert queue.run(namespace.read(2047, 1)).data == before


@pytest.mark.parametrize("nsid", [0, 2, 1025, 0x80000001, nvme.ALL_NAMESPACES], ids=hex)
def test_io_needs_one_active_namespace(target: Target, nsid: int) -> None:
    target.add_namespace()
    queue = target.attach().io_queue()
    absent = Namespace(nsid)
    for command in [
        absent.read(0, 1),
        absent.write(0, bytes(512)),
        absent.write(0, bytes(8192)),
        absent.flush(),
    ]:
        assert queue.status(command) == DNR | Status.INVALID_NAMESPACE


@storing_kinds
def test_wrong_io_commands_get_a_status_and_change_nothing(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind)
    queue = target.attach().io_queue()
    write, read = namespace.write(0, noise(1024)), namespace.read(0, 2)
    for name, command, status in [
        ("unknown opcode", Command(0x81, namespace.nsid, data=noise(512)), Status.INVALID_OPCODE),
        ("reserved fuse bits", replace(write, fuse=3), Status.INVALID_FIELD),
        ("read above MDTS", namespace.read(0, 2049), Status.INVALID_FIELD),
        ("write above MDTS", namespace.write(0, noise(2049 * 512)), Status.INVALID_FIELD),
        ("short read buffer", replace(read, reply_length=512), Status.SGL_LENGTH_INVALID),
        ("short write data", replace(write, data=noise(512)), Status.SGL_LENGTH_INVALID),
        ("no write data", replace(write, data=b""), Status.SGL_LENGTH_INVALID),
        (
            "SGL beyond the capsule",
            replace(write, cdw12=3, sgl=Sgl(SGL_IN_CAPSULE, 2048)),
            Status.SGL_LENGTH_INVALID,
        ),
        ("SGL above MDTS", replace(read, sgl=Sgl(SGL_TRANSPORT, 0xFFFFFFFF)), Status.INVALID_FIELD),
        ("SGL offset", replace(write, sgl=Sgl(SGL_IN_CAPSULE, 1024, 1 << 63)), Status.SGL_OFFSET_INVALID),
        ("keyed SGL", replace(read, sgl=Sgl(0x40, 1024)), Status.SGL_TYPE_INVALID),
        ("read into the capsule", replace(read, sgl=Sgl(SGL_IN_CAPSULE, 1024)), Status.SGL_TYPE_INVALID),
        ("too few ranges", replace(namespace.deallocate((0, 1)), cdw10=1), Status.SGL_LENGTH_INVALID),
    ]:
        assert queue.status(command) == DNR | status, name
    assert queue.run(namespace.read(0, 256)).data == bytes(128 * KIB)


def test_masked_commands_are_neither_advertised_nor_served(make_target: MakeTarget) -> None:
    target = make_target(masked_oncs=["nvmdsmsv", "nvmwzsv"])
    namespace = target.add_namespace()
    controller = target.attach()
    assert controller.identify().oncs & 0b1101 == 0b0001
    queue = controller.io_queue()
    for command in [namespace.deallocate((0, 1)), namespace.write_zeroes(0, 1)]:
        assert queue.status(command) == DNR | Status.INVALID_OPCODE
    queue.run(namespace.compare(0, bytes(512)))


@every_kind
def test_statistics_count_the_io_that_succeeded(target: Target, kind: str) -> None:
    bdev = target.add_bdev(kind)
    target.rpc("bdev_reset_iostat")  # it has been searched for a store
    namespace = target.export(bdev)
    controller = target.attach()
    for queue in (controller.io_queue(), controller.io_queue()):
        queue.run_all([namespace.write(0, bytes(512)), namespace.write(8, bytes(64 * KIB))])
        queue.run_all([namespace.read(0, 8)] * 3 + [namespace.deallocate((512, 16))])
        assert queue.status(namespace.read(1 << 40, 1)) != Status.SUCCESS

    (stats,) = target.rpc("bdev_get_iostat", names=[bdev])["bdevs"]
    assert (stats["num_write_ops"], stats["bytes_written"]) == (4, 2 * (512 + 64 * KIB))
    assert (stats["num_read_ops"], stats["bytes_read"]) == (6, 6 * 4096)
    assert (stats["num_unmap_ops"], stats["bytes_unmapped"]) == (2, 2 * 8192)
