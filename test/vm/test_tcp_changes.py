"""Things that change under a connected Linux host."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from guest import KIB, MIB, RamDisk, mounted, read_direct, run, write_direct
from initiator import RECONNECTING, block_attribute, size_of
from waiting import wait_for_value


@contextmanager
def under_load(device):
    """Writes and checks data from before the block begins until after it ends."""
    stopping = threading.Event()

    def check_once():
        data = os.urandom(512 * KIB)
        write_direct(device, 0, data)
        assert read_direct(device, 0, len(data)) == data

    def check_until_stopped():
        while not stopping.is_set():
            check_once()
        check_once()

    check_once()
    with ThreadPoolExecutor() as pool:
        load = pool.submit(check_until_stopped)
        try:
            yield
        finally:
            stopping.set()
        load.result()


@RECONNECTING
def test_controller_reset_under_load(target, disk_file):
    target.add_aio(1, disk_file)
    with target.connect() as controller, under_load(controller.namespace(1)):
        for _ in range(3):
            run("nvme", "reset", controller.device)
            controller.wait_for_state("live")


def test_a_namespace_is_added_resized_and_removed_while_another_works(target, disk_file):
    target.add_malloc(1, 16)
    with target.connect() as controller, under_load(controller.namespace(1)):
        bdev = target.add_aio(2, disk_file)
        device = controller.namespace(2)
        assert size_of(device) == 64 * MIB

        os.truncate(disk_file, 96 * MIB)
        target.daemon.rpc_py("bdev_aio_rescan", bdev)
        wait_for_value(lambda: size_of(device), 96 * MIB)
        data = os.urandom(MIB)
        write_direct(device, 95 * MIB, data)
        assert read_direct(disk_file, 95 * MIB, MIB) == data

        target.daemon.rpc_py("nvmf_subsystem_remove_ns", target.nqn, "2")
        controller.wait_for_namespaces(1)


def test_a_disk_of_more_than_2_to_the_32_blocks(target, disk_file):
    size, data = 3 << 40, os.urandom(4 * KIB)
    os.truncate(disk_file, size)
    target.add_aio(1, disk_file, 512)
    with target.connect() as controller:
        assert size_of(controller.namespace(1)) == size
        write_direct(controller.namespace(1), size - len(data), data)
    assert read_direct(disk_file, size - len(data), len(data)) == data


@RECONNECTING
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_mounted_file_system_outlives_a_restart(target, disk_file, ending):
    def identity():
        return [block_attribute(device, name) for name in ("wwid", "uuid", "nguid", "diskseq")]

    target.add_aio(1, disk_file)
    config = target.daemon.directory / "config.json"
    config.write_text(target.daemon.rpc_py("save_config").stdout)
    early, late = os.urandom(MIB), os.urandom(MIB)
    source = target.daemon.directory / "late"
    source.write_bytes(late)
    with target.connect() as controller:
        device = controller.namespace(1)
        before = identity()
        run("mkfs.ext4", "-q", device)
        with mounted(device, "ext4") as directory:
            (directory / "early").write_bytes(early)
            os.sync()
            getattr(target.daemon, ending)()
            try:
                controller.wait_for_state("connecting")
                # Even making the file can need the disk, so none of this may be waited for yet.
                writer = subprocess.Popen(
                    ["dd", f"if={source}", f"of={directory}/late", "bs=1M", "conv=fsync"]
                )
            finally:
                target.daemon.restart("--json", config)
            assert writer.wait() == 0
        assert controller.namespaces() == {1: device}
        assert identity() == before
        run("e2fsck", "-fn", device)
        with mounted(device, "ext4") as directory:
            assert (directory / "early").read_bytes() == early
            assert (directory / "late").read_bytes() == late


@pytest.mark.kernel_may_say(r"nvme\w+: (Read|I/O Cmd)", r"error, dev nvme", r"no available path")
def test_a_block_device_that_vanishes_takes_only_its_namespace(target):
    with RamDisk("vanishing", 16) as disk:
        target.add_malloc(1, 16)
        target.add_aio(2, disk.path)
        with target.connect() as controller, under_load(controller.namespace(1)):
            device = controller.namespace(2)
            read_direct(device, 0, 4 * KIB)
            disk.unplug()
            with pytest.raises(subprocess.CalledProcessError):
                read_direct(device, 0, 4 * KIB)
            controller.wait_for_namespaces(1)
            wait_for_value(
                lambda: [bdev["name"] for bdev in target.daemon.rpc("bdev_get_bdevs")], ["Malloc1"]
            )
