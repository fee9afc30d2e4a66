"""Writes a volume store in SPDK's format."""

import itertools
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from pdu import digest

PAGE = 4096
DESCRIPTOR_ROOM = 4072
NO_PAGE = 0xFFFFFFFF
EXTENT_PAGE_CLUSTERS = 512
PAIRS_IN_A_DESCRIPTOR = 400
RUNS, ATTRIBUTE, FLAGS, INTERNAL_ATTRIBUTE, EXTENT_TABLE, EXTENT_PAGE = range(1, 7)


def descriptor(kind: int, body: bytes) -> bytes:
    return struct.pack("<BI", kind, len(body)) + body


def attribute(name: str, value: bytes, kind: int = ATTRIBUTE) -> bytes:
    return descriptor(kind, struct.pack("<HH", len(name), len(value)) + name.encode() + value)


def with_crc(page: bytes) -> bytes:
    start = page[: PAGE - 4].ljust(PAGE - 4, b"\0")
    return start + digest(start)


def runs_of(numbers: Iterable[int], *, merge: bool) -> Iterator[bytes]:
    """Pairs of a first number and a count, as many at a time as go in a descriptor. Holes always merge."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and (merge and number == sum(runs[-1]) if runs[-1][0] else number == 0):
            runs[-1][1] += 1
        else:
            runs.append([number, 1])
    for start in range(0, len(runs), PAIRS_IN_A_DESCRIPTOR):
        yield b"".join(struct.pack("<II", *run) for run in runs[start : start + PAIRS_IN_A_DESCRIPTOR])


@dataclass(eq=False)
class Blob:
    name: str
    page: int
    clusters: list[int]  # where each is on the disk; 0 for a hole
    thin: bool = True
    read_only: bool = False
    parent: "Blob | None" = None
    outside_parent: str | None = None
    has_table: bool = True
    clear_method: int = 0
    uuid: str = field(default_factory=lambda: str(uuid4()))
    more: list[bytes] = field(default_factory=list)  # further descriptors
    pages: list[int] = field(default_factory=list)  # once written: its chain, then its extent pages

    @property
    def id(self) -> int:
        return 1 << 32 | self.page

    def refer(self, name: str, other: "Blob") -> None:
        self.more.append(attribute(name, struct.pack("<Q", other.id), INTERNAL_ATTRIBUTE))

    def descriptors(self) -> Iterator[bytes]:
        features = self.thin | 2 | self.has_table << 2 | bool(self.outside_parent) << 3
        yield descriptor(FLAGS, struct.pack("<3Q", features, self.read_only, self.clear_method))
        yield attribute("name", self.name.encode(errors="surrogateescape") + b"\0")
        yield attribute("uuid", self.uuid.encode() + b"\0")
        if self.parent:
            yield attribute("SNAP", struct.pack("<Q", self.parent.id), INTERNAL_ATTRIBUTE)
        if self.outside_parent:
            yield attribute("EXTSNAP", self.outside_parent.encode() + b"\0", INTERNAL_ATTRIBUTE)
        yield from self.more


@dataclass
class SpdkStore:
    """Add volumes, and then write it. It is as a killed SPDK leaves it, unless it is `clean`."""

    size: int
    cluster_size: int = 4 << 20
    block_size: int = 512
    page_size: int = PAGE
    page_count: int = 0  # by default, one for each cluster
    name: str = "old"
    version: int = 3
    clean: bool = False

    def __post_init__(self) -> None:
        self.cluster_count = self.size // self.cluster_size
        self.page_count = self.page_count or self.cluster_count
        self.mask_pages = -(-(5 + -(-max(self.page_count, self.cluster_count) // 8)) // self.page_size)
        self.first_page = 1 + 3 * self.mask_pages
        self.metadata_clusters = -(-self.offset_of(self.page_count) // self.cluster_size)
        self.free = list(reversed(range(self.metadata_clusters, self.cluster_count)))
        self.own = Blob(self.name, 0, [], thin=False)
        self.volumes: list[Blob] = []

    def offset_of(self, page: int) -> int:
        return (self.first_page + page) * self.page_size

    def add(self, name: str, size: int, written: Iterable[int] | None = None, **fields: object) -> Blob:
        """`size` and `written` count clusters. It is thick unless `written` is given."""
        blob = Blob(name, len(self.volumes) + 1, [0] * size, thin=written is not None)
        vars(blob).update(fields)
        for position in range(size) if written is None else written:
            blob.clusters[position] = self.free.pop()
        self.volumes.append(blob)
        return blob

    def write(self, path: Path) -> None:
        """Writes only metadata, over whatever the file holds, and does not set the file's size."""
        path.touch()
        numbers = itertools.count(len(self.volumes) + 1)
        blobs = [self.own, *self.volumes]
        with path.open("r+b") as file:
            file.write(self._super_block())
            for blob in blobs:
                for number, page in self._pages_of(blob, numbers):
                    assert number < self.page_count, "the metadata pages have run out"
                    file.seek(self.offset_of(number))
                    file.write(page)
            for kind, used in enumerate(self._masks(blobs) if self.clean else []):
                length = self.cluster_count if kind == 1 else self.page_count
                bits = bytearray(-(-length // 8))
                for bit in used:
                    bits[bit // 8] |= 1 << bit % 8
                file.seek((1 + kind * self.mask_pages) * self.page_size)
                file.write(struct.pack("<BI", kind, length) + bits)

    def _masks(self, blobs: list[Blob]) -> list[Iterable[int]]:
        return [
            (page for blob in blobs for page in blob.pages),
            itertools.chain(range(self.metadata_clusters), *(blob.clusters for blob in blobs)),
            (blob.page for blob in blobs),
        ]

    def _super_block(self) -> bytes:
        masks = [(1 + kind * self.mask_pages, self.mask_pages) for kind in range(3)]
        block = b"SPDKBLOB" + struct.pack(
            "<3IQI", self.version, PAGE, self.clean, self.own.id, self.cluster_size
        )
        block += struct.pack("<6I16s", *masks[0], *masks[1], self.first_page, self.page_count, b"LVOLSTORE")
        if self.version >= 3:
            block += struct.pack("<2IQ2I", *masks[2], self.size, self.block_size, self.page_size)
        return with_crc(block)

    @staticmethod
    def _pages_of(blob: Blob, numbers: Iterator[int]) -> Iterator[tuple[int, bytes]]:
        def page(place: int, body: bytes, following: int) -> bytes:
            head = struct.pack("<QII", blob.id, place, 0)
            return with_crc(head + body.ljust(DESCRIPTOR_ROOM, b"\0") + struct.pack("<I", following))

        table = []
        for start in range(0, len(blob.clusters) if blob.has_table else 0, EXTENT_PAGE_CLUSTERS):
            part = blob.clusters[start : start + EXTENT_PAGE_CLUSTERS]
            table.append(next(numbers) if any(part) else 0)
            if table[-1]:
                body = struct.pack(f"<{1 + len(part)}I", start, *part)
                yield table[-1], page(0, descriptor(EXTENT_PAGE, body), NO_PAGE)
        if blob.has_table:
            size = struct.pack("<Q", len(blob.clusters))
            parts = list(runs_of(table, merge=False)) or [b""]
            extents = [descriptor(EXTENT_TABLE, size + runs) for runs in parts]
        else:
            extents = [descriptor(RUNS, runs) for runs in runs_of(blob.clusters, merge=True)]

        bodies = [b""]
        for item in [*blob.descriptors(), *extents]:
            if len(bodies[-1]) + len(item) > DESCRIPTOR_ROOM:
                bodies.append(b"")
            bodies[-1] += item
        chain = [blob.page, *itertools.islice(numbers, len(bodies) - 1)]
        for place, following in enumerate([*chain[1:], NO_PAGE]):
            yield chain[place], page(place, bodies[place], following)
        blob.pages = chain + [number for number in table if number]
