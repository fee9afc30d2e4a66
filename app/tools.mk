# What the tools need beyond the rules for every program; part of the Makefile.

$(BUILD)/bin/nvme_perf $(BUILD)/bin/nvme_identify: $(call objects,$(wildcard app/common/*.c))
FLAG_SOURCES := $(addprefix app/common/,flags.c say.c streams.c)
$(BUILD)/bin/nvmf_tgt $(BUILD)/bin/lvol_check: $(call objects,$(FLAG_SOURCES))

EXAMPLES := $(EXAMPLE_SOURCES:%.c=$(BUILD)/%)

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBRARY)
	$(call say,LINK) $(CC) $(LINK_FLAGS) $^ $(LIBS) -o $@

ENGINES := $(if $(FIO_DIR),$(BUILD)/lib/weft_nvme.so $(BUILD)/lib/weft_bdev.so)

# Coming before the library, huge_none.c keeps DPDK out of fio.
ENGINE_SOURCES := $(wildcard app/fio/engine*.c) app/fio/options.c app/common/say.c $(NO_DPDK_SOURCE)
$(BUILD)/lib/weft_nvme.so: $(call objects,app/common/attachment.c app/common/discover.c)

# nodelete: fio unloads an engine after each job, and our threads outlive it.
$(ENGINES): $(BUILD)/lib/weft_%.so: $$(call objects,$$(wildcard app/fio/$$*_*.c) $(ENGINE_SOURCES)) $(LIBRARY)
	$(call say,LINK) $(CC) $(filter-out -pie,$(LINK_FLAGS)) -fPIC -shared -Wl,-z,nodelete \
		$(filter %.o,$^) $(LIBRARY) $(LIBS) -o $@

all: $(EXAMPLES) $(ENGINES)
