"""A host that has a key must prove one, and what discovery tells it."""

import json

import pytest

import chap
from connection import Closed
from keys import add_key, dhchap_key, tls_key
from nvme import DISCOVERY_NQN, Status
from target import NQN, OTHER_NQN

pytest_plugins = ["tunnels"]

KEY, CTRLR_KEY, PSK, OTHER_PSK = dhchap_key(1, 1), dhchap_key(2), tls_key(3), tls_key(4, 2)
OPEN_NQN = "nqn.2025-01.test.weft:open"


def list_host(target, nqn=NQN, host=None, **keys):
    host = host or target.host
    names = {role: add_key(target, f"{role}-{nqn}-{host.id}", key) for role, key in keys.items()}
    target.rpc("nvmf_subsystem_add_host", nqn=nqn, host=host.nqn, **names)


def add_secure_listener(target):
    address = target.new_address()
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.add_listener(NQN, address, secure_channel=True)
    return address


def subsystems_in(discovery):
    return [entry.subnqn for entry in discovery.discover()]


def ports_in(discovery):
    return [int(entry.trsvcid) for entry in discovery.discover()]


@pytest.mark.parametrize("allow_any_host", [False, True])
@pytest.mark.parametrize("nqn", [NQN, DISCOVERY_NQN])
def test_a_host_with_only_a_psk_is_refused_without_tls(target, nqn, allow_any_host):
    target.rpc("nvmf_subsystem_allow_any_host", nqn=nqn, allow_any_host=allow_any_host)
    list_host(target, nqn, psk=PSK)
    assert target.host.try_connect(target.address, nqn).status == Status.CONNECT_INVALID_HOST
    target.daemon.wait_for_log("refused host.*no dhchap_key.*secure_channel.*nvmf_subsystem_set_keys")
    target.rpc("nvmf_subsystem_set_keys", nqn=nqn, host=target.host.nqn, dhchap_key=add_key(target, "k", KEY))
    assert chap.attach(target.host, target.address, nqn, KEY)


def test_a_plain_controller_gets_no_more_queues_once_its_host_has_only_a_psk(target):
    list_host(target, psk=PSK, dhchap_key=KEY)
    controller = chap.attach(target.host, target.address, NQN, KEY)
    target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, dhchap_key="")
    assert controller.try_io_queue(1).status == Status.CONNECT_INVALID_HOST


def test_a_stored_host_with_only_a_controller_key_is_refused(kept_target, state):
    target = kept_target
    list_host(target, dhchap_key=KEY, dhchap_ctrlr_key=CTRLR_KEY)
    target.restart()
    target.daemon.stop()

    def without_host_key(member):
        return {name: value for name, value in member.items() if name != "dhchap_key"}

    stored = state / "state.json"
    stored.write_text(json.dumps(json.loads(stored.read_text(), object_hook=without_host_key)))
    target.restart()
    [host] = target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["hosts"]
    assert set(host) == {"nqn", "dhchap_ctrlr_key"}
    assert target.host.try_connect(target.address, NQN).status == Status.CONNECT_INVALID_HOST


def test_discovery_takes_any_of_the_hosts_psks(target, attach_securely):
    host, secure = target.host, add_secure_listener(target)
    target.add_subsystem(OTHER_NQN, allow_any_host=False)
    target.add_listener(OTHER_NQN, secure, secure_channel=True)
    target.add_subsystem(OPEN_NQN, target.address)
    list_host(target, psk=PSK)
    list_host(target, OTHER_NQN, psk=OTHER_PSK)
    assert subsystems_in(target.attach_discovery()) == [OPEN_NQN]
    target.daemon.wait_for_log("discovery shows no secure listener.*over TLS")
    for psk in (PSK, OTHER_PSK):
        assert subsystems_in(attach_securely(host, secure, DISCOVERY_NQN, psk)) == [NQN, OTHER_NQN, OPEN_NQN]
    for nqn, psk in [(DISCOVERY_NQN, tls_key(9)), (NQN, OTHER_PSK)]:
        with pytest.raises(Closed):
            attach_securely(host, secure, nqn, psk)


def test_discovery_tries_sixteen_different_psks(target, attach_securely):
    secure = add_secure_listener(target)
    for number in range(20):
        target.add_subsystem(f"{NQN}{number}")
        list_host(target, f"{NQN}{number}", psk=tls_key(max(number, 3)))
    attach_securely(target.host, secure, DISCOVERY_NQN, tls_key(18))
    with pytest.raises(Closed):
        attach_securely(target.host, secure, DISCOVERY_NQN, tls_key(19))


def test_a_key_on_discovery_takes_the_place_of_the_others(target, attach_securely):
    host, secure = target.host, add_secure_listener(target)
    list_host(target, psk=PSK)
    list_host(target, DISCOVERY_NQN, dhchap_key=KEY)
    assert ports_in(chap.attach(host, target.address, DISCOVERY_NQN, KEY)) == [secure[1]]
    with pytest.raises(Closed):
        attach_securely(host, secure, DISCOVERY_NQN, PSK)


def test_discovery_lists_only_the_listeners_that_would_admit_the_host(target, attach_securely):
    plain, secure, host = target.address, add_secure_listener(target), target.host
    keyless = target.new_host("keyless")
    list_host(target, host=keyless)
    assert ports_in(keyless.attach(plain, DISCOVERY_NQN)) == [plain[1]]

    list_host(target, psk=PSK)
    assert ports_in(target.attach_discovery()) == []
    discovery = attach_securely(host, secure, DISCOVERY_NQN, PSK)
    assert ports_in(discovery) == [secure[1]]

    discovery.enable_events()
    event = discovery.request_event()
    target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=host.nqn, dhchap_key=add_key(target, "k", KEY))
    assert event.wait().status == Status.SUCCESS
    assert [(int(each.trsvcid), each.treq) for each in discovery.discover()] == [
        (plain[1], 0),
        (secure[1], 1),
    ]
    assert ports_in(target.attach_discovery()) == [plain[1]], "as `nvme connect-all` cannot authenticate here"


@pytest.mark.parametrize("role", ["psk", "dhchap_key"])
@pytest.mark.parametrize("method", ["nvmf_subsystem_add_host", "nvmf_subsystem_set_keys"])
@pytest.mark.parametrize("nqn", [NQN, DISCOVERY_NQN])
def test_whoever_came_in_without_a_key_leaves_when_the_host_gets_one(target, nqn, method, role):
    target.add_subsystem(OTHER_NQN, target.address)
    controller = target.host.attach(target.address, nqn)
    bystanders = [target.attach(OTHER_NQN), target.new_host("other").attach(target.address, nqn)]
    if method == "nvmf_subsystem_set_keys":
        list_host(target, nqn)
        controller.identify()
    key = add_key(target, "k", PSK if role == "psk" else KEY)
    target.rpc(method, nqn=nqn, host=target.host.nqn, **{role: key})
    controller.admin.wait_closed()
    if nqn == NQN:
        target.daemon.wait_for_log("host disconnected: .*it now has a key, which it has not proved")
    for each in bystanders:
        each.identify()


def test_a_queue_without_a_key_leaves_a_controller_that_has_proved_one(target):
    list_host(target, dhchap_key=KEY)
    controller = chap.attach(target.host, target.address, NQN, KEY)
    target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, dhchap_key="")
    queue = controller.io_queue()
    target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, dhchap_key=add_key(target, "k", KEY))
    queue.wait_closed()
    controller.identify()


def test_a_host_that_is_about_to_prove_a_key_stays_when_it_gets_another(target):
    list_host(target, dhchap_key=KEY)
    queue = chap.connect(target.host, target.address, NQN).admin
    target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, psk=add_key(target, "k", PSK))
    assert chap.Transaction(queue, target.host.nqn, NQN, KEY).finish()
