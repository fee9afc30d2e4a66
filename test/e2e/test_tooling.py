"""The configure script and the layer check."""

import os
import subprocess

import pytest

from daemon import ROOT


def run(*command, **environment):
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


def test_configure_names_every_missing_package(tmp_path):
    nothing = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    result = run(ROOT / "configure", f"--build-dir={tmp_path}", "--without-cunit", **nothing)
    assert result.returncode == 1
    packages = [line.split()[0] for line in result.stderr.splitlines()[1:]]
    assert {"libcjson-dev", "libisal-dev", "uuid-dev", "libdpdk-dev"} <= set(packages)
    assert "libcunit1-dev" not in packages
    assert not (tmp_path / "config.mk").exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--bogus"], "unknown option --bogus"),
        (["--without-bogus"], "the optional parts are"),
        (["--prefix"], "needs a directory"),
        (["--enable-asan", "--enable-tsan"], "exclude each other"),
        (["CC=false"], "cannot build a program"),
    ],
)
def test_configure_explains_a_mistake(tmp_path, args, message):
    result = run(ROOT / "configure", f"--build-dir={tmp_path}", *args)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("source", "include", "problem"),
    [
        ("lib/target/a.c", '"weft/reactor.h"', None),
        ("lib/bdev/nvme/a.c", '"host/ctrlr.h"', None),
        ("lib/mgmt/a.c", "<cjson/cJSON.h>", None),
        ("lib/host/a.c", '"weft/reactor.h"', "host may not include include/weft/reactor.h"),
        ("lib/target/a.c", '"../host/ctrlr.h"', "target may not include lib/host/ctrlr.h"),
        ("include/weft/bdev.h", '"host/ctrlr.h"', "bdev may not include"),
        ("lib/target/a.c", "<cJSON.h>", "only lib/rpc/ and lib/mgmt/"),
        ("lib/env/a.c", "<rte_eal.h>", "only lib/env/huge_dpdk.c"),
        ("lib/new/a.c", "<stdio.h>", "is in no layer"),
    ],
)
def test_the_layer_check(tmp_path, source, include, problem):
    files = {"include/weft/reactor.h": "", "lib/host/ctrlr.h": "", source: f"#include {include}\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = run(ROOT / "scripts/check_layers.py", tmp_path)
    assert result.returncode == bool(problem)
    assert (problem or "") in result.stderr
