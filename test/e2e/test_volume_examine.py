"""Which disks are searched for a store: none that a host can have written."""

import os
import uuid

import pytest

from declared import TCP, file_disk, namespace, subsystem, text_of
from faults import HOUR_US, SlowCall, add_delay
from saved_state import crash, snapshot, wait_for_reason, waiting
from target import MIB, NQN, OTHER_NQN
from volumes import Store, attach, content_of, crash_and_restore, exports, put, refusal, store_names
from waiting import wait_for_value

SIZE = 4 * MIB
SPDK_SIGNATURE = b"SPDKBLOB".ljust(512, b"\0")


def reopen(target, bdev, **options):
    target.rpc("bdev_aio_delete", name=bdev)
    target.rpc("bdev_aio_create", name=bdev, filename=str(target.file_of(bdev)), block_size=512, **options)


def trouble_of(target, bdev):
    (described,) = target.rpc("bdev_get_bdevs", name=bdev)
    return described["driver_specific"].get("lvol_store", {}).get("trouble")


@pytest.fixture
def victim():
    return str(uuid.uuid4())


@pytest.fixture
def forgery(make_target, victim):
    """The image of a store whose one volume is a clone of the bdev with the victim's UUID."""
    forge = make_target()
    store = Store(forge, size=SIZE, name="forged")
    parent = forge.add_bdev("null", 2 * MIB, uuid=victim)
    store.call("clone_bdev", bdev=parent, lvs_name="forged", clone_name="window")
    forge.daemon.stop()
    return forge.file_of(store.base).read_bytes()


def bearing(target, content):
    """A new bdev on a file with this content."""
    bdev = target.add_bdev("aio", SIZE)
    target.fill(bdev, content)
    reopen(target, bdev)
    return bdev


def test_a_store_gets_no_outside_parent_that_is_exported(kept_target, forgery, victim):
    target = kept_target
    base = bearing(target, bytes(SIZE))
    target.export(target.add_bdev("aio", 2 * MIB, uuid=victim))
    target.fill(base, forgery)
    reopen(target, base)
    for _ in range(2):
        assert [each["is_degraded"] for each in target.rpc("bdev_lvol_get_lvols")] == [True]
        assert len(exports(target)) == 1
        crash(target)


@pytest.mark.parametrize("how", ["state", "file", "load_config", "call by call"])
def test_what_hosts_wrote_is_not_examined_after_a_restart(make_target, make_daemon, state, forgery, how):
    target = make_target(make_daemon(*(("--state-dir", state) if how == "state" else ())))
    plain, under, former, foreign = (target.add_bdev("aio", SIZE) for _ in range(4))
    target.rpc("bdev_passthru_create", name="top", base_bdev_name=under)
    Store(target).create("vol", 4)
    for name in plain, "top", "lvs/vol":
        attach(target, name).write(0, forgery[:MIB])
    attach(target, foreign).write(0, SPDK_SIGNATURE)
    put(target, former, 0, forgery[:MIB])
    before, saved = snapshot(target), target.daemon.rpc_py("save_config").stdout
    crash_and_restore(target, how, before, saved)
    assert (store_names(target), snapshot(target)) == (["lvs"], before)
    assert [target.file_of(name).read_bytes()[:MIB] == forgery[:MIB] for name in (plain, under, former)] == [
        True
    ] * 3
    target.rpc("bdev_examine", name=former)
    assert store_names(target) == ["lvs", "forged"]


@pytest.mark.parametrize("how", ["file", "apply", "load_config"])
def test_a_written_file_is_read_ahead_for_what_it_exports(make_site, forgery, how):
    site = make_site()
    for name, content in ("plain", forgery), ("under", forgery), ("foreign", SPDK_SIGNATURE):
        (site.files / f"{name}.img").write_bytes(content)
    disks = [file_disk(name, site.image(name), block_size=512) for name in ("plain", "under", "foreign")]
    top = "bdev_passthru_create", {"name": "top", "base_bdev_name": "under"}
    calls = [*disks, top, TCP, subsystem(), *map(namespace, ("plain", "top", "foreign"))]
    site.start(calls if how == "file" else [])
    site.write(calls)
    if how == "apply":
        site.rpc("framework_reload")
    if how == "load_config":
        site.daemon.rpc_py("load_config", stdin=site.path.read_text())
    assert (store_names(site), site.exports()) == ([], {1: "plain", 2: "top", 3: "foreign"})


def test_so_is_one_that_replaces_a_disk_or_uses_the_calls_of_2018(make_site, forgery):
    site = make_site()
    for name in "second", "third":
        (site.files / f"{name}.img").write_bytes(forgery)
    rest = TCP, subsystem(), namespace("disk")
    site.start([file_disk("disk", site.image("first"), block_size=512), *rest])
    site.reload([file_disk("disk", site.image("second"), block_size=512), *rest])
    older = "construct_nvmf_subsystem", {"nqn": OTHER_NQN, "namespaces": [{"bdev_name": "old"}]}
    site.daemon.rpc_py("load_config", stdin=text_of([file_disk("old", site.image("third")), older]))
    assert (store_names(site), [*site.exports().values()], site.exports(OTHER_NQN)) == (
        [],
        ["disk"],
        {1: "old"},
    )


def test_what_a_deleted_store_leaves_behind_is_not_examined(target, forgery):
    base = target.add_bdev("aio", 4 * SIZE)
    target.rpc("bdev_lvol_create_lvstore", bdev_name=base, lvs_name="lvs", clear_method="none")
    put(
        target,
        target.rpc("bdev_lvol_create", lvs_name="lvs", lvol_name="vol", size_in_mib=4),
        0,
        forgery[:MIB],
    )
    target.rpc("bdev_lvol_delete_lvstore", lvs_name="lvs")
    offset = target.file_of(base).read_bytes().index(forgery[:512])
    part = target.rpc("bdev_split_create", base_bdev=base, split_count=2, split_size_blocks=offset // 512)[1]
    assert store_names(target) == []
    target.rpc("bdev_examine", name=part)
    assert store_names(target) == ["forged"]


def test_a_remote_disk_that_was_exported_is_not_examined(chain, forgery):
    chain.attach()
    put(chain.front, "Nvme0n1", 0, forgery[:MIB])
    chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0")
    chain.attach()
    assert store_names(chain.front) == []
    chain.front.crash_and_reload()
    assert store_names(chain.front) == []
    chain.front.rpc("bdev_examine", name="Nvme0n1")
    assert store_names(chain.front) == ["forged"]


def test_a_disk_that_was_exported_stays_in_doubt_in_any_guise(target, forgery):
    bdev = target.add_bdev("aio", 2 * SIZE)
    put(target, target.rpc("bdev_split_create", base_bdev=bdev, split_count=2)[0], 0, forgery[:MIB])
    target.rpc("bdev_split_delete", base_bdev=bdev)
    target.rpc("bdev_passthru_create", name="top", base_bdev_name=bdev)
    assert store_names(target) == []
    reopen(target, bdev, uuid=str(uuid.uuid4()))
    assert store_names(target) == []
    assert "wipe" in refusal(target, "bdev_lvol_create_lvstore", bdev_name=bdev, lvs_name="lvs").data
    target.rpc("bdev_lvol_wipe_lvstore", bdev_name=bdev)
    Store(target, base=bdev)
    reopen(target, bdev)
    assert store_names(target) == ["lvs"]


def test_volumes_and_their_copies_are_not_examined(target, forgery):
    store = Store(target)
    store.create("vol", 4)
    Store(target, base="lvs/vol", name="inner").call("delete_lvstore", lvs_name="inner")
    put(target, "lvs/vol", 0, forgery[:MIB])
    store.snapshot("vol", "snap")
    store.clone("snap", "clone")
    target.rpc("bdev_passthru_create", name="top", base_bdev_name="lvs/clone")
    copy = target.add_bdev("aio", SIZE)
    operation = store.call("start_shallow_copy", src_lvol_name="lvs/snap", dst_bdev_name=copy)
    wait_for_value(lambda: store.call("check_shallow_copy", **operation)["state"], "complete")
    for bdev in store.base, copy:
        reopen(target, bdev)
    assert store_names(target) == ["lvs"]


def test_examining_can_be_left_to_calls(make_daemon, tmp_path, forgery):
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("bdev_set_options", bdev_auto_examine=False)
    daemon.rpc("framework_start_init")
    (tmp_path / "base.img").write_bytes(forgery)
    daemon.rpc("bdev_aio_create", name="base", filename=str(tmp_path / "base.img"), block_size=512)
    assert store_names(daemon) == []
    daemon.rpc("bdev_examine", name="base")
    assert store_names(daemon) == ["forged"]
    saved = daemon.rpc("framework_get_config", name="bdev")
    assert saved[0] == {"method": "bdev_set_options", "params": {"bdev_auto_examine": False}}


def damage(image):
    """Leaves only the signature."""
    return image[:8] + os.urandom(MIB - 8) + image[MIB:]


@pytest.mark.parametrize(
    ("spoil", "cure"),
    [
        (damage, "bdev_examine"),
        (lambda image: SPDK_SIGNATURE + bytes(SIZE - 512), "bdev_lvol_import_lvstore"),
    ],
    ids=["damaged", "SPDK's"],
)
def test_a_store_that_cannot_be_opened_is_claimed_and_never_written(kept_target, forgery, spoil, cure):
    target, content = kept_target, spoil(forgery)
    bdev = bearing(target, content)
    for _ in range(2):
        creation = refusal(target, "bdev_lvol_create_lvstore", bdev_name=bdev, lvs_name="lvs")
        assert creation.message == "File exists"
        refusal(target, "bdev_lvol_import_lvstore", bdev_name=bdev)
        texts = [
            creation.data,
            trouble_of(target, bdev),
            refusal(target, "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": bdev}).data,
            refusal(target, "nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "forged/window"}).data,
            refusal(target, "bdev_lvol_get_lvstores", lvs_name="forged").data,
        ]
        assert [text for text in texts if cure not in text or "bdev_lvol_wipe_lvstore" not in text] == []
        crash(target)
    assert target.file_of(bdev).read_bytes() == content
    target.rpc("bdev_lvol_wipe_lvstore", bdev_name=bdev)
    crash(target)
    assert (trouble_of(target, bdev), waiting(target), Store(target, base=bdev).volumes()) == (None, [], {})


def test_a_namespace_waits_for_its_damaged_store_to_be_mended(kept_target):
    target, store = kept_target, Store(kept_target)
    target.export(store.create("vol"))
    target.daemon.stop()
    sound = target.file_of(store.base).read_bytes()
    target.fill(store.base, damage(sound))
    target.restart()
    wait_for_reason(target, f"subsystem {NQN} namespace 1", "could not be opened", "bdev_examine")
    target.fill(store.base, sound)
    target.rpc("bdev_examine", name=store.base)
    wait_for_value(lambda: waiting(target), [])


def test_a_second_store_of_one_name_is_opened_once_the_name_is_free(target, forgery):
    first = Store(target, name="forged")
    bdev = bearing(target, forgery)
    assert "forged" in trouble_of(target, bdev)
    assert refusal(target, "bdev_examine", name=bdev).message == "File exists"
    first.call("rename_lvstore", old_name="forged", new_name="lvs")
    target.rpc("bdev_examine", name=bdev)
    assert (store_names(target), trouble_of(target, bdev)) == (["lvs", "forged"], None)


def test_a_disk_with_a_store_can_be_exported_on_request(kept_target, forgery):
    target = kept_target
    foreign, ours = bearing(target, SPDK_SIGNATURE), bearing(target, forgery)
    target.rpc("bdev_skip_examine", name=foreign)
    assert "is open" in refusal(target, "bdev_skip_examine", name=ours).data
    target.rpc("bdev_aio_delete", name=ours)
    target.rpc("bdev_skip_examine", name=ours)
    target.rpc("bdev_aio_create", name=ours, filename=str(target.file_of(ours)), block_size=512)
    crash(target)
    assert [content_of(target, name, 512)[:8] for name in (foreign, ours)] == [
        SPDK_SIGNATURE[:8],
        forgery[:8],
    ]


@pytest.mark.once
def test_a_stuck_disk_holds_its_creation_up_only_for_a_while(target):
    slow = add_delay(target, target.add_bdev("aio"), avg_read=HOUR_US, p99_read=HOUR_US)
    assert f"bdev {slow} is still being searched" in target.daemon.wait_for_log("still being searched")
    waiter = SlowCall(target.daemon, "bdev_wait_for_examine")
    Store(target)
    assert not waiter.is_answered()
    target.rpc("bdev_delay_delete", name=slow)
    assert waiter.result() is True


def test_a_disk_that_a_file_gains_while_the_target_is_stopped_is_examined(make_site, state):
    site, rest = make_site("--state-dir", state), [TCP, subsystem()]
    site.start(rest)
    image = site.image("base", 4 * SIZE)
    site.rpc("bdev_aio_create", name="base", filename=str(image), block_size=512)
    volume = Store(site, base="base").create("vol")
    site.rpc("bdev_aio_delete", name="base")
    moved = site.files / "moved.img"
    for path in image, moved:
        site.daemon.stop()
        image.rename(path)
        disk = file_disk("base", path, block_size=512, uuid=str(uuid.UUID(int=1)))
        site.start([disk, *rest, namespace("lvs/vol", nsid=1)])
        wait_for_value(site.exports, {1: volume})


def test_a_disk_that_is_taken_for_a_saved_one_is_named_with_the_cure(make_site, state, forgery):
    site = make_site("--state-dir", state)
    site.start([TCP, subsystem()])
    (site.files / "base.img").write_bytes(forgery)
    disk = file_disk("base", site.image("base"), block_size=512, uuid=str(uuid.uuid4()), space="release")
    site.rpc(disk[0], **disk[1])
    site.daemon.wait_for_log("bdev base is not searched for a store")
    assert "bdev_examine opens a store" in refusal(site, "bdev_lvol_delete", name="forged/window").data
    site.rpc("bdev_aio_delete", name="base")
    site.start([disk, *site.calls, namespace("forged/window")])
    wait_for_reason(site, f"subsystem {NQN} namespace 1", "bdev_examine opens a store")
    site.rpc("bdev_examine", name="base")
    assert store_names(site) == ["forged"]
    assert "bdev_examine" not in refusal(site, "bdev_lvol_delete", name="forged/typo").data


def test_so_is_an_array_that_is_made_again_on_saved_disks(kept_target):
    target = kept_target
    members = [target.add_bdev("aio", 4 * SIZE) for _ in range(2)]
    array = {"name": "array", "raid_level": "0", "strip_size_kb": 64, "base_bdevs": members}
    target.rpc("bdev_raid_create", **array)
    Store(target, base="array")
    crash(target)
    target.rpc("bdev_raid_delete", name="array")
    assert "is not searched" not in target.daemon.log
    target.rpc("bdev_raid_create", **array)
    target.daemon.wait_for_log("bdev array is not searched for a store")
    target.rpc("bdev_examine", name="array")
    assert store_names(target) == ["lvs"]
