"""A file system on a volume, through the Linux initiator."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from guest import MIB, fio_verify, make_ext4, mounted, run
from initiator import sectors_written, size_of
from waiting import wait_for_value, wait_until

VOLUME = "pool/disk"


@pytest.fixture
def rpc(target, disk_file):
    rpc = target.daemon.rpc
    rpc("bdev_aio_create", name="Base", filename=str(disk_file), block_size=4096)
    rpc("bdev_lvol_create_lvstore", bdev_name="Base", lvs_name="pool", cluster_sz=MIB)
    rpc("bdev_lvol_create", lvs_name="pool", lvol_name="disk", size_in_mib=32, thin_provision=True)
    target.add_namespace(1, VOLUME)
    return rpc


def write_durably(path, data):
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file)


def snapshot_under_fio(rpc, device, file):
    """The limit keeps fio from finishing first."""
    rpc("bdev_set_qos_limit", name=VOLUME, w_mbytes_per_sec=1)
    with ThreadPoolExecutor() as pool:
        idle = sectors_written(device)
        fio = pool.submit(fio_verify, file, size=8 * MIB, iodepth=8)
        wait_until(lambda: fio.done() or sectors_written(device) > idle + 2048, "fio to write")
        rpc("bdev_lvol_snapshot", lvol_name=VOLUME, snapshot_name="snap")
        before = sectors_written(device)
        rpc("bdev_set_qos_limit", name=VOLUME, w_mbytes_per_sec=0)
        fio.result()
    assert sectors_written(device) > before + 2048, "fio had finished before the snapshot"


def test_a_clone_of_a_busy_file_system_mounts(target, rpc):
    kept = os.urandom(MIB + 1)
    with target.connect() as controller:
        make_ext4(device := controller.namespace(1))
        with mounted(device, "ext4") as directory:
            write_durably(directory / "kept", kept)
            snapshot_under_fio(rpc, device, directory / "busy")
            write_durably(directory / "kept", b"after the snapshot")

            target.add_namespace(2, rpc("bdev_lvol_clone", snapshot_name="pool/snap", clone_name="clone"))
            with mounted(clone := controller.namespace(2), "ext4") as cloned:
                assert (cloned / "kept").read_bytes() == kept
                write_durably(cloned / "own", b"only in the clone")
                rpc("bdev_lvol_delete", name="pool/snap")
        for each in device, clone:
            run("e2fsck", "-fn", each)
        assert run("debugfs", "-R", "cat kept", device) == "after the snapshot"
        assert "own" not in run("debugfs", "-R", "ls", device).split()


def test_fstrim_gives_space_back_and_a_mounted_file_system_grows(target, rpc):
    def free():
        return rpc("bdev_lvol_get_lvstores")[0]["free_clusters"] * MIB

    kept = os.urandom(MIB + 1)
    with target.connect() as controller:
        make_ext4(device := controller.namespace(1))
        with mounted(device, "ext4") as directory:
            write_durably(directory / "kept", kept)
            write_durably(directory / "large", b"x" * 12 * MIB)
            (directory / "large").unlink()
            os.sync()
            before = free()
            run("fstrim", directory)
            wait_until(lambda: free() >= before + 11 * MIB, "the space to come back")

            rpc("bdev_lvol_resize", name=VOLUME, size_in_mib=256)
            wait_for_value(lambda: size_of(device), 256 * MIB)
            run("resize2fs", device)
            with (directory / "larger").open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, 128 * MIB)
                file.seek(128 * MIB)
                file.write(kept)
        run("e2fsck", "-fn", device)
        with mounted(device, "ext4") as directory, (directory / "larger").open("rb") as file:
            file.seek(128 * MIB)
            assert file.read() == (directory / "kept").read_bytes() == kept
