"""Stores and volumes, as the tests' own hosts see them."""

import pytest

from jsonrpc import RpcError
from saved_state import crash
from target import KIB, MIB, NQN

CAPACITY_EXCEEDED = 0x081
PIECE = 64 * KIB


class Disk:
    """A namespace, addressed in bytes."""

    def __init__(self, controller, namespace):
        self.controller, self.namespace = controller, namespace
        self.queue = controller.io_queue()

    def size(self):
        return self.controller.identify_namespace(self.namespace.nsid).nsze * self.namespace.block_size

    def read(self, offset, length):
        unit = self.namespace.block_size
        commands = [
            self.namespace.read((offset + at) // unit, min(PIECE, length - at) // unit)
            for at in range(0, length, PIECE)
        ]
        return b"".join(self.queue.run(command).data for command in commands)

    def write(self, offset, data):
        for at in range(0, len(data), PIECE):
            lba = (offset + at) // self.namespace.block_size
            self.queue.run(self.namespace.write(lba, data[at : at + PIECE]))

    def deallocate(self, offset, length):
        unit = self.namespace.block_size
        self.queue.run(self.namespace.deallocate((offset // unit, length // unit)))


def attach(target, name):
    namespace = target.export(name)
    return Disk(target.attach(), namespace)


def detach(target, disk):
    target.remove_namespace(disk.namespace)
    disk.queue.close()
    disk.controller.admin.close()


def content_of(target, name, length=None):
    disk = attach(target, name)
    content = disk.read(0, length or disk.size())
    detach(target, disk)
    return content


def put(target, name, offset, data):
    disk = attach(target, name)
    disk.write(offset, data)
    detach(target, disk)


def crash_and_restore(target, how, before, saved):
    """`before` is the target's snapshot, and `saved` the output of save_config."""
    if how == "file":
        target.crash_and_reload()
    else:
        crash(target)
    if how == "load_config":
        target.daemon.rpc_py("load_config", stdin=saved)
    if how == "call by call":
        for call in before[2] + before[3]:
            target.rpc(call["method"], **call.get("params", {}))


def exports(target):
    return {
        each["nsid"]: each["bdev_name"]
        for each in target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"]
    }


def store_names(target):
    return [each["name"] for each in target.rpc("bdev_lvol_get_lvstores")]


def refusal(target, method, /, **params):
    with pytest.raises(RpcError) as caught:
        target.rpc(method, **params)
    return caught.value


class Store:
    """With clusters of 1 MiB, on a new bdev unless one is given. Its methods take volumes' bare names."""

    def __init__(self, target, kind="aio", size=32 * MIB, name="lvs", base=None):
        self.target, self.name = target, name
        self.base = base or target.add_bdev(kind, size)
        self.uuid = self.call("create_lvstore", bdev_name=self.base, lvs_name=name, cluster_sz=MIB)

    def __getitem__(self, volume):
        return f"{self.name}/{volume}"

    def call(self, verb, /, **params):
        return self.target.rpc(f"bdev_lvol_{verb}", **params)

    def create(self, name, mebibytes=2, thin=True):
        return self.call(
            "create", lvs_name=self.name, lvol_name=name, size_in_mib=mebibytes, thin_provision=thin
        )

    def snapshot(self, origin, name):
        return self.call("snapshot", lvol_name=self[origin], snapshot_name=name)

    def clone(self, snapshot, name):
        return self.call("clone", snapshot_name=self[snapshot], clone_name=name)

    def delete(self, name):
        self.call("delete", name=self[name])

    def described(self):
        return self.call("get_lvstores", lvs_name=self.name)[0]

    def volumes(self):
        return {each["name"]: each for each in self.call("get_lvols", lvs_name=self.name)}

    def details(self, name):
        return self.target.rpc("bdev_get_bdevs", name=self[name])[0]["driver_specific"]["lvol"]
