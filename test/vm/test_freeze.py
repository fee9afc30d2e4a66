"""A file system that is frozen, as for a backup, under a served file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import seccomp
from faults import submit_to_bdev
from guest import KIB, MIB, RamDisk, make_ext4, mounted, read_direct, run, write_direct
from guest_target import FILE_BACKENDS, Target
from nvme import Namespace, Status
from waiting import wait_until

BLOCK = 4 * KIB
FIRST_HOLE = MIB // BLOCK


@pytest.fixture(scope="module")
def directory() -> Iterator[Path]:
    with RamDisk("frozen", 16) as disk:
        make_ext4(disk.path)
        with mounted(disk.path, "ext4") as made:
            yield made


@contextmanager
def frozen(directory: Path) -> Iterator[None]:
    run("fsfreeze", "--freeze", directory)
    try:
        yield
    finally:
        run("fsfreeze", "--unfreeze", directory)


@pytest.mark.parametrize("forbidden", [False, True], ids=["io_uring", "no-io_uring"])
def test_a_frozen_file_system_holds_up_only_the_writes_to_it(directory, disk_file, forbidden):
    with ExitStack() as undo:
        target = Target(cpu_mask="0x1")
        if forbidden:
            seccomp.run_without(seccomp.IO_URING_SETUP, lambda: undo.enter_context(target))
        else:
            undo.enter_context(target)
        disks = [Namespace(nsid, BLOCK) for nsid in (1, 2)]
        for disk, kind in zip(disks, FILE_BACKENDS, strict=True):
            (directory / kind).write_bytes(bytes(MIB))
            os.truncate(directory / kind, 2 * MIB)
            params = {"name": kind, "filename": str(directory / kind), "block_size": BLOCK}
            target.add_namespace(disk.nsid, target.daemon.rpc(f"bdev_{kind}_create", **params))
        device = target.add_aio(3, undo.enter_context(RamDisk("beside", 4)).path)
        undo.callback(target.daemon.rpc, "bdev_aio_delete", name=device)
        healthy = target.add_aio(4, disk_file)

        def details(bdev):
            return target.daemon.rpc("bdev_get_bdevs", name=bdev)[0]["driver_specific"]["aio"]

        assert details(device)["engine"] == "libaio"
        with target.attached() as controller, target.connect() as linux:
            queue, data = controller.io_queue(), os.urandom(BLOCK)
            queue.run_all(disk.write(FIRST_HOLE, data) for disk in disks)  # later ones are started in batches
            places = [(disk, lba) for disk in disks for lba in (1, FIRST_HOLE + 1)]
            with frozen(directory):
                writes = submit_to_bdev(queue, *(disk.write(lba, data) for disk, lba in places))
                assert {queue.run(disk.read(0, 1)).data for disk in disks} == {bytes(BLOCK)}
                for nsid in 3, 4:
                    write_direct(linux.namespace(nsid), 0, data)
                    assert read_direct(linux.namespace(nsid), 0, BLOCK) == data
                moved = disk_file.rename(disk_file.with_name("moved"))
                wait_until(lambda: "trouble" in details(healthy), "the other file's rename to be noticed")
                moved.rename(disk_file)
                assert len(queue.outstanding) == len(writes)
            assert {write.wait().status for write in writes} == {Status.SUCCESS}
            assert {queue.run(disk.read(lba, 1)).data for disk, lba in places} == {data}
