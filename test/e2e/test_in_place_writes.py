"""Large writes whose data is all in the socket, which the target reads straight into a RAM disk."""

import os
import signal
from contextlib import contextmanager

import pytest

from nvme import DNR, Status
from pdu import DIGESTS
from reservations import Type, registered
from target import KIB, NQN
from waiting import wait_for_value

SIZE = 40 * KIB  # a new socket has room for all of it
BLOCKS = SIZE // 512
OLD, NEW = os.urandom(SIZE), os.urandom(SIZE)


@contextmanager
def arriving_together(target):
    target.daemon.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        target.daemon.signal(signal.SIGCONT)


def solicited(queue, command):
    request = queue.submit(command, withhold=True)
    request.wait_for_r2t()
    return request


def deliver(target, request, data_pdus=None):
    with arriving_together(target):
        request.queue.send(data_pdus or request.data_pdus())
    return request.wait().status


@pytest.fixture
def namespace(target):
    namespace = target.add_namespace("malloc")
    target.attach().io_queue().run(namespace.write(8, OLD))
    return namespace


def stored(queue, namespace):
    """Also checks the blocks on either side."""
    data = queue.run(namespace.read(0, BLOCKS + 16)).data
    assert not any(data[: 4 * KIB] + data[-4 * KIB :])
    return data[4 * KIB : -4 * KIB]


@pytest.mark.parametrize("pdu_size", [SIZE, 20 * KIB + 4, 4 * KIB])
def test_the_data_lands_and_is_counted_once(target, namespace, pdu_size):
    queue = target.attach().io_queue()
    queue.max_h2c_data = pdu_size
    writes = [solicited(queue, namespace.write(lba, NEW)) for lba in (8, 1024)]
    assert [deliver(target, write) for write in writes] == [Status.SUCCESS] * 2
    assert stored(queue, namespace) == queue.run(namespace.read(1024, BLOCKS)).data == NEW
    [counts] = target.rpc("bdev_get_iostat")["bdevs"]
    assert (counts["num_write_ops"], counts["bytes_written"]) == (3, 3 * SIZE)


@pytest.mark.parametrize("ending", ["close", "reset"])
@pytest.mark.parametrize("pdu_size", [SIZE, SIZE - 4])
def test_a_write_that_lacks_its_last_byte_changes_nothing(target, namespace, ending, pdu_size):
    controller = target.attach()
    reader, writer = controller.io_queue(), controller.io_queue()
    writer.max_h2c_data = pdu_size
    write = solicited(writer, namespace.write(8, NEW))
    before = target.gauges()["current_io_qpairs"]
    with arriving_together(target):
        writer.send(write.data_pdus()[:-1])
        getattr(writer, ending)()
    wait_for_value(lambda: target.gauges()["current_io_qpairs"], before - 1)
    assert stored(reader, namespace) == OLD


def test_a_reset_behind_the_data_does_not_tear_the_write(target, namespace):
    controller = target.attach()
    reader, writer = controller.io_queue(), controller.io_queue()
    write = solicited(writer, namespace.write(8, NEW))
    before = target.gauges()["current_io_qpairs"]
    with arriving_together(target):
        writer.send(write.data_pdus())
        writer.reset()
    wait_for_value(lambda: target.gauges()["current_io_qpairs"], before - 1)
    assert stored(reader, namespace) in (OLD, NEW)


def test_a_wrong_digest_changes_nothing(target, namespace):
    queue = target.attach(framing=DIGESTS).io_queue()
    write = solicited(queue, namespace.write(8, NEW))
    damaged = bytearray(write.data_pdus())
    damaged[-1] ^= 1
    assert deliver(target, write, damaged) == Status.TRANSIENT_TRANSPORT_ERROR
    assert stored(queue, namespace) == OLD


def test_a_comparison_writes_nothing(target, namespace):
    queue = target.attach().io_queue()
    assert deliver(target, solicited(queue, namespace.compare(8, NEW))) == DNR | Status.COMPARE_FAILURE
    assert stored(queue, namespace) == OLD


def test_a_reservation_taken_since_the_r2t_bars_the_write(target, namespace):
    writer, holder = registered(target, namespace, 1, 2)
    write = solicited(writer.queue, namespace.write(8, NEW))
    holder.acquire(Type.WRITE_EXCLUSIVE)
    assert deliver(target, write) == DNR | Status.RESERVATION_CONFLICT
    assert stored(holder.queue, namespace) == OLD


def test_a_disk_that_has_taken_the_nsid_since_the_r2t_is_not_written(target, namespace):
    write = solicited(target.attach().io_queue(), namespace.write(8, NEW))
    target.remove_namespace(namespace)
    successor = target.export(target.add_bdev("malloc"), nsid=namespace.nsid)
    assert deliver(target, write) == DNR | Status.INVALID_NAMESPACE
    newcomer = target.new_host("newcomer").attach(target.address, NQN)
    newcomer.identify_namespace(successor.nsid)
    assert not any(stored(newcomer.io_queue(), successor))
