/* JSON text to a cJSON tree that has lost nothing: numbers keep their digits, and objects know their line. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `text` is one value that weft_json_scan() has passed. NULL if memory ran out; free with cJSON_Delete(). */
cJSON *weft_json_parse(const char *text, size_t size);

/* For every tree, as any may have a key in it. Before there are other threads. */
void weft_json_wipe_when_freed(void);

/* A number as it was written, or NULL if `value` is anything else. */
const char *weft_json_number(const cJSON *value);

/* Counting from 1. */
int weft_json_object_line(const cJSON *object);

/* False unless `number` is exactly a whole number whose magnitude fits 64 bits; 2.0 and 1e3 are. */
bool weft_json_whole_number(const char *number, uint64_t *magnitude, bool *negative);

/* The text of a member that is a string or a number, or NULL. */
const char *weft_member_text(const cJSON *object, const char *name);
