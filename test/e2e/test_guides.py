"""The commands in the README and the guides. test/vm and test/ceph run some of those that cannot run here."""

import pytest

import guides
from daemon import ROOT
from guides import Block, checkout, problems, shell_blocks

pytestmark = pytest.mark.once

TARGET = "build/bin/nvmf_tgt -m 0x3 &"

# What each page says that its reader already has.
FILES = {
    "doc/migrating.md": {
        "target.json": "spdk-23.01.json",
        "nvmf.conf": "spdk.conf",
        "nvmet.json": "nvmet.json",
    },
}
BEFORE = {
    "doc/bdevs.md": [
        "build/bin/nvmf_tgt -r remote.sock -c examples/ram-disk.json &",
        "scripts/rpc.py -s remote.sock nvmf_subsystem_add_listener nqn.2016-06.io.spdk:cnode1"
        " -t tcp -a 192.0.2.2 -s 4420",
        TARGET,
    ],
    "doc/encryption.md": [TARGET],
    "doc/migrating.md": ["truncate -s 64M /srv/disk0.img /srv/disk1.img"],
    "doc/multipath.md": [TARGET],
    "doc/operations.md": [
        "(umask 077; mkdir /etc/weft; echo secret >/etc/weft/password)",
        "openssl req -x509 -newkey ed25519 -nodes -batch -addext subjectAltName=IP:192.0.2.1"
        " -keyout key.pem -out ca.pem",
        "cat key.pem ca.pem >/etc/weft/proxy.pem",
    ],
    "doc/security.md": [TARGET],
}


@pytest.mark.parametrize("page", guides.guides())
def test_a_guides_commands_work_in_order(page):
    assert shell_blocks(page)
    with checkout() as tree:
        for name, fixture in FILES.get(page, {}).items():
            tree.copy(ROOT / "test/e2e/fixtures" / fixture, name)
        tree.follow(page, before=BEFORE.get(page, []))


def test_the_readmes_example_is_back_after_a_kill():
    start = "build/bin/nvmf_tgt -m 0x3 --state-dir /var/tmp/weft-state"
    [example] = [block for block in shell_blocks("README.md") if not block.need]
    assert example.text.startswith(start)
    with checkout() as tree:
        tree.follow(
            "doc/glossary.md",
            before=[
                example.text,
                'scripts/rpc.py status | grep -E "pool/|listener" >before',
                'kill -9 "${started[0]}"; started=(); wait; rm rpc.sock',
                f"{start} &",
                'scripts/rpc.py status | grep -E "pool/|listener" | diff before -',
                'grep "namespace 1: pool/disk1" before; grep "pool/monday: snapshot" before',
            ],
        )


@pytest.mark.parametrize("page", guides.guides())
def test_the_commands_that_cannot_run_here_are_well_formed(page):
    assert problems(shell_blocks(page)) == []


@pytest.mark.parametrize(
    "commands",
    [
        "scripts/rpc.py bdev_get_bdevs\ntrue",
        "false | cat",
        "build/bin/nvmf_tgt --bogus &",
        "exit 0",
        "false && true",
        "echo /dev/sdb",
        "echo 203.0.113.1",
        "echo https://example.com/",
    ],
)
def test_a_command_that_fails_or_would_leave_the_test_is_noticed(commands):
    with checkout() as tree, pytest.raises(AssertionError, match="set-up"):
        tree.follow("doc/hardware.md", before=[commands])


@pytest.mark.parametrize(
    "command",
    [
        "sudo scripts/rpc.py bdev_malloc_create --bogus 1 512",
        "scripts/rpc.py nvmf_delete_subsystem $UNSET",
        "build/bin/nvmf_tgt --bogus &",
        "build/bin/nvme_identify --bogus",
        "modprobe nvme-tcp && nvme connect --bogus",
        "nvme bogus",
        "A=b scripts/setup.sh bogus",
        "scripts/bogus.sh",
        "bogus",
        "echo (",
    ],
)
def test_a_malformed_command_is_noticed(command):
    assert len(problems([Block("here", command, "drive")])) == 1
