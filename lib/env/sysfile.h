/* Numbers from the kernel's text files. Each call returns false, and leaves `value` alone, if there is none.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A file that holds one number. */
bool weft_sysfile_number(uint64_t *value, const char *directory, const char *name);

/* The number after `key` in a file of lines such as "MemFree:  12 kB". */
bool weft_sysfile_field(uint64_t *value, const char *directory, const char *name, const char *key);
