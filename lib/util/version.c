/* The Makefile defines BUILD_* for this file alone, so that a commit recompiles nothing else. */
#include "weft/version.h"

const char *weft_version(void)
{
	return BUILD_VERSION;
}

const char *weft_version_suffix(void)
{
	return BUILD_SUFFIX;
}

const char *weft_version_commit(void)
{
	return BUILD_COMMIT;
}
