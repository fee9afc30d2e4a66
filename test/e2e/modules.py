"""Builds bdev modules."""

import subprocess

from daemon import ROOT

EXAMPLE = ROOT / "examples/bdev_module/chunks.c"
PROBE = ROOT / "test/modules/probe.c"


def build(source, directory, *flags, include=ROOT / "include"):
    module = directory / f"{source.stem}.so"
    options = [
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-Wl,--no-undefined",
        "-D_GNU_SOURCE",
        f"-I{include}",
    ]
    subprocess.run(["cc", *options, *flags, source, "-o", module], check=True)
    return module
