"""Backup files, and the batches that they share with the target's streams: see doc/backup-format.md."""

import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple
from uuid import UUID

from .client import CommandError

MAGIC = b"WEFTBACK"
VERSION = 1
BATCH_RANGES_MAX = 256
BATCH_BYTES_MAX = 1 << 20
RANGE_ALIGN = 4096

PREAMBLE = struct.Struct("<8sI")
HEADER = struct.Struct("<IQ16s16s128s")
COUNT = CHECKSUM = struct.Struct("<I")
RANGE = struct.Struct("<QQQ")


class Range(NamedTuple):
    offset: int
    length: int
    zero: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.length


def data_bytes(ranges: list[Range]) -> int:
    return sum(each.length for each in ranges if not each.zero)


def encode_ranges(ranges: list[Range]) -> bytes:
    return COUNT.pack(len(ranges)) + b"".join(RANGE.pack(*each) for each in ranges)


@dataclass(frozen=True)
class Header:
    block_size: int
    size: int
    snapshot: UUID
    since: UUID | None  # None in a full backup
    name: str  # the snapshot's at the time, for people


class Writer:
    def __init__(self, file: BinaryIO, header: Header) -> None:
        self._file = file
        self._checksum = 0
        since = header.since.bytes if header.since else b""
        fields = (header.block_size, header.size, header.snapshot.bytes, since, header.name.encode())
        self._write_checked(PREAMBLE.pack(MAGIC, VERSION), HEADER.pack(*fields))

    def _write_checked(self, *parts: bytes | memoryview) -> None:
        for part in parts:
            self._checksum = zlib.crc32(part, self._checksum)
            self._file.write(part)
        self._file.write(CHECKSUM.pack(self._checksum))

    def add(self, ranges: list[Range], pieces: list[memoryview]) -> None:
        self._write_checked(encode_ranges(ranges), *pieces)

    def finish(self) -> None:
        self.add([], [])


class Reader:
    """Hands out nothing that it has not checked."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.path = os.fsdecode(file.name)
        self._checksum = 0
        self.header = self._read_header()
        self._start = file.tell(), self._checksum

    def _damaged(self, why: str) -> CommandError:
        return CommandError(f"{self.path} is damaged before byte {self._file.tell()}: {why}")

    def _read_exactly(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise CommandError(f"{self.path} is cut short: it ends at byte {self._file.tell()}")
        return data

    def _read(self, size: int) -> bytes:
        data = self._read_exactly(size)
        self._checksum = zlib.crc32(data, self._checksum)
        return data

    def _check(self) -> None:
        if self._read_exactly(CHECKSUM.size) != CHECKSUM.pack(self._checksum):
            raise self._damaged("a checksum is wrong")

    def _read_header(self) -> Header:
        if not self._file.seekable():
            raise CommandError(
                f"{self.path} is a pipe, but a backup is read twice: to check it, and to use it"
            )
        magic, version = PREAMBLE.unpack(self._read(PREAMBLE.size))
        if magic != MAGIC:
            raise CommandError(f"{self.path} is not a backup of weft's")
        if version != VERSION:
            raise CommandError(
                f"{self.path} has format version {version}, and this weft reads only {VERSION}"
            )
        block_size, size, snapshot, since, name = HEADER.unpack(self._read(HEADER.size))
        self._check()
        if size % RANGE_ALIGN:
            raise self._damaged("its size is not a multiple of 4 KiB")
        older = UUID(bytes=since) if any(since) else None
        return Header(
            block_size, size, UUID(bytes=snapshot), older, name.rstrip(b"\0").decode(errors="replace")
        )

    def _read_ranges(self, start: int) -> list[Range]:
        [count] = COUNT.unpack(self._read(COUNT.size))
        if count > BATCH_RANGES_MAX:
            raise self._damaged("a batch has too many ranges")
        ranges = list(map(Range._make, RANGE.iter_unpack(self._read(count * RANGE.size))))
        for offset, length, kind in ranges:
            if kind > 1 or (offset | length) % RANGE_ALIGN or not start <= offset < offset + length:
                raise self._damaged("a range is malformed or out of order")
            start = offset + length
        if start > self.header.size or data_bytes(ranges) > BATCH_BYTES_MAX:
            raise self._damaged("a range is too long")
        return ranges

    def batches(self) -> Iterator[tuple[list[Range], bytes]]:
        """From the first, each time. The file is known to be whole only when they have run out."""
        position, self._checksum = self._start
        self._file.seek(position)
        start = 0
        while ranges := self._read_ranges(start):
            data = self._read(data_bytes(ranges))
            self._check()
            yield ranges, data
            start = ranges[-1].end
        self._check()
        if self._file.read(1):
            raise self._damaged("something follows its end")


def check_chain(readers: list[Reader]) -> None:
    """A full backup, and then increments that each go on from the one before."""
    for previous, reader in zip([None, *readers], readers, strict=False):
        since = reader.header.since
        if since == (previous and previous.header.snapshot):
            continue
        if not since:
            raise CommandError(f"{reader.path} is a full backup, so it can only come first")
        holders = [each.path for each in readers if each.header.snapshot == since]
        advice = (
            f"put it right after {holders[0]}" if holders else "no file that was given holds that snapshot"
        )
        raise CommandError(f"{reader.path} holds the changes since snapshot {since}: {advice}")
