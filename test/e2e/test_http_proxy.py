"""scripts/rpc_http_proxy.py."""

import base64
import http.client
import json
import random
import re
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from daemon import ROOT
from waiting import DEADLINE, PATIENT_SECONDS

pytestmark = pytest.mark.once

COMMAND = [sys.executable, "-S", ROOT / "scripts/rpc_http_proxy.py"]
PASSWORD = "s3same:é"
TOKEN = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
HEAD = f"POST / HTTP/1.1\r\nAuthorization: Basic {TOKEN}\r\n".encode()
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
QUERY = b'{"id": 1, "method": "bdev_get_bdevs"}'


class Proxy:
    def __init__(self, log_path, *args):
        self._log_path = log_path
        with log_path.open("w") as log:
            self._process = subprocess.Popen(
                [*COMMAND, "127.0.0.1", "0", "admin", *args], stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert self._process.stdout.readline() == "Started RPC http proxy server\n", self.log
        self.address = "127.0.0.1", int(re.search(r"port (\d+)", self.log)[1])

    @property
    def log(self):
        return self._log_path.read_text()

    def finish(self):
        self._process.terminate()
        output = self._process.communicate(timeout=DEADLINE)[0] + self.log
        assert self._process.returncode == 0
        assert not [text for text in ("s3same", TOKEN, "Traceback", "\x1b") if text in output], output

    def post(self, body, authorization=f"Basic {TOKEN}", tls=None, method="POST"):
        """A body that is an iterator is sent in chunks, as Go's clients send theirs."""
        kind, options = (
            (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
        )
        with closing(kind(*self.address, timeout=DEADLINE, **options)) as connection:
            connection.request(method, "/", body, {"Authorization": authorization} if authorization else {})
            response = connection.getresponse()
            return response.status, response.read()

    def connect(self):
        return socket.create_connection(self.address, DEADLINE)

    def status_of(self, request):
        with self.connect() as connection:
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            return int(connection.makefile("rb").readline().split()[1])


@pytest.fixture
def make_proxy(tmp_path):
    with ExitStack() as cleanup:

        def make(*args):
            proxy = Proxy(tmp_path / "proxy.log", *args)
            cleanup.callback(proxy.finish)
            return proxy

        yield make


@pytest.fixture
def proxy(make_proxy, daemon):
    return make_proxy(PASSWORD, "-s", daemon.socket_path)


def create(name, **members):
    params = {"name": name, "num_blocks": 8, "block_size": 512}
    return json.dumps({"method": "bdev_null_create", "params": params} | members, ensure_ascii=False).encode()


def test_calls_pass_through_unchanged(proxy, daemon):
    assert proxy.post(create("é", id=2**64 - 1)) == (
        200,
        b'{"jsonrpc":"2.0","id":18446744073709551615,"result":"\\u00e9"}\n',
    )
    status, body = proxy.post(iter([QUERY[:5], QUERY[5:]]))
    assert (status, json.loads(body)["result"]) == (200, daemon.rpc("bdev_get_bdevs"))
    status, body = proxy.post(b'[{"id": 1, "method": "s3same\\u001b"}, %s]' % QUERY)
    assert (status, len(json.loads(body))) == (200, 2)
    status, body = proxy.post(b'{"id": 1, "method": "bdev_get_bdevs", "params": {"name": "s3same"}}')
    assert (status, json.loads(body)["error"]["message"]) == (200, "No such device")
    assert '127.0.0.1 "admin" 200 bdev_null_create\n' in proxy.log

    assert proxy.post(create("quiet")) == (204, b"")
    assert daemon.rpc("bdev_get_bdevs", name="quiet")
    assert proxy.post(QUERY.ljust(1 << 20))[0] == 200


def test_nothing_runs_without_the_password(proxy, daemon):
    wrong = [base64.b64encode(text.encode()).decode() for text in ("admin:s3same", f"root:{PASSWORD}")]
    for authorization in None, "Basic", "Basic é", f"Bearer {TOKEN}", *(f"Basic {token}" for token in wrong):
        assert proxy.post(create("a", id=1).ljust(1 << 20), authorization)[0] == 401
    assert daemon.rpc("bdev_get_bdevs") == []
    assert proxy.post(None, None, method="HEAD") == (200, b"")


def test_bad_requests_are_refused(proxy):
    for body in b"", b"{", QUERY * 2, b'"\xff"', b"[" * 100_000, b"1" * 100_000:
        assert proxy.post(body)[0] == 400
    assert proxy.post(QUERY.ljust((1 << 20) + 1))[0] == 413
    assert proxy.post(iter([QUERY, b" " * (1 << 20)]))[0] == 413
    for request, status in [
        (HEAD + b"\r\n" + QUERY, 400),
        (HEAD + b"Content-Length: -1\r\n\r\n" + QUERY, 400),
        (HEAD + b"Content-Length: 99\r\n\r\n" + QUERY, 400),
        (HEAD + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", 400),
        (CHUNKED + b"-2\r\n{}\r\n0\r\n\r\n", 400),
        (CHUNKED + b"2\r\n{}\r\n", 400),
        (CHUNKED + b"2;a=b\r\n{}\r\n0\r\nA: b\r\n\r\n", 200),
        (HEAD + b"A: b\r\n" * 101 + b"\r\n", 431),
        (b"GET /?password=s3same HTTP/1.1\r\n\r\n", 501),
        (b"s3same\x1b\r\n\r\n", 400),
    ]:
        assert proxy.status_of(request) == status, request


def test_mutated_chunks_always_get_an_answer(proxy):
    rng, statuses = random.Random(1), set()
    for _ in range(150):
        body = bytearray(b"5;x\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (QUERY[:5], len(QUERY) - 5, QUERY[5:]))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(body))
            body[at : at + rng.randint(0, 2)] = rng.choice(
                [b"", b"\r\n", b"\n", b"0", b"fffff", b";", b"\xff"]
            )
        statuses.add(proxy.status_of(CHUNKED + body))
    assert {200, 400} <= statuses <= {200, 400, 413}


def test_it_outlives_the_target(make_proxy, daemon):
    proxy = make_proxy(PASSWORD, daemon.socket_path)  # the command line before SPDK had -s
    daemon.stop()
    assert proxy.post(QUERY)[0] == 503
    daemon.start()
    assert proxy.post(QUERY)[0] == 200


def test_silence_on_either_side_has_an_end(make_proxy, make_daemon):
    daemon = make_daemon("--wait-for-rpc")
    proxy = make_proxy("-s", daemon.socket_path, "-t", str(PATIENT_SECONDS), PASSWORD)
    with ExitStack() as cleanup:
        silent = [cleanup.enter_context(proxy.connect()) for _ in range(63)]
        assert proxy.post(b'{"id": 1, "method": "framework_wait_init"}')[0] == 504
        assert [connection.recv(1) for connection in silent] == [b""] * 63
    assert proxy.post(b'{"id": 1, "method": "spdk_get_version"}')[0] == 200


def test_https_with_the_password_in_a_file(make_proxy, daemon, tmp_path):
    pem, password = tmp_path / "proxy.pem", tmp_path / "password"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", pem, "-out", pem], capture_output=True, check=True
    )
    password.touch(0o600)
    password.write_text(f"\ufeff{PASSWORD}\r\n")
    proxy = make_proxy("--password-file", password, "-s", daemon.socket_path, "-c", pem)
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        proxy.post(QUERY)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(pem)
    with proxy.connect():  # A handshake that never begins holds up nobody.
        assert proxy.post(QUERY, tls=tls) == (200, b'{"jsonrpc":"2.0","id":1,"result":[]}\n')
        assert proxy.post(QUERY.ljust(1 << 20), None, tls=tls)[0] == 401


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["0", "admin"], "either a password or --password-file"),
        (["s3same", "admin", "0"], "port has no valid value"),
        (["0", "admin", "--s3same"], "put -- before"),
        (["0", "admin", ""], "password is empty"),
        (["0", "admin", "--password-file", "s3same"], "No such file"),
        (["0", "admin", "--password-file", "open"], "open to other users"),
        (["-c", "open", "0", "admin", "--", "-s3same"], "private key"),
    ],
)
def test_a_mistake_is_explained_without_quoting_it(tmp_path, args, cause):
    (tmp_path / "open").write_text(PASSWORD)
    (tmp_path / "open").chmod(0o644)
    command = [*COMMAND, "127.0.0.1", *args]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=DEADLINE, check=False
    )
    assert result.returncode in (1, 2)
    assert cause in result.stderr
    assert "s3same" not in result.stdout + result.stderr
