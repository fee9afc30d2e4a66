# The guests; part of the Makefile.

GUESTS := vm vm-pcie-vfio vm-pcie-uio vm-tls
GUEST_FILES_vm := test/vm '--ignore-glob=*/test_pcie_*' '--ignore-glob=*/test_tls_*'
GUEST_FILES_vm-pcie-vfio := $(sort $(wildcard test/vm/test_pcie_vfio*.py))
GUEST_FILES_vm-pcie-uio := test/vm/test_pcie_uio.py
GUEST_FILES_vm-tls := $(sort $(wildcard test/vm/test_tls_*.py))

# Whose kernel and nvme-cli a guest has. Only Debian 13's can do TLS.
GUEST_DEBIAN := 12
test-vm-tls: GUEST_DEBIAN := 13

# QEMU connects a port of the guest to its own monitor, so that tests can unplug and stall drives.
GUEST_QMP = $(BUILD)/vm-pcie-vfio/qmp
GUEST_QEMU_vm-pcie-vfio = -chardev socket,id=qmp,path=$(GUEST_QMP),reconnect=1 \
	-device virtserialport,chardev=qmp,name=qmp
# Two functions of one device, which therefore share an IOMMU group. Neither keeps data: the first logs its writes
# and flushes, and the second fails every flush.
twin_disk = $1.driver=null-co,$1.size=1048576,$1.read-zeroes=on
TWIN_0 = blklogwrites,$(call twin_disk,file),log.driver=file,log.filename=$(BUILD)/vm-pcie-vfio/writes.log
TWIN_1 = blkdebug,$(call twin_disk,image),inject-error.0.event=none,inject-error.0.iotype=flush
GUEST_QEMU_vm-pcie-vfio += -device pcie-root-port,id=twins,chassis=9 \
	$(foreach n,0 1,-blockdev $(TWIN_$n),node-name=twin$n \
		-device nvme,serial=twin$n,drive=twin$n,bus=twins,addr=0.$n,multifunction=on)
GUEST_QEMU_vm-pcie-uio = -global nvme.logical_block_size=4096 -global nvme.physical_block_size=4096
# Two drives with one UUID, under PCI IDs that are known for that.
GUEST_QEMU_vm-pcie-uio += -device pcie-root-port,id=twins,chassis=9 \
	$(foreach n,0 1,-blockdev null-co,size=1048576,read-zeroes=on,node-name=twin$n \
		-device nvme,id=twin$n,serial=twin$n,use-intel-id=on,bus=twins,addr=0.$n,multifunction=on \
		-device nvme-ns,bus=twin$n,drive=twin$n,uuid=0b0905e1-d000-4000-8000-000000000001)
GUEST_OPTIONS_vm-pcie-uio = --nvme 2 --nvme-size 32M
GUEST_OPTIONS_vm-pcie-vfio = $(GUEST_OPTIONS_vm-pcie-uio) --iommu --qmp $(GUEST_QMP)

GUEST_MARKS := not soak
GUEST_PYTEST = PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PYTEST) -p no:cacheprovider

.PHONY: test-vm-pcie test-vm-debian13 soak-vm guest-bytecode $(GUESTS:%=test-%)

test-vm-pcie:
	@$(MAKE) test-vm-pcie-vfio
	@$(MAKE) test-vm-pcie-uio

test-vm-debian13:
	@$(MAKE) GUEST_DEBIAN=13 --keep-going -j1 $(filter-out %-tls,$(GUESTS:%=test-%))

soak-vm: GUEST_MARKS := soak
soak-vm: test-vm

$(GUESTS:%=test-%): test-%: all guest-bytecode
	@rm -rf $(BUILD)/$* && mkdir $(BUILD)/$* && touch $(BUILD)/$*/writes.log
	@QEMU_EXTRA='$(GUEST_QEMU_$*)' test/vm/vm-run --out $(BUILD)/$* --timeout $(or $(VM_TIMEOUT),1500) \
		--debian $(GUEST_DEBIAN) $(GUEST_OPTIONS_$*) env PATH=/usr/sbin:/usr/bin:/sbin:/bin \
		WEFT_TGT=$(BUILD)/bin/nvmf_tgt $(GUEST_PYTEST) --verbose --tb=short --maxfail=3 \
		-m '$(GUEST_MARKS)' $(GUEST_FILES_$*) $(PYTEST_ARGS)

test-vm-pcie-uio: $(BUILD)/test/short_segment_lists.so
test-vm-tls: $(BUILD)/test/offloading_loopback.so

$(BUILD)/test/short_segment_lists.so $(BUILD)/test/offloading_loopback.so: $(BUILD)/test/%.so: test/modules/%.c
	@mkdir -p $(@D)
	$(call say,CC) $(CC) -shared -fPIC -D_GNU_SOURCE $< -o $@

# Compiled here, Python takes a fraction of the time that it would in each guest.
guest-bytecode: $(PYTEST)
	@$(VENV)/bin/python -m compileall -q scripts/weft_rpc
	@env -u PYTHONDONTWRITEBYTECODE $(GUEST_PYTEST) --collect-only -qq test/vm >/dev/null
