"""The manual's ways to give Linux new keys, under load, and with a reconnection after every step."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

import pytest

from guest import MIB, fio_verify, load_module, run
from guest_target import LOOPBACK, NQN, Target
from initiator import HOST_NQN, Controller, Portal
from keys import dhchap_key, write_key
from load import Load, check_data
from waiting import DEADLINE, wait_for_value, wait_until

pytestmark = pytest.mark.reconnects

KEYS = {name: dhchap_key(seed, 1) for seed, name in enumerate(["host1", "host2", "ctrlr1", "ctrlr2"])}
OLD, NEW = ("host1", "ctrlr1"), ("host2", "ctrlr2")
SPARE = Portal(port=4422)


class Guarded(Target):
    def configure(self):
        super().configure()
        self.listen(SPARE)
        for name, key in KEYS.items():
            path = write_key(self.daemon.directory / name, key)
            self.daemon.rpc("keyring_file_add_key", name=name, path=str(path))
        self.daemon.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
        self.on_host("add_host", dhchap_key="host1", dhchap_ctrlr_key="ctrlr1")
        self.add_malloc(1)
        self.add_malloc(2)

    def on_host(self, verb, **params):
        self.daemon.rpc(f"nvmf_subsystem_{verb}", nqn=NQN, host=HOST_NQN, **params)

    def connect_with(self, pair, portal=LOOPBACK):
        return Controller.connect(portal, NQN, dhchap_secret=KEYS[pair[0]], dhchap_ctrl_secret=KEYS[pair[1]])

    def queues(self):
        return self.daemon.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)

    def pairs_in_use(self):
        return {(queue.get("dhchap_key"), queue.get("dhchap_ctrlr_key")) for queue in self.queues()}

    def force_reconnection(self, *controllers):
        def paths():
            return [(each.attribute("cntlid"), each.attribute("state")) for each in controllers]

        former = {cntlid for cntlid, _ in paths()}
        for portal in (LOOPBACK, SPARE):
            self.daemon.rpc("nvmf_subsystem_remove_listener", nqn=NQN, listen_address=portal.rpc_fields())
            self.listen(portal)
        wait_until(
            lambda: all(n not in former and state == "live" for n, state in paths()), "Linux to return"
        )


@pytest.fixture
def target():
    with Guarded() as target:
        yield target


@contextmanager
def under_load(controller):
    """fio on one disk, and on the other a load whose progress can be awaited."""
    finished, device = Event(), controller.namespace(2)

    def repeat_fio():
        while not finished.is_set():
            fio_verify(device, size=2 * MIB)

    with ThreadPoolExecutor(1) as pool, Load(controller.namespace(1), pause=0.05) as load:
        fio = pool.submit(repeat_fio)
        try:
            yield load
        finally:
            finished.set()
        fio.result()


def write_secret(controller, name, key):
    Path("/sys/class/nvme", controller.device.name, name).write_text(KEYS[key])


def test_the_hosts_key_is_rotated_through_sysfs(target):
    with target.connect_with(OLD) as controller, under_load(controller) as load:

        def check(*pair):
            wait_for_value(target.pairs_in_use, {pair})
            target.force_reconnection(controller)
            load.wait_for_progress()
            assert target.pairs_in_use() == {pair}

        target.on_host("set_keys", dhchap_key="host2", previous_dhchap_key="host1")
        check("host1", "ctrlr1")
        write_secret(controller, "dhchap_secret", "host2")
        check("host2", "ctrlr1")
        target.on_host("set_keys", previous_dhchap_key="")
        check("host2", "ctrlr1")


def test_both_keys_are_rotated_through_a_spare_path(target):
    with ExitStack() as undo:
        paths = {}

        def connect(*arguments):
            controller = undo.enter_context(target.connect_with(*arguments))
            wait_for_value(controller.path_count, 2)
            paths[controller] = arguments[0]
            return controller

        def disconnect(controller):
            controller.disconnect()
            del paths[controller]

        def check():
            target.force_reconnection(*paths)
            load.wait_for_progress()
            wait_for_value(target.pairs_in_use, set(paths.values()))

        old = connect(OLD)
        with under_load(old) as load:
            previous = {"previous_dhchap_key": "host1", "previous_dhchap_ctrlr_key": "ctrlr1"}
            target.on_host("set_keys", dhchap_key="host2", dhchap_ctrlr_key="ctrlr2", **previous)
            check()
            spare = connect(NEW, SPARE)
            check()
            disconnect(old)
            check()
            connect(NEW)
            check()
            disconnect(spare)
            check()
            target.on_host("set_keys", **dict.fromkeys(previous, ""))
            check()
        with pytest.raises(OSError, match=r"[Kk]ey|refused|reset|Input/output"):
            target.connect_with(OLD, SPARE)


def test_both_keys_are_rotated_while_the_host_is_kept_waiting(target):
    with target.connect_with(OLD) as controller, under_load(controller) as load:
        target.on_host("remove_host")
        for name, key in zip(["dhchap_secret", "dhchap_ctrl_secret"], NEW, strict=True):
            tries = target.daemon.log.count("not allowed")
            wait_until(lambda n=tries: target.daemon.log.count("not allowed") > n, "Linux to try again")
            write_secret(controller, name, key)
        target.on_host("add_host", dhchap_key="host2", dhchap_ctrlr_key="ctrlr2")
        load.wait_for_progress()
        assert target.pairs_in_use() == {NEW}


def test_a_host_that_brought_its_key_early_comes_back_with_it(target):
    target.on_host("set_keys", dhchap_key="", dhchap_ctrlr_key="")
    with target.connect_with(OLD) as controller, Load(controller.namespace(1), pause=0.05) as load:
        assert target.pairs_in_use() == {(None, None)}
        target.on_host("set_keys", dhchap_key="host1", dhchap_ctrlr_key="ctrlr1")
        wait_for_value(target.pairs_in_use, {OLD})
        load.wait_for_progress()


def test_connect_all_works_although_it_gives_discovery_no_key(target):
    load_module("nvme-tcp")
    target.daemon.rpc("nvmf_subsystem_remove_listener", nqn=NQN, listen_address=SPARE.rpc_fields())
    run("nvme", "connect-all", *LOOPBACK.nvme_options(), "-k", int(DEADLINE), "-S", KEYS["host1"])
    with Controller.find(NQN) as controller:
        check_data(controller.namespace(1))
