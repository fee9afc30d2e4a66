"""JSON-RPC over the target's Unix socket."""

import json
import re
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

RETRY_INTERVAL = 0.2

# A crypto key, and a piece of a configuration file, which may hold one.
SECRET = re.compile(r'("(?:key2?|data)": ?")[\w+/=]+(?=")')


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

    def _request(self, method: str, params: Any) -> dict[str, Any]:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "method": method, "id": self._last_id}
        return request | {"params": params} if params else request

    def call(self, method: str, params: Any = None) -> Any:
        return self._exchange(self._request(method, params))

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


class Stream:
    """The socket on which a call moves its data. EOFError means that the target has closed it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive_into(self, room: memoryview) -> None:
        while room:
            if not (count := self._socket.recv_into(room)):
                raise EOFError
            room = room[count:]


class SocketClient(Client):
    def __init__(self, path: str, timeout: float, retries: int, verbose: bool) -> None:
        super().__init__()
        self._path = path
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
            shown = SECRET.sub(r"\1(not shown)", text.rstrip())
            print(f"{label}: {shown}", file=sys.stderr)

    @contextmanager
    def _in_time(self, method: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise CommandError(
                f"{method} was not answered within {self._timeout:g} s and may still take effect; "
                "-t, before the command, sets the time"
            ) from None

    def _send(self, request: dict[str, Any], enclosed: socket.socket | None = None) -> None:
        text = json.dumps(request)
        self._trace("request", text)
        with suppress(ConnectionError):  # The target may have said why before it closed.
            sent = socket.send_fds(self._socket, [text.encode()], [enclosed.fileno()]) if enclosed else 0
            self._socket.sendall(text.encode()[sent:])

    def _exchange(self, request: dict[str, Any]) -> Any:
        with self._in_time(request["method"]):
            self._send(request)
            return self._receive(request["method"])

    @contextmanager
    def stream(self, method: str, params: Any) -> Iterator[Stream]:
        """The call runs on a connection of its own while the block does, and must then succeed."""
        ours, theirs = socket.socketpair()
        caller = SocketClient(self._path, self._timeout, 0, self._verbose)
        with ours, closing(caller), self._in_time(method):
            with theirs:
                caller._send(self._request(method, params), theirs)
            caller._socket.shutdown(socket.SHUT_WR)  # so that even a refusal ends by closing the stream
            ours.settimeout(self._timeout)
            try:
                yield Stream(ours)
            except (ConnectionError, EOFError):
                caller._receive(method)
                raise CommandError(f"the target ended {method} early") from None
            caller._receive(method)

    def _receive(self, method: str) -> Any:
        try:
            line = self._replies.readline()
        except ConnectionError:
            line = b""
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
