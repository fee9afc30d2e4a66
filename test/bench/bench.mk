# The benchmarks of doc/measuring.md, and their test; part of the Makefile. They take BENCH_ARGS.

SCALING_SOURCES := $(wildcard test/bench/scaling/*.c)
SCALING := $(BUILD)/test/scaling
SOURCES += $(SCALING_SOURCES)
TESTS += test-bench

.PHONY: bench bench-volumes bench-mirrors bench-scaling test-bench
objects: $(call objects,$(SCALING_SOURCES))

$(SCALING): $(call objects,$(SCALING_SOURCES) $(FLAG_SOURCES)) $(LIBRARY)
	$(call say,LINK) $(CC) $(LINK_FLAGS) $^ $(LIBS) -o $@

# The tests' Python has matplotlib. The system's will do without it, but draws no plots.
bench: all
	@$(or $(wildcard $(VENV)/bin/python),python3) test/bench/bench.py --build $(BUILD) $(BENCH_ARGS)

bench-volumes: all
	@python3 test/bench/volumes_bench.py --build $(BUILD) $(BENCH_ARGS)

bench-mirrors: all
	@python3 test/bench/mirrors_bench.py --build $(BUILD) $(BENCH_ARGS)

bench-scaling: $(SCALING)
	@$< $(BENCH_ARGS)

test-bench: all $(SCALING) $(PYTEST)
	WEFT_TGT=$(BUILD)/bin/nvmf_tgt $(PYTEST) test/bench $(PYTEST_ARGS)
