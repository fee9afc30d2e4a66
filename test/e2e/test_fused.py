"""Fused Compare and Write."""

from dataclasses import replace

import pytest

from faults import FaultyDisk, add_delay, submit_to_bdev
from nvme import DNR, Status
from queue_pair import wait_all
from target import KIB, NQN

pytest_plugins = ["scenario"]

WON = [Status.SUCCESS, Status.SUCCESS]
LOST = [DNR | Status.COMPARE_FAILURE, DNR | Status.FAILED_FUSED]
MISSING, FAILED, INVALID = (
    DNR | each for each in (Status.MISSING_FUSED, Status.FAILED_FUSED, Status.INVALID_FIELD)
)
ZEROES = bytes(512)


def block(number):
    return number.to_bytes(8, "little") * 64


def submit(queue, commands, **options):
    return [queue.submit(command, **options) for command in commands]


def statuses(requests):
    return [request.wait().status for request in requests]


@pytest.mark.parametrize("kind", ["malloc", "aio", "uring", "delay"])
def test_racing_pairs_have_exactly_one_winner(watched_target, kind):
    target = watched_target
    bdev = (
        add_delay(target, target.add_bdev("malloc"), avg_read=300)
        if kind == "delay"
        else target.add_bdev(kind)
    )
    namespace = target.export(bdev)
    queues = [target.new_host(f"racer{n}").attach(target.address, NQN).io_queue() for n in range(4)]
    current = ZEROES
    for turn in range(25):
        pairs = [
            submit(queue, namespace.compare_and_write(7, current, block(4 * turn + n + 1)), in_capsule=n < 3)
            for n, queue in enumerate(queues)
        ]
        wait_all([half for pair in pairs for half in pair])
        outcomes = [statuses(pair) for pair in pairs]
        assert sorted(outcomes) == [WON, LOST, LOST, LOST]
        current = block(4 * turn + outcomes.index(WON) + 1)
        assert queues[0].run(namespace.read(7, 1)).data == current


def test_a_pair_is_one_unit_against_plain_writes_on_other_reactors(watched_target):
    disk = FaultyDisk(watched_target)
    namespace, controller = disk.namespace, watched_target.attach()
    queue, other = controller.io_queue(), controller.io_queue()

    disk.inject("write", "pending", num=1)
    [earlier] = submit_to_bdev(other, namespace.write(6, block(1) * 3))
    pair = submit_to_bdev(queue, *namespace.compare_and_write(7, ZEROES, block(2)))
    assert statuses(submit(queue, namespace.compare_and_write(9, ZEROES, block(9)))) == WON, "another block"
    assert not pair[0].completion
    disk.resume()
    assert statuses([earlier, *pair]) == [Status.SUCCESS, *LOST]

    disk.inject("read", "pending", num=1)
    pair = submit_to_bdev(queue, *namespace.compare_and_write(7, block(1), block(3)))
    later = submit_to_bdev(other, namespace.write(7, block(4)))
    other.run(namespace.write(8, block(5)))
    assert not later[0].completion and other.stays_silent()
    disk.resume()
    assert statuses(pair + later) == [*WON, Status.SUCCESS]
    assert queue.run(namespace.read(7, 1)).data == block(4)


def test_a_pair_runs_among_large_writes_whose_data_comes_late(watched_target):
    namespace = watched_target.add_namespace()
    queue = watched_target.attach().io_queue()
    large = submit(queue, [namespace.write(0, block(1) * 256)] * 2, withhold=True)
    compare, write = submit(queue, namespace.compare_and_write(7, ZEROES, block(2)), withhold=True)
    for request in (*large, compare, write):
        request.wait_for_r2t()
    write.release()
    assert queue.run(namespace.read(0, 256)).data == bytes(128 * KIB)
    compare.release()
    assert statuses([compare, write]) == WON
    for request in large:
        request.release()
    assert statuses(large) == WON
    assert queue.run(namespace.read(7, 1)).data == block(1)


def test_halves_that_do_not_make_a_pair_fail_and_write_nothing(watched_target):
    namespace, second = watched_target.add_namespace(), watched_target.add_namespace()
    controller = watched_target.attach()
    queue = controller.io_queue()
    compare, write = namespace.compare_and_write(7, ZEROES, block(1))
    beyond = DNR | Status.LBA_OUT_OF_RANGE
    for commands, expected in [
        ([write], [MISSING]),
        ([compare, namespace.flush(), write], [MISSING, Status.SUCCESS, MISSING]),
        ([compare, replace(compare, data=block(5)), write], [MISSING, *LOST]),
        ([compare, replace(write, cdw10=8)], [FAILED, INVALID]),
        ([compare, replace(write, nsid=second.nsid)], [FAILED, INVALID]),
        ([compare, replace(compare, fuse=2)], [FAILED, INVALID]),
        ([replace(write, fuse=1), write], [INVALID, FAILED]),
        ([replace(compare, cdw11=1), write], [beyond, FAILED]),
        (namespace.compare_and_write(7, ZEROES * 2, block(1) * 2), [DNR | Status.ATOMIC_UNIT_EXCEEDED] * 2),
        ([compare], [MISSING]),
    ]:
        assert statuses(submit(queue, commands)) == expected, commands
    assert queue.run(namespace.read(7, 2)).data == ZEROES * 2
    submit_to_bdev(controller.io_queue(), *[replace(half, cdw10=9) for half in (compare, write)])
    queue.submit(compare, withhold=True)
    queue.submit(write)
    queue.submit(compare)
    queue.send()  # and the host leaves with both pairs unfinished


@pytest.mark.parametrize("options", [{"masked_fuses": ["fcws"]}, {"masked_oncs": ["nvmcmps"]}])
def test_it_can_be_withheld(make_target, options):
    target = make_target(**options)
    namespace, controller = target.add_namespace(), target.attach()
    assert controller.identify().fuses == 0
    assert (
        statuses(submit(controller.io_queue(), namespace.compare_and_write(0, ZEROES, block(1))))
        == [INVALID] * 2
    )
