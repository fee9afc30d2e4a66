"""Damaged metadata, as the offline checker and the daemon see it."""

import os
import re
import struct

import pytest

from jsonrpc import RpcError
from offline import DAMAGED, FAILED, REPAIRED, USAGE, check, close_disk, open_disk, patch, read_by_dump
from pdu import digest
from target import KIB, MIB
from tools import run
from volumes import attach, content_of
from waiting import wait_until

pytestmark = pytest.mark.no_tsan("they are about what is on the disk, and do one thing at a time")

BLOCK, CHUNK = 4 * KIB, 16 * KIB  # a chunk is so small because a cluster is
WIDE = 12 * MIB


def block_of(name, offset):
    return f"{name:8}{offset:24}".encode() * (BLOCK // 32)


class Sample:
    """A closed store with several pages of maps in its checkpoint, and some records in its log."""

    def __init__(self, target, path):
        self.target, self.path = target, path
        self.contents = {"wide": bytearray(WIDE), "late": bytearray(MIB)}
        path.touch()
        os.truncate(path, 20 * MIB)
        open_disk(target, path)
        target.rpc("bdev_lvol_create_lvstore", bdev_name="disk", lvs_name="store", cluster_sz=CHUNK)
        self._add("wide", range(0, WIDE, CHUNK))
        self._reopen()
        self._add("late", [0, 5 * BLOCK])
        close_disk(target)
        self.image = path.read_bytes()

    def _add(self, name, offsets):
        size = len(self.contents[name])
        self.target.rpc("bdev_lvol_create", lvs_name="store", lvol_name=name, size=size, thin_provision=True)
        guest = attach(self.target, f"store/{name}")
        for offset in offsets:
            self.contents[name][offset : offset + BLOCK] = block_of(name, offset)
            guest.write(offset, block_of(name, offset))

    def _reopen(self):
        close_disk(self.target)
        self.open_and_await_checkpoint()

    def open_and_await_checkpoint(self):
        def second_super_block():
            with self.path.open("rb") as file:
                return os.pread(file.fileno(), 512, 64 * KIB)

        before = second_super_block()
        open_disk(self.target, self.path)
        wait_until(lambda: second_super_block() != before, "a new checkpoint")

    def places(self, part):
        """Where the two copies of a part of the metadata begin."""
        log_chunks, _, log_start, _, _, catalog_pages, _, *index = struct.unpack_from(
            "<I4Q4I", self.image, 124
        )

        def listed(offset):
            chunks = struct.unpack_from("<II", self.image, index[0] * CHUNK + 40 + offset // CHUNK * 8)
            return [chunk * CHUNK + offset % CHUNK for chunk in chunks]

        return {
            "super block": [0, 64 * KIB],
            "index": [chunk * CHUNK for chunk in index],
            "catalog": listed(log_chunks * CHUNK),
            "map": listed(log_chunks * CHUNK + (catalog_pages + 1) * BLOCK),
            "log": listed((log_start + 1) * 32 % (log_chunks * CHUNK)),
        }[part]

    def damage(self, part, *copies):
        patch(self.path, 0, self.image)
        for copy in copies:
            offset = self.places(part)[copy] + 20
            patch(self.path, offset, bytes([self.image[offset] ^ 1]))

    def dumped(self, status=0):
        return {entry["name"]: entry for entry in check(self.path, "--dump", status=status)["lvols"]}

    def assert_whole(self):
        assert {
            name: read_by_dump(self.path, entry) for name, entry in self.dumped().items()
        } == self.contents

    def assert_kept_from_a_new_store(self):
        with pytest.raises(RpcError, match="store"):
            self.target.rpc("bdev_lvol_create_lvstore", bdev_name="disk", lvs_name="new")


@pytest.fixture
def sample(target, tmp_path):
    return Sample(target, tmp_path / "disk")


PARTS = {
    "super block": "the super block",
    "index": "index page 0",
    "catalog": "checkpoint page 0",
    "map": "checkpoint page 2",
    "log": "the log",
}


@pytest.mark.parametrize("copy", [0, 1])
def test_one_damaged_copy_is_repaired(sample, copy):
    for part, name in PARTS.items():
        complaint = f"the {['first', 'second'][copy]} copy of {name} is damaged"
        sample.damage(part, copy)
        before = sample.path.read_bytes()
        found = check(sample.path, status=DAMAGED)
        assert found["verdict"] == "repairable"
        assert [(complaint in entry["text"], entry["is_lost"]) for entry in found["problems"]] == [
            (True, False)
        ]
        assert sample.path.read_bytes() == before
        assert check(sample.path, "--repair", status=REPAIRED)["verdict"] == "repaired"
        sample.assert_whole()

        sample.damage(part, copy)
        sample.open_and_await_checkpoint()
        assert content_of(sample.target, "store/late") == sample.contents["late"]
        close_disk(sample.target)
        sample.assert_whole()
        if copy == 0:
            sample.target.daemon.wait_for_log(complaint)


def test_a_lost_page_of_a_map_fails_only_its_range(sample, target):
    sample.damage("map", 0, 1)
    (lost,) = (part for part in sample.dumped(DAMAGED)["wide"]["ranges"] if part["source"] == "lost")
    start, end = lost["offset"], lost["offset"] + lost["length"]
    assert 0 < start < end < WIDE
    complaint = f"volume wide has lost the map of bytes {start} to {end - 1}"
    assert complaint in run("bin/lvol_check", sample.path, status=DAMAGED).stdout

    open_disk(target, sample.path)
    target.daemon.wait_for_log(complaint)
    assert [entry["is_damaged"] for entry in target.rpc("bdev_lvol_get_lvols")] == [True, False]
    sample.assert_kept_from_a_new_store()
    wide = attach(target, "store/wide")
    assert wide.read(0, start) == sample.contents["wide"][:start]
    assert wide.read(end, WIDE - end) == sample.contents["wide"][end:]
    assert content_of(target, "store/late") == sample.contents["late"]
    for offset in start, end - BLOCK:
        assert wide.queue.status(wide.namespace.read(offset // 512, 1))
    wide.write(start, b"n" * BLOCK)
    assert wide.read(start, BLOCK) == b"n" * BLOCK
    close_disk(target)

    # A repair cannot make the loss look like zeroes.
    assert check(sample.path, "--repair", status=DAMAGED)["verdict"] == "damaged"
    rest = {"offset": start + BLOCK, "length": end - start - BLOCK, "source": "lost"}
    assert rest in sample.dumped(DAMAGED)["wide"]["ranges"]


def test_a_lost_page_of_the_catalog_costs_names_but_no_data(sample, target):
    sample.damage("catalog", 0, 1)
    found = check(sample.path, "--repair", status=DAMAGED | REPAIRED)
    assert "with the names of some volumes" in found["problems"][0]["text"]
    open_disk(target, sample.path)
    sample.assert_kept_from_a_new_store()
    nameless, late = target.rpc("bdev_lvol_get_lvols")
    assert re.fullmatch("lost-.*", nameless["name"])
    assert content_of(target, late["alias"]) == sample.contents["late"]
    guest = attach(target, nameless["alias"])
    for offset in range(0, WIDE, 17 * CHUNK):
        assert guest.read(offset, BLOCK) == block_of("wide", offset)


def test_a_store_that_cannot_be_opened_is_named_and_left_alone(sample, target):
    for part, complaint in [
        ("super block", "neither of its super blocks is sound"),
        ("index", "both copies of index page 0 are lost"),
        ("log", "both copies of its log are lost at record"),
    ]:
        sample.damage(part, 0, 1)
        before = sample.path.read_bytes()
        assert complaint in check(sample.path, "--repair", "--dump", status=DAMAGED)["problems"][0]["text"]
        open_disk(target, sample.path)
        target.daemon.wait_for_log(complaint)
        assert target.rpc("bdev_lvol_get_lvstores") == []
        sample.assert_kept_from_a_new_store()
        close_disk(target)
        assert sample.path.read_bytes() == before


def test_only_the_checker_brings_back_an_overwritten_first_block(sample, target):
    patch(sample.path, 0, bytes(BLOCK))
    open_disk(target, sample.path)
    assert target.rpc("bdev_lvol_get_lvstores") == []
    sample.assert_kept_from_a_new_store()
    close_disk(target)
    check(sample.path, "--repair", status=REPAIRED)
    sample.assert_whole()


def test_a_later_format_is_not_taken_for_damage(sample):
    block = sample.image[:8] + struct.pack("<II", 2, 0) + sample.image[16:512]
    for offset in sample.places("super block"):
        patch(sample.path, offset, block[:12] + digest(block) + block[16:])
    before = sample.path.read_bytes()
    assert "has format 2" in run("bin/lvol_check", "--repair", sample.path, status=FAILED).stderr
    assert sample.path.read_bytes() == before


def test_a_disk_in_use_is_refused_and_a_sound_one_is_not_written(sample, target):
    assert check(sample.path, "--repair") == {"problems": [], "verdict": "sound"}
    assert sample.path.read_bytes() == sample.image
    open_disk(target, sample.path)
    for flags in [], ["--repair"]:
        refusal = run("bin/lvol_check", *flags, sample.path, status=FAILED).stderr
        assert f"is in use by another target, process {target.daemon.pid}" in refusal
        assert refusal.endswith("stop that target, or delete its bdev\n")


def test_the_dump_as_text(sample):
    late = sample.dumped()["late"]
    first, second = (part["disk_offset"] for part in late["ranges"])
    lines = run("bin/lvol_check", "--dump", sample.path).stdout.splitlines()
    assert re.fullmatch(
        r"store store, \S+, in weft's format: blocks of 512 bytes, .* of 16384 bytes, \d+ free", lines[0]
    )
    assert lines[-4:] == [
        f"volume late, {late['uuid']}: 1048576 bytes, 32768 its own, thin",
        f"  0 +4096: disk {first}",
        f"  20480 +4096: disk {second}",
        "The store is sound.",
    ]


def test_what_is_no_store(tmp_path):
    path = tmp_path / "disk"
    assert "No such file" in run("bin/lvol_check", path, status=FAILED).stderr
    for size in 512, MIB:
        path.write_bytes(b"x" * size)
        assert (
            f"{path} holds no volume store" in run("bin/lvol_check", "--repair", path, status=FAILED).stderr
        )
        assert path.read_bytes() == b"x" * size
    assert check(path, status=FAILED) == {"problems": [], "verdict": "failed"}
    for arguments in [], [path, path], ["--mend", path]:
        run("bin/lvol_check", *arguments, status=USAGE)
