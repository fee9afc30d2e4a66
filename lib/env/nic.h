/* Which NUMA node each of this machine's IP addresses is nearest to. Both calls may block. */
#pragma once

#include "weft/address.h"

#define WEFT_NIC_DIRECTORY "/sys/class/net"

struct weft_nic_address {
	struct weft_address address;
	int numa_node;
};

/*
 * That of the interface's device or, for a bond, VLAN or bridge, the one that all below it share. Otherwise
 * WEFT_NUMA_ANY. `directory` is WEFT_NIC_DIRECTORY or a likeness of it.
 */
int weft_nic_numa_node(const char *directory, const char *interface);

/* The addresses whose node is known. Returns their number or -errno. Release `*addresses` with free(). */
int weft_nic_survey(const char *directory, struct weft_nic_address **addresses);
