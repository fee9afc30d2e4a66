"""What users of nvmet and SPDK already have, with the Linux initiator."""

import json
import os
from contextlib import ExitStack

import pytest

import nvmet
from daemon import Daemon
from guest import MIB, RamDisk, make_ext4, mounted, read_direct, run
from guest_target import LOOPBACK, NQN
from initiator import Controller, block_attribute, size_of
from soft_rdma import SoftDevice


@pytest.fixture
def daemon():
    yield (daemon := Daemon(cpu_mask="0x2"))
    daemon.finish()


@pytest.mark.reconnects
def test_weft_takes_over_from_nvmet_under_a_mounted_file_system(daemon):
    def identity():
        disk = [block_attribute(device, name) for name in ("wwid", "uuid", "diskseq", "size")]
        return disk + [controller.attribute(name) for name in ("serial", "model")]

    early, late = os.urandom(MIB), os.urandom(MIB)
    config = daemon.directory / "config.json"
    with RamDisk("switched", 32) as disk, ExitStack() as kernel_target:
        kernel_target.enter_context(nvmet.linux_target("old-name", LOOPBACK, disk.path))
        config.write_text(json.dumps(nvmet.describe()))
        with Controller.connect(LOOPBACK, "old-name") as controller:
            device = controller.namespace(1)
            before = identity()
            make_ext4(device)
            with mounted(device, "ext4") as directory:
                (directory / "early").write_bytes(early)
                kernel_target.close()
                daemon.restart("-c", config)
                (directory / "late").write_bytes(late)
            assert len(daemon.rpc("nvmf_subsystem_get_controllers", nqn="old-name")) == 1
            assert controller.namespaces() == {1: device}
            assert identity() == before
            run("e2fsck", "-fn", device)
            with mounted(device, "ext4") as directory:
                assert [(directory / name).read_bytes() for name in ("early", "late")] == [early, late]
        daemon.stop()


def test_the_lines_of_spdks_report_run_as_typed(daemon):
    with SoftDevice("rxe") as rxe:
        daemon.start()
        daemon.rpc_py(
            stdin=f"""
            nvmf_create_transport -t RDMA -n 8192
            bdev_null_create Nvme0n1 10240 4096
            nvmf_subsystem_create {NQN} -s SPDK001 -a -m 8
            nvmf_subsystem_add_ns {NQN} Nvme0n1
            nvmf_subsystem_add_listener {NQN} -t rdma -f ipv4 -s 4420 -a {rxe.address}
            """
        )
        with Controller.connect(rxe.portal, NQN) as controller:
            device = controller.namespace(1)
            assert (controller.attribute("serial"), size_of(device)) == ("SPDK001", 10240 * MIB)
            assert read_direct(device, 0, 4096) == bytes(4096)
        daemon.stop()
