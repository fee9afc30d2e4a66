"""The service under systemd itself, which runs as the first process of namespaces of its own."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import daemon
from guest import run
from host import Host
from jsonrpc import RpcConnection
from nvme import Namespace
from target import NQN, listen_address
from waiting import wait_until

ROOT = Path("/run/service")  # which systemd sees as /opt
ADDRESS = "127.0.0.1", 4440
DATA = os.urandom(4096)
BOOT = f"""
mount --bind {ROOT} /opt && mount --bind /opt/default /etc/default && mount --bind /opt/run /run &&
mount -t tmpfs none /var/lib && mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
exec env -i container=test SYSTEMD_UNIT_PATH=/opt/units SYSTEMD_GENERATOR_PATH=/none \
    /lib/systemd/systemd --unit=weft.service --log-target=null --show-status=no
"""
# Nothing else of the system starts, not even the journal.
ALONE = "[Unit]\nDefaultDependencies=no\n[Service]\nStandardOutput=append:/opt/log\n"


class Service:
    def __init__(self, first_pid):
        self.first_pid = first_pid

    def run(self, *command):
        command = ["nsenter", "-t", str(self.first_pid), "--mount", "--pid", "--cgroup", *command]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def upgrade(self):
        return self.run("/opt/share/weft/service", "upgrade")

    def show(self):
        shown = self.run("systemctl", "show", "-p", "MainPID,ActiveState,NRestarts,ExecMainStatus", "weft")
        return dict(line.split("=") for line in shown.stdout.split())

    def rpc(self, method, /, **params):
        with RpcConnection(ROOT / "rpc.sock") as connection:
            return connection.call(method, **params)


def set_options(flags):
    (ROOT / "default/weft").write_text(f'WEFT_OPTIONS="-r /opt/rpc.sock -c /opt/weft.json {flags}"\n')


def declare(calls):
    (ROOT / "weft.json").write_text(f'{{"subsystems": [{{"subsystem": "bdev", "config": [{calls}]}}]}}')


def install(program):
    (ROOT / "bin/new").write_bytes(program)
    (ROOT / "bin/new").chmod(0o755)
    (ROOT / "bin/new").rename(ROOT / "bin/nvmf_tgt")


@pytest.fixture
def own_cgroup():
    """In the root, systemd would turn controllers on and off for all tests: see test_environment.py."""
    root = Path("/run/cgroups")
    root.mkdir()
    run("mount", "-t", "cgroup2", "none", root)
    (root / "service").mkdir()
    return root / "service"


@pytest.fixture
def service(own_cgroup):
    for directory in "bin", "default", "run", "share/weft", "units/weft.service.d":
        (ROOT / directory).mkdir(parents=True)
    unit = (daemon.ROOT / "package/weft.service.in").read_text()
    (ROOT / "units/weft.service").write_text(unit.replace("@PREFIX@", "/opt"))
    (ROOT / "units/weft.service.d/alone.conf").write_text(ALONE)
    shutil.copy(daemon.ROOT / "package/service", ROOT / "share/weft")
    set_options("-m 0x1")
    declare("")
    # To the script this is an earlier release, which has no such method.
    install(daemon.BINARY.read_bytes().replace(b"framework_hand_over", b"framework_hand_none"))
    command = ["unshare", "--mount", "--pid", "--cgroup", "--fork", "--mount-proc", "sh", "-c", BOOT]
    with subprocess.Popen(
        ["sh", "-c", f'echo $$ >{own_cgroup}/cgroup.procs && exec "$@"', "sh", *command]
    ) as holder:
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
        started = Service(int(wait_until(children.read_text, "systemd's process")))
        try:
            wait_until((ROOT / "rpc.sock").exists, "the service")
            yield started
        finally:
            os.kill(started.first_pid, signal.SIGKILL)
            run("touch", ROOT / "log")
            print((ROOT / "log").read_text())
    shutil.rmtree(ROOT)


def test_the_service_is_upgraded_in_place_and_restarted_only_from_an_earlier_release(service):
    install(daemon.BINARY.read_bytes())
    restart = service.upgrade()
    assert restart.returncode == 0 and "restarting the target" in restart.stderr

    service.rpc("bdev_malloc_create", name="Ram", num_blocks=2048, block_size=512)
    service.rpc("nvmf_create_transport", trtype="TCP")
    service.rpc("nvmf_create_subsystem", nqn=NQN, allow_any_host=True)
    service.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "Ram"})
    service.rpc("nvmf_subsystem_add_listener", nqn=NQN, listen_address=listen_address(ADDRESS))
    host = Host("host")
    queue = host.attach(ADDRESS, NQN).io_queue()
    queue.run(Namespace(1).write(0, DATA))
    first = service.show()

    set_options("--no-such-flag")
    failure = service.upgrade()
    assert failure.returncode == 1 and "has not been upgraded, and goes on" in failure.stderr
    assert service.show() == first

    set_options("-m 0x3")
    declare('{"method": "bdev_null_create", "params": {"name": "Edit", "num_blocks": 8, "block_size": 512}}')
    for _ in range(2):
        assert "has taken over" in service.upgrade().stderr
    last = service.show()
    assert last["MainPID"] != first["MainPID"] and last | {"MainPID": first["MainPID"]} == first
    assert "Seccomp:\t2" in service.run("cat", f"/proc/{last['MainPID']}/status").stdout
    assert len(service.rpc("framework_get_reactors")["reactors"]) == 2
    assert queue.run(Namespace(1).read(0, 8)).data == DATA
    host.close()

    assert len(service.rpc("bdev_get_bdevs")) == 1
    assert service.run("systemctl", "reload", "weft").returncode == 0
    assert len(service.rpc("bdev_get_bdevs")) == 2 and service.show() == last

    assert service.run("systemctl", "stop", "weft").returncode == 0
    assert service.show() == last | {"MainPID": "0", "ActiveState": "inactive"}
    assert not (ROOT / "rpc.sock").exists()
