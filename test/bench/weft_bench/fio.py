"""The file that the file backends serve, and what fio gets from it with no target in between."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import Unavailable
from .initiator import PATIENCE_S
from .plan import Case
from .process import Process
from .results import Method, Sample
from .target import BLOCK_BYTES

OWN_ENGINES = {"aio": "libaio", "uring": "io_uring"}
SPARSE_FACTOR = 32


@contextmanager
def scratch_file(directory: Path, size_mib: int) -> Iterator[Path]:
    """Written in full, since a hole is read without the disk."""
    with tempfile.NamedTemporaryFile(dir=directory, prefix="weft-bench-") as file:
        for _ in range(size_mib):
            file.write(os.urandom(1 << 20))
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield Path(file.name).absolute()


@contextmanager
def sparse_file(directory: Path, size_mib: int) -> Iterator[Path]:
    """Many times that size, so that few of a measurement's random writes find a block that it has written."""
    with tempfile.NamedTemporaryFile(dir=directory, prefix="weft-bench-") as file:
        file.truncate(SPARSE_FACTOR * size_mib << 20)
        yield Path(file.name).absolute()


def _escape(path: Path) -> str:
    return str(path).replace(":", r"\:")


def measure_own_engine(case: Case, method: Method, path: Path) -> Sample:
    return _run(case, method, [f"--ioengine={OWN_ENGINES[case.disk]}", f"--filename={_escape(path)}"])


def measure_bdev_engine(case: Case, method: Method, path: Path, engine: Path) -> Sample:
    params = {"name": "file", "filename": str(path), "block_size": BLOCK_BYTES}
    calls = [{"method": f"bdev_{case.disk}_create", "params": params}]
    with tempfile.NamedTemporaryFile("w", prefix="weft-bench-") as config:
        json.dump({"subsystems": [{"subsystem": "bdev", "config": calls}]}, config)
        config.flush()
        return _run(
            case, method, [f"--ioengine={engine}", f"--spdk_json_conf={config.name}", "--filename=file"]
        )


def _run(case: Case, method: Method, engine_flags: list[str]) -> Sample:
    if not shutil.which("fio"):
        raise Unavailable("fio is not installed")
    job = {
        "thread": 1,
        "direct": 1,
        "rw": case.pattern,
        "bs": case.io_bytes,
        "iodepth": case.depth,
        # Like a target, it makes one system call for many I/Os and keeps no record of them.
        "iodepth_batch_submit": 32,
        "iodepth_batch_complete_max": case.depth,
        "norandommap": 1,
        "gtod_reduce": 1,
        "cpus_allowed": method.target_cpus[0],
        "time_based": 1,
        "runtime": f"{method.seconds * 1000:.0f}ms",
        "ramp_time": f"{method.warm_up_s * 1000:.0f}ms",
    }
    flags = [f"--{key}={value}" for key, value in job.items()]
    with closing(
        Process("fio", ["fio", "--output-format=json", "--name=bench", *flags, *engine_flags])
    ) as fio:
        output = fio.output(method.warm_up_s + method.seconds + PATIENCE_S)
        try:
            [result] = json.loads(output[output.index("{") :])["jobs"]
            iops = result["read"]["iops"] + result["write"]["iops"]
            cores = (result["usr_cpu"] + result["sys_cpu"]) / 100
        except (ValueError, KeyError):
            raise fio.failure("printed no figures") from None
    return {"iops": iops, "cpu_cores": cores}
