"""What weft has acknowledged as durable survives a power cut, on a disk that really loses its cache.

The host is the tests' own, since Linux would follow a FUA write with a Flush.
"""

import itertools
import os
from contextlib import ExitStack, contextmanager

import pytest

import nvme
from caching_disk import BLOCK, caching_disk
from guest_target import FILE_BACKENDS, Target
from initiator import Portal
from nvme import FUA, Namespace, Property
from nvmet import linux_target
from waiting import wait_until

DISK = Namespace(1, BLOCK)
PLACES = ["device", "file"]
BACKENDS = [f"{kind}-{place}" for kind in FILE_BACKENDS for place in PLACES] + ["nvme-device"]
BEHIND_NQN, BEHIND_PORTAL = "nqn.2025-01.test.weft:behind", Portal(port=4431)


@pytest.fixture(scope="module")
def target():
    with Target() as started:
        yield started


@contextmanager
def exported(target, kind, path):
    with ExitStack() as undo:
        if kind == "nvme":
            undo.enter_context(linux_target(BEHIND_NQN, BEHIND_PORTAL, path))
            address = {"subnqn": BEHIND_NQN, **BEHIND_PORTAL.rpc_fields()}
            [bdev] = target.daemon.rpc("bdev_nvme_attach_controller", name="Behind", **address)
            undo.callback(target.daemon.rpc, "bdev_nvme_detach_controller", name="Behind")
        else:
            bdev = target.daemon.rpc(f"bdev_{kind}_create", name="Disk", filename=str(path), block_size=BLOCK)
            undo.callback(target.daemon.rpc, f"bdev_{kind}_delete", name=bdev)
        target.add_namespace(1, bdev)
        yield


@pytest.fixture(scope="module")
def disks():
    with caching_disk("device") as device, caching_disk("file", with_file=True) as file:
        yield {"device": device, "file": file}


def broken_by_a_power_cut(target, disks, backend, promise):
    """`promise` gives the data that it has made durable, by block. Returns the blocks that lack theirs."""
    kind, place = backend.split("-")
    with exported(target, kind, disks[place].path), target.attached() as controller:
        assert controller.identify().vwc & 1, "a host would send no flushes"
        queues = [controller.io_queue(), controller.io_queue()]  # one on each reactor
        return disks[place].lost_in_a_power_cut(promise(controller, *queues))


def write_some(queue, flags=0):
    """In the capsule and out of it. In a file, the first call fills holes and later ones overwrite."""
    pieces = {block: os.urandom(count * BLOCK) for block, count in ((0, 1), (8, 3), (64, 32))}
    queue.run_all(DISK.write(block, data, flags) for block, data in pieces.items())
    return pieces


def flush_on_another_queue(controller, queue, other):
    pieces = write_some(queue)
    other.run(DISK.flush())
    return pieces


def fua_writes(controller, queue, other):
    return write_some(queue, FUA) | {200: write_one(queue, 200, FUA)}


def write_one(queue, block, flags=0):
    queue.run(DISK.write(block, data := os.urandom(BLOCK), flags))
    return data


def fua_overwrite(controller, queue, other):
    write_one(queue, 300)
    queue.run(DISK.flush())
    return {300: write_one(queue, 300, FUA)}


def fua_zeroes(controller, queue, other):
    write_one(queue, 400, FUA)
    queue.run(DISK.write_zeroes(400, 1, FUA))
    return {400: bytes(BLOCK)}


def shutdown(controller, queue, other):
    pieces = write_some(queue)
    controller.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
    wait_until(lambda: controller.get_property(Property.CSTS) & nvme.CSTS_SHUTDOWN_COMPLETE, "the shutdown")
    return pieces


def no_promise(controller, queue, other):
    """Each kind of change that the others make durable, to blocks that were so before."""
    write_some(queue)
    write_one(queue, 400)
    queue.run(DISK.flush())
    queue.run(DISK.write_zeroes(400, 1))
    return write_some(queue) | {400: bytes(BLOCK)}


PROMISES = [flush_on_another_queue, fua_writes, fua_overwrite, fua_zeroes, shutdown]


@pytest.mark.parametrize(("backend", "promise"), list(itertools.product(BACKENDS, PROMISES)))
def test_a_promise_survives(target, disks, backend, promise):
    assert broken_by_a_power_cut(target, disks, backend, promise) == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_was_not_promised_is_lost(target, disks, backend):
    assert broken_by_a_power_cut(target, disks, backend, no_promise) == [0, 8, 64, 400]


@pytest.mark.parametrize("kind", FILE_BACKENDS)
def test_sigterm_flushes_what_no_host_did(disks, kind):
    with Target(portal=Portal(port=4421)) as target:
        for nsid, (name, disk) in enumerate(disks.items(), 1):
            params = {"name": name, "filename": str(disk.path), "block_size": BLOCK}
            target.add_namespace(nsid, target.daemon.rpc(f"bdev_{kind}_create", **params))
        with target.attached() as controller:
            queue, data = controller.io_queue(), os.urandom(BLOCK)
            queue.run_all(Namespace(nsid, BLOCK).write(0, data) for nsid in (1, 2))
            assert [disk.lost_in_a_power_cut({0: data}) for disk in disks.values()] == [[0], [0]]
            target.daemon.stop()
    assert [disk.lost_in_a_power_cut({0: data}) for disk in disks.values()] == [[], []]
