# The power-cut simulations: see doc/contributing.md. Part of the Makefile. Each directory here makes one.

CRASH_KINDS ?= store mirror
CRASH := $(BUILD)/test/crash
CRASH_PROGRAMS := $(CRASH)-store $(CRASH)-mirror
crash_sources = $(wildcard test/crash/*.c test/crash/$(1)/*.c) \
	$(patsubst %,test/sim/%.c,descriptors engine fiber heap log main threads)
crash_wrapped = $(shell sed -n 's/^SIM_WRAP.[^,]*, \([a-z_]*\),.*/\1/p' $(call crash_sources,$(1)))
SOURCES += $(wildcard test/crash/*.c test/crash/*/*.c)
TESTS += test-crash
ASAN_TESTS += test-crash
COVERAGE_TESTS += test-crash

.PHONY: test-crash soak-crash crash-bugs

soak: soak-crash

# As in test/sim/sim.mk, whose configuration this shares.
ifneq ($(if $(TEST_LDFLAGS),,$(filter -flto%,$(MODE_FLAGS))),)
test-crash soak-crash crash-bugs:
	+@$(call in_variant,sim,$@)
else
build-tests: $(CRASH_PROGRAMS)

crash_link = $(call say,LINK) $(CC) $(LINK_FLAGS) $(TEST_LDFLAGS) \
	$(patsubst %,-Wl$(comma)--wrap=%,$(call crash_wrapped,$*)) $(filter %.o,$^) $(LIBRARY) $(LIBS) -o $@

$(CRASH_PROGRAMS): $(CRASH)-%: $$(call objects,$$(call crash_sources,$$*)) $(LIBRARY)
	$(crash_link)

$(CRASH_PROGRAMS:=-planted.o): %.o: %.c FORCE
	$(call say,CC) $(CC) $(call compile_flags,lib/$<) -w -c $< -o $@

$(CRASH_PROGRAMS:=-planted): $(CRASH)-%-planted: $(CRASH)-%-planted.o $$(call objects,$$(call crash_sources,$$*)) $(LIBRARY)
	$(crash_link)

CRASH_SEEDS_store_none := 1-500
CRASH_SEEDS_store_asan := 501-590
CRASH_SEEDS_mirror_none := 1-1000
CRASH_SEEDS_mirror_asan := 1001-1120

test-crash: $(CRASH_KINDS:%=test-crash-%)
soak-crash: $(CRASH_KINDS:%=soak-crash-%)
crash-bugs: $(CRASH_KINDS:%=crash-bugs-%)

# A story must depend neither on the process nor on the stories before it.
test-crash-%: $(CRASH)-% FORCE
	$< $(or $(SEEDS),$(CRASH_SEEDS_$*_$(SANITIZER)),1-50)
	$< --hashes 1-10 >$<.hashes
	$< --hashes --backwards 1-10 | tac | diff $<.hashes -

soak-crash-%: $(CRASH)-% FORCE
	$< --events $(or $(SEEDS),1-5000)

crash-bugs-%: $(CRASH)-% FORCE
	+PYTHONPATH=test/sim test/crash/$*_bugs.py $(BUILD) $(or $(SEEDS),1-5000)
endif
