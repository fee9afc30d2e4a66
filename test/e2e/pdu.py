"""The framing of NVMe/TCP: builds a host's PDUs, and takes a controller's apart with every check."""

import struct
from dataclasses import dataclass
from enum import IntEnum

HEADER_DIGEST = 1 << 0
DATA_DIGEST = 1 << 1
LAST = 1 << 2
SUCCESS = 1 << 3

COMMON_HEADER = struct.Struct("<BBBBI")


class Type(IntEnum):
    IC_REQ = 0x00
    IC_RESP = 0x01
    H2C_TERM_REQ = 0x02
    C2H_TERM_REQ = 0x03
    CAPSULE_CMD = 0x04
    CAPSULE_RESP = 0x05
    H2C_DATA = 0x06
    C2H_DATA = 0x07
    R2T = 0x09


class Fatal(IntEnum):
    """The reason in a termination request."""

    INVALID_HEADER_FIELD = 1
    SEQUENCE_ERROR = 2
    HEADER_DIGEST_ERROR = 3
    OUT_OF_RANGE = 4
    LIMIT_EXCEEDED = 5
    UNSUPPORTED_PARAMETER = 6


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def digest(data: bytes) -> bytes:
    """CRC32C, in wire order."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[crc & 0xFF ^ byte] ^ crc >> 8
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


@dataclass(frozen=True)
class Pdu:
    type: Type
    flags: int
    fields: bytes  # the header after its common part
    data: bytes


@dataclass(frozen=True)
class Framing:
    """What a host asks for in its ICReq."""

    header_digest: bool = False
    data_digest: bool = False
    hpda: int = 0

    @property
    def digest_flags(self) -> int:
        return self.header_digest * HEADER_DIGEST | self.data_digest * DATA_DIGEST

    def ic_req(self) -> bytes:
        return PLAIN.encode(Type.IC_REQ, struct.pack("<HBBI112x", 0, self.hpda, self.digest_flags, 0))

    def capsule(self, entry: bytes, data: bytes = b"") -> bytes:
        return self.encode(Type.CAPSULE_CMD, entry, data)

    def h2c_data(self, cid: int, tag: int, offset: int, data: bytes, *, last: bool = True) -> bytes:
        fields = struct.pack("<HHII4x", cid, tag, offset, len(data))
        return self.encode(Type.H2C_DATA, fields, data, LAST if last else 0)

    def encode(self, kind: int, fields: bytes, data: bytes = b"", flags: int = 0) -> bytes:
        flags |= self._digests_of(bool(data))
        hlen = COMMON_HEADER.size + len(fields)
        header_end = hlen + 4 * self.header_digest
        body = data + digest(data) if flags & DATA_DIGEST else data
        pdo = header_end if data else 0
        header = COMMON_HEADER.pack(kind, flags, hlen, pdo, header_end + len(body)) + fields
        return header + (digest(header) if self.header_digest else b"") + body

    def decode(self, raw: bytes) -> Pdu:
        kind, flags, hlen, pdo, plen = COMMON_HEADER.unpack_from(raw)
        assert hlen == (128 if kind == Type.IC_RESP else 24), f"HLEN {hlen} in a PDU of type {kind}"
        fields = raw[COMMON_HEADER.size : hlen]

        if kind == Type.IC_RESP:
            assert (flags, pdo, plen) == (0, 0, hlen)
            return Pdu(Type(kind), flags, fields, b"")
        if kind == Type.C2H_TERM_REQ:
            assert (flags, pdo) == (0, 0) and hlen < plen <= 152
            return Pdu(Type(kind), flags, fields, raw[hlen:])

        header_end = hlen + 4 * self.header_digest
        assert not self.header_digest or raw[hlen:header_end] == digest(raw[:hlen]), "bad header digest"
        if kind in (Type.CAPSULE_RESP, Type.R2T):
            assert (flags, pdo, plen) == (self._digests_of(False), 0, header_end)
            return Pdu(Type(kind), flags, fields, b"")

        assert kind == Type.C2H_DATA, f"a controller cannot send PDU type {kind}"
        assert flags & ~(LAST | SUCCESS) == self._digests_of(True)
        assert pdo == header_end + -header_end % (4 * (self.hpda + 1)), f"PDO {pdo} with HPDA {self.hpda}"
        assert not any(raw[header_end:pdo]), "the padding is not zero"
        data = raw[pdo : plen - 4 * self.data_digest]
        assert not self.data_digest or raw[-4:] == digest(data), "bad data digest"
        return Pdu(Type(kind), flags, fields, data)

    def _digests_of(self, has_data: bool) -> int:
        return self.digest_flags if has_data else self.digest_flags & HEADER_DIGEST


PLAIN = Framing()
DIGESTS = Framing(header_digest=True, data_digest=True)
