"""Keys, and NVMe's derivation of TLS keys from them, worked out here without the target's code."""

import base64
import hashlib
import hmac
import random
import struct
import zlib
from pathlib import Path

from target import Target

HASHES = {1: "sha256", 2: "sha384", 3: "sha512"}


def _interchange(prefix: str, seed: int, hash_id: int, size: int) -> str:
    secret = random.Random(seed).randbytes(size)
    checked = secret + struct.pack("<I", zlib.crc32(secret))
    return f"{prefix}:{hash_id:02}:{base64.b64encode(checked).decode()}:"


def dhchap_key(seed: int, hash_id: int = 0, size: int = 32) -> str:
    return _interchange("DHHC-1", seed, hash_id, size)


def tls_key(seed: int, hash_id: int = 1) -> str:
    return _interchange("NVMeTLSkey-1", seed, hash_id, 48 if hash_id == 2 else 32)


def parse(key: str) -> tuple[str | None, bytes]:
    """The name of its hash, if it has one, and its secret."""
    _, hash_id, encoded, _ = key.split(":")
    return HASHES.get(int(hash_id)), base64.b64decode(encoded)[:-4]


def write_key(path: Path, key: str) -> Path:
    path.touch(0o600)
    path.write_text(key + "\n")
    return path


def add_key(target: Target, name: str, key: str) -> str:
    path = write_key(target.daemon.directory / f"{name}.key", key)
    target.rpc("keyring_file_add_key", name=name, path=str(path))
    return name


def expand_label(hash_name: str, secret: bytes, label: str, context: str, size: int) -> bytes:
    fields = (f"tls13 {label}".encode(), context.encode())
    info = struct.pack(">H", size) + b"".join(bytes([len(field)]) + field for field in fields)
    return hmac.digest(secret, info + b"\1", hash_name)[:size]


def _expand(hash_name: str, key: bytes, label: str, context: str) -> bytes:
    size = hashlib.new(hash_name).digest_size
    return expand_label(hash_name, hmac.digest(bytes(size), key, hash_name), label, context, size)


def retained_psk(key: str, hostnqn: str) -> bytes:
    hash_name, secret = parse(key)
    assert hash_name
    return _expand(hash_name, secret, "HostNQN", hostnqn)


def tls_psk(key: str, hostnqn: str, subnqn: str, version: int) -> tuple[str, bytes]:
    """The identity, and the key that goes with it."""
    hash_name, _ = parse(key)
    assert hash_name
    suite = "01" if hash_name == "sha256" else "02"
    retained = retained_psk(key, hostnqn)
    identity = context = f"NVMe{version}R{suite} {hostnqn} {subnqn}"
    if version:
        mac = hmac.digest(retained, f"{hostnqn} {subnqn} NVMe-over-Fabrics".encode(), hash_name)
        identity += " " + base64.b64encode(mac).decode()
        context = f"{suite} {base64.b64encode(mac).decode()}"
    return identity, _expand(hash_name, retained, "nvme-tls-psk", context)
