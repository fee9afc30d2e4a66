"""The Linux host over RoCE and iWARP, and what may befall it.

The tests of each setup share one daemon, and each must leave it unharmed.
"""

import os
import signal
from contextlib import contextmanager

import pytest

from guest import KIB, MIB, fio_verify, make_ext4, mounted, read_direct, run, write_direct
from initiator import HOST_NQN, Controller, block_attribute, discover
from load import DoomedLoad, Load, check_data
from perf import endless_io
from rdma_target import RdmaTarget
from soft_rdma import Cable
from waiting import wait_for_value

MALLOC, AIO = 1, 2
VISITED_NQN = "nqn.2016-06.io.spdk:visited"
SETUPS = [
    pytest.param(("rxe", False), id="rxe-srq"),
    pytest.param(("rxe", True), id="rxe-no_srq", marks=pytest.mark.soak),
    pytest.param(("siw", False), id="siw"),
]


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def cable(setup):
    with Cable(setup[0]) as made:
        yield made


@pytest.fixture(scope="module")
def shared_target(setup, cable, disk_directory):
    path, no_srq = disk_directory / "rdma.img", setup[1]
    run("truncate", "-s", "16M", path)
    with RdmaTarget(
        cable.target, cable.portal, cpu_mask="0x3", no_srq=no_srq, min_kato=1000, kas=10
    ) as target:
        assert cable.target.resources()["srq"] == (0 if no_srq or setup[0] == "siw" else os.cpu_count())
        target.add_malloc(MALLOC)
        target.add_aio(AIO, path, 512)
        yield target
    path.unlink()


@pytest.fixture
def target(shared_target):
    with shared_target.unharmed():
        yield shared_target


@pytest.fixture
def visited(target):
    """A second subsystem on the same port, whose namespace is the bdev Visited."""
    target.add_subsystem(VISITED_NQN)
    target.add_namespace(1, target.create_malloc("Visited", 4), VISITED_NQN)
    yield
    if VISITED_NQN in {subsystem["nqn"] for subsystem in target.daemon.rpc("nvmf_get_subsystems")}:
        target.daemon.rpc("nvmf_delete_subsystem", nqn=VISITED_NQN)
    target.daemon.rpc("bdev_malloc_delete", name="Visited")


@contextmanager
def a_neighbour_at_work(target):
    """A reconnection would give it another controller ID."""
    with target.connect() as controller:
        cntlid = controller.attribute("cntlid")
        with Load(controller.namespace(MALLOC), sizes=(4 * KIB, 8 * KIB), pause=0.2):
            yield
        assert controller.attribute("cntlid") == cntlid


def visitors(target):
    return [each["cntlid"] for each in target.daemon.rpc("nvmf_subsystem_get_controllers", nqn=VISITED_NQN)]


def test_discovery(target, visited):
    fields = ("subnqn", "trtype", "traddr", "trsvcid", "rdma_qptype", "rdma_cms")
    records = [record for record in discover(target.portal) if record["trtype"] != "tcp"]
    assert {tuple(record[field] for field in fields) for record in records} == {
        (nqn, "rdma", target.portal.address, "4420", "connected", "rdma-cm")
        for nqn in (target.nqn, VISITED_NQN)
    }


def test_data_of_every_size(target, cable):
    with target.connect() as controller:
        assert int(controller.attribute("queue_count")) == 1 + os.cpu_count()
        devices = [controller.namespace(nsid) for nsid in (MALLOC, AIO)]
        # Up to 4 KiB, writes come in the capsule.
        with cable.long():
            fio_verify(
                *devices, size=MIB, bssplit="512/25:1536/15:4k/25:4608/15:12k/15:68k/5", blockalign=512
            )
        for device in devices:
            assert int(block_attribute(device, "queue/max_hw_sectors_kb")) >= 1020
            data = os.urandom(2 * MIB)
            write_direct(device, 0, data)
            assert read_direct(device, 0, len(data)) == data


def test_a_file_system(target):
    files = {f"file{size}": os.urandom(size) for size in (1, 4097, 100 * KIB, MIB + 1)}
    with target.connect() as controller:
        device = controller.namespace(AIO)
        make_ext4(device)
        with mounted(device, "ext4") as directory:
            for name, data in files.items():
                (directory / name).write_bytes(data)
        run("e2fsck", "-fn", device)
        with mounted(device, "ext4") as directory:
            assert {name: (directory / name).read_bytes() for name in files} == files


@pytest.mark.reconnects
def test_controller_reset_under_load(target, kernel_log):
    with target.connect() as controller, Load(controller.namespace(AIO)):
        controller.reset()
    assert kernel_log.accusations(), "a test that expects no reset would miss this one"


def test_a_busy_host_leaves_and_another_is_killed(target, visited):
    with a_neighbour_at_work(target):
        with Controller.connect(target.portal, VISITED_NQN) as visitor, DoomedLoad(visitor.namespace(1)):
            visitor.disconnect()
        with endless_io(target, VISITED_NQN) as perf:
            perf.kill()
            wait_for_value(lambda: visitors(target), [])


def test_a_frozen_host_is_dropped_and_can_connect_again_before(target, visited):
    """Its device goes on acknowledging, so only the keep-alive timer can tell."""
    with endless_io(target, VISITED_NQN, "--keepalive=5000") as perf:
        perf.send_signal(signal.SIGSTOP)
        with Controller.connect(target.portal, VISITED_NQN) as again:
            check_data(again.namespace(1))
            wait_for_value(lambda: visitors(target), [int(again.attribute("cntlid"))])


@pytest.mark.reconnects
@pytest.mark.parametrize(
    "method", ["nvmf_delete_subsystem", "nvmf_subsystem_remove_listener", "nvmf_subsystem_remove_host"]
)
def test_a_loaded_host_is_put_out_before_the_call_returns(target, visited, method):
    params = {
        "nvmf_subsystem_remove_listener": {"listen_address": target.portal.rpc_fields()},
        "nvmf_subsystem_remove_host": {"host": HOST_NQN},
    }.get(method, {})
    target.daemon.rpc("nvmf_subsystem_add_host", nqn=VISITED_NQN, host=HOST_NQN)
    target.daemon.rpc("nvmf_subsystem_allow_any_host", nqn=VISITED_NQN, allow_any_host=False)
    with a_neighbour_at_work(target):
        queues = target.gauges()["current_io_qpairs"]
        with Controller.connect(target.portal, VISITED_NQN) as visitor, DoomedLoad(visitor.namespace(1)):
            target.daemon.rpc(method, nqn=VISITED_NQN, **params)
            assert target.gauges()["current_io_qpairs"] == queues
            visitor.disconnect()


@pytest.mark.fails_commands
def test_a_disk_is_deleted_under_load_and_comes_back(target):
    target.add_malloc(3)
    with target.connect() as controller, Load(controller.namespace(MALLOC), pause=0.2):
        with DoomedLoad(controller.namespace(3)):
            target.daemon.rpc("bdev_malloc_delete", name="Malloc3")
        controller.wait_for_namespaces(MALLOC, AIO)
        target.add_malloc(3)
        check_data(controller.namespace(3))
    target.daemon.rpc("bdev_malloc_delete", name="Malloc3")


@pytest.mark.reconnects
def test_the_link_is_cut_under_load(target, cable):
    idle = target.gauges()
    with target.connect(keep_alive_tmo=4) as controller, Load(controller.namespace(MALLOC)), cable.cut():
        wait_for_value(target.gauges, idle)


@pytest.mark.reconnects
def test_the_device_is_deleted_and_added_under_load(target, cable):
    idle = target.gauges()
    with target.connect() as controller, Load(controller.namespace(MALLOC)):
        cable.target.delete()
        try:
            target.wait_for_devices(cable.host)
            wait_for_value(target.gauges, idle)
        finally:
            cable.target.add()
