"""Reads and writes a handover's parcels, from doc/handover-format.md alone."""

import fcntl
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass

MAGIC = b"weft handover"
HEADER = struct.Struct("<16sII")
FIELD = struct.Struct("<BBI")
NOTE, NUMBER, TEXT, BYTES, DESCRIPTOR = range(1, 6)


@dataclass(frozen=True)
class Descriptor:
    index: int


class Note(list):
    """Its fields in order, each [name, value]."""

    def all(self, name):
        return [value for each, value in self if each == name]

    def get(self, name, default=0):
        return next(iter(self.all(name)), default)

    def set(self, name, value):
        self[:] = [field for field in self if field[0] != name] + [[name, value]]

    def walk(self, path="") -> Iterator[tuple[str, list]]:
        """Every field that is not a note, with its path."""
        for field in self:
            if isinstance(field[1], Note):
                yield from field[1].walk(f"{path}{field[0]}/")
            else:
                yield path + field[0], field


def _decode_fields(raw):
    note, at = Note(), 0
    while at < len(raw):
        kind, name_size, size = FIELD.unpack_from(raw, at)
        start = at + FIELD.size + name_size
        name, value, at = raw[at + FIELD.size : start].decode(), raw[start : start + size], start + size
        number = int.from_bytes(value[:8], "little")
        if kind == NOTE:
            value = _decode_fields(value)
        elif kind == TEXT:
            value = value[:-1].decode(errors="surrogateescape")
        elif kind != BYTES:
            value = {NUMBER: number, DESCRIPTOR: Descriptor(number)}[kind]
        note.append([name, value])
    return note


def _encode_value(value):
    if isinstance(value, Note):
        return NOTE, _encode_fields(value)
    if isinstance(value, Descriptor):
        return DESCRIPTOR, value.index.to_bytes(4, "little")
    if isinstance(value, str):
        return TEXT, value.encode(errors="surrogateescape") + b"\0"
    return (BYTES, value) if isinstance(value, bytes) else (NUMBER, value.to_bytes(8, "little"))


def _encode_fields(note):
    pieces = []
    for name, value in note:
        kind, raw = _encode_value(value)
        pieces += [FIELD.pack(kind, len(name), len(raw)), name.encode(), raw]
    return b"".join(pieces)


def decode(raw):
    magic, version, size = HEADER.unpack_from(raw)
    assert (magic.rstrip(b"\0"), version) == (MAGIC, 1)
    return _decode_fields(raw[HEADER.size : size])


def encode(note, version=1):
    body = _encode_fields(note)
    return HEADER.pack(MAGIC, version, HEADER.size + len(body)) + body


def read_file(descriptor):
    return os.pread(descriptor, HEADER.unpack(os.pread(descriptor, HEADER.size, 0))[2], 0)


def make_file(raw):
    descriptor = os.memfd_create("parcel", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
    os.write(descriptor, raw)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
    return descriptor
