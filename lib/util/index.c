#include "util/index.h"

#include <errno.h>
#include <search.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

int weft_index_add(struct weft_index *index, const char *key)
{
	const char **node = tsearch(key, &index->root, compare);

	if (!node)
		return -ENOMEM;
	return *node == key ? 0 : -EEXIST;
}

void weft_index_remove(struct weft_index *index, const char *key)
{
	tdelete(key, &index->root, compare);
}

char *weft_index_find(const struct weft_index *index, const char *key)
{
	char **node = tfind(key, &index->root, compare);

	return node ? *node : NULL;
}
