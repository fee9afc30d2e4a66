"""Fixtures for the tests that run inside the guest, as root: see `make test-vm`."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import waiting

# Emulation is many times slower than a machine. The modules below copy this value.
waiting.DEADLINE = 120.0
pytest.register_assert_rewrite("daemon", "guest")

import daemon  # noqa: E402
from guest import KernelLog, RamDisk, mounted, run  # noqa: E402
from guest_target import Target  # noqa: E402

# What the guest's kernel says of its emulated machine, whatever the target does.
EMULATION_NOISE = [r"^hrtimer: interrupt took", r"^clocksource: ", r"^sched: .*lagged", r"^tsc: |^TSC "]
# And of software RDMA: a dummy interface, a module of our own building, and no iWARP port mapper.
EMULATION_NOISE += [r"^fabric\d+ speed is unknown", r"^siw: .*taint", r"^iwpm_register_pid: "]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kernel_may_say(*patterns): warnings that the test brings about")


@pytest.fixture(scope="session", autouse=True)
def only_in_the_guest() -> None:
    if "VM_OUT" not in os.environ or not Path("/run/vm/config").exists():
        pytest.skip("changes kernel settings, so it runs only in the guest: use make test-vm")


@pytest.fixture(autouse=True)
def kernel_does_not_complain(request: pytest.FixtureRequest) -> Iterator[None]:
    log = KernelLog()
    yield
    expected = [pattern for mark in request.node.iter_markers("kernel_may_say") for pattern in mark.args]
    allowed = re.compile("|".join(EMULATION_NOISE + expected))
    complaints = [line for line in log.complaints() if not allowed.search(line)]
    log.close()
    assert not complaints, "the kernel complained:\n" + "\n".join(complaints)


@pytest.fixture(scope="session")
def disk_directory() -> Iterator[Path]:
    """On ext4, which unlike the guest's root has real direct I/O and holes."""
    with RamDisk("files", 1024) as disk:
        run("mkfs.ext4", "-q", "-b", 4096, disk.path)
        with mounted(disk.path, "ext4") as directory:
            yield directory


@pytest.fixture
def disk_file(disk_directory: Path) -> Iterator[Path]:
    path = disk_directory / "disk.img"
    run("truncate", "-s", "64M", path)
    yield path
    path.unlink()


@pytest.fixture
def target() -> Iterator[Target]:
    with Target() as started:
        yield started


@pytest.fixture
def launch_through(monkeypatch: pytest.MonkeyPatch) -> Callable[[str], None]:
    """Puts shell commands before the daemon, which is a copy that any user can reach."""
    launcher, copy = Path("/run/launcher"), shutil.copy(daemon.BINARY, "/run/nvmf_tgt")

    def use(commands: str) -> None:
        launcher.write_text(f'#!/bin/sh\n{commands} {copy} "$@"\n')
        launcher.chmod(0o755)
        monkeypatch.setattr(daemon, "BINARY", launcher)

    return use
