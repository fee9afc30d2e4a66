"""The Linux host over RoCE and iWARP, each with and without shared receive queues.

The tests of each of the four share one daemon, and each must leave it holding what it held before.
"""

import os
import subprocess
from collections import Counter

import pytest

from fio_load import FioLoad
from guest import KIB, MIB, fio_verify, mounted, run
from initiator import RECONNECTING, Controller, block_attribute, discover
from rdma_target import RdmaTarget
from soft_rdma import PROVIDERS, Cable
from waiting import wait_for_value, wait_until

MALLOC, AIO = 1, 2
VISITED_NQN = "nqn.2016-06.io.spdk:visited"
SETUPS = [(provider, receives) for provider in PROVIDERS for receives in ("srq", "no_srq")]


@pytest.fixture(scope="module", params=SETUPS, ids="-".join)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def cable(setup):
    with Cable(setup[0]) as made:
        yield made


@pytest.fixture(scope="module")
def shared_target(setup, cable, disk_directory):
    path, no_srq = disk_directory / "rdma.img", setup[1] == "no_srq"
    run("truncate", "-s", "16M", path)
    with RdmaTarget(cable.portal, no_srq=no_srq, min_kato=1000, kas=10) as target:
        assert cable.target.resources()["srq"] == (0 if no_srq else os.cpu_count())
        target.add_malloc(MALLOC, 16)
        target.add_aio(AIO, path, 512)
        target.daemon.rpc("bdev_null_create", name="Null0", num_blocks=1 << 30, block_size=512)
        target.daemon.rpc("nvmf_create_subsystem", nqn=VISITED_NQN, allow_any_host=True)
        target.daemon.rpc("nvmf_subsystem_add_ns", nqn=VISITED_NQN, namespace={"bdev_name": "Null0"})
        target.listen(cable.portal, VISITED_NQN)
        yield target
    path.unlink()


@pytest.fixture
def target(shared_target, cable):
    with shared_target.leaking_nothing(cable.target):
        yield shared_target


def test_discovery(target):
    fields = ("subnqn", "trtype", "traddr", "trsvcid", "rdma_qptype", "rdma_cms")
    assert {tuple(record[field] for field in fields) for record in discover(target.portal)} == {
        (nqn, "rdma", target.portal.address, "4420", "connected", "rdma-cm")
        for nqn in (target.nqn, VISITED_NQN)
    }


def test_data_of_every_size(target):
    with target.connect() as controller:
        assert int(controller.attribute("queue_count")) == 1 + os.cpu_count()
        for nsid in (MALLOC, AIO):
            device = controller.namespace(nsid)
            assert int(block_attribute(device, "queue/max_hw_sectors_kb")) >= 1020
            # Up to 4 KiB, writes come in the capsule.
            fio_verify(device, MIB, bssplit="512/25:1536/15:4k/25:4608/15:12k/15:68k/5", blockalign=512)
            fio_verify(device, 2 * MIB, bssplit="1m/100")


def test_a_file_system(target):
    files = {f"file{size}": os.urandom(size) for size in (1, 4097, 100 * KIB, MIB + 1)}
    with target.connect() as controller:
        device = controller.namespace(AIO)
        run("mkfs.ext4", "-qF", device)
        with mounted(device, "ext4") as directory:
            for name, data in files.items():
                (directory / name).write_bytes(data)
        run("e2fsck", "-fn", device)
        with mounted(device, "ext4") as directory:
            assert {name: (directory / name).read_bytes() for name in files} == files


@RECONNECTING
def test_controller_reset_under_load(target):
    with target.connect() as controller, FioLoad(controller.namespace(AIO)) as load:
        for _ in range(2):
            run("nvme", "reset", controller.device)
            load.wait_for_progress()


@pytest.mark.kernel_may_say(r"no (available|usable) path", r"error, dev nvme", r"callbacks suppressed")
def test_a_busy_host_comes_and_goes_while_another_works(target):
    def visit():
        with Controller.connect(target.portal, VISITED_NQN) as visitor:
            device = visitor.namespace(1)
            command = ["dd", "if=/dev/zero", f"of={device}", "bs=256K", "oflag=direct", "conv=nocreat"]
            writer = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            wait_until(lambda: int(block_attribute(device, "stat").split()[4]), "the visitor to write")
        writer.wait()

    with target.connect() as controller, FioLoad(controller.namespace(MALLOC)):
        for _ in range(3):
            visit()


@RECONNECTING
@pytest.mark.kernel_may_say(r"long keepalive RTT", r"QID \d+ timeout")
def test_the_link_is_cut_under_load(target, cable):
    with target.connect("--keep-alive-tmo=4") as controller, FioLoad(controller.namespace(MALLOC)):
        with cable.cut():
            wait_for_value(target.gauges, Counter())
        controller.wait_for_state("live")


@RECONNECTING
def test_the_device_is_deleted_and_added_under_load(target, cable):
    with target.connect() as controller, FioLoad(controller.namespace(MALLOC)):
        cable.target.delete()
        try:
            target.wait_for_devices(cable.host)
            wait_for_value(target.gauges, Counter())
        finally:
            cable.target.add()
        controller.wait_for_state("live")
