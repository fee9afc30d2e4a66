# An hour of checked I/O under reconnection and reconfiguration. `make test-e2e` has one cycle of it.

SOAK_SECONDS ?= 3600
# In cores, for the daemon and its hosts together.
SOAK_LOAD ?= 1
SOAK_SEED ?= 1

.PHONY: soak soak-io
soak: soak-io

soak-io: all $(PYTEST)
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_LOAD=$(SOAK_LOAD) SOAK_SEED=$(SOAK_SEED) WEFT_TGT=$(BUILD)/bin/nvmf_tgt \
		$(PYTEST) --capture=no --tb=short test/e2e/soak.py
