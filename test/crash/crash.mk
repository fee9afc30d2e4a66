# The power-cut simulation of volume stores: see doc/contributing.md. Part of the Makefile.

CRASH := $(BUILD)/test/crash
CRASH_OWN_SOURCES := $(wildcard test/crash/*.c)
CRASH_SOURCES := $(CRASH_OWN_SOURCES) $(patsubst %,test/sim/%.c,descriptors engine fiber heap log main threads)
CRASH_WRAPPED = $(shell sed -n 's/^SIM_WRAP.[^,]*, \([a-z_]*\),.*/\1/p' $(CRASH_SOURCES))
SOURCES += $(CRASH_OWN_SOURCES)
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
build-tests: $(CRASH)

$(CRASH)-planted.o: $(CRASH)-planted.c FORCE
	$(call say,CC) $(CC) $(call compile_flags,lib/$<) -w -c $< -o $@

$(CRASH)-planted: $(CRASH)-planted.o
$(CRASH) $(CRASH)-planted: $(call objects,$(CRASH_SOURCES)) $(LIBRARY)
	$(call say,LINK) $(CC) $(LINK_FLAGS) $(TEST_LDFLAGS) $(CRASH_WRAPPED:%=-Wl$(comma)--wrap=%) \
		$(filter %.o,$^) $(LIBRARY) $(LIBS) -o $@

CRASH_SEEDS_none := 1-500
CRASH_SEEDS_asan := 501-590

# A story must depend neither on the process nor on the stories before it.
test-crash: $(CRASH)
	$< $(or $(SEEDS),$(CRASH_SEEDS_$(SANITIZER)),1-50)
	$< --hashes 1-10 >$<.hashes
	$< --hashes --backwards 1-10 | tac | diff $<.hashes -

# About five power cuts for each seed.
soak-crash: $(CRASH)
	$< --events $(or $(SEEDS),1-5000)

crash-bugs: $(CRASH)
	+PYTHONPATH=test/sim test/crash/crash_bugs.py $(BUILD) $(or $(SEEDS),1-5000)
endif
