#include "host/pcie/scan.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "host/pcie/sysfs.h"
#include "util/common.h"

struct address_list {
	struct weft_host_trid *trids;
	size_t count;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct address_list allowed, blocked;
static bool all_blocked;

static int add(struct address_list *list, const char *address, struct weft_error *error)
{
	const struct weft_host_trid_fields fields = { .trtype = "PCIe", .traddr = address };
	struct weft_host_trid trid;

	if (weft_host_trid_set(&trid, &fields, error))
		return error->code;
	pthread_mutex_lock(&mutex);

	struct weft_host_trid *trids = reallocarray(list->trids, list->count + 1, sizeof(*trids));

	if (trids) {
		list->trids = trids;
		trids[list->count++] = trid;
	}
	pthread_mutex_unlock(&mutex);
	return trids ? 0 : weft_fail(error, -ENOMEM, "no memory for a list of PCI addresses");
}

static bool contains(const struct address_list *list, const char *address)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->trids[i].pci_address, address) == 0)
			return true;
	}
	return false;
}

int weft_pcie_allow(const char *address, struct weft_error *error)
{
	return add(&allowed, address, error);
}

int weft_pcie_block(const char *address, struct weft_error *error)
{
	return add(&blocked, address, error);
}

void weft_pcie_block_all(void)
{
	pthread_mutex_lock(&mutex);
	all_blocked = true;
	pthread_mutex_unlock(&mutex);
}

int weft_pcie_check_permitted(const char *address, struct weft_error *error)
{
	int status = 0;

	pthread_mutex_lock(&mutex);
	if (all_blocked)
		status = weft_fail(error, -EPERM, "PCI devices are turned off: start without -u (--no-pci)");
	else if (contains(&blocked, address))
		status = weft_fail(error, -EPERM, "%s is blocked: start without -B %s", address, address);
	else if (allowed.count && !contains(&allowed, address))
		status = weft_fail(error, -EPERM, "%s is not among the allowed devices: start with -A %s",
				   address, address);
	pthread_mutex_unlock(&mutex);
	return status;
}

static bool is_usable(const char *root, const char *address)
{
	struct weft_pci_function function;
	struct weft_error ignored;

	return weft_pci_inspect(&function, root, address) && function.is_nvme &&
	       (strcmp(function.driver, WEFT_PCI_VFIO_DRIVER) == 0 ||
		strcmp(function.driver, WEFT_PCI_UIO_DRIVER) == 0) &&
	       weft_pcie_check_permitted(address, &ignored) == 0;
}

int weft_pcie_scan_under(const char *root, struct weft_host_trid **drives, struct weft_error *error)
{
	char path[PATH_MAX];
	struct dirent **entries = NULL;
	int count = 0;

	snprintf(path, sizeof(path), "%s" WEFT_PCI_DEVICES, root);

	int entry_count = scandir(path, &entries, NULL, alphasort);

	if (entry_count < 0 && errno != ENOENT)
		return weft_fail(error, -errno, "cannot list %s: %s", path, strerror(errno));
	*drives = calloc(WEFT_MAX(entry_count, 1), sizeof(**drives));
	for (int i = 0; i < entry_count; i++) {
		const struct weft_host_trid_fields fields = { .trtype = "PCIe",
							      .traddr = entries[i]->d_name };

		if (*drives && is_usable(root, fields.traddr) &&
		    weft_host_trid_set(&(*drives)[count], &fields, error) == 0)
			count++;
		free(entries[i]);
	}
	free(entries);
	return *drives ? count : weft_fail(error, -ENOMEM, "no memory for a list of drives");
}

int weft_pcie_scan(struct weft_host_trid **drives, struct weft_error *error)
{
	return weft_pcie_scan_under("", drives, error);
}
