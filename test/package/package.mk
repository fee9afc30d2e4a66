# weft as users get it: installed, packaged or cloned. Part of the Makefile.

TESTS += test-package
PACKAGE_PYTEST = WEFT_TGT=$(BUILD)/bin/nvmf_tgt $(PYTEST) $(PYTEST_ARGS)

.PHONY: test-package build-clone test-clone

test-package: all deb $(PYTEST)
	$(PACKAGE_PYTEST) test/package/test_install.py test/package/test_deb.py

# In a temporary directory, to which $(BUILD)/clone leads until the test has run.
build-clone:
	+@test/package/build-clone $(BUILD)/clone $(VARIANT_minimal)

test-clone: build-clone $(PYTEST)
	$(PACKAGE_PYTEST) test/package/test_clone.py; status=$$?; test/package/build-clone $(BUILD)/clone; exit $$status
