"""nvme_perf against the target and against files. Runs are bounded by counts, or ended by the test."""

import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from daemon import CPU_MASK, CPUS
from target import KIB, MIB, NQN, OTHER_NQN, Target
from tools import BUILD, Result, check, run, trid
from waiting import DEADLINE, wait_until

SECTOR = 512


def perf(flags: str, *args: str | Path, status: int = 0) -> Result:
    return run("bin/nvme_perf", *flags.split(), *args, status=status)


def figures(flags: str, *args: str | Path) -> Any:
    return json.loads(perf(f"--json {flags}", *args).stdout)


def served(target: Target, field: str) -> int:
    return sum(bdev[field] for bdev in target.rpc("bdev_get_iostat")["bdevs"])


@contextmanager
def under_way(target: Target, flags: str, stderr: int = subprocess.PIPE) -> Iterator[subprocess.Popen[str]]:
    """A run of an hour whose reads have begun to complete."""
    command = [BUILD / "bin/nvme_perf", "-q4", "-o4096", "-t3600", *flags.split(), "-r", trid(target.address)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            wait_until(lambda: served(target, "num_read_ops") > 4, "the first reads")
            yield process
        finally:
            process.kill()


def outcome(process: subprocess.Popen[str], status: int) -> Result:
    stdout, stderr = process.communicate(timeout=DEADLINE)
    return check(Result(process.args, process.returncode, stdout, stderr or ""), status)


@pytest.fixture
def file(tmp_path: Path) -> Path:
    path = tmp_path / "disk"
    path.write_bytes(bytes(MIB))
    return path


def written_sectors(path: Path) -> list[int]:
    """The offsets of those that --verify wrote, each of which must name its own place."""
    data = path.read_bytes()
    offsets = [at for at in range(0, len(data), SECTOR) if any(data[at : at + SECTOR])]
    assert all(struct.unpack_from("<Q", data, at) == (at,) for at in offsets)
    return offsets


@pytest.mark.parametrize(
    ("pattern", "least_reads", "most_reads"),
    [
        ("read", 1000, 1000),
        ("randread", 1000, 1000),
        ("write", 0, 0),
        ("randwrite", 0, 0),
        ("rw -M 30", 200, 400),
        ("randrw -M 80", 700, 900),
    ],
)
def test_counts_agree_with_the_target(
    target: Target, pattern: str, least_reads: int, most_reads: int
) -> None:
    target.add_namespace()
    result = figures(f"-q 32 -o 4K -d 1000 -w {pattern}", "-r", trid(target.address))
    total = result["total"]
    assert least_reads <= total["reads"] <= most_reads
    assert total["reads"] + total["writes"] == 1000
    assert served(target, "bytes_read") == total["reads"] * 4096
    assert served(target, "bytes_written") == total["writes"] * 4096
    assert total["iops"] == pytest.approx(1000 / result["seconds"])
    assert total["mib_per_s"] == pytest.approx(total["iops"] / 256)
    latency = total["latency_us"]
    ladder = [latency["min"], *latency["percentiles"].values(), latency["max"]]
    assert ladder == sorted(ladder)
    assert 0 < latency["min"] <= latency["mean"] <= latency["max"] <= result["seconds"] * 1e6


def test_table_has_spdks_layout(target: Target) -> None:
    target.add_namespace()
    text = perf("-q 16 -o 4096 -w randread -d 200 -LL", "-r", trid(target.address)).stdout
    columns = r": +([\d.]+)" + r" +([\d.]+)" * 4 + "$"
    name = re.escape(f"TCP (addr:127.0.0.1 subnqn:{NQN}) NSID 1")
    assert re.search(r"^Device Information +: +IOPS +MiB/s +Average +min +max$", text, re.M)
    rows = re.findall(f"^{name} from core +\\d+{columns}", text, re.M)
    assert len(rows) == 1
    assert re.findall(f"^Total +{columns}", text, re.M) == rows
    assert re.search(r"^ 99\.99900% : +[\d.]+us$", text, re.M)
    assert sum(map(int, re.findall(r"% +\( *(\d+)\)$", text, re.M))) == 200


def test_warm_up_is_not_measured(target: Target) -> None:
    target.add_namespace("null")
    result = figures("-q 4 -o 4096 -w read -a 1 -t 0.25", "-r", trid(target.address))
    assert result["seconds"] >= 0.25
    assert result["total"]["reads"] < served(target, "num_read_ops") - 4


def test_pause_comes_between_whole_bursts(target: Target) -> None:
    target.add_namespace("null")
    result = figures("-q 3 -o 4096 -w read -t 0.2 --pause 0.05", "-r", trid(target.address))
    assert result["total"]["reads"] == served(target, "num_read_ops")
    assert result["total"]["reads"] in (3, 6, 9, 12)


def test_unused_queue_pairs_connect(target: Target) -> None:
    target.add_namespace("null")
    with under_way(target, "-w read -U 5") as process:
        assert len(target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)) == 1 + 1 + 5
        process.send_signal(signal.SIGINT)
        outcome(process, 0)
    refusal = perf("-q 1 -o 4K -w read -d 1 -U 128 -r", trid(target.address), status=1)
    assert "-U (--num-unused-qpairs)" in refusal.stderr


def test_command_line_of_2018(target: Target) -> None:
    target.add_namespace("null")
    result = figures("-q 4 -s 8192 -w randread -t 1 -d 1 -D", "-r", trid(target.address))
    assert result["seconds"] >= 1
    assert served(target, "bytes_read") == served(target, "num_read_ops") * 8192 > 8192


def test_discovers_subsystems_and_deals_them_to_cores(target: Target) -> None:
    target.add_namespace()
    target.add_namespace()
    target.add_subsystem(OTHER_NQN, target.new_address())
    target.export(target.add_bdev("null"), OTHER_NQN)
    flags = f"-q 8 -o 4096 -w read -d 16 -c {CPU_MASK}"
    rows = figures(flags, "-r", trid(target.address, None))["rows"]
    assert len({row["device"] for row in rows}) == len(rows) == 3
    assert {row["core"] for row in rows} == set(CPUS)
    rows = figures(f"{flags} --use-every-core", "-r", trid(target.address, None))["rows"]
    assert len({(row["device"], row["core"]) for row in rows}) == 3 * len(CPUS)


def test_random_offsets_cover_a_huge_namespace_evenly(target: Target) -> None:
    size = 1 << 40
    bdev = target.add_bdev("aio", size, 4096)
    target.export(bdev)
    perf("-q 32 -o 4096 -w randwrite -d 400", "-r", trid(target.address))
    quarters, offset = [0] * 4, 0
    with target.file_of(bdev).open("rb") as image, pytest.raises(OSError, match="No such device or address"):
        while True:
            offset = os.lseek(image.fileno(), offset, os.SEEK_DATA)
            quarters[offset * 4 // size] += 1
            offset = os.lseek(image.fileno(), offset, os.SEEK_HOLE)
    assert min(quarters) > sum(quarters) / 8


@pytest.mark.parametrize(
    ("io_size", "flags"),
    [
        (512, "-P 3"),
        (4 * KIB, "-H -I"),
        (27 * KIB, "-O 2K"),
        (300 * KIB, "-O 64K -I --io-queue-size 8 --fua"),
    ],
)
def test_verifies_crowded_io_from_several_cores(target: Target, io_size: int, flags: str) -> None:
    target.add_namespace(size=40 * io_size)
    flags += f" -o {io_size} -q 16 -w randrw -M 50 -d 200 --verify -c {CPU_MASK}"
    assert figures(flags, "-r", trid(target.address))["total"]["verified"] > 50


def test_data_reaches_the_disk_and_verifies_by_another_way(target: Target) -> None:
    bdev = target.add_bdev("aio", MIB)
    target.export(bdev)
    flags = f"-q 8 -o 16K -O 4K -w write -d 100% --verify -c {CPU_MASK}"
    assert figures(flags, "-r", trid(target.address))["total"]["verified"] == 64
    assert written_sectors(target.file_of(bdev)) == list(range(0, MIB, SECTOR))
    assert figures("-q 8 -o 4K -w read -d 100% --verify", target.file_of(bdev))["total"]["verified"] == 256


def test_verify_finds_writes_that_were_dropped(target: Target) -> None:
    target.add_namespace("null")
    result = perf("-q 4 -o 4096 -w write -d 20 --verify", "-r", trid(target.address), status=1)
    assert "mismatch" in result.stderr


@pytest.mark.parametrize(
    ("source", "length", "complaint"), [(None, 1, "damaged"), (0, SECTOR, "another offset")]
)
def test_verify_names_the_bad_sector(file: Path, source: int | None, length: int, complaint: str) -> None:
    perf("-q 4 -o 64K -w write -d 100% --verify", file)
    data, end = bytearray(file.read_bytes()), 777 * SECTOR
    data[end - length : end] = [data[end - 1] ^ 1] if source is None else data[source : source + length]
    file.write_bytes(data)
    stderr = perf("-q 4 -o 4K -w read -d 100% --verify", file, status=1).stderr
    assert f"offset {end - SECTOR} " in stderr
    assert complaint in stderr


def test_verify_finds_stale_data(file: Path) -> None:
    perf("-q 4 -o 64K -w write -d 100% --verify", file)
    old = file.read_bytes()
    command = [BUILD / "bin/nvme_perf", "-q4", "-o4K", "-wrandrw", "-M99", "-t3600", "--verify", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:

        def roll_back() -> bool:
            with file.open("r+b") as image:
                image.write(old)
            return process.poll() is not None

        try:
            wait_until(roll_back, "the mismatch")
        finally:
            process.kill()
        assert "not from the last write" in outcome(process, 1).stderr


def test_verify_refuses_two_ways_to_the_same_data(target: Target, file: Path) -> None:
    target.add_namespace()
    for devices in ([file] * 2, ["-r", trid(target.address)] * 2):
        assert "same data" in perf("-q 4 -o 4K -w write -d 9 --verify", *devices, status=1).stderr


def test_failed_io_ends_the_run(target: Target) -> None:
    namespace = target.add_namespace()
    with under_way(target, "-w read") as process:
        target.remove_namespace(namespace)
        result = outcome(process, 1)
    assert re.search(r"the read at offset \d+ failed: invalid namespace", result.stderr)
    assert "Total" in result.stdout


def test_interrupt_prints_what_there_is(target: Target) -> None:
    target.add_namespace(size=MIB)
    with under_way(target, "-w randrw -M 50 --verify --json") as process:
        process.send_signal(signal.SIGINT)
        result = json.loads(outcome(process, 0).stdout)
    assert result["interrupted"]
    assert result["total"]["reads"] > 0


def test_shows_progress_on_a_terminal(target: Target) -> None:
    target.add_namespace("null")
    screen, terminal = pty.openpty()
    with (
        open(screen, "rb", buffering=0) as shown,
        open(terminal),
        under_way(target, "-w read", terminal),
    ):
        assert select.select([shown], [], [], DEADLINE)[0]
        assert re.match(rb"\r +1 s +\d+ IOPS", shown.read(200))


def test_target_that_dies_is_an_error(target: Target) -> None:
    target.add_namespace()
    with under_way(target, "-w read") as process:
        target.daemon.kill()
        assert "from core" in outcome(process, 1).stderr


def test_target_that_freezes_is_an_error(target: Target) -> None:
    target.add_namespace()
    with under_way(target, "-w read --timeout 2") as process:
        target.daemon.signal(signal.SIGSTOP)
        try:
            assert "--timeout" in outcome(process, 1).stderr
        finally:
            target.daemon.signal(signal.SIGCONT)


def test_namespace_that_does_not_fit_is_left_out_unless_named(target: Target) -> None:
    target.add_namespace(block_size=4096)
    target.add_namespace(block_size=512)
    result = perf("-q 1 -o 512 -w read -d 1", "-r", trid(target.address))
    assert "NSID 1 has blocks of 4096 bytes" in result.stderr
    assert "NSID 2" in result.stdout
    perf("-q 1 -o 512 -w read -d 1", "-r", trid(target.address, nsid=1), status=1)


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        ("-o 4K -w read -t 1", 2, "-q 32"),
        ("-q 1 -w read -t 1", 2, "-o 4096"),
        ("-q 1 -o 4K -t 1", 2, "-w randread"),
        ("-q 1 -o 4K -w read", 2, "-t 10"),
        ("-q 0", 2, "from 1 to 65536"),
        ("-q -1", 2, "from 1 to 65536"),
        ("-o 4X", 2, "'4X'"),
        ("-o 18014398509481988K", 2, "whole number"),
        ("-d 101%", 2, "100%"),
        ("--zipf 1", 2, "no flag --zipf"),
        *((f"-q 1 -o 4K -w read -t {time}", 2, "seconds") for time in ("0", "0,5", "1.2.3", "nan", ".")),
        ("-q 1 -o 4K -w read -d 1 --pause 1", 2, "exclude each other"),
        ("-q 1 -o 4K -t 1 -w sideways", 2, "randrw"),
        ("-q 1 -o 4K -t 1 -w randrw", 2, "-M 70"),
        ("-q 1 -o 4K -d 1 -a 1 -w read", 2, "exclude"),
        ("-q 1 -o 64K -O 512 -t 1 -w read", 2, "16 pieces"),
        ("-q 1 -o 4K -t 1 -w read -c [1023]", 2, "CPU 1023"),
        ("-q 1 -o 1000 -t 1 -w read", 1, "multiple"),
        ("-q 1 -o 2M -t 1 -w read", 1, "less than one I/O"),
        ("-q 512 -o 4K -t 1 -w write --verify", 1, "lower -q"),
    ],
)
def test_bad_command_line(file: Path, flags: str, status: int, complaint: str) -> None:
    assert complaint in perf(flags, file, status=status).stderr
    assert not written_sectors(file)


def test_bad_paths(tmp_path: Path) -> None:
    assert "No such file" in perf("-q 1 -o 4K -t 1 -w read", tmp_path / "absent", status=1).stderr
    assert "neither a file" in perf("-q 1 -o 4K -t 1 -w read", tmp_path, status=1).stderr
