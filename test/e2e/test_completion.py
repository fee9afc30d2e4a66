"""The script that rpc.py --bash-completion prints, run by bash."""

import shlex
import subprocess
import sys

import pytest

from daemon import RPC_SCRIPT

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def complete():
    script = subprocess.check_output([sys.executable, RPC_SCRIPT, "--bash-completion"], text=True)

    def replies(line):
        """The cursor is at the end. A line has spaces wherever bash would split it."""
        words = ["rpc.py", *line.split(" ")]
        call = f"""
            COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1} COMPREPLY=()
            _weft_rpc {shlex.join([str(RPC_SCRIPT), words[-1], words[-2]])}
            printf '%s\\n' "${{COMPREPLY[@]}}"
        """
        result = subprocess.run(["bash"], input=script + call, capture_output=True, text=True, check=True)
        assert not result.stderr
        return set(result.stdout.splitlines()) - {""}

    return replies


def test_every_method_is_offered(daemon, complete):
    assert complete("") >= {*daemon.rpc("rpc_get_methods"), "export", "save_config"}


def test_the_targets_names_are_offered_as_text(daemon, complete):
    daemon.rpc("bdev_malloc_create", name="Base", num_blocks=8192, block_size=4096)
    daemon.rpc("bdev_lvol_create_lvstore", bdev_name="Base", lvs_name="pool")
    for name in "disk", "$(echo x) *":
        daemon.rpc("bdev_lvol_create", lvs_name="pool", lvol_name=name, size_in_mib=4)
    volumes = {"pool/disk", r"pool/\$\(echo\ x\)\ \*"}
    for line, expected in {
        "bdev_lvol_create -l ": {"pool"},
        "bdev_lvol_snapshot ": volumes,
        "bdev_lvol_snapshot pool/disk ": set(),
        "bdev_lvol_rollback pool/disk pool/d": {"pool/disk"},
        "backup -s pool/d": {"pool/disk"},
        "backup -s pool/disk p": volumes,
        "backup pool/disk ": set(),
        "nvmf_subsystem_add_ns -n 1 nqn.a : b ": {"Base", *volumes},
        "bdev_lvol_delete pool/a : ": set(),
    }.items():
        assert complete(f"-s {daemon.socket_path} {line}") == expected, line
    assert complete(f"-s {daemon.directory}/absent bdev_lvol_delete ") == set()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--dry", {"--dry-run"}),
        ("-s export -v bdev_malloc_cr", {"bdev_malloc_create"}),
        ("--verbose = INFO unex", {"unexport"}),
        ("-t 5 export disk --re", {"--read-only"}),
        ("export disk -t ", {"tcp", "rdma"}),
        ("export disk --trtype = r", {"rdma"}),
        ("nvmf_subsystem_add_listener nqn --ana-state in", {"inaccessible"}),
        ("get_bdevs --na", {"--name"}),
        ("-s ", set()),
        ("export ", set()),
        ("nonsense[ -", set()),
    ],
)
def test_replies(complete, line, expected):
    assert complete(line) == expected
