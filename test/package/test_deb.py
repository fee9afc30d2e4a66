"""The packages that `make deb` has built, installed by dpkg in a throw-away copy of this machine."""

import re

import pytest

from main_job import export_and_verify, run, verify
from sandboxes import PORT, SLOW_SECONDS, sandbox_with
from tools import BUILD

PACKAGES = sorted((BUILD / "deb").glob("*.deb"))
UNIT = "/lib/systemd/system/weft.service"


def dpkg(machine, *args):
    # Container images tell dpkg to leave out manuals; indexing them all again would take minutes.
    machine.run("dpkg", "--path-include=*", "--no-triggers", *args)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with sandbox_with(PACKAGES, tmp_path_factory.mktemp("sandbox")) as sandbox:
        dpkg(sandbox, "--install", *(f"/tmp/{package.name}" for package in PACKAGES))
        yield sandbox


def test_lintian_finds_nothing():
    assert len(PACKAGES) == 2
    assert run("lintian", "--fail-on", "error,warning", *PACKAGES, timeout=SLOW_SECONDS) == ""


def test_the_main_job_and_a_program_built_against_the_library(machine):
    machine.do_the_main_job_and_use_the_library()


def test_the_units_command_remembers_its_exports(machine):
    command = re.search("^ExecStart=(.*)", machine.run("cat", UNIT), re.MULTILINE)[1]
    start = f"mkdir -p /var/lib/weft; STATE_DIRECTORY=/var/lib/weft; . /etc/default/weft; exec {command}"
    rpc, perf, disk = [*machine.enter, "weft-rpc"], [*machine.enter, "nvme_perf"], machine.root / "srv/kept"
    with machine.serving("sh", "-c", start):
        export_and_verify(rpc, perf, PORT, disk, "/srv/kept")
    with machine.serving("sh", "-c", start):
        verify(perf, PORT, "read")


def test_the_units_reload_command_applies_an_edit(machine):
    unit, file = machine.run("cat", UNIT), machine.root / "srv/weft.json"
    start, reload = (re.search(f"^Exec{verb}=(.*)", unit, re.MULTILINE)[1] for verb in ("Start", "Reload"))
    variables = "STATE_DIRECTORY=/srv/state; WEFT_OPTIONS='-c /srv/weft.json -r /srv/rpc.sock'"
    call = '{"method": "bdev_null_create", "params": {"name": "Added", "num_blocks": 8, "block_size": 512}}'
    file.write_text('{"subsystems": []}')
    with machine.serving("sh", "-c", f"{variables}; exec {start}"):
        file.write_text(f'{{"subsystems": [{{"subsystem": "bdev", "config": [{call}]}}]}}')
        machine.run("sh", "-c", f"{variables}; exec {reload}")
        assert "Added" in machine.run("weft-rpc", "-s", "/srv/rpc.sock", "bdev_get_bdevs")


def test_an_installation_upgrades_the_service_unless_the_policy_forbids_it(machine):
    """test/vm has systemd itself. Here the service is said not to run."""
    script = """
        trap 'rm -rf /run/systemd /usr/local/bin/systemctl /usr/sbin/policy-rc.d' EXIT
        mkdir -p /run/systemd/system
        for verdict in 101 0; do
            printf '#!/bin/sh\\necho 0' | install /dev/stdin /usr/local/bin/systemctl
            printf '#!/bin/sh\\nexit %s' $verdict | install /dev/stdin /usr/sbin/policy-rc.d
            PATH=/usr/local/bin:$PATH /var/lib/dpkg/info/weft.postinst configure 0.0 2>&1 >/dev/null
        done"""
    assert machine.run("sh", "-ec", script).splitlines() == [
        "weft: policy-rc.d forbids upgrading a running target",
        "weft: the service is not running, so there is nothing to upgrade",
    ]


def test_export_explains_a_file_that_only_the_target_cannot_write(machine):
    (machine.root / "tmp/disk").write_bytes(bytes(4096))
    with machine.serving(
        "unshare",
        "--mount",
        "--propagation=unchanged",
        "sh",
        "-c",
        "mount -o bind,ro /tmp /tmp && exec nvmf_tgt",
    ):
        assert "ReadWritePaths=" in machine.run("sh", "-c", "! weft-rpc export /tmp/disk 2>&1")


def test_systemd_accepts_the_unit_and_finds_it_hardened(machine):
    assert machine.run("sh", "-c", f"systemd-analyze verify --recursive-errors=no {UNIT} 2>&1") == ""
    machine.run("systemd-analyze", "security", "--offline=true", "--threshold=35", UNIT)
    assert not list((machine.root / "etc/systemd/system").rglob("weft.service"))


def test_a_purge_leaves_nothing(machine):
    """Comes last."""
    machine.run("weft-rpc", "--help")  # Python caches bytecode
    assert machine.run("dpkg", "--verify", "weft", "libweft-dev") == ""
    dpkg(machine, "--purge", "weft", "libweft-dev")
    places = ["/etc", "/usr/bin", "/usr/include", "/usr/lib", "/usr/share"]
    assert machine.run("find", *places, "-maxdepth", "3", "-name", "*weft*") == ""
