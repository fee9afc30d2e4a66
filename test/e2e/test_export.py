"""rpc.py export and unexport."""

import os
import shlex
import socket

import pytest

from keys import dhchap_key
from tools import run, trid
from volumes import Store, exports

pytestmark = pytest.mark.once

HOST = "nqn.2025-01.test.weft:host"


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "a disk; $(of) 'mine' é.img"
    path.write_bytes(bytes(1 << 20))
    return path


def export(daemon, path, port, *flags):
    """Returns the flags of the line that it prints."""
    words = shlex.split(daemon.rpc_py("export", path, "-s", str(port), *flags).stdout)
    assert words[:2] == ["nvme", "connect"]
    return dict(zip(words[2::2], words[3::2], strict=True))


def write_through(line, status=0, host=None):
    where = trid((line["-a"], line["-s"]), line["-n"], 1) + (f" hostnqn:{host}" if host else "")
    return run("examples/write_and_read", where, status=status)


def state(daemon):
    return [daemon.rpc("framework_get_config", name="bdev"), daemon.rpc("nvmf_get_subsystems")]


def test_the_printed_line_leads_to_the_file_and_stays_the_same(daemon, disk, monkeypatch):
    port, empty = daemon.free_port(), state(daemon)
    monkeypatch.chdir(disk.parent)
    line = export(daemon, disk.name, port)
    assert (line["-t"], line["-a"], line["-s"]) == ("tcp", "127.0.0.1", str(port))
    write_through(line)
    assert disk.read_bytes().startswith(b"Hello from weft")

    exported = state(daemon)
    os.symlink(disk, "link")
    assert export(daemon, "link", port) == line
    assert state(daemon) == exported

    daemon.rpc_py("unexport", disk)
    assert state(daemon) == empty
    assert "is not exported" in daemon.rpc_py("unexport", disk, check=False).stderr
    daemon.restart()
    assert export(daemon, disk, port) == line


def test_files_of_one_name_share_a_port_and_a_file_takes_more_ports(daemon, disk):
    twin = disk.parent / "other" / disk.name
    twin.parent.mkdir()
    twin.write_bytes(bytes(1 << 20))
    port = daemon.free_port()
    first, second = export(daemon, disk, port), export(daemon, twin, port)
    assert first["-n"] != second["-n"]
    write_through(export(daemon, twin, daemon.free_port()))
    assert (any(disk.read_bytes()), any(twin.read_bytes())) == (False, True)
    twin.unlink()
    daemon.rpc_py("unexport", twin)
    write_through(first)


def test_named_hosts_and_read_only(daemon, disk):
    line = export(daemon, disk, daemon.free_port(), "--host", HOST, "-r", "-b", "4096", "-n", f"{HOST}-disk")
    assert (line["-q"], line["-n"]) == (HOST, f"{HOST}-disk")
    assert daemon.rpc("bdev_get_bdevs")[0]["block_size"] == 4096
    assert "write:" not in write_through(line, status=1).stdout
    assert "write-protected" in write_through(line, status=1, host=HOST).stdout.lower()
    assert not any(disk.read_bytes())


def test_it_says_whom_it_admits_with_those_of_earlier_commands(daemon, disk, tmp_path):
    def admitted(*flags):
        return daemon.rpc_py("export", disk, "-s", str(port), *flags).stderr.splitlines()

    port, nqn, other = daemon.free_port(), f"{HOST}-disk", f"{HOST}2"
    assert admitted() == ["admits any host NQN, so every user of this machine can use the disk; see --host"]
    daemon.rpc_py("unexport", disk)
    assert admitted("--host", HOST, "-n", nqn) == [f"admits {HOST}, and anyone who claims that NQN"]
    (tmp_path / "key").touch(0o600)
    (tmp_path / "key").write_text(dhchap_key(1))
    daemon.rpc("keyring_file_add_key", name="key", path=str(tmp_path / "key"))
    daemon.rpc("nvmf_subsystem_set_keys", nqn=nqn, host=HOST, dhchap_key="key")
    assert admitted("--host", other) == [
        f"admits {HOST}, with its key",
        f"admits {other}, and anyone who claims that NQN",
    ]
    for host in HOST, other:
        daemon.rpc("nvmf_subsystem_remove_host", nqn=nqn, host=host)
    assert admitted() == ["admits no host; see --host"]


def test_it_warns_while_any_listener_is_open_to_the_network(make_daemon, disk):
    daemon = make_daemon(start=False)
    daemon.launcher = ["unshare", "-rn", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    daemon.start()
    for flags in ["-a", "0.0.0.0", "-s", "4421"], []:
        assert "warning: admits any host that reaches 0.0.0.0" in daemon.rpc_py("export", disk, *flags).stderr


def test_a_failure_at_any_step_leaves_nothing(daemon, disk):
    empty = state(daemon)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for path, flags, cause in [
            (disk.parent / "absent", [], "absent"),
            (disk, ["-n", "disk"], "nvmf_create_subsystem failed"),
            (disk, ["--host", HOST, "--host", "host"], "nvmf_subsystem_add_host failed"),
            (disk, [], "nvmf_subsystem_add_listener failed"),
            (disk, ["-a", "localhost"], "numeric IP address"),
        ]:
            result = daemon.rpc_py("export", path, "-s", str(taken.getsockname()[1]), *flags, check=False)
            assert result.returncode and not result.stdout and cause in result.stderr
            assert state(daemon) == empty


def test_a_second_export_cannot_contradict_the_first(daemon, disk):
    port = daemon.free_port()
    export(daemon, disk, port)
    before = state(daemon)
    contradictions = {"-r": "for writing", f"--host {HOST}": "to any host", f"-n {HOST}": "as nqn."}
    lines = [
        f"-s {daemon.socket_path} export {shlex.quote(str(disk))} -s {port} {f}\n" for f in contradictions
    ]
    errors = daemon.rpc_py("--server", stdin="".join(lines)).stderr.splitlines()
    for error, cause in zip(errors, contradictions.values(), strict=True):
        assert f"already exported {cause}" in error
    assert state(daemon) == before


def test_a_bdev_made_by_hand_is_left_alone(daemon, disk):
    daemon.rpc("bdev_aio_create", filename=str(disk), name="Mine")
    before = state(daemon)
    for command in ["export", disk, "-s", str(daemon.free_port())], ["unexport", disk]:
        assert "is the bdev Mine" in daemon.rpc_py(*command, check=False).stderr
    assert state(daemon) == before


def test_an_export_whose_file_is_missing_can_be_taken_back(make_daemon, disk, tmp_path):
    daemon = make_daemon("--state-dir", tmp_path / "state")
    empty = state(daemon)
    export(daemon, disk, daemon.free_port())
    disk.unlink()
    daemon.restart()
    daemon.rpc_py("unexport", disk)
    assert (state(daemon), daemon.rpc("framework_get_waiting")) == (empty, [])


def test_exporting_again_follows_the_open_file_and_shares_nothing_else(daemon, disk):
    def refusal(path):
        return daemon.rpc_py("export", path, "-s", str(daemon.free_port()), check=False).stderr

    line = export(daemon, disk, port := daemon.free_port(), "--host", HOST)
    moved = disk.rename(disk.with_name("moved"))
    assert export(daemon, moved, port) == line
    disk.write_bytes(bytes(1 << 20))
    assert "has since been replaced" in refusal(disk)
    daemon.rpc("bdev_null_create", name="private", num_blocks=8, block_size=512)
    daemon.rpc("nvmf_subsystem_add_ns", nqn=line["-n"], namespace={"bdev_name": "private"})
    assert "other disks would be shared" in refusal(moved)
    assert "not UTF-8" in refusal(os.fsdecode(b"/caf\xe9"))


def test_a_volume_is_exported_and_stays_afterwards(daemon):
    def refusal(*args):
        return daemon.rpc_py(*args, check=False).stderr

    def namespaces():
        return [each["namespaces"] for each in daemon.rpc("nvmf_get_subsystems") if "namespaces" in each]

    daemon.rpc("bdev_malloc_create", name="Base", num_blocks=8192, block_size=4096)
    daemon.rpc("bdev_lvol_create_lvstore", bdev_name="Base", lvs_name="pool")
    first, second = (daemon.rpc("bdev_lvol_create", lvs_name="pool", lvol_name=name, size=1) for name in "ab")
    port = daemon.free_port()
    write_through(line := export(daemon, "--volume=pool/a", port))
    assert export(daemon, f"--volume={first}", port) == line
    assert "pool/a is already exported for writing" in refusal(
        "export", "-V", "pool/a", "-s", str(port), "-r"
    )
    assert "give --volume" in refusal("export", "pool/a", "-s", str(port))
    assert "not a volume" in refusal("export", "-V", "Base", "-s", str(port))

    daemon.rpc("nvmf_subsystem_add_ns", nqn=line["-n"], namespace={"bdev_name": second})
    daemon.rpc_py("unexport", "--volume", "pool/b")
    assert [[each["bdev_name"] for each in group] for group in namespaces()] == [[first]]
    daemon.rpc_py("unexport", "--volume", "pool/a")
    assert namespaces() == [] and "is not exported" in refusal("unexport", "--volume", "pool/a")
    assert export(daemon, "--volume=pool/a", port, "-r") == line and namespaces()[0][0]["read_only"]


def test_a_store_that_a_host_may_have_written_is_exported_as_data(daemon, disk):
    os.truncate(disk, 32 << 20)
    daemon.rpc("bdev_aio_create", name="Base", filename=str(disk))
    daemon.rpc("bdev_lvol_create_lvstore", bdev_name="Base", lvs_name="forged")
    daemon.restart()
    before = disk.read_bytes()
    export(daemon, disk, daemon.free_port())
    assert daemon.rpc("bdev_lvol_get_lvstores") == [] and disk.read_bytes() == before


def test_unexporting_a_volume_keeps_a_subsystem_that_export_did_not_make(target):
    store = Store(target)
    store.create("vol")
    target.export(store["vol"])
    target.daemon.rpc_py("unexport", "--volume", store["vol"])
    assert exports(target) == {}
