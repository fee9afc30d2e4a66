#!/usr/bin/env python3
"""Measures mirrors, moves and encryption. See --help and doc/measuring.md."""

import sys
from pathlib import Path

if __name__ == "__main__":
    ROOT = Path(__file__).resolve().parents[2]
    sys.path += [str(ROOT / "scripts"), str(ROOT / "test/e2e")]  # for the RPC client, and SPDK's format

    from weft_bench.mirrors.cli import main

    sys.exit(main())
