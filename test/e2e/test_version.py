"""What the programs say of their source."""

import os
import shutil
import subprocess

import pytest

from daemon import ROOT
from tools import run

pytestmark = pytest.mark.once


def version(tree, form="text"):
    return subprocess.check_output([tree / "scripts/version.sh", form], text=True).strip()


def git(tree, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", "-C", tree, *identity, *args], env=environment, text=True).strip()


def unpack_archive(repository, destination):
    git(repository, "archive", "-o", repository.parent / "weft.tar", "HEAD")
    destination.mkdir()
    subprocess.run(["tar", "-C", destination, "-xf", repository.parent / "weft.tar"], check=True)
    return destination


@pytest.fixture
def tree(tmp_path):
    tree = tmp_path / "tree"
    for directory in "scripts", "package", "include/weft", "lib":
        (tree / directory).mkdir(parents=True)
    for name in "scripts/version.sh", ".gitattributes":
        shutil.copy(ROOT / name, tree / name)
    (tree / "package/archived-commit").write_text("$Format:%H %ct %D$\n")
    (tree / "include/weft/version.h").write_text('#define WEFT_VERSION "1.2.3"\n')
    return tree


def test_the_version_follows_the_source(tree):
    assert version(tree) == "1.2.3-dev (commit unknown)"
    git(tree, "init", "-q")
    git(tree, "add", ".")
    git(tree, "commit", "-qm", "first")
    commit = git(tree, "rev-parse", "HEAD")[:12]
    git(tree, "tag", "v1.2.30")
    assert version(tree) == f"1.2.3-dev (commit {commit})"
    before_release = version(tree, "debian")
    inner = unpack_archive(tree, tree / "inside")
    assert version(inner) == f"1.2.3-dev (archive of commit {commit})"

    git(tree, "tag", "v1.2.3")
    assert (version(tree), version(tree, "debian")) == (f"1.2.3 (commit {commit})", "1.2.3")
    subprocess.run(["dpkg", "--compare-versions", before_release, "lt", "1.2.3"], check=True)
    assert version(unpack_archive(tree, tree.parent / "release")) == f"1.2.3 (archive of commit {commit})"

    (tree / "lib/new.c").touch()
    assert version(tree) == f"1.2.3-dev (commit {commit}, dirty)"
    (tree / "lib/new.c").unlink()
    (tree / ".gitattributes").write_text("")
    assert version(tree) == f"1.2.3-dev (commit {commit}, dirty)"


def test_the_programs_agree(daemon):
    reply = daemon.rpc("spdk_get_version")
    for program in "nvmf_tgt", "nvme_perf", "nvme_identify", "lvol_check":
        assert run(f"bin/{program}", "--version").stdout == reply["version"] + "\n"
    assert reply["version"].startswith("weft {major}.{minor}.{patch}{suffix} (".format(**reply["fields"]))
    assert f"commit {reply['fields'].get('commit', 'unknown')}" in reply["version"]
