"""The RDMA transport where there is no RDMA. test/vm has the tests that need a device."""

import os
from pathlib import Path

import pytest

from daemon import Daemon
from jsonrpc import RpcError
from target import MakeTarget

CREATE_FAILED = -32603


def refusal(daemon: Daemon, **options: int) -> str:
    with pytest.raises(RpcError, match="Transport type 'RDMA' create failed") as caught:
        daemon.rpc("nvmf_create_transport", trtype="RDMA", **options)
    assert caught.value.code == CREATE_FAILED
    assert daemon.rpc("nvmf_get_transports") == []
    if "this build has no RDMA" in str(caught.value):
        pytest.skip("this build has no RDMA transport")
    return str(caught.value)


@pytest.mark.skipif(any(Path("/sys/class/infiniband").glob("*")), reason="this machine has an RDMA device")
def test_with_no_device_the_error_says_so_and_tcp_works(daemon: Daemon, make_target: MakeTarget) -> None:
    for _ in range(2):
        message = refusal(daemon)
        assert "there is no RDMA device" in message
        assert "rdma link add" in message
    target = make_target(daemon)
    namespace, data = target.add_namespace(), os.urandom(4096)
    queue = target.attach().io_queue()
    queue.run(namespace.write(0, data))
    assert queue.run(namespace.read(0, 8)).data == data


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("max_srq_depth", 0),
        ("max_srq_depth", (1 << 20) + 1),
        ("num_cqe", 0),
        ("num_cqe", -1),
        ("acceptor_backlog", 0),
        ("acceptor_backlog", -1),
    ],
)
def test_an_option_out_of_range_is_named(daemon: Daemon, option: str, value: int) -> None:
    assert f"{option} is {value}, and must be from 1 to" in refusal(daemon, **{option: value})
