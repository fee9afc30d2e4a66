"""rpc.py top and rpc.py status."""

import os
import pty
import select
import subprocess
import sys
import termios

import pytest

from daemon import CPUS, ROOT, RPC_SCRIPT
from faults import add_delay
from keys import add_key, tls_key
from target import NQN, OTHER_NQN, listen_address
from waiting import DEADLINE

sys.path.append(str(ROOT / "scripts"))
from weft_rpc import status_reservations, status_tree, top
from weft_rpc.client import RefusedError


def test_counting_begins_with_the_first_question_and_top_shows_its_growth(target):
    idle, busy = target.add_namespace(), target.add_namespace("null")
    queue = target.attach().io_queue()
    queue.run(busy.read(0, 8))
    before = target.rpc("nvmf_get_traffic")
    assert [each["read"]["commands"] for each in before["namespaces"] + before["hosts"]] == [0, 0, 0]
    queue.run_all([busy.read(0, 8)] * 60 + [busy.write(0, bytes(512))] * 38)
    assert queue.status(busy.read(1 << 40, 1)) and queue.status(busy.read(1 << 40, 1))
    after = target.rpc("nvmf_get_traffic") | {"now_ns": before["now_ns"] + 2 * 10**9}
    after["namespaces"][1]["read"]["latency_ns"] = 62 * 1_500_000

    reactors, hosts, namespaces, queues = top.tables(before, after)
    assert sum(float(row[0]) for row in reactors.rows) == 50
    [host] = hosts.rows
    assert host[:3] + host[5:] == ["50", "120 KiB", "9.5 KiB", "1", "1", target.host.nqn]
    assert namespaces.rows[0][:4] == [*host[:3], "1.5 ms"]
    assert namespaces.rows[1] == ["0", "0 B", "0 B", "-", "-", "0", "0", f"{NQN}/{idle.nsid} malloc0"]
    [row] = queues.rows
    assert row[:3] == ["50", "130 KiB", f"cpu {CPUS[0]}"]
    assert row[3] == f"{target.host.nqn} {NQN} controller 1 queue 1"

    target.remove_namespace(busy)
    queue.run_all([target.export("null1").read(0, 1)] * 4)
    again = target.rpc("nvmf_get_traffic") | {"now_ns": after["now_ns"] + 10**9}
    assert top.tables(after, again)[2].rows[0][:2] == ["4", "2 KiB"]


@pytest.mark.once
def test_tables_share_the_screen():
    def table(rows):
        return top.Table(["N", "NAME"], [["1", f"{'x' * 100}\x1b{row}"] for row in range(rows)])

    lines = top.frame([table(2), table(1000), table(50)], width=40, height=23)
    assert len(lines) == 23 and max(map(len, lines)) == 40
    assert lines[3].startswith("      1  ...x") and lines[3].endswith(r"x\x1b1")
    assert [line for line in lines if "more" in line] == ["and 993 more", "and 44 more"]


@pytest.mark.once
def test_top_prints_plain_views_for_a_pipe(target):
    target.add_namespace()
    target.attach().io_queue()
    output = target.daemon.rpc_py("top", "-n", "2", "-d", "0.01").stdout
    assert [output.count(name) for name in (f"cpu {CPUS[0]}\n", target.host.nqn, f"{NQN}/1")] == [2, 4, 2]
    assert "\x1b" not in output
    for option, value in ("-d", "nan"), ("-n", "0"):
        assert "must be from" in target.daemon.rpc_py("top", option, value, check=False).stderr


@pytest.mark.once
@pytest.mark.parametrize("ending", ["q", "the target stops"])
def test_top_leaves_the_terminal_as_it_found_it(daemon, ending):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    settings = termios.tcgetattr(theirs)
    command = [sys.executable, RPC_SCRIPT, "-s", daemon.socket_path, "top", "-d", "0.05"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env={"TERM": "xterm"})

    def read_until(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], DEADLINE)[0], seen
            seen += os.read(ours, 1)

    try:
        read_until("NAMESPACE")
        assert termios.tcgetattr(theirs) != settings
        if ending == "q":
            os.write(ours, b"q")
        else:
            daemon.stop()
        read_until(top.LEAVE_SCREEN + ("" if ending == "q" else "error: "))
        assert process.wait(DEADLINE) == (ending != "q")
        assert termios.tcgetattr(theirs) == settings
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.once
def test_status_shows_the_configuration_the_hosts_and_the_refusals(chain, monkeypatch):
    target, host = chain.front, chain.front.host
    plain, secure = target.address, target.new_address()
    chain.attach()
    target.add_subsystem(OTHER_NQN, plain, allow_any_host=False, ana_reporting=True, serial_number="S1")
    target.add_listener(OTHER_NQN, secure, secure_channel=True)
    target.rpc(
        "nvmf_subsystem_add_host", nqn=OTHER_NQN, host=host.nqn, psk=add_key(target, "psk", tls_key(1))
    )
    target.rpc("nvmf_subsystem_set_host_qos_limit", nqn=OTHER_NQN, host=host.nqn, rw_mbytes_per_sec=10)
    target.export(add_delay(target, target.add_bdev("aio")), OTHER_NQN, read_only=True)
    target.export(target.add_bdev("null"), OTHER_NQN, no_auto_visible=True)
    target.rpc("bdev_set_qos_limit", name="null1", rw_ios_per_sec=1000)
    target.set_ana_state(OTHER_NQN, plain, "inaccessible", anagrpid=2)
    target.rpc("nvmf_discovery_add_referral", address=listen_address(("::1", 8009)))
    target.attach().io_queue()
    for _ in range(2):
        target.new_host("\x1b[2J").try_connect(plain, OTHER_NQN)

    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    output = target.daemon.rpc_py("status").stdout
    print(output)
    rest = iter(output.splitlines())
    for line in [
        f"pid {target.daemon.pid}",
        "│  └─ TCP: 127 I/O queues of 128, transfers of 1 MiB, 4 KiB in a capsule",
        f"│  └─ psk: {target.daemon.directory}/psk.key",
        f"TCP 127.0.0.1:{chain.back.address[1]}: {NQN}, enabled",
        f"aio0: AIO disk, 8 MiB in blocks of 512, filename {target.file_of('aio0')}",
        "base_bdev_name aio0",
        "null1: Null disk, 8 MiB in blocks of 512, at most 1000 IOPS",
        f"│  ├─ {NQN}: serial",
        f"│  │  └─ controller 1: {host.nqn}, from 127.0.0.1 to TCP 127.0.0.1:{plain[1]}, 1 I/O queue",
        f"│  └─ {OTHER_NQN}: serial S1",
        f"listener TCP 127.0.0.1:{plain[1]}: optimized for ANA group 1, inaccessible for ANA group 2",
        f"listener TCP 127.0.0.1:{secure[1]}: TLS, optimized",
        "ANA group 1, read-only",
        "ANA group 2, visible to no host",
        f"allows {host.nqn}: TLS key psk",
        f"limits {host.nqn}: at most 10 MiB/s",
        "TCP [::1]:8009",
        "└─ refused connections",
        f"from 127.0.0.1 to TCP 127.0.0.1:{plain[1]}, 2 times",
        rf"host nqn.2025-01.test.weft:\x1b[2J, subsystem {OTHER_NQN}",
        "      └─ the host is not allowed",
    ]:
        assert any(line in each for each in rest), line
    assert "\x1b" not in output and "NVMeTLSkey" not in output


@pytest.mark.once
def test_status_shows_what_the_target_will_tell(make_daemon, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "waiting for framework_start_init" in make_daemon("--wait-for-rpc").rpc_py("status").stdout
    guarded = make_daemon(
        "--rpcs-allowed", "spdk_get_version,rpc_get_methods,bdev_get_bdevs,bdev_null_create"
    )
    guarded.rpc("bdev_null_create", name="é", num_blocks=3, block_size=512)
    tree = "`- bdevs\n   `- \\xe9: Null disk, 1.5 KiB in blocks of 512, unused\n"
    assert guarded.rpc_py("status").stdout.partition("\n")[2] == tree


@pytest.mark.once
def test_status_bears_a_subsystem_that_vanishes(target, capsys):
    class Client:
        def call(self, method, params=None):
            if params == {"nqn": NQN}:
                raise RefusedError
            return target.rpc(method, **params or {})

    status_tree.show(Client(), None)
    lines = [line.lstrip("│├└─ ") for line in capsys.readouterr().out.splitlines()]
    assert lines[-2:] == [
        f"listener TCP 127.0.0.1:{target.address[1]}",
        "refused connections: none",
    ]


def status_of_an_image(daemon, capsys, *gateways, **figures):
    """The lines below a bdev that passes for one on Ceph. Each gateway gives what is unusual about it."""
    daemon.rpc("bdev_null_create", name="Ceph0", num_blocks=8, block_size=512)
    usual = {"hostname": "gw", "pid": 7, "client_address": "A", "read_only": False, "health": "serving"}
    image = {"name": "Ceph0", "held_writes": 0, "gateways_fenced": 0, "times_shut_out": 0, **figures}
    image["gateways"] = [usual | {"self": not index} | each for index, each in enumerate(gateways)]

    class Client:
        def call(self, method, params=None):
            result = [image] if method == "bdev_rbd_get_gateways" else daemon.rpc(method, **params or {})
            return [result[0] | {"driver_specific": {"rbd": {}}}] if method == "bdev_get_bdevs" else result

    status_tree.show(Client(), None)
    below = capsys.readouterr().out.partition("Ceph0: ")[2].partition("├─ subsystems")[0]
    return [line.removeprefix("│     ") for line in below.splitlines()[1:]]


@pytest.mark.once
def test_status_lists_gateways_and_warns_of_a_silent_one(daemon, capsys):
    others = {"hostname": "b\x1b[2J", "health": "silent"}, {"pid": 8, "read_only": True}
    lines = status_of_an_image(
        daemon, capsys, {}, *others, held_writes=3, gateways_fenced=1, times_shut_out=2
    )
    assert lines.pop(5).startswith("│  └─ WARNING: it has missed a roll call")
    assert lines == [
        "├─ gateway gw (this one): serving, pid 7, client A",
        "│  ├─ holds 3 writes until the others answer or are fenced",
        "│  ├─ has fenced 1 gateway",
        "│  └─ has been shut out 2 times",
        r"├─ gateway b\x1b[2J: silent, pid 7, client A",
        "└─ gateway gw: serving, pid 8, client A, read-only",
    ]


@pytest.mark.once
@pytest.mark.parametrize(
    ("health", "cause"), [("silent", "cluster does not answer"), ("shut_out", "blocklist")]
)
def test_status_reports_trouble_when_this_gateway_does_not_serve(daemon, capsys, health, cause):
    heading, trouble = status_of_an_image(daemon, capsys, {"health": health})
    assert f"(this one): {health.replace('_', ' ')}," in heading
    assert trouble.startswith("   └─ TROUBLE: ") and cause in trouble


@pytest.mark.once
def test_status_says_why_an_image_has_no_gateways(daemon, capsys):
    assert status_of_an_image(daemon, capsys) == ["└─ gateways: unknown to a Ceph user who may only read"]


@pytest.mark.once
def test_the_holder_of_a_shared_reservation_need_not_be_connected_here():
    holder = {
        "host": "db1",
        "hostid": "1",
        "key": "0x1",
        "holder": True,
        "connected": False,
        "admitted": True,
    }
    entry = {"nqn": NQN, "nsid": 1, "type": "write_exclusive", "generation": 1, "persistent": True}
    entry |= {"shared": True, "registrants": [holder]}
    assert status_reservations.describe(entry) == (
        f"{NQN} namespace 1: write exclusive, generation 1, shared by all gateways",
        ["held by db1, host ID 1, key 0x1, not connected here"],
    )
    holder["admitted"] = False
    registrant, warning = status_reservations.describe(entry)[1]
    assert registrant.endswith("not admitted here")
    assert warning.startswith("WARNING: its holder is not admitted here; if no gateway admits")
    assert warning.endswith(f": nvmf_ns_remove_registrant {NQN} 1 db1")
