"""The volatile cache of a PCIe drive. QEMU's drives ignore FUA, so that is left to test_durability.py."""

import os

import pytest

import nvme
from drives import SECTOR, TWINS, after_a_power_cut, export, write_to_the_cache
from nvme import Namespace, Property, Status
from waiting import wait_until

LOGGING, UNFLUSHABLE = TWINS
DISK = Namespace(1)


@pytest.fixture(scope="module", autouse=True)
def bound():
    for twin in TWINS:
        twin.unbind()
    for twin in TWINS:
        twin.bind("vfio-pci")


def test_flush_shutdown_and_sigterm_each_empty_the_cache(target):
    export(target, LOGGING, 1)
    with target.unharmed(), target.attached() as controller:
        assert controller.identify().vwc & 1, "a host would send no flushes"
        queue, other = controller.io_queue(), controller.io_queue()
        data = write_to_the_cache(queue, 0)
        other.run(DISK.flush())
        assert after_a_power_cut()[0] == data

        data = write_to_the_cache(queue, 1)
        controller.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
        wait_until(lambda: controller.get_property(Property.CSTS) & nvme.CSTS_SHUTDOWN_COMPLETE, "shutdown")
        assert after_a_power_cut()[1] == data
    with target.attached() as controller:
        data = write_to_the_cache(controller.io_queue(), 2)
        target.daemon.stop()
    assert after_a_power_cut()[2] == data


def test_a_flush_that_the_drive_fails_is_not_reported_as_done(target):
    export(target, UNFLUSHABLE, 1)
    with target.unharmed(), target.attached() as controller:
        queue = controller.io_queue()
        queue.run(DISK.write(0, os.urandom(SECTOR)))
        assert queue.submit(DISK.flush()).wait().status != Status.SUCCESS
        queue.run(DISK.read(0, 1))
