"""Each operation of Cinder's driver, with a host that checks the data. Copying images needs Linux's host."""

import random
import uuid
from contextlib import contextmanager

import pytest

from host import Host
from nvme import Namespace
from target import MIB
from volumes import Disk

GIB = 1 << 30
FIRST, SECOND, THIRD = (random.Random(seed).randbytes(MIB) for seed in range(3))


class Record(dict):
    """Stands for a row of Cinder's database, which the driver reads both by key and by attribute."""

    def __init__(self, kind, **fields):
        identifier = str(uuid.uuid4())
        super().__init__(id=identifier, name=f"{kind}-{identifier}", **fields)
        self.__dict__ = self


def snapshot_of(driver, volume):
    snapshot = Record("snapshot", volume=volume, volume_size=volume.size)
    driver.create_snapshot(snapshot)
    return snapshot


@contextmanager
def connected(driver, volume):
    host = Host("compute-node")
    connection = driver.initialize_connection(volume, {"nqn": host.nqn})["data"]
    try:
        address = connection["target_portal"], int(connection["target_port"])
        controller, nsid = host.attach(address, connection["nqn"]), int(connection["ns_id"])
        # Cinder gives one NQN and NSID to different volumes in turn, so a host must look first.
        controller.identify_namespace(nsid)
        yield Disk(controller, Namespace(nsid))
    finally:
        host.close()


@contextmanager
def attached(driver, volume):
    volume.update(driver.create_export(None, volume, None))
    with connected(driver, volume) as disk:
        yield disk
    driver.terminate_connection(volume, None)
    driver.remove_export(None, volume)


def pool(driver):
    (only,) = driver.get_volume_stats(refresh=True)["pools"]
    return only


def test_the_whole_life_cycle(driver, daemon):
    from cinder.exception import VolumeBackendAPIException

    empty = pool(driver)
    assert empty["pool_name"] == "pool"
    assert 15.9 < empty["free_capacity_gb"] == empty["total_capacity_gb"] < 16

    volume = Record("volume", size=1)
    driver.create_volume(volume)
    assert pool(driver)["free_capacity_gb"] == pytest.approx(empty["free_capacity_gb"] - 1, abs=0.01)
    with pytest.raises(VolumeBackendAPIException, match="no resources found"):
        driver.create_volume(Record("volume", size=15))

    with attached(driver, volume) as disk:
        assert disk.size() == GIB
        disk.write(0, FIRST)
        snapshot = snapshot_of(driver, volume)
        disk.write(MIB // 2, SECOND)
        driver.extend_volume(volume, 2)
        volume.size = 2
        assert disk.size() == 2 * GIB
        disk.write(2 * GIB - MIB, THIRD)

        restored = Record("volume", size=3)
        driver.create_volume_from_snapshot(restored, snapshot)
        with attached(driver, restored) as other:
            assert (other.size(), other.read(0, 2 * MIB)) == (3 * GIB, FIRST + bytes(MIB))
            other.write(MIB, THIRD)

    clone = Record("volume", size=3)
    driver.create_cloned_volume(clone, volume)
    driver.delete_snapshot(snapshot)
    driver.delete_volume(volume)
    assert {each["name"] for each in daemon.rpc("bdev_lvol_get_lvols")} == {restored.name, clone.name}

    # Cinder's ensure_export does nothing, so the target itself must bring an export back.
    clone.update(driver.create_export(None, clone, None))
    daemon.kill()
    daemon.restart()
    driver.ensure_export(None, clone)
    with connected(driver, clone) as disk:
        assert disk.size() == 3 * GIB
        assert disk.read(0, 2 * MIB) == FIRST[: MIB // 2] + SECOND + bytes(MIB // 2)
        assert disk.read(2 * GIB - MIB, 2 * MIB) == THIRD + bytes(MIB)
    driver.remove_export(None, clone)
    with attached(driver, restored) as disk:
        assert disk.read(0, 2 * MIB) == FIRST + THIRD

    for each in restored, clone:
        driver.delete_volume(each)
    assert daemon.rpc("bdev_lvol_get_lvols") == []
    assert [each["subtype"] for each in daemon.rpc("nvmf_get_subsystems")] == ["Discovery"]
    assert pool(driver) == empty
