"""Moving a namespace: what hosts see of it, and what is refused."""

import os
import pty
import subprocess
import sys

import pytest

import moves
from daemon import RPC_SCRIPT
from faults import FaultyDisk, add_delay, add_error, submit_to_bdev
from moves import SIZE, is_claimed, latest, move, noise, start, wait_for_state, workload_on
from nvme import DNR, Log, Status
from reservations import Node, Type
from saved_state import refused
from structures import SmartLog
from target import KIB, MIB, NQN, listen_address
from volumes import Disk, Store, attach, exports
from waiting import DEADLINE, wait_until
from workload import Background


def add_crypto(target, base, name="secret"):
    target.rpc("accel_crypto_key_create", name=name, cipher="AES_XTS", key="01" * 16, key2="02" * 16)
    return target.rpc("bdev_crypto_create", base_bdev_name=base, name=name, key_name=name)


def add_mirror(target):
    bases = [target.add_bdev("aio", SIZE), target.add_bdev("malloc", SIZE)]
    target.rpc("bdev_raid_create", name="mirror", raid_level="raid1", base_bdevs=bases)
    return "mirror"


def test_a_namespace_moves_through_every_kind_of_bdev_under_load(chain):
    target = chain.front
    first, dirty = target.add_bdev("malloc", SIZE), target.add_bdev("aio", SIZE)
    target.fill(dirty, noise(1))
    chain.back.fill(chain.disk, noise(2))
    volume = Store(target).create("volume", SIZE // MIB)
    crypto = add_crypto(target, target.add_bdev("aio", SIZE))
    ram = target.add_bdev("malloc", SIZE)
    stops = [dirty, volume, add_mirror(target), *chain.attach(), crypto, ram, first, crypto, volume, first]
    disk = attach(target, first)
    tail = noise(3, MIB) + bytes(MIB)
    disk.write(2 * MIB, tail[:MIB])
    seen = disk.controller.identify_namespace(1).raw, disk.controller.identifiers(1)
    disk.controller.enable_events()
    event = disk.controller.request_event()
    workload = workload_on(disk.controller, disk.namespace)

    with Background(lambda: workload.run(1)) as load:
        for bdev in stops:
            source = exports(target)[1]
            done = move(target, bdev)
            assert (done["percent"], done["done_bytes"], done["total_bytes"]) == (100, SIZE, SIZE)
            assert exports(target) == {1: bdev}
            assert not is_claimed(target, source)
            load.wait_for_progress()
            assert disk.read(2 * MIB, 2 * MIB) == tail, bdev
            assert (disk.controller.identify_namespace(1).raw, disk.controller.identifiers(1)) == seen
    workload.verify()
    disk.controller.settle()
    assert not event.completion


@pytest.mark.parametrize("kind", ["malloc", "aio"])
def test_a_write_on_one_queue_is_read_on_another_all_through_many_moves(target, kind):
    bdevs = [target.add_bdev(kind, 64 * KIB), target.add_bdev("malloc", 64 * KIB)]
    namespace = target.export(bdevs[0])
    controller = target.attach()
    queues = [controller.io_queue(), controller.io_queue()]
    count = 0

    def step():
        nonlocal count
        count += 1
        old, new = ((number.to_bytes(8) * 64) for number in (count - 1, count))
        queues[count % 2].run_all(namespace.compare_and_write(5, old, new))
        assert queues[1 - count % 2].run(namespace.read(5, 1)).data == new

    with Background(step):
        for number in range(1, 21):
            move(target, bdevs[number % 2])


@pytest.mark.once
def test_reservations_masks_limits_and_counters_stay(target):
    source, destination = target.add_bdev("aio", SIZE), target.add_bdev("aio", SIZE)
    namespace = target.export(source, no_auto_visible=True, eui64="0102030405060708")
    holder, other = Node(target, namespace, 1), Node(target, namespace, 2)
    for node in (holder, other):
        target.rpc("nvmf_ns_add_host", nqn=NQN, nsid=1, host=node.host.nqn)
    holder.register()
    assert holder.acquire(Type.WRITE_EXCLUSIVE) == Status.SUCCESS
    target.rpc("bdev_set_qos_limit", name=source, rw_ios_per_sec=50000, r_mbytes_per_sec=100)
    target.rpc("bdev_set_qos_limit", name=destination, rw_ios_per_sec=60000, w_mbytes_per_sec=200)
    holder.queue.run_all(namespace.write(lba, noise(lba, 512)) for lba in range(7))

    def counts():
        log = SmartLog(holder.controller.get_log(Log.SMART, 512, nsid=1))
        return log.write_commands, log.read_commands

    def limits(bdev):
        rates = target.rpc("bdev_get_bdevs", name=bdev)[0]["assigned_rate_limits"]
        return {name: rate for name, rate in rates.items() if rate}

    with moves.held_at_the_end(target) as held:
        holder.queue.run_all([namespace.write(0, bytes(512)), namespace.read(0, 1)])
        assert counts() == (8, 1)
    wait_for_state(target, "completed")
    move(target, destination)
    holder.queue.run(namespace.read(0, 1))
    assert counts() == (8, 2)

    assert (holder.may(), other.may(), holder.report().holds) == ("rw", "r", {1: True})
    assert target.attach().active_namespaces() == []
    assert limits(source) == limits(held) == {}
    assert limits(destination) == {"rw_ios_per_sec": 50000, "r_mbytes_per_sec": 100, "w_mbytes_per_sec": 200}


@pytest.mark.once
def test_deallocated_blocks_still_read_as_zeroes_on_a_bdev_that_does_not_promise_it(target):
    disk = attach(target, target.add_bdev("aio", SIZE))
    disk.write(0, noise(1, MIB))
    with moves.held_at_the_end(target, add_crypto(target, target.add_bdev("aio", SIZE))):
        disk.deallocate(0, 64 * KIB)
    wait_for_state(target, "completed")
    disk.deallocate(64 * KIB, 64 * KIB)
    assert disk.controller.identify_namespace(1).dlfeat & 7 == 1
    assert disk.read(0, MIB) == bytes(128 * KIB) + noise(1, MIB)[128 * KIB :]


def test_a_deallocation_that_was_waiting_when_the_move_began_suits_both_sides(target):
    source = FaultyDisk(target, size=SIZE)
    disk = Disk(target.attach(), source.namespace)
    disk.write(0, noise(1, 8 * KIB))
    source.inject("read", "pending")
    requests = submit_to_bdev(disk.queue, disk.namespace.copy(8, 0, 8))
    requests += submit_to_bdev(disk.queue, disk.namespace.deallocate((0, 8)))
    start(target, add_crypto(target, target.add_bdev("aio", SIZE)))
    disk.queue.run(disk.namespace.flush())
    source.resume()
    assert [request.wait().status for request in requests] == [Status.SUCCESS] * 2
    wait_for_state(target, "completed")
    assert disk.read(0, 8 * KIB) == bytes(4 * KIB) + noise(1, 8 * KIB)[4 * KIB :]


def test_compare_still_works_on_a_drive_that_lacks_it(make_target):
    target, back = make_target(), make_target(masked_oncs=["nvmcmps"])
    back.add_namespace()
    path = listen_address(back.address)
    [drive] = target.rpc("bdev_nvme_attach_controller", name="Nvme0", subnqn=NQN, **path)
    assert not target.rpc("bdev_get_bdevs", name=drive)[0]["supported_io_types"]["compare"]
    disk = attach(target, target.add_bdev("malloc", SIZE))
    data = noise(1, 256 * KIB)
    disk.write(0, data)
    move(target, drive)
    for length in (512, len(data)):
        assert disk.queue.status(disk.namespace.compare(0, data[:length])) == Status.SUCCESS
        other = data[: length - 1] + bytes([data[length - 1] ^ 1])
        assert disk.queue.status(disk.namespace.compare(0, other)) == DNR | Status.COMPARE_FAILURE
    target.rpc("bdev_nvme_detach_controller", name="Nvme0")


@pytest.mark.once
def test_a_namespace_on_a_snapshot_stays_read_only(target):
    store = Store(target)
    store.create("origin")
    disk = attach(target, store.snapshot("origin", "snapshot"))
    write = disk.namespace.write(0, bytes(512))
    refusal = disk.queue.status(write)
    move(target, target.add_bdev("aio", SIZE))
    assert disk.queue.status(write) == refusal != Status.SUCCESS
    assert disk.controller.identify_namespace(1).nsattr == 1


@pytest.mark.parametrize("how", ["call", "resize"])
@pytest.mark.once
def test_a_namespace_keeps_its_size_on_a_larger_bdev_until_it_is_grown(kept_target, how):
    target = kept_target
    small, large = target.add_bdev("aio", SIZE), target.add_bdev("aio", 2 * SIZE)
    namespace = target.export(small)
    for bdev in (large, small, large):
        move(target, bdev)
    target.restart()
    disk = Disk(target.attach(), namespace)
    assert disk.size() == SIZE
    assert disk.queue.status(namespace.read(SIZE // 512, 1)) == DNR | Status.LBA_OUT_OF_RANGE

    if how == "call":
        target.rpc("nvmf_subsystem_grow_ns", nqn=NQN, nsid=1)
    else:
        os.truncate(target.file_of(large), 3 * SIZE)
        target.rpc("bdev_aio_rescan", name=large)
    grown = target.file_of(large).stat().st_size
    assert (disk.size(), disk.controller.changed_namespaces()) == (grown, [1])
    target.restart()
    assert Disk(target.attach(), namespace).size() == grown


def test_a_destination_that_does_not_suit_is_refused_by_name(target):
    source = target.add_bdev("aio", SIZE)
    target.export(source)
    exported = target.add_bdev("malloc", SIZE)
    target.export(exported)
    store = Store(target)
    store.create("origin", 4)
    for bdev, phrase in {
        source: "is on bdev aio0 already",
        "absent": "absent",
        target.add_bdev("malloc", SIZE - 512): "is too small: it has 4193792 bytes, and needs 4194304",
        target.add_bdev("malloc", SIZE, 4096): "has a block size of 4096, but must have 512",
        exported: "is in use by namespace 2",
        store.base: "is in use by",
        store.snapshot("origin", "snapshot"): "lvs/snapshot is read-only",
        add_delay(target, target.add_bdev("null", SIZE)): "would lose the data",
    }.items():
        refused(target, phrase, "nvmf_subsystem_move_ns", nqn=NQN, nsid=1, bdev_name=bdev)
    refused(target, "no namespace with nsid 9", "nvmf_subsystem_move_ns", nqn=NQN, nsid=9, bdev_name=source)
    refused(target, "is not moving", "nvmf_subsystem_cancel_move_ns", nqn=NQN, nsid=1)
    assert target.rpc("nvmf_subsystem_get_moves") == []

    held = moves.start_held(target)
    spare = target.add_bdev("malloc", SIZE)
    refused(target, f"is moving to bdev {held}", "nvmf_subsystem_move_ns", nqn=NQN, nsid=1, bdev_name=spare)
    refused(target, "is moving", "nvmf_subsystem_grow_ns", nqn=NQN, nsid=1)
    refused(target, "in use by the move of", "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": held})
    assert not [each for each in target.rpc("bdev_get_bdevs") if "moving" in each["name"]]
    moves.resume(target, held)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"num_blocks": SIZE // 512 + 1}, "has only 8192"),
        ({"physical_block_size": 1536}, "must be a power of two"),
        ({"unmap_reads_zeroes": True}, "need physical_block_size"),
    ],
)
@pytest.mark.once
def test_a_namespace_that_does_not_fit_its_bdev_is_refused(target, options, phrase):
    namespace = {"bdev_name": target.add_bdev("malloc", SIZE), **options}
    refused(target, phrase, "nvmf_subsystem_add_ns", nqn=NQN, namespace=namespace)


@pytest.mark.parametrize("bears", ["a volume store", "the superblock of an array"])
def test_a_destination_with_a_signature_is_taken_only_on_request(target, bears):
    bases = [target.add_bdev("aio", 32 * MIB) for _ in range(2)]
    if "store" in bears:
        Store(target, base=bases[0])
    else:
        target.rpc("bdev_raid_create", name="m", raid_level="raid1", base_bdevs=bases, superblock=True)
    copy = target.add_bdev("aio", 32 * MIB)
    target.fill(copy, target.file_of(bases[0]).read_bytes())
    target.add_namespace(size=SIZE)
    refused(target, f"bears {bears}", "nvmf_subsystem_move_ns", nqn=NQN, nsid=1, bdev_name=copy)
    assert not is_claimed(target, copy)
    move(target, copy, overwrite=True)


@pytest.mark.once
def test_a_store_that_a_host_forged_is_not_opened_on_the_destination(target):
    store = Store(target)
    forged = target.file_of(store.base).read_bytes()
    store.call("delete_lvstore", lvs_name="lvs")
    disk = attach(target, target.add_bdev("malloc", len(forged)))
    disk.write(0, forged[:SIZE])
    destination = target.add_bdev("aio", len(forged))
    move(target, destination)
    target.rpc("bdev_aio_delete", name=destination)
    target.rpc("bdev_aio_create", name="again", filename=str(target.file_of(destination)), block_size=512)
    assert not is_claimed(target, "again")
    target.rpc("bdev_examine", name="again")
    assert is_claimed(target, "again")


@pytest.mark.once
def test_only_the_last_moves_are_listed(target):
    bdevs = [target.add_bdev("malloc", 4 * KIB) for _ in range(3)]
    target.export(bdevs[0])
    target.export(target.add_bdev("malloc", 4 * KIB))
    for number in range(1, 66):
        move(target, bdevs[number % 2])
    move(target, bdevs[2], nsid=2)
    assert [each["id"] for each in target.rpc("nvmf_subsystem_get_moves")] == list(range(3, 67))
    assert [each["id"] for each in target.rpc("nvmf_subsystem_get_moves", nqn=NQN, nsid=2)] == [66]


@pytest.mark.once
def test_a_slow_copy_shows_its_progress_and_the_time_left(target):
    source = target.add_bdev("aio", 32 * MIB)
    target.fill(source, noise(1, 32 * MIB))
    target.export(source)
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=1)
    start(target, target.add_bdev("malloc", 32 * MIB))
    shown = wait_until(lambda: "seconds_left" in (each := latest(target)) and each, "an estimate")
    assert shown["state"] == "copying"
    assert 0 < shown["done_bytes"] < 32 * MIB and shown["seconds_left"] > 0
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=0)
    wait_for_state(target, "completed")


@pytest.mark.once
def test_the_client_waits_with_a_progress_bar_and_fails_with_the_move(target):
    target.add_namespace(size=SIZE)
    words = ["nvmf_subsystem_move_ns", NQN, "1"]
    assert target.daemon.rpc_py(*words, target.add_bdev("aio", SIZE)).stdout == "1\n"
    wait_for_state(target, "completed")

    broken = add_error(target, target.add_bdev("malloc", SIZE))
    moves.inject(target, broken, "flush", "failure")
    failed = target.daemon.rpc_py(*words, broken, "--wait", check=False)
    assert failed.returncode == 1
    assert f"error: the namespace has not moved: bdev {broken} was given up" in failed.stderr
    assert "\r" not in failed.stderr

    ours, theirs = pty.openpty()
    command = [sys.executable, RPC_SCRIPT, "-s", target.daemon.socket_path, *words]
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        command += [target.add_bdev("malloc", SIZE), "--wait"]
        subprocess.run(command, stderr=stderr, timeout=DEADLINE, check=True)
        shown = b""
        while not shown.endswith(b"\n"):
            shown += terminal.read(4096)
    assert shown.endswith(b"\r[" + b"#" * 24 + b"] 100% completed, 4 MiB of 4 MiB\x1b[K\r\n")
