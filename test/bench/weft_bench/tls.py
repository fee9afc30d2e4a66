"""The host that connects over TLS, and its key."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weft_rpc.scratch import new_key

HOST_NQN = "nqn.2026-01.org.example:bench-tls-host"


@contextmanager
def key_file() -> Iterator[Path]:
    """A new key for SHA-256, which selects AES-128-GCM. Only its owner may read the file."""
    with tempfile.NamedTemporaryFile(prefix="weft-bench-") as file:
        file.write(new_key(is_secure=True))
        file.flush()
        yield Path(file.name).absolute()
