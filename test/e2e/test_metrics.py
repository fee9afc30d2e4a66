"""--metrics-listen and refusals. test/unit/rdma_monitoring_test.c has the limits."""

import re
import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

import chap
import nvme
from faults import FaultyDisk, SlowCall, add_delay, submit_to_bdev
from keys import add_key, dhchap_key
from nvme import Status
from pdu import Framing
from prometheus import Exporter, promtool
from target import KIB, MIB, NQN, OTHER_NQN, listen_address
from waiting import DEADLINE, wait_for_value, wait_until

GET = b"GET /metrics HTTP/1.1\r\nHost: weft\r\n\r\n"


@pytest.fixture
def exporter(make_daemon):
    return Exporter(make_daemon)


@pytest.fixture
def target(make_target, exporter):
    return make_target(exporter.daemon)


def test_commands_bytes_and_errors_are_counted_by_namespace_and_by_host(target, exporter):
    ram, disk = target.add_namespace(), FaultyDisk(target)
    controller, other = target.attach(), target.new_host("other")
    for queue in controller.io_queue(), controller.io_queue():  # on a reactor each
        queue.run_all([ram.read(0, 8)] * 3 + [ram.write(0, bytes(512)), ram.write(8, bytes(64 * KIB))])
        queue.run_all([ram.flush(), ram.write_zeroes(0, 8)])
        assert queue.status(ram.read(1 << 40, 1)) and queue.status(ram.compare(0, b"x" * 512))
    queue = other.attach(target.address, NQN).io_queue()
    disk.inject("read", "failure", num=1)
    assert queue.status(disk.namespace.read(0, 1)) and queue.status(nvme.Namespace(99, 512).read(0, 1))
    queue.run(disk.namespace.read(0, 2))

    def require_counts(scrape):
        for scope, labels in ("namespace", {"nsid": ram.nsid}), ("host", {"hostnqn": target.host.nqn}):
            commands = scrape.by("op", f"weft_{scope}_commands_total", **labels)
            assert commands == {"read": 8, "write": 4, "flush": 2, "other": 4}
            assert scrape.by("op", f"weft_{scope}_bytes_total", **labels) == {
                "read": 24 * KIB,
                "write": 129 * KIB,
            }
            assert scrape.by("cause", f"weft_{scope}_errors_total", **labels) == {"invalid": 2, "conflict": 2}
        assert scrape.by("op", "weft_namespace_latency_seconds_count", nsid=ram.nsid) == commands
        assert scrape.by("cause", "weft_namespace_errors_total", nsid=disk.namespace.nsid) == {"storage": 1}
        assert scrape.by("cause", "weft_host_errors_total", hostnqn=other.nqn) == {"storage": 1, "invalid": 1}
        assert scrape.by("op", "weft_host_bytes_total", hostnqn=other.nqn) == {"read": KIB}
        assert scrape.by("kind", "weft_connections_accepted_total") == {"admin": 2, "io": 3}

    scrape = exporter.scrape()
    require_counts(scrape)
    assert scrape.by("kind", "weft_reactor_connections") == {"admin": 2, "io": 3}
    assert scrape.by("hostnqn", "weft_host_io_queues") == {target.host.nqn: 2, other.nqn: 1}
    assert scrape.by("subnqn", "weft_subsystem_controllers") == {NQN: 2}
    assert scrape.total("weft_namespace_info", subnqn=NQN, nsid=disk.namespace.nsid, bdev=disk.name) == 1
    assert scrape.total("weft_namespace_size_bytes", nsid=ram.nsid) == 8 * MIB
    assert scrape.total("weft_reactor_busy_seconds_total") > 0

    target.host.close()
    target.rpc("bdev_reset_iostat")
    wait_for_value(lambda: exporter.scrape().by("hostnqn", "weft_host_io_queues"), {other.nqn: 1})
    require_counts(exporter.scrape())
    target.remove_namespace(ram)
    assert not exporter.scrape().select("weft_namespace_commands_total", nsid=ram.nsid)


def test_a_damaged_capsule_is_an_error_of_the_path(target, exporter):
    namespace = target.add_namespace()
    queue = target.attach(framing=Framing(header_digest=True, data_digest=True)).io_queue()
    write = queue.prepare(namespace.write(0, bytes(512)))
    queue.send(write.capsule()[:-5] + b"\1" + write.capsule()[-4:])
    assert write.wait().status != Status.SUCCESS
    assert exporter.scrape().by("cause", "weft_namespace_errors_total") == {"path": 1}


def test_latency_includes_the_disk_and_the_wait_for_a_writes_data(target, exporter):
    namespace = target.export(add_delay(target, target.add_bdev("malloc"), avg_read=20000, p99_read=20000))
    queue = target.attach().io_queue()
    began = time.monotonic()
    queue.run(namespace.read(0, 1))
    write = queue.submit(namespace.write(0, bytes(512)), withhold=True)
    write.wait_for_r2t()
    queue.run(namespace.read(0, 1))
    write.release()
    write.wait()
    took = time.monotonic() - began
    scrape = exporter.scrape()
    for op, count in ("read", 2), ("write", 1):
        buckets = scrape.by("le", "weft_namespace_latency_seconds_bucket", op=op)
        assert min(map(float, buckets)) >= 0.02 and buckets["+Inf"] == count
        seconds = scrape.total("weft_namespace_latency_seconds_sum", op=op)
        assert 0.02 * count <= seconds == scrape.total("weft_host_latency_seconds_total", op=op) < took + 1
    assert not scrape.select("weft_namespace_latency_seconds_count", op="flush")


def test_a_stuck_disk_shows_and_holds_up_no_scrape(target, exporter):
    disk = FaultyDisk(target)
    disk.hang()
    queue = target.attach().io_queue()
    reads = submit_to_bdev(queue, *[disk.namespace.read(0, 256)] * 100)
    scrape = exporter.scrape()
    pending = scrape.total("weft_namespace_commands_pending")
    assert scrape.by("size", "weft_reactor_buffers_in_use") == {str(128 * KIB): pending}
    assert 0 < pending < scrape.total("weft_reactor_buffers", reactor=0, size=128 * KIB) == 256
    assert scrape.total("weft_reactor_commands_waiting") == 100 - pending > 0
    assert scrape.total("weft_reactor_buffer_waits_total") == 100 - pending

    removal = SlowCall(target.daemon, "nvmf_subsystem_remove_ns", nqn=NQN, nsid=disk.namespace.nsid)
    wait_until(lambda: not exporter.scrape().select("weft_namespace_info"), "the namespace to be unlisted")
    disk.resume()
    assert removal.result() and all(read.wait() for read in reads)


def test_scrapes_run_beside_io_and_changes(target, exporter):
    steady, bdev = target.add_namespace(), target.add_bdev("malloc")
    scrapes, done = [], threading.Event()

    def keep_scraping():
        while not done.is_set():
            scrapes.append(exporter.scrape().total("weft_namespace_commands_total", nsid=steady.nsid))

    scraper = threading.Thread(target=keep_scraping)
    scraper.start()
    try:
        for _ in range(10):
            passing, queue = target.export(bdev), target.attach().io_queue()
            queue.run_all([steady.read(0, 1), passing.read(0, 1)] * 20)
            target.remove_namespace(passing)
            target.host.close()
        wait_until(lambda: scrapes[-1:] == [200], "a scrape with every command")
    finally:
        done.set()
        scraper.join()
    assert scrapes == sorted(scrapes)


def test_clients_that_stall_or_talk_nonsense_hold_up_nobody(target, exporter):
    nqn = NQN.ljust(223, "x")  # With that many namespaces, the answer is more than a socket holds.
    target.add_subsystem(nqn, target.address)
    for _ in range(1024):
        target.rpc("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": target.add_bdev("null")})
    with ExitStack() as sockets:

        def send(request):
            client = sockets.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            client.settimeout(DEADLINE)
            client.connect(("127.0.0.1", exporter.port))
            client.sendall(request)
            return client

        assert send(GET).recv(12) == b"HTTP/1.1 200"
        send(GET[:10])
        send(GET).close()
        assert not send(b"\xff is nonsense\r\n\r\n").recv(12).endswith(b"200")
        target.attach(nqn).io_queue().run(nvme.Namespace(1024, 512).read(0, 1))
        assert exporter.scrape().by("nsid", "weft_namespace_commands_total") == {"1024": 1}
        target.host.close()
        exporter.daemon.stop()


def test_only_the_metrics_are_served_and_from_before_the_target_starts(make_daemon):
    exporter = Exporter(make_daemon, "--wait-for-rpc")
    version = exporter.daemon.rpc("spdk_get_version")["version"].removeprefix("weft ")
    assert exporter.scrape().by("version", "weft_build_info") == {version: 1}
    assert not exporter.scrape().select("weft_reactor_buffers")
    exporter.daemon.rpc("framework_start_init")
    assert exporter.scrape().select("weft_reactor_buffers")
    for method, path, status in ("HEAD", "/metrics?x=1", 200), ("GET", "/", 404), ("POST", "/metrics", 405):
        assert exporter.request(method, path)[0].status == status


def test_a_bad_or_taken_address_stops_the_start(make_daemon, exporter):
    daemon = make_daemon(start=False)
    for address, status, cause in [
        *((bad, 2, "not a numeric address") for bad in ("9420", "localhost:9420", "::1:9420", "127.0.0.1:0")),
        (f"127.0.0.1:{exporter.port}", 1, "Address already in use"),
    ]:
        daemon.args = ("--metrics-listen", address)
        daemon.spawn()
        assert daemon.wait() == status
        assert re.search(f"--metrics-listen.*{re.escape(address)}.*{cause}", daemon.log)


def test_refusals_are_counted_and_listed_with_their_reasons(target, exporter):
    host, secure = target.host, target.new_address()
    target.add_subsystem(OTHER_NQN, target.address, allow_any_host=False)
    target.add_listener(OTHER_NQN, secure, secure_channel=True)
    began = int(time.time())

    for _ in range(3):
        assert host.try_connect(target.address, OTHER_NQN).status != Status.SUCCESS
    queue = host.open(target.address)
    assert queue.connect(host.connect_command(f"{NQN}-typo")).status != Status.SUCCESS
    queue.send(queue.framing.ic_req())  # Its end is not a second refusal.
    queue.expect_termination()
    host.dial(target.address).close()  # Nor is a port scan one.
    for address in target.address, secure:
        queue = host.dial(address)
        queue.send(GET * 8)
        queue.wait_closed()
    target.rpc(
        "nvmf_subsystem_add_host", nqn=NQN, host=host.nqn, dhchap_key=add_key(target, "k", dhchap_key(1))
    )
    queue = host.open(target.address)
    queue.connect(host.connect_command(NQN))
    assert not chap.Transaction(queue, host.nqn, NQN, dhchap_key(2), None).finish()

    expected = {"host": 3, "subsystem": 1, "protocol": 1, "tls": 1, "authentication": 1}
    wait_for_value(
        lambda: exporter.scrape().by("cause", "weft_connections_refused_total", trtype="TCP"), expected
    )
    refusals = target.rpc("nvmf_get_refusals")
    assert (refusals[0]["cause"], refusals[-1]["cause"]) == ("authentication", "host")
    assert sorted((each["cause"], each["count"]) for each in refusals) == sorted(expected.items())
    for cause, names, reason in [
        ("host", (host.nqn, OTHER_NQN), "nvmf_subsystem_add_host would allow it"),
        ("subsystem", (host.nqn, f"{NQN}-typo"), "no such subsystem"),
        ("protocol", (None, None), "PDU"),
        ("tls", (None, None), "TLS"),
        ("authentication", (host.nqn, NQN), "does not match the dhchap_key"),
    ]:
        [refusal] = [each for each in refusals if each["cause"] == cause]
        assert (refusal.get("hostnqn"), refusal.get("subnqn")) == names
        assert reason in refusal["reason"]
        assert refusal["listen_address"] == listen_address(secure if cause == "tls" else target.address)
        assert refusal["peer_address"]["traddr"] == "127.0.0.1"
        assert began - 1 <= refusal["first_time"] <= refusal["last_time"] <= time.time()


def attach_as(target, hostnqn):
    """With bytes that need not be text."""
    host = target.new_host("renamed")
    plain = host.connect_command

    def connect_command(*args, **fields):
        command = plain(*args, **fields)
        return replace(command, data=command.data[:512] + hostnqn.ljust(256, b"\0") + command.data[768:])

    host.connect_command = connect_command
    return host.attach(target.address, NQN)


@pytest.mark.once
def test_promtool_accepts_a_scrape_whatever_the_names(target, exporter):
    names = {b'a"} 1\nb': r'a"} 1\x0ab', b"\xff": r"\xff", rb"\xff": r"\x5cxff", "é".encode(): "é"}
    target.rpc("bdev_null_create", name='a "b\\', num_blocks=8, block_size=512)
    namespace = target.export('a "b\\')
    target.rpc("bdev_set_qos_limit", name=target.add_bdev("aio"), rw_ios_per_sec=1000, r_mbytes_per_sec=1)
    for name in names:
        attach_as(target, name).io_queue().run(namespace.read(0, 1))
    scrape = exporter.scrape()
    assert scrape.by("hostnqn", "weft_host_commands_total") == dict.fromkeys(names.values(), 1)
    assert scrape.by("bdev", "weft_namespace_info") == {r'a "b\x5c': 1}
    promtool("check", "metrics", stdin=scrape.text)


def test_commands_that_wait_for_a_limit_are_not_blamed_on_the_disk(target, exporter):
    namespace = target.export(bdev := target.add_bdev("null"))
    target.rpc("bdev_set_qos_limit", name=bdev, rw_mbytes_per_sec=1)
    queue = target.attach().io_queue()
    reads = [queue.submit(namespace.read(0, 256)) for _ in range(100)]
    reads[1].wait()
    wait_for_value(lambda: exporter.scrape().total("weft_namespace_commands_pending"), 0)
    assert exporter.scrape().total("weft_namespace_commands_total") < len(reads)


def test_each_limit_counts_the_commands_that_it_holds(target, exporter):
    base, idle = target.add_bdev("null"), target.add_bdev("null")
    stacked, free = target.export(add_delay(target, base)), target.add_namespace("null")
    assert not exporter.scrape().select("weft_limit_held_commands_total")
    target.rpc("bdev_set_qos_limit", name=base, r_mbytes_per_sec=1)
    target.rpc("bdev_set_qos_limit", name=idle, rw_ios_per_sec=1000, w_mbytes_per_sec=3)
    controller, host = target.attach(), {"subnqn": NQN, "hostnqn": target.host.nqn}
    queues = [controller.io_queue(), controller.io_queue()]  # on a reactor each

    def figures(**owner):
        names = "commands_waiting", "held_commands_total", "held_seconds_total"
        return [exporter.scrape().total(f"weft_limit_{name}", **owner) for name in names]

    def read(namespace):
        """Each read puts the next off by 125 ms."""
        began = time.monotonic()
        for each in [queue.submit(namespace.read(0, 256)) for queue in queues * 3]:
            each.wait()
        return time.monotonic() - began

    took = read(stacked)
    waiting, held, seconds = at_base = figures(bdev=base)
    assert waiting == 0 and 2 <= held <= 5 and 0.1 < seconds < 5 * (took + 1)
    target.rpc("nvmf_subsystem_set_host_qos_limit", nqn=NQN, host=target.host.nqn, rw_mbytes_per_sec=1)
    read(free)
    assert figures(**host)[2] > 0.1 and figures(bdev=base) == at_base and figures(bdev=idle) == [0, 0, 0]

    scrape = exporter.scrape()
    assert [(each.labels, each.value) for each in scrape.select("weft_limit_bytes_per_second")] == [
        ({"bdev": base, "op": "read"}, MIB),
        ({"bdev": idle, "op": "write"}, 3 * MIB),
        (host | {"op": "both"}, MIB),
    ]
    assert [(each.labels, each.value) for each in scrape.select("weft_limit_commands_per_second")] == [
        ({"bdev": idle}, 1000)
    ]

    first, *_ = [queues[0].submit(free.read(0, 256)) for _ in range(120)]
    first.wait()
    wait_until(lambda: figures(**host)[0] > 1, "commands to wait")
    status = target.daemon.rpc_py("status").stdout
    assert re.search(
        rf"{base}: .*at most 1 MiB/s of reads, held {held:.0f} commands for .*s in all\n", status
    )
    assert re.search(r"limits .*: at most 1 MiB/s, held \d+ commands for .*s in all, \d+ waiting now", status)
    target.host.close()
    wait_for_value(lambda: figures(**host)[0], 0)
    target.rpc("bdev_set_qos_limit", name=base, r_mbytes_per_sec=0)
    assert [each.get("bdev_name") for each in target.rpc("nvmf_get_qos_stats")] == [idle, None]
