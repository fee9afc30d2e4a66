"""Emulated drives behind an IOMMU: `make test-vm-pcie-vfio`."""

import os
import shutil
import subprocess
from contextlib import nullcontext

import pytest

from drives import (
    HUGEPAGES,
    IDENTIFY,
    SETUP,
    Drive,
    check_whole_chain,
    export,
    hugepages,
    perf_verify,
    refusal,
)
from fio_load import FioLoad
from guest import KIB, attribute, mounted, read_direct, run, write_direct
from guest_target import Target
from initiator import block_attribute
from soft_rdma import SoftDevice
from waiting import DEADLINE, wait_for_value, wait_until

FIRST, SECOND = DRIVES = [Drive(0), Drive(1)]
TWINS = [Drive(2, 0), Drive(2, 1)]
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]

# The kernel's driver on QEMU's drives.
pytestmark = pytest.mark.kernel_may_say(r"Ignoring bogus Namespace Identifiers")


@pytest.fixture
def bound():
    for drive in DRIVES:
        drive.bind("vfio-pci")


@pytest.mark.parametrize("pages", [nullcontext, hugepages])
def test_perf_verifies(bound, pages):
    with pages():
        perf_verify(DRIVES)


def test_tcp_to_the_drives_on_ordinary_pages(bound, target):
    export(target, FIRST, 1)
    export(target, SECOND, 2)
    assert "another process is using" in refusal(IDENTIFY, "-r", FIRST.trid)
    with target.connect() as controller:
        check_whole_chain(controller.namespace(2), SECOND)
        with FioLoad(controller.namespace(1)):
            target.daemon.rpc("bdev_nvme_reset_controller", name="Nvme0")
        wait_for_value(
            lambda: [
                each["in_interrupt"] for each in target.daemon.rpc("framework_get_reactors")["reactors"]
            ],
            [True, True],
        )


@pytest.mark.kernel_may_say(r"^fabric\d+ speed is unknown")
def test_rdma_to_a_drive_on_hugepages(bound):
    with hugepages(), SoftDevice("rxe") as device, Target(portal=device.portal) as target:
        export(target, FIRST, 1)
        with target.connect() as controller:
            check_whole_chain(controller.namespace(1), FIRST)
        assert "using DPDK hugepages" in target.daemon.log
        assert "using ordinary pages" not in target.daemon.log


def read_until_it_fails(device):
    options = "--name=victim --thread --ioengine=libaio --direct=1 --iodepth=16 --rw=randread --time_based"
    command = ["fio", *options.split(), "--runtime=1h", "--allow_file_create=0", f"--filename={device}"]
    fio = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: int(block_attribute(device, "stat").split()[0]) > 200, "reads to be under way")
    return fio


@pytest.mark.kernel_may_say(
    r"I/O [Ee]rror",
    r" error, dev nvme",
    r"callbacks suppressed",
    r"no (usable|available) path",
    r"^nvme\d+c\d+n\d+: ",
    r"^vfio-pci .*(after FLR|pending transaction|inaccessible)",
)
@pytest.mark.parametrize("absent", [Drive.unplugged, Drive.powerless])
def test_unplug_and_replug_under_load(bound, target, absent):
    data = os.urandom(64 * KIB)
    export(target, FIRST, 1)
    export(target, SECOND, 2)
    with target.connect() as controller, FioLoad(controller.namespace(2)):
        write_direct(controller.namespace(1), 0, data)
        victim = read_until_it_fails(controller.namespace(1))
        try:
            with absent(FIRST):
                assert victim.wait(DEADLINE) != 0
                controller.wait_for_namespaces(2)
        finally:
            victim.kill()

        FIRST.bind("vfio-pci")
        target.daemon.rpc("bdev_nvme_set_hotplug", enable=True)
        wait_until(lambda: "HotInNvme0n1" in str(target.daemon.rpc("bdev_get_bdevs")), "the drive's bdev")
        target.add_namespace(1, "HotInNvme0n1")
        assert read_direct(controller.namespace(1), 0, len(data)) == data


def test_setup_takes_only_what_it_may():
    only_ours = ["env", "NRHUGE=4", f"PCI_BLOCKED={TWINS[0].address} {TWINS[1].address}"]
    named = [*only_ours, f"PCI_ALLOWED={FIRST.address}"]
    for drive in DRIVES:
        drive.bind("nvme")
    disk, _ = FIRST.disk(), SECOND.disk()
    assert "still bound to the kernel's nvme driver" in refusal(IDENTIFY, "-r", FIRST.trid)
    run("mkfs.ext4", "-q", disk)

    with mounted(disk, "ext4") as directory:
        assert f"{disk} is mounted on {directory}" in refusal(*named, SETUP)
        hidden = f"umount {directory} && exec {SETUP}"
        assert f"{disk} is claimed by the kernel" in refusal(*named, "unshare", "--mount", "sh", "-c", hidden)
    assert f"{disk} holds ext4" in run(*only_ours, SETUP)
    assert [FIRST.driver, SECOND.driver, attribute(HUGEPAGES)] == ["nvme", "vfio-pci", "4"]

    run(*named, "NRHUGE=0", SETUP, "config")
    assert [FIRST.driver, attribute(HUGEPAGES)] == ["vfio-pci", "0"]
    run(*named, SETUP, "reset")
    assert [FIRST.driver, SECOND.driver] == ["nvme", "vfio-pci"]
    assert "ext4" in run("blkid", "--probe", FIRST.disk())


@pytest.mark.kernel_may_say(r"RLIMIT_MEMLOCK .* exceeded")
def test_an_ordinary_user_needs_permission_and_locked_memory(bound):
    identify = [*AS_NOBODY, shutil.copy(IDENTIFY, "/run"), "-r", FIRST.trid]
    assert "sudo TARGET_USER=$USER" in refusal(*identify)
    run("env", "NRHUGE=0", "TARGET_USER=nobody", f"PCI_ALLOWED={FIRST.address}", SETUP)
    assert "ulimit -l unlimited" in refusal("prlimit", "--memlock=16384", *identify)
    assert "QEMU NVMe Ctrl" in run(*identify)


def test_drives_that_share_an_iommu_group():
    TWINS[0].bind("vfio-pci")
    TWINS[1].bind("nvme")
    TWINS[1].disk()
    assert "shares IOMMU group" in refusal(IDENTIFY, "-r", TWINS[0].trid)
    TWINS[1].bind("vfio-pci")
    with Target() as target:
        for twin in TWINS:
            name = f"Twin{twin.function}_"
            target.daemon.rpc("bdev_nvme_attach_controller", name=name, trtype="PCIe", traddr=twin.address)
        target.daemon.rpc("bdev_nvme_detach_controller", name="Twin0_")
        health = target.daemon.rpc("bdev_nvme_get_controller_health_info", name="Twin1_")
        assert health["serial_number"] == "twin1"
    for twin in TWINS:
        twin.unbind()
