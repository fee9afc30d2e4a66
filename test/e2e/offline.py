"""For tests that make, damage and check a volume store's disk while no daemon has it."""

import json

from tools import run

SOUND, REPAIRED, DAMAGED, FAILED, USAGE = 0, 1, 4, 8, 16


def check(path, *flags, status=SOUND):
    return json.loads(run("bin/lvol_check", "--json", *flags, path, status=status).stdout)


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def read_by_dump(path, volume, outside=b""):
    """What the checker says that one of the volumes of its dump holds."""
    content = bytearray(volume["size"])
    disk = path.read_bytes()
    for part in volume["ranges"]:
        source, start = (disk, part["disk_offset"]) if part["source"] == "disk" else (outside, part["offset"])
        content[part["offset"] : part["offset"] + part["length"]] = source[start : start + part["length"]]
    return bytes(content)


def open_disk(target, path, name="disk", block_size=512, **options):
    target.rpc("bdev_aio_create", name=name, filename=str(path), block_size=block_size, **options)


def close_disk(target, name="disk"):
    target.rpc("bdev_aio_delete", name=name)
