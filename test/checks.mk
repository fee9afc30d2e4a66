# The linters and tests; part of the Makefile. `scripts/install-deps.sh --tests` provides their tools.

VENV ?= $(CURDIR)/build/venv
export WEFT_SPDK_RPC ?= $(VENV)/bin/spdk-rpc:$(CURDIR)/build/venv-spdk-26.5/bin/spdk-rpc
PYTEST := $(VENV)/bin/pytest

C_FILES = $(call find,app examples include lib test,*.[ch])
SHELL_FILES = $(shell grep -rlE '^\#!/bin/(ba)?sh' configure .ci scripts test)
TIDY_STAMPS = $(SOURCES:%.c=$(BUILD)/obj/%.tidy)

# Any test/*/*.mk may add its C files to SOURCES, and its targets to these.
TESTS := unit test-e2e
ASAN_TESTS := unit test-e2e
COVERAGE_TESTS := unit test-e2e

# $(call variant,NAME,CONFIGURE OPTIONS,GOALS): makes the goals in a configuration of their own.
variant = ./configure --build-dir=$(BUILD)/$1 $(FIO_DIR:%=--with-fio=%) $2 && $(MAKE) BUILD=$(BUILD)/$1 $3

LINTERS := lint-format lint-layers lint-schema lint-python lint-shell lint-tidy lint-gcc lint-clang
.PHONY: lint $(LINTERS) format test test-e2e test-asan test-vm

lint: $(LINTERS)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-layers:
	scripts/check_layers.py

lint-schema:
	scripts/generate_rpc.py --check

lint-python: $(PYTEST)
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/ruff format --quiet --diff
	$(VENV)/bin/mypy

lint-shell:
	shellcheck $(SHELL_FILES)

lint-tidy: $$(TIDY_STAMPS)

# Depends on the object, which is remade whenever one of the file's headers changes.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	$(call say,TIDY) clang-tidy --quiet $< -- $(call compile_flags,$<) -fno-caret-diagnostics && touch $@

lint-gcc:
	+@$(call variant,gcc,CC=gcc --enable-werror,-s all objects)

# Also shows that the build works without its optional parts, whose files clang sees in lint-tidy.
lint-clang:
	+@$(call variant,clang,CC=clang --enable-werror --without-dpdk --without-rdma,-s all objects)

format: $(PYTEST)
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format --quiet

# One after another, so that their output does not mix and they do not compete for CPUs.
test:
	@$(MAKE) $(TESTS)
	@$(MAKE) test-asan
	@$(MAKE) test-vm
	@$(MAKE) test-vm-pcie

test-e2e: all $(PYTEST)
	WEFT_TGT=$(BUILD)/bin/nvmf_tgt $(PYTEST) test/e2e $(PYTEST_ARGS)

test-asan:
	+@$(call variant,asan,CC=clang --enable-asan CFLAGS=-fsanitize=fuzzer-no-link,$(ASAN_TESTS))

test-vm: all $(PYTEST)
	test/vm/vm-run --out $(BUILD)/vm --timeout 1800 \
		env PATH=/usr/sbin:/usr/bin:/sbin:/bin WEFT_TGT=$(BUILD)/bin/nvmf_tgt \
		$(PYTEST) --verbose --tb=short test/vm '--ignore-glob=*/test_pcie_*' $(PYTEST_ARGS)

$(PYTEST):
	$(error $@ is missing: run scripts/install-deps.sh --tests)
