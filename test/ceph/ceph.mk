# Ceph bdevs against a real cluster, and their benchmark, which takes BENCH_ARGS. Part of the Makefile.

ifeq ($(WITH_RBD),yes)
GUEST_TESTS += test-ceph
endif

.PHONY: test-ceph bench-ceph

# ASan can pass on Ceph's exceptions only if the C++ library was there from the start.
CEPH_PRELOAD_asan := LD_PRELOAD=libstdc++.so.6

test-ceph: $(BUILD)/bin/nvmf_tgt $(PYTEST)
	$(CEPH_PRELOAD_$(SANITIZER)) WEFT_TGT=$< test/vm/with-netns $(PYTEST) test/ceph --maxfail=5 \
		-o faulthandler_timeout=600 -o faulthandler_exit_on_timeout=true $(PYTEST_ARGS)

bench-ceph: all $(PYTEST)
	@WEFT_TGT=$(BUILD)/bin/nvmf_tgt PYTHONPATH=test/e2e test/vm/with-netns $(VENV)/bin/python \
		test/ceph/beside_fio.py $(BENCH_ARGS)
