"""TLS, against OpenSSL's own client and against weft's initiator."""

import select
import socket
from contextlib import contextmanager, suppress
from threading import Thread

import pytest

import chap
import crowd
from connection import Closed
from host import Controller
from jsonrpc import RpcError
from keys import DIALECTS, add_key, dhchap_key, tls_key, tls_psk, write_key
from nvme import DISCOVERY_NQN, Status
from pdu import DIGESTS
from s_client import update_keys
from saved_state import crash, waiting
from target import KIB, NQN, OTHER_NQN
from tools import run, trid
from waiting import DEADLINE, wait_for_value
from workload import Workload

pytest_plugins = ["scenario", "tunnels"]

KEY = tls_key(1)


def secure(target, key=KEY):
    """Gives NQN a second, secure address."""
    address = target.new_address()
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, psk=add_key(target, "psk", key))
    target.add_listener(NQN, address, secure_channel=True)
    return address


@contextmanager
def relay(address):
    """An address that leads there for one connection, and the socket by which it does."""

    def carry():
        with entrance.accept()[0] as near, suppress(ConnectionError):
            while ready := select.select([near, far], [], [], DEADLINE)[0]:
                if not (data := ready[0].recv(64 * KIB)):
                    return
                (far if ready[0] is near else near).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as entrance, socket.create_connection(address) as far:
        thread = Thread(target=carry, daemon=True)
        thread.start()
        yield entrance.getsockname(), far
        thread.join()


@pytest.mark.parametrize(("version", "hash_id"), [(0, 1), (0, 2), (1, 1), (1, 2)])
def test_openssls_client_carries_checked_io(target, tunnel, version, hash_id):
    key, host = tls_key(hash_id, hash_id), target.host
    address, namespace = secure(target, key), target.add_namespace()
    credentials = tls_psk(key, host.nqn, NQN, version)
    admin = tunnel(host, address, *credentials)
    controller = Controller(host, address, NQN, admin, admin.connect(host.connect_command(NQN)).result)
    controller.enable()
    queue = tunnel(host, address, *credentials)
    assert queue.connect(controller.io_connect_command(1)).status == Status.SUCCESS
    queue.in_capsule_size = 4 * KIB
    workload = Workload(queue, namespace, seed=version, depth=2, region_size=32 * KIB)
    workload.run(10)
    workload.verify()
    plain = host.open(target.address).connect(controller.io_connect_command(2))
    assert plain.status == Status.CONNECT_INVALID_HOST, "a plain queue joined a secure controller"


def test_a_queue_outlives_changes_of_its_keys(target, tunnel, tmp_path):
    host, address, log = target.host, secure(target), tmp_path / "log"
    with log.open("w") as stderr:
        admin = tunnel(host, address, *tls_psk(KEY, host.nqn, NQN, 1), stderr, commands=True)
    controller = Controller(host, address, NQN, admin, admin.connect(host.connect_command(NQN)).result)
    controller.enable()
    first = controller.identify()
    for _ in range(3):
        update_keys(admin, log)
        assert controller.identify() == first


def test_a_read_that_is_half_sent_keeps_its_digest_when_its_blocks_are_written(
    make_target, tunnel, attach_securely
):
    target = make_target(max_queue_depth=4096)
    host, address, namespace = target.host, secure(target), target.add_namespace("malloc")
    controller = attach_securely(host, address, NQN, KEY)
    reader, writer = (
        tunnel(host, address, *tls_psk(KEY, host.nqn, NQN, 1), framing=DIGESTS) for _ in range(2)
    )
    for qid, queue in enumerate((reader, writer), 1):
        assert queue.connect(controller.io_connect_command(qid, entries=4096)).status == Status.SUCCESS
    reads = [reader.submit(namespace.read(0, 8)) for _ in range(4000)]
    reader.send()
    reader.wait_until_backed_up()
    writer.run(namespace.write(0, b"N" * 4096))
    assert {read.wait().data for read in reads} == {bytes(4096), b"N" * 4096}


def test_the_log_says_what_was_wrong_with_a_record(target, tunnel):
    host, address = target.host, secure(target)
    with relay(address) as (entrance, to_target):
        queue = tunnel(host, entrance, *tls_psk(KEY, host.nqn, NQN, 1))
        assert queue.connect(host.connect_command(NQN)).status == Status.SUCCESS
        to_target.sendall(b"\x17\3\3\0\x20" + bytes(32))
        target.daemon.wait_for_log("a TLS record from it was damaged or forged")
        queue.wait_closed()


@pytest.mark.once
def test_a_quiet_queue_takes_at_most_64_kib(target, tunnel, attach_securely):
    host, address, namespace = target.host, secure(target), target.add_namespace()

    def add_used_queues(count):
        controller = attach_securely(host, address, NQN, KEY)
        queues = [tunnel(host, address, *tls_psk(KEY, host.nqn, NQN, 1)) for _ in range(count)]
        for qid, queue in enumerate(queues, 1):
            assert queue.connect(controller.io_connect_command(qid)).status == Status.SUCCESS
            queue.run(namespace.write(0, bytes(128 * KIB)))
            queue.run(namespace.read(0, 128 * KIB // namespace.block_size))
        crowd.run_at_full_depth(queues, namespace)
        return crowd.resident_bytes(target.daemon.pid)

    before = add_used_queues(8)  # these bring in what all queues share
    assert add_used_queues(47) - before <= 48 * 64 * KIB


def test_enable_ktls_is_saved_and_tls_works_whether_or_not_the_kernel_has_it(
    make_daemon, make_target, attach_securely
):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("sock_impl_set_options", impl_name="ssl", enable_ktls=True)
    daemon.rpc("sock_impl_set_options", impl_name="posix", enable_ktls=False)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    address = secure(target)
    target.crash_and_reload()
    assert target.rpc("sock_impl_get_options", impl_name="ssl")["enable_ktls"]
    attach_securely(target.host, address, NQN, KEY).identify()


@pytest.mark.once
@pytest.mark.parametrize("hash_id", [0, 1])
def test_the_keys_of_every_release_of_nvme_cli_get_in(target, tunnel, hash_id):
    key, host = tls_key(3, hash_id), target.host
    address = secure(target, key)
    for credentials in {tls_psk(key, host.nqn, NQN, 0, dialect) for dialect in DIALECTS} | {
        tls_psk(key, host.nqn, NQN, 1, dialect) for dialect in DIALECTS if dialect != "libnvme 1.4"
    }:
        assert tunnel(host, address, *credentials).connect(host.connect_command(NQN)).status == Status.SUCCESS


def test_a_key_that_is_late_lets_nobody_in_until_it_has_come(kept_target, tunnel, tmp_path):
    target, host = kept_target, kept_target.host
    address, credentials = secure(target), tls_psk(KEY, host.nqn, NQN, 1)
    path = target.daemon.directory / "psk.key"
    path.unlink()
    crash(target)
    with (tmp_path / "stderr").open("w") as stderr, pytest.raises(Closed):
        tunnel(host, address, *credentials, stderr)
    assert "alert internal error" in (tmp_path / "stderr").read_text()
    write_key(path, KEY)
    wait_for_value(lambda: waiting(target), [])
    assert tunnel(host, address, *credentials).connect(host.connect_command(NQN)).status == Status.SUCCESS


def test_only_the_right_key_gets_in_and_only_as_its_own_host(watched_target, tunnel):
    target = watched_target
    address, host, other = secure(target), target.host, target.new_host("other")
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=other.nqn)
    target.add_subsystem(OTHER_NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=host.nqn, psk="psk")
    target.add_listener(OTHER_NQN, address, secure_channel=True)
    for credentials, cause in [
        (tls_psk(tls_key(9), host.nqn, NQN, 0), "not the same as ours"),
        (tls_psk(tls_key(9), host.nqn, NQN, 1), "not the same as ours"),
        (tls_psk(KEY, other.nqn, NQN, 1), "has no psk"),
        (("NVMe9R01 anyone", bytes(32)), "not in NVMe's form"),
    ]:
        with pytest.raises(Closed):
            tunnel(host, address, *credentials)
        target.daemon.wait_for_log(f"TLS handshake.*{cause}")
    for command in (other.connect_command(NQN), host.connect_command(OTHER_NQN)):
        queue = tunnel(host, address, *tls_psk(KEY, host.nqn, NQN, 1))
        assert queue.connect(command).status == Status.CONNECT_INVALID_HOST
    with pytest.raises(Closed), suppress(AssertionError):  # its alert is no PDU
        host.open(address)
    target.daemon.wait_for_log("does not speak TLS")
    assert KEY.split(":")[2] not in target.daemon.log and not target.controller_ids()


def test_a_secure_port_is_so_for_all_and_says_so(target, attach_securely):
    address = secure(target)
    target.add_subsystem(OTHER_NQN)
    with pytest.raises(RpcError, match="allow_any_host"):
        target.add_listener(OTHER_NQN, address, secure_channel=True)
    with pytest.raises(RpcError, match="open already with secure_channel"):
        target.add_listener(OTHER_NQN, address)
    with pytest.raises(RpcError, match="allow_any_host"):
        target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=True)
    target.crash_and_reload()
    entries = attach_securely(target.host, address, DISCOVERY_NQN, KEY).discover()
    assert [(entry.treq, entry.tsas[0]) for entry in entries] == [(1, 2)]
    target.host.dial(address).send(b"\x16\3\1")  # and the daemon stops with that handshake unfinished


@pytest.mark.once
def test_a_stalled_handshake_is_ended(target):
    address = secure(target)
    silent, halfway = target.host.dial(address), target.host.dial(address)
    halfway.send(b"\x16\3\1\1\0\1")
    # So is the connection that has generated a key, while silence on a plain port is not put down to TLS.
    other, key = target.new_host("other"), dhchap_key(1)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=other.nqn, dhchap_key=add_key(target, "other", key))
    spent = chap.connect(other, address, NQN).admin
    assert chap.Transaction(spent, other.nqn, NQN, key, concatenation=chap.NEW_PSK).finish()
    patient = other.dial(target.address)
    later = chap.connect(other, address, NQN).admin  # its deadline follows that of the patient one
    spent.wait_closed()
    later.wait_closed()
    patient.initialize()
    silent.wait_closed()
    halfway.wait_closed()
    target.daemon.wait_for_log("TLS handshake.*within 10 seconds")


def test_bdev_nvme_and_nvme_perf_speak_it(chain, tmp_path):
    address, hostnqn = secure(chain.back), chain.back.host.nqn
    with pytest.raises(RpcError, match="TLS handshake failed"):
        chain.attach(address, hostnqn=hostnqn, psk=add_key(chain.front, "wrong", tls_key(9)))
    with pytest.raises(RpcError, match="TLS handshake failed"):
        chain.attach(hostnqn=hostnqn, psk=add_key(chain.front, "psk", KEY))
    chain.attach(address, hostnqn=hostnqn, psk="psk", hdgst=True, ddgst=True)
    workload = Workload(*chain.export(), seed=1, depth=32, region_size=128 * KIB)
    workload.run(6)
    workload.verify()
    args = [
        "-q",
        "64",
        "-o",
        "131072",
        "-w",
        "randrw",
        "-M",
        "50",
        "-t",
        "0.2",
        "--psk-path",
        write_key(tmp_path / "k", KEY),
    ]
    assert "Total" in run("bin/nvme_perf", *args, "-r", f"{trid(address)} hostnqn:{hostnqn}").stdout
