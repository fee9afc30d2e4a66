"""What the tests of moving a namespace share."""

import random
from contextlib import contextmanager

from faults import EVERY_ONE, add_error
from target import KIB, MIB, NQN
from waiting import wait_until
from workload import Workload

ENDS = ("completed", "cancelled", "failed", "interrupted")
SIZE = 4 * MIB


def start(target, bdev, nsid=1, **options):
    return target.rpc("nvmf_subsystem_move_ns", nqn=NQN, nsid=nsid, bdev_name=bdev, **options)


def cancel(target, nsid=1, **options):
    target.rpc("nvmf_subsystem_cancel_move_ns", nqn=NQN, nsid=nsid, **options)


def latest(target):
    return target.rpc("nvmf_subsystem_get_moves")[-1]


def wait_for_state(target, *states):
    def reached():
        move = latest(target)
        assert move["state"] in states or move["state"] not in ENDS, move
        return move if move["state"] in states else None

    return wait_until(reached, f"the move to be {states}")


def move(target, bdev, nsid=1, **options):
    start(target, bdev, nsid, **options)
    return wait_for_state(target, "completed")


def inject(target, bdev, io_type, error_type):
    target.rpc("bdev_error_inject_error", name=bdev, io_type=io_type, error_type=error_type, num=EVERY_ONE)


def resume(target, bdev):
    target.rpc("bdev_error_resume_pending", name=bdev)


def start_held(target, base=None):
    """Starts a move that cannot end until its destination, which is returned, is resumed."""
    target.rpc("bdev_raid_set_options", base_timeout_ms=3_600_000)
    bdev = add_error(target, base or target.add_bdev("aio", SIZE))
    inject(target, bdev, "flush", "pending")
    start(target, bdev)
    wait_for_state(target, "copying")
    return bdev


@contextmanager
def held_at_the_end(target, base=None):
    """Meanwhile both sides have all the data, but the switch cannot be stored. The source must be a file."""
    bdev = start_held(target, base)
    records = target.daemon.records
    away = records.rename(records.with_name("away"))
    records.touch()
    resume(target, bdev)
    wait_until(lambda: "record directory" in latest(target).get("reason", ""), "the move to say why it waits")
    assert (latest(target)["state"], latest(target)["percent"]) == ("copying", 100)
    yield bdev
    records.unlink()
    away.rename(records)


def noise(seed, size=SIZE):
    return random.Random(seed).randbytes(size)


def workload_on(controller, namespace):
    return Workload(controller.io_queue(), namespace, seed=1, depth=16, region_size=128 * KIB)


def is_claimed(target, bdev):
    return target.rpc("bdev_get_bdevs", name=bdev)[0]["claimed"]
