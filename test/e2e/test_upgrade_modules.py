"""Modules' disks through a live upgrade."""

import os
from pathlib import Path

import pytest

import arrays
from go_between import GoBetween
from handover_fields import upgrade_checking_fields
from modules import EXAMPLE, PROBE, build
from nvme import Status
from target import KIB, MIB
from waiting import wait_for_value, wait_until
from workload import Background, Workload

WRITE_FAULT = 0x280


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("modules")
    return {"chunks": build(EXAMPLE, directory), "probe": build(PROBE, directory)}


@pytest.fixture
def target(make_daemon, make_target, built):
    return make_target(make_daemon(*(word for path in built.values() for word in ("--bdev-module", path))))


def create_probe(target, tmp_path):
    """Its data is in memory until it is closed. Returns the file that then gets it."""
    (image := tmp_path / "image").write_bytes(bytes(MIB))
    target.rpc("bdev_probe_create", name="P", image=str(image))
    return image


def workload_on(target, bdev):
    namespace = target.export(bdev)
    return Workload(target.attach().io_queue(), namespace, seed=1, depth=4, region_size=16 * KIB)


def test_exclusive_and_cached_disks_are_closed_and_then_opened(target, tmp_path):
    (directory := tmp_path / "chunks").mkdir()
    target.rpc("bdev_chunks_create", name="C", directory=str(directory), size_mib=1)
    target.rpc("bdev_chunks_resize", name="C", size_mib=2)
    create_probe(target, tmp_path)
    workloads = [workload_on(target, name) for name in "CP"]
    before = target.rpc("bdev_get_bdevs")
    with Background(lambda: [each.run(1) for each in workloads]) as load:
        with GoBetween(target.daemon) as upgrade:
            upgrade.hold("prepared")
            upgrade.successor.kill()
            assert not upgrade.finish()
        for _ in range(2):
            upgrade_checking_fields(target.daemon, "modules", ["modules"])
            assert target.rpc("bdev_chunks_get_usage", name="C")["chunks"] == 1
        load.wait_for_progress()
    for each in workloads:
        each.verify()
        each.queue.run(each.namespace.flush())
    assert target.rpc("bdev_get_bdevs") == before


def test_a_slow_opening_holds_only_its_own_io_and_no_mirror_minds(target, tmp_path):
    image = create_probe(target, tmp_path)
    arrays.create(target, [target.add_bdev("aio", MIB), "P"])
    arrays.settle(target)
    mirrored, other = workload_on(target, "R"), workload_on(target, target.add_bdev("malloc"))
    mirrored.run(2)
    os.mkfifo(gate := Path(f"{image}.gate"))
    target.daemon.upgrade()
    target.rpc("bdev_raid_set_options", base_timeout_ms=10)
    write = mirrored.queue.submit(mirrored.namespace.write(MIB // 1024, bytes(512)))
    mirrored.queue.send()
    wait_for_value(lambda: target.gauges()["pending_bdev_io"], 1)
    # As a clock for several of the mirror's timeouts.
    delays = dict.fromkeys(
        ("avg_read_latency", "p99_read_latency", "avg_write_latency", "p99_write_latency"), 100_000
    )
    target.rpc("bdev_delay_create", name="Slow", base_bdev_name=target.add_bdev("malloc"), **delays)
    workload_on(target, "Slow").verify()
    other.run(2)
    assert target.gauges()["pending_bdev_io"] == 1
    target.rpc("bdev_raid_set_options", base_timeout_ms=60_000)
    gate.write_bytes(b"")
    assert write.wait().status == Status.SUCCESS
    mirrored.verify()
    assert arrays.states(target) == ["in_sync", "in_sync"] and "in time" not in target.daemon.log


def test_a_disk_that_does_not_open_again_is_lost(target, tmp_path):
    image = create_probe(target, tmp_path)
    workload = workload_on(target, "P")
    os.mkfifo(gate := Path(f"{image}.gate"))
    target.daemon.upgrade()
    read = workload.queue.submit(workload.namespace.read(0, 1))
    workload.queue.send()
    wait_for_value(lambda: target.gauges()["pending_bdev_io"], 1)
    image.unlink()
    gate.write_bytes(b"")
    assert read.wait().status != Status.SUCCESS
    wait_until(lambda: not target.rpc("bdev_get_bdevs"), "the bdev to go")
    target.daemon.wait_for_log("bdev P: removed, as its module cannot open it again: .* has no image")


@pytest.mark.once
def test_flushes_fail_if_the_old_process_dies_with_the_cache(target, tmp_path):
    create_probe(target, tmp_path)
    workload = workload_on(target, "P")
    workload.run(2)
    with GoBetween(target.daemon) as upgrade:
        upgrade.kill_predecessor_after_commit()
    assert workload.queue.status(workload.namespace.flush()) == WRITE_FAULT
    target.daemon.upgrade()
    assert workload.queue.status(workload.namespace.flush()) == WRITE_FAULT
    target.daemon.wait_for_log("the earlier process did not close it")


@pytest.mark.once
@pytest.mark.parametrize("flags", [[], ["-DKNOWS_NO_UPGRADES"]], ids=["says no", "is older"])
def test_a_disk_in_memory_refuses_the_upgrade(make_daemon, make_target, tmp_path, flags):
    target = make_target(make_daemon("--bdev-module", build(PROBE, tmp_path, *flags)))
    workload = workload_on(target, target.rpc("bdev_probe_create", name="P"))
    workload.run(2)
    assert "module probe does not say that bdev P keeps its data" in target.daemon.fail_to_upgrade()
    workload.verify()
    target.rpc("bdev_probe_delete", name="P")
    target.daemon.upgrade()


@pytest.mark.once
def test_a_successor_without_the_module_is_refused(target, tmp_path):
    create_probe(target, tmp_path)
    workload = workload_on(target, "P")
    target.daemon.args = ()
    assert "bdev P needs module probe" in target.daemon.fail_to_upgrade()
    workload.run(2)
