# The fuzzers of doc/contributing.md; part of the Makefile. test/fuzz/NAME_fuzz.c makes one.

FUZZ_SOURCES := $(call wanted,$(wildcard test/fuzz/*_fuzz.c))
FUZZ_SUPPORT_SOURCES := $(wildcard test/fuzz/support/*.c)
SOURCES += $(FUZZ_SOURCES) $(FUZZ_SUPPORT_SOURCES)
ASAN_TESTS += test-fuzz

FUZZERS ?= $(FUZZ_SOURCES:test/fuzz/%_fuzz.c=%)
FUZZ_SECONDS ?= 60
FUZZ_SUPPORT := $(BUILD)/lib/libfuzzsupport.a

# The functions that each one replaces with its own __wrap_NAME, and the parts of programs that it reads with.
FUZZ_WRAP_tcp_target := weft_job_submit weft_sock_listen weft_sock_accept
FUZZ_WRAP_rdma_target := weft_job_submit
FUZZ_WRAP_tcp_host := usleep weft_waitset_sleep weft_sock_connect
FUZZ_WRAP_rdma_host := usleep
FUZZ_WRAP_controller := usleep
FUZZ_WRAP_rpc := recvmsg send weft_rpc_pool_submit
FUZZ_WRAP_methods := weft_job_submit weft_sock_listen weft_dispatch_wait weft_headroom weft_uuid_generate \
	weft_thread_start weft_admin_wait
FUZZ_WRAP_store := weft_job_submit weft_uuid_generate
FUZZ_WRAP_spdk_store := $(FUZZ_WRAP_store)
FUZZ_WRAP_raid_record := weft_job_submit
FUZZ_WRAP_command_line := weft_cpu_available weft_log_set_level weft_pcie_allow weft_pcie_block
FUZZ_APP_controller := app/nvme_identify/print.c app/nvme_identify/sections.c
FUZZ_APP_command_line := app/nvmf_tgt/cores.c app/nvmf_tgt/options.c $(FLAG_SOURCES)

$(FUZZ_SUPPORT): $(call objects,$(FUZZ_SUPPORT_SOURCES)) $(BUILD)/sources
	$(call say,AR) rm -f $@; $(AR) qcs $@ $(filter %.o,$^)

# The fake verbs are within the group, so no fuzzer is linked to a real device.
$(BUILD)/fuzz/%_fuzz: $(BUILD)/obj/test/fuzz/%_fuzz.o $$(call objects,$$(FUZZ_APP_$$*)) $(FUZZ_SUPPORT) $(LIBRARY) $(SUPPORT)
	$(call say,LINK) $(CC) $(LINK_FLAGS) -fsanitize=fuzzer $(patsubst %,-Wl$(comma)--wrap=%,open $(FUZZ_WRAP_$*)) \
		-Wl,--start-group $^ -Wl,--end-group $(LIBS) -o $@

.SECONDARY: $(call objects,$(FUZZ_SOURCES))
.PHONY: test-fuzz fuzz fuzz-corpus

ifeq ($(findstring -fsanitize=fuzzer-no-link,$(MODE_FLAGS)),)
test-fuzz fuzz fuzz-corpus:
	+@$(call in_variant,asan,$@)
else
build-tests: $(FUZZERS:%=$(BUILD)/fuzz/%_fuzz)
test-fuzz fuzz fuzz-corpus: $(FUZZERS:%=$(BUILD)/fuzz/%_fuzz)
	@PYTHONPATH=scripts test/fuzz/run.py $(FUZZ_OPTIONS_$@) $^
endif
FUZZ_OPTIONS_fuzz = --seconds $(FUZZ_SECONDS)
FUZZ_OPTIONS_fuzz-corpus := --save
