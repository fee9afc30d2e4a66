"""JSON-RPC over the target's Unix socket."""

import json
import socket
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

RETRY_INTERVAL = 0.2


class CommandError(Exception):
    """A failure to show to the user as it is."""


class RefusedError(CommandError):
    """The target answered, with an error."""


def describe_refusal(method: str, error: dict[str, Any]) -> str:
    reason = f": {error['data']}" if error.get("data") else ""
    return f"{method} failed{reason} ({error['message']}, code {error['code']})"


class Client(ABC):
    def __init__(self) -> None:
        self._last_id = 0

    def call(self, method: str, params: Any = None) -> Any:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "method": method, "id": self._last_id}
        return self._exchange(request | {"params": params} if params else request)

    @abstractmethod
    def _exchange(self, request: dict[str, Any]) -> Any:
        """Returns the request's result."""

    @abstractmethod
    def close(self) -> None: ...


class DryRunClient(Client):
    """Shows requests instead of sending them. Every result is None."""

    def _exchange(self, request: dict[str, Any]) -> None:
        print("Request:\n" + json.dumps(request, indent=2))

    def close(self) -> None:
        pass


class SocketClient(Client):
    def __init__(self, path: str, timeout: float, retries: int, verbose: bool) -> None:
        super().__init__()
        self._timeout = timeout
        self._verbose = verbose
        self._socket = _connect(path, retries)
        self._socket.settimeout(timeout)
        self._replies = self._socket.makefile("rb")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def _trace(self, label: str, text: str) -> None:
        if self._verbose:
            print(f"{label}: {text.rstrip()}", file=sys.stderr)

    def _converse(self, text: str) -> bytes:
        """Returns the reply's line, which is incomplete if the target closed the connection."""
        with suppress(ConnectionError):  # The target may have said why before it closed.
            self._socket.sendall(text.encode())
        try:
            return self._replies.readline()
        except ConnectionError:
            return b""

    def _exchange(self, request: dict[str, Any]) -> Any:
        method, text = request["method"], json.dumps(request)
        self._trace("request", text)
        try:
            line = self._converse(text)
        except TimeoutError:
            raise CommandError(
                f"{method} was not answered within {self._timeout:g} s and may still take effect; "
                "-t, before the command, sets the time"
            ) from None
        if not line.endswith(b"\n"):
            if method == "spdk_kill_instance":
                return True
            raise CommandError(f"the target closed the connection without answering {method}")
        self._trace("reply", line.decode(errors="replace"))
        return _result_of(method, line)


def _result_of(method: str, line: bytes) -> Any:
    try:
        reply = json.loads(line)
        if "error" in reply:
            raise RefusedError(describe_refusal(method, reply["error"]))
        return reply["result"]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise CommandError(f"the answer to {method} is not JSON-RPC: {line[:80]!r}") from None


def _connect(path: str, retries: int) -> socket.socket:
    while True:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(path)
        except OSError as error:
            connection.close()
            if retries <= 0:
                advice = (
                    "only the user that runs the target may use it"
                    if isinstance(error, PermissionError)
                    else "start nvmf_tgt, or name its socket with -s"
                )
                raise CommandError(f"cannot connect to {path}: {error.strerror or error}; {advice}") from None
        else:
            return connection
        retries -= 1
        time.sleep(RETRY_INTERVAL)
