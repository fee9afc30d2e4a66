"""Which side is the disk after a crash or a stop, with a saved state and without."""

import json
import random
import shutil
import time
from contextlib import suppress

import pytest

import declared
from daemon import ROOT
from faults import HOUR_US, add_delay, add_error
from hung_files import HungFiles
from jsonrpc import RpcError
from moves import (
    SIZE,
    cancel,
    held_at_the_end,
    latest,
    move,
    noise,
    resume,
    start,
    start_held,
    wait_for_state,
)
from nvme import Namespace
from reservations import Node, Type
from saved_state import crash, failure_to_start, refused, waiting
from target import KIB, MIB, NQN
from volumes import Disk, attach, exports
from waiting import wait_until
from workload import Background

FIRST = Namespace(1, 512)
IDENTIFIERS = {"uuid": "0b1f6c1e-52a7-4c58-8d0e-6a3f5e9d7b21", "nguid": "01" * 16}
FIXTURE = ROOT / "test/e2e/fixtures/move-1.json"


def run_script(target, *bdevs):
    """What a script would do at each start, up to the namespace."""
    target.rpc("nvmf_create_transport", trtype="TCP")
    target.add_subsystem(NQN, target.address)
    for bdev in bdevs:
        target.rpc("bdev_aio_create", name=bdev, filename=str(target.file_of(bdev)), block_size=512)


def refuses_to_export(target, bdev, pattern):
    refused(target, pattern, "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": bdev})


def test_a_script_cannot_export_a_source_that_the_namespace_has_left(target):
    old, middle, new = (target.add_bdev("aio", SIZE * factor) for factor in (1, 1, 2))
    disk = attach(target, old)
    seen = disk.controller.identify_namespace(1).raw, disk.controller.identifiers(1)
    [before] = target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"]
    move(target, middle)
    move(target, new)
    disk.write(0, noise(1, MIB))
    crash(target)
    run_script(target, old, middle, new)
    advice = (
        f"moved to bdev {new}: export that instead, with uuid {before['uuid']} and nguid {before['nguid']}"
    )
    for bdev in (old, middle):
        refuses_to_export(target, bdev, advice)
    refuses_to_export(target, new, f"has moved to bdev {new}: export it with uuid {before['uuid']}")
    namespace = target.export(new, uuid=before["uuid"], nguid=before["nguid"], num_blocks=8192)
    disk = Disk(target.attach(), namespace)
    assert (disk.controller.identify_namespace(1).raw, disk.controller.identifiers(1)) == seen
    assert disk.read(0, MIB) == noise(1, MIB)

    move(target, old)
    for bdev in (old, middle, new):
        target.rpc("nvmf_forget_move", bdev_name=bdev)
    assert list((target.daemon.records / "moves").iterdir()) == []
    crash(target)
    run_script(target, old, middle, new)
    for bdev in (old, middle, new):
        target.export(bdev)


@pytest.mark.once
def test_a_stacked_source_is_known_again_under_another_uuid(target):
    def stack():
        target.rpc("bdev_raid_create", name="joined", raid_level="concat", strip_size_kb=64, base_bdevs=bases)

    bases = [target.add_bdev("aio", MIB) for _ in range(2)]
    stack()
    target.export("joined")
    move(target, target.add_bdev("aio", SIZE))
    crash(target)
    run_script(target, *bases)
    stack()
    refuses_to_export(target, "joined", "is stale")


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_an_interrupted_move_is_reported_and_its_part_of_a_copy_is_not_served(target, how):
    old, new = target.add_bdev("aio", SIZE), target.add_bdev("aio", SIZE)
    target.fill(old, noise(1))
    target.export(old)
    target.rpc("bdev_raid_set_options", base_timeout_ms=3_600_000)
    slow = add_delay(target, new, avg_write=HOUR_US, p99_write=HOUR_US)
    start(target, slow)
    if how == "kill":
        target.daemon.kill()
    target.restart()
    run_script(target, old, new)
    add_delay(target, new)
    refuses_to_export(target, slow, f"has only part of namespace 1 .* export bdev {old} instead")
    target.export(old)
    assert {key: latest(target)[key] for key in ("state", "source", "destination")} == {
        "state": "interrupted",
        "source": old,
        "destination": slow,
    }
    refuses_to_export(target, slow, "has only part")
    move(target, slow)
    assert target.file_of(new).read_bytes() == noise(1)


@pytest.mark.once
def test_neither_a_cancelled_copy_nor_a_rotated_disk_is_served_as_the_old_namespace(target):
    first, second, spare, abandoned = (target.add_bdev("aio", SIZE) for _ in range(4))
    target.export(first)
    target.export(second)
    partial = start_held(target, abandoned)
    cancel(target)
    resume(target, partial)
    move(target, spare)
    move(target, first, nsid=2)
    crash(target)
    run_script(target, first, abandoned)
    refuses_to_export(target, first, f"namespace 2 of {NQN} has moved to bdev {first}")
    refuses_to_export(target, add_error(target, abandoned), "has only part of namespace 1")


@pytest.mark.once
def test_a_move_needs_its_record_to_be_stored(target):
    old, new = target.add_bdev("aio", SIZE), target.add_bdev("aio", SIZE)
    disk = attach(target, old)
    records = target.daemon.records
    records.touch()
    refused(target, "record directory", "nvmf_subsystem_move_ns", nqn=NQN, nsid=1, bdev_name=new)
    records.unlink()

    with held_at_the_end(target, new):
        disk.write(0, noise(1, MIB))
        assert exports(target) == {1: old}
    assert "reason" not in wait_for_state(target, "completed")
    assert disk.read(0, MIB) == noise(1, MIB)


@pytest.mark.once
def test_the_state_keeps_a_moved_namespace_as_hosts_knew_it(kept_target):
    target = kept_target
    source = target.add_bdev("malloc", SIZE, physical_block_size=8192, optimal_io_boundary=64)
    holder = Node(target, target.export(source), 1)
    holder.register(3 << 30)
    holder.acquire(Type.WRITE_EXCLUSIVE)
    holder.queue.run(FIRST.write(0, noise(1, 512)))
    seen = holder.controller.identify_namespace(1).raw, holder.controller.identifiers(1)
    target.rpc("bdev_set_qos_limit", name=source, rw_ios_per_sec=50000)
    destination = target.add_bdev("aio", 2 * SIZE)
    move(target, destination)
    crash(target)
    other = Node(target, FIRST, 2)
    assert (other.controller.identify_namespace(1).raw, other.controller.identifiers(1)) == seen
    assert (other.may(), other.queue.run(FIRST.read(0, 1)).data) == ("r", noise(1, 512))
    limits = [each["assigned_rate_limits"]["rw_ios_per_sec"] for each in target.rpc("bdev_get_bdevs")]
    assert limits == [0, 50000]


@pytest.mark.once
def test_hosts_do_not_take_an_emptied_ram_disk_for_the_namespace_that_moved_to_it(kept_target):
    target = kept_target
    target.add_namespace("aio", SIZE)
    seen = target.attach().identifiers(1)
    move(target, target.add_bdev("malloc", SIZE))
    assert target.attach().identifiers(1) == seen
    crash(target)
    now = target.attach().identifiers(1)
    assert now["uuid"] != seen["uuid"] and now["nguid"] != seen["nguid"]


@pytest.mark.parametrize("is_state_written", [False, True])
@pytest.mark.once
def test_a_kill_in_the_switch_leaves_the_side_that_the_state_names(
    make_daemon, make_target, state, is_state_written
):
    daemon, hung = make_daemon("--state-dir", state, start=False), HungFiles()
    hung.run(daemon.start)
    target = make_target(daemon)
    old = target.add_bdev("aio", SIZE)
    disk = attach(target, old)
    disk.controller.identifiers(1)
    new = start_held(target)
    target.rpc("bdev_raid_set_options", base_timeout_ms=3_600_001)  # whatever was to be saved now is
    hung.hang(state / "changes.log")
    resume(target, new)
    wait_for_state(target, "switching")
    with pytest.raises(RpcError, match="too late"):
        cancel(target)
    if is_state_written:
        [record] = (state / "moves").iterdir()
        hung.hang(record.with_suffix(".new"))
        hung.release(state / "changes.log")
        wait_until(lambda: hung.is_hanging(record.with_suffix(".new")), "the record to be written")
    disk.write(0, noise(1, MIB))
    crash(target)

    assert waiting(target) == []
    assert exports(target) == {1: new if is_state_written else old}
    assert latest(target)["state"] == ("completed" if is_state_written else "interrupted")
    assert Disk(target.attach(), FIRST).read(0, MIB) == noise(1, MIB)
    if is_state_written:
        refuses_to_export(target, old, "is stale")


class Counter:
    """Writes ever higher numbers round a few blocks, and knows which have been answered."""

    BLOCKS = 64

    def __init__(self):
        self.answered = 0

    def step(self, queue):
        number = self.answered + 1
        queue.run(FIRST.write(number % self.BLOCKS * 16, number.to_bytes(8) * 64))
        self.answered = number

    def check(self, queue):
        for number in range(max(1, self.answered - self.BLOCKS + 2), self.answered + 1):
            assert queue.run(FIRST.read(number % self.BLOCKS * 16, 1)).data == number.to_bytes(8) * 64


@pytest.mark.once
@pytest.mark.parametrize("has_state", [False, True])
def test_one_side_has_every_answered_write_wherever_the_kill_comes(
    make_daemon, make_target, state, has_state
):
    target = make_target(make_daemon(*(["--state-dir", state] if has_state else [])))
    sides = [target.add_bdev("aio", 512 * KIB) for _ in range(2)]
    target.export(sides[0], **IDENTIFIERS)
    move(target, sides[1])
    counter, chance, seconds = Counter(), random.Random(1), 0.0
    for round_number in range(12):
        queue = target.attach().io_queue()
        counter.check(queue)
        with suppress(ConnectionError), Background(lambda q=queue: counter.step(q), until_closed=True):
            began = time.monotonic()
            start(target, next(side for side in sides if side != exports(target)[1]))
            if round_number == 0:
                wait_for_state(target, "completed")
                seconds = time.monotonic() - began
            time.sleep(chance.uniform(0, seconds))
            target.daemon.kill()
        target.restart()
        if not has_state:
            run_script(target, *sides)
            assert any(export_unless_stale(target, side) for side in chance.sample(sides, 2))
    counter.check(target.attach().io_queue())


def export_unless_stale(target, bdev):
    try:
        return target.export(bdev, nsid=1, **IDENTIFIERS)
    except RpcError as refusal:
        if "nvmf_forget_move" not in str(refusal):
            raise
    return None


@pytest.mark.once
def test_a_file_that_still_names_the_source(make_site, state):
    site = make_site("--state-dir", state)
    disks = [declared.file_disk(name, site.image(name, size)) for name, size in (("old", MIB), ("new", SIZE))]
    calls = [declared.TCP, *disks, declared.subsystem()]

    site.start([*calls, declared.namespace("old", nsid=1)])
    held = start_held(site, "new")
    assert f"is moving to bdev {held}" in site.refusal([*calls, declared.namespace("new", nsid=1)])
    site.rpc("bdev_error_delete", name=held)
    wait_for_state(site, "failed")
    move(site, "new")
    edited = declared.namespace("old", nsid=1, read_only=True)
    assert "has moved to bdev new: give that" in site.refusal([*calls, edited])
    site.write([*calls, declared.namespace("old", nsid=1)])
    [moved] = site.described()["namespaces"]
    assert (moved["bdev_name"], moved["num_blocks"]) == ("new", MIB // 512)
    site.start()
    assert site.described()["namespaces"] == [moved]
    assert site.reload([*calls, declared.namespace("new", nsid=1)]) == {}
    without_old = [declared.TCP, disks[1], declared.subsystem()]
    site.reload([*without_old, declared.namespace("new", nsid=1)])
    assert site.described()["namespaces"] == [moved]
    site.reload([*without_old, declared.namespace("new", nsid=1, num_blocks=4096)])
    assert site.described()["namespaces"] == [moved | {"num_blocks": 4096}]

    site.daemon.stop()
    site.write([*calls, declared.namespace("old", nsid=1)])
    site.daemon.args = ("--record-dir", state, "-c", site.path)
    assert "bdev old is stale" in failure_to_start(site.daemon)
    site.write([*calls, ("nvmf_forget_move", {"bdev_name": "old"})])
    assert "a file cannot call this" in failure_to_start(site.daemon)


@pytest.mark.once
def test_a_record_of_version_1_is_read_and_any_other_stops_the_start(make_daemon, make_target):
    daemon = make_daemon(start=False)
    (daemon.records / "moves").mkdir(parents=True)
    path = daemon.records / "moves/5d0c9a52-7f0e-4d6b-9a54-2f6f1f3b8c11"
    record = json.loads(FIXTURE.read_text())
    for text, phrase in {
        json.dumps(record | {"version": 2}): "is from a later release",
        json.dumps(record | {"former": [{}]}): "is damaged",
        FIXTURE.read_text()[:100]: "is damaged",
        "": "is damaged",
    }.items():
        path.write_text(text)
        assert phrase in failure_to_start(daemon).splitlines()[-1]

    shutil.copy(FIXTURE, path)
    daemon.start()
    target = make_target(daemon)
    uuid = record["former"][1]["uuid"]
    target.rpc("bdev_passthru_create", base_bdev_name=target.add_bdev("aio"), name="renamed", uuid=uuid)
    refuses_to_export(target, "renamed", "namespace 3 of nqn.2016-06.io.spdk:db has moved to bdev Nvme0n1")
