"""Volumes in saved configurations, in the saved state and in applied files."""

import os
import subprocess

import pytest

from daemon import BINARY
from declared import TCP, file_disk, listener, namespace, ram_disk, subsystem, text_of
from faults import submit_to_bdev
from nvme import Namespace, Status
from saved_state import crash, hide, lose_while_running, snapshot, wait_for_reason, waiting
from target import KIB, MIB, NQN
from volumes import Disk, Store, attach, content_of, crash_and_restore, exports, put, store_names
from waiting import wait_for_value

DATA = os.urandom(64 * KIB)
FIRST_NAMESPACE = f"subsystem {NQN} namespace 1"


def read_back(target, nsid=1):
    return Disk(target.attach(), Namespace(nsid)).read(0, len(DATA))


def exported(target, **options):
    store = Store(target, **options)
    store.create("vol")
    attach(target, "lvs/vol").write(0, DATA)
    return store


@pytest.mark.parametrize("how", ["state", "file", "load_config", "call by call"])
def test_exports_come_back_after_renames(make_target, make_daemon, state, how):
    target = make_target(make_daemon(*(("--state-dir", state) if how == "state" else ())))
    store = exported(target)
    store.create("under", 16)
    inner = Store(target, base="lvs/under", name="inner")
    inner.create("vol")
    halves = target.rpc("bdev_split_create", base_bdev=target.add_bdev("aio", 32 * MIB), split_count=2)
    Store(target, base=halves[0], name="half").create("vol")
    target.rpc("bdev_passthru_create", name="top", base_bdev_name="half/vol")
    for name in "inner/vol", "top":
        attach(target, name).write(0, DATA)
    target.rpc("bdev_set_qos_limit", name="lvs/vol", rw_ios_per_sec=100_000)
    store.call("rename", old_name="lvs/vol", new_name="renamed")
    store.call("rename_lvstore", old_name="lvs", new_name="pool")
    before, saved = snapshot(target), target.daemon.rpc_py("save_config").stdout
    assert "bdev_lvol" not in saved
    crash_and_restore(target, how, before, saved)
    assert snapshot(target) == before
    assert [read_back(target, nsid) for nsid in (1, 2, 3)] == [DATA] * 3


def test_a_new_bdev_has_its_volumes_when_the_call_answers(target):
    store = exported(target)
    store.create("under", 16)
    Store(target, base="lvs/under", name="inner").create("vol")
    target.rpc("bdev_aio_delete", name=store.base)
    assert (store_names(target), exports(target), target.rpc("bdev_get_bdevs")) == ([], {}, [])
    target.rpc("bdev_uring_create", name="again", filename=str(target.file_of(store.base)), block_size=512)
    assert [each["alias"] for each in target.rpc("bdev_lvol_get_lvols")] == [
        "lvs/vol",
        "lvs/under",
        "inner/vol",
    ]
    assert content_of(target, "lvs/vol", len(DATA)) == DATA


def test_a_store_is_found_on_a_remote_disk_however_late_that_comes(chain):
    front, back = chain.front, chain.back
    chain.attach()
    Store(front, base="Nvme0n1").create("vol")
    put(front, "lvs/vol", 0, DATA)
    front.rpc("bdev_nvme_detach_controller", name="Nvme0")
    chain.attach()
    assert store_names(front) == ["lvs"]
    back.remove_namespace(chain.back_namespace)
    wait_for_value(lambda: store_names(front), [])
    back.export(chain.disk)
    wait_for_value(lambda: store_names(front), ["lvs"])
    front.rpc("bdev_wait_for_examine")
    assert content_of(front, "lvs/vol", len(DATA)) == DATA


@pytest.mark.parametrize("lose", [hide, lose_while_running])
def test_io_waits_for_a_late_base(kept_target, lose):
    target, store = kept_target, exported(kept_target)
    bring_back = lose(target, store.base)
    wait_for_reason(target, FIRST_NAMESPACE, f"the store on bdev {store.base}, which waits")
    (read,) = submit_to_bdev(target.attach().io_queue(), Namespace(1).read(0, 128))
    assert not read.completion
    bring_back()
    assert (read.wait().status, read.wait().data, waiting(target)) == (Status.SUCCESS, DATA, [])


def test_deleting_a_late_base_ends_the_wait_of_its_volumes(kept_target):
    store = exported(kept_target)
    hide(kept_target, store.base)
    kept_target.rpc("bdev_aio_delete", name=store.base)
    assert waiting(kept_target) == []


def test_a_deleted_volumes_namespace_stays_away(kept_target):
    exported(kept_target).delete("vol")
    crash(kept_target)
    assert (exports(kept_target), waiting(kept_target), store_names(kept_target)) == ({}, [], ["lvs"])


def test_a_volume_of_another_size_is_still_the_same_disk(kept_target):
    target, store = kept_target, exported(kept_target)
    store.snapshot("vol", "small")
    store.call("resize", name="lvs/vol", size_in_mib=8)
    target.daemon.stop()
    kept_args = target.daemon.args
    target.daemon.args = ()
    target.restart()
    target.rpc("bdev_aio_create", name="elsewhere", filename=str(target.file_of(store.base)), block_size=512)
    store.call("rollback", lvol_name="lvs/vol", snapshot_name="lvs/small")
    target.daemon.kill()
    target.restart(*kept_args)
    assert (waiting(target), read_back(target)) == ([], DATA)
    assert target.attach().identify_namespace(1).nsze == 2 * MIB // 512


def test_what_stood_on_a_ram_disks_volumes_is_deleted_at_a_restart(kept_target):
    store = exported(kept_target, kind="malloc")
    crash(kept_target)
    assert (exports(kept_target), waiting(kept_target), store_names(kept_target)) == ({}, [], [])
    kept_target.daemon.wait_for_log(f"the store on bdev {store.base} was lost with the RAM disk's content")
    assert Store(kept_target, base=store.base).volumes() == {}


def test_a_base_that_has_lost_its_store_waits_and_says_why(kept_target):
    target, store = kept_target, exported(kept_target)
    target.daemon.stop()
    content = target.file_of(store.base).read_bytes()
    target.fill(store.base, bytes(MIB))
    target.restart()
    wait_for_reason(target, f"the store on bdev {store.base}", "no longer bears a store")
    target.fill(store.base, content)
    wait_for_value(lambda: waiting(target), [])
    assert read_back(target) == DATA


@pytest.mark.parametrize("ending", ["the parent comes", "it is deleted"])
def test_a_clone_waits_for_its_outside_parent(kept_target, ending):
    target, store = kept_target, Store(kept_target)
    golden = target.add_bdev("aio", 2 * MIB)
    target.fill(golden, DATA)
    target.export(store.call("clone_bdev", bdev=golden, lvs_name="lvs", clone_name="vol"))
    bring_back = hide(target, golden)
    wait_for_reason(target, FIRST_NAMESPACE, "is degraded")
    assert store.volumes()["vol"]["is_degraded"]
    if ending == "it is deleted":
        store.delete("vol")
        assert waiting(target) == ["bdev_aio_create"]
    else:
        bring_back()
        wait_for_value(lambda: waiting(target), [])
        assert read_back(target) == DATA


# Files that people write.


@pytest.fixture(params=[False, True], ids=["without state", "with state"])
def site(request, make_site, state):
    """Its file exports `lvs/a` by that name, and does not mention `lvs/b`."""
    site = make_site(*(("--state-dir", state) if request.param else ()))
    site.disk = file_disk("base", site.image("base", 16 * MIB), block_size=512)
    site.rest = [TCP, subsystem(allow_any_host=True), listener(site.address)]
    site.start([site.disk, *site.rest])
    site.store = Store(site, base="base")
    site.uuids = {name: site.store.create(name) for name in "ab"}
    assert site.reload([site.disk, *site.rest, namespace("lvs/a")]) == {"namespace 1": "create"}
    disk_of(site).write(0, DATA)
    return site


def disk_of(site, nsid=1):
    return Disk(site.new_host("host").attach(site.address, NQN), Namespace(nsid))


def test_a_file_may_name_volumes_that_it_does_not_create(site):
    site.start()
    assert (site.exports(), disk_of(site).read(0, len(DATA))) == ({1: site.uuids["a"]}, DATA)
    assert site.reload(site.calls) == {}
    site.store.call("rename", old_name="lvs/a", new_name="c")
    assert site.reload(site.calls) == {}
    assert site.reload([site.disk, *site.rest, namespace("lvs/c")]) == {}
    assert "there is no bdev 'lvs/d'" in site.refusal([*site.calls, namespace("lvs/d")])
    site.start([site.disk, *site.rest, namespace("lvs/c", read_only=True)])
    assert (site.exports(), disk_of(site).read(0, len(DATA))) == ({1: site.uuids["a"]}, DATA)
    site.start([site.disk, *site.rest])
    assert (site.exports(), list(site.store.volumes())) == ({}, ["c", "b"])


def test_an_edit_of_the_base_keeps_the_exports_of_its_volumes(site):
    site.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "lvs/b"})
    edited = file_disk("base", site.image("base"), block_size=512, workers_only=True)
    assert site.reload([edited, *site.rest, namespace("lvs/a")])["bdev base"] == "renew"
    wait_for_value(site.exports, {1: site.uuids["a"], 2: site.uuids["b"]})
    assert disk_of(site).read(0, len(DATA)) == DATA


def test_taking_a_base_out_of_the_file_deletes_no_volume(site):
    whole = site.calls
    site.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "lvs/b"})
    assert "namespace 2 needs that, and is not in the file" in site.refusal(site.rest)
    site.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=2)
    site.reload(site.rest)
    assert site.rpc("bdev_get_bdevs") == []
    site.reload(whole)
    ((nsid, name),) = site.exports().items()
    assert (name, disk_of(site, nsid).read(0, len(DATA))) == (site.uuids["a"], DATA)


def test_an_edit_that_would_take_a_clones_parent_away_is_refused(site):
    whole, golden = site.calls, file_disk("golden", site.image("golden"), block_size=512)
    site.reload([*whole, golden])
    site.store.call("clone_bdev", bdev="golden", lvs_name="lvs", clone_name="clone")
    assert "volume lvs/clone is a clone of bdev golden" in site.refusal(whole)
    site.store.call("inflate", name="lvs/clone")
    assert site.reload(whole) == {"bdev golden": "remove"}


def test_a_saved_configuration_with_volumes_can_be_applied(site):
    saved = site.files / "saved.json"
    saved.write_text(site.daemon.rpc_py("save_config").stdout)
    before = site.snapshot()
    site.daemon.rpc_py("apply", saved)
    assert site.snapshot() == before
    site.daemon.restart(*site.flags, "-c", saved)
    assert (site.snapshot(), disk_of(site).read(0, len(DATA))) == (before, DATA)


ROLLBACK = "bdev_lvol_rollback", {"lvol_name": "lvs/a", "snapshot_name": "lvs/empty"}
CREATION = "bdev_lvol_create", {"lvs_name": "lvs", "lvol_name": "c", "size_in_mib": 1}
NEW_STORE = "bdev_lvol_create_lvstore", {"bdev_name": "ram", "lvs_name": "other"}
NOT_IN_FILES = "a file cannot call this, as stores and volumes are kept on their disks"


def test_a_file_that_changes_stores_or_volumes_is_refused_whole(site):
    whole = [*site.calls, ram_disk("ram", 32768)]
    deletion = "destroy_lvol_bdev", {"name": "lvs/b"}
    copy = "bdev_lvol_start_shallow_copy", {"src_lvol_name": "lvs/b", "dst_bdev_name": "ram"}
    for call in NEW_STORE, CREATION, ROLLBACK, deletion, copy:
        text = site.refusal([*whole, call])
        assert site.line_of(call) in text
        assert NOT_IN_FILES in text
    assert (store_names(site), list(site.store.volumes())) == (["lvs"], ["a", "b"])
    site.daemon.rpc_py("load_config", stdin=text_of([CREATION]))
    assert list(site.store.volumes()) == ["a", "b", "c"]


@pytest.mark.parametrize("site", [True], indirect=True)
def test_no_volume_call_of_a_file_waits_at_a_start(site):
    site.store.snapshot("b", "empty")
    site.store.create("c")
    site.start([*site.calls, ROLLBACK, CREATION])
    assert NOT_IN_FILES in str(site.rpc("framework_get_reload_failure"))
    assert (waiting(site), disk_of(site).read(0, len(DATA))) == ([], DATA)


@pytest.mark.parametrize("site", [True], indirect=True)
def test_a_file_takes_over_a_namespace_only_by_an_alias_that_leads_to_its_volume(site):
    whole, both = site.calls, {1: site.uuids["a"], 2: site.uuids["b"]}
    site.store.create("c")
    site.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "lvs/b"})
    assert "no open store has bdev lvs/typo" in site.refusal([*whole, namespace("lvs/typo", nsid=2)])
    site.start([*whole, namespace("lvs/c", nsid=2)])
    assert "no open store has bdev lvs/c" in str(site.rpc("framework_get_reload_failure"))
    assert "calls have made another" in site.refusal(site.calls)
    assert site.reload([*whole, namespace("lvs/b", nsid=2)]) == {}
    site.start()
    assert (site.exports(), site.rpc("framework_get_reload_failure")) == (both, [])


@pytest.mark.once
def test_checking_a_file_assumes_volumes_only_where_a_store_can_be(tmp_path):
    def check(*disks):
        (tmp_path / "weft.json").write_text(text_of([*disks, subsystem(), namespace("lvs/vol")]))
        command = [BINARY, "--check-config", tmp_path / "weft.json"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    (tmp_path / "base.img").write_bytes(bytes(MIB))
    assert check(file_disk("base", tmp_path / "base.img")).returncode == 0
    assert "there is no bdev 'lvs/vol'" in check(ram_disk("ram")).stdout
