"""Both fio engines, inside the machine's own fio."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from daemon import SANITIZER_REPORT
from jsonrpc import RpcConnection
from target import MIB, NQN, OTHER_NQN, Target, listen_address
from threads import threads_of
from tools import BUILD
from waiting import DEADLINE, PATIENT_SECONDS, wait_until

NVME = BUILD / "lib/weft_nvme.so"
BDEV = BUILD / "lib/weft_bdev.so"

pytestmark = [
    pytest.mark.skipif(not NVME.exists(), reason="the engines need ./configure --with-fio=DIR"),
    pytest.mark.no_tsan("it cannot see how fio's own threads synchronise"),
]

VERIFY = "rw=randwrite iodepth=16 verify=crc32c verify_fatal=1"
ENDLESS = "rw=randread iodepth=4 time_based=1 runtime=3600"


def environment() -> dict[str, str]:
    """A sanitizer's runtime must be the first library in fio, whose own leaks are not our business."""
    libraries = subprocess.run(["ldd", NVME], capture_output=True, text=True, check=True).stdout
    runtimes = re.findall(r"/\S*/lib(?:clang_rt\.)?[at]san\S*\.so\S*", libraries)
    return os.environ | {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}


class Fio:
    """Options are separated by spaces, but for a filename, which comes last."""

    def __init__(self, directory: Path, engine: Path, common: str = "") -> None:
        self.directory = directory
        self.common = f"ioengine={engine} thread=1 direct=1 verify_state_save=0 {common}"

    @contextmanager
    def start(self, *jobs: str) -> Iterator[subprocess.Popen[str]]:
        lines = ["[global]", *self.common.split()]
        for number, job in enumerate(jobs):
            options, keyword, filename = job.partition("filename=")
            lines += [f"[job{number}]", *options.split(), keyword + filename]
        (self.directory / "job.fio").write_text("\n".join(lines) + "\n")
        with subprocess.Popen(
            ["fio", "--output-format=json", "--output=report", "job.fio"],
            cwd=self.directory,
            env=environment(),
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def finish(self, process: subprocess.Popen[str], fails: bool) -> str:
        stderr = process.communicate(timeout=DEADLINE)[1]
        assert not SANITIZER_REPORT.search(stderr), stderr
        assert process.returncode > 0 if fails else process.returncode == 0, stderr
        return stderr

    def run(self, *jobs: str) -> list[Any]:
        with self.start(*jobs) as process:
            self.finish(process, fails=False)
        report = (self.directory / "report").read_text()  # fio's remarks come first
        return json.loads(report[report.index("{") :])["jobs"]

    def failure(self, *jobs: str) -> str:
        with self.start(*jobs) as process:
            return self.finish(process, fails=True)


def moved(jobs: list[Any], direction: str) -> int:
    return sum(job[direction]["io_bytes"] for job in jobs)


def served(target: Target, field: str) -> int:
    return sum(bdev[field] for bdev in target.rpc("bdev_get_iostat")["bdevs"])


def nvme_name(target: Target, more: str = "ns=1", nqn: str | None = NQN) -> str:
    subnqn = "subnqn=" + nqn.replace(":", "\\:") if nqn else ""
    return f"trtype=TCP adrfam=IPv4 traddr=127.0.0.1 trsvcid={target.address[1]} {subnqn} {more}".strip()


def malloc(name: str = "Malloc0", block_size: int = 512) -> dict[str, Any]:
    params = {"name": name, "block_size": block_size, "num_blocks": 2 * MIB // block_size}
    return {"method": "bdev_malloc_create", "params": params}


def bdev_fio(directory: Path, *calls: dict[str, Any], common: str = "") -> Fio:
    (directory / "bdevs.json").write_text(
        json.dumps({"subsystems": [{"subsystem": "bdev", "config": calls}]})
    )
    return Fio(directory, BDEV, f"spdk_json_conf=bdevs.json {common}")


def attach_call(target: Target) -> dict[str, Any]:
    params = {"name": "Nvme0", "subnqn": NQN, **listen_address(target.address)}
    return {"method": "bdev_nvme_attach_controller", "params": params}


class Disk:
    """A file of 2 MiB, and an engine's way to it."""

    def __init__(self, way: str, target: Target, directory: Path) -> None:
        bdev = target.add_bdev("aio", 2 * MIB)
        self.image = target.file_of(bdev)
        if way == "bdev_aio":
            target.rpc("bdev_aio_delete", name=bdev)
            params = {"name": "Aio0", "filename": str(self.image), "block_size": 512}
            create = {"method": "bdev_aio_create", "params": params}
            self.fio, self.name = bdev_fio(directory, create, common="wait_asleep=1"), "Aio0"
            return
        target.export(bdev)
        if way == "bdev_nvme":
            self.fio, self.name = bdev_fio(directory, attach_call(target)), "Nvme0n1"
        else:
            self.fio, self.name = (
                Fio(directory, NVME, f"wait_asleep={int(way == 'nvme_asleep')}"),
                nvme_name(target),
            )


@pytest.fixture(params=["nvme", "nvme_asleep", "bdev_aio", "bdev_nvme"])
def disk(request: pytest.FixtureRequest, target: Target, tmp_path: Path) -> Disk:
    return Disk(request.param, target, tmp_path)


def test_jobs_verify_and_the_kernel_agrees(disk: Disk, tmp_path: Path) -> None:
    options = f"{VERIFY} bs=1536 numjobs=2 size=768k offset_increment=1m fsync=100"
    jobs = disk.fio.run(f"{options} filename={disk.name}")
    assert moved(jobs, "write") == moved(jobs, "read") == 1536 * 1024
    assert all(job["sync"]["lat_ns"]["N"] for job in jobs)
    jobs = Fio(tmp_path, Path("psync")).run(f"{options} direct=0 iodepth=1 rw=read filename={disk.image}")
    assert moved(jobs, "read") == 1536 * 1024


def test_writes_and_trims_land_where_they_should(disk: Disk) -> None:
    disk.fio.run(
        f"rw=write bs=512k iodepth=4 sync=1 buffer_pattern=0xab filename={disk.name}",
        f"stonewall rw=randtrim bs=64k iodepth=4 offset=512k size=1m filename={disk.name}",
    )
    assert disk.image.read_bytes() == b"\xab" * (MIB // 2) + bytes(MIB) + b"\xab" * (MIB // 2)


def test_nvme_spreads_a_job_over_namespaces_and_controllers(target: Target, tmp_path: Path) -> None:
    target.add_namespace(size=MIB)
    target.add_namespace(size=MIB, block_size=4096)
    target.add_subsystem(OTHER_NQN, target.address, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host="nqn.2025-01.test.weft:fio")
    target.export(target.add_bdev("malloc", MIB), OTHER_NQN)
    names = ":".join([nvme_name(target), nvme_name(target, "ns=2"), nvme_name(target, "", OTHER_NQN)])
    spdk = (
        "hostnqn=nqn.2025-01.test.weft:fio digest_enable=BOTH enable_sgl=1 shm_id=-1 pi_act=1 mem_size_mb=512"
    )
    jobs = Fio(tmp_path, NVME, spdk).run(f"{VERIFY} create_serialize=0 filename={names}")
    assert moved(jobs, "read") == 3 * MIB
    assert [bdev["bytes_written"] for bdev in target.rpc("bdev_get_iostat")["bdevs"]] == [MIB] * 3


def test_nvme_discovers_only_an_unambiguous_subsystem(target: Target, tmp_path: Path) -> None:
    target.add_namespace(size=MIB)
    job = f"rw=read filename={nvme_name(target, nqn=None)}"
    assert moved(Fio(tmp_path, NVME).run(job), "read") == served(target, "bytes_read") == MIB
    target.add_subsystem(OTHER_NQN, target.address)
    assert "add subnqn=" in Fio(tmp_path, NVME).failure(job)


def test_nvme_verify_fails_when_writes_are_dropped(target: Target, tmp_path: Path) -> None:
    target.add_namespace("null", MIB)
    assert "verify" in Fio(tmp_path, NVME).failure(f"{VERIFY} filename={nvme_name(target)}")


@pytest.mark.parametrize(
    ("mishap", "complaint"),
    [("removal", "invalid namespace"), ("death", "I/O failed"), ("freeze", "command_timeout")],
)
@pytest.mark.parametrize("asleep", [0, 1])
def test_nvme_fails_when_the_target_does(
    target: Target, tmp_path: Path, mishap: str, complaint: str, asleep: int
) -> None:
    namespace = target.add_namespace()
    timeout = f"command_timeout={PATIENT_SECONDS}" if mishap == "freeze" else ""
    fio = Fio(tmp_path, NVME, f"wait_asleep={asleep} {timeout}")
    with fio.start(f"{ENDLESS} filename={nvme_name(target)}") as process:
        wait_until(lambda: served(target, "num_read_ops"), "the first read")
        if mishap == "removal":
            target.remove_namespace(namespace)
        elif mishap == "death":
            target.daemon.kill()
        else:
            target.daemon.signal(signal.SIGSTOP)
        try:
            assert complaint in fio.finish(process, fails=True)
        finally:
            if mishap == "freeze":
                target.daemon.signal(signal.SIGCONT)


def thread_states(pid: int) -> set[str]:
    return {thread.state for thread in threads_of(pid)}


@pytest.mark.once
def test_nvme_can_sleep_until_the_target_answers(target: Target, tmp_path: Path) -> None:
    target.add_namespace()
    with Fio(tmp_path, NVME, "wait_asleep=1").start(f"{ENDLESS} filename={nvme_name(target)}") as process:
        wait_until(lambda: served(target, "num_read_ops"), "the first read")
        target.daemon.signal(signal.SIGSTOP)
        try:
            wait_until(lambda: thread_states(process.pid) == {"S"}, "all of fio's threads to sleep")
        finally:
            target.daemon.signal(signal.SIGCONT)
        before = served(target, "num_read_ops")
        wait_until(lambda: served(target, "num_read_ops") > before + 100, "more reads")


@pytest.mark.parametrize(
    ("options", "more", "complaint"),
    [
        ("thread=0", "ns=1", "needs thread=1"),
        ("pi_chk=GUARD", "ns=1", "remove pi_chk"),
        ("pi_act=0", "ns=1", "remove pi_act"),
        ("digest_enable=SOME", "ns=1", "HEADER, DATA or BOTH"),
        ("bs=512", "ns=1", "block size, which is 4096"),
        ("", "ns=7", "namespace 7"),
        ("", "hostnqn=nqn.2025-01.test:unescaped", "colon"),
    ],
)
def test_nvme_bad_job(target: Target, tmp_path: Path, options: str, more: str, complaint: str) -> None:
    target.add_namespace(block_size=4096)
    assert complaint in Fio(tmp_path, NVME).failure(f"rw=write {options} filename={nvme_name(target, more)}")
    assert served(target, "num_write_ops") == 0


def test_bdev_memory_outlives_its_jobs(tmp_path: Path) -> None:
    fio = bdev_fio(tmp_path, malloc(), malloc("Malloc1", 4096), malloc("Malloc2"), common="spdk_mem=512")
    jobs = fio.run(
        f"{VERIFY} filename=Malloc0:Malloc1",
        f"{VERIFY} filename=Malloc2",
        f"stonewall {VERIFY} rw=read numjobs=3 create_serialize=0 filename=*",
    )
    assert [job["read"]["io_bytes"] // MIB for job in jobs] == [4, 2, 6, 6, 6]


def test_bdev_exports_nothing_and_answers_rpcs_under_load(target: Target, tmp_path: Path) -> None:
    bdev = target.add_bdev("malloc")
    target.export(bdev)
    (tmp_path / "saved.json").write_text(target.daemon.rpc_py("save_config").stdout)
    socket_path = target.daemon.directory / "fio.sock"
    fio = Fio(tmp_path, BDEV, f"spdk_conf=saved.json spdk_rpc_listen_addr={socket_path}")

    def reads() -> int:
        try:
            with RpcConnection(socket_path) as rpc:
                return rpc.call("bdev_get_iostat")["bdevs"][0]["num_read_ops"]
        except (FileNotFoundError, ConnectionError):
            return 0

    with fio.start(f"{ENDLESS} numjobs=2 filename={bdev}") as process:
        wait_until(reads, "the first read")
        with RpcConnection(socket_path) as rpc:
            assert rpc.call("nvmf_get_transports") == []
            # This needs a turn of each job's reactor.
            rpc.call("bdev_malloc_delete", name=rpc.call("bdev_malloc_create", block_size=512, num_blocks=8))
        process.terminate()
        assert not SANITIZER_REPORT.search(process.communicate(timeout=DEADLINE)[1])
    assert not socket_path.exists()


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        ("filename=Malloc9", "no bdev 'Malloc9'"),
        ("thread=0 filename=Malloc0", "needs thread=1"),
        ("zone_append=1 filename=Malloc0", "remove zone_append"),
        ("spdk_json_conf=absent.json filename=Malloc0", "absent.json"),
        ("size=1m", "needs a filename"),
    ],
)
def test_bdev_bad_job(tmp_path: Path, job: str, complaint: str) -> None:
    assert complaint in bdev_fio(tmp_path, malloc()).failure(job)
