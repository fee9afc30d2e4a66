"""Copy and Verify."""

import random
from dataclasses import replace

import pytest

from faults import FaultyDisk, submit_to_bdev
from nvme import DNR, Status
from target import KIB, MIB


@pytest.mark.parametrize(("kind", "block_size"), [("malloc", 512), ("aio", 4096), ("malloc", 65536)])
def test_copies_match_a_model_even_when_they_overlap(target, kind, block_size):
    size, chance = MIB, random.Random(block_size)
    blocks, step = size // block_size, 128 * KIB // block_size
    namespace = target.add_namespace(kind, size, block_size)
    queue, model = target.attach().io_queue(), bytearray(chance.randbytes(size))
    starts = range(0, blocks, step)
    queue.run_all(namespace.write(at, bytes(model[at * block_size :][: 128 * KIB])) for at in starts)
    for _ in range(12):
        count = chance.randint(1, chance.choice([3, blocks]))
        source, destination = (chance.randint(0, blocks - count) for _ in range(2))
        queue.submit(namespace.copy(source, destination, count), in_capsule=count % 2 == 0).wait()
        piece = model[source * block_size :][: count * block_size]
        model[destination * block_size : destination * block_size + len(piece)] = piece
        assert (
            b"".join(read.data for read in queue.run_all(namespace.read(at, step) for at in starts)) == model
        )


def test_wrong_copies_are_refused(target):
    namespace, controller = target.add_namespace("null", 64 * MIB), target.attach()
    queue, end, copy = controller.io_queue(), 64 * MIB // 512, namespace.copy(0, 8, 1)
    queue.run(namespace.copy(0, 1, controller.identify_namespace(1).mssrl))
    for command, status in [
        (namespace.copy(end - 1, 0, 2), Status.LBA_OUT_OF_RANGE),
        (namespace.copy(0, end - 1, 2), Status.LBA_OUT_OF_RANGE),
        (namespace.copy(2**64 - 1, 0, 2), Status.LBA_OUT_OF_RANGE),
        (namespace.copy(0, 0, 65536), Status.SIZE_LIMIT_EXCEEDED),
        (replace(copy, cdw12=1, data=copy.data * 2), Status.SIZE_LIMIT_EXCEEDED),
        (replace(copy, cdw12=1 << 8), Status.INVALID_FIELD),
        (replace(copy, data=copy.data[:16]), Status.SGL_LENGTH_INVALID),
        (namespace.verify(end - 1, 2), Status.LBA_OUT_OF_RANGE),
    ]:
        assert queue.status(command) == DNR | status, command


def test_verify_reads_every_block_and_reports_a_failure(target):
    disk, queue = FaultyDisk(target), target.attach().io_queue()
    queue.run(disk.namespace.verify(1, 1000))
    assert target.rpc("bdev_get_iostat", names=[disk.base])["bdevs"][0]["bytes_read"] == 1000 * 512
    for io_type, command in [
        ("read", disk.namespace.verify(1, 1000)),
        ("write", disk.namespace.copy(0, 1, 1000)),
    ]:
        disk.inject(io_type, "failure", num=1)
        assert queue.status(command) != Status.SUCCESS
        queue.run(command)


def test_a_copy_that_is_stuck_reading_never_lands_on_a_later_write(target):
    disk, data = FaultyDisk(target), b"new!" * 128
    namespace, queue, other = disk.namespace, target.attach().io_queue(), target.attach().io_queue()
    disk.inject("read", "pending", num=1)
    [copy] = submit_to_bdev(queue, namespace.copy(2000, 0, 1000))
    [write] = submit_to_bdev(other, namespace.write(999, data))
    other.run(namespace.write(1000, data))
    assert not write.completion
    disk.resume()
    assert copy.wait().status == write.wait().status == Status.SUCCESS
    assert other.run(namespace.read(999, 1)).data == data
