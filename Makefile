# Run ./configure first. Sources are found by name, so a new file needs no line here.
#
#   make                      the programs, in build/bin
#   make unit                 build and run the unit tests; `make unit-log` runs test/unit/log_test.c alone
#   make check | format       see doc/contributing.md
#   make install | deb | rpm  see doc/getting-started.md
#   make clean
#   make BUILD=build/asan     any of these, for the configuration made by ./configure --build-dir=build/asan
#   make unit EMULATOR=...    run a cross-build's unit tests through that program
#   make V=1                  show the commands

BUILD ?= build
MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif

ifeq ($(wildcard $(BUILD)/config.mk),)
$(error $(BUILD) is not configured: run ./configure$(if $(filter-out build,$(BUILD)), --build-dir=$(BUILD)))
endif
include $(BUILD)/config.mk

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wpointer-arith -Wwrite-strings -Wimplicit-fallthrough -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-format-nonliteral
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
COMMON_FLAGS := -g -pthread $(WARNINGS) $(HARDENING) $(MODE_FLAGS)
LINK_FLAGS := $(COMMON_FLAGS) -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(USER_LDFLAGS)

# Only one file sees DPDK's headers, and the instruction set that they ask for.
DPDK_SOURCE := lib/env/huge_dpdk.c
NO_DPDK_SOURCE := lib/env/huge_none.c
compile_flags = -std=gnu11 -Iinclude -Ilib -D_GNU_SOURCE $(LIB_CFLAGS) $(COMMON_FLAGS) \
	$(if $(filter $(DPDK_SOURCE),$1),$(DPDK_CFLAGS)) $(if $(FIO_DIR),$(call engine_flags,$1)) \
	$(if $(filter lib/util/version.c,$1),-include $(BUILD)/version.h)
# The fio engines are shared objects. With every symbol hidden, the programs' code stays as direct as with -fPIE.
engine_flags = $(if $(filter lib/% app/%,$1),-fPIC -fvisibility=hidden) $(if $(filter app/fio/%,$1),-isystem $(FIO_DIR))

find = $(sort $(shell find $1 -name '$2' 2>/dev/null))
# Without RDMA, Ceph, ipsec-mb or libgcrypt, whatever has its name in its path is left out.
without = $(if $(filter yes,$1),$3,$(foreach path,$3,$(if $(findstring $2,$(path)),,$(path))))
wanted = $(call without,$(WITH_RDMA),rdma,$(call without,$(WITH_RBD),rbd,$(call without,$(WITH_IPSEC_MB),ipsec_mb,$(call without,$(WITH_GCRYPT),gcrypt,$1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
silent = $(findstring s,$(firstword -$(MAKEFLAGS)))
say = $(if $(V)$(silent),,@printf '  %-4s %s\n' $1 $@;) mkdir -p $(@D);

LIB_SOURCES := $(filter-out $(if $(filter yes,$(WITH_DPDK)),$(NO_DPDK_SOURCE),$(DPDK_SOURCE)),$(call wanted,$(call find,lib,*.c)))
EXAMPLE_SOURCES := $(wildcard examples/*.c)
APP_SOURCES := $(filter-out $(if $(FIO_DIR),,app/fio/%),$(call find,app,*.c)) $(EXAMPLE_SOURCES)
UNIT_SOURCES := $(call wanted,$(wildcard test/unit/*_test.c))
SUPPORT_SOURCES := $(call wanted,$(wildcard test/unit/support/*.c))
SOURCES := $(LIB_SOURCES) $(APP_SOURCES) $(if $(filter yes,$(WITH_CUNIT)),$(UNIT_SOURCES) $(SUPPORT_SOURCES))

LIBRARY := $(BUILD)/lib/libweft.a
SUPPORT := $(BUILD)/lib/libsupport.a
PROGRAMS := $(patsubst app/%/main.c,$(BUILD)/bin/%,$(wildcard app/*/main.c))
UNIT_PROGRAMS := $(UNIT_SOURCES:test/unit/%.c=$(BUILD)/test/%)
UNIT_RUNS := $(UNIT_SOURCES:test/unit/%_test.c=unit-%)

.PHONY: all objects unit $(UNIT_RUNS) clean FORCE
.DELETE_ON_ERROR:
.SECONDEXPANSION:

all: $(PROGRAMS) $(BUILD)/compile_commands.json

$(BUILD)/config.mk: configure
	@bash $(BUILD)/reconfigure && touch $@

objects: $$(call objects,$$(SOURCES))

$(BUILD)/obj/%.o: %.c $(BUILD)/config.mk Makefile
	$(call say,CC) $(CC) $(call compile_flags,$<) -MMD -MP -c $< -o $@

# Rewritten only when a file comes or goes, so that the archives forget deleted ones.
$(BUILD)/sources: FORCE
	@echo $(SOURCES) | cmp -s - $@ || echo $(SOURCES) >$@

# Likewise, when the commit changes or the tree becomes dirty.
$(call objects,lib/util/version.c): $(BUILD)/version.h
$(BUILD)/version.h: FORCE
	@scripts/version.sh header | cmp -s - $@ || scripts/version.sh header >$@

$(LIBRARY): $(call objects,$(LIB_SOURCES))
$(SUPPORT): $(call objects,$(SUPPORT_SOURCES))
$(LIBRARY) $(SUPPORT): $(BUILD)/sources
	$(call say,AR) rm -f $@; $(AR) qcs $@ $(filter %.o,$^)

$(PROGRAMS): $(BUILD)/bin/%: $$(call objects,$$(wildcard app/$$*/*.c)) $(LIBRARY)
	$(call say,LINK) $(CC) $(LINK_FLAGS) $(filter %.o,$^) $(LIBRARY) $(LIBS) -o $@

$(UNIT_PROGRAMS): $(BUILD)/test/%: $(BUILD)/obj/test/unit/%.o $(SUPPORT) $(LIBRARY)
	$(call say,LINK) $(CC) $(LINK_FLAGS) $(TEST_LDFLAGS) $^ $(LIBS) $(CUNIT_LIBS) -o $@

unit: $(UNIT_RUNS)

$(UNIT_RUNS): unit-%: $(BUILD)/test/%_test
	@timeout --foreground --verbose 300 $(EMULATOR) $<

json_string = "$(subst ",\",$(subst \,\\,$(strip $1)))"
json_command = {"directory": $(call json_string,$(CURDIR)), "file": "$1", \
	"command": $(call json_string,$(CC) $(call compile_flags,$1) -c $1)}
comma := ,
define newline


endef

# Editors look for it at the top, where it describes the default configuration.
$(BUILD)/compile_commands.json: $(BUILD)/sources $(BUILD)/config.mk Makefile
	$(file >$@,[$(subst } {,}$(comma)$(newline){,$(foreach source,$(SOURCES),$(call json_command,$(source))))])
	@$(if $(filter build,$(BUILD)),ln -sf $@ compile_commands.json)

clean:
	rm -rf $(addprefix $(BUILD)/,obj lib bin examples test package deb rpm sources version.h compile_commands.json)

include app/tools.mk
$(ENGINES): private LINK_FLAGS += $(ENGINE_LDFLAGS)
include package/package.mk
include test/checks.mk
include $(sort $(wildcard test/*/*.mk))

-include $(patsubst %.o,%.d,$(call objects,$(SOURCES)))
