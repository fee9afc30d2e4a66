"""Linux goes on with its I/O while the target's configuration file is edited."""

import os

import pytest

from declared import TCP, file_disk, host, namespace, ram_disk, subsystem, text_of
from guest_target import LOOPBACK, NQN, Target
from initiator import HOST_NQN, block_attribute
from load import Load, check_data
from waiting import wait_for_value


class DeclaredTarget(Target):
    def __init__(self, directory):
        self.file, self.image = directory / "weft.json", directory / "disk.img"
        self.image.touch()
        os.truncate(self.image, 8 << 20)
        self.write(ram_disk("Old", 8192), namespace("Old", NQN, nsid=2), allow_any_host=True)
        super().__init__("--state-dir", str(directory / "state"), "-c", str(self.file))

    def configure(self):
        pass

    def write(self, *more, disk=None, **options):
        disk = file_disk("Disk", self.image, block_size=4096, **disk or {})
        listener = "nvmf_subsystem_add_listener", {"nqn": NQN, "listen_address": LOOPBACK.rpc_fields()}
        calls = [disk, TCP, subsystem(NQN, **options), namespace("Disk", NQN, nsid=1), *more, listener]
        self.file.write_text(text_of(calls))

    def apply(self, *more, **options):
        self.write(*more, **options)
        return [step["action"] for step in self.daemon.rpc("framework_reload")["steps"]]


def test_an_edit_leaves_the_io_to_an_unchanged_disk_alone(tmp_path):
    listed, new = host(HOST_NQN, NQN), ram_disk("New", 8192)
    with DeclaredTarget(tmp_path) as target, target.connect() as linux, Load(linux.namespace(1)) as load:
        steps = target.apply(listed, new, namespace("New", NQN, nsid=3))
        assert sorted(steps) == ["change", "create", "create", "create", "remove", "remove"]
        linux.wait_for_namespaces(1, 3)
        device = linux.namespace(3)
        check_data(device)
        load.wait_for_progress()
        assert target.apply(listed, new, namespace("New", NQN, nsid=3, read_only=True)) == ["renew"]
        wait_for_value(lambda: block_attribute(device, "ro"), "1")
        load.wait_for_progress()


@pytest.mark.fails_commands
def test_io_goes_on_while_its_own_disk_is_renewed(tmp_path):
    with DeclaredTarget(tmp_path) as target, target.connect() as linux, Load(linux.namespace(1)) as load:
        for fallocate in [True, False] * 3:
            assert target.apply(disk={"fallocate": fallocate}, allow_any_host=True).count("renew") == 2
            load.wait_for_progress()
