# The guests that have emulated NVMe drives, one with an IOMMU and one without; part of the Makefile.

# QEMU connects a port of the guest to its own monitor, so that tests can unplug drives.
PCIE_QMP = $(BUILD)/vm-pcie-vfio/qmp
PCIE_QEMU_vfio = -chardev socket,id=qmp,path=$(PCIE_QMP),reconnect=1 -device virtserialport,chardev=qmp,name=qmp
# Two functions of one device, which therefore share an IOMMU group.
PCIE_QEMU_vfio += -device pcie-root-port,id=twins,chassis=9 \
	$(foreach n,0 1,-blockdev null-co,node-name=twin$n,size=1048576,read-zeroes=on \
		-device nvme,serial=twin$n,drive=twin$n,bus=twins,addr=0.$n,multifunction=on)
PCIE_OPTIONS_vfio = --iommu --qmp $(PCIE_QMP)
PCIE_QEMU_uio = -global nvme.logical_block_size=4096 -global nvme.physical_block_size=4096

PCIE_GUESTS := test-vm-pcie-vfio test-vm-pcie-uio
.PHONY: test-vm-pcie $(PCIE_GUESTS)

test-vm-pcie:
	@$(MAKE) test-vm-pcie-vfio
	@$(MAKE) test-vm-pcie-uio

$(PCIE_GUESTS): test-vm-pcie-%: all $(PYTEST)
	rm -f $(BUILD)/vm-pcie-$*/nvme*.img
	QEMU_EXTRA='$(PCIE_QEMU_$*)' test/vm/vm-run --out $(BUILD)/vm-pcie-$* --timeout $(or $(VM_TIMEOUT),600) \
		--nvme 2 --nvme-size 32M $(PCIE_OPTIONS_$*) \
		env PATH=/usr/sbin:/usr/bin:/sbin:/bin WEFT_TGT=$(BUILD)/bin/nvmf_tgt \
		$(PYTEST) --verbose --tb=short test/vm/test_pcie_$*.py $(PYTEST_ARGS)
