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
            _weft_rpc rpc.py {shlex.join([words[-1], words[-2]])}
            echo "${{COMPREPLY[@]}}"
        """
        result = subprocess.run(["bash"], input=script + call, capture_output=True, text=True, check=True)
        assert not result.stderr
        return set(result.stdout.split())

    return replies


def test_every_method_is_offered(daemon, complete):
    assert complete("") >= {*daemon.rpc("rpc_get_methods"), "export", "save_config"}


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
