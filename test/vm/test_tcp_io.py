"""Data, file systems and admin commands over NVMe/TCP. One target, set up by rpc.py, serves them all."""

import os
import struct
import subprocess
import uuid

import pytest

from daemon import Daemon
from guest import KIB, MIB, RamDisk, fio_verify, mounted, read_direct, run, write_direct
from guest_target import CPU_MASK, LOOPBACK, NQN
from initiator import Controller, Portal, block_attribute, discover, nvme_json, size_of
from load import check_data
from waiting import DEADLINE

NSIDS = {"malloc": 1, "file": 2, "device": 3}
SIZE_MIB = 32
FILE_MIB = 320  # XFS takes no less than 300
SIZES = [SIZE_MIB * MIB, FILE_MIB * MIB, SIZE_MIB * MIB]
SERIAL = "WEFT0001"
IPV6 = Portal(address="::1")

CONFIGURATION = f"""\
nvmf_create_transport -t TCP
bdev_malloc_create -b Malloc0 {SIZE_MIB} 512
bdev_aio_create {{file}} File0 4096
bdev_aio_create {{device}} Device0 512
nvmf_create_subsystem {NQN} -a -s {SERIAL}
nvmf_subsystem_add_ns {NQN} Malloc0
nvmf_subsystem_add_ns {NQN} File0
nvmf_subsystem_add_ns {NQN} Device0
nvmf_subsystem_add_listener {NQN} -t tcp -a 127.0.0.1 -s 4420
nvmf_subsystem_add_listener {NQN} -t tcp -f ipv6 -a ::1 -s 4420
"""

on_each_backend = pytest.mark.parametrize("backend", NSIDS)


@pytest.fixture(scope="module")
def backing_file(disk_directory):
    path = disk_directory / "shared.img"
    run("truncate", "-s", f"{FILE_MIB}M", path)
    yield path
    path.unlink()


@pytest.fixture(scope="module", autouse=True)
def configured_daemon(backing_file):
    with RamDisk("backing", SIZE_MIB) as disk:
        daemon = Daemon(cpu_mask=CPU_MASK)
        try:
            daemon.start()
            daemon.rpc_py(stdin=CONFIGURATION.format(file=backing_file, device=disk.path))
            yield
        finally:
            daemon.finish()


@pytest.fixture
def controller():
    with Controller.connect(LOOPBACK, NQN) as connected:
        for nsid in NSIDS.values():
            connected.namespace(nsid)
        yield connected


@pytest.fixture
def device(controller, backend):
    return controller.namespace(NSIDS[backend])


def log_page(controller, page, length):
    command = ["nvme", "get-log", controller.device, f"--log-id={page}", f"--log-len={length}", "-b"]
    return subprocess.run(command, capture_output=True, check=True, timeout=DEADLINE).stdout


def test_discovery_lists_each_listener():
    records = {(r["subnqn"], r["trtype"], r["traddr"], r["trsvcid"]) for r in discover(LOOPBACK)}
    assert records == {(NQN, "tcp", "127.0.0.1", "4420"), (NQN, "tcp", "::1", "4420")}


def test_connect_gives_a_queue_per_cpu_and_distinct_disks(controller):
    assert controller.attribute("serial") == SERIAL
    assert int(controller.attribute("queue_count")) == 1 + os.cpu_count()
    devices = [controller.namespace(nsid) for nsid in NSIDS.values()]
    assert [size_of(device) for device in devices] == SIZES
    assert [block_attribute(d, "queue/logical_block_size") for d in devices] == ["512", "4096", "512"]
    for kind in ("uuid", "nguid"):
        assert len({uuid.UUID(block_attribute(device, kind)).int for device in devices} - {0}) == 3


@pytest.mark.parametrize("flags", [(), ("hdr_digest", "data_digest")], ids=["plain", "digests"])
def test_fio_verifies_each_backend(flags):
    with Controller.connect(LOOPBACK, NQN, *flags) as controller:
        fio_verify(*map(controller.namespace, NSIDS.values()))


@pytest.mark.parametrize("digest", ["hdr_digest", "data_digest"])
def test_one_digest_alone(digest):
    data = os.urandom(MIB)
    with Controller.connect(LOOPBACK, NQN, digest) as controller:
        write_direct(controller.namespace(1), 0, data)
        assert read_direct(controller.namespace(1), 0, MIB) == data


def test_ipv6():
    assert NQN in {record["subnqn"] for record in discover(IPV6)}
    with Controller.connect(IPV6, NQN) as controller:
        check_data(controller.namespace(1))


@pytest.mark.parametrize(("kind", "backend"), [("ext4", "malloc"), ("ext4", "device"), ("xfs", "file")])
def test_file_system(device, kind):
    make, check = {
        "ext4": (["mkfs.ext4", "-qF"], ["e2fsck", "-fn"]),
        "xfs": (["mkfs.xfs", "-qf"], ["xfs_repair", "-n"]),
    }[kind]
    files = {f"file{size}": os.urandom(size) for size in (1, 4097, 100 * KIB, 3 * MIB + 1)}
    run(*make, device)
    with mounted(device, kind) as directory:
        for name, data in files.items():
            (directory / name).write_bytes(data)
        os.sync()
        run("fstrim", directory)
    run(*check, device)
    with mounted(device, kind) as directory:
        assert {name: (directory / name).read_bytes() for name in files} == files


@on_each_backend
@pytest.mark.parametrize(("limit", "flags"), [("discard", "-f"), ("write_zeroes", "-fz")])
def test_discard_and_write_zeroes_clear_only_their_range(device, limit, flags):
    # Were the limit 0, the kernel would write the zeroes itself.
    assert int(block_attribute(device, f"queue/{limit}_max_bytes")) > 0
    data = os.urandom(2 * MIB)
    start, end = 12 * KIB, MIB + 20 * KIB
    write_direct(device, 0, data)
    run("blkdiscard", flags, "--offset", start, "--length", end - start, device)
    assert read_direct(device, 0, len(data)) == data[:start] + bytes(end - start) + data[end:]


def test_a_file_holds_the_data_and_discard_frees_its_blocks(controller, backing_file):
    device, data, offset = controller.namespace(NSIDS["file"]), os.urandom(4 * MIB), 100 * MIB
    write_direct(device, offset, data)
    run("nvme", "flush", device)
    assert read_direct(backing_file, offset, len(data)) == data
    run("blkdiscard", "--force", device)
    assert backing_file.stat().st_blocks * 512 < MIB
    assert backing_file.stat().st_size == FILE_MIB * MIB


def test_smart_counts_what_the_host_did(controller):
    def counters():
        names = ("data_units_read", "data_units_written", "host_read_commands", "host_write_commands")
        log = nvme_json("smart-log", controller.device)
        assert log["critical_warning"] == 0
        return [int(log[name]) for name in names]

    device, unit = controller.namespace(1), 512_000
    before = counters()
    run("dd", "if=/dev/zero", f"of={device}", "oflag=direct", f"bs={unit // 8}", "count=24")
    run("dd", f"if={device}", "of=/dev/null", "iflag=direct", f"bs={unit // 8}", "count=16")
    assert [now - then for now, then in zip(counters(), before, strict=True)] == [2, 3, 16, 24]


def test_a_bad_command_gets_its_status_and_an_error_log_entry(controller):
    device, lba_out_of_range = controller.namespace(1), 0x80
    read = ["nvme", "read", device, f"--start-block={SIZE_MIB * MIB // 512}", "--data-size=512"]
    result = subprocess.run(read, capture_output=True, text=True, check=False, timeout=DEADLINE)
    assert "LBA Out of Range" in result.stderr
    newest = nvme_json("error-log", controller.device)["errors"][0]
    assert newest["error_count"] > 0
    assert newest["status_field"] & 0x7FF == lba_out_of_range


def test_the_firmware_log_agrees_with_identify(controller):
    run("nvme", "fw-log", controller.device)
    log = log_page(controller, 0x03, 512)
    assert log[0] & 7 == 1
    assert log[8:16].decode().strip() == controller.attribute("firmware_rev")


def test_the_effects_log_says_which_commands_change_data(controller):
    run("nvme", "effects-log", controller.device)
    effects = struct.unpack_from("<256I", log_page(controller, 0x05, 4096), 1024)
    supported, changes_data = 1, 2
    write, read, write_uncorrectable = 0x01, 0x02, 0x04
    assert effects[write] & 3 == supported | changes_data
    assert effects[read] & 3 == supported
    assert effects[write_uncorrectable] == 0


def test_nvme_cli_lists_the_namespaces(controller):
    listed = nvme_json("list-ns", controller.device)["nsid_list"]
    assert [entry["nsid"] for entry in listed] == sorted(NSIDS.values())
    devices = nvme_json("list")["Devices"]
    assert sorted((d["NameSpace"], d["SerialNumber"], d["PhysicalSize"]) for d in devices) == [
        (nsid, SERIAL, size) for nsid, size in enumerate(SIZES, 1)
    ]
