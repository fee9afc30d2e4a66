"""Arrays, mirrors and moves through a live upgrade."""

import fcntl
import os

import pytest

import moves
import parcels
from arrays import (
    EMPTY,
    SIZE,
    array,
    create,
    data,
    ledgers,
    open_file,
    open_files,
    patch,
    settle,
    states,
    stored,
)
from daemon import CPU_MASK, CPUS
from faults import add_delay, add_error, submit_to_bdev
from go_between import GoBetween
from handover_fields import upgrade_checking_fields
from moves import inject
from saved_state import crash, refused
from target import KIB, MIB, NQN
from volumes import Disk, Store, attach, content_of, put
from waiting import wait_until
from workload import Background

both = pytest.mark.parametrize(
    "superblock", [False, pytest.param(True, marks=pytest.mark.once)], ids=["ledger", "superblock"]
)
LONG_COPY = 80 * MIB  # outlasts four upgrades on a busy machine
ONE_CPU = hex(1 << CPUS[0])


def limit_copying(target, mib_per_sec):
    target.rpc("bdev_raid_set_options", process_max_bandwidth_mb_sec=mib_per_sec, process_window_size_kb=64)


def fail_in_the_pause(upgrade):
    upgrade.hold("state")
    upgrade.successor.kill()
    assert not upgrade.finish()


def upgrade_under_io(target, disk, progress):
    """Twice with another number of reactors, and once in vain, while a slow copy goes on."""

    def advance():
        reached = progress()
        wait_until(lambda: progress() > reached, "the copy to go on")
        background.wait_for_progress()
        return progress()

    workload = moves.workload_on(disk.controller, disk.namespace)
    with Background(lambda: workload.run(1)) as background:
        for mask in (ONE_CPU, None, CPU_MASK):
            reached = advance()
            if mask:
                target.daemon.upgrade("-m", mask)
            else:
                with GoBetween(target.daemon) as upgrade:
                    fail_in_the_pause(upgrade)
            assert progress() >= reached
        advance()
        limit_copying(target, 0)
        background.wait_for_progress()
    return workload


def test_arrays_of_every_kind_cross_as_they_are(target):
    def seen():
        arrays = target.rpc("bdev_raid_get_bdevs", category="all")
        for each in arrays:
            each.get("mirror", {}).pop("dirty_bytes", None)
        bdevs = {each["name"]: each | {"driver_specific": None} for each in target.rpc("bdev_get_bdevs")}
        return arrays, bdevs, target.rpc("framework_get_config", name="bdev")

    create(target, open_files(target, "o1", "o2"), "raid0", "offline")
    target.rpc("bdev_aio_delete", name="o1")
    create(target, open_files(target, "s1", "s2"), "raid0", "striped", superblock=True)
    create(target, open_files(target, "c1", "c2"), "concat", "joined")
    os.truncate(target.file_of("c1"), 2 * SIZE)
    target.rpc("bdev_aio_rescan", name="c1")
    create(target, [target.add_bdev("malloc"), target.add_bdev("malloc")], name="memory")
    create(target, [open_file(target, "d1"), EMPTY], name="degraded", superblock=True)
    create(target, [open_file(target, "w1"), "w2"], name="waits")
    create(target, open_files(target, "f1", "f2"), "raid0", "found", superblock=True)
    target.rpc("bdev_raid_delete", name="found")
    target.rpc("bdev_aio_delete", name="f2")
    target.rpc("bdev_examine", name="f1")
    online = ("striped", "joined", "memory", "degraded")
    for name in online:
        put(target, name, 7 * MIB - 64 * KIB, data(name))
    put(target, "joined", 9 * MIB, data("second"))
    wait_until(lambda: "check" not in array(target, "memory"), "the resync to end")
    before = seen()
    assert [each["state"] for each in before[0]] == ["offline", *["online"] * 4, *["configuring"] * 2]
    for mask in (ONE_CPU, CPU_MASK):
        target.daemon.upgrade("-m", mask)
        assert seen() == before
    for name in online:
        assert content_of(target, name, 7 * MIB)[-64 * KIB :] == data(name)
    assert attach(target, "joined").read(9 * MIB, 64 * KIB) == data("second")
    open_file(target, "w2")
    assert states(target, "waits") == ["in_sync"] * 2
    target.rpc("bdev_examine", name=open_file(target, "f2"))
    assert array(target, "found")["state"] == "online"


@both
@pytest.mark.once
def test_an_idle_mirror_is_not_written_and_keeps_its_promises(target, superblock):
    def everything():
        return [path.read_bytes() for path in (*map(target.file_of, "bc"), *ledgers(target.daemon.records))]

    first = target.add_bdev("malloc", SIZE, physical_block_size=16 * KIB)
    disk = attach(target, create(target, [first, open_file(target, "b")], superblock=superblock))
    disk.write(0, data(1))
    target.rpc("bdev_raid_remove_base_bdev", name=first)
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=open_file(target, "c"))
    settle(target)
    wait_until(lambda: not array(target)["mirror"]["dirty_bytes"], "the bitmap to clear")
    # Its answer follows the bitmap that was on its way.
    disk.queue.run(disk.namespace.flush())
    seen = array(target), disk.controller.identify_namespace(1).raw
    target.daemon.upgrade()
    before = everything()
    target.daemon.upgrade()
    assert (array(target), disk.controller.identify_namespace(1).raw) == seen
    assert disk.read(0, 64 * KIB) == data(1)
    assert everything() == before
    for ledger in ledgers(target.daemon.records):
        with ledger.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@both
def test_a_rebuild_goes_on_under_io(kept_target, superblock):
    target, offset, size = kept_target, MIB * superblock, LONG_COPY
    open_files(target, "a", "b", size=offset + size)
    patch(target, "a", offset + 2 * MIB, data(1, size - 2 * MIB))
    disk = attach(target, create(target, ["a", EMPTY], superblock=superblock))
    limit_copying(target, 1)
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev="b")
    workload = upgrade_under_io(target, disk, lambda: array(target)["process"]["progress"]["blocks"])
    settle(target)
    workload.verify()
    assert size - 2 * MIB <= array(target)["mirror"]["copied_bytes"] <= size
    assert [slot["times_put_out"] for slot in array(target)["base_bdevs_list"]] == [0, 0]
    content = stored(target, "a", offset, size)
    assert content == stored(target, "b", offset, size) and content[2 * MIB :] == data(1, size - 2 * MIB)

    target.rpc("bdev_aio_delete", name="a")
    disk.write(0, data("new"))
    crash(target)
    assert states(target) == ["absent", "in_sync"]
    open_file(target, "a")
    settle(target)
    assert stored(target, "a", offset) == stored(target, "b", offset) == data("new")


@both
def test_a_base_gets_only_what_it_has_missed_or_not_flushed(target, superblock):
    offset = MIB * superblock
    bases = [add_error(target, name) for name in open_files(target, "a", "b")]
    disk = attach(target, create(target, bases, superblock=superblock))
    disk.write(0, data(1, 4 * MIB))
    settle(target)
    disk.queue.run(disk.namespace.flush())
    inject(target, "EE_a", "flush", "failure")
    disk.write(MIB + 64 * KIB, data("unflushed"))
    target.daemon.upgrade("-m", ONE_CPU)
    disk.queue.run(disk.namespace.flush())
    patch(target, "a", offset + MIB + 64 * KIB, data("lost"))
    disk.write(2 * MIB, data("missed"))
    before = array(target)
    assert before["base_bdevs_list"][0]["fault"] == "a flush failed"
    target.daemon.upgrade("-m", CPU_MASK)
    assert array(target) == before

    inject(target, "EE_a", "clear", "failure")
    if states(target)[0] == "failed":
        target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev="EE_a")
    settle(target)
    assert array(target)["mirror"]["copied_bytes"] == 128 * KIB
    assert stored(target, "a", offset, 4 * MIB) == stored(target, "b", offset, 4 * MIB)


def test_a_resync_and_a_scrub_go_on(target):
    def cross_during(job):
        reached = wait_until(lambda: array(target)["check"]["progress"]["blocks"], f"the {job} to begin")
        target.daemon.upgrade()
        check = array(target)["check"]
        assert check["type"] == job and check["progress"]["blocks"] >= reached
        limit_copying(target, 0)
        settle(target)

    size = 32 * MIB
    for name in open_files(target, "a", "b", size=size):
        patch(target, name, 0, data(name, size))
    limit_copying(target, 1)
    create(target, ["a", "b"])
    cross_during("resync")
    assert stored(target, "b", 0, size) == data("a", size)

    patch(target, "b", 0, data(2, 1024))
    patch(target, "b", size - 512, data(3, 512))
    limit_copying(target, 1)
    target.rpc("bdev_raid_start_scrub", name="R", repair=True)
    cross_during("scrub")
    assert array(target)["mirror"]["last_scrub"] == {
        "complete": True,
        "differing_blocks": 3,
        "unreadable_blocks": 0,
    }
    assert stored(target, "b", 0, size) == data("a", size)


def test_a_move_goes_on_under_io(kept_target):
    target, size = kept_target, LONG_COPY
    old, new = target.add_bdev("aio", size), target.add_bdev("aio", size)
    patch(target, old, 2 * MIB, data(1, size - 2 * MIB))
    disk = attach(target, old)
    limit_copying(target, 1)
    number = moves.start(target, new)
    wait_until(lambda: moves.latest(target)["done_bytes"], "the copy to begin")
    upgrade_checking_fields(target.daemon, "copying-move", ["moves"])
    workload = upgrade_under_io(target, disk, lambda: moves.latest(target)["done_bytes"])
    assert moves.wait_for_state(target, "completed")["id"] == number
    workload.verify()
    content = disk.read(0, 2 * MIB) + data(1, size - 2 * MIB)
    assert stored(target, new, 0, size) == content

    reports = target.rpc("nvmf_subsystem_get_moves")
    for step in (
        lambda: upgrade_checking_fields(target.daemon, "completed-move", ["moves"]),
        lambda: crash(target),
    ):
        assert target.rpc("nvmf_subsystem_get_moves") == reports
        step()
        refused(target, "is stale", "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": old})
    assert Disk(target.attach(), disk.namespace).read(0, 2 * MIB) == content[: 2 * MIB]


@pytest.mark.parametrize("end", ["cancelled", "interrupted"])
def test_a_move_that_has_crossed_can_end_early(kept_target, end):
    target, size = kept_target, 32 * MIB
    old, new = target.add_bdev("aio", size), target.add_bdev("aio", size)
    target.fill(old, data(1, size))
    disk = attach(target, old)
    limit_copying(target, 1)
    moves.start(target, new)
    target.daemon.upgrade()
    disk.write(0, data(2))
    if end == "cancelled":
        moves.cancel(target)
    else:
        crash(target)
    assert moves.latest(target)["state"] == end
    assert Disk(target.attach(), disk.namespace).read(0, 64 * KIB) == data(2)
    refused(target, "only part of", "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": new})


@both
def test_a_base_may_fail_while_the_successor_prepares(kept_target, superblock):
    target = kept_target
    bases = [add_error(target, name) for name in open_files(target, "a", "b")]
    disk = attach(target, create(target, bases, superblock=superblock))
    settle(target)
    inject(target, "EE_a", "write", "failure")
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        disk.write(0, data(1))
        assert upgrade.finish()
    assert states(target)[1:] == ["in_sync"] != states(target)[:1]
    assert disk.read(0, 64 * KIB) == data(1)
    crash(target)
    settle(target)
    assert stored(target, "a", MIB * superblock) == data(1)


@pytest.mark.once
def test_a_base_that_hangs_refuses_the_upgrade(target):
    disk = attach(target, create(target, [add_error(target, name) for name in open_files(target, "a", "b")]))
    settle(target)
    target.rpc("bdev_raid_set_options", base_timeout_ms=300)
    inject(target, "EE_b", "write", "pending")
    disk.write(0, data(1))
    refusal = target.daemon.fail_to_upgrade()
    assert 'bdev EE_b has yet to answer I/O that mirror "R" sent it, and seems stuck' in refusal
    target.rpc("bdev_raid_set_options", base_timeout_ms=60_000)
    inject(target, "EE_b", "clear", "failure")
    moves.resume(target, "EE_b")
    target.daemon.upgrade()
    settle(target)
    assert stored(target, "b") == data(1)


@pytest.mark.once
@pytest.mark.parametrize("works", [True, False])
def test_a_move_that_gets_ready_switches_only_after_the_upgrade(target, works):
    old, new = target.add_bdev("aio", 3 * MIB // 2), target.add_bdev("aio", 3 * MIB // 2)
    target.fill(old, data(1, MIB))
    disk = attach(target, old)
    limit_copying(target, 1)
    moves.start(target, new)
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        began_in_time = moves.latest(target)["state"] == "copying"
        wait_until(lambda: moves.latest(target)["percent"] == 100, "the copy to end")
        disk.write(0, data(2))
        assert (moves.latest(target)["state"] == "copying") == began_in_time
        if works:
            assert upgrade.finish()
        else:
            fail_in_the_pause(upgrade)
    moves.wait_for_state(target, "completed")
    assert stored(target, new, 0, MIB) == data(2) + data(1, MIB)[64 * KIB :]


def test_a_move_may_fail_while_the_successor_prepares(target):
    old, new = target.add_bdev("aio", 32 * MIB), add_error(target, target.add_bdev("aio", 32 * MIB))
    target.fill(old, data(1, 32 * MIB))
    disk = attach(target, old)
    limit_copying(target, 1)
    moves.start(target, new)
    moves.wait_for_state(target, "copying")
    inject(target, new, "flush", "failure")
    with GoBetween(target.daemon) as upgrade:
        upgrade.hold("prepared")
        disk.queue.run(disk.namespace.flush())
        assert upgrade.finish()
    assert moves.latest(target)["state"] == "failed" and "a flush failed" in moves.latest(target)["reason"]
    refused(target, "only part of", "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": new})
    assert disk.read(0, MIB) == data(1, 32 * MIB)[:MIB]


def test_a_move_that_is_switching_is_waited_for(kept_target):
    target = kept_target
    disk = attach(
        target, add_delay(target, target.add_bdev("aio", moves.SIZE), avg_write=10**6, p99_write=10**6)
    )
    new = moves.start_held(target)
    [write] = submit_to_bdev(disk.queue, disk.namespace.write(0, data(1, 4 * KIB)))
    moves.resume(target, new)
    inject(target, new, "clear", "failure")
    moves.wait_for_state(target, "switching", "completed")
    target.daemon.upgrade()
    assert (write.wait().status, moves.latest(target)["state"]) == (0, "completed")
    crash(target)
    assert target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"][0]["bdev_name"] == new
    assert Disk(target.attach(), disk.namespace).read(0, 4 * KIB) == data(1, 4 * KIB)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("regions", b"\x01"),
        ("witnesses", b"\xff" * 512),
        ("member/phase", "joining"),
        ("member/missed/blocks", 1 << 62),
        ("copier/resync/next_region", 2),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.no_tsan("one thread reads the state")
def test_a_damaged_state_is_refused(target, path, value):
    disk = attach(target, create(target, open_files(target, "a", "b")))
    with GoBetween(target.daemon) as upgrade:
        message = upgrade.hold("state")
        note = state = parcels.decode(message.read())
        *names, field = f"arrays/array/mirror/{path}".split("/")
        for name in names:
            note = note.get(name)
        note.set(field, value)
        message.replace(parcels.encode(state))
        assert not upgrade.finish()
        assert 'the state of mirror "R" is damaged' in upgrade.refusal()
    disk.write(0, data(1))
    assert stored(target, "a") == stored(target, "b") == data(1)


@pytest.mark.once
def test_a_store_on_a_mirror_of_volumes_crosses(target):
    lower = [Store(target, size=64 * MIB, name=name) for name in ("one", "two")]
    for store in lower:
        store.create("half", 48)
    create(target, [lower[0]["half"], EMPTY])
    upper = Store(target, base="R")
    upper.create("top", 32)
    disk = attach(target, upper["top"])
    disk.write(2 * MIB, data(1, 24 * MIB))
    limit_copying(target, 1)
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="R", base_bdev=lower[1]["half"])
    workload = upgrade_under_io(target, disk, lambda: array(target)["process"]["progress"]["blocks"])
    settle(target)
    target.rpc("bdev_raid_remove_base_bdev", name=lower[0]["half"])
    workload.verify()
    assert disk.read(2 * MIB, 24 * MIB) == data(1, 24 * MIB)
