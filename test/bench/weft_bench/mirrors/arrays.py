"""Making mirrors, and waiting for them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import BenchError
from ..initiator import FILL_PATIENCE_S
from ..volumes.rig import Rig, Settings, rigs_of

LOOK_PERIOD_S = 0.02


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + FILL_PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"{what} took more than {FILL_PATIENCE_S} s")
        time.sleep(LOOK_PERIOD_S)


def array(rig: Rig, name: str) -> dict[str, Any]:
    [found] = [each for each in rig.call("bdev_raid_get_bdevs", category="all") if each["name"] == name]
    return dict(found)


def is_healthy(rig: Rig, name: str) -> bool:
    """It has all of its bases, and copies nothing."""
    now = array(rig, name)
    return "process" not in now and all(base["is_configured"] for base in now["base_bdevs_list"])


def settle(rig: Rig, name: str) -> None:
    wait_until(lambda: is_healthy(rig, name), f"the copying in {name}")


def join(rig: Rig, name: str, bases: list[str], has_superblock: bool = True) -> str:
    rig.call("bdev_raid_create", name=name, raid_level="raid1", base_bdevs=bases, superblock=has_superblock)
    settle(rig, name)
    return name


def add_mirror(rig: Rig, base: str, name: str, size_mib: int, has_superblock: bool = True) -> str:
    """Its bases have its name, and 0 or 1."""
    for number in 0, 1:
        rig.add_base(base, f"{name}{number}", size_mib)
    return join(rig, name, [f"{name}0", f"{name}1"], has_superblock)


def export_filled(settings: Settings, rig: Rig, bdev: str) -> str:
    trid = rig.target.trid(rig.target.export(bdev))
    settings.fill(trid)
    return trid


@contextmanager
def wefts_of(settings: Settings) -> Iterator[dict[str, Rig]]:
    """For what SPDK lacks."""
    with rigs_of(settings) as rigs:
        yield {name: rig for name, rig in rigs.items() if rig.is_weft}
