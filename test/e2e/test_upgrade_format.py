"""Every later release must take over from the recorded handover, and survive a damaged one."""

import os
import random
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import arrays
import nvme
import parcels
import recorded_handover
from encryption import add_crypto, disk_key, give_key
from faults import FaultyDisk
from host import Controller, Host
from keys import add_key, tls_key, tls_psk
from nvme import DNR, Namespace, Status
from pdu import DIGESTS, PLAIN, Type
from queue_pair import QueuePair, R2t, Request
from recorded_handover import Replay
from reservations import Node
from reservations import Type as ReservationType
from target import KIB, MIB, NQN, OTHER_NQN
from volumes import Store
from waiting import DEADLINE

pytest_plugins = ["tunnels"]

FIXTURE = Path(__file__).parent / "fixtures/handover-1.json.xz"
PLAIN_DISK, VOLUME, MIRROR, ENCRYPTED, FAULTY, RESERVED = (Namespace(nsid, 512) for nsid in range(1, 7))
CONTENT = bytes(range(256)) * 64
FETCHED = PLAIN_DISK.write(64, CONTENT)
IN_CAPSULE = PLAIN_DISK.write(128, CONTENT[:1024])
FUSED = PLAIN_DISK.compare_and_write(200, bytes(512), CONTENT[:512])
CUT = 700
QUEUE_FACTS = ("qid", "entries", "in_capsule_size", "max_h2c_data", "_submitted", "_cid")


def build_disks(target):
    target.add_namespace(size=MIB)
    store = Store(target, "malloc", 8 * MIB)
    store.create("volume")
    target.export(store["volume"])
    target.export(arrays.create(target, [target.add_bdev("malloc", MIB) for _ in range(2)]))
    arrays.settle(target)
    give_key(target, disk_key(1))
    target.export(add_crypto(target, target.add_bdev("malloc", MIB)))
    FaultyDisk(target, size=MIB).inject("read", "failure", num=1)
    target.add_namespace(size=MIB)
    return store


def connect_over_tls(target, tunnel):
    key, host, address = tls_key(1), target.new_host("secure"), target.new_address()
    target.add_subsystem(OTHER_NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=host.nqn, psk=add_key(target, "psk", key))
    target.add_listener(OTHER_NQN, address, secure_channel=True)
    admin = tunnel(host, address, *tls_psk(key, host.nqn, OTHER_NQN, 1))
    Controller(
        host, address, OTHER_NQN, admin, admin.connect(host.connect_command(OTHER_NQN)).result
    ).enable()


def stage(target, tunnel):
    """Leaves as much as it can under way, and returns what a host would remember of that."""
    store = build_disks(target)
    connect_over_tls(target, tunnel)
    holder = Node(target, RESERVED, 7)
    holder.register()
    target.rpc("nvmf_subsystem_set_host_qos_limit", nqn=NQN, host=holder.host.nqn, rw_ios_per_sec=100_000)
    assert holder.acquire(ReservationType.WRITE_EXCLUSIVE) == Status.SUCCESS
    controller = target.attach(framing=DIGESTS)
    queues = {"admin": controller.admin} | {name: controller.io_queue() for name in ("data", "capsule")}
    queues["data"].run_all(disk.write(0, CONTENT) for disk in (PLAIN_DISK, VOLUME, MIRROR, ENCRYPTED))
    store.snapshot("volume", "before")
    queues["data"].run(VOLUME.write(0, bytes(4 * KIB)))
    controller.enable_events()
    requests = {"event": controller.request_event()}
    for name, command in (("compare", FUSED[0]), ("write", FUSED[1]), ("fetched", FETCHED)):
        requests[name] = queues["data"].submit(command, withhold=name != "compare")
    requests["fetched"].wait_for_r2t()
    queues["data"].send(requests["fetched"].data_pdus()[:CUT])
    requests["capsule"] = queues["capsule"].prepare(IN_CAPSULE)
    queues["capsule"].send(requests["capsule"].capsule()[:CUT])
    controller.settle()
    return {
        "port": target.address[1],
        "cntlid": controller.cntlid,
        "queues": {
            name: {"port": queue.socket.getsockname()[1]}
            | {fact: getattr(queue, fact) for fact in QUEUE_FACTS}
            for name, queue in queues.items()
        },
        "requests": {name: [each.cid, [r2t.tag for r2t in each.r2ts]] for name, each in requests.items()},
        "uuids": {bdev["name"]: bdev["uuid"] for bdev in target.rpc("bdev_get_bdevs")},
        "writes": {bdev["name"]: bdev["num_write_ops"] for bdev in target.rpc("bdev_get_iostat")["bdevs"]},
    }


def queue_of(replay, facts):
    queue = QueuePair(replay.hosts[facts["port"]], DIGESTS)
    vars(queue).update({fact: facts[fact] for fact in QUEUE_FACTS})
    return queue


def outstanding(queue, facts, command, in_capsule=False):
    cid, tags = facts
    request = queue.outstanding[cid] = Request(queue, cid, command, in_capsule, withhold=False)
    request.r2ts = [R2t(tag, 0, len(command.data)) for tag in tags]
    return request


def keep_alive_over_tls(replay):
    """Plays the host from the keys in the handover, and returns the PDU that answers."""
    sockets = [queue.get("tcp") for queue in replay.notes["state"].get("queues").all("queue")]
    (tcp,) = (each for each in sockets if each.all("tls"))
    tls, host = tcp.get("tls"), replay.hosts[tcp.get("peer").get("port")]

    def cipher(side):
        nonce = int.from_bytes(tls.get(f"{side}.iv"), "big") ^ tls.get(f"{side}.sequence")
        return AESGCM(tls.get(f"{side}.key")[:16]), nonce.to_bytes(12, "big")

    content = PLAIN.capsule(nvme.keep_alive().encode(1, nvme.Sgl(nvme.SGL_TRANSPORT, 0))) + b"\x17"
    header, (sealer, nonce) = b"\x17\x03\x03" + (len(content) + 16).to_bytes(2, "big"), cipher("in")
    host.settimeout(DEADLINE)
    host.sendall(header + sealer.encrypt(nonce, content, header))
    record, (opener, nonce) = host.recv(4096), cipher("out")
    return PLAIN.decode(opener.decrypt(nonce, record[5:], record[:5])[:-1])


def check(daemon, recording):
    facts = recording["facts"]
    with Replay(daemon, recording) as replay:
        replay.play()
        assert daemon.started, daemon.log
        assert {bdev["name"]: bdev["uuid"] for bdev in daemon.rpc("bdev_get_bdevs")} == facts["uuids"]
        writes = {bdev["name"]: bdev["num_write_ops"] for bdev in daemon.rpc("bdev_get_iostat")["bdevs"]}
        assert all(writes[name] >= count for name, count in facts["writes"].items())
        admin, data, capsule = (
            queue_of(replay, facts["queues"][name]) for name in ("admin", "data", "capsule")
        )
        known = facts["requests"]
        fetched = outstanding(data, known["fetched"], FETCHED)
        compare, write = (
            outstanding(data, known["compare"], FUSED[0], True),
            outstanding(data, known["write"], FUSED[1]),
        )
        partial = outstanding(capsule, known["capsule"], IN_CAPSULE, True)
        event = outstanding(admin, known["event"], nvme.event_request())
        data.send(fetched.data_pdus()[CUT:] + write.data_pdus())
        capsule.send(partial.capsule()[CUT:])
        assert {each.wait().status for each in (fetched, compare, write, partial)} == {Status.SUCCESS}

        for command in (FETCHED, IN_CAPSULE, FUSED[1]):
            assert data.run(PLAIN_DISK.read(command.cdw10, len(command.data) // 512)).data == command.data
        for disk in (PLAIN_DISK, MIRROR, ENCRYPTED):
            assert data.run(disk.read(0, 32)).data == CONTENT
        assert data.run(VOLUME.read(0, 32)).data == bytes(4 * KIB) + CONTENT[4 * KIB :]
        data.run_all(disk.write(2000, CONTENT) for disk in (VOLUME, MIRROR))
        assert [data.status(FAULTY.read(0, 1)) == Status.SUCCESS for _ in range(2)] == [False, True]
        assert data.status(RESERVED.write(0, CONTENT)) & ~DNR == Status.RESERVATION_CONFLICT
        assert keep_alive_over_tls(replay).type == Type.CAPSULE_RESP

        nsid = daemon.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "lvs/before"})
        assert event.wait().status == Status.SUCCESS
        assert data.run(Namespace(nsid, 512).read(0, 32)).data == CONTENT
        newcomer = Host("newcomer")
        assert newcomer.attach(replay.addresses[facts["port"]], NQN).cntlid == facts["cntlid"] + 1
        newcomer.close()


def test_the_handover_of_format_1_is_taken_over(make_daemon):
    check(make_daemon(start=False), recorded_handover.load(FIXTURE))


def test_a_handover_recorded_today_is_taken_over(target, tunnel, make_daemon, tmp_path):
    path = Path(os.environ.get("RECORD_HANDOVER", tmp_path / "recording"))
    recorded_handover.record(target.daemon, path, stage(target, tunnel))
    check(make_daemon(start=False), recorded_handover.load(path))


def spoil(field, chance):
    value = field[1]
    if isinstance(value, int):
        field[1] = chance.choice([0, value + 1, value * 2 % 2**64, 255, 65535, 2**32 - 1, 2**64 - 1]) % 2**64
    elif isinstance(value, parcels.Descriptor):
        field[0] = "unknown"
    else:
        field[1] = chance.choice([value[:-1], value + value, value[::-1], 1])


@pytest.mark.parametrize("seed", range(int(os.environ.get("HANDOVER_SEEDS", "4"))))
def test_a_damaged_field_is_refused_or_harmless(make_daemon, seed):
    chance, recording = random.Random(seed), recorded_handover.load(FIXTURE)
    for _ in range(5):
        daemon = make_daemon(start=False)
        with Replay(daemon, recording) as replay:
            fields = {}
            for step, note in replay.notes.items():
                for path, field in note.walk(f"{step}/"):
                    fields.setdefault(path, []).append(field)
            path = chance.choice(sorted(fields))
            spoil(field := chance.choice(fields[path]), chance)
            print(path, repr(field[1])[:80])
            successor = replay.play()
            if daemon.started:
                daemon.rpc("nvmf_get_stats")
                daemon.stop()
            else:
                assert successor.wait(DEADLINE) == 1 and "cannot take over: " in daemon.log
