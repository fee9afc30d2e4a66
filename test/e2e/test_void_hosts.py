"""status and --check-config point out the hosts and keys that allow_any_host makes void."""

import json
import re

import pytest

from keys import add_key, dhchap_key
from nvme import DISCOVERY_NQN, Status
from target import NQN, OTHER_NQN
from tools import run

pytestmark = pytest.mark.once

VOID = "has allow_any_host, so its host list and keys keep nobody out: any other NQN gets in without a key"


def warnings(target, tmp_path):
    """The ends of the two's warnings, which must agree."""
    path = tmp_path / "saved.json"
    path.write_text(target.daemon.rpc_py("save_config").stdout)
    checked = run("bin/nvmf_tgt", "--check-config", path).stderr
    ends = re.findall(f"WARNING: it {VOID}(.*)", target.daemon.rpc_py("status").stdout)
    assert re.findall(rf"{path}:\d+: .*{VOID}(.*)", checked) == ends
    return ends


def test_the_warning_comes_and_goes_with_the_hole(target, tmp_path):
    owner, stranger = target.host, target.new_host("stranger")
    target.add_subsystem(OTHER_NQN, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=owner.nqn)
    assert warnings(target, tmp_path) == []

    key = add_key(target, "key", dhchap_key(1))
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=owner.nqn, dhchap_key=key)
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=f"{owner.nqn}2")
    shared = target.add_namespace()
    assert warnings(target, tmp_path) == [""]
    queue = stranger.attach(target.address, NQN).io_queue()
    queue.run(shared.write(0, bytes(512)))

    masked = target.export(target.add_bdev("null"), no_auto_visible=True)
    target.rpc("nvmf_ns_add_host", nqn=NQN, nsid=masked.nsid, host=owner.nqn)
    assert warnings(target, tmp_path) == ["; keys guard only a masked namespace whose hosts all have one"]
    assert queue.status(masked.read(0, 1)) != Status.SUCCESS

    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    assert warnings(target, tmp_path) == []
    target.rpc("nvmf_subsystem_add_host", nqn=DISCOVERY_NQN, host=owner.nqn, dhchap_key=key)
    assert warnings(target, tmp_path) == ["; a key guards only what discovery tells its host"]


@pytest.mark.parametrize("finally_open", [False, True])
def test_a_file_is_judged_by_how_it_ends(tmp_path, finally_open):
    calls = [
        ("nvmf_create_subsystem", {"allow_any_host": not finally_open}),
        ("nvmf_subsystem_add_host", {"host": f"{NQN}-host"}),
        ("nvmf_subsystem_allow_any_host", {"allow_any_host": finally_open}),
    ]
    config = [{"method": method, "params": {"nqn": NQN, **params}} for method, params in calls]
    path = tmp_path / "target.json"
    path.write_text(json.dumps({"subsystems": [{"subsystem": "nvmf", "config": config}]}))
    assert run("bin/nvmf_tgt", "--check-config", path).stderr.count(f"{NQN} {VOID}") == finally_open
