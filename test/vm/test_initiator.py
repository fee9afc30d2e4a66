"""weft's own initiator, through its tools: against Linux's target, and against weft over RDMA."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import tools
from guest import KIB, MIB, RamDisk, read_direct
from guest_target import LOOPBACK, NQN, Target
from initiator import Portal
from nvmet import linux_target
from soft_rdma import PROVIDERS, SoftDevice
from waiting import DEADLINE, wait_until

PERF = tools.BUILD / "bin/nvme_perf"
DISK_MIB = 16
NOBODY = 65534

# Sizes of an I/O and of its pieces, with how many to run on each core.
IN_CAPSULE = (4 * KIB, 2 * KIB, 600)
SCATTERED = (64 * KIB, 4 * KIB, 60)
SPLIT = (2 * MIB + 4 * KIB, 2 * MIB + 4 * KIB, 2)


@pytest.fixture(scope="module")
def disk():
    with RamDisk("initiator", DISK_MIB) as ram_disk:
        yield ram_disk.path


@pytest.fixture(params=PROVIDERS)
def device(request):
    with SoftDevice(request.param) as soft_device:
        yield soft_device


def trid(portal, **more):
    words = {"trtype": portal.transport, "traddr": portal.address, "trsvcid": portal.port, **more}
    return " ".join(f"{key}:{value}" for key, value in words.items())


def verify(portal, shape, *flags):
    """Mixed I/O on two queue pairs of each core, all of it checked. Returns the totals."""
    size, piece, count = shape
    args = f"-c 0x3 -P 2 -q {min(count // 2, 48)} -o {size} -O {piece} -d {count} -w randrw -M 30 -t 100"
    result = tools.run(
        "bin/nvme_perf", "-r", trid(portal, subnqn=NQN), "--verify", "--json", *args.split(), *flags
    )
    total = json.loads(result.stdout)["total"]
    assert total["reads"] + total["writes"] == 2 * count
    assert total["verified"] and not total["errors"]
    return total


def check_linux_target(portal, disk, *flags):
    before = read_direct(disk, 0, DISK_MIB * MIB)
    with linux_target(NQN, portal, disk):
        assert NQN in tools.run("bin/nvme_identify", "-r", trid(portal), *flags).stdout
        assert "Linux" in tools.run("bin/nvme_identify", "-r", trid(portal, subnqn=NQN), *flags).stdout
        for shape in (IN_CAPSULE, SCATTERED, SPLIT):
            verify(portal, shape, *flags)
    assert read_direct(disk, 0, DISK_MIB * MIB) != before


def complaint(address):
    return tools.run("bin/nvme_identify", "-r", address, status=1).stderr


@contextmanager
def endless_reads(target):
    flags = "-q 8 -o 4096 -w read -t 1000 --timeout 1000"
    command = [PERF, "-r", trid(target.portal, subnqn=NQN), *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as perf:
        try:
            wait_until(lambda: bdev_stats(target)["num_read_ops"], "the first read")
            yield perf
        finally:
            perf.kill()


def last_words(perf):
    _, stderr = perf.communicate(timeout=DEADLINE)
    assert perf.returncode == 1, stderr
    return stderr


def bdev_stats(target):
    return target.daemon.rpc("bdev_get_iostat")["bdevs"][0]


@pytest.mark.parametrize("flags", [[], ["-H", "-I"]], ids=["plain", "digests"])
def test_linux_target_over_tcp(disk, flags):
    check_linux_target(LOOPBACK, disk, *flags)


def test_linux_target_over_rdma(disk, device):
    check_linux_target(device.portal, disk)


@pytest.mark.parametrize("srq", [False, True], ids=["own-receives", "srq"])
def test_weft_over_rdma(device, srq):
    flags = ["--rdma-srq-size", "64"] if srq else []
    with Target(portal=device.portal, no_srq=not srq) as target:
        target.add_malloc(1, DISK_MIB)
        total = verify(device.portal, SCATTERED, *flags)
        # One command for each, so all sixteen pieces were described in its capsule.
        assert bdev_stats(target)["num_write_ops"] == total["writes"]
        verify(device.portal, IN_CAPSULE, *flags)
        verify(device.portal, SPLIT, *flags)


@pytest.mark.kernel_may_say(r"rxe_reg_user_mr: returned err = -12")
def test_rdma_errors_name_the_cure(device):
    assert "check the address and the port" in complaint(trid(device.portal))
    assert "no RDMA device has the source address" in complaint(trid(device.portal, hostaddr="198.18.9.9"))
    unprivileged = ["prlimit", "--memlock=65536", "setpriv", f"--reuid={NOBODY}"]
    command = [
        *unprivileged,
        shutil.copy(tools.BUILD / "bin/nvme_identify", "/run"),
        "-r",
        trid(device.portal),
    ]
    subprocess.run("chmod a+rw /dev/infiniband/*", shell=True, check=True)
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, check=False)
    assert "ulimit -l unlimited" in tools.check(result, 1).stderr


def test_no_rdma_device_names_the_cure():
    assert "rdma link add" in complaint(trid(Portal("rdma", "127.0.0.1")))


def test_a_target_that_leaves_is_an_error(device):
    with Target(portal=device.portal) as target:
        target.add_malloc(1, DISK_MIB)
        with endless_reads(target) as perf:
            target.daemon.rpc("nvmf_delete_subsystem", nqn=NQN)
            assert "RDMA" in last_words(perf)


def test_losing_the_device_is_an_error(device):
    with Target(portal=device.portal) as target:
        target.add_malloc(1, DISK_MIB)
        with endless_reads(target) as perf:
            device.delete()
            assert "RDMA" in last_words(perf)
