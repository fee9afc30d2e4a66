"""Follows a guide of the manual: runs its shell blocks, and checks those that cannot run here.

A block that needs more than a built tree has a comment on the line before it, which readers do not see:

    <!-- needs initiator: the reason -->
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template

from daemon import BINARY, CPU_MASK, ROOT, RPC_SCRIPT
from waiting import DEADLINE

NEEDS = {"build", "ceph", "container", "drive", "initiator", "nvmet", "rdma", "spdk", "systemd", "tlshd"}
NOT_COMMANDS = {"ini", "json", "mermaid", "text", "yaml"}
BLOCK = re.compile(r"^(?:<!-- needs (\w+): \S.* -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)

# What the guides' examples use, and a test must not.
PORTS = ("4420", "4421", "4422", "8000", "9420")
DIRECTORIES = ("/etc", "/srv", "/var/lib", "/var/tmp")
NETWORKS = {"192.0.2.": "127.0.0.", "198.51.100.": "127.0.1."}

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"

# Programs whose arguments cannot be checked without running them. The bare rpc.py is SPDK's.
UNCHECKED = {"apt-get", "ceph", "echo", "ip", "make", "modprobe", "nvmetcli", "rbd", "rdma", "rpc.py"}
UNCHECKED |= {"dnf", "podman", "systemctl", "ulimit"}


@dataclass(frozen=True)
class Block:
    place: str
    text: str
    need: str | None = None


def guides() -> list[str]:
    """The README, and the pages that it lists as guides."""
    table = (ROOT / "README.md").read_text().partition("**Guides**")[2].partition("**Reference**")[0]
    pages = re.findall(r"\]\((doc/[\w-]+\.md)\)", table)
    assert pages, "the README lists no guides"
    return ["README.md", *pages]


def shell_blocks(page: str) -> list[Block]:
    text = (ROOT / page).read_text()
    stray = re.search(r".*(```|~~~|<!--).*", BLOCK.sub("", text))
    assert not stray, f"{page}: this is not part of a well-formed block: {stray.group()}"
    blocks = []
    for match in BLOCK.finditer(text):
        need, language, body = match.groups()
        place = page + ":" + str(text.count("\n", 0, match.start(3)) + 1)
        assert need is None or need in NEEDS, f"{place}: the need must be one of {sorted(NEEDS)}"
        if language == "sh":
            blocks.append(Block(place, body, need))
        else:
            assert language in NOT_COMMANDS and not need, f"{place}: commands go in a block marked sh"
    return blocks


# Running ---------------------------------------------------------------------------------------------------


class Checkout:
    """A directory that looks like a built tree, whose programs use an RPC socket of its own."""

    def __init__(self, directory: Path, ports: dict[str, int], networks: dict[str, str]) -> None:
        self.directory = directory
        self._own_networks = ("127.", *networks.values())
        self._substitutes = {"-m 0x3": f"-m {CPU_MASK}"} | networks
        self._substitutes |= {port: str(free) for port, free in ports.items()}
        for path in DIRECTORIES:
            self._substitutes[path] = f"{directory}{path}"
            Path(self._substitutes[path]).mkdir(parents=True)

        rpc_socket, proxy = directory / "rpc.sock", ROOT / "scripts/rpc_http_proxy.py"
        self._add_program("build/bin/nvmf_tgt", BINARY, "-r", rpc_socket)
        self._add_program("build/bin/lvol_check", BINARY.with_name("lvol_check"))
        self._add_program("scripts/rpc.py", sys.executable, RPC_SCRIPT, "-s", rpc_socket)
        self._add_program("scripts/rpc_http_proxy.py", sys.executable, proxy, "-s", rpc_socket)
        self._add_program(
            "scripts/setup.sh", "env", f"WEFT_SETUP_ROOT={directory}", ROOT / "scripts/setup.sh"
        )
        self.copy(ROOT / "examples/ram-disk.json", "examples/ram-disk.json")

    def _write(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def _add_program(self, name: str, *command: object) -> None:
        self._write(name, f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n').chmod(0o755)

    def _localize(self, text: str) -> str:
        pattern = "|".join(rf"(?<!\w){re.escape(old)}\b" for old in self._substitutes)
        return re.sub(pattern, lambda match: self._substitutes[match.group()], text)

    def copy(self, source: Path, name: str) -> None:
        self._write(name, self._localize(source.read_text()))

    def follow(
        self, page: str, having: Collection[str] = (), before: Collection[str] = (), after: str = ""
    ) -> None:
        """Runs, in one shell, `before` and the page's blocks whose needs are met; and `after` in any case."""
        blocks = [block for block in shell_blocks(page) if block.need is None or block.need in having]
        assert {block.need for block in blocks} >= set(having), f"{page} needs less than {having}"
        blocks = [Block("set-up", text + "\n") for text in before] + blocks
        script = [PROLOGUE, f"after() {{ {after or ':'}; }}", *map(self._script, blocks), "finish"]
        log = self.directory / "log"
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["bash", self._write("guide.sh", "\n".join(script))],
                cwd=self.directory,
                env=os.environ | {"PATH": PATH, "no_proxy": "*"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as shell,
        ):
            try:
                status = shell.wait(max(2 * DEADLINE, 180))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                print(log.read_text(errors="replace"))  # pytest shows this only when the test has failed
        places = re.findall(r"^=== (.*)", log.read_text(errors="replace"), re.MULTILINE)
        assert status == 0, f"exit status {status} in {places[-1:]}"
        assert places[-1] == "the end", f"the shell left at {places[-1]}"

    def _script(self, block: Block) -> str:
        """Also waits for what the block starts in the background, as a reader would."""
        text = self._localize(block.text)
        words = " ".join(word for line in _lines(text) for word in line)
        assert not re.search(r"&&|\|\|", words), f"{block.place}: the shell would overlook a failure"
        for path in re.findall(r"(?<![^ =])/[\w/.-]+", words):
            assert Path(path).is_relative_to(self.directory), f"{block.place}: {path} is not the test's own"
        for address in re.findall(r"\b\d+\.\d+\.\d+\.\d+\b", words):
            assert address.startswith(self._own_networks), f"{block.place}: {address} is not the test's own"

        for host in re.findall(r"://([^/: ]+)", words):
            assert host.startswith("127."), f"{block.place}: {host} is not the test's own"

        script = f"echo; echo '=== {block.place}'\n{text}"
        for program, *args in (line for line in _lines(text) if line[-1] == "&"):
            script += 'started=("$!" "${started[@]}")\n'
            if program.endswith("rpc_http_proxy.py"):
                script += f"await : '</dev/tcp/{args[0]}/{args[1]}'\n"
            else:
                script += f"await test -S {args[args.index('-r') + 1] if '-r' in args else 'rpc.sock'}\n"
        return script


# Whatever was started in the background must still be running at the end, or have stopped in good order.
PROLOGUE = """
set -euo pipefail
started=()
await() { until eval "$*" 2>/dev/null; do kill -0 "$!"; sleep 0.02; done; }
finish() {
    echo; echo '=== stopping'
    trap - EXIT
    after
    for pid in "${started[@]}"; do
        if [[ " $(jobs -pr | xargs) " == *" $pid "* ]]; then kill "$pid"; fi
        wait "$pid"
    done
    echo '=== the end'
}
trap 'set +e; after' EXIT
"""


@contextmanager
def checkout(networks: dict[str, str] = NETWORKS) -> Iterator[Checkout]:
    """`networks` replaces the examples' addresses. Only a guest, which has no NIC, may go beyond loopback."""
    with ExitStack() as stack:
        ports = {}
        for port in PORTS:  # held as in Daemon.free_port()
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            ports[port] = holder.getsockname()[1]
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-"))
        yield Checkout(Path(directory), ports, networks)


# Checking without running ----------------------------------------------------------------------------------


def _lines(text: str) -> Iterator[list[str]]:
    """The words of each line. Operators are words too."""
    for line in text.replace("\\\n", "").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        if words := list(lexer):
            yield words


def _commands(text: str, variables: dict[str, str]) -> Iterator[list[str]]:
    """Each program with its arguments, without sudo and redirections. Assignments go into `variables`."""
    for line in _lines(text):
        command: list[str] = []
        words = iter([*line, ";"])
        for word in words:
            if word in (">", "<", ">>"):
                next(words)
            elif not word.strip("&|;()"):
                if command:
                    yield command
                command = []
            elif not command and (assignment := re.fullmatch(r"(\w+)=(.*)", word)):
                variables[assignment[1]] = assignment[2]
            elif command or word != "sudo":
                command.append(Template(word).safe_substitute(variables))


def _run(*command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PATH": PATH},
        timeout=DEADLINE,
        check=False,
    )


def _unknown_flags(args: list[str], *help_command: str | Path) -> str:
    known = re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", _run(*help_command).stdout)
    flags = [arg.partition("=")[0] for arg in args if re.match(r"--?[A-Za-z]", arg)]
    if not known:
        return "it has no help"
    return ", ".join(f"there is no flag {flag}" for flag in flags if flag not in known)


def _problem(program: str, *args: str) -> str:
    if undefined := re.findall(r"\$\w+", " ".join(args)):
        return f"the page has not set {undefined}"
    if program in ("scripts/rpc.py", "weft-rpc"):
        result = _run(sys.executable, RPC_SCRIPT, "--dry-run", *args)
        return result.stdout if result.returncode and "has no dry run" not in result.stdout else ""
    if program == "build/bin/nvmf_tgt":
        result = _run(BINARY, *args, "--help")  # which reads every flag first, and then starts nothing
        return result.stdout if result.returncode else ""
    if program.startswith("build/bin/"):
        return _unknown_flags(list(args), BINARY.with_name(Path(program).name), "--help")
    if program == "nvme":
        if not re.search(rf"^  {args[0]} ", _run("nvme", "help").stdout, re.MULTILINE):
            return "nvme-cli has no such command"
        return _unknown_flags(list(args), "nvme", args[0], "--help")
    if "/" in program:
        program = program.replace("/usr/share/weft/", "package/")
        if not os.access(ROOT / program, os.X_OK):
            return "there is no such script"
        script = (ROOT / program).read_text()
        return ", ".join(f"it does not mention {arg}" for arg in args if arg not in script)
    return "" if program in UNCHECKED else "the test does not know this program"


def problems(blocks: list[Block]) -> list[str]:
    """What is wrong in those of a page's blocks that have a need."""
    found = []
    variables: dict[str, str] = {}
    for block in blocks:
        commands = list(_commands(block.text, variables))
        if block.need in (None, "tlshd"):  # the second needs a newer nvme-cli, and a guest runs it
            continue
        if complaint := _run("bash", "-n", stdin=block.text).stdout:
            found.append(f"{block.place}: {complaint}")
        for command in commands:
            if problem := _problem(*command):
                found.append(f"{block.place}: {shlex.join(command)}: {problem}")
    return found
