"""A JSON-RPC client that shares no code with scripts/rpc.py."""

import json
import socket
from pathlib import Path
from typing import Any, Self

from waiting import DEADLINE


class RpcError(Exception):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(json.dumps(error))
        self.code: int = error["code"]
        self.message: str = error["message"]
        self.data: Any = error.get("data")


class RpcConnection:
    """One connection to the control socket. `send` and `receive` are for tests of the framing itself."""

    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(DEADLINE)
        self._lines = self.socket.makefile("rb")
        self._last_id = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def send(self, text: bytes) -> None:
        self.socket.sendall(text)

    def receive(self) -> Any:
        """The next reply, decoded. Raises EOFError once the daemon has closed the connection."""
        line = self._lines.readline()
        if not line:
            raise EOFError("the daemon closed the RPC connection")
        return json.loads(line.decode("ascii"))

    def call(self, method: str, /, **params: Any) -> Any:
        self._last_id += 1
        request: dict[str, Any] = {"jsonrpc": "2.0", "id": self._last_id, "method": method}
        if params:
            request["params"] = params
        self.send(json.dumps(request).encode())
        reply = self.receive()
        assert reply["id"] == self._last_id, reply
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]
