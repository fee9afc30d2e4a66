"""make install, to a prefix other than the configured one."""

import ast
import os
import re
import subprocess

import pytest

from daemon import ROOT
from main_job import run
from test_links import links, resolves
from tools import BUILD

PREFIX = "/opt/weft-1"
PROGRAMS = {
    "nvmf_tgt": 8,
    "nvme_perf": 1,
    "nvme_identify": 1,
    "lvol_check": 8,
    "weft-rpc": 1,
    "weft-rpc-http-proxy": 8,
    "weft-setup": 8,
}

CHECKOUT_NAME = r"\brpc\.py|\brpc_http_proxy\.py|\bsetup\.sh|\bbuild/(?:bin|lib)\b"
# Where such a name is right in an installation too: it is SPDK's, or the command is for a checkout.
RIGHTFUL = r"SPDK's `?rpc\.py|^rpc\.py save_config >target\.json$|/opt/spdk/\S+|^make bench .*|^complete .*"

HEADER = r"[\w/]+\.h\b"
SYSTEM_HEADER = r"#include <(?!weft/).*>"


def make_install(*variables):
    # By the name that the objects were built under, and apart from the make that runs the tests.
    build = BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else BUILD
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    command = ["make", "-s", "-C", ROOT, f"BUILD={build}", "install", *variables]
    return subprocess.run(command, env=environment, umask=0o077, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage") / "it's here"
    result = make_install(f"DESTDIR={stage}", f"PREFIX={PREFIX}")
    assert result.returncode == 0, result.stderr
    assert {path.name for path in stage.iterdir()} == {"opt"}
    return stage / PREFIX[1:]


def test_everyone_can_read_it_whatever_the_umask(prefix):
    assert {path.stat().st_mode & 0o777 for path in prefix.rglob("*")} == {0o644, 0o755}


def test_the_prefix_is_written_without_the_stage(prefix):
    assert f"ExecStart={PREFIX}/bin/nvmf_tgt " in (prefix / "lib/systemd/system/weft.service").read_text()
    flags = run("pkg-config", "--cflags", "--libs", "weft", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig").split()
    assert {f"-I{PREFIX}/include", f"-L{PREFIX}/lib", "-lweft"} <= set(flags)


def test_every_header_is_there_and_stands_alone(prefix):
    command = ["cc", "-fsyntax-only", "-Wall", "-Werror", "-I", prefix / "include", "-x", "c", "-"]
    for header in (ROOT / "include").rglob("*.h"):
        assert (prefix / header.relative_to(ROOT)).exists()
        run(*command, stdin=f"#include <{header.relative_to(ROOT / 'include')}>")


def mentions_of_headers(prefix):
    """For each installed header, those that it includes or speaks of, but for the system's."""
    include = prefix / "include"
    return {
        str(header.relative_to(include)): set(
            re.findall(HEADER, re.sub(SYSTEM_HEADER, "", header.read_text()))
        )
        for header in include.rglob("*.h")
    }


def test_no_header_mentions_one_that_is_not_installed(prefix):
    mentions = mentions_of_headers(prefix)
    assert "weft/uuid.h" in mentions["weft/host.h"]
    assert {(header, other) for header in mentions for other in mentions[header] - set(mentions)} == set()


def test_each_header_is_named_by_the_docs_or_included_by_one_that_is(prefix):
    include = prefix / "include"
    docs = "".join(page.read_text() for page in (prefix / "share/doc/weft").rglob("*.md"))
    installed = {str(header.relative_to(include)) for header in include.rglob("*.h")}
    source = "".join(f"#include <{header}>\n" for header in installed if header in docs)
    reached = run("cc", "-M", "-I", include, "-x", "c", "-", stdin=source)
    assert {header for header in installed if f"/include/{header}" not in reached} == set()


def test_each_program_has_a_version_completion_and_a_manual_with_all_its_flags(prefix):
    assert {path.name for path in (prefix / "bin").iterdir()} == set(PROGRAMS)
    assert len({run(prefix / "bin" / name, "--version") for name in PROGRAMS}) == 1
    for name, section in PROGRAMS.items():
        assert name in run(
            "bash", "-c", '. "$0" && complete', prefix / "share/bash-completion/completions" / name
        )
        flags = re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", run(prefix / "bin" / name, "--help"), re.MULTILINE)
        manual = (prefix / f"share/man/man{section}/{name}.{section}").read_text().replace(r"\-", "-")
        items = re.findall(r"^\.TP\n\\fB(.*?)\\fR", manual, re.MULTILINE)
        assert "--help" in flags and set(flags) <= set(" ".join(items).split())


def text_for_users(path):
    """Of a script, that is what it may print, and not its comments."""
    text = path.read_text(errors="replace")
    if path.suffix == ".py":
        nodes = list(ast.walk(ast.parse(text)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        return "\n".join(str(node.value) for node in constants)
    if path.suffix == ".sh":
        return re.sub(r"(?:^|\s)# .*", "", text)
    if text.startswith(("\x7fELF", "!<arch>")):
        return run("strings", "--data", path)
    return text


def test_no_page_help_or_message_names_a_command_of_the_checkout(prefix):
    """package/installed_names.py changes pages. A program's own messages must say weft-rpc or weft-setup."""
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    found = [
        f"{path.relative_to(prefix)}: {line}"
        for path in files
        for line in text_for_users(path).splitlines()
        if re.search(CHECKOUT_NAME, re.sub(RIGHTFUL, "", line))
    ]
    assert not found, "\n".join(found)


def test_the_manual_names_what_is_installed_and_leaves_spdks_commands_alone(prefix):
    manual = prefix / "share/doc/weft"
    pages = list(manual.rglob("*.md"))
    text = "".join(page.read_text() for page in pages)
    assert f"\nnvmf_tgt -m 0x3 -c {PREFIX}/share/doc/weft/examples/ram-disk.json &\n" in text
    assert f"\nioengine={PREFIX}/lib/weft/weft_nvme.so\n" in text
    assert "\nweft-rpc status\n" in text and "\nweft-setup status\n" in text
    assert "SPDK's `rpc.py`" in text and "\nrpc.py save_config" in text and "/opt/spdk/build/bin/" in text
    assert "In a checkout, `" not in text
    named = re.findall(rf"{PREFIX}/(share/[\w/.-]*\w)", text)
    assert [path for path in named if not (prefix / path).exists()] == []
    assert [(page.name, link) for page in pages for link in links(page) if not resolves(link, page)] == []


def test_a_checkout_has_the_commands_that_messages_name():
    for name in "weft-rpc", "weft-setup":
        assert run(BUILD / "bin" / name, "--help").split("\n")[0].count(name) == 1


def test_a_prefix_that_the_unit_could_not_hold_is_refused(tmp_path):
    result = make_install(f"DESTDIR={tmp_path}", "PREFIX=/my programs")
    assert result.returncode and "without spaces" in result.stderr
    assert not list(tmp_path.iterdir())
