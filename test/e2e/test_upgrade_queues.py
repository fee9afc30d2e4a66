"""What is under way on a TCP queue goes on after an upgrade, and after one that fails at the end."""

import pytest

import nvme
from daemon import CPUS
from faults import FaultyDisk, add_delay, submit_to_bdev
from go_between import GoBetween
from host import Controller
from keys import add_key, tls_key, tls_psk
from nvme import DNR, Status
from pdu import DIGESTS, PLAIN
from queue_pair import wait_all
from target import KIB, MIB, NQN
from waiting import wait_until
from workload import Background, Workload

pytest_plugins = ["tunnels"]


def fail_at_the_last_step(daemon):
    with GoBetween(daemon) as upgrade:
        upgrade.hold("state")
        upgrade.successor.kill()
        assert not upgrade.finish()


@pytest.fixture
def cross():
    """Parks every queue twice: to resume it where it was, and then in another process."""

    def both_ways(target):
        fail_at_the_last_step(target.daemon)
        target.daemon.upgrade()

    return both_ways


def pattern(size, seed=1):
    return b"".join((seed << 32 | at).to_bytes(8, "little") for at in range(size // 8))


def read_back(queue, namespace, lba, size):
    return queue.run(namespace.read(lba, size // namespace.block_size)).data


def statuses(requests):
    wait_all(requests)
    return [request.completion.status for request in requests]


def await_gauge(target, name, least=1):
    wait_until(lambda: target.gauges()[name] >= least, name)


@pytest.mark.parametrize("impl", ["posix", "uring"])
def test_busy_hosts_notice_nothing(make_daemon, make_target, impl):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("sock_set_default_impl", impl_name=impl)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    slow = target.export(add_delay(target, target.add_bdev("aio"), avg_read=2000, avg_write=2000))
    plain = Workload(target.attach().io_queue(), target.add_namespace(), 1, 16, 128 * KIB)
    summed = Workload(target.attach(framing=DIGESTS).io_queue(), slow, 2, 4, 16 * KIB)
    before = target.controller_ids()
    with Background(lambda: plain.run(1)) as first, Background(lambda: summed.run(1)) as second:
        for mask in ([], ["-m", f"[{CPUS[0]}]"], []):
            fail_at_the_last_step(daemon)
            daemon.upgrade(*mask)
            first.wait_for_progress()
            second.wait_for_progress()
    plain.verify()
    summed.verify()
    assert target.controller_ids() == before


@pytest.mark.parametrize("framing", [PLAIN, DIGESTS], ids=["plain", "digests"])
def test_half_received_commands_and_data(target, cross, framing):
    namespace, controller = target.add_namespace(), target.attach(framing=framing)
    waiting = []
    for number, cut in enumerate([3, 8, 71, 100, -3, -1, 0, 5, 24, 28, 1000, 20 * KIB, -3, -1]):
        queue, in_capsule = controller.io_queue(), number < 6
        data = pattern(4 * KIB if in_capsule else 32 * KIB, number)
        command = namespace.write(number * 64, data)
        if in_capsule:
            request = queue.prepare(command)
            raw = request.capsule()
        else:
            request = queue.submit(command, withhold=True)
            request.wait_for_r2t()
            raw = request.data_pdus()
        queue.send(raw[:cut])
        waiting.append((request, raw[cut:]))
    controller.settle()
    cross(target)
    for request, rest in waiting:
        request.queue.send(rest)
        assert request.wait().status == Status.SUCCESS
        command = request.command
        assert read_back(request.queue, namespace, command.cdw10, len(command.data)) == command.data


def test_a_wrong_digest_is_found_in_data_that_came_before(target, cross):
    namespace, queue = target.add_namespace(), target.attach(framing=DIGESTS).io_queue()
    request = queue.submit(namespace.write(0, pattern(16 * KIB)), withhold=True)
    request.wait_for_r2t()
    raw = bytearray(request.data_pdus())
    raw[500] ^= 1
    queue.send(raw[:1000])
    cross(target)
    queue.send(raw[1000:])
    assert request.wait().status == Status.TRANSIENT_TRANSPORT_ERROR
    assert read_back(queue, namespace, 0, 16 * KIB) == bytes(16 * KIB)


def test_connections_that_have_not_connected(target, cross):
    host = target.host
    silent, begun, greeted = host.dial(target.address), host.dial(target.address), host.open(target.address)
    begun.send(PLAIN.ic_req()[:50])
    await_gauge(target, "current_unassociated_qpairs", 3)
    cross(target)
    silent.initialize()
    begun.initialize(PLAIN.ic_req()[50:])
    for queue in (silent, begun, greeted):
        assert queue.connect(host.connect_command(NQN)).status == Status.SUCCESS


@pytest.mark.parametrize("kind", ["malloc", "aio"])
def test_responses_that_the_host_has_not_taken(make_daemon, make_target, kind):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("sock_impl_set_options", impl_name="posix", enable_zerocopy_send_server=False)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    namespace, queue = target.add_namespace(kind), target.attach().io_queue()
    content = pattern(128 * KIB)
    queue.run(namespace.write(0, content))
    reads = [queue.submit(namespace.read(0, 256)) for _ in range(100)]
    write = queue.submit(namespace.write(512, content))  # its R2T waits behind them
    queue.send()
    queue.wait_until_backed_up()
    assert target.gauges()["requests_in_use"] > 1
    with GoBetween(target.daemon) as upgrade:
        assert len(upgrade.hold("state").read()) < 2 * len(content), "the pause copies every read's data"
        upgrade.successor.kill()
        assert not upgrade.finish()
    target.daemon.upgrade()
    assert all(read.wait().data == content for read in reads)
    assert write.wait().status == Status.SUCCESS
    assert read_back(queue, namespace, 512, len(content)) == content


def test_zero_copy_sends_go_on_being_counted(target):
    namespace, queue = target.add_namespace(), target.attach().io_queue()
    for _ in range(2):
        # Enough to outlast each pause that follows a send which loopback has copied.
        for _ in range(12):
            queue.run_all([namespace.read(0, 128)] * 50)
        target.daemon.upgrade()
    wait_until(lambda: not target.gauges()["requests_in_use"], "the kernel's last report")


def test_commands_at_a_rate_limit_keep_their_order(target, cross):
    bdev = target.add_bdev("malloc")
    namespace, queue = target.export(bdev), target.attach().io_queue()
    content = pattern(64 * KIB)
    queue.run(namespace.write(0, content))
    target.rpc("bdev_set_qos_limit", name=bdev, rw_mbytes_per_sec=1)
    ahead = [queue.submit(namespace.read(0, 256)) for _ in range(100)]
    writes = [queue.submit(namespace.write(300, pattern(512, number))) for number in range(8)]
    others = [
        queue.submit(command)
        for command in (
            namespace.copy(0, 1024, 128),
            namespace.verify(0, 128),
            namespace.write(2048, content),
            *namespace.compare_and_write(400, bytes(512), pattern(512)),
        )
    ]
    with Background(lambda: next(read for read in ahead if not read.completion).wait()):
        cross(target)
        assert not any(request.completion for request in writes)
    target.rpc("bdev_set_qos_limit", name=bdev, rw_mbytes_per_sec=0)
    assert set(statuses(ahead + writes + others)) == {Status.SUCCESS}
    assert read_back(queue, namespace, 300, 512) == pattern(512, 7)
    assert read_back(queue, namespace, 400, 512) == pattern(512)
    assert (
        read_back(queue, namespace, 1024, 64 * KIB) == read_back(queue, namespace, 2048, 64 * KIB) == content
    )


def test_commands_that_wait_for_buffers(target, cross):
    namespace, controller = target.add_namespace("aio", 32 * MIB), target.attach()
    queue, content = controller.io_queue(), pattern(128 * KIB)
    writes = [queue.submit(namespace.write(256 * n, content), withhold=True) for n in range(120)]
    queue.send()
    await_gauge(target, "waiting_for_buffer")
    cross(target)
    for write in writes:
        write.release()
    assert set(statuses(writes)) == {Status.SUCCESS}
    assert {read_back(queue, namespace, 256 * n, len(content)) for n in range(120)} == {content}


def test_fused_pairs_that_lack_their_data(target, cross):
    namespace, queue = target.add_namespace(), target.attach().io_queue()
    requests = []
    for lba, withheld in enumerate([(True, False), (False, True), (True, True)]):
        halves = namespace.compare_and_write(lba, bytes(512), pattern(512, lba))
        requests += [queue.submit(half, withhold=late) for half, late in zip(halves, withheld, strict=True)]
    losing = [
        queue.submit(half, withhold=True) for half in namespace.compare_and_write(9, *[pattern(512)] * 2)
    ]
    losing[1].wait_for_r2t()
    cross(target)
    for request in requests + losing:
        request.release()
    assert set(statuses(requests)) == {Status.SUCCESS}
    assert statuses(losing) == [DNR | Status.COMPARE_FAILURE, DNR | Status.FAILED_FUSED]
    assert read_back(queue, namespace, 0, 1536) == b"".join(pattern(512, lba) for lba in range(3))


@pytest.mark.parametrize("lba", [0, 1 << 40], ids=["sound", "failed"])
def test_a_second_half_that_comes_during_the_pause(target, lba):
    namespace, queue = target.add_namespace(), target.attach().io_queue()
    compare, write = namespace.compare_and_write(lba, bytes(512), pattern(512))
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        requests = [queue.submit(compare)]
        queue.send()
        if lba:
            requests[0].wait()
        else:
            await_gauge(target, "requests_in_use")
        upgrade.hold("state")
        requests.append(queue.submit(write))
        queue.send()
        assert upgrade.finish()
    failed = [DNR | Status.LBA_OUT_OF_RANGE] * 2
    assert statuses(requests) == (failed if lba else [Status.SUCCESS] * 2)


def test_a_write_for_a_removed_namespace_spares_its_successor(target, cross):
    old, controller = target.add_namespace(), target.attach()
    queue = controller.io_queue()
    write = queue.submit(old.write(0, pattern(16 * KIB)), withhold=True)
    write.wait_for_r2t()
    target.remove_namespace(old)
    new = target.export(target.add_bdev("malloc"), nsid=old.nsid)
    controller.identify_namespace(new.nsid)
    cross(target)
    write.release()
    assert write.wait().status == DNR | Status.INVALID_NAMESPACE
    assert read_back(queue, new, 0, 16 * KIB) == bytes(16 * KIB)


def test_an_event_request_stays_outstanding(target, cross):
    controller = target.attach()
    controller.enable_events()
    request = controller.request_event()
    cross(target)
    controller.admin.run(nvme.keep_alive())
    assert not request.completion
    namespace = target.add_namespace()
    assert request.wait().status == Status.SUCCESS
    assert controller.changed_namespaces() == [namespace.nsid]


@pytest.mark.once
def test_the_keep_alive_timeout_still_runs(target):
    controller = target.attach(kato_ms=2000)
    with Background(lambda: controller.admin.run(nvme.keep_alive())):
        target.daemon.upgrade()
    controller.admin.wait_closed()
    target.daemon.wait_for_log("keep-alive timeout")


def test_tls_goes_on_under_load(target, tunnel, cross):
    key, host, address = tls_key(1), target.host, target.new_address()
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=host.nqn, psk=add_key(target, "psk", key))
    target.add_listener(NQN, address, secure_channel=True)
    admin, queue, unconnected = (tunnel(host, address, *tls_psk(key, host.nqn, NQN, 1)) for _ in range(3))
    controller = Controller(host, address, NQN, admin, admin.connect(host.connect_command(NQN)).result)
    controller.enable()
    assert queue.connect(controller.io_connect_command(1)).status == Status.SUCCESS
    queue.in_capsule_size = 4 * KIB
    workload = Workload(queue, target.add_namespace(), seed=1, depth=8, region_size=128 * KIB)
    with Background(lambda: workload.run(1)) as background:
        for _ in range(2):
            cross(target)
            background.wait_for_progress()
    workload.verify()
    assert unconnected.connect(controller.io_connect_command(2)).status == Status.SUCCESS


@pytest.mark.once
def test_a_stuck_disk_refuses_the_upgrade_by_name(target):
    disk, healthy = FaultyDisk(target), target.add_namespace()
    queue = target.attach().io_queue()
    disk.hang()
    (write,) = submit_to_bdev(queue, disk.namespace.write(0, pattern(512)))
    with Background(lambda: queue.run(healthy.read(0, 1))):
        assert f"bdev {disk.name} has not finished I/O" in target.daemon.fail_to_upgrade()
    disk.resume()
    assert write.wait().status == Status.SUCCESS
