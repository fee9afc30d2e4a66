"""What is particular to bdevs on files, with either engine."""

import json
import os
import resource
from pathlib import Path

import pytest

import nvme
import seccomp
from daemon import CPUS
from jsonrpc import RpcError
from nvme import Status
from saved_state import waiting
from target import KIB, MIB
from waiting import wait_for_value

pytest_plugins = ["scenario"]

both_engines = pytest.mark.parametrize("kind", ["aio", "uring"])
CAPACITY_EXCEEDED = 0x081


def described(target, bdev):
    [description] = target.rpc("bdev_get_bdevs", name=bdev)
    return description


def refusal(target, method, **params):
    with pytest.raises(RpcError) as caught:
        target.rpc(method, **params)
    return caught.value


def check_io(target, bdev):
    """Twice, as the first write to a hole is a worker's."""
    namespace, queue = target.export(bdev), target.attach().io_queue()
    for _ in range(2):
        data = os.urandom(64 * KIB)
        queue.run(namespace.write(0, data))
        assert queue.run(namespace.read(0, 128)).data == data
    assert target.file_of(bdev).read_bytes()[: len(data)] == data


def test_a_uring_bdev_is_created_grown_saved_and_deleted(target, tmp_path):
    daemon, disk = target.daemon, tmp_path / "disk"
    disk.write_bytes(bytes(MIB))
    assert json.loads(daemon.rpc_py("bdev_uring_create", disk, "Disk", "4096").stdout) == "Disk"
    os.truncate(disk, 2 * MIB)
    assert target.rpc("bdev_uring_rescan", name="Disk") is True
    before = described(target, "Disk")
    assert (before["product_name"], before["num_blocks"], before["block_size"]) == ("URING bdev", 512, 4096)
    assert before["driver_specific"] == {"uring": {"filename": str(disk), "engine": "io_uring"}}

    (config := tmp_path / "config.json").write_text(daemon.rpc_py("save_config").stdout)
    target.restart("-c", config)
    target.rpc("framework_wait_init")
    assert described(target, "Disk") == before
    assert target.rpc("bdev_uring_delete", name="Disk") is True
    target.rpc("bdev_aio_create", name="Disk", filename=str(disk))
    assert described(target, "Disk")["uuid"] == before["uuid"]


def test_uring_methods_refuse_as_spdk_does_and_say_why(target):
    error = refusal(target, "bdev_uring_create", name="a", filename="/no/such")
    assert (error.code, error.message) == (-32603, "Unable to create URING bdev.")
    assert "cannot open /no/such" in str(error.data)
    aio, uring = target.add_bdev("aio"), target.add_bdev("uring")
    for verb in ("rescan", "delete"):
        for kind, name in [("uring", "absent"), ("uring", aio), ("aio", uring)]:
            assert refusal(target, f"bdev_{kind}_{verb}", name=name).code == -19


@pytest.mark.once
@pytest.mark.parametrize(
    ("call", "engine", "remark"),
    [
        (seccomp.IO_URING_SETUP, "libaio", "uses libaio instead: .*not permitted.*seccomp"),
        (seccomp.IO_URING_ENTER, "io_uring", "io_uring takes no I/O .*not permitted"),
    ],
    ids=["setup", "enter"],
)
def test_a_uring_bdev_works_where_io_uring_is_forbidden(make_daemon, make_target, call, engine, remark):
    daemon = make_daemon(start=False)
    seccomp.run_without(call, daemon.start)
    target = make_target(daemon)
    bdev = target.add_bdev("uring", MIB)
    check_io(target, bdev)
    daemon.wait_for_log(remark)
    assert described(target, bdev)["driver_specific"]["uring"]["engine"] == engine
    assert "bdev_uring_create" in json.dumps(target.rpc("framework_get_config", name="bdev"))


@both_engines
def test_bdevs_share_a_ring_on_each_reactor_and_the_last_one_closes_it(target, kind):
    before = target.descriptors()
    bdevs = [target.add_bdev(kind, 64 * KIB) for _ in range(20)]
    assert target.descriptors() == before + len(bdevs) + len(CPUS) + 1  # one inotify for all
    for bdev in bdevs:
        target.rpc(f"bdev_{kind}_delete", name=bdev)
    assert target.descriptors() == before


@both_engines
def test_many_first_writes_to_a_sparse_file_land_and_leave_no_ring_behind(target, kind):
    queue = target.attach().io_queue()
    bdev = target.add_bdev(kind, 8 * MIB)
    namespace, expected = target.export(bdev), bytearray(8 * MIB)
    for first in range(0, 8 * MIB, MIB):
        writes = {at: os.urandom(4 * KIB) for at in range(first, first + MIB, 40 * KIB)}
        queue.run_all(namespace.write(at // 512, data) for at, data in writes.items())
        for at, data in writes.items():
            expected[at : at + len(data)] = data
    assert target.file_of(bdev).read_bytes() == expected
    target.rpc(f"bdev_{kind}_delete", name=bdev)
    assert "[aio]" not in Path(f"/proc/{target.daemon.pid}/maps").read_text()


@both_engines
def test_f21_data_in_the_capsule_survives_direct_io(watched_target, kind):
    target = watched_target
    bdev = target.add_bdev(kind, MIB)
    target.fill(bdev, expected := bytearray(os.urandom(MIB)))
    namespace, queue = target.export(bdev), target.attach().io_queue()
    queue.run(namespace.flush())
    writes = [(9 * blocks, os.urandom(512 * blocks)) for blocks in range(1, 9)]
    requests = [queue.submit(namespace.write(lba, data), in_capsule=True) for lba, data in writes]
    assert {request.wait().status for request in requests} == {Status.SUCCESS}
    for lba, data in writes:
        expected[lba * 512 : lba * 512 + len(data)] = data
    assert queue.run(namespace.read(0, 256)).data == expected[: 128 * KIB]
    assert target.file_of(bdev).read_bytes() == expected


@both_engines
def test_f21_a_write_that_the_kernel_cuts_short_is_not_called_done(watched_target, kind):
    """A limit on file size shortens the write that crosses it, and refuses those beyond."""
    target = watched_target
    bdev = target.add_bdev(kind)
    namespace, queue = target.export(bdev), target.attach().io_queue()
    edge, data = 4 * MIB // 512, os.urandom(64 * KIB)
    queue.run(namespace.write(edge - 64, bytes(len(data)), nvme.FUA))

    soft, hard = resource.prlimit(target.daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(target.daemon.pid, resource.RLIMIT_FSIZE, (edge * 512, hard))
    for lba in (edge - 64, edge):
        assert queue.status(namespace.write(lba, data)) == CAPACITY_EXCEEDED
    queue.run(namespace.write(edge - 128, data))

    resource.prlimit(target.daemon.pid, resource.RLIMIT_FSIZE, (soft, hard))
    queue.run(namespace.write(edge - 64, data))
    assert queue.run(namespace.read(edge - 64, 128)).data == data


@both_engines
def test_f13_the_whole_of_a_very_large_file_is_deallocated(watched_target, kind):
    target, blocks = watched_target, 3 << 31
    bdev = target.add_bdev(kind, blocks * 512)
    namespace, queue = target.export(bdev), target.attach().io_queue()
    marks = [0, (1 << 32) - 4, blocks - 8]
    for count in (2, 256):
        queue.run_all(namespace.write(lba, b"m" * 4096) for lba in marks)
        queue.run(
            namespace.deallocate(*((index * blocks // count, blocks // count) for index in range(count)))
        )
        assert {read.data for read in queue.run_all(namespace.read(lba, 8) for lba in marks)} == {bytes(4096)}
    assert target.file_of(bdev).stat().st_blocks * 512 < 64 * KIB


def fill_and_deallocate(target, namespace, path):
    """In both of the ways that a host has. Returns whether the file still has all of its space."""
    queue, data, kept = target.attach().io_queue(), os.urandom(64 * KIB), set()
    for command in namespace.deallocate((1, 2046)), namespace.write_zeroes(1, 2046, nvme.DEALLOCATE):
        queue.run_all(namespace.write(lba, data) for lba in range(0, 2048, 128))
        queue.run(command)
        assert path.read_bytes() == data[:512] + bytes(MIB - 1024) + data[-512:]
        kept.add(path.stat().st_blocks * 512 >= MIB)
    [outcome] = kept
    return outcome


def make_file(path, preallocated):
    with path.open("wb") as file:
        file.truncate(MIB)
        if preallocated:
            os.posix_fallocate(file.fileno(), 0, MIB)


@pytest.mark.parametrize(
    ("kind", "preallocated", "options", "keeps"),
    [
        *((kind, full, {}, full) for kind in ("aio", "uring") for full in (True, False)),
        *((kind, full, {"fallocate": full}, not full) for kind in ("aio", "uring") for full in (True, False)),
        *(("aio", full, {"fallocate": False, "readonly": False}, full) for full in (True, False)),
    ],
)
def test_a_file_keeps_or_releases_its_space_as_first_decided(kept_target, kind, preallocated, options, keeps):
    target, path = kept_target, kept_target.file_of("Disk")
    make_file(path, preallocated)
    target.rpc(f"bdev_{kind}_create", name="Disk", filename=str(path), block_size=512, **options)
    namespace = target.export("Disk")
    assert fill_and_deallocate(target, namespace, path) == keeps

    target.daemon.kill()
    make_file(path, not keeps)
    target.restart()
    wait_for_value(lambda: waiting(target), [])
    assert fill_and_deallocate(target, namespace, path) == keeps


def test_keeping_space_takes_none(target):
    bdev = target.add_bdev("aio", fallocate=False)
    target.attach().io_queue().run(target.export(bdev).deallocate((0, 8 * MIB // 512)))
    assert target.file_of(bdev).stat().st_blocks == 0
