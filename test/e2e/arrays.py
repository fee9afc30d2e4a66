"""What the tests of arrays and mirrors share."""

import os
import random
import uuid

from target import KIB, MIB, NQN
from waiting import wait_for_value, wait_until

EMPTY = "removed_base_bdev_1"
NIL = "00000000-0000-0000-0000-000000000000"
SIZE = 8 * MIB


def data(seed, size=64 * KIB):
    return random.Random(seed).randbytes(size)


def create(target, bases, level="raid1", name="R", **options):
    strip = {} if level == "raid1" else {"strip_size_kb": 4}
    target.rpc("bdev_raid_create", name=name, raid_level=level, base_bdevs=bases, **strip | options)
    return name


def array(target, name="R"):
    return {each["name"]: each for each in target.rpc("bdev_raid_get_bdevs", category="all")}.get(name)


def states(target, name="R"):
    return [slot["state"] for slot in array(target, name)["base_bdevs_list"]]


def names(target, name="R"):
    return [slot["name"] for slot in array(target, name)["base_bdevs_list"]]


def wait_for_states(target, *expected):
    wait_for_value(lambda: array(target) and states(target), list(expected))


def settle(target, count=2):
    """Until all bases are in sync and agree."""
    wait_for_states(target, *["in_sync"] * count)
    wait_until(lambda: "check" not in array(target), "the resync to end")


def open_file(target, name, size=SIZE, **options):
    """Makes the file only if it is not there."""
    if not target.file_of(name).exists():
        target.file_of(name).touch()
        os.truncate(target.file_of(name), size)
    # As a script or a saved state may, this gives a file that is made again the UUID of the old one.
    options = {"uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, name)), "block_size": 512} | options
    target.rpc("bdev_aio_create", name=name, filename=str(target.file_of(name)), **options)
    return name


def open_files(target, *files, size=SIZE):
    return [open_file(target, name, size) for name in files]


def stored(target, name, offset=0, length=64 * KIB):
    with target.file_of(name).open("rb") as file:
        file.seek(offset)
        return file.read(length)


def patch(target, name, offset, content):
    with target.file_of(name).open("r+b") as file:
        file.seek(offset)
        file.write(content)


def start_afresh(target):
    """Kills a target that saves no state, and gives the next one only its empty subsystem."""
    target.daemon.kill()
    target.restart()
    target.rpc("nvmf_create_transport", trtype="TCP")
    target.add_subsystem(NQN, target.address)


def ledgers(directory):
    return sorted((directory / "mirrors").glob("*.ledger"))
