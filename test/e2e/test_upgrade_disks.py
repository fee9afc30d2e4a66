"""RAM disks, files, and what all bdevs have, through a live upgrade."""

import os
import platform
import random
import re
import resource
from pathlib import Path

import pytest

import nvme
from crowd import call, run_calls
from daemon import CPUS
from encryption import add_crypto, disk_key, encrypted, give_key
from faults import LATENCIES, FaultyDisk, add_delay, submit_to_bdev
from handover_fields import upgrade_checking_fields
from jsonrpc import RpcError
from nvme import DNR, Status
from seccomp import run_without
from target import KIB, MIB
from waiting import wait_for_value, wait_until

FDATASYNC = {"x86_64": 75, "aarch64": 83}[platform.machine()]
WRITE_FAULT = 0x280
DATA = b"data" * 1024


def memory_files(daemon):
    """By inode, the bytes that each has."""
    found = {}
    for descriptor in Path(f"/proc/{daemon.pid}/fd").iterdir():
        try:
            if str(descriptor.readlink()) == "/memfd:weft (deleted)":
                found[descriptor.stat().st_ino] = descriptor.stat().st_blocks * 512
        except FileNotFoundError:
            pass
    return found


def mappings(daemon):
    """What smaps says of each memory file."""
    return re.findall(
        r"/memfd:weft \(deleted\)\n(.*?VmFlags:.*?)\n", Path(f"/proc/{daemon.pid}/smaps").read_text(), re.S
    )


def mapped_kib(daemon, field):
    return sum(int(re.findall(rf"^{field}: *(\d+)", each, re.M)[0]) for each in mappings(daemon))


def trouble(target, bdev):
    [details] = target.rpc("bdev_get_bdevs", name=bdev)[0]["driver_specific"].values()
    return details.get("trouble", "")


def holder_of(rival, path):
    with pytest.raises(RpcError, match="in use by another target") as caught:
        rival.rpc("bdev_aio_create", name="Thief", filename=str(path))
    return int(re.findall(r"process (\d+)", str(caught.value))[0])


@pytest.fixture
def target(make_target, make_daemon):
    return make_target(make_daemon("--no-huge"))


def test_ram_disks_cross_in_the_same_pages_and_give_them_back(target):
    sizes = [512, 5 * KIB, 64 * KIB, 3 * MIB, 9 * MIB + 512]
    bdevs = [target.add_bdev("malloc", size) for size in sizes]
    tails = [(target.export(bdev), size // 512 - 1) for bdev, size in zip(bdevs, sizes, strict=True)]
    marks = [random.Random(size).randbytes(512) for size in sizes]
    queue = target.attach().io_queue()
    queue.run_all(each.write(lba, mark) for (each, lba), mark in zip(tails, marks, strict=True))
    files, huge_kib = memory_files(target.daemon), mapped_kib(target.daemon, "ShmemPmdMapped")
    assert len(files) == 2
    for _ in range(2):
        target.daemon.upgrade()
        assert memory_files(target.daemon) == files
        assert mapped_kib(target.daemon, "Rss") >= sum(sizes) // KIB
        assert mapped_kib(target.daemon, "ShmemPmdMapped") >= huge_kib
        assert all(" dd " in each for each in mappings(target.daemon))
        assert [queue.run(each.read(lba, 1)).data for each, lba in tails] == marks

    fresh = target.add_namespace("malloc", 64 * KIB)
    assert queue.run(fresh.read(0, 128)).data == bytes(64 * KIB)
    before = sum(memory_files(target.daemon).values())
    for bdev in bdevs[3:]:
        target.rpc("bdev_malloc_delete", name=bdev)
    assert len(memory_files(target.daemon)) == 2
    assert sum(memory_files(target.daemon).values()) <= before - 9 * MIB - 2 * MIB
    assert [queue.run(each.read(lba, 1)).data for each, lba in tails[:3]] == marks[:3]


@pytest.mark.once
def test_a_ram_disk_has_transparent_huge_pages(target):
    setting = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if release < (6, 1) or not setting.exists() or "[deny]" in setting.read_text():
        pytest.skip("this kernel gives shared memory no huge pages")
    target.add_bdev("malloc", 32 * MIB)
    assert mapped_kib(target.daemon, "ShmemPmdMapped") > 0


@pytest.mark.once
def test_small_ram_disks_need_few_descriptors_and_their_names_go_on(make_daemon):
    daemon = make_daemon("--no-huge")
    run_calls(daemon, [call("bdev_malloc_create", num_blocks=8, block_size=512)] * 500)
    daemon.rpc("bdev_malloc_delete", name="Malloc0")
    daemon.upgrade()
    assert len(memory_files(daemon)) == 1
    assert daemon.rpc("bdev_malloc_create", num_blocks=8, block_size=512) == "Malloc500"


def test_a_ram_disk_beyond_the_limit_on_files_works_but_refuses_the_upgrade(target):
    resource.prlimit(target.daemon.pid, resource.RLIMIT_FSIZE, (4 * MIB, 4 * MIB))
    small, large = target.add_bdev("malloc", MIB), target.add_bdev("malloc", 5 * MIB)
    namespaces, queue = [target.export(small), target.export(large)], target.attach().io_queue()
    queue.run_all(namespace.write(0, DATA) for namespace in namespaces)
    assert re.search(f"RAM disk {large} .* limit on the size of files", target.daemon.fail_to_upgrade())
    assert queue.run(namespaces[1].read(0, 8)).data == DATA
    target.rpc("bdev_malloc_delete", name=large)
    target.daemon.upgrade()
    assert queue.run(namespaces[0].read(0, 8)).data == DATA


@pytest.mark.once
def test_ram_disks_leave_half_of_the_descriptors_to_hosts(make_daemon):
    daemon = make_daemon("--no-huge")
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (64, 64))
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (MIB, MIB))  # so that they share no file
    run_calls(daemon, [call("bdev_malloc_create", num_blocks=8, block_size=512)] * 70)
    assert len(memory_files(daemon)) == 32
    assert re.search("RAM disk Malloc32 .* limit on open files", daemon.fail_to_upgrade())


@pytest.mark.parametrize("kind", ["aio", "uring"])
def test_a_file_crosses_with_its_lock_whatever_became_of_its_path(target, daemon, kind):
    bdev = target.add_bdev(kind, MIB)
    namespace, queue = target.export(bdev), target.attach().io_queue()
    moved = target.file_of(bdev).rename(target.file_of("moved"))
    target.file_of(bdev).write_bytes(bytes(MIB))
    os.truncate(moved, 2 * MIB)
    wait_until(lambda: trouble(target, bdev), "the rename to be noticed")
    before = target.rpc("bdev_get_bdevs")
    for lba in 0, 8:
        target.daemon.upgrade()
        queue.run(namespace.write(lba, DATA, nvme.FUA))
        wait_for_value(lambda: holder_of(daemon, moved), target.daemon.pid)
        wait_for_value(lambda: target.rpc("bdev_get_bdevs"), before)
    assert moved.read_bytes().startswith(2 * DATA)
    assert target.file_of(bdev).read_bytes() == bytes(MIB)
    with pytest.raises(RpcError, match=f"in use by bdev {bdev}"):
        target.rpc("bdev_aio_create", name="Twin", filename=str(moved))
    target.rpc(f"bdev_{kind}_delete", name=bdev)
    daemon.rpc("bdev_aio_create", name="Next", filename=str(moved))


def test_an_encrypted_disk_goes_on_with_its_key(target):
    base, key = target.add_bdev("aio", MIB), disk_key(1)
    give_key(target, key)
    namespace, queue = target.export(add_crypto(target, base)), target.attach().io_queue()
    queue.run(namespace.write(0, DATA))
    target.daemon.upgrade()
    queue.run(namespace.write(8, DATA, nvme.FUA))
    assert queue.run(namespace.read(0, 16)).data == 2 * DATA
    assert target.file_of(base).read_bytes().startswith(encrypted(key, 2 * DATA))


def test_a_deleted_file_can_still_be_rescued_and_still_takes_no_writes(target):
    target.file_of("detected").write_bytes(DATA * 16)
    target.rpc("bdev_aio_create", name="detected", filename=str(target.file_of("detected")))
    namespace, queue = target.export("detected"), target.attach().io_queue()
    target.file_of("detected").unlink()
    wait_until(lambda: trouble(target, "detected"), "the deletion to be noticed")
    upgrade_checking_fields(target.daemon, "deleted-file", ["files"])
    assert queue.status(namespace.write(0, bytes(4096))) == DNR | WRITE_FAULT
    [rescue] = re.findall(r"/proc/\d+/fd/\d+", trouble(target, "detected"))
    assert Path(rescue).read_bytes() == DATA * 16
    assert not target.rpc("bdev_get_bdevs")[0]["driver_specific"]["aio"]["block_size_override"]


def test_a_failed_flush_stays_failed(make_daemon, make_target):
    daemon = make_daemon(start=False)
    run_without(FDATASYNC, daemon.start)
    target = make_target(daemon)
    bad, good = target.add_bdev("aio"), target.add_bdev("aio")
    namespaces, queue = [target.export(bad), target.export(good)], target.attach().io_queue()
    failure = queue.status(namespaces[0].flush())
    assert failure != Status.SUCCESS
    for _ in range(2):
        upgrade_checking_fields(daemon, "failed-flush", ["files"])
        assert [queue.status(namespace.flush()) for namespace in namespaces] == [failure, Status.SUCCESS]
    with pytest.raises(RpcError, match="could not be flushed"):
        target.rpc("bdev_aio_delete", name=bad)


def test_a_stuck_disk_refuses_by_name_and_the_failed_successor_takes_nothing_along(target, daemon):
    ram, disk = target.add_namespace(), FaultyDisk(target, "aio")
    queue = target.attach().io_queue()
    queue.run(ram.write(0, DATA))
    disk.hang()
    [stuck] = submit_to_bdev(queue, disk.namespace.write(0, DATA))
    assert disk.name in target.daemon.fail_to_upgrade()
    assert holder_of(daemon, target.file_of(disk.base)) == target.daemon.pid
    assert queue.run(ram.read(0, 8)).data == DATA
    disk.resume()
    assert stuck.wait().status == Status.SUCCESS
    target.daemon.upgrade()
    assert queue.run(disk.namespace.read(0, 8)).data == DATA


def test_counters_and_settings_cross_to_fewer_reactors(target):
    disk, null = FaultyDisk(target), target.add_bdev("null", MIB)
    slow = add_delay(target, target.add_bdev("null"))
    controller = target.attach()
    queues = [controller.io_queue() for _ in range(2)]
    target.rpc("bdev_set_qos_limit", name=disk.name, rw_mbytes_per_sec=1)
    queues[0].run_all([disk.namespace.write(0, 4 * DATA)] * 4)
    target.rpc("bdev_set_qos_limit", name=disk.name, rw_mbytes_per_sec=0)
    target.rpc("bdev_reset_iostat", name=disk.name)
    for queue in queues:
        queue.run_all([disk.namespace.read(0, 1), disk.namespace.write(0, DATA), disk.namespace.flush()])
    disk.inject("write", "nvme_failure", nvme_sct=2, nvme_sc=0x80, num=3)
    assert queues[0].status(disk.namespace.write(0, DATA)) == WRITE_FAULT
    target.rpc("bdev_null_resize", name=null, new_size=3)
    target.rpc("bdev_delay_update_latency", delay_bdev_name=slow, latency_type=LATENCIES[0], latency_us=7)

    def figures():
        queries = "bdev_get_bdevs", "nvmf_get_qos_stats"
        return target.rpc("bdev_get_iostat")["bdevs"], *map(target.rpc, queries)

    before = figures()
    assert {each["name"]: each["num_write_ops"] for each in before[0]}[disk.name] == 2
    target.daemon.upgrade("-m", hex(1 << CPUS[0]))
    assert figures() == before
    statuses = [queues[1].status(disk.namespace.write(0, DATA)) for _ in range(3)]
    assert statuses == [WRITE_FAULT, WRITE_FAULT, Status.SUCCESS]
    assert target.rpc("bdev_get_iostat", name=disk.name)["bdevs"][0]["num_write_ops"] == 3
