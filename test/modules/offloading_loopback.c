/* For LD_PRELOAD: a loopback interface that claims to offload TLS, which the kernel will then not do. */
#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

static void swap_names(struct ethtool_gstrings *names)
{
	for (size_t i = 0; i < names->len; i++) {
		char *name = (char *)names->data + i * ETH_GSTRING_LEN;

		if (strcmp(name, "loopback") == 0)
			snprintf(name, ETH_GSTRING_LEN, "tls-hw-tx-offload");
		else if (strcmp(name, "tls-hw-tx-offload") == 0)
			snprintf(name, ETH_GSTRING_LEN, "loopback");
	}
}

int ioctl(int fd, unsigned long request, ...)
{
	__typeof__(ioctl) *real = dlsym(RTLD_NEXT, __func__);
	va_list arguments;

	va_start(arguments, request);

	struct ifreq *interface = va_arg(arguments, void *);
	int result = real(fd, request, interface);

	va_end(arguments);
	if (result == 0 && request == SIOCETHTOOL && *(__u32 *)interface->ifr_data == ETHTOOL_GSTRINGS)
		swap_names((struct ethtool_gstrings *)interface->ifr_data);
	return result;
}
