# `make bench-upgrade` prints the figures of upgrades and balancing in doc/performance.md. Part of the Makefile.

.PHONY: bench-upgrade

bench-upgrade: $(BUILD)/bin/nvmf_tgt $(BUILD)/bin/nvme_perf
	@WEFT_TGT=$< PYTHONPATH=test/e2e python3 test/bench/upgrade.py $(BENCH_ARGS)
