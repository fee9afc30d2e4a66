"""weft-rpc self_test over TCP, and the read that it asks of each bdev. The guests add RDMA and drives."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from daemon import BINARY, RPC_SCRIPT
from jsonrpc import RpcError
from keys import add_key, tls_key
from target import KIB, MIB, NQN, OTHER_NQN, listen_address
from waiting import DEADLINE, wait_for_value, wait_until

CLIENT = BINARY.with_name("weft-rpc")
IDENTIFY = BINARY.with_name("nvme_identify")


def command(daemon, client=CLIENT):
    return [sys.executable, client, "-s", daemon.socket_path, "self_test"]


def self_test(daemon, client=CLIENT):
    return subprocess.run(
        command(daemon, client), capture_output=True, text=True, timeout=4 * DEADLINE, check=False
    )


def verdicts(result):
    return re.findall(r"^  (ok|FAILED|skipped) +(.*)", result.stdout, re.MULTILINE)


def with_other_perf(directory, script):
    """A client that finds the real target beside it, but this shell script for nvme_perf."""
    (directory / "weft-rpc").symlink_to(RPC_SCRIPT)
    (directory / "nvmf_tgt").symlink_to(BINARY)
    (directory / "nvme_perf").write_text(f"#!/bin/sh\n{script}\n")
    (directory / "nvme_perf").chmod(0o755)
    return directory / "weft-rpc"


def files_in(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.once
def test_each_address_and_drive_is_tried_and_nothing_changes(make_target, make_daemon, state):
    target = make_target(make_daemon("--state-dir", state), max_io_size=256 * KIB)
    remote = make_target()
    remote.add_namespace()
    target.rpc("bdev_nvme_attach_controller", name="Far", subnqn=NQN, **listen_address(remote.address))
    key, content = tls_key(1), os.urandom(2 * MIB)
    target.add_subsystem(OTHER_NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=NQN, psk=add_key(target, "tls", key))
    target.add_listener(OTHER_NQN, target.new_address("127.0.0.2"), secure_channel=True)
    target.add_listener(NQN, target.new_address())
    target.export(disk := target.add_bdev("aio", len(content)))
    target.fill(disk, content)
    target.rpc("bdev_reset_iostat")  # the disks have been searched for a store
    before = files_in(state)

    result = self_test(target.daemon)

    assert result.returncode == 0, result.stdout + result.stderr
    texts = [text for verdict, text in verdicts(result) if verdict == "ok"]
    assert texts[:2] == [
        "TCP 127.0.0.1: verified 12 sizes from 512 B to 256 KiB",
        "TCP 127.0.0.2 with TLS: verified 12 sizes from 512 B to 256 KiB",
    ]
    assert [text.partition(":")[0] for text in texts[2:]] == ["Far", "Farn1", disk]
    assert os.uname().release in result.stdout and "max_io_size=262144" in result.stdout
    assert "max_transfer_size=1048576" in result.stdout
    assert key.split(":")[2] not in result.stdout and "nqn." not in result.stdout
    assert files_in(state) == before
    log = target.daemon.log
    assert log.count("change by") == log.count(f"change by uid {os.getuid()}, pid {os.getpid()}:") > 0
    assert target.file_of(disk).read_bytes() == content
    for stats in target.rpc("bdev_get_iostat")["bdevs"]:
        assert (stats["num_read_ops"], stats["num_write_ops"], stats["num_unmap_ops"]) == (3, 0, 0)
    target.rpc("bdev_nvme_detach_controller", name="Far")


@pytest.mark.once
def test_failures_are_named_and_the_rest_is_still_tried(target, tmp_path):
    good = target.add_bdev("malloc")
    target.rpc("bdev_error_create", base_name=good)
    target.rpc("bdev_error_inject_error", name=f"EE_{good}", io_type="read", error_type="failure")
    perf = BINARY.with_name("nvme_perf")
    script = f'case "$*" in *"-o 2048 "*) echo "wrong data" >&2; exit 1;; esac; exec {perf} "$@"'

    result = self_test(target.daemon, with_other_perf(tmp_path, script))

    assert (result.returncode, result.stderr) == (1, "error: 2 checks failed\n")
    address, base, faulty = (each for each in verdicts(result) if each[0] != "skipped")
    assert address == ("FAILED", "TCP 127.0.0.1: at 2048 bytes: wrong data")
    assert base[0] == "ok"
    assert faulty[0] == "FAILED" and "failed a read of 512 bytes at block 0" in faulty[1]


@pytest.mark.once
def test_a_disk_that_the_saved_state_lacks_is_a_failure(make_daemon, state, tmp_path):
    daemon, path = make_daemon("--state-dir", state), tmp_path / "disk.img"
    path.write_bytes(bytes(MIB))
    daemon.rpc("bdev_aio_create", name="Gone", filename=str(path), block_size=512)
    daemon.stop()
    path.unlink()
    daemon.start()
    result = self_test(daemon)
    [text] = [text for verdict, text in verdicts(result) if verdict == "FAILED"]
    assert result.returncode == 1 and "Gone" in text and "No such file" in text


@pytest.mark.once
def test_an_empty_target_does_not_pass(daemon):
    result = self_test(daemon)
    assert result.returncode == 1 and "there is nothing to test" in result.stderr


def status_of(pid):
    """Whether it is running, and its parent."""
    try:
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return False, None
    return state != b"Z", int(parent)


@contextmanager
def held_self_test(target, directory):
    """Yields the client, and the TRID of its scratch disk, once the first verification is about to start."""
    note, temporary = directory / "trid", directory / "tmp"
    temporary.mkdir()
    client = with_other_perf(directory, f'echo "$2" >{note}.new; mv {note}.new {note}; exec sleep 1000')
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command(target.daemon, client), env=environment) as process:
        try:
            wait_until(note.exists, "the scratch disk")
            yield process, note.read_text().strip()
        finally:
            process.kill()


@pytest.mark.once
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_an_interruption(target, tmp_path, number):
    with held_self_test(target, tmp_path) as (process, _):
        children = [
            path.name for path in Path("/proc").glob("[0-9]*") if status_of(path.name)[1] == process.pid
        ]
        assert len(children) == 2
        process.send_signal(number)
        assert process.wait(DEADLINE) != 0
    wait_for_value(lambda: [pid for pid in children if status_of(pid)[0]], [])
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.once
def test_the_scratch_disk_admits_only_the_host_with_its_key(target, tmp_path):
    with held_self_test(target, tmp_path) as (_, trid):
        for attempt, complaint in (trid, "authenticat"), (trid.partition(" hostnqn")[0], "host"):
            result = subprocess.run(
                [IDENTIFY, "-r", attempt], capture_output=True, text=True, timeout=DEADLINE, check=False
            )
            assert result.returncode == 1 and complaint in result.stderr.lower(), result.stderr


def test_a_disk_smaller_than_the_reads_is_read_whole(target):
    target.rpc("bdev_null_create", name="Tiny", num_blocks=2, block_size=4096)
    assert target.rpc("bdev_test_read", name="Tiny") == {"bytes_read": 5 * 4096}
    with pytest.raises(RpcError, match="No such device"):
        target.rpc("bdev_test_read", name="Absent")


def test_a_bdev_is_deleted_under_its_test_read(target):
    base = target.add_bdev("malloc")
    latencies = {f"{kind}_{op}_latency": 10**8 for kind in ("avg", "p99") for op in ("read", "write")}
    target.rpc("bdev_delay_create", base_bdev_name=base, name="Slow", **latencies)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(target.daemon.rpc, "bdev_test_read", name="Slow")
        wait_until(lambda: target.rpc("bdev_get_iostat", name=base)["bdevs"][0]["num_read_ops"], "the read")
        target.rpc("bdev_delay_delete", name="Slow")
        assert reading.result(DEADLINE) == {"bytes_read": 512 + 128 * KIB + MIB}
    assert not target.rpc("bdev_get_bdevs", name=base)[0]["claimed"]
