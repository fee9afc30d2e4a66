# Ceph bdevs against a real cluster, and their benchmarks, which take BENCH_ARGS. Part of the Makefile.

ifeq ($(WITH_RBD),yes)
GUEST_TESTS += test-ceph
SOURCES += test/ceph/lost_notifies.c
objects: $(call objects,test/ceph/lost_notifies.c)
endif

.PHONY: test-ceph soak-ceph bench-ceph bench-ceph-upgrade

# The tests mostly wait for gateways to be fenced. Each job has a cluster of its own.
CEPH_JOBS ?= 4

# ASan can pass on Ceph's exceptions only if the C++ library was there from the start.
CEPH_PRELOAD_asan := LD_PRELOAD=libstdc++.so.6

$(BUILD)/test/lost_notifies.so: test/ceph/lost_notifies.c
	@mkdir -p $(@D)
	$(call say,CC) $(CC) -shared -fPIC -D_GNU_SOURCE $< -o $@ -Wl,--no-as-needed -lrbd -lrados

test-ceph: $(BUILD)/bin/nvmf_tgt $(BUILD)/test/lost_notifies.so $(PYTEST)
	$(CEPH_PRELOAD_$(SANITIZER)) WEFT_TGT=$< test/vm/with-netns $(PYTEST) test/ceph \
		-n $(CEPH_JOBS) --dist=worksteal --maxfail=5 \
		-o faulthandler_timeout=600 -o faulthandler_exit_on_timeout=true $(PYTEST_ARGS)

soak-ceph: $(BUILD)/bin/nvmf_tgt $(PYTEST)
	$(CEPH_PRELOAD_$(SANITIZER)) SOAK_SECONDS=$(SOAK_SECONDS) SOAK_SEED=$(SOAK_SEED) WEFT_TGT=$< test/vm/with-netns \
		$(PYTEST) --capture=no --tb=short test/ceph/test_random_faults.py

bench-ceph: all $(PYTEST)
	@WEFT_TGT=$(BUILD)/bin/nvmf_tgt PYTHONPATH=test/e2e test/vm/with-netns $(VENV)/bin/python \
		test/ceph/beside_fio.py $(BENCH_ARGS)

bench-ceph-upgrade: $(BUILD)/bin/nvmf_tgt $(PYTEST)
	@WEFT_TGT=$< PYTHONPATH=test/e2e test/vm/with-netns $(VENV)/bin/python test/ceph/upgrade_pause.py $(BENCH_ARGS)
