"""TLS for the tests' host, by way of OpenSSL's own client."""

import socket
import subprocess
from contextlib import contextmanager

from pdu import PLAIN
from waiting import wait_until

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


@contextmanager
def open_tunnel(
    directory,
    host,
    address,
    identity,
    psk,
    stderr=subprocess.DEVNULL,
    options=(),
    commands=False,
    framing=PLAIN,
):
    """A host's connection whose bytes pass through `openssl s_client`.

    With `commands` that obeys a read which begins with one of its letters, so send it only short PDUs.
    """
    with socket.create_server(("127.0.0.1", 0)) as entrance:
        queue = host.dial(entrance.getsockname(), framing)
        inner, _ = entrance.accept()
    command = ["openssl", "s_client", "-quiet", "-no_ign_eof", "-tls1_3", *options]
    command += [] if commands else ["-nocommands"]
    command += ["-connect", f"{address[0]}:{address[1]}", "-ciphersuites", SUITES[identity[6:8]]]
    command += ["-psk_identity", identity, "-psk_session", session_file(directory / psk.hex(), psk)]
    with inner:
        client = subprocess.Popen(command, stdin=inner, stdout=inner, stderr=stderr)
    with client:
        try:
            queue.initialize()
            yield queue
        finally:
            client.kill()


def update_keys(queue, log):
    """Has a tunnel that takes commands, and whose errors go to `log`, ask for new keys in both directions."""
    before = log.read_text().count("KEYUPDATE")
    queue.send(b"K\n")
    wait_until(lambda: log.read_text().count("KEYUPDATE") > before, "OpenSSL to take the command")
