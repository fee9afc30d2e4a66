"""`make bench-ceph`: IOPS through weft, as a share of what fio's own rbd engine gets from the same image."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack

from ceph_cluster import POOL, USER, Cluster, running_cluster
from daemon import CPUS, Daemon
from gateway import Gateway
from target import NQN
from tools import BUILD

IMAGE_MIB = 128
CASES = [("randread", 32), ("randwrite", 32), ("randread", 1)]
REFERENCE = "fio's rbd engine"


def run_fio(cluster: Cluster, *flags: str) -> float:
    command = ["fio", "--output-format=json", "--name=bench", "--thread", "--direct=1", *flags]
    # Like weft, it runs without a cache, so a write counts only once the cluster has it.
    environment = os.environ | {"CEPH_CONF": str(cluster.config_file), "CEPH_ARGS": "--rbd-cache=false"}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    if result.returncode:
        sys.exit(f"fio failed:\n{result.stdout}{result.stderr}")
    [job] = json.loads(result.stdout[result.stdout.index("{") :])["jobs"]
    return float(job["read"]["iops"] + job["write"]["iops"])


def contenders(gateway: Gateway, image: str) -> dict[str, list[str]]:
    ip, port = gateway.address
    subnqn = NQN.replace(":", r"\:")
    rbd = ["--ioengine=rbd", f"--clientname={USER}", f"--pool={POOL}", f"--rbdname={image}"]
    return {
        REFERENCE: rbd,
        "The bdev": [
            f"--ioengine={BUILD}/lib/weft_bdev.so",
            f"--spdk_json_conf={gateway.save()}",
            "--wait_asleep=1",  # as the rbd engine does
            "--filename=Ceph0",
        ],
        "A gateway, over TCP": [
            f"--ioengine={BUILD}/lib/weft_nvme.so",
            f"--filename=trtype=TCP adrfam=IPv4 traddr={ip} trsvcid={port} subnqn={subnqn} ns=1",
        ],
    }


def measure(cluster: Cluster, engines: dict[str, list[str]], job: list[str], rounds: int) -> list[str]:
    """The reference's median IOPS, then each other's median ratio to it within a round, with the range."""
    iops: dict[str, list[float]] = {name: [] for name in engines}
    for turn in range(rounds):
        for name in list(engines)[:: -1 if turn % 2 else 1]:
            iops[name].append(run_fio(cluster, *engines[name], *job))
    reference = iops.pop(REFERENCE)
    cells = [f"{statistics.median(reference):,.0f}"]
    for samples in iops.values():
        ratios = [ours / theirs for ours, theirs in zip(samples, reference, strict=True)]
        cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each run")
    args = parser.parse_args()
    if not (BUILD / "lib/weft_bdev.so").exists():
        sys.exit("this needs the fio engines: ./configure --with-fio=DIR")
    with running_cluster() as cluster, ExitStack() as cleanup:
        daemon = Daemon("--silence-noticelog", cpu_mask=hex(1 << CPUS[0]))
        cleanup.callback(daemon.finish)
        daemon.start()
        gateway, image = Gateway(daemon, cluster), cluster.new_image(IMAGE_MIB)
        gateway.serve(image, block_size=4096)
        engines = contenders(gateway, image)
        run_fio(cluster, *engines[REFERENCE], "--rw=write", "--bs=1M")
        print("| 4 KiB |", " | ".join(engines), "|\n|---|" + "---|" * len(engines))
        for pattern, depth in CASES:
            job = [f"--rw={pattern}", f"--iodepth={depth}", "--bs=4k", "--norandommap", "--gtod_reduce=1"]
            job += ["--time_based", f"--runtime={args.seconds * 1000:.0f}ms", "--ramp_time=300ms"]
            cells = measure(cluster, engines, job, args.rounds)
            print(f"| {pattern}, depth {depth} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
