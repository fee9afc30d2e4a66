#include "mgmt/metrics/server.h"

#include <errno.h>

int weft_metrics_start(const char *address, struct weft_error *error)
{
	return weft_fail(error, -ENOTSUP, "metrics cannot be served yet");
}

void weft_metrics_stop(void)
{
}
