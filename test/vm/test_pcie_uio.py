"""Emulated drives with 4096-byte blocks and no IOMMU: `make test-vm-pcie-uio`."""

import json
import mmap
import os
import shutil
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import pytest

from daemon import BINARY, ROOT, Daemon
from drives import (
    DRIVES,
    FIRST,
    IDENTIFY,
    SECOND,
    SETUP,
    TWINS,
    check_whole_chain,
    export,
    hugepages,
    perf_verify,
    refusal,
)
from guest import KIB, attribute, mounted, run
from guest_target import NQN, Target
from initiator import block_attribute
from nvme import Namespace, Property
from waiting import wait_for_value, wait_until
from workload import Background, Workload


@pytest.fixture
def bound():
    for drive in DRIVES:
        drive.bind("uio_pci_generic")


def test_uio_and_hugepages_must_be_asked_for():
    named = ["env", "NRHUGE=0", f"PCI_ALLOWED={FIRST.address}"]
    assert "it has no IOMMU" in refusal(*named, SETUP)
    assert FIRST.driver is None
    run(*named, "DRIVER_OVERRIDE=uio_pci_generic", SETUP)
    assert "--allow-uio" in refusal(IDENTIFY, "-r", FIRST.trid)
    assert "can use only hugepages" in refusal(IDENTIFY, "-r", FIRST.trid, "--allow-uio")


def test_perf_verifies(bound):
    with hugepages():
        perf_verify(DRIVES, "--allow-uio")


def test_a_drive_changes_hands_only_with_a_successor_that_may_use_it(bound):
    with hugepages(512), Target("--iova-mode", "pa") as target:
        export(target, FIRST, 1)
        with target.attached() as host:
            queue, disk = host.io_queue(), Namespace(1, 4096)
            queue.run(disk.write_zeroes(0, 32))
            workload = Workload(queue, disk, seed=1, depth=4, region_size=32 * KIB)
            with Background(lambda: workload.run(1)) as load:
                assert "no IOMMU keeps it out" in target.daemon.fail_to_upgrade("--iova-mode", "va")
                assert "can use only hugepages" in target.daemon.fail_to_upgrade("--no-huge")
                target.daemon.upgrade()
                load.wait_for_progress()
            workload.verify()


@contextmanager
def stuck_while_opening(drive, fifo):
    """Disables the drive behind the target's back. Opening it again then blocks on a file of sysfs."""
    os.mkfifo(fifo)
    run("mount", "--bind", fifo, drive.sysfs / "resource")
    try:
        with (
            (drive.sysfs / "resource0").open("r+b") as file,
            mmap.mmap(file.fileno(), 4096) as registers,
            memoryview(registers).cast("I") as words,
        ):
            words[Property.CC // 4] = 0
        writer = wait_until(lambda: open_if_read(fifo), "the target to open the drive again")
    finally:
        run("umount", "--lazy", drive.sysfs / "resource")
    with writer:
        yield
        writer.write((drive.sysfs / "resource").read_bytes())


def open_if_read(fifo):
    with suppress(OSError):
        return open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "wb")
    return None


def test_a_drive_that_is_being_opened_refuses_the_upgrade(bound, tmp_path):
    with hugepages(512), Target("--iova-mode", "pa") as target:
        export(target, FIRST, 1)
        with stuck_while_opening(FIRST, tmp_path / "fifo"):
            assert "is being opened or closed" in target.daemon.fail_to_upgrade()
        target.daemon.wait_for_log("reconnected to")
        target.daemon.upgrade()


def free_hugepages_mib():
    return 2 * int(attribute(Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")))


@pytest.mark.parametrize("in_directory", [False, True])
def test_regions_too_large_for_dpdk_still_get_hugepages(bound, in_directory):
    data = os.urandom(64 * KIB)
    with hugepages(), mounted(Path("huge"), "hugetlbfs") if in_directory else nullcontext() as directory:
        target = Target("--iova-mode", "pa", *(["--huge-dir", directory] if directory else []))
        target.daemon.launcher = ["env", f"LD_PRELOAD={BINARY.parents[1]}/test/short_segment_lists.so"]
        with target:
            export(target, FIRST, 1)
            before = free_hugepages_mib()
            target.create_malloc("Large", 63)
            assert free_hugepages_mib() == before - 64
            target.daemon.rpc("bdev_malloc_delete", name="Large")
            wait_for_value(free_hugepages_mib, before)

            # The pool of buffers is such a region too, and the drive needs its physical addresses.
            with target.attached() as host:
                host.io_queue().run(Namespace(1, 4096).write(0, data))
            assert FIRST.read_image(0, len(data)) == data
            maps = Path(f"/proc/{target.daemon.pid}/maps").read_text()
            assert (f"{directory}/weft-" if directory else "anon_hugepage") in maps
            assert "ordinary pages" not in target.daemon.log

            target.create_malloc("Larger", before + 2)
            target.daemon.wait_for_log("too few hugepages are left")
            assert free_hugepages_mib() == before


def test_twins_with_one_uuid_keep_the_uuids_that_an_old_state_gave_them(tmp_path):
    shutil.copytree(ROOT / "test/e2e/fixtures/state-1-twins", tmp_path, dirs_exist_ok=True)
    saved = json.loads((tmp_path / "state.json").read_text())["nvme_uuids"]
    for drive in TWINS:
        drive.bind("uio_pci_generic")
    with hugepages(), ExitStack() as stack:
        daemon = Daemon("--state-dir", tmp_path, "--iova-mode", "pa")
        stack.callback(daemon.finish)
        for start in "from the old state", "from what that became":
            daemon.restart()
            wait_for_value(lambda: daemon.rpc("framework_get_waiting"), [])
            assert {each["name"]: each["uuid"] for each in daemon.rpc("bdev_get_bdevs")} == saved, start
            namespaces = daemon.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"]
            assert {each["bdev_name"]: each["uuid"] for each in namespaces} == saved, start

        [path] = daemon.rpc("bdev_nvme_get_controllers", name="Twin0")[0]["ctrlrs"]
        assert path["quirks"] == ["no_write_zeroes", "ids_not_unique"]
        assert "is a 8086:5845, which has quirks: no_write_zeroes ids_not_unique" in daemon.log

        daemon.rpc("bdev_nvme_detach_controller", name="Twin0")
        assert "ids_not_unique" in run(IDENTIFY, "-r", TWINS[0].trid, "--allow-uio")
        daemon.rpc("bdev_nvme_attach_controller", name="New", trtype="PCIe", traddr=TWINS[0].address)
        assert daemon.rpc("bdev_get_bdevs", name="Newn1")[0]["uuid"] not in saved.values()


@pytest.mark.fails_commands
def test_tcp_to_a_drive_that_is_then_taken_away(bound):
    with hugepages(), Target("--iova-mode", "pa") as target:
        export(target, FIRST, 1)
        export(target, SECOND, 2)
        assert "another process is using" in refusal(IDENTIFY, "-r", FIRST.trid, "--allow-uio", "--no-huge")
        with target.connect() as controller:
            assert block_attribute(controller.namespace(1), "queue/logical_block_size") == "4096"
            check_whole_chain(controller.namespace(1), FIRST)
            controller.namespace(2)
            SECOND.unbind()
            controller.wait_for_namespaces(1)
            (FIRST.sysfs / "remove").write_text("1")
            controller.wait_for_namespaces()
