"""A saved state serves the storage that it had, whole, or waits for it."""

import json
import os
import shutil

import pytest

from nvme import Namespace
from reservations import Node, Type
from saved_state import crash, failure_to_start, refused, snapshot, wait_for_reason, waiting
from stored import UUID
from target import MIB, NQN, listen_address
from waiting import wait_for_value, wait_until

ACCEPT = "`weft-rpc bdev_accept_storage {}`"
NGUID = "a5" * 16
FIRST = Namespace(1)


@pytest.fixture
def target(kept_target):
    return kept_target


def settle(target):
    wait_for_value(lambda: waiting(target), [])


def accept(target, name):
    target.rpc("bdev_accept_storage", name=name)


def size_of(target, name):
    [bdev] = target.rpc("bdev_get_bdevs", name=name)
    return bdev["num_blocks"] * bdev["block_size"]


def first_block(target, namespace):
    return target.attach().io_queue().run(namespace.read(0, 1)).data


def swap(first, second):
    aside = first.rename(first.with_suffix(".aside"))
    second.rename(first)
    aside.rename(second)


def restore_from_a_copy(path):
    shutil.copy(path, path.with_suffix(".copy")).rename(path)


def edit(state, change):
    document = json.loads((state / "state.json").read_text())
    change(document)
    (state / "state.json").write_text(json.dumps(document))


@pytest.mark.parametrize("kind", ["aio", "uring"])
def test_swapped_files_wait_until_they_are_swapped_back(target, kind):
    disks = {name: target.export(name) for name in (target.add_bdev(kind), target.add_bdev(kind))}
    for name, disk in disks.items():
        target.attach().io_queue().run(disk.write(0, name.encode().ljust(512)))
    before = snapshot(target)
    target.daemon.kill()
    swap(*map(target.file_of, disks))
    for _ in range(2):
        target.restart()
        assert target.rpc("bdev_get_bdevs") == []
        for name in disks:
            wait_for_reason(target, f"bdev {name}", "another disk", ACCEPT.format(name))
    swap(*map(target.file_of, disks))
    settle(target)
    assert [first_block(target, disk).strip().decode() for disk in disks.values()] == list(disks)
    assert sorted(map(str, snapshot(target)[2])) == sorted(map(str, before[2]))


def test_a_restored_file_is_accepted_once_and_under_its_old_identity(target):
    target.add_namespace("aio")
    identity = target.attach().identifiers(1)
    refused(target, "no bdev 'aio0' has other or shorter", "bdev_accept_storage", name="aio0")
    for _ in range(2):
        target.daemon.kill()
        restore_from_a_copy(target.file_of("aio0"))
        target.restart()
        wait_for_reason(target, "bdev aio0", ACCEPT.format("aio0"))
        target.daemon.rpc_py("bdev_accept_storage", "aio0")
        crash(target)
        settle(target)
        assert target.attach().identifiers(1) == identity


def test_accepting_a_missing_file_does_not_cover_one_that_comes_later(target):
    path = target.file_of(target.add_bdev("aio"))
    target.daemon.kill()
    away = path.rename(target.file_of("away"))
    target.restart()
    refused(target, "nothing was accepted.*No such file", "bdev_accept_storage", name="aio0")
    shutil.copy(away, target.file_of("copy")).rename(path)
    wait_for_reason(target, "bdev aio0", "another disk")


@pytest.mark.parametrize("is_copy", [False, True])
def test_an_edited_filename_must_lead_to_the_same_file(target, state, is_copy):
    path, moved = target.file_of(target.add_bdev("aio")), target.file_of("moved")
    target.daemon.stop()
    (shutil.copy if is_copy else shutil.move)(path, moved)
    (state / "state.json").write_text((state / "state.json").read_text().replace(path.name, moved.name))
    target.restart()
    if is_copy:
        wait_for_reason(target, "bdev aio0", ACCEPT.format("aio0"))
        accept(target, "aio0")
    settle(target)


def test_a_saved_configuration_has_the_block_size_and_fits_other_storage(target, make_daemon):
    path = target.file_of("disk")
    path.write_bytes(bytes(MIB))
    target.rpc("bdev_aio_create", name="disk", filename=str(path))
    [bdev], [call, _] = target.rpc("bdev_get_bdevs"), snapshot(target)[2]
    assert call["params"]["block_size"] == bdev["block_size"]
    saved = target.daemon.directory / "saved.json"
    saved.write_text(target.daemon.rpc_py("save_config").stdout)
    assert "inode" not in saved.read_text()
    target.daemon.stop()
    restore_from_a_copy(path)
    assert make_daemon("--json", saved).rpc("bdev_get_bdevs")[0]["uuid"] == bdev["uuid"]


def test_hosts_get_the_advice_that_they_got_before(target, state):
    """The edit stands for a kernel that detected other values."""
    target.add_namespace("aio")
    target.daemon.stop()
    earlier = {"physical_block_size": 2048, "optimal_io_boundary": 64, "unmap_reads_zeroes": False}
    edit(state, lambda document: document["storage"]["aio0"].update(earlier))
    for _ in range(2):
        target.restart()
        data = target.attach().identify_namespace(1)
        assert (data.npwg, data.noiob, data.dlfeat & 7) == (3, 64, 0)


@pytest.mark.parametrize("spoilt", [{"physical_block_size": 3}, {"id": 7}, {"num_blocks": 1 << 62}])
def test_a_spoilt_record_of_storage_stops_the_start(target, state, spoilt):
    target.add_bdev("aio")
    target.daemon.stop()
    edit(state, lambda document: document["storage"]["aio0"].update(spoilt))
    assert "storage of bdev aio0" in failure_to_start(target.daemon)


def test_a_state_of_version_1_adopts_what_it_finds_and_keeps_its_uuids(target, state):
    target.add_namespace("aio")
    target.add_namespace("malloc")
    before, saved = snapshot(target), json.loads(target.daemon.rpc_py("save_config").stdout)
    target.daemon.stop()
    (state / "state.json").write_text(json.dumps({"weft_state_version": 1, **saved, "nvme_uuids": {}}))
    restore_from_a_copy(target.file_of("aio0"))
    target.restart()
    settle(target)
    assert snapshot(target) == before
    target.daemon.kill()
    restore_from_a_copy(target.file_of("aio0"))
    target.restart()
    wait_for_reason(target, "bdev aio0", "another disk")


def restart_with_size(target, name, size):
    target.daemon.kill()
    os.truncate(target.file_of(name), size)
    target.restart()


@pytest.mark.parametrize("grows", ["by a rescan", "while stopped"])
def test_a_file_that_is_shorter_than_it_ever_was_waits(target, grows):
    target.add_namespace("aio")
    if grows == "by a rescan":
        os.truncate(target.file_of("aio0"), 9 * MIB)
        target.rpc("bdev_aio_rescan", name="aio0")
    else:
        restart_with_size(target, "aio0", 9 * MIB)
    restart_with_size(target, "aio0", 8 * MIB)
    wait_for_reason(target, "bdev aio0", f"{8 * MIB} of its {9 * MIB} bytes", ACCEPT.format("aio0"))
    os.truncate(target.file_of("aio0"), 9 * MIB)
    settle(target)
    restart_with_size(target, "aio0", MIB)
    accept(target, "aio0")
    crash(target)
    settle(target)
    assert size_of(target, "aio0") == MIB


def test_a_file_that_has_grown_by_part_of_a_block_comes_back(target):
    target.add_namespace("aio")
    os.truncate(target.file_of("aio0"), 9 * MIB + 100)
    target.rpc("bdev_aio_rescan", name="aio0")
    crash(target)
    assert (waiting(target), size_of(target, "aio0")) == ([], 9 * MIB)


def test_nobody_is_told_to_fill_a_lost_disk_with_zeroes(target):
    target.add_namespace("aio")
    restart_with_size(target, "aio0", 0)
    wait_for_reason(target, "bdev aio0", "is empty", "bring back its data")


def test_a_split_keeps_its_last_parts_even_if_a_shorter_base_is_accepted(target):
    for part in target.rpc("bdev_split_create", base_bdev=target.add_bdev("aio"), split_count=4):
        target.export(part)
    before = snapshot(target)
    restart_with_size(target, "aio0", 5 * MIB)
    accept(target, "aio0")
    crash(target)
    wait_for_reason(target, "split aio0", "too short for its 4 parts")
    restart_with_size(target, "aio0", 8 * MIB)
    settle(target)
    assert snapshot(target) == before


@pytest.mark.parametrize(("level", "size"), [("raid0", 8 * MIB), ("concat", 12 * MIB)])
def test_a_raid_on_a_shorter_base_must_be_accepted_too(target, level, size):
    bases = [target.add_bdev("aio"), target.add_bdev("aio")]
    target.rpc("bdev_raid_create", name="R", raid_level=level, strip_size_kb=4, base_bdevs=bases)
    target.export("R")
    restart_with_size(target, "aio1", 4 * MIB)
    refused(target, "stands on bdev aio1", "bdev_accept_storage", name="R")
    accept(target, "aio1")
    wait_for_reason(target, "bdev R", f"{size} of its {16 * MIB} bytes", ACCEPT.format("R"))
    accept(target, "R")
    settle(target)
    assert size_of(target, "R") == size


@pytest.fixture
def remote(target, make_target):
    """Its null disk, of 8 MiB, is the target's namespace 1."""
    remote = make_target()
    remote.export(remote.add_bdev("null", uuid=UUID))
    target.rpc("bdev_nvme_attach_controller", name="Far", subnqn=NQN, **listen_address(remote.address))
    target.export("Farn1")
    yield remote
    target.daemon.stop()


def replace_remote_disk(target, remote, **options):
    remote.rpc("bdev_null_delete", name=remote.rpc("bdev_get_bdevs")[0]["name"])
    wait_for_value(lambda: waiting(target), ["nvmf_subsystem_add_ns"])
    name = remote.add_bdev("null", **options)
    remote.export(name, nsid=1)
    return name


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({}, "another disk"),
        ({"uuid": UUID, "size": MIB}, "is shorter"),
        ({"uuid": UUID, "block_size": 4096}, "blocks of 4096 bytes"),
    ],
)
def test_a_remote_disk_is_accepted_by_the_same_command(target, remote, options, difference):
    identity = target.attach().identifiers(1)
    replace_remote_disk(target, remote, **options)
    for _ in range(2):
        wait_for_reason(target, f"subsystem {NQN} namespace 1", difference, ACCEPT.format("Farn1"))
        crash(target)
    wait_for_reason(target, f"subsystem {NQN} namespace 1", difference)
    accept(target, "Farn1")
    crash(target)
    settle(target)
    assert target.attach().identifiers(1) == identity


def test_a_remote_disk_that_is_shorter_after_a_reconnection_waits(target, remote):
    saved = remote.daemon.directory / "saved.json"
    saved.write_text(remote.daemon.rpc_py("save_config").stdout.replace(f": {8 * MIB // 512}", ": 2048"))
    remote.daemon.kill()
    remote.restart("--json", saved)
    wait_for_reason(target, f"subsystem {NQN} namespace 1", f"{MIB} of its {8 * MIB} bytes")
    remote.rpc("bdev_null_resize", name="null0", new_size=8)
    settle(target)


def test_growth_that_no_call_caused_is_remembered(target, remote, state):
    remote.rpc("bdev_null_resize", name="null0", new_size=16)
    wait_until(lambda: '"num_blocks":32768' in (state / "changes.log").read_text(), "the growth to be saved")
    crash(target)
    settle(target)
    name = replace_remote_disk(target, remote, uuid=UUID)
    wait_for_reason(target, f"subsystem {NQN} namespace 1", f"of its {16 * MIB} bytes")
    remote.rpc("bdev_null_resize", name=name, new_size=16)
    settle(target)


def stack_on(target, base):
    first, second = target.rpc("bdev_split_create", base_bdev=base, split_count=2)
    target.rpc("bdev_passthru_create", name="P", base_bdev_name=second)
    bases = ["P", target.add_bdev("aio")]
    target.rpc("bdev_raid_create", name="R", raid_level="0", strip_size_kb=4, base_bdevs=bases)
    target.rpc("bdev_error_create", base_name="R")
    return first, "EE_R"


def identifiers(target):
    """Of every bdev and namespace."""
    settle(target)
    [subsystem] = target.rpc("nvmf_get_subsystems", nqn=NQN)
    found = {bdev["name"]: bdev["uuid"] for bdev in target.rpc("bdev_get_bdevs")}
    for each in subsystem["namespaces"]:
        found |= {f"{key} {each['nsid']}": each[key] for key in ("uuid", "nguid")}
    return found


def test_a_ram_disk_and_all_on_it_get_new_identities_unless_those_were_chosen(target):
    part, top = stack_on(target, target.add_bdev("malloc"))
    target.export(part, nguid=NGUID)
    target.export(top)
    target.export(target.add_bdev("malloc", uuid=UUID))
    target.export(target.add_bdev("malloc"), uuid=UUID.replace("2", "3"))
    target.rpc(
        "bdev_passthru_create", name="Q", base_bdev_name=target.add_bdev("malloc"), uuid=UUID[:-1] + "f"
    )
    target.export("Q")
    refused(target, "already", "bdev_malloc_create", name="malloc2", num_blocks=8, block_size=512)
    kept = {"aio1", "nguid 1", "malloc2", "uuid 3", "nguid 3", "uuid 4", "Q", "uuid 5", "nguid 5"}
    for end in target.daemon.kill, target.daemon.stop, target.daemon.kill:
        before = identifiers(target)
        assert all(before[name] in json.dumps(snapshot(target)) for name in ("malloc0", "R", "uuid 2"))
        end()
        target.restart()
        after = identifiers(target)
        assert {name for name in before if after[name] == before[name]} == kept


@pytest.mark.parametrize("case", ["plain", "namespace's UUID", "ptpl_file", "bdev's UUID"])
def test_reservations_go_with_a_ram_disks_identity(target, tmp_path, case):
    bdev = target.add_bdev("malloc", **{"bdev's UUID": {"uuid": UUID}}.get(case, {}))
    options = {"namespace's UUID": {"uuid": UUID}, "ptpl_file": {"ptpl_file": str(tmp_path / "ptpl")}}
    holder = Node(target, target.export(bdev, **options.get(case, {})), 1)
    holder.register()
    holder.acquire(Type.EXCLUSIVE_ACCESS)
    crash(target)
    settle(target)
    rival = Node(target, FIRST, 2)
    rival.controller.identify_namespace(FIRST.nsid)
    assert rival.may() == ("" if case == "bdev's UUID" else "rw")


def test_a_stack_on_a_ram_disk_keeps_its_identity_through_a_loss_but_not_a_restart(target):
    holder = Node(target, target.export(stack_on(target, target.add_bdev("malloc"))[1]), 1)
    holder.register()
    holder.acquire(Type.EXCLUSIVE_ACCESS)
    before = identifiers(target)
    os.truncate(target.file_of("aio1"), 0)
    target.rpc("bdev_aio_rescan", name="aio1")
    os.truncate(target.file_of("aio1"), 8 * MIB)
    target.rpc("bdev_accept_storage", name="aio1")
    assert identifiers(target) == before
    assert Node(target, FIRST, 2).may() == ""
    crash(target)
    assert identifiers(target)["uuid 1"] != before["uuid 1"]
