"""nvme_perf as a host that, unlike the kernel's, can be killed or frozen."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import tools
from guest_target import Target
from initiator import Portal
from waiting import wait_until

PERF = tools.BUILD / "bin/nvme_perf"


def trid(portal: Portal, **more: object) -> str:
    names = {"transport": "trtype", "host_traddr": "hostaddr"}
    return " ".join(
        f"{names.get(key, key)}:{value}" for key, value in (portal.kernel_options() | more).items()
    )


@contextmanager
def endless_io(target: Target, nqn: str, *flags: str) -> Iterator[subprocess.Popen[str]]:
    """Reads and writes are under way on the subsystem's first namespace."""
    [subsystem] = target.daemon.rpc("nvmf_get_subsystems", nqn=nqn)

    def writes() -> int:
        assert perf.poll() is None, perf.communicate()[1]
        [stats] = target.daemon.rpc("bdev_get_iostat", name=subsystem["namespaces"][0]["bdev_name"])["bdevs"]
        return int(stats["num_write_ops"])

    shape = "-q 8 -o 16K -w randrw -M 50 -t 1000 --timeout 1000 --keepalive 120000"
    command = [PERF, "-r", trid(target.portal, subnqn=nqn), *shape.split(), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as perf:
        try:
            before = writes()
            wait_until(lambda: writes() > before, "nvme_perf's first write")
            yield perf
        finally:
            perf.kill()
