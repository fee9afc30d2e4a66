#!/usr/bin/env python3
"""Rejects an #include that goes against the layering. Takes the top of the source tree, by default ours."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each layer stands on. It may also use whatever those stand on.
BELOW = {
    "spec": [],
    "util": ["spec"],
    "handover": ["util"],
    "env": ["handover"],
    "crypto": ["handover"],
    "wire": ["crypto"],
    "rpc": ["handover"],
    "reactor": ["env"],
    "sock": ["env", "crypto"],
    "rdma": ["env"],
    "host": ["wire", "sock", "rdma"],
    "bdev": ["reactor", "crypto"],
    "bdev/nvme": ["bdev", "host"],
    "target": ["bdev", "wire", "sock", "rdma"],
    "mgmt": ["rpc", "target", "bdev/nvme"],
    "app": ["mgmt"],
}

# The parts of a layer, in order: each may include only itself and those before it. A part is one or more
# names with spaces between. "io" stands for the folder io/, io.c and io.h, unless "io.h" is named apart.
PARTS: dict[str, list[str]] = {
    "target": [
        "target.h",
        "stats",
        "queue",
        "subsystem",
        "io",
        "admin",
        "dispatch",
        "handover",
        "balance",
        "tcp",
        "rdma",
        "dry_run target.c",
    ],
    "mgmt": [
        "schema",
        "generated",
        "model",
        "system",
        "bdev",
        "nvmf",
        "backup",
        "metrics",
        "config",
        "compat",
        "apply",
        "state",
        "handover",
        "mgmt",
    ],
    "bdev/nvme": [
        "nvme.h discovery.h",
        "ctrlr",
        "options",
        "command",
        "scan",
        "notes",
        "queue channel path_stats.h",
        "link",
        "disk balance path_stats.c",
        "path",
        "path_thread",
        "request",
        "inherit",
        "attach",
        "hotplug",
        "listing",
        "discovered",
        "discovery_thread",
        "discovery.c",
        "discovery_notes",
        "detach",
        "predecessor",
        "handover",
    ],
}

# Headers in include/weft that do not begin with their layer's name.
PUBLIC_HEADERS = {
    "util": ["address", "error", "list", "uuid", "version"],
    "env": ["memory", "waitset"],
    "crypto": ["secret"],
}

# Other projects' headers, and the only places that may include them.
CONFINED = {
    "rte_": ("lib/env/huge_dpdk.c",),
    "librbd": ("lib/bdev/rbd/",),
    "intel-ipsec-mb": ("lib/crypto/gcm_ipsec_mb.c",),
    "gcrypt": ("lib/crypto/xts_gcrypt.c",),
    "cJSON": ("lib/rpc/", "lib/mgmt/"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str | None:
    """`path` is relative to the top of the tree."""
    if path.is_relative_to("app"):
        return "app"
    if path.is_relative_to("include/weft"):
        name = Path(path.parts[2]).stem
        layer = next((layer for layer, names in PUBLIC_HEADERS.items() if name in names), name.split("_")[0])
        return layer if layer in BELOW else None
    return max((layer for layer in BELOW if path.is_relative_to(f"lib/{layer}")), key=len, default=None)


def may_use(layer: str, other: str | None) -> bool:
    return layer == other or any(may_use(lower, other) for lower in BELOW[layer])


def part_of(path: Path, layer: str) -> int | None:
    """Its place in PARTS. None for a file that no part names, or that is outside the layer's folder."""
    if not path.is_relative_to(f"lib/{layer}"):
        return None
    first = Path(path.relative_to(f"lib/{layer}").parts[0])
    places = {name: place for place, part in enumerate(PARTS.get(layer, [])) for name in part.split()}
    return places.get(first.name, places.get(first.stem))


def find_header(root: Path, source: Path, name: str) -> Path | None:
    """None for a header that is not ours."""
    for directory in (source.parent, "include", "lib"):
        header = (root / directory / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header.relative_to(root)
    return None


def check_include(root: Path, source: Path, layer: str, name: str) -> Iterator[str]:
    header = find_header(root, source, name)
    if header and not may_use(layer, layer_of(header)):
        yield f"{layer} may not include {header}"
    elif header and layer_of(header) == layer:
        ours, theirs = part_of(source, layer), part_of(header, layer)
        if ours is not None and theirs is not None and theirs > ours:
            yield f"{layer}'s part '{PARTS[layer][ours]}' comes before {header}, and may not include it"
    for prefix, places in CONFINED.items():
        if Path(name).name.startswith(prefix) and not str(source).startswith(places):
            yield f"only {' and '.join(places)} may include {name}"


def check_file(root: Path, source: Path) -> Iterator[str]:
    layer = layer_of(source)
    if not layer:
        yield f"{source}: is in no layer: add one to {Path(__file__).name}"
        return
    if layer in PARTS and source.is_relative_to("lib") and part_of(source, layer) is None:
        yield f"{source}: is in no part of {layer}: add it to PARTS in {Path(__file__).name}"
    for number, line in enumerate((root / source).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            for problem in check_include(root, source, layer, match[1]):
                yield f"{source}:{number}: {problem}"


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1]).resolve()
    sources = sorted(path for top in ("app", "include", "lib") for path in (root / top).rglob("*.[ch]"))
    problems = [problem for source in sources for problem in check_file(root, source.relative_to(root))]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
