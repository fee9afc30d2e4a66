"""NVMe/TCP as well-behaved hosts use it."""

import os
import random
from typing import Any

import pytest

import nvme
from nvme import Status
from pdu import DIGESTS, PLAIN, Framing, digest
from queue_pair import R2t, drive
from target import KIB, MIB, NQN, OTHER_NQN, MakeTarget, Target, require_ipv6
from waiting import wait_for_value
from workload import Workload

storing_kinds = pytest.mark.parametrize("kind", ["malloc", "aio"])
both_framings = pytest.mark.parametrize("framing", [PLAIN, DIGESTS], ids=["plain", "digests"])


def test_the_test_host_computes_crc32c() -> None:
    assert digest(b"123456789") == bytes.fromhex("839206e3")
    assert digest(bytes(32)) == bytes.fromhex("aa36918a")


@storing_kinds
@pytest.mark.parametrize(
    ("framing", "transport"),
    [
        pytest.param(PLAIN, {}, id="defaults"),
        pytest.param(DIGESTS, {}, id="both digests"),
        pytest.param(Framing(header_digest=True), {}, id="header digest"),
        pytest.param(Framing(data_digest=True), {}, id="data digest"),
        pytest.param(Framing(hpda=31), {}, id="largest alignment"),
        pytest.param(Framing(True, True, hpda=4), {"c2h_success": False}, id="odd alignment and responses"),
        pytest.param(PLAIN, {"in_capsule_data_size": 0}, id="nothing in capsules"),
        pytest.param(PLAIN, {"in_capsule_data_size": 128 * KIB}, id="everything in capsules"),
        pytest.param(DIGESTS, {"in_capsule_data_size": 16 * KIB}, id="large capsules with digests"),
        pytest.param(PLAIN, {"max_io_size": 8 * KIB}, id="smallest transfers"),
        pytest.param(PLAIN, {"max_io_size": 2 * MIB}, id="largest transfers"),
    ],
)
def test_random_io_split_at_random_bytes_matches_a_model(
    make_target: MakeTarget, kind: str, framing: Framing, transport: dict[str, Any]
) -> None:
    target = make_target(**transport)
    region_size = 48 * KIB if framing.data_digest else transport.get("max_io_size", 128 * KIB)
    namespace = target.add_namespace(kind, 8 * region_size)
    queue = target.attach(framing=framing).io_queue()
    queue.splitter = random.Random(1)
    workload = Workload(queue, namespace, seed=2, depth=8, region_size=region_size)
    workload.run(rounds=20)
    workload.verify()


@both_framings
def test_every_pdu_can_arrive_one_byte_at_a_time(target: Target, framing: Framing) -> None:
    namespace = target.add_namespace()
    controller = target.attach()
    queue = target.host.dial(target.address, framing)
    queue.send_bytewise(framing.ic_req()[:-1])
    queue.initialize(framing.ic_req()[-1:])
    queue.connect(controller.io_connect_command(1))

    data = os.urandom(1024)
    in_capsule = queue.prepare(namespace.write(0, data[:512]))
    by_r2t = queue.prepare(namespace.write(1, data[512:]), withhold=True)
    queue.send_bytewise(in_capsule.capsule() + by_r2t.capsule())
    by_r2t.wait_for_r2t()
    queue.send_bytewise(by_r2t.data_pdus())
    assert in_capsule.wait().status == by_r2t.wait().status == Status.SUCCESS
    assert queue.run(namespace.read(0, 2)).data == data


@storing_kinds
@both_framings
def test_one_r2t_covers_the_largest_transfer(make_target: MakeTarget, kind: str, framing: Framing) -> None:
    target = make_target(max_io_size=2 * MIB)
    namespace = target.add_namespace(kind)
    controller = target.attach(framing=framing)
    data = os.urandom(2 * MIB)
    write = controller.io_queue().submit(namespace.write(3, data))
    assert write.wait().status == Status.SUCCESS
    assert write.r2ts == [R2t(write.r2ts[0].tag, 0, 2 * MIB)]
    assert write.queue.run(namespace.read(3, 4096)).data == data


@storing_kinds
@both_framings
def test_the_data_of_several_writes_can_be_interleaved_in_small_pdus(
    target: Target, kind: str, framing: Framing
) -> None:
    namespace = target.add_namespace(kind)
    queue = target.attach(framing=framing).io_queue()
    size, step = 8 * KIB, 1236
    writes = [queue.submit(namespace.write(16 * n, os.urandom(size)), withhold=True) for n in range(4)]
    assert len({write.wait_for_r2t().tag for write in writes}) == len(writes)
    for at in range(0, size, step):
        for write in reversed(writes):
            piece = write.command.data[at : at + step]
            queue.post(framing.h2c_data(write.cid, write.r2ts[0].tag, at, piece, last=at + step >= size))
        queue.run(namespace.read(1000, 1))
    assert {write.wait().status for write in writes} == {Status.SUCCESS}
    assert queue.run(namespace.read(0, 64)).data == b"".join(write.command.data for write in writes)


@pytest.mark.parametrize("c2h_success", [True, False])
def test_c2h_success_decides_whether_a_read_has_a_response(
    make_target: MakeTarget, c2h_success: bool
) -> None:
    target = make_target(c2h_success=c2h_success)
    namespace = target.add_namespace()
    queue = target.attach().io_queue()
    read = queue.submit(namespace.read(0, 8))
    assert read.wait().status == Status.SUCCESS
    assert read.completed_by_data == c2h_success
    queue.run(namespace.flush())  # a second completion of the read would come before this one


def test_a_read_digest_matches_its_data_while_the_same_blocks_are_written(target: Target) -> None:
    namespace = target.add_namespace("malloc")
    queue = target.attach(framing=DIGESTS).io_queue()
    for fill in range(1, 10):
        queue.run_all([namespace.read(0, 8), namespace.write(0, bytes([fill]) * 4096)] * 8)


def test_a_read_that_is_half_sent_keeps_its_digest_when_its_blocks_are_written(
    make_target: MakeTarget,
) -> None:
    target = make_target(max_queue_depth=4096)
    namespace = target.add_namespace("malloc")
    controller = target.attach(framing=DIGESTS)
    reader, writer = controller.io_queue(entries=4096), controller.io_queue()
    reads = [reader.submit(namespace.read(0, 8)) for _ in range(4000)]
    reader.send()
    reader.wait_until_backed_up()
    writer.run(namespace.write(0, b"N" * 4096))
    assert {read.wait().data for read in reads} == {bytes(4096), b"N" * 4096}


def test_a_failed_write_is_answered_only_after_its_capsule_has_been_read(target: Target) -> None:
    namespace = target.add_namespace()
    controller = target.attach()
    queue = controller.io_queue()
    write = queue.prepare(namespace.write(1 << 40, bytes(4096)))
    queue.send(write.capsule()[:-1])
    assert queue.stays_silent()
    queue.send(write.capsule()[-1:])
    assert write.wait().status == nvme.DNR | Status.LBA_OUT_OF_RANGE


@pytest.mark.parametrize("entries", [2, 4096])
def test_a_queue_can_be_kept_full(make_target: MakeTarget, entries: int) -> None:
    target = make_target(max_queue_depth=4096)
    namespace = target.add_namespace("aio")
    queue = target.attach().io_queue(entries=entries)
    commands = [namespace.read(0, 1), namespace.write(8, bytes(512)), namespace.write(16, bytes(8192))]
    requests = []
    for index in range(entries + 1000):
        # A slot is the host's to use again the moment that it sees the completion.
        drive([queue], lambda: len(queue.outstanding) < entries)
        requests.append(queue.submit(commands[index % 3]))
    assert {request.wait().status for request in requests} == {Status.SUCCESS}


@storing_kinds
def test_a_host_that_reads_late_gets_all_its_data(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind)
    queue = target.attach().io_queue()
    chunks = [os.urandom(128 * KIB) for _ in range(8)]
    queue.run_all(namespace.write(256 * index, chunk) for index, chunk in enumerate(chunks))
    reads = [queue.submit(namespace.read(256 * (index % 8), 256)) for index in range(127)]
    queue.send()
    queue.wait_until_backed_up()
    for index, read in enumerate(reads):
        assert read.wait().data == chunks[index % 8]


@pytest.mark.parametrize(
    ("listen_on", "dial"),
    [("::1", "::1"), ("0.0.0.0", "127.0.0.1"), ("0.0.0.0", "127.0.0.2"), ("::", "::1")],
)
def test_ipv6_and_wildcard_listeners_serve_io(target: Target, listen_on: str, dial: str) -> None:
    if ":" in dial:
        require_ipv6()
    namespace = target.add_namespace()
    _, port = address = target.new_address(listen_on)
    target.add_listener(NQN, address)
    target.host.attach((dial, port), NQN).io_queue().run(namespace.read(0, 8))


def test_the_wildcards_of_both_families_can_share_a_port(target: Target) -> None:
    require_ipv6()
    port = target.daemon.free_port()
    target.add_listener(NQN, ("::", port))
    target.add_subsystem(OTHER_NQN, ("0.0.0.0", port))
    target.host.attach(("::1", port), NQN)
    target.host.attach(("127.0.0.1", port), OTHER_NQN)
    assert target.host.try_connect(("127.0.0.1", port), NQN).status == Status.CONNECT_INVALID_HOST


@storing_kinds
def test_a_write_that_is_cut_off_changes_nothing(target: Target, kind: str) -> None:
    namespace = target.add_namespace(kind)
    controller = target.attach()
    reader, writer = controller.io_queue(), controller.io_queue()
    old = os.urandom(64 * KIB)
    reader.run(namespace.write(0, old))
    write = writer.submit(namespace.write(0, bytes(64 * KIB)), withhold=True)
    write.wait_for_r2t()
    writer.send(write.data_pdus()[: 5 * KIB])
    writer.close()
    wait_for_value(lambda: target.gauges()["current_io_qpairs"], 1)
    assert reader.run(namespace.read(0, 128)).data == old
