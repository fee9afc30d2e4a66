"""A mirror with a base on a second daemon, as doc/mirrors.md sets it up. It must heal without a call."""

import os
import signal
from contextlib import ExitStack

import pytest

from target import KIB, MIB, NQN, listen_address
from waiting import wait_for_value, wait_until

SIZE = 8 * MIB


class Pair:
    def __init__(self, make_daemon, make_target, directory, stacked=False, **reconnection):
        self.states = {name: ("--state-dir", directory / name) for name in ("near", "far")}
        self.near, self.far = (make_target(make_daemon(*args)) for args in self.states.values())
        self.replica, self.local = self.far.add_bdev("aio", SIZE), self.near.add_bdev("aio", SIZE)
        self.far.rpc("bdev_error_create", base_name=self.replica)
        self.far.export(f"EE_{self.replica}")
        rpc, address = self.near.rpc, listen_address(self.far.address)
        [remote] = rpc("bdev_nvme_attach_controller", name="Far", subnqn=NQN, **address, **reconnection)
        remote = rpc("bdev_passthru_create", base_bdev_name=remote, name="Over") if stacked else remote
        rpc("bdev_raid_create", name="Mirror", raid_level="raid1", base_bdevs=[self.local, remote])
        self.disk = self.near.export("Mirror")
        self.content = bytearray(SIZE)
        self.queue = self.near.attach().io_queue()
        wait_until(lambda: not self.array().keys() & {"process", "check"}, "the bases to agree")

    def array(self):
        return self.near.rpc("bdev_raid_get_bdevs", category="all")[0]

    def write(self, offset):
        self.content[offset : offset + 64 * KIB] = data = os.urandom(64 * KIB)
        self.queue.run(self.disk.write(offset // 512, data))

    def replica_state(self):
        return self.array()["base_bdevs_list"][1]["state"]

    def cut_power_after_a_write(self):
        """The far machine has answered that write, and loses it."""
        self.write(0)
        self.queue.run(self.disk.flush())
        durable = self.far.file_of(self.replica).read_bytes()
        hold = {"io_type": "flush", "error_type": "pending", "num": 1000}
        self.far.rpc("bdev_error_inject_error", name=f"EE_{self.replica}", **hold)
        self.write(MIB)
        self.far.daemon.kill()
        self.far.fill(self.replica, durable)

    def check_healed(self):
        wait_for_value(self.replica_state, "in_sync")
        assert self.far.file_of(self.replica).read_bytes() == self.content


@pytest.fixture
def make_pair(make_daemon, make_target, tmp_path):
    with ExitStack() as stack:

        def make(**options):
            pair = Pair(make_daemon, make_target, tmp_path, **options)
            stack.callback(pair.near.daemon.stop)  # so that the far one is left without a host
            return pair

        yield make


@pytest.mark.once
def test_the_far_machine_loses_its_power_and_its_cache_with_it(make_pair):
    pair = make_pair()
    pair.near.rpc("bdev_raid_set_options", base_timeout_ms=500)
    pair.cut_power_after_a_write()
    pair.write(2 * MIB)
    assert pair.replica_state() == "failed"
    pair.far.restart(*pair.states["far"])
    pair.check_healed()


def test_it_is_back_so_soon_that_no_io_fails(make_pair):
    pair = make_pair(stacked=True, ctrlr_loss_timeout_sec=-1, reconnect_delay_sec=1)
    pair.near.rpc("bdev_raid_set_options", base_timeout_ms=600_000)
    pair.cut_power_after_a_write()
    pair.far.restart(*pair.states["far"])
    pair.queue.run(pair.disk.flush())
    pair.check_healed()
    pair.near.daemon.wait_for_log("may have lost its cache")


@pytest.mark.once
def test_the_far_machine_freezes(make_pair):
    pair = make_pair()
    pair.near.rpc("bdev_raid_set_options", base_timeout_ms=500)
    pair.far.daemon.signal(signal.SIGSTOP)
    try:
        pair.write(0)
        assert pair.replica_state() == "failed"
        pair.write(0)
    finally:
        pair.far.daemon.signal(signal.SIGCONT)
    pair.check_healed()


@pytest.mark.once
def test_the_path_is_given_up_and_the_near_machine_restarts_alone(make_pair):
    pair = make_pair(ctrlr_loss_timeout_sec=1, reconnect_delay_sec=1)
    pair.far.daemon.kill()
    pair.write(0)
    wait_for_value(pair.replica_state, "absent")
    pair.near.daemon.kill()
    pair.near.restart(*pair.states["near"])
    wait_until(lambda: pair.near.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"], "the mirror to serve")
    pair.queue = pair.near.attach().io_queue()
    pair.write(MIB)
    pair.far.restart(*pair.states["far"])
    pair.check_healed()
