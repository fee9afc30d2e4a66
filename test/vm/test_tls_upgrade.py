"""Linux notices nothing of live upgrades. It is in this guest so that it can include TLS."""

import os
import re
from contextlib import ExitStack

import pytest

from guest import MIB, RamDisk, make_ext4, mounted, run
from guest_target import Target
from initiator import HOST_NQN, Controller, Portal
from keys import dhchap_key, write_key
from load import endless_fio
from tls_host import generate_key
from waiting import wait_for_value

pytestmark = pytest.mark.usefixtures("tlshd")

UPGRADES = 20
CPU_MASKS = ["0x2", "0x3", "0x3", "0x1"]
PLAIN, SECURE = Portal(), Portal(port=4421)
KEY, CTRLR_KEY = dhchap_key(1, 1), dhchap_key(2)


def nqn_of(bdev):
    return f"nqn.2025-01.test.weft:{bdev}"


def create_bdevs(target, file, device):
    rpc = target.daemon.rpc
    target.create_malloc("ram", 8)
    rpc("bdev_aio_create", name="device", filename=str(device), block_size=512)
    rpc("bdev_aio_create", name="file", filename=str(file), block_size=4096)
    rpc("bdev_lvol_create_lvstore", bdev_name="file", lvs_name="pool", cluster_sz=MIB // 4)
    volume = rpc("bdev_lvol_create", lvs_name="pool", lvol_name="thin", size_in_mib=8, thin_provision=True)
    legs = [target.create_malloc(name, 16) for name in ("left", "right")]
    rpc("bdev_raid_create", name="mirror", raid_level="raid1", base_bdevs=legs, superblock=True)
    return volume


def connect(target, bdev, portal, keys, *flags, **options):
    rpc, nqn = target.daemon.rpc, nqn_of(bdev)
    for role, text in keys.items():
        path = write_key(target.daemon.directory / f"{bdev}-{role}", text)
        rpc("keyring_file_add_key", name=path.name, path=str(path))
    rpc("nvmf_create_subsystem", nqn=nqn)
    rpc("nvmf_subsystem_add_host", nqn=nqn, host=HOST_NQN, **{role: f"{bdev}-{role}" for role in keys})
    address = portal.rpc_fields()
    rpc("nvmf_subsystem_add_listener", nqn=nqn, listen_address=address, secure_channel=portal == SECURE)
    target.add_namespace(1, bdev, nqn)
    return Controller.connect(portal, nqn, *flags, **options)


def connect_in_each_way(target, volume):
    both = {"dhchap_key": KEY, "dhchap_ctrlr_key": CTRLR_KEY}
    yield connect(target, "ram", PLAIN, {}, "hdr_digest", "data_digest")
    yield connect(target, "device", PLAIN, both, dhchap_secret=KEY, dhchap_ctrl_secret=CTRLR_KEY)
    yield connect(target, volume, SECURE, {"psk": generate_key(nqn_of(volume))}, "tls", "data_digest")
    yield connect(target, "mirror", SECURE, {"dhchap_key": KEY}, "concat", dhchap_secret=KEY)


def upgrade(daemon, cpu_mask):
    """A starved emulator may miss the pause's deadline. Linux must not notice that either."""
    for _ in range(3):
        start = len(daemon.log)
        if daemon.has_taken_over(daemon.spawn_successor("-m", cpu_mask)):
            return
        assert re.search("cannot take over: .*(has not finished|still|too long|in time)", daemon.log[start:])
    pytest.fail("three upgrades in a row were refused")


def test_fio_verifies_mounted_file_systems_through_twenty_upgrades(disk_file, kernel_log):
    kept = os.urandom(MIB // 4)
    with RamDisk("upgraded", 8) as disk, Target() as target, ExitStack() as connected:
        volume = create_bdevs(target, disk_file, disk.path)
        controllers = [connected.enter_context(each) for each in connect_in_each_way(target, volume)]
        devices = [controller.namespace(1) for controller in controllers]
        cntlids = [controller.attribute("cntlid") for controller in controllers]
        with ExitStack() as mounts:
            for device in devices:
                make_ext4(device)
            directories = [mounts.enter_context(mounted(device, "ext4")) for device in devices]
            for directory in directories:
                (directory / "kept").write_bytes(kept)
            os.sync()
            said = len(kernel_log.lines())
            files = [directory / "busy" for directory in directories]
            with endless_fio(files, devices, MIB // 4, iops=24) as wait_for_fio:
                for number in range(UPGRADES):
                    upgrade(target.daemon, CPU_MASKS[number % len(CPU_MASKS)])
                    wait_for_fio()
            assert [line for line in kernel_log.lines()[said:] if "nvme" in line or "EXT4" in line] == []
        assert [controller.attribute("cntlid") for controller in controllers] == cntlids
        assert target.daemon.log.count("host connected") == len(controllers)
        wait_for_value(lambda: target.daemon.log.count("took over, after"), UPGRADES)
        for device in devices:
            run("e2fsck", "-fn", device)
            with mounted(device, "ext4", "ro") as directory:
                assert (directory / "kept").read_bytes() == kept
