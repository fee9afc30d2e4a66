"""A daemon that is given a configuration file, and the calls of such files."""

import json

from daemon import Daemon
from host import Host
from jsonrpc import RpcError
from target import NQN, listen_address

TCP = ("nvmf_create_transport", {"trtype": "TCP"})

# No check can foresee that this fails, and it runs after every other step.
FAILS_LAST = ("bdev_nvme_reset_controller", {"name": "Absent"})


def ram_disk(name, blocks=2048, **options):
    return "bdev_malloc_create", {"name": name, "num_blocks": blocks, "block_size": 512, **options}


def file_disk(name, path, **options):
    return "bdev_aio_create", {"name": name, "filename": str(path), **options}


def subsystem(nqn=NQN, **options):
    return "nvmf_create_subsystem", {"nqn": nqn, **options}


def namespace(bdev, nqn=NQN, **options):
    return "nvmf_subsystem_add_ns", {"nqn": nqn, "namespace": {"bdev_name": bdev, **options}}


def host(hostnqn, nqn=NQN, **keys):
    return "nvmf_subsystem_add_host", {"nqn": nqn, "host": hostnqn, **keys}


def viewer(nsid, hostnqn, nqn=NQN):
    return "nvmf_ns_add_host", {"nqn": nqn, "nsid": nsid, "host": hostnqn}


def listener(address, nqn=NQN, **options):
    return "nvmf_subsystem_add_listener", {"nqn": nqn, "listen_address": listen_address(address), **options}


def key(name, path):
    return "keyring_file_add_key", {"name": name, "path": str(path)}


def text_of(calls):
    """The first call is on line 2, and each has a line of its own."""
    lines = ",\n".join(json.dumps({"method": method, "params": params}) for method, params in calls)
    return f'{{"subsystems": [{{"subsystem": "nvmf", "config": [\n{lines}\n]}}]}}\n'


class Site:
    def __init__(self, daemon: Daemon, files, *flags):
        self.daemon, self.files, self.flags = daemon, files, flags
        self.path = files / "weft.json"
        self.address = self.new_address()
        self.hosts = []

    def new_address(self):
        return "127.0.0.1", self.daemon.free_port()

    def new_host(self, name):
        self.hosts.append(Host(name))
        return self.hosts[-1]

    def image(self, name, size=1 << 20):
        path = self.files / f"{name}.img"
        if not path.exists():
            path.write_bytes(bytes(size))
        return path

    def rpc(self, method, /, **params):
        return self.daemon.rpc(method, **params)

    def write(self, calls):
        self.calls = list(calls)
        self.path.write_text(text_of(calls))

    def line_of(self, call):
        return f"weft.json:{self.calls.index(call) + 2}: "

    def start(self, calls=None):
        if calls is not None:
            self.write(calls)
        self.daemon.restart(*self.flags, "-c", self.path)

    def reload(self, calls, **params):
        """Returns each step's action by its object."""
        self.write(calls)
        plan = self.rpc("framework_reload", **params)
        return {step["object"].replace(f"subsystem {NQN} ", ""): step["action"] for step in plan["steps"]}

    def refusal(self, calls):
        """Also checks that nothing has changed."""
        before = self.snapshot()
        try:
            self.reload(calls)
        except RpcError as error:
            assert self.snapshot() == before
            return str(error)
        raise AssertionError("the file was applied")

    def snapshot(self):
        """Every call of the saved configuration, in an order that does not depend on history."""
        sections = [
            self.rpc("framework_get_config", name=name) for name in ("sock", "keyring", "bdev", "nvmf")
        ]
        calls = [json.dumps(call, sort_keys=True) for section in sections for call in section]
        return sorted(calls) + [call["object"] for call in self.rpc("framework_get_waiting")]

    def described(self, nqn=NQN):
        return self.rpc("nvmf_get_subsystems", nqn=nqn)[0]

    def listed(self, nqn=NQN):
        return {each["nqn"] for each in self.described(nqn)["hosts"]}

    def exports(self, nqn=NQN):
        return {each["nsid"]: each["bdev_name"] for each in self.described(nqn)["namespaces"]}

    def finish(self):
        for each in self.hosts:
            each.close()
