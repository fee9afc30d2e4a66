"""Mirrors and moves on emulated drives, under fio: `make test-vm-pcie-vfio`."""

import os
import re

import pytest

from drives import DRIVES, FIRST, SECOND, attach, make_spare
from guest import KIB, MIB, make_ext4, mounted, read_direct, run, write_direct
from guest_target import Target
from load import endless_fio
from waiting import wait_for_value, wait_until

DRIVE_SIZE = 32 * MIB


@pytest.fixture
def target(tmp_path):
    for drive in DRIVES:
        drive.bind("vfio-pci")
    with Target("--state-dir", tmp_path) as started:
        yield started


def test_a_mounted_namespace_moves_from_a_file_to_a_drive(target, disk_file, kernel_log):
    rpc, kept = target.daemon.rpc, os.urandom(MIB + 1)
    os.truncate(disk_file, 16 * MIB)
    source, drive = target.add_aio(1, disk_file, block_size=512), attach(target, SECOND, "Drive")
    rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=1)
    with target.connect() as controller:
        make_ext4(device := controller.namespace(1))
        with mounted(device, "ext4") as directory:
            (directory / "kept").write_bytes(kept)
            with endless_fio([directory / "busy"], [device], 2 * MIB) as wait_for_fio:
                before = len(kernel_log.lines())
                rpc("nvmf_subsystem_move_ns", nqn=target.nqn, nsid=1, bdev_name=drive, overwrite=True)
                wait_for_fio()
                rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=0)
                wait_for_value(lambda: rpc("nvmf_subsystem_get_moves")[0]["state"], "completed")
                rpc("bdev_aio_delete", name=source)
            (directory / "later").write_text("after the move")
            os.sync()
            # The emulated clocks draw remarks at any time.
            assert not [
                line for line in kernel_log.lines()[before:] if not re.match("hrtimer|clocksource", line)
            ]
        with mounted(device, "ext4", "ro") as directory:
            assert (directory / "kept").read_bytes() == kept
            assert (directory / "later").read_text() == "after the move"
        run("e2fsck", "-fn", device)
        assert SECOND.read_image(0, 64 * KIB) == read_direct(device, 0, 64 * KIB)


def test_an_encrypted_mirror_outlives_a_drive_that_stalls_falls_dead_and_is_replaced(target):
    """The last of its guest, since it leaves superblocks and another drive behind."""
    rpc, offset, kept = target.daemon.rpc, 20 * MIB, os.urandom(64 * KIB)

    def slots():
        return rpc("bdev_raid_get_bdevs", category="all")[0]["base_bdevs_list"]

    def wait_for_states(*states):
        wait_for_value(lambda: tuple(slot["state"] for slot in slots()), states)

    bases = [attach(target, FIRST, "Old"), attach(target, SECOND, "Other")]
    rpc("bdev_raid_create", name="Mirror", raid_level="raid1", base_bdevs=bases, superblock=True)
    rpc("accel_crypto_key_create", name="Key", cipher="AES_XTS", key="01" * 16, key2="02" * 16)
    target.add_namespace(1, rpc("bdev_crypto_create", name="Secret", base_bdev_name="Mirror", key_name="Key"))
    spare = make_spare("spare", DRIVE_SIZE)
    wait_for_states("in_sync", "in_sync")
    with target.connect() as controller:
        write_direct(device := controller.namespace(1), offset, kept)
        with endless_fio([device], [device], 2 * MIB) as wait_for_fio:
            rpc("bdev_raid_set_options", base_timeout_ms=2000)
            with FIRST.stalled():
                wait_until(lambda: slots()[0]["state"] == "failed", "the stalled drive to be put out")
                rpc("bdev_raid_set_options", base_timeout_ms=60000)
                wait_for_fio()
            wait_for_states("in_sync", "in_sync")

            with FIRST.powerless():
                wait_for_states("absent", "in_sync")
                wait_for_fio()
            FIRST.bind("vfio-pci")
            wait_for_states("in_sync", "in_sync")

            with FIRST.unplugged(spare="spare"):
                wait_for_states("absent", "in_sync")
                wait_for_fio()
            rpc("bdev_nvme_detach_controller", name="Old")
            FIRST.bind("vfio-pci")
            rpc("bdev_raid_add_base_bdev", raid_bdev="Mirror", base_bdev=attach(target, FIRST, "New"))
            wait_for_states("in_sync", "in_sync")

        written = read_direct(device, 0, 2 * MIB)
        with spare.open("rb") as image:
            start = image.seek(slots()[0]["data_offset"] * 512 + offset)
            stored = image.read(len(kept))
        assert stored == SECOND.read_image(start, len(kept)) and stored not in (kept, bytes(len(kept)))
        rpc("bdev_nvme_detach_controller", name="Other")
        assert [slot["name"] for slot in slots()] == ["Newn1", None]
        assert read_direct(device, 0, 2 * MIB) == written
        assert read_direct(device, offset, len(kept)) == kept
