"""A misspelt or misplaced name, or an NQN that was pasted badly, is refused and never passed over."""

import json
import random
import re
import string
import sys

import pytest

from daemon import ROOT
from jsonrpc import RpcError
from saved_state import failure_to_start, refused, waiting
from stored import Site, run_daemon
from target import NQN
from waiting import wait_until

sys.path.append(str(ROOT / "scripts"))

from weft_rpc.schema import Schema

METHODS = Schema().methods
HOST = "nqn.2025-01.test.weft:host"
ADDRESS = {"trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": "4420"}
NULL_DISK = {"num_blocks": 2048, "block_size": 512}


@pytest.fixture
def site(make_daemon):
    return Site(make_daemon(start=False))


def document(*calls, section="nvmf", **root):
    config = [{"method": method, "params": params} for method, params in calls]
    return json.dumps({"subsystems": [{"subsystem": section, "config": config}], **root}, indent=1)


def complaints(site, text):
    """What a check, a start and load_config each say as they refuse the file."""
    path = site.write(text)
    results = [run_daemon("--check-config", path), run_daemon("-r", site.daemon.socket_path, "-c", path)]
    site.daemon.restart()
    results.append(site.daemon.rpc_py("load_config", "-j", path, check=False))
    assert [each.returncode for each in results] == [1, 1, 1]
    return [each.stdout + each.stderr for each in results]


def places(method):
    """The fields at the top, under None, and those of each object."""
    return {None: method.params} | {each.name: each.members for each in method.params if each.members}


def names(fields):
    return {name for each in fields for name in (each.name, *each.aliases)}


def letters(name):
    return re.sub("[^a-z0-9]", "", name.lower())


def misspellings(name, rng):
    """Each with the number of slips in its letters."""
    words = name.split("_")
    for respelt in "-".join(words), name.upper(), words[0] + "".join(map(str.title, words[1:])), name + " ":
        yield respelt, 0
    at, other = rng.randrange(len(name) - 1), rng.choice(string.ascii_lowercase)
    yield name[:at] + name[at + 1 :], 1
    yield name[:at] + other + name[at:], 1
    yield name[:at] + other + name[at + 1 :], 1
    yield name[:at] + name[at + 1] + name[at] + name[at + 2 :], 1


def is_within_a_slip(typed, name):
    def shortened(word):
        return {word} | {word[:at] + word[at + 1 :] for at in range(len(word))}

    return bool(shortened(letters(typed)) & shortened(letters(name)))


def refusal(connection, method, place, name):
    with pytest.raises(RpcError) as caught:
        # Without "", which no method takes, a target that passed over the name might act on the call.
        connection.call(method.name, **({place: {name: True, "": 0}} if place else {name: True, "": 0}))
    path = f"{place}.{name}" if place else name
    assert caught.value.data.startswith(f'there is no field "{path}": '), method.name
    return caught.value.data


@pytest.mark.parametrize("seed", range(3))
def test_any_misspelt_field_of_any_method_is_refused_with_the_nearest(daemon, seed):
    rng = random.Random(seed)
    fields = [(m, place, each) for m in METHODS for place, group in places(m).items() for each in group]
    with daemon.connect_rpc() as connection:
        for method, place, field in fields:
            for typed, slips in misspellings(field.name, rng):
                if typed in names(places(method)[place]):
                    continue
                # One slip may leave a name as near to another, as between crdt1 and crdt2.
                rivals = [each for group in places(method).values() for each in group if slips]
                fair = {
                    each.name for each in rivals if any(is_within_a_slip(typed, n) for n in names([each]))
                }
                advice = refusal(connection, method, place, typed)
                meant = re.search(r"did you mean (\w+)", advice)
                assert meant, advice
                assert meant[1] in fair | {field.name}, advice


def test_any_field_at_the_wrong_level_is_refused_with_its_place(daemon):
    moves = [
        (method, field.name, home, place)
        for method in METHODS
        for home, fields in places(method).items()
        for field in fields
        for place, others in places(method).items()
        if field.name not in names(others)
    ]
    assert ("nvmf_subsystem_add_ns", "read_only") in [(method.name, name) for method, name, _, _ in moves]
    with daemon.connect_rpc() as connection:
        for method, name, home, place in moves:
            where = f"inside {home}" if home else f"outside {place}"
            assert f"mean {name}, which belongs {where}?" in refusal(connection, method, place, name)


def test_no_method_takes_a_field_that_is_near_to_none(daemon):
    with daemon.connect_rpc() as connection:
        for method in METHODS:
            for place, fields in places(method).items():
                advice = refusal(connection, method, place, "xyzzy" * 4)
                assert "did you mean" not in advice
                assert ("takes none" in advice) == (not fields)


PROTECTIONS = [
    ("nvmf_subsystem_add_host", {"host": HOST, "dhchap-key": "k"}, "did you mean dhchap_key?"),
    (
        "nvmf_subsystem_add_listener",
        {"listen_address": ADDRESS, "secure-channel": True},
        "did you mean secure_channel?",
    ),
    (
        "nvmf_subsystem_add_ns",
        {"namespace": {"bdev_name": "a"}, "no_auto_visible": True},
        "did you mean no_auto_visible, which belongs inside namespace?",
    ),
    (
        "construct_nvmf_subsystem",
        {"namespaces": [{"bdev_name": "a", "readonly": True}]},
        "did you mean read_only?",
    ),
    ("nvmf_subsystem_add_host", {"host": f"{HOST} "}, "ends with white space"),
    ("construct_nvmf_subsystem", {"hosts": [f"{HOST},{HOST}2"]}, "give one NQN at a time"),
]


@pytest.mark.parametrize(("method", "params", "advice"), PROTECTIONS, ids=range(len(PROTECTIONS)))
def test_a_slip_in_a_protection_is_refused_by_every_route(site, method, params, advice):
    text = document(("bdev_null_create", {"name": "a", **NULL_DISK}), (method, {"nqn": NQN, **params}))
    for complaint in complaints(site, text):
        assert re.search(rf"config:14: nvmf entry 2: .*{re.escape(advice)}", complaint)
    assert site.daemon.rpc("bdev_get_bdevs") == []
    refused(site.daemon, re.escape(advice), method, nqn=NQN, **params)


def test_a_ceph_option_that_is_given_twice_is_refused(daemon):
    params = '{"name":"c","config_file":"/absent","config_param":{"keyring":"a","keyring":"b"}}'
    with daemon.connect_rpc() as connection:
        connection.send(f'{{"id":1,"method":"bdev_rbd_register_cluster","params":{params}}}'.encode())
        cause = connection.receive()["error"]["data"]
    if "built without Ceph" in cause:
        pytest.skip(cause)
    assert cause == "an option in config_param is given twice"


def test_what_spdks_clients_send_along_is_accepted(target):
    """23.09's rpc.py leaks an option of its own, and a referral may be removed as it was listed."""
    target.add_subsystem("nqn.2025-01.test.weft:another")
    target.add_listener("nqn.2025-01.test.weft:another", target.new_address(), go_client=False)
    refused(target, "already exists", "nvmf_create_transport", trtype="tcp", go_client=False)
    target.rpc("nvmf_discovery_add_referral", address=ADDRESS, secure_channel=True)
    target.rpc("nvmf_discovery_remove_referral", **target.rpc("nvmf_discovery_get_referrals")[0])
    assert target.rpc("nvmf_discovery_get_referrals") == []


@pytest.mark.parametrize("free_form", [False, True])
@pytest.mark.parametrize("nqn", [f"{HOST} ", f"{HOST}\n", f"{HOST},{HOST}2", f"{HOST}\u200b"], ids=range(4))
def test_a_pasted_nqn_is_refused_wherever_one_is_configured(daemon, nqn, free_form):
    daemon.rpc("nvmf_create_subsystem", nqn=NQN, free_form_nqns=free_form)
    daemon.rpc("bdev_null_create", name="a", **NULL_DISK)
    daemon.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "a", "no_auto_visible": True})
    before = daemon.rpc("framework_get_config", name="nvmf")
    own = ADDRESS | {"trsvcid": str(daemon.free_port())}
    for method, params, message in [
        ("nvmf_create_subsystem", {"nqn": nqn, "free_form_nqns": free_form}, "Unable to create subsystem"),
        ("nvmf_subsystem_add_host", {"nqn": NQN, "host": nqn}, "Internal error"),
        ("nvmf_ns_add_host", {"nqn": NQN, "nsid": 1, "host": nqn}, "Invalid parameters"),
        ("nvmf_subsystem_set_host_qos_limit", {"nqn": NQN, "host": nqn, "rw_ios_per_sec": 1000}, "Invalid"),
        ("nvmf_discovery_add_referral", {"address": ADDRESS, "subnqn": nqn}, "Invalid parameters"),
        ("bdev_nvme_attach_controller", {"name": "n", "subnqn": NQN, "hostnqn": nqn, **own}, "Invalid"),
    ]:
        refused(daemon, f"{message}.*is not a valid NQN", method, **params)
    assert daemon.rpc("framework_get_config", name="nvmf") == before


def test_a_host_with_an_unusual_but_legal_nqn_gets_in(target):
    host = target.new_host("rack 4, slot 2")
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=host.nqn)
    host.attach(target.address, NQN)
    [controller] = target.rpc("nvmf_subsystem_get_controllers", nqn=NQN)
    assert controller["hostnqn"].endswith(":rack 4, slot 2")


FILES = [
    (document(("nvmf_ns_hide", {}), section="NVMF"), 'no method "nvmf_ns_hide"'),
    (document(("add_host", {}), section="nvfm"), 'no method "add_host"'),
    (document(("nvmf_ns_hide", {}), section="iscsi"), 'no method "nvmf_ns_hide"'),
    (document(("nvfm_subsystem_add_host", {}), section="iscsi"), "did you mean nvmf_subsystem_add_host?"),
    (document(Subsystems=[]), "did you mean subsystems?"),
    (document(config=[{"method": "nvmf_subsystem_add_host"}]), 'no field "config"'),
    ('{"subsystems": [{"subsystem": "nvmf", "Config": []}]}', "did you mean config?"),
    ("[Subsytem12]\nNQN a", "did you mean [Subsystem]?"),
    (f"[Subsystem1]\nNQN {NQN}\nAllow_Any_Hosts No", "did you mean AllowAnyHost?"),
    (f"[Nvmf]\nHost {HOST}", "did you mean Host, which belongs in [Subsystem]?"),
    ("[Rpc]\nEnable Yes\nAllowAnyHost No", "did you mean AllowAnyHost, which belongs in [Subsystem]?"),
    (f"[Subsystem1]\nNQN {NQN}\nHost {HOST},{HOST}2", "give one NQN at a time"),
    ('{"ports": [], "hosts": [{"nqn": "h", "dh-chap": {}}]}', "did you mean dhchap?"),
    ('{"subsystems": [{"nqn": "n", "allowed_hosts": ["h "]}]}', "ends with white space"),
    (
        '{"ports": [{"subsystems": ["n"], "addr": {"treq": "requried"}}], "subsystems": [{"nqn": "n"}]}',
        "treq",
    ),
    ('{"ports": [{"subsystems": ["n"], "addr": {"tsas": "tsl1.3"}}], "subsystems": [{"nqn": "n"}]}', "tsas"),
]


@pytest.mark.parametrize(("text", "advice"), FILES, ids=range(len(FILES)))
def test_no_format_passes_over_a_slip(site, text, advice):
    for complaint in complaints(site, text):
        assert advice in complaint


def test_a_section_counts_in_any_letter_case_and_a_file_may_carry_notes(site):
    text = document(
        ("iscsi_set_options", {}),
        ("nvmf_create_subsystem", {"nqn": NQN}),
        section="iSCSI",
        **{"comment": "Rack 4", "_comment": ["two", "lines"], "$schema": "spdk.json"},
    )
    site.start(text)
    assert site.daemon.rpc("nvmf_get_subsystems", nqn=NQN)
    site.daemon.wait_for_log("skipped iscsi_set_options")


def hosts(daemon):
    return {each["nqn"] for each in daemon.rpc("nvmf_get_subsystems", nqn=NQN)[0]["hosts"]}


def test_slips_that_were_saved_are_served_until_they_are_removed(make_daemon, state):
    daemon = make_daemon("--state-dir", state, start=False)
    state.mkdir()
    (state / "state.json").write_text(Site(daemon).text("state-1-slips/state.json"))
    daemon.start()
    listed = {f"{HOST} ", f"{HOST}1,{HOST}2"}
    daemon.rpc("nvmf_subsystem_add_host", nqn=NQN, host=HOST)
    for end in daemon.kill, daemon.stop:
        end()
        daemon.start()
        assert hosts(daemon) == {HOST, *listed}
        assert waiting(daemon) == ["bdev_aio_create", "nvmf_subsystem_add_ns"]
    (daemon.directory / "disk0.img").rename(daemon.directory / "late.img")
    wait_until(lambda: not waiting(daemon), "the namespace that had an unknown field")
    for host in listed:
        daemon.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=host)
    daemon.rpc("nvmf_ns_remove_host", nqn=NQN, nsid=1, host=f"{HOST}\u200b")
    daemon.rpc("nvmf_subsystem_set_host_qos_limit", nqn=NQN, host=f"{HOST} ", rw_ios_per_sec=0)
    daemon.rpc("nvmf_discovery_remove_referral", **daemon.rpc("nvmf_discovery_get_referrals")[0])
    daemon.rpc("nvmf_delete_subsystem", nqn=f"{NQN} ")
    daemon.stop()
    result = run_daemon("--check-config", state / "state.json")
    assert (result.returncode, result.stdout) == (0, "")
    assert (state / "state.json").read_text().count("nvmf_subsystem_add_ns") == 2


@pytest.mark.parametrize(
    ("version", "method", "params"),
    [
        (2, "nvmf_subsystem_add_host", {"nqn": NQN, "host": HOST, "dhchap-key": "k"}),
        (1, "bdev_aio_create", {"name": "a", "filename": "/absent", "read-only": True}),
        (1, "nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": "a", "readonly": True}}),
    ],
    ids=range(3),
)
def test_a_slip_in_an_edited_state_is_refused(make_daemon, state, version, method, params):
    state.mkdir()
    (state / "state.json").write_text(document((method, params), weft_state_version=version))
    assert "did you mean" in failure_to_start(make_daemon("--state-dir", state, start=False))
