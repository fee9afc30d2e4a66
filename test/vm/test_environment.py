"""Hugepages, privileges and cgroups, which only a machine of our own lets a test arrange."""

import os
import re
import shlex
from pathlib import Path

import pytest

from daemon import Daemon
from guest import MIB, attribute, read_direct, run, write_direct
from guest_target import Target
from initiator import Portal
from jsonrpc import RpcError
from load import check_data
from waiting import wait_for_value

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
POOL_MIB = 512
HUGE_DIR = Path("/run/huge")
CGROUPS = Path("/sys/fs/cgroup")
NOBODY = 65534


@pytest.fixture
def hugepages():
    Path("/proc/sys/vm/compact_memory").write_text("1")
    (POOL / "nr_hugepages").write_text(str(POOL_MIB // 2))
    assert free_mib() == POOL_MIB
    yield
    left = free_mib()
    (POOL / "nr_hugepages").write_text("0")
    assert left == POOL_MIB, "hugepages were not given back"


@pytest.fixture
def huge_dir(hugepages):
    HUGE_DIR.mkdir(exist_ok=True)
    run("mount", "-t", "hugetlbfs", "none", HUGE_DIR)
    yield HUGE_DIR
    run("umount", HUGE_DIR)


@pytest.fixture(scope="session")
def cgroups():
    """For good: turning controllers on and off patches the kernel's hottest code (see vm-run)."""
    run("mount", "-t", "cgroup2", "none", CGROUPS)
    (CGROUPS / "cgroup.subtree_control").write_text("+memory +cpuset +hugetlb")
    (CGROUPS / "keeps-them-on").mkdir()


@pytest.fixture
def cgroup(cgroups):
    group = CGROUPS / "weft"
    group.mkdir()
    yield group
    group.rmdir()


@pytest.fixture
def in_cgroup(cgroup, launch_through):
    launch_through(f"echo $$ >{shlex.quote(str(cgroup))}/cgroup.procs && exec")
    return cgroup


@pytest.fixture
def start(request):
    def start_daemon(*args, **options):
        started = Daemon(*args, **options)
        request.addfinalizer(started.finish)
        started.start()
        return started

    return start_daemon


def free_mib():
    return int(attribute(POOL / "free_hugepages")) * 2


def reserved_mib():
    return int(attribute(POOL / "resv_hugepages")) * 2


def status_field(path, name):
    return re.search(rf"^{name}:\s*(\S+)", (path / "status").read_text(), re.MULTILINE)[1]


def hugepages_mib(process):
    return int(status_field(Path(f"/proc/{process.pid}"), "HugetlbPages")) // 1024


def affinities(process):
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return {attribute(thread / "comm"): status_field(thread, "Cpus_allowed_list") for thread in threads}


def create_malloc(process, size_mib):
    return process.rpc("bdev_malloc_create", num_blocks=size_mib * MIB // 512, block_size=512)


def test_two_targets_serve_from_hugepages_on_the_same_cores(hugepages, disk_file):
    with Target() as first, Target(nqn="nqn.2016-06.io.spdk:cnode2", portal=Portal(port=4421)) as second:
        first.add_aio(1, disk_file)
        second.add_malloc(1, 64)
        assert hugepages_mib(first.daemon) > 0
        assert hugepages_mib(second.daemon) >= hugepages_mib(first.daemon) + 64
        with first.connect() as one, second.connect() as other:
            check_data(one.namespace(1))
            check_data(other.namespace(1))
        assert not list(Path("/run/dpdk").glob("*"))


def test_hugepages_stay_out_of_core_dumps_whatever_the_filter(hugepages, start):
    process = start()
    create_malloc(process, 9)
    mappings = Path(f"/proc/{process.pid}/smaps").read_text()
    huge = [flags.split() for flags in re.findall(r"VmFlags:(.* ht .*)", mappings)]
    assert huge and all("dd" in flags for flags in huge)


def test_dpdk_pins_nothing(hugepages, start):
    process = start()
    assert "using DPDK hugepages" in process.log
    threads = affinities(process)
    assert (threads.pop("reactor_0"), threads.pop("reactor_1")) == ("0", "1")
    assert set(threads.values()) == {"0-1"}


def test_ordinary_pages_take_over_when_hugepages_run_out(hugepages):
    with Target() as target:
        small = create_malloc(target.daemon, 32)
        held = hugepages_mib(target.daemon)
        target.add_malloc(1, POOL_MIB)
        target.daemon.wait_for_log("too few hugepages are left")
        with target.connect() as controller:
            check_data(controller.namespace(1))
        target.daemon.rpc("bdev_malloc_delete", name=small)
        assert hugepages_mib(target.daemon) <= held - 32


def test_reused_hugepages_are_zeroed(hugepages):
    with Target("-s", "256") as target, target.connect() as controller:
        assert hugepages_mib(target.daemon) + reserved_mib() >= 256
        bdev = target.add_malloc(1, 2)
        check_data(controller.namespace(1))
        target.daemon.rpc("bdev_malloc_delete", name=bdev)
        controller.wait_for_namespaces()
        target.add_malloc(1, 2)
        assert read_direct(controller.namespace(1), 0, 2 * MIB) == bytes(2 * MIB)


def test_asking_for_too_many_hugepages_takes_those_that_are_free(hugepages, start):
    process = start("--env-context=-m 1G")
    process.wait_for_log(f"1024 MiB of hugepages were asked for, but only {POOL_MIB} are free")
    assert hugepages_mib(process) + reserved_mib() == POOL_MIB
    disk = create_malloc(process, POOL_MIB // 2)
    assert hugepages_mib(process) == POOL_MIB - reserved_mib() >= POOL_MIB // 2
    process.rpc("bdev_malloc_delete", name=disk)
    assert reserved_mib() == POOL_MIB - hugepages_mib(process) > POOL_MIB // 2


@pytest.mark.parametrize("flag", ["--no-huge", "--env-context=--no-huge -m1024"])
def test_no_huge_leaves_them_alone(hugepages, start, flag):
    create_malloc(start(flag), 8)
    assert free_mib() == POOL_MIB


def test_huge_dir_is_used_and_holds_no_files(huge_dir, start):
    for process in [start("--huge-dir", huge_dir), start("--huge-dir", huge_dir)]:
        create_malloc(process, 8)
        assert f"{huge_dir}/" in Path(f"/proc/{process.pid}/maps").read_text()
    assert not list(huge_dir.iterdir())


@pytest.mark.parametrize("is_pool_full", [False, True])
def test_ram_disks_and_reserved_hugepages_cross_an_upgrade(hugepages, is_pool_full):
    data = os.urandom(MIB)
    with Target("-s", str(POOL_MIB)) as target, target.connect() as controller:
        for nsid, size_mib in (1, 1), (2, 1), (3, 16):
            target.add_malloc(nsid, size_mib)
        for nsid in 1, 3:
            write_direct(controller.namespace(nsid), 0, data)
        if is_pool_full:
            create_malloc(target.daemon, reserved_mib())
            assert free_mib() == 0
        target.daemon.upgrade()
        wait_for_value(lambda: hugepages_mib(target.daemon) + reserved_mib(), POOL_MIB)
        for nsid, expected in (1, data), (2, bytes(MIB)), (3, data):
            assert read_direct(controller.namespace(nsid), 0, MIB) == expected
        assert ("using ordinary pages" in target.daemon.log) == is_pool_full
        before = hugepages_mib(target.daemon)
        create_malloc(target.daemon, 8)
        assert hugepages_mib(target.daemon) == before + 8


def test_a_cgroup_that_forbids_hugepages_gets_ordinary_ones(hugepages, in_cgroup, start):
    (in_cgroup / "hugetlb.2MB.max").write_text("0")
    process = start()
    create_malloc(process, 8)
    process.wait_for_log("using ordinary pages")
    assert hugepages_mib(process) == 0


def test_a_ram_disk_too_big_for_the_cgroup_is_refused(in_cgroup, start):
    (in_cgroup / "memory.max").write_text(str(256 * MIB))
    process = start()
    with pytest.raises(RpcError, match=r"512 MiB of memory are needed, but this process's cgroup has only"):
        create_malloc(process, 512)
    create_malloc(process, 32)


def test_the_default_cpu_is_the_first_of_the_cpuset(in_cgroup, start):
    (in_cgroup / "cpuset.cpus").write_text("1")
    assert affinities(start(cpu_mask=None))["reactor_1"] == "1"


@pytest.mark.parametrize("pages", ["ordinary", "huge"])
def test_an_ordinary_user_can_run_it(request, launch_through, pages):
    if pages == "huge":
        request.getfixturevalue("hugepages")
    launch_through(f"exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups")
    target = Target()
    os.chown(target.daemon.directory, NOBODY, NOBODY)
    with target:
        target.add_malloc(1, 16)
        assert status_field(Path(f"/proc/{target.daemon.pid}"), "Uid") == str(NOBODY)
        assert (hugepages_mib(target.daemon) > 16) == (pages == "huge")
        with target.connect() as controller:
            check_data(controller.namespace(1))
