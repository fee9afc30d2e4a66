"""The limits of doc/protocol.md that take many objects or much text to reach."""

import itertools
import json
import re
import resource
import time
from pathlib import Path

import pytest

import crowd
from crowd import call, listener, null_bdevs, run_calls
from daemon import BINARY
from jsonrpc import RpcError
from target import MIB, NQN, is_steady
from waiting import wait_for_value

# Memory means nothing under a sanitizer.
pytestmark = pytest.mark.once


@pytest.fixture
def wrap_daemon(tmp_path, monkeypatch):
    """Makes daemons start through a command such as prlimit."""

    def wrap(command):
        script = tmp_path / "wrapped"
        script.write_text(f'#!/bin/sh\nexec {command} "$WRAPPED" "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("WRAPPED", str(BINARY))
        monkeypatch.setattr("daemon.BINARY", script)

    return wrap


def subsystems(count, port):
    return [], [call("nvmf_create_subsystem", nqn=f"{NQN}{number}") for number in range(count)]


def bdevs(count, port):
    return [], null_bdevs(count)


def namespaces(count, port):
    adds = [call("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": f"d{i}"}) for i in range(count)]
    return [call("nvmf_create_subsystem", nqn=NQN), *null_bdevs(count)], adds


def hosts(count, port):
    adds = [call("nvmf_subsystem_add_host", nqn=NQN, host=f"{NQN}{number}") for number in range(count)]
    return [call("nvmf_create_subsystem", nqn=NQN)], adds


def listeners(count, port):
    adds = [listener(NQN, f"127.1.{number // 250}.{number % 250 + 1}", port) for number in range(count)]
    return [call("nvmf_create_subsystem", nqn=NQN), call("nvmf_create_transport", trtype="TCP")], adds


@pytest.mark.parametrize(
    ("plan", "limit", "cap_mib"),
    [
        (bdevs, 65536, 320),
        (subsystems, 65536, 768),
        (namespaces, 1024, 64),
        (hosts, 16384, 64),
        (listeners, 1024, 64),
    ],
)
def test_the_last_object_is_made_and_the_next_is_refused(daemon, plan, limit, cap_mib):
    ground, creations = plan(limit + 1, daemon.free_port())
    run_calls(daemon, ground + creations[:-1])
    with pytest.raises(RpcError, match=rf"\b{limit}\b"):
        daemon.rpc(creations[-1]["method"], **creations[-1]["params"])
    assert crowd.resident_bytes(daemon.pid, peak=True) < cap_mib * MIB


@pytest.mark.parametrize(
    ("method", "fixed", "field", "limit"),
    [
        ("nvmf_create_subsystem", {"nqn": NQN}, "max_namespaces", 65536),
        ("nvmf_create_subsystem", {"nqn": NQN}, "max_cntlid", 65519),
        ("nvmf_create_transport", {"trtype": "TCP"}, "max_queue_depth", 4096),
        ("nvmf_create_transport", {"trtype": "TCP"}, "max_aq_depth", 4096),
        ("nvmf_create_transport", {"trtype": "TCP"}, "max_io_qpairs_per_ctrlr", 65535),
        ("nvmf_create_transport", {"trtype": "TCP"}, "max_io_size", 2 * MIB),
        ("nvmf_create_transport", {"trtype": "TCP"}, "in_capsule_data_size", 128 << 10),
        ("bdev_null_create", {"name": "d", "num_blocks": 8}, "block_size", 65536),
        ("bdev_null_create", {"name": "d", "block_size": 512}, "num_blocks", (1 << 63) // 512 - 1),
    ],
)
def test_a_number_may_reach_its_limit_but_not_pass_it(daemon, method, fixed, field, limit):
    with pytest.raises(RpcError, match=rf"\b{limit}\b"):
        daemon.rpc(method, **fixed, **{field: limit + 1})
    daemon.rpc(method, **fixed, **{field: limit})


@pytest.mark.parametrize(
    ("method", "fixed", "field", "limit"),
    [
        ("nvmf_create_subsystem", {}, "nqn", 223),
        ("nvmf_create_subsystem", {"nqn": NQN}, "serial_number", 20),
        ("nvmf_create_subsystem", {"nqn": NQN}, "model_number", 40),
        ("bdev_null_create", {"num_blocks": 8, "block_size": 512}, "name", 255),
    ],
)
def test_a_name_may_reach_its_limit_but_not_pass_it(daemon, method, fixed, field, limit):
    text = NQN.ljust(5000, "x")
    for length, said in [(limit + 1, limit), (4096, f"({limit}|4095)")]:
        with pytest.raises(RpcError, match=rf"\b{said}\b"):
            daemon.rpc(method, **fixed, **{field: text[:length]})
    daemon.rpc(method, **fixed, **{field: text[:limit]})


def test_a_17th_path_is_refused(chain):
    addresses = [chain.back.new_address() for _ in range(17)]
    for address in addresses:
        chain.back.add_listener(NQN, address)
    for address in addresses[:-1]:
        chain.attach(address)
    with pytest.raises(RpcError, match=r"\b16\b"):
        chain.attach(addresses[-1])
    assert len(chain.paths()) == 16


def test_a_batch_is_cut_off_once_its_replies_pass_64_mib(daemon):
    run_calls(daemon, null_bdevs(1000))
    with daemon.connect_rpc() as connection:
        connection.send(json.dumps([call("bdev_get_bdevs")] * 5000).encode())
        with connection.socket.makefile("rb") as stream:
            reply = stream.readline()
    assert 64 * MIB < len(reply) < 80 * MIB
    assert b"64 MiB" in reply[-300:]
    assert crowd.resident_bytes(daemon.pid, peak=True) < 320 * MIB


@pytest.mark.parametrize(
    ("make_text", "cause"),
    [
        pytest.param(lambda: "[" * 1_000_000, "32 deep", id="deep"),
        pytest.param(lambda: "[" + "0," * (8 << 20) + "0]", "8388608 values", id="many values"),
        pytest.param(lambda: "[" + "1" * 1_000_000 + "]", "48", id="long number"),
    ],
)
def test_a_file_past_a_limit_is_refused_before_it_is_built_in_memory(
    make_daemon, wrap_daemon, tmp_path, make_text, cause
):
    (tmp_path / "config.json").write_text(make_text())
    wrap_daemon(f"prlimit --data={320 * MIB} --cpu=10")
    daemon = make_daemon("--json", tmp_path / "config.json", start=False)
    daemon.spawn()
    assert daemon.wait() == 1
    assert cause in daemon.log.rpartition("config.json")[2]


@pytest.mark.parametrize("hard", [1000, 8192])
def test_the_descriptor_limit_is_raised_or_said_to_be_low(make_daemon, wrap_daemon, hard):
    wrap_daemon(f"prlimit --nofile=256:{hard}")
    daemon = make_daemon()
    assert re.search(rf"open files +{hard} +{hard}", Path(f"/proc/{daemon.pid}/limits").read_text())
    assert (f"limit on open files above {hard}" in daemon.log) == (hard < 8192)


def test_a_connection_that_cannot_be_accepted_waits_at_no_cost(target):
    pid = target.daemon.pid
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    # If one below the limit came free, as syslog's does, the connection would be accepted and then closed.
    never_free = next(fd for fd in itertools.count() if not is_steady(Path(f"/proc/{pid}/fd/{fd}")))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (never_free, hard))
    target.host.dial(target.address)
    target.daemon.wait_for_log("open files")
    before = crowd.cpu_seconds(pid)
    time.sleep(1)  # a busy machine can only lessen what is used meanwhile
    spent = crowd.cpu_seconds(pid) - before
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert spent < 0.2
    wait_for_value(lambda: target.gauges()["current_unassociated_qpairs"], 1)


def test_disks_past_the_descriptor_limit_are_refused_and_rpc_goes_on(make_daemon, wrap_daemon, tmp_path):
    wrap_daemon("prlimit --nofile=100")
    daemon = make_daemon()
    with daemon.connect_rpc() as connection:
        with pytest.raises(RpcError, match="open files"):
            for number in range(100):
                (tmp_path / f"d{number}").write_bytes(bytes(4096))
                filename = str(tmp_path / f"d{number}")
                connection.call("bdev_aio_create", name=f"d{number}", filename=filename, block_size=512)
        # A disk needs several descriptors, and a listener takes the last ones.
        connection.call("nvmf_create_transport", trtype="TCP")
        connection.call("nvmf_create_subsystem", nqn=NQN)
        with pytest.raises(RpcError, match="open files"):
            for _ in range(100):
                connection.call(
                    "nvmf_subsystem_add_listener", **listener(NQN, "127.0.0.1", daemon.free_port())["params"]
                )
        for _ in range(3):
            assert len(daemon.rpc("bdev_get_bdevs")) == number
        daemon.rpc("bdev_aio_delete", name="d0")
