#include "env/sysfile.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool weft_sysfile_number(uint64_t *value, const char *directory, const char *name)
{
	return weft_sysfile_field(value, directory, name, "");
}

bool weft_sysfile_field(uint64_t *value, const char *directory, const char *name, const char *key)
{
	char path[PATH_MAX], line[256];
	size_t key_length = strlen(key);
	bool found = false;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return false;

	FILE *file = fopen(path, "re");

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, key_length) != 0)
			continue;

		const char *number = line + key_length + strspn(line + key_length, ": \t");

		found = isdigit((unsigned char)*number);
		if (found)
			*value = strtoull(number, NULL, 10);
	}
	fclose(file);
	return found;
}
