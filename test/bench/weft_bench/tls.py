"""The host that connects over TLS, and its key."""

import base64
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOST_NQN = "nqn.2026-01.org.example:bench-tls-host"


@contextmanager
def key_file() -> Iterator[Path]:
    """A new key for SHA-256, which selects AES-128-GCM. Only its owner may read the file."""
    secret = os.urandom(32)
    encoded = base64.b64encode(secret + zlib.crc32(secret).to_bytes(4, "little"))
    with tempfile.NamedTemporaryFile(prefix="weft-bench-") as file:
        file.write(b"NVMeTLSkey-1:01:%s:" % encoded)
        file.flush()
        yield Path(file.name).absolute()
