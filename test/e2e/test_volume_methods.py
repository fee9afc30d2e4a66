"""What the methods for volumes answer, and the calls that other programs make."""

import errno
import os

from nvme import Namespace
from target import MIB, listen_address
from volumes import Disk, Store, attach, exports, refusal, store_names

NO_DEVICE = (-errno.ENODEV, "No such device")
INVALID = (-errno.EINVAL, "Invalid argument")
EXISTS = (-errno.EEXIST, "File exists")
UNDECODABLE = (-32603, "spdk_json_decode_object failed")


def operation(number):
    return -32602, os.strerror(number)


def test_stores_and_volumes_are_described_as_spdk_does(target):
    base = target.add_bdev("malloc", 128 * MIB)
    store = target.rpc("bdev_lvol_create_lvstore", bdev_name=base, lvs_name="lvs", clear_method="NONE")
    (empty,) = target.rpc("bdev_lvol_get_lvstores")
    expected = {"uuid": store, "name": "lvs", "base_bdev": base, "block_size": 512, "cluster_size": 4 * MIB}
    assert empty.items() >= (expected | {"total_data_clusters": 31, "free_clusters": 31}).items()

    volume = target.rpc("bdev_lvol_create", uuid=store, lvol_name="vol", size=5 * MIB)
    (bdev,) = target.rpc("bdev_get_bdevs", name="lvs/vol")
    assert (bdev["name"], bdev["uuid"], bdev["aliases"]) == (volume, volume, ["lvs/vol"])
    assert (bdev["product_name"], bdev["num_blocks"]) == ("Logical Volume", 8 * MIB // 512)
    plain = {"lvol_store_uuid": store, "base_bdev": base, "esnap_clone": False}
    thick = {"thin_provision": False, "num_allocated_clusters": 2, "snapshot": False, "clone": False}
    assert bdev["driver_specific"] == {"lvol": plain | thick}
    levels = {
        "free_clusters": 29,
        "reserved_bytes": 8 * MIB,
        "provisioned_bytes": 8 * MIB,
        "written_bytes": 0,
    }
    assert target.rpc("bdev_lvol_get_lvstores", uuid=store)[0].items() >= levels.items()

    snapshot = target.rpc("bdev_lvol_snapshot", lvol_name=volume, snapshot_name="snap")
    target.rpc("bdev_lvol_clone", snapshot_name=snapshot, clone_name="copy")
    details = [each["driver_specific"]["lvol"] for each in target.rpc("bdev_get_bdevs")[1:]]
    assert [each.get("base_snapshot") for each in details] == ["snap", None, "snap"]
    assert [each.get("clones") for each in details] == [None, ["vol", "copy"], None]
    types = [each["supported_io_types"] for each in target.rpc("bdev_get_bdevs")[1:3]]
    assert [(each["read"], each["write"], each["unmap"]) for each in types] == [
        (True,) * 3,
        (True, False, False),
    ]
    listed = target.rpc("bdev_lvol_get_lvols", lvs_uuid=store)
    assert [
        (each["alias"], each["is_snapshot"], each["is_clone"], each.get("parent")) for each in listed
    ] == [
        ("lvs/vol", False, True, snapshot),
        ("lvs/snap", True, False, None),
        ("lvs/copy", False, True, snapshot),
    ]
    assert listed[0]["lvs"] == {"name": "lvs", "uuid": store}


def test_refusals_have_spdks_codes_and_change_nothing(target):
    store = Store(target, "malloc")
    spare, tiny = target.add_bdev("malloc"), target.add_bdev("malloc", MIB)
    Store(target, "malloc", name="other")
    store.create("thick", thin=False)
    store.create("huge", 1024)
    store.create("vol")
    store.snapshot("vol", "snap")
    target.export("lvs/vol")
    new, vol, snap = {"lvol_name": "new", "lvs_name": "lvs"}, "lvs/vol", "lvs/snap"
    before = target.rpc("bdev_get_bdevs"), store.described()
    cases = [
        ("create_lvstore", {"bdev_name": "absent", "lvs_name": "x"}, NO_DEVICE),
        ("create_lvstore", {"bdev_name": vol, "lvs_name": "x"}, (-1, "Operation not permitted")),
        ("create_lvstore", {"bdev_name": spare, "lvs_name": "lvs"}, EXISTS),
        ("create_lvstore", {"bdev_name": spare, "lvs_name": "x" * 64}, INVALID),
        ("create_lvstore", {"bdev_name": spare, "lvs_name": "x", "cluster_sz": 5000}, INVALID),
        ("create_lvstore", {"bdev_name": spare, "lvs_name": "x", "clear_method": "burn"}, UNDECODABLE),
        ("create_lvstore", {"bdev_name": tiny, "lvs_name": "x"}, operation(errno.ENOSPC)),
        ("get_lvstores", {"lvs_name": "lvs", "uuid": store.uuid}, INVALID),
        ("get_lvstores", {"uuid": "no uuid"}, NO_DEVICE),
        ("delete_lvstore", {}, INVALID),
        ("rename_lvstore", {"old_name": "absent", "new_name": "x"}, (-2, "Lvol store absent not found")),
        ("rename_lvstore", {"old_name": "lvs", "new_name": "other"}, operation(errno.EEXIST)),
        ("create", new, INVALID),
        ("create", new | {"lvol_name": "vol", "size": 1}, EXISTS),
        ("create", new | {"lvol_name": "", "size": 1}, INVALID),
        ("create", new | {"size_in_mib": 1024}, operation(errno.ENOSPC)),
        ("create", new | {"size_in_mib": 1 << 60}, UNDECODABLE),
        (
            "create",
            new | {"size": 1, "size_in_mib": 1},
            (-32603, "size is deprecated. Specify only size_in_mib instead."),
        ),
        ("snapshot", {"lvol_name": spare, "snapshot_name": "x"}, NO_DEVICE),
        ("snapshot", {"lvol_name": vol, "snapshot_name": "snap"}, operation(errno.EEXIST)),
        ("snapshot", {"lvol_name": snap, "snapshot_name": "x"}, operation(errno.EINVAL)),
        ("snapshot_group", {"lvol_names": [vol], "snapshot_names": ["x", "y"]}, INVALID),
        ("snapshot_group", {"lvol_names": [vol] * 65, "snapshot_names": ["x"] * 65}, INVALID),
        ("snapshot_group", {"lvol_names": [vol, "lvs/huge"], "snapshot_names": ["x", "snap"]}, EXISTS),
        ("clone", {"snapshot_name": vol, "clone_name": "x"}, operation(errno.EINVAL)),
        (
            "clone_bdev",
            {"bdev": "absent", "lvs_name": "lvs", "clone_name": "x"},
            (-32602, "bdev does not exist"),
        ),
        (
            "clone_bdev",
            {"bdev": spare, "lvs_name": "absent", "clone_name": "x"},
            (-32602, "lvs does not exist"),
        ),
        ("clone_bdev", {"bdev": snap, "lvs_name": "lvs", "clone_name": "x"}, operation(errno.EINVAL)),
        ("resize", {"name": "lvs/thick", "size_in_mib": 1024}, operation(errno.ENOSPC)),
        ("resize", {"name": snap, "size_in_mib": 4}, operation(errno.EPERM)),
        ("resize", {"name": vol, "size_in_mib": 1}, operation(errno.EBUSY)),
        ("rename", {"old_name": vol, "new_name": "snap"}, operation(errno.EEXIST)),
        ("inflate", {"name": "lvs/huge"}, operation(errno.ENOSPC)),
        ("decouple_parent", {"name": "lvs/huge"}, operation(errno.EINVAL)),
        ("set_parent", {"lvol_name": vol, "parent_name": snap}, operation(errno.EEXIST)),
        ("set_parent", {"lvol_name": "lvs/thick", "parent_name": snap}, operation(errno.EINVAL)),
        ("rollback", {"lvol_name": vol, "snapshot_name": snap}, (-errno.EBUSY, "Device or resource busy")),
        ("get_changes", {"name": vol}, INVALID),
        ("delete", {"name": "lvs/absent"}, NO_DEVICE),
        ("start_shallow_copy", {"src_lvol_name": vol, "dst_bdev_name": spare}, operation(errno.EPERM)),
        ("start_shallow_copy", {"src_lvol_name": snap, "dst_bdev_name": tiny}, operation(errno.EINVAL)),
        ("start_shallow_copy", {"src_lvol_name": snap, "dst_bdev_name": vol}, operation(errno.EBUSY)),
        ("check_shallow_copy", {"operation_id": 7}, NO_DEVICE),
        ("import_lvstore", {"bdev_name": spare}, INVALID),
        ("wipe_lvstore", {"bdev_name": store.base}, (-errno.EBUSY, "Device or resource busy")),
    ]
    errors = [refusal(target, f"bdev_lvol_{verb}", **params) for verb, params, _ in cases]
    assert [(*case[:2], (e.code, e.message)) for case, e in zip(cases, errors, strict=True)] == cases
    assert all(error.data for error in errors)
    assert (target.rpc("bdev_get_bdevs"), store.described()) == before


def test_the_names_of_2019_work(target):
    uuid = target.rpc("construct_lvol_store", bdev_name=target.add_bdev("malloc", 64 * MIB), lvs_name="a")
    target.rpc("construct_lvol_bdev", uuid=uuid, lvol_name="v", size=4 * MIB)
    target.rpc("rename_lvol_store", old_name="a", new_name="b")
    target.rpc("rename_lvol_bdev", old_name="b/v", new_name="w")
    target.rpc("resize_lvol_bdev", name="b/w", size=8 * MIB)
    target.rpc("snapshot_lvol_bdev", lvol_name="b/w", snapshot_name="s")
    target.rpc("clone_lvol_bdev", snapshot_name="b/s", clone_name="c")
    target.rpc("inflate_lvol_bdev", name="b/w")
    target.rpc("decouple_parent_lvol_bdev", name="b/c")
    target.rpc("set_read_only_lvol_bdev", name="b/c")
    target.rpc("destroy_lvol_bdev", name="b/s")
    fields = "alias", "size", "is_thin_provisioned", "is_read_only"
    assert [tuple(each[name] for name in fields) for each in target.rpc("bdev_lvol_get_lvols")] == [
        ("b/w", 8 * MIB, False, False),
        ("b/c", 8 * MIB, True, True),
    ]
    target.rpc("destroy_lvol_store", lvs_name="b")
    assert target.rpc("get_lvol_stores") == []


def test_deleting_takes_along_what_stands_on_it(target):
    store = Store(target)
    store.create("a")
    kept = store.create("b")
    target.export(target.rpc("bdev_passthru_create", name="top", base_bdev_name="lvs/a"))
    target.export("lvs/b")
    store.delete("a")
    assert exports(target) == {2: kept}
    store.call("delete_lvstore", uuid=store.uuid)
    assert (exports(target), store_names(target)) == ({}, [])
    assert [(each["name"], each["claimed"]) for each in target.rpc("bdev_get_bdevs")] == [(store.base, False)]
    assert "bdev_examine" not in target.daemon.rpc_py("save_config").stdout
    assert Store(target, base=store.base).volumes() == {}


def test_a_store_grows_only_when_asked(target):
    store = Store(target)
    before = store.described()["total_data_clusters"]
    os.truncate(target.file_of(store.base), 64 * MIB)
    target.rpc("bdev_aio_rescan", name=store.base)
    assert store.described()["total_data_clusters"] == before
    store.call("grow_lvstore", lvs_name="lvs")
    assert store.described()["total_data_clusters"] == before + 32
    store.create("large", 48, thin=False)
    disk = attach(target, "lvs/large")
    disk.write(47 * MIB, b"x" * MIB)
    assert disk.read(47 * MIB, MIB) == b"x" * MIB


class CsiDriver:
    """The calls of spdk-csi's controller."""

    def __init__(self, target):
        self.target, self.rpc = target, target.rpc

    def create(self, name, snapshot=None):
        (store,) = self.rpc("bdev_lvol_get_lvstores")
        assert (
            refusal(self.target, "bdev_get_bdevs", name=f"{store['name']}/{name}").message == "No such device"
        )
        if snapshot:
            return self.rpc("bdev_lvol_clone", snapshot_name=snapshot, clone_name=name)
        options = {"lvs_name": store["name"], "clear_method": "unmap", "thin_provision": True}
        return self.rpc("bdev_lvol_create", lvol_name=name, size=4 * MIB, **options)

    def publish(self, volume):
        nqn, address = f"nqn.2020-04.io.spdk.csi:uuid:{volume}", listen_address(self.target.address)
        refusal(self.target, "nvmf_subsystem_get_listeners", nqn=nqn)
        self.rpc(
            "nvmf_create_subsystem",
            nqn=nqn,
            allow_any_host=True,
            serial_number="spdkcsi-sn",
            model_number=volume,
        )
        nsid = self.rpc("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": volume})
        self.rpc("nvmf_subsystem_add_listener", nqn=nqn, listen_address=address)
        assert [each["address"] for each in self.rpc("nvmf_subsystem_get_listeners", nqn=nqn)] == [address]
        return Disk(self.target.attach(nqn), Namespace(nsid))

    def delete(self, volume):
        nqn = f"nqn.2020-04.io.spdk.csi:uuid:{volume}"
        (subsystem,) = [each for each in self.rpc("nvmf_get_subsystems") if each["nqn"] == nqn]
        (nsid,) = [each["nsid"] for each in subsystem["namespaces"] if each["bdev_name"] == volume]
        self.rpc("nvmf_subsystem_remove_ns", nqn=nqn, nsid=nsid)
        self.rpc("nvmf_delete_subsystem", nqn=nqn)
        self.rpc("bdev_lvol_delete", name=volume)


def test_the_calls_of_spdk_csi(target):
    store, csi, data = Store(target, "malloc"), CsiDriver(target), os.urandom(MIB)
    empty = store.described()
    volume = csi.create("pvc-1")
    (bdev,) = target.rpc("bdev_get_bdevs", name="lvs/pvc-1")
    assert (bdev["uuid"], bdev["block_size"] * bdev["num_blocks"]) == (volume, 4 * MIB)
    assert bdev["driver_specific"]["lvol"]["lvol_store_uuid"] == store.uuid
    csi.publish(volume).write(MIB, data)
    snapshot = target.rpc("bdev_lvol_snapshot", lvol_name=volume, snapshot_name="snapshot-1")
    restored = csi.create("pvc-2", snapshot)
    disk = csi.publish(restored)
    target.rpc("bdev_lvol_delete", name=snapshot)
    csi.delete(volume)
    assert disk.read(0, 2 * MIB) == bytes(MIB) + data
    csi.delete(restored)
    assert store.described() == empty
