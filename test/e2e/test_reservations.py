"""Reservations, among hosts on different reactors."""

import struct
import uuid
from pathlib import Path

import pytest

import nvme
from faults import FaultyDisk, submit_to_bdev
from jsonrpc import RpcError
from nvme import DNR, Admin, Command, Feature, Io, Log, Namespace, Status
from reservations import (
    CONFLICT,
    FORGET,
    IGNORE_KEY,
    PERSIST,
    REGISTRATION_PREEMPTED,
    RESERVATION_PREEMPTED,
    RESERVATION_RELEASED,
    Node,
    Report,
    Type,
    registered,
)
from target import KIB, NQN

pytest_plugins = ["scenario"]

INVALID = DNR | Status.INVALID_FIELD
FIXTURE = Path(__file__).parent / "fixtures/reservations-1.bin"
UUID = "2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642"


def feature(node, which, value=None):
    opcode = Admin.GET_FEATURES if value is None else Admin.SET_FEATURES
    return node.controller.admin.submit(Command(opcode, node.namespace.nsid, which, value or 0)).wait()


def test_each_type_admits_whom_it_should(target):
    namespace = target.add_namespace()
    holder, registrant = registered(target, namespace, 1, 2)
    stranger = Node(target, namespace, 3)
    assert holder.controller.identify_namespace(namespace.nsid).rescap == 0xFE
    for kind, expected in zip(Type, [("r", "r"), ("", ""), *[("rw", "r"), ("rw", "")] * 2], strict=True):
        by_all = kind >= Type.WRITE_EXCLUSIVE_ALL_REGISTRANTS
        assert holder.acquire(kind) == holder.acquire(kind) == Status.SUCCESS
        assert (holder.may(), registrant.may(), stranger.may()) == ("rw", *expected), kind
        assert stranger.report() == Report(2, kind, False, {1: True, 2: by_all})
        assert registrant.acquire(kind) == (Status.SUCCESS if by_all else CONFLICT)
        assert (holder.acquire(kind % 6 + 1), holder.release(kind % 6 + 1)) == (CONFLICT, INVALID)
        assert stranger.acquire(kind) == stranger.release(kind) == CONFLICT
        assert holder.release(kind) == Status.SUCCESS
        assert stranger.may() == "rw"
        assert registrant.notices() == [RESERVATION_RELEASED] * (kind > Type.EXCLUSIVE_ACCESS)
        assert holder.notices() == stranger.notices() == []


def test_keys_are_checked_replaced_and_given_up(target):
    [node] = registered(target, target.add_namespace(), 1)
    register = Io.RESERVATION_REGISTER
    for opcode, cdw10, keys, status in [
        (register, 0, (0, 1), Status.SUCCESS),
        (register, 0, (0, 2), CONFLICT),
        (register, 2, (9, 2), CONFLICT),
        (register, 1, (9, 0), CONFLICT),
        (register, 3, (1, 2), INVALID),
        (register, 1 << 30, (0, 1), INVALID),
        (register, 0, (0,), DNR | Status.SGL_LENGTH_INVALID),
        (Io.RESERVATION_ACQUIRE, 1 << 8, (9, 0), CONFLICT),
        (Io.RESERVATION_ACQUIRE, 1 << 8 | IGNORE_KEY, (9, 0), INVALID),
        (Io.RESERVATION_ACQUIRE, 7 << 8, (1, 0), INVALID),
        (Io.RESERVATION_RELEASE, 2, (1,), INVALID),
        (register, 2, (1, 2), Status.SUCCESS),
        (register, 2 | IGNORE_KEY, (9, 3), Status.SUCCESS),
    ]:
        assert node.status(opcode, cdw10, *keys) == status, (opcode, cdw10, keys)
    assert node.report() == Report(4, 0, False, {3: False})
    assert node.status(register, 2, 3, 0) == Status.SUCCESS, "as Linux unregisters"
    assert (node.unregister(), node.status(register, 0, 0, 0)) == (CONFLICT, INVALID)
    assert node.report().holds == {}


def test_a_reservation_ends_with_its_last_holder(target):
    first, second = registered(target, target.add_namespace(), 1, 2)
    first.acquire(Type.EXCLUSIVE_ACCESS_ALL_REGISTRANTS)
    assert (first.unregister(), first.may()) == (Status.SUCCESS, "")
    assert (second.unregister(), first.may()) == (Status.SUCCESS, "rw")
    first.register()
    second.register()
    first.acquire(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY)
    assert second.release(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY) == Status.SUCCESS
    assert second.report().type, "it was not the holder"
    first.unregister()
    assert (second.report().type, second.notices()) == (0, [RESERVATION_RELEASED])


def test_preempting_and_clearing_tell_those_concerned(target):
    first, second, third = registered(target, target.add_namespace(), 1, 2, 3)
    first.acquire(Type.WRITE_EXCLUSIVE)
    assert (second.preempt(9, Type.EXCLUSIVE_ACCESS), second.preempt(0, Type.EXCLUSIVE_ACCESS)) == (
        CONFLICT,
        INVALID,
    )
    event = first.controller.request_event()
    assert second.preempt(1, Type.EXCLUSIVE_ACCESS) == Status.SUCCESS
    assert event.wait().result == nvme.RESERVATION_NOTICE
    assert first.report() == Report(4, Type.EXCLUSIVE_ACCESS, False, {2: True, 3: False})
    assert (first.notices(), third.notices()) == ([REGISTRATION_PREEMPTED], [RESERVATION_RELEASED])

    first.register()
    assert first.preempt(3, Type.WRITE_EXCLUSIVE) == Status.SUCCESS
    assert first.report() == Report(6, Type.EXCLUSIVE_ACCESS, False, {2: True, 1: False})
    third.register()
    assert feature(third, Feature.RESERVATION_MASK, 1 << RESERVATION_PREEMPTED).status == Status.SUCCESS
    assert feature(third, Feature.RESERVATION_MASK).result == 1 << RESERVATION_PREEMPTED
    assert first.clear() == Status.SUCCESS
    assert first.report() == Report(8, 0, False, {})
    assert [node.notices() for node in (first, second, third)] == [
        [],
        [RESERVATION_PREEMPTED],
        [REGISTRATION_PREEMPTED],
    ]


def test_key_zero_preempts_all_registrants(target):
    nodes = registered(target, target.add_namespace(), 1, 2, 3)
    nodes[0].acquire(Type.WRITE_EXCLUSIVE_ALL_REGISTRANTS)
    assert nodes[2].preempt(0, Type.WRITE_EXCLUSIVE) == Status.SUCCESS
    assert nodes[0].report().holds == {3: True}
    assert [node.may() for node in nodes] == ["r", "r", "rw"]


def test_a_host_that_reads_no_notices_can_tell_that_it_lost_some(target):
    first, second = registered(target, target.add_namespace(), 1, 2)

    def release_once():
        first.acquire(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY)
        first.release(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY)

    for _ in range(70):
        release_once()
    assert len(second.notices()) == 64
    release_once()
    assert struct.unpack_from("<Q", second.controller.get_log(Log.RESERVATIONS, 64)) == (71,)


def test_a_registration_is_the_hosts_whatever_its_controller(target):
    namespace = target.add_namespace()
    [first] = registered(target, namespace, 1)
    first.acquire(Type.EXCLUSIVE_ACCESS)
    cntlid, hostid = first.controller.cntlid, first.host.id.bytes
    assert struct.unpack_from("<HB5xQ16s", first.raw_report(), 64) == (cntlid, 1, 1, hostid)
    assert first.raw_report(68) == first.raw_report()[:68]
    short_form = nvme.Command(Io.RESERVATION_REPORT, first.namespace.nsid, 1023, reply_length=4096)
    assert first.queue.submit(short_form).wait().status == Status.HOST_ID_INCONSISTENT | DNR
    first.host.close()
    assert Node(target, namespace, 1).may() == "rw"
    impostor = target.new_host("impostor")
    impostor.id = first.host.id
    assert impostor.attach(target.address, NQN).io_queue().status(namespace.read(0, 1)) == CONFLICT


@pytest.mark.once
def test_the_number_of_registrants_is_limited(target):
    node = Node(target, target.add_namespace(), 1)
    for number in range(257):
        node.host.close()
        node.host.id = uuid.UUID(int=number)
        node.queue = node.host.attach(target.address, NQN).io_queue()
        status = node.status(Io.RESERVATION_REGISTER, 0, 0, number + 1)
        assert status == (Status.SUCCESS if number < 256 else DNR | Status.INTERNAL_ERROR)
    assert len(node.report().holds) == 256


def test_no_preempted_write_lands_after_preempt_and_abort(watched_target):
    disk = FaultyDisk(watched_target)
    namespace = disk.namespace
    victim, survivor = registered(watched_target, namespace, 1, 2)
    victim.acquire(Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY)
    late = victim.queue.submit(namespace.write(64, b"L" * 16 * KIB), withhold=True)
    late.wait_for_r2t()
    disk.inject("write", "pending", num=1)
    [stuck] = submit_to_bdev(victim.queue, namespace.write(0, b"S" * 512))

    preemption = survivor.queue.submit(
        survivor.preemption(1, Type.WRITE_EXCLUSIVE_REGISTRANTS_ONLY, abort=True)
    )
    assert survivor.report().holds == {2: True}
    assert victim.queue.status(namespace.read(0, 1)) == DNR | Status.ABORTED_BY_PREEMPTION
    assert not preemption.completion and survivor.queue.stays_silent()
    disk.resume()
    assert preemption.wait().status == stuck.wait().status == Status.SUCCESS

    victim.register()
    late.release()
    assert late.wait().status == CONFLICT, "although it could write again by now"
    assert victim.queue.run(namespace.read(64, 32)).data == bytes(16 * KIB)


def persistent(target, path):
    return target.export(target.add_bdev("aio"), ptpl_file=str(path), uuid=UUID)


def test_reservations_outlive_a_kill_only_if_asked_to(target, tmp_path):
    namespace = persistent(target, tmp_path / "reservations")
    first, second = registered(target, namespace, 1, 2)
    assert first.controller.identify_namespace(namespace.nsid).rescap == 0xFF
    first.register(PERSIST)
    first.acquire(Type.EXCLUSIVE_ACCESS)
    target.crash_and_reload()
    first, second = Node(target, namespace, 1), Node(target, namespace, 2)
    assert second.report() == Report(3, Type.EXCLUSIVE_ACCESS, True, {1: True, 2: False})
    assert (first.may(), second.may()) == ("rw", "")

    first.register(FORGET)
    assert feature(first, Feature.RESERVATION_PERSISTENCE, 1).status == Status.SUCCESS
    assert feature(first, Feature.RESERVATION_PERSISTENCE).result == 1
    first.register(FORGET)
    target.crash_and_reload()
    assert Node(target, namespace, 2).report() == Report(0, 0, False, {})


def test_a_change_that_cannot_be_kept_is_not_made(target, tmp_path):
    (directory := tmp_path / "state").mkdir()
    node = Node(target, persistent(target, directory / "reservations"), 1)
    node.register(PERSIST)
    directory.rename(tmp_path / "elsewhere")
    assert node.acquire(Type.WRITE_EXCLUSIVE) == Status.INTERNAL_ERROR
    assert node.report() == Report(1, 0, True, {1: False})
    target.daemon.wait_for_log("cannot write ptpl_file")

    node.namespace = target.add_namespace()
    assert node.status(Io.RESERVATION_REGISTER, PERSIST, 0, 1) == INVALID
    target.daemon.wait_for_log("has no ptpl_file")


def test_a_file_of_version_1_loads(target, tmp_path):
    (path := tmp_path / "reservations").write_bytes(FIXTURE.read_bytes())
    namespace = persistent(target, path)
    holder, other = Node(target, namespace, 1), Node(target, namespace, 2)
    assert other.report() == Report(3, Type.EXCLUSIVE_ACCESS, True, {1: True, 2: False})
    assert (holder.may(), other.may()) == ("rw", "")


def test_a_damaged_file_is_an_error_and_is_left_alone(target, tmp_path):
    whole, path, bdev = FIXTURE.read_bytes(), tmp_path / "reservations", target.add_bdev("null")

    def refusal(content, name=bdev, **options):
        path.write_bytes(content)
        with pytest.raises(RpcError) as caught:
            target.export(name, **{"ptpl_file": str(path), "uuid": UUID} | options)
        assert path.read_bytes() == content
        return caught.value.data

    for length in (0, 5, 32, 40, 296, len(whole) - 1):
        assert "cut short" in refusal(whole[:length])
    for at in range(0, len(whole), 7):
        assert "cannot be used" in refusal(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
    assert "checksum" in refusal(whole + b"\0")
    assert "format version" in refusal(whole[:8] + b"\2" + whole[9:])
    assert "SPDK" in refusal(b'{"ptpl": true}')
    assert "not a regular file" in refusal(whole, ptpl_file=str(tmp_path))
    assert UUID in refusal(whole, uuid=str(uuid.UUID(int=1)))
    assert target.export(bdev, ptpl_file=str(path), uuid=UUID) == Namespace(1)
    assert "another namespace has it" in refusal(whole, target.add_bdev("null"))


def test_reservations_can_be_withheld(make_target):
    target = make_target(masked_oncs=["reservs"])
    node = Node(target, target.add_namespace(), 1)
    assert not node.controller.identify().oncs & 1 << 5 and not node.controller.identify_namespace(1).rescap
    assert node.acquire(Type.WRITE_EXCLUSIVE) == DNR | Status.INVALID_OPCODE
    assert feature(node, Feature.RESERVATION_MASK).status == INVALID
