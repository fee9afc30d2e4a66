"""scripts/rpc.py, and what is generated from the schema."""

import json
import socket
import subprocess
import sys

import pytest

from daemon import ROOT, RPC_SCRIPT
from waiting import DEADLINE

NQN = "nqn.2016-06.io.spdk:cnode1"


def run(*args, script=RPC_SCRIPT, stdin=""):
    """-S leaves only the standard library to import."""
    command = [sys.executable, "-S", script, *args]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=DEADLINE, check=False)


def test_generated_files_are_up_to_date():
    result = run("--check", script=ROOT / "scripts/generate_rpc.py")
    assert result.returncode == 0, result.stderr


def test_every_method_has_a_command_with_help(daemon):
    methods = daemon.rpc("rpc_get_methods")
    output = run("--server", stdin="".join(f"{method} --help\n" for method in methods)).stdout
    assert [method for method in methods if f"usage: rpc.py {method} " not in output] == []


def test_results_are_printed_as_spdks_script_prints_them(daemon):
    assert daemon.rpc_py("bdev_malloc_create", "0.5", "512").stdout == "Malloc0\n"
    assert daemon.rpc_py("nvmf_create_subsystem", NQN).stdout == ""
    assert daemon.rpc_py("log_get_print_level").stdout == '"NOTICE"\n'
    bdevs = daemon.rpc("bdev_get_bdevs")
    assert bdevs[0]["num_blocks"] == 1024
    assert daemon.rpc_py("bdev_get_bdevs").stdout == json.dumps(bdevs, indent=2) + "\n"


def test_a_refusal_is_one_sentence_with_nothing_for_the_terminal_to_obey(daemon):
    result = daemon.rpc_py("bdev_get_bdevs", "-b", "a\x1b[2J\nb", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (
        "error: bdev_get_bdevs failed: there is no bdev 'a\\x1b[2J\\nb'; bdev_get_bdevs lists them "
        "(No such device, code -19)\n"
    )


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["bdev_get_bdev"], "did you mean bdev_get_bdevs?"),
        (["bdev_malloc_create", "64M", "512"], "a number of MiB"),
        (["bdev_malloc_create", "nan", "512"], "a number of MiB"),
        (["bdev_malloc_create", "64", "0"], "block_size cannot be 0"),
        (["nvmf_subsystem_allow_any_host", NQN], "--allow-any-host"),
        (["-t", "0", "bdev_get_bdevs"], "positive number of seconds"),
        (["save_config"], "no dry run"),
    ],
)
def test_a_bad_command_line_is_explained(args, cause):
    result = run("--dry-run", *args)
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_missing_target_is_explained(make_daemon):
    result = make_daemon(start=False).rpc_py("-r", "1", "bdev_get_bdevs", check=False)
    assert result.returncode == 1
    assert "start nvmf_tgt, or name its socket with -s" in result.stderr


def test_a_silent_target_times_out(make_daemon):
    absent = make_daemon(start=False)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(absent.socket_path))
        listener.listen()
        result = absent.rpc_py("-t", "0.05", "bdev_get_bdevs", check=False)
    assert result.returncode == 1
    assert "not answered within 0.05 s" in result.stderr


def test_commands_on_standard_input_run_until_one_fails(daemon):
    script = "# two disks\nbdev_null_create 'a b' 1 512\n\nbdev_null_delete c\nbdev_null_create d 1 512\n"
    result = daemon.rpc_py(stdin=script, check=False)
    assert (result.returncode, result.stdout) == (1, "a b\n")
    assert result.stderr.startswith("error: line 4: bdev_null_delete failed")
    assert [bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")] == ["a b"]


def test_a_global_option_in_a_script_is_not_passed_over(daemon):
    result = daemon.rpc_py(stdin="--dry-run bdev_null_create a 1 512\n", check=False)
    assert "line 1: global options" in result.stderr
    assert daemon.rpc("bdev_get_bdevs") == []


def test_server_mode_reports_each_lines_status_and_carries_on(daemon):
    commands = ["bdev_null_create a 1 512", "bdev_null_create a 1 512", "nonsense", "bdev_null_delete a"]
    result = run("--server", stdin="".join(f"-s {daemon.socket_path} {each}\n" for each in commands))
    assert result.stdout.split() == ["a", "**STATUS=0", "**STATUS=1", "**STATUS=1", "**STATUS=0"]
