"""What the target knows of its hosts, through a live upgrade. test/vm has Linux as the host, and RDMA."""

import socket
import struct
import threading

import pytest

import chap
import nvme
import parcels
from ana import groups
from connection import Closed
from daemon import CPUS
from faults import add_delay, submit_to_bdev
from go_between import GoBetween
from keys import add_key, dhchap_key, tls_key, tls_psk
from nvme import ALL_NAMESPACES, ANA_CHANGED, DNR, NAMESPACES_CHANGED, Feature, Log, Property, Status
from prometheus import Exporter
from reservations import PERSIST, RESERVATION_RELEASED, Type, registered
from saved_state import lose_while_running
from target import NQN, OTHER_NQN
from test_concatenation import CTRLR_KEY, KEY, attach, guard
from waiting import wait_for_value, wait_until

pytest_plugins = ["tunnels"]

ABSENT = DNR | Status.INVALID_NAMESPACE
BLOCK = bytes(512)
FEATURES = {1: 3, 2: 0x20, 4: 350, 5: 70, Feature.WRITE_CACHE: 0, 0x0A: 1, Feature.KEEP_ALIVE_TIMER: 90_000}


def upgrade_twice(target):
    target.daemon.upgrade("-m", hex(1 << CPUS[0]))
    target.daemon.upgrade()


def everything_about(controller):
    return {
        "properties": [controller.get_property(each) for each in Property],
        "identify": controller.admin.run(nvme.identify(nvme.Cns.CONTROLLER)).data,
        "features": [controller.get_feature(each) for each in (*FEATURES, Feature.EVENT_CONFIGURATION)],
        "errors": controller.get_log(Log.ERRORS, 4096),
        "smart": controller.get_log(Log.SMART, 512),
    }


def test_controllers_keep_their_registers_features_and_logs(target):
    gone, disk = target.add_namespace(), target.add_namespace()
    busy, disabled, shut_down = target.attach(), target.attach(enable=False), target.attach()
    queue = busy.io_queue()
    queue.run_all([gone.write(0, BLOCK), disk.write(0, BLOCK), disk.read(0, 8)])
    target.remove_namespace(gone)
    for lba in range(70):
        assert queue.status(disk.read((1 << 40) + lba, 1)) == DNR | Status.LBA_OUT_OF_RANGE
    for feature, value in FEATURES.items():
        busy.set_feature(feature, value)
    busy.enable_events()
    shut_down.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
    last = target.attach()
    last.admin.close()
    wait_until(lambda: last.cntlid not in target.controller_ids(), "the controller to end")

    def seen():
        registers = [each.get_property(Property.CSTS) for each in (disabled, shut_down)]
        return everything_about(busy), registers, target.rpc("nvmf_subsystem_get_controllers", nqn=NQN)

    before = seen()
    upgrade_twice(target)
    assert seen() == before
    assert target.attach().cntlid == last.cntlid + 1
    busy.io_queue().run(disk.read(0, 1))
    assert queue.status(disk.read(1 << 40, 1))
    assert struct.unpack_from("<Q", busy.get_log(Log.ERRORS, 64)) == (71,)
    disabled.enable()
    wait_for_value(lambda: target.daemon.log.count("host connected"), 5)


def test_events_stay_pending_or_masked_and_the_upgrade_raises_none(target):
    quiet, pending, masked = controllers = [target.attach() for _ in range(3)]
    for controller in controllers:
        controller.enable_events()
    first = target.add_namespace()
    for controller in quiet, masked:
        assert controller.request_event().wait().result == NAMESPACES_CHANGED
    assert quiet.changed_namespaces() == [first.nsid]
    waiting = {controller: controller.request_event() for controller in (quiet, masked)}
    upgrade_twice(target)
    assert quiet.changed_namespaces() == [] and not waiting[quiet].completion
    assert pending.request_event().wait().result == NAMESPACES_CHANGED
    assert pending.changed_namespaces() == [first.nsid]
    second = target.add_namespace()
    assert waiting[quiet].wait().result == NAMESPACES_CHANGED
    assert masked.changed_namespaces() == [first.nsid, second.nsid] and not waiting[masked].completion


def test_ana_states_and_their_log_stay_as_they_were(target):
    target.add_subsystem(OTHER_NQN, target.address, ana_reporting=True, max_namespaces=8)
    down, up = (target.export(target.add_bdev("null"), OTHER_NQN) for _ in range(2))
    controller = target.attach(OTHER_NQN)
    queue = controller.io_queue()
    target.set_ana_state(OTHER_NQN, target.address, "non_optimized")
    target.set_ana_state(OTHER_NQN, target.address, "inaccessible", anagrpid=down.nsid)
    before = controller.get_log(Log.ANA, 96)
    controller.enable_events()
    event = controller.request_event()
    start = controller.get_log(Log.ANA, 32)
    upgrade_twice(target)
    assert start + controller.get_log(Log.ANA, 64, 32) == before
    assert groups(controller) == {1: ("inaccessible", [1]), 2: ("non_optimized", [2])}
    assert [queue.status(each.read(0, 1)) for each in (down, up)] == [Status.ANA_INACCESSIBLE, Status.SUCCESS]
    assert not event.completion
    target.set_ana_state(OTHER_NQN, target.address, "optimized")
    assert event.wait().result == ANA_CHANGED
    queue.run(down.read(0, 1))


def test_discovery_keeps_its_generation_and_its_port_ids(target):
    gone, kept = target.new_address(), target.new_address()
    target.add_subsystem(OTHER_NQN, gone, kept)
    target.remove_listener(OTHER_NQN, gone)
    controller = target.attach_discovery()
    controller.enable_events()
    event, before = controller.request_event(), controller.get_log(Log.DISCOVERY, 4096, nsid=0)
    upgrade_twice(target)
    assert controller.get_log(Log.DISCOVERY, 4096, nsid=0) == before and not event.completion
    target.add_listener(OTHER_NQN, gone)
    assert event.wait().result == nvme.DISCOVERY_CHANGED
    assert controller.discovery_header().genctr == struct.unpack_from("<Q", before)[0] + 1
    assert [entry.portid for entry in controller.discover()] == [0, 2, 1]


@pytest.mark.parametrize("flags", [0, PERSIST], ids=["volatile", "persistent"])
def test_reservations_cross_with_their_notices_and_masks(target, tmp_path, flags):
    file = tmp_path / "reservations"
    disk = target.export(target.add_bdev("malloc"), **{"ptpl_file": str(file)} if flags else {})
    holder, told, deaf = registered(target, disk, 1, 2, 3)
    holder.register(flags)
    deaf.controller.admin.run(
        nvme.Command(nvme.Admin.SET_FEATURES, ALL_NAMESPACES, Feature.RESERVATION_MASK, 0x0E)
    )
    assert holder.acquire(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY) == Status.SUCCESS
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        assert holder.release(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY) == Status.SUCCESS
        assert holder.acquire(Type.EXCLUSIVE_ACCESS) == Status.SUCCESS
        report, inode = holder.report(), flags and file.stat().st_ino
        assert upgrade.finish()
    target.daemon.upgrade()
    assert holder.report() == report and report.persists == bool(flags)
    assert not flags or file.stat().st_ino == inode
    assert (holder.may(), told.may()) == ("rw", "")
    assert target.attach().io_queue().status(disk.read(0, 1)) == DNR | Status.RESERVATION_CONFLICT
    assert (told.notices(), deaf.notices()) == ([RESERVATION_RELEASED], [])
    assert holder.clear() == Status.SUCCESS
    assert (told.may(), len(told.notices()), deaf.notices()) == ("rw", 1, [])


def test_a_host_is_still_kept_from_a_disk_that_it_may_take_for_another(target):
    old, vacant = target.add_namespace(), target.add_namespace()
    learned, unaware = target.attach(), target.new_host("unaware").attach(target.address, NQN)
    kept = learned.io_queue(), unaware.io_queue()
    target.remove_namespace(vacant)
    target.remove_namespace(old)
    new = target.export(target.add_bdev("malloc"), nsid=old.nsid)
    learned.identify_namespace(new.nsid)
    upgrade_twice(target)
    for queues in kept, [each.host.attach(target.address, NQN).io_queue() for each in (learned, unaware)]:
        assert [queue.status(new.write(0, BLOCK)) for queue in queues] == [Status.SUCCESS, ABSENT]
    assert target.add_namespace().nsid == 3
    unaware.identify_namespace(new.nsid)
    unaware.io_queue().run(new.write(0, BLOCK))


@pytest.mark.once
def test_a_host_that_was_sent_away_stays_away_while_its_namespace_is_late(kept_target):
    target = kept_target
    target.add_subsystem(OTHER_NQN, target.address, min_cntlid=100)
    disk = target.export(bdev := target.add_bdev("aio"), OTHER_NQN)
    queue = target.attach(OTHER_NQN).io_queue()
    bring_back = lose_while_running(target, bdev)
    with pytest.raises(Closed):
        queue.status(disk.read(0, 1))
    target.daemon.upgrade()
    assert target.host.try_connect(target.address, OTHER_NQN).status == Status.CONNECT_BUSY
    bring_back()
    wait_for_value(lambda: target.host.try_connect(target.address, OTHER_NQN).status, Status.SUCCESS)


def test_a_shutdown_that_is_under_way_ends_before_the_handover(target):
    disk = target.export(add_delay(target, target.add_bdev("malloc"), avg_write=300_000, p99_write=300_000))
    controller = target.attach()
    queue = controller.io_queue()
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        submit_to_bdev(queue, disk.write(0, BLOCK))
        controller.configure(nvme.CC_ENABLE | nvme.CC_SHUTDOWN)
        assert upgrade.finish()
    assert controller.get_property(Property.CSTS) == nvme.CSTS_READY | nvme.CSTS_SHUTDOWN_COMPLETE


def test_a_namespace_that_is_not_as_its_hosts_know_it_is_announced_or_refuses_the_upgrade(target):
    disk, controller = target.add_namespace(), target.attach()
    controller.enable_events()
    event = controller.request_event()

    def upgrade_with(field, value):
        with GoBetween(target.daemon) as upgrade:
            state = parcels.decode((message := upgrade.hold("state")).read())
            state.get("subsystems").all("subsystem")[1].get("ns").set(field, value)
            message.replace(parcels.encode(state))
            return upgrade.finish() or upgrade.refusal()

    assert f"namespace 1 of {NQN} would have other identifiers" in upgrade_with("disk", b"x" * 16)
    assert upgrade_with("blocks", 1) is True
    assert event.wait().result == NAMESPACES_CHANGED
    assert controller.changed_namespaces() == [disk.nsid]


# ---- Authentication ----


def test_authentication_goes_on_after_each_of_its_messages(target):
    guard(target)
    host, disk = target.host, target.add_namespace()
    done = chap.attach(host, target.address, NQN, KEY, CTRLR_KEY)
    silent, challenged, replied, wrong = (chap.connect(host, target.address, NQN) for _ in range(4))
    halfway = chap.Transaction(challenged.admin, host.nqn, NQN, KEY, CTRLR_KEY)
    replied.admin.run(chap.send_command(chap.Transaction(replied.admin, host.nqn, NQN, KEY).reply))
    wrong.admin.run(chap.send_command(chap.Transaction(wrong.admin, host.nqn, NQN, dhchap_key(9)).reply))
    before = target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)
    target.daemon.upgrade()
    assert target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN) == before
    for controller in silent, challenged:
        assert controller.admin.status(nvme.identify(1)) == DNR | Status.AUTHENTICATION_REQUIRED
    assert halfway.finish() and chap.Transaction(silent.admin, host.nqn, NQN, KEY).finish()
    assert replied.admin.run(chap.receive_command()).data[:2] == chap.SUCCESS
    assert wrong.admin.run(chap.receive_command()).data[:2] == chap.FAILURE
    wrong.admin.wait_closed()
    for controller in silent, challenged, replied:
        controller.enable()
    assert done.active_namespaces() == [disk.nsid]
    assert [each["count"] for each in target.rpc("nvmf_get_refusals")] == [1]


def test_a_key_for_tls_is_generated_across_one_upgrade_and_used_across_others(target, tunnel):
    address, host, disk = guard(target), target.host, target.add_namespace()
    clear = chap.connect(host, address, NQN).admin
    transaction = chap.Transaction(clear, host.nqn, NQN, KEY, CTRLR_KEY, chap.NEW_PSK)
    target.daemon.upgrade()
    assert transaction.finish()
    target.daemon.upgrade()
    assert clear.status(nvme.identify(1)) == DNR | Status.AUTHENTICATION_REQUIRED
    controller = attach(target, tunnel, address, transaction.generated_psk())
    target.daemon.upgrade()
    queue = tunnel(host, address, *transaction.generated_psk())
    assert queue.connect(controller.io_connect_command(1)).status == Status.SUCCESS
    queue.run(disk.read(0, 1))
    target.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=host.nqn)
    queue.wait_closed()


def test_a_tls_proof_counts_for_a_connect_after_the_upgrade_and_a_silent_handshake_is_dropped(target, tunnel):
    address, host, key = target.new_address(), target.host, tls_key(1)
    target.add_subsystem(OTHER_NQN, allow_any_host=False)
    target.add_listener(OTHER_NQN, address, secure_channel=True)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=host.nqn, psk=add_key(target, "psk", key))
    silent = host.dial(address)
    own, borrowed = (tunnel(host, address, *tls_psk(key, host.nqn, OTHER_NQN, 1)) for _ in range(2))
    target.daemon.upgrade()
    silent.wait_closed()
    assert own.connect(host.connect_command(OTHER_NQN)).status == Status.SUCCESS
    other = target.new_host("other").connect_command(OTHER_NQN)
    assert borrowed.connect(other).status == Status.CONNECT_INVALID_HOST


# ---- Listeners and counters ----


@pytest.mark.parametrize("works", [True, False])
def test_a_host_that_connects_during_the_pause_is_served_after_it(target, works):
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        early = target.attach()
        upgrade.hold("state")
        late = target.host.dial(target.address)
        if not works:
            upgrade.successor.kill()
        assert upgrade.finish() == works
    late.initialize()
    assert late.connect(target.host.connect_command(NQN)).result == early.cntlid + 1
    early.identify()


def test_no_connection_is_refused_or_lost_and_a_removed_listener_closes(target):
    stop, outcomes = threading.Event(), []

    def knock():
        host = target.new_host("knocker")
        while not stop.is_set():
            try:
                outcomes.append(host.try_connect(target.address, NQN).status)
            except (OSError, Closed) as failure:
                outcomes.append(failure)
            host.close()

    knocker = threading.Thread(target=knock)
    knocker.start()
    try:
        for _ in range(3):
            target.daemon.upgrade()
            served = len(outcomes)
            wait_until(lambda served=served: len(outcomes) > served, "a connection")
    finally:
        stop.set()
        knocker.join()
    assert set(outcomes) == {Status.SUCCESS}
    target.remove_listener(NQN, target.address)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(target.address)


def test_the_counters_of_hosts_namespaces_and_refusals_go_on(make_daemon, make_target):
    exporter = Exporter(make_daemon)
    target = make_target(exporter.daemon)
    disk, leaver = target.add_namespace(), target.new_host("leaver")
    queue = target.attach().io_queue()
    for each in queue, leaver.attach(target.address, NQN).io_queue():
        each.run_all([disk.read(0, 8), disk.write(0, BLOCK), disk.flush()])
        assert each.status(disk.read(1 << 40, 1))
    for nqn in "nqn.2025-01.test.weft:none", OTHER_NQN, OTHER_NQN:
        assert leaver.try_connect(target.address, nqn).status
    leaver.close()
    wait_for_value(lambda: len(target.controller_ids()), 1)

    def counted():
        families = ("weft_host_", "weft_namespace_", "weft_connections_")
        samples = [each for each in exporter.scrape().samples if each.name.startswith(families)]
        groups = target.rpc("nvmf_get_stats")["poll_groups"]
        totals = [sum(g[name] for g in groups) for name in ("admin_qpairs", "io_qpairs", "completed_nvme_io")]
        return sorted(map(repr, samples)), totals, target.rpc("nvmf_get_refusals")

    before = counted()
    upgrade_twice(target)
    assert counted() == before
    queue.run(disk.read(0, 8))
    assert exporter.scrape().total("weft_host_commands_total", hostnqn=target.host.nqn, op="read") == 3


@pytest.mark.once
def test_a_hosts_rate_limit_keeps_its_counts_and_its_debt(target):
    namespace, queue = target.export(target.add_bdev("null", 256 << 20)), target.attach().io_queue()
    target.rpc("nvmf_subsystem_set_host_qos_limit", nqn=NQN, host=target.host.nqn, r_mbytes_per_sec=1)
    queue.run_all(namespace.read(0, 128) for _ in range(8))
    queue.run(namespace.verify(0, (256 << 20) // 512))  # which puts the rest minutes behind
    before = target.rpc("nvmf_get_qos_stats")
    assert before[0]["held"]
    upgrade_twice(target)
    assert target.rpc("nvmf_get_qos_stats") == before
    (read,) = submit_to_bdev(queue, namespace.read(0, 1))
    assert not read.completion and target.rpc("nvmf_get_qos_stats")[0]["waiting"] == 1
