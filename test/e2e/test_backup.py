"""rpc.py backup, restore and check_backup, and the streams that carry their data."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from uuid import UUID, uuid4

import pytest

from core_dump import dump
from daemon import ROOT, RPC_SCRIPT
from faults import add_delay
from jsonrpc import RpcError
from target import KIB, MIB
from volumes import Store, store_names
from waiting import DEADLINE, wait_for_value, wait_until

sys.path.append(str(ROOT / "scripts"))
from weft_rpc.backup_format import Header, Range, Reader, Writer, encode_ranges
from weft_rpc.client import CommandError, SocketClient

FIXTURES = [ROOT / "test/e2e/fixtures" / name for name in ("backup-1-full.bin", "backup-1-increment.bin")]
BLOCK = 512


class Modelled:
    """An exported volume, and what it should hold."""

    def __init__(self, target, name, size=0):
        """With a size, it makes the volume."""
        self.target, self.name = target, name
        store, _, volume = name.partition("/")
        if size:
            target.rpc("bdev_lvol_create", lvs_name=store, lvol_name=volume, size=size, thin_provision=True)
        self.model = bytearray(describe(target, name)["size"])
        self.namespace = target.export(name)
        self.queue = target.attach().io_queue()

    def write(self, offset, data):
        self.queue.run(self.namespace.write(offset // BLOCK, data))
        self.model[offset : offset + len(data)] = data

    def deallocate(self, offset, length):
        self.queue.run(self.namespace.deallocate((offset // BLOCK, length // BLOCK)))
        self.model[offset : offset + length] = bytes(length)

    def resize(self, size):
        self.target.remove_namespace(self.namespace)
        self.target.rpc("bdev_lvol_resize", name=self.name, size=size)
        self.namespace = self.target.export(self.name)
        self.queue = self.target.attach().io_queue()
        self.model = self.model[:size].ljust(size, b"\0")

    def content(self):
        reads = [self.namespace.read(at // BLOCK, MIB // BLOCK) for at in range(0, len(self.model), MIB)]
        return b"".join(each.data for each in self.queue.run_all(reads))

    def back_up(self, snapshot, directory, since=None):
        self.target.rpc("bdev_lvol_snapshot", lvol_name=self.name, snapshot_name=snapshot)
        older = ["--since", f"pool/{since}"] if since else []
        self.target.daemon.rpc_py("backup", f"pool/{snapshot}", directory / snapshot, *older)
        return directory / snapshot


def describe(target, alias):
    [volume] = [each for each in target.rpc("bdev_lvol_get_lvols") if each["alias"] == alias]
    return volume


def aliases(target):
    return [each["alias"] for each in target.rpc("bdev_lvol_get_lvols")]


def refusal(target, *args):
    result = target.daemon.rpc_py(*args, check=False)
    assert result.returncode == 1 and result.stderr.startswith("error: "), result.stderr
    return result.stderr


def make_file(path, *batches, size=MIB, snapshot=None, since=None):
    with path.open("wb") as file:
        writer = Writer(file, Header(BLOCK, size, snapshot or uuid4(), since, "a/b"))
        for ranges in batches:
            writer.add(ranges, [b"x" * each.length for each in ranges if not each.zero])
        writer.finish()
    return path


def read_whole(path):
    with path.open("rb") as file:
        return list(Reader(file).batches())


@pytest.fixture
def disk(target):
    Store(target, name="pool", size=64 * MIB)
    return Modelled(target, "pool/disk", 8 * MIB)


@pytest.fixture
def client(target):
    with closing(SocketClient(str(target.daemon.socket_path), DEADLINE, 0, False)) as connected:
        yield connected


def test_every_point_of_a_chain_is_restored(target, disk, tmp_path):
    Store(target, name="other", size=64 * MIB)
    choices = random.Random(1)
    files, models = [], []
    for day, sizes in enumerate([[], [], [3, 12], [5], []]):
        for size in sizes:
            disk.resize(size * MIB)
        for _ in range(60):
            length = choices.choice([BLOCK, 4 * KIB, 20 * KIB, 68 * KIB, 256 * KIB])
            offset = choices.randrange(0, len(disk.model) - length, BLOCK)
            if choices.random() < 0.3:
                disk.deallocate(offset, length)
            else:
                disk.write(offset, choices.choice([choices.randbytes, choices.randbytes, bytes])(length))
        files.append(disk.back_up(f"day{day}", tmp_path, since=f"day{day - 1}" if day else None))
        models.append(bytes(disk.model))
    for day, model in enumerate(models):
        printed = target.daemon.rpc_py("restore", f"other/day{day}", *files[: day + 1]).stdout
        assert printed == describe(target, f"other/day{day}")["uuid"] + "\n"
        assert Modelled(target, f"other/day{day}").content() == model


def test_an_exported_snapshot_with_pages_of_changes(target, disk, tmp_path):
    disk.resize(12 * MIB)
    for offset in range(0, 9 * MIB, 8 * KIB):
        disk.write(offset, os.urandom(4 * KIB))
    target.rpc("bdev_lvol_snapshot", lvol_name=disk.name, snapshot_name="snap")
    assert "next_offset" in target.rpc("bdev_lvol_get_changes", name="pool/snap")
    exported = Modelled(target, "pool/snap")
    target.daemon.rpc_py("backup", "pool/snap", tmp_path / "full")
    target.daemon.rpc_py("restore", "pool/copy", tmp_path / "full")
    assert Modelled(target, "pool/copy").content() == exported.content() == disk.model


@pytest.mark.once
def test_files_hold_only_changes_and_holes_stay_thin(target, disk, tmp_path):
    disk.resize(1 << 30)
    disk.model = bytearray()
    for offset, data in (0, os.urandom(MIB)), (2 * MIB, bytes(MIB)), (4 * MIB, os.urandom(MIB)):
        disk.write(offset, data)
    full = disk.back_up("first", tmp_path)
    disk.deallocate(0, MIB)
    disk.write(4 * MIB, os.urandom(4 * KIB))
    increment = disk.back_up("second", tmp_path, since="first")
    assert full.stat().st_size // KIB == 2048 and increment.stat().st_size // KIB == 4
    assert full.stat().st_mode & 0o777 == 0o600
    target.daemon.rpc_py("restore", "pool/copy", full, increment)
    copy = describe(target, "pool/copy")
    assert (copy["size"], copy["written_bytes"], copy["is_thin_provisioned"]) == (1 << 30, MIB, True)


@pytest.mark.once
def test_a_clone_of_an_outside_bdev_is_backed_up_whole(target, disk, tmp_path):
    content = os.urandom(MIB) + bytes(3 * MIB)
    target.fill(image := target.add_bdev("aio", 4 * MIB), content)
    target.rpc("bdev_lvol_clone_bdev", bdev=image, lvs_name="pool", clone_name="clone")
    full = Modelled(target, "pool/clone").back_up("snap", tmp_path)
    target.daemon.rpc_py("restore", "pool/copy", full)
    assert Modelled(target, "pool/copy").content() == content
    assert describe(target, "pool/copy")["written_bytes"] == MIB


@pytest.mark.once
def test_files_of_version_1_are_restored(target, disk):
    target.daemon.rpc_py("restore", "pool/copy", *FIXTURES)
    expected = bytearray(2 * MIB)
    expected[: 4 * KIB] = b"A" * 4 * KIB
    expected[MIB : MIB + 4 * KIB] = b"C" * 4 * KIB
    assert Modelled(target, "pool/copy").content() == expected


@pytest.mark.once
def test_checking_needs_no_target(make_daemon):
    absent = make_daemon(start=False)
    full, increment = absent.rpc_py("check_backup", *FIXTURES).stdout.splitlines()
    assert "pool/monday (" in full and full.endswith(", 1 MiB), full, 8 KiB of data")
    assert f"the changes since {full.partition('(')[2][:36]}, 4 KiB of data" in increment
    assert absent.rpc_py("check_backup", FIXTURES[1]).stdout == increment + "\n"
    assert absent.rpc_py("check_backup", *reversed(FIXTURES), check=False).returncode == 1


@pytest.mark.once
def test_any_cut_any_changed_byte_and_any_addition_is_noticed(tmp_path):
    whole, path = FIXTURES[1].read_bytes(), tmp_path / "damaged"
    assert read_whole(FIXTURES[1])
    places = [*range(300), *range(300, len(whole), 97), *range(len(whole) - 20, len(whole))]
    changed = [whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :] for at in places]
    for content in [*(whole[:at] for at in places), *changed, whole + b"\0"]:
        path.write_bytes(content)
        with pytest.raises(CommandError, match=r"cut short|is damaged|not a backup|format version"):
            read_whole(path)


@pytest.mark.once
@pytest.mark.parametrize(
    "batches",
    [
        [[Range(MIB, 4 * KIB)]],
        [[Range(0, 512)]],
        [[Range(0, 0)]],
        [[Range(0, 4 * KIB, 2)]],
        [[Range(0, 8 * KIB)], [Range(4 * KIB, 4 * KIB)]],
    ],
)
def test_ranges_are_checked_even_under_a_right_checksum(tmp_path, batches):
    with pytest.raises(CommandError, match="is damaged"):
        read_whole(make_file(tmp_path / "file", *batches))


@pytest.mark.once
def test_a_wrong_restore_is_refused_before_anything_is_made(target, disk, tmp_path):
    first, second = UUID(int=1), UUID(int=2)
    full = make_file(tmp_path / "full", [Range(0, MIB)], snapshot=first)
    older = make_file(tmp_path / "older", [Range(0, MIB)], snapshot=second, since=first)
    newer = make_file(tmp_path / "newer", since=second)
    large = make_file(tmp_path / "large", *([Range(n * MIB, MIB)] for n in range(65)), size=65 * MIB)
    (cut := tmp_path / "cut").write_bytes(older.read_bytes()[:-1])
    (later := tmp_path / "later").write_bytes(b"WEFTBACK\2\0\0\0")
    for args, reason in [
        (["pool/new", older], f"since snapshot {first}: no file that was given"),
        (["pool/new", full, newer], f"since snapshot {second}: no file that was given"),
        (["pool/new", full, newer, older], f"put it right after {older}"),
        (["pool/new", full, full], "can only come first"),
        (["pool/new", full, cut], f"{cut} is cut short"),
        (["pool/new", later], "has format version 2"),
        (["pool/new", tmp_path / "absent"], "absent: No such file"),
        (["pool/new", large], "takes 65 MiB or more"),
        (["pool/disk", full], "pool/disk exists"),
        (["pool/", full], "1 to 63 bytes"),
        (["new", full], "give STORE/NAME"),
    ]:
        assert reason in refusal(target, "restore", *args)
    assert aliases(target) == ["pool/disk"] and "restoring-" not in target.daemon.log


def test_a_restore_that_fills_the_store_is_taken_back(target, tmp_path):
    Store(target, name="pool", size=16 * MIB)
    [before] = target.rpc("bdev_lvol_get_lvstores")
    scattered = [[Range(n * MIB, 4 * KIB) for n in range(start, start + 256)] for start in (0, 256)]
    file = make_file(tmp_path / "file", *scattered, size=512 * MIB)
    assert "its store is full" in refusal(target, "restore", "pool/new", file)
    assert aliases(target) == []
    assert target.rpc("bdev_lvol_get_lvstores")[0]["free_clusters"] == before["free_clusters"]


@pytest.mark.once
def test_another_block_size_is_pointed_out(target):
    Store(target, name="pool", base=target.add_bdev("malloc", 16 * MIB, 4096))
    warning = target.daemon.rpc_py("restore", "pool/copy", FIXTURES[0]).stderr
    assert "has blocks of 4096 bytes, and the snapshot had 512" in warning


@pytest.mark.once
def test_a_wrong_backup_leaves_no_file(target, disk, tmp_path):
    (directory := tmp_path / "backups").mkdir()
    full = disk.back_up("snap", directory)
    content = full.read_bytes()
    assert "replaces no file" in refusal(target, "backup", "pool/snap", full)
    assert "pool/disk" in refusal(target, "backup", "pool/disk", directory / "new")
    assert "pool/absent" in refusal(target, "backup", "pool/snap", directory / "new", "-s", "pool/absent")
    assert "No such file" in refusal(target, "backup", "pool/snap", directory / "absent" / "new")
    assert list(directory.iterdir()) == [full] and full.read_bytes() == content


@pytest.mark.once
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_nothing_that_looks_whole(target, tmp_path, ending):
    base = Store(target, name="pool", base=add_delay(target, target.add_bdev("malloc", 64 * MIB))).base
    (directory := tmp_path / "backups").mkdir()
    file = make_file(tmp_path / "file", *([Range(n * MIB, MIB)] for n in range(16)), size=16 * MIB)
    target.daemon.rpc_py("restore", "pool/disk", file)
    target.rpc("bdev_lvol_set_read_only", name="pool/disk")

    def interrupt(latency, has_begun, *args):
        def delay(microseconds):
            for kind in "avg", "p99":
                params = {"latency_type": f"{kind}_{latency}", "latency_us": microseconds}
                target.rpc("bdev_delay_update_latency", delay_bdev_name=base, **params)

        delay(200_000)
        with subprocess.Popen(
            [sys.executable, RPC_SCRIPT, "-s", target.daemon.socket_path, *args]
        ) as process:
            wait_until(has_begun, "the copy to begin")
            process.send_signal(ending)
            delay(0)
            assert process.wait(DEADLINE) in (128 + ending, -signal.SIGKILL)

    def is_restoring():
        return any(
            bdev["claimed"] for bdev in target.rpc("bdev_get_bdevs") if "lvol" in bdev["driver_specific"]
        )

    interrupt("read", lambda: list(directory.iterdir()), "backup", "pool/disk", directory / "full")
    interrupt("write", is_restoring, "restore", "pool/copy", file)
    wait_for_value(is_restoring, False)
    files, volumes = list(directory.iterdir()), aliases(target)[1:]
    assert len(files) == len(volumes) == (ending == signal.SIGKILL)
    assert all(
        path.suffix == ".partial" and "cut short" in refusal(target, "check_backup", path) for path in files
    )
    assert all(alias.startswith("pool/restoring-") for alias in volumes)


@pytest.mark.parametrize(
    ("ranges", "reason"),
    [
        ([Range(8 * MIB, 4 * KIB, 1)], "passes the volume's end"),
        ([Range(4 * KIB, (1 << 64) - 4 * KIB, 1)], "passes the volume's end"),
        ([Range(0, 512)], "whole blocks"),
        ([Range(0, 0)], "whole blocks"),
        ([Range(0, 4 * KIB, 2)], "of a kind"),
        ([Range(0, 8 * KIB), Range(4 * KIB, 4 * KIB)], "before the end of the one before"),
        ([Range(0, MIB), Range(MIB, 4 * KIB)], "more than 1 MiB"),
        ([Range(0, 4 * KIB)] * 257, "at most 256 ranges"),
    ],
)
def test_a_stream_refuses_a_bad_batch(target, disk, client, ranges, reason):
    target.remove_namespace(disk.namespace)
    with (
        pytest.raises(CommandError, match=reason),
        client.stream("bdev_lvol_write_stream", {"name": disk.name}) as stream,
    ):
        stream.send(encode_ranges(ranges))


def test_a_stream_refuses_the_wrong_volume(target, disk, client):
    target.rpc("bdev_lvol_snapshot", lvol_name=disk.name, snapshot_name="snap")
    for method, name, reason in [
        ("write", "pool/disk", "in use by"),
        ("write", "pool/snap", "is read-only"),
        ("read", "pool/disk", "take a snapshot"),
        ("read", "aio0", "there is no volume"),
        ("unknown", "pool/snap", "has no method"),
    ]:
        with (
            pytest.raises(CommandError, match=reason),
            client.stream(f"bdev_lvol_{method}_stream", {"name": name}) as stream,
        ):
            stream.receive_into(memoryview(bytearray(1)))
    with pytest.raises(RpcError, match="brought no socket"):
        target.rpc("bdev_lvol_read_stream", name="pool/snap")


def begin(stack, client, method, name):
    stream = stack.enter_context(client.stream(f"bdev_lvol_{method}_stream", {"name": name}))
    stream.send(encode_ranges([Range(0, 4 * KIB)]))
    if method == "read":
        stream.receive_into(memoryview(bytearray(4 * KIB)))
    return stream


def test_a_volume_that_is_being_restored_cannot_be_exported_but_can_be_deleted(target, disk, client):
    target.remove_namespace(disk.namespace)
    with pytest.raises(CommandError, match="has been removed"), ExitStack() as stack:
        begin(stack, client, "write", disk.name)
        wait_until(lambda: target.rpc("bdev_get_bdevs", name=disk.name)[0]["claimed"], "the claim")
        with pytest.raises(RpcError, match="a restore"):
            target.export(disk.name)
        target.rpc("bdev_lvol_delete", name=disk.name)


@pytest.mark.once
def test_a_volume_that_a_stream_has_written_is_not_examined(target):
    outer = Store(target, name="pool")
    Store(target, name="inner", base=outer.create("disk", 16))

    def restart(examining):
        target.restart("--wait-for-rpc")
        target.rpc("bdev_set_options", bdev_auto_examine=examining)
        target.rpc("framework_start_init")
        target.rpc("bdev_aio_create", name="base", filename=str(target.file_of(outer.base)), block_size=BLOCK)
        target.rpc("bdev_examine", name="base")
        target.rpc("bdev_wait_for_examine")
        return store_names(target)

    assert restart(examining=True) == ["pool", "inner"]
    assert restart(examining=False) == ["pool"]
    with (
        closing(SocketClient(str(target.daemon.socket_path), DEADLINE, 0, False)) as client,
        client.stream("bdev_lvol_write_stream", {"name": "pool/disk"}) as stream,
    ):
        stream.send(encode_ranges([]))
    assert restart(examining=True) == ["pool"]


def test_streams_are_limited_and_hold_up_no_stop(target, disk, client):
    target.rpc("bdev_lvol_snapshot", lvol_name=disk.name, snapshot_name="snap")
    with pytest.raises(CommandError, match="is stopping"), ExitStack() as stack:
        for _ in range(16):
            begin(stack, client, "read", "pool/snap")
        with pytest.raises(CommandError, match="16 backups and restores"), ExitStack() as extra:
            begin(extra, client, "read", "pool/snap")
        target.daemon.stop()


def test_descriptors_that_no_call_takes_are_closed(daemon):
    pairs = [socket.socketpair() for _ in range(3)]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "spdk_get_version"}).encode()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(daemon.socket_path))
        for enclosed in pairs[:2], pairs[2:]:
            socket.send_fds(connection, [request], [theirs.fileno() for _, theirs in enclosed])
            assert b"result" in connection.recv(4096)
    for ours, theirs in pairs:
        with ours:
            theirs.close()
            ours.settimeout(DEADLINE)
            assert ours.recv(1) == b""


@pytest.mark.once
def test_data_reaches_neither_the_log_nor_a_core_dump(target, disk, client, tmp_path):
    marker = os.urandom(8).hex().encode()
    target.rpc("log_set_flag", flag="rpc")
    disk.write(0, marker * 4 * KIB)
    target.daemon.rpc_py("restore", "pool/copy", disk.back_up("snap", tmp_path))
    with ExitStack() as stack:
        stream = begin(stack, client, "read", "pool/snap")
        core = dump(target.daemon.pid, tmp_path)
        stream.send(encode_ranges([]))
    content = core.read_bytes()
    core.unlink()
    assert b"pool/snap" in content and marker * 8 not in content  # a register holds up to four
    assert marker.decode() not in target.daemon.log
