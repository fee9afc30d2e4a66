"""Cinder's driver, unchanged, in front of the HTTP proxy and a daemon: see `make test-cinder`."""

import os
import subprocess
from contextlib import ExitStack

import pytest
from oslo_utils import netutils

pytest.register_assert_rewrite("daemon", "host", "jsonrpc", "queue_pair", "volumes")

from daemon import Daemon  # noqa: E402
from test_http_proxy import Proxy  # noqa: E402

PASSWORD = "s3same"


def load_driver(config_file):
    """Importing Cinder would look for this machine's address by a route to the outside."""
    links = subprocess.run(["ip", "-o", "link", "show", "up"], capture_output=True, text=True, check=True)
    assert [line.split()[1] for line in links.stdout.splitlines()] == ["lo:"], "use `make test-cinder`"
    netutils.get_my_ipv4 = lambda: "127.0.0.1"

    from cinder import objects
    from oslo_config import cfg

    objects.register_all()

    from cinder.volume import configuration, driver
    from cinder.volume.drivers.spdk import SPDKDriver

    cfg.CONF(["--config-file", str(config_file)], project="cinder")
    loaded = SPDKDriver(configuration=configuration.Configuration(driver.volume_opts, config_group="weft"))
    loaded.do_setup(None)
    loaded.check_for_setup_error()
    return loaded


@pytest.fixture
def daemon(tmp_path):
    """With a store of 16 GiB. Cinder creates only the RDMA transport by itself."""
    image = tmp_path / "store.img"
    image.touch()
    os.truncate(image, 16 << 30)
    with ExitStack() as cleanup:
        started = Daemon("--state-dir", tmp_path / "state")
        cleanup.callback(started.finish)
        started.start()
        started.rpc("nvmf_create_transport", trtype="TCP")
        started.rpc("bdev_aio_create", name="base", filename=str(image), block_size=512)
        started.rpc("bdev_lvol_create_lvstore", bdev_name="base", lvs_name="pool")
        yield started


@pytest.fixture
def driver(daemon, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as cleanup:
        proxy = Proxy(tmp_path / "proxy.log", PASSWORD, "-s", daemon.socket_path)
        cleanup.callback(proxy.finish)
        settings = {
            "spdk_rpc_ip": proxy.address[0],
            "spdk_rpc_port": proxy.address[1],
            "spdk_rpc_username": "admin",
            "spdk_rpc_password": PASSWORD,
            "target_helper": "spdk-nvmeof",
            "target_protocol": "nvmet_tcp",
            "target_ip_address": "127.0.0.1",
            "target_port": daemon.free_port(),
            "target_prefix": "nqn.2025-01.test.weft",
        }
        config_file = tmp_path / "cinder.conf"
        config_file.write_text("[weft]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))
        yield load_driver(config_file)
