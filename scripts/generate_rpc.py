#!/usr/bin/env python3
"""Writes what follows from lib/mgmt/schema: the C tables, and the reference in doc/rpc.md."""

import argparse
import sys
from pathlib import Path

from weft_rpc import emit_c, emit_reference
from weft_rpc.schema import Schema

ROOT = Path(__file__).resolve().parents[1]


def outputs() -> dict[Path, str]:
    schema = Schema()
    page = ROOT / "doc/rpc.md"
    prose = page.read_text(encoding="utf-8").partition(emit_reference.MARKER)[0]
    return {
        ROOT / "lib/mgmt/generated/methods.h": emit_c.header(schema),
        ROOT / "lib/mgmt/generated/methods.c": emit_c.source(schema),
        page: prose + emit_reference.reference(schema),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if anything is out of date"
    )
    check = parser.parse_args().check
    status = 0
    for path, text in outputs().items():
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if check:
            print(f"{path.relative_to(ROOT)} is out of date: run scripts/generate_rpc.py", file=sys.stderr)
            status = 1
        else:
            path.write_text(text, encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())
