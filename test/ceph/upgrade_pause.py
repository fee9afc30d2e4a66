"""`make bench-ceph-upgrade`: how long hosts wait for a Ceph image while a gateway is upgraded."""

import argparse
import re
import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ceph_cluster import CEPHS_DEFAULT_FEATURES, Cluster, running_cluster
from daemon import Daemon
from gateway import Gateway
from nvme import Namespace
from workload import Background

SETTLING_SECONDS = 0.2
# The number of gateways and of images, and the images' options.
CASES: dict[str, tuple[int, int, list[str]]] = {
    "One gateway": (1, 1, []),
    "One gateway, with `exclusive-lock`": (1, 1, [CEPHS_DEFAULT_FEATURES]),
    "One gateway with 16 images": (1, 16, []),
    "Two gateways that write": (2, 1, []),
}


class Writer:
    """A host that makes one write at a time."""

    def __init__(self, gateway: Gateway, namespace: Namespace, lba: int) -> None:
        self._queue, self._command = gateway.attach().io_queue(), namespace.write(lba, bytes(4096))
        self.longest_ms = 0.0

    def step(self) -> None:
        began = time.monotonic()
        self._queue.run(self._command)
        self.longest_ms = max(self.longest_ms, 1000 * (time.monotonic() - began))


@contextmanager
def running_gateway(cluster: Cluster, number: int) -> Iterator[Gateway]:
    daemon = Daemon()
    try:
        daemon.start()
        yield Gateway(daemon, cluster, number)
    finally:
        daemon.kill()
        shutil.rmtree(daemon.directory)


def measure(cluster: Cluster, case: tuple[int, int, list[str]], rounds: int) -> list[list[float]]:
    """For each round: the pause of the whole target, and the longest write through each gateway."""
    gateway_count, image_count, options = case
    images, rows = [cluster.new_image(16, *options) for _ in range(image_count)], []
    with ExitStack() as stack:
        gateways = [stack.enter_context(running_gateway(cluster, number)) for number in range(gateway_count)]
        [namespaces] = {tuple(map(each.serve, images)) for each in gateways}
        writers = [Writer(each, namespaces[-1], 8 * number) for number, each in enumerate(gateways)]
        for writer in writers:
            stack.enter_context(Background(writer.step))
        for _ in range(rounds):
            for writer in writers:
                writer.longest_ms = 0
            gateways[0].daemon.upgrade()
            time.sleep(SETTLING_SECONDS)
            pause_ms = float(re.findall(r"after a pause of ([\d.]+) ms", gateways[0].daemon.log)[-1])
            rows.append([pause_ms, *(writer.longest_ms for writer in writers)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    print("| Median (and worst) in ms | The target's pause | Longest write | Through the other gateway |")
    print("|---|--:|--:|--:|")
    with running_cluster() as cluster:
        for name, case in CASES.items():
            columns = zip(*measure(cluster, case, args.rounds), strict=True)
            cells = [f"{statistics.median(each):.0f} ({max(each):.0f})" for each in columns]
            print("|", " | ".join([name, *cells, ""][:4]), "|", flush=True)


if __name__ == "__main__":
    main()
