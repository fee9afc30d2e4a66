"""A store that version 1 of the format wrote must open for ever."""

import lzma
from pathlib import Path

from offline import check, close_disk, open_disk, read_by_dump
from target import KIB, MIB
from volumes import content_of

# The disk of a daemon that was killed at the end of HISTORY, with the default cluster size.
FIXTURE = Path(__file__).with_name("fixtures") / "volume-store-1.img.xz"
STORE_UUID = "4c1bc903-5d6e-4496-a2bd-be98b453d2ef"
UUIDS = {
    "disk": "d87b1276-d1b8-4f74-b552-c601e48dd65f",
    "thick": "41f7d59f-3693-4aa2-9ca0-c105664e5d39",
    "monday": "35ff2747-65ca-4781-aa36-179f2b9c5c08",
    "blank": "1da6a50a-9666-476c-ba24-fed1da288c65",
    "tuesday": "b42f2934-8609-4826-98d9-5c24449036cf",
    "copy": "e4cb5330-e1cb-4b50-ad05-2348ac30452d",
}

HISTORY = [
    ("create", "disk", 8 * MIB, True),
    ("create", "thick", 4 * MIB, False),
    ("write", "disk", 0, 4 * MIB),
    ("write", "disk", 5 * MIB + 512, 1024),
    ("write", "thick", 60 * KIB, 8 * KIB),
    ("snapshot", "disk", "monday"),
    ("write", "disk", 4 * KIB, 12 * KIB),
    ("deallocate", "disk", MIB - 8 * KIB, 200 * KIB),
    ("clone", "monday", "blank"),
    ("deallocate", "blank", 0, 4 * MIB),
    ("reopen",),  # what came before is in the checkpoint, and the rest is in the log
    ("snapshot", "disk", "deleted"),
    ("write", "disk", 8 * KIB, 512),
    ("snapshot", "disk", "tuesday"),
    ("delete", "deleted"),
    ("clone", "monday", "copy"),
    ("resize", "copy", 12 * MIB),
    ("write", "copy", 8 * MIB - 4 * KIB, 8 * KIB),
    ("deallocate", "copy", 2 * MIB, 4 * KIB),
    ("write", "disk", 3 * MIB, 68 * KIB),
]


def data_of(step, offset, length):
    return b"".join(f"{step:3} {at:11}\n".encode() * 32 for at in range(offset, offset + length, 512))


def expected_contents():
    volumes = {}
    for step, (action, *args) in enumerate(HISTORY):
        match action, *args:
            case "create", name, size, _:
                volumes[name] = bytearray(size)
            case "snapshot" | "clone", source, name:
                volumes[name] = volumes[source].copy()
            case "write", name, offset, length:
                volumes[name][offset : offset + length] = data_of(step, offset, length)
            case "deallocate", name, offset, length:
                volumes[name][offset : offset + length] = bytes(length)
            case "resize", name, size:
                volumes[name] = volumes[name].ljust(size, b"\0")
            case "delete", name:
                del volumes[name]
    return volumes


def test_version_1_keeps_every_byte(target, tmp_path):
    path, expected = tmp_path / "disk", expected_contents()
    path.write_bytes(lzma.decompress(FIXTURE.read_bytes()))

    def assert_dumped():
        dump = check(path, "--dump")
        assert (dump["store"]["name"], dump["store"]["uuid"]) == ("fixture", STORE_UUID)
        assert [(entry["name"], entry["uuid"]) for entry in dump["lvols"]] == list(UUIDS.items())
        assert {entry["name"]: entry["parent"] for entry in dump["lvols"] if "parent" in entry} == {
            "disk": "tuesday",
            "tuesday": "monday",
            "blank": "monday",
            "copy": "monday",
        }
        assert [entry["name"] for entry in dump["lvols"] if entry["is_snapshot"]] == ["monday", "tuesday"]
        assert not dump["lvols"][1]["is_thin_provisioned"]
        for entry in dump["lvols"]:
            assert read_by_dump(path, entry) == expected[entry["name"]], entry["name"]

    assert_dumped()
    open_disk(target, path)
    for name, content in expected.items():
        assert content_of(target, f"fixture/{name}") == content, name
    close_disk(target)
    assert_dumped()
