"""Moves that end early, and what becomes of the namespace."""

import os

import pytest

from faults import EVERY_ONE, FaultyDisk, SlowCall, add_error, submit_to_bdev
from hung_files import HungFiles
from jsonrpc import RpcError
from moves import (
    SIZE,
    cancel,
    held_at_the_end,
    inject,
    is_claimed,
    latest,
    move,
    noise,
    resume,
    start,
    start_held,
    wait_for_state,
    workload_on,
)
from nvme import Status
from saved_state import refused
from target import KIB, MIB, NQN
from volumes import Disk, Store, attach, exports
from waiting import wait_until
from workload import Background


@pytest.fixture
def loaded(target):
    """A target whose namespace, on aio0, must be there and be right all through the test."""
    workload = workload_on(target.attach(), target.add_namespace("aio", SIZE))
    with Background(lambda: workload.run(1)) as load:
        yield target
        load.wait_for_progress()
        assert exports(target) == {1: "aio0"}
        move(target, target.add_bdev("malloc", SIZE))
    workload.verify()


def test_a_cancelled_move_leaves_the_namespace_where_it_was(loaded):
    with held_at_the_end(loaded) as destination:
        cancel(loaded)
        assert latest(loaded)["state"] == "cancelled"
        assert not is_claimed(loaded, destination)


@pytest.mark.parametrize("io_type", ["write", "flush"])
def test_a_destination_that_fails_ends_only_the_move(loaded, io_type):
    destination = add_error(loaded, loaded.add_bdev("aio", SIZE))
    inject(loaded, destination, io_type, "failure")
    start(loaded, destination)
    assert f"bdev {destination} was given up" in wait_for_state(loaded, "failed")["reason"]
    wait_until(lambda: not is_claimed(loaded, destination), "the destination to be free")


def test_a_destination_that_hangs_ends_only_the_move(loaded):
    destination = add_error(loaded, loaded.add_bdev("aio", SIZE))
    loaded.rpc("bdev_raid_set_options", base_timeout_ms=200)
    inject(loaded, destination, "write", "pending")
    start(loaded, destination)
    assert "did not answer in time" in wait_for_state(loaded, "failed")["reason"]
    assert is_claimed(loaded, destination)
    loaded.rpc("bdev_raid_set_options", base_timeout_ms=30000)
    resume(loaded, destination)
    wait_until(lambda: not is_claimed(loaded, destination), "the destination to be free")


def test_a_destination_that_is_deleted_ends_only_the_move(loaded):
    with held_at_the_end(loaded) as destination:
        loaded.rpc("bdev_error_delete", name=destination)
    assert wait_for_state(loaded, "failed")["reason"].startswith(f"bdev {destination} was ")


@pytest.mark.once
def test_a_destination_that_runs_out_of_space_ends_only_the_move(target):
    source = target.add_bdev("aio", 32 * MIB)
    target.fill(source, noise(1, 32 * MIB))
    disk = attach(target, source)
    start(target, Store(target).create("thin", 32))
    assert "lvs/thin was given up" in wait_for_state(target, "failed")["reason"]
    assert disk.read(31 * MIB, MIB) == noise(1, 32 * MIB)[31 * MIB :]


def test_a_move_can_be_cancelled_while_its_destination_hangs_in_the_checks(loaded):
    destination = add_error(loaded, loaded.add_bdev("aio", SIZE))
    inject(loaded, destination, "read", "pending")
    call = SlowCall(loaded.daemon, "nvmf_subsystem_move_ns", nqn=NQN, nsid=1, bdev_name=destination)
    wait_until(lambda: is_claimed(loaded, destination), "the checks")
    cancel(loaded)
    with pytest.raises(RpcError, match="cancelled"):
        call.result()
    resume(loaded, destination)


def test_a_block_that_cannot_be_read_fails_the_move(target):
    source = FaultyDisk(target, "aio", SIZE)
    target.fill(source.base, noise(1))
    source.inject("read", "failure", num=EVERY_ONE)
    start(target, target.add_bdev("malloc", SIZE))
    assert wait_for_state(target, "failed")["reason"] == f"block 0 of bdev {source.name} cannot be read"
    assert exports(target) == {1: source.name}


def test_the_copy_waits_for_a_write_that_is_stuck_in_the_source(target):
    source = FaultyDisk(target, size=SIZE)
    disk = Disk(target.attach(), source.namespace)
    source.inject("write", "pending")
    [write] = submit_to_bdev(disk.queue, disk.namespace.write(0, noise(1, 512)))
    first, second = (target.add_bdev("malloc", SIZE) for _ in range(2))
    start(target, first)
    disk.write(MIB, noise(2, MIB))
    assert latest(target)["state"] == "preparing"
    with pytest.raises(RpcError, match="is cancelled, but I/O"):
        cancel(target, timeout_ms=1)
    assert latest(target)["state"] == "cancelling"
    target.rpc("bdev_malloc_delete", name=first)
    source.resume()
    wait_for_state(target, "cancelled")
    write.wait()

    source.inject("write", "pending")
    [write] = submit_to_bdev(disk.queue, disk.namespace.write(0, noise(3, 512)))
    start(target, second)
    disk.read(MIB, MIB)
    assert latest(target)["state"] == "preparing"
    source.resume()
    wait_for_state(target, "completed")
    assert write.wait().status == Status.SUCCESS
    assert (disk.read(0, 512), disk.read(MIB, MIB)) == (noise(3, 512), noise(2, MIB))


def test_a_host_that_is_not_taking_its_data_does_not_hold_the_move_up(make_daemon, make_target):
    daemon = make_daemon("--wait-for-rpc")
    # What the kernel has been given cannot be taken back, so the move would wait until the host is dropped.
    for kind in ("posix", "uring"):
        daemon.rpc("sock_impl_set_options", impl_name=kind, enable_zerocopy_send_server=False)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    source, data = target.add_bdev("malloc", SIZE), noise(1, 128 * KIB)
    disk = attach(target, source)
    disk.write(0, data)
    reads = [disk.queue.submit(disk.namespace.read(0, len(data) // 512)) for _ in range(120)]
    reads[0].wait()
    move(target, target.add_bdev("malloc", SIZE))
    target.rpc("bdev_malloc_delete", name=source)
    assert target.gauges()["requests_in_use"]
    assert all(read.wait().data == data for read in reads)


@pytest.mark.parametrize("event", ["namespace", "subsystem", "deleted", "lost", "resized"])
def test_a_move_ends_with_what_it_moves(target, event):
    source = target.add_bdev("aio", SIZE)
    disk = attach(target, source)
    with held_at_the_end(target) as destination:
        if event == "namespace":
            target.remove_namespace(disk.namespace)
        elif event == "subsystem":
            target.rpc("nvmf_delete_subsystem", nqn=NQN)
        elif event == "deleted":
            target.rpc("bdev_aio_delete", name=source)
        else:
            os.truncate(target.file_of(source), 0 if event == "lost" else 2 * SIZE)
            target.rpc("bdev_aio_rescan", name=source)
    is_about_source = event not in ("namespace", "subsystem")
    reason = f"bdev {source} was {event}" if is_about_source else "the namespace was removed"
    assert wait_for_state(target, "failed")["reason"] == reason
    wait_until(lambda: not is_claimed(target, destination), "the destination to be free")
    if event == "resized":
        assert disk.size() == 2 * SIZE
        disk.write(SIZE, noise(1, MIB))
    elif event == "namespace":
        target.export(source)


@pytest.mark.parametrize("gone", ["source", "namespace", "destination"])
def test_a_switch_that_has_begun_is_stored_whatever_goes_meanwhile(make_daemon, make_target, gone):
    daemon, hung = make_daemon(start=False), HungFiles()
    hung.run(daemon.start)
    target = make_target(daemon)
    source, base = target.add_bdev("aio", SIZE), target.add_bdev("aio", SIZE)
    disk = attach(target, source)
    destination = start_held(target, base)
    [record] = (path.with_suffix(".new") for path in (daemon.records / "moves").iterdir())
    hung.hang(record)
    resume(target, destination)
    wait_until(lambda: hung.is_hanging(record), "the record to be tried")
    hung.let_through(record)
    wait_for_state(target, "switching")
    disk.write(0, noise(1, MIB))
    assert target.file_of(source).read_bytes() == target.file_of(base).read_bytes()

    if gone == "source":
        deletion = SlowCall(daemon, "bdev_aio_delete", name=source)
        wait_until(lambda: len(target.rpc("bdev_get_bdevs")) == 2, "the source to be unlisted")
    elif gone == "namespace":
        target.remove_namespace(disk.namespace)
    else:
        target.rpc("bdev_error_delete", name=destination)
    assert latest(target)["state"] == "switching"
    hung.release(record)
    wait_for_state(target, "completed")
    if gone == "source":
        deletion.result()
        assert disk.read(0, MIB) == noise(1, MIB)
    else:
        refused(target, "is stale", "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": source})
