"""The control socket: ownership, framing, order and limits."""

import json
import os
import socket
import stat
from contextlib import ExitStack, suppress

import pytest

from jsonrpc import RpcError
from waiting import wait_until

FOREVER_MS = 2**64 - 1


def request(method, number=1, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def encode(*values):
    return "".join(json.dumps(value, indent=2) for value in values).encode()


def create(name, number=1):
    return request("bdev_null_create", number, name=name, num_blocks=8, block_size=512)


def exchange(daemon, text):
    with daemon.connect_rpc() as connection:
        connection.send(text)
        return connection.receive()


def bdev_names(daemon):
    return [bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")]


def test_only_the_owner_can_use_the_socket_whatever_the_umask(make_daemon):
    previous = os.umask(0)
    try:
        daemon = make_daemon()
    finally:
        os.umask(previous)
    for name in "rpc.sock", "rpc.sock.lock":
        assert stat.S_IMODE((daemon.directory / name).stat().st_mode) == 0o600
    daemon.stop()
    assert os.listdir(daemon.directory) == ["log"]


def test_a_second_target_leaves_the_first_its_socket(daemon, make_daemon):
    second = make_daemon(start=False)
    second.socket_path = daemon.socket_path
    second.spawn()
    assert second.wait() == 1
    assert "in use by another process" in second.log
    assert daemon.rpc("framework_get_reactors")["pid"] == daemon.pid


def test_a_killed_targets_socket_is_replaced(daemon):
    daemon.kill()
    assert daemon.socket_path.exists()
    daemon.start()


def test_a_file_at_the_path_is_not_destroyed(make_daemon):
    daemon = make_daemon(start=False)
    daemon.socket_path.write_text("precious")
    daemon.spawn()
    assert daemon.wait() == 1
    assert "is not a socket" in daemon.log
    assert daemon.socket_path.read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "cause"), [("missing/rpc.sock", "No such file"), ("x" * 107, "1 to 106 bytes")]
)
def test_an_unusable_path_is_explained(make_daemon, name, cause):
    daemon = make_daemon(start=False)
    daemon.socket_path = daemon.directory / name
    daemon.spawn()
    assert daemon.wait() != 0
    assert cause in daemon.log


def test_a_request_may_arrive_a_byte_at_a_time(daemon):
    with daemon.connect_rpc() as connection:
        for byte in json.dumps(create('é}"😀'), ensure_ascii=False).encode():
            connection.send(bytes([byte]))
            daemon.rpc("log_get_level")  # gives the server a turn in which to read that byte
        assert connection.receive()["result"] == 'é}"😀'


@pytest.mark.parametrize("literal", ["18446744073709551617", "-1.50e3", '"7"', '""'])
def test_the_id_comes_back_as_written(daemon, literal):
    with daemon.connect_rpc() as connection:
        connection.send(f'{{"method":"bdev_get_bdevs","params":null,"id":{literal}}}'.encode())
        assert connection.socket.recv(4096).decode() == f'{{"jsonrpc":"2.0","id":{literal},"result":[]}}\n'


def test_without_an_id_only_a_failure_is_answered(daemon):
    reply = exchange(daemon, encode(create("a", None), create("a", None)))
    assert (reply["id"], reply["error"]["code"]) == (None, -17)


def test_pipelined_requests_run_in_order(daemon):
    cycle = [create("a"), request("bdev_null_delete", name="a")]
    with daemon.connect_rpc() as connection:
        connection.send(encode(*cycle * 200))
        replies = [connection.receive() for _ in range(400)]
    assert [reply for reply in replies if "error" in reply] == []


def test_a_client_that_has_finished_sending_is_still_answered(daemon):
    with daemon.connect_rpc() as connection:
        connection.send(encode(create("a")) + b"\n")
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.receive()["result"] == "a"
        with pytest.raises(EOFError):
            connection.receive()


def test_what_a_departed_client_asked_for_is_done(daemon):
    names = [f"disk{number}" for number in range(300)]
    with daemon.connect_rpc() as connection:
        connection.send(encode(*map(create, names)))
    wait_until(lambda: bdev_names(daemon) == names, "the bdevs")


def test_a_batch_gets_one_array(daemon):
    replies = exchange(
        daemon, encode([create("a", 1), create("b", None), 5, request("nothing", 2), create("a", 3)])
    )
    outcomes = [(reply["id"], reply.get("result") or reply["error"]["code"]) for reply in replies]
    assert outcomes == [(1, "a"), (None, -32600), (2, -32601), (3, -17)]
    assert bdev_names(daemon) == ["a", "b"]


def test_a_batch_of_successes_without_ids_gets_nothing(daemon):
    assert exchange(daemon, encode([create("a", None)], create("b", 9)))["id"] == 9


@pytest.mark.parametrize("in_batch", [False, True])
def test_a_wait_is_overtaken_by_the_call_that_ends_it(daemon, in_batch):
    requests = [request("bdev_get_bdevs", 1, name="late", timeout=FOREVER_MS), create("late", 2)]
    with daemon.connect_rpc() as connection:
        connection.send(encode(requests) if in_batch else encode(*requests))
        replies = connection.receive() if in_batch else [connection.receive(), connection.receive()]
    assert {reply["id"]: reply["result"] for reply in replies}[1][0]["name"] == "late"


def test_waits_delay_neither_other_connections_nor_the_exit(daemon):
    with ExitStack() as stack:
        for _ in range(20):
            waiter = stack.enter_context(daemon.connect_rpc())
            waiter.send(encode(request("bdev_get_bdevs", name="never", timeout=FOREVER_MS)))
        assert bdev_names(daemon) == []
        daemon.stop()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "an array"),
        ('"hello"', "expected an object"),
        ('{"id":1}', "method is required"),
        ('{"id":1,"method":7}', "method must be a string"),
        ('{"id":1,"method":"a","method":"b"}', "given twice"),
        ('{"id":1,"method":"a","jsonrpc":"1.0"}', "2.0"),
        ('{"id":[1],"method":"a"}', "id must be"),
        ('{"id":1,"method":"a","params":3}', "params must be"),
        ('{"id":1,"method":"a","parms":{}}', "parms"),
    ],
)
def test_an_invalid_request_leaves_the_connection_open(daemon, text, cause):
    with daemon.connect_rpc() as connection:
        connection.send(text.encode())
        error = connection.receive()["error"]
        assert error["code"] == -32600
        assert cause in error["data"]
        assert connection.call("bdev_get_bdevs") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(b"POST / HTTP/1.1\r\n", "'POST' is not a JSON value", id="http"),
        pytest.param(b'{"method":"a\\u0000b"}', "\\u0000", id="nul"),
        pytest.param(b'{"method":"\xff"}', "UTF-8", id="not utf-8"),
        pytest.param(b'{"method":', "ends in the middle", id="cut short"),
        pytest.param(b"[" * 33, "32 deep", id="deep"),
        pytest.param(b"[" + b"0," * 70000, "65536 values", id="many values"),
        pytest.param(b'"' + b"x" * (1 << 20), "1048576 bytes", id="long"),
    ],
)
def test_what_cannot_be_parsed_ends_that_connection_after_earlier_replies(daemon, text, cause):
    with daemon.connect_rpc() as bystander, daemon.connect_rpc() as connection:
        with suppress(ConnectionError):
            connection.send(encode(create("a")) + text)
            connection.socket.shutdown(socket.SHUT_WR)
        assert connection.receive()["result"] == "a"
        error = connection.receive()["error"]
        assert error["code"] == -32700
        assert cause in error["data"]
        with pytest.raises((EOFError, ConnectionError)):
            connection.receive()
        assert bystander.call("framework_wait_init") is True


def test_connections_are_limited_and_abandoned_waits_give_theirs_back(daemon):
    def is_served():
        with suppress(AssertionError, ConnectionError, RpcError):
            return daemon.rpc("framework_wait_init")

    with ExitStack() as stack:
        for _ in range(128):
            waiter = stack.enter_context(daemon.connect_rpc())
            waiter.call("framework_wait_init")
            waiter.send(encode(request("bdev_get_bdevs", name="never", timeout=FOREVER_MS)))
        assert "128 RPC connections" in stack.enter_context(daemon.connect_rpc()).receive()["error"]["data"]
    wait_until(is_served, "a free connection")


def test_a_client_that_does_not_read_is_paused_and_loses_nothing(daemon):
    with daemon.connect_rpc() as connection:
        connection.send(encode([create(f"disk{number}", None) for number in range(500)]))
        connection.call("framework_wait_init")
        count = (16 << 20) // len(json.dumps(daemon.rpc("bdev_get_bdevs"), separators=(",", ":")))
        connection.send(encode(*[request("bdev_get_bdevs")] * count, create("last")))
        for _ in range(2 * count):
            assert len(bdev_names(daemon)) == 500
        assert [len(connection.receive()["result"]) for _ in range(count)] == [500] * count
        assert connection.receive()["result"] == "last"
