#include "mgmt/modules.h"

#include <errno.h>

int weft_modules_load(const char *path, struct weft_error *error)
{
	return weft_fail(error, -ENOTSUP, "modules cannot be loaded yet");
}
