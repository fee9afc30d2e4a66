"""Kinds of bdev from shared objects: the example, and test/modules/probe.c."""

import errno
import json
import os
import subprocess

import pytest

import nvme
from daemon import ROOT
from faults import SlowCall
from jsonrpc import RpcError
from modules import EXAMPLE, PROBE, build
from nvme import DNR, Status
from target import KIB, MIB
from tools import BUILD
from waiting import wait_for_value
from workload import Workload

CHUNK_BLOCKS = 64 * MIB // 4096
READ, WRITE, FLUSH = range(3)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return build(PROBE, tmp_path_factory.mktemp("probe"))


@pytest.fixture
def probed(make_daemon, make_target, probe):
    return make_target(make_daemon("--bdev-module", probe))


def saved_params(target, method):
    calls = target.rpc("framework_get_config", name="bdev")
    return [call["params"] for call in calls if call["method"] == method]


@pytest.mark.once
def test_the_example_builds_against_an_installed_copy_and_keeps_data(make_daemon, make_target, tmp_path):
    outside_make = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    install = [
        "make",
        "-sC",
        ROOT,
        f"BUILD={os.path.relpath(BUILD, ROOT)}",
        f"DESTDIR={tmp_path}/root",
        "install",
    ]
    subprocess.run(install, env=outside_make, check=True)
    [header] = tmp_path.glob("root/**/include/weft/bdev_module.h")
    module = build(EXAMPLE, tmp_path, "-Wall", "-Werror", include=header.parents[1])
    target = make_target(make_daemon("--bdev-module", module))
    rpc_py, directory = target.daemon.rpc_py, tmp_path / "disk"
    directory.mkdir()

    assert rpc_py("bdev_chunks_create", "C", "--directory", directory, "--size-mib", "100").stdout == "C\n"
    namespace, queue = target.export("C"), target.attach().io_queue()
    workload = Workload(queue, namespace, seed=1, depth=4, region_size=64 * KIB)
    workload.run(8)
    workload.verify()
    rpc_py("bdev_chunks_resize", "C", "--size-mib", "1000")
    data, across_chunks = os.urandom(32 * KIB), 3 * CHUNK_BLOCKS - 3
    queue.run(namespace.write(across_chunks, data))
    assert json.loads(rpc_py("bdev_chunks_get_usage", "C").stdout)["chunks"] == 3
    assert (directory / "00000003.chunk").read_bytes() == data[3 * 4096 :]
    with pytest.raises(RpcError, match="cannot shrink"):
        target.rpc("bdev_chunks_resize", name="C", size_mib=1)
    with pytest.raises(RpcError, match="another disk is in it"):
        target.rpc("bdev_chunks_create", name="D", directory=str(directory), size_mib=1)

    before, saved = target.rpc("bdev_get_bdevs"), tmp_path / "saved.json"
    saved.write_text(rpc_py("save_config").stdout)
    target.daemon.kill()
    target.restart("--json", saved, "--bdev-module", module)
    assert target.rpc("bdev_get_bdevs") == before and before[0]["num_blocks"] == 1000 * 256
    queue = target.attach().io_queue()
    queue.run(namespace.deallocate((across_chunks + 2, 2)))
    assert queue.run(namespace.read(across_chunks, 8)).data == data[:8192] + bytes(8192) + data[16384:]
    assert queue.run(namespace.read(9 * CHUNK_BLOCKS, 1)).data == bytes(4096)


def test_a_module_that_never_blocks_serves_every_command_under_a_stack(probed):
    bases = [probed.rpc("bdev_probe_create", name=name) for name in "PQ"]
    probed.rpc("bdev_raid_create", name="R", raid_level="raid0", strip_size_kb=8, base_bdevs=bases)
    namespace, queue = probed.export("R"), probed.attach().io_queue()
    workload = Workload(queue, namespace, seed=1, depth=8, region_size=64 * KIB)
    workload.run(20)
    workload.verify()

    data = os.urandom(2048)
    queue.run(namespace.write(1, data, nvme.FUA))
    assert probed.rpc("bdev_probe_get_last", name="P") == {"op": WRITE, "fua": 1}
    assert queue.status(namespace.compare(1, data)) == Status.SUCCESS
    assert queue.status(namespace.compare(1, data[::-1])) == DNR | Status.COMPARE_FAILURE
    assert probed.rpc("bdev_probe_get_last", name="P") == {"op": READ, "fua": 0}
    queue.run(namespace.flush())
    assert [probed.rpc("bdev_probe_get_last", name=name)["op"] for name in bases] == [FLUSH, FLUSH]


def test_a_modules_failures_reach_the_host(probed):
    namespace = probed.export(probed.rpc("bdev_probe_create", name="P"))
    fixed = probed.export(probed.rpc("bdev_probe_create", name="fixed", read_only=True))
    queue, block = probed.attach().io_queue(), bytes(512)
    assert queue.status(fixed.write(0, block)) == DNR | 0x020
    for code, command, status in [
        (errno.EIO, namespace.compare(0, block), 0x281),
        (errno.EIO, namespace.write(0, block), 0x280),
        (errno.ENOSPC, namespace.write(0, block), 0x081),
        (errno.EPIPE, namespace.read(0, 1), Status.INTERNAL_ERROR),
        (errno.ENODEV, namespace.read(0, 1), 0x300),
    ]:
        probed.rpc("bdev_probe_fail_next", name="P", code=code)
        assert queue.status(command) == status
    wait_for_value(lambda: [bdev["name"] for bdev in probed.rpc("bdev_get_bdevs")], ["fixed"])
    probed.daemon.wait_for_log(f"module: failing with {errno.ENOSPC}")


def test_only_settings_that_took_effect_are_saved(probed):
    probed.rpc("bdev_probe_create", name="P", label="first", read_only=True)
    label = 'a "second"\n%s'
    assert probed.rpc("bdev_probe_relabel", name="P", label=label) == {"label": label}
    with pytest.raises(RpcError, match="without giving a reason"):
        probed.rpc("bdev_probe_relabel", name="P", label="")
    [bdev] = probed.rpc("bdev_get_bdevs")
    settings = {"name": "P", "uuid": bdev["uuid"], "label": label, "read_only": True}
    assert saved_params(probed, "bdev_probe_create") == [settings]
    assert (bdev["product_name"], bdev["driver_specific"]) == ("probe", {"probe": settings})


def test_bad_calls_are_refused(probed):
    other = probed.add_bdev("null")
    probed.rpc("bdev_probe_create", name="P", close_fails=True)
    for method, params, reason in [
        ("probe_create", {"name": "P"}, "already a bdev called P"),
        ("probe_create", {"name": "Q", "label": "x", "block_size": 100}, "must be a power of two"),
        ("probe_create", {"name": "Q", "label": 5}, "label must be a string"),
        ("probe_create", {"name": "Q", "Lable": 5}, 'no field "Lable": did you mean label'),
        ("probe_relabel", {"name": "P"}, "label is required"),
        ("probe_get_last", {"name": other}, "of another kind"),
        ("probe_delete", {"name": other}, "use bdev_null_delete"),
        ("null_delete", {"name": "P"}, "use bdev_probe_delete"),
        ("probe_delete", {"name": "P"}, "is deleted, but module probe failed to close it"),
    ]:
        with pytest.raises(RpcError) as refusal:
            probed.rpc(f"bdev_{method}", **params)
        assert reason in refusal.value.data
    assert [bdev["name"] for bdev in probed.rpc("bdev_get_bdevs")] == [other]


def test_a_method_that_blocks_holds_up_only_its_own_disks_deletion(probed, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    probed.rpc("bdev_probe_create", name="P")
    method = SlowCall(probed.daemon, "bdev_probe_await", name="P", fifo=str(fifo))
    with fifo.open("wb"):
        deletion = SlowCall(probed.daemon, "bdev_probe_delete", name="P")
        wait_for_value(lambda: probed.rpc("bdev_get_bdevs"), [])
        assert not method.is_answered() and not deletion.is_answered()
    assert method.result() == {"op": READ, "fua": 0} and deletion.result() is True


@pytest.mark.once
def test_rpc_py_learns_the_commands_from_the_target(probed, probe):
    rpc_py = probed.daemon.rpc_py
    assert (
        rpc_py(stdin="bdev_probe_create P --read-only\nbdev_probe_fail_next P --code 5").stdout == "P\ntrue\n"
    )
    assert "Fail 100% of" in rpc_py("bdev_probe_fail_next", "--help").stdout
    assert "did you mean bdev_probe_relabel?" in rpc_py("bdev_probe_relable", check=False).stderr
    saved = rpc_py("save_config").stdout
    probed.restart("--wait-for-rpc", "--bdev-module", probe)
    rpc_py("load_config", stdin=saved)
    assert rpc_py("save_config").stdout == saved and '"read_only": true' in saved
    probed.daemon.stop()
    assert "cannot connect" in rpc_py("bdev_probe_get_last", "P", check=False).stderr


def refusal(make_daemon, *modules):
    daemon = make_daemon(*(word for module in modules for word in ("--bdev-module", module)), start=False)
    daemon.spawn()
    assert daemon.wait() == 2
    return daemon.log


@pytest.mark.once
@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("-DVERSION=2", "built for version 2 of the module interface, and this weft has version 1"),
        ("-DSUBMIT=NULL", "either execute or submit"),
        ('-DKIND="My Disk"', 'its kind "My Disk" must be'),
        ('-DKIND="malloc"', "already a method called bdev_malloc_create"),
        ('-DMETHOD="delete"', "already a method called bdev_probe_delete"),
        ('-DPARAM="uuid"', "parameter uuid is taken"),
        ("-DLABEL_TYPE=WEFT_MODULE_BOOL", "the setting label must require it, with the same type"),
    ],
)
def test_a_wrong_module_is_refused(make_daemon, tmp_path, flag, reason):
    assert reason in refusal(make_daemon, build(PROBE, tmp_path, flag))


def test_a_wrong_file_is_refused(make_daemon, tmp_path, probe):
    (empty := tmp_path / "empty.c").touch()
    assert "does not define weft_module" in refusal(make_daemon, build(empty, tmp_path))
    assert "invalid ELF header" in refusal(make_daemon, PROBE)
    assert "No such file" in refusal(make_daemon, "libc.so.6")
    assert "already a method called bdev_probe_create" in refusal(make_daemon, probe, probe)


def test_a_state_directory_keeps_a_modules_settings(make_daemon, probe, tmp_path):
    daemon = make_daemon("--bdev-module", probe, "--state-dir", tmp_path)
    daemon.rpc("bdev_probe_create", name="P", label="first")
    daemon.rpc("bdev_probe_relabel", name="P", label="second")
    daemon.kill()
    daemon.start()
    assert [params["label"] for params in saved_params(daemon, "bdev_probe_create")] == ["second"]


def test_a_modules_disk_that_is_shorter_waits_until_it_is_accepted(make_daemon, probe, tmp_path):
    daemon = make_daemon("--bdev-module", probe, "--state-dir", tmp_path)
    daemon.rpc("bdev_probe_create", name="P")
    daemon.stop()
    state = json.loads((tmp_path / "state.json").read_text())
    state["storage"]["P"]["num_blocks"] += 1
    (tmp_path / "state.json").write_text(json.dumps(state))
    daemon.start()
    wait_for_value(lambda: "is shorter" in daemon.rpc("framework_get_waiting")[0]["reason"], True)
    daemon.rpc("bdev_accept_storage", name="P")
    assert daemon.rpc("framework_get_waiting") == []


@pytest.mark.once
@pytest.mark.parametrize("name", ["snapshot_create", "snapshot_delete"])
def test_a_methods_name_does_not_decide_what_is_saved(make_daemon, tmp_path, name):
    module = build(PROBE, tmp_path, f'-DMETHOD="{name}"')
    daemon = make_daemon("--bdev-module", module, "--state-dir", tmp_path / "state")
    daemon.rpc("bdev_probe_create", name="P", label="first")
    daemon.rpc(f"bdev_probe_{name}", name="P")
    daemon.kill()
    daemon.start()
    assert [params["label"] for params in saved_params(daemon, "bdev_probe_create")] == ["first"]
