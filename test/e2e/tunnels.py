"""A pytest plugin that gives the tests' host TLS."""

import socket
import subprocess
from contextlib import ExitStack

import pytest

from host import Controller
from keys import tls_psk
from nvme import MUST_AUTHENTICATE, Status

SUITES = {"01": "TLS_AES_128_GCM_SHA256", "02": "TLS_AES_256_GCM_SHA384"}


def session_file(path, psk):
    """`-psk` knows only SHA-256, so the key goes in as a saved session."""
    body = (
        b"\2\1\1"
        + b"\2\2\3\4"
        + b"\4\2\x13"
        + (b"\1" if len(psk) == 32 else b"\2")
        + b"\4\0\4"
        + bytes([len(psk)])
        + psk
    )
    der = b"\x30" + bytes([len(body)]) + body
    subprocess.run(["openssl", "sess_id", "-inform", "DER", "-out", path], input=der, check=True)
    return path


@pytest.fixture
def tunnel(tmp_path):
    """Makes a host's connection whose bytes pass through `openssl s_client`."""
    with ExitStack() as undo:

        def make(host, address, identity, psk, stderr=subprocess.DEVNULL, options=()):
            with socket.create_server(("127.0.0.1", 0)) as entrance:
                queue = host.dial(entrance.getsockname())
                inner, _ = entrance.accept()
            command = ["openssl", "s_client", "-quiet", "-no_ign_eof", "-nocommands", "-tls1_3", *options]
            command += ["-connect", f"{address[0]}:{address[1]}", "-ciphersuites", SUITES[identity[6:8]]]
            command += ["-psk_identity", identity, "-psk_session", session_file(tmp_path / psk.hex(), psk)]
            with inner:
                client = subprocess.Popen(command, stdin=inner, stdout=inner, stderr=stderr)
            undo.callback(client.wait)
            undo.callback(client.kill)
            queue.initialize()
            return queue

        yield make


@pytest.fixture
def attach_securely(tunnel):
    def attach(host, address, subnqn, key, version=1, **options):
        admin = tunnel(host, address, *tls_psk(key, host.nqn, subnqn, version), **options)
        completion = admin.connect(host.connect_command(subnqn))
        assert completion.status == Status.SUCCESS and not completion.result & MUST_AUTHENTICATE
        controller = Controller(host, address, subnqn, admin, completion.result)
        controller.enable()
        return controller

    return attach
