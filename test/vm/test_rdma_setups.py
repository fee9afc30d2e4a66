"""RDMA with particular addresses, devices, options and limits."""

import os
import resource
from pathlib import Path

import pytest

from fio_load import FioLoad
from guest import MIB, fio_verify, read_direct, run, write_direct
from initiator import RECONNECTING, Controller, Portal, discover
from jsonrpc import RpcError
from rdma_target import RdmaTarget
from soft_rdma import PROVIDERS, Cable, SoftDevice
from waiting import wait_for_value

NOBODY = 65534


@pytest.fixture
def rxe():
    with SoftDevice("rxe") as device:
        yield device


@pytest.fixture
def target(rxe):
    with RdmaTarget(rxe.portal) as started:
        started.add_malloc(1, 16)
        yield started


def check_data(device):
    for length in (512, MIB):
        data = os.urandom(length)
        write_direct(device, 0, data)
        assert read_direct(device, 0, length) == data


def check_portal(portal, nqn):
    with Controller.connect(portal, nqn) as controller:
        check_data(controller.namespace(1))


def test_one_subsystem_over_tcp_and_rdma_at_once(target):
    def paths():
        return {entry["listen_address"]["trtype"] for entry in target.daemon.rpc(queues, nqn=target.nqn)}

    queues, tcp = "nvmf_subsystem_get_qpairs", Portal()
    target.daemon.rpc("nvmf_create_transport", trtype="TCP")
    target.listen(tcp)
    run("modprobe", "nvme-tcp")
    with target.connect() as controller:
        device = controller.namespace(1)
        run("nvme", "connect", *tcp.nvme_options(), "-n", target.nqn)
        [other] = [path for path in Path("/dev").glob("nvme[0-9]") if path != controller.device]
        try:
            assert paths() == {"TCP", "RDMA"}
            (Path("/sys/block") / device.name / "device/iopolicy").write_text("round-robin")
            fio_verify(device, 4 * MIB)
            commands = sum(g["completed_nvme_io"] for g in target.daemon.rpc("nvmf_get_stats")["poll_groups"])
            assert 0.25 < target.device_statistics()["rxe0"]["requests"] / commands < 0.9
        finally:
            run("nvme", "disconnect", "-d", other.name)


def test_ipv6_on_a_roce_and_an_iwarp_device_that_comes_later(target, rxe):
    with SoftDevice("siw", 1) as siw:
        target.wait_for_devices(rxe, siw)
        for device in (rxe, siw):
            portal = Portal("rdma", device.ipv6_address)
            target.listen(portal)
            check_portal(portal, target.nqn)
        assert all(counts["requests"] for counts in target.device_statistics().values())


def test_a_wildcard_covers_a_device_that_comes_later(rxe):
    with RdmaTarget(Portal("rdma", "0.0.0.0")) as target:
        target.add_malloc(1, 16)
        with SoftDevice("siw", 1) as siw:
            for device in (siw, rxe):
                assert [record["traddr"] for record in discover(device.portal)] == [device.address]
                check_portal(device.portal, target.nqn)
        target.wait_for_devices(rxe)


def test_a_device_goes_on_working_while_another_is_deleted(target, rxe):
    with target.connect() as controller, FioLoad(controller.namespace(1)):
        with SoftDevice("rxe", 1) as other:
            target.listen(other.portal)
            target.wait_for_devices(rxe, other)
        target.wait_for_devices(rxe)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_only_device_is_deleted_and_added(provider):
    with SoftDevice(provider) as device, RdmaTarget(device.portal) as target:
        target.add_malloc(1, 16)
        with target.leaking_nothing(device):
            device.delete()
            target.wait_for_devices()
            device.add()
            target.daemon.wait_for_log("listening on .* again")
            check_portal(device.portal, target.nqn)


def test_an_address_on_no_device_is_refused(target):
    with pytest.raises(RpcError, match="no RDMA device has that address"):
        target.listen(Portal("rdma", "198.18.9.1"))


def test_statistics_count_what_the_host_did(target):
    def cost_of(*dd_options):
        before = target.device_statistics()["rxe0"]
        run("dd", *dd_options, f"count={count}")
        wait_for_value(lambda: target.gauges()["requests_in_use"], 1)  # the host's request for events
        cost = target.device_statistics()["rxe0"] - before
        assert cost["completions"] >= cost["polls"] - cost["idle_polls"] > 0
        names = ("requests", "total_recv_wrs", "total_send_wrs", "send_doorbell_updates")
        return [round(cost[name] / count) for name in names]

    count = 64
    with target.connect("--keep-alive-tmo=3600") as controller:
        device = controller.namespace(1)
        run("nvme", "ns-rescan", controller.device)  # returns once the kernel has read the partition table
        write = ("if=/dev/zero", f"of={device}", "oflag=direct")
        assert cost_of(*write, "bs=4K") == [1, 1, 1, 1]  # in the capsule, so only a response
        assert cost_of(*write, "bs=8K") == [1, 1, 2, 2]  # a READ, and later the response
        assert cost_of(f"if={device}", "of=/dev/null", "iflag=direct", "bs=4K") == [1, 1, 2, 1]
    assert target.device_statistics()["rxe0"]["request_latency"] > 0


def test_reactors_sleep_while_the_host_is_quiet(target):
    def asleep():
        return {
            reactor["in_interrupt"] for reactor in target.daemon.rpc("framework_get_reactors")["reactors"]
        }

    with target.connect("--keep-alive-tmo=3600") as controller:
        for _ in range(2):
            wait_for_value(asleep, {True})
            check_data(controller.namespace(1))


def test_no_wr_batching_gives_each_response_its_own_doorbell(rxe):
    with RdmaTarget(rxe.portal, no_wr_batching=True) as target:
        target.add_malloc(1, 16)
        with target.connect() as controller:
            fio_verify(controller.namespace(1), 4 * MIB)
            counts = target.device_statistics()[rxe.name]
        assert counts["send_doorbell_updates"] >= counts["requests"] > 0


@pytest.mark.parametrize("provider", PROVIDERS)
def test_completion_queues_outgrow_a_tiny_num_cqe(provider):
    with SoftDevice(provider) as device, RdmaTarget(device.portal, num_cqe=1, no_srq=True) as target:
        target.add_malloc(1, 16)
        before = target.descriptors()["infinibandevent"]  # each completion queue has one
        with target.connect() as controller:
            fio_verify(controller.namespace(1), 4 * MIB)
        # rxe can resize a completion queue, and siw cannot.
        assert (target.descriptors()["infinibandevent"] > before) == (provider == "siw")


@pytest.mark.kernel_may_say(r"rxe_reg_user_mr: returned err = -12")
def test_an_ordinary_user_is_told_to_lift_the_locked_memory_limit(rxe, launch_through):
    for node in Path("/dev/infiniband").iterdir():
        node.chmod(0o666)  # as rdma-core's udev rules do
    as_nobody = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
    launch_through(f"ulimit -H -l unlimited && ulimit -S -l 8192 && exec {as_nobody}")
    target = RdmaTarget(rxe.portal)
    os.chown(target.daemon.directory, NOBODY, NOBODY)
    before = rxe.resources()
    try:
        target.daemon.start()
        with pytest.raises(RpcError, match=r"locked-memory limit is 8192 KiB.*ulimit -l unlimited"):
            target.daemon.rpc("nvmf_create_transport", trtype="RDMA")
        assert target.pinned_kib() == 0
        assert set(rxe.resources() - before) <= {"ctx"}

        resource.prlimit(target.daemon.pid, resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
        target.configure()
        target.add_malloc(1, 16)
        check_portal(rxe.portal, target.nqn)
    finally:
        target.daemon.finish()


@RECONNECTING
@pytest.mark.parametrize("provider", PROVIDERS)
def test_sigterm_under_load_and_a_restart(provider, disk_file):
    with Cable(provider) as cable, RdmaTarget(cable.portal) as target:
        target.add_aio(1, disk_file)
        config = target.daemon.directory / "config.json"
        config.write_text(target.daemon.rpc_py("save_config").stdout)
        with target.connect() as controller, FioLoad(controller.namespace(1)):
            try:
                target.daemon.stop()
            finally:
                target.daemon.restart("--json", config)
