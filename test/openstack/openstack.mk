# OpenStack Cinder's own SPDK driver against the daemon. Part of the Makefile.

GUEST_TESTS += test-cinder
CINDER_PYTEST := $(CURDIR)/build/venv-cinder/bin/pytest

.PHONY: test-cinder

$(CINDER_PYTEST):
	$(error $@ is missing: run scripts/install-deps.sh --tests)

test-cinder: $(BUILD)/bin/nvmf_tgt $(CINDER_PYTEST)
	WEFT_TGT=$< test/vm/with-netns $(CINDER_PYTEST) test/openstack --disable-warnings $(PYTEST_ARGS)
