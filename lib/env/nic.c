#include "env/nic.h"

#include <dirent.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>

#include "env/sysfile.h"
#include "util/common.h"
#include "weft/memory.h"

#define LOWER_PREFIX "lower_"

enum {
	NESTING_MAX = 8,             /* as in the kernel */
	SEVERAL = WEFT_NUMA_ANY - 1, /* unlike an interface that has no node, this settles the matter */
};

static int merge(int a, int b)
{
	if (a == WEFT_NUMA_ANY || b == WEFT_NUMA_ANY)
		return a == WEFT_NUMA_ANY ? b : a;
	return a == b ? a : SEVERAL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX */
static int node_under(const char *directory, const char *interface, unsigned depth)
{
	int node = WEFT_NUMA_ANY;
	char path[PATH_MAX];
	uint64_t number;

	/* An alias such as eth0:1 is only a label. */
	snprintf(path, sizeof(path), "%s/%.*s", directory, (int)strcspn(interface, ":"), interface);
	/* A virtio NIC is a child of its PCI function. The -1 of an unknown node reads as no number. */
	if (weft_sysfile_number(&number, path, "device/numa_node") ||
	    weft_sysfile_number(&number, path, "device/../numa_node"))
		return (int)WEFT_MIN(number, INT_MAX);

	DIR *entries = depth < NESTING_MAX ? opendir(path) : NULL;

	if (!entries)
		return node;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		if (strncmp(entry->d_name, LOWER_PREFIX, strlen(LOWER_PREFIX)) == 0)
			node = merge(node,
				     node_under(directory, entry->d_name + strlen(LOWER_PREFIX), depth + 1));
	}
	closedir(entries);
	return node;
}

int weft_nic_numa_node(const char *directory, const char *interface)
{
	int node = node_under(directory, interface, 0);

	return node == SEVERAL ? WEFT_NUMA_ANY : node;
}

static bool has_ip(const struct ifaddrs *entry)
{
	return entry->ifa_addr &&
	       (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

static int fill(struct weft_nic_address *addresses, const struct ifaddrs *entries, const char *directory)
{
	int count = 0;

	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		int node = has_ip(entry) ? weft_nic_numa_node(directory, entry->ifa_name) : WEFT_NUMA_ANY;

		if (node == WEFT_NUMA_ANY)
			continue;
		weft_address_set(&addresses[count].address, WEFT_TRTYPE_TCP, entry->ifa_addr);
		addresses[count++].numa_node = node;
	}
	return count;
}

int weft_nic_survey(const char *directory, struct weft_nic_address **addresses)
{
	struct ifaddrs *entries;
	size_t room = 1;

	*addresses = NULL;
	if (getifaddrs(&entries))
		return -errno;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		room++;
	*addresses = calloc(room, sizeof(**addresses));

	int count = *addresses ? fill(*addresses, entries, directory) : -ENOMEM;

	freeifaddrs(entries);
	return count;
}
