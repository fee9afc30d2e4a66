"""The program's flags, signals and exit statuses."""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from daemon import BINARY, CPU_MASK, CPUS, ROOT
from jsonrpc import RpcError
from threads import threads_of
from waiting import DEADLINE, wait_until

FIRST, LAST = CPUS[0], CPUS[-1]
USAGE_ERROR = 2

WITHOUT_EFFECT = {
    "main-core": ["-p", str(FIRST)],
    "disable-cpumask-locks": ["--disable-cpumask-locks"],
    "vfio-vf-token": ["--vfio-vf-token", "11111111-2222-4333-8444-555555555555"],
    "base-virtaddr": ["--base-virtaddr", "0x200000000000"],
    "mem-channels": ["-n", "4"],
    "single-file-segments": ["-g"],
    "huge-unlink": ["-R"],
    "shm-id": ["-i", "-1"],
    "enforce-numa": ["--enforce-numa"],
    "msg-mempool-size": ["--msg-mempool-size", "1024"],
    "tpoint-group": ["-e", "0xFFFF"],
    "num-trace-entries": ["--num-trace-entries", "0"],
    "limit-coredump": ["-d"],
}


def run(*args):
    return subprocess.run([BINARY, *args], capture_output=True, text=True, timeout=DEADLINE, check=False)


def reactor_threads(daemon):
    return [thread.tid for thread in threads_of(daemon.pid) if thread.name.startswith("reactor_")]


def reactor_cpus(daemon):
    return sorted(sorted(os.sched_getaffinity(tid)) for tid in reactor_threads(daemon))


def write_config(path, *entries):
    config = [{"method": method, "params": params} for method, params in entries]
    path.write_text(json.dumps({"subsystems": [{"subsystem": "bdev", "config": config}]}))
    return path


def null_bdev(name):
    return "bdev_null_create", {"name": name, "num_blocks": 8, "block_size": 512}


def bdev_names(daemon):
    return [bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")]


def test_version():
    assert re.fullmatch(r"weft \d+\.\d+\.\d+(-dev)? \(.*commit .*\)\n", run("-v").stdout)


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_nothing_after_a_flag_that_only_prints_is_read(flag):
    result = run(flag, "--bdev-module", "/nonexistent.so", "--bogus", "stray")
    assert (result.returncode, result.stdout, result.stderr) == (0, run(flag).stdout, "")


def test_the_journal_gets_each_line_once_with_its_priority(tmp_path):
    def complaint(journal):
        environment = os.environ | {"JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}"}
        with (tmp_path / "log").open("w") as log:
            subprocess.run([BINARY, "--bogus"], stderr=log, env=environment, timeout=DEADLINE, check=False)
        return (tmp_path / "log").read_text()

    assert "] ERROR: there is no flag" in complaint(tmp_path.stat())
    assert complaint((tmp_path / "log").stat()) == "<3>there is no flag --bogus: see --help\n"


def test_the_manual_names_every_flag_in_the_help():
    result = run("--help")
    flags = set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", result.stdout, re.MULTILINE))
    section = (ROOT / "doc/operations.md").read_text().partition("\n## The command line\n")[2]
    documented = set(re.findall(r"`(--[\w-]+)", section))
    assert result.returncode == 0
    assert flags == documented


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--bogus"], "there is no flag --bogus"),
        (["-uZ"], "there is no flag -Z"),
        (["-m"], "--cpumask needs a value"),
        (["--no-huge=1"], "--no-huge takes no value"),
        (["--json", "a", "--check-config", "b"], "--check-config and --config exclude each other"),
        (["stray"], "'stray' is not a flag"),
        (["-m", "0xZ"], "--cpumask: '0xZ' is not a mask"),
        (["-m", "0"], "names no CPU"),
        (["-m", "[1023]"], "CPU 1023 is not available"),
        (["-m", "a\n\x1b[2J"], r"'a\x0a\x1b[2J'"),
        (["--lcores", "0@1023"], "CPU 1023 is not available"),
        (["--lcores", "(0-1@0"], "--lcores '(0-1@0' is not a map"),
        (["--lcores", "(0-1024)@0"], "of numbers below 1024"),
        (["-m", "[1024]"], "of CPUs below 1024"),
        (["--lcores", "0,"], "--lcores '0,' is not a map"),
        (["-m", "1", "--lcores", "0"], "--cpumask and --lcores exclude each other"),
        (["-m", CPU_MASK, "-p", "1023"], "--main-core '1023' is not one of the reactors' cores"),
        (["-A", "0000:01:00.0", "-B", "0000:02:00.0"], "exclude each other"),
        (["--no-sleep", "--interrupt-mode"], "exclude each other"),
        (["--no-rpc-server", "--wait-for-rpc"], "exclude each other"),
        (["--no-huge", "--huge-dir", "/"], "exclude each other"),
        (["-s", "-1"], "--mem-size '-1' is not a size"),
        (["-s", "2X"], "--mem-size '2X' is not a size"),
        (["-s", "9" * 30], "is not a size"),
        (["--env-context=-m"], "--env-context's -m '' is not a size"),
        (["-L", "bogus"], "--logflag 'bogus' is not one of all, aio"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, args, message):
    result = run("-r", tmp_path / "s", *args)
    assert result.returncode == USAGE_ERROR
    [line] = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--huge-dir", "/nonexistent"], "'/nonexistent': No such file or directory"),
        (["--huge-dir", "/tmp"], "'/tmp' is not on a hugetlbfs mount"),
        (["-c", "/nonexistent.json"], "/nonexistent.json"),
        (["-r", "/proc/nonexistent/rpc.sock"], "/proc/nonexistent"),
    ],
)
def test_a_failed_start_says_why(make_daemon, args, message):
    daemon = make_daemon(*args, start=False)
    daemon.spawn()
    assert daemon.wait() == 1
    assert message in daemon.wait_for_log("ERROR")


@pytest.mark.parametrize(
    ("args", "cpus"),
    [
        (["-m", CPU_MASK], CPUS),
        (["-m", f"{1 << LAST:x}"], [LAST]),
        (["--cpumask", f"[{FIRST},{LAST}]"], CPUS),
        (["--lcores", f"(5-7)@({FIRST},{LAST})", "-p", "6"], [FIRST, FIRST, LAST]),
        (["--lcores", f"{FIRST},900@{LAST}"], [FIRST, LAST]),
    ],
    ids=["mask", "bare mask", "list", "lcore groups", "single lcores"],
)
def test_each_reactor_is_pinned_and_nothing_else_is(make_daemon, args, cpus):
    daemon = make_daemon(*args, cpu_mask=None)
    assert reactor_cpus(daemon) == [[cpu] for cpu in cpus]
    for tid in {thread.tid for thread in threads_of(daemon.pid)}.difference(reactor_threads(daemon)):
        with contextlib.suppress(ProcessLookupError):
            assert os.sched_getaffinity(tid) == os.sched_getaffinity(0)


def test_the_default_is_one_reactor(make_daemon):
    [cpus] = reactor_cpus(make_daemon(cpu_mask=None))
    assert len(cpus) == 1


@pytest.mark.parametrize("args", [[], ["--interrupt-mode"]])
def test_idle_reactors_sleep(make_daemon, args):
    daemon = make_daemon(*args)
    wait_until(lambda: {thread.state for thread in threads_of(daemon.pid)} == {"S"}, "all to sleep")


def test_no_sleep_keeps_a_reactor_polling(make_daemon):
    daemon = make_daemon("--no-sleep", cpu_mask=f"[{FIRST}]")
    [tid] = reactor_threads(daemon)
    stat = Path(f"/proc/{daemon.pid}/task/{tid}/stat")
    wait_until(lambda: sum(map(int, stat.read_text().split()[13:15])) >= 10, "ten ticks of CPU time")
    assert [thread.state for thread in threads_of(daemon.pid) if thread.tid == tid] == ["R"]


def test_flags_without_effect_are_logged_once(make_daemon):
    daemon = make_daemon(*(word for words in WITHOUT_EFFECT.values() for word in words))
    assert re.findall(r"--([\w-]+) has no effect", daemon.log) == list(WITHOUT_EFFECT)


def test_env_context_is_honoured_as_far_as_it_can_be(make_daemon):
    daemon = make_daemon("--env-context=--no-huge -m1024 --legacy-mem", "-B", "0000:01:00.0")
    daemon.wait_for_log("hugepages are turned off")
    assert "'--legacy-mem' in --env-context has no effect" in daemon.log
    assert "the memory size has no effect" in daemon.log


def test_silence_noticelog(make_daemon):
    daemon = make_daemon("--silence-noticelog", "-u")
    daemon.stop()
    assert "NOTICE" not in daemon.log


def test_logflag(make_daemon):
    daemon = make_daemon("-L", "nvmf", "--logflag", "aio")
    assert {name for name, on in daemon.rpc("log_get_flags").items() if on} == {"nvmf", "aio"}
    assert daemon.rpc("log_get_print_level") == "DEBUG"


@pytest.mark.parametrize("flag", ["-c", "--config", "--json"])
def test_config(make_daemon, tmp_path, flag):
    assert bdev_names(make_daemon(flag, write_config(tmp_path / "c.json", null_bdev("a")))) == ["a"]


def test_json_ignore_init_errors(make_daemon, tmp_path):
    config = write_config(tmp_path / "c.json", null_bdev("a"), null_bdev("a"), null_bdev("b"))
    assert bdev_names(make_daemon("-c", config, "--json-ignore-init-errors")) == ["a", "b"]


def test_wait_for_rpc(make_daemon):
    daemon = make_daemon("--wait-for-rpc")
    with pytest.raises(RpcError, match="may only be called after"):
        daemon.rpc("nvmf_get_subsystems")
    daemon.rpc("framework_start_init")
    daemon.rpc("nvmf_get_subsystems")


def test_rpcs_allowed(make_daemon):
    daemon = make_daemon("--rpcs-allowed", "spdk_get_version,bdev_get_bdevs")
    assert bdev_names(daemon) == []
    with pytest.raises(RpcError, match="Method not found"):
        daemon.rpc("nvmf_get_subsystems")


def test_no_rpc_server(make_daemon):
    daemon = make_daemon("--no-rpc-server", start=False)
    daemon.spawn()
    daemon.wait_for_log("is running")
    assert not daemon.socket_path.exists()


def test_targets_share_cores_without_any_flag(make_daemon):
    assert reactor_cpus(make_daemon()) == reactor_cpus(make_daemon())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_signal_gives_status_0(daemon, number):
    daemon.signal(number)
    assert daemon.wait() == 0
    assert f"stopping on {number.name}" in daemon.log
    assert not daemon.socket_path.exists()


@pytest.mark.parametrize("ignored", [False, True])
def test_a_hang_up_stops_it_unless_under_nohup(make_daemon, ignored):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if ignored else signal.SIG_DFL)
    try:
        daemon = make_daemon()
    finally:
        signal.signal(signal.SIGHUP, before)
    daemon.signal(signal.SIGHUP)
    if ignored:
        daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert ("stopping on SIGTERM" if ignored else "stopping on SIGHUP") in daemon.log


@pytest.mark.parametrize("number", [signal.SIGPIPE, signal.SIGXFSZ])
def test_signals_that_follow_from_a_failed_write_are_ignored(daemon, number):
    daemon.signal(number)
    assert bdev_names(daemon) == []


def test_the_descriptor_limit_is_raised(make_daemon):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard // 2, hard))
    try:
        daemon = make_daemon()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE) == (hard, hard)


def test_closed_standard_descriptors_are_not_reused(make_daemon):
    socket_path = make_daemon(start=False).socket_path
    with subprocess.Popen(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", BINARY, "-r", socket_path]) as process:
        try:
            wait_until(socket_path.exists, "the RPC socket")
            assert {os.readlink(f"/proc/{process.pid}/fd/{fd}") for fd in range(3)} == {"/dev/null"}
        finally:
            process.terminate()
    assert process.returncode == 0
