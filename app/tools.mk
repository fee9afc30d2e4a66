# What the tools need beyond the rules for every program; part of the Makefile.

$(BUILD)/bin/nvme_perf $(BUILD)/bin/nvme_identify: $(call objects,$(wildcard app/common/*.c))
