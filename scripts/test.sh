#!/bin/bash
# Installs what the tests need, then runs the linters and every test.
set -euo pipefail
cd "$(dirname "$0")/.."

timeout --foreground --verbose 15m scripts/install-deps.sh --tests
[[ -f build/config.mk ]] || ./configure --enable-werror --with-fio=build/fio/source
exec make check
