#include "util/index.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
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

int weft_index_add_copy(struct weft_index *index, const char *key)
{
	char *copy = strdup(key);
	int rc = copy ? weft_index_add(index, copy) : -ENOMEM;

	if (rc)
		free(copy);
	return rc == -EEXIST ? 0 : rc; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
}

void weft_index_free_copies(struct weft_index *index)
{
	tdestroy(index->root, free);
	index->root = NULL;
}
