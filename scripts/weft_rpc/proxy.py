"""JSON-RPC over HTTP: each POST goes to the target as it came, on a connection of its own."""

import base64
import hmac
import json
import re
import socket
import socketserver
import ssl
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

BODY_BYTES_MAX = 1 << 20  # the target's own limit
CHUNK_LINE_BYTES_MAX = 256
CONNECTIONS_MAX = 64  # half of the target's, so that rpc.py still gets in
REQUEST_SECONDS_MAX = 30.0
DISCARD_BYTES_MAX = 16 << 20

CHUNK_HEAD = re.compile(rb"([0-9a-fA-F]{1,8})[ \t]*(;.*)?\r?\n")
METHOD_NAME = re.compile(r"\w{1,64}", re.ASCII)


@dataclass(frozen=True)
class Settings:
    credentials: bytes = field(repr=False)  # user:password
    target_socket: str
    timeout: float
    tls: ssl.SSLContext | None

    @property
    def user(self) -> str:
        return json.dumps(self.credentials.partition(b":")[0].decode(errors="replace"))


class Refusal(Exception):
    """The reason is logged too, so it quotes nothing that the client sent."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def log(text: str) -> None:
    with suppress(OSError):  # A log that nobody reads any more must not cost a client its reply.
        sys.stderr.write(text + "\n")


def _check_size(size: int) -> None:
    if size > BODY_BYTES_MAX:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request has at most {BODY_BYTES_MAX} bytes")


def _decode(body: bytes) -> list[Any]:
    """Returns the calls, of which only a batch has several."""
    try:
        request = json.loads(body.decode())
    except json.JSONDecodeError as error:
        raise Refusal(
            HTTPStatus.BAD_REQUEST, f"not JSON at {error.lineno}:{error.colno}: {error.msg}"
        ) from None
    except (ValueError, RecursionError):
        raise Refusal(
            HTTPStatus.BAD_REQUEST, "not UTF-8, or past the limits on nesting and numbers"
        ) from None
    return request if isinstance(request, list) else [request]


def _describe(calls: list[Any]) -> str:
    """Parameters stay out of the log: some are secrets."""
    if len(calls) != 1:
        return f"a batch of {len(calls)}"
    method = calls[0].get("method") if isinstance(calls[0], dict) else None
    return method if isinstance(method, str) and METHOD_NAME.fullmatch(method) else "not a method"


def _ask_target(settings: Settings, request: bytes) -> bytes:
    """Returns what the target said before it hung up, which for a call without an id may be nothing."""
    with socket.socket(socket.AF_UNIX) as target:
        target.settimeout(settings.timeout)
        try:
            target.connect(settings.target_socket)
        except OSError as error:
            reason = f"cannot connect to the target: {error.strerror or error}"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, reason) from None
        try:
            with suppress(ConnectionError):  # The target may have said why before it closed.
                target.sendall(request)
                target.shutdown(socket.SHUT_WR)
            with target.makefile("rb") as replies:
                return replies.readline()
        except TimeoutError:
            reason = (
                f"the target did not answer within {settings.timeout:g} s; the call may still take effect"
            )
            raise Refusal(HTTPStatus.GATEWAY_TIMEOUT, reason) from None
        except ConnectionError:
            return b""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # for Expect: 100-continue; a connection still carries one request
    server: "Proxy"
    _user = ""  # until the password has been checked, as a careless client may have swapped the two

    def handle(self) -> None:
        """A socket's own timeout would begin again with every byte, so a timer bounds the whole request."""
        self.connection.settimeout(REQUEST_SECONDS_MAX)
        self._deadline = threading.Timer(
            min(REQUEST_SECONDS_MAX, self.server.settings.timeout), self._cut_off
        )
        self._deadline.start()
        try:
            self.handle_one_request()
            self._discard_input()
        except OSError as error:
            self._log(f"lost: {error.strerror or 'timed out'}")
        finally:
            self._deadline.cancel()
            self._deadline.join()

    def _cut_off(self) -> None:
        self._log("dropped: too slow")
        self._shut_down(socket.SHUT_RDWR)

    def _shut_down(self, how: int) -> None:
        with suppress(OSError):
            socket.socket.shutdown(self.connection, how)  # SSLSocket's own would go on without TLS

    def _discard_input(self) -> None:
        """Closing on an unread body would reset the connection, and the client might miss its refusal."""
        if not self._deadline.finished.is_set():
            self._shut_down(socket.SHUT_WR)
            left = DISCARD_BYTES_MAX
            with suppress(OSError):
                while left > 0 and (data := self.rfile.read(1 << 16)):
                    left -= len(data)

    def _log(self, text: str) -> None:
        log(f"{self.client_address[0]} {self._user}{text}")

    def log_message(self, format: str, *args: Any) -> None:
        """http.server would log the request line, where a careless client may have put the password."""

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._refuse(Refusal(HTTPStatus(code), HTTPStatus(code).phrase))

    def version_string(self) -> str:
        return "weft"

    def _reply(self, status: HTTPStatus, body: bytes = b"", kind: str = "application/json") -> None:
        self.request_version = self.protocol_version  # http.server answers a garbled request with no status
        self.send_response(status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Basic realm="weft"')
        if status != HTTPStatus.NO_CONTENT:
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def _refuse(self, refusal: Refusal) -> None:
        self._log(f"{refusal.status.value} {refusal}")
        self._reply(refusal.status, f"{refusal}\n".encode(), "text/plain")

    def _authenticate(self) -> None:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        expected = base64.b64encode(self.server.settings.credentials)
        if scheme.lower() != "basic" or not hmac.compare_digest(token.strip().encode(), expected):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "the user name or password is missing or wrong")

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise Refusal(HTTPStatus.BAD_REQUEST, "the body ends early")
        return data

    def _read_chunks(self) -> bytes:
        body = bytearray()
        while head := CHUNK_HEAD.fullmatch(self.rfile.readline(CHUNK_LINE_BYTES_MAX)):
            size = int(head[1], 16)
            if size == 0:
                while self.rfile.readline(CHUNK_LINE_BYTES_MAX).strip():  # trailers
                    pass
                return bytes(body)
            _check_size(len(body) + size)
            body += self._read_exactly(size)
            if self.rfile.readline(2) not in (b"\r\n", b"\n"):
                break
        raise Refusal(HTTPStatus.BAD_REQUEST, "a chunk is malformed")

    def _read_body(self) -> bytes:
        lengths = self.headers.get_all("Content-Length", [])
        codings = [coding.strip().lower() for coding in self.headers.get_all("Transfer-Encoding", [])]
        if codings == ["chunked"] and not lengths:
            return self._read_chunks()
        if codings or len(lengths) != 1 or not re.fullmatch(r"[0-9]{1,18}", lengths[0].strip()):
            raise Refusal(HTTPStatus.BAD_REQUEST, "give one Content-Length, or Transfer-Encoding: chunked")
        size = int(lengths[0].strip())
        _check_size(size)
        return self._read_exactly(size)

    def _forward(self) -> None:
        self._authenticate()
        self._user = self.server.settings.user + " "
        body = self._read_body()
        self._deadline.cancel()
        calls = _decode(body)
        reply = _ask_target(self.server.settings, body)
        is_due = reply or any(isinstance(call, dict) and call.get("id") is not None for call in calls)
        if is_due and not reply.endswith(b"\n"):
            raise Refusal(HTTPStatus.BAD_GATEWAY, "the target closed the connection without answering")
        status = HTTPStatus.OK if reply else HTTPStatus.NO_CONTENT
        self._log(f"{status.value} {_describe(calls)}")
        self._reply(status, reply)

    def do_POST(self) -> None:
        try:
            self._forward()
        except Refusal as refusal:
            self._refuse(refusal)

    def do_HEAD(self) -> None:
        """For probes of liveness, which SPDK's script also answers without a password."""
        self._reply(HTTPStatus.OK)


class Proxy(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, host: str, port: int, settings: Settings) -> None:
        self.settings = settings
        self._vacancies = threading.Semaphore(CONNECTIONS_MAX)
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        # SPDK's script knows only IPv4, so that is what a name with both kinds of address has meant.
        self.address_family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        super().__init__(address, Handler)  # type: ignore[arg-type]

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if tls := self.settings.tls:  # The handshake is left to the connection's own thread.
            connection = tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def process_request(self, request: Any, client_address: Any) -> None:
        self._vacancies.acquire()  # Further clients wait in the kernel's queue.
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        self._vacancies.release()
