"""Things that change under a connected Linux host."""

import os
import subprocess

import pytest

from guest import KIB, MIB, RamDisk, make_ext4, mounted, read_direct, run, write_direct
from initiator import block_attribute, size_of
from load import Load
from waiting import DEADLINE, wait_for_value


@pytest.mark.reconnects
def test_controller_reset_under_load(target, disk_file):
    target.add_aio(1, disk_file)
    with target.connect() as controller, Load(controller.namespace(1)) as load:
        controller.reset()
        load.wait_for_progress()
        controller.reset()


def test_a_namespace_is_added_resized_and_removed_while_another_works(target, disk_file):
    target.add_malloc(1)
    with target.connect() as controller, Load(controller.namespace(1), pause=0.2):
        bdev = target.add_aio(2, disk_file)
        device = controller.namespace(2)
        assert size_of(device) == 64 * MIB

        os.truncate(disk_file, 96 * MIB)
        target.daemon.rpc("bdev_aio_rescan", name=bdev)
        wait_for_value(lambda: size_of(device), 96 * MIB)
        data = os.urandom(MIB)
        write_direct(device, 95 * MIB, data)
        assert read_direct(disk_file, 95 * MIB, MIB) == data

        target.daemon.rpc("nvmf_subsystem_remove_ns", nqn=target.nqn, nsid=2)
        controller.wait_for_namespaces(1)


def test_a_disk_of_more_than_2_to_the_32_blocks(target, disk_file):
    size, data = 3 << 40, os.urandom(4 * KIB)
    os.truncate(disk_file, size)
    target.add_aio(1, disk_file, 512)
    with target.connect() as controller:
        assert size_of(controller.namespace(1)) == size
        write_direct(controller.namespace(1), size - len(data), data)
    assert read_direct(disk_file, size - len(data), len(data)) == data


@pytest.mark.reconnects
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_mounted_file_system_outlives_a_restart(target, disk_file, ending, kernel_log):
    def identity():
        return [block_attribute(device, name) for name in ("wwid", "uuid", "nguid", "diskseq")]

    target.add_aio(1, disk_file)
    config = target.save_config()
    early, late = os.urandom(MIB), os.urandom(MIB)
    source = target.daemon.directory / "late"
    source.write_bytes(late)
    with target.connect() as controller:
        device = controller.namespace(1)
        before = identity()
        make_ext4(device)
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
            assert writer.wait(DEADLINE) == 0
        assert controller.namespaces() == {1: device}
        assert identity() == before
        run("e2fsck", "-fn", device)
        with mounted(device, "ext4") as directory:
            assert (directory / "early").read_bytes() == early
            assert (directory / "late").read_bytes() == late
    assert kernel_log.accusations(), "a test that expects no reconnection would miss this one"


@pytest.mark.fails_commands
def test_a_block_device_that_vanishes_takes_only_its_namespace(target):
    with RamDisk("vanishing", 16) as disk:
        target.add_malloc(1)
        target.add_aio(2, disk.path)
        with target.connect() as controller, Load(controller.namespace(1), pause=0.2):
            device = controller.namespace(2)
            read_direct(device, 0, 4 * KIB)
            disk.unplug()
            with pytest.raises(OSError):
                read_direct(device, 0, 4 * KIB)
            controller.wait_for_namespaces(1)
            wait_for_value(
                lambda: [bdev["name"] for bdev in target.daemon.rpc("bdev_get_bdevs")], ["Malloc1"]
            )
