#include "util/secret_option.h"

#include <string.h>
#include <strings.h>

bool weft_option_holds_secret(const char *name)
{
	for (const char *at = name; (at = strcasestr(at, "key")); at++) {
		if (strncasecmp(at, "keyring", strlen("keyring")) &&
		    strncasecmp(at, "keyfile", strlen("keyfile")))
			return true;
	}
	return strcasestr(name, "secret") || strcasestr(name, "password") || strcasestr(name, "token");
}
