"""The kernel encrypts what the target sends. The guest has no adapter for that, so it uses the CPU."""

from pathlib import Path

import pytest

from daemon import BINARY
from guest import fio_verify
from guest_target import LOOPBACK, NQN
from host import Host
from initiator import HOST_NQN
from keys import tls_key, tls_psk
from load import check_data
from s_client import open_tunnel, update_keys
from test_tls_keys import Secure
from tls_host import generate_key

pytestmark = pytest.mark.usefixtures("tlshd")


class Forced(Secure):
    def __init__(self):
        super().__init__("--wait-for-rpc")

    def configure(self):
        self.daemon.rpc("sock_impl_set_options", impl_name="ssl", enable_ktls=True)
        self.daemon.rpc("framework_start_init")
        super().configure()


def counter(name):
    return int(dict(map(str.split, Path("/proc/net/tls_stat").read_text().splitlines()))[name])


@pytest.fixture
def targets_sockets_in_kernel():
    """Linux's own sockets have a key for each direction, and the target's only for sending."""

    def surplus():
        return counter("TlsTxSw") - counter("TlsRxSw")

    before = surplus()
    return lambda: surplus() - before


def test_an_ordinary_adapter_leaves_the_kernel_out(targets_sockets_in_kernel):
    with Secure() as target:
        target.admit(generate_key(NQN))
        with target.connect("tls"):
            assert targets_sockets_in_kernel() == 0
        assert "offers to encrypt" not in target.daemon.log


def test_enable_ktls_serves_linux_through_the_kernel(targets_sockets_in_kernel):
    with Forced() as target:
        target.admit(generate_key(NQN))
        with target.connect("tls") as controller:
            assert targets_sockets_in_kernel() == int(controller.attribute("queue_count"))
            fio_verify(controller.namespace(1))


def test_an_offload_that_the_kernel_does_not_make_is_tried_once(targets_sockets_in_kernel):
    target = Secure()
    target.daemon.launcher = ["env", f"LD_PRELOAD={BINARY.parents[1]}/test/offloading_loopback.so"]
    with target:
        target.admit(generate_key(NQN))
        with target.connect("tls") as controller:
            target.daemon.wait_for_log("offers to encrypt TLS, but the kernel did not pass")
            assert targets_sockets_in_kernel() == 1
            check_data(controller.namespace(1))


@pytest.mark.parametrize("hash_id", [1, 2])
def test_the_kernel_changes_its_key_and_closes_as_openssl_expects(tmp_path, hash_id):
    key, host, log = tls_key(1, hash_id), Host("scripted"), tmp_path / "log"
    with Forced() as target, log.open("w") as stderr:
        target.admit(key)
        host.nqn, before = HOST_NQN, counter("TlsTxRekeyOk")
        credentials = tls_psk(key, host.nqn, NQN, 1)
        address = (LOOPBACK.address, LOOPBACK.port)
        with open_tunnel(tmp_path, host, address, *credentials, stderr, ["-state"], commands=True) as queue:
            update_keys(queue, log)
            assert queue.connect(host.connect_command(NQN)).status == 0
            assert counter("TlsTxRekeyOk") == before + 1
            target.on_host("remove_host")
            queue.wait_closed()
        host.close()
    assert "read:warning:close notify" in log.read_text()


def test_wefts_host_sends_through_the_kernel_too(targets_sockets_in_kernel):
    with Forced() as target:
        target.admit(tls_key(1))
        peer = {**LOOPBACK.rpc_fields(), "subnqn": NQN, "hostnqn": HOST_NQN, "psk": "first"}
        assert target.daemon.rpc("bdev_nvme_attach_controller", name="Self", **peer) == ["Selfn1"]
        assert targets_sockets_in_kernel() == 2 * len(target.daemon.rpc("nvmf_subsystem_get_qpairs", nqn=NQN))
        target.daemon.rpc("bdev_nvme_detach_controller", name="Self")
