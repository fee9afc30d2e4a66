#!/usr/bin/env python3
"""Configures a running nvmf_tgt, with the commands and flags of SPDK's rpc.py. See --help and doc/rpc.md."""

import sys

from weft_rpc.cli import main

if __name__ == "__main__":
    sys.exit(main())
