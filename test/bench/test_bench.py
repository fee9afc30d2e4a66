"""The benchmarks, run far too briefly to measure anything: only the shape of what they give is checked."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("WEFT_TGT", "build/bin/nvmf_tgt")).absolute().parents[1]
FIXTURE = HERE / "results-v1.json"
CPUS = sorted(os.sched_getaffinity(0))
DEADLINE_S = 300
BENCH = [sys.executable, str(HERE / "bench.py"), "--build", str(BUILD)]
BRIEF = ["-n1", "-t0.01", "-a0", "--disk-mib=14", "--plots=none"]
ONE_CORE_EACH = [f"--target-cpus={CPUS[0]}", f"--initiator-cpus={CPUS[-1]}"]

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2 and os.environ.get("CI") != "true", reason="needs two CPUs")


def bench(*args: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([*BENCH, *args], capture_output=True, text=True, timeout=DEADLINE_S, check=False)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result


def points(directory: Path) -> dict[str, Any]:
    experiments = json.loads((directory / "results.json").read_text())["experiments"]
    return {f"{name}:{p['case']['name']}": p for name, found in experiments.items() for p in found["points"]}


def script(path: Path, text: str) -> str:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return shlex.quote(str(path))


def test_every_experiment(tmp_path: Path) -> None:
    bench(*BRIEF, *ONE_CORE_EACH, "--only=weft", "-o", tmp_path)
    found, report = points(tmp_path), (tmp_path / "results.md").read_text()
    measured = {name: point for name, point in found.items() if not point["skipped"]}
    assert len({name.partition(":")[0] for name in measured}) == 11
    assert sum(name.startswith("core:") for name in measured) == 9
    for name, point in measured.items():
        assert f"| {point['case']['name']} |" in report
        assert {"weft", "fio"} <= set(point["outcomes"]) or not name.startswith("files:")
        for outcome in point["outcomes"].values():
            [sample] = outcome["samples"]
            assert sample["iops"] > 0 and sample["cpu_ns_per_io"] > 0
    assert all(int(name.rpartition("@")[2]) > 1 for name in found.keys() - measured)
    assert "Not run, because the target has only 1 core: 4k-read@2, " in report
    assert "Not run, because the initiator has only 1 core: 4k-read@2, " in report
    assert "| 128k-write-tls ÷ 128k-write |" in report
    assert {"files:aio-4k-write-sparse", "files:uring-4k-write-sparse"} <= measured.keys()
    [after_sleep] = found["sleep:4k-read-after-5ms"]["outcomes"]["weft"]["samples"]
    assert after_sleep["iops"] <= 200 and "p99.999_us" not in after_sleep


def test_contenders_take_turns_and_one_that_fails_spoils_no_other(tmp_path: Path) -> None:
    (tmp_path / "race.toml").write_text("""
        [tuned]
        command = "$WEFT_TGT --no-sleep"
        before_init = [{ method = "sock_set_default_impl", params = { impl_name = "posix" } }]
        after_init = [{ method = "bdev_get_bdevs" }]
        [mistuned]
        command = "$WEFT_TGT"
        transport = { max_io_size = 3 }
    """)
    flags = [
        "--contender=plain=$WEFT_TGT",
        "--contenders",
        str(tmp_path / "race.toml"),
        "-kcore:4k-read",
        "-n2",
    ]
    result = bench(*BRIEF, *ONE_CORE_EACH, *flags, "-o", tmp_path, status=1)
    turns = [
        line.split(", ")[3].partition(":")[0] for line in result.stderr.splitlines() if " left] " in line
    ]
    assert turns == ["plain", "tuned", "mistuned", "tuned", "plain"]
    outcomes = points(tmp_path)["core:4k-read"]["outcomes"]
    assert [len(outcome["samples"]) for outcome in outcomes.values()] == [2, 2, 0]
    assert "max_io_size" in outcomes["mistuned"]["error"]
    assert "plain ÷ tuned" in result.stdout
    assert "exists" in bench(*BRIEF, "-o", tmp_path, status=1).stderr


@needs_two_cpus
def test_initiators_on_other_machines(tmp_path: Path) -> None:
    """The stand-in for ssh runs the command here, as a remote shell would read it."""
    log = tmp_path / "log"
    shell = script(tmp_path / "rsh", f'echo "$1 $2" >>{shlex.quote(str(log))}; echo Welcome; exec sh -c "$2"')
    perf = tmp_path / "it's $(a) perf;"
    perf.symlink_to(BUILD / "bin/nvme_perf")
    flags = ["--host=one", "--host=two", "--remote-shell", shell, "--perf", shlex.quote(str(perf))]
    cases = f"--target-cpus={CPUS[0]},{CPUS[1]}", "-kinitiator-cores:4k-read@2"
    bench(*BRIEF, *flags, *cases, "--only=weft", "-o", tmp_path)
    loads = sorted(line for line in log.read_text().splitlines() if "randread" in line)
    assert {(line.split()[0], line.count("subnqn:")) for line in loads} == {("one", 7), ("two", 7)}
    assert points(tmp_path)["initiator-cores:4k-read@2"]["outcomes"]["weft"]["samples"][0]["iops"] > 0


def test_table_in_the_form_of_spdks_perf(tmp_path: Path) -> None:
    """nvme_perf prints one when it is not asked for JSON."""
    perf = shlex.quote(str(BUILD / "bin/nvme_perf"))
    flags = ["--spdk-perf", perf, "--only=weft", "-ksleep:*qd1,sleep:*5ms"]
    result = bench(*BRIEF, *ONE_CORE_EACH, *flags, "-o", tmp_path)
    [sample] = points(tmp_path)["sleep:4k-read-qd1"]["outcomes"]["weft"]["samples"]
    assert sample["mean_us"] > 0 and sample["p50_us"] > 0
    assert "SPDK's perf cannot pause" in result.stdout


def test_waiting_contender_is_stopped_and_ctrl_c_leaves_nothing(tmp_path: Path) -> None:
    """The initiator names itself and the targets in a pipe, and the second contender's run then hangs."""
    pids, pipe, scratch = tmp_path / "pids", tmp_path / "pipe", tmp_path / "scratch"
    os.mkfifo(pipe)
    scratch.mkdir()
    target = script(tmp_path / "tgt", f'echo $$ >>"{pids}"; exec "{BUILD}/bin/nvmf_tgt" "$@"')
    perf = script(
        tmp_path / "perf",
        f'[ "$(wc -l <"{pids}")" = 1 ] && exec "{BUILD}/bin/nvme_perf" "$@"\n'
        f'echo $(cat "{pids}") $$ >"{pipe}"; exec sleep {DEADLINE_S}',
    )
    flags = [f"--contender=a={target}", f"--contender=b={target}", f"--perf={perf}", "-kfiles:aio-4k-read"]
    command = [*BENCH, *BRIEF, *ONE_CORE_EACH, *flags, f"--file-dir={scratch}", f"--out={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            children = subprocess.check_output(["cat", pipe], text=True, timeout=DEADLINE_S).split()
            deadline = time.monotonic() + DEADLINE_S
            while "(stopped)" not in Path(f"/proc/{children[0]}/status").read_text():
                assert time.monotonic() < deadline
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            report, _ = process.communicate(timeout=DEADLINE_S)
        finally:
            process.kill()
    assert process.returncode == 130 and "interrupted" in report and "Not reached, for b" in report
    assert len(children) == 3 and not any(Path(f"/proc/{pid}").exists() for pid in children)
    assert not list(scratch.iterdir())
    assert len(points(tmp_path)["files:aio-4k-read"]["outcomes"]["a"]["samples"]) == 1


def test_each_measurement_gets_a_new_sparse_file(tmp_path: Path) -> None:
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    perf = script(
        tmp_path / "perf", f'stat -c "%s %b" "{scratch}"/* >>"{log}"; exec "{BUILD}/bin/nvme_perf" "$@"'
    )
    flags = ["--only=weft", f"--perf={perf}", "-kaio-*-sparse", "-n2", f"--file-dir={scratch}"]
    bench(*BRIEF, *ONE_CORE_EACH, *flags, "-o", tmp_path)
    seen = log.read_text().splitlines()
    assert len(seen) >= 2 and set(seen) == {f"{32 * 14 << 20} 0"}
    assert not list(scratch.iterdir())


def test_rendering_version_1(tmp_path: Path) -> None:
    report = bench("--render", FIXTURE, "-o", tmp_path).stdout
    for line in (
        "| thousand IOPS | Connections x depth | a | b1 | b2 | best of b | a ÷ best of b |",
        "| 4k-read | 1 x 127 | 600 ±33% | 300 | 400 | 400 | 1.50 |",
        "| 4k-read-both | 1 x 127 | 450 | failed | - | - | - |",
        "| 4k-read-qd1 | 1 x 1 | 10.0 | 12.5 | 20.0 | 12.5 | 0.80 |",
        "| 4k-read-both ÷ 4k-read | 0.75 | - | - |",
        "| 4k-write-qd1 | a | 9.00 | - | - | - | - | 80.0 |",
        "| 4k-read@2 ÷ peak | 0.96 |",
        r"Failed, for b1 (b1 ended \| early): 4k-read-both.",
        "![core](core.svg)",
    ):
        assert line in report.splitlines()
    for name, label in (("core", "600"), ("latency", "99.999"), ("target-cores", "target cores")):
        assert label in map(str.strip, ElementTree.parse(tmp_path / f"{name}.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("flag", "text", "complaint"),
    [
        ("--contenders", "[a]\ncommand = x", "line 2"),
        ("--contenders", '\ufeff[a]\r\ncomand = "x"', "a has the unknown key 'comand'"),
        ("--contenders", '[a]\ncommand = "x"\nbefore_init = [{}]', "a.before_init[0] lacks 'method'"),
        ("--contenders", '[a]\ncommand = "$NO_SUCH_VARIABLE"', "variable NO_SUCH_VARIABLE"),
        ("--contenders", '["a|b"]\ncommand = "true"', "is no name"),
        ("--render", '{"version": 2}', "version 1"),
        ("--render", FIXTURE.read_text().replace("600000", '"many"'), "iops must be a number"),
        ("--render", FIXTURE.read_text().replace('"core"', '"../core"'), "not the name of an experiment"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_file(tmp_path: Path, flag: str, text: str, complaint: str) -> None:
    (tmp_path / "file").write_text(text)
    assert complaint in bench(flag, tmp_path / "file", "--list", status=1).stderr


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("-k4k-raed", "matches '4k-raed'"),
        ("--target-cpus=3-1", "list of CPUs"),
        ("--transport=rdma", "--address"),
    ],
)
def test_bad_command_line(flag: str, complaint: str) -> None:
    assert complaint in bench(flag, "--list", status=1).stderr


def test_volumes() -> None:
    sizes = ["--disk-mib=16", "--snapshots=4", "--mapped-gib=1", "--volumes=5", "--written-gib=1"]
    command = [sys.executable, str(HERE / "volumes_bench.py"), "--build", str(BUILD), "-n1", "-t0.02", *sizes]
    lines = subprocess.check_output(command, text=True, timeout=DEADLINE_S).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "| weft |" in line]
    assert [len(row) for row in rows] == [7] * 4 + [5] * (4 + 3 + 1) + [6] * 2
    figures = [[float(cell.replace(",", "")) for cell in row[2:]] for row in rows]
    assert all(row[0] > 0 for row in figures)


def test_mirrors() -> None:
    sizes = ["--disk-mib=16", "--missed-mib=4"]
    command = [sys.executable, str(HERE / "mirrors_bench.py"), "--build", str(BUILD), "-n1", "-t0.02", *sizes]
    lines = subprocess.check_output(command, text=True, timeout=DEADLINE_S).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "| weft |" in line]
    assert [len(row) for row in rows] == [6] * (4 + 4 + 4) + [5] * (4 + 4 + 2)
    assert all(float(row[2].replace(",", "")) > 0 for row in rows)
    assert all(3 < float(row[3]) < 16 for row in rows[-2:])


@needs_two_cpus
def test_upgrade() -> None:
    target = str(BUILD / "bin/nvmf_tgt")
    flags = ["-n1", "-t0.05", "--queues=128", "--namespaces=3", "-ecrowd", "-eskew", f"--other={target}"]
    paths = {"WEFT_TGT": target, "PYTHONPATH": str(HERE.parent / "e2e")}
    command = [sys.executable, str(HERE / "upgrade.py"), *flags]
    lines = subprocess.check_output(
        command, text=True, timeout=DEADLINE_S, env=os.environ | paths
    ).splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]
    _, pause, _, *skews = cells
    assert pause[:3] == ["64 x 8", "64", "3"] and all(float(cell.replace(",", "")) > 0 for cell in pause[3:])
    assert [row[0] for row in skews] == ["This build", target]
    assert all(50 <= float(row[2]) <= 100 for row in skews)


@needs_two_cpus
def test_scaling() -> None:
    command = [str(BUILD / "test/scaling"), "-n1", "-t0.01", "-s1"]
    _, _, *rows = subprocess.check_output(command, text=True, timeout=DEADLINE_S).splitlines()
    cells = [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]
    assert [row[0] for row in cells] == ["null read", "RAM read", "RAM write"]
    assert all(len(row) == 8 and float(row[2]) > 0 and float(row[5]) > 0 for row in cells)
