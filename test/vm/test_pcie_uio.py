"""Emulated drives with 4096-byte blocks and no IOMMU: `make test-vm-pcie-uio`."""

import pytest

from drives import (
    DRIVES,
    FIRST,
    IDENTIFY,
    SECOND,
    SETUP,
    check_whole_chain,
    export,
    hugepages,
    perf_verify,
    refusal,
)
from guest import run
from guest_target import Target
from initiator import block_attribute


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
