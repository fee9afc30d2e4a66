/* Decides how a drive can be opened, or what the user must do first. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "env/sysfile.h"
#include "env/vfio.h"
#include "host/pcie/hardware.h"
#include "host/pcie/scan.h"

#define TURN_IOMMU_ON "turn it on in the firmware and with intel_iommu=on on the kernel's command line"

static bool is_bound_to(const struct weft_pci_function *function, const char *driver)
{
	return strcmp(function->driver, driver) == 0;
}

static int explain_binding(const struct weft_pci_function *function, struct weft_error *error)
{
	const char *address = function->address;

	if (!function->driver[0])
		return weft_fail(error, -ENXIO,
				 "%s is bound to no driver: run `sudo PCI_ALLOWED=%s weft-setup`", address,
				 address);
	return weft_fail(error, -EBUSY,
			 "%s is still bound to the kernel's %s driver: run `sudo PCI_ALLOWED=%s weft-setup`",
			 address, function->driver, address);
}

static int check_vfio(const struct weft_pci_function *function, struct weft_error *error)
{
	if (function->iommu_group[0])
		return 0;
	return weft_fail(error, -ENOTSUP,
			 "%s has no IOMMU%s: " TURN_IOMMU_ON
			 ", or run `sudo DRIVER_OVERRIDE=" WEFT_PCI_UIO_DRIVER " PCI_ALLOWED=%s weft-setup`",
			 function->address,
			 function->has_made_up_group ? ", and weft does not use VFIO's no-IOMMU mode"
						     : ", which VFIO needs",
			 function->address);
}

static int check_uio(const struct weft_pci_function *function, bool allow_physical_dma,
		     struct weft_error *error)
{
	if (function->is_translated)
		return weft_fail(error, -ENOTSUP,
				 "%s is bound to " WEFT_PCI_UIO_DRIVER
				 ", but is behind an IOMMU, which would block it: run "
				 "`sudo DRIVER_OVERRIDE=" WEFT_PCI_VFIO_DRIVER " PCI_ALLOWED=%s weft-setup`",
				 function->address, function->address);
	if (!allow_physical_dma)
		return weft_fail(error, -EPERM,
				 "%s is bound to " WEFT_PCI_UIO_DRIVER
				 ", so no IOMMU keeps it out of other memory: " TURN_IOMMU_ON
				 ", or accept that with `nvmf_tgt --iova-mode pa`, or a tool's `--allow-uio`",
				 function->address);
	return 0;
}

/*
 * Registers may take less than a page where pages are large, as on some arm64 kernels. If they begin within
 * one, VFIO does not map them, and sysfs maps whatever comes first in that page: perhaps another drive.
 */
static int check_alignment(const struct weft_pci_function *function, struct weft_error *error)
{
	unsigned long page_bytes = (unsigned long)sysconf(_SC_PAGESIZE);
	char line[64];

	weft_sysfile_line(line, sizeof(line), function->directory, "resource");
	if (strtoull(line, NULL, 16) % page_bytes == 0)
		return 0;
	return weft_fail(error, -ENOTSUP,
			 "the registers of %s do not begin a page of %lu KiB, so they cannot be mapped: put "
			 "pci=resource_alignment=%s on the kernel's command line",
			 function->address, page_bytes / 1024, function->address);
}

static int check(struct weft_pci_function *function, const char *root, const char *address,
		 bool allow_physical_dma, struct weft_error *error)
{
	if (!weft_pci_inspect(function, root, address))
		return weft_fail(error, -ENODEV,
				 "there is no PCI device at %s: `weft-setup status` lists the drives",
				 address);
	if (!function->is_nvme)
		return weft_fail(error, -EINVAL, "%s is not an NVMe drive: `weft-setup status` lists those",
				 address);
	if (weft_pcie_check_permitted(address, error) || check_alignment(function, error))
		return error->code;
	if (is_bound_to(function, WEFT_PCI_VFIO_DRIVER))
		return check_vfio(function, error);
	if (is_bound_to(function, WEFT_PCI_UIO_DRIVER))
		return check_uio(function, allow_physical_dma, error);
	return explain_binding(function, error);
}

int weft_pcie_check_usable(const char *address, bool allow_physical_dma, struct weft_error *error)
{
	struct weft_pci_function function;

	if (check(&function, "", address, allow_physical_dma, error))
		return error->code;
	return is_bound_to(&function, WEFT_PCI_VFIO_DRIVER)
		       ? weft_vfio_check_rights(function.iommu_group, error)
		       : 0;
}

struct weft_pcie_device *weft_pcie_open(const char *root, const char *address, bool allow_physical_dma,
					struct weft_error *error)
{
	struct weft_pci_function function;

	if (check(&function, root, address, allow_physical_dma, error))
		return NULL;

	struct weft_pcie_device *device = is_bound_to(&function, WEFT_PCI_VFIO_DRIVER)
						  ? weft_pcie_open_vfio(&function, error)
						  : weft_pcie_open_uio(&function, error);

	if (device) {
		device->vendor_id = function.vendor_id;
		device->device_id = function.device_id;
	}
	return device;
}
