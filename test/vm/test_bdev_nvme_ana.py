"""NVMe bdevs with two paths to Linux's target, whose ANA states change under I/O, and its discovery log."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from guest import RamDisk, load_module
from initiator import Portal
from load import Load
from soft_rdma import SoftDevice
from waiting import wait_for_value, wait_until

CONFIG = Path("/sys/kernel/config/nvmet")
BACK_NQN = "nqn.2025-01.test.weft:behind"
OTHER_NQN = "nqn.2025-01.test.weft:beside"


class TwoPorts:
    """One subsystem on two ports of Linux's target."""

    def __init__(self, undo: ExitStack, portal: Portal, device: Path) -> None:
        load_module(f"nvmet-{portal.transport}")
        self._undo = undo
        self.portals = [replace(portal, port=port) for port in (4431, 4432)]
        subsystem = self._make(CONFIG / "subsystems" / BACK_NQN, attr_allow_any_host=1)
        self._make(subsystem / "namespaces/1", device_path=device, enable=1)
        for each in self.portals:
            port = self._make(
                CONFIG / f"ports/{each.port}",
                addr_adrfam="ipv4",
                addr_trtype=each.transport,
                addr_traddr=each.address,
                addr_trsvcid=each.port,
            )
            (port / "subsystems" / BACK_NQN).symlink_to(subsystem)
            undo.callback((port / "subsystems" / BACK_NQN).unlink)

    def _make(self, directory: Path, **settings: object) -> Path:
        directory.mkdir()
        self._undo.callback(directory.rmdir)
        for name, value in settings.items():
            (directory / name).write_text(str(value))
        return directory

    @contextmanager
    def another_subsystem(self, nqn: str) -> Iterator[None]:
        """An empty one, on the first port."""
        link = CONFIG / f"ports/{self.portals[0].port}/subsystems" / nqn
        link.symlink_to(self._make(CONFIG / "subsystems" / nqn, attr_allow_any_host=1))
        try:
            yield
        finally:
            link.unlink()

    def set_states(self, *states: str) -> None:
        for portal, state in zip(self.portals, states, strict=True):
            (CONFIG / f"ports/{portal.port}/ana_groups/1/ana_state").write_text(state.replace("_", "-"))


@pytest.fixture(params=["tcp", "rxe"])
def ports(request: pytest.FixtureRequest) -> Iterator[TwoPorts]:
    with ExitStack() as undo:
        disk = undo.enter_context(RamDisk("behind", 64))
        portal = Portal() if request.param == "tcp" else undo.enter_context(SoftDevice(request.param)).portal
        yield TwoPorts(undo, portal, disk.path)


def test_io_follows_the_ana_states_and_outlasts_an_upgrade(ports, target):
    rpc = target.daemon.rpc

    def states():
        (bdev,) = rpc("bdev_get_bdevs")
        return tuple(path["ns_data"]["ana_state"] for path in bdev["driver_specific"]["nvme"])

    def stats():
        return rpc("bdev_get_iostat")["bdevs"][0]

    def wait_for_writes():
        goal = stats()["num_write_ops"] + 20
        wait_until(lambda: stats()["num_write_ops"] >= goal, "writes")

    ports.set_states("optimized", "inaccessible")
    for portal in ports.portals:
        address = {"trtype": portal.transport, "traddr": portal.address, "trsvcid": str(portal.port)}
        assert rpc("bdev_nvme_attach_controller", name="Nvme0", subnqn=BACK_NQN, **address) == ["Nvme0n1"]
    assert states() == ("optimized", "inaccessible")
    target.add_namespace(1, "Nvme0n1")
    with target.connect() as controller:
        device = controller.namespace(1)
        with Load(device):
            for step in [
                ("inaccessible", "optimized"),
                ("change", "change"),
                ("non_optimized", "persistent_loss"),
            ]:
                ports.set_states(*step)
                wait_for_value(states, step)
                if "change" not in step:
                    wait_for_writes()
            target.daemon.upgrade()
            assert states() == step
    # Linux would have hidden an error by trying again.
    assert not stats()["io_error"]


def test_a_discovery_follows_the_log(ports, target):
    rpc, portal = target.daemon.rpc, ports.portals[0]
    address = {"trtype": portal.transport, "traddr": portal.address, "trsvcid": str(portal.port)}

    def controllers():
        return {
            each["name"]: each["ctrlrs"][0]["trid"]["subnqn"] for each in rpc("bdev_nvme_get_controllers")
        }

    rpc("bdev_nvme_start_discovery", name="nvme", wait_for_attach=True, **address)
    assert [bdev["name"] for bdev in rpc("bdev_get_bdevs")] == ["nvme0n1"]
    with ports.another_subsystem(OTHER_NQN):
        wait_for_value(controllers, {"nvme0": BACK_NQN, "nvme1": OTHER_NQN})
    wait_for_value(controllers, {"nvme0": BACK_NQN})
    assert "will try again" not in target.daemon.log
    rpc("bdev_nvme_stop_discovery", name="nvme")
    assert rpc("bdev_get_bdevs") == []
