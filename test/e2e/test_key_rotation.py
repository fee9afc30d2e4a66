"""Changing a host's keys, and having two at once."""

import pytest

import chap
from connection import Closed
from keys import add_key, dhchap_key, tls_key, tls_psk, write_key
from nvme import Status
from saved_state import crash, refused, waiting
from target import NQN
from waiting import wait_for_value

pytest_plugins = ["tunnels"]

HOST1, HOST2, CTRLR1, CTRLR2 = dhchap_key(1, 1), dhchap_key(2, 2, 48), dhchap_key(3), dhchap_key(4)
TLS1, TLS2 = tls_key(5), tls_key(6)
KEYS = {"host1": HOST1, "host2": HOST2, "ctrlr1": CTRLR1, "ctrlr2": CTRLR2, "tls1": TLS1, "tls2": TLS2}
ROLES = ("psk", "dhchap_key", "dhchap_ctrlr_key")
OLD = {"dhchap_key": "host1", "dhchap_ctrlr_key": "ctrlr1"}
NEW = {"dhchap_key": "host2", "dhchap_ctrlr_key": "ctrlr2"}
BOTH = NEW | {f"previous_{role}": name for role, name in OLD.items()}
NONE = {prefix + role: "" for prefix in ("", "previous_") for role in ROLES}


def add_keys(target):
    for name, key in KEYS.items():
        add_key(target, name, key)


def list_host(target, **names):
    add_keys(target)
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, **names)
    return target


def add_secure_listener(target):
    address = target.new_address()
    target.add_listener(NQN, address, secure_channel=True)
    return address


def set_keys(target, **names):
    target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, **names)


def keys_of_host(target):
    [host] = target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["hosts"]
    return {slot: name for slot, name in host.items() if slot != "nqn"}


def keys_of_queues(target):
    queues = [each for each in target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN) if each["state"] == "enabled"]
    return [{role: queue[role] for role in ROLES if role in queue} for queue in queues]


def attach(target, *keys):
    return chap.attach(target.host, target.address, NQN, *keys)


def test_a_key_that_is_left_out_stays_and_an_empty_name_removes_it(target):
    list_host(target, psk="tls1", **OLD)
    set_keys(target, dhchap_key="host2")
    assert keys_of_host(target) == {"psk": "tls1", "dhchap_key": "host2", "dhchap_ctrlr_key": "ctrlr1"}
    assert attach(target, HOST2, CTRLR1) and not attach(target, HOST1)
    target.daemon.rpc_py(
        "nvmf_subsystem_set_keys", NQN, target.host.nqn, "--dhchap-ctrlr-key", "", "--psk", ""
    )
    assert keys_of_host(target) == {"dhchap_key": "host2"}
    set_keys(target, dhchap_key="")
    target.attach()


def test_one_call_gives_a_connected_host_exactly_the_keys_of_any_other(target):
    controller = attach(list_host(target, **OLD), HOST1)
    for wanted in (BOTH | {"psk": "tls2", "previous_psk": "tls1"}, {"psk": "tls1"}, {}, {}, BOTH, OLD):
        set_keys(target, **NONE | wanted)
        assert keys_of_host(target) == wanted
        controller.identify()


@pytest.mark.parametrize(
    ("before", "change", "cause"),
    [
        (OLD, {}, "no key was named.*empty name"),
        (OLD, {"dhchap_key": ""}, "dhchap_ctrlr_key needs a dhchap_key"),
        (OLD, {"previous_psk": "tls1"}, "previous_psk needs a psk"),
        (OLD, {"previous_dhchap_key": "tls1"}, "other kind"),
        (OLD, {"previous_dhchap_key": "nothing"}, "previous_dhchap_key is not the name of a key"),
        (
            OLD,
            {"dhchap_ctrlr_key": "ctrlr2", "previous_dhchap_ctrlr_key": "ctrlr1"},
            "rotate the two together",
        ),
        (OLD, BOTH | {"dhchap_key": "host1"}, "rotate the two together"),
        (BOTH, {"previous_dhchap_key": ""}, "retire them together"),
        (BOTH, NEW, "rotation is under way.*previous_dhchap_key.*retires 'host1'"),
        ({"psk": "tls2", "previous_psk": "tls1"}, {"psk": "tls2"}, "rotation is under way.*previous_psk"),
    ],
)
def test_a_change_that_is_unclear_or_cannot_work_changes_nothing(target, before, change, cause):
    refused(
        list_host(target, **before), cause, "nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, **change
    )
    assert keys_of_host(target) == before


def test_both_pairs_work_through_restarts_until_the_old_is_retired(kept_target):
    target = list_host(kept_target, **OLD)
    set_keys(target, **BOTH)
    for restart in (lambda: None, lambda: crash(target), target.restart):
        restart()
        old, _, _ = attach(target, HOST1, CTRLR1), attach(target, HOST2, CTRLR2), attach(target, HOST1)
        assert keys_of_queues(target) == [OLD, NEW, {"dhchap_key": "host1"}]
    assert chap.Transaction(old.admin, target.host.nqn, NQN, HOST2, CTRLR2).finish()
    assert keys_of_queues(target)[0] == NEW
    target.daemon.wait_for_log("host connected: .*, with dhchap_key 'host1', dhchap_ctrlr_key 'ctrlr1'")

    unfinished = chap.Transaction(
        chap.connect(target.host, target.address, NQN).admin, target.host.nqn, NQN, HOST1
    )
    set_keys(target, previous_dhchap_key="", previous_dhchap_ctrlr_key="")
    with pytest.raises(AssertionError):
        unfinished.finish()
    target.daemon.wait_for_log("taken away meanwhile")
    assert attach(target, HOST2, CTRLR2) and not attach(target, HOST1, CTRLR1)
    crash(target)
    assert keys_of_host(target) == NEW


def test_a_rotation_of_the_hosts_key_alone_survives_save_config(target):
    list_host(target, **OLD)
    set_keys(target, dhchap_key="host2", previous_dhchap_key="host1")
    target.crash_and_reload()
    assert attach(target, HOST1, CTRLR1) and attach(target, HOST2, CTRLR1)
    assert "previous DH-HMAC-CHAP key host1" in target.daemon.rpc_py("status").stdout


@pytest.mark.parametrize(("late", "other"), [("host1", "host2"), ("host2", "host1")])
def test_a_late_key_neither_stops_the_other_nor_is_called_wrong(kept_target, late, other):
    target = list_host(kept_target, dhchap_key="host2", previous_dhchap_key="host1")
    path = target.daemon.directory / f"{late}.key"
    path.unlink()
    crash(target)
    assert attach(target, KEYS[other])
    queue = chap.connect(target.host, target.address, NQN).admin
    reply = chap.Transaction(queue, target.host.nqn, NQN, KEYS[late]).reply
    assert queue.status(chap.send_command(reply)) == Status.INTERNAL_ERROR, "which has no DNR"
    queue.wait_closed()
    write_key(path, KEYS[late])
    wait_for_value(lambda: waiting(target), [])
    assert attach(target, KEYS[late])


@pytest.mark.parametrize(("late", "other"), [("ctrlr1", (HOST2, CTRLR2)), ("ctrlr2", (HOST1, CTRLR1))])
def test_a_late_controller_key_does_not_stop_the_other_pair(kept_target, late, other):
    target = list_host(kept_target, **BOTH)
    (target.daemon.directory / f"{late}.key").unlink()
    crash(target)
    assert attach(target, *other)


def is_told_to_try_again(queue, message):
    """Linux gives up for good after a failure message, or a status with DNR."""
    return queue.status(chap.send_command(message)) == Status.INTERNAL_ERROR


@pytest.mark.parametrize(
    ("missing", "other"), [(("host1", "ctrlr1"), (HOST2, CTRLR2)), (("host2", "ctrlr2"), (HOST1, CTRLR1))]
)
def test_a_host_that_asks_for_a_missing_controller_key_tries_again(target, missing, other):
    host_key, ctrlr_key = (KEYS[name] for name in missing)
    list_host(target, **BOTH).rpc("keyring_file_remove_key", name=missing[1])
    queue = chap.connect(target.host, target.address, NQN).admin
    assert is_told_to_try_again(
        queue, chap.Transaction(queue, target.host.nqn, NQN, host_key, ctrlr_key).reply
    )
    queue.wait_closed()
    assert (
        attach(target, *other) and attach(target, host_key) and not attach(target, dhchap_key(9), ctrlr_key)
    )
    add_key(target, missing[1], ctrlr_key)
    assert attach(target, host_key, ctrlr_key)


def test_a_host_whose_key_is_taken_away_as_it_connects_tries_again(target):
    queue = chap.connect(list_host(target, **OLD).host, target.address, NQN).admin
    set_keys(target, **NONE)
    assert is_told_to_try_again(queue, chap.negotiation())
    target.attach()


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("new_key", [TLS2, tls_key(7, 2)], ids=["same-hash", "other-hash"])
def test_both_psks_work_until_the_old_is_retired(kept_target, attach_securely, tunnel, version, new_key):
    target, host = list_host(kept_target, psk="tls1"), kept_target.host
    address = add_secure_listener(target)
    set_keys(target, psk=add_key(target, "new", new_key), previous_psk="tls1")
    crash(target)
    old, _ = (attach_securely(host, address, NQN, key, version) for key in (TLS1, new_key))
    joining = tunnel(host, address, *tls_psk(new_key, host.nqn, NQN, version))
    assert joining.connect(old.io_connect_command(1)).status == Status.SUCCESS
    assert keys_of_queues(target) == [{"psk": "tls1"}, {"psk": "new"}, {"psk": "new"}]

    unfinished = tunnel(host, address, *tls_psk(TLS1, host.nqn, NQN, version))
    set_keys(target, previous_psk="")
    assert unfinished.connect(host.connect_command(NQN)).status == Status.CONNECT_INVALID_HOST
    with pytest.raises(Closed):
        attach_securely(host, address, NQN, TLS1, version)
    attach_securely(host, address, NQN, new_key, version)
    old.identify()


def test_bdev_nvme_changes_only_the_keys_that_are_named(chain):
    front, back = chain.front, list_host(chain.back, psk="tls1", **OLD)
    add_keys(front)
    chain.attach(add_secure_listener(back), hostnqn=back.host.nqn, psk="tls1", **OLD)
    set_keys(back, psk="tls2", previous_psk="tls1", **BOTH)
    refused(front, "no key was named", "bdev_nvme_set_keys", name="Nvme0")
    refused(front, "only replace", "bdev_nvme_set_keys", name="Nvme0", psk="")
    workload, used = chain.workload(), {"psk": "tls1"} | OLD
    for change in ({"psk": "tls2"}, NEW, {"dhchap_ctrlr_key": ""}):
        workload.run_interrupted(
            lambda _, names=change: front.rpc("bdev_nvme_set_keys", name="Nvme0", **names)
        )
        used = {role: name for role, name in (used | change).items() if name}
        wait_for_value(lambda: {tuple(each.items()) for each in keys_of_queues(back)}, {tuple(used.items())})
    workload.verify()
