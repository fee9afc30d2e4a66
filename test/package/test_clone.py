"""The clone that `make build-clone` has built."""

import tempfile
from pathlib import Path

from daemon import ROOT
from main_job import export_and_verify, free_port, run, serving
from tools import BUILD

CLONE = (BUILD / "clone").resolve()


def test_the_main_job_runs_from_a_clone():
    assert not CLONE.is_relative_to(ROOT)
    with tempfile.TemporaryDirectory(prefix="weft-") as directory, free_port() as port:
        socket = f"{directory}/rpc.sock"
        with serving([CLONE / "build/bin/nvmf_tgt", "-r", socket]):
            rpc = [CLONE / "scripts/rpc.py", "-s", socket]
            export_and_verify(rpc, [CLONE / "build/bin/nvme_perf"], port, Path(directory, "disk"))


def test_a_clone_knows_its_commit_and_stays_clean():
    commit = run("git", "-C", CLONE, "rev-parse", "HEAD")[:12]
    for program in "build/bin/nvmf_tgt", "scripts/rpc.py":
        assert run(CLONE / program, "--version").endswith(f" (commit {commit})\n")
    assert run("git", "-C", CLONE, "status", "--porcelain") == ""
