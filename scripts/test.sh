#!/bin/bash
# Installs what the tests need, then runs the linters and every test.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh --tests
[[ -f build/config.mk ]] || ./configure --with-fio=build/fio/source
make lint
make test
