#include "sock/impl.h"

#include <string.h>

#include "sock/ring.h"
#include "util/log.h"

static enum weft_sock_impl wanted = WEFT_SOCK_DEFAULT, chosen = WEFT_SOCK_DEFAULT;
static struct weft_sock_zerocopy zerocopies[WEFT_SOCK_IMPL_COUNT] = {
	[0 ... WEFT_SOCK_IMPL_COUNT - 1] = { .enabled = true },
};

void weft_sock_set_impl(enum weft_sock_impl impl)
{
	int status = impl == WEFT_SOCK_URING ? weft_sock_ring_probe() : 0;

	if (status)
		weft_log(
			WEFT_LOG_WARNING,
			"using posix sockets, since io_uring is forbidden here or older than Linux 6.1's: %s",
			strerror(-status));
	wanted = impl;
	chosen = status ? WEFT_SOCK_POSIX : impl;
}

enum weft_sock_impl weft_sock_get_impl(void)
{
	return chosen;
}

enum weft_sock_impl weft_sock_get_wanted_impl(void)
{
	return wanted;
}

void weft_sock_set_zerocopy(enum weft_sock_impl impl, struct weft_sock_zerocopy zerocopy)
{
	zerocopies[impl] = zerocopy;
}

struct weft_sock_zerocopy weft_sock_get_zerocopy(enum weft_sock_impl impl)
{
	return zerocopies[impl];
}
