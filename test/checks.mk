# The linters and tests; part of the Makefile. `scripts/install-deps.sh --tests` provides their tools.

VENV ?= $(CURDIR)/build/venv
export WEFT_SPDK_RPC ?= $(VENV)/bin/spdk-rpc:$(CURDIR)/build/venv-spdk-26.5/bin/spdk-rpc
export TSAN_OPTIONS ?= suppressions=$(CURDIR)/test/tsan.supp
export UBSAN_OPTIONS ?= print_stacktrace=1
PYTEST := $(VENV)/bin/pytest

# What runs in each build. Any test/*/*.mk may add its targets to these, and its C files to SOURCES.
TESTS := test-e2e unit
ASAN_TESTS := test-e2e unit
TSAN_TESTS := test-e2e unit
COVERAGE_TESTS := test-e2e unit
GUEST_TESTS := test-vm test-vm-pcie test-vm-tls

# $(call in_variant,NAME,GOALS): makes the goals in a configuration of their own.
in_variant = ./configure --build-dir=$(BUILD)/$1 $(VARIANT_$1) && $(MAKE) BUILD=$(BUILD)/$1 $2
WITH_FIO := $(FIO_DIR:%=--with-fio=%)
VARIANT_gcc := CC=gcc --enable-werror $(WITH_FIO)
VARIANT_minimal := CC=clang --enable-werror --enable-debug --without-dpdk --without-rdma --without-rbd --without-cunit \
	--without-ipsec-mb --without-gcrypt
# Line numbers (-g1) are all that the sanitizers need. The fuzzers share the first of these.
VARIANT_asan := CC=clang --enable-asan 'CFLAGS=-g1 -fsanitize=fuzzer-no-link' $(WITH_FIO)
VARIANT_tsan := CC=clang --enable-tsan CFLAGS=-g1
VARIANT_coverage := CC=gcc --enable-debug 'CFLAGS=--coverage -fprofile-update=atomic' $(WITH_FIO)

# Everything ------------------------------------------------------------------------------------------------

# GOAL:MINUTES, the second being a deadline that only a hang should meet. Stages with + get just the CPU time that
# the others leave, which is mostly while the guests run; so they must not be tests that watch a clock.
TEST_STAGES = build-tests:15 test-plain:15 $(GUEST_TESTS:%=%:25) \
	wait:build-asan test-asan:15 wait:build-tsan test-tsan:15 wait:build-clone test-clone:5 \
	+wait:build-tests +build-asan:30 +build-tsan:30 +build-clone:30
run_stages = BUILD=$(BUILD) scripts/run_stages.py $(BUILD)/logs

.PHONY: check test
check: $(PYTEST)
	@$(run_stages) lint-quick:5 $(TEST_STAGES) +lint-slow:30

test: $(PYTEST)
	@$(run_stages) $(TEST_STAGES)

$(PYTEST):
	$(error $@ is missing: run scripts/install-deps.sh --tests)

# Linters ---------------------------------------------------------------------------------------------------

C_FILES = $(call find,app examples include lib test,*.[ch])
SHELL_FILES = $(shell grep -rIlE '^\#!/bin/(ba)?sh' configure .ci package scripts test)
TIDY_STAMPS = $(SOURCES:%.c=$(BUILD)/obj/%.tidy)

QUICK_LINTERS := lint-python lint-format lint-layers lint-schema lint-shell
SLOW_LINTERS := lint-gcc lint-tidy
.PHONY: lint lint-quick lint-slow $(QUICK_LINTERS) $(SLOW_LINTERS) format

lint: lint-quick lint-slow
lint-quick: $(QUICK_LINTERS)
lint-slow: $(SLOW_LINTERS)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-layers:
	scripts/check_layers.py

lint-schema:
	scripts/generate_rpc.py --check

lint-python: $(PYTEST)
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/ruff format --quiet --diff
	$(VENV)/bin/mypy $(call find,package scripts test/bench test/sim test/crash test/fuzz,*.py)

lint-shell:
	shellcheck $(SHELL_FILES)

# This reports clang's own warnings too.
lint-tidy: $$(TIDY_STAMPS)

# Depends on the object, which is remade whenever one of the file's headers changes.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy test/.clang-tidy
	$(call say,TIDY) clang-tidy --quiet $< -- $(filter-out -ffat-lto-objects,$(call compile_flags,$<)) \
		-fno-caret-diagnostics && touch $@

ifeq ($(COMPILER) $(filter -O2 -Werror,$(MODE_FLAGS)),gcc -O2 -Werror)
lint-gcc: all objects
else
lint-gcc:
	+@$(call in_variant,gcc,-s all objects)
endif

format: $(PYTEST)
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format --quiet

# Tests -----------------------------------------------------------------------------------------------------

.PHONY: build-tests build-asan build-tsan test-plain test-asan test-tsan test-e2e coverage

build-tests: all objects $(UNIT_PROGRAMS)

build-asan build-tsan: build-%:
	+@$(call in_variant,$*,-s build-tests)

test-plain: $$(TESTS)

test-asan:
	+@$(call in_variant,asan,$(ASAN_TESTS))

test-tsan:
	+@$(call in_variant,tsan,$(TSAN_TESTS))

# The tests mostly wait, but every daemon runs on the same two CPUs, so more would not help.
E2E_JOBS ?= 4
E2E_SELECTION_asan := -m 'not once'
E2E_SELECTION_tsan := -m 'not once and not no_tsan'

# TSan would otherwise take traffic on any two sockets as ordering the reactors, and miss most races between them.
# It would also keep each process that has handed over alive for a second.
test-e2e: all $(PYTEST)
	TSAN_OPTIONS="io_sync=0 atexit_sleep_ms=0 $$TSAN_OPTIONS" WEFT_TGT=$(BUILD)/bin/nvmf_tgt $(PYTEST) test/e2e \
		-n $(E2E_JOBS) --dist=worksteal --maxfail=10 -o faulthandler_timeout=300 \
		-o faulthandler_exit_on_timeout=true $(E2E_SELECTION_$(SANITIZER)) $(PYTEST_ARGS)

coverage:
	@[ ! -d $(BUILD)/coverage ] || find $(BUILD)/coverage -name '*.gcda' -delete
	+@$(call in_variant,coverage,--keep-going $(COVERAGE_TESTS)); status=$$?; \
		scripts/report_coverage.py $(BUILD)/coverage/obj && exit $$status
