#include "sock/adapter.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	FEATURES_MAX = 256, /* Linux has about 64 */
	FEATURES_PER_BLOCK = 32,
};

static bool has_address(const struct ifaddrs *entry, const struct weft_address *address)
{
	struct weft_address its;

	if (!entry->ifa_addr || entry->ifa_addr->sa_family != address->ip.any.sa_family)
		return false;
	weft_address_set(&its, address->trtype, entry->ifa_addr);
	return weft_address_same_ip(&its, address);
}

static bool find_interface(const struct weft_address *address, struct ifreq *interface)
{
	struct ifaddrs *entries;

	if (getifaddrs(&entries))
		return false;

	const struct ifaddrs *entry = entries;

	while (entry && !has_address(entry, address))
		entry = entry->ifa_next;

	bool found = entry;

	if (found)
		snprintf(interface->ifr_name, sizeof(interface->ifr_name), "%s", entry->ifa_name);
	freeifaddrs(entries);
	return found;
}

static bool ask(int fd, struct ifreq *interface, void *request)
{
	interface->ifr_data = request;
	return ioctl(fd, SIOCETHTOOL, interface) == 0;
}

/* Its number, or -1. The kernel writes all names whatever room there is, so they are counted first. */
static int find_feature(int fd, struct ifreq *interface, const char *feature)
{
	union {
		struct ethtool_sset_info info;
		char room[sizeof(struct ethtool_sset_info) + sizeof(uint32_t)];
	} count = { .info = { .cmd = ETHTOOL_GSSET_INFO, .sset_mask = 1U << ETH_SS_FEATURES } };
	union {
		struct ethtool_gstrings list;
		char room[sizeof(struct ethtool_gstrings) + (size_t)FEATURES_MAX * ETH_GSTRING_LEN];
	} names = { .list = { .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES } };

	if (!ask(fd, interface, &count) || !count.info.sset_mask || count.info.data[0] > FEATURES_MAX ||
	    !ask(fd, interface, &names))
		return -1;
	for (size_t i = 0; i < names.list.len; i++) {
		if (strncmp((const char *)names.list.data + i * ETH_GSTRING_LEN, feature, ETH_GSTRING_LEN) ==
		    0)
			return (int)i;
	}
	return -1;
}

static bool is_active(int fd, struct ifreq *interface, int feature)
{
	enum {
		BLOCKS = FEATURES_MAX / FEATURES_PER_BLOCK
	};
	union {
		struct ethtool_gfeatures list;
		char room[sizeof(struct ethtool_gfeatures) +
			  BLOCKS * sizeof(struct ethtool_get_features_block)];
	} states = { .list = { .cmd = ETHTOOL_GFEATURES, .size = BLOCKS } };

	return feature >= 0 && ask(fd, interface, &states) &&
	       (states.list.features[feature / FEATURES_PER_BLOCK].active >> feature % FEATURES_PER_BLOCK &
		1);
}

bool weft_adapter_has_feature(const struct weft_address *address, const char *feature)
{
	struct ifreq interface = { 0 };
	int fd = find_interface(address, &interface)
			 ? socket(address->ip.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)
			 : -1;

	if (fd < 0)
		return false;

	bool has_it = is_active(fd, &interface, find_feature(fd, &interface, feature));

	close(fd);
	return has_it;
}
