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

struct walk {
	void (*visit)(const char *key, void *arg);
	void *arg;
};

static void visit_node(const void *node, VISIT time, void *arg)
{
	const struct walk *walk = arg;

	if (time == postorder || time == leaf)
		walk->visit(*(const char *const *)node, walk->arg);
}

void weft_index_visit(const struct weft_index *index, void (*visit)(const char *key, void *arg), void *arg)
{
	twalk_r(index->root, visit_node, &(struct walk){ visit, arg });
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
