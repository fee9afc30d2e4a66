"""Emulated drives through a live upgrade: `make test-vm-pcie-vfio`."""

import os
import signal

import pytest

from drives import DRIVES, FIRST, SECOND, TWINS, after_a_power_cut, attach, export, write_to_the_cache
from go_between import GoBetween, freeze
from guest import KIB, MIB, read_direct
from guest_target import Target
from load import Load
from nvme import Namespace, Status
from waiting import wait_for_value

LOGGING = TWINS[0]


@pytest.fixture(autouse=True)
def bound():
    for drive in [*DRIVES, *TWINS]:
        if drive.driver != "vfio-pci":
            drive.unbind()
    for drive in [*DRIVES, *TWINS]:
        drive.bind("vfio-pci")


def controllers(target):
    listed = target.daemon.rpc("bdev_nvme_get_controllers")
    return {each["name"]: each["ctrlrs"][0]["state"] for each in listed}


def test_drives_change_hands_under_load():
    with Target(*(word for drive in [*DRIVES, LOGGING] for word in ("-A", drive.address))) as target:
        daemon, rpc = target.daemon, target.daemon.rpc

        def bdevs():
            return {each["name"]: each for each in rpc("bdev_get_bdevs")}

        def bases():
            [mirror] = rpc("bdev_raid_get_bdevs", category="all")
            return [slot["state"] for slot in mirror["base_bdevs_list"]]

        export(target, FIRST, 2)
        both = [target.create_malloc("Ram", 4), attach(target, SECOND, "Base")]
        rpc("bdev_raid_create", name="Mirror", raid_level="raid1", base_bdevs=both)
        target.add_namespace(3, "Mirror")
        rpc("bdev_nvme_set_hotplug", enable=True)
        wait_for_value(lambda: controllers(target).get("HotInNvme0"), "enabled")
        target.add_namespace(1, "HotInNvme0n1")
        wait_for_value(bases, ["in_sync", "in_sync"])
        before = bdevs()

        with target.connect() as linux, target.attached() as scripted:
            drive, mirror = linux.namespace(2), linux.namespace(3)
            with Load(drive, pause=0.2) as direct, Load(mirror, pause=0.2) as mirrored:
                cached = write_to_the_cache(scripted.io_queue(), 3)
                daemon.upgrade()
                direct.wait_for_progress()
                mirrored.wait_for_progress()
                assert after_a_power_cut()[3] == cached
                assert bdevs() == before

                rpc("bdev_nvme_detach_controller", name="HotInNvme0")
                daemon.upgrade()
            assert FIRST.read_image(0, 2 * MIB) == read_direct(drive, 0, 2 * MIB)
            assert SECOND.read_image(0, 2 * MIB) == read_direct(mirror, 0, 2 * MIB)
        assert controllers(target) == {"Nvme0": "enabled", "Base": "enabled"}
        assert bases() == ["in_sync", "in_sync"] and "lost" not in daemon.log
        assert "bdev_nvme_set_hotplug" in str(rpc("framework_get_config", name="bdev"))


def test_a_refusal_leaves_the_drive_alone_and_one_that_does_not_come_back_is_lost(target):
    daemon, disk, data = target.daemon, Namespace(1), os.urandom(4 * KIB)
    export(target, FIRST, 1)
    target.add_malloc(2)
    with target.attached() as host:
        queue = host.io_queue()
        daemon.launcher = ["setpriv", "--bounding-set=-ipc_lock", "prlimit", f"--memlock={8 * MIB}"]
        assert "controller Nvme0: cannot lock memory" in daemon.fail_to_upgrade()
        daemon.launcher = []
        queue.run(disk.write(0, data))

        with GoBetween(daemon) as upgrade:
            upgrade.hold("state")
            freeze(daemon.pid)
            upgrade.hold("serving")
            read = queue.submit(disk.read(0, 1))
            queue.run(Namespace(2).read(0, 1))
            freeze(upgrade.successor.pid)
            daemon.signal(signal.SIGCONT)
            upgrade.run_out()
            assert daemon.wait() == 0
            port = FIRST.sysfs.resolve().parent
            (FIRST.sysfs / "remove").write_text("1")
            upgrade.successor.send_signal(signal.SIGCONT)
            daemon.adopt(upgrade.successor)
        assert read.wait().status != Status.SUCCESS
        wait_for_value(lambda: controllers(target), {})
        queue.run(Namespace(2).read(0, 1))
    (port / "rescan").write_text("1")
    assert FIRST.read_image(0, len(data)) == data
